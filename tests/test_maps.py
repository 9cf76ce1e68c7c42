import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from documented import CLOUD, LAND, UNFAMILIAR
from rasterio.windows import Window
from scene_maker import water_dn, write_raster

import chla_helpers as ch
from chla_helpers.core.settings import Preprocessing
from chla_helpers.demo import bay
from chla_helpers.imagery import rasters
from chla_helpers.imagery.grids import Grid, Zones
from chla_helpers.maps import mapping


def scene_path(demo, day):
    return demo.inputs.files.find(f"demo:scenes/*{day:%Y%m%d}*")[0]


def true_mean(area, day):
    water = bay.GRID.inside(bay.GRID.project(area)) & ~bay.land()
    return bay.water_on(day)["chl"][water].mean()


@pytest.fixture(scope="module")
def mapper(demo, model):
    return demo.mapper(model)


def test_a_map_is_the_tables_prediction_pixel_by_pixel(demo, model, tmp_path):
    scene = ch.open_scene(scene_path(demo, bay.STORM_DATES[1]))
    layers = ch.open_map(ch.map_scene(model, scene, tmp_path / "map.tif"))
    water = layers.estimate.notnull().values
    table = ch.deglint(scene).to_dataframe(["y", "x"])[water.ravel()]
    np.testing.assert_allclose(layers.estimate.values[water], model.predict(table), rtol=1e-3)
    np.testing.assert_allclose(
        layers.high.values[water], model.predict_interval(table)[1], rtol=1e-3
    )
    clear = ~scene.SCL.isin([3, 9]).values
    assert (layers["flags"].values[~clear] == CLOUD).all()
    assert ((layers["flags"] == LAND) == bay.land()).values[clear].all()
    with rasterio.open(tmp_path / "map.tif") as file:
        assert file.descriptions == ("estimate", "low", "high", "flags")
        assert (file.transform, file.crs) == (bay.GRID.transform, bay.GRID.crs)
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        tags = file.tags()
    assert tags["model"] == model.hash and "20220910" in tags["scenes"] and "SIMULATED" in tags


def test_blocks_join_up_and_odd_water_keeps_its_value_under_a_flag(model, tmp_path):
    bands = water_dn(1100)
    bands["B5"] += np.arange(1100) // 10
    bands["B7"][600:, :] = 2000
    layers = ch.open_map(
        ch.map_scene(model, write_raster(tmp_path / "s.tif", bands), tmp_path / "m.tif")
    )
    np.testing.assert_allclose(
        layers.estimate[:600], layers.estimate[:1].values.repeat(600, 0), rtol=1e-5
    )
    assert (layers["flags"][600:].astype(int) & UNFAMILIAR).all() and layers.estimate[
        600:
    ].notnull().all()


def test_map_scene_refuses_what_would_give_a_wrong_map(demo, model, tmp_path):
    scene, out = ch.open_scene(scene_path(demo, bay.DATES[0])), tmp_path / "m.tif"
    for given, options, message in [
        (scene.drop_vars("B5"), {}, "B5 is missing"),
        (ch.deglint(scene), {}, "already corrected"),
        (scene, {"preprocessing": Preprocessing(glint=0)}, "same preprocessing"),
    ]:
        with pytest.raises(ch.ChlaError, match=message):
            ch.map_scene(model, given, out, **options)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ch.ChlaError, match="is not a map"):
        ch.map_scene(model, ch.open_scene(write_raster(out, water_dn())), out)


def test_a_zone_on_a_blocks_edge_has_just_its_own_pixels():
    grid = bay.GRID._replace(width=1100, height=600)
    centres = [grid.part(Window(column, 510, 1, 1)).degrees for column in (510, 512, 513)]
    stations = pd.DataFrame(
        [[(w + e) / 2, (s + n) / 2] for w, s, e, n in centres], columns=["longitude", "latitude"]
    )
    counts = np.zeros(3)
    for _, parts in Zones(grid, {}, stations).blocks:
        for number, _, mask in parts:
            counts[number] += np.unpackbits(mask).sum()
    assert list(counts) == [9, 9, 9]


def test_the_maps_recover_the_storms_drop_and_recovery(demo, mapper):
    zones = demo.zones(demo.settings.storm.areas)
    series = ch.zone_series(mapper, zones, bay.STORM_DATES, 15, 0.2)
    for area, rows in series.groupby("zone"):
        truth = np.array([true_mean(demo.inputs.areas()[area], day) for day in bay.STORM_DATES])
        before, during, lowest, recovered = rows.estimate
        assert max(during, lowest) < 0.55 * before and recovered > 1.7 * lowest
        assert ((rows.low < truth) & (truth < rows.high)).all()
    findings = ch.changes(mapper, zones, series, 0.2)
    assert (
        np.sign(findings.change_percent.to_numpy()[[0, 1, 2, 6, 7, 8]]) == [-1] * 3 + [1] * 3
    ).all()
    assert findings.finding.iloc[3:6].eq("no clear change").all()  # a true change of a quarter


def test_the_maps_recover_the_blooms_place_and_end(demo, mapper):
    during, after = bay.BLOOM_DATES
    layers = ch.open_map(
        ch.map_scene(mapper.model, scene_path(demo, during), demo.workspace / "bloom.tif")
    )
    seen = layers.estimate.notnull().values
    found, true = layers.estimate.values[seen] >= 15, bay.water_on(during)["chl"][seen] >= 15
    assert (found & true).sum() / (found | true).sum() > 0.8
    zones = demo.zones(["Inlet"])
    series = ch.zone_series(mapper, zones, [during, after], 15, 0.2)
    assert series.bloom_km2[0] > 2 and series.bloom_km2[1] < 0.02
    assert list(ch.changes(mapper, zones, series, 0.2).finding) == ["likely a fall"]


def test_area_statistics_are_those_of_the_map(demo, mapper):
    day, area = bay.BLOOM_DATES[0], demo.inputs.areas()["Inlet"]
    layers = ch.open_map(mapper.map(day, area))
    x, y = np.meshgrid(layers.x, layers.y)
    counted = shapely.contains_xy(bay.GRID.project(area), x, y) & ch.is_open(layers["flags"].values)
    row = ch.zone_series(mapper, demo.zones(["Inlet"]), [day], 15, 0.2).iloc[0]
    assert row.estimate == pytest.approx(layers.estimate.values[counted].mean(), rel=1e-3)
    stored = layers.estimate.values[counted]  # rounded, so 15 itself may have been on either side
    assert (stored > 15).sum() <= round(row.bloom_km2 / 0.0016) <= (stored >= 15).sum()


def test_a_composite_is_the_geometric_mean_of_clear_dates(mapper):
    maps = [ch.open_map(mapper.map(day)) for day in bay.STORM_DATES[:2]]
    logs = np.ma.masked_invalid([np.log(m.estimate.where(ch.is_water(m["flags"]))) for m in maps])
    composite = ch.open_map(mapper.composite(bay.STORM_DATES[:2]))
    np.testing.assert_allclose(
        composite.estimate, np.exp(logs.mean(axis=0)).filled(np.nan), rtol=2e-3
    )
    assert (composite.dates == logs.count(axis=0)).all()


@pytest.fixture
def own_scenes(demo, tmp_path):
    def load():
        return ch.load_study("demo", demo.workspace).with_settings(
            imagery={"files": str(tmp_path / "*.tif")}
        )

    return load


def test_moving_cloud_is_not_mistaken_for_change(demo, model, own_scenes, tmp_path):
    for name, hidden in (
        ("20230101", np.s_[:45]),
        ("20230102", np.s_[105:]),
        ("20230103", np.s_[:145]),
    ):
        with rasterio.open(
            shutil.copy(scene_path(demo, bay.STORM_DATES[0]), tmp_path / f"{name}.tif"), "r+"
        ) as file:
            classes = file.read(13)
            classes[hidden] = 9
            file.write(classes, 13)
    study = own_scenes().with_settings(areas={"All": demo.settings.area})
    mapper, zones = study.mapper(model), study.zones(["All"])
    series = ch.zone_series(mapper, zones, pd.date_range("2023-01-01", periods=4), 15, 0.2)
    assert list(series.status) == ["clear", "clear", "too few clear pixels", "no scene"]
    assert series.estimate[1] > 1.1 * series.estimate[0] and series.estimate[2:].isna().all()
    changes = ch.changes(mapper, zones, series, 0.2)
    assert changes.change_percent.iloc[0] == pytest.approx(0, abs=1e-4)
    assert list(changes.finding) == ["no clear change", "too few clear pixels", "no scene"]
    assert list(ch.event_maps(study, mapper, series).values())[-1].startswith("no scene")


def test_a_gap_or_a_stray_area_does_not_hide_what_can_be_measured(demo, model):
    study = demo.with_settings(areas={"Far": [117, 20, 117.1, 20.1]})
    mapper, zones = study.mapper(model), study.zones(["West", "Far"])
    series = ch.zone_series(mapper, zones, ["2022-09-05", "2022-09-07", "2022-09-10"], 15, 0.2)
    measured = ch.changes(mapper, zones, series, 0.2).dropna()
    assert [(zone, a.day, b.day) for zone, a, b in measured.index] == [("West", 5, 10)]
    assert ch.bloom_risk(series).reason["Far"] == "it is outside the scenes"
    maps = list(ch.event_maps(study, mapper, series).values())
    assert "2022-09-05 or 2022-09-10" in maps[1] and maps[3] == "outside the scenes"


def test_a_map_without_scl_says_that_shadow_is_not_masked(model, mapper, tmp_path):
    bare = ch.map_scene(model, write_raster(tmp_path / "s.tif", water_dn()), tmp_path / "m.tif")
    assert "no SCL band" in ch.open_map(bare).verdict
    assert "shadow" not in ch.open_map(mapper.map(bay.DATES[0])).verdict


def test_a_rerun_processes_only_the_new_scene(demo, model, own_scenes, tmp_path, monkeypatch):
    def run():
        study = own_scenes()
        return ch.zone_series(
            study.mapper(model), study.zones(["West"], True), study.imagery.days, 99, 0.2
        )

    for day in bay.DATES[:14]:  # enough to settle where the water is
        shutil.copy(scene_path(demo, day), tmp_path)
    first, mapped, map_layers = run(), [], mapping.map_layers
    monkeypatch.setattr(
        mapping, "map_layers", lambda *given: mapped.append(1) or map_layers(*given)
    )
    shutil.copy(scene_path(demo, bay.DATES[14]), tmp_path)
    pd.testing.assert_series_equal(run().estimate[: len(first)], first.estimate)
    assert len(mapped) == 1


def test_anomalies_and_risk_single_out_the_bloom(demo, mapper):
    days = [day for day in bay.DATES if day <= date(2023, 3, 19)]
    series = ch.with_anomalies(ch.zone_series(mapper, demo.zones(), days, 15, 0.2))
    risk = ch.bloom_risk(series)
    assert (risk.index[0], risk.risk.iloc[0], risk.risk["West"]) == ("Inlet", "bloom", "unlikely")
    assert risk.anomaly_percent["Inlet"] > 100


def test_the_seasonal_norm_by_hand():
    days = pd.to_datetime(["2020-12-10", "2021-02-10", "2022-01-10", "2022-01-20", "2022-07-01"])
    series = pd.DataFrame({"date": days, "kind": "area", "zone": "A", "estimate": [2, 8, 6, 50, 3]})
    result = ch.with_anomalies(series)
    assert (result.norm[2], result.anomaly_percent[2]) == pytest.approx((4, 50))
    assert np.isnan(result.norm[4])


def test_scenes_in_two_utm_zones_share_one_grid(demo, model, own_scenes, tmp_path):
    source = scene_path(demo, bay.STORM_DATES[0])
    shutil.copy(source, tmp_path / "20230101.tif")
    other = ch.open_scene(source).drop_vars("SCL").rio.reproject("EPSG:32649", nodata=np.nan)
    other.rio.to_raster(tmp_path / "20230102.tif")
    mapper = own_scenes().mapper(model)
    first, second = (ch.open_map(mapper.map(day)).estimate for day in ("2023-01-01", "2023-01-02"))
    assert first.shape == second.shape and abs(second / first - 1).median() < 0.01


@pytest.mark.long
def test_parana_gives_an_eight_date_series(data, workspace):
    study = ch.load_study("parana", workspace)
    series = ch.zone_series(study.mapper(), study.zones(), study.imagery.days, 100, 0.2)
    assert len(series) == 8 and series.estimate.notna().sum() >= 7
    measured = study.samples().groupby("date").value.mean()
    assert series.set_index("date").estimate.corr(measured, "spearman") > 0.7


def test_a_stored_map_is_within_a_thousandth_and_keeps_its_flags(tmp_path):
    values = 10 ** np.random.default_rng(0).uniform(-3, 4, (600, 600)).astype("f4")
    values[0], flags = np.nan, np.arange(600 * 600).reshape(600, 600) % 2**14
    grid = Grid("EPSG:32650", rasterio.Affine.scale(10, -10), 600, 600)

    def read(window):
        return {"estimate": values[window.toslices()], "flags": flags[window.toslices()]}

    stored = ch.open_map(rasters.write_raster(tmp_path / "m.tif", grid, read, dict))
    np.testing.assert_allclose(stored.estimate, values, rtol=1e-3)
    np.testing.assert_array_equal(stored["flags"], flags)
