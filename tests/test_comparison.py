import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from notebook_code import definitions

import chla_helpers as ch
from chla_helpers.core.storage import Cache
from chla_helpers.evaluation import comparison
from chla_helpers.evaluation.baselines import published_estimates
from chla_helpers.evaluation.comparison import holm
from chla_helpers.spectra.optics import water_rrs

BUDGET = {"runs": 3, "hidden": 4, "epochs": 5, "pop_size": 10, "steps": 50}
NAMES = ["SAEO", "GWO", "TWO", "Plain"]
TURBID_AND_CLEAR = np.pi * pd.DataFrame(
    [[0.004, 0.006, 0.010, 0.005, 0.0055, 0.0018], [0.005, 0.006, 0.005, 0.001, 0.0006, 0.0002]],
    columns=["B1", "B2", "B3", "B4", "B5", "B6"],
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("OC3", [9.81393, 1.34820]),
        ("NDCI", [18.5804, 4.65556]),
        ("Three-band", [30.7775, -7.8032]),
        ("Adapted QAA", [17.4950, 0.922678]),
    ],
)
def test_published_formulas_match_their_test_vectors(name, expected):
    np.testing.assert_allclose(published_estimates(TURBID_AND_CLEAR)[name], expected, rtol=1e-5)


def test_the_forward_model_matches_its_test_vector():
    expected = {443: 0.0048902, 560: 0.013441, 665: 0.0045866, 705: 0.0032008, 865: 0.00048623}
    assert {nm: water_rrs(nm, 5, 0.2, 5) for nm in expected} == pytest.approx(expected, rel=1e-4)


def test_a_run_is_the_same_model_as_bp_regressor(spectra):
    X, y = spectra
    result = ch.compare(X, y, ["GWO"], protocol="fresh splits", **BUDGET)
    test = result.held_out[2]
    alone = ch.BPRegressor("GWO", 4, 5, 10, 50, random_state=2).fit(X[~test], y[~test])
    np.testing.assert_allclose(result.estimates["GWO"][2], alone.predict(X), rtol=1e-3, atol=1e-3)
    assert result.runs["test rmse"][2] == pytest.approx(
        ch.score(y[test], alone.predict(X[test]))["rmse"], rel=1e-3
    )
    assert test.sum() == 45 and list(result.runs.evaluations) == [60] * 3


def test_test_rows_take_no_part_in_training(spectra):
    X, y = spectra
    first = ch.compare(X, y, ["SAEO"], **BUDGET)
    test = first.held_out[0]
    second = ch.compare(
        X.where(pd.Series(~test), 9.0, axis=0), np.where(test, 999, y), ["SAEO"], **BUDGET
    )
    np.testing.assert_allclose(
        second.estimates["SAEO"][:, ~test], first.estimates["SAEO"][:, ~test], atol=1e-5
    )


def test_held_out_groups_stay_whole():
    groups = np.arange(100) // 5
    for test in comparison.make_splits(100, 4, "held-out groups", groups, 0):
        assert not set(groups[test]) & set(groups[~test])


def test_one_more_algorithm_repeats_no_search(spectra, tmp_path, monkeypatch):
    ch.compare(*spectra, NAMES[:2], cache=Cache(tmp_path), **BUDGET)
    searched, search = [], comparison.search
    monkeypatch.setattr(
        comparison, "search", lambda *a, **k: searched.append(a[2]) or search(*a, **k)
    )
    ch.compare(*spectra, NAMES[:3], cache=Cache(tmp_path), **BUDGET)
    assert searched == ["TWO"] * 3


@pytest.mark.long
def test_neither_a_kill_nor_the_number_of_workers_changes_the_table(spectra, tmp_path):
    budget = BUDGET | {"epochs": 150}
    pd.to_pickle((spectra, NAMES, budget), tmp_path / "task")
    code = (
        "import sys, pandas, chla_helpers as ch; from chla_helpers.core.storage import Cache\n"
        "data, names, budget = pandas.read_pickle(sys.argv[1] + '/task')\n"
        "ch.compare(*data, names, cache=Cache(sys.argv[1]), n_jobs=1, **budget)"
    )
    process = subprocess.Popen([sys.executable, "-c", code, tmp_path])
    while len(list(tmp_path.glob("searches/[!.]*"))) < 4 and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -9
    resumed = ch.compare(*spectra, NAMES, cache=Cache(tmp_path), n_jobs=2, **budget)
    whole = ch.compare(*spectra, NAMES, n_jobs=1, **budget)
    pd.testing.assert_frame_equal(
        resumed.runs.drop(columns="seconds"), whole.runs.drop(columns="seconds"), check_exact=True
    )


def test_holm_by_hand():
    assert list(holm(pd.Series([0.04, 0.01, 0.03, 0.5]))) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.mark.parametrize(
    ("runs", "gaps", "words"),
    [
        (10, (-1, 1), "SAEO is better than B, and SAEO is worse than A"),
        (10, (0, 0), "none differs from SAEO by more than chance"),
        (4, (-1, 1), "4 runs are too few"),
    ],
)
def test_the_sentence_follows_the_results(runs, gaps, words):
    rng = np.random.default_rng(1)
    rows = [
        {"algorithm": name, "run": run, "test rmse": 5 + run + gap + rng.normal(0, 0.1)}
        for name, gap in zip(["SAEO", "A", "B"], (0, *gaps), strict=True)
        for run in range(runs)
    ]
    assert words in ch.significance(pd.DataFrame(rows)).sentence


def test_the_published_table_is_consistent_with_one_shared_split():
    table = definitions(5).PUBLISHED
    assert list(table.index) == ch.ALGORITHMS[:18]
    np.testing.assert_allclose(table["test mse"] / (1 - table["test r2"]), 11.33, atol=0.01)
