"""A quick look at which dates show the water, on coarse pixels and with no model."""

from collections.abc import Sequence
from functools import partial

import geopandas
import pandas as pd
import rasterio.features
import shapely

from ..spectra.bands import Bands
from ..spectra.flags import CLOUD, GLINT, NO_DATA, SCUM, flags_only
from .grids import STATION_PIXELS, Grid, Zones
from .source import BLOCK, Day, Imagery, Layers, Scenes

COARSE_METRES = 100
DATES_AT_ONCE = 12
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
    return imagery.daily_totals("cloud survey", masks, wanted, steps, DATES_AT_ONCE)


def overcast(imagery: Imagery, days: Sequence[pd.Timestamp], zones: Zones) -> pd.Index:
    """The dates and zones that show nothing but cloud."""
    grid = Grid.around(imagery.outline, COARSE_METRES)
    counts = _counts(imagery, days, Zones(grid, zones.areas, zones.stations))
    return counts.index[counts.cloud >= (OVERCAST * counts.data).clip(lower=STATION_PIXELS**2)]


def survey(imagery: Imagery, days: Sequence[pd.Timestamp]) -> pd.DataFrame:
    """By date, the area's coarse pixels of data, cloud, glint, and water without either."""
    zones = Zones(imagery.thinned_grid(None, BLOCK), {"": imagery.outline})
    return _counts(imagery, days, zones).droplevel(["kind", "zone"])


def water_seen(imagery: Imagery, day: Day, longest_side: int = BLOCK) -> shapely.Geometry:
    """In longitude and latitude."""
    grid = imagery.thinned_grid(None, longest_side)
    seen = imagery.read(lambda scenes: _masks(imagery, scenes, scenes(day)), grid)
    wet = (seen.water + seen.glint).values > 0
    patches = rasterio.features.shapes(wet.astype("uint8"), wet, transform=grid.transform)
    shapes = geopandas.GeoSeries([shapely.geometry.shape(p) for p, _ in patches], crs=grid.crs)
    return shapely.MultiPolygon(list(shapes.to_crs("EPSG:4326")))
