"""Weekly monitoring: the frozen model, points, the status page and the cost of a rerun."""

import datetime as dt
import os
import subprocess
import sys

import lake
import numpy as np
import pandas as pd
import pytest
import rasterio.warp
from bs4 import BeautifulSoup
from notebook_code import definitions
from scene_maker import CORNER, write_raster

import chla_helpers as ch
from chla_helpers.imagery.scenes import LocalScene
from chla_helpers.maps import mapping

notebook = definitions(9)


def position(row, column):
    x, y = CORNER[0] + 20 * column + 10, CORNER[1] - 20 * row - 10
    (lon,), (lat,) = rasterio.warp.transform("EPSG:32650", "EPSG:4326", [x], [y])
    return lon, lat


def write_samples(folder, rows):
    lines = [f"{name},{day},{','.join(map(str, place))},{chl}" for name, day, place, chl in rows]
    (folder / "samples.csv").write_text("\n".join(["site,date,lon,lat,chl", *lines]))


def series_of(study):
    zones = study.zones(stations=True)
    return ch.zone_series(study.mapper(), zones, study.imagery.days, 10, 0.2)


def sloping_scenes(count):
    return [lake.scene(chl=np.linspace(2, 6 + n, 100)) for n in range(count)]


def test_new_samples_test_a_frozen_model_and_leave_its_past_series_alone(tmp_path, monkeypatch):
    old = [(f"S{n}", "2023-06-01", position(30, 20 + 15 * n), 2.5 + n) for n in range(5)]
    write_samples(tmp_path, old)
    study = lake.study_of(tmp_path, sloping_scenes(3), samples={"files": "samples.csv"})
    path = study.out.save_model(study.model(), "reliable")
    assert ch.load_model(path).card_.trained_until == dt.date(2023, 6, 1)
    frozen = study.with_settings(frozen={"model": str(path)})
    before, unfrozen = series_of(frozen), series_of(study)

    # The crew drifts from S0's first position, and adds a station.
    new = [("S0", f"2023-06-{day}", position(60, 90), 30) for day in (11, 21)]
    write_samples(tmp_path, [*old, *new, ("New", "2023-06-21", position(80, 50), 40)])
    assert not series_of(study).estimate.equals(unfrozen.estimate)
    saved = path.read_bytes()
    assert frozen.out.save_model(study.model(), "reliable") != path and path.read_bytes() == saved

    monkeypatch.setattr(ch.ChlaRegressor, "fit", None)
    after = series_of(frozen)
    pd.testing.assert_frame_equal(after[after.zone != "New"].reset_index(drop=True), before)
    assert sorted(frozen.unseen_matchups().measured) == [30, 30, 40]


def test_a_model_that_does_not_know_its_last_sample_asks_for_the_day(tmp_path):
    days = ["2023-06-01", "2023-06-11"]
    write_samples(tmp_path, [("A", day, position(30, 30), 3) for day in days])
    ch.ChlaRegressor().fit(*(part[::15] for part in lake.training_data())).save(tmp_path / "m.json")
    keys = {"samples": {"files": "samples.csv"}, "frozen": {"model": "m.json"}}
    study = lake.study_of(tmp_path, sloping_scenes(2), **keys)
    with pytest.raises(ch.ChlaError, match="trained_until = "):
        study.unseen_matchups()
    told = study.with_settings(frozen={"trained_until": "2023-06-01"})
    assert list(told.unseen_matchups().date) == [pd.Timestamp("2023-06-11")]
    assert len(study.with_settings(frozen={"model": "global"}).unseen_matchups()) == 2


def new_samples(rng, factor=1.0, scatter=1.0, days=12):
    """Six samples a day, whose errors are half the day's and half their own."""
    date = np.repeat(pd.date_range("2024-01-01", periods=days, freq="14D"), 6)
    error = scatter * (np.repeat(rng.normal(0, 0.2, days), 6) + rng.normal(0, 0.2, len(date)))
    reach = np.exp(1.645 * np.hypot(0.2, 0.2))
    rows = pd.DataFrame({"date": date, "measured": 5 * np.exp(error) / factor, "estimate": 5.0})
    return rows.assign(low=5 / reach, high=5 * reach)


def test_drift_is_called_for_a_bias_or_scatter_and_seldom_without():
    rng = np.random.default_rng(0)

    def share(**kind):
        return np.mean([notebook.drift(new_samples(rng, **kind))[0] for _ in range(100)])

    assert share() <= 0.05 and share(days=4) <= 0.05
    assert share(factor=1.6) > 0.95 and share(scatter=3) > 0.95
    assert "2.0 times too high" in notebook.drift(new_samples(rng, factor=2, scatter=0.01))[1]
    assert notebook.drift(new_samples(rng, factor=9, days=3)) == (
        False,
        "Testing the frozen model takes new samples from 4 clear days; there are 3.",
    )


def test_points_without_samples_get_a_series(tmp_path, capsys):
    (tmp_path / "samples.csv").write_text("site,date,chl\nbuoy 1,2023-06-01,3\n")
    listed = {"Buoy 1": position(30, 20), "007": position(30, 100), "Far away": (100, 10)}
    listed |= {"Weir": ("n/a", ""), "Intake": ("", "")}
    lines = [f"{name},{lon},{lat}" for name, (lon, lat) in listed.items()]
    (tmp_path / "stations.csv").write_text("\n".join(["site,lon,lat", *lines]))
    study = lake.study_of(
        tmp_path,
        [lake.scene((lake.western(0.5), 40, 6))],
        samples={"files": "samples.csv", "stations": "stations.csv"},
        points={"Intake": position(60, 20)},
        frozen={"model": "global"},
    )
    found = series_of(study).query("kind == 'station'").set_index("zone").estimate
    assert list(found.index) == ["007", "Intake", "buoy 1"]
    assert found["Intake"] > 10 > found["007"]
    said = capsys.readouterr().out
    assert "'Far away'" in said and "1 station with no readable position, such as 'Weir'" in said


def test_a_rerun_reads_and_maps_only_the_new_scene(tmp_path, monkeypatch):
    def weekly(study):
        days = study.imagery.days
        table, mapper = series_of(study), study.mapper()
        mapper.map(days[-1])
        return table

    weekly(lake.study_of(tmp_path, sloping_scenes(16)))
    write_raster(tmp_path / "20231031T030000.tif", lake.scene((lake.western(0.1), lake.MUD, 5)))
    read, mapped, original = set(), [], (LocalScene.read, mapping.map_layers)

    def spy(scene, *what):
        read.add(scene.files.path.name)
        return original[0](scene, *what)

    monkeypatch.setattr(LocalScene, "read", spy)
    monkeypatch.setattr(mapping, "map_layers", lambda *a: mapped.append(1) or original[1](*a))
    again = weekly(ch.load_study(tmp_path, tmp_path / "workspace"))
    assert read == {"20231031T030000.tif"} and len(mapped) == 2  # its totals, and its map
    pd.testing.assert_frame_equal(again, series_of(ch.load_study(tmp_path, tmp_path / "fresh")))


def test_a_study_with_only_an_outline_gives_a_status_page(tmp_path):
    lake.study_of(tmp_path, [lake.scene(), lake.scene((lake.western(0.5), 80, 6))])
    with (tmp_path / "study.toml").open("a") as file:
        file.write(f'\nareas."<b>Mere</b> $1$" = {lake.box()}')
    command = [sys.executable, "-c", "from chla_helpers.cli import main; main()", "run", "--only=9"]
    run = subprocess.run(command, cwd=tmp_path, env=os.environ, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    (path,) = tmp_path.glob("workspace/*/status.html")
    assert str(path) in run.stdout
    for name in ("report.html", "status.html"):
        page = BeautifulSoup(path.with_name(name).read_text("utf-8"), "html.parser")
        row = page.select_one(".ranked tr.alert").text
        assert "<b>Mere</b> $1$" in row and "bloom" in row and "in 10" in row
        assert "has not been validated for this water" in page.select_one(".trust").text
    assert page.select_one(".headline").text == "Sample <b>Mere</b> $1$: bloom seen."
    assert "On 11 June 2023, 100% of its water was seen" in page.select_one("section").text
    assert [picture["src"][:15] for picture in page("img")] == ["data:image/webp"] * 2
    assert not page.select_one(".banner").has_attr("hidden")
    assert not path.with_name("overpasses.ics").exists()
    files = [link["href"] for link in page.select(".links a")]
    assert len(files) == 4 and all((path.parent / file).is_file() for file in files)
