"""A place's state on a date, from its own totals on that date and on earlier ones."""

from datetime import date

import numpy as np
import pandas as pd

from ..core.errors import ChlaError
from ..spectra.parameters import is_chlorophyll
from .layers import TRACE
from .mapping import LOW_SUN

POSSIBLE, UNLIKELY, CANNOT_TELL = "possible", "unlikely", "cannot tell"
CLEAR, NO_SCENE, TOO_FEW = "clear", "no scene", "too few clear pixels"
OUTSIDE, SUN_TOO_LOW = "outside the scenes", "sun too low"
BLOOM_SHARE, MOST = 0.1, 0.5
ZONE = ["kind", "zone"]

EARLIER_DATES = 12
CLEAR_VIEW = 0.9  # of all that may be water
MUCH_GONE = 0.25  # of the water in the last clear view


def bloom_word(parameter: str) -> str:
    """What to call water that reaches the threshold: only Chl-a makes it a "bloom"."""
    return "bloom" if is_chlorophyll(parameter) else "exceedance"


def with_extent(sums: pd.DataFrame, depth: int) -> pd.DataFrame:
    """Add `extent`, the water that a full view would show, and whether much of it is `gone`.

    Both come from a place's last clear view or, failing one in `depth` dates, its best. The rows
    are in order of date, and scenes cover the share `covered` of a place's `pixels`.
    """
    seen = sums.water + sums.scum
    # Any cloud may hide water, and what no scene covers is taken to hold as much as the rest.
    at_most = ((seen + sums.cloud) / sums.covered).fillna(sums.pixels)
    views = sums.assign(
        quality=(seen / at_most).fillna(0).clip(upper=CLEAR_VIEW),
        seen=seen,
        at_most=at_most,
        land=sums.pixels * sums.covered - seen - sums.cloud,
    )[["quality", "seen", "at_most", "land"]]
    by_place = views.groupby(ZONE)
    newest_first = np.stack([by_place.shift(n).fillna(-1) for n in range(depth + 1)])

    def best_of(dates: np.ndarray) -> pd.DataFrame:
        best = dates[dates[..., 0].argmax(axis=0), np.arange(len(views))]
        return pd.DataFrame(best, views.index, views.columns)

    before = best_of(newest_first[1:])
    lost = np.minimum(before.seen - seen, views.land - before.land)
    return sums.assign(
        extent=np.maximum(best_of(newest_first).at_most, seen),
        gone=(before.seen > 0) & (lost > MUCH_GONE * before.seen),
        follows_clear_view=before.quality == CLEAR_VIEW,
    )


def states_of(
    sums: pd.DataFrame,
    mean_high: pd.Series,
    min_clear_share: float,
    threshold: float | None,
    parameter: str,
) -> pd.DataFrame:
    """`state` and `reason`, from the first rule that holds, and whether the place was `hidden`."""
    bloom, algae, extent = bloom_word(parameter), is_chlorophyll(parameter), sums.extent
    # Shares are of no less than this, so that a few pixels between clouds raise no alarm.
    least = (min_clear_share * extent).clip(lower=1)
    seen, is_open = (np.maximum(sums[where] + sums.scum, least) for where in ("water", "open"))
    gone = sums.gone > 0
    hidden = sums.low_sun | (~gone & (extent > 0) & (sums.water + sums.scum <= MOST * extent))
    doubts = {
        "most of the water is in sun glint": sums.glint,
        "most of the water may show its bottom, or mud": sums.bottom,
        "most of the water is unlike the model's training set": sums.flagged,
    }
    doubts = {why: pixels > MOST * extent for why, pixels in doubts.items()}
    doubts["much of the water has turned to land or plants since its last clear view"] = gone
    rules = [
        (CANNOT_TELL, LOW_SUN, sums.low_sun),
        (bloom, "scum or floating plants lie offshore", algae & (sums.open_scum > TRACE * seen)),
        (bloom, "the open water is surely over the threshold", sums.sure >= BLOOM_SHARE * is_open),
        (POSSIBLE, "some open water reads over the threshold", sums.bloom > TRACE * is_open),
        (
            POSSIBLE,
            "doubtful water reads over the threshold",
            sums.reads_high >= BLOOM_SHARE * seen,
        ),
        (POSSIBLE, "scum or plants lie along the shore", algae & (sums.scum > TRACE * seen)),
        (CANNOT_TELL, "most of the water is under cloud or ice, or outside the scene", hidden),
        (CANNOT_TELL, "the study sets no bloom_threshold", threshold is None),
        *((CANNOT_TELL, why, holds) for why, holds in doubts.items()),
        (CANNOT_TELL, "too little water can be read", sums.readable <= MOST * extent),
        (POSSIBLE, "the model's range reaches the threshold", mean_high >= (threshold or 0)),
        (UNLIKELY, "most of the water is seen, familiar and low", True),
    ]
    states, reasons, holds = zip(*rules, strict=True)
    state, reason = (np.select(holds, words, "") for words in (states, reasons))
    doubt = np.select(list(doubts.values()), [f", but {why}" for why in doubts], "")
    reason = np.where(state == CANNOT_TELL, reason, np.char.add(reason, doubt))
    found = {"state": state, "reason": reason, "hidden": hidden & (state == CANNOT_TELL)}
    return pd.DataFrame(found, sums.index)


def in_bloom(series: pd.DataFrame) -> pd.Series:
    """Whether each row's state is "bloom" or "exceedance".

    Parameters
    ----------
    series : pandas.DataFrame
        From `zone_series`.

    Returns
    -------
    pandas.Series of bool
    """
    return series.state == series.parameter.map(bloom_word)


def bloom_risk(
    series: pd.DataFrame, threshold: float | None = None, today: date | None = None
) -> pd.DataFrame:
    """Rank a series' areas and points by their latest states, the gravest first.

    Dates on which cloud hid most of a place, and nothing else showed, are passed over.

    Parameters
    ----------
    series : pandas.DataFrame
        From `zone_series`.
    threshold : float, optional
        Only a check: the series brings its own, and a different one is an error.
    today : date, optional
        What `days_old` counts from; later dates are ignored. By default the real today.

    Returns
    -------
    pandas.DataFrame
        By place: risk (a `state` of the series), reason, date, days_old, and that date's figures.
    """
    if missing := {"threshold", "state", "reason"} - set(series):
        raise ChlaError(f"The series has no {min(missing)} column. Run zone_series again.")
    own = series.threshold.iloc[0]
    if threshold not in (None, own):
        raise ChlaError(
            f"The series was made with a threshold of {own}, not {threshold:g}. "
            "Run zone_series again with the new one."
        )
    now, place = pd.Timestamp(today or date.today()), ["kind", "zone"]
    # A stored series may lack the column.
    hidden = series.get("hidden", (series.state == CANNOT_TELL) & ~(series.clear_share > MOST))
    telling = series[~hidden & (series.date <= now)]
    last = telling.sort_values("date").groupby(place).tail(1).set_index(place)
    uncovered = series.status.isin([OUTSIDE, NO_SCENE]).groupby([series.kind, series.zone]).all()
    why_unseen = uncovered.map({True: f"it is {OUTSIDE}", False: "most of it has never been seen"})
    last = last.reindex(uncovered.index).fillna({"state": CANNOT_TELL, "reason": why_unseen})
    last = last.assign(
        risk=last.state,
        calm=last.state.map({POSSIBLE: 1, CANNOT_TELL: 2, UNLIKELY: 3}).fillna(0),
        days_old=(now - last.date).dt.days,
        date=last.date.dt.date,
    ).sort_values(["calm", "bloom_share", "high"], ascending=[True, False, False])
    shown = ["risk", "reason", "date", "days_old", "clear_share", "rests_on", "estimate", "low"]
    shown += ["high", "bloom_share", "bloom_km2", "flagged_bloom_km2", "doubtful_km2", "scum_km2"]
    shown += ["flagged_share", "lower_bound", "anomaly_percent"]
    return last.filter(shown).droplevel("kind").rename_axis("area")
