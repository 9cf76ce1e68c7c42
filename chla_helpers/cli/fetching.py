"""The scene that `chla map --area` takes from the open catalogue."""

from datetime import date, timedelta

import pandas as pd
import shapely
import xarray as xr

from ..core.errors import check_limit
from ..core.parallel import in_threads
from ..core.settings import EARTH_SEARCH, Settings, validated
from ..core.storage import Cache
from ..field.outlines import solar_zone
from ..imagery.catalogue import CatalogueImagery
from ..imagery.source import NoScenes

CLEAR_ENOUGH, DATES_TRIED = 0.8, 40
NEARBY = timedelta(days=60)  # listed first, since a whole archive is thousands of items


def fetch_scene(
    area: shapely.Geometry, day: date | None, catalogue: str, offset: float | None
) -> xr.Dataset:
    """Of that day, or else of the latest clear one."""
    options = {"source": "stac", "catalogue": catalogue or EARTH_SEARCH, "offset": offset}
    stated = {"timezone": solar_zone(area), "area": list(area.bounds), "imagery": options}
    middle = day or date.today() - NEARBY
    period = {"start": middle - NEARBY, "end": middle + NEARBY}
    imagery = CatalogueImagery(area, validated(Settings, stated | period, "The options"), Cache())
    grid = imagery.grid()
    check_limit("pixels in the --area of chla map", grid.width * grid.height, "The area")
    try:
        days = imagery.days
    except NoScenes:
        imagery = CatalogueImagery(area, validated(Settings, stated, "The options"), Cache())
        days = imagery.days
    chosen = day or _latest_clear(imagery, days[::-1][:DATES_TRIED])
    facts = {"scenes": imagery.ids_on(chosen), "date": f"{chosen:%Y-%m-%d}"}
    return imagery.read(lambda scenes: dict(scenes(chosen)), grid).assign_attrs(facts)


def _latest_clear(imagery: CatalogueImagery, newest_first: list[pd.Timestamp]) -> pd.Timestamp:
    """Failing a clear one, the clearest."""
    shares = {}
    found = in_threads(imagery.clear_share, newest_first, "Looking for a clear day", 4)
    for day, share in zip(newest_first, found, strict=True):
        shares[day] = share
        if share >= CLEAR_ENOUGH:
            break
    best = max(shares, key=shares.__getitem__)
    print(f"Of the latest scenes, that of {best:%Y-%m-%d} shows {shares[best]:.0%} of the area.")
    return best
