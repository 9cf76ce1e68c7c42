"""What was understood of a table, in words, for its owner to check."""

import pandas as pd

from ..core.words import listed
from .fates import KEPT
from .tables import Table

MOST_NAMED = 12


def describe(table: Table, rows: pd.DataFrame, units: list[str], zones: str) -> str:
    """`table` has been read, so it knows which of its columns were used."""
    roles = {role: headers for role, headers in table.used.items() if headers}
    if "year" not in roles:
        roles.pop("day", None)
    used = {header for headers in roles.values() for header in headers}
    kept = rows[rows.fate == KEPT]
    columns = [f"{role} = {listed(list(map(repr, names)), 'or')}" for role, names in roles.items()]
    units = [unit or "no stated unit" for unit in units or [""]]
    low, median, high = kept.value.quantile([0, 0.5, 1])
    lines = [
        f"{table.name}: {table.layout.name}, read as {table.how}.",
        f"Columns: {'; '.join(columns)}.",
        f"Values are in {listed(units)}. {zones}",
        f"Once converted, their median is {median:.3g}, and they run from {low:.3g} to {high:.3g}.",
        f"Stations: {_some([name for name in kept.station.unique() if name], 4) or 'not named'}.",
    ]
    if unused := [header for header in table.cells if header not in used]:
        lines.append(f"Not used: {_some(unused, MOST_NAMED)}.")
    return "\n  ".join(lines)


def _some(names: list[str], most: int) -> str:
    shown = ", ".join(map(repr, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
