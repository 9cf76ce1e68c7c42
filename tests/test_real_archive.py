"""What a real archive does: broken items, split tiles, wrong offsets, fog and a low sun."""

import builtins
import re
from contextlib import ExitStack

import ee
import lake
import numpy as np
import pandas as pd
import pytest
from affine import Affine
from catalogue import item_of, serve, write_band
from lake import CLOUD, LAKE, scene, western
from loopback import Server, from_file, sign_in
from notebook_code import definitions
from scene_maker import CORNER, write_raster
from test_catalogue import LAKE_PIXELS, chla, lake_study, series_of

import chla_helpers as ch
from chla_helpers.models.backprop import tensorflow

BLOOM, NOTHING = scene(chl=150), dict.fromkeys(CLOUD, 0.0)
WEST, EAST, ALL = np.s_[:, :60], np.s_[:, 60:], np.s_[:, :]
SAND = lake.spectrum(0.15, 0.21, 0.3, 0.32, 0.35, 0.36, 0.5)


def only_jpeg_2000(item, _folder):
    for asset in item["assets"].values():
        asset["href"] = "s3://sentinel-s2-l2a/" + asset["href"].replace(".tif", ".jp2")


def few_assets(item, _folder):
    item["assets"] = {"scl": item["assets"]["scl"]}


def without(band):
    return lambda _item, folder: (folder / f"{band}.tif").unlink()


def lifted(bands):
    return {band: dn if band == "SCL" else dn + 1000 for band, dn in bands.items()}


@pytest.fixture
def archive(data, tmp_path):
    """Serves (time, bands, options) as items, and gives their study and the command's text."""
    with ExitStack() as stack:

        def made(*scenes, **behaviour):
            items = []
            for number, (when, bands, options) in enumerate(scenes):
                folder, options = tmp_path / f"item{number}", dict(options)
                for band, values in bands.items():
                    write_band(folder / f"{band}.tif", values, "EPSG:32650", LAKE_PIXELS)
                damage = options.pop("damage", lambda *_: None)
                items.append(item_of(data, folder, pd.Timestamp(when), sequence=number, **options))
                damage(items[-1], folder)
            catalogue = stack.enter_context(serve(tmp_path, items))
            catalogue.set(**behaviour)
            area = ",".join(map(str, lake.box()))
            options = ["--area", area, "--catalogue", catalogue.url, "--out", tmp_path / "map.tif"]
            return lake_study(catalogue, tmp_path), chla("map", *options).output

        yield made


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (only_jpeg_2000, "no open file of B2"),
        (few_assets, "no open file of B2"),
        (without("B4"), "404 Not Found for its B4"),
        (without("SCL"), "404 Not Found for its SCL"),
    ],
)
def test_a_broken_item_costs_only_itself_and_is_named(archive, damage, reason):
    study, said = archive(
        ("2023-06-01T03", BLOOM, {}),
        ("2023-06-01T03", scene(), {"damage": damage}),  # a newer processing
        ("2023-06-11T03", scene(), {"damage": damage}),
    )
    assert "that of 2023-06-01" in said and ": bloom" in said and "20230611_2_L2A" in said
    assert re.search(f"2023-06-11 had to be skipped.*{reason}", said)
    for _ in range(2):  # the second time, from the cache
        study = ch.load_study(study.path, study.workspace).with_settings(
            **study.settings.model_dump(include={"imagery", "start", "end"})
        )
        series = ch.watch(study)
        assert ch.bloom_risk(series).risk.item() == "bloom"
        page = ch.status_page(study, series).read_text("utf-8")
        assert re.search(f"11 June 2023 had to be skipped.*{reason}", page)


def test_an_unused_band_that_is_gone_costs_nothing(archive):
    study, said = archive(("2023-06-01T03", BLOOM, {"damage": without("B9")}))
    assert study.imagery.scene("2023-06-01").B3.notnull().all() and "skip" not in said
    assert series_of(study).state.item() == "bloom" and study.imagery.skipped().empty


HALVES = {
    "two datastrips": ("03:00:14", (NOTHING, 0)),
    "two satellites": ("03:10:00", (CLOUD, 9)),
}


def halves(case):
    later, cover = HALVES[case]
    west, east = (scene((western(0.4), 150, 6), (side, *cover)) for side in (EAST, WEST))
    return {"2023-06-01T03:00:00": west, f"2023-06-01T{later}": east}


@pytest.mark.parametrize("case", HALVES)
def test_a_date_takes_the_clear_pixels_of_all_its_items(archive, case):
    study, said = archive(*((when, bands, {}) for when, bands in halves(case).items()))
    row = series_of(study).iloc[0]
    assert (row.state, row.clear_share) == ("bloom", 1) and "3.92 km² of water" in said


@pytest.mark.parametrize("source", ["local", "earth-engine"])
def test_so_do_files_and_earth_engine_and_the_newest_processing_breaks_ties(tmp_path, source):
    older = scene((western(0.4), 150, 6))
    newer = scene((LAKE, 12, 6), (WEST, CLOUD, 9))
    granules = []
    for name, bands, baseline in [("030000", newer, "05.00"), ("031000", older, "02.14")]:
        tags = {"PROCESSING_BASELINE": baseline}
        path = write_raster(tmp_path / f"20230601T{name}.tif", bands, tags=tags)
        granules.append(from_file(path, path.stem + "Z", "50QMK"))
        granules[-1].baseline = baseline
    with Server(granules) as server:
        sign_in(server.url)
        study = lake.study_of(tmp_path, [], imagery={"source": source})
        found = study.imagery.scene("2023-06-01").B3.values
    ee.Reset()
    expected = np.hstack([older["B3"][WEST], newer["B3"][EAST]])[2:-2, 2:-2]
    np.testing.assert_allclose(found, expected / 1e4, rtol=1e-6)


def test_the_listing_goes_on_after_an_empty_page(archive):
    study, said = archive(("2023-06-01T03", BLOOM, {}), empty_page=True)
    assert len(study.imagery.days) == 1 and ": bloom" in said


@pytest.mark.parametrize(
    ("cover", "scl"),
    [(CLOUD, 8), (lake.MUD, 7), (lake.spectrum(0.11, 0.12, 0.1, 0.1, 0.09, 0.09, 0.08), 6)],
    ids=["fog", "thin fog", "glint"],
)
def test_the_latest_clear_scene_is_judged_on_its_water(archive, cover, scl):
    pond = np.s_[40:70, 40:70]
    clear, hidden = (scene((LAKE, lake.GRASS, 4), (pond, *what)) for what in [(3, 6), (cover, scl)])
    _, said = archive(("2023-06-01T03", clear, {}), ("2023-06-11T03", hidden, {}))
    assert "that of 2023-06-01" in said


HAZY = {band: dn if band == "SCL" else dn + 850 * (band != "B11") for band, dn in scene().items()}


@pytest.mark.parametrize(
    ("truth", "carries", "options"),
    [
        (scene((ALL, SAND, 5), (np.s_[50:60, 50:60], 3, 6)), False, {"says": "in"}),
        (HAZY, False, {"says": "in", "s2:processing_baseline": "03.00"}),
        (HAZY, False, {"says": "removed"}),
        (scene(), True, {"says": "in"}),
        (scene(), True, {"says": "in", "earthsearch:boa_offset_applied": None}),
    ],
    ids=["desert", "old baseline", "removed", "in", "another catalogue"],
)
def test_the_offset(archive, truth, carries, options):
    study, _ = archive(("2023-06-01T03", lifted(truth) if carries else truth, options))
    found = study.imagery.scene("2023-06-01").B3
    np.testing.assert_allclose(found, truth["B3"][2:-2, 2:-2] / 1e4, atol=1e-6)


def test_a_series_reads_seven_bands_and_their_overviews(data, tmp_path):
    rng = np.random.default_rng(0)
    for band, values in scene().items():
        fine = band in ("B2", "B3", "B4", "B8")
        tile = np.tile(values, (5, 5)).repeat(1 + fine, 0).repeat(1 + fine, 1)
        tile += rng.integers(0, 20, tile.shape) * (band != "SCL")
        write_band(
            tmp_path / f"tile/{band}.tif",
            tile,
            "EPSG:32650",
            LAKE_PIXELS * Affine.scale(1 / (1 + fine)),
        )
    with serve(tmp_path, [item_of(data, tmp_path / "tile", pd.Timestamp("2023-06-01T03"))]) as stac:
        series_of(lake_study(stac, tmp_path))
        fetched = pd.DataFrame(stac.set()).groupby(0)[1].sum().drop("/search")
    assert {path[6:-4] for path in fetched.index} == {"B2", "B3", "B4", "B5", "B8", "B11", "SCL"}
    assert fetched["/tile/B3.tif"] < 1.5 * fetched["/tile/B5.tif"]


def test_a_low_sun_tells_nothing_and_trains_nothing(tmp_path):
    north = CORNER[0], 5_300_000  # 47.9°N, like Lake Constance
    for day, bands in [("20231101", scene()), ("20231215", BLOOM)]:
        path = write_raster(tmp_path / f"{day}T032000.tif", bands, corner=north)
    box = list(ch.open_scene(path).rio.transform_bounds("EPSG:4326"))
    place = f"{np.mean(box[::2])},{np.mean(box[1::2])}"
    (tmp_path / "s.csv").write_text(
        f"site,date,lon,lat,chl\nA,2023-11-01,{place},3\nA,2023-12-15,{place},4"
    )
    study = lake.study_of(tmp_path, [], area=box, samples={"files": "s.csv"})
    assert list(study.ledger().fate) == ["matched by date only", "sun too low"]
    series = series_of(study)
    assert list(series.state) == ["unlikely", "cannot tell"] and series.estimate.count() == 1
    assert "70°" in series.reason[1] and ch.bloom_risk(series).risk.item() == "unlikely"
    assert ch.clearest_day(study) == pd.Timestamp("2023-11-01")
    said = chla("map", path, "--out", tmp_path / "out/map.tif").output
    assert "Unfit" in said and ": cannot tell" in said


def test_water_with_a_clamped_band_is_doubtful(tmp_path):
    bands = scene()
    bands["B2"][western(0.7)] = 1
    study = lake.study_of(tmp_path, [bands])
    flags = ch.open_map(study.mapper().map("2023-06-01"))["flags"].values
    assert ch.is_water(flags).sum() == 9800 and ch.is_open(flags).sum() == 29 * 96
    assert series_of(study).state.item() in ("possible", "cannot tell")


def test_the_arrival_of_sentinel_2c_is_a_change_of_baseline():
    dates = pd.to_datetime(["2025-01-15", "2025-01-25"])
    before, after = definitions(9).baselines_by_date(
        pd.DataFrame({"date": dates, "baseline": "05.11"})
    )
    assert before < after < 5.12


def test_without_tensorflow_training_says_why(monkeypatch):
    def missing(name, *rest, original=builtins.__import__):
        if name == "tensorflow":
            raise ModuleNotFoundError(name)
        return original(name, *rest)

    monkeypatch.setattr(builtins, "__import__", missing)
    with pytest.raises(ch.ChlaError, match="needs TensorFlow"):
        tensorflow.__wrapped__()
