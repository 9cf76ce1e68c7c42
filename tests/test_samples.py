import csv
import io
from datetime import date, datetime, time

import geopandas
import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from notebook_code import definitions

import chla_helpers as ch

HEADER = ["Station", "Date", "Time", "Longitude", "Latitude", "Chl-a (µg/L)"]
ROWS = [
    ["吐露港", "2021-03-17", "10:30", "114.21", "22.43", "12.5"],
    ["TM3", "2021-02-04", "14:05", "114.2", "22.44", "<0.2"],
    ["TM4", "2021-11-09", "09:00", "114.25", "22.45", "1250"],
]


def text(header=HEADER, rows=ROWS, separator=","):
    csv.writer(out := io.StringIO(), delimiter=separator).writerows([header, *rows])
    return out.getvalue()


def column(name, cells, header=None):
    at = HEADER.index(name)
    rows = [[*row[:at], cell, *row[at + 1 :]] for row, cell in zip(ROWS, cells, strict=True)]
    return text([*HEADER[:at], header or name, *HEADER[at + 1 :]], rows)


@pytest.fixture
def sift(tmp_path):
    def read(content, name="samples.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ch.sift_samples(tmp_path / name, **{"timezone": "Asia/Hong_Kong"} | options)

    return read


def assert_clean(rows):
    kept = rows[rows.fate == "kept"]
    assert list(kept.station) == ["吐露港", "TM3", "TM4"]
    assert [t.isoformat() for t in kept.time] == [
        "2021-03-17T10:30:00+08:00",
        "2021-02-04T14:05:00+08:00",
        "2021-11-09T09:00:00+08:00",
    ]
    assert list(kept.censored) == [False, True, False]
    np.testing.assert_allclose(kept.value, [12.5, 0.1, 1250])
    np.testing.assert_allclose(
        kept[["longitude", "latitude"]], [[114.21, 22.43], [114.2, 22.44], [114.25, 22.45]]
    )


VALUE = "Chl-a (µg/L)"
FORMS = {
    "clean": text(),
    "tabs": text(separator="\t"),
    "semicolons and decimal commas": text(separator=";").replace(".", ","),
    "byte order mark": text().encode("utf-8-sig"),
    "utf-16": text(separator="\t").encode("utf-16"),
    "title, footer and empty rows": "Harbour survey\n\n,,,\n"
    + text().replace("\r\n", "\n\n")
    + "Source: our lab\n",
    "upper case": text([name.upper() for name in HEADER]),
    "other order": text(HEADER[::-1], [row[::-1] for row in ROWS]),
    "spaces": text(separator="|").replace("|", " , "),
    "greek mu": column(VALUE, ["12.5", "<0.2", "1250"], "Chlorophyll-a (μg/L)"),
    "letter u": column(VALUE, ["12.5", "< 0.2", "1250"], "chl_a_ug_l"),
    "mg/m³": column(VALUE, ["12.5", "<0.2", "1,250"], "Chla [mg/m³]"),
    "mg/L": column(VALUE, ["0.0125", "<0.0002", "1.25"], "Chl a (mg/L)"),
    "slashed years": column("Date", ["2021/3/17", "2021/2/4", "2021/11/9"]),
    "day first": column("Date", ["17/3/2021", "4/2/2021", "9/11/2021"]),
    "month first": column("Date", ["3/17/2021", "2/4/2021", "11/9/2021"]),
    "month names": column("Date", ["17 Mar 2021", "4-Feb-21", "November 9, 2021"]),
    "serial days": column("Date", ["44272", "44231", "44509"]),
    "twelve-hour clock": column("Time", ["10:30 AM", "2:05 pm", "9:00 AM"]),
    "utc clock": column("Time", ["02:30", "06:05", "01:00"], "Time (UTC)"),
    "one date-time column": text(
        ["Site", "Datetime", *HEADER[3:]], [[r[0], f"{r[1]} {r[2]}", *r[3:]] for r in ROWS]
    ),
    "degrees and minutes": column("Latitude", ["22°25.8'N", "22°26'24\"N", "22.45 N"]),
    "exponents and wide digits": column("Longitude", ["1.1421E+02", "１１４．２", "+114.25"]),
    "wide digits in a value": column(VALUE, ["１２．５", "＜0.2", "1.25e3"]),
    "swapped coordinates": text([*HEADER[:3], "Latitude", "Longitude", VALUE]),
    "long": text(
        [*HEADER[:5], "Parameter", "Value", "Unit"],
        [
            [*r[:5], name, v, unit]
            for r in ROWS
            for name, v, unit in (("pH", "8", ""), ("Chl-a", r[5], "ug/L"))
        ],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_result(sift, form):
    assert_clean(sift(FORMS[form]))


def test_a_short_chinese_file_asks_for_its_encoding(sift):
    content = text().replace("µ", "μ").encode("gbk")
    with pytest.raises(ch.ChlaError), pytest.warns(UserWarning, match="State its encoding"):
        sift(content)
    assert_clean(sift(content, encoding="gbk"))


def test_a_windows_file_keeps_its_micro_sign_and_accents(sift):
    rows = sift(text(rows=[["Überlinger See", *ROWS[0][1:]]], separator=";").encode("cp1252"))
    assert (rows.station[0], rows.value[0]) == ("Überlinger See", 12.5)


def test_a_workbook_with_typed_cells_a_title_and_a_notes_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Harbour survey"], [], HEADER]:
        sheet.append(row)
    for name, day, clock, x, y, value in ROWS:
        typed = datetime.fromisoformat(day), time.fromisoformat(clock), float(x), float(y)
        sheet.append([name, *typed, value if "<" in value else float(value)])
    book.save(tmp_path / "samples.xlsx")
    assert_clean(ch.sift_samples(tmp_path / "samples.xlsx", timezone="Asia/Hong_Kong"))


def test_a_point_layer_in_another_crs(tmp_path):
    table = pd.DataFrame(ROWS, columns=HEADER)
    points = shapely.points(
        table.pop("Longitude").astype(float), table.pop("Latitude").astype(float)
    )
    geopandas.GeoDataFrame(table, geometry=points, crs=4326).to_crs(32650).to_file(
        tmp_path / "s.gpkg"
    )
    assert_clean(ch.sift_samples(tmp_path / "s.gpkg", timezone="Asia/Hong_Kong"))


def test_positions_from_a_stations_file_in_any_letter_case(sift, tmp_path):
    places = text(["Name", "Lon", "Lat"], [[row[0].lower(), *row[3:5]] for row in ROWS], ";")
    (tmp_path / "stations.csv").write_text(places, "utf-8")
    assert_clean(
        sift(
            text([*HEADER[:3], VALUE], [[*r[:3], r[5]] for r in ROWS]),
            stations=tmp_path / "stations.csv",
        )
    )


@pytest.mark.parametrize(
    ("cell", "fate"),
    [
        ("N/A", "no value"),
        ("", "no value"),
        ("Trace", "below detection, with no limit given"),
        ("0", "zero or negative value"),
        ("-1.5", "zero or negative value"),
        ("-999", "a missing-value code"),
        ("9999", "a missing-value code"),
        ("3-4", "unreadable value"),
    ],
)
def test_a_cell_that_is_no_measurement_keeps_its_line_and_reason(sift, cell, fate):
    rows = sift(column(VALUE, ["1", cell, "2"]))
    assert list(rows.fate) == ["kept", fate, "kept"] and list(rows.line) == [2, 3, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            column("Date", ["1/2/2021", "3/4/2021", "5/6/2021"]),
            r"line 2.*more than one way.*date_order",
        ),
        (column("Date", ["17/3/2021", "3/17/2021", "5/6/2021"]), "mixed orders"),
        (
            text(["Station", "Date", "Chl-a"], [["A", "2021-01-01", "1,250"]], ";"),
            "decimal or thousands",
        ),
        (
            text(["Station", "Date", "Chl-a", "Chla"], [["A", "2021-01-01", "1", "2"]]),
            "cannot tell which",
        ),
        (
            text(["Station", "Date", "Chl-a (RFU)"], [["A", "2021-01-01", "1"]]),
            "cannot convert 'RFU'",
        ),
        (text(["Station", "Date", "pH"], [["A", "2021-01-01", "8"]]), "no value column"),
        (text(["Station", "Time", "Chl-a"], [["A", "10:00", "8"]]), "no date column"),
        ("Station,Date,Chl-a\nA,2021-01-01,1,5\n", "4 cells under 3 headers"),
        ('Station,Date,Chl-a\n"A,2021-01-01,1\nB,2021-01-02,2\n', "quote is not closed"),
        (column("Longitude", ["830000", "831000", "832000"]), "not in degrees"),
        ("", "no header row"),
        (bytes(range(256)) * 9, "samples.csv"),
    ],
)
def test_an_ambiguous_file_gets_a_message_that_names_the_cause(sift, content, message):
    with pytest.raises(ch.ChlaError, match=message):
        sift(content)


def test_a_stated_order_settles_ambiguous_dates(sift):
    rows = sift(column("Date", ["1/2/2021", "3/4/2021", "5/6/2021"]), date_order="dmy")
    assert list(rows.date.dt.month) == [2, 4, 6]


def test_overlapping_files_count_once_but_replicates_stay(tmp_path):
    (tmp_path / "a.csv").write_text(text(), "utf-8")
    (tmp_path / "b.csv").write_text(text(rows=[ROWS[0], [*ROWS[0][:5], "13.5"]]), "utf-8")
    rows = ch.sift_samples([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert list(rows.fate[3:]) == ["repeats an earlier row", "kept"]


def test_only_the_shallowest_sample_of_a_visit_is_the_surface(sift):
    depths = ["0.5", "1.5", "8", "Bottom", "Surface Water"]
    rows = [["AAABC"[n], "2021-01-01", depth, n + 1] for n, depth in enumerate(depths)]
    assert list(sift(text(["Site", "Date", "Depth (m)", "Chl"], rows)).fate == "kept") == [
        1,
        0,
        0,
        0,
        1,
    ]


@given(
    rows=st.lists(
        st.tuples(
            st.text('AB港 ;,"=<$', min_size=1, max_size=6).map(lambda name: f"S{name}x"),
            st.dates(date(1986, 1, 1), date(2026, 1, 1)),
            st.integers(1, 90_000).map(lambda n: n / 100),
        ),
        min_size=1,
        max_size=12,
        unique_by=lambda row: row[1],
    ),
    separator=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    spelling=st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%Y%m%d"]),
    order=st.permutations(range(3)),
    above=st.sampled_from(["", "Results\n", "\n\n"]),
)
def test_any_mix_of_habits_round_trips(
    tmp_path_factory, rows, separator, mark, spelling, order, above
):
    cells = [["Station", "Date", "Chl-a"]]
    cells += [
        [name, day.strftime(spelling), f"{value:.2f}".replace(".", mark)]
        for name, day, value in rows
    ]
    cells = [[row[at] for at in order] for row in cells]
    path = tmp_path_factory.mktemp("habits") / "s.csv"
    path.write_bytes((above + text(cells[0], cells[1:], separator)).encode())
    read = ch.read_samples(path, date_order="dmy")
    assert list(zip(read.station, read.date.dt.date, read.value, strict=True)) == rows


@given(st.text('Sationd,Chl-;\t\n"0129/.<', max_size=80))
def test_no_text_crashes_the_reader_or_loses_a_row(tmp_path_factory, noise):
    path = tmp_path_factory.mktemp("noise") / "s.csv"
    path.write_text("Station,Date,Chl-a\nA,2021-01-30,1\n" + noise)
    try:
        rows = ch.sift_samples(path)
    except ch.ChlaError:
        return
    written = csv.reader(noise.splitlines(keepends=True), skipinitialspace=True)
    assert len(rows) == 1 + sum(any(map(str.strip, cells)) for cells in written)
    assert rows.value[0] == 1 and (rows.fate != "").all()


def test_rainfall_as_observatories_write_it(tmp_path):
    lines = [
        "Daily rain",
        "Year;Month;Day;Rainfall (cm)",
        "1900;2;29;1",
        "2021;10;7;4,39",
        "2021;10;8;Trace",
    ]
    (tmp_path / "r.csv").write_text(
        "\n".join([*lines, "2021;10;9;***", "2021;10;10;-99", "*** unavailable"])
    )
    rain = ch.read_rainfall(tmp_path / "r.csv")
    np.testing.assert_allclose(rain, [43.9, 0, np.nan, np.nan])
    assert rain.index[0] == pd.Timestamp("2021-10-07") and rain.attrs["skipped_lines"] == [3]


@pytest.mark.parametrize(
    "typed", ["BAHÍA 2", "Bahía\xa02", "Bahía  2", "Bahía\u3000２", "Bahi\u0301a\t2"]
)
def test_a_station_is_found_however_its_name_was_typed(sift, tmp_path, typed):
    listed = text(["Station", "Lon", "Lat"], [[typed, 114.2, 22.4], ["", 1, 2], ["", 3, 4]])
    (tmp_path / "stations.csv").write_text(listed, "utf-8")
    visits = [["Bahía 2", "2021-03-17", 4], [typed, "2021-03-18", 5]]
    rows = sift(text(["Station", "Date", "Chl-a"], visits), stations=tmp_path / "stations.csv")
    found = rows[["station", "longitude", "latitude"]].to_numpy().tolist()
    assert found == [["Bahía 2", 114.2, 22.4]] * 2


def test_a_study_names_the_sightings_that_it_cannot_place(tmp_path):
    (tmp_path / "s.csv").write_text("Date,Lon,Lat\n2021-03-17,114,22\n2021-03-18,,22\n")
    keys = 'timezone = "UTC"\nmatchup_table.files = "m.csv"\nsightings.file = "s.csv"'
    (tmp_path / "study.toml").write_text(keys)
    (tmp_path / "m.csv").write_text("Site,Date,Chl,B3\nA,2021-03-17,4,0.05")
    inputs = ch.load_study(tmp_path, tmp_path / "workspace").inputs
    assert len(inputs.sightings()) == 1 and "lines [3]" in inputs.describe()


def test_a_sighting_is_one_row_for_all_its_species(tmp_path):
    rows = [["17/3/2021", "23/3/2021", species, "22,4", "114,2"] for species in ("One", "Two")]
    (tmp_path / "s.csv").write_text(text(["DATE", "End", "Species", "Lat", "Lon"], rows, ";"))
    (found,) = ch.read_sightings(tmp_path / "s.csv").itertuples()
    assert (found.end.day, found.latitude, found.species) == (23, 22.4, "One, Two")


def test_epd_files_give_the_papers_count(data):
    samples = ch.read_samples(
        sorted(data.glob("hong-kong/epd/*.csv")), start=date(2017, 1, 1), end=date(2022, 12, 31)
    )
    assert (len(samples), samples.censored.sum(), samples.station.nunique()) == (5754, 47, 94)
    assert set(samples.value[samples.censored]) == {0.1}
    assert (samples.station.str[1] == "M").sum() == 5122


@pytest.mark.long
def test_epd_yearly_layout_adds_nothing_to_the_files_that_it_overlaps(data):
    files, year = (
        sorted(data.glob("hong-kong/epd/*.csv")),
        {"start": date(2023, 1, 1), "end": date(2023, 12, 31)},
    )
    both = ch.read_samples([*files, data / "hong-kong/marine-historical-2023-en.csv"], **year)
    assert len(both) == len(ch.read_samples(files, **year)) > 800


def test_observatory_rainfall_gives_the_papers_table(data):
    rain = ch.read_rainfall(data / "hong-kong/daily_HKO_RF_ALL.csv")
    table = definitions(7).rain_before(
        rain, ["2021-10-06", "2021-10-11", "2021-10-16", "2021-11-10"]
    )
    np.testing.assert_allclose(table.rainfall_mm, [1.9, 549.0, 75.8, 2.0])
    assert rain["2021-10"].sum() == pytest.approx(631.1)


def test_real_red_tide_records(data):
    sightings = ch.read_sightings(data / "formats/red_tides_excerpt.csv")
    assert sightings.latitude.between(22, 23).all() and (sightings.end >= sightings.start).all()
    assert sightings.species.str.contains("Gonyaulax polygramma").any()
