"""A cheap look at which water is under cloud, so that no quota is spent on a model there."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.parallel import in_threads
from ..spectra.bands import Band
from ..spectra.flags import CLOUD, LAND, NO_DATA, flags_only, looks_floating
from .source import Imagery, Scenes
from .zones import STATION_PIXELS, Zones

COARSEST_METRES = 100
FEWEST_PIXELS = 400  # that the smallest area keeps on the coarse grid
DATES_AT_ONCE = 12
_COUNTS = ["data", "land", "cloud"]


def is_overcast(clear_share: float | pd.Series, min_clear_share: float) -> bool | pd.Series:
    """Whether under half the share needed is clear. Coarse pixels hide small gaps in the cloud."""
    return clear_share < min_clear_share / 2


def survey_cloud(imagery: Imagery, days: Sequence[pd.Timestamp], zones: Zones) -> pd.DataFrame:
    """By date and zone: whether it is `covered`, and roughly its `clear_share`."""
    counts = _counts(imagery, days, _coarsened(zones))
    most = counts.groupby(["kind", "zone"]).transform("max")
    water = most.data - most.land
    # In a narrow river, coarse pixels are all land. The sky over that land then has to stand in.
    clear_share = np.where(
        water >= STATION_PIXELS**2,
        (counts.data - counts.land - counts.cloud) / water,
        (counts.data - counts.cloud) / most.data.clip(lower=1),
    )
    return pd.DataFrame({"covered": counts.data > 0, "clear_share": clear_share.clip(max=1)})


def _coarsened(zones: Zones) -> Zones:
    pixels = zones.pixel_counts
    smallest = min(pixels.drop(index="station", level="kind", errors="ignore"), default=math.inf)
    step = min(
        COARSEST_METRES / (1000 * math.sqrt(zones.grid.pixel_km2)),
        math.sqrt(smallest / FEWEST_PIXELS),
    )
    return Zones(zones.grid.coarsened(max(1, int(step))), zones.areas, zones.stations)


def _counts(imagery: Imagery, days: Sequence[pd.Timestamp], zones: Zones) -> pd.DataFrame:
    """Many dates go in one request, but each is cached alone, so later runs skip those dates."""
    steps, sensor, cache = imagery.study.preprocessing, imagery.study.sensor, imagery.cache
    keys = {day: [zones.key, steps, imagery.fingerprint([day])] for day in days}

    def count(batch: Sequence[pd.Timestamp]) -> list[pd.DataFrame]:
        def recipe(scene: Scenes) -> dict[str, Band]:
            layers = {}
            for number, bands in enumerate(map(scene, batch)):
                flags = flags_only(bands, steps, sensor)
                layers[f"data_{number}"] = flags != NO_DATA
                # What might be scum has to be looked at properly.
                flags = np.where(looks_floating(bands, sensor), 0, flags)
                layers[f"land_{number}"] = flags == LAND
                layers[f"cloud_{number}"] = flags == CLOUD
            return layers

        totals = imagery.totals(recipe, zones)
        return [
            totals[[f"{name}_{number}" for name in _COUNTS]].set_axis(_COUNTS, axis=1)
            for number in range(len(batch))
        ]

    new = [day for day in days if not cache.has("cloud", keys[day])]
    batches = [new[first : first + DATES_AT_ONCE] for first in range(0, len(new), DATES_AT_ONCE)]
    pixels = round(zones.pixel_counts.sum() * len(new))
    imagery.announce("cloud survey", len(new), pixels, len(batches))
    results = in_threads(count, batches, "Cloud", imagery.workers)
    for batch, tables in zip(batches, results, strict=True):
        for day, table in zip(batch, tables, strict=True):
            cache.put("cloud", keys[day], table.to_parquet())
    found = {
        day: cache.table("cloud", keys[day], lambda day=day: count([day])[0])  # type: ignore[misc]
        for day in days
    }
    return pd.concat(found, names=["date"])
