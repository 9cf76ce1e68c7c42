"""Cells decide what a column can be, no row goes for an unknown reason, and one message asks."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from test_catalogue import chla

import chla_helpers as ch

TABLES = Path(__file__).parent / "fixtures/tables"


def following_the_message(name, **options):
    """The samples, after at most one message. Each line's own example answers it."""
    try:
        return ch.read_samples(TABLES / name, timezone="UTC", **options)
    except ch.ChlaError as error:
        for example in re.findall(r'\w+ = (?:\{.*?\}|\[.*?\]|".*?")', str(error)):
            for key, value in tomllib.loads(example).items():
                options[key] = options.get(key, {}) | value if key == "columns" else value
    return ch.read_samples(TABLES / name, timezone="UTC", **options)


def init(folder, *arguments):
    """The study that `chla init` writes, after at most one message, whose options are used."""
    arguments = ["init", *arguments, "--out", folder / "study.toml"]
    try:
        chla(*arguments)
    except ch.ChlaError as error:
        chla(*arguments, *shlex.split(str(error).rpartition("options such as: ")[2]))
    return ch.load_study(folder, folder)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("replicates.csv", {}, [12, 12, 18]),
        ("corrected_gaps.csv", {}, [4, 6, 8]),
        ("needless_questions.csv", {}, [4, 6]),
        ("numbered.csv", {"stations": TABLES / "numbered_stations.csv"}, [4, 6]),
    ],
)
def test_these_need_no_question(name, options, expected):
    samples = ch.read_samples(TABLES / name, timezone="UTC", **options)
    assert list(samples.value) == expected
    assert name == "replicates.csv" or samples.longitude.notna().all()


def test_an_unused_column_of_units_is_asked_about():
    assert list(following_the_message("unit_column_ignored.csv").value) == [4, 12]


def test_text_that_tells_rows_apart_is_asked_about():
    samples = following_the_message("unknown_station_header.csv", columns={"date": "잰날"})
    assert len(samples) == 6 and samples.station.nunique() == 3


@pytest.mark.parametrize(
    ("name", "stated", "answer", "shown", "count"),
    [
        (
            "method_as_parameter.csv",
            {"value": "DATA_VALUE"},
            {"parameter": ""},
            r"'METHOD' \(Chl_a",
            4,
        ),
        (
            "two_depths.csv",
            {},
            {"depth": "Bottom_Niskin_Depth_m"},
            r"'Depth' \(5, 20\) or 'Bottom",
            2,
        ),
    ],
)
def test_a_question_shows_its_few_candidates_with_their_cells(name, stated, answer, shown, count):
    with pytest.raises(ch.ChlaError, match=shown):
        ch.read_samples(TABLES / name, columns=stated)
    assert len(ch.read_samples(TABLES / name, columns=stated | answer)) == count


def test_an_unknown_name_of_chlorophyll_is_not_dropped_as_another_parameter(tmp_path):
    rows = ["A,2023-07-14,Chl-a,4", "B,2023-07-14,Chl-a Jones,6", "B,2023-07-14,Chl-b,1"]
    (tmp_path / "t.csv").write_text("\n".join(["Site,Date,Parameter,Value", *rows]))
    with pytest.raises(ch.ChlaError, match=r"\['Chl-a', 'Chl-a Jones'\]"):
        ch.read_samples(tmp_path / "t.csv")
    assert list(ch.read_samples(tmp_path / "t.csv", select=["Chl-a", "Chl-a Jones"]).value) == [
        4,
        6,
    ]


def test_one_message_asks_everything(tmp_path):
    header = "Site;Date;Lat;Lon;Depth min;Depth max;Chl-a;Flag"
    rows = ["A;03/04/2023;47;9;0;1;1,234;", "B;05/04/2023;47;9;0;1;2,345;X"]
    (path := tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    with pytest.raises(ch.ChlaError) as asked:
        ch.read_samples(path)
    keys = {question.key for question in asked.value.questions}
    assert keys == {"columns.depth", "date_order", "decimal", "bad_qualifiers"}
    study = init(tmp_path, path)
    assert len(study.samples()) == 1 and study.settings.timezone == "Europe/Zurich"
    assert {"station", "date", "value", "depth", "qualifier"} <= set(study.settings.samples.columns)


def test_a_second_date_beside_bands_is_asked_about(tmp_path):
    ledger = init(tmp_path, TABLES / "image_date_ignored.csv").ledger()
    assert list(ledger.gap_hours / 24) == [0, -4, 3]


def test_a_sheet_and_a_set_of_bands_are_asked_for_together(tmp_path):
    with pytest.raises(ch.ChlaError, match=r"(?s)sheets.*\['Top', 'Ground'\]"):
        chla("init", TABLES / "two_band_sets.xlsx", "--out", tmp_path / "study.toml")
    study = init(tmp_path, TABLES / "two_band_sets.xlsx", "--answer", "band_set=Ground")
    assert list(study.matchups().B3) == [0.032, 0.033]


def test_sr_after_a_band_is_surface_reflectance(tmp_path):
    assert init(tmp_path, TABLES / "sr_suffix.csv").matchups().B3[0] == 0.045


def test_an_export_from_earth_engine_brings_its_classes(tmp_path):
    ledger = init(tmp_path, TABLES / "ee_scl.csv", "--timezone", "UTC").ledger()
    assert list(ledger.fate) == ["matched by date only", "cloud", "cloud", "cloud"]


def test_and_its_places_and_dates(tmp_path):
    ledger = init(tmp_path, TABLES / "ee_geo.csv").ledger()
    assert list(ledger.longitude) == [7.21, 7.25, 7.21] and list(ledger.gap_hours) == [0, 0, -72]


def test_taiwans_field_record(data):
    samples = ch.read_samples(data / "taiwan/sample_data.csv", timezone="Asia/Taipei", **TAIWAN)
    assert len(samples) == 5141 and samples.value.mean() == pytest.approx(15.272, abs=1e-3)


TAIWAN = {"columns": {"station": "siteid", "longitude": "twd97lon", "latitude": "twd97lat"}}


def test_init_asks_once_on_harsha_and_writes_a_study_that_runs(data, tmp_path):
    given = [data / "harsha/Harsha_wq_points_sub.gpkg", "--scenes", data / "harsha/*.tif"]
    with pytest.raises(ch.ChlaError) as asked:
        chla("init", *given, "--out", tmp_path / "study.toml")
    assert re.findall(r'--answer "(\w+)=', str(asked.value)) == ["date", "times", "bands"]
    answers = ["date=2016-08-08", "times=2016-08-08T16:24Z", "bands=B1,B2,B3,B4,B5,B6,B7,B8,B8A"]
    study = init(tmp_path, *given, *(f"--answer={answer}" for answer in answers))
    assert len(study.matchups()) == 34 and study.settings.timezone == "America/New_York"


@pytest.mark.parametrize("zone", ["Buenos Aires", "UTC-3"])
def test_a_zone_that_is_no_name_gets_a_hint(tmp_path, zone):
    with pytest.raises(ch.ChlaError, match=r"region and a city(.|\n)*timezone=America/"):
        chla(
            "init", TABLES / "corrected_gaps.csv", "--timezone", zone, "--out", tmp_path / "s.toml"
        )
