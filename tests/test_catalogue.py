"""The open catalogue: Earth Search's real items on a real STAC server, all on loopback."""

from pathlib import Path

import ipyleaflet
import lake
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from catalogue import item_of, serve, write_band
from scene_maker import CORNER
from typer.testing import CliRunner

import chla_helpers as ch
from chla_helpers.cli.commands import app

LAKE_PIXELS = Affine(20, 0, CORNER[0], 0, -20, CORNER[1])
OVERCAST = lake.scene((np.s_[:, :], lake.CLOUD, 9))
# What an item says of the offset, and whether its pixels carry it.
OFFSETS = [
    ("in", 1),
    ("in", 0),
    ("removed", 0),
    ("removed", 0),
    ("before", 0),
    ("in", 1),
    ("in", 0),
    ("before", 0),
]


@pytest.fixture
def parana(data, tmp_path_factory):
    """A new address for each test, since GDAL remembers what it has fetched."""
    root, items = tmp_path_factory.mktemp("parana"), []
    for path, (says, carries) in zip(sorted(data.glob("parana/*.tif")), OFFSETS, strict=True):
        with rasterio.open(path) as file:
            for name, dn in zip(
                file.descriptions, file.read(masked=True).astype("f4").filled(0), strict=True
            ):
                values = dn if carries else np.select([dn == 0, dn == 1000], [0, 1e-6], dn - 1000)
                name = f"{name.replace('B0', 'B')}.tif"
                write_band(root / path.stem / name, values, file.crs, file.transform, "float32")
                write_band(root / "superseded" / name, 2 * dn, file.crs, file.transform)
        when = pd.Timestamp(f"{path.stem}T140000")
        items.append(item_of(data, root / path.stem, when, says, 1))
    older = item_of(data, root / "superseded", when + pd.Timedelta("2s"), says)
    with serve(root, [*items, older]) as catalogue:
        yield catalogue


@pytest.fixture(scope="module")
def lake_catalogue(data, tmp_path_factory):
    """Calm on 1 June, in bloom on the 11th, and then overcast for more dates than a page holds."""
    root = tmp_path_factory.mktemp("lake")
    for name, bands in {
        "calm": lake.scene(),
        "bloom": lake.scene(chl=150),
        "cloud": OVERCAST,
    }.items():
        for band, values in bands.items():
            write_band(root / name / f"{band}.tif", values, "EPSG:32650", LAKE_PIXELS)
    days = pd.date_range("2023-06-01T03:00", periods=4, freq="10D")
    folders = dict(zip(days, ["calm", "bloom", "cloud", "cloud"], strict=True))
    folders |= dict.fromkeys(pd.date_range("2019-01-01T03:00", periods=120, freq="5D"), "cloud")
    with serve(
        root, [item_of(data, root / name, day) for day, name in folders.items()]
    ) as catalogue:
        yield catalogue


def lake_study(catalogue, folder, **settings):
    study = ch.load_study(",".join(map(str, lake.box())), folder, source="stac")
    imagery = {"catalogue": catalogue.url, "pixel_size": 20}
    return study.with_settings(
        **{"start": "2023-01-01", "end": "2023-12-31", "imagery": imagery} | settings
    )


def series_of(study):
    return ch.zone_series(study.mapper(), study.zones(), study.imagery.days, 15, 0.2)


def chla(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("drop", [pytest.param(0, marks=pytest.mark.long), 0.1])
def test_the_parana_gives_the_matchups_and_maps_of_its_files(parana, tmp_path, drop):
    local = ch.load_study("parana", tmp_path)
    # The sun's place, and so the shadows, depend on the time.
    times = {name: pd.Timestamp(f"{name[:8]}T140000Z") for name in local.imagery.granules.id}
    local = local.with_settings(imagery={"times": times})
    text = local.path.read_text("utf-8").partition("[imagery]")[0]
    (tmp_path / "open.toml").write_text(
        f'{text}[imagery]\nsource = "stac"\ncatalogue = "{parana.url}"', "utf-8"
    )
    remote = ch.load_study(tmp_path / "open.toml", tmp_path)
    parana.set(drop=drop)
    ours, theirs = local.ledger(), remote.ledger()
    assert len(remote.imagery.days) == 8 and list(theirs.fate) == list(ours.fate)
    bands = ch.bands_in(ours)
    pd.testing.assert_frame_equal(theirs[bands], ours[bands], atol=1e-6)
    model = local.model()
    for day in local.imagery.days[:: 4 if drop else 1]:
        on_disk, fetched = (ch.open_map(study.mapper(model).map(day)) for study in (local, remote))
        fetched = fetched.sel(x=on_disk.x, y=on_disk.y)
        assert (fetched["flags"] == on_disk["flags"]).all()
        np.testing.assert_allclose(fetched.estimate, on_disk.estimate, rtol=1e-4)
    assert not [path for path, _ in parana.set() if "jp2" in path]


def test_pages_are_followed(lake_catalogue, tmp_path):
    assert len(lake_study(lake_catalogue, tmp_path, start="2019-01-01").imagery.days) == 124


def test_an_overcast_date_costs_one_band_and_a_rerun_only_its_new_dates(lake_catalogue, tmp_path):
    lake_catalogue.set()
    series = series_of(lake_study(lake_catalogue, tmp_path))
    assert list(series.state) == ["unlikely", "bloom", "cannot tell", "cannot tell"]
    assert list(series.status[2:]) == ["too few clear pixels"] * 2
    assert {path for path, _ in lake_catalogue.set(fail=".") if "cloud" in path} <= {
        "/cloud/SCL.tif"
    }
    pd.testing.assert_frame_equal(series_of(lake_study(lake_catalogue, tmp_path)), series)
    lake_catalogue.set()


def test_a_failed_read_stops_the_run_and_is_not_stored(data, tmp_path, monkeypatch):
    monkeypatch.setattr("chla_helpers.imagery.catalogue.PAUSES", [0, 0])
    for band, values in lake.scene().items():
        write_band(tmp_path / "calm" / f"{band}.tif", values, "EPSG:32650", LAKE_PIXELS)
    with serve(
        tmp_path, [item_of(data, tmp_path / "calm", pd.Timestamp("2023-06-01T03"))]
    ) as catalogue:
        catalogue.set(fail="B4")
        with pytest.raises(ch.ChlaError, match=r"B4 of S2B\w+ could not be fetched.*run again"):
            series_of(lake_study(catalogue, tmp_path))
        catalogue.set()
        assert list(series_of(lake_study(catalogue, tmp_path)).state) == ["unlikely"]


def test_the_command_maps_the_latest_clear_day_or_the_one_asked_for(lake_catalogue, tmp_path):
    (tmp_path / "lake.geojson").write_text(shapely.to_geojson(shapely.box(*lake.box())))
    options = ["--catalogue", lake_catalogue.url, "--out", tmp_path / "map.tif"]
    said = chla("map", "--area", ",".join(map(str, lake.box())), *options).output
    bloom = ch.open_map(tmp_path / "map.tif")
    assert (
        "that of 2023-06-11" in said
        and "State at 10 µg/L: bloom" in said
        and (tmp_path / "map.png").is_file()
    )
    assert float(bloom.water_km2) == pytest.approx(lake.KM2) and bloom.estimate.median() > 30
    chla("map", "--area", tmp_path / "lake.geojson", "--date", "2023-06-01", *options)
    assert ch.open_map(tmp_path / "map.tif").estimate.median() < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--date", "2023-06-02"], "no scene on 2023-06-02.*2023-06-01 or 2023-06-11"),
        (["--area", "10,10,10.1,10.1"], "no Sentinel-2 L2A scene"),
        (["--area", "10,10,12,12"], "too large"),
        (["--area", "10.1,10,10,10.1"], "west, south, east and north"),
        (["--area", "10,5,10,1,10,6,10,2"], "west, south, east and north"),
        (["--catalogue", "http://me:secret@127.0.0.1/"], r"catalogue: (?!.*secret)"),
        (["scene.tif"], "either scenes on disk, or --area"),
    ],
)
def test_the_command_refuses_clearly(lake_catalogue, tmp_path, arguments, message):
    usual = ["--area", ",".join(map(str, lake.box())), "--catalogue", lake_catalogue.url]
    with pytest.raises(ch.ChlaError, match=message):
        chla("map", *usual, *arguments, "--out", tmp_path / "map.tif")


@pytest.mark.long
def test_init_and_run_take_the_catalogue_to_a_status_page(lake_catalogue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chla("init", "--outline", ",".join(map(str, lake.box())), "--catalogue", lake_catalogue.url)
    study = Path("study.toml")
    study.write_text(
        study.read_text("utf-8").replace("start = 20", "start = 2023-01-01 # "), "utf-8"
    )
    chla("run")
    assert "bloom seen" in next(tmp_path.glob("workspace/*/status.html")).read_text("utf-8")
    assert "STAC catalogue" in next(tmp_path.glob("workspace/*/report.html")).read_text("utf-8")


def test_a_drawn_shape_makes_a_study(tmp_path, monkeypatch):
    monkeypatch.setattr("chla_helpers.study.in_colab.display", (shown := []).append)
    with pytest.raises(ch.ChlaError, match="Draw around your water"):
        ch.load_study("draw", tmp_path)
    pen, note = shown[0].controls[-2:]
    assert sum(isinstance(layer, ipyleaflet.TileLayer) for layer in shown[0].layers) == 2
    assert isinstance(pen, ipyleaflet.DrawControl)
    drawn = shapely.geometry.mapping(shapely.box(369.3, 47.5, 369.6, 47.7))  # one world to the east
    pen._handle_leaflet_event(
        None, {"event": "draw:created", "geo_json": {"geometry": drawn}}, None
    )
    study = ch.load_study(note.widget.value.removeprefix("Set STUDY to "), tmp_path)
    assert study.inputs.outline().bounds == pytest.approx((9.3, 47.5, 9.6, 47.7))
    assert study.settings.imagery.source == "earth-engine"


@pytest.mark.live
@pytest.mark.enable_socket
def test_the_live_catalogue_shows_lake_constance(tmp_path):
    chla("map", "--area", "9.35,47.58,9.42,47.63", "--out", tmp_path / "map.tif")
    assert 0.3 < ch.open_map(tmp_path / "map.tif").estimate.median() < 30
