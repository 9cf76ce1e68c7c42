"""A file is read rightly or asked about, and following the message gives the right result."""

import re
import tomllib
import zipfile

import lake
import numpy as np
import pytest
from scene_maker import WATER, water_dn, write_raster

import chla_helpers as ch
from chla_helpers.core.errors import Unstated
from chla_helpers.study.starter import propose


@pytest.fixture
def write(tmp_path):
    def to_file(*lines, name="table.csv"):
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
        return tmp_path / name

    return to_file


def values(path, **options):
    return list(ch.read_samples(path, timezone="UTC", **options).value)


def question(path, **options):
    with pytest.raises(Unstated) as asked:
        values(path, **options)
    return asked.value


@pytest.mark.parametrize(
    "other", ["2-Chloro-4-nitrophenol", "Chloro benzene", "Chlorophyll a (periphyton)"]
)
def test_a_name_with_an_unknown_word_is_not_chlorophyll(write, other):
    rows = ["A,2023-07-14,Chlorophyll : Acetone Extract,12", f"B,2023-07-14,{other},0.1"]
    assert values(write("Site,Date,Determinand,Result", *rows)) == [12]


@pytest.mark.parametrize(
    ("header", "role", "answer", "expected"),
    [
        ("Chl-a,Depth min,Depth max", "depth", "Depth max", [4]),
        ("Chl-a,Pressure,Bot. Depth", "depth", "Pressure", [4, 6]),
        ("Chl-a,Pressure,Bot. Depth", "depth", "", [4, 6]),
        ("Chl-a of the gut,Temp,pH", "value", "Chl-a of the gut", [4, 6]),
    ],
)
def test_an_unknown_word_is_asked_about(write, header, role, answer, expected):
    path = write(f"Site,Date,{header}", "A,2023-07-14,4,0,1", "B,2023-07-14,6,0,10")
    asked = question(path)
    assert asked.key == f"columns.{role}"
    assert values(path, columns={role: answer}) == expected


def test_another_columns_flag_is_not_the_values(write):
    header = "Site,Date,Oxygen bottle,Q-flag Oxygen bottle,Chl-a bottle,Q-flag Chl-a bottle"
    rows = ["A,2023-07-14,9,B,4,", "B,2023-07-14,1,<,6,", "C,2023-07-14,9,,90,B"]
    assert values(write(header, *rows), bad_qualifiers=["B"]) == [4, 6]


@pytest.mark.parametrize(
    ("name", "cells", "expected"), [("Units", "degC,4,mg/L", 4000), ("QV", ",4,<", 2)]
)
def test_columns_of_one_name_are_asked_about(write, name, cells, expected):
    path = write(f"Site,Date,Temp,{name},Chl-a,{name}", f"A,2023-07-14,20,{cells}")
    role = question(path).key.removeprefix("columns.")
    assert values(path, columns={role: f"{name} #2"}) == [expected]


def test_rows_that_continue_a_visit_are_named(write):
    lines = ["Site,Date,Depth,Chl-a", "A,2023-07-14,0,", ",,1,4", "B,2023-07-14,0,6"]
    with pytest.raises(ch.ChlaError, match=r"lines \[3\].*fill those cells down"):
        values(write(*lines))
    assert values(write(*lines[:2], "A,2023-07-14,1,4", lines[3])) == [4, 6]


def test_rows_are_kept_by_a_pattern_and_the_summary_shows_their_range(write):
    rows = ["A,2023-07-14,X.PHYTO.1,4", "B,2023-07-14,X.PHYTO.2,6", "C,2023-07-14,X.ROCK.1,700"]
    path = write("Site,Date,sampleID,Chl-a", *rows)
    assert "median is 6, and they run from 4 to 700" in ch.describe_samples(path)
    assert values(path, keep={"sampleID": "phyto"}) == [4, 6]


def test_the_portals_deep_water_and_checks_are_left_out(write):
    header = (
        "MonitoringLocationIdentifier,ActivityStartDate,CharacteristicName,ResultMeasureValue,"
        "ActivityRelativeDepthName,ActivityTypeCode"
    )
    ends = ["6,Surface,Sample", "40,BelowThermoclin,Sample", "99,,Quality Control-Calibration"]
    assert values(write(header, *(f"A,2023-07-14,Chlorophyll a,{end}" for end in ends))) == [6]


@pytest.mark.parametrize("axes", ["Koordinat N/X,Koordinat E/Y", "X,Y"])
def test_x_may_be_the_northing(write, axes):
    path, options = write(f"Date,{axes},Chl-a", "2023-07-14,6500000,550000,4"), {}
    if axes == "X,Y":
        with pytest.raises(ch.ChlaError, match="northing") as error:
            values(path, crs="EPSG:3006")
        options = tomllib.loads(re.search("columns = .*}", str(error.value))[0])
    row = ch.read_samples(path, crs="EPSG:3006", **options).iloc[0]
    assert (row.longitude, row.latitude) == pytest.approx((15.8613, 58.6374), abs=1e-4)


def test_stations_that_a_list_spells_otherwise_are_shown(write):
    names = ["North", "South"]
    stations = write("Station,Lat,Lon", "4,47,9", "A,48,9", name="stations.csv")
    path = write("Station,Date,Chl-a", *(f"{name},2023-07-14,3" for name in names))
    with pytest.raises(ch.ChlaError, match=rf"{names[0]}.*'4'"):
        values(path, stations=stations)


def test_a_long_name_is_no_longitude(write):
    stations = write("Station Number,Lat,Lon", "X1,38,-121", name="stations.csv")
    path = write("Long Station Name,Station Number,Date,Chl-a", "The ferry,X1,2023-07-14,3")
    assert ch.read_samples(path, stations=stations).longitude.item() == -121


def test_lines_are_counted_past_a_cell_of_several_and_old_years_are_read(write):
    path = write("Site,Date,Chl-a,Note", 'A,17/03/68,3,"two', 'lines"', "B,18/03/68,4,")
    rows = ch.read_samples(path)
    assert list(rows.line) == [2, 4] and list(rows.date.dt.year) == [1968, 1968]


def test_a_zipped_table_is_to_be_unzipped(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "Site,Date,Chl-a")
    with pytest.raises(ch.ChlaError, match="Unzip"):
        values(tmp_path / "t.zip")


def test_bands_by_wavelength_are_matchups_and_a_cloud_among_them_is_left_out(write, tmp_path):
    header = "Site,Date,Chl-a,Rrs_492,Rrs_560,Rrs_665"
    path = write(header, "A,2023-06-04,6,0.007,0.011,0.005", "A,2023-07-14,9,0.4,0.4,0.4")
    propose(tmp_path / "study.toml", path, None, {"timezone": "UTC"})
    ledger = ch.load_study(tmp_path, tmp_path).ledger()
    assert list(ledger.fate) == ["matched by date only", "cloud"]


COMMON = dict(zip(["B2", "B3", "B4", "B5", "B8", "B11"],
                  ["blue", "green", "red", "rededge1", "nir", "swir16"], strict=True))  # fmt: skip


def band_files(folder, name):
    folder.mkdir(exist_ok=True)
    for band in COMMON:
        write_raster(folder / f"{name(band)}.tif", {band: water_dn()[band]})
    return folder


@pytest.mark.parametrize("name", [COMMON.get, "Lakeview_{}".format, "quality_masked_{}".format])
def test_band_files_are_found_whatever_else_their_names_say(tmp_path, name):
    assert list(ch.open_scene(band_files(tmp_path / "scene", name))) == list(COMMON)


def test_two_sets_of_bands_are_both_named(tmp_path):
    for kind in ("FRE", "SRE"):
        band_files(tmp_path, f"{kind}_{{}}".format)
    with pytest.raises(ch.ChlaError, match=r"FRE_B.*SRE_B"):
        ch.open_scene(tmp_path)


@pytest.mark.parametrize(("name", "advice"), [("a.dim", ".data folder"), ("a.nc", "NetCDF")])
def test_a_form_that_is_not_read_says_what_to_do(write, name, advice):
    with pytest.raises(ch.ChlaError, match=advice):
        ch.open_scene(write("", name=name))


def test_stated_bands_overrule_l1c_in_a_name(tmp_path):
    path = write_raster(tmp_path / "L2W_MSIL1C.tif", {str(n): water_dn()["B3"] for n in range(3)})
    with pytest.raises(Unstated, match="only if it was corrected"):
        ch.open_scene(path)
    scene = ch.open_scene(path, bands=["B2", "B3", "B4"])
    assert float(scene.B3.mean()) == pytest.approx(WATER["B3"] / 10_000, rel=0.1)


def test_scaled_classes_and_a_scene_without_water_are_refused(tmp_path):
    scaled = {band: values / 10_000 for band, values in lake.scene().items()}
    with pytest.raises(ch.ChlaError, match="SCL band is not whole"):
        ch.open_scene(write_raster(tmp_path / "a.tif", scaled, dtype="float32"))
    dry = write_raster(tmp_path / "b.tif", lake.scene((lake.LAKE, lake.GRASS, 4)))
    with pytest.raises(ch.ChlaError, match=r"no water.*'land': 14400"):
        ch.map_scene(ch.global_model(), dry, tmp_path / "map.tif")
    assert not (tmp_path / "map.tif").exists()


def test_a_map_replaces_only_a_map(tmp_path):
    folder = band_files(tmp_path / "scene", str)
    before = (folder / "B3.tif").read_bytes()
    with pytest.raises(ch.ChlaError, match="not a map"):
        ch.map_scene(ch.global_model(), folder, folder / "B3.tif")
    assert (folder / "B3.tif").read_bytes() == before


def test_a_study_passes_side_files_an_overcast_crop_and_an_unmatched_sample(write, tmp_path):
    west, south, *_ = lake.box()
    write("site,date,lon,lat,chl", f"A,2023-01-01,{west + 0.01},{south + 0.01},3", name="s.csv")
    scenes = tmp_path / "scenes"
    scenes.mkdir()
    write_raster(scenes / "20230601T030000.tif", lake.scene())
    write_raster(scenes / "20230611T030000.tif", lake.scene((np.s_[:, :], lake.CLOUD, 9)))
    (scenes / "Thumbs.db").write_text("")
    study = lake.study_of(tmp_path, [], imagery={"files": "scenes/*"}, samples={"files": "s.csv"})
    series = ch.zone_series(study.mapper(), study.zones(), study.imagery.days, 20, 0.2)
    assert list(series.state) == ["unlikely", "cannot tell"]
    with pytest.raises(ch.ChlaError, match="two dates"):
        ch.changes(study.mapper(), study.zones(), series[:1], 0.2)
    with pytest.raises(ch.ChlaError, match="one date"):
        study.mapper().composite([])
    write("site,date,lon,lat,chl", f"A,2023-06-01,{-west},{south},3", name="s.csv")
    with pytest.raises(ch.ChlaError, match="No sample lies near the area"):
        study.ledger()
