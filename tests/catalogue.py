"""A real STAC server, and a file server for its items, both on loopback.

The file server is its own process: in a thread, it would deadlock with rasterio.
Run as a script, this module is that server.
"""

import json
import random
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PACKET, LINK = 32_768, threading.Lock()
ASSETS = {
    "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "rededge1", "B6": "rededge2",
    "B7": "rededge3", "B8": "nir", "B8A": "nir08", "B9": "nir09", "B11": "swir16", "B12": "swir22",
    "SCL": "scl",
}  # fmt: skip
# Earth Search's real items, by what they say of the offset.
TEMPLATES = {
    "before": "S2A_33TWN_20210629_0_L2A",
    "removed": "S2B_33TWN_20220130_0_L2A",
    "in": "S2B_33TWN_20220226_0_L2A",
}


def write_band(path, values, crs, transform, dtype="uint16"):
    import rasterio

    path.parent.mkdir(parents=True, exist_ok=True)
    block = 1024 if transform.a == 10 else 512  # as Earth Search has them
    layout = {"tiled": True, "blockxsize": block, "blockysize": block, "compress": "deflate"}
    profile = (*values.shape[::-1], 1, crs, transform, dtype, 0)
    with rasterio.open(path, "w", "GTiff", *profile, **layout, zlevel=1) as file:
        file.write(values.astype(dtype), 1)
        if steps := [step for step in (2, 4, 8, 16) if max(values.shape) > step * 256]:
            with rasterio.Env(GDAL_TIFF_OVR_BLOCKSIZE=512):
                file.build_overviews(steps, rasterio.enums.Resampling.average)


def item_of(data, folder, when, says="removed", sequence=0, **properties):
    """A real item, pointed at the files of a folder. `serve` fills in their address."""
    import rasterio.warp
    import shapely

    item = json.loads((data / "stac" / f"{TEMPLATES[says]}.json").read_text())
    with rasterio.open(folder / "B3.tif") as file:
        box = rasterio.warp.transform_bounds(file.crs, "EPSG:4326", *file.bounds)
    own = {ASSETS[path.stem]: f"FILES/{folder.name}/{path.name}" for path in folder.glob("*.tif")}
    assets = {key: item["assets"][key] | {"href": href} for key, href in own.items()}
    assets["blue-jp2"] = {"href": "FILES/requester-pays/B02.jp2"}
    item["properties"] |= {"datetime": f"{when:%Y-%m-%dT%H:%M:%S}Z", **properties}
    place = {"bbox": box, "geometry": shapely.geometry.mapping(shapely.box(*box))}
    return (
        item
        | place
        | {"id": f"S2B_33TWN_{when:%Y%m%d}_{sequence}_L2A", "assets": assets, "links": []}
    )


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _running(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(200):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield
        finally:
            process.kill()


class Catalogue:
    def __init__(self, url):
        self.url = url

    def set(self, **behaviour):
        """Sets `delay` in seconds, the share to `drop`, a pattern of paths to `fail`, the link's
        `rate` in bytes a second, or an `empty_page` to start each search.

        Gives the [path, bytes] of the requests since the last call.
        """
        with urllib.request.urlopen(f"{self.url}/control", json.dumps(behaviour).encode()) as reply:
            return json.load(reply)


@contextmanager
def serve(root, items):
    """Searches pass through the file server, so that they too can be dropped."""
    files, stac = _free_port(), _free_port()
    url = f"http://127.0.0.1:{files}"
    listing = json.dumps({"type": "FeatureCollection", "features": items})
    (root / "items.json").write_text(listing.replace("FILES/", f"{url}/"))
    rustac = [Path(sys.executable).with_name("rustac"), "serve", "--create-collections"]
    with ExitStack() as stack:
        stack.enter_context(
            _running(
                [*rustac, "--addr", url, "--bind", f"127.0.0.1:{stac}", root / "items.json"], stac
            )
        )
        stack.enter_context(
            _running([sys.executable, __file__, root, str(files), str(stac)], files)
        )
        yield Catalogue(url)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        server, path = self.server, self.path.split("?")[0]
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path == "/control":
            server.behaviour, log, server.log = json.loads(sent), server.log, []
            return self.answer(200, json.dumps(log).encode())
        time.sleep(server.behaviour.get("delay", 0))
        dropped = server.chance.random() < server.behaviour.get("drop", 0)
        how = server.chance.choice(["silence", "error", "half"]) if dropped else ""
        if how == "error" or re.search(server.behaviour.get("fail", "^$"), path):
            return self.answer(503, b"")
        self.close_connection = dropped
        if how != "silence":
            self.answer(*self.content(path, sent), cut=dropped)

    do_HEAD = do_POST = do_GET

    def content(self, path, sent):
        if self.path == "/search" and self.server.behaviour.get("empty_page"):
            href = f"http://{self.headers['Host']}/search?"
            onward = {
                "rel": "next",
                "href": href + "on",
                "method": "POST",
                "body": json.loads(sent),
            }
            return 200, json.dumps({"features": [], "links": [onward]}).encode(), {}
        if path == "/search":
            request = urllib.request.Request(
                self.server.stac + self.path, sent or None, {"Content-Type": "application/json"}
            )
            with urllib.request.urlopen(request) as reply:
                self.server.log.append([path, 0])
                return 200, reply.read(), {}
        if not (file := self.server.root / path.lstrip("/")).is_file():
            self.server.log.append([path, 0])
            return 404, b"", {}
        size = file.stat().st_size
        if self.command == "HEAD":
            return 200, b"", {"Content-Length": size, "Accept-Ranges": "bytes"}
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        with file.open("rb") as opened:
            opened.seek(first)
            content = opened.read(last - first + 1)
        self.server.log.append([path, len(content)])
        return 206, content, {"Content-Range": f"bytes {first}-{first + len(content) - 1}/{size}"}

    def answer(self, status, content, headers=(), cut=False):
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        content = content[: len(content) // 2] if cut else content
        for first in range(0, len(content), PACKET):
            if rate := self.server.behaviour.get("rate"):
                with LINK:
                    time.sleep(len(content[first : first + PACKET]) / rate)
            self.wfile.write(content[first : first + PACKET])

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
    server.root, server.stac = Path(sys.argv[1]), f"http://127.0.0.1:{sys.argv[3]}"
    server.behaviour, server.log, server.chance = {}, [], random.Random(0)
    server.serve_forever()
