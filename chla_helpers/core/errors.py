"""The one error that users are meant to see, the limits on input, and help with wording."""

from collections.abc import Sequence
from pathlib import Path

LIMITS = {
    "bytes in a table or model file": 200_000_000,
    "rows in a table": 1_000_000,
    "columns in a table": 20_000,
    "cells in a table": 30_000_000,
    "pixels in a scene or map": 1_000_000_000,
    "pixels in the --area of chla map": 50_000_000,
    "waters in a study": 5_000,
    "matchups in one fit": 100_000,
    "evaluations in one search (epochs × population)": 5_000_000,
    "weights in one population": 50_000_000,
    "networks in one comparison or sweep": 20_000,
}


class ChlaError(ValueError):
    """A problem with the inputs or the set-up. The message says what to do about it."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this instead of a stack that would bury the advice.
        return [f"{type(self).__name__}: {self}"]


class Unstated(ChlaError):
    """A file leaves something open, and the setting called `key` would settle it.

    `choices` are answers as a user would type them, and `advice` is what a study file would say.
    A message of several has each in `questions`.
    """

    def __init__(
        self, cause: str, key: str = "", choices: Sequence[str] = (), advice: str = ""
    ) -> None:
        super().__init__(f"{cause} {advice}".strip())
        self.cause = cause
        self.key, self.choices, self.questions = key, list(choices), [self]

    @classmethod
    def of(cls, questions: Sequence["Unstated"]) -> "Unstated":
        together = cls("\n".join(map(str, questions)), questions[0].key, questions[0].choices)
        together.questions = list(questions)
        return together


def check_limit(what: str, amount: int, source: object = "The request") -> None:
    if amount > LIMITS[what]:
        raise ChlaError(
            f"{source} is too large: the limit on {what} is {LIMITS[what]:,}, "
            f"and it needs {amount:,} or more. Split it or reduce it."
        )


def check_file(path: Path) -> Path:
    if not path.is_file():
        raise ChlaError(f"There is no file at {path}.")
    check_limit("bytes in a table or model file", path.stat().st_size, path.name)
    return path


def listed(names: Sequence[str], last_joint: str = "and") -> str:
    """Such as "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} {last_joint} {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rounded(value: float, figures: int = 2) -> str:
    """With no exponent."""
    return f"{float(f'{value:.{figures}g}'):,.10g}"
