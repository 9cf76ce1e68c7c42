"""One HTML page from a study's executed notebooks: their findings, figures and tables."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
import tomlkit

from .. import __version__
from ..core.storage import digest, write_bytes
from ..study.pages import data_credits, render
from ..study.study import Study

# The user's own answer comes first. Every other notebook is one of the papers' experiments.
OWN_WATER = ["06", "09", "07", "08", "01", "02", "03"]


def write_report(study: Study, left_out: Mapping[str, str]) -> Path:
    """`left_out` gives the reason by the notebook's name."""
    folder, sections, damaged = study.out.folder, [], []
    for path in sorted(folder.glob("notebooks/[0-9][0-9]_*.ipynb")):
        try:
            sections.append(_section(path, study))
        except (ValueError, LookupError, AttributeError, nbformat.ValidationError):
            damaged.append(path.name)
    own = [section for number in OWN_WATER for section in sections if section["name"][:2] == number]
    ledger = folder / "tables/03_ledger.csv"
    entries = [entry for section in sections for entry in section["entries"]]
    # Keys left unset inherit from others, so only the sections without that are spelt out.
    stated = study.settings.model_dump(
        exclude_unset=True, exclude_none=True, exclude={"imagery": {"project"}}
    )
    stated |= study.settings.model_dump(include={"preprocessing", "matching", "training"})
    page = render(
        "cli/report.html",
        study,
        sections=sections,
        own=own,
        ledger=pd.read_csv(ledger, low_memory=False)
        if ledger.is_file()
        else pd.DataFrame({"fate": [], "censored": []}),
        entries=entries,
        damaged=damaged,
        left_out=left_out,
        credits=data_credits(study, (entry.get("credit") for entry in entries)),
        study_file=tomlkit.dumps(stated),
        maps=sorted(path.name for path in folder.glob("maps/*.tif")),
        version=__version__,
    )
    return write_bytes(folder / "report.html", page.encode())


def _section(path: Path, study: Study) -> dict[str, Any]:
    notebook = nbformat.read(path, 4)
    run = notebook.metadata.papermill
    return {
        "name": path.stem,
        "heading": notebook.metadata.chla.heading,
        "date": run.start_time[:10],
        "is_current": notebook.metadata.chla.get("settings") == digest(study.settings),
        "failed": bool(run.get("exception")),
        "entries": list(_entries(notebook)),
    }


def _entries(notebook: nbformat.NotebookNode) -> Iterator[dict[str, Any]]:
    """A figure or a table is the output just before its caption."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    for before, output in pairwise([{}, *outputs]):
        if output.output_type == "error":
            yield {"kind": "failure", "caption": output.evalue}
        elif entry := output.get("metadata", {}).get("chla"):
            yield entry | {"shown": before.get("data", {})}
