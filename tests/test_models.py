import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scene_maker import water_dn, write_raster
from sklearn import metrics
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import chla_helpers as ch
from chla_helpers.models import backprop, network
from chla_helpers.spectra.features import feature_matrix

FIXTURES = Path(__file__).parent / "fixtures"
SMALL = [
    ch.BPRegressor(hidden=5, epochs=3, pop_size=10, steps=200, random_state=0),
    ch.ChlaRegressor(hidden=4, repeats=1, epochs=2, pop_size=10, steps=100, random_state=0),
]


@pytest.mark.parametrize("estimator", SMALL)
def test_the_scikit_learn_contract(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("estimator", SMALL)
def test_pipelines_and_cross_validation(estimator, spectra):
    pipeline = make_pipeline(FunctionTransformer(ch.deglint, kw_args={"glint": 0}), estimator)
    assert (
        cross_val_score(pipeline, *spectra, groups=np.arange(150) // 10, cv=GroupKFold(3)).mean()
        > 0.6
    )


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_the_compiled_loop_takes_the_same_steps_as_keras(activation):
    keras, rng = backprop.tensorflow().keras, np.random.default_rng(0)
    X, y, start = rng.random((37, 3)), rng.random(37), network.glorot(3, 4, rng)
    hidden, output = network.split(start, 3)
    stock = keras.Sequential(
        [keras.Input((3,)), keras.layers.Dense(4, activation), keras.layers.Dense(1)]
    )
    stock.set_weights([hidden[:, :3].T, hidden[:, 3], output[:, :4].T, output[:, 4]])
    stock.compile(keras.optimizers.Adam(0.01), "mse")
    for _ in range(30):
        stock.train_on_batch(X[:30], y[:30])
    ours = backprop.train(start[None], X, y, np.arange(37) < 30, 30, 0.01, activation)[-1]
    np.testing.assert_allclose(
        network.outputs(ours, network.columns(X), activation)[0], stock(X)[:, 0], atol=1e-4
    )


@pytest.mark.parametrize("estimator", SMALL)
def test_the_same_seed_gives_the_same_model(estimator, spectra):
    first, second = (estimator.fit(*spectra).hash for _ in range(2))
    other = type(estimator)(**estimator.get_params() | {"random_state": 1}).fit(*spectra).hash
    assert first == second != other


@pytest.mark.parametrize("kind", ["model", "paper_model"])
def test_saved_and_exported_models_agree(demo, kind, request, tmp_path):
    fitted, X = request.getfixturevalue(kind), demo.training_data()[0]
    loaded = ch.load_model(fitted.save(tmp_path / "m.json"))
    assert type(loaded) is type(fitted) and loaded.card_ == fitted.card_ and loaded.card_.simulated
    np.testing.assert_array_equal(
        loaded.predict(X[X.columns[::-1]].assign(other="x")), fitted.predict(X)
    )
    exported = fitted.to_keras()(feature_matrix(fitted.predictor_.features, X))
    np.testing.assert_allclose(exported[:, 0], fitted.predict(X), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("folder", "name"), [("v1", "bp"), ("v1", "reliable"), *((f"v{n}", "adapted") for n in "234")]
)
def test_a_model_of_an_earlier_format_still_opens_whole(folder, name, tmp_path):
    expected = json.loads((FIXTURES / folder / "expected.json").read_text())
    loaded, X = ch.load_model(FIXTURES / folder / f"{name}.json"), pd.DataFrame(expected["X"])
    np.testing.assert_allclose(
        [loaded.predict(X), *loaded.predict_interval(X)], expected[name], rtol=1e-4
    )
    assert loaded.card_.verdict == "A frozen test model." and list(loaded.unfamiliar(X)) == [
        False,
        False,
        True,
    ]
    assert ch.load_model(loaded.save(tmp_path / "again.json")).hash == loaded.hash


@pytest.mark.parametrize("name", ["v1/reliable", "v2/adapted", "v3/adapted"])
def test_nothing_overwrites_a_stored_models_estimate_on_a_map(name, tmp_path):
    model, bands = ch.load_model(FIXTURES / f"{name}.json"), water_dn()
    bands["B5"] = bands["B5"] * np.linspace(0.5, 6, 12)
    scene = ch.open_scene(write_raster(tmp_path / "s.tif", bands))
    layers = ch.open_map(ch.map_scene(model, scene, tmp_path / "m.tif"))
    expected = model.predict(ch.deglint(scene).to_dataframe(["y", "x"]))
    np.testing.assert_allclose(layers.estimate.values.ravel(), expected, rtol=1e-3)
    assert not (layers["flags"].astype(int) & 64).any()


def test_a_version_1_study_file_still_opens_whole(tmp_path):
    import tomllib

    path = FIXTURES / "v1/study.toml"
    stored = tomllib.loads(path.read_text("utf-8"))
    stored["samples"]["select"] = ["CHL"]  # one name is a list of one
    assert ch.load_study(path, tmp_path).settings.model_dump(exclude_unset=True) == stored


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: text.replace('"weights": [', '"weights": [1, ', 1), "checksum"),
        (lambda text: text.replace('"format": 5', '"format": 6'), "newer release"),
        (lambda text: "[1, 2]", "not a saved model"),
    ],
)
def test_a_damaged_model_is_refused(paper_model, tmp_path, damage, message):
    path = paper_model.save(tmp_path / "m.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(ch.ChlaError, match=message):
        ch.load_model(path)


def test_a_missing_band_a_gap_or_other_preprocessing_is_an_error(demo, model):
    X = demo.training_data()[0]
    with pytest.raises(ch.ChlaError, match="B5 is missing"):
        model.predict(X.drop(columns="B5"))
    with pytest.raises(ch.ChlaError, match="NaN"):
        model.predict(X.assign(B5=np.nan))
    with pytest.raises(ch.ChlaError, match=r"glint = 0\.3"):
        model.predict(ch.deglint(pd.DataFrame(X.to_dict()), 0.3))
    with pytest.raises(ch.ChlaError, match="same preprocessing"):
        demo.with_settings(preprocessing={"glint": 0.3}).mapper(model)


def test_estimates_stay_positive_and_finite_for_any_reflectance(model):
    values = np.random.default_rng(0).choice([-0.05, -0.001, 0, 1e-9, 0.02, 1.5], (2000, 12))
    X = pd.DataFrame(values, columns=model.feature_names_in_)
    estimate, (low, high) = model.predict(X), model.predict_interval(X)
    assert np.isfinite(high).all() and ((low > 0) & (low <= estimate) & (estimate <= high)).all()
    assert model.unfamiliar(X).mean() > 0.99


def test_intervals_widen_with_their_level_and_need_calibration(demo, model, paper_model):
    X = demo.training_data()[0]
    assert (model.predict_interval(X, 0.5)[1] < model.predict_interval(X, 0.99)[1]).all()
    assert model.unfamiliar(X).mean() < 0.02
    with pytest.raises(ch.ChlaError, match="calibrate"):
        paper_model.predict_interval(X)


@pytest.mark.parametrize("rows", [2, 3, 7])
def test_very_few_rows_still_give_a_sane_model(spectra, rows):
    X, y = spectra
    estimates = ch.ChlaRegressor(random_state=0).fit(X[:rows], y[:rows]).predict(X)
    assert y.min() / 5 < estimates.min() <= estimates.max() < 5 * y.max()


def test_a_single_hidden_unit_trains(spectra):
    assert ch.BPRegressor(None, hidden=1, random_state=0).fit(*spectra).score(*spectra) > 0.6


def test_scores_match_the_zhuhai_papers_table_5_and_scikit_learn():
    measured = [15, 19, 23, 19, 19, 15, 4.8, 21]
    predicted = [14.53, 18.41, 21.87, 23.14, 18.04, 14.52, 5.64, 17.10]
    scores = ch.score(measured, predicted)
    assert (round(scores["rmse"], 2), round(scores["mre"], 2)) == (2.12, 9.66)
    assert scores["r2"] == pytest.approx(metrics.r2_score(measured, predicted)) == 1 - scores["arv"]
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(measured, predicted))
    assert scores["mse"] == pytest.approx(metrics.mean_squared_error(measured, predicted))


def test_log_scores_by_hand():
    scores = ch.score([1, 10, 100], [0.5, 5, 1000])
    assert (scores["mdsa"], scores["sspb"]) == pytest.approx((100, -100))
    assert scores["log_rmse"] == pytest.approx(np.sqrt((2 * 0.30103**2 + 1) / 3), rel=1e-5)
    assert ch.score([1], [-3])["log_rmse"] == pytest.approx(2)  # counted, not dropped


def test_intervals_from_few_errors_are_students_prediction_interval(spectra):
    X, y = spectra
    model = ch.BPRegressor(None).fit(X, y)
    estimates = model.predict(X[:5])
    _, high = model.calibrate(X[:5], estimates + np.arange(-2, 3)).predict_interval(X[:5])
    # The errors' deviation is 1.581, and t at 95% with four degrees of freedom is 2.132.
    np.testing.assert_allclose(high - estimates, 2.132 * 1.581 * np.sqrt(1.2), rtol=1e-3)


def test_adopted_weights_give_the_hand_worked_estimates():
    X, y = np.array([[2.0], [4.0], [6.0]]), np.array([10.0, 15.0, 30.0])
    model = ch.BPRegressor(hidden=1).adopt(X, y, [2, -1, 0.5, 0.25])
    expected = 10 + 20 * (0.5 * np.tanh([-1, 0, 1]) + 0.25)
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-5)
    for weights in ([2, -1, 0.5], [2, -1, 0.5, np.nan]):
        with pytest.raises(ch.ChlaError, match="4 finite weights"):
            model.adopt(X, y, weights)
