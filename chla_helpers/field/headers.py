"""What a column's header says that it holds, going by its words."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .units import VOCABULARY, conversion, same_name, split_unit

_LONGEST_HEADER = 120  # characters; anything longer is a sentence


class Sign(NamedTuple):
    """Patterns for single words of a header, as vocabulary.toml explains."""

    word: str
    needs: str = ".*"
    never: str = ""
    also: str = ""
    strict: bool = False

    def could_be(self, header: str) -> bool:
        name = split_unit(header)[0] if len(header) <= _LONGEST_HEADER else ""
        return (
            has_word(name, self.word)
            and has_word(header, self.needs)
            and not has_word(name, self.never)
            and not (self.strict and self.unknown_words(header))
        )

    def unknown_words(self, header: str) -> set[str]:
        known = f"{self.word}|{self.also}|{VOCABULARY['anywhere']}"
        words = words_of(split_unit(header.partition(" #")[0])[0])
        return {word for word in words if not re.fullmatch(known, word)}


ROLES = {role: [Sign(**sign) for sign in signs] for role, signs in VOCABULARY["roles"].items()}
_METHODS = VOCABULARY["methods"]


@lru_cache(maxsize=4096)
def words_of(text: str) -> tuple[str, ...]:
    """'Extracted_CHLa', 'SampleDepth' and 'Año' give their words, without case or accents."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{2})(?=\d)|(?<=\d)(?=[a-z]{3})", " ", text)
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return tuple(re.findall(r"[^\W_]+", plain.casefold()))


def has_word(text: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words_of(text))


def candidates(role: str, headers: Iterable[str]) -> dict[str, set[str]]:
    """The headers that could serve, by the best sign that any has, each with its unknown words."""
    for sign in ROLES.get(role, []):
        if found := {name: sign.unknown_words(name) for name in filter(sign.could_be, headers)}:
            return found
    return {}


def is_chlorophyll(name: str) -> bool:
    """Even a word in brackets can rule it out, as in "Chlorophyll a (periphyton)"."""
    sign = ROLES["value"][0]
    return sign.could_be(name) and not (sign.unknown_words(name) or has_word(name, sign.never))


def method_rank(name: str) -> int:
    """Higher for a better measure of Chl-a: corrected for pheophytin is best, a probe's worst."""
    named = [rank for rank, words in enumerate(_METHODS) if words and has_word(name, words)]
    return min(named, default=_METHODS.index(""))


def same_parameter(first: str, second: str) -> bool:
    return same_name(first, second) or (is_chlorophyll(first) and is_chlorophyll(second))


def default_threshold(parameter: str, unit: str) -> float | None:
    """Only Chl-a in µg/L has a usual level of concern."""
    return 10 if is_chlorophyll(parameter) and conversion(unit, "µg/L") == 1 else None
