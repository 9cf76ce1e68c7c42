"""Forms of a column that must be used or asked about, and advice that works when followed."""

import re
import tomllib

import numpy as np
import openpyxl
import pytest

import chla_helpers as ch
from chla_helpers.core.errors import Unstated


@pytest.fixture
def write(tmp_path):
    def to_file(*lines, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes("\n".join(lines).encode(encoding))
        return tmp_path / "table.csv"

    return to_file


@pytest.fixture
def read(write):
    return lambda *lines, **options: ch.read_samples(write(*lines), **options)


@pytest.mark.parametrize(
    "lines",
    [
        ["Site,Date,Chl-a", ",,mg/L", "A,2021-06-17,0.012"],
        *([f"Site,Date,Chl-a,{name}", "A,2021-06-17,0.012,mg/L"]
          for name in ["UOM", "Result Units", "Unidades"]),
        ["Site,Date,Chl-a,pH units", "A,2021-06-17,0.012 mg/L,7.5"],
    ],
)  # fmt: skip
def test_a_unit_is_found_wherever_it_stands(read, lines):
    assert read(*lines).value[0] == pytest.approx(12)


@pytest.mark.parametrize(
    "header",
    [
        "Profundidad (m)",
        "Depth_ft",
        "Depth (ft) (777)",
        "Depth below surface (m)",
        "采样深度",
        "Sample_Depth_m",
    ],
)
def test_deep_samples_are_left_out(read, header):
    lines = [f"Site,Date,Secchi depth,{header},Chl-a", "A,2021-06-17,9,1,4", "B,2021-06-17,1,9,5"]
    assert list(read(*lines).value) == [4]


@pytest.mark.parametrize(
    ("header", "cells", "utc"),
    [
        ("Time (UTC+8)", "10:30", "02:30"),
        ("Time (GMT+01:00)", "10:30", "09:30"),
        ("Time,AM/PM", "2:30,PM", "14:30"),
        ("Start Time,End Time", "10:30,11:30", "10:30"),
        ("Time,Time zone", "10:30,EDT", "14:30"),
        ("Time,Rain_event_hour,Time since rain", "10:30,3,48", "10:30"),
    ],
)
def test_the_stated_time_is_used(read, header, cells, utc):
    first = read(f"Site,Date,{header},Chl-a", f"A,2021-06-17,{cells},4", timezone="UTC").iloc[0]
    assert first.timed and f"{first.time:%H:%M}" == utc


def test_an_unknown_zone_can_be_set_aside_for_the_studys(read):
    lines = ["Site,Date,Time,Time zone,Chl-a", "A,2021-06-17,10:30,Local,4"]
    with pytest.raises(ch.ChlaError, match=r"'Local' is unknown.*columns = { zone"):
        read(*lines, timezone="Europe/Berlin")
    samples = read(*lines, timezone="Europe/Berlin", columns={"zone": ""})
    assert samples.time[0].isoformat() == "2021-06-17T10:30:00+02:00"


def test_midnight_in_utc_is_a_time_among_other_times(read):
    lines = ["Site,Date,Chl-a", "A,2021-06-17T00:00:00Z,4", "B,2021-06-17T01:10:00Z,5"]
    first = read(*lines, timezone="Australia/Sydney").iloc[0]
    assert first.timed and f"{first.time:%H:%M}" == "10:00"


def test_a_header_can_give_the_hemisphere(read):
    samples = read("Date,Latitude (°S),Longitude (°W),Chl-a", "2021-06-17,31.5,60.5,4")
    assert (samples.latitude[0], samples.longitude[0]) == (-31.5, -60.5)


@pytest.mark.parametrize("header", ["Qualifier", "Sign", "Chl-a flag"])
def test_a_less_than_sign_in_its_own_column_censors(read, header):
    samples = read(f"Site,Date,{header},Chl-a", "A,2021-06-17,<,1", "B,2021-06-17,,4")
    assert list(samples.value) == [0.5, 4] and list(samples.censored) == [True, False]


@pytest.mark.parametrize("header", ["Site", "Sample ID", "Sample type"])
def test_a_field_blank_is_no_sample(read, header):
    lines = [f"{header},Date,Chl-a", "Blanket Bay,2021-06-17,12", "Field Blank 2,2021-06-17,0.3"]
    assert list(read(*lines).value) == [12]


@pytest.mark.parametrize("station", ["MN-1", "North Bay"])
@pytest.mark.parametrize(
    "header",
    [
        "MonitoringLocationIdentifier,MonitoringLocationName,LatitudeMeasure,LongitudeMeasure",
        "Location_Identifier,Location_Name,Location_Latitude,Location_Longitude",
        "code,name,lat,lon",
    ],
)
def test_a_stations_file_is_joined_by_whichever_column_has_the_names(
    read, tmp_path, header, station
):
    (stations := tmp_path / "stations.csv").write_text(f"{header}\nMN-1,North Bay,44.9,-93.6")
    samples = read("Site,Date,Chl-a", f"{station},2021-06-17,4", stations=stations)
    assert (samples.longitude[0], samples.latitude[0]) == (-93.6, 44.9)


def test_missing_value_codes_are_left_out_with_a_reason(write):
    path = write(
        "Site,Date,Chl-a", "A,2021-06-17,999.99", "B,2021-06-17,9999.9", "C,2021-06-17,99.9"
    )
    assert list(ch.sift_samples(path).fate) == ["a missing-value code"] * 2 + ["kept"]


def test_rain_with_units_codes_and_an_unreadable_date(write):
    rain = ch.read_rainfall(write("Date,Rain", "2021-06-17,4.2 mm", "2021-06-18,999.9", "soon,3"))
    np.testing.assert_array_equal(rain, [4.2, np.nan])
    assert rain.attrs["skipped_lines"] == [4]


def test_a_transect_under_one_name_keeps_every_position(read):
    samples = read(
        "Site,Date,Lat,Lon,Depth (m),Chl-a",
        "Lake,2021-06-17,47.60,9.40,0.31,4",
        "Lake,2021-06-17,47.61,9.41,0.35,4",
        "Lake,2021-06-17,47.62,9.42,0.42,5",
    )
    assert list(samples.latitude) == [47.6, 47.61, 47.62]


def test_a_profile_keeps_its_shallowest_reading(read):
    casts = [f"A,2021-06-17 {hour}:0{n},{depth},{hour + n}"
             for hour in (10, 14) for n, depth in enumerate([1.5, 1, 0.5])]  # fmt: skip
    assert list(read("Site,Date,Depth (m),Chl-a", *casts).value) == [12, 16]


def test_of_a_visits_measures_the_corrected_one_is_preferred(read):
    samples = read(
        "Site,Date,Parameter,Result",
        "A,2021-06-17,Chlorophyll a (probe),9",
        "A,2021-06-17,Chlorophyll a corrected for pheophytin,4",
        "A,2021-06-17,Chlorophyll a uncorrected for pheophytin,5",
        "B,2021-06-17,Chlorophyll a (probe),7",
    )
    assert list(samples.value) == [4, 7]


def test_sightings_are_placed_as_samples_are(write):
    swapped = ch.read_sightings(write("Date,Lon,Lat", "2021-06-17,22.4,114.2"))
    assert (swapped.longitude[0], swapped.latitude[0]) == (114.2, 22.4)
    projected = write("Date,Easting,Northing", "2021-06-17,500000,0.1")
    with pytest.raises(ch.ChlaError, match="not in degrees"):
        ch.read_sightings(projected)
    assert ch.read_sightings(projected, crs="EPSG:32650").longitude[0] == pytest.approx(117)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Größe", "cp1252"), ("翡翠水庫", "big5"), ("霞ヶ浦", "shift_jis"), ("Байкал", "cp1251")],
)
def test_names_in_a_legacy_encoding_are_right_or_doubted_and_can_be_stated(write, name, encoding):
    path = write("Site,Date,Chl-a", f"{name},2021-06-17,4", encoding=encoding)
    with pytest.warns(UserWarning, match="State its encoding"):
        ch.read_samples(path)
    assert ch.read_samples(path, encoding=encoding).station[0] == name


@pytest.mark.parametrize("options", [{"crs": "UTM 32N"}, {"encoding": "klingon"}])
def test_an_unknown_system_is_a_clear_error(read, options):
    with pytest.raises(ch.ChlaError, match=next(iter(options.values()))):
        read("Date,X,Y,Chl-a", "2021-06-17,500000,5200000,4", **options)


@pytest.mark.parametrize("suffix", [".xlsx", ".gpkg", ".csv"])
def test_an_unreadable_file_is_a_clear_error(tmp_path, suffix):
    (path := tmp_path / f"samples{suffix}").write_bytes(b"PK\x03\x04\x00\xff" * 50)
    with pytest.raises(ch.ChlaError, match="samples"):
        ch.read_samples(path)


# A file, the setting that its message advises, and what the one sample then is.
ADVICE = [
    (["Site,Date,Green", "A,2021-06-17,4"], 'columns = { value = "Green" }', {"value": 4}),
    (["Site,When,Chl-a", "A,2021-06-17,4"], 'columns = { date = "When" }', {"value": 4}),
    (
        ["Site,Date,Chl lab,Chl field", "A,2021-06-17,4,5"],
        'columns = { value = "Chl lab" }',
        {"value": 4},
    ),
    (
        ["Site,Date,Water depth,Chl-a", "A,2021-06-17,12,4"],
        'columns = { depth = "" }',
        {"value": 4},
    ),
    (
        ["Site,Date,Parameter,Result", "A,2021-06-17,pH,8", "A,2021-06-17,CA,4"],
        'select = "CA"',
        {"value": 4},
    ),
    (["Site,Date,Chl-a (mcg/l)", "A,2021-06-17,4"], 'file_unit = "µg/L"', {"value": 4}),
    (["Site,Date,Chl-a (RFU)", "A,2021-06-17,4"], 'unit = "RFU"', {"value": 4}),
    (
        ["Site,Date,Depth (pies),Chl-a", "A,2021-06-17,3,4", "B,2021-06-17,9,5"],
        'depth_unit = "ft"',
        {"value": 4},
    ),
    (
        ["Site,Date,Chl-a,Flag", "A,2021-06-17,4,G", "B,2021-06-17,90,R"],
        'bad_qualifiers = ["R"]',
        {"value": 4},
    ),
    (
        ["Date,Easting,Northing,Chl-a", '2021-06-17,"500,000","2,500,000",4'],
        'crs = "EPSG:32650"',
        {"longitude": 117},
    ),
    (["Site;Date;Chl-a", "A;2021-06-17;1,250"], 'decimal = ","', {"value": 1.25}),
    (["Site,Date,Chl-a", "A,03/04/2021,4"], 'date_order = "dmy"', {"date": "2021-04-03 00:00:00"}),
    (["Site,Time,Chl-a", "A,10:30,4"], "date = 2021-06-17", {"time": "2021-06-17 10:30:00"}),
    (
        ["Site,Date,Chl-a", "A,2021-06-17 10:30 CST,4"],
        'timezone = "Asia/Shanghai"',
        {"time": "2021-06-17 10:30:00+08:00"},
    ),
    (["Date,X,Y,Chl-a", "2021-06-17,500000,2500000,4"], 'crs = "EPSG:32650"', {"longitude": 117}),
]


@pytest.mark.parametrize(("lines", "setting", "right"), ADVICE, ids=[each[1] for each in ADVICE])
def test_following_a_messages_advice_gives_the_right_result(read, lines, setting, right):
    advised = re.match(r"columns = { \w+|\w+ =", setting)[0]
    with pytest.raises(ch.ChlaError, match=re.escape(advised)):
        read(*lines)
    (sample,) = read(*lines, **tomllib.loads(setting)).to_dict("records")
    for column, value in right.items():
        if isinstance(value, str):
            assert str(sample[column]) == value
        else:
            assert sample[column] == pytest.approx(value)


def test_a_sheet_is_asked_for_when_several_could_serve(tmp_path):
    workbook = openpyxl.Workbook()
    for year in (2020, 2021):
        sheet = workbook.create_sheet(str(year))
        sheet.append(["Site", "Date", "Chl-a"])
        sheet.append(["A", f"{year}-06-17", year - 2000])
    workbook.save(path := tmp_path / "samples.xlsx")
    with pytest.raises(Unstated, match="sheet = ") as asked:
        ch.read_samples(path)
    assert asked.value.choices == ["2020", "2021"]
    assert list(ch.read_samples(path, sheet="2021").value) == [21]
