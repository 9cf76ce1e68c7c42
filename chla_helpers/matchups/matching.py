"""Pair each sample with at most one pixel, from scenes or a ready-made table, and give its fate."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from ..core.errors import ChlaError, Unstated
from ..core.settings import Matching, MatchupTable, Preprocessing
from ..field.cells import numbers, read_times
from ..field.samples import SampleRows, locate, open_table, rows_of_table, together
from ..field.table_files import read_table
from ..field.tables import Table
from ..field.values import KEPT, give_fate, mark_repeats
from ..imagery.grids import by_processing, footprints
from ..imagery.scene_names import band_at
from ..spectra.bands import (
    DN_PER_REFLECTANCE,
    POSSIBLE_REFLECTANCE,
    band_name,
    bands_in,
    sensor_of,
)
from ..spectra.flags import CLOUD, FLAGS, GLINT, LAND, NO_DATA, SCUM, is_water, preprocess
from ..spectra.parameters import has_word, split_unit

MATCHED, MATCHED_BY_DATE = "matched", "matched by date only"
WILD = "matched, but too wild for the fit"
MATCHED_FATES = [MATCHED, MATCHED_BY_DATE, WILD]
PIXEL = ["pixel_x", "pixel_y"]  # its centre, in the granule's coordinates
OUTSIDE_WINDOW = "outside the window"
BLOCKED = {CLOUD: "cloud", SCUM: FLAGS[SCUM], LAND: "land", NO_DATA: "outside the scene"}
_POSITION = ["longitude", "latitude"]

# Takes points (granule, longitude, latitude) and a window width. Gives each point's pixels.
Sampler = Callable[[pd.DataFrame, int], pd.DataFrame]

_TO_REFLECTANCE = {"reflectance": 1.0, "rrs": np.pi, "dn": 1 / DN_PER_REFLECTANCE}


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
    missed = ~ledger.index.isin(pairs["sample"])
    give_fate(ledger, missed & ledger.index.isin(in_window["sample"]), "sun too low")
    give_fate(ledger, missed & ledger.index.isin(nearby["sample"][nearby.same_day]), OUTSIDE_WINDOW)
    give_fate(ledger, missed & ~ledger.date.isin(granules.date), "no overpass")
    points = pairs[["granule", *_POSITION]].drop_duplicates().reset_index(drop=True)
    if not points.empty:
        spectra = points.join(reduce_windows(sampler(points, rule.pixels), rule.pixels))
        found = pairs.merge(spectra, on=list(points))
        # Of granules that are about as near in time, the newest processing.
        nearest_first = found.iloc[
            np.lexsort([-found.newness, (2 * found.gap_hours).abs().round()])
        ]
        best = _in_order(nearest_first).drop_duplicates("sample").set_index("sample")
        ledger = ledger.join(
            best.drop(columns=[*_POSITION, "exact", "same_day", "low_sun", "newness"])
        )
        for flag, words in BLOCKED.items():
            give_fate(ledger, ledger["flags"] == flag, words)
        give_fate(ledger, ledger.index.isin(best.index[best.exact]), MATCHED)
        give_fate(ledger, ledger["flags"].notna(), MATCHED_BY_DATE)
    give_fate(ledger, ledger.fate == KEPT, BLOCKED[NO_DATA])
    nearest = nearby.sort_values("gap_hours", key=abs).groupby("sample").gap_hours.first()
    too_far = nearest.reindex(ledger.index).where(ledger.fate == OUTSIDE_WINDOW)
    ledger["gap_hours"] = too_far.fillna(ledger.get("gap_hours", np.nan))
    return ledger


def overpasses(samples: pd.DataFrame, granules: pd.DataFrame, window_hours: float) -> pd.DataFrame:
    """Each sample with the granules over it around its date. With no clock, gaps are whole days."""
    samples, reach = samples.sort_values("date"), pd.Timedelta(days=int(window_hours // 24) + 1)
    points, boxes = shapely.points(samples[_POSITION].to_numpy()), footprints(granules)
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
    return sample[["sample", *_POSITION]].assign(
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


def read_matchup_table(
    paths: Sequence[Path],
    form: MatchupTable,
    steps: Preprocessing,
    stations: Path | None = None,
    details: Path | None = None,
    sensor: str | None = None,
) -> SampleRows:
    """The ledger of a ready-made table: every row, with its bands and its fate."""
    read = together(_rows(_joined(open_table(path, form), details, form), form) for path in paths)
    rows = locate(read.rows, stations, form)
    bands = bands_in(rows)
    give_fate(rows, rows[bands].isna().any(axis=1), "a band is missing")
    if form.require_positive:
        give_fate(rows, (rows[bands] <= 0).any(axis=1), "a band is zero or negative")
    camera = sensor_of(rows, sensor)
    if form.glint_corrected is None and steps.glint and camera.dark in bands:
        raise Unstated(
            f"{paths[0].name} has B11, and maps will have {steps.glint:g} × B11 taken from each "
            "band. If its bands are plain L2A, state glint_corrected = false to treat them alike; "
            "if that was already done, state glint_corrected = true.",
            "glint_corrected",
            ["false", "true"],
        )
    glint = steps.glint if form.glint_corrected is False else 0
    can_mask = steps.water_mask and {camera.green, camera.dark} <= set(bands)
    steps = steps.model_copy(update={"glint": glint, "water_mask": can_mask})
    pixels = preprocess({band: rows[band].to_numpy() for band in bands}, steps, sensor)
    rows = rows.assign(**pixels)
    for flag, words in BLOCKED.items():
        give_fate(rows, rows["flags"] == flag, words)
    give_fate(rows, rows.station == "", "no station or position")
    if form.image_date:
        give_fate(rows, ~(rows.gap_hours.abs() <= 24 * form.max_gap_days), OUTSIDE_WINDOW)
        rows = rows.sort_values("gap_hours", key=abs, kind="stable")
        mark_repeats(rows, ["station", "time", "value"], "a nearer image shows the same sample")
    if not form.keep_repeats:
        mark_repeats(rows, ["station", "time", "value", *bands], "repeats an earlier row")
    return SampleRows(rows.sort_index().replace({"fate": {KEPT: MATCHED_BY_DATE}}), read.understood)


def _joined(table: Table, details: Path | None, form: MatchupTable) -> Table:
    """Add the columns of a second file, such as site names and dates, through a shared id."""
    if details is None:
        return table
    if not form.join_on:
        raise ChlaError("details needs join_on: the header that both files share.")
    other = read_table(details, {"id": form.join_on}, encoding=form.encoding)
    extra = other.cells.set_index(other.named(form.join_on))
    if extra.index.has_duplicates:
        raise ChlaError(f"{other.name} repeats a {form.join_on}, so its rows cannot be joined.")
    extra = extra[[name for name in extra if name not in table.cells]]
    cells = table.cells.join(extra, on=table.named(form.join_on)).fillna("")
    return replace(table, cells=cells, used={})


def _rows(table: Table, form: MatchupTable) -> SampleRows:
    headers = _headers(table, form)
    rows, understood = rows_of_table(table, form, list(headers.values()))
    spectra = pd.DataFrame(index=rows.index)
    for band, header in headers.items():
        kind = form.reflectance or ("rrs" if has_word(header, "rrs|sr") else "reflectance")
        spectra[band] = numbers(table, table.column(header), form.decimal) * _TO_REFLECTANCE[kind]
        rows["rrs"] = kind == "rrs"
    if spectra.median().max() > 2:
        message = f'{table.name}: the bands are far above 1. State reflectance = "dn".'
        raise Unstated(message, "reflectance", ["dn"])
    rows = rows.join(spectra.where(spectra.clip(*POSSIBLE_REFLECTANCE) == spectra))
    image_day = rows.date
    if form.image_date:
        header = table.named(form.image_date)
        only = Table(table.name, table.cells[[header]], {"date": header})
        image_day = read_times(only, form.timezone, form.date_order).date
    gap_hours = (rows.date - image_day).dt.days * 24.0
    return SampleRows(rows.assign(image_date=image_day, gap_hours=gap_hours), understood)


def band_columns(table: Table) -> list[tuple[str, str]]:
    """Each header that names one band, after that band. An index such as B5_B4 names two."""
    found = []
    for header in table.cells:
        bands = {band_name(word) for word in re.split(r"[\W_]+", split_unit(header)[0])}
        if by_wavelength := re.fullmatch(
            r"(?i)(?:rrs|rho[sw])[\W_]?(\d{3,4})", split_unit(header)[0]
        ):
            bands = {band_at(int(by_wavelength[1]))}
        bands -= {None, "SCL", "B10"}
        if len(bands) == 1:
            found.append((str(bands.pop()), header))
    return found


def _headers(table: Table, form: MatchupTable) -> dict[str, str]:
    stated = [(band_name(band), table.named(header)) for band, header in form.bands.items()]
    found = [
        (band, header) for band, header in stated or band_columns(table) if band and band != "SCL"
    ]
    if not found or len(dict(found)) < len(found):
        raise ChlaError(
            f"{table.name} needs one column for each band, called B2, B3 and so on. "
            'Or name them, with bands = { B2 = "its header" }.'
        )
    return dict(found)
