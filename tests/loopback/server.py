"""The HTTP side of the stand-in: discovery, paging, size limits and scripted failures."""

import io
import itertools
import json
import math
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import ee
import numpy as np
import shapely
from google.auth.credentials import AnonymousCredentials

from . import images, tables
from .graph import evaluate
from .images import Points, Refusal

CLIENT_FILES = Path(ee.__file__).parent / "tests"
PAGE, LARGEST_BODY, LARGEST_DOWNLOAD = 1000, 10_485_760, 48 * 2**20


def sign_in(url):
    """Point the real client at `url`. Left alone, it would also ask Google for deprecations."""
    ee.deprecation._FetchDataCatalogStac = dict
    ee.Reset()
    ee.Initialize(AnonymousCredentials(), url=url, project="loopback")


class Server(ThreadingHTTPServer):
    """`requests` lists each call. `fault(method, body)` may give (status, message) to fail one.

    A restricted project is given by the most requests `at_once`, the most `aggregations` in one
    request, the most `pixels` in one download, and the least `tile_scale` that fits its memory.
    `refusals` lists what they turned away.
    """

    daemon_threads = True

    def __init__(self, granules, at_once=40, aggregations=100, pixels=10**9, tile_scale=1):
        super().__init__(("127.0.0.1", 0), Handler)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 5000))
        self.granules, self.requests, self.fault = granules, [], lambda method, body: None
        self.slots, self.refusals = threading.Semaphore(at_once), []
        self.aggregations, self.pixels, self.tile_scale = aggregations, pixels, tile_scale
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.algorithms = (
            images.ALGORITHMS | tables.ALGORITHMS | {"ImageCollection.load": self.load}
        )
        threading.Thread(
            target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True
        ).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def load(self, id):
        ordered = sorted(self.granules, key=lambda granule: granule.id)
        if id == "COPERNICUS/S2_SR_HARMONIZED":
            return [images.of_granule(granule) for granule in ordered]
        if id == "GOOGLE/CLOUD_SCORE_PLUS/V1/S2_HARMONIZED":
            return [
                images.of_granule(g, ["cs_cdf"], g.cloud_score) for g in ordered if g.cloud_score
            ]
        raise Refusal(f"ImageCollection.load: ImageCollection asset '{id}' not found.")

    def answer(self, method, body):
        if method == "rest":
            document = json.loads((CLIENT_FILES / "cloud_api_discovery_document.json").read_bytes())
            return document | {"rootUrl": f"{self.url}/", "baseUrl": f"{self.url}/"}
        if method == "algorithms":
            return (CLIENT_FILES / "algorithms.json").read_bytes()
        if method in ("maps", "image:export"):
            image = evaluate(body["expression"], self.algorithms | _DECORATIONS)
            assert image.bands
            kind = "maps" if method == "maps" else "operations"
            return {"name": f"projects/loopback/{kind}/{len(self.requests)}"}
        if not self.slots.acquire(blocking=False):
            raise Refusal("Too Many Requests: the concurrency limit was exceeded.", 429)
        try:
            return self.compute(method, body)
        finally:
            self.slots.release()

    def compute(self, method, body):
        started = itertools.count(1)

        def reduce_regions(**arguments):
            if next(started) > self.aggregations:
                raise Refusal("Too many concurrent aggregations.", 429)
            if arguments.get("tileScale", 1) < self.tile_scale:
                raise Refusal("User memory limit exceeded.")
            return self.algorithms["Image.reduceRegions"](**arguments)

        algorithms = self.algorithms | {"Image.reduceRegions": reduce_regions}
        result = evaluate(body["expression"], algorithms)
        if method == "table:computeFeatures":
            return _page(result, body)
        if math.prod(body["grid"]["dimensions"].values()) > self.pixels:
            raise Refusal("User memory limit exceeded.")
        return _pixels(result, body)


# These only style or frame an image that is drawn or exported.
_DECORATIONS = {
    "Image.visualize": lambda image, **_: image,
    "Image.reproject": lambda image, **_: image,
    "Image.clipToBoundsAndScale": lambda input, **_: input,
    "Image.projection": lambda image: None,
    "Projection": lambda crs, **_: crs,
}


def _page(features, body):
    first = int(body.get("pageToken") or 0)
    rows = [
        {
            "type": "Feature",
            "geometry": f.geometry and shapely.geometry.mapping(f.geometry.shape),
            "properties": f.properties,
        }
        for f in features[first : first + PAGE]
    ]
    more = {"nextPageToken": str(first + PAGE)} if first + PAGE < len(features) else {}
    return {"type": "FeatureCollection"} | ({"features": rows} if rows else {}) | more


def _pixels(image, body):
    grid, place = body["grid"], body["grid"]["affineTransform"]
    width, height = grid["dimensions"]["width"], grid["dimensions"]["height"]
    if not image.bands:
        raise Refusal("Expression evaluates to an image with no bands.")
    if (size := width * height * 4 * len(image.bands)) > LARGEST_DOWNLOAD:
        raise Refusal(
            f"Total request size ({size} bytes) must be less than or equal to 50331648 bytes."
        )
    rows, columns = np.indices((height, width)).reshape(2, -1) + 0.5
    x, y = (
        place["translateX"] + columns * place["scaleX"],
        place["translateY"] + rows * place["scaleY"],
    )
    tile = min(width, 256) * min(height, 256)
    points = Points(grid["crsCode"], x, y, tile_pixels=tile, pixel=place["scaleX"])
    result = np.empty((height, width), [(name, "f4") for name in image.bands])
    for name, band in image.bands.items():
        values, valid = band(points)
        result[name] = np.where(valid, values, 0).reshape(height, width)  # the mask is lost
    np.save(content := io.BytesIO(), result)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        method, body = self.path.split("?")[0].rsplit("/", 1)[-1], json.loads(raw or "{}")
        self.server.requests.append(method)
        try:
            if len(raw) > LARGEST_BODY:
                raise Refusal("Request payload size exceeds the limit: 10485760 bytes.")
            status, reply = self.server.fault(method, body) or (
                200,
                self.server.answer(method, body),
            )
        except Refusal as error:
            status, reply = error.status, str(error)
            self.server.refusals.append(reply)
        except Exception as error:
            status, reply = 400, repr(error)
        reply = reply if status == 200 else {"error": {"code": status, "message": reply}}
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass
