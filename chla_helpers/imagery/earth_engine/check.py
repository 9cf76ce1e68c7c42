"""The self-check: the same raw pixels through the server's arithmetic and through ours."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from ...core.errors import ChlaError
from ...spectra.bands import Bands
from ...spectra.flags import preprocess
from ..cloud_survey import DATES_AT_ONCE, survey_cloud
from ..grids import footprints
from ..source import BLOCK, Day, Imagery, Recipe, run_locally
from ..zones import Zones

TOLERANCE = 1e-4
PIXELS_THAT_MAY_DIFFER = 0.001  # rounding tips a few over a threshold
TOLERANCE_OF_A_TOTAL = 0.01


def self_check(
    imagery: Imagery,
    sample: Callable[[pd.DataFrame, int], pd.DataFrame],
    recipe_on: Callable[[Day], Recipe],
    water: shapely.Geometry,
) -> str:
    """Compare a block of a map, its total, and one sample. A mismatch is an error."""
    day, zones, point = _clear_block(imagery, water)
    recipe, block = recipe_on(day), zones.grid

    raw = imagery.read(lambda scenes: dict(scenes(day)), block.padded(block.edge_pixels))
    ours = run_locally(recipe, block, lambda *_: {name: raw[name].values for name in raw})
    _compare("map", imagery.read(recipe, block), ours, TOLERANCE)

    zones = zones.with_shapes({("area", "all"): shapely.box(*block.bounds)})
    sums = {name: np.nansum(layer, dtype=float) for name, layer in ours.items()}
    _compare("total", imagery.totals(recipe, zones), sums, TOLERANCE_OF_A_TOTAL)

    place = shapely.Point(point.longitude[0], point.latitude[0])
    pixel = preprocess(imagery.granule(point.granule[0], place), imagery.study.preprocessing)
    _compare("sample", sample(point, 1), pixel, TOLERANCE)
    return f"Earth Engine agrees with the local arithmetic on a block of {day:%Y-%m-%d}."


def _compare(what: str, theirs: Bands, ours: Bands, tolerance: float) -> None:
    for name in ours:
        same = np.isclose(theirs[name], ours[name], tolerance, tolerance / 100, equal_nan=True)
        if 1 - same.mean() > PIXELS_THAT_MAY_DIFFER:
            raise ChlaError(
                f"In a test {what}, Earth Engine's {name} differs from the local result, so it "
                'cannot be trusted. Upgrade chla_helpers or use source = "stac", and report this.'
            )


def _clear_block(
    imagery: Imagery, water: shapely.Geometry
) -> tuple[pd.Timestamp, Zones, pd.DataFrame]:
    """A block of a map's size on the water, a date when it is clear, and a point in it."""
    grid, granules = imagery.grid(), imagery.granules
    shared = shapely.intersection(footprints(granules), shapely.box(*grid.degrees))
    large = shapely.area(shared) >= shapely.area(shared).max() / 2
    candidates = granules.assign(shared=shared)[large].sort_values("cloud_percent", kind="stable")
    best = candidates.iloc[0]
    centre = (best.shared & shapely.make_valid(water) or best.shared).point_on_surface()
    (row,), (column,) = grid.pixels([centre.x], [centre.y])
    width, height = min(BLOCK, grid.width), min(BLOCK, grid.height)
    block = grid.part(Window(column - width // 2, row - height // 2, width, height))
    zones = Zones(block, {"block": shapely.box(*block.degrees)})

    sky = survey_cloud(imagery, list(candidates.date.drop_duplicates().head(DATES_AT_ONCE)), zones)
    if not sky.covered.any():
        raise ChlaError("Earth Engine has no pixels in the middle of this area. Check its outline.")
    point = pd.DataFrame({"granule": [best.id], "longitude": centre.x, "latitude": centre.y})
    return sky.clear_share[sky.covered].idxmax()[0], zones, point
