"""Publishers' table layouts, which are data in layouts.toml."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from ..spectra.parameters import simplify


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
    text = Path(__file__).with_suffix(".toml").read_text("utf-8")
    return [Layout(**entry) for entry in tomllib.loads(text)["layout"]]


def recognise(headers: Iterable[str]) -> Layout:
    present = set(map(simplify, headers))
    for layout in known_layouts():
        if layout.signs and present >= set(map(simplify, layout.signs)):
            return layout
    return PLAIN
