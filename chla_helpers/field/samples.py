"""Field samples from wide or long tables and point layers, with a fate for every row."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..core.errors import ChlaError, Unstated
from ..core.settings import SampleFormat, validated
from ..core.words import listed
from ..spectra.parameters import has_word, is_chlorophyll, simplify
from .cells import matches
from .dates import read_times
from .depths import keep_surface
from .fates import KEPT, give_fate, kept_rows, mark_repeats
from .positions import POSITION, listed_positions, read_positions, station_key
from .table_files import read_table
from .tables import Table
from .understanding import describe
from .values import add_values, is_wanted, keep_best_method

_BLANK = r"(?i)((field|lab|trip|equipment|method|filter|DI)[\W_]*)?blank[\W\d_]*"
Paths = str | Path | Sequence[str | Path]


class SampleRows(NamedTuple):
    rows: pd.DataFrame
    understood: str


def read_samples(paths: Paths, **options: Any) -> pd.DataFrame:
    """Read the usable surface samples. `sift_samples` also keeps the rows that are left out.

    Parameters
    ----------
    paths : str, Path or a list of them
        Wide or long tables, or point layers.
    **options
        The keys of `[samples]` in docs/study-file.md, such as `timezone` and `columns`. `stations`
        is a file of positions for rows that have none.

    Returns
    -------
    pandas.DataFrame
        station, time, date, timed (whether the time of day is known), longitude, latitude, value,
        censored, file and line. A value such as "<0.5" counts as half its limit.

    Examples
    --------
    >>> samples = ch.read_samples("samples.csv", timezone="Europe/Berlin")
    >>> samples[["station", "value", "censored"]]
      station  value  censored
    0   North   4.20     False
    1   South   0.25      True
    """
    return kept_rows(sift_samples(paths, **options))


def sift_samples(paths: Paths, stations: str | Path | None = None, **options: Any) -> pd.DataFrame:
    """Read every row of some sample files, and say whether it is kept.

    Parameters
    ----------
    paths : str, Path or a list of them
        Wide or long tables, or point layers.
    stations : str or Path, optional
        A file of station positions, for rows that have none.
    **options
        The keys of `[samples]` in docs/study-file.md, such as `timezone` and `columns`.

    Returns
    -------
    pandas.DataFrame
        The columns of `read_samples`, and `fate`: "kept", or the first reason to leave the row out.
    """
    return read_rows(paths, stations, validated(SampleFormat, options, "The sample options")).rows


def describe_samples(paths: Paths, stations: str | Path | None = None, **options: Any) -> str:
    """Say what was understood of some sample files.

    Parameters
    ----------
    paths, stations, **options
        As for `sift_samples`.

    Returns
    -------
    str
        The layout, encoding, each column's role, units, zone, a few stations, and unused columns.
    """
    form = validated(SampleFormat, options, "The sample options")
    return read_rows(paths, stations, form).understood


def read_rows(paths: Paths, stations: str | Path | None, form: SampleFormat) -> SampleRows:
    files = [paths] if isinstance(paths, str | Path) else list(paths)
    if not files:
        raise ChlaError("No sample files were given.")
    read = together(rows_of_table(open_table(path, form), form) for path in files)
    rows = locate(read.rows, stations, form)
    mark_repeats(rows, ["station", "time", "value", *POSITION], "repeats an earlier row")
    return SampleRows(rows, read.understood)


def open_table(path: str | Path, form: SampleFormat) -> Table:
    return read_table(path, form.columns, form.sheet, form.encoding)


def together(parts: Iterable[SampleRows]) -> SampleRows:
    """Files whose columns were understood alike are described once."""
    tables, words = zip(*parts, strict=True)
    if len({str(rows.time.dt.tz) for rows in tables}) > 1:
        raise Unstated(
            'The files differ in their time zones. State timezone = "Europe/Berlin" or the like.',
            "timezone",
        )
    alike = {tuple(text.splitlines()[1:3]): text for text in reversed(words)}
    more = (
        [f"{len(words) - len(alike)} more files were read alike."]
        if len(alike) < len(words)
        else []
    )
    return SampleRows(pd.concat(tables, ignore_index=True), "\n".join([*alike.values(), *more]))


def rows_of_table(
    table: Table, form: SampleFormat, other_columns: Sequence[str] = ()
) -> SampleRows:
    is_wide = "value" not in table.stated and not table.layout.only_these
    if (
        is_wide
        and not is_chlorophyll(form.parameter)
        and table.stating(value="").header("parameter") is None
    ):
        table = table.stating(value=form.parameter)
    table = table.side_with("value")
    table.used["bands"] = list(other_columns)
    table.require("value")  # before any other question, since the answer may change those
    rows = read_times(table, form.timezone, form.date_order, form.date)
    zones = rows.pop("zone")
    rows.insert(0, "station", table.text("station"))
    rows = rows.join(read_positions(table, form.crs))
    rows = rows.assign(file=table.name, line=rows.index, fate=KEPT)

    filled = sum(table.cells[header].ne("").to_numpy(int) for header in table.cells)
    give_fate(rows, filled < 2, "a note, not a sample")
    give_fate(rows, ~is_wanted(table, form), "another parameter")
    _leave_out_other_kinds(rows, table, form)
    units = add_values(rows, table, form)
    _refuse_blank_repeats(rows, table)
    give_fate(rows, rows.time.isna(), "unreadable date or time")
    period = pd.Timestamp(form.start), pd.Timestamp(form.end)
    give_fate(rows, (rows.date < period[0]) | (rows.date > period[1]), "outside the study period")
    keep_surface(rows, table, form)
    keep_best_method(rows, table, form)
    if form.station_pattern:
        give_fate(rows, ~rows.station.str.fullmatch(form.station_pattern), "station not selected")
    return SampleRows(rows, describe(table, rows, units, _zones_in_words(rows, zones, form)))


def _leave_out_other_kinds(rows: pd.DataFrame, table: Table, form: SampleFormat) -> None:
    """Such as field blanks, and samples of sediment."""
    for name, pattern in form.keep.items():
        kept = matches(table.column(table.named(name)), f"(?is).*(?:{pattern}).*")
        give_fate(rows, ~kept, f"not kept by its {name}")
    leave_out = {simplify(name): pattern for name, pattern in table.layout.leave_out.items()}
    for header in table.cells:
        if pattern := leave_out.get(simplify(header), ""):
            column = table.column(header)
            table.used.setdefault("kind of sample", []).append(header)
            for kind in filter(re.compile(pattern).fullmatch, column.unique()):
                give_fate(rows, column == kind, f"not a water sample to use ({kind})")
        if has_word(header, "sample|site|station|location|id|name|type|qc|qa"):
            give_fate(rows, matches(table.column(header), _BLANK), "a blank, not a water sample")


def _refuse_blank_repeats(rows: pd.DataFrame, table: Table) -> None:
    """Merged cells and ODV files give a visit's date on its first row only."""
    blank = (rows.fate == KEPT) & (rows.station == "") & (table.text("date") == "")
    lines = rows.line[blank & rows.time.isna() & rows.time.bfill().notna()]
    if len(lines):
        raise ChlaError(
            f"{table.name}: lines {list(lines[:5])} have a value but no station or date. If they "
            "continue the row above, fill those cells down; otherwise delete them."
        )


def _zones_in_words(rows: pd.DataFrame, zones: pd.Series, form: SampleFormat) -> str:
    written = zones[rows.timed & (rows.fate == KEPT)].unique()
    names = [zone or form.timezone or "no stated zone" for zone in written]
    return f"Times are in {listed(names)}." if names else "There are no clock times."


def locate(rows: pd.DataFrame, stations: str | Path | None, form: SampleFormat) -> pd.DataFrame:
    """Give each station one spelling, and fill in positions that rows lack."""
    if form.position:
        rows = rows.fillna(dict(zip(POSITION, form.position, strict=True)))
    unnamed = rows.station == ""
    places = rows[unnamed & (rows.fate == KEPT)].groupby(POSITION, sort=False).ngroup().dropna()
    rows.loc[places.index, "station"] = [f"P{int(number) + 1}" for number in places]
    key = station_key(rows.station)
    rows["station"] = rows.station.groupby(key).transform("first").astype(str)
    if stations is not None:
        known = listed_positions(stations, key, form.crs, form.encoding)
        rows[POSITION] = rows[POSITION].fillna(known[POSITION].reindex(key).set_axis(rows.index))
        _check_placed(rows[rows.fate == KEPT], known.station, Path(stations).name)
    usual = rows[POSITION].where(key != "").groupby(key).transform("median")
    rows[POSITION] = rows[POSITION].fillna(usual)
    return rows


def _check_placed(rows: pd.DataFrame, known: pd.Series, file: str) -> None:
    """Spreadsheets turn 04 into 4, or 4 into 4.0, and those may also be different stations."""
    missed = rows.station[rows.longitude.isna()].drop_duplicates()
    ours, theirs = (pd.to_numeric(names, errors="coerce").dropna() for names in (missed, known))
    respelt = ours.isin(theirs) & ~missed.isin(known)
    if len(missed) and (rows.longitude.isna().all() or respelt.any()):
        raise ChlaError(
            f"The stations {list(missed[:5])} have no position in {file}, which has "
            f"{list(known[:5])}. Spell them alike in both files."
        )
