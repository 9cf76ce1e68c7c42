"""Only open water raises an alarm, and only water that was seen is called calm."""

from datetime import date

import documented as flag
import lake
import numpy as np
import pandas as pd
import pytest
import shapely
from lake import CLOUD, LAKE, MATS, MUD, PIXEL_KM2, SCUM, degrees, scene, western
from scene_maker import write_raster

import chla_helpers as ch

OVERCAST = scene((np.s_[:, :], CLOUD, 9))


def series_of(study, threshold=20):
    zones = study.zones(stations=True)
    return ch.zone_series(study.mapper(), zones, study.imagery.days, threshold, 0.2)


@pytest.fixture(params=["local", "earth-engine"])
def watch(request, tmp_path):
    """Gives the study of some scenes, on each source."""
    with lake.studies(request.param) as study_of:
        yield lambda *scenes, **changes: study_of(tmp_path, scenes, **changes)


LATEST_SCENES = {
    "calm": ([scene()], "unlikely"),
    "calm, then overcast": ([scene(), OVERCAST], "unlikely"),
    "dense": ([scene(chl=150)], "bloom"),
    "a bloom, then a calm quarter": (
        [scene((western(0.7), 150, 6)), scene((western(0.75), CLOUD, 9))],
        "bloom",
    ),
    "17% clear, all high": ([scene((western(0.83), CLOUD, 9), chl=150)], "bloom"),
    "drawn down, high": ([scene((western(0.85), MUD, 5), chl=150)], "bloom"),
    "drawn down, low": ([scene((western(0.85), MUD, 5))], "cannot tell"),
    "mats over a third": ([scene((western(0.34), MATS, 4))], "cannot tell"),
    "mats that SCL calls water": ([scene((western(0.7), MATS, 6))], "cannot tell"),
    "mats over all": ([scene((LAKE, MATS, 4))] * 2, "cannot tell"),
    "scum for four dates": ([scene((western(0.7), SCUM, 4))] * 4, "bloom"),
    "a small patch": ([scene((np.s_[50:65, 50:65], 150, 6))], "possible"),
}


@pytest.mark.parametrize("case", LATEST_SCENES)
def test_the_state_after_a_calm_date(watch, case):
    scenes, expected = LATEST_SCENES[case]
    assert ch.bloom_risk(series_of(watch(scene(), *scenes))).risk.item() == expected


def test_a_lake_that_was_never_mostly_seen_is_not_called_calm(tmp_path):
    series = series_of(lake.study_of(tmp_path, [scene((western(0.75), CLOUD, 9))]))
    assert series.clear_share.item() == pytest.approx(0.25, abs=0.01)
    assert ch.bloom_risk(series).risk.item() == "cannot tell"


def test_a_point_counts_as_an_area_does_and_a_future_scene_does_not(tmp_path):
    intake = shapely.box(*degrees((50, 51), (50, 51))).centroid.coords[0]
    scenes = [scene(), scene((np.s_[47:54, 47:54], 150, 6)), scene()]
    series = series_of(lake.study_of(tmp_path, scenes, points={"Intake": intake}))
    risk = ch.bloom_risk(series, today=date(2023, 6, 15))
    assert risk.risk.to_dict() == {"Intake": "bloom", "Whole area": "unlikely"}


def test_the_shore_and_a_bridge_are_flagged_and_left_out(watch):
    bridge = lake.spectrum(0.1, 0.12, 0.11, 0.11, 0.1, 0.1, 0.08)
    mixed = scene((np.s_[12:108, 11:109], 2.7, 6), (np.s_[11:109, 60:61], bridge, 6), chl=150)
    study = watch(mixed)
    layers = ch.open_map(study.mapper().map("2023-06-01"))
    flags = layers["flags"].values
    assert ch.is_water(flags).sum() == layers.estimate.count() == 98 * 100
    assert ch.is_open(flags).sum() == 96 * (98 - 3)
    row = series_of(study).iloc[0]
    assert (row.state, row.rests_on, row.bloom_km2) == ("unlikely", "open water", 0)
    assert row.estimate == pytest.approx(layers.estimate.values[ch.is_open(flags)].mean(), 1e-4)


def test_no_seam_shows_between_blocks(tmp_path):
    wide = {band: np.tile(values, (1, 6))[:, 98:] for band, values in scene().items()}
    write_raster(tmp_path / "scene.tif", wide)  # a shore lies at column 512
    path = ch.map_scene(ch.global_model(), tmp_path / "scene.tif", tmp_path / "map.tif")
    flags = ch.open_map(path)["flags"].values
    np.testing.assert_array_equal(flags[:, 500:530], flags[:, 380:410])


@pytest.mark.parametrize(("chl", "state"), [(2.7, "unlikely"), (150, "possible")])
def test_a_narrow_river_gets_an_answer_that_says_what_it_rests_on(tmp_path, chl, state):
    river = scene((LAKE, lake.GRASS, 4), (western(0.02), chl, 6))
    row = series_of(lake.study_of(tmp_path, [river])).iloc[0]
    assert (row.state, row.rests_on) == (state, "doubtful water") and row.estimate > 0


def test_excluded_water_keeps_its_estimate_under_a_flag(watch):
    study = watch(scene((western(0.3), 150, 6)), exclude=[degrees((0, 120), (0, 42))])
    row = series_of(study).iloc[0]
    assert row.state == "unlikely" and row.water_km2 == pytest.approx(68 * 98 * PIXEL_KM2, 0.01)
    layers = ch.open_map(study.mapper().map("2023-06-01"))
    high = layers.estimate.values > 50
    assert (
        high.sum() == 30 * 98 and (layers["flags"].values[high].astype(int) & flag.EXCLUDED).all()
    )


def test_an_outline_does_not_make_a_wet_field_into_scum(tmp_path):
    corners = shapely.box(*degrees((1, 119), (1, 119))).exterior.coords[:4]
    (tmp_path / "a.geojson").write_text(shapely.to_geojson(shapely.Polygon(corners[:3])))
    study = lake.study_of(tmp_path, [scene((np.s_[110:, :], MATS, 4))], area="a.geojson")
    assert series_of(study).scum_km2.item() == 0


@pytest.mark.parametrize(
    ("keys", "threshold"),
    [
        ({}, 10),
        ({"unit": "mg/m3"}, 10),
        ({"unit": "mg/L"}, None),
        ({"parameter": "Turbidity"}, None),
    ],
)
def test_only_chlorophyll_in_micrograms_has_a_usual_threshold(tmp_path, keys, threshold):
    assert lake.study_of(tmp_path, [], **keys).settings.bloom_threshold == threshold


def test_without_a_threshold_there_is_a_mean_but_no_state(tmp_path):
    risk = ch.bloom_risk(series_of(lake.study_of(tmp_path, [scene(chl=150)]), None)).iloc[0]
    assert risk.risk == "cannot tell" and "bloom_threshold" in risk.reason and risk.estimate > 50


def test_the_norm_leaves_out_the_same_bloom_across_new_year():
    days = pd.to_datetime(["2022-01-15", "2022-12-20", "2023-01-15"])
    series = pd.DataFrame({"date": days, "kind": "area", "zone": "A", "estimate": [2, 50, 50]})
    np.testing.assert_allclose(ch.with_anomalies(series).norm, [50, 2, 2])


@pytest.mark.parametrize(("scenes", "offset"), [("aquileia", None), ("parana/*.tif", -1000)])
def test_a_real_lagoon_and_a_real_river_give_no_bloom(data, tmp_path, scenes, offset):
    box = list(ch.open_scene(next(data.glob(scenes)), offset).rio.transform_bounds("EPSG:4326"))
    imagery = {"files": str(data / scenes), "offset": offset}
    study = lake.study_of(tmp_path, [], area=box, imagery=imagery)
    assert not ch.in_bloom(series_of(study, 10)).any()
    layers = ch.open_map(study.mapper().map(study.imagery.days[-1]))
    assert ch.is_open(layers["flags"].values[layers.estimate > 20]).mean() < 0.2
