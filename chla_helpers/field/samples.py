"""Field samples from wide or long tables and point layers, with a place and a fate for each row."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
from pyproj import CRS, Transformer

from ..core.errors import ChlaError, Unstated, listed
from ..core.settings import SampleFormat, validated
from ..spectra.parameters import has_word, is_chlorophyll, simplify
from .cells import TIME_ROLES, degrees, each, matches, numbers, read_times
from .questions import asking_once
from .table_files import read_table
from .tables import Table, candidates, side_with_values, with_roles
from .values import (
    KEPT,
    add_values,
    give_fate,
    is_wanted,
    keep_best_method,
    keep_surface,
    kept_rows,
    mark_repeats,
)

POSITION = ["longitude", "latitude"]

_ROLES = ["value", "parameter", "unit", "qualifier", "limit", "limit_unit", "station", *POSITION]
_ROLES += [*TIME_ROLES, "depth", "depth_unit", "layer"]
MOST_NAMED = 12

_BLANK = r"(?i)((field|lab|trip|equipment|method|filter|DI)[\W_]*)?blank[\W\d_]*"
Paths = str | Path | Sequence[str | Path]


def read_positions(table: Table, crs: str | None = None) -> pd.DataFrame:
    """Degrees, or NaN."""
    if not set(POSITION) <= set(table.roles):
        if set(POSITION) & set(table.roles) and "" not in map(table.stated.get, POSITION):
            with_roles(table, POSITION, POSITION)  # which asks for the other
        return pd.DataFrame(np.nan, index=table.cells.index, columns=POSITION)
    east, north = map(table.text, POSITION)
    x, y = _signed(east, "w|west"), _signed(north, "s|south")
    if crs := crs or table.layout.crs:
        if CRS(crs).is_projected:
            x, y = _metres(table, east), _metres(table, north)
        moved = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
        x, y = (pd.Series(values, index=x.index) for values in moved)
        region = CRS(crs).area_of_use
        if region and (y.median() < region.south - 5 or y.median() > region.north + 5):
            raise ChlaError(
                f"{table.name}: in {crs}, the positions lie near latitude {y.median():.0f}, where "
                f"it is not used. If {east.name!r} is the northing, state columns = "
                f'{{ latitude = "{east.name}", longitude = "{north.name}" }}.'
            )
    elif x.abs().median() > 360:
        raise Unstated(
            f"{table.name}: the positions are not in degrees. State their system, for example "
            'crs = "EPSG:32650".',
            "crs",
            ["EPSG:32650"],
        )
    swapped = (y.abs() > 90) & (x.abs() <= 90)  # no latitude is that large
    x, y = x.mask(swapped, y), y.mask(swapped, x)
    valid = (x.abs() <= 360) & (y.abs() <= 90) & ((x != 0) | (y != 0))
    return pd.DataFrame({"longitude": x.mask(x > 180, x - 360), "latitude": y}).where(valid)


def _metres(table: Table, column: pd.Series) -> pd.Series:
    """338.000 has a thousands separator, since nobody samples 338 m from a grid's origin."""
    grouped = matches(column, r"\d{1,3}([.,]\d{3})+")
    return numbers(table, column.mask(grouped, column.str.replace(r"\D", "", regex=True)))


def _signed(column: pd.Series, negative: str) -> pd.Series:
    """A header such as "Latitude (°S)" gives the sign."""
    values = each(column, degrees).astype(float)
    return -values.abs() if has_word(str(column.name), negative) else values


def station_key(names: pd.Series) -> pd.Series:
    """The same for names that differ only in case, spacing, Unicode form or a number's zeros."""

    def key(name: str) -> str:
        plain = " ".join(normalize("NFKC", name).casefold().split())
        return f"{Decimal(plain).normalize():f}" if re.fullmatch(r"\d+(\.\d+)?", plain) else plain

    return each(names, key)


def table_of_places(path: str | Path, encoding: str | None = None) -> Table:
    table = read_table(path, encoding=encoding)
    try:
        return with_roles(table, POSITION, POSITION)
    except Unstated:  # the setting that it advises is that of the samples
        raise ChlaError(
            f"{table.name} needs one column each called longitude and latitude; it has "
            f"{list(table.cells)}."
        ) from None


def listed_positions(
    path: str | Path, wanted: pd.Series, crs: str | None, encoding: str | None
) -> pd.DataFrame:
    """A stations file's names and positions, by `station_key`. Names are where `wanted` are."""
    table = table_of_places(path, encoding)
    headers = dict.fromkeys([*candidates("station", table.cells), *table.cells])
    sought = set(wanted) - {""}
    names = max(map(table.column, headers), key=lambda each: len(sought & set(station_key(each))))
    listed = read_positions(table, crs).assign(station=names, key=station_key(names))
    placed = listed[POSITION].notna().all(axis=1)
    listed = listed[(listed.key != "") & (placed | ~listed.key.isin(listed.key[placed]))]
    listed = listed.drop_duplicates(["key", *POSITION]).set_index("key")
    if listed.index.has_duplicates:
        name = listed.index[listed.index.duplicated()][0]
        raise ChlaError(f"{table.name} gives station {name!r} two positions. Keep one.")
    return listed


def describe(table: Table, rows: pd.DataFrame, units: list[str], zones: str) -> str:
    roles = {
        role: names for role, names in table.roles.items() if role != "day" or "year" in table.roles
    }
    used = {header for headers in roles.values() for header in headers}
    kept = rows[rows.fate == KEPT]
    columns = [f"{role} = {listed(list(map(repr, names)), 'or')}" for role, names in roles.items()]
    units = [unit or "no stated unit" for unit in units or [""]]
    low, median, high = kept.value.quantile([0, 0.5, 1])
    lines = [
        f"{table.name}: {table.layout.name}, read as {table.how}.",
        f"Columns: {'; '.join(columns)}.",
        f"Values are in {listed(units)}. {zones}",
        f"Once converted, their median is {median:.3g}, and they run from {low:.3g} to {high:.3g}."
        if len(kept)
        else f"No row is kept: {rows.fate.value_counts().to_dict()}.",
        f"Stations: {_some([name for name in kept.station.unique() if name], 4) or 'not named'}.",
    ]
    if unused := [header for header in table.cells if header not in used]:
        lines.append(f"Not used: {_some(unused, MOST_NAMED)}.")
    return "\n  ".join(lines)


def _some(names: list[str], most: int) -> str:
    shown = ", ".join(map(repr, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


class SampleRows(NamedTuple):
    rows: pd.DataFrame
    understood: str
    roles: dict[str, list[str]]  # of the first file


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
        censored, bound, file and line. A value such as "<0.5" counts as half its limit, and has a
        bound of -1; one such as ">200" has 1.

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
    return _read(paths, stations, options).rows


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
    return _read(paths, stations, options).understood


def _read(paths: Paths, stations: str | Path | None, options: dict[str, Any]) -> SampleRows:
    return read_asking(partial(read_rows, paths, stations), SampleFormat, options)


def read_asking(
    read: Callable[[Any], SampleRows], schema: type[SampleFormat], keys: dict[str, Any]
) -> SampleRows:
    return asking_once(lambda keys: read(validated(schema, keys, "The sample options")), keys)


def read_rows(paths: Paths, stations: str | Path | None, form: SampleFormat) -> SampleRows:
    files = [paths] if isinstance(paths, str | Path) else list(paths)
    if not files:
        raise ChlaError("No sample files were given.")
    read = together(rows_of_table(open_table(path, form), form) for path in files)
    rows = locate(read.rows, stations, form)
    mark_repeats(rows, ["station", "time", "value", *POSITION])
    return read._replace(rows=rows.drop(columns="cells"))


def open_table(path: str | Path, form: SampleFormat) -> Table:
    return read_table(path, form.columns, form.sheet, form.encoding)


def together(parts: Iterable[SampleRows]) -> SampleRows:
    """Files whose columns were understood alike are described once."""
    tables, words, roles = zip(*parts, strict=True)
    if len({str(rows.time.dt.tz) for rows in tables}) > 1:
        raise Unstated(
            'The files differ in their time zones. State timezone = "Europe/Berlin" or the like.',
            "timezone",
            ["Europe/Berlin"],
        )
    alike = {tuple(text.splitlines()[1:3]): text for text in reversed(words)}
    more = (
        [f"{len(words) - len(alike)} more files were read alike."]
        if len(alike) < len(words)
        else []
    )
    return SampleRows(
        pd.concat(tables, ignore_index=True), "\n".join([*alike.values(), *more]), roles[0]
    )


def rows_of_table(table: Table, form: SampleFormat) -> SampleRows:
    is_wide = not (
        candidates("parameter", table.cells)
        or table.stated.get("parameter")
        or table.layout.only_these
    )
    if is_wide and not is_chlorophyll(form.parameter):
        table = replace(table, stated={"value": form.parameter} | table.stated)
    found = with_roles(side_with_values(table), _ROLES, ["value"])
    table = replace(found, roles=table.roles | found.roles)
    rows = read_times(table, form.timezone, form.date_order, form.date)
    zones = rows.pop("zone")
    rows.insert(0, "station", table.text("station"))
    rows = rows.join(read_positions(table, form.crs))
    rows = rows.assign(file=table.name, line=rows.index, fate=KEPT, cells=_row_numbers(table))

    filled = sum(table.cells[header].ne("").to_numpy(int) for header in table.cells)
    give_fate(rows, filled < 2, "a note, not a sample")
    give_fate(rows, ~is_wanted(table, form), "another parameter")
    _leave_out_other_kinds(rows, table, form)
    units = add_values(rows, table, form)
    _refuse_blank_repeats(rows, table)
    _ask_for_stations(rows, table, form)
    give_fate(rows, rows.time.isna(), "unreadable date or time")
    period = pd.Timestamp(form.start), pd.Timestamp(form.end)
    give_fate(rows, (rows.date < period[0]) | (rows.date > period[1]), "outside the study period")
    keep_surface(rows, table, form)
    if not form.select and is_chlorophyll(form.parameter):
        keep_best_method(rows, table)
    if form.station_pattern:
        give_fate(rows, ~rows.station.str.fullmatch(form.station_pattern), "station not selected")
    return SampleRows(
        rows, describe(table, rows, units, _zones_in_words(rows, zones, form)), table.roles
    )


def _leave_out_other_kinds(rows: pd.DataFrame, table: Table, form: SampleFormat) -> None:
    """Such as field blanks, and samples of sediment."""
    for name, pattern in form.keep.items():
        kept = matches(table.column(table.named(name)), f"(?is).*(?:{pattern}).*")
        give_fate(rows, ~kept, f"not kept by its {name}")
    leave_out = {simplify(name): pattern for name, pattern in table.layout.leave_out.items()}
    for header in table.cells:
        if pattern := leave_out.get(simplify(header), ""):
            column = table.column(header)
            for kind in filter(re.compile(pattern).fullmatch, column.unique()):
                give_fate(rows, column == kind, f"not a water sample to use ({kind})")
        if has_word(header, "sample|site|station|location|id|name|type|qc|qa"):
            give_fate(rows, matches(table.column(header), _BLANK), "a blank, not a water sample")


def _row_numbers(table: Table) -> pd.Series:
    """Rows with the same cells share one."""
    return table.cells.groupby(list(table.cells)).ngroup()


def _ask_for_stations(rows: pd.DataFrame, table: Table, form: SampleFormat) -> None:
    """Where unused text tells apart rows that would otherwise be one visit."""
    if {"station", "longitude"} & {*table.roles, *table.stated} or form.position:
        return
    visits = table.cells[rows.fate == KEPT].groupby(rows.time)
    unused = [name for name in table.cells if [name] not in table.roles.values()]
    if apart := [n for n in table.could_fill("words", unused) if visits[n].nunique().gt(1).any()]:
        raise table.ask("station", "rows of one time differ, and no station is named", apart)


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
        if rows.longitude.isna().all():
            raise ChlaError(
                f"The stations {list(rows.station.unique()[:5])} have no position in "
                f"{Path(stations).name}, which has {list(known.station[:5])}. Spell them alike."
            )
    usual = rows[POSITION].where(key != "").groupby(key).transform("median")
    rows[POSITION] = rows[POSITION].fillna(usual)
    return rows
