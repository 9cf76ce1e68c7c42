import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from notebook_code import definitions
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

import chla_helpers as ch
from chla_helpers.models.splits import folds


@pytest.mark.long
def test_the_demo_model_is_useful_and_its_verdict_travels(demo, tmp_path):
    result = demo.training.validation
    assert result.useful and "beats a constant and the climatology" in result.verdict
    assert 80 < result.scores.coverage["Model"] < 96
    assert ch.load_model(demo.model().save(tmp_path / "m.json")).card_.verdict == result.verdict
    X, _, _ = demo.training_data()
    assert definitions(6).band_importance(result, X).idxmax() in ("B4", "B5")
    fewest, _, everything = demo.training.learning_curve().log_rmse
    assert everything < 0.9 * fewest


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2))])
def test_shuffled_targets_are_not_useful_and_cost_no_more_than_a_constant(demo, seed):
    X, y, groups = demo.training_data()
    local = ch.ChlaRegressor(random_state=0, prior=None)
    result = ch.validate(X, np.random.default_rng(seed).permutation(y), groups, local)
    assert result.useful is False and result.verdict.startswith("Not ")
    assert result.scores.log_rmse["Model"] == pytest.approx(
        result.scores.log_rmse["Constant"], rel=0.03
    )


def test_a_model_that_only_recognises_dates_is_caught():
    rng, dates = np.random.default_rng(0), np.arange(300) // 10
    X, y = rng.random((30, 3))[dates] + rng.normal(0, 1e-3, (300, 3)), rng.lognormal(size=30)[dates]
    assert ch.validate(X, y, model=KNeighborsRegressor()).useful
    assert not ch.validate(X, y, dates, KNeighborsRegressor()).useful


def test_a_model_no_better_than_the_climatology_is_not_useful(spectra):
    X, y = spectra
    result = ch.validate(X, y, climatology=y * 1.01)
    assert not result.useful and "not clearly better than the climatology" in result.verdict


def test_the_verdict_names_its_one_obstacle_and_counts_the_blooms(spectra):
    X, y = spectra
    result = ch.validate(X, y, pd.to_datetime(["2021-01-01"] * 150), threshold=12)
    first, second = result.verdict.split(". ")
    assert first.startswith("Untested on new dates") and first.endswith("beats a constant")
    caught = ((y >= 12) & (result.estimates.Model >= 12)).sum()
    assert second.startswith(f"It caught {caught} of the {(y >= 12).sum()} matchups at 12 µg/L")
    assert ch.validate(X[:6], y[:6]).verdict == "Untested: 6 matchups, and a test needs 10."


def test_the_verdict_says_when_the_model_is_a_constant(spectra):
    X, _ = spectra
    noise = np.random.default_rng(1).lognormal(0, 0.2, 18)
    verdict = ch.validate(X[:18], noise).verdict
    assert verdict.startswith("Not useful: the model is a constant")
    assert verdict.endswith("No matchup reached 10 µg/L, so it is untested there.")


@given(
    st.lists(st.integers(0, 12), min_size=3, max_size=60).filter(lambda codes: len(set(codes)) > 2)
)
def test_folds_keep_groups_whole_and_use_each_row_once(codes):
    masks = folds(np.array(codes), np.random.default_rng(0))
    assert (masks.sum(axis=0) == 1).all() and masks.any(axis=1).all()
    assert (pd.Series(masks.argmax(axis=0)).groupby(codes).nunique() == 1).all()


def test_the_climatology_learns_station_and_season_from_other_years_only():
    days = pd.date_range("2000-01-15", "2019-12-31", freq="7D")
    record = pd.concat(
        pd.DataFrame(
            {
                "station": name,
                "date": days,
                "value": level * np.where(days.month.isin(range(5, 10)), 4, 1),
            }
        )
        for name, level in (("A", 1), ("B", 10))
    )
    record.loc[record.date.dt.year == 2010, "value"] = 1000
    targets = pd.DataFrame(
        {"station": [*"AABB"], "date": pd.to_datetime(["2010-01-20", "2010-07-20"] * 2)}
    )
    np.testing.assert_allclose(ch.climatology(targets, record), [1, 4, 10, 40], rtol=0.02)
    assert ch.climatology(targets, record[record.date.dt.year == 2010]) is None


def test_one_table_scores_every_rival_on_the_same_folds(spectra):
    X, y = spectra
    days = pd.date_range("2020-01-01", periods=5, freq="QS").repeat(30)
    result = ch.validate(X, y, days, KNeighborsRegressor(), climatology=np.full(150, 5))
    compared = result.against(X, {"Line": LinearRegression()} | definitions(6).stock_learners())
    # With five groups, each fold is one group.
    stock = cross_val_predict(LinearRegression(), X, y, groups=days, cv=LeaveOneGroupOut())
    scores = compared.scores
    assert scores.mae["Line"] == pytest.approx(np.mean(abs(stock - y)))
    assert {"Best line", "Published NDCI", "Climatology", "Random forest"} < set(scores.index)
    assert scores.log_rmse.between(scores["log_rmse from"], scores["log_rmse to"]).all()
    assert (compared.estimates.group == days).all()
    # The noise is 0.1 in natural logs, and the line finds the red edge.
    assert scores.log_rmse["Best line"] == pytest.approx(0.1 / np.log(10), rel=0.25)


def test_a_studys_held_out_estimates_carry_their_station_and_date(demo):
    found, rows = demo.training.validation.estimates, demo.matchups()
    assert found[["station", "date"]].equals(rows[["station", "date"]])
    assert found.measured.equals(rows.value)


@pytest.mark.long
def test_gloria_with_whole_sites_held_out(data, workspace):
    scores = ch.load_study("gloria", workspace).training.validation.scores.loc["Model"]
    # A guard against getting worse: five seeds give 35% to 37%, and 0.249 to 0.257.
    assert scores.mdsa < 38 and scores.log_rmse < 0.259 and 85 < scores.coverage < 95


@pytest.mark.long
def test_hong_kong_with_whole_dates_held_out(data, workspace):
    result = ch.load_study("hong-kong-table", workspace).training.validation
    errors = result.scores.log_rmse
    assert errors["Model"] < 0.355 and errors["Model with climatology"] < 0.33
    assert errors["Climatology"] == pytest.approx(0.345, abs=0.005)
    # The satellite alone does not clearly beat the field record here, and the verdict must say so.
    assert not result.useful and result.verdict.startswith("Not shown to be useful")
