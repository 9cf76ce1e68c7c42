"""Map tiles from the stand-in: `Image.visualize`, drawn as Web Mercator PNGs."""

import io
import re
from collections.abc import Sequence

import numpy as np
import PIL.Image
from matplotlib.colors import to_rgb

from .graph import evaluate
from .images import Image, Points, Refusal
from .server import Handler, Server

TILE_PIXELS = 256
EQUATOR_METRES = 2 * np.pi * 6_378_137
TILE_PATH = re.compile(r"/v1\w*/(?P<name>.+)/tiles/(?P<zoom>\d+)/(?P<column>\d+)/(?P<row>\d+)")


class TileServer(Server):
    """Remembers each map that it is asked for, and serves its tiles without a sign-in."""

    def __init__(self, granules):
        self.maps = {}
        super().__init__(granules)
        self.RequestHandlerClass = TileHandler

    def answer(self, method, body):
        if method != "maps":
            return super().answer(method, body)
        image = evaluate(body["expression"], self.algorithms | {"Image.visualize": visualize})
        if not isinstance(image, Picture):
            raise Refusal("The stand-in only draws the result of Image.visualize.")
        name = f"projects/loopback/maps/{len(self.maps)}"
        self.maps[name] = image
        return {"name": name}


class Picture:
    """A visualised image: bands stretched from `low` to `high`, as colours or along a palette."""

    def __init__(
        self, image: Image, low: float, high: float, palette: Sequence[str] | None, gamma: float
    ):
        self.image, self.low, self.high = image, low, high
        self.palette, self.gamma = palette, gamma

    def colours(self, points):
        """Red, green, blue and opacity between 0 and 1. Masked pixels are transparent."""
        values, valid = zip(*(band(points) for band in self.image.bands.values()), strict=True)
        stretched = (np.nan_to_num(values) - self.low) / (self.high - self.low)
        channels = stretched.clip(0, 1) ** (1 / self.gamma)
        if self.palette:
            stops = np.array([to_rgb("#" + colour.lstrip("#")) for colour in self.palette])
            places = np.linspace(0, 1, len(stops))
            channels = [np.interp(channels[0], places, channel) for channel in stops.T]
        return np.column_stack([*channels, np.all(valid, axis=0)])

    def tile(self, zoom, column, row):
        side = EQUATOR_METRES / 2**zoom
        down, across = (np.indices((TILE_PIXELS, TILE_PIXELS)).reshape(2, -1) + 0.5) / TILE_PIXELS
        x = (column + across) * side - EQUATOR_METRES / 2
        y = EQUATOR_METRES / 2 - (row + down) * side
        colours = self.colours(Points("EPSG:3857", x, y, pixel=x[1] - x[0])).reshape(
            TILE_PIXELS, TILE_PIXELS, 4
        )
        png = io.BytesIO()
        PIL.Image.fromarray(np.round(255 * colours).astype(np.uint8)).save(png, "PNG")
        return png.getvalue()


def visualize(image, min=0, max=1, palette=None, gamma=1):
    if len(image.bands) != (1 if palette else 3):
        raise Refusal("Image.visualize: give one band with a palette, or three without.")
    return Picture(image, min, max, palette, gamma)


class TileHandler(Handler):
    def do_GET(self):
        wanted = TILE_PATH.fullmatch(self.path)
        if not wanted:
            super().do_GET()
            return
        if wanted["name"] not in self.server.maps:
            self.send_error(404)
            return
        place = [int(wanted[part]) for part in ("zoom", "column", "row")]
        png = self.server.maps[wanted["name"]].tile(*place)
        self.send_response(200)
        self.send_header("Content-Length", str(len(png)))
        self.send_header("Content-Type", "image/png")
        self.end_headers()
        self.wfile.write(png)
