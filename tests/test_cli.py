import html
import os
import re
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest
import shapely
from colab_stand_in import in_colab
from typer.testing import CliRunner

import chla_helpers as ch
from chla_helpers.cli.commands import app
from chla_helpers.cli.runner import write_report

SAMPLES = """Lake survey
Site;Date;Lat;Lon;Chl-a (mg/L)
A;1/6/2021;47,6;9,4;0,004
B;2/7/2021;47,7;9,3;0,012
B;3/7/2021;47,7;9,3;N/A
"""


def chla(*arguments, folder, answers=""):
    if arguments[0] == "init":  # in this process, which saves its imports
        with chdir(folder):
            run = CliRunner().invoke(app, list(map(str, arguments)), answers)
        assert isinstance(run.exception, ch.ChlaError | None), run.exception
        return subprocess.CompletedProcess(arguments, run.exit_code, run.stdout, str(run.exception))
    command = [sys.executable, "-c", "from chla_helpers.cli import main; main()", *arguments]
    environment = {key: value for key, value in os.environ.items() if key != "EE_PROJECT_ID"}
    return subprocess.run(
        command, cwd=folder, input=answers, env=environment, capture_output=True, text=True
    )


def test_init_proposes_what_it_can_and_asks_for_the_rest(tmp_path):
    (tmp_path / 'my "lake".csv').write_text(SAMPLES)
    run = chla("init", 'my "lake".csv', folder=tmp_path, answers="dmy\n")
    assert "2 samples at 2 stations" in run.stdout and "1 × no value" in run.stdout
    study = ch.load_study(tmp_path / "study.toml", tmp_path)
    assert (
        study.settings.area == [9.28, 47.58, 9.42, 47.72]
        and str(study.settings.start) == "2021-06-01"
    )
    assert (
        list(study.samples().value) == [4, 12]
        and str(study.samples().time.dt.tz) == "Europe/Berlin"
    )
    again = chla("init", folder=tmp_path)
    assert again.returncode == 1 and "already exists" in again.stderr


def test_init_without_an_answer_names_the_option(tmp_path):
    (tmp_path / "s.csv").write_text(SAMPLES)
    run = chla("init", "s.csv", folder=tmp_path)
    assert (
        run.returncode == 1
        and '--answer "date_order=dmy"' in run.stderr
        and not (tmp_path / "study.toml").exists()
    )


def test_init_for_another_parameter_and_for_no_file(tmp_path):
    (tmp_path / "s.csv").write_text("site,date,lat,lon,Turbidity (NTU)\nA,2021-06-01,47.6,9.4,30\n")
    chla("init", "s.csv", "--timezone", "UTC", folder=tmp_path, answers="turbidity\n")
    study = ch.load_study(tmp_path, tmp_path)
    assert study.settings.label == "Turbidity (NTU)" and list(study.samples().value) == [30]
    chla("init", "--out", "blank.toml", folder=tmp_path)
    assert (
        tomllib.loads((tmp_path / "blank.toml").read_text("utf-8"))["samples"]["files"]
        == "samples.csv"
    )


def test_init_asks_for_a_long_tables_own_name_and_points_at_doubtful_positions(tmp_path):
    places = ["A,-27.4,-58.8", "B,-27.5,-58.8", "C,27.4,-58.8", "D,,", "E,-27.4,-58.7"]
    rows = "".join(f"{place},2021-06-01,turb,30\n" for place in places)
    (tmp_path / "s.csv").write_text("site,lat,lon,date,param,value\n" + rows)
    (tmp_path / "lake.geojson").write_text(
        shapely.to_geojson(shapely.box(-58.9, -27.6, -58.6, -27.3))
    )
    options = ["--timezone=UTC", "--parameter=Turbidity", "--unit=NTU", "--outline=lake.geojson"]
    said = chla("init", "s.csv", *options, folder=tmp_path, answers="turb\n").stdout
    assert "no position, such as line 5 (D)" in said and "from the rest, such as line 4 (C)" in said
    assert "1 samples lie away from the outline" in said
    study = ch.load_study(tmp_path, tmp_path)
    assert study.settings.label == "Turbidity (NTU)" and len(study.samples()) == 5


def test_init_asks_for_a_missing_day_an_unclear_decimal_mark_and_the_stations(tmp_path):
    (tmp_path / "s.csv").write_text("site;time;chl\nA;10:00;1,250\n")
    (tmp_path / "places.csv").write_text("site,lat,lon\nA,47.6,9.4\n")
    chla("init", "s.csv", folder=tmp_path, answers="2021-06-01\n,\nplaces.csv\n")
    row = ch.load_study(tmp_path, tmp_path).samples().iloc[0]
    assert (row.time.isoformat(), row.value, row.latitude) == (
        "2021-06-01T10:00:00+02:00",
        1.25,
        47.6,
    )


def test_init_offers_candidates_asks_again_after_a_wrong_answer_and_writes_the_file(tmp_path):
    (tmp_path / "s.csv").write_text("Site,Date,Chl lab,Chl field,Notes\nA,2021-06-17,4,5,calm\n")
    run = chla("init", "s.csv", folder=tmp_path, answers="nonsense\n2\n9.4, 47.6\n")
    assert "2. Chl field" in run.stdout and "Not used: 'Chl lab', 'Notes'" in run.stdout
    row = ch.load_study(tmp_path, tmp_path).samples().iloc[0]
    assert (row.value, row.longitude, row.latitude) == (5, 9.4, 47.6)


def test_init_takes_a_sondes_log_with_every_answer_as_an_option(tmp_path):
    log = Path(__file__).parent / "fixtures" / "tables" / "sonde_log.csv"
    run = chla("init", log, "--timezone=UTC", "--answer=position=9.4,47.6", folder=tmp_path)
    assert "YSI EXO log" in run.stdout and len(ch.load_study(tmp_path, tmp_path).samples()) == 8


@pytest.mark.parametrize(
    ("band", "corrected", "green"),
    [("{}", "false", 0.045), ("{}", "true", 0.05), ("Rrs_{} (sr-1)", "true", 0.15708)],
)
def test_init_notices_band_columns_and_asks_about_glint(tmp_path, band, corrected, green):
    bands = ",".join(map(band.format, ["B2", "B3", "B4", "B11"]))
    (tmp_path / "m.csv").write_text(f"Site,Date,Chl-a,{bands}\nA,2021-06-17,4,.04,.05,.03,.01\n")
    run = chla("init", "m.csv", folder=tmp_path, answers=f"{corrected}\nUTC\n")
    assert "0.5 × B11" in run.stdout
    assert ch.load_study(tmp_path, tmp_path).ledger().B3[0] == pytest.approx(green, abs=1e-5)


def test_the_colab_form_takes_an_uploaded_file_and_then_its_new_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    in_colab(monkeypatch, chosen := {"lake.csv": SAMPLES.encode()})
    answers = iter(["Europe/Berlin", "dmy"])
    monkeypatch.setattr("builtins.input", lambda _: next(answers))
    first = ch.load_study("upload", tmp_path)
    assert list(first.samples().value) == [4, 12]
    chosen["lake.csv"] = SAMPLES.replace("12", "13").encode()
    assert ch.load_study("upload", tmp_path).path == first.path
    assert list(first.samples().value) == [4, 13]


def test_earth_engine_without_a_project_stops_before_anything_is_fetched(tmp_path):
    code = (
        "import sys; sys.addaudithook(lambda e, _: e == 'socket.connect' and print(e))\n"
        "from chla_helpers.cli import main; main()"
    )
    environment = {key: value for key, value in os.environ.items() if key != "EE_PROJECT_ID"}
    run = subprocess.run(
        [sys.executable, "-c", code, "run", "hong-kong"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1 and "EE_PROJECT_ID" in run.stderr and "Traceback" not in run.stderr
    assert "socket" not in run.stdout and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timezone = "UTC"\nsamples.file = "s.csv"', r"samples\.file: unknown key"),
        ('timezone = "Berlin"\nsamples.files = "s.csv"', "not a time zone"),
        (
            'timezone = "UTC"\nsamples.files = "s.csv"\narea = [9, 48, 10, 47]',
            "west, south, east, north",
        ),
        ('timezone = "UTC"\nsamples.files = "C:\\Users\\s.csv"', "forward slashes"),
        ('timezone = "UTC"', r"needs \[samples\]"),
        ("format = 2", "newer release"),
    ],
)
def test_a_faulty_study_file_names_its_fault(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ch.ChlaError, match=message):
        ch.load_study(tmp_path / "study.toml", tmp_path)


def test_run_reports_a_failure_in_one_line_and_says_what_it_left_out(tmp_path):
    (tmp_path / "study.toml").write_text('timezone = "UTC"\nsamples.files = "s.csv"')
    run = chla("run", folder=tmp_path)
    assert run.returncode == 1 and "matches nothing" in run.stderr and "Traceback" not in run.stderr
    (tmp_path / "s.csv").write_text("site,date,lat,lon,chl\nA,2021-06-01,47.6,9.4,3\n")
    run = chla("run", folder=tmp_path)
    assert (
        run.returncode == 0 and "02_imagery was left out: the study has no [imagery]" in run.stdout
    )
    (report,) = tmp_path.glob("workspace/*/report.html")
    assert report.read_text("utf-8").count("data:image/png") == 2


@pytest.mark.parametrize("name", ["parana", "gloria", "hong-kong", "harsha", "demo"])
def test_the_reports_settings_repeat_the_study(name, tmp_path):
    study = ch.load_study(name, tmp_path)
    page = write_report(study, {}).read_text("utf-8")
    (tmp_path / "again.toml").write_text(
        html.unescape(re.search(r"(?s)<pre>(.*)</pre>", page)[1]), "utf-8"
    )
    again = ch.load_study(tmp_path / "again.toml", tmp_path).settings
    assert again.model_dump() == study.settings.model_dump()
    section = again.samples or again.matchup_table
    assert "parameter" not in section.model_fields_set  # it must still follow the study's


@pytest.mark.long
def test_harsha_runs_from_scene_to_geotiff(data, tmp_path):
    run = chla("run", "harsha", "--quick", "--only", "3,4", folder=tmp_path)
    assert run.returncode == 0, run.stderr
    (path,) = tmp_path.glob("workspace/harsha/maps/*.tif")
    assert 3 < ch.open_map(path).estimate.median() < 15  # the samples span about 4 to 12 µg/L
