"""Kept settings, LaTeX tables and the methods paragraph."""

import pandas as pd
import pytest
from reports import report_of

import chla_helpers as ch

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


def test_the_methods_follow_the_settings_and_the_steps_that_ran(load):
    study = load().with_settings(
        preprocessing={"glint": 0.3, "water_mask": False},
        matching={"window_hours": 30, "pixels": 3},
        training={"hidden": 7},
        credits=["The lake's warden."],
    )
    study.out.save(pd.DataFrame({"fate": ["matched by date only"], "censored": False}), "03_ledger")
    page = report_of(study, {"03_a": "", "04_b": "", "05_c": "1 / 0"})
    text = " ".join(page.select_one("#methods").text.split())
    stated = [
        "0.3 × B11",
        "3 × 3 pixels",
        "offset",
        "π",
        "±1 d",
        "7 tanh units",
        "warden",
        "Copernicus",
    ]
    assert [words for words in stated if words not in text] == []
    assert not any(
        words in text
        for words in ["MNDWI", "±30 h", "2 m", "detection", "17 other", "validated", "GLORIA"]
    )
    assert "Remote Sensing 16(9), 1503" in page.text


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
