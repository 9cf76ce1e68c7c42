"""A table of text, and which column plays each role: by a publisher's layout, or by its words."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import BaseModel

from ..core.errors import ChlaError, Unstated, listed
from ..spectra.parameters import (
    CHLOROPHYLL,
    Sign,
    has_word,
    is_chlorophyll,
    kind_of,
    same_name,
    simplify,
    split_unit,
    words_of,
)

VOCABULARY = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text("utf-8"))
ROLES = {role: [Sign(**sign) for sign in signs] for role, signs in VOCABULARY["roles"].items()}
ROLES["value"] = [CHLOROPHYLL, *ROLES.get("value", [])]
_METHODS = VOCABULARY["methods"]

# Roles that the cells themselves give away, whatever the header says.
_BY_CELLS = {
    "qualifier": r"[<>≤≥=]+",
    "meridiem": r"(?i)[ap]\.?m\.?",
    "layer": r"(?i)(near[ -])?(surface|bottom|mid(dle|water)?|scum|top)( water)?",
}
# Roles that describe one measurement. In a wide table, each parameter can have its own.
_ABOUT_THE_VALUE = ["unit", "qualifier", "limit"]


class Preamble(BaseModel, extra="forbid"):
    """How the lines above the data start, in a format whose header is not a row."""

    names: str
    units: str
    end: str
    missing: str
    below_detection: str
    for_every_row: dict[str, str] = {}  # by the fields that it stands in for


class Layout(BaseModel, extra="forbid", frozen=True):
    name: str = "a plain table"
    signs: list[str] = []
    preamble: Preamble | None = None
    columns: dict[str, list[str]] = {}
    not_data: str | None = None  # a row whose cells mostly match is dropped
    only_these: bool = False
    rename: dict[str, str] = {}
    zone: str | None = None
    in_utc: list[str] = []
    us_zones: bool = False
    crs: str | None = None
    bad_qualifiers: list[str] = []
    leave_out: dict[str, str] = {}

    def renamed(self, name: str) -> str:
        """A publisher's code for a parameter, in words."""
        for pattern, words in self.rename.items():
            if found := re.fullmatch(pattern, name):
                return found.expand(words)
        return name


PLAIN = Layout()


@cache
def known_layouts() -> list[Layout]:
    text = Path(__file__).with_name("layouts.toml").read_text("utf-8")
    return [Layout(**entry) for entry in tomllib.loads(text)["layout"]]


def recognise(headers: Iterable[str]) -> Layout:
    present = set(map(simplify, headers))
    for layout in known_layouts():
        if layout.signs and present >= set(map(simplify, layout.signs)):
            return layout
    return PLAIN


def candidates(role: str, headers: Iterable[str]) -> dict[str, set[str]]:
    """The headers that could serve, by the best sign that any has, each with its unknown words."""
    for sign in ROLES.get(role, []):
        if found := {name: sign.unknown_words(name) for name in filter(sign.could_be, headers)}:
            return found
    return {}


def method_rank(name: str) -> int:
    """Higher for a better measure of Chl-a: corrected for pheophytin is best, a probe's worst."""
    named = [rank for rank, words in enumerate(_METHODS) if words and has_word(name, words)]
    return min(named, default=_METHODS.index(""))


@dataclass
class Table:
    """Cells as stripped text, indexed by their line in the file."""

    name: str
    cells: pd.DataFrame
    stated: dict[str, str]  # role -> header, where the user named it; "" ignores the role
    layout: Layout = PLAIN
    how: str = ""  # it was read, in words
    used: dict[str, list[str]] = field(default_factory=dict)  # role -> headers, as they are found

    def stating(self, **roles: str) -> Self:
        return replace(self, stated={**self.stated, **roles}, used={})

    def column(self, header: str) -> pd.Series:
        codes, distinct = pd.factorize(self.cells[header])  # so that equal cells share one string
        return pd.Series(distinct.to_numpy(object)[codes], self.cells.index, object, header)

    def headers(self, role: str) -> list[str]:
        """A layout can have several for a role. Each row then takes the first that is filled."""
        if role not in self.used:
            self.used[role] = self._find(role)
        return self.used[role]

    def header(self, role: str) -> str | None:
        return next(iter(self.headers(role)), None)

    def get(self, role: str) -> pd.Series | None:
        if not self.headers(role):
            return None
        first, *others = map(self.column, self.headers(role))
        for other in others:
            first = first.where(first != "", other)
        return first

    def text(self, role: str) -> pd.Series:
        """Empty cells, if no column plays the role."""
        column = self.get(role)
        return pd.Series("", self.cells.index, object) if column is None else column

    def require(self, role: str) -> pd.Series:
        column = self.get(role)
        if column is None:
            raise self.ask(role, f"no {role} column among {list(self.cells)}", list(self.cells))
        return column

    def ask(self, role: str, problem: str, choices: list[str]) -> Unstated:
        advice = f'Name it with columns = {{ {role} = "its header" }}, or "" if there is none.'
        return Unstated(f"{self.name}: {problem}. {advice}", f"columns.{role}", choices)

    def named(self, wanted: str) -> str:
        headers = list(self.cells)
        found = (
            [name for name in headers if name == wanted]
            or [name for name in headers if same_name(name, wanted)]
            or [name for name in headers if same_name(split_unit(name)[0], wanted)]
            or [name for name in headers if name[:1].isdecimal() and _names_code(wanted, name)]
            or [name for name in headers if name == self.layout.renamed(wanted)]
        )
        if len(found) != 1:
            raise ChlaError(f"{self.name} needs one column called {wanted!r}; it has {headers}.")
        return found[0]

    def _find(self, role: str) -> list[str]:
        if role in self.stated:
            return [self.named(self.stated[role])] if self.stated[role] else []
        present = {simplify(header): header for header in self.cells}
        own = map(simplify, self.layout.columns.get(role, []))
        if (known := [present[name] for name in own if name in present]) or self.layout.only_these:
            return known
        taken = {self.named(name) for name in self.stated.values() if name}
        free = [name for name in self.cells if name not in taken]
        found = candidates(role, free) or {name: set() for name in self._by_cells(role, free)}
        numeric = {name for name in found if self._mostly(name, r"[-<>\d.,]+")}
        if role == "unit" or (role == "depth" and numeric):  # not "pH units", or a depth's category
            found = {h: words for h, words in found.items() if (h in numeric) == (role == "depth")}
        if role in _ABOUT_THE_VALUE:
            found = self._about_the_value(found, free)
        sure = [header for header, unknown_words in found.items() if not unknown_words]
        if role == "value" and any(map(is_chlorophyll, sure)):
            best = max(map(_merit, sure))
            sure = [header for header in sure if _merit(header) == best]
        # A second depth may be a range's other end. Flags of unlike names say unlike things.
        rivals = len(found if role == "depth" else sure)
        if role == "qualifier":
            rivals = 1 + any(" #" in name for name in sure)
        if found and (rivals > 1 or not sure):
            problem = f"cannot tell whether the {role} is in {listed(list(map(repr, found)), 'or')}"
            raise self.ask(role, problem, list(dict.fromkeys([*found, *free])))
        return sure

    def _by_cells(self, role: str, free: list[str]) -> list[str]:
        if role == "parameter" and not is_chlorophyll(self.header("value") or "chl"):
            return [name for name in free if any(map(is_chlorophyll, self._distinct(name)))]
        pattern = _BY_CELLS.get(role)
        return [name for name in free if pattern and self._mostly(name, pattern)]

    def _distinct(self, header: str) -> list[str]:
        return [cell for cell in self.cells[header].unique()[:300].tolist() if cell]

    def _mostly(self, header: str, pattern: str) -> bool:
        cells = self._distinct(header)
        return sum(bool(re.fullmatch(pattern, cell)) for cell in cells) > len(cells) / 2

    def _about_the_value(self, found: dict[str, set[str]], free: list[str]) -> dict[str, set[str]]:
        """The value's words are known too. Another column's, as in "Temp flag", rule one out."""
        value = self.header("value") or self.header("rain") or ""
        own = set(words_of(value))
        others = {word for name in free if name not in found for word in words_of(name)} - own
        if is_chlorophyll(value):
            found = {name: set(filterfalse(is_chlorophyll, words)) for name, words in found.items()}
        return {name: words - own for name, words in found.items() if not words & others}

    def side_with(self, role: str) -> Self:
        """Of tables that stand side by side, the one that has this role's column."""
        headers = list(self.cells)
        repeated = [name for name in headers if f"{name} #2" in headers]
        if not (
            candidates("date", repeated) and len(repeated) > 1 and (wanted := self.header(role))
        ):
            return self
        starts = [n for n, name in enumerate(headers) if name.split(" #")[0] == repeated[0]]
        at = headers.index(wanted)
        first = max((n for n in starts[1:] if n <= at), default=0)
        last = min((n for n in starts[1:] if n > at), default=len(headers))
        cells = self.cells.iloc[:, first:last].rename(columns=lambda name: name.split(" #")[0])
        stated = self.stated | {role: wanted.split(" #")[0]}
        return replace(self, cells=cells[cells.ne("").any(axis=1)], stated=stated, used={})


def _merit(header: str) -> tuple[bool, int]:
    return kind_of(split_unit(header)[1]) == "concentration", method_rank(header)


def _names_code(wanted: str, header: str) -> bool:
    """A header made of a code and the name above it answers to either."""
    code, _, name = split_unit(header)[0].partition(" ")
    return wanted == code or same_name(wanted, name)
