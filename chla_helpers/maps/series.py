"""Areas and stations through time: their means, states, ranking and changes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import shapely

from ..core.errors import ChlaError
from ..core.settings import Settings
from ..field.records import by_season
from ..imagery.grids import Zones
from ..imagery.source import Day, is_overcast, survey_cloud, usual_water
from ..spectra.parameters import is_chlorophyll
from .layers import LEAST_OPEN, TRACE, means_of
from .mapping import Mapper

POSSIBLE, UNLIKELY, CANNOT_TELL = "possible", "unlikely", "cannot tell"
HIDDEN = "most of the water is under cloud or ice, or outside the scene"
BLOOM_SHARE, MOST = 0.1, 0.5

CLEAR, NO_SCENE, TOO_FEW = "clear", "no scene", "too few clear pixels"
OUTSIDE = "outside the scenes"
NO_THRESHOLD = 1e30  # which nothing reaches; Earth Engine takes no infinity
_COUNTS = ["data", "water", "open", "unseen", "scum", "open_scum", "flagged", "glint", "bottom"]
_ZONE = ["kind", "zone"]

RISE, FALL = "a rise beyond the model's error", "a fall beyond the model's error"
UNDER_SCUM = "scum on one of the dates has no value to compare"


def bloom_word(parameter: str) -> str:
    """What to call water that reaches the threshold: only Chl-a makes it a "bloom"."""
    return "bloom" if is_chlorophyll(parameter) else "exceedance"


def states_of(
    sums: pd.DataFrame,
    mean_high: pd.Series,
    extent: pd.Series,
    min_clear_share: float,
    threshold: float | None,
    parameter: str,
) -> pd.DataFrame:
    """`state` and `reason`, from the first rule that holds. `extent` counts the usual water."""
    bloom, algae = bloom_word(parameter), is_chlorophyll(parameter)
    # Shares are of no less than this, so that a few pixels between clouds raise no alarm.
    least = (min_clear_share * extent).clip(lower=1)
    seen, is_open = (np.maximum(sums[where] + sums.scum, least) for where in ("water", "open"))
    doubts = {
        "most of the usual water is dry or covered": sums.unseen,
        "most of the water is in sun glint": sums.glint,
        "most of the water may show its bottom, or mud": sums.bottom,
        "most of the water is unlike the model's training set": sums.flagged,
    }
    doubts = {why: pixels >= MOST * extent for why, pixels in doubts.items()}
    rules = [
        (bloom, "scum or floating plants lie offshore", algae & (sums.open_scum > TRACE * seen)),
        (bloom, "the open water is surely over the threshold", sums.sure >= BLOOM_SHARE * is_open),
        (POSSIBLE, "some open water reads over the threshold", sums.bloom > TRACE * is_open),
        (
            POSSIBLE,
            "doubtful water reads over the threshold",
            sums.reads_high >= BLOOM_SHARE * seen,
        ),
        (POSSIBLE, "scum or plants lie along the shore", algae & (sums.scum > TRACE * seen)),
        (CANNOT_TELL, HIDDEN, ~(sums.water + sums.scum + sums.unseen > MOST * extent)),
        (CANNOT_TELL, "the study sets no bloom_threshold", threshold is None),
        *((CANNOT_TELL, why, holds) for why, holds in doubts.items()),
        (CANNOT_TELL, "too little of the water can be read", sums.readable <= MOST * extent),
        (POSSIBLE, "the model's range reaches the threshold", mean_high >= (threshold or 0)),
        (UNLIKELY, "most of the water is seen, familiar and low", True),
    ]
    states, reasons, holds = zip(*rules, strict=True)
    state, reason = (np.select(holds, words, "") for words in (states, reasons))
    doubt = np.select(list(doubts.values()), [f", but {why}" for why in doubts], "")
    reason = np.where(state == CANNOT_TELL, reason, np.char.add(reason, doubt))
    return pd.DataFrame({"state": state, "reason": reason}, sums.index)


_COUNTS += ["readable", "reads_high", "bloom", "flagged_bloom", "sure"]


def zone_series(
    mapper: Mapper,
    zones: Zones,
    days: Sequence[Day],
    threshold: float | None,
    min_clear_share: float,
) -> pd.DataFrame:
    """Average the maps of some dates over each area and station.

    Pixels of one scene share their error, so a mean's interval is no narrower than a pixel's.

    Parameters
    ----------
    mapper : Mapper
        From `study.mapper()`.
    zones : Zones
        From `study.zones()`.
    days : list of date, str or pandas.Timestamp
    threshold : float or None
        The value from which a pixel is in bloom, in the model's unit.
    min_clear_share : float
        The share of a zone's water that must be clear for it to have a mean.

    Returns
    -------
    pandas.DataFrame
        A row for each date, kind and zone. `state` is "bloom" (for other parameters
        "exceedance"), "possible", "unlikely" or "cannot tell", with its `reason`. `estimate`, `low`
        and `high` are means over what `rests_on` names, and a `lower_bound` if there is scum.
        `bloom_km2` and `bloom_share` count the open water that reaches the threshold, and for Chl-a
        also scum. `flagged_bloom_km2` is the part of that which is scum or unlike the training
        set, and `doubtful_km2` is other water that reaches it. `clear_share` is the share of the
        usual water, `water_km2`, that was seen. The rest are scum_km2, flagged_share, status,
        parameter, unit and threshold.
    """
    wanted = pd.to_datetime(list(days))
    seen = list(wanted.intersection(mapper.imagery.days))
    index = pd.MultiIndex.from_tuples(
        [(day, *zone) for day in wanted for zone in zones.shapes], names=["date", *_ZONE]
    )
    zones_by_day, overcast = dict.fromkeys(seen, zones), pd.DataFrame()
    if mapper.imagery.metered and seen:
        survey = survey_cloud(mapper.imagery, seen, zones)
        skip = is_overcast(survey.clear_share, min_clear_share)
        overcast = survey[skip]
        zones_by_day = {
            day: zones.with_shapes(
                {zone: zones.shapes[zone] for zone in rows.index.droplevel("date")}
            )
            for day, rows in survey[~skip].groupby("date")
        }
    sums, card = pd.DataFrame(index=index), mapper.model.card_
    if zones_by_day:
        sums = mapper.totals(zones_by_day, threshold or NO_THRESHOLD)
    sums = sums.reindex(index=index, columns=sums.columns.union(_COUNTS))

    clear, km2 = sums.water + sums.scum, _by_row(zones.pixel_km2, index)
    extent = _usual_pixels(mapper, zones) / _covered_share(sums, zones, mapper.imagery.study)
    extent = np.maximum(_by_row(extent, index), clear.fillna(0).clip(lower=1))
    enough, means = clear / extent >= min_clear_share, means_of(sums)
    scum = sums.scum * is_chlorophyll(card.parameter)
    table = means.assign(
        bloom_km2=(sums.bloom + scum) * km2,
        bloom_share=(sums.bloom + scum) / (sums.open + sums.scum).clip(lower=1),
        flagged_bloom_km2=(sums.flagged_bloom + scum) * km2,
        doubtful_km2=(sums.reads_high - sums.bloom) * km2,
        scum_km2=sums.scum * km2,
        flagged_share=sums.flagged / clear,
        rests_on=np.where(sums.open >= LEAST_OPEN * sums.water, "open water", "doubtful water"),
    ).where(enough)
    table = table.assign(
        **states_of(sums, means.high, extent, min_clear_share, threshold, card.parameter),
        lower_bound=enough & (scum > TRACE * clear),
        clear_share=clear / extent,
        water_km2=extent * km2,
        status=np.select(
            [sums.data.isna(), sums.data == 0, enough], [NO_SCENE, OUTSIDE, CLEAR], TOO_FEW
        ),
    )
    if len(overcast):
        table.loc[overcast.index, "clear_share"] = overcast.clear_share
        table.loc[overcast.index, "status"] = np.where(overcast.covered, TOO_FEW, OUTSIDE)
    return table.assign(parameter=card.parameter, unit=card.unit, threshold=threshold).reset_index()


def _by_row(by_zone: pd.Series, index: pd.MultiIndex) -> pd.Series:
    return by_zone.reindex(index.droplevel("date")).set_axis(index)


def _usual_pixels(mapper: Mapper, zones: Zones) -> pd.Series:
    water = shapely.make_valid(zones.grid.project(usual_water(mapper.imagery).possible))
    areas = shapely.area(shapely.intersection(list(zones.shapes.values()), water))
    return pd.Series(areas / abs(zones.grid.transform.determinant), zones.index)


def _covered_share(sums: pd.DataFrame, zones: Zones, study: Settings) -> pd.Series:
    """How much of each zone any scene shows. The rest is taken to hold as much water."""
    covered = sums.data.groupby(_ZONE).max().reindex(zones.index)
    if not study.preprocessing.water_mask:  # gaps inside the scenes are then their masked land
        inside = shapely.intersection(list(zones.shapes.values()), shapely.box(*zones.grid.bounds))
        covered[:] = shapely.area(inside) / abs(zones.grid.transform.determinant)
    share = covered / zones.pixel_counts
    stated = bool(study.area or study.areas)  # or it is only a box around the stations
    # An outline's edge cuts pixels, so a count of them is never exactly its area.
    return share.where((share > 0) & (share < 0.95) & stated, 1.0)


def with_anomalies(series: pd.DataFrame) -> pd.DataFrame:
    """Compare each estimate with its zone's norm for the season.

    Parameters
    ----------
    series : pandas.DataFrame
        From `zone_series`.

    Returns
    -------
    pandas.DataFrame
        A copy with norm and anomaly_percent. The norm is the geometric mean of that month and the
        months on either side of it, in other years.
    """
    dates = series.date.dt
    rows = series[["kind", "zone"]].assign(year=dates.year, month=dates.month)
    seen = by_season(rows.assign(date=series.date, log=np.log(series.estimate)))
    # December belongs to the season of the January after it, and January to the December before.
    seen["year"] += ((seen.date.dt.month - seen.month) / 12).round().astype(int)

    def log_totals(keys: list[str]) -> pd.DataFrame:
        totals = seen.groupby(keys).log.agg(["sum", "count"])
        return rows.join(totals, on=keys)[["sum", "count"]]

    every_year = log_totals(["kind", "zone", "month"])
    own_year = log_totals(["kind", "zone", "year", "month"])
    others = every_year - own_year
    norm = np.exp(others["sum"] / others["count"].where(others["count"] > 0))
    return series.assign(norm=norm, anomaly_percent=100 * (series.estimate / norm - 1))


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
