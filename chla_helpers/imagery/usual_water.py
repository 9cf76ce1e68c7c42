"""Where water usually lies, by the record of scenes."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import rasterio.features
import rasterio.warp
import shapely
from scipy import ndimage

from ..spectra.bands import Bands
from ..spectra.flags import LAND, NO_DATA, SCUM, flags_only, is_water, looks_floating
from .grids import Grid
from .source import BLOCK, PREVIEW_PIXELS, Imagery, Layers, summed
from .zones import simplified

RECORD_DATES = (12, 24, 48)  # more are read while cloud leaves much of the area unknown
CLEAR_VIEWS, KNOWN_SHARE = 3, 0.8
LEAST_WET = 0.2  # of a pixel's clear dates: a wood in shadow can pass for water once
MOST_VERTICES = 5000  # it is sent to Earth Engine with every request


class UsualWater(NamedTuple):
    """In longitude and latitude."""

    certain: shapely.Geometry  # plants here are scum
    possible: shapely.Geometry  # with what cloud always hid: all that a full view must show


def usual_water(imagery: Imagery) -> UsualWater:
    days = _clearest_first(imagery.granules)
    for count in RECORD_DATES:
        record, last = sorted(days[:count]), count >= min(len(days), RECORD_DATES[-1])
        key = [imagery.fingerprint(record), imagery.grid(), imagery.study.preprocessing, last]
        if found := imagery.cache.text("water", key, partial(_from_record, imagery, record, last)):
            break
    return UsualWater(*shapely.from_wkb(found).geoms)


def _clearest_first(granules: pd.DataFrame) -> pd.Index:
    """Early dates of each month of the year take turns, so new scenes seldom change the record."""
    percent = granules.get("cloud_percent", pd.Series(0, granules.index))
    cloud = percent.groupby(granules.date).mean() // 30
    days = cloud.sort_values(kind="stable").index.to_series()
    return days.groupby(days.dt.month).cumcount().sort_values(kind="stable").index


def _from_record(imagery: Imagery, days: list[pd.Timestamp], last: bool) -> str:
    """Both shapes as text, or none if more dates are needed."""
    study = imagery.study

    def masks(bands: Bands) -> Layers:
        flags = flags_only(bands, study.preprocessing, study.sensor)
        plants = looks_floating(bands, study.sensor)
        return {
            "data": flags != NO_DATA,
            "wet": np.where(plants, flags == SCUM, is_water(flags)),
            "land": np.where(plants, is_water(flags), False) | (flags == LAND),
            "dry": np.where(plants, False, flags == LAND),
        }

    grid = imagery.thinned_grid(None, PREVIEW_PIXELS)
    pixels = grid.width * grid.height * len(days)
    imagery.announce("water's extent", len(days), pixels, len(grid.windows(BLOCK)))
    counts = imagery.read(lambda scenes: summed(scenes.each(days, masks)), grid)
    data, wet, land, dry = counts.to_array().values
    if not last and (wet + land >= CLEAR_VIEWS).sum() < KNOWN_SHARE * (data > 0).sum():
        return ""
    possible = (data > 0) & (wet >= dry) & ((wet > 0) | (land == 0))
    certain = possible & (wet > 0) & (wet >= LEAST_WET * (wet + land))
    if grid.width < imagery.grid().width:  # a thinned pixel at the shore reaches onto the land
        certain = ndimage.binary_erosion(certain, border_value=1)
    return shapely.GeometryCollection([_traced(certain, grid), _traced(possible, grid)]).wkb_hex


def _traced(mask: np.ndarray, grid: Grid) -> shapely.Geometry:
    patches = rasterio.features.shapes(mask.astype(np.uint8), mask, transform=grid.transform)
    shape = shapely.MultiPolygon([shapely.geometry.shape(patch) for patch, _ in patches])
    shape = simplified(shape, abs(grid.transform.a), MOST_VERTICES)
    if shape.is_empty:
        return shape
    return shapely.geometry.shape(rasterio.warp.transform_geom(grid.crs, "EPSG:4326", shape))
