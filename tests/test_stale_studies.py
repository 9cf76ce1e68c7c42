"""Inputs edited under a live study, studies that share a workspace, and damaged outputs."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import rasterio.warp
import shapely
from reports import report_of
from scene_maker import CORNER, water_dn, write_raster

import chla_helpers as ch
from chla_helpers.core import storage
from chla_helpers.study.workspace import BUILT_IN

LAKE = 'timezone = "UTC"\nsamples.files = "s.csv"\nimagery.files = "scenes/*.tif"\n'
(LON,), (LAT,) = rasterio.warp.transform(
    "EPSG:32650", "EPSG:4326", [CORNER[0] + 110], [CORNER[1] - 110]
)


def write_samples(folder, value):
    rows = [f"A,2021-03-{day},{LON},{LAT},{value}\n" for day in (17, 27)]
    (folder / "s.csv").write_text("site,date,lon,lat,chl\n" + "".join(rows))


def write_scene(folder, day, scl=6):
    bands = water_dn() | {"SCL": np.full((12, 12), scl)}
    return write_raster(folder / f"scenes/a_202103{day}T030000.tif", bands)


def study_at(path, workspace, text=LAKE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return ch.load_study(path, workspace)


@pytest.fixture
def lake(tmp_path):
    write_samples(tmp_path, 3)
    write_scene(tmp_path, 17)
    return study_at(tmp_path / "lake.toml", tmp_path / "workspace")


def test_edited_samples_reach_every_step(lake, tmp_path):
    assert list(lake.training_data()[1]) == [3]
    write_samples(tmp_path, 8)
    assert list(lake.ledger().value) == [8, 8]
    assert list(lake.matchups().value) == list(lake.training_data()[1]) == [8]


@pytest.mark.parametrize("file", ["field/layouts.toml", "models/global_model.json"])
def test_the_packages_data_files_are_part_of_every_key(tmp_path, monkeypatch, file):
    package = shutil.copytree(ch.__path__[0], tmp_path / "package")
    monkeypatch.setattr(storage, "__file__", package / "core/storage.py")
    before = storage.code_digest.__wrapped__()
    (package / file).write_text("edited")
    assert storage.code_digest.__wrapped__() != before


def test_the_model_and_its_validation_follow_an_edited_table(tmp_path, spectra):
    X, y = spectra
    rows = X.head(20).assign(site="A", date=pd.date_range("2021-01-01", periods=20), lon=1, lat=2)
    text = 'timezone = "UTC"\nmatchup_table.files = "m.csv"\npreprocessing.glint = 0\n'
    budget = {"model": "paper", "hidden": 2, "epochs": 2, "pop_size": 10, "steps": 5}
    study = study_at(tmp_path / "t.toml", tmp_path / "out", text).with_settings(training=budget)
    validations = []
    for factor in (1, 100):
        rows.assign(chl=factor * y[:20]).to_csv(tmp_path / "m.csv", index=False)
        usual = np.median(study.model().predict(study.training_data()[0]))
        assert factor * y.min() < usual < factor * y.max()
        validations.append(study.training.validation)
        assert study.training.validation is validations[-1]
    assert validations[0] is not validations[1]


def test_earth_engine_is_signed_in_to_once(lake, tmp_path, monkeypatch):
    sign_ins = []
    monkeypatch.setattr("chla_helpers.imagery.earth_engine.archive.connect", sign_ins.append)
    remote = lake.with_settings(imagery={"source": "earth-engine"})
    imagery = remote.imagery
    write_samples(tmp_path, 8)
    assert remote.imagery is imagery and len(sign_ins) == 1


def test_added_replaced_and_removed_scenes_are_noticed(lake, tmp_path):
    assert list(lake.ledger().fate) == ["matched by date only", "no overpass"]
    added = write_scene(tmp_path, 27)
    assert len(lake.matchups()) == 2
    write_scene(tmp_path, 27, scl=9)
    assert lake.ledger().fate[1] == "cloud"
    added.unlink()
    assert lake.imagery.days == [pd.Timestamp("2021-03-17")]


def test_an_edited_outline_is_noticed(lake, tmp_path):
    study = lake.with_settings(area="lake.geojson")
    for east in (115, 116):
        (tmp_path / "lake.geojson").write_text(shapely.to_geojson(shapely.box(114, 22, east, 23)))
        assert study.imagery.outline.bounds == (114, 22, east, 23)


def test_studies_of_one_name_that_start_at_once_get_a_folder_each(tmp_path):
    paths = [tmp_path / lake / "data/study.toml" for lake in ("erie", "huron")]
    studies = [study_at(path, tmp_path / "workspace") for path in paths]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda study: study.out.folder.name, studies * 4))
    assert sorted(found[:2]) == ["data", "data.2"] and found == found[:2] * 4
    shutil.rmtree(tmp_path / "workspace/data")
    assert studies[found.index("data.2")].out.folder.name == "data.2"


def test_a_study_keeps_its_folder_when_edited_copied_or_moved(tmp_path):
    def folder(study, workspace):
        return ch.load_study(tmp_path / study / "lake.toml", tmp_path / workspace).out.folder.name

    study = study_at(tmp_path / "a/lake.toml", tmp_path / "a/out")
    assert study.out.folder == study.with_settings(title="Other").out.folder
    study.path.write_text('title = "Edited"\n' + LAKE)
    assert folder("a", "a/out") == "lake"
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert (folder("a", "b/out"), folder("b", "b/out")) == ("lake.2", "lake")
    (tmp_path / "b").rename(tmp_path / "c")
    assert folder("c", "c/out") == "lake"
    (tmp_path / "c/out").rename(tmp_path / "elsewhere")
    assert folder("c", "elsewhere") == "lake"


def test_a_built_in_study_keeps_its_folder_wherever_it_is_installed(tmp_path, monkeypatch):
    workspace = tmp_path / "workspace"
    assert ch.load_study("demo", workspace).out.folder.name == "demo"
    assert study_at(tmp_path / "demo.toml", workspace).out.folder.name == "demo.2"
    monkeypatch.setattr(
        "chla_helpers.study.workspace.BUILT_IN", shutil.copytree(BUILT_IN, tmp_path / "new")
    )
    assert ch.load_study(tmp_path / "new/demo.toml", workspace).out.folder.name == "demo"


def test_an_unmarked_folder_opens_with_its_results(lake):
    table = lake.workspace / "lake/tables/t.csv"
    table.parent.mkdir(parents=True)
    table.write_text("a\n1\n")
    assert (lake.out.folder / "tables/t.csv").read_text() == "a\n1\n"


def test_an_unmarked_folder_stays_with_the_study_that_its_notebooks_name(tmp_path):
    notebook = tmp_path / "workspace/demo/notebooks/01.ipynb"
    notebook.parent.mkdir(parents=True)
    given = {"STUDY": "demo", "WORKSPACE": "/elsewhere"}
    notebook.write_text(json.dumps({"metadata": {"papermill": {"parameters": given}}}))
    assert study_at(tmp_path / "demo.toml", tmp_path / "workspace").out.folder.name == "demo.2"
    assert ch.load_study("demo", tmp_path / "workspace").out.folder.name == "demo"


def test_the_report_keeps_earlier_sections_and_names_damaged_or_outdated_ones(lake):
    report_of(lake, {"01_a": "study.out.say('The water is green.'); left = 1", "03_c": ""})
    (lake.out.folder / "notebooks/03_c.ipynb").write_text('{"cells": [')
    (lake.out.folder / "notebooks/04_d.ipynb").write_text("[]")
    changed = lake.with_settings(bloom_threshold=99)
    text = report_of(changed, {"08_h": "left = 1", "09_i": "left"}).text
    assert "The water is green." in text and "as damaged: 03_c.ipynb, 04_d.ipynb." in text
    assert text.count("Run on 20") == 3 and text.count("with other settings") == 1
    assert "failed: name 'left' is not defined" in text
