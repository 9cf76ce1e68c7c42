"""A table of text, and which of its columns plays each role."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from ..core.errors import ChlaError, Unstated
from .headers import candidates, has_word, is_chlorophyll, is_plain, method_rank, words_of
from .layouts import PLAIN, Layout
from .units import kind_of, same_name, simplify, split_unit

# Roles that the cells themselves give away, whatever the header says.
_BY_CELLS = {
    "qualifier": r"[<>≤≥=]+",
    "meridiem": r"(?i)[ap]\.?m\.?",
    "layer": r"(?i)(near[ -])?(surface|bottom|mid(dle|water)?|scum|top)( water)?",
}
_CLOCK = r".*\d[:h]\d\d.*|[0-2]?\d[0-5]\d"
# Roles that describe one measurement. In a wide table, each parameter can have its own.
_ABOUT_THE_VALUE = ["unit", "qualifier", "limit"]
_GENERAL_WORDS = (
    r"results?|value|measure(ment)?|data|lab|quality|qa|qc|agg|code|cd|label|name|of|detection|"
    r"reporting|method|units?|uom|unidad(es)?|qual|qualifiers?|flags?|limit|lod|loq|mdl|dl|rl|rmk"
)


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
        if (listed := [present[name] for name in own if name in present]) or self.layout.only_these:
            return listed
        taken = {self.named(name) for name in self.stated.values() if name}
        free = [name for name in self.cells if name not in taken]
        found = self._narrowed(role, candidates(role, free)) or self._by_cells(role, free)
        if len(found) > 1 and role != "qualifier":
            raise self.ask(role, f"the {role} could be any of the columns {found}", found)
        return found

    def _narrowed(self, role: str, found: list[str]) -> list[str]:
        if role in _ABOUT_THE_VALUE:
            found = [header for header in found if self._is_about_the_value(header)]
        if role in ("unit", "depth_unit"):  # "pH units" holds numbers
            found = [header for header in found if not self._mostly(header, r"[-<>\d.,]+")]
        if role == "time":  # "Time since rain" holds no clock times
            found = [h for h in found if is_plain(role, h) or self._mostly(h, _CLOCK)]
        if role == "zone":
            found = [header for header in found if has_word(header, "time|tz|timezone")]
        if role == "depth":
            found = _preferring(found, lambda header: self._mostly(header, r".*\d.*"))
            found = _preferring(found, lambda header: not has_word(header, "water|wtr"))
            if (
                len(found) == 1
                and has_word(found[0], "water|wtr")
                and not has_word(found[0], "sampl.*")
            ):
                raise self.ask(
                    role, f"{found[0]!r} could be the sample's depth or the bed's", found
                )
        if role == "value" and found and is_chlorophyll(found[0]):
            found = _preferring(found, lambda h: kind_of(split_unit(h)[1]) == "concentration")
            best = max(map(method_rank, found))
            found = [header for header in found if method_rank(header) == best]
        if role == "parameter":
            found = _preferring(found, self._names_chlorophyll)
        return found if role == "qualifier" else _preferring(found, lambda h: is_plain(role, h))

    def _by_cells(self, role: str, free: list[str]) -> list[str]:
        if role == "parameter" and not is_chlorophyll(self.header("value") or "chl"):
            return [header for header in free if self._names_chlorophyll(header)]
        if role not in _BY_CELLS:
            return []
        found = [header for header in free if self._mostly(header, _BY_CELLS[role])]
        if role == "qualifier":
            return [header for header in found if self._is_about_the_value(header)]
        return found[:1]

    def _distinct(self, header: str) -> list[str]:
        return [cell for cell in self.cells[header].unique()[:300].tolist() if cell]

    def _mostly(self, header: str, pattern: str) -> bool:
        cells = self._distinct(header)
        return sum(bool(re.fullmatch(pattern, cell)) for cell in cells) > len(cells) / 2

    def _names_chlorophyll(self, header: str) -> bool:
        return any(len(words_of(c)) < 7 and is_chlorophyll(c) for c in self._distinct(header))

    def _is_about_the_value(self, header: str) -> bool:
        """Not if it names another column, as "Temp flag" does, or stands nearer to another."""
        value = self.header("value") or self.header("rain") or ""
        own = set(words_of(value))
        words = {w for w in words_of(header) if not re.fullmatch(_GENERAL_WORDS, w)} - {"a"}
        if words & own or (is_chlorophyll(value) and any(map(is_chlorophyll, words))):
            return words <= own or not any(
                words <= set(words_of(h)) for h in self._others(header, value)
            )
        if any(words & set(words_of(other)) for other in self._others(header, value)):
            return False
        twins = [name for name in self.cells if name.split(" #")[0] == header.split(" #")[0]]
        if len(twins) == 1 or not value:
            return True
        # Of several alike, a "<" stands before its number, and anything else after it.
        step = -1 if self._mostly(header, _BY_CELLS["qualifier"]) else 1
        places = list(self.cells)
        gaps = {name: step * (places.index(name) - places.index(value)) for name in twins}
        return header == min(
            (name for name in twins if gaps[name] > 0), key=gaps.__getitem__, default=""
        )

    def _others(self, *headers: str) -> list[str]:
        """The columns that could hold another measurement."""
        described = {h for role in _ABOUT_THE_VALUE for h in candidates(role, self.cells)}
        return [name for name in self.cells if name not in {*headers, *described}]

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


def _names_code(wanted: str, header: str) -> bool:
    """A header made of a code and the name above it answers to either."""
    code, _, name = split_unit(header)[0].partition(" ")
    return wanted == code or same_name(wanted, name)


def _preferring(headers: list[str], test: Callable[[str], bool]) -> list[str]:
    return list(filter(test, headers)) or headers
