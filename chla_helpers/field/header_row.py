"""Which of a file's first rows is its header, and what the rows beside that one add to it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..spectra.parameters import kind_of, same_name, split_unit
from .headers import ROLES, candidates
from .layouts import PLAIN, recognise

_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}(?![.\d]).*|(19|20)\d{6}")
_NUMBER = re.compile(r"[-+<>]?[\d.,]+")
_OTHER_UNITS = re.compile(r"(?i)utc|degrees?(_\w+)?|[(\[].*[)\]]")
_WIDEST = 2000  # cells of a row that are looked at


class Header(NamedTuple):
    names: list[str]
    rows_used: int  # the data starts after this many rows
    roles: set[str]  # that its names seem to play
    evenness: float  # the share of the following rows that have as many cells


def find_header(head: Sequence[list[str]], stated: Sequence[str]) -> Header | None:
    """The row above the data whose words name the most roles."""
    filled = [sum(map(bool, row)) for row in head]
    half_full = max(2, 0.6 * max(filled, default=0))
    found: list[Header] = []
    for number, row in enumerate(head):
        cells = [cell for cell in row[:_WIDEST] if cell]
        if any(map(_DATE.fullmatch, cells)):
            if filled[number] >= half_full and found:
                break  # the data has begun
            continue
        if len(cells) > 1 and not all(map(_NUMBER.fullmatch, cells)):
            found.append(_as_header(head, number, stated))
        if len(found) > 60:
            break
    # A title or a list of sensors can name roles too, but the rows below are not as wide.
    return max(found, key=lambda each: len(each.roles) * (0.2 + each.evenness), default=None)


def _as_header(head: Sequence[list[str]], number: int, stated: Sequence[str]) -> Header:
    names, used = list(head[number]), number + 1
    above = head[max(0, number - 3) : number]
    if used < len(head) and _is_units(head[used]):
        names, used = with_units(names, head[used]), used + 1
    elif above and _is_units(above[-1]) and not any(map(_NUMBER.fullmatch, names)):
        names = with_units(names, above[-1])
    for column, name in enumerate(names):
        if name.isdecimal():  # a code, whose name and unit stand above it
            words = [row[column] for row in above if column < len(row) and row[column]]
            names[column] = " ".join([name, *(f"({w})" if kind_of(w) else w for w in words)])

    roles = roles_among(names[:_WIDEST], stated)
    width = len(names) - next((n for n, name in enumerate(reversed(names)) if name), 0)
    following = [row for row in head[used : used + 30] if any(row)]
    even = [len(row) >= width and not any(row[len(names) :]) for row in following]
    return Header(names, used, roles, sum(even) / max(len(even), 1))


def roles_among(names: Sequence[str], stated: Sequence[str]) -> set[str]:
    names = [name for name in names if name]
    if (layout := recognise(names)) is not PLAIN:
        return {*ROLES, layout.name}
    # One cell that holds a whole line would otherwise name every role.
    first_found = {
        next(iter(found)): role for role in reversed(ROLES) if (found := candidates(role, names))
    }
    named = {
        wanted
        for wanted in stated
        for name in names
        if same_name(name, wanted) or same_name(split_unit(name)[0], wanted)
    }
    return {*first_found.values(), *named}


def _is_units(row: list[str]) -> bool:
    cells = [cell for cell in row[:_WIDEST] if cell]
    has_data = any(
        (_NUMBER.fullmatch(cell) and cell != "1") or _DATE.fullmatch(cell) for cell in cells
    )
    return not has_data and any(kind_of(cell) or _OTHER_UNITS.fullmatch(cell) for cell in cells)


def with_units(names: list[str], units: list[str]) -> list[str]:
    units = [unit.strip("()[]") for unit in units] + [""] * len(names)
    return [
        f"{name} ({unit})" if name and unit.casefold() not in ("", "-", "none") else name
        for name, unit in zip(names, units, strict=False)
    ]
