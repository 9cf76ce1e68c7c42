"""Areas and stations through time: their means, norms and changes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from scipy import ndimage

from ..core.errors import ChlaError
from ..core.settings import MIN_CLEAR_SHARE
from ..field.records import by_season
from ..imagery.grids import Grid, Zones, footprints
from ..imagery.source import Day
from ..imagery.survey import overcast
from ..models.fitted_network import chance_within
from ..models.regressor import Card
from ..spectra.flags import LAND, SCUM, is_open, is_water
from ..spectra.parameters import is_chlorophyll
from .layers import LEAST_OPEN, LIKELY, TRACE, layers_to_sum, means_of
from .mapping import Mapper
from .states import (
    CLEAR,
    EARLIER_DATES,
    NO_SCENE,
    OUTSIDE,
    SUN_TOO_LOW,
    TOO_FEW,
    ZONE,
    states_of,
    with_extent,
)

NO_THRESHOLD = 1e30  # which nothing reaches; Earth Engine takes no infinity
_COUNTS = ["data", "cloud", "water", "open", "scum", "open_scum", "flagged", "glint", "bottom"]
_COUNTS += ["readable", "reads_high", "bloom", "likely"]

OPEN_WATER, DOUBTFUL_WATER = "open water", "doubtful water"
UNDER_SCUM = "scum on one of the dates has no value to compare"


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
        "exceedance"), "possible", "unlikely" or "cannot tell", with its `reason`. `chance` is that
        of a sample from a random spot reaching the threshold. It, `estimate`, `low` and `high` are
        means over what `rests_on` names; with scum, the last three are a `lower_bound`.
        `bloom_km2` and `bloom_share` count the open water that reads over the threshold, and for
        Chl-a also `scum_km2`. `clear_share` is the share of the water, `water_km2`, that was seen.
        A date is `hidden` if cloud, missing data or a low sun left nothing to tell. The rest are
        flagged_share, status, parameter, unit and threshold.
    """
    wanted, card, granules = pd.to_datetime(list(days)), mapper.model.card_, mapper.imagery.granules
    index = pd.MultiIndex.from_tuples(
        [(day, *zone) for day in wanted for zone in zones.shapes], names=["date", *ZONE]
    )
    shares = _share_in_footprints(granules, zones)
    fit = shares[shares.index.isin(mapper.imagery.sunlit_days, "date")]
    # A clear view is seldom far back, and dates before it change nothing.
    for depth in [2, EARLIER_DATES] if len(wanted) < EARLIER_DATES else [EARLIER_DATES]:
        record = _record(mapper, zones, _with_earlier(fit, wanted, depth), threshold)
        sums = with_extent(record, depth).reindex(index)
        if sums.follows_clear_view.all():
            break
    sums = sums.astype(float).fillna(dict.fromkeys(_COUNTS, 0) | {"extent": np.inf, "gone": 0})
    sums["low_sun"] = index.isin(shares.index.difference(fit.index))
    table = _rows(sums, _by_row(zones.pixel_km2, index), card, threshold, min_clear_share)
    no_scene = ~index.isin(granules.date, "date")
    table.loc[no_scene, ["status", "clear_share"]] = NO_SCENE, np.nan
    return table.reset_index()


def row_of_map(
    layers: xr.Dataset, card: Card, outline: shapely.Geometry | None, threshold: float | None
) -> pd.Series:
    """What `zone_series` would give for a stored map, with no earlier dates to go by."""
    grid = Grid.of(layers)
    pixels = {str(name): layer.values for name, layer in layers.items()}
    added = layers_to_sum(pixels, grid.near, threshold or NO_THRESHOLD)
    index = pd.MultiIndex.from_tuples([("area", "")], names=ZONE)
    sums = pd.DataFrame({name: layer.sum(dtype=float) for name, layer in added.items()}, index)
    due = sums.data
    if outline and card.preprocessing.water_mask:
        due = due.clip(lower=Zones(grid, {"": outline}).pixel_counts)
    sums = with_extent(sums.assign(pixels=due, covered=sums.data / due), 1)
    sums["low_sun"] = "low_sun" in layers.attrs
    return _rows(sums, grid.pixel_km2, card, threshold, MIN_CLEAR_SHARE).iloc[0]


def _rows(
    sums: pd.DataFrame,
    km2: pd.Series | float,
    card: Card,
    threshold: float | None,
    min_clear_share: float,
) -> pd.DataFrame:
    clear = sums.water + sums.scum
    clear_share = clear / sums.extent.clip(lower=1)
    enough, means = (clear_share >= min_clear_share) & ~sums.low_sun, means_of(sums)
    on_open_water = sums.open >= LEAST_OPEN * sums.water
    scum = sums.scum * is_chlorophyll(card.parameter)
    # A sample of scum would reach any threshold.
    under_scum = (scum / (sums.open.where(on_open_water, sums.water) + scum)).fillna(0)
    chance = (means.chance * (1 - under_scum) + under_scum).mask(under_scum == 1, 1.0)
    table = means.assign(
        chance=chance if threshold else np.nan,
        bloom_km2=(sums.bloom + scum) * km2,
        bloom_share=(sums.bloom + scum) / (sums.open + sums.scum).clip(lower=1),
        scum_km2=sums.scum * km2,
        flagged_share=sums.flagged / clear,
        rests_on=np.where(on_open_water, OPEN_WATER, DOUBTFUL_WATER),
    ).where(enough)
    return table.assign(
        **states_of(sums.assign(chance=chance), card, min_clear_share, threshold),
        lower_bound=enough & (scum > TRACE * clear),
        clear_share=clear_share,
        water_km2=(sums.extent * km2).where(sums.data > 0),
        status=np.select(
            [sums.low_sun, sums.data == 0, enough], [SUN_TOO_LOW, OUTSIDE, CLEAR], TOO_FEW
        ),
        parameter=card.parameter,
        unit=card.unit,
        threshold=threshold,
    )


def _with_earlier(rows: pd.Series, days: pd.Index, depth: int) -> pd.Series:
    """Each zone's rows on those days, and on `depth` of its dates before each."""
    later = pd.Series(rows.index.isin(days, "date"), rows.index).groupby(ZONE)
    return rows[np.any([later.shift(-n, fill_value=False) for n in range(depth + 1)], axis=0)]


def _record(
    mapper: Mapper, zones: Zones, in_footprint: pd.Series, threshold: float | None
) -> pd.DataFrame:
    """The totals of those dates and zones, with the share of each that the scenes covered."""
    imagery, rows = mapper.imagery, in_footprint.index
    sums = pd.DataFrame(0.0, rows, _COUNTS).assign(pixels=_by_row(zones.pixel_counts, rows))
    if imagery.metered and len(rows):
        skipped = rows.intersection(overcast(imagery, list(rows.unique("date")), zones))
        sums.loc[skipped, "data"] = sums.loc[skipped, "cloud"] = sums.pixels[skipped]
        rows = rows.drop(skipped)
    on_day = rows.droplevel("date").groupby(rows.get_level_values("date"))
    if wanted := {day: zones.only(names) for day, names in on_day.items()}:
        sums = mapper.totals(wanted, threshold or NO_THRESHOLD).combine_first(sums).loc[sums.index]
    # An outline's edge cuts pixels, so a count of them is never exactly its area.
    whole = sums.pixels - sums.data < _by_row(zones.edge_counts, sums.index) / 2
    covered = (sums.data / sums.pixels).mask(whole & (sums.data > 0), 1.0)
    if not imagery.study.preprocessing.water_mask:  # gaps in a scene are then its masked land
        covered = in_footprint.where(sums.data > 0, 0.0)
    return sums.assign(covered=covered)


def _share_in_footprints(granules: pd.DataFrame, zones: Zones) -> pd.Series:
    """By date and zone, wherever it is above zero."""
    shapes, index = list(map(zones.grid.in_degrees, zones.shapes.values())), zones.index

    @cache  # most dates have the footprints of some other
    def share(boxes: shapely.Geometry) -> pd.Series:
        inside = shapely.intersection(shapes, boxes)
        return pd.Series(shapely.area(inside) / shapely.area(shapes), index)

    by_day = pd.Series(footprints(granules), granules.date).groupby("date")
    found = {day: share(shapely.union_all(boxes)) for day, boxes in by_day}
    shares = pd.concat(found, names=["date"])
    return shares[shares > 0]


def _by_row(by_zone: pd.Series, index: pd.MultiIndex) -> pd.Series:
    return by_zone.reindex(index.droplevel("date")).set_axis(index)


def worst_spot(layers: xr.Dataset, outline: shapely.Geometry) -> shapely.Point:
    """The middle of the highest patch of scum or open water in an outline, or else of any water."""
    grid, flags = Grid.of(layers), layers["flags"].values
    scum = (flags == SCUM) & is_chlorophyll(layers.parameter)
    offshore = is_open(flags) | (scum & ~grid.near(flags == LAND))
    inside = grid.inside(grid.project(outline))
    counted = inside & (offshore if (offshore & inside).any() else is_water(flags))
    if not counted.any():
        return outline.point_on_surface()
    values = np.where(scum, 2 * layers.estimate.max().fillna(1), layers.estimate)
    patches = ndimage.uniform_filter(np.where(counted, np.log1p(values.clip(0)), 0), 5)
    row, column = divmod(int(np.where(counted, patches, -1).argmax()), grid.width)
    return shapely.Point(grid.square(row, column, 1).centre)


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
    rows = series[ZONE].assign(year=dates.year, month=dates.month)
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
        By zone, from and to: shared_clear, before, after, change_percent, rise_chance (that the
        truth rose) and finding, which puts that in words.
    """
    if series.date.nunique() < 2:
        raise ChlaError("A change needs a series of two dates or more.")
    rows = series.set_index(["date", *ZONE])
    wanted: dict[tuple, list] = defaultdict(list)
    for zone, own in series.sort_values("date", kind="stable").groupby(ZONE, sort=False):
        for pair in {*pairwise(own.date), *pairwise(own.date[own.estimate.notna()])}:
            wanted[pair].append(zone)
    parts = []
    for (before, after), which in sorted(wanted.items()):
        first, second = rows.loc[before], rows.loc[after]
        finding = TOO_FEW if {before, after} <= set(mapper.imagery.days) else NO_SCENE
        part = pd.DataFrame({"finding": finding}, zones.index)
        # Pixels that two dates share can be no more than either has.
        if (first.status.eq(CLEAR) & second.status.eq(CLEAR))[which].any():
            pixels = np.maximum(first.water_km2, second.water_km2) / zones.pixel_km2
            part = _change(mapper.paired_totals(before, after, zones), pixels, min_clear_share)
        parts.append(part.loc[which].assign(**{"from": before, "to": after}))
    columns = ["shared_clear", "before", "after", "change_percent", "rise_chance", "finding"]
    return pd.concat(parts).reset_index().set_index(["zone", "from", "to"]).reindex(columns=columns)


def _change(sums: pd.DataFrame, pixels: pd.Series, min_clear_share: float) -> pd.DataFrame:
    """`pixels` are those of each zone's water."""
    share, scum = sums.water / pixels, sums.scum > TRACE * (sums.water + sums.scum)
    compared = (share >= min_clear_share) & ~scum
    first, second = (means_of(sums, when).where(compared) for when in ("before_", "after_"))
    change = change_between(first, second)
    findings = {
        UNDER_SCUM: scum,
        TOO_FEW: first.estimate.isna(),
        "the model has no errors to go by": change.rise_chance.isna(),
        "likely a rise": change.rise_chance >= LIKELY,
        "likely a fall": change.rise_chance <= 1 - LIKELY,
    }
    finding = np.select(list(findings.values()), list(findings), "no clear change")
    return change.assign(
        shared_clear=share, before=first.estimate, after=second.estimate, finding=finding
    )


def change_between(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """The two dates' errors are taken as independent, so they add in quadrature."""
    ratio = after.estimate / before.estimate
    # The paper's recipe can give an interval that starts at zero.
    spans = (np.log(each.high / each.low.clip(each.high / 100)) / 2 for each in (before, after))
    rise = chance_within(np.log(ratio), np.hypot(*spans))
    return pd.DataFrame({"change_percent": 100 * (ratio - 1), "rise_chance": rise})
