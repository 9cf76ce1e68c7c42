"""Kept settings, LaTeX tables and the methods paragraph."""

import re
from xml.etree import ElementTree

import lake
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from PIL import Image
from reports import report_of
from sklearn.dummy import DummyRegressor

import chla_helpers as ch
from chla_helpers.evaluation.baselines import OF_TURBIDITY, published_estimates
from chla_helpers.spectra.features import feature_matrix

STUDY = 'timezone = "UTC"\nsamples.files = "s.csv"\nimagery.files = "*.tif"\n'


@pytest.fixture
def load(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    return lambda: ch.load_study(tmp_path, tmp_path / "workspace")


def test_kept_settings_reach_later_notebooks_until_dropped_or_edited(load, tmp_path, monkeypatch):
    monkeypatch.setenv("CHLA_QUICK", "1")
    load().with_settings(matching={"window_hours": 6, "pixels": None}).keep_settings()
    monkeypatch.delenv("CHLA_QUICK")
    load().with_settings(preprocessing={"mndwi_threshold": 0.1}, bloom_threshold=25).keep_settings()
    later = load().settings
    assert (later.matching.window_hours, later.preprocessing.mndwi_threshold) == (6, 0.1)
    assert (later.bloom_threshold, later.training.epochs) == (25, 500)
    assert "matching.window_hours = 6" in str(load())

    (tmp_path / "study.toml").write_text(STUDY + "matching.window_hours = 3")
    assert (load().settings.matching.window_hours, load().settings.bloom_threshold) == (3, 25)
    load().forget_settings()
    assert load().settings.bloom_threshold == 10 and "Kept" not in str(load())


def test_damaged_kept_settings_name_their_file(load):
    study = load()
    study.with_settings(bloom_threshold=25).keep_settings()
    (path := study.out.folder / "kept-settings.json").write_text("[{")
    with pytest.raises(ch.ChlaError, match=r"kept-settings\.json is damaged"):
        load()
    path.unlink()
    assert load().settings.bloom_threshold == 10


def test_latex_has_readable_headers_and_numbers(load):
    columns = {
        "test r2": [0.71234, -0.1],
        "log_rmse": [0.031234, None],
        "Holm p": [0.0002, 0.9],
        "year": [2021, 2022],
        "evaluations": [820.0, 5e4],
    }
    table = pd.DataFrame(columns, pd.Index(["SAEO", "a_b & 5%"], name="algorithm"))
    out = load().out
    out.save(table, "t", latex=True)
    lines = (out.folder / "tables/t.tex").read_text("utf-8").splitlines()
    assert lines[2] == r"algorithm & test R² & log10 RMSE & Holm p & year & evaluations \\"
    assert lines[4:6] == [
        r"SAEO & 0.712 & 0.0312 & 0.0002 & 2021 & 820 \\",
        r"a\_b \& 5\% & -0.1 &  & 0.9 & 2022 & 50000 \\",
    ]


@pytest.mark.long
def test_the_methods_give_the_numbers_of_the_model_and_the_test_that_ran(tmp_path):
    X, y = lake.training_data()
    rows = X.assign(site=[f"S{n}" for n in X.index], date="2023-06-01", NTU=3 * y)[::5]
    rows.to_csv(tmp_path / "m.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'timezone = "UTC"\nparameter = "Turbidity"\nunit = "NTU"\n'
        '[matchup_table]\nfiles = "m.csv"\nglint_corrected = true\ncolumns.value = "NTU"'
    )
    study = ch.load_study(tmp_path, tmp_path)
    judge = "study.out.verdict(study.training.validation); study.out.verdict(study.model())"
    page = report_of(study, {"04_a": "", "06_b": judge})
    text = " ".join(page.select_one("#methods").text.split())

    # The stated line must give the fitted one's estimates.
    intercept, sign, gain, index = re.search(r"y = (\S+) ([+−]) (\S+) × (\S+),", text).groups()
    values = feature_matrix([index], X[::5])[:, 0]
    stated = float(intercept) + float(gain.replace(",", "")) * (1 if sign == "+" else -1) * values
    line = np.polyval(np.polyfit(values, np.log10(3 * y[::5]), 1), values)
    np.testing.assert_allclose(stated, line, atol=0.03)
    assert "5 folds of held-out samples" in text  # one date cannot be held out
    assert "GLORIA" not in text and "70%" not in text  # neither made this model


def test_a_saved_figure_is_fit_for_a_journal_and_its_map_for_qgis(tmp_path):
    study = lake.study_of(tmp_path, [lake.scene(chl=30)])
    path = study.out.keep(study.mapper().map("2023-06-01"), "m")
    layers = ch.open_map(path)
    figure = ch.plots.map_grid({"": layers}, threshold=10)
    study.out.show(figure, "f", "A map.")
    saved = study.out.folder / "figures/f.pdf"
    assert b"/FontFile2" in saved.read_bytes() and b"/Type3" not in saved.read_bytes()
    assert Image.open(saved.with_suffix(".png")).info["dpi"][0] == pytest.approx(300, abs=0.1)
    assert saved.with_suffix(".txt").read_text("utf-8") == f"A map. {layers.verdict}"
    assert not figure.legends[0].get_title().get_text()
    assert not figure.axes[0].collections  # the contour would only trace the shore

    picture = figure.axes[0].images[0]
    for item in ElementTree.parse(path.with_suffix(".qml")).iter("item"):
        drawn = picture.to_rgba(np.array([float(item.get("value"))]))[0]
        np.testing.assert_allclose(to_rgba(item.get("color")), drawn, atol=0.02)
    assert (picture.norm.vmin, picture.norm.vmax) == (1, 300)
    stretched = ch.plots.map_grid({"": layers}, limits="stretch").axes[0].images[0].norm
    assert stretched.vmax / stretched.vmin < 5


def test_a_real_study_refuses_simulated_results(load, demo, model):
    raster = demo.mapper(model).map("2023-03-19")
    restated = ch.BPRegressor(None, card=ch.Card()).fit(*demo.training_data()[:2])
    out = load().out
    for save in (
        lambda: out.save_model(restated, "m"),
        lambda: out.keep(raster, "m"),
        lambda: out.show(ch.plots.map_grid({"": ch.open_map(raster)}), "m"),
    ):
        with pytest.raises(ch.ChlaError, match="another study"):
            save()


def test_dogliottis_turbidity_in_each_of_its_three_ranges():
    bands = pd.DataFrame({"B4": [0.03, 0.06, 0.1], "B8": [0.005, 0.02, 0.05]})
    # By hand: 228.1 × 0.03 / 0.81718; the mean of 21.574 and 68.019; 3078.9 × 0.05 / 0.76326.
    found = published_estimates(bands, OF_TURBIDITY)["Dogliotti"]
    np.testing.assert_allclose(found, [8.3739, 44.797, 201.69], rtol=1e-4)


def test_a_refitted_formula_finds_a_lakes_own_coefficients(spectra):
    X, _ = spectra
    index = (X.B5 - X.B4) / (X.B5 + X.B4)
    scores = ch.validate(X, 6 + 8 * index + 20 * index**2, model=DummyRegressor()).scores
    assert scores.log_rmse["Refitted NDCI"] < 0.01 and scores.log_rmse["Published NDCI"] > 0.2


def test_a_boxed_study_has_a_title_a_zone_and_its_source(tmp_path):
    study = ch.load_study("9.3, 47.6, 9.5, 47.7", tmp_path, source="stac")
    again = ch.load_study(study.path, tmp_path).settings
    assert (again.imagery.source, again.timezone) == ("stac", "Europe/Berlin")
    assert "47.650" in again.title and str(study.path) in str(study)


def test_a_report_leads_with_the_users_own_answer_and_captions_its_results(load):
    table = "import pandas; study.out.show(pandas.DataFrame({'sspb': [1.0]}), 't', 'Scores.')"
    page = report_of(load(), {"01_a": "", "04_b": "", "06_c": table, "09_d": ""})
    assert [each["id"] for each in page.select("h1[id], h2[id]")][:5] == [
        "06_c",
        "09_d",
        "01_a",
        "appendix",
        "04_b",
    ]
    assert page.figure.th.text == "Bias (%)" and "Scores." in page.figcaption.text
