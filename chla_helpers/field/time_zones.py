"""Time zones as people write them: UTC+8, CDT, or Europe/Berlin."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from .headers import VOCABULARY

_ABBREVIATIONS, _IN_THE_US = VOCABULARY["zones"].values()
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+−])\s*(\d{1,2})(?::?(\d\d))?")
_NAMES = "|".join(name for name in [*_ABBREVIATIONS, *_IN_THE_US, "BST", "IST"] if len(name) > 2)
_IN_A_HEADER = re.compile(rf"(?<![A-Z])(?:(?:UTC|GMT)\s*[-+−]\s*[\d:]+|{_NAMES})(?![A-Z])")


def zone_in_header(header: str) -> str:
    found = _IN_A_HEADER.search(header.upper())
    return found[0] if found else ""


def read_zone(text: str, study_zone: str | None, in_the_us: bool = False) -> tzinfo | None:
    """None if it is unknown, or could be several. The study's own zone settles such as CST."""
    name = text.strip("()[] ").upper()
    if found := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(offset if found[1] == "+" else -offset) if offset.days == 0 else None
    for month in (1, 7):
        moment = datetime(2020, month, 15, tzinfo=ZoneInfo(study_zone or "UTC"))
        if name == moment.tzname():
            return timezone(moment.utcoffset() or timedelta())
    in_the_us = in_the_us or (study_zone or "").startswith(("America/", "US/"))
    known = _ABBREVIATIONS | _IN_THE_US if in_the_us else _ABBREVIATIONS
    if name in known:
        return timezone(timedelta(hours=known[name]))
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(text.strip())
    return None
