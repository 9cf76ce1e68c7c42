"""The shipped model, and how samples adapt it."""

import json

import lake
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scene_maker import water_dn, write_raster
from sklearn.linear_model import LinearRegression
from test_cli import chla

import chla_helpers as ch
from chla_helpers.models.splits import group_codes
from chla_helpers.spectra.bands import SENTINEL2
from chla_helpers.spectra.features import feature_matrix
from chla_helpers.spectra.optics import water_rrs


def water(chl, seed=0):
    """Corrected spectra from the forward model."""
    rng = np.random.default_rng(seed)
    cdom, sediment = rng.lognormal(np.log([0.3, 3]), 0.2, (len(chl), 2)).T
    X = pd.DataFrame({b: np.pi * water_rrs(nm, chl, cdom, sediment) for b, nm in SENTINEL2.items()})
    return X + rng.normal(0.001, 0.0001, X.shape)


LEVELS = np.geomspace(1, 20, 120)


def test_it_ranks_simulated_water_and_ignores_how_much_glint_was_removed():
    X, model = water(np.array([1, 5, 25, 100])), ch.global_model()
    estimates = model.predict(X)
    assert (np.diff(estimates) > 0).all() and estimates[0] < 5 and estimates[-1] > 50
    for glint in (0, 0.5, 1):
        np.testing.assert_allclose(model.predict(ch.deglint(X + 0.03, glint)), estimates, rtol=1e-4)


def test_it_serves_any_band_set_that_has_its_five_and_flags_what_is_not_water():
    X, model = water(LEVELS), ch.global_model()
    six, nine = X[["B2", "B3", "B4", "B5", "B8", "B11"]], X.drop(columns=["B9", "B11", "B12"])
    np.testing.assert_array_equal(model.predict(six), model.predict(X))
    np.testing.assert_allclose(model.predict(nine), model.predict(X.assign(B11=0.0)))
    with pytest.raises(ch.ChlaError, match="B5 is missing"):
        model.predict(X.drop(columns="B5"))
    forest = pd.DataFrame([[0.03, 0.06, 0.03, 0.1, 0.4, 0.08]], columns=six.columns)
    assert model.unfamiliar(forest)[0] and not model.unfamiliar(X).any()


def test_its_map_says_that_it_is_not_calibrated_and_credits_its_data(tmp_path):
    write_raster(tmp_path / "s.tif", water_dn())
    run = chla("map", "s.tif", "--out", "m.tif", folder=tmp_path)
    layers = ch.open_map(tmp_path / "m.tif")
    assert "not calibrated locally" in run.stdout and "GLORIA" in layers.credit
    assert (layers.high / layers.low > 5).all()
    saved = ch.load_model(ch.global_model().save(tmp_path / "global.json"))
    assert saved.hash == layers.model


def test_one_sample_shifts_it_a_little_and_ten_that_agree_shift_it_fully():
    X = water(LEVELS)
    unaided = ch.global_model().predict(X)

    def factor(rows):
        return np.median(ch.ChlaRegressor().fit(X[rows], unaided[rows] / 4).predict(X) / unaided)

    # By hand: 0.25² / (0.25² + 0.3²) = 0.41 of the way, and 4^-0.41 = 0.567.
    assert factor(np.s_[60:61]) == pytest.approx(0.567, abs=0.002)
    assert factor(np.s_[::12]) == pytest.approx(0.25, rel=0.04)


@pytest.fixture(scope="module")
def adapted():
    return ch.ChlaRegressor(random_state=0).fit(water(LEVELS), LEVELS)


def test_many_samples_overrule_it_and_a_bloom_beyond_them_is_still_a_bloom(adapted):
    new, models = water(LEVELS, seed=1), (adapted, ch.global_model())
    local_error, global_error = (ch.score(LEVELS, each.predict(new))["mdsa"] for each in models)
    assert local_error < global_error / 3
    blooms = water(np.array([20, 40, 100, 300]))
    estimates = adapted.predict(blooms)
    assert (np.diff(estimates) > 0).all() and estimates[2] > 50
    low, high = adapted.predict_interval(blooms)
    assert high[2] / low[2] > 2 * high[0] / low[0]
    assert adapted.predictor_.units == 64 and "GLORIA" in adapted.card_.credit


def test_keras_gives_the_same_estimates_beyond_the_samples(adapted):
    X = water(np.geomspace(0.2, 300, 30))
    exported = adapted.to_keras()(feature_matrix(adapted.predictor_.features, X))
    np.testing.assert_allclose(exported[:, 0], adapted.predict(X), rtol=1e-3)


def test_samples_that_say_nothing_never_drop_it_and_another_parameter_never_uses_it():
    calm = np.random.default_rng(0).lognormal(1, 0.3, 120)
    model = ch.ChlaRegressor(random_state=0).fit(water(np.geomspace(2, 4, 120)), calm)
    assert model.predict(water(np.array([150.0])))[0] > 60
    turbidity = ch.ChlaRegressor(card=ch.Card(parameter="Turbidity", unit="NTU"))
    assert turbidity.fit(water(LEVELS[::9]), LEVELS[::9]).card_.credit == ""


@settings(max_examples=25)
@given(count=st.integers(1, 19) | st.integers(20, 200), seed=st.integers(0, 1000))
def test_a_bloom_reads_within_a_factor_of_two_and_a_half_after_any_number_of_samples(count, seed):
    rng = np.random.default_rng(seed)
    chl = np.exp(rng.uniform(0, np.log(20), count))
    samples, bloom = (pd.DataFrame(lake.water(each, rng)) for each in (chl, np.full(20, 150.0)))
    model = ch.ChlaRegressor(repeats=1, random_state=0).fit(ch.deglint(samples), chl)
    assert 60 < np.median(model.predict(ch.deglint(bloom))) < 375


def test_dn_and_a_mistaken_unit_are_refused_and_the_advice_works():
    X, y = water(LEVELS[::20]), LEVELS[::20]
    for call in (
        lambda: ch.ChlaRegressor().fit(1e4 * X, y),
        lambda: ch.global_model().predict(1e4 * X),
    ):
        with pytest.raises(ch.ChlaError, match="not reflectance"):
            call()
    with pytest.raises(ch.ChlaError, match=r"0\.00\d+ times .* file_unit = .* prior=None"):
        ch.ChlaRegressor().fit(X, y / 1000)
    assert ch.ChlaRegressor(prior=None).fit(X, y / 1000).predict(X).max() < 0.1


def test_one_wild_value_sets_neither_the_level_nor_the_intervals():
    X, y = water(LEVELS[30::9]), LEVELS[30::9]

    def bounds(model):
        return np.array([model.predict(X), *model.predict_interval(X)])

    mistyped = ch.ChlaRegressor().fit(X[:3], [*y[:2], 5000])
    np.testing.assert_allclose(bounds(mistyped), bounds(ch.ChlaRegressor().fit(X[:2], y[:2])))
    _, low, high = bounds(ch.ChlaRegressor(prior=None).fit(X, np.full(10, 0.1)))
    assert (high / low > 5).all()


def test_ready_made_matchups_pass_the_same_flags_as_pixels(tmp_path):
    spectra = ["0.03,0.05,0.004", "1.5,1.5,1.4", "0.04,0.07,0.19"]
    rows = [f"A,2021-06-0{day},4,{bands}" for day, bands in enumerate(spectra, 1)]
    (tmp_path / "m.csv").write_text("\n".join(["site,date,chl,B2,B3,B11", *rows]))
    keys = 'timezone = "UTC"\nmatchup_table = { files = "m.csv", glint_corrected = false }'
    (tmp_path / "study.toml").write_text(keys)
    fates = ch.load_study(tmp_path, tmp_path).ledger().fate
    assert list(fates) == ["matched by date only", "cloud", "land"]


def test_another_unit_only_scales_the_estimates():
    X, y = water(LEVELS[::30]), LEVELS[::30]
    in_mg = ch.ChlaRegressor(card=ch.Card(unit="mg/L")).fit(X, y / 1000).predict(X)
    np.testing.assert_allclose(1000 * in_mg, ch.ChlaRegressor().fit(X, y).predict(X), rtol=1e-4)


def test_intervals_are_wider_where_errors_are_larger():
    chl = np.geomspace(1, 50, 600)
    measured = chl * 10 ** np.random.default_rng(0).normal(0, np.where(chl < 7, 0.3, 0.05))
    X = water(chl)
    low, high = ch.ChlaRegressor(random_state=0).fit(X, measured).predict_interval(X)
    inside = pd.Series((low <= measured) & (measured <= high))
    assert 0.8 < inside[chl < 4].mean() < 0.97 and 0.8 < inside[chl > 12].mean() < 0.99


def test_nearby_dates_are_one_group_and_a_long_run_is_cut():
    dates = ["2020-07-01", "2020-07-13", "2020-08-20", "2021-07-02", "2020-07-08"]
    for spelling in (dates, pd.to_datetime(dates), pd.to_datetime(dates).date):
        assert list(group_codes(spelling, 5)) == [0, 0, 1, 2, 0]
    weekly = pd.date_range("2020-01-01", periods=24, freq="7D")
    assert list(np.bincount(group_codes(weekly, 24))) == [8, 8, 8]


def test_a_model_that_only_recognises_campaigns_is_caught():
    from sklearn.neighbors import KNeighborsRegressor

    rng, year = np.random.default_rng(0), np.arange(240) // 40
    dates = pd.to_datetime([f"{2018 + y}-07-{1 + 3 * (n % 5):02}" for n, y in enumerate(year)])
    X, y = rng.random((6, 3))[year] + rng.normal(0, 1e-3, (240, 3)), rng.lognormal(size=6)[year]
    assert ch.validate(X, y, dates.day + 100 * dates.year, KNeighborsRegressor()).useful
    assert not ch.validate(X, y, dates, KNeighborsRegressor()).useful


@pytest.mark.parametrize("count", [1, 2, 4])
def test_with_few_dates_even_a_perfect_model_holds_for_those_dates_only(count):
    dates = pd.date_range("2020-01-01", periods=count, freq="YS")[np.arange(120) % count]
    result = ch.validate(LEVELS[:, None], LEVELS, dates, LinearRegression())
    assert not result.useful and result.verdict.startswith("Untested on new dates")


def test_the_satellite_can_add_to_a_climatology_that_it_does_not_beat():
    rng = np.random.default_rng(0)
    usual, today = rng.lognormal(0, [[0.6], [0.3]], (2, 300))
    result = ch.validate(today[:, None], usual * today, None, LinearRegression(), usual)
    errors = result.scores.log_rmse
    assert not result.useful and errors["Model with climatology"] < errors["Climatology"] / 3


def test_station_series_get_the_combination_and_areas_do_not():
    days = pd.to_datetime(["2020-07-01", "2021-07-01"])
    samples = pd.DataFrame({"station": "A", "date": days, "value": 4.0})
    series = pd.DataFrame({"date": days, "kind": ["station", "area"], "zone": "A", "estimate": 9.0})
    card = ch.Card(with_climatology=[1.0, 0.5, 0.5])
    np.testing.assert_allclose(
        ch.with_climatology(series, samples, card).with_climatology, [60, np.nan]
    )


def test_a_verdict_does_not_travel_to_other_water_or_another_parameter(demo, tmp_path):
    model, bands = demo.model(), water_dn()
    elsewhere = write_raster(tmp_path / "e.tif", bands)
    bands["B7"][4:] = 2000
    odd = write_raster(tmp_path / "s.tif", bands, corner=(447_000, 2_103_000))
    for scene, reason in [(elsewhere, "around longitude 116.5, latitude 19.0"), (odd, "is unlike")]:
        verdict = ch.open_map(ch.map_scene(model, scene, tmp_path / "m.tif")).verdict
        assert verdict.startswith("Untested here") and reason in verdict and "Useful" not in verdict
    assert ch.open_map(demo.mapper().map("2022-09-05")).verdict.startswith("Useful")
    with pytest.raises(ch.ChlaError, match=r"estimates Chl-a in µg/L.*Turbidity"):
        demo.with_settings(parameter="Turbidity", unit="NTU").mapper(model)


@pytest.mark.long
def test_an_outline_alone_makes_a_study_that_maps_and_monitors(demo, tmp_path):
    for path in demo.inputs.files.find("demo:scenes/*202303*"):
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "lake.geojson").write_text(shapely.to_geojson(demo.inputs.areas()["Inlet"]))
    made = chla("init", "--outline", "lake.geojson", "--scenes", "*.tif", folder=tmp_path)
    assert "global model" in made.stdout
    with (tmp_path / "study.toml").open("a") as file:
        for kind in ("storm", "bloom"):
            file.write(f'\n[{kind}]\nname = "It"\ndates = [2023-03-19, 2023-03-29]')
    run = chla("run", folder=tmp_path)
    assert run.returncode == 0, run.stderr
    ran = [line[:2] for line in run.stdout.splitlines() if "..." in line]
    assert ran == ["02", "09", "07", "08"]
    (report,) = tmp_path.glob("workspace/*/report.html")
    assert all(words in report.read_text("utf-8") for words in ("has not been validated", "GLORIA"))
    extent = pd.read_csv(report.parent / "tables/08_extent.csv")
    assert extent.bloom_km2[0] > 3 * extent.bloom_km2[1]


def test_a_model_of_format_1_keeps_its_id_and_is_refitted_without_a_prior():
    from test_models import FIXTURES

    path = FIXTURES / "v1/reliable.json"
    assert json.loads(path.read_text())["format"] == 1
    assert (ch.load_model(path).hash, ch.load_model(path).prior) == ("3bd9a6200d4adf2d", None)


def test_real_waters_with_no_samples_and_with_few(data, workspace):
    X, y, _ = ch.load_study("taiwan", workspace).training_data()
    low, high = ch.global_model().predict_interval(X)
    assert len(y) == 1063 and 0.85 < y.between(low, high).mean() < 0.95
    assert ch.score(y, ch.global_model().predict(X))["log_rmse"] < 0.345
    timid = ch.ChlaRegressor(random_state=0).fit(X[y <= 20], y[y <= 20])
    assert np.median(timid.predict(X[y > 60])) >= 50

    X, y, _ = ch.load_study("harsha", workspace).training_data()
    five = y.index % 7 == 0
    assert ch.score(y, ch.ChlaRegressor().fit(X[five], y[five]).predict(X))["log_rmse"] < 0.11
