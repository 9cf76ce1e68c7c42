"""From delimited text, a workbook or a point layer to cells of text under a header."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from ftfy import guess_bytes

from ..core.errors import ChlaError, Unstated, check_file, check_limit
from ..spectra.parameters import kind_of, same_name, simplify, split_unit
from .outlines import read_layer
from .tables import PLAIN, ROLES, SEABASS, Layout, Table, candidates, recognise

_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}(?![.\d]).*|(19|20)\d{6}")
_NUMBER = re.compile(r"[-+<>]?[\d.,]+")
_OTHER_UNITS = re.compile(r"(?i)utc|degrees?(_\w+)?|[(\[].*[)\]]")
_SEABASS_KEY = re.compile(r"(?m)^\s*/(\w+)=([^[\r\n]*[^[\s])")  # a unit may follow in brackets
_WIDEST = 2000  # cells of a row that are looked at

LAYER_SUFFIXES = {".gpkg", ".geojson", ".json", ".shp", ".zip"}
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_WORKBOOKS = {".xlsx", ".xlsm"}
ENCODING_ADVICE = 'State its encoding, as in encoding = "big5", or save it as UTF-8 or xlsx.'
HEAD_ROWS = 500  # some publishers write hundreds of comment lines
_CELLS_AT_ONCE = 500_000


class Header(NamedTuple):
    names: list[str]
    rows_used: int = 0  # the data starts after this many rows
    roles: Set[str] = frozenset()  # that its names seem to play
    evenness: float = 1  # the share of the following rows that have as many cells

    def merit(self) -> tuple[float, float]:
        """A title or a list of sensors can name roles too, but the rows below are not as wide."""
        return len(self.roles) * (0.2 + self.evenness), self.evenness


def find_header(head: Sequence[list[str]], stated: Sequence[str]) -> Header | None:
    """The row above the data whose words name the most roles."""
    filled = [sum(map(bool, row)) for row in head]
    half_full = max(2, 0.6 * max(filled, default=0))
    found: list[Header] = []
    for number, row in enumerate(head):
        cells = [cell for cell in row[:_WIDEST] if cell]
        if any(map(_DATE.fullmatch, cells)):
            if filled[number] >= half_full and found:
                break  # the data has begun
            continue
        if len(cells) > 1 and not all(map(_NUMBER.fullmatch, cells)):
            found.append(_as_header(head, number, stated))
        if len(found) > 60:
            break
    return max(found, key=Header.merit, default=None)


def _as_header(head: Sequence[list[str]], number: int, stated: Sequence[str]) -> Header:
    names, used = list(head[number]), number + 1
    above = head[max(0, number - 3) : number]
    if used < len(head) and _is_units(head[used]):
        names, used = with_units(names, head[used]), used + 1
    elif above and _is_units(above[-1]) and not any(map(_NUMBER.fullmatch, names)):
        names = with_units(names, above[-1])
    for column, name in enumerate(names):
        if name.isdecimal():  # a code, whose name and unit stand above it
            words = [row[column] for row in above if column < len(row) and row[column]]
            names[column] = " ".join([name, *(f"({w})" if kind_of(w) else w for w in words)])

    roles = roles_among(names[:_WIDEST], stated)
    width = len(names) - next((n for n, name in enumerate(reversed(names)) if name), 0)
    following = [row for row in head[used : used + 30] if any(row)]
    even = [len(row) >= width and not any(row[len(names) :]) for row in following]
    return Header(names, used, roles, sum(even) / max(len(even), 1))


def roles_among(names: Sequence[str], stated: Sequence[str]) -> set[str]:
    names = [name for name in names if name]
    if (layout := recognise(names)) is not PLAIN:
        return {*ROLES, layout.name}
    # One cell that holds a whole line would otherwise name every role.
    first_found = {
        next(iter(found)): role for role in reversed(ROLES) if (found := candidates(role, names))
    }
    named = {
        wanted
        for wanted in stated
        for name in names
        if same_name(name, wanted) or same_name(split_unit(name)[0], wanted)
    }
    return {*first_found.values(), *named}


def _is_units(row: list[str]) -> bool:
    cells = [cell for cell in row[:_WIDEST] if cell]
    has_data = any(
        (_NUMBER.fullmatch(cell) and cell != "1") or _DATE.fullmatch(cell) for cell in cells
    )
    return not has_data and any(kind_of(cell) or _OTHER_UNITS.fullmatch(cell) for cell in cells)


def with_units(names: list[str], units: list[str]) -> list[str]:
    units = [unit.strip("()[]") for unit in units] + [""] * len(names)
    return [
        f"{name} ({unit})" if name and unit.casefold() not in ("", "-", "none") else name
        for name, unit in zip(names, units, strict=False)
    ]


class _Reading(NamedTuple):
    """One way to see a file as a table: with one separator, or as one of its sheets."""

    header: Header
    rows: Iterable[list[str]]  # those after the header
    how: str
    layout: Layout | None = None


def read_table(
    path: str | Path,
    columns: Mapping | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    path, stated = check_file(Path(path)), dict(columns or {})
    suffix, names = path.suffix.lower(), [name for name in stated.values() if name]
    if suffix in {".xls", ".ods", ".numbers"}:
        raise ChlaError(f"{path.name}: save it as .xlsx or CSV first.")
    try:
        if suffix in LAYER_SUFFIXES:
            reading = _layer(path)
        elif suffix in _WORKBOOKS:
            reading = _workbook(path, names, sheet)
        else:
            reading = _text(path, encoding, names)
        layout = reading.layout or recognise(reading.header.names)
        cells = _cells(path.name, reading, layout, may_be_ragged=suffix in _WORKBOOKS)
    except (csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise ChlaError(f"{path.name} is damaged or has an unclosed quote: {error}.") from None
    except UnicodeError:
        raise Unstated(
            f"{path.name} is not {encoding} text. {ENCODING_ADVICE}", "encoding"
        ) from None
    except OSError as error:
        raise ChlaError(f"{path.name} cannot be read: {error.strerror}.") from None
    for header, (source, pattern, result) in layout.derived.items():
        found = cells[source].str.replace(pattern, result, regex=True)
        if (fits := cells[source].str.fullmatch(pattern)).any():
            cells[header] = found.where(fits, "")
    return Table(path.name, cells, stated, layout, reading.how)


def _stripped(rows: Iterable[Sequence[object]]) -> Iterator[list[str]]:
    return (["" if cell is None else str(cell).strip() for cell in row] for row in rows)


def _read(rows: Iterator[list[str]], stated: list[str], how: str) -> _Reading | None:
    head = list(islice(rows, HEAD_ROWS))
    header = find_header(head, stated)
    return _Reading(header, chain(head[header.rows_used :], rows), how) if header else None


def _text(path: Path, stated_encoding: str | None, stated: list[str]) -> _Reading:
    content = path.read_bytes()
    check_limit("rows in a table", content.count(b"\n") - HEAD_ROWS, path.name)
    if encoding := stated_encoding:
        text = content.decode(encoding)
    else:
        text, encoding = guess_bytes(content)
        if not encoding.startswith("utf"):
            doubt = f"{path.name} is not UTF-8. Is its text garbled? {ENCODING_ADVICE}"
            warnings.warn(doubt, stacklevel=2)
    lines = text.replace("\0", "").lstrip("\ufeff").splitlines(keepends=True)
    if reading := _seabass(lines, encoding):
        return reading
    readings: list[_Reading] = []
    for separator, word in _SEPARATORS.items():
        if separator == " ":
            # Any sentence splits at its spaces, so they only count when nothing else gives a table.
            if any(len(each.header.roles) > 1 or each.header.evenness > 0.8 for each in readings):
                break
            lines = list(map(str.strip, lines))
        rows = _stripped(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        if reading := _read(rows, stated, f"{encoding} text split at {word}"):
            readings.append(reading)
    if not readings:
        raise ChlaError(f"{path.name}: found no header row above its data. Add one.")
    return max(readings, key=lambda each: each.header.merit())


def _seabass(lines: list[str], encoding: str) -> _Reading | None:
    """Its header is lines of /key=value, and some of those hold for every row."""
    head = list(takewhile(lambda line: "/end_header" not in line.lower(), lines[:HEAD_ROWS]))
    keys = {key.lower(): value for key, value in _SEABASS_KEY.findall("".join(head))}
    if "fields" not in keys:
        return None
    fields = keys["fields"].split(",")
    shared = {
        names[0]: keys[key]
        for key, names in SEABASS.for_every_row.items()
        if key in keys and not set(names) & set(map(simplify, fields))
    }
    codes = {_trimmed(keys[key]): word for key, word in SEABASS.codes.items() if key in keys}

    def cells(line: str) -> list[str]:
        written = [*shared.values(), *re.split(r"\s*,\s*|\s+", line.strip())]
        return [codes.get(_trimmed(cell), cell) for cell in written] if line.strip() else []

    header = Header([*shared, *with_units(fields, keys.get("units", "").split(","))], len(head) + 1)
    return _Reading(header, map(cells, lines[header.rows_used :]), f"{encoding} text", SEABASS)


def _trimmed(number: str) -> str:
    return re.sub(r"\.0*$", "", number)


def _workbook(path: Path, stated: list[str], wanted: str | None) -> _Reading:
    import openpyxl

    workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), True, data_only=True)
    tables = {}
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size
        if same_name(sheet.title, wanted or sheet.title) and (
            reading := _read(_stripped(sheet.values), stated, f"the sheet {sheet.title!r}")
        ):
            tables[sheet.title] = reading
    if not tables:
        problem = f"has no table on a sheet called {wanted!r}" if wanted else "has no header row"
        raise ChlaError(f"{path.name} {problem}. Its sheets are {workbook.sheetnames}.")

    def fitness(reading: _Reading) -> tuple:
        names, roles = list(filter(None, reading.header.names)), reading.header.roles
        has_values = {"value", "rain", "gain", *stated} & roles
        has_data = bool(has_values and {"date", "year", "band", *stated} & roles)
        return has_data, "longitude" in roles and not has_data, len(names) == len(set(names))

    best = max(map(fitness, tables.values()))
    serving = [title for title, reading in tables.items() if fitness(reading) == best]
    if len(serving) > 1:
        message = f"{path.name}: the sheets {serving} could each serve."
        raise Unstated(f'{message} Name one, as in sheet = "{serving[0]}".', "sheet", serving)
    return tables[serving[0]]


def _layer(path: Path) -> _Reading:
    layer = read_layer(path)
    if not layer.geom_type.dropna().isin(["Point", "MultiPoint"]).all():
        raise ChlaError(f"{path.name} must hold points, not lines or polygons.")
    cells = pd.DataFrame(layer.drop(columns=layer.geometry.name))
    while own := [*candidates("longitude", cells), *candidates("latitude", cells)]:
        cells = cells.drop(columns=own)
    points = layer.geometry.representative_point()
    cells = cells.assign(longitude=points.x, latitude=points.y).astype(object)
    rows = _stripped(cells.where(cells.notna(), None).itertuples(index=False))
    return _Reading(Header(list(cells)), rows, "a point layer")


def _cells(name: str, reading: _Reading, layout: Layout, may_be_ragged: bool) -> pd.DataFrame:
    """Indexed by line. Arrow holds text in a tenth of the memory that Python's strings take."""
    check_limit("columns in a table", len(reading.header.names), name)
    header, seen = [], Counter[str]()
    for position, cell in enumerate(map(layout.renamed, reading.header.names), 1):
        seen[cell] += 1
        header.append(
            f"{cell} #{seen[cell]}" if cell and seen[cell] > 1 else cell or f"column {position}"
        )
    rows = _data_rows(name, reading, may_be_ragged)
    if pattern := layout.not_data:
        matches = re.compile(pattern).fullmatch
        rows = (row for row in rows if sum(map(bool, map(matches, row[1]))) <= len(header) / 2)
    lines: list[int] = []
    batches = []
    while batch := dict(islice(rows, max(200, _CELLS_AT_ONCE // len(header)))):
        lines += batch
        check_limit("rows in a table", len(lines), name)
        check_limit("cells in a table", len(lines) * len(header), name)
        columns = [pa.array(cells, pa.string()) for cells in zip(*batch.values(), strict=True)]
        batches.append(pa.record_batch(columns, header))
    if not lines:
        raise ChlaError(f"{name} has a header but no rows.")
    return pa.Table.from_batches(batches).to_pandas(types_mapper=pd.ArrowDtype).set_axis(lines)


def _data_rows(
    name: str, reading: _Reading, may_be_ragged: bool
) -> Iterator[tuple[int, list[str]]]:
    names, width = reading.header.names, len(reading.header.names)
    known, current = set(filter(None, names)), names
    next_line = reading.header.rows_used + 1
    for row in reading.rows:
        line = next_line
        next_line += 1 if may_be_ragged else 1 + "".join(row).count("\n")
        if len(known.intersection(row)) > max(1, len(known) / 2):
            current = row  # the header again, as when logs are joined, perhaps in another order
            continue
        if current != names:
            by_name = dict(zip(current, row, strict=False))
            row = [by_name.get(header, "") for header in names]
        if not may_be_ragged and any(row[width:]) and sum(map(bool, row)) > width / 2:
            raise ChlaError(
                f"{name}, line {line}: {len(row)} cells under {width} headers. "
                "Quote any cell that holds the separator, such as a decimal comma."
            )
        if _swallows_rows(row, width):
            raise ChlaError(f"{name}, line {line}: a quote is not closed, and hides later rows.")
        if any(row):
            yield line, row[:width] + [""] * (width - len(row))


def _swallows_rows(row: list[str], width: int) -> bool:
    """A note may span lines, but its lines do not have a cell for every column."""
    _, _, later = "".join(row).partition("\n")
    return bool(later) and max(map(later.split("\n")[0].count, ",;\t")) >= width - 1 > 0
