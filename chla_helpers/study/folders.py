"""Which folder of a workspace holds a study's outputs. A marker in each says whose it is."""

import itertools
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from ..core.errors import ChlaError
from ..core.storage import atomic, safe_name, write_bytes

BUILT_IN = Path(__file__).parent / "built_in"
MARKER = ".study"
_OWNER = "owner.json"


class Owner(BaseModel):
    """Where a study file is. Its content does not count, so that it can be edited."""

    absolute: str  # survives a move of the workspace alone
    relative: str  # to the workspace: survives a move or a copy of both together

    @classmethod
    def of(cls, study_file: Path, workspace: Path) -> Self:
        if study_file.parent.resolve() == BUILT_IN.resolve():
            name = f"built-in {study_file.stem}"
            return cls(absolute=name, relative=name)
        relative = study_file
        with suppress(ValueError):  # Windows has no way from one drive to another
            relative = Path(os.path.relpath(study_file, workspace))
        return cls(absolute=study_file.as_posix(), relative=relative.as_posix())

    def is_now(self, study: "Owner", workspace: Path) -> bool:
        if self.relative == study.relative:
            return True
        # A copied workspace belongs to the study file that was copied with it.
        return self.absolute == study.absolute and not (workspace / self.relative).exists()


def claimed_folder(name: str, study_file: Path, workspace: Path) -> Path | None:
    """The folder that is already marked as the study's. Nothing is written."""
    study, first = Owner.of(study_file, workspace), workspace / safe_name(name)
    for folder in [first, *sorted(workspace.glob(f"{first.name}.[0-9]*"))]:
        if (owner := _owner(folder)) and owner.is_now(study, workspace):
            return folder
    return None


def output_folder(name: str, study_file: Path, workspace: Path) -> Path:
    """The study's own folder: `name`, or `name.2` and so on where that is another study's."""
    study, first = Owner.of(study_file, workspace), workspace / safe_name(name)
    if folder := claimed_folder(name, study_file, workspace):
        if _owner(folder) != study:
            with suppress(ChlaError):  # a read-only workspace still opens
                write_bytes(folder / MARKER / _OWNER, study.model_dump_json().encode())
        return folder

    # No study's name has a dot, so a numbered folder is never another study's first choice.
    numbered = (workspace / f"{first.name}.{number}" for number in itertools.count(2))
    folder = first
    while not _claim(folder, study):
        folder = next(numbered)
    if folder != first:
        print(f"{first} holds another study's results, so this study's go to {folder}.")
    return folder


def _owner(folder: Path) -> Owner | None:
    try:
        return Owner.model_validate_json((folder / MARKER / _OWNER).read_bytes())
    except (OSError, ValueError):
        return None


def _claim(folder: Path, study: Owner) -> bool:
    """Mark a folder as the study's, unless it is another's."""
    workspace = folder.parent
    if not (folder / MARKER).exists():
        earlier = _owners_in_notebooks(folder)
        if folder.is_file() or (earlier and not any(o.is_now(study, workspace) for o in earlier)):
            return False
        # Of two renames to one folder only the first succeeds, and Drive has no hard links.
        with suppress(ChlaError), atomic(folder / MARKER) as marker:
            write_bytes(marker / _OWNER, study.model_dump_json().encode())
    if not (folder / MARKER).exists():
        return True  # it is read-only, so nothing in it can be replaced
    owner = _owner(folder)
    return owner is not None and owner.is_now(study, workspace)


def _owners_in_notebooks(folder: Path) -> list[Owner]:
    """The studies that `chla run` was given, as its executed notebooks record them."""
    owners = []
    for path in folder.glob("notebooks/*.ipynb"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            given = json.loads(path.read_bytes())["metadata"]["papermill"]["parameters"]
            reference, workspace = Path(given["STUDY"]), Path(given["WORKSPACE"])
            if reference.is_absolute():
                is_file = reference.suffix.lower() == ".toml"
                study_file = reference if is_file else reference / "study.toml"
                owners.append(Owner.of(study_file.resolve(), workspace))
            elif (built_in := BUILT_IN / f"{given['STUDY']}.toml").is_file():
                owners.append(Owner.of(built_in, workspace))
    return owners
