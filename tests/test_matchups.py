import numpy as np
import pandas as pd
import pytest
import rasterio.warp
from notebook_code import definitions
from scene_maker import CORNER, water_dn, write_raster

import chla_helpers as ch

OVERPASS = "20210317T230000"  # 07:00 on 18 March in Hong Kong


def place(row, column):
    x, y = CORNER[0] + 20 * column + 10, CORNER[1] - 20 * row - 10
    return [v[0] for v in rasterio.warp.transform("EPSG:32650", "EPSG:4326", [x], [y])]


@pytest.fixture
def study(tmp_path):
    bands = water_dn() | {"SCL": np.full((12, 12), 6)}
    bands["B4"] += np.arange(144).reshape(12, 12) ** 2 // 10
    bands["SCL"][0:3, 0:3], bands["B11"][9:, 9:] = 9, 2000
    write_raster(tmp_path / f"scenes/a_{OVERPASS}.tif", bands)

    def load(rows, extra=""):
        table = [[f"S{n}", when, *where, n + 1] for n, (when, where) in enumerate(rows)]
        pd.DataFrame(table, columns=["site", "date", "lon", "lat", "chl"]).to_csv(
            tmp_path / "s.csv", index=False
        )
        text = (
            'timezone = "Asia/Hong_Kong"\nsamples.files = "s.csv"\nimagery.files = "scenes/*.tif"\n'
        )
        (tmp_path / "study.toml").write_text(text + extra)
        return ch.load_study(tmp_path / "study.toml", tmp_path / "workspace")

    return load


def test_every_sample_gets_its_fate(study):
    water = place(5, 5)
    cases = [
        ("2021-03-18 09:00", water, "matched"),
        ("2021-03-18 05:00", place(5, 6), "matched"),
        ("2021-03-17T23:30Z", place(5, 7), "matched"),
        ("2021-03-18 09:01", water, "outside the window"),
        ("2021-03-17 23:00", water, "no overpass"),
        ("2021-03-18", place(6, 5), "matched by date only"),
        ("2021-03-17", water, "no overpass"),
        ("2021-03-18 07:00", place(1, 1), "cloud"),
        ("2021-03-18 07:00", place(10, 10), "land"),
        ("2021-03-18 07:00", place(5, 40), "outside the scene"),
        ("2021-03-18 07:00", ["", ""], "no position"),
        ("soon", water, "unreadable date or time"),
    ]
    ledger = study([case[:2] for case in cases]).ledger()
    assert list(ledger.fate) == [case[2] for case in cases]
    assert list(ledger.gap_hours[:4]) == pytest.approx([2, -2, 0.5, 2 + 1 / 60])
    assert ledger.B4[0] == pytest.approx((260 + 65**2 // 10 - 20) / 1e4)


def test_the_window_can_be_widened_or_times_required(study):
    rows = [("2021-03-18 12:00", place(5, 5)), ("2021-03-17", place(5, 6))]
    assert list(study(rows, "matching.window_hours = 24").ledger().fate) == [
        "matched",
        "matched by date only",
    ]
    assert study(rows, "matching.require_times = true").ledger().fate[1] == "no time of day"
    loaded = study(rows)
    cells = definitions(3)
    pairs = cells.pair_up(loaded.samples(), loaded.imagery.granules, days=2)
    counts = cells.counts_by_window(pairs, [2, 6, 24])
    assert counts.to_numpy().tolist() == [[0, 0], [1, 0], [1, 1]]


def test_a_window_takes_the_median_of_its_water_if_that_is_most_of_it(study):
    ledger = study(
        [("2021-03-18", place(3, 3)), ("2021-03-18", place(2, 1))], "matching.pixels = 3"
    ).ledger()
    clear = [n**2 // 10 for n in (27, 28, 38, 39, 40, 50, 51, 52)]
    assert ledger.B4[0] == pytest.approx((240 + np.median(clear)) / 1e4)
    assert ledger.fate[1] == "cloud"


def test_overlapping_scenes_give_one_matchup_the_nearest_clear_one(study, tmp_path):
    write_raster(tmp_path / "scenes/b_20210318T000000.tif", water_dn())
    rows = [
        ("2021-03-18 07:10", place(5, 5)),
        ("2021-03-18 07:50", place(5, 6)),
        ("2021-03-18 07:00", place(1, 1)),
    ]
    assert list(study(rows).matchups().granule.str[0]) == ["a", "b", "b"]


def test_replicates_become_one_matchup_and_stay_in_the_ledger(study):
    loaded = study([("2021-03-18 07:00", place(5, 5)), ("2021-03-18 07:05", place(5, 5))])
    assert list(loaded.matchups().value) == [1.5] and len(loaded.ledger()) == 2


def test_swapped_coordinates_that_are_both_valid_are_named(study, tmp_path):
    write_raster(tmp_path / "scenes/europe_20210318T100000.tif", water_dn(), crs="EPSG:32633")
    ledger = study([("2021-03-18", [22.426, 15.001]), ("2021-03-18", [15.001, 22.426])]).ledger()
    assert ledger.fate[1] == "matched by date only" and ledger.fate[0] != ledger.fate[1]
    (tmp_path / f"scenes/a_{OVERPASS}.tif").unlink()
    assert (
        study([("2021-03-18", [22.426, 15.001])]).ledger().fate[0]
        == "longitude and latitude look swapped"
    )


def test_a_changed_input_or_setting_is_never_served_from_the_cache(study, tmp_path):
    rows = [("2021-03-18", place(5, 5))]
    assert study(rows).matchups().B3[0] == pytest.approx(0.048)
    assert study(rows, "preprocessing.glint = 0.25").matchups().B3[0] == pytest.approx(0.049)
    write_raster(tmp_path / f"scenes/a_{OVERPASS}.tif", water_dn() | {"B3": np.full((12, 12), 700)})
    assert study(rows).matchups().B3[0] == pytest.approx(0.068)
    assert list(study([*rows, ("2021-03-18", place(5, 6))]).matchups().value) == [1, 2]


def test_the_mndwi_threshold_decides_what_is_land(study):
    rows = [("2021-03-18", place(5, 5))]  # corrected, B3 is 0.048 and B11 0.002: MNDWI is 0.92
    fates = [
        study(rows, f"preprocessing.mndwi_threshold = {t}").ledger().fate[0] for t in (0.9, 0.93)
    ]
    assert fates == ["matched by date only", "land"]
    with pytest.raises(ch.ChlaError, match="mndwi_threshold"):
        study(rows, "preprocessing.mndwi_threshold = 1")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pixel_on_the_mndwi_threshold_is_not_water(dtype):
    dn = np.arange(1, 500, dtype=dtype)
    assert not ch.water_mask({"B3": 3 * dn / 10_000, "B11": 2 * dn / 10_000}, threshold=0.2).any()
    bands = {"B3": np.array([3, 2, 1, -3], dtype), "B11": np.array([1, 3, 3, -1], dtype)}
    assert list(ch.water_mask(bands, threshold=-0.3)) == [True, True, False, False]


def test_a_ready_made_table_keeps_the_nearest_image_of_each_sample(tmp_path):
    (tmp_path / "m.csv").write_text(
        "Survey\nSITE;Date;Image;Chl-a;b03;B11\nA;17/3/2021;16/3/2021;2,5;600;200\n"
        "A;17/3/2021;17/3/2021;2,5;500;200\nB;17/3/2021;13/3/2021;3;500;200\nC;17/3/2021;17/3/2021;4;;200\n"
    )
    (tmp_path / "study.toml").write_text(
        'timezone = "UTC"\n[matchup_table]\nfiles = "m.csv"\nimage_date = "Image"\n'
        'max_gap_days = 1\nreflectance = "dn"\nglint_corrected = false'
    )
    ledger = ch.load_study(tmp_path, tmp_path).ledger()
    assert list(ledger.fate) == [
        "a nearer image shows the same sample",
        "matched by date only",
        "outside the window",
        "a band is missing",
    ]
    assert ledger.B3[1] == pytest.approx(0.04)


def test_the_demo_has_about_600_matchups(demo):
    assert 520 < len(demo.matchups()) < 680


@pytest.mark.parametrize(
    ("name", "count"), [("hong-kong-table", 291), ("gloria", 2753), ("harsha", 34)]
)
def test_real_studies_give_their_known_counts(data, workspace, name, count):
    assert len(ch.load_study(name, workspace).matchups()) == count


def test_harsha_pixels_are_the_right_ones(data, workspace):
    rows = (
        ch.load_study("harsha", workspace).with_settings(matching={"window_hours": 12}).matchups()
    )
    assert len(rows) == 42
    assert rows.value.corr((rows.B5 - rows.B4) / (rows.B5 + rows.B4)) == pytest.approx(
        0.62, abs=0.02
    )
