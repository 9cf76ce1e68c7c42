"""Many waters, each on its own: their list, their levels and their page."""

import datetime as dt

import ee
import geopandas
import lake
import numpy as np
import pandas as pd
import pytest
import rasterio.warp
import shapely
from affine import Affine
from bs4 import BeautifulSoup
from catalogue import item_of, serve, write_band
from lake import CLOUD, LAKE, scene
from loopback import Server, from_file, sign_in
from scene_maker import CORNER, write_raster
from test_catalogue import chla

import chla_helpers as ch

# In three UTM zones, up to 1,200 km apart.
ZONES = {"Calm": 49, "=Green & <co>": 50, "Cloudy": 51}
SCENES = {
    "Calm": [scene(), scene()],
    "=Green & <co>": [scene(), scene((np.s_[20:50, 70:100], 150, 6), chl=40)],
    "Cloudy": [scene(chl=8), scene((LAKE, CLOUD, 9))],
}
DAYS = pd.to_datetime(["2023-06-01T03:00", "2023-06-11T03:00"])


def place(name, row=60, column=60):
    x, y = CORNER[0] + 20 * column + 10, CORNER[1] - 20 * row - 10
    (lon,), (lat,) = rasterio.warp.transform(f"EPSG:326{ZONES[name]}", "EPSG:4326", [x], [y])
    return lon, lat


def write_waters(folder, names=ZONES):
    shapes = [shapely.box(*place(name, 115, 4), *place(name, 4, 115)) for name in names]
    shapes.append(shapely.box(10, 50, 10.01, 50.01))
    layer = geopandas.GeoDataFrame(
        {"Name": [*names, "Far"], "id": range(len(shapes))}, geometry=shapes, crs=4326
    )
    layer.to_file(folder / "waters.geojson")


def study_of(folder, names=ZONES, **settings):
    for name, zone in ZONES.items():
        for day, bands in zip(DAYS, SCENES[name], strict=True):
            write_raster(folder / f"{zone}_{day:%Y%m%dT%H%M%S}.tif", bands, crs=f"EPSG:326{zone}")
    write_waters(folder, names)
    keys = 'timezone = "UTC"\nend = 2023-12-31\nwaters = "waters.geojson"\nimagery.files = "*.tif"'
    (folder / "study.toml").write_text(keys)
    return ch.load_study(folder, folder / "workspace").with_settings(**settings)


@pytest.fixture(params=["local", "earth-engine", "stac"])
def study(request, tmp_path):
    study = study_of(tmp_path, imagery={"source": request.param})
    paths = sorted(tmp_path.glob("*.tif"))
    if request.param == "stac":
        items = []
        for number, path in enumerate(paths):
            with rasterio.open(path) as file:
                for band, values in zip(file.descriptions, file.read(), strict=True):
                    write_band(
                        tmp_path / path.stem / f"{band}.tif",
                        values,
                        file.crs,
                        Affine(*file.transform[:6]),
                    )
            data = request.getfixturevalue("data")
            items.append(
                item_of(data, tmp_path / path.stem, pd.Timestamp(path.stem[3:]), sequence=number)
            )
        with serve(tmp_path, items) as catalogue:
            yield study.with_settings(imagery={"catalogue": catalogue.url})
        return
    with Server([from_file(p, p.stem[3:] + "Z", f"{p.stem[:2]}QMK") for p in paths]) as server:
        sign_in(server.url)
        yield study
    ee.Reset()


def test_each_water_has_its_own_grid_date_and_row_and_one_may_fail(study):
    path = ch.status_page(study, ch.watch(study))
    table = pd.read_csv(path.parent / "tables/09_bloom_risk.csv", index_col="area")
    assert table.risk.to_dict() == {
        "'=Green & <co>": "bloom", "Cloudy": "possible", "Far": "cannot tell", "Calm": "unlikely",
    }  # fmt: skip
    assert list(table.date.fillna("")) == ["2023-06-11", "2023-06-01", "", "2023-06-11"]
    assert "scene" in table.reason["Far"] and table.change_percent.iloc[0] > 500
    worst = shapely.Point(table.longitude.iloc[0], table.latitude.iloc[0])
    assert shapely.box(*place("=Green & <co>", 50, 70), *place("=Green & <co>", 20, 100)).contains(
        worst
    )
    for name, zone in ZONES.items():
        grid = study.water(name).imagery.grid()
        assert grid.crs == f"EPSG:326{zone}" and max(grid.shape) < 120

    layer = geopandas.read_file(path.parent / "tables/09_bloom_risk.gpkg")
    assert list(layer.risk) == list(table.risk) and layer.geometry.is_valid.all()
    page = BeautifulSoup(path.read_text("utf-8"), "html.parser")
    assert page.select_one(".headline").text == "Sample =Green & <co>: bloom seen."
    assert len(page("img")) == 6 and len(page.select(".overview circle")) == 4
    assert all(page.find(id=link["href"][1:]) for link in page.select(".ranked a"))


def test_adding_a_water_changes_no_others_row(tmp_path):
    few = ch.watch(study_of(tmp_path, ["Cloudy"])).query("zone == 'Cloudy'")
    many = ch.watch(study_of(tmp_path)).query("zone == 'Cloudy'")
    pd.testing.assert_frame_equal(many.reset_index(drop=True), few)


def sampled(folder, value, day="2023-06-01"):
    rows = [
        f"S{n},{day},{','.join(map(str, place('Calm', 60, 20 + 15 * n)))},{value}" for n in range(5)
    ]
    (folder / "samples.csv").write_text(
        "\n".join(["site,date,lon,lat,chl", *rows, f"X,{day},0.5,0.5,3"])
    )
    return study_of(folder, samples={"files": "samples.csv"})


def test_one_waters_samples_move_it_alone_and_a_frozen_model_keeps_that(tmp_path):
    before = ch.watch(study_of(tmp_path)).groupby("zone").estimate.first()
    study = sampled(tmp_path, 9)
    moved = ch.watch(study).groupby("zone").estimate.first() / before
    assert moved["Calm"] > 1.8 and list(moved[["Cloudy", "=Green & <co>"]]) == pytest.approx(
        [1, 1], 1e-4
    )
    assert list(study.ledger().fate)[-2:] == ["matched by date only", "in none of the waters"]
    verdict = study.model().card_.verdict
    assert "For a sampled water" in verdict and "For a water with no samples" in verdict
    frozen = study.with_settings(frozen={"model": str(study.out.save_model(study.model(), "m"))})
    pd.testing.assert_series_equal(
        ch.watch(frozen).groupby("zone").estimate.first() / before, moved
    )


@pytest.mark.parametrize(("count", "least", "most"), [(2, 1, 1.2), (20, 1.5, 2)])
def test_others_move_as_far_as_several_waters_agree(count, least, most):
    X = lake.training_data()[0].sample(5 * count, random_state=0)
    unaided, waters = ch.global_model().predict(X), np.arange(len(X)) % count
    model = ch.ChlaRegressor(random_state=0).fit(X, 2 * unaided, waters=waters.astype(str))
    assert least < np.median(model.for_water("new").predict(X) / unaided) < most
    assert 1.6 < np.median(model.for_water("0").predict(X) / unaided) < 2.05


@pytest.mark.parametrize(
    ("day", "first"), [("2023-06-05", "Calm"), ("2023-05-01", "=Green & <co>")]
)
def test_a_recent_lab_result_over_the_threshold_outranks_the_satellite(tmp_path, day, first):
    study = sampled(tmp_path, 45, day)
    table = ch.ranking(study, ch.watch(study))
    assert table.index[0] == first and table.risk.iloc[0] == "bloom"
    assert (table.lab_value["Calm"], table.lab_date["Calm"]) == (45, dt.date.fromisoformat(day))


@pytest.mark.long
def test_init_takes_a_table_of_points_and_run_gives_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sampled(tmp_path, 4)
    (tmp_path / "study.toml").unlink()
    rows = [f"{name};{lat};{lon}" for name in ZONES for lon, lat in [place(name)]]
    (tmp_path / "lakes.csv").write_text(
        "\n".join(["Our lakes", "Lake;Lat;Lon", *rows]).replace(".", ",")
    )
    options = ["--waters", "lakes.csv", "--scenes", "*.tif", "--timezone", "UTC"]
    assert "3 waters" in chla("init", "samples.csv", *options).output
    chla("run", "--only", "1,2,3,6,9")
    table = pd.read_csv(next(tmp_path.glob("workspace/*/tables/09_bloom_risk.csv")))
    assert list(table.area) == ["'=Green & <co>", "Cloudy", "Calm"]


def test_an_outline_of_several_named_shapes_is_told_of_waters(tmp_path):
    write_waters(tmp_path)
    said = chla(
        "init", "--outline", tmp_path / "waters.geojson", "--out", tmp_path / "a.toml"
    ).output
    assert "--waters" in said


def test_names_that_are_not_plain_are_asked_for(tmp_path):
    (tmp_path / "w.csv").write_text("owner,code,lon,lat\nTown,AB,9,47\nCounty,CD,9.1,47")
    (tmp_path / "study.toml").write_text(
        'timezone = "UTC"\nwaters = "w.csv"\nimagery.source = "stac"'
    )
    study = ch.load_study(tmp_path, tmp_path)
    with pytest.raises(ch.ChlaError, match="water_names"):
        study.waters()
    assert list(study.with_settings(water_names="code").waters()) == ["AB", "CD"]
    assert study.settings.imagery.pixel_size == 20


@pytest.mark.parametrize(
    "rows",
    ["South,46,8,\nTotal,93,17,", "South,46,8,\nTotal,93,17,\nMean,46.5,8.5,", "South,46,8,mean"],
)
def test_a_row_of_totals_is_not_a_water(tmp_path, rows):
    (tmp_path / "waters.csv").write_text(f"Name,Lat,Lon,Gauge\nNorth,47,9,\n{rows}\n")
    (tmp_path / "study.toml").write_text(
        'timezone = "UTC"\nwaters = "waters.csv"\nimagery.source = "stac"'
    )
    assert list(ch.load_study(tmp_path, tmp_path).inputs.waters()) == ["North", "South"]
