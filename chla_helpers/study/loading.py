"""Finding and reading a study file."""

import os
import tomllib
from dataclasses import replace
from pathlib import Path

from ..core import colab
from ..core.errors import ChlaError, check_limit
from ..core.settings import Settings, box_in, validated
from .folders import BUILT_IN, claimed_folder
from .kept import FILE_NAME, as_changes, read_kept
from .study import Study, StudyFile

QUICK_BUDGET = {"epochs": 20, "pop_size": 20, "steps": 200, "runs": 3, "repeats": 10}


def built_in_studies() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def read_settings(path: Path) -> Settings:
    check_limit("bytes in a table or model file", path.stat().st_size, path.name)
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ChlaError(
            f"{path.name} is not valid TOML in UTF-8: {error}. Text needs quotes, dates look like "
            "2021-03-17, and paths need forward slashes."
        ) from None
    if isinstance(values.get("format"), int) and values["format"] > 1:
        raise ChlaError(f"{path.name} was written for a newer release. Upgrade chla_helpers.")
    return validated(StudyFile, values, path.name)


def load_study(
    study: str | Path = "demo",
    workspace: str | Path | None = None,
    project: str | None = None,
    source: str | None = None,
) -> Study:
    """Open a study. Its samples, imagery and models are read or made when first used.

    Parameters
    ----------
    study : str or Path
        A built-in study's name, a study file, or a folder with a study.toml. A new study comes
        from a box such as "9.3, 47.5, 9.6, 47.7" (west, south, east, north), from "draw" in a
        notebook, or from "upload" in Colab.
    workspace : str or Path, optional
        Where results go. By default CHLA_WORKSPACE, or else ./workspace.
    project : str, optional
        The Earth Engine project. It overrides the study file's.
    source : {"earth-engine", "stac"}, optional
        Where the scenes come from. It overrides the study file's.

    Returns
    -------
    Study

    Examples
    --------
    >>> study = ch.load_study("demo", workspace="workspace")
    >>> study.settings.label
    'Chl-a (µg/L)'
    """
    workspace = Path(workspace or os.environ.get("CHLA_WORKSPACE") or "workspace").expanduser()
    colab.mount_drive_for(study, workspace)
    if study in ("upload", "draw") or box_in(str(study)):
        from .upload import new_study

        study = new_study(str(study), workspace / "uploads")
    built_in = study in built_in_studies()
    path = BUILT_IN / f"{study}.toml" if built_in else Path(study).expanduser().resolve()
    path = path / "study.toml" if path.is_dir() else path
    if not path.is_file():
        raise ChlaError(
            f"There is no study file at {path}. The built-in studies are {built_in_studies()}."
        )
    if path.suffix.lower() != ".toml":
        raise ChlaError(f"{path.name} is not a study file. Make one from samples with `chla init`.")
    name = path.parent.name if path.stem == "study" else path.stem
    settings, workspace = read_settings(path), workspace.resolve()
    folder = claimed_folder(name, path, workspace)
    loaded = Study(name, settings, path, workspace, settings, read_kept(folder, settings))
    try:
        loaded = loaded.with_settings(**as_changes(loaded.kept)) if loaded.kept else loaded
    except ChlaError as error:
        raise ChlaError(f"{error} They were kept in {folder}/{FILE_NAME}: delete it.") from None
    if loaded.settings.imagery:
        loaded = loaded.with_settings(
            imagery={"project": project or None, "source": source or None}
        )
    if os.environ.get("CHLA_QUICK"):
        loaded = loaded.with_settings(training=QUICK_BUDGET)
    return replace(loaded, changed_keys=frozenset())
