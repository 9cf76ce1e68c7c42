"""Changes between dates that allow for cloud, and for the model's error."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd

from ..core.errors import ChlaError
from ..imagery.zones import Zones
from .from_archive import Mapper
from .series import CLEAR, NO_SCENE, TOO_FEW
from .sums import TRACE, means_of

RISE, FALL = "a rise beyond the model's error", "a fall beyond the model's error"
UNDER_SCUM = "scum on one of the dates has no value to compare"


def changes(
    mapper: Mapper, zones: Zones, series: pd.DataFrame, min_clear_share: float
) -> pd.DataFrame:
    """Compare each date with the one before it, on the pixels that are clear on both.

    A date with a mean is also compared with the last such date, across any gap.

    Parameters
    ----------
    mapper : Mapper
        From `study.mapper()`.
    zones : Zones
        From `study.zones()`.
    series : pandas.DataFrame
        From `zone_series`.
    min_clear_share : float
        The share of a zone's water that must be clear on both dates.

    Returns
    -------
    pandas.DataFrame
        By zone, from and to: shared_clear, before, after, change_percent and finding, which says
        whether the change is beyond the model's error.
    """
    if series.date.nunique() < 2:
        raise ChlaError("A change needs a series of two dates or more.")
    water = series.groupby(["kind", "zone"]).water_km2.max().reindex(zones.index)
    clear = set(series[series.status == CLEAR].set_index(["kind", "zone", "date"]).index)
    parts = []
    wanted: dict[tuple, list] = defaultdict(list)
    for zone, rows in series.sort_values("date", kind="stable").groupby(
        ["kind", "zone"], sort=False
    ):
        for pair in {*pairwise(rows.date), *pairwise(rows.date[rows.estimate.notna()])}:
            wanted[pair].append(zone)
    for (before, after), which in sorted(wanted.items()):
        part = pd.DataFrame({"from": before, "to": after, "finding": NO_SCENE}, index=zones.index)
        if {before, after} <= set(mapper.imagery.days):
            part["finding"] = TOO_FEW
        # Pixels that two dates share can be no more than either has.
        if any({(*zone, before), (*zone, after)} <= clear for zone in which):
            sums = mapper.paired_totals(before, after, zones)
            share = sums.water * zones.pixel_km2 / water
            scum = sums.scum > TRACE * (sums.water + sums.scum)
            compared = (share >= min_clear_share) & ~scum
            first, second = (means_of(sums, when).where(compared) for when in ("before_", "after_"))
            part = part.assign(
                shared_clear=share,
                before=first.estimate,
                after=second.estimate,
                change_percent=100 * (second.estimate / first.estimate - 1),
                finding=np.where(scum, UNDER_SCUM, _findings(first, second)),
            )
        parts.append(part.loc[which])
    columns = ["zone", "from", "to", "shared_clear", "before", "after", "change_percent", "finding"]
    return pd.concat(parts).reset_index().reindex(columns=columns).set_index(columns[:3])


def _findings(before: pd.DataFrame, after: pd.DataFrame) -> np.ndarray:
    """The two dates' errors are independent, so their intervals add in quadrature."""
    change = after.estimate - before.estimate
    findings = {
        TOO_FEW: change.isna(),
        "the model has no intervals to judge by": before.low.isna(),
        RISE: change > np.hypot(after.estimate - after.low, before.high - before.estimate),
        FALL: -change > np.hypot(before.estimate - before.low, after.high - after.estimate),
    }
    return np.select(list(findings.values()), list(findings), "within the model's error")
