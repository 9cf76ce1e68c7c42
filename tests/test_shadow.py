"""Cloud shadow in scenes without SCL, against shadows drawn by hand."""

import numpy as np
import pandas as pd
import pytest
import rasterio.warp
from documented import CLOUD
from scene_maker import CORNER, water_dn, write_raster

import chla_helpers as ch
from chla_helpers.imagery.shadow import shadow_per_metre

# At 22.4° N, at noon on the December solstice, the sun is due south and 45.8° from the zenith.
NOON = "20211221T041000"
SIZE = 320  # pixels of 20 m, so that the cloud and its shadow lie in different tiles
ROWS, COLUMNS = np.indices((SIZE, SIZE))


def disc(row, column, radius=14):
    return np.hypot(ROWS - row, COLUMNS - column) <= radius


CUMULUS, SHADOW = disc(290, 100), disc(215, 100)
NOWHERE = np.zeros((SIZE, SIZE), bool)


def write_scene(folder, cloud=CUMULUS, dark=SHADOW, name=NOON, **more):
    bands = {
        band: np.where(cloud, 5000, np.where(dark, dn / 2, dn))
        for band, dn in water_dn(SIZE).items()
    }
    return write_raster(folder / f"{name}.tif", bands | more)


def study_of(folder, more=""):
    """Samples in the shadow and in the sun."""
    x, y = [CORNER[0] + 20 * 100.5, CORNER[0] + 20 * 200.5], [CORNER[1] - 20 * 215.5] * 2
    longitude, latitude = rasterio.warp.transform("EPSG:32650", "EPSG:4326", x, y)
    points = pd.DataFrame({"longitude": longitude, "latitude": latitude})
    points.assign(station=["a", "b"], date="2021-12-21", chla=3).to_csv(folder / "samples.csv")
    (folder / "study.toml").write_text(
        'format = 1\ntitle = "Lake"\ntimezone = "Asia/Shanghai"\n'
        f'[samples]\nfiles = "samples.csv"\n[imagery]\nfiles = "2021*.tif"\n{more}'
    )
    study = ch.load_study(folder / "study.toml", workspace=folder / "workspace")
    return study, points.assign(granule=f"{NOON}.tif")


def test_shadows_fall_away_from_the_sun():
    east, north = shadow_per_metre(pd.Timestamp(f"{NOON}Z"), 117, 22.4)
    assert (east, north) == pytest.approx((0, np.tan(np.radians(45.8))), abs=0.02)


def test_a_bare_date_means_half_past_ten_in_the_morning():
    # On the equator at an equinox the sun is then 22.5° to the east, and runs 7 minutes slow.
    east, north = shadow_per_metre(pd.Timestamp("2021-03-20"), -60, 0)
    assert (east, north) == pytest.approx((-np.tan(np.radians(24.3)), 0), abs=0.02)


def test_the_shadow_is_masked_and_little_else(tmp_path):
    path = ch.map_scene(ch.global_model(), write_scene(tmp_path), tmp_path / "map.tif")
    masked = ch.open_map(path)["flags"].values == CLOUD
    assert masked[SHADOW].all()
    assert not masked[~CUMULUS & ~disc(215, 100, radius=20)].any()


def test_dark_water_that_no_cloud_could_shade_is_kept(tmp_path):
    scene = ch.open_scene(write_scene(tmp_path, dark=SHADOW | disc(60, 260)))
    assert not scene.cloudy.values[disc(60, 260)].any()


@pytest.mark.parametrize("cloud", [NOWHERE, disc(290, 100, radius=2), disc(140, 100)])
def test_no_cloud_or_a_ship_or_a_cloud_on_the_wrong_side_masks_nothing(tmp_path, cloud):
    assert not ch.open_scene(write_scene(tmp_path, cloud)).cloudy.any()


def test_a_cloud_beyond_the_edge_is_allowed_for(tmp_path):
    scene = ch.open_scene(write_scene(tmp_path, dark=SHADOW | disc(300, 180)))
    assert scene.cloudy.values[disc(300, 180)].all()


def test_scenes_with_scl_or_without_a_date_get_no_layer(tmp_path):
    assert "cloudy" not in ch.open_scene(write_scene(tmp_path, SCL=np.full((SIZE, SIZE), 6)))
    assert "cloudy" not in ch.open_scene(write_scene(tmp_path, name="undated"))


@pytest.mark.parametrize("cloud_mask", [True, False])
def test_a_study_agrees_in_its_maps_and_its_matchups(tmp_path, cloud_mask):
    scene = ch.open_scene(write_scene(tmp_path))
    study, points = study_of(tmp_path, f"[preprocessing]\ncloud_mask = {str(cloud_mask).lower()}")
    assert list(study.imagery.sample(points, 1)["flags"] == CLOUD) == [cloud_mask, False]
    flags = ch.open_map(study.mapper(ch.global_model()).map("2021-12-21"))["flags"]
    in_shadow = scene.cloudy.sel(x=flags.x, y=flags.y).values > 0
    assert in_shadow.any()
    assert ((flags.values[in_shadow] == CLOUD) == cloud_mask).all()
    assert not study.imagery.sees_shadow(["2021-12-21"])
