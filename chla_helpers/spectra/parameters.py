"""What is measured, and in which unit: their names as people write them, and conversions."""

import re
import tomllib
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

_WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_PER_VOLUME = r"[nuµμm]g[\s_./·-]*(?:l|d?m\^?-?[3³]|m⁻³)(?:\^?-1|⁻¹)?|ppb"
# These are kinds of their own, so no stated unit can turn them into a concentration.
_PER_AREA = r"[uµμm]?g[\s_./·-]*c?m\^?-?[2²]"
_FLUORESCENCE = r"rfu|fsu|i?vfu"
_ANYWHERE = re.compile(
    rf"(?i)[\s_.,(\[（-]*(?<![a-z])({_PER_VOLUME}|{_PER_AREA}|{_FLUORESCENCE})(?![a-z\d])[)\]）]?"
)
_ANY_BRACKETS = re.compile(r"\s*[(\[（]([^()\[\]]*)[)\]）]")
_IN_BRACKETS = re.compile(f"{_ANY_BRACKETS.pattern}$")
_LAST_WORD = re.compile(r"(?i)[\s_.,-]+(?:in[\s_])?(m|cm|mm|ft|feet|metres?|meters?|inch(?:es)?)$")
_AFTER_NUMBER = re.compile(r"^(.*?\d)\s*([A-Za-zµμ][^\s\d]*[23]?)$")

# Each unit's kind, and its size in that kind's base unit.
UNITS = {
    unit: (kind, size) for kind, sizes in _WORDS["units"].items() for unit, size in sizes.items()
}
_SPELLED_OUT = {"micro": "u", "milli": "m", "gram(me)?s?": "g", "(per)?lit(re|er)s?": "l"}


def simplify(text: str) -> str:
    """Lower case, without accents, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text).casefold().replace("μ", "u"))


def same_name(first: str, second: str) -> bool:
    return simplify(first) == simplify(second)


def _known(unit: str) -> tuple[str, float] | None:
    symbols = simplify(unit)
    for word, symbol in _SPELLED_OUT.items():
        symbols = re.sub(word, symbol, symbols)
    return UNITS.get(symbols)


def kind_of(unit: str) -> str | None:
    return known[0] if (known := _known(unit)) else None


def split_unit(header: str) -> tuple[str, str]:
    """'Chl-a (mg/L)', 'Chl-a_mg_L' and 'Chl mg/L lab' all give the rest, and the unit."""
    header = header.strip()
    known = (found for found in _ANY_BRACKETS.finditer(header) if kind_of(found[1]))
    found = _ANYWHERE.search(header) or next(known, None)
    found = found or _IN_BRACKETS.search(header) or _LAST_WORD.search(header)
    if not found:
        return header, ""
    return f"{header[: found.start()]} {header[found.end() :]}".strip(), found[1].strip()


def split_quantity(cell: str) -> tuple[str, str]:
    """'4.2 mm' gives the number's text and the unit. Any other cell has no unit."""
    found = _AFTER_NUMBER.match(cell)
    return (found[1], found[2]) if found and kind_of(found[2]) else (cell, "")


def conversion(source: str, target: str) -> float | None:
    """What to multiply by to go from one unit to the other. An unstated unit is the target."""
    if not source or not target or same_name(source, target):
        return 1.0
    have, want = _known(source), _known(target)
    return have[1] / want[1] if have and want and have[0] == want[0] else None


_LONGEST_HEADER = 120  # characters; anything longer is a sentence


class Sign(NamedTuple):
    """Patterns for single words of a header, as field/vocabulary.toml explains."""

    word: str
    needs: str = ".*"
    never: str = ""
    unless: str = ""
    also: str = ""
    strict: bool = False

    def could_be(self, header: str) -> bool:
        name = split_unit(header)[0] if len(header) <= _LONGEST_HEADER else ""
        return (
            has_word(name, self.word)
            and has_word(header, self.needs)
            and (has_word(name, self.unless) or not has_word(name, self.never))
            and not (self.strict and self.unknown_words(header))
        )

    def unknown_words(self, header: str) -> set[str]:
        known = f"{self.word}|{self.also}|{_WORDS['anywhere']}"
        words = words_of(split_unit(header.partition(" #")[0])[0])
        return {word for word in words if not re.fullmatch(known, word)}


CHLOROPHYLL = Sign(**_WORDS["chlorophyll"])


@lru_cache(maxsize=4096)
def words_of(text: str) -> tuple[str, ...]:
    """'Extracted_CHLa', 'SampleDepth' and 'Año' give their words, without case or accents."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{2})(?=\d)|(?<=\d)(?=[a-z]{3})", " ", text)
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return tuple(re.findall(r"[^\W_]+", plain.casefold()))


def has_word(text: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words_of(text))


def is_chlorophyll(name: str) -> bool:
    """Even a word in brackets can rule it out, as in "Chlorophyll a (periphyton)"."""
    ruled_out = CHLOROPHYLL.unknown_words(name) or has_word(name, CHLOROPHYLL.never)
    return CHLOROPHYLL.could_be(name) and not ruled_out


def same_parameter(first: str, second: str) -> bool:
    return same_name(first, second) or (is_chlorophyll(first) and is_chlorophyll(second))


def from_micrograms(parameter: str, unit: str) -> float | None:
    """1 µg/L in that unit. None unless it is Chl-a, as a concentration."""
    return conversion("µg/L", unit) if is_chlorophyll(parameter) else None


def default_threshold(parameter: str, unit: str) -> float | None:
    """Only Chl-a in µg/L has a usual level of concern."""
    return 10 if from_micrograms(parameter, unit) == 1 else None


def fixed_limits(parameter: str, unit: str) -> tuple[float, float] | None:
    """The ends of the one colour scale that Chl-a has everywhere."""
    factor = from_micrograms(parameter, unit)
    return (factor, 300 * factor) if factor else None
