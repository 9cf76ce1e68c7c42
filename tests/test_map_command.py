"""`chla map`: what it writes, and what it leaves alone."""

import subprocess
import sys
from pathlib import Path

import lake
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from scene_maker import WATER, water_dn, write_raster
from typer.testing import CliRunner

import chla_helpers as ch
from chla_helpers.cli.commands import app


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chla_map(*arguments):
    return CliRunner().invoke(app, ["map", *map(str, arguments)], catch_exceptions=False)


def scene(name, size=12, **options):
    return write_raster(Path(name), water_dn(size), **options)


def files():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def has_red_stamp(path):
    top = np.array(Image.open(path).convert("RGB"))[:40]
    return (top == (220, 20, 60)).all(axis=2).any()


def test_a_saved_model_maps_with_no_study_and_no_tensorflow():
    model = ch.load_model(Path(__file__).parent / "fixtures/v1/bp.json")
    card = ch.Card(preprocessing={"glint": 0}, verdict="Costs $\\nothing$.")
    model.card_ = card
    model.save("model.json")
    scene("a$^$.tif")
    code = (
        "import sys\nfrom chla_helpers.cli import main\n"
        "try: main()\nfinally: print('loaded:', {'tensorflow', 'keras', 'ee'} & set(sys.modules))"
    )
    command = ["map", "a$^$.tif", "absent.tif", "--model", "model.json", "--out", "maps"]
    run = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    assert "loaded: set()" in run.stdout and card.verdict in run.stdout
    assert run.returncode == 1 and "no scene at absent.tif" in run.stderr
    written = {f"maps/a$^$_map.{kind}" for kind in ("tif", "png", "qml")}
    assert set(files()) == {"model.json", "a$^$.tif", *written}
    expected = model.predict(pd.DataFrame([WATER]) / 10_000)[0]
    assert ch.open_map("maps/a$^$_map.tif").estimate.values == pytest.approx(expected, rel=1e-3)


def test_a_named_map_is_replaced_openly_and_simulated_data_is_marked():
    first = chla_map(scene("a.tif"), "--out", "latest.tif")
    assert first.exit_code == 0 and "not calibrated locally" in first.output
    assert not has_red_stamp("latest.png")
    second = chla_map(scene("b.tif", tags={"SIMULATED": "yes"}), "--out", "latest.tif")
    assert "from simulated data, in place of the map of a.tif" in second.output
    assert has_red_stamp("latest.png")


def test_scenes_of_one_name_get_a_map_each_and_a_damaged_one_loses_no_other():
    Path("cut.tif").write_bytes(scene("x/s.tif", 8).read_bytes()[:100])
    run = chla_map("cut.tif", "x/s.tif", scene("y/s.tif", 9), "y/../x/s.tif", "--out", "m.tif")
    assert run.exit_code == 1 and "1 of 3 scenes failed" in run.output
    assert run.output.count("not calibrated locally") == 2
    assert [ch.open_map(f"m_{name}_s.tif").sizes["x"] for name in "xy"] == [8, 9]


def test_a_folder_keeps_one_scenes_map_from_anothers():
    run = chla_map(scene("x/s.tif", 8), scene("x/s.tiff", 9), "--out", "maps")
    assert run.exit_code == 1 and "would overwrite the map of" in run.output
    Path("maps/x_s_map.tif").rename("maps/s_map.tif")
    assert "is the map of s.tif" in chla_map("x/s.tiff", "--out", "maps").output
    assert ch.open_map("maps/s_map.tif").sizes["x"] == 8
    assert chla_map("x/s.tif", "--out", "maps").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("a.tif --out a.tif", "would overwrite the scene a.tif"),
        ("a.tif --out unlisted.tif", "is not a map"),
        ("a.tif --model model.tif --out model.tif", "is not a map"),
        ("a.tif --out photo.tif", "photo.png was not made by chla map"),
    ],
)
def test_no_other_file_is_overwritten(arguments, reason):
    scene("a.tif")
    scene("unlisted.tif")
    ch.global_model().save("model.tif")
    Image.new("RGB", (2, 2)).save("photo.png")
    before = files()
    run = chla_map(*arguments.split())
    assert run.exit_code == 1 and reason in run.output
    assert files() == before


def test_the_map_cannot_be_named_as_its_picture():
    with pytest.raises(ch.ChlaError, match="or be a folder"):
        chla_map(scene("a.tif"), "--out", "map.png")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("parana/20230511.tif", "--offset -1000"),
        ("harsha/S2_Harsha_08082016.tif", "--bands B1,B2,B3,B4,B5,B6,B7,B8,B8A"),
    ],
)
def test_real_scenes_map_once_the_errors_advice_is_followed(data, name, advice):
    refused = chla_map(data / name, "--out", "m.tif")
    assert refused.exit_code == 1 and advice in refused.output and not files()
    assert "[imagery]" not in refused.output
    assert chla_map(data / name, "--out", "m.tif", *advice.split()).exit_code == 0
    estimate = ch.open_map("m.tif").estimate
    assert estimate.count() > 5000 and 1 < estimate.median() < 50
    assert Image.open("m.png").width > 800


def test_an_outline_limits_the_map_and_its_water_is_measured():
    write_raster(Path("lake.tif"), lake.scene())
    Path("half.geojson").write_text(shapely.to_geojson(shapely.box(*lake.box(columns=63))))
    result = chla_map("lake.tif", "--out", "map.tif", "--outline", "half.geojson", "--limits", 1, 9)
    layers = ch.open_map("map.tif")
    assert layers.estimate.count() == 50 * 98 and layers.sizes["x"] < 60
    assert "1.96 km² of water, of which 1.882 km² is open water" in result.output  # 49 × 96
