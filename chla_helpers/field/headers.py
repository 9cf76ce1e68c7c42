"""What a column's header says that it holds, going by its words."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .units import conversion, same_name, split_unit

_LONGEST_HEADER = 120  # characters; anything longer is a sentence


class Sign(NamedTuple):
    """Patterns for single words of a header."""

    word: str  # it must have one of these
    never: str = ""  # and none of these
    usual: str = ""  # among several headers, one with no other words than these wins


_CHL = r"(tot|t)?(chl|chlor|chloro|chlorophyll?e?|clorofil+a|klorof[iy]ll?)a?|.*[叶葉][绿綠]素.*"
_NOT_CHL = (
    r"b|c\d?|d|dv|mv|ratio|index|periphyton|benthic|attached|sediment|flags?|qc|qa|qual(ifier)?|"
    r"remarks?|rmk|comments?|units?|uom|method|sd|std|stdev|err(or)?|cv|n|count|bincount|id|code|"
    r"date|time|depth|limit|lod|m?dl|volume|vol|pc|percent"
)
_SAMPLE = r"sampl(e|ed|ing)|collect(ed|ion)|monitoring|activity|visit|of|the|de"
_LATER = (
    r"analy[sz].*|receiv.*|filter.*|report.*|end|stop|depart.*|image|scene|updat.*|modif.*|prep.*"
)
_ZONE = r"utc|gmt|local|lt|[ecmp][sd]t"
_LIMIT = r"limit|lod|loq|mdl|dl|rl"
_UNIT = r"(item|result)?units?|uom|unidad(es)?|unites?|einheit|.*[单單]位"
_DEPTH = r"(sample)?depths?|depm?|depthm|profundidade?|profondeur|(probe)?tiefe|diepte|djup|.*深度?"
_OTHER_DEPTH = (
    r"secchi|sd|disc|disk|total|bottom|max(imum)?|station|site|lake|e?u?photic|sounding|"
    r"thermocline|mixed|ice|snow|optical"
)
_AXIS = r"dd|deg|degrees?|decimal|dec|wgs|\d+|[nsew]|north|south|east|west"

# A role's signs, the best first.
ROLES = {
    "station": [
        Sign(
            r"(station|site|stn|estacion|sitio|messstelle)(id|name|code|no)?|站[点點位名]?|.*[测測]站",
            rf"lat.*|lon.*|easting|northing|{_DEPTH}|type|desc.*|comments?|notes?|{_UNIT}",
            rf"id|name|code|no|number|{_SAMPLE}",
        ),
        Sign(
            r"(location|point|spot)(id|name|code)?",
            rf"lat.*|lon.*|easting|northing|{_DEPTH}|type|desc.*|comments?|notes?|dew",
            rf"id|identifier|name|code|{_SAMPLE}",
        ),
    ],
    "date": [
        Sign(
            r"(sample)?dates?|datetime|timestamp|fecha|datum|.*日期",
            _LATER,
            rf"time|{_SAMPLE}|{_ZONE}",
        ),
        Sign("date", "end|dissipation|image|scene|analy[sz].*|receiv.*", "of|report"),
        Sign("day|data|start", ".*"),
    ],
    "time": [
        Sign(
            r"(sample)?time|hora|uhrzeit|zeit|heure|.*[时時][间間]",
            rf"{_LATER}|date|fract.*|duration|elapsed|incubat.*|residence|zone|tz|datum|flags?|qc",
            rf"day|start|arrival|{_SAMPLE}|{_ZONE}",
        ),
        Sign("hour", ".*"),
    ],
    "minute": [Sign("minute", ".*")],
    "zone": [
        Sign("tz|timezone", "", "code|cd"),
        Sign("zone", "utm|control|water|.*photic", "time|code"),
    ],
    "year": [Sign("year|yyyy|年", ".*")],
    "month": [Sign("month|月", ".*")],
    "day": [Sign("day|dd|日", ".*")],
    "longitude": [
        Sign(r"(lon|long|lng|longitude?)(dd|deg|e|wgs)?|[经經]度", _LATER, rf"{_AXIS}|{_SAMPLE}"),
        Sign("x|easting", ".*"),
        Sign("easting"),
    ],
    "latitude": [
        Sign(r"(lat|latitude?)(dd|deg|n|wgs)?|[纬緯]度", _LATER, rf"{_AXIS}|{_SAMPLE}"),
        Sign("y|northing", ".*"),
        Sign("northing"),
    ],
    "depth": [
        Sign(_DEPTH, rf"{_OTHER_DEPTH}|{_UNIT}|flags?|qc|qual.*", rf"below|surface|{_SAMPLE}")
    ],
    "depth_unit": [Sign(_UNIT, _OTHER_DEPTH)],
    "layer": [Sign("(sample)?layer", ".*")],
    "value": [
        Sign(_CHL, _NOT_CHL, "a|conc(entration)?"),
        Sign(
            r"(item|result)?value|result|valor|resultado|concentration|messwert|[数數]值",
            rf"{_UNIT}|{_LIMIT}|{_DEPTH}|qual.*|flags?|type|status|id|comments?|text|date|time",
            "measured?|numeric",
        ),
    ],
    "parameter": [
        Sign(
            r"param|parameter(name)?|itemname|parametro|variable|analyte|determinand|"
            r"characteristic|constituent",
            rf"{_UNIT}|group|type",
            "name|label",
        )
    ],
    "unit": [Sign(_UNIT, rf"{_DEPTH}|{_LIMIT}|id", "result|value|measure|of|code|label")],
    "qualifier": [Sign(r"qual|qualifiers?|flags?|qc|operator|censor(ed)?|rmk", rf"{_DEPTH}|time")],
    "limit": [Sign(_LIMIT, rf"{_UNIT}|type|upper", "detection|method|value")],
    "limit_unit": [Sign(_UNIT)],
    "rain": [
        Sign(r"rain(fall)?|precip(itation)?|prcp|.*雨量", "flags?|qc|days?|hours?", "daily|total"),
        Sign("value|[数數]值"),
    ],
    "end": [Sign("end|enddate|dissipation", "", "date|of")],
    "species": [Sign("species", "", "name")],
    "band": [Sign("band|channel", "", "no|number|name")],
    "gain": [Sign("gain")],
    "offset": [Sign("offset|bias")],
    "irradiance": [Sign("irradiance|esun", "", "solar")],
    "wavelength": [Sign("wavelength", "", "cent(re|er|ral)")],
    "stages": [Sign("stages|tdi")],
}  # fmt: skip
# A role that a header only has if it also has a word of the column that it describes.
_DESCRIBES = {"depth_unit": _DEPTH, "limit_unit": _LIMIT}
# How Chl-a was measured, the least preferred first. Any other name comes second best.
_METHODS = [r"probe|sonde|sensor|situ|vivo|fluor.*", "total|uncorrected|plus", "", "corrected"]


@lru_cache(maxsize=4096)
def words_of(text: str) -> tuple[str, ...]:
    """'Extracted_CHLa', 'SampleDepth' and 'Año' give their words, without case or accents."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{2})(?=\d)|(?<=\d)(?=[a-z]{3})", " ", text)
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return tuple(re.findall(r"[^\W_]+", plain.casefold()))


def has_word(text: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words_of(text))


def _other_words(header: str, sign: Sign) -> list[str] | None:
    """The words beside the sign's own, or None if the header does not have the sign."""
    if len(header) > _LONGEST_HEADER:
        return None
    for name in [split_unit(header)[0], *split_unit(header)[0].split("/")]:  # 年/Year is bilingual
        words = words_of(name)
        others = [word for word in words if not re.fullmatch(sign.word, word)]
        if len(others) < len(words) and not any(re.fullmatch(sign.never, w) for w in others):
            return others
        if sign.never != ".*":
            break
    return None


def candidates(role: str, headers: Iterable[str]) -> list[str]:
    """The headers that look like `role`, by the best of its signs that any of them has."""
    headers = [h for h in headers if has_word(h, _DESCRIBES.get(role, ".*"))]
    for sign in ROLES.get(role, []):
        if found := [header for header in headers if _other_words(header, sign) is not None]:
            return found
    return []


def is_plain(role: str, header: str) -> bool:
    """Whether it has only the words that are usual for the role."""
    for sign in ROLES[role]:
        if (others := _other_words(header, sign)) is not None:
            return all(re.fullmatch(sign.usual, word) for word in others)
    return False


def is_chlorophyll(name: str) -> bool:
    return _other_words(name, ROLES["value"][0]) is not None


def method_rank(name: str) -> int:
    """Higher for a better measure of Chl-a: corrected for pheophytin is best, a probe's worst."""
    named = [rank for rank, words in enumerate(_METHODS) if words and has_word(name, words)]
    return min(named, default=_METHODS.index(""))


def same_parameter(first: str, second: str) -> bool:
    return same_name(first, second) or (is_chlorophyll(first) and is_chlorophyll(second))


def default_threshold(parameter: str, unit: str) -> float | None:
    """Only Chl-a in µg/L has a usual level of concern."""
    return 10 if is_chlorophyll(parameter) and conversion(unit, "µg/L") == 1 else None
