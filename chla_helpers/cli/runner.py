"""Execute a study's notebooks in one kernel, and make one page of their results.

A notebook's metadata, under "chla", has its `heading` in the report; what it `needs` (the study
must have one section from each list); and whether it is `essential` to those that follow it.
"""

import io
import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbconvert
import nbformat
import pandas as pd
import papermill
import tomlkit
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from .. import __version__
from ..core.errors import ChlaError
from ..core.settings import Settings
from ..core.storage import atomic, digest, write_bytes
from ..field.values import DEEP
from ..imagery.earth_engine.service import find_project
from ..imagery.source import ANNOUNCEMENT
from ..maps.series import DOUBTFUL_WATER, OPEN_WATER
from ..matchups.matching import MATCHED, MATCHED_BY_DATE, WILD
from ..study.inputs import shipped
from ..study.results import IN_A_RUN, data_credits, page_of
from ..study.study import Study

# The user's own answer comes first. Every other notebook is one of the papers' experiments.
OWN_WATER = ["06", "09", "07", "08", "01", "02", "03"]

FIRST = ["01", "02", "03", "06", "09"]  # the user's own answer, before the papers' experiments


def write_report(study: Study, left_out: Mapping[str, str]) -> Path:
    """`left_out` gives the reason by the notebook's name."""
    folder, sections, damaged = study.out.folder, [], []
    for path in sorted(folder.glob("notebooks/[0-9][0-9]_*.ipynb")):
        try:
            sections.append(_section(path, study))
        except (ValueError, LookupError, AttributeError, nbformat.ValidationError):
            damaged.append(path.name)
    own = [section for number in OWN_WATER for section in sections if section["name"][:2] == number]
    saved = [folder / f"tables/{name}.csv" for name in ("03_ledger", "03_matchups", "09_series")]
    tables = filter(Path.is_file, saved)
    entries = [entry for section in sections for entry in section["entries"]]
    # Keys left unset inherit from others, so only the sections without that are spelt out.
    stated = study.settings.model_dump(
        exclude_unset=True, exclude_none=True, exclude={"imagery": {"project"}}
    )
    stated |= study.settings.model_dump(include={"preprocessing", "matching", "training"})
    page = page_of(
        "cli/report.html",
        study,
        sections=sections,
        own=own,
        tables={path.stem[3:]: pd.read_csv(path, low_memory=False) for path in tables},
        entries=entries,
        damaged=damaged,
        left_out=left_out,
        credits=data_credits(study, (entry.get("credit") for entry in entries)),
        study_file=tomlkit.dumps(stated),
        maps=sorted(path.name for path in folder.glob("maps/*.tif")),
        version=__version__,
        fate={"timed": MATCHED, "by_date": MATCHED_BY_DATE, "wild": WILD, "deep": DEEP},
        open_water=OPEN_WATER,
        doubtful_water=DOUBTFUL_WATER,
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
    for before, output in pairwise([nbformat.NotebookNode(), *outputs]):
        if output.output_type == "error":
            yield {"kind": "failure", "caption": output.evalue}
        elif entry := output.get("metadata", {}).get("chla"):
            yield entry | {"shown": before.get("data", {})}


def run_study(study: Study, reference: str, only: Sequence[str] = ()) -> Path:
    """Run the notebooks in order, and give the report. `reference` is what `load_study` takes."""
    notebooks, left_out, failures = {}, {}, []
    for path in _chosen(only):
        notebook = nbformat.read(path, 4)
        if reason := _why_not(notebook.metadata.chla.needs, study.settings):
            print(f"{path.stem} was left out: {reason}.")
            left_out[path.stem] = reason
        else:
            notebooks[path.stem] = notebook
    options = study.settings.imagery
    if options and options.source == "earth-engine" and list(notebooks) != ["01_samples"]:
        find_project(options.project)
    with _kernel() as kernel:
        for name, notebook in notebooks.items():
            print(f"{name} ...", flush=True)
            begun = time.time()
            if failure := _execute(name, notebook, kernel, study, reference):
                failures.append(f"{name}: {' '.join(failure.split())}")
                if notebook.metadata.chla.essential or not kernel.is_alive():
                    break
            print(name, "failed" if failure else f"took {time.time() - begun:.0f} s", flush=True)
            if name.startswith(FIRST[-1]) and not failure:
                print(f"The verdict, maps and status are ready: {write_report(study, left_out)}")
    report = write_report(study, left_out)
    if failures:
        raise ChlaError("\n".join([*failures, f"What did finish is in {report}"]))
    return report


def _chosen(only: Sequence[str]) -> list[Path]:
    """`only` counts the notebooks from 1."""
    notebooks = sorted(shipped("notebooks").glob("*.ipynb"))
    for text in only:
        if not (text.isdecimal() and 1 <= int(text) <= len(notebooks)):
            raise ChlaError(f"There is no notebook {text}; they are 1 to {len(notebooks)}.")
    chosen = [notebooks[number - 1] for number in sorted(set(map(int, only)))] or notebooks
    return sorted(chosen, key=lambda path: path.name[:2] not in FIRST)


def _why_not(needs: list[list[str]], settings: Settings) -> str | None:
    for sections in needs:
        if not any(getattr(settings, section) for section in sections):
            return "the study has no " + " or ".join(f"[{section}]" for section in sections)
    return None


@contextmanager
def _kernel() -> Iterator[KernelManager]:
    """Of this very Python, whatever else is installed, on private sockets if possible."""
    with tempfile.TemporaryDirectory() as sockets:
        private = {"transport": "ipc", "ip": f"{sockets}/kernel"} if os.name == "posix" else {}
        kernel = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **private)
        kernel.client_class = "jupyter_client.asynchronous.AsyncKernelClient"
        kernel.start_kernel(
            env=os.environ | {IN_A_RUN: "1"},
            extra_arguments=["--HistoryManager.enabled=0"],
            stderr=subprocess.DEVNULL,
        )
        try:
            yield kernel
        finally:
            kernel.shutdown_kernel()


class _Announcements(io.StringIO):
    """Passes on what a notebook says before a long job, and drops the rest of its output."""

    def write(self, text: str) -> int:
        for line in text.splitlines():
            if line.startswith(ANNOUNCEMENT):
                print(f"  {line}", flush=True)
        return len(text)


def _execute(
    name: str, notebook: nbformat.NotebookNode, kernel: KernelManager, study: Study, reference: str
) -> str | None:
    """Keep the executed notebook and its HTML, and give the failure, if there was one."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    target, failure = study.out.folder / "notebooks" / f"{name}.ipynb", None
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%reset -f"))
    notebook.metadata.chla.settings = digest(study.settings)
    parameters = {"STUDY": reference, "WORKSPACE": str(study.workspace)}
    parameters["SOURCE"] = study.settings.imagery.source if study.settings.imagery else ""
    with atomic(target) as scratch:
        try:
            papermill.execute_notebook(
                notebook,
                scratch,
                parameters,
                progress_bar=False,
                stdout_file=_Announcements(),
                request_save_on_cell_execute=False,
                store_widget_state=False,
                km=kernel,
            )
        except papermill.PapermillExecutionError as error:
            # Only our own errors, which carry advice, show one line in place of a traceback.
            failure = (
                error.evalue if len(error.traceback) == 1 else f"{error.ename}: {error.evalue}"
            )
        except RuntimeError as error:
            failure = f"its kernel stopped ({error}), perhaps for lack of memory"
    exporter = nbconvert.HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    write_bytes(target.with_suffix(".html"), exporter.from_filename(str(target))[0].encode())
    return failure
