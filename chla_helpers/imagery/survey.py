"""A quick look at which dates show the water, on coarse pixels and with no model."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import rasterio.features
import shapely

from ..spectra.bands import Bands
from ..spectra.flags import CLOUD, GLINT, NO_DATA, SCUM, flags_only
from .grids import STATION_PIXELS, Grid, Zones
from .source import BLOCK, Day, Imagery, Layers, NoScenes, Scenes

COARSE_METRES = 100
DATES_AT_ONCE = 12
CLEAR_ENOUGH, DATES_TRIED, DATES_IN_A_TRY = 0.8, 40, 4
OVERCAST = 0.99  # of a zone's coarse pixels


def _masks(imagery: Imagery, _: Scenes, bands: Bands) -> Layers:
    flags = flags_only(bands, imagery.study.preprocessing, imagery.study.sensor)
    return {
        "data": flags != NO_DATA,
        "cloud": flags == CLOUD,
        "glint": flags == GLINT,
        "water": (flags == 0) | (flags == SCUM),
    }


def _counts(imagery: Imagery, days: Sequence[pd.Timestamp], zones: Zones) -> pd.DataFrame:
    wanted, steps = dict.fromkeys(days, zones), imagery.study.preprocessing
    masks = partial(_masks, imagery)
    return imagery.using([]).daily_totals("cloud survey", masks, wanted, steps, DATES_AT_ONCE)


def overcast(imagery: Imagery, days: Sequence[pd.Timestamp], zones: Zones) -> pd.Index:
    """The dates and zones that show nothing but cloud."""
    grid = Grid.around(imagery.outline, max(COARSE_METRES, imagery.options.pixel_size))
    counts = _counts(imagery, days, Zones(grid, zones.areas, zones.stations))
    return counts.index[counts.cloud >= (OVERCAST * counts.data).clip(lower=STATION_PIXELS**2)]


def survey(imagery: Imagery, days: Sequence[pd.Timestamp]) -> pd.DataFrame:
    """By date, the area's coarse pixels of data, cloud, glint, and water without either."""
    zones = Zones(imagery.thinned_grid(None, BLOCK), {"": imagery.outline})
    return _counts(imagery, days, zones).droplevel(["kind", "zone"])


def latest_clear(imagery: Imagery) -> pd.Timestamp:
    """The newest date to show nearly as much water, free of glint, as any back to a clear one."""
    days = imagery.sunlit_days[::-1]
    sky = pd.DataFrame({"water": []})
    for first in range(0, min(len(days), DATES_TRIED), DATES_IN_A_TRY):
        found = survey(imagery, days[first : first + DATES_IN_A_TRY])
        sky = pd.concat([sky, found])
        if (found.water > CLEAR_ENOUGH * (found.water + found.glint + found.cloud)).any():
            break
    if not sky.water.any():
        raise NoScenes("No recent scene shows water here. Check the area, or give a date.")
    return sky.index[sky.water >= CLEAR_ENOUGH * sky.water.max()][0]


def water_seen(imagery: Imagery, day: Day, longest_side: int = BLOCK) -> shapely.Geometry:
    """In longitude and latitude."""
    grid = imagery.thinned_grid(None, longest_side)
    seen = imagery.using([]).read(lambda scenes: _masks(imagery, scenes, scenes(day)), grid)
    wet = (seen.water + seen.glint).values > 0
    patches = rasterio.features.shapes(wet.astype("uint8"), wet, transform=grid.transform)
    return grid.in_degrees(shapely.MultiPolygon([shapely.geometry.shape(p) for p, _ in patches]))
