"""A study's folder: whose it is, the settings kept in it, and its figures, tables and maps."""

import itertools
import json
import os
import re
import shutil
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from inspect import ismodule
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Image, display
from pydantic import BaseModel, JsonValue, TypeAdapter

from ..core.errors import ChlaError
from ..core.settings import Section, Settings
from ..core.storage import atomic, safe_name, write_bytes, write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas.io.formats.style import Styler

    from ..models.regressor import Model

BUILT_IN = Path(__file__).parent / "built_in"
MARKER = ".study"
_OWNER = "owner.json"

KEPT_FILE = "kept-settings.json"
Key = tuple[str, ...]  # such as ("bloom_threshold",) or ("matching", "window_hours")

_TABLE_ROWS_SHOWN = 40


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


class KeptSetting(Section):
    key: Key
    value: JsonValue
    in_place_of: JsonValue  # the study file's. Once that is edited, the file counts again

    def __str__(self) -> str:
        return f"{'.'.join(self.key)} = {self.value!r}"


_FILE = TypeAdapter(list[KeptSetting])


def value_of(settings: Settings, key: Key) -> JsonValue:
    value = settings.model_dump(mode="json")[key[0]]
    return value if len(key) == 1 else (value or {}).get(key[1])


def write_kept(
    folder: Path, keys: set[Key], changed: Settings, in_file: Settings
) -> list[KeptSetting]:
    pairs = {key: (value_of(changed, key), value_of(in_file, key)) for key in sorted(keys)}
    kept = [
        KeptSetting(key=key, value=new, in_place_of=old)
        for key, (new, old) in pairs.items()
        if new != old
    ]
    write_bytes(folder / KEPT_FILE, _FILE.dump_json(kept, indent=2))
    return kept


def read_kept(folder: Path | None, in_file: Settings) -> list[KeptSetting]:
    if folder is None or not (path := folder / KEPT_FILE).is_file():
        return []
    try:
        kept = _FILE.validate_json(path.read_bytes())
        return [each for each in kept if each.in_place_of == value_of(in_file, each.key)]
    except (ValueError, LookupError):
        raise ChlaError(f"{path} is damaged. Delete it, and keep the settings again.") from None


def as_changes(kept: list[KeptSetting]) -> dict[str, object]:
    """As `with_settings` takes them."""
    changes: dict = {}
    for each in kept:
        if len(each.key) == 1:
            changes[each.key[0]] = each.value
        else:
            changes.setdefault(each.key[0], {})[each.key[1]] = each.value
    return changes


@dataclass(repr=False)
class Outputs:
    folder: Path
    simulated: bool = False
    frozen_file: Path | None = None

    def _path(self, kind: str, name: str, suffix: str) -> Path:
        return self.folder / kind / (safe_name(name) + suffix)

    def __repr__(self) -> str:
        pages = "".join(f"\n{page}" for page in self.folder.glob("status.html"))
        return f"Figures, tables, maps and models are in {self.folder}{pages}"

    def _require_own(self, simulated: bool, name: str) -> None:
        if simulated != self.simulated:
            raise ChlaError(
                f"{name} was made for another study, from {'simulated' if simulated else 'real'} "
                "data. Run the notebook's cells again from the top."
            )

    def record(self, kind: str, caption: str, **more: object) -> None:
        """Show a caption. The report finds it, with `more`, in the executed notebook."""
        text, entry = textwrap.fill(caption, 100), {"kind": kind, "caption": caption, **more}
        if get_ipython():
            display({"text/plain": text}, raw=True, metadata={"chla": entry})
        else:
            print(text)

    def show(
        self,
        result: "Figure | pd.DataFrame | pd.Series",
        name: str,
        caption: str = "",
        dpi: int = 300,
    ) -> None:
        """Save a figure or a table, and show it over its caption, here and in the report.

        Parameters
        ----------
        result : matplotlib.figure.Figure, pandas.DataFrame or Series
            A figure is saved as PNG and PDF, and a table as CSV and LaTeX.
        name : str
            The file's name, without a suffix.
        caption : str, optional
            Without one, the report leaves the result out. A map's verdict is added to it, and a
            figure's is saved beside it.
        dpi : int
            The resolution of the PNG, and of the pictures inside the PDF.
        """
        from ..plots.style import for_screen, label_of, rendered

        shown: HTML | Image
        if isinstance(result, pd.DataFrame | pd.Series):
            table = self.save(result, name, latex=True)
            html = _for_readers(table.head(_TABLE_ROWS_SHOWN), "html").to_html(table_uuid="")
            if len(table) > _TABLE_ROWS_SHOWN:
                caption += f" These are the first {_TABLE_ROWS_SHOWN} rows; the CSV has all."
            kind, shown = "table", HTML(html)
        else:
            label = label_of(result)
            self._require_own(label.get("simulated", self.simulated), name)
            caption = caption and f"{caption} {label.get('verdict', '')}".strip()
            write_bytes(self._path("figures", name, ".txt"), caption.encode())
            files = rendered(result, ["pdf", "png"], self.simulated, dpi)
            for suffix, content in files.items():
                write_bytes(self._path("figures", name, f".{suffix}"), content)
            small = for_screen(files["png"], dpi)
            kind, shown = "figure", Image(small, width=int(90 * result.get_figwidth()))
        if get_ipython():
            display(shown)
            self.record(kind, caption, file=safe_name(name))

    def save(self, table: pd.DataFrame | pd.Series, name: str, latex: bool = False) -> pd.DataFrame:
        """Save a table as CSV in the tables folder, and also as LaTeX if asked. Gives the table."""
        table = pd.DataFrame(table)
        marked = table.assign(data="simulated data") if self.simulated else table
        path = write_csv(self._path("tables", name, ".csv"), marked)
        if latex:
            text = _for_readers(marked, "latex").to_latex(hrules=True)
            write_bytes(path.with_suffix(".tex"), text.encode())
        return table

    def say(self, sentence: str) -> None:
        """Print a finding, and put it in the report."""
        self.record("finding", sentence)

    def verdict(self, judged: Any) -> None:
        """Print a fitted model's or a validation's verdict. The report's methods use both."""
        if card := getattr(judged, "card_", None):
            stored = json.loads(judged.to_json())
            facts = {key: stored[key] for key in ("kind", "parameters", "tuning")}
            facts |= {"index": stored["predictor"]["features"][0], "id": judged.hash}
            facts["waters"] = len(stored["predictor"]["levels"] or [])
        else:
            facts = {"folds": len(judged.held_out), "held_out": judged.held_out_name}
        said = card or judged
        self.record(
            "verdict", said.verdict, useful=bool(said.useful), credit=said.credit, facts=facts
        )

    def write(self, file_name: str, content: bytes) -> Path:
        """Save a file beside the report."""
        name = Path(file_name)
        return write_bytes(self.folder / (safe_name(name.stem) + name.suffix), content)

    def save_model(self, model: "Model", name: str) -> Path:
        """Save a fitted model in the models folder, but never over the study's frozen one."""
        self._require_own(model.card_.simulated or self.simulated, name)
        path = self._path("models", name, ".json")
        if self.frozen_file and path.resolve() == self.frozen_file.resolve():
            path = self._path("models", f"{name}-new", ".json")
        return model.save(path)

    def keep(self, raster: Path, name: str) -> Path:
        """Copy a map from the cache to the maps folder.

        Parameters
        ----------
        raster : Path
            From `mapper.map` or `mapper.composite`.
        name : str
            The file's name, without a suffix.

        Returns
        -------
        Path
            The copy.
        """
        from ..maps.mapping import earlier_map, write_style

        self._require_own("SIMULATED" in earlier_map(raster), name)
        with atomic(self._path("maps", name, ".tif")) as scratch:
            shutil.copyfile(raster, scratch)
        return write_style(self._path("maps", name, ".tif"))


def start_afresh(names: dict) -> None:
    """If a notebook's form has changed, set aside the results that were made before.

    A later cell then cannot save an earlier result under a new label.

    Parameters
    ----------
    names : dict
        The notebook's `globals()`, in which the form's names are in capitals.
    """
    form = names.setdefault(
        "_form", {name: names[name] for name in names if re.fullmatch("[A-Z][A-Z_]+", name)}
    )
    now = {name: names[name] for name in form}
    if repr(now) != repr(form):
        results = [
            n
            for n in names
            if re.match("[a-z]|X", n) and not (callable(names[n]) or ismodule(names[n]))
        ]
        names |= {"_form": now, "SET_ASIDE": {name: names.pop(name) for name in results}}
        print(
            "The form has changed, so run the cells below in order. SET_ASIDE has what they held."
        )


def _for_readers(table: pd.DataFrame, language: str) -> "Styler":
    from ..evaluation.metrics import LABELS

    table = table.reset_index(drop=not any(table.index.names))
    words = [[LABELS.get(word, word) for word in str(name).split()] for name in table]
    table.columns = [" ".join(header).replace("_", " ") for header in words]
    cells = table.astype(object).map(_cell, na_action="ignore").style.hide()
    return cells.format(escape=language, na_rep="").format_index(escape=language, axis=1)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value).removesuffix(" 00:00:00")
