"""The imagery notebooks under nbval, with the demo's scenes served by the stand-in.

Their checked cells hold the local path's output, so passing means that both paths print the same.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import ee
import nbformat
import pandas as pd
import pytest
import tomlkit
from colab_stand_in import in_colab
from IPython.core.inputtransformer2 import TransformerManager
from loopback import Server, sign_in
from served import demo_granules, hong_kong_granules

import chla_helpers as ch

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
AGREES = "Same as the package: True\n"


def _must_agree(cell, path):
    """The cells that only Earth Engine runs, and the checks of imagery and matchups."""
    if "earth-engine" in cell.metadata.get("tags", []):
        return True
    printed = [output.get("text") for output in cell.get("outputs", [])]
    return path.name[:2] in ("02", "03") and printed == [AGREES]


def run_notebooks(numbers, study_file, workspace, server):
    folder = study_file.parent
    form = f"STUDY, WORKSPACE = {str(study_file)!r}, {str(workspace)!r}\n"
    form += "INTERACTIVE_MAP, DPI = True, 50"
    for path in (next(NOTEBOOKS.glob(f"{number:02}_*.ipynb")) for number in numbers):
        notebook = nbformat.read(path, 4)
        (cell,) = [c for c in notebook.cells if "parameters" in c.metadata.get("tags", [])]
        cell.source += f"\n{form}\nimport loopback\nloopback.sign_in({server.url!r})"
        for cell in notebook.cells:
            if _must_agree(cell, path):
                cell.metadata.tags = ["nbval-check-output"]
                cell.outputs = [nbformat.v4.new_output("stream", text=AGREES)]
            elif study_file.stem != "remote":
                cell.metadata.pop("tags", None)  # the stored output is the demo's
        nbformat.write(notebook, folder / path.name)
    (folder / "ignore.cfg").write_text("regex: ».*\\n\nreplace: \n", "utf-8")
    nbval = ["--nbval-lax", "--nbval-current-env", "--nbval-sanitize-with=ignore.cfg"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", *nbval, folder],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-4000:]


@pytest.mark.long
def test_the_imagery_notebooks_run_against_the_stand_in(demo, tmp_path):
    settings = tomlkit.parse(demo.path.read_text("utf-8"))
    settings["imagery"] = {"source": "earth-engine", "pixel_size": 40}
    (tmp_path / "remote.toml").write_text(tomlkit.dumps(settings), "utf-8")
    with Server(demo_granules(demo)) as server:
        run_notebooks([2, 3, 7, 8], tmp_path / "remote.toml", demo.workspace, server)
    assert {"table:computeFeatures", "image:computePixels", "maps"} <= set(server.requests)
    assert list(demo.workspace.glob("remote/maps/Inlet_2023-03-19.tif"))


@pytest.mark.long
def test_hong_kong_runs_to_the_end_on_a_restricted_project(data, tmp_path):
    paper = ch.load_study("hong-kong", tmp_path / "unrestricted")
    settings = tomlkit.parse(paper.path.read_text("utf-8"))
    settings["imagery"]["pixel_size"] = 400
    settings["training"] = {"epochs": 3, "pop_size": 20, "steps": 50, "runs": 2}
    del settings["sightings"]  # it would be downloaded
    (tmp_path / "hong-kong.toml").write_text(tomlkit.dumps(settings), "utf-8")
    busiest = paper.samples().query("date > '2018'").date.value_counts().index[:10]
    events = pd.to_datetime([*paper.settings.storm.dates, *paper.settings.bloom.dates])
    granules = hong_kong_granules(busiest.union(events))

    with Server(granules) as server:
        sign_in(server.url)
        expected = paper.with_settings(imagery={"pixel_size": 400}).matchups()
        assert not server.refusals
    ee.Reset()
    with Server(granules, at_once=1, aggregations=8, pixels=100**2) as server:
        # The other notebooks add time, but no new kind of request.
        run_notebooks([3, 7, 9], tmp_path / "hong-kong.toml", tmp_path, server)
    reasons = {reason.split(":")[0] for reason in server.refusals}
    assert reasons == {
        "Too Many Requests",
        "Too many concurrent aggregations.",
        "User memory limit exceeded.",
    }
    found, columns = (
        pd.read_csv(tmp_path / "hong-kong/tables/03_matchups.csv"),
        ["station", "value"],
    )
    columns += ["granule", *ch.bands_in(expected)]
    assert len(found) > 100
    pd.testing.assert_frame_equal(found[columns], expected[columns], check_dtype=False)
    assert (tmp_path / "hong-kong/tables/09_bloom_risk.csv").is_file()


def test_every_notebook_opens_with_the_same_set_up_and_a_form():
    notebooks = [nbformat.read(path, 4) for path in sorted(NOTEBOOKS.glob("*.ipynb"))]
    assert len(notebooks) == 10 and len({notebook.cells[1].source for notebook in notebooks}) == 1
    for notebook in notebooks:
        assert notebook.cells[2].source.count("#@param") >= 3
        assert any(cell.get("outputs") for cell in notebook.cells), "no cell's output is checked"


@pytest.mark.parametrize(
    ("given", "source"),
    [
        ("", "/c.whl"),
        ("git+https://example.org/chla.git", "git+https://example.org/chla.git"),
        ("/content/drive/MyDrive/a b; c", "/content/drive/MyDrive/a b; c"),
    ],
)
def test_the_set_up_cell_installs_what_the_user_names(monkeypatch, tmp_path, given, source):
    cell = nbformat.read(NOTEBOOKS / "01_samples.ipynb", 4).cells[1].source
    code = TransformerManager().transform_cell(cell.replace('PACKAGE = ""', f"PACKAGE = {given!r}"))
    monkeypatch.chdir(tmp_path)
    Path("c.whl").touch()  # from a first try; pip would refuse "c (1).whl"
    colab, shell = in_colab(monkeypatch, {"c.whl": b""}), MagicMock()
    names = {"get_ipython": lambda: shell}
    exec(code, names)
    assert not shell.mock_calls  # the package is present

    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(AssertionError, match="Nothing was changed"):  # this pip does nothing
        exec(code, names)
    assert shlex.split(shell.run_line_magic.call_args.args[1].format(**names))[-1].endswith(source)
    assert colab.drive.mount.called == given.startswith("/content/drive")
