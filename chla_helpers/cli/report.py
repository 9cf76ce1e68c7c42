"""One HTML page from a study's executed notebooks: their findings, figures and tables."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import nbformat
import tomlkit

from .. import __version__
from ..core.storage import digest, write_bytes
from ..study.pages import data_credits, render
from ..study.study import Study


def write_report(study: Study, left_out: Mapping[str, str]) -> Path:
    """`left_out` gives the reason by the notebook's name."""
    folder, sections, damaged = study.out.folder, [], []
    for path in sorted(folder.glob("notebooks/[0-9][0-9]_*.ipynb")):
        try:
            sections.append(_section(path, study))
        except (ValueError, LookupError, AttributeError, nbformat.ValidationError):
            damaged.append(path.name)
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
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if output.output_type == "error":
            yield {"kind": "failure", "caption": output.evalue}
        elif entry := output.get("metadata", {}).get("chla"):
            yield entry
        elif entry := output.get("metadata", {}).get("image/png", {}).get("chla"):
            yield entry | {"png": output.data["image/png"]}
