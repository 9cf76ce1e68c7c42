"""Pair each sample with at most one pixel, and give its fate."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import shapely

from ..core.errors import ChlaError
from ..core.settings import Matching
from ..field.samples import POSITION
from ..field.values import KEPT, give_fate
from ..imagery.grids import by_processing, footprints
from ..spectra.bands import (
    bands_in,
)
from ..spectra.flags import CLOUD, FLAGS, GLINT, LAND, NO_DATA, SCUM, is_water

MATCHED, MATCHED_BY_DATE = "matched", "matched by date only"
WILD = "matched, but too wild for the fit"
MATCHED_FATES = [MATCHED, MATCHED_BY_DATE, WILD]
PIXEL = ["pixel_x", "pixel_y"]  # its centre, in the granule's coordinates
OUTSIDE_WINDOW = "outside the window"
BLOCKED = {CLOUD: "cloud", SCUM: FLAGS[SCUM], LAND: "land", NO_DATA: "outside the scene"}

# Takes points (granule, longitude, latitude) and a window width. Gives each point's pixels.
Sampler = Callable[[pd.DataFrame, int], pd.DataFrame]


def match(
    rows: pd.DataFrame, granules: pd.DataFrame, sampler: Sampler, rule: Matching
) -> pd.DataFrame:
    """The ledger: `rows` from `sift_samples`, with a fate and, where matched, a spectrum."""
    ledger = rows.copy()
    give_fate(ledger, ledger.longitude.isna(), "no position")
    give_fate(ledger, ~ledger.timed & rule.require_times, "no time of day")
    _check_axis_order(ledger, granules)
    nearby = overpasses(ledger[ledger.fate == KEPT], by_processing(granules), rule.window_hours)
    in_window = nearby[nearby.gap_hours.abs() <= rule.window_hours]
    pairs = in_window[~in_window.low_sun]
    points = pairs[["granule", *POSITION]].drop_duplicates().reset_index(drop=True)
    if not points.empty:
        spectra = points.join(reduce_windows(sampler(points, rule.pixels), rule.pixels))
        found = pairs.merge(spectra, on=list(points))
        # Of granules that are about as near in time, the newest processing.
        nearest_first = np.lexsort([-found.newness, (2 * found.gap_hours).abs().round()])
        best = _in_order(found.iloc[nearest_first]).drop_duplicates("sample").set_index("sample")
        ledger = ledger.join(
            best.drop(columns=[*POSITION, "exact", "same_day", "low_sun", "newness"])
        )
        for flag, words in BLOCKED.items():
            give_fate(ledger, ledger["flags"] == flag, words)
        give_fate(ledger, ledger.index.isin(best.index[best.exact]), MATCHED)
        give_fate(ledger, ledger["flags"].notna(), MATCHED_BY_DATE)
    give_fate(ledger, ledger.index.isin(in_window["sample"]), "sun too low")
    give_fate(ledger, ledger.index.isin(nearby["sample"][nearby.same_day]), OUTSIDE_WINDOW)
    give_fate(ledger, ~ledger.date.isin(granules.date), "no overpass")
    give_fate(ledger, True, BLOCKED[NO_DATA])
    nearest = nearby.sort_values("gap_hours", key=abs).groupby("sample").gap_hours.first()
    too_far = nearest.reindex(ledger.index).where(ledger.fate == OUTSIDE_WINDOW)
    ledger["gap_hours"] = too_far.fillna(ledger.get("gap_hours", np.nan))
    return ledger


def overpasses(samples: pd.DataFrame, granules: pd.DataFrame, window_hours: float) -> pd.DataFrame:
    """Each sample with the granules over it around its date. With no clock, gaps are whole days."""
    samples, reach = samples.sort_values("date"), pd.Timedelta(days=int(window_hours // 24) + 1)
    points, boxes = shapely.points(samples[POSITION].to_numpy()), footprints(granules)
    found = []
    for day, tiles in granules.groupby("date").indices.items():
        first = samples.date.searchsorted(day - reach)
        last = samples.date.searchsorted(day + reach, side="right")
        point, tile = shapely.STRtree(boxes[tiles]).query(points[first:last], "intersects")
        found.append([first + point, tiles[tile]])
    point, tile = np.concatenate(found, axis=1)
    sample = samples.iloc[point].reset_index(names="sample")
    granule = granules.iloc[tile].reset_index(drop=True)
    exact = sample.timed & granule.timed
    gap = (sample.time - granule.time).where(exact, sample.date - granule.date)
    return sample[["sample", *POSITION]].assign(
        granule=granule.id,
        image_date=granule.date,
        gap_hours=gap / pd.Timedelta(hours=1),
        exact=exact,
        low_sun=granule.low_sun,
        newness=tile,
        same_day=sample.date == granule.date,
    )


def _check_axis_order(ledger: pd.DataFrame, granules: pd.DataFrame) -> None:
    """Name the rows that would lie in a scene if longitude and latitude changed places."""
    covered = shapely.union_all(footprints(granules.drop_duplicates(["west", "south"])))
    inside = shapely.intersects_xy(covered, ledger.longitude, ledger.latitude)
    swapped = shapely.intersects_xy(covered, ledger.latitude, ledger.longitude)
    give_fate(ledger, swapped & ~inside, "longitude and latitude look swapped")


def reduce_windows(pixels: pd.DataFrame, width: int) -> pd.DataFrame:
    """One row a point: the median of its water pixels, if they are more than half the window."""
    water = pixels[is_water(pixels["flags"])]
    spectra = water.groupby("point")[bands_in(pixels)].median()
    enough = water.groupby("point").size() > width**2 / 2
    blocked = _in_order(pixels[~is_water(pixels["flags"])]).groupby("point")["flags"].first()
    glinted = (water["flags"] == GLINT).groupby(water.point).mean() > 0.5
    clear = GLINT * glinted[enough]
    flags = clear.reindex(clear.index.union(blocked.index)).fillna(blocked).astype(int)
    centres = pixels.groupby("point")[PIXEL].median()
    return spectra[enough].reindex(flags.index).assign(flags=flags).join(centres)


def _in_order(pixels: pd.DataFrame) -> pd.DataFrame:
    """Clear water first, and then the reason that best explains a failure."""
    rank = {flag: place for place, flag in enumerate(BLOCKED, 1)}
    return pixels.sort_values("flags", key=lambda flags: flags.map(rank).fillna(0), kind="stable")


def matched_rows(ledger: pd.DataFrame) -> pd.DataFrame:
    """The training table. Replicates in one pixel of one scene become their mean."""
    rows = ledger[ledger.fate.isin(MATCHED_FATES)]
    if rows.empty:
        gap = ledger.gap_hours[ledger.fate == OUTSIDE_WINDOW].median()
        hint = (
            ""
            if pd.isna(gap)
            else f" Samples are typically {gap:+.1f} h from the overpass: check the time zone."
        )
        fates = ledger.fate.value_counts().to_dict()
        raise ChlaError(
            f"No sample was matched. Rows by fate: {fates}.{hint} "
            "To map Chl-a with the global model alone, remove [samples]."
        )
    if "granule" in rows:
        # Copies of one spectrum on both sides of a split would inflate every score.
        same = rows.groupby(["granule", *PIXEL], sort=False)
        rows = rows.assign(
            value=same.value.transform("mean"),
            bound=same.bound.transform("mean").astype(int),  # only if all have it
            replicates=same.value.transform("size"),
        ).drop_duplicates(["granule", *PIXEL])
    return rows.reset_index(drop=True)


def with_wild(ledger: pd.DataFrame, wild: pd.DataFrame) -> pd.DataFrame:
    """Give their fate to the samples behind those rows of `matched_rows`."""
    key = ["granule", *PIXEL] if "granule" in ledger else ["file", "line"]
    behind = ledger.set_index(key).index.isin(wild.set_index(key).index)
    return ledger.assign(fate=ledger.fate.mask(behind & ledger.fate.isin(MATCHED_FATES), WILD))
