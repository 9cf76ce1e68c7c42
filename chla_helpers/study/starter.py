"""A first study file, from samples, an outline or scenes. What they leave open is asked for."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, get_args
from zoneinfo import available_timezones

import jinja2
import numpy as np
import pandas as pd
import shapely
import tomlkit

from ..core.errors import ChlaError, Unstated, counted
from ..core.settings import Imagery, MatchupTable, Preprocessing, Role, Samples, box_in, validated
from ..core.storage import write_bytes
from ..field.outlines import read_outline, zone_at
from ..field.questions import asking_once, with_answers
from ..field.samples import POSITION, SampleRows, open_table, read_rows
from ..field.values import KEPT
from ..field.waters import read_waters
from ..imagery.scenes import check_scene
from ..matchups.matching import MATCHED_FATES
from ..matchups.ready_made import band_columns, read_matchup_table
from ..spectra.parameters import is_chlorophyll, kind_of, split_unit
from .inputs import MARGIN_DEGREES, Files

# Takes a question, and what to say if nobody is there to answer it.
Ask = Callable[[str, str], str]
Keys = dict[str, Any]

_OF_TABLES = {"timezone", "parameter", "unit"}
_TOP_LEVEL = {*_OF_TABLES, "title", "waters", "water_names"}
_OF_IMAGERY = ["bands", "offset", "scale", "source", "catalogue"]
_NOT_OF_TABLES = {*_TOP_LEVEL, *_OF_IMAGERY, "area", "scenes", "times", "place"} - _OF_TABLES
FEWEST_BANDS = 3


def propose(
    target: Path, samples: Path | None, ask: Ask, answers: Mapping[str, Any] | None = None
) -> str:
    """Write a commented study file, asking for what the inputs cannot tell. Gives a summary.

    `answers` may hold the options of `chla init`, with `area` for the outline.
    """
    if target.exists():
        raise ChlaError(f"{target} already exists. Move it away, or give another name.")
    given = {key: str(answer) for key, answer in (answers or {}).items() if answer is not None}
    questions: list[Unstated] = []
    while True:
        try:
            return _write(target, samples, with_answers({}, given))
        except Unstated as error:
            questions, problem = error.questions, ""
        except ChlaError as error:
            if not questions:
                raise
            problem = f"{error}\n"  # an answer did not work, so it is asked for again
        options = " ".join(f'--answer "{q.key}={next(iter(q.choices), "…")}"' for q in questions)
        unanswered = f"{problem}{Unstated.of(questions)}\nAnswer with options such as: {options}"
        # An answer can change the later questions, so a person gets them one by one.
        first = questions[0]
        numbered = {str(number): text for number, text in enumerate(first.choices[:200], 1)}
        listing = "".join(f"  {number}. {text}\n" for number, text in numbered.items())
        answer = ask(f"{problem}{first}\n{listing * (len(numbered) > 1)}{first.key}", unanswered)
        given[first.key] = answer if answer in first.choices else numbered.get(answer, answer)


def _write(target: Path, samples: Path | None, keys: Keys) -> str:
    study: Keys = {key: keys[key] for key in _TOP_LEVEL if key in keys}
    summary, questions = [f"Wrote {target}."], []
    for part in (partial(_place_and_samples, samples), _scenes):
        try:
            found, said = asking_once(part, keys)
            study, summary = study | found, summary + said
        except Unstated as error:
            questions += error.questions
    if questions:
        raise Unstated.of(questions)
    write_bytes(target, _as_toml(study, target).encode())
    return "\n".join(summary)


def lists_waters(path: Path) -> bool:
    with suppress(ChlaError):
        return len(read_waters(path)) > 1
    return False


def _place_and_samples(path: Path | None, keys: Keys) -> tuple[Keys, list[str]]:
    """What to add to the study, and to its summary."""
    found: Keys = {}
    said, outline = [], None
    if "waters" in keys:
        waters = read_waters(Path(keys["waters"]), keys.get("water_names"))
        outline = shapely.union_all(list(waters.values()))
        said.append(f"It has {counted(len(waters), 'water')}, such as {min(waters)}.")
    elif area := keys.get("area"):
        found["area"] = box_in(area) or area
        outline = read_outline(found["area"])
        if lists_waters(Path(area)):
            said.append("Its shapes make one area. To watch each on its own, use --waters.")
    if (zone := keys.get("timezone", "UTC")) not in available_timezones():
        problem = f"{zone!r} is not a time zone's name, which is a region and a city."
        raise Unstated(
            problem, "timezone", [zone_at(outline) if outline else "America/Buenos_Aires"]
        )
    if path:
        more, lines = _samples(path, keys, outline)
        return found | more, said + lines
    if not outline:
        return found, ["Fill in the samples file, the time zone and the area."]
    if "scenes" not in keys:  # two whole years give a seasonal norm
        found |= {"start": date(date.today().year - 2, 1, 1), "last": date.today()}
    found["timezone"] = keys.get("timezone") or zone_at(outline)
    return found, [*said, "It has no samples, so its maps use the global model, uncalibrated."]


def _samples(path: Path, keys: Keys, outline: shapely.Geometry | None) -> tuple[Keys, list[str]]:
    found, (rows, understood, _) = _read(path, keys)
    kept = rows[rows.fate.isin([KEPT, *MATCHED_FATES])]
    places, questions = shapely.multipoints(kept[POSITION].dropna().to_numpy()), []
    if not (places or kept.empty or "place" in keys or found["section"] == "matchup_table"):
        advice = "Give the file that lists them, or the one site's longitude and latitude."
        questions.append(Unstated(f"The samples have no positions. {advice}", "place"))
    if "timezone" not in keys:
        if where := outline or places:  # the zone can move a sample's date, so all is read again
            found, said = _samples(path, keys | {"timezone": zone_at(where)}, outline)
            return found, [*said, "That zone comes from the position; --timezone gives another."]
        questions.append(Unstated("Give the samples' time zone.", "timezone", ["Europe/Berlin"]))
    if questions:
        raise Unstated.of(questions)
    said = [understood]
    if found["section"] == "matchup_table":
        said.append("It has band columns, so it is taken as ready-made matchups.")
    if len(kept):
        first, last = found["start"], found["last"] = kept.date.dt.date.agg(["min", "max"])
        counts = f"{counted(len(kept), 'sample')} at {counted(kept.station.nunique(), 'station')}"
        said.append(f"It has {counts}, from {first} to {last}.")
    if places:
        said.append(f"Positions: west, south, east and north are {places.bounds}.")
        # A box that reaches beyond local scenes would count as unseen water.
        if not (outline or "scenes" in keys):
            found["area"] = np.round(places.envelope.buffer(MARGIN_DEGREES).bounds, 3).tolist()
    left_out = rows.fate.drop(kept.index).value_counts()
    said += [f"Left out: {count:,} × {fate}" for fate, count in left_out.items()]
    return found, said + _doubts(kept, outline or places.envelope)


def _read(path: Path, keys: Keys) -> tuple[Keys, SampleRows]:
    """The keys that make a study read the file in this way, and its rows."""
    table = {key: keys[key] for key in keys if key not in _NOT_OF_TABLES} | {"files": str(path)}
    if place := keys.get("place"):
        table = with_answers(table, {"stations" if Path(place).is_file() else "position": place})
    form = validated(MatchupTable, table, "The answers")
    cells, value = open_table(path, form), form.columns.get("value")
    measured = _measured(cells.named(value) if value else "".join(form.select[:1]), keys)
    form = form.model_copy(update=measured)
    stations = Path(form.stations) if form.stations else None
    if len(band_columns(cells)) >= FEWEST_BANDS:
        section = "matchup_table"
        read = read_matchup_table([path], stations, None, Preprocessing(), None, form)
    else:
        validated(Samples, table, "The answers")
        section, read = "samples", read_rows(path, stations, form)
    # A saved study must not rest on a later release's guess.
    roles = {
        role: names[0]
        for role, names in read.roles.items()
        if len(names) == 1 and role in get_args(Role)
    }
    written = form.model_dump(exclude_unset=True, exclude=_OF_TABLES)
    written |= {"files": str(path), "columns": roles | form.columns}
    return measured | {"table": written, "section": section, "timezone": form.timezone}, read


def _measured(chosen: str, keys: Keys) -> dict[str, str]:
    """The parameter and unit, where a chosen column or name shows that it is not Chl-a."""
    name, unit = split_unit(keys.get("parameter") or chosen or "Chl-a")
    unit = keys.get("unit") or unit
    if is_chlorophyll(name):
        return {}
    if "parameter" not in keys and kind_of(unit or "µg/L") == "concentration":
        raise Unstated(f"What is {name!r}, if not Chl-a?", "parameter", ["Chl-a", name])
    if not unit:
        raise Unstated(f"Give the unit of {name!r}.", "unit", ["NTU"])
    return {"parameter": name, "unit": unit}


def _scenes(keys: Keys) -> tuple[Keys, list[str]]:
    stated = {key: keys[key] for key in _OF_IMAGERY if key in keys}
    imagery = validated(Imagery, stated, "The answers").model_dump(exclude_unset=True)
    if not (pattern := keys.get("scenes")):
        return {"imagery": imagery}, []
    found: Keys = {"imagery": {"files": pattern} | imagery}
    try:
        first, *others = Files(Path("study.toml"), Path(), simulated=False).scenes(pattern)
    except ChlaError:
        return found, [f"Check: no scene matches {pattern!r} yet."]
    if "times" in keys:
        time = pd.to_datetime(keys["times"], errors="coerce")
        found["imagery"]["times"] = {first.name: time.to_pydatetime() if time.tz else time.date()}
    words, bands = check_scene(first, validated(Imagery, found["imagery"], "The answers"))
    said = [f"It has {counted(1 + len(others), 'scene')}. {first.name}: {words}."]
    if "B11" not in bands:
        found["without_swir"] = True
        said.append("Check: with no B11, glint stays in, and the land must already be masked.")
    return found, said


def _as_toml(study: Keys, target: Path) -> str:
    """Its paths are relative to the folder that it will be in."""
    table, imagery = study.get("table", {}), study["imagery"]
    source = table.get("files") or study.get("waters") or study.get("area")
    title = Path(source).stem if isinstance(source, str) else "My water"
    for section in (study, table, imagery):
        for key in {"area", "waters", "files", "stations"} & set(section):
            if isinstance(section[key], str):
                section[key] = Path(os.path.relpath(section[key], target.parent)).as_posix()
    loader = jinja2.PackageLoader("chla_helpers", "study")
    templates = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    templates.filters["toml"] = _toml
    return templates.get_template("template.toml").render(
        {"section": "samples", "title": title} | study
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
