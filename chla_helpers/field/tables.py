"""A table of text, and which column plays each role: by a publisher's layout, or by its words."""

import re
import tomllib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ..core.errors import ChlaError, Unstated, listed
from ..spectra.parameters import (
    CHLOROPHYLL,
    Sign,
    conversion,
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

_CELLS = VOCABULARY["cells"]
_GIVEN_AWAY = {"qualifier": "sign", "meridiem": "meridiem", "layer": "depth in words"}
_PLAINLY_CHLOROPHYLL = "(tot|t)?(chl|chlorophyll?e?|clorofil+a|klorof[iy]ll?)a?|.*[叶葉][绿綠]素.*"
EMPTY = {"", "na", "n/a", "nan", "-"}
# Roles that describe one measurement. In a wide table, each parameter can have its own.
_ABOUT_THE_VALUE = ["unit", "qualifier", "limit"]


class Layout(BaseModel, extra="forbid", frozen=True):
    name: str = "a plain table"
    signs: list[str] = []
    for_every_row: dict[str, list[str]] = {}
    codes: dict[str, str] = {}
    columns: dict[str, list[str]] = {}
    not_data: str | None = None  # a row whose cells mostly match is dropped
    derived: dict[str, list[str]] = {}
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


_LAYOUTS = tomllib.loads(Path(__file__).with_name("layouts.toml").read_text("utf-8"))
LAYOUTS = {entry["name"]: Layout(**entry) for entry in _LAYOUTS["layout"]}
PLAIN, SEABASS = Layout(), LAYOUTS["SeaBASS"]


def recognise(headers: Iterable[str]) -> Layout:
    present = set(map(simplify, headers))
    for layout in LAYOUTS.values():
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


@dataclass(frozen=True)
class Table:
    """Cells as stripped text, indexed by their line in the file."""

    name: str
    cells: pd.DataFrame
    stated: dict[str, str]  # role -> header, where the user named it; "" ignores the role
    layout: Layout = PLAIN
    how: str = ""  # it was read, in words
    # From `with_roles`. Where a role has several headers, a row takes the first that is filled.
    roles: dict[str, list[str]] = field(default_factory=dict)

    def column(self, header: str) -> pd.Series:
        codes, distinct = pd.factorize(self.cells[header])  # so that equal cells share one string
        return pd.Series(distinct.to_numpy(object)[codes], self.cells.index, object, header)

    def text(self, role: str) -> pd.Series:
        """Named after its first header. Empty cells, if no column plays the role."""
        columns = list(map(self.column, self.roles.get(role, [])))
        first, *others = columns or [pd.Series("", self.cells.index, object, "")]
        for other in others:
            first = first.mask(first.str.casefold().isin(EMPTY), other)
        return first

    def distinct(self, header: str) -> list[str]:
        cells = self.cells[header].unique()[:300].tolist()
        return [cell for cell in cells if cell.casefold() not in EMPTY]

    def ask(self, role: str, problem: str, headers: Sequence[str], key: str = "") -> Unstated:
        """Each candidate is shown with a cell or two."""
        shown = [f"{name!r} ({', '.join(self.distinct(name)[:2])[:50]})" for name in headers[:8]]
        answer = f'{key} = "{{}}"' if key else f'columns = {{{{ {role} = "{{}}" }}}}'
        return Unstated(
            f"{self.name}: {problem}. It could be {listed(shown or ['none'], 'or')}. "
            f'State {answer.format(next(iter(headers), ""))} or the like, with "" for none.',
            key or f"columns.{role}",
            headers or [""],
        )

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

    def could_fill(self, role: str, headers: Iterable[str]) -> list[str]:
        """Those whose cells are mostly of the role's kind: the best kind that any has."""
        for pattern in _CELLS.get(role, [".+"]):
            fits = re.compile(f"(?is){pattern}").fullmatch
            kinds = {name: list(map(bool, map(fits, self.distinct(name)))) for name in headers}
            if found := [name for name, cells in kinds.items() if 2 * sum(cells) > len(cells)]:
                return found
        return []


def with_roles(table: Table, roles: Iterable[str], required: Collection[str] = ()) -> Table:
    """The table with those roles settled, in that order. All that stay open are asked at once."""
    stated = {role: [table.named(name)] if name else [] for role, name in table.stated.items()}
    present = {simplify(header): header for header in table.cells}
    free = [name for name in table.cells if [name] not in stated.values()]
    found: dict[str, list[str]] = {}
    questions = []
    for role in roles:
        own = map(simplify, table.layout.columns.get(role, []))
        found[role] = stated.get(role, [present[name] for name in own if name in present])
        if not (found[role] or role in stated or table.layout.only_these):
            found[role], settled = _choose(table, role, free, found.get("value", found.get("rain")))
            if not settled:
                questions.append(table.ask(role, f"cannot tell which is the {role}", found[role]))
        if role in required and not found[role]:
            unclaimed = [n for n in free if not any(candidates(other, [n]) for other in ROLES)]
            problem = f"no {role} column is named"
            questions.append(table.ask(role, problem, table.could_fill(role, unclaimed)))
    if questions:
        raise Unstated.of(questions)
    return replace(table, roles={role: names for role, names in found.items() if names})


def _choose(
    table: Table, role: str, free: list[str], values: list[str] | None
) -> tuple[list[str], bool]:
    """A role's columns and True, or else its candidates and False."""
    value = next(iter(values or []), "")
    if role == "parameter" and is_chlorophyll(value):
        return [], True
    found = candidates(role, free) or _by_cells(table, role, free)
    if role in _ABOUT_THE_VALUE:
        # The value's words are known too. Another column's, as in "Temp flag", rule one out.
        own = set(words_of(value))
        others = {word for name in free if name not in found for word in words_of(name)} - own
        if is_chlorophyll(value):
            found = {name: set(filterfalse(is_chlorophyll, words)) for name, words in found.items()}
        found = {name: words - own for name, words in found.items() if not words & others}
    known = [name for name, unknown_words in found.items() if not unknown_words]
    # A plain header keeps its role, so that cells which cannot be read are named as such.
    fitting = table.could_fill(role, found) or (known if role != "unit" else [])
    if role == "value":  # a few notes in the better column must not hand the role to a worse one
        fitting += [name for name in known if name not in fitting and table.distinct(name)]
    sure = [name for name in fitting if name in known]
    if role == "value" and any(map(is_chlorophyll, sure)):
        best, *rest = sorted(sure, key=_merit, reverse=True)
        if _merit(best) in map(_merit, rest) or max(map(method_rank, fitting)) > max(
            map(method_rank, sure)
        ):
            return fitting, False
        unit = split_unit(best)[1]
        return [best, *(name for name in rest if conversion(split_unit(name)[1], unit) == 1)], True
    # A second depth may be a range's other end. Flags of unlike names say unlike things.
    rivals = len(fitting if role == "depth" else sure)
    if role == "qualifier":
        rivals = 1 + any(" #" in name for name in sure)
    return (sure, True) if (sure and rivals == 1) or not fitting else (fitting, False)


def _by_cells(table: Table, role: str, free: list[str]) -> dict[str, set[str]]:
    """Columns that their cells give away, whatever the header, each with what is in doubt."""
    if role == "parameter":
        names = {name: table.distinct(name) for name in free}
        return {
            h: set(odd_names(cells))
            for h, cells in names.items()
            if any(map(is_chlorophyll, cells))
        }
    if role == "unit":
        amounts = [h for h in free if "concentration" in map(kind_of, table.distinct(h))]
        return {name: set(words_of(name)) for name in amounts}
    pattern = _GIVEN_AWAY.get(role)
    return {name: set() for name in (table.could_fill(pattern, free) if pattern else [])}


def odd_names(names: Iterable[str]) -> list[str]:
    """Those with a word for chlorophyll, that we know neither as Chl-a nor as something else."""
    sign = CHLOROPHYLL._replace(word=_PLAINLY_CHLOROPHYLL)
    odd = filterfalse(is_chlorophyll, filter(sign.could_be, names))
    return [name for name in odd if not has_word(name, sign.never)]


def side_with_values(table: Table) -> Table:
    """Of tables that stand side by side, the one that has the values."""
    headers = list(table.cells)
    repeated = [name for name in headers if f"{name} #2" in headers]
    if len(repeated) < 2 or not candidates("date", repeated):
        return table
    value = with_roles(table, ["value"], ["value"]).roles["value"][0]
    sides = np.cumsum([name.startswith(f"{repeated[0]} #") for name in headers])
    cells = table.cells.loc[:, sides == sides[headers.index(value)]]
    cells = cells[cells.ne("").any(axis=1)].rename(columns=lambda name: name.split(" #")[0])
    return replace(table, cells=cells, stated=table.stated | {"value": value.split(" #")[0]})


def _merit(header: str) -> tuple[bool, int]:
    return kind_of(split_unit(header)[1]) in (None, "concentration"), method_rank(header)


def _names_code(wanted: str, header: str) -> bool:
    """A header made of a code and the name above it answers to either."""
    code, _, name = split_unit(header)[0].partition(" ")
    return wanted == code or same_name(wanted, name)
