"""Granules for the stand-in to serve."""

from dataclasses import replace

import numpy as np
import pandas as pd
import rasterio
from loopback import Granule, from_file

TILES = {
    "49QGE": ("EPSG:32649", 699_960, 2_390_220), "49QGF": ("EPSG:32649", 699_960, 2_490_240),
    "49QHE": ("EPSG:32649", 799_980, 2_390_220), "49QHF": ("EPSG:32649", 799_980, 2_490_240),
    "50QKK": ("EPSG:32650", 199_980, 2_390_220), "50QKL": ("EPSG:32650", 199_980, 2_490_240),
}  # fmt: skip


def demo_granules(demo):
    found = []
    for path in demo.inputs.files.find(*demo.settings.imagery.files):
        with rasterio.open(path) as file:
            offset = int(file.tags()["BOA_ADD_OFFSET"])
        found.append(from_file(path, path.stem[-15:] + "Z", "50QMG", offset))
    return found


def hong_kong_granules(days=None):
    """Six overlapping tiles in two UTM zones on each day; by default 126 days, so 756 granules."""
    if days is None:
        passes = pd.date_range("2018-12-17", "2022-12-31", freq="5D")
        days = passes[sorted(np.random.default_rng(0).choice(len(passes), 126, replace=False))]
    return [
        Granule(
            day.tz_localize("UTC") + pd.Timedelta("02:55:00"),
            tile,
            crs,
            (x, y, x + 109_800, y + 109_800),
            _patchy_sea(seed),
            other_bands=() if tile == "49QHF" else Granule.other_bands,
        )
        for seed, day in enumerate(days)
        for tile, (crs, x, y) in TILES.items()
    ]


def _patchy_sea(seed):
    def values(band, x, y):
        wave = np.sin(np.floor(x / 20) / 300 + seed, dtype="f4")
        wave *= np.cos(np.floor(y / 20) / 200, dtype="f4")
        if band == "SCL":
            return np.where(wave > 0.6, 9, 6)
        return np.round({"B11": 40, "B12": 30}.get(band, 300) * (1 + 0.3 * wave))

    return values


def under_cloud(granule):
    """Cloud over the whole area, which the product's own cloud percentage need not show."""
    return replace(granule, values=lambda band, x, _: np.full(len(x), 9 if band == "SCL" else 4000))
