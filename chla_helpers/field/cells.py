"""Columns of text as numbers, coordinates, dates and times."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone, tzinfo
from functools import reduce
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from dateutil import parser

from ..core.errors import Unstated
from ..spectra.parameters import simplify, split_quantity
from .tables import EMPTY, VOCABULARY, Table

_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
_DEGREES = re.compile(
    r"([NSEW]?)\s*(-?)([\d.]+)\s*[°º]?\s*(?:([\d.]+)\s*['′’]?\s*(?:([\d.]+)\s*[\"″”']*)?)?\s*([NSEW]?)"
)

_ABBREVIATIONS, _IN_THE_US = VOCABULARY["zones"].values()
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+−])\s*(\d{1,2})(?::?(\d\d))?")
_NAMES = "|".join(name for name in [*_ABBREVIATIONS, *_IN_THE_US, "BST", "IST"] if len(name) > 2)
_IN_A_HEADER = re.compile(rf"(?<![A-Z])(?:(?:UTC|GMT)\s*[-+−]\s*[\d:]+|{_NAMES})(?![A-Z])")

SPREADSHEET_EPOCH = date(1899, 12, 30)
_SEPARATOR = r"\s*[-/.年月\s]\s*"
_NUMERIC_DAY = re.compile(rf"(\d{{1,4}}){_SEPARATOR}(\d{{1,2}}){_SEPARATOR}(\d{{1,4}})[日.]?")
_DAY_AND_CLOCK = re.compile(
    r"(?is)(.*?)(?:(?:^|[T\s,]+)(\d{1,2}[:h]\d{2}.*)|(?<=^\d{5})[.,](\d+)|(?<=\d)T)?"
)
_CLOCK = re.compile(
    r"(?i)(\d{1,2})(?:[:h.]?(\d{2})(?::(\d{2}(?:\.\d+)?))?)?\s*(?:([ap])\.?\s?m\b\.?)?"
    r"\s*(?:h|hrs?|uhr)?\s*(\(?[A-Z]{1,4}\)?|\(?(?:UTC|GMT)?\s*[-+]\d{1,2}(?::?\d\d)?\)?)?"
)
TIME_ROLES = ["year", "month", "day", "date", "time", "minute", "meridiem", "zone"]
_ORDER_IN_HEADER = {"dmy": r"dd\W?mm\W?yy", "mdy": r"mm\W?dd\W?yy", "ymd": r"yy\W?mm\W?dd"}


def each(column: pd.Series, convert: Callable[[str], object]) -> pd.Series:
    """Convert each distinct cell once."""
    return column.map({cell: convert(cell) for cell in column.unique()})


def matches(column: pd.Series, pattern: str) -> pd.Series:
    return column.isin(list(filter(re.compile(pattern).fullmatch, column.unique())))


def first_filled(*columns: pd.Series | str) -> pd.Series:
    """Each row's first cell that is not empty."""
    return reduce(lambda first, second: first.where(first != "", second), columns)  # type: ignore[union-attr]


def quantities(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The text of each number, and any unit written after it in the same cell."""
    numbers = each(column, lambda cell: split_quantity(cell)[0])
    return numbers, each(column, lambda cell: split_quantity(cell)[1])


def is_missing_code(values: pd.Series) -> pd.Series:
    """999, 999.99, 9999.9 and their kin, of either sign."""
    codes = [10**digits - gap for digits in range(3, 8) for gap in (1, 0.1, 0.01, 0.001)]
    return values.abs().round(3).isin(np.round(codes, 3))


def numbers(table: Table, column: pd.Series, decimal: str | None = None) -> pd.Series:
    """Floats, NaN where a cell is not a number. The decimal mark is decided per column."""
    text = each(column, lambda cell: re.sub(r"[\s'’]", "", _plain(cell)))
    mark = (decimal or _decimal_mark(table, text)) if matches(text, ".*,.*").any() else "."
    other = "." if mark == "," else ","
    grouped = re.compile(_GROUPED.format(f"[{other}]") + rf"([{mark}]\d*)?")

    def with_point(cell: str) -> str:
        return (cell.replace(other, "") if grouped.fullmatch(cell) else cell).replace(mark, ".")

    values = pd.to_numeric(each(text, with_point), errors="coerce").astype(float)
    return values.where(np.isfinite(values))


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-")


def _marks_in_use(cells: Iterable[str]) -> set[str]:
    """The marks seen where they cannot be thousands separators."""
    return {
        found[1]
        for cell in set(cells)
        if (found := re.fullmatch(r"[-+]?\d*(?:[.,]\d{3})*([.,])\d+(?:[eE][-+]?\d+)?", cell))
        and cell.count(found[1]) == 1
        and not re.fullmatch(_GROUPED.format(f"[{found[1]}]"), cell)
    }


def _decimal_mark(table: Table, text: pd.Series) -> str:
    doubtful = text[matches(text, _GROUPED.format("[.,]"))]
    marks = _marks_in_use(text)
    if doubtful.empty:
        return "," if "," in marks else "."
    marks = marks or _marks_in_use(table.cells.head(1000).to_numpy(object).flat)
    if len(marks) != 1:
        raise Unstated(
            f"{table.name}, line {doubtful.index[0]}: {doubtful.iloc[0]!r} in {text.name!r} could "
            'be a decimal or thousands. State it with decimal = "," or decimal = ".".',
            "decimal",
            [".", ","],
        )
    return marks.pop()


def degrees(cell: str) -> float:
    """Decimal degrees from 22.41, 22,41, 22.41 N or 22°24'36"N."""
    cell = cell.upper().replace(",", ".").replace("−", "-").lstrip("+")
    with suppress(ValueError):
        return float(_plain(cell))
    if not (found := _DEGREES.fullmatch(cell)):
        return np.nan
    before, minus, *parts, after = found.groups()
    try:
        size = sum(float(part or 0) / 60**order for order, part in enumerate(parts))
    except ValueError:
        return np.nan
    return -size if minus or (before or after) in ("S", "W") else size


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


def read_times(
    table: Table, timezone: str | None = None, order: str | None = None, day: date | None = None
) -> pd.DataFrame:
    """Each row's `time` (NaT if unreadable), local `date`, whether it is `timed`, and its `zone`.

    Times are in `timezone` unless the cell, a column, the header or the layout gives another.
    """
    stamps = _day_column(table, day)
    in_utc = simplify(str(stamps.name)) in map(simplify, table.layout.in_utc)
    clocks = table.text("" if in_utc else "time")
    text = each(stamps, lambda cell: _day_and_clock(cell)[1])
    if clocks.name != stamps.name:
        # A spreadsheet puts a dummy day before a time.
        own = each(clocks, lambda cell: re.sub(r"^\d{4}-\d\d-\d\d[T ]", "", cell))
        minutes = table.text("minute")
        own = own.where(minutes == "", own + ":" + minutes.str.zfill(2))
        text = first_filled(own, text)
    text = text.where(text == "", text + " " + table.text("meridiem"))
    seconds = each(text, lambda cell: _clock(cell)[0]).astype(float)
    in_header = zone_in_header(f"{stamps.name} {clocks.name}")
    stated = ["UTC"] if in_utc else [table.text("zone"), in_header, table.layout.zone or ""]
    zones = first_filled(each(text, lambda cell: _clock(cell)[1]), *stated)
    # Spreadsheets write a bare date as midnight, so that is a time only with a zone, among others,
    # or in a log that has other times on the same day.
    days = read_days(table, stamps, order)
    midnight, timed = (seconds == 0) & matches(text, ".*0.*"), seconds > 0
    in_a_log = timed.groupby([days, table.text("station")], dropna=False).transform("sum") > 3
    zoned_among_others = (zones != "") & timed.any()
    timed |= midnight & (zoned_among_others | in_a_log)
    zones = zones.where(timed, "")
    time = _localise(table, days + pd.to_timedelta(seconds, unit="s"), zones, timezone)
    local_day = time.dt.tz_localize(None).dt.normalize()
    return pd.DataFrame({"time": time, "date": local_day, "timed": timed, "zone": zones})


def _day_and_clock(cell: str) -> tuple[str, str]:
    day, clock, fraction = _DAY_AND_CLOCK.fullmatch(cell).groups("")  # type: ignore[union-attr]
    return day, f"0.{fraction}000" if fraction else clock


def _day_column(table: Table, day: date | None) -> pd.Series:
    if "date" not in table.stated and {"year", "month", "day"} <= set(table.roles):
        return table.text("year") + "-" + table.text("month") + "-" + table.text("day")
    if "date" in table.roles:
        return table.text("date")
    if day:
        return first_filled(table.text("date"), day.isoformat())
    if dated := table.could_fill("date", table.roles.get("time", [])):
        return table.column(dated[0])
    if dated := table.could_fill("second date", table.cells):
        raise table.ask("date", "no date column is named", dated)
    message = f"{table.name} has no date column. State the day, for example date = 2016-08-08."
    raise Unstated(message, "date", ["2016-08-08"])


def _localise(
    table: Table, written: pd.Series, zones: pd.Series, timezone: str | None
) -> pd.Series:
    written = written.dt.round("s").dt.as_unit("ns")
    found = {
        text: read_zone(text, timezone, table.layout.us_zones) for text in zones.unique() if text
    }
    for text, zone in found.items():
        if zone is None and timezone and (table.text("zone") == text).any():
            problem = f"the zone {text!r} is unknown, and with no zone column all is in {timezone}"
            raise table.ask("zone", problem, [])
        if zone is None:
            raise Unstated(
                f"{table.name}, line {zones.eq(text).idxmax()}: cannot tell which time zone "
                f'{text!r} is. State the place\'s own, as in timezone = "Asia/Shanghai", or write '
                "it as UTC+8.",
                "timezone",
                ["Asia/Shanghai"],
            )
    if not (found or timezone):
        return written
    # With no zone given, a file that names only one is taken to be in it throughout.
    named = set(found.values())
    own = timezone or (named.pop() if len(named) == 1 else "UTC")
    parts = []
    for text, times in written.groupby(zones):
        # An hour that occurs twice when clocks go back is at night, far from any overpass.
        summer = np.ones(len(times), bool)
        local = times.dt.tz_localize(
            found.get(text, own), ambiguous=summer, nonexistent="shift_forward"
        )
        parts.append(local.dt.tz_convert(own))
    return pd.concat(parts).reindex(written.index)


def _clock(cell: str) -> tuple[float, str]:
    """Seconds after midnight (NaN if unreadable), and the zone if the cell has one."""
    cell = cell.strip()
    if cell.lower() in EMPTY:
        return 0, ""
    if re.fullmatch(r"0[.,]\d+", cell):  # a spreadsheet's fraction of a day
        return float(cell.replace(",", ".")) * 86400, ""
    if not (found := _CLOCK.fullmatch(cell)):
        return np.nan, ""
    hours, minutes, seconds, half, zone = found.groups("")
    hour = int(hours) % 12 + (12 if half.lower() == "p" else 0) if half else int(hours)
    if hour > 23 or int(minutes or 0) > 59:
        return np.nan, ""
    return hour * 3600 + int(minutes or 0) * 60 + float(seconds or 0), zone.strip("()")


def read_days(table: Table, column: pd.Series, order: str | None = None) -> pd.Series:
    """Dates, NaT where unreadable. The order of day and month holds for the whole column."""
    column = each(column, lambda cell: _day_and_clock(cell)[0])
    cells = list(column.unique())
    readings = {
        candidate: {cell: _day(cell, candidate) for cell in cells}
        for candidate in ([order] if order else ["dmy", "mdy", "ymd"])
    }
    readable = [cell for cell in cells if any(days[cell] for days in readings.values())]
    fitting = [days for days in readings.values() if all(days[cell] for cell in readable)]
    for in_header, pattern in _ORDER_IN_HEADER.items():
        if re.search(pattern, str(column.name).lower()) and readings.get(in_header) in fitting:
            fitting = [readings[in_header]]
    if not fitting or any(days != fitting[0] for days in fitting):
        rivals = fitting or list(readings.values())
        cell = next(cell for cell in readable if len({days[cell] for days in rivals}) > 1)
        problem = "can be read more than one way" if fitting else "is in a column of mixed orders"
        raise Unstated(
            f"{table.name}, line {column.index[column == cell][0]}: the date {cell!r} {problem}. "
            'State date_order = "dmy", "mdy" or "ymd", or write dates as 2021-03-17.',
            "date_order",
            ["dmy", "mdy", "ymd"],
        )
    return pd.to_datetime(column.map(fitting[0]), errors="coerce").dt.as_unit("ns")


def _day(cell: str, order: str) -> date | None:
    with suppress(ValueError, OverflowError):
        day = _parse_day(cell, order)
        if day and 1800 <= day.year <= 2200:
            return day
    return None


def _parse_day(cell: str, order: str) -> date | None:
    if re.fullmatch(r"\d{8}", cell):
        return date.fromisoformat(cell)
    if re.fullmatch(r"\d{5}", cell):
        return SPREADSHEET_EPOCH + timedelta(days=int(cell))
    if found := _NUMERIC_DAY.fullmatch(cell):
        part = dict(zip("ymd" if len(found[1]) == 4 else order, found.groups(), strict=True))
        if len(part["y"]) == 4:
            return date(*(int(part[key]) for key in "ymd"))
        day = datetime.strptime("{y} {m} {d}".format(**part), "%y %m %d").date()
        return day if day <= date.today() else day.replace(year=day.year - 100)
    if re.search("[A-Za-z]{3}", cell):
        # Two defaults expose a cell that lacks a day or a year.
        first, second = (
            parser.parse(cell, default=datetime(year, month, month), ignoretz=True)
            for year, month in ((2000, 1), (2004, 3))
        )
        return first.date() if first == second else None
    return None
