"""A place's state on a date, from its own totals on that date and on earlier ones."""

from datetime import date

import numpy as np
import pandas as pd

from ..core.errors import ChlaError
from ..models.regressor import Card
from ..spectra.parameters import is_chlorophyll
from .layers import TRACE
from .mapping import LOW_SUN

POSSIBLE, UNLIKELY, CANNOT_TELL = "possible", "unlikely", "cannot tell"
CLEAR, NO_SCENE, TOO_FEW = "clear", "no scene", "too few clear pixels"
OUTSIDE, SUN_TOO_LOW, FAILED = "outside the scenes", "sun too low", "failed"
BLOOM_SHARE, MOST = 0.1, 0.5
CALM = 0.1  # the highest chance that is "unlikely"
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
    sums: pd.DataFrame, card: Card, min_clear_share: float, threshold: float | None
) -> pd.DataFrame:
    """`state` and `reason`, from the first rule that holds, and whether the place was `hidden`."""
    # Shares are of no less than this, so that a few pixels between clouds raise no alarm.
    least = (min_clear_share * sums.extent).clip(lower=1)
    seen, is_open = (np.maximum(sums[where] + sums.scum, least) for where in ("water", "open"))
    half, gone, algae = MOST * sums.extent, sums.gone > 0, is_chlorophyll(card.parameter)
    hidden = sums.low_sun | (~gone & (half > 0) & (sums.water + sums.scum <= half))
    unfit = {LOW_SUN: sums.low_sun}
    strong_signs = {
        "scum or floating plants lie offshore": algae & (sums.open_scum > TRACE * seen),
        "a tenth or more of the open water is likely over the threshold": (
            sums.likely >= BLOOM_SHARE * is_open
        ),
    }
    weak_signs = {
        "some open water reads over the threshold": sums.bloom > TRACE * is_open,
        "doubtful water reads over the threshold": sums.reads_high >= BLOOM_SHARE * seen,
        "scum or plants lie along the shore": algae & (sums.scum > TRACE * seen),
    }
    doubts = {
        "most of the water is under cloud or ice, or outside the scene": hidden,
        "much of the water has turned to land or plants since its last clear view": gone,
        "the study sets no bloom_threshold": threshold is None,
        "most of the water is in sun glint": sums.glint > half,
        "most of the water may show its bottom, or mud": sums.bottom > half,
        "most of the water is unlike the model's training set": sums.flagged > half,
        "too little water can be read": sums.readable <= half,
        "the model has no errors to go by": sums.chance.isna(),
        "this older model can miss blooms, so train it again": card.may_miss_blooms,
    }
    rules = [
        (CANNOT_TELL, unfit),
        (bloom_word(card.parameter), strong_signs),
        (POSSIBLE, weak_signs),
        (CANNOT_TELL, doubts),
        (UNLIKELY, {"most of the water is seen, familiar and low": sums.chance <= CALM}),
        (POSSIBLE, {"it reads under the threshold, but within the model's error of it": True}),
    ]
    states, reasons, holds = zip(
        *((state, why, holds) for state, tests in rules for why, holds in tests.items()),
        strict=True,
    )
    state, reason = (np.select(holds, words, "") for words in (states, reasons))
    found = {"state": state, "reason": reason, "hidden": hidden & (state == CANNOT_TELL)}
    return pd.DataFrame(found, sums.index)


def in_words(chance: float) -> str:
    """Such as "about 9 in 10"."""
    tenths = round(10 * chance)
    return {0: "under 1 in 10", 10: "over 9 in 10"}.get(tenths, f"about {tenths} in 10")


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


def bloom_risk(series: pd.DataFrame, *, today: date | None = None) -> pd.DataFrame:
    """Rank a series' areas and points by their latest states, and then by their chances.

    Dates on which cloud hid most of a place, and nothing else showed, are passed over.

    Parameters
    ----------
    series : pandas.DataFrame
        From `zone_series`.
    today : date, optional
        What `days_old` counts from; later dates are ignored. By default the real today.

    Returns
    -------
    pandas.DataFrame
        By place: risk (a `state` of the series), chance, reason, date, days_old and other figures.
    """
    if missing := {"threshold", "state", "reason"} - set(series):
        raise ChlaError(f"The series has no {min(missing)} column. Run zone_series again.")
    now = pd.Timestamp(today or date.today())
    # A stored series may lack the column.
    hidden = series.get("hidden", (series.state == CANNOT_TELL) & ~(series.clear_share > MOST))
    telling = series[~hidden & (series.date <= now)]
    last = telling.sort_values("date").groupby(ZONE).tail(1).set_index(ZONE)
    uncovered = series.status.isin([OUTSIDE, NO_SCENE]).groupby([series.kind, series.zone]).all()
    why_unseen = uncovered.map({True: f"it is {OUTSIDE}", False: "most of it has never been seen"})
    why_unseen.update(series[series.status == FAILED].set_index(ZONE).reason)
    last = last.reindex(uncovered.index).fillna({"state": CANNOT_TELL, "reason": why_unseen})
    last = last.assign(
        risk=last.state,
        calm=last.state.map({POSSIBLE: 1, CANNOT_TELL: 2, UNLIKELY: 3}).fillna(0),
        days_old=(now - last.date).dt.days,
        date=last.date.dt.date,
    )
    order = last.filter(["calm", "chance", "estimate"])  # a stored series may lack the chance
    last = last.loc[order.assign(calm=-last.calm).sort_values(list(order), ascending=False).index]
    shown = ["risk", "chance", "reason", "date", "days_old", "clear_share", "rests_on", "estimate"]
    shown += ["low", "high", "bloom_share", "bloom_km2", "scum_km2", "flagged_share"]
    shown += ["lower_bound", "anomaly_percent", "change_percent", "rise_chance"]
    return last.filter(shown).droplevel("kind").rename_axis("area")
