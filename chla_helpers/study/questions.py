"""Turning what a file leaves open into questions, and the answers into settings."""

import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, TypeVar

import pandas as pd
from pydantic import TypeAdapter

from ..core.errors import ChlaError, Unstated
from ..core.settings import box_in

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
