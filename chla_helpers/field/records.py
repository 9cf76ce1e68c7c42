"""Records that put a map in context: daily rainfall, bloom sightings and seasons."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ..core.errors import ChlaError
from ..spectra.parameters import conversion, split_unit
from .cells import (
    TIME_ROLES,
    first_filled,
    is_missing_code,
    numbers,
    quantities,
    read_days,
    read_times,
)
from .samples import POSITION, read_positions
from .table_files import read_table
from .tables import Table, with_roles

WETTEST_DAY_MM = 2000  # above the world record, so a missing-value code


def read_rainfall(
    path: str | Path,
    columns: Mapping[str, str] | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.Series:
    """Read a table of rainfall as daily totals.

    Parameters
    ----------
    path : str or Path
    columns : dict, optional
        Headers that are not recognised, by role, such as {"rain": "RR"}.
    date_order : {"dmy", "mdy", "ymd"}, optional
        Needed where the dates could be read in more than one way.
    decimal : {".", ","}, optional
    sheet, encoding : str, optional

    Returns
    -------
    pandas.Series
        Millimetres by date: 0 for a trace, NaN where unrecorded. `attrs["skipped_lines"]` lists the
        lines that have a value but no real date.
    """
    roles = ["rain", "unit", *TIME_ROLES]
    table = with_roles(read_table(path, columns, sheet, encoding), roles, ["rain"])
    text, units = quantities(table.text("rain").str.rstrip("#"))
    when, rain = read_times(table, order=date_order), numbers(table, text, decimal)
    units = first_filled(units, table.text("unit"), split_unit(str(text.name))[1]).where(
        rain.notna(), ""
    )
    factors = {unit: conversion(unit, "mm") for unit in units.unique()}
    if unknown := [unit for unit, factor in factors.items() if factor is None]:
        raise ChlaError(f"{table.name}: cannot convert {unknown[0]!r} to mm. Write mm, cm or in.")
    rain = rain.mask(is_missing_code(rain)) * units.map(factors).astype(float)
    rain = rain.where(rain.between(0, WETTEST_DAY_MM))
    rain = rain.mask(text.str.fullmatch(r"(?i)t|tr|trace|微量|<.*"), 0.0)
    rows = when.assign(rain=rain).dropna(subset="time").drop_duplicates(["time", "rain"])
    if rows.empty:
        raise ChlaError(f"{table.name} has no row with a readable date.")
    if (again := rows.time.duplicated()).any():
        raise ChlaError(f"{table.name}, line {again.idxmax()}: a second, different rainfall value.")
    daily = rows.groupby("date").rain.sum(min_count=1).rename("rainfall_mm")
    daily.attrs["skipped_lines"] = _without_notes(table, when.time.isna())
    return daily


def read_sightings(
    path: str | Path,
    columns: Mapping[str, str] | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    crs: str | None = None,
) -> pd.DataFrame:
    """Read a table of reported blooms.

    Parameters
    ----------
    path : str or Path
    columns : dict, optional
        Headers that are not recognised, by role: date, end, longitude, latitude, station or
        species.
    date_order : {"dmy", "mdy", "ymd"}, optional
        Needed where the dates could be read in more than one way.
    sheet, encoding, crs : str, optional
        As for samples.

    Returns
    -------
    pandas.DataFrame
        One row per sighting: start, end, longitude, latitude, location and species.
        `attrs["skipped_lines"]` lists the lines that lack a date or a position.
    """
    roles = [*POSITION, *TIME_ROLES, "end", "station", "species"]
    table = with_roles(read_table(path, columns, sheet, encoding), roles, POSITION)
    start = read_times(table, order=date_order).date
    rows = pd.DataFrame(
        {
            "start": start,
            "end": read_days(table, table.text("end"), date_order).fillna(start),
            **read_positions(table, crs),
            "location": table.text("station"),
            "species": table.text("species"),
        }
    )
    # A sighting is listed once for each of its species.
    sighting = ["start", "end", "longitude", "latitude", "location"]
    merged = rows.groupby(sighting, as_index=False).species.agg(
        lambda names: ", ".join(dict.fromkeys(names))
    )
    merged.attrs["skipped_lines"] = _without_notes(table, rows.isna().any(axis=1))
    return merged


def _without_notes(table: Table, skipped: pd.Series) -> list[int]:
    """The lines of the skipped rows, but for footers, which have one cell or no number."""
    cells = table.cells[skipped].astype(object)
    has_number = cells.map(lambda cell: cell[:1].isdigit()).astype(bool).any(axis=1)
    return cells.index[(cells.ne("").sum(axis=1) > 1) & has_number].tolist()


def by_season(rows: pd.DataFrame) -> pd.DataFrame:
    """Each row under its own `month`, and again under the month before and the month after."""
    months = [(rows.date.dt.month + step - 1) % 12 + 1 for step in (-1, 0, 1)]
    return pd.concat([rows.assign(month=month) for month in months], ignore_index=True)
