"""The scenes that the stand-in serves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pyproj
import rasterio
import shapely

BANDS = ["B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B9", "B11", "B12", "SCL"]


def move(source, target, x, y):
    if source == target:
        return x, y
    return np.atleast_1d(*_transformer(source, target).transform(x, y))


@cache
def _transformer(source, target):
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@dataclass
class Granule:
    time: pd.Timestamp
    tile: str
    crs: str
    bounds: tuple
    values: Callable  # (band, x, y) -> harmonised DN, NaN where masked
    cloud_score: Callable | None = None
    generated: str = "235959"
    other_bands: tuple = ("MSK_CLDPRB", "MSK_SNWPRB")  # some products lack these
    cloud_percent: float | None = None
    baseline: str | None = None
    pixel: float = np.inf  # in metres. Requests that are twice as coarse get means

    @property
    def id(self):
        return f"{self.time:%Y%m%dT%H%M%S}_{self.time:%Y%m%d}T{self.generated}_T{self.tile}"

    @cached_property
    def footprint(self):
        corners = shapely.get_coordinates(shapely.box(*self.bounds)).T
        return shapely.Polygon(np.column_stack(move(self.crs, "EPSG:4326", *corners)))


def from_file(path, time, tile, offset=0):
    """A GeoTIFF with named bands. Missing B9 copies B8A, and missing SCL is "unclassified"."""
    with rasterio.open(path) as file:
        data = file.read(masked=True).astype(float).filled(np.nan)
        bands = dict(
            zip([name.replace("B0", "B") for name in file.descriptions], data, strict=True)
        )
        place, crs, bounds = ~file.transform, file.crs.to_string(), tuple(file.bounds)
    for name in set(bands) - {"SCL"}:
        bands[name] = np.where(bands[name] == 0, np.nan, bands[name] + offset)
    bands.setdefault("B9", bands["B8A"])
    bands.setdefault("SCL", bands["B3"] * 0 + 7)

    def values(band, x, y):
        column, row = np.floor(place * (x, y)).astype(int)
        height, width = bands[band].shape
        return bands[band][row.clip(0, height - 1), column.clip(0, width - 1)]

    return Granule(pd.Timestamp(time), tile, crs, bounds, values, pixel=1 / place.a)
