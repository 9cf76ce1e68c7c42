"""Chances, and that every sample counts."""

from pathlib import Path

import geopandas
import lake
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lake import scene, western
from test_monitoring import position, series_of, write_samples

import chla_helpers as ch

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def harsha(data, workspace):
    return ch.load_study("harsha", workspace)


def test_the_chance_agrees_with_the_interval():
    X, model = lake.training_data()[0][70:71], ch.global_model()
    (low,), (high,) = model.predict_interval(X)
    chances = [model.predict_chance(X, at).item() for at in (low, model.predict(X).item(), high)]
    assert chances == pytest.approx([0.95, 0.5, 0.05], abs=1e-4)


@given(st.floats(0.01, 1000), st.floats(1, 10))
def test_a_higher_threshold_is_never_more_likely(threshold, factor):
    X, model = lake.training_data()[0], ch.global_model()
    lower, higher = (model.predict_chance(X, at) for at in (threshold, threshold * factor))
    assert (higher >= 0).all() and (higher <= lower + 1e-12).all() and (lower <= 1).all()


def test_the_chance_is_calibrated_on_taiwans_reservoirs(data, workspace):
    X, y, _ = ch.load_study("taiwan", workspace).training_data()
    chance, reached = ch.global_model().predict_chance(X, 10), y >= 10
    assert np.mean((chance - reached) ** 2) < 0.6 * reached.var()
    assert reached[chance >= 0.8].mean() > 0.8 and reached[chance <= 0.1].mean() < 0.1


@pytest.mark.parametrize("source", ["local", "earth-engine"])
def test_a_places_chance_is_that_of_a_sample_from_a_random_spot(tmp_path, source):
    with lake.studies(source) as study_of:
        study = study_of(tmp_path, [scene(chl=8), scene((western(0.3), lake.SCUM, 6), chl=8)])
        series = series_of(study)
        pixels = study.imagery.scene("2023-06-01")
    X = ch.deglint(
        pd.DataFrame({b: pixels[b].values[20:100, 20:100].ravel() for b in ch.bands_in(pixels)})
    )
    by_hand = ch.global_model().predict_chance(X, 10).mean()
    assert list(series.chance) == pytest.approx([by_hand, 0.3 + 0.7 * by_hand], abs=0.01)


def test_places_of_one_state_are_ranked_by_chance_and_the_map_draws_it(tmp_path):
    areas = {
        name: lake.degrees((20, 100), (at, at + 20)) for name, at in {"A": 15, "B": 80}.items()
    }
    study = lake.study_of(tmp_path, [scene((western(0.5), 12, 6), chl=16)], areas=areas)
    risk = ch.bloom_risk(series_of(study))
    assert list(risk.index) == ["B", "A"] and set(risk.risk) == {"possible"}
    layers = ch.open_map(study.mapper().map("2023-06-01"))
    drawn = ch.plots.map_grid({"": layers}, threshold=10, chance=True).axes[0].images[0].get_array()
    assert drawn[30:90, 80:95].mean() == pytest.approx(100 * risk.chance["B"], abs=1)


def test_a_model_with_no_errors_gives_no_chance_and_claims_no_certainty(tmp_path):
    model = ch.BPRegressor(None, random_state=0).fit(*lake.training_data())
    study = lake.study_of(tmp_path, [scene(chl=2), scene(chl=15)])
    series = ch.zone_series(study.mapper(model), study.zones(), study.imagery.days, 10, 0.2)
    assert list(series.state) == ["cannot tell", "possible"] and series.chance.isna().all()
    with pytest.raises(ch.ChlaError, match="calibrate"):
        model.predict_chance(lake.training_data()[0], 10)


@pytest.mark.parametrize("stored", ["v1/reliable.json", "v2/adapted.json", "v3/adapted.json"])
def test_an_older_default_model_never_calls_water_unlikely(tmp_path, stored):
    model = ch.load_model(ch.load_model(FIXTURES / stored).save(tmp_path / "again.json"))
    study = lake.study_of(tmp_path, [scene()])
    series = ch.zone_series(study.mapper(model), study.zones(), study.imagery.days, 1000, 0.2)
    assert model.card_.may_miss_blooms and series.state.item() == "cannot tell"


def test_amatitlans_east_basin_likely_fell(data, tmp_path):
    study = ch.load_study("amatitlan", tmp_path)
    mapper, zones = study.mapper(), study.zones(["East basin"])
    series = ch.zone_series(mapper, zones, ["2026-04-13", "2026-04-28"], 10, 0.2)
    change = ch.changes(mapper, zones, series, 0.2).iloc[0]
    assert change.finding == "likely a fall" and 0.05 < change.rise_chance < 0.2


def test_samples_that_share_a_value_all_count(harsha):
    X, y, _ = harsha.training_data()
    sevens = ch.ChlaRegressor().fit(X[:3], [7, 7, 7])
    five = np.arange(0, 34, 7).repeat(3)
    triplicates = ch.ChlaRegressor().fit(X.iloc[five], y[five])
    assert 9 < sevens.predict(X).mean() < 14 and 6.5 < triplicates.predict(X).mean() < 9


def test_a_limit_is_a_bound(harsha, data, tmp_path):
    points = geopandas.read_file(data / "harsha/Harsha_wq_points_sub.gpkg").to_crs(4326).geometry
    rows = [(f"S{n}", "2016-08-08", (at.x, at.y), "<12") for n, at in enumerate(points[:11])]
    write_samples(tmp_path, rows)
    study = harsha.with_settings(samples={"files": str(tmp_path / "samples.csv")})
    assert study.model().predict(harsha.training_data()[0]).mean() < 12

    X = lake.training_data()[0][:11]  # about 1 µg/L, which a high limit must not raise
    unaided = ch.global_model().predict(X)
    fitted = ch.ChlaRegressor().fit(X, np.full(11, 25), bounds=np.full(11, -1))
    np.testing.assert_allclose(fitted.predict(X), unaided, rtol=1e-4)


@pytest.mark.parametrize("source", ["local", "earth-engine"])
def test_replicates_in_a_pixel_are_one_matchup_and_a_wild_value_has_that_fate(tmp_path, source):
    lon, lat = position(30, 30)
    rows = [(f"R{n}", "2023-06-01", (lon + n * 1e-6, lat), 2 + n) for n in range(3)]
    rows += [
        (name, "2023-06-01", position(50, at), chl)
        for name, at, chl in [("A", 50, 3), ("B", 70, 3000)]
    ]
    write_samples(tmp_path, rows)
    with lake.studies(source) as study_of:
        study = study_of(tmp_path, [scene()], samples={"files": "samples.csv"})
        assert list(study.matchups().value) == [3, 3, 3000]
        assert list(study.ledger().fate.str.contains("wild")) == [False] * 4 + [True]


def test_the_validated_interval_is_the_maps(harsha):
    tested = harsha.training.validation.estimates
    low, high = harsha.model().predict_interval(harsha.training_data()[0])
    assert (tested.high / tested.low).median() == pytest.approx(np.median(high / low), rel=0.15)
