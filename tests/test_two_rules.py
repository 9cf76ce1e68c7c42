"""A map depends on its scene alone, and a state on its place, its date and earlier dates."""

import documented as flag
import lake
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from lake import CLOUD, GRASS, LAKE, MATS, MUD, SCUM, degrees, scene, western
from scene_maker import write_raster
from typer.testing import CliRunner

import chla_helpers as ch
from chla_helpers.cli.commands import app

NOTHING = dict.fromkeys(CLOUD, 0.0)
COVERS = [(2.7, 6), (150, 6), (SCUM, 4), (MATS, 4), (MUD, 5), (CLOUD, 9), (NOTHING, 0)]
any_scene = st.builds(
    lambda share, cover: scene((western(share), *cover)), st.floats(0, 1), st.sampled_from(COVERS)
)
few_examples = settings(
    max_examples=5,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture(params=["local", "earth-engine"])
def study_of(request, tmp_path_factory):
    with lake.studies(request.param) as made:
        yield lambda scenes, **keys: made(tmp_path_factory.mktemp("lake"), scenes, **keys)


def series_of(study, days=None):
    return ch.zone_series(study.mapper(), study.zones(), days or study.imagery.days, 20, 0.2)


@few_examples
@given(scenes=st.lists(any_scene, min_size=2, max_size=3))
def test_a_map_is_that_of_its_scene_alone(study_of, scenes):
    study = study_of(scenes)
    in_study = ch.open_map(study.mapper().map("2023-06-11"))
    folder = study.path.parent
    if ch.is_water(in_study["flags"]).any():
        path = ch.map_scene(ch.global_model(), folder / "20230611T030000.tif", folder / "map.tiff")
        alone = ch.open_map(path).sel(x=in_study.x, y=in_study.y)
        np.testing.assert_array_equal(in_study["flags"], alone["flags"])
        np.testing.assert_allclose(in_study.estimate, alone.estimate, rtol=1e-3)


@few_examples
@given(scenes=st.lists(any_scene, min_size=3, max_size=5), last=st.integers(0, 2))
def test_a_row_ignores_later_dates_other_places_and_what_else_is_asked(study_of, scenes, last):
    place = {"Bay": degrees((20, 60), (5, 70))}
    small = study_of(scenes[: last + 1], areas=place)
    alone = series_of(small, small.imagery.days[-1:])
    others = {"Other": degrees((50, 100), (50, 115)), "Far": degrees((0, 50), (600, 650))}
    large = series_of(study_of(scenes, areas=others | place, area=lake.box(700)))
    row = large[(large.zone == "Bay") & (large.date == alone.date[0])].reset_index(drop=True)
    pd.testing.assert_frame_equal(row, alone, rtol=1e-5)


@pytest.mark.parametrize(("earlier", "dates"), [(scene(), 3), (scene((LAKE, CLOUD, 9)), 13)])
def test_only_a_bounded_number_of_earlier_dates_is_read(tmp_path, earlier, dates):
    study = lake.study_of(tmp_path, [earlier] * 16)
    series_of(study, study.imagery.days[-2:-1])
    assert len(list(tmp_path.glob("workspace/cache/totals/*"))) == dates


def test_the_command_gives_the_flags_of_a_study(tmp_path):
    study = lake.study_of(tmp_path, [scene(), scene((western(0.3), MATS, 4))])
    arguments = ["map", tmp_path / "20230611T030000.tif", "--out", tmp_path / "out/map.tif"]
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    ours = ch.open_map(study.mapper().map("2023-06-11"))
    theirs = ch.open_map(tmp_path / "out/map.tif").sel(x=ours.x, y=ours.y)
    np.testing.assert_array_equal(ours["flags"], theirs["flags"])


def test_a_reservoir_that_draws_down_is_judged_on_its_water(study_of):
    plants = (np.s_[11:109, 10:15], MATS, 4)
    shares = [0.1, 0.2, 0.3, 0.4, 0.5]
    series = series_of(study_of([scene(), *(scene((western(s), MUD, 5), plants) for s in shares)]))
    assert set(series.state) == {"unlikely"}
    assert series.water_km2.iloc[-1] == pytest.approx(lake.KM2 / 2)


def test_a_later_flood_does_not_make_a_green_bank_a_bloom(study_of):
    series = series_of(study_of([scene((western(0.3), MATS, 4))] * 4 + [scene()]))
    assert set(series.state) == {"unlikely"}


def test_mats_are_set_against_the_last_clear_view_not_the_first_year(study_of):
    low, cloudy = scene((western(0.6), GRASS, 4)), scene((LAKE, CLOUD, 9))
    series = series_of(study_of([low, low, scene(), cloudy, scene((western(0.34), MATS, 4))]))
    risk = ch.bloom_risk(series).iloc[0]
    assert risk.risk == "cannot tell" and risk.date == series.date.max().date()


@pytest.mark.parametrize("columns", [100, 550, 1650])
def test_a_pond_under_scum_is_a_bloom_in_a_study_of_any_width(tmp_path, columns):
    pond = np.s_[50:55, 50:55]
    scenes = [scene((LAKE, GRASS, 4), (pond, what, 6)) for what in (2.7, SCUM)]
    areas = {"Pond": degrees((45, 60), (45, 60))}
    study = lake.study_of(tmp_path, scenes, area=lake.box(columns), areas=areas)
    assert list(series_of(study).state) == ["unlikely", "bloom"]


def test_a_date_at_a_swaths_edge_is_the_same_alone(study_of):
    study = study_of([scene(), scene((np.s_[:, :80], NOTHING, 0))])
    alone, both = series_of(study, ["2023-06-11"]), series_of(study)
    assert alone.state.item() == both.state[1] == "cannot tell"
    assert alone.clear_share.item() == pytest.approx(0.3)


def test_an_excluded_circle_and_a_long_shore_pass_the_self_check(study_of, tmp_path):
    fingers = [(np.s_[11:105, column : column + 2], GRASS, 4) for column in range(12, 108, 5)]
    circle = shapely.box(*lake.box()).centroid.buffer(0.006)
    (tmp_path / "bed.geojson").write_text(shapely.to_geojson(circle))
    study = study_of([scene(*fingers)], exclude=[str(tmp_path / "bed.geojson")])
    assert (ch.open_map(study.mapper().map("2023-06-01"))["flags"] >= flag.EXCLUDED).any()


def test_a_stored_map_with_flag_2048_opens_and_is_drawn(tmp_path):
    write_raster(tmp_path / "scene.tif", scene())
    path = ch.map_scene(ch.global_model(), tmp_path / "scene.tif", tmp_path / "map.tif")
    with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
        file.write(np.full((10, 120), flag.UNSEEN, "f4"), file.count, ((0, 10), (0, 120)))
    layers = ch.open_map(path)
    assert (ch.is_water(layers["flags"]) == layers.estimate.notnull()).all()
    legend = ch.plots.map_grid({"": layers}).legends[0]
    assert ch.explain_flags(flag.UNSEEN).capitalize() in [t.get_text() for t in legend.get_texts()]


def test_amatitlan_is_a_bloom_on_every_date_with_no_bottom_or_cloudy_roofs(data, tmp_path):
    study = ch.load_study("amatitlan", tmp_path)
    mapper, days = study.mapper(), study.imagery.days
    series = ch.zone_series(mapper, study.zones(["Whole lake"]), days, 10, 0.2)
    assert list(series.state) == ["bloom"] * 8 and series.scum_km2.iloc[-1] > 1.5
    for day in days:
        flags = ch.open_map(mapper.map(day))["flags"].values.astype(int)
        assert (flags[ch.is_water(flags)] & flag.BOTTOM > 0).mean() < 0.05
        on_ground = study.imagery.scene(day).SCL.isin([4, 5]).values
        assert not (flags[on_ground] == flag.CLOUD).any()
