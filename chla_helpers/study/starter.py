"""A first study file, from samples, an outline or scenes. What they leave open is asked for."""

import os
import re
import zoneinfo
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import jinja2
import pandas as pd
import shapely
import tomlkit
from IPython.display import display
from pydantic import TypeAdapter

from ..core.errors import ChlaError, Unstated, counted
from ..core.runtime import in_colab, upload
from ..core.settings import Imagery, MatchupTable, Preprocessing, Samples, box_in, validated
from ..core.storage import digest, write_bytes
from ..field.outlines import read_layer, read_outline, solar_zone
from ..field.samples import POSITION, SampleRows, open_table, read_rows
from ..field.table_files import LAYER_SUFFIXES, read_table
from ..field.values import KEPT
from ..field.waters import read_waters
from ..imagery.scenes import check_scene
from ..matchups.matching import MATCHED_FATES, band_columns, read_matchup_table
from ..spectra.parameters import is_chlorophyll, kind_of, split_unit
from .inputs import MARGIN_DEGREES, Files

# Takes a question and the command-line option that would answer it.
Ask = Callable[[str, str], str]
Result = TypeVar("Result")

_QUESTIONS = {
    "bad_qualifiers": "Which codes mark a bad value (with commas between; Enter for none)",
    "bands": "All of its bands, in order (with commas between)",
    "crs": "Their coordinate system, such as EPSG:32650",
    "date": "The day of sampling, as 2021-03-17",
    "date_order": "In which order are the dates",
    "decimal": "Which is the decimal mark",
    "depth_unit": "The unit of depth",
    "encoding": "Its encoding, such as cp1252 or big5",
    "file_unit": "The unit, in a usual spelling such as ug/L",
    "glint_corrected": "Was that already done",
    "offset": "The offset in DN, such as -1000 or 0",
    "scale": "The stored value of a reflectance of 1, such as 10000",
    "timezone": "Time zone of the samples, such as Europe/Berlin",
    "times": "When was it taken, as 2021-03-17 or 2021-03-17T10:30Z",
}
_OWN_OPTIONS = {"date", "date_order", "decimal", "select", "timezone"}
_LISTS = {"bad_qualifiers", "bands"}

_OF_TABLES = {"timezone", "parameter", "unit"}
_TOP_LEVEL = {*_OF_TABLES, "area", "waters", "water_names"}
_OF_IMAGERY = {"bands", "offset", "scale", "source", "catalogue"}
FEWEST_BANDS = 3


def as_setting(key: str, answer: str) -> Any:
    """An answer, in the type that the study file gives that key."""
    if key == "area":
        return box_in(answer) or answer
    if key in _LISTS:
        return [part.strip() for part in answer.split(",") if part.strip()]
    try:
        if key == "glint_corrected":
            return TypeAdapter(bool).validate_python(answer)
        if key in ("offset", "scale", "max_depth"):
            return float(answer)
        if key == "position":
            return [float(part) for part in answer.replace(",", " ").split()]
        if key == "date":
            return date.fromisoformat(answer)
        if key == "times":
            time = pd.Timestamp(answer)
            return time.to_pydatetime() if time.tz else time.date()
    except ValueError:
        raise ChlaError(f"{answer!r} is not a valid {key}.") from None
    return answer


def put(section: dict[str, Any], key: str, answer: str) -> None:
    """`key` may name a role, as in "columns.depth"."""
    key, _, inner = key.partition(".")
    if inner:
        section.setdefault(key, {})[inner] = answer
    else:
        section[key] = as_setting(key, answer)


def choose(ask: Ask, question: str, choices: list[str], option: str) -> str:
    """An answer may be a choice's number in the list."""
    numbered: Mapping[str, str] = {}
    if len(choices) > 3 or any(len(choice) > 5 for choice in choices):
        numbered = {str(number): choice for number, choice in enumerate(choices[:200], 1)}
        listing = "".join(f"  {number}. {choice}\n" for number, choice in numbered.items())
        question = f"{listing}{question}"
    elif choices:
        question += f" ({' or '.join(choices)})"
    answer = ask(question, option)
    return answer if answer in choices else numbered.get(answer, answer)


def settle(read: Callable[[], Result], answered: Callable[[str, str], None], ask: Ask) -> Result:
    """Read, asking whatever is left open. An answer that does not work is asked for again."""
    open_question, answer = None, ""
    while True:
        try:
            if open_question:
                answered(open_question.key, answer)
            return read()
        except Unstated as error:
            open_question, problem = error, re.split(r"(?<=\.) (?=[A-Z])", str(error))[0]
        except ChlaError as error:
            if open_question is None:
                raise
            problem = str(error)
        key = open_question.key
        role = key.removeprefix("columns.")
        question = _QUESTIONS.get(key, f"Which is the {role.replace('select', 'parameter')}")
        if role != key and role not in ("value", "date"):
            question += " (Enter for none)"
        option = f"--{key.replace('_', '-')}" if key in _OWN_OPTIONS else f"--answer {key}=…"
        choices = [] if key in _LISTS else open_question.choices

        def with_problem(text: str, option: str, problem: str = problem) -> str:
            return ask(f"{problem}\n{text}", option)

        answer = choose(with_problem, question, choices, option)
        if not answer and role == key and key not in _LISTS:
            raise open_question


def propose(
    target: Path, samples: Path | None, ask: Ask, answers: Mapping[str, Any] | None = None
) -> str:
    """Write a commented study file, asking for what the inputs cannot tell. Gives a summary.

    `answers` may hold the options of `chla init`, with `area` for the outline.
    """
    if target.exists():
        raise ChlaError(f"{target} already exists. Move it away, or give another name.")
    draft = _Draft(ask)
    for key, answer in (answers or {}).items():
        if answer or "." in key or key == "bad_qualifiers":
            draft.answered(key, str(answer))
    if "waters" in draft.top:
        waters = settle(draft.waters, draft.answered, ask)
        draft.summary.append(f"It has {counted(len(waters), 'water')}, such as {min(waters)}.")
    elif isinstance(area := draft.top.get("area"), str) and _lists_waters(Path(area)):
        draft.summary.append("Its shapes make one area. To watch each on its own, use --waters.")
    if samples:
        draft.read_samples(samples)
    elif {"area", "waters"} & set(draft.top):
        draft.without_samples()
    else:
        draft.table["files"] = str(target.with_name("samples.csv"))
        draft.summary.append("Fill in the samples file, the time zone and the area.")
    if "files" in draft.imagery:
        draft.open_a_scene()
    validated(Imagery, draft.imagery, "The answers")
    write_bytes(target, draft.as_toml(target.parent).encode())
    return "\n".join([f"Wrote {target}.", *draft.summary])


class _Draft:
    """The study file's sections, filled in as the inputs are read."""

    def __init__(self, ask: Ask) -> None:
        self.ask, self.section = ask, "samples"
        self.top: dict[str, Any] = {}
        self.table: dict[str, Any] = {}
        self.imagery: dict[str, Any] = {}
        self.summary: list[str] = []

    def answered(self, key: str, answer: str) -> None:
        if key == "scenes":
            self.imagery["files"] = answer
        else:
            section = self.imagery if key in _OF_IMAGERY else self.table
            put(self.top if key in _TOP_LEVEL else section, key, answer)

    def waters(self) -> dict[str, shapely.Geometry]:
        return read_waters(Path(self.top["waters"]), self.top.get("water_names"))

    def outline(self) -> shapely.Geometry:
        if "waters" in self.top:
            return shapely.union_all(list(self.waters().values()))
        return read_outline(self.top["area"])

    def without_samples(self) -> None:
        self.top.setdefault("timezone", solar_zone(self.outline()))
        if (
            "files" not in self.imagery
        ):  # two whole years give a seasonal norm, at a fraction of the archive
            self.top |= {"start": date(date.today().year - 2, 1, 1), "last": date.today()}
        self.summary.append("It has no samples, so its maps use the global model, uncalibrated.")

    def read_samples(self, path: Path) -> None:
        if not path.is_file():
            raise ChlaError(f"There is no file at {path}.")
        self.table = {"files": str(path)} | self.table
        while self.top.get("timezone") not in zoneinfo.available_timezones():
            question = "Time zone of the place, by a city's name, such as Europe/Berlin"
            self.top["timezone"] = self.ask(question, "--timezone")
        if not is_chlorophyll(self.top.get("parameter", "Chl-a")) and "unit" not in self.top:
            self._name_the_parameter(self.top["parameter"])
        rows, understood = settle(self._rows, self._answered_of_samples, self.ask)
        if rows.longitude.isna().all() and self.section == "samples":
            self._ask_for_positions()
            rows, understood = settle(self._rows, self._answered_of_samples, self.ask)
        kept = rows[rows.fate.isin([KEPT, *MATCHED_FATES])]
        self.summary += [understood, *self._extent(kept)]
        left_out = rows.fate.drop(kept.index).value_counts()
        self.summary += [f"Left out: {count:,} × {fate}" for fate, count in left_out.items()]

    def _rows(self) -> SampleRows:
        keys = {key: self.top[key] for key in _OF_TABLES if key in self.top} | self.table
        path, stations = Path(keys["files"]), keys.get("stations")
        if self.section == "samples":
            own = {key: value for key, value in keys.items() if key in Samples.model_fields}
            table = open_table(path, validated(Samples, own, "The answers"))
            if len(band_columns(table)) < FEWEST_BANDS:
                return read_rows(path, stations, validated(Samples, keys, "The answers"))
            self.section = "matchup_table"
            self.summary.append("It has band columns, so it is taken as ready-made matchups.")
        form = validated(MatchupTable, keys, "The answers")
        return read_matchup_table(
            [path], form, Preprocessing(), stations=Path(stations) if stations else None
        )

    def _answered_of_samples(self, key: str, answer: str) -> None:
        self.answered(key, answer)
        if key in ("columns.value", "select") and "parameter" not in self.top:
            if key == "columns.value":  # the answer may be the header without its unit
                sheet, encoding = self.table.get("sheet"), self.table.get("encoding")
                answer = read_table(self.table["files"], {}, sheet, encoding).named(answer)
            if not is_chlorophyll(answer):
                self._name_the_parameter(answer)

    def _name_the_parameter(self, name: str) -> None:
        name, unit = split_unit(name)
        unit = self.top.get("unit") or unit or self.ask(f"The unit of {name!r}", "--unit")
        if kind_of(unit) == "concentration" and "parameter" not in self.top:
            question = f"What is {name!r} (Enter for Chl-a)"
            name = self.ask(question, "--parameter") or "Chl-a"
        if not is_chlorophyll(name):
            self.top |= {"parameter": name, "unit": unit}
        elif kind_of(unit):
            self.table.setdefault("file_unit", unit)

    def _ask_for_positions(self) -> None:
        answer = self.ask(
            "The samples have no positions. Give the file that lists them, or the longitude and "
            "latitude of the one site (Enter to add them later)",
            "--stations, or --answer position=9.4,47.6",
        )
        if Path(answer).is_file():
            self.table["stations"] = answer
        elif answer:
            self.answered("position", answer)

    def _extent(self, kept: pd.DataFrame) -> list[str]:
        if kept.empty:
            return ["Check: no row can be used yet. The reasons follow."]
        self.top |= {"start": kept.date.min().date(), "last": kept.date.max().date()}
        stations = counted(kept.station.nunique(), "station")
        lines = [
            f"It has {counted(len(kept), 'sample')} at {stations}, "
            f"from {self.top['start']} to {self.top['last']}."
        ]
        low, high = kept[POSITION].min(), kept[POSITION].max()
        if low.isna().any():
            return [
                *lines,
                "Check: no sample has a position. Add stations or position to the file.",
            ]
        lines.append(
            f"Positions: longitude {low.longitude:.3f} to {high.longitude:.3f}, "
            f"latitude {low.latitude:.3f} to {high.latitude:.3f}."
        )
        if "waters" in self.top:
            return lines + _doubts(kept, self.outline())
        box = [round(edge, 3) for edge in (*low - MARGIN_DEGREES, *high + MARGIN_DEGREES)]
        if (
            "files" not in self.imagery
        ):  # a box that reaches beyond local scenes would count as unseen water
            self.top.setdefault("area", box)
        return lines + _doubts(kept, read_outline(self.top.get("area", box)))

    def open_a_scene(self) -> None:
        pattern = self.imagery["files"]
        try:
            first, *others = Files(Path("study.toml"), Path(), simulated=False).scenes(pattern)
        except ChlaError:
            self.summary.append(f"Check: no scene matches {pattern!r} yet.")
            return

        def answered(key: str, answer: str) -> None:
            setting = as_setting(key, answer)
            self.imagery[key] = {first.name: setting} if key == "times" else setting

        def check() -> str:
            return check_scene(first, validated(Imagery, self.imagery, "The answers"))

        found = settle(check, answered, self.ask)
        self.summary.append(f"It has {counted(1 + len(others), 'scene')}. {first.name}: {found}.")

    def as_toml(self, folder: Path) -> str:
        """Its paths are relative to the folder that it will be in."""
        source = self.table.get("files") or self.top.get("waters") or self.top["area"]
        title = Path(source).stem if isinstance(source, str) else "My water"
        paths = [
            (self.top, "area"),
            (self.top, "waters"),
            (self.table, "files"),
            (self.table, "stations"),
        ]
        for section, key in [*paths, (self.imagery, "files")]:
            if isinstance(section.get(key), str):
                section[key] = Path(os.path.relpath(section[key], folder)).as_posix()
        loader = jinja2.PackageLoader("chla_helpers", "study")
        templates = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
        templates.filters["toml"] = _toml
        return templates.get_template("template.toml").render(
            self.top, title=title, section=self.section, table=self.table, imagery=self.imagery
        )


def _toml(value: object) -> str:
    if not isinstance(value, dict):
        return tomlkit.item(value).as_string()
    inline = tomlkit.inline_table()
    inline.update(value)
    return inline.as_string()


def _doubts(kept: pd.DataFrame, area: shapely.Geometry) -> list[str]:
    """Positions that are missing, far from the rest, or away from the outline."""
    places, placed = kept[POSITION], kept.longitude.notna()
    near = shapely.dwithin(area, shapely.points(places.to_numpy()), MARGIN_DEGREES)
    doubts = {
        "have no position": ~placed,
        "are over 200 km from the rest": (places - places.median()).abs().max(axis=1) > 2,
        "lie away from the outline (are longitude and latitude swapped?)": placed & ~near,
    }
    return [
        f"Check: {which.sum():,} samples {words}, such as line {kept.line[which].iloc[0]} "
        f"({kept.station[which].iloc[0]})."
        for words, which in doubts.items()
        if which.any()
    ]


def _lists_waters(path: Path) -> bool:
    with suppress(ChlaError):
        return len(read_waters(path)) > 1
    return False


def _is_outline(path: Path) -> bool:
    return (
        path.suffix.lower() in LAYER_SUFFIXES
        and read_layer(path).geom_type.str.contains("Polygon").any()
    )


def new_study(how: str, folder: Path) -> Path:
    """`how` is a box, "draw" or "upload". Gives the study file."""
    if how == "draw":
        from ..plots.interactive import drawing_map

        display(drawing_map(lambda shape: f"Set STUDY to {_from_shape(shape, folder)}"))
        raise ChlaError("Draw around your water. The map then says what to set STUDY to.")
    if box := box_in(how):
        return _from_shape(shapely.box(*box), folder)
    if not in_colab():
        raise ChlaError("Uploads are for Colab. Here, make a study file with `chla init`.")
    return _from_upload(folder)


def _from_shape(shape: shapely.Geometry, folder: Path) -> Path:
    """The same shape gives the same study, with any edits that it has had."""
    target = folder / f"water-{digest(shape.wkb_hex)[:6]}.toml"
    if not target.exists():
        outline = write_bytes(target.with_suffix(".geojson"), shapely.to_geojson(shape).encode())
        propose(target, None, lambda *_: "", {"area": outline})
    return target


def _from_upload(folder: Path) -> Path:
    """Give the study file among the uploaded files, or propose one."""
    print(
        "Choose an outline or a list of waters, samples, or both; or a study file and its inputs."
    )
    paths = [write_bytes(folder / Path(name).name, content) for name, content in upload().items()]
    if not paths:
        raise ChlaError("Nothing was uploaded. Run the cell again, and choose a file.")
    if studies := [path for path in paths if path.suffix.lower() == ".toml"]:
        target = studies[0]
    else:

        def ask(question: str, option: str) -> str:
            answer = input(f"{question}? ").strip()
            is_a_file = answer in [path.name for path in paths]
            return str(folder / answer) if is_a_file else answer

        def one_of(found: list[Path], role: str) -> Path | None:
            if len(found) < 2:
                return next(iter(found), None)
            return Path(ask(f"Which of {[path.name for path in found]} is the {role}", ""))

        def is_waters(path: Path) -> bool:
            question = f"Is {path.name} a list of separate waters, each to watch alone (yes or no)"
            return _lists_waters(path) and ask(question, "").lower().startswith("y")

        waters = next(filter(is_waters, paths), None)
        outlines = [path for path in paths if path != waters and _is_outline(path)]
        tables = [path for path in paths if path not in (waters, *outlines)]
        samples, outline = one_of(tables, "table of samples"), one_of(outlines, "whole water body")
        target = (samples or waters or outlines[0]).with_suffix(".toml")
        if not target.exists():  # a second upload brings new samples, and keeps the user's edits
            print(propose(target, samples, ask, {"area": outline, "waters": waters}))
    print(f"In the next notebooks, set STUDY to {target}")
    return target
