"""Scenes as portals and processors deliver them. Where a message gives advice, it is followed."""

import re
import shutil
import tomllib
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.warp
import shapely
from affine import Affine
from documented import LAND
from scene_maker import CORNER, WATER, shore_dn, water_dn, write_raster

import chla_helpers as ch
from chla_helpers.core.errors import Unstated
from chla_helpers.core.settings import Imagery, Preprocessing
from chla_helpers.imagery.grids import Grid, Zones
from chla_helpers.imagery.scene_files import describe_scene, read_bands
from chla_helpers.imagery.scenes import SceneOptions, calibrated, check_scene

BROWSER = "2021-09-10-00_00_2021-09-10-23_59_Sentinel-2_L2A"
ACOLITE = {
    "S2A": [443, 492, 560, 665, 704, 740, 783, 833, 865, 1614, 2202],
    "S2B": [442, 492, 559, 665, 704, 739, 780, 833, 864, 1610, 2186],
    "S2C": [444, 489, 561, 667, 707, 741, 785, 835, 866, 1612, 2191],
}
WITHOUT_B9 = [band for band in WATER if band != "B9"]
PLACES = {  # a corner, its coordinate system and its time zone
    "Hong Kong": (CORNER, "EPSG:32650", "Asia/Hong_Kong"),
    "Taupo": ((400_000, 5_700_000), "EPSG:32760", "Pacific/Auckland"),
    "Sydney": ((330_000, 6_250_000), "EPSG:32756", "Australia/Sydney"),
    "Boston": ((330_000, 4_690_000), "EPSG:32619", "America/New_York"),
}


def described(path, options):
    return check_scene(path, options)[0]


def assert_shore(scene, bands=tuple(WATER)):
    assert ch.bands_in(scene) == list(bands)
    for band in bands:
        np.testing.assert_allclose(scene[band], shore_dn()[band] / 1e4, atol=1e-5)
    flags = ch.preprocess(scene, Preprocessing())["flags"]
    assert (flags[:6] == 0).all() and (flags[6:] == LAND).all()


def shore(function):
    return {band: function(dn) for band, dn in shore_dn().items()}


def question(key, action):
    with pytest.raises(Unstated) as caught:
        action()
    assert caught.value.key == key
    return str(caught.value)


def advice(message, key):
    """Each `key = value` that a message suggests."""
    return re.findall(rf"{key} = (?:{{.*?}}|-?\d+)", message)


def write_browser(folder, scale, dtype, prefix=BROWSER, suffix="_(Raw)"):
    for band, values in shore(lambda dn: dn / 1e4 * scale).items():
        name = f"{prefix}_B{band[1:].zfill(2)}{suffix}.tiff"
        layers = {"": values if scale == 1 else values.round(), "dataMask": np.ones((8, 8))}
        write_raster(folder / name, layers, dtype, names=False)
    return folder


def study_of(folder, times, imagery='files = "*.tif"', place="Hong Kong", points=None):
    corner, crs, zone = PLACES[place]
    x, y = rasterio.warp.transform(crs, "EPSG:4326", [corner[0] + 50], [corner[1] - 50])
    points = points or [(x[0], y[0])] * len(times)
    rows = [(f"S{n}", time, *points[n], n + 1) for n, time in enumerate(times)]
    table = pd.DataFrame(rows, columns=["site", "date", "lon", "lat", "chl"])
    table.to_csv(folder / "s.csv", index=False)
    text = f'timezone = "{zone}"\n[samples]\nfiles = "s.csv"\n[imagery]\n{imagery}\n'
    (folder / "study.toml").write_text(text)
    return ch.load_study(folder / "study.toml", folder / "workspace")


@pytest.mark.parametrize(("scale", "dtype"), [(65535, "uint16"), (1, "float32")])
@pytest.mark.parametrize("zipped", [False, True])
def test_browser_bands(tmp_path, scale, dtype, zipped):
    path = write_browser(tmp_path / "Browser_images", scale, dtype)
    picture = dict.fromkeys("RGB", np.full((8, 8), scale))
    write_raster(path / f"{BROWSER}_Scene_classification_map.tiff", picture, dtype, names=False)
    scene = ch.open_scene(shutil.make_archive(path, "zip", path) if zipped else path)
    assert_shore(scene)
    assert "SCL" not in scene and scene.attrs["date"] == "2021-09-10"


def test_8_bit_browser_bands_are_refused(tmp_path):
    with pytest.raises(ch.ChlaError, match="8-bit picture"):
        ch.open_scene(write_browser(tmp_path, 255, "uint8"))


def test_renamed_16_bit_bands_ask_for_their_scale(tmp_path):
    write_browser(tmp_path, 65535, "uint16", "lake", "")
    assert advice(question("scale", lambda: ch.open_scene(tmp_path)), "scale")[0] == "scale = 65535"
    assert_shore(ch.open_scene(tmp_path, scale=65535))


def test_a_stretched_stack_of_water_alone_asks_for_its_scale(tmp_path):
    bands = {band: (dn * 6.5535).round() for band, dn in water_dn().items()}
    write_raster(tmp_path / "20210317T030000.tif", bands)
    message = question("scale", study_of(tmp_path, ["2021-03-17 11:00"]).ledger)
    stated = f'files = "*.tif"\n{advice(message, "scale")[0]}'
    ledger = study_of(tmp_path, ["2021-03-17 11:00"], stated).ledger()
    assert ledger.B3[0] == pytest.approx(0.05 - 0.002, abs=1e-5)


@pytest.mark.parametrize(
    ("scale", "dtype", "stated"), [(1, "float32", 65535), (65535, "uint16", 10_000)]
)
def test_a_stated_scale_that_the_pixels_contradict(tmp_path, scale, dtype, stated):
    write_browser(tmp_path, scale, dtype)
    assert "Remove scale" in question("scale", lambda: ch.open_scene(tmp_path, scale=stated))
    assert_shore(ch.open_scene(tmp_path))


@pytest.mark.parametrize(
    "order",
    [
        [*WITHOUT_B9[1:], "SCL", "QA60"],
        [*WITHOUT_B9, "SCL"],
        [*WITHOUT_B9, "QA60"],
        [*list(WATER)[:8], "B9", "B11", "B12", "B8A"],
        sorted(WATER),
        ["B2", "B3", "B4", "B8", "B5", "B6", "B7", "B8A", "B11", "B12", "B1", "B9"],
    ],
)
def test_twelve_other_bands_ask_for_their_names(tmp_path, order):
    layers = shore_dn() | {"SCL": np.full((8, 8), 6), "QA60": np.zeros((8, 8))}
    path = write_raster(tmp_path / "s.tif", {name: layers[name] for name in order}, names=False)
    question("bands", lambda: ch.open_scene(path))
    assert_shore(ch.open_scene(path, bands=order), ch.bands_in(order))


def test_twelve_unnamed_bands_that_fit_are_accepted(tmp_path):
    assert_shore(ch.open_scene(write_raster(tmp_path / "s.tif", shore_dn(), names=False)))


def test_twelve_unnamed_bands_from_the_top_of_the_atmosphere(tmp_path):
    haze = dict(zip(WATER, [1100, 750, 400, 250, 200, 180, 160, 130, 110, 0, 20, 10], strict=True))
    bands = {band: dn + haze[band] for band, dn in shore_dn().items()}
    path = write_raster(tmp_path / "s.tif", bands, names=False)
    assert "top of the atmosphere" in question("bands", lambda: ch.open_scene(path))


def test_real_bands_in_other_orders(tmp_path, data, parana_scenes):
    for source in parana_scenes:
        with rasterio.open(source) as file:
            values = file.read(masked=True).filled(0)
        bands = dict(zip(WITHOUT_B9, values, strict=True))
        bands |= {"B9": bands["B8A"], "SCL": np.full(values.shape[1:], 6)}
        paths = [
            write_raster(tmp_path / f"{n}.tif", {name: bands[name] for name in order}, names=False)
            for n, order in enumerate(
                [WATER, [*WITHOUT_B9, "SCL"], [*list(WATER)[:8], "B9", "B11", "B12", "B8A"]]
            )
        ]
        assert ch.bands_in(ch.open_scene(paths[0], -1000)) == list(WATER)
        for path in paths[1:]:
            question("bands", lambda path=path: ch.open_scene(path, -1000))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("S2A1C_20210910_011_Mere_TOA_10", "L1C, not L2A"),
        ("mere_toa", "L1C, not L2A"),
        ("LC08_L2SP_012031_20210910_20210916_02_T1_SR", "Landsat"),
        ("2021-09-10-00_00_2021-09-10-23_59_Landsat_8_(USGS_archive)", "Landsat"),
    ],
)
def test_other_products_are_refused_by_name(tmp_path, name, message):
    stack = write_raster(tmp_path / f"{name}.tif", shore_dn(), names=False)
    for path in (stack, write_browser(tmp_path / "bands", 1, "float32", name)):
        with pytest.raises(ch.ChlaError, match=message):
            ch.open_scene(path)


def test_a_place_called_toa_is_not_refused(tmp_path):
    assert_shore(ch.open_scene(write_browser(tmp_path / "Toa_Vaca", 1, "float32", "Toa_Vaca")))


def write_acolite(folder, satellite, quantity, factor):
    for band, nanometres in zip(WITHOUT_B9, ACOLITE[satellite], strict=True):
        name = f"{satellite}_MSI_2021_09_10_15_40_00_T19TCF_{quantity}_{nanometres}.tif"
        write_raster(folder / name, {"": shore_dn()[band] / 1e4 * factor}, "float32")
    return folder


@pytest.mark.parametrize("satellite", ACOLITE)
def test_acolite_bands_are_named_by_wavelength(tmp_path, satellite):
    folder = write_acolite(tmp_path / f"{satellite}_MSIL1C_out", satellite, "L2R_rhot", 1.5)
    with pytest.raises(ch.ChlaError, match="top-of-atmosphere"):
        ch.open_scene(folder)
    assert_shore(ch.open_scene(write_acolite(folder, satellite, "L2W_Rrs", 1 / np.pi)), WITHOUT_B9)
    assert_shore(ch.open_scene(write_acolite(folder, satellite, "L2R_rhos", 1)), WITHOUT_B9)
    assert described(folder, Imagery(files="*")).endswith("2021-09-10 15:40 UTC")


def test_rrs_bands_are_multiplied_by_pi(tmp_path):
    bands = {f"rrs_{band}": dn / 1e4 / np.pi for band, dn in shore_dn().items()}
    assert_shore(ch.open_scene(write_raster(tmp_path / "s.tif", bands, "float32")))


@pytest.mark.parametrize("stated", ["", "offset = 0", "offset = -1000", 'offset = { "*" = 0 }'])
def test_scenes_with_and_without_the_offset(tmp_path, stated):
    write_raster(tmp_path / "20210910T030000.tif", shore_dn())
    write_raster(tmp_path / "20220910T030000.tif", shore(lambda dn: dn + 1000))

    def ledger(setting):
        times = ["2021-09-10 11:00", "2022-09-10 11:00"]
        return study_of(tmp_path, times, f'files = "*.tif"\n{setting}').ledger()

    message = question("offset", lambda: ledger(stated))
    for_this_scene = next(setting for setting in advice(message, "offset") if "{" in setting)
    for setting in (for_this_scene, 'offset = { "*" = 0, "2022*" = -1000 }'):
        assert list(ledger(setting).B3) == pytest.approx([0.05 - 0.002] * 2)


def test_a_really_bright_scene_keeps_a_way_through(tmp_path):
    glint = {band: dn + 1000 for band, dn in water_dn().items()}
    path = write_raster(tmp_path / "20210910.tif", glint)
    assert ch.open_scene(path, offset=0).B3.values == pytest.approx(0.15)
    message = question("offset", lambda: described(path, Imagery(files="*", offset=0)))
    stated = tomllib.loads(advice(message, "offset")[-1])
    assert "offset 0" in described(path, Imagery(files="*", **stated))
    write_raster(path, shore(lambda dn: dn + 1000))
    message = question("offset", lambda: ch.open_scene(path, offset=0))
    lifted, bright = map(tomllib.loads, advice(message, "offset"))
    assert_shore(ch.open_scene(path, **lifted))
    assert ch.open_scene(path, **bright).B3.values[0] == pytest.approx(0.15)


def test_offset_patterns_that_disagree(tmp_path):
    path = write_raster(tmp_path / "a_b.tif", shore(lambda dn: dn + 1000))
    message = question("offset", lambda: ch.open_scene(path, {"a_*": 0, "*b*": -1000}))
    assert_shore(ch.open_scene(path, **tomllib.loads(advice(message, "offset")[0])))


def test_an_overcast_scene_does_not_contradict_an_offset_of_0(tmp_path):
    path = write_raster(tmp_path / "20210910.tif", shore(lambda dn: dn + 4000))
    assert described(path, Imagery(files="*", offset=0)).startswith("bands B1, B2, B3")


@pytest.mark.parametrize("setting", ['times = { "b.tif" = 2021-03-17 }', 'offset = { "b*" = 0 }'])
def test_a_key_that_names_no_scene(tmp_path, setting):
    write_raster(tmp_path / "a_20210317.tif", shore_dn())
    with pytest.raises(ch.ChlaError, match=r"names no scene.*a_20210317\.tif"):
        study_of(tmp_path, ["2021-03-17"], f'files = "*.tif"\n{setting}').ledger()


@pytest.mark.parametrize("name", ["s.tif", "s.zip", "s/B02.tif", "s/MTD_MSIL2A.xml"])
def test_an_unreadable_file(tmp_path, name):
    (tmp_path / "s").mkdir()
    (tmp_path / name).write_text("<html>Please log in")
    with pytest.raises(ch.ChlaError, match="damaged"):
        ch.open_scene(tmp_path / Path(name).parts[0])


def write_at(path, place):
    corner, crs, _ = PLACES[place]
    return write_raster(path, shore_dn(), corner=corner, crs=crs)


@pytest.mark.parametrize(
    ("name", "place", "day"),
    [
        ("S2B_60HUB_20210317_0_L2A", "Taupo", 18),
        ("2021-03-17-00_00_2021-03-17-23_59_Sentinel-2_L2A", "Taupo", 18),
        ("lake_20210317", "Taupo", 17),
        ("S2B_50QKK_20210317_0_L2A", "Hong Kong", 17),
        ("S2B_19TCG_20210317_0_L2A", "Boston", 17),
    ],
)
def test_a_products_date_is_utc(tmp_path, name, place, day):
    write_at(tmp_path / f"{name}.tif", place)
    ledger = study_of(tmp_path, ["2021-03-17 11:00", "2021-03-18 11:00"], place=place).ledger()
    assert list(ledger.date[ledger.fate == "matched by date only"].dt.day) == [day]


@pytest.mark.parametrize(
    ("name", "sampled"),
    [
        ("S2B_56HLH_20210317_0_L2A", "2021-03-18 11:00"),
        ("2021-03-01-00_00_2021-03-31-23_59_Sentinel-2_L2A", "2021-03-17 14:00"),
    ],
)
def test_a_name_that_leaves_the_day_open_asks_for_the_time(tmp_path, name, sampled):
    write_at(tmp_path / f"{name}.tif", "Sydney")
    message = question("times", study_of(tmp_path, [sampled], place="Sydney").ledger)
    stated = f'files = "*.tif"\n{advice(message, "times")[0]}'
    assert study_of(tmp_path, [sampled], stated, "Sydney").ledger().fate[0] == "matched"


@pytest.mark.parametrize("zipped", [False, True])
def test_a_safe_product_has_its_granules_time(tmp_path, zipped):
    product = tmp_path / "S2B_MSIL2A_20231217T025659_N0510_R067_T50QKK_20231217T075625.SAFE"
    granule = product / "GRANULE/L2A_T50QKK_A035414_20231217T030918"
    lossless = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}
    for band, dn in shore(lambda dn: dn + 1000).items():
        name = f"IMG_DATA/R20m/T50QKK_20231217T025659_B{band[1:].zfill(2)}_20m.jp2"
        write_raster(granule / name, {band: dn}, **lossless)
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{n}">-1000</BOA_ADD_OFFSET>' for n in range(13))
    start = "<PRODUCT_START_TIME>2023-12-17T02:56:59Z</PRODUCT_START_TIME>"
    (product / "MTD_MSIL2A.xml").write_text(f"<Product>{start}{offsets}</Product>")
    sensed = '<SENSING_TIME metadataLevel="Standard">2023-12-17T03:12:00.0Z</SENSING_TIME>'
    (granule / "MTD_TL.xml").write_text(f"<Tile>{sensed}</Tile>")
    if zipped:
        product = Path(shutil.make_archive(product, "zip", tmp_path, product.name))
    assert_shore(ch.open_scene(product))
    ledger = study_of(tmp_path, ["2023-12-17 11:42"], f'files = "{product.name}"').ledger()
    assert (ledger.gap_hours[0], ledger.B3[0]) == pytest.approx((0.5, 0.048))


def test_real_product_metadata_without_the_granules(tmp_path, data):
    write_raster(tmp_path / "B03.tif", {"": np.full((8, 8), 1500)})
    shutil.copy(data / "formats/MTD_MSIL2A.xml", tmp_path)
    assert described(tmp_path, Imagery(files="*")) == (
        "bands B3, without SCL; scale 10000, offset -1000; taken 2023-12-17 14:09 UTC"
    )


@pytest.mark.parametrize("longitudes", [[179.998], [-179.998], [179.998, -179.998]])
def test_a_tile_across_180_degrees(tmp_path, longitudes):
    (x,), (y,) = rasterio.warp.transform("EPSG:4326", "EPSG:32760", [180], [-16.8])
    corner = round(x) - 500, round(y) + 500
    write_raster(tmp_path / "20210317T222000.tif", water_dn(50), corner=corner, crs="EPSG:32760")
    points = [(longitude, -16.8) for longitude in longitudes]
    study = study_of(tmp_path, ["2021-03-18 11:00"] * len(points), place="Taupo", points=points)
    assert list(study.ledger().fate) == ["matched"] * len(points)
    assert float(study.imagery.scene("2021-03-18").B3.mean()) == pytest.approx(0.05)


def test_the_masks_of_large_areas_take_little_memory():
    grid = Grid("EPSG:32650", Affine(20, 0, CORNER[0], 0, -20, CORNER[1]), 4096, 4096)
    zones = Zones(grid, dict.fromkeys("abcd", shapely.box(*grid.degrees).buffer(0.1)))
    tracemalloc.start()
    blocks = zones.blocks
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (
        sum(np.unpackbits(mask).sum() for _, parts in blocks for *_, mask in parts) == 4 * 4096**2
    )
    assert held < 10_000_000  # a byte a pixel would be 67 MB


def test_a_thinned_view_is_read_in_small_parts(tmp_path):
    rows, columns = np.indices((4000, 4000), np.uint16)
    dn = 1 + rows // 10 + 3 * (columns // 10)
    files = describe_scene(write_raster(tmp_path / "s.tif", {"B3": dn}))
    files = calibrated(files, SceneOptions("s.tif", offsets={"s.tif": 0}))
    tracemalloc.start()
    thinned = read_bands(files, ["B3"], files.grid.scaled(25))["B3"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(thinned, dn[12::25, 12::25] / 1e4, rtol=1e-6)
    assert peak < 16_000_000  # the whole band would be 64 MB
