"""What a column's header says that it holds, going by its words."""

import tomllib
from collections.abc import Iterable
from pathlib import Path

from ..spectra.parameters import CHLOROPHYLL, Sign, has_word

VOCABULARY = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text("utf-8"))
ROLES = {role: [Sign(**sign) for sign in signs] for role, signs in VOCABULARY["roles"].items()}
ROLES["value"] = [CHLOROPHYLL, *ROLES.get("value", [])]
_METHODS = VOCABULARY["methods"]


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
