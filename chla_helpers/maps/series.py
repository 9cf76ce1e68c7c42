"""Area and station means by date, that allow for cloud."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely

from ..core.settings import Settings
from ..field.seasons import by_season
from ..imagery.cloud_survey import is_overcast, survey_cloud
from ..imagery.source import Day
from ..imagery.usual_water import usual_water
from ..imagery.zones import Zones
from ..spectra.parameters import is_chlorophyll
from .from_archive import Mapper
from .states import states_of
from .sums import LEAST_OPEN, TRACE, means_of

CLEAR, NO_SCENE, TOO_FEW = "clear", "no scene", "too few clear pixels"
OUTSIDE = "outside the scenes"
NO_THRESHOLD = 1e30  # which nothing reaches; Earth Engine takes no infinity
_COUNTS = ["data", "water", "open", "unseen", "scum", "open_scum", "flagged", "glint", "bottom"]
_COUNTS += ["readable", "reads_high", "bloom", "flagged_bloom", "sure"]
_ZONE = ["kind", "zone"]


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
