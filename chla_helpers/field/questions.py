"""Find every question that a file leaves open, so that one message can ask them all."""

from collections.abc import Callable, Mapping
from typing import Any

from ..core.errors import ChlaError, Unstated

LISTS = {"bad_qualifiers", "bands", "position", "select"}


def with_answers(keys: Mapping[str, Any], answers: Mapping[str, str]) -> dict[str, Any]:
    """Settings, with answers as they were typed. A key may be inside another: "columns.depth"."""
    keys = dict(keys)
    for key, answer in answers.items():
        section, _, inner = key.partition(".")
        if inner:
            keys[section] = keys.get(section, {}) | {inner: answer}
        elif key in LISTS:
            parts = answer.split(";" if key == "select" else ",")
            keys[key] = [part.strip() for part in parts if part.strip()]
        else:
            keys[key] = answer
    return keys


def asking_once[Result](
    read: Callable[[dict[str, Any]], Result], keys: Mapping[str, Any]
) -> Result:
    """Read on past each question, with its first choice for an answer, to find the others."""
    asked: dict[str, Unstated] = {}
    while True:
        assumed = {key: question.choices[0] for key, question in asked.items() if question.choices}
        try:
            result = read(with_answers(keys, assumed))
        except Unstated as error:
            new = {each.key: each for each in error.questions if each.key not in asked}
            asked |= new
            if new:
                continue
        except ChlaError:
            if not asked:
                raise
        if asked:
            raise Unstated.of(list(asked.values()))
        return result
