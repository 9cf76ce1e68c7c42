"""Scenes whose files change while they are in use."""

import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import shapely
from scene_maker import CORNER, water_dn, write_raster

import chla_helpers as ch
from chla_helpers.core.settings import Settings
from chla_helpers.core.storage import Cache
from chla_helpers.imagery.local import LocalImagery

DAY = "2021-03-17"


def imagery_of(path):
    study = Settings(
        format=1,
        title="Lake",
        timezone="UTC",
        samples={"files": "unused.csv"},
        imagery={"files": path.name},
    )
    return LocalImagery([path], shapely.box(116, 22, 118, 23), study, Cache(path.parent / "cache"))


def water(green, size=12):
    return water_dn(size) | {"B3": np.full((size, size), green)}


def assert_follows(path, change, green):
    """Imagery that was in use before a change then agrees with what is opened after it."""
    imagery = imagery_of(path)
    before = imagery.fingerprint([DAY])
    assert imagery.scene(DAY).B3.values == pytest.approx(0.05)
    change()
    assert before != imagery.fingerprint([DAY]) == imagery_of(path).fingerprint([DAY])
    for scene in (imagery.scene(DAY), ch.open_scene(path)):
        assert scene.B3.values == pytest.approx(green)


def test_a_wider_crop(tmp_path):
    path = write_raster(tmp_path / f"{DAY}.tif", water(500))
    corner = CORNER[0] - 240, CORNER[1]
    assert_follows(path, lambda: write_raster(path, water(700, 24), corner=corner), 0.07)
    assert imagery_of(path).grid().shape == (24, 24)


@pytest.mark.parametrize("depth", [1, 2])
def test_the_source_of_a_vrt(tmp_path, depth):
    source, path = write_raster(tmp_path / "source.tif", water(500)), tmp_path / f"{DAY}.vrt"
    rasterio.shutil.copy(source, path, driver="VRT")
    if depth == 2:
        (tmp_path / "inner.vrt").write_text(path.read_text())
        path.write_text(path.read_text().replace("source.tif", "inner.vrt"))
    assert_follows(path, lambda: write_raster(source, water(700)), 0.07)


def test_a_new_sidecar(tmp_path):
    path = write_raster(tmp_path / f"{DAY}.tif", water(500))
    text = '<PAMDataset><Metadata><MDI key="BOA_ADD_OFFSET">-20</MDI></Metadata></PAMDataset>'
    assert_follows(path, lambda: (tmp_path / f"{DAY}.tif.aux.xml").write_text(text), 0.048)


@pytest.mark.parametrize("existed", [False, True])
def test_product_metadata(tmp_path, existed):
    for band, values in water(500).items():
        write_raster(tmp_path / DAY / f"{band}.tif", {band: values})
    metadata = tmp_path / DAY / "MTD_MSIL2A.xml"
    if existed:
        metadata.write_text("<Product/>")
    text = '<Product><BOA_ADD_OFFSET band_id="2">-100</BOA_ADD_OFFSET></Product>'
    assert_follows(tmp_path / DAY, lambda: metadata.write_text(text), 0.04)


def test_a_new_date(tmp_path):
    path = write_raster(tmp_path / "a.tif", water(500), tags={"SENSING_TIME": f"{DAY}T03:00Z"})
    imagery = imagery_of(path)
    assert imagery.ids_on(DAY) == ["a.tif"]
    write_raster(path, water(500), tags={"SENSING_TIME": "2021-04-01T03:00Z"})
    imagery = imagery_of(path)
    assert imagery.ids_on("2021-04-01") == ["a.tif"]
    assert imagery.days == [pd.Timestamp("2021-04-01")]


def test_a_deleted_scene_is_an_error_until_it_is_back(tmp_path):
    path = write_raster(tmp_path / f"{DAY}.tif", water(500))
    imagery = imagery_of(path)
    imagery.scene(DAY)
    path.unlink()
    with pytest.raises(ch.ChlaError, match="no scene at"):
        imagery.scene(DAY)
    write_raster(path, water(700))
    assert imagery.scene(DAY).B3.values == pytest.approx(0.07)
