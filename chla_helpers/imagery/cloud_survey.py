"""A cheap look at which water is under cloud, so that no quota is spent on a model there."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..spectra.bands import Bands
from ..spectra.flags import CLOUD, LAND, NO_DATA, flags_only, looks_floating
from .source import Imagery, Layers, Scenes
from .zones import STATION_PIXELS, Zones

COARSEST_METRES = 100
FEWEST_PIXELS = 400  # that the smallest area keeps on the coarse grid
DATES_AT_ONCE = 12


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
    steps, sensor = imagery.study.preprocessing, imagery.study.sensor

    def masks(_: Scenes, bands: Bands) -> Layers:
        # What might be scum has to be looked at properly.
        flags = np.where(looks_floating(bands, sensor), 0, flags_only(bands, steps, sensor))
        return {"data": flags != NO_DATA, "land": flags == LAND, "cloud": flags == CLOUD}

    wanted = dict.fromkeys(days, zones)
    return imagery.daily_totals("cloud survey", masks, wanted, steps, DATES_AT_ONCE)
