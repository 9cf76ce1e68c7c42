"""Turn columns of text into numbers and coordinates."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce

import numpy as np
import pandas as pd

from ..core.errors import Unstated
from ..spectra.parameters import split_quantity
from .tables import Table

_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
_DEGREES = re.compile(
    r"([NSEW]?)\s*(-?)([\d.]+)\s*[°º]?\s*(?:([\d.]+)\s*['′’]?\s*(?:([\d.]+)\s*[\"″”']*)?)?\s*([NSEW]?)"
)


def each(column: pd.Series, convert: Callable[[str], object]) -> pd.Series:
    """Convert each distinct cell once."""
    return column.map({cell: convert(cell) for cell in column.unique()})


def matches(column: pd.Series, pattern: str) -> pd.Series:
    return column.isin(list(filter(re.compile(pattern).fullmatch, column.unique())))


def first_filled(*columns: pd.Series | str) -> pd.Series:
    """Each row's first cell that is not empty."""
    return reduce(lambda first, second: first.where(first != "", second), columns)  # type: ignore[union-attr]


def quantities(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The text of each number, and any unit written after it in the same cell."""
    numbers = each(column, lambda cell: split_quantity(cell)[0])
    return numbers, each(column, lambda cell: split_quantity(cell)[1])


def is_missing_code(values: pd.Series) -> pd.Series:
    """999, 999.99, 9999.9 and their kin, of either sign."""
    codes = [10**digits - gap for digits in range(3, 8) for gap in (1, 0.1, 0.01, 0.001)]
    return values.abs().round(3).isin(np.round(codes, 3))


def numbers(table: Table, column: pd.Series, decimal: str | None = None) -> pd.Series:
    """Floats, NaN where a cell is not a number. The decimal mark is decided per column."""
    text = each(column, lambda cell: re.sub(r"[\s'’]", "", _plain(cell)))
    mark = (decimal or _decimal_mark(table, text)) if matches(text, ".*,.*").any() else "."
    other = "." if mark == "," else ","
    grouped = re.compile(_GROUPED.format(f"[{other}]") + rf"([{mark}]\d*)?")

    def with_point(cell: str) -> str:
        return (cell.replace(other, "") if grouped.fullmatch(cell) else cell).replace(mark, ".")

    values = pd.to_numeric(each(text, with_point), errors="coerce").astype(float)
    return values.where(np.isfinite(values))


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-")


def _marks_in_use(cells: Iterable[str]) -> set[str]:
    """The marks seen where they cannot be thousands separators."""
    return {
        found[1]
        for cell in set(cells)
        if (found := re.fullmatch(r"[-+]?\d*(?:[.,]\d{3})*([.,])\d+(?:[eE][-+]?\d+)?", cell))
        and cell.count(found[1]) == 1
        and not re.fullmatch(_GROUPED.format(f"[{found[1]}]"), cell)
    }


def _decimal_mark(table: Table, text: pd.Series) -> str:
    doubtful = text[matches(text, _GROUPED.format("[.,]"))]
    marks = _marks_in_use(text)
    if doubtful.empty:
        return "," if "," in marks else "."
    marks = marks or _marks_in_use(table.cells.head(1000).to_numpy(object).flat)
    if len(marks) != 1:
        raise Unstated(
            f"{table.name}, line {doubtful.index[0]}: {doubtful.iloc[0]!r} in {text.name!r} could "
            'be a decimal or thousands. State it with decimal = "," or decimal = ".".',
            "decimal",
            [".", ","],
        )
    return marks.pop()


def degrees(cell: str) -> float:
    """Decimal degrees from 22.41, 22,41, 22.41 N or 22°24'36"N."""
    cell = cell.upper().replace(",", ".").replace("−", "-").lstrip("+")
    with suppress(ValueError):
        return float(_plain(cell))
    if not (found := _DEGREES.fullmatch(cell)):
        return np.nan
    before, minus, *parts, after = found.groups()
    try:
        size = sum(float(part or 0) / 60**order for order, part in enumerate(parts))
    except ValueError:
        return np.nan
    return -size if minus or (before or after) in ("S", "W") else size
