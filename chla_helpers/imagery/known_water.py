"""Where water lies, by the record of scenes and by the outline. Scum can only be found there."""

import numpy as np
import pandas as pd
import rasterio.features
import rasterio.warp
import shapely
from scipy import ndimage

from ..spectra.bands import Band, Bands
from ..spectra.flags import LAND, flags_only, is_water, looks_floating
from .grids import Grid
from .source import Imagery, Scenes
from .zones import simplified

RECORD_DATES = 12
# Shares of a pixel's clear dates. A drawdown zone or a tidal flat is often bare; a lake never is.
LEAST_OPEN, MOST_DRY = 0.25, 0.1
MOST_VERTICES = 5000  # it is sent to Earth Engine with every request


def known_water(imagery: Imagery) -> shapely.Geometry:
    """In longitude and latitude."""
    days = _record_days(imagery.granules)
    study = imagery.study
    key = [imagery.fingerprint(days), imagery.grid(), imagery.outline.wkb_hex, study.preprocessing]
    found = imagery.cache.text("water", key, lambda: _from_record(imagery, days).wkb_hex)
    return shapely.from_wkb(found)


def _record_days(granules: pd.DataFrame) -> list[pd.Timestamp]:
    """The earliest fairly clear date of each month of the year, so new scenes seldom change it."""
    percent = granules.get("cloud_percent", pd.Series(0, granules.index))
    cloud = percent.groupby(granules.date).mean() // 30
    days = cloud.sort_values(kind="stable").index.to_series()
    place_in_month = days.groupby(days.dt.month).cumcount()
    return sorted(place_in_month.sort_values(kind="stable").index[:RECORD_DATES])


def _from_record(imagery: Imagery, days: list[pd.Timestamp]) -> shapely.Geometry:
    study, outline = imagery.study, imagery.outline
    traced = not outline.equals(outline.envelope)  # a box says nothing about where the water is

    def surface(bands: Bands) -> dict[str, Band]:
        flags = flags_only(bands, study.preprocessing, study.sensor)
        floating = looks_floating(bands, study.sensor)
        return {
            "open": np.where(floating, False, is_water(flags)),
            "covered": np.where(floating, flags >= LAND, False),
            "dry": np.where(floating, False, flags == LAND),
        }

    def recipe(scenes: Scenes) -> dict[str, Band]:
        open_water: Band = 1.0 * scenes.inside(outline) if traced else 0.0  # it counts as one date
        covered: Band = 0.0
        dry: Band = 0.0
        for day in days:
            found = surface(scenes(day))
            open_water = open_water + found["open"]
            covered = covered + found["covered"]
            dry = dry + found["dry"]
        seen = open_water + covered + dry
        usually_open = (open_water > 0) & (open_water >= LEAST_OPEN * seen)
        return {"water": usually_open & (dry <= MOST_DRY * seen)}

    imagery.announce("water's extent", len(days), *imagery.preview_cost(len(days)))
    preview = imagery.preview(recipe)
    grid, water = Grid.of(preview), preview.water.to_numpy() == 1
    if grid.width < imagery.grid().width:  # a thinned pixel at the shore reaches onto the land
        water = ndimage.binary_erosion(water, border_value=1)
    patches = rasterio.features.shapes(water.astype(np.uint8), water, transform=grid.transform)
    shape = shapely.MultiPolygon([shapely.geometry.shape(patch) for patch, _ in patches])
    shape = simplified(shape, abs(grid.transform.a), MOST_VERTICES)
    if shape.is_empty:
        return shape
    return shapely.geometry.shape(rasterio.warp.transform_geom(grid.crs, "EPSG:4326", shape))
