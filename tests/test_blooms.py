"""The worse the bloom, the more surely it must be reported; and nothing else may pass for one."""

from datetime import date

import documented as flag
import lake
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from lake import KM2, LAKE, PIXEL_KM2, SCUM, scene, western
from scene_maker import write_raster

import chla_helpers as ch
from chla_helpers.core.settings import Preprocessing
from chla_helpers.imagery.grids import Zones


@pytest.fixture(scope="module")
def models():
    """All but the last are trained on 1 to 20 µg/L."""
    X, y = lake.training_data()
    paper = ch.BPRegressor(epochs=10, pop_size=10, random_state=0).fit(X[::2], y[::2])
    return {
        "adapted": ch.ChlaRegressor(random_state=0).fit(X, y),
        "local": ch.ChlaRegressor(random_state=0, prior=None).fit(X, y),
        "paper": paper.calibrate(X[1::2], y[1::2]),
        "global": ch.global_model(),
    }


WITH_GLOBAL_MODEL = [("adapted", "local"), ("global", "local"), ("global", "earth-engine")]
EVERY_WAY = [*WITH_GLOBAL_MODEL, ("local", "local"), ("paper", "local")]


@pytest.fixture(params=EVERY_WAY, ids="-".join)
def monitor(request, models, tmp_path):
    """Gives the series of some scenes, and their mapper."""
    kind, source = request.param
    with lake.studies(source) as study_of:

        def run(*scenes, **changes):
            study = study_of(tmp_path, scenes, **changes)
            mapper = study.mapper(models[kind])
            return ch.zone_series(mapper, study.zones(), study.imagery.days, 15, 0.2), mapper

        yield run


@pytest.mark.parametrize("monitor", WITH_GLOBAL_MODEL, indirect=True, ids="-".join)
def test_a_dense_bloom_over_part_or_all_of_the_lake(monitor):
    series, mapper = monitor(scene(), scene((western(0.6), 100, 6)), scene(chl=100))
    assert list(series.status) == ["clear"] * 3 and list(ch.in_bloom(series)) == [False, True, True]
    np.testing.assert_allclose(
        series.bloom_km2, [0, 59 * 96 * PIXEL_KM2, 98 * 96 * PIXEL_KM2], atol=0.05
    )
    assert series.estimate[0] < 10 and series.estimate[1] > 25 and series.estimate[2] > 40
    risk = ch.bloom_risk(series).iloc[0]
    assert (risk.risk, risk.date) == ("bloom", date(2023, 6, 21))
    assert ch.open_map(mapper.map("2023-06-21")).estimate.median() > 40
    both = ch.open_map(mapper.composite(["2023-06-01", "2023-06-21"]))
    assert both.estimate.median() > 2.5 * series.estimate[0]


@pytest.mark.parametrize("scl", [6, 4])  # as water, or as plants
def test_scum_is_flagged_drawn_and_counted_and_does_not_shrink_the_lake(monitor, scl):
    cloudy = scene((western(0.92), lake.CLOUD, 9))
    series, mapper = monitor(scene(), cloudy, scene((western(0.7), SCUM, scl)))
    assert list(series.status) == ["clear", "too few clear pixels", "clear"]
    np.testing.assert_allclose(series.water_km2, KM2, rtol=0.01)
    row = series.iloc[2]
    assert (row.bloom_km2, row.scum_km2) == pytest.approx([0.7 * KM2] * 2, rel=0.01)
    assert (
        row.lower_bound and 1 < row.estimate < 10 and ch.bloom_risk(series).risk.iloc[0] == "bloom"
    )
    both = ch.open_map(mapper.composite(["2023-06-01", "2023-06-21"]))
    assert (both["flags"] >= flag.SOME_SCUM).sum() == pytest.approx(6860, abs=10)
    assert ch.is_water(both["flags"].values[both.estimate > 0]).all()
    for path in (mapper.composite(["2023-06-21"]), mapper.map("2023-06-21")):
        assert (ch.open_map(path)["flags"] == flag.SCUM).sum() == 6860
    legend = ch.plots.map_grid({"": ch.open_map(path)}).legends[0]
    assert "Scum or floating plants" in [text.get_text() for text in legend.get_texts()]
    zones = Zones(mapper.imagery.grid(), {"Whole area": mapper.imagery.outline})
    (found,) = ch.changes(mapper, zones, series.iloc[[0, 2]], 0.2).itertuples()
    assert np.isnan(found.change_percent) and "scum" in found.finding


def test_drawdown_grass_and_a_green_tidal_flat_are_no_bloom(monitor):
    flat = lake.spectrum(0.05, 0.07, 0.06, 0.09, 0.12, 0.12, 0.04)
    exposed = [(lake.GRASS, 4), (lake.MUD, 5), (flat, 6)]
    dates = [scene((western(0.3), what, scl)) for what, scl in exposed]
    series, _ = monitor(scene(), scene(), scene(), *dates)
    assert (series.scum_km2 == 0).all() and not ch.in_bloom(series)[:5].any()
    np.testing.assert_allclose(series.water_km2 / KM2, [1, 1, 1, 0.7, 0.7, 1], rtol=0.01)


def test_milky_water_is_water_and_no_bloom_while_snow_and_ice_stay_out(monitor):
    milky = lake.spectrum(0.24, 0.2, 0.05, 0.035, 0.015, 0.01, 0.005)
    snow = lake.spectrum(0.85, 0.85, 0.83, 0.82, 0.78, 0.75, 0.04)
    ice = lake.spectrum(0.28, 0.28, 0.26, 0.25, 0.21, 0.19, 0.008)
    grey_ice = lake.spectrum(0.25, 0.24, 0.2, 0.17, 0.11, 0.1, 0.01)
    covers = [(milky, 6), (grey_ice, 11), (snow, 7), (ice, 6), (ice, 11)]
    series, _ = monitor(*[scene((LAKE, what, scl)) for what, scl in covers])
    assert list(series.clear_share.round(2)) == [1, 0, 0, 0, 0]
    assert not ch.in_bloom(series).any()


def test_scenes_that_cover_a_tenth_of_an_area_show_too_little(monitor):
    series, _ = monitor(scene(), area=lake.box(columns=10 * lake.SIZE))
    assert series.status[0] == "too few clear pixels"
    assert series.clear_share[0] == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize("crs", ["EPSG:3857", "EPSG:4326", "+proj=utm +zone=50 +units=us-ft"])
def test_areas_are_ground_areas_in_any_coordinate_system(tmp_path, crs):
    study = lake.study_of(tmp_path, [scene()])
    (path,) = tmp_path.glob("*.tif")
    moved = ch.open_scene(path).rio.reproject(crs, nodata=np.nan)
    moved.rio.to_raster(path)
    series = ch.zone_series(study.mapper(), study.zones(), study.imagery.days, 15, 0.2)
    assert series.water_km2[0] == pytest.approx(KM2, rel=0.02)


@pytest.mark.parametrize("kind", ["adapted", "global"])
@settings(max_examples=6, phases=[Phase.generate])
@given(
    share=st.floats(0.005, 1),
    calm=st.floats(1, 30),
    rises=st.lists(st.floats(1.5, 5), min_size=3, max_size=3),
)
def test_more_chlorophyll_never_lowers_the_risk_or_the_bloom_area(
    models, tmp_path_factory, kind, share, calm, rises
):
    levels = [*np.minimum(calm * np.cumprod([1, *rises]), 300), SCUM]
    scenes = [scene((western(share), level, 6), chl=calm) for level in levels]
    study = lake.study_of(tmp_path_factory.mktemp("lake"), scenes)
    series = ch.zone_series(study.mapper(models[kind]), study.zones(), study.imagery.days, 15, 0.2)
    risks = [ch.bloom_risk(series[: n + 1]).risk.iloc[0] for n in range(len(series))]
    assert (np.diff([["unlikely", "possible", "bloom"].index(risk) for risk in risks]) >= 0).all()
    assert (np.diff(series.bloom_km2) >= 0).all()


def test_days_old_counts_from_today(tmp_path):
    study = lake.study_of(tmp_path, [scene()])
    series = ch.zone_series(study.mapper(), study.zones(), study.imagery.days, 15, 0.2)
    assert ch.bloom_risk(series, today=date(2024, 7, 1)).days_old.iloc[0] == 396
    assert ch.bloom_risk(series).days_old.iloc[0] == (date.today() - date(2023, 6, 1)).days


def test_another_parameter_has_no_bloom_and_no_algae_green(tmp_path):
    card = ch.Card(parameter="Turbidity", unit="NTU")
    model = ch.ChlaRegressor(card=card).fit(*(part[::15] for part in lake.training_data()))
    scenes = [scene((western(0.3), SCUM, 6), chl=15)]
    study = lake.study_of(tmp_path, scenes, parameter="Turbidity", unit="NTU")
    mapper = study.mapper(model)
    series = ch.zone_series(mapper, study.zones(), study.imagery.days, 5, 0.2)
    risk = ch.bloom_risk(series)
    assert risk.risk.iloc[0] == "exceedance" and "bloom" not in risk.to_csv(header=False)
    assert risk.bloom_km2.iloc[0] == pytest.approx(
        69 * 96 * PIXEL_KM2, rel=0.02
    )  # scum is no reading
    figure = ch.plots.map_grid({"": ch.open_map(mapper.map("2023-06-01"))})
    assert figure.axes[0].images[0].cmap.name == "turbid"


def test_a_sample_in_scum_is_no_matchup_and_says_why(tmp_path):
    write_raster(tmp_path / "20230601T030000.tif", scene((LAKE, SCUM, 6)))
    west, south, east, north = lake.box()
    row = f"A,2023-06-01,{(west + east) / 2},{(south + north) / 2},900"
    (tmp_path / "s.csv").write_text(f"site,date,lon,lat,chl\n{row}")
    keys = 'timezone = "UTC"\nsamples.files = "s.csv"\nimagery.files = "*.tif"'
    (tmp_path / "study.toml").write_text(keys)
    assert list(ch.load_study(tmp_path, tmp_path).ledger().fate) == ["scum or floating plants"]


def test_real_water_is_seldom_taken_for_scum(data, workspace):
    rows = pd.read_csv(data / "taiwan/final_data.csv")
    bands = {name: rows[name].to_numpy() for name in ch.bands_in(rows)}
    flags = ch.preprocess(bands | {"SCL": np.full(len(rows), 6)}, Preprocessing())["flags"]
    assert (flags[rows.Chl_a < 20] == flag.SCUM).mean() < 0.005
