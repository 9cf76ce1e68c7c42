"""The examples of docs/api.md run as written."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import chla_helpers as ch

API = Path(__file__).parents[1] / "docs/api.md"


@pytest.mark.long
def test_the_api_pages_examples_run(demo, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo.inputs.files.one("demo:scenes/*20220910*"), "scene.tif")
    shutil.copy(demo.inputs.files.one("demo:samples.csv"), "samples.csv")
    Path("workspace").symlink_to(demo.workspace)
    X, y, dates = demo.training_data()
    names = {"X": X[::8], "y": y[::8], "dates": dates[::8]}
    for code in re.findall(r"(?s)```python\n(.*?)```", API.read_text("utf-8")):
        exec(code, names)
    assert ch.open_map("map.tif").estimate.notnull().mean() > 0.5
    assert len(names["series"]) == 3 * len(demo.imagery.days)


TURBIDITY = {"parameter": "Turbidity", "unit": "NTU", "preprocessing": {"glint": 0}}


@pytest.mark.parametrize("kind", [ch.BPRegressor, ch.ChlaRegressor])
def test_a_stated_card_survives_a_csv_round_trip(kind, spectra, tmp_path):
    X, y = spectra
    X.to_csv(tmp_path / "X.csv", index=False)
    fitted = kind(None, card=ch.Card(**TURBIDITY)).fit(pd.read_csv(tmp_path / "X.csv"), y)
    card = ch.load_model(fitted.save(tmp_path / "m.json")).card_
    assert (card.parameter, card.unit, card.preprocessing.glint) == ("Turbidity", "NTU", 0)


def test_a_card_in_attrs_still_works_and_no_card_is_not_silent(spectra):
    X, y = spectra
    assert "given no card" in ch.BPRegressor(None).fit(X, y).card_.verdict
    X.attrs["card"] = TURBIDITY
    assert ch.BPRegressor(None).fit(X, y).card_.unit == "NTU"
    assert ch.BPRegressor(None, card={"unit": "mg/m³"}).fit(X, y).card_.parameter == "Chl-a"


def test_the_sensor_is_never_guessed_from_band_names():
    table = pd.DataFrame({"B3": [0.01], "B8": [0.05], "B11": [0.03], "B27": [0.004]})
    with pytest.raises(ch.ChlaError, match='sensor = "Zhuhai-1"'):
        ch.water_mask(table)
    assert ch.water_mask(table, sensor="Zhuhai-1")[0]  # B8 against B27
    assert not ch.water_mask(table.drop(columns="B27"))[0]  # B3 against B11


def test_a_series_without_states_is_refused_with_the_way_forward():
    stored = pd.DataFrame({"zone": ["Lake"], "kind": "area", "date": "2023-06-01", "estimate": 4})
    with pytest.raises(ch.ChlaError, match="Run zone_series again"):
        ch.bloom_risk(stored)
