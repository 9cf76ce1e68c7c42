"""Which areas are in bloom, or over the threshold of another parameter."""

from datetime import date

import pandas as pd

from ..core.errors import ChlaError
from .series import NO_SCENE, OUTSIDE
from .states import CANNOT_TELL, HIDDEN, POSSIBLE, UNLIKELY, bloom_word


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
    own = series.threshold.iloc[0]
    if threshold not in (None, own):
        raise ChlaError(
            f"The series was made with a threshold of {own}, not {threshold:g}. "
            "Run zone_series again with the new one."
        )
    now, place = pd.Timestamp(today or date.today()), ["kind", "zone"]
    telling = series[(series.reason != HIDDEN) & (series.date <= now)]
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
