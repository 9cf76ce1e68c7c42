import json
import shutil
import zipfile

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import tifffile
from documented import CLOUD, GLINT, LAND, NO_DATA
from hypothesis import given
from hypothesis import strategies as st
from scene_maker import CORNER, WATER, water_dn, write_raster

import chla_helpers as ch
from chla_helpers.core.settings import Preprocessing
from chla_helpers.field.outlines import read_outline


def assert_water(scene, gap=False):
    assert ch.bands_in(scene) == list(WATER)
    for band, dn in WATER.items():
        np.testing.assert_allclose(scene[band][3:, 3:], dn / 10_000, atol=1e-7)
        assert bool(scene[band][0, 0].isnull()) == gap


def changed(function):
    return {band: function(values) for band, values in water_dn().items()}


def with_gap(bands, nodata):
    for values in bands.values():
        values[0, 0] = nodata
    return bands


EXPORTS = {
    "dn": lambda p: write_raster(p, water_dn()),
    "twelve unnamed bands": lambda p: write_raster(p, water_dn(), names=False),
    "float dn": lambda p: write_raster(p, water_dn(), "float32"),
    "reflectance": lambda p: write_raster(p, changed(lambda dn: dn / 1e4), "float64"),
    "any order": lambda p: write_raster(p, dict(sorted(water_dn().items(), reverse=True))),
    "qgis names": lambda p: write_raster(
        p, {f"Band {n}: {b.lower()}": v for n, (b, v) in enumerate(water_dn().items(), 1)}
    ),
    "quality bands": lambda p: write_raster(
        p,
        {
            "QA60": np.zeros((12, 12)),
            **water_dn(),
            "MSK_CLDPRB": np.ones((12, 12)),
            "TCI_B": np.ones((12, 12)),
        },
    ),
    "offset in a tag": lambda p: write_raster(
        p, changed(lambda dn: dn + 1000), tags={"BOA_ADD_OFFSET": -1000}
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_the_same_reflectance(tmp_path, export):
    assert_water(ch.open_scene(EXPORTS[export](tmp_path / "scene.tif")))


@pytest.mark.parametrize(
    ("dtype", "value", "declared"),
    [
        ("uint16", 0, True), ("uint16", 0, False), ("uint16", 65535, False), ("int16", -9999, True),
        ("int16", -32768, False), ("uint32", 2**32 - 1, True), ("float32", np.nan, False),
        ("float32", -3.4028235e38, True), ("float32", -np.inf, False), ("int16", 7, True),
    ],
)  # fmt: skip
def test_any_nodata_becomes_nan(tmp_path, dtype, value, declared):
    path = write_raster(
        tmp_path / "s.tif", with_gap(water_dn(), value), dtype, nodata=value if declared else None
    )
    assert_water(ch.open_scene(path), gap=True)


def test_scale_and_offset_tags(tmp_path):
    with rasterio.open(
        path := write_raster(tmp_path / "s.tif", changed(lambda dn: dn + 1000)), "r+"
    ) as file:
        file.scales, file.offsets = [1e-4] * 12, [-0.1] * 12
    assert_water(ch.open_scene(path))


def test_snap_keeps_band_names_in_its_own_header(tmp_path):
    names = [*reversed(WATER), "quality_aot", "B_saturated_B1", "view_zenith_B2"]
    header = "".join(
        f"<Spectral_Band_Info><BAND_NAME>{n}</BAND_NAME></Spectral_Band_Info>" for n in names
    )
    values = np.array([np.full((12, 12), WATER.get(name, 1) / 1e4, "f4") for name in names])
    place = [(33550, "d", 3, (20, 20, 0)), (33922, "d", 6, (0, 0, 0, *CORNER, 0))]
    crs = (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32650))
    tifffile.imwrite(
        tmp_path / "s.tif",
        values,
        planarconfig="separate",
        extratags=[*place, crs, (65000, "s", 0, header)],
    )
    assert_water(ch.open_scene(tmp_path / "s.tif"))


def write_product(folder, offset=1000):
    """Bands at their own resolutions, as JPEG 2000, with coarser copies beside them."""
    for band, dn in (WATER | {"SCL": 6 - offset}).items():
        native = 10 if band in ("B2", "B3", "B4", "B8") else 60 if band in ("B1", "B9") else 20
        for metres in {native, 60}:
            name = (
                f"T50QKK_20210317T025551_{band if len(band) == 3 else f'B0{band[1]}'}_{metres}m.jp2"
            )
            values = np.full((360 // metres,) * 2, dn + offset + 500 * (metres != native))
            lossless = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}
            write_raster(
                folder / f"GRANULE/x/IMG_DATA/R{metres}m" / name,
                {band: values},
                pixel=metres,
                **lossless,
            )
    write_raster(folder / "GRANULE/x/QI_DATA/MSK_DETFOO_B02.tif", {"": np.ones((36, 36))}, pixel=10)
    return folder


def test_a_safe_product_takes_its_offset_and_time_from_real_metadata(tmp_path, data):
    product = write_product(tmp_path / "S2A_MSIL2A_x.SAFE")
    shutil.copy(data / "formats/MTD_MSIL2A.xml", product)
    scene = ch.open_scene(product)
    assert_water(scene)
    assert scene.sizes == {"y": 36, "x": 36} and (scene.SCL == 6).all()
    assert scene.attrs["date"] in (product / "MTD_MSIL2A.xml").read_text()


def test_a_folder_of_band_files_without_metadata(tmp_path):
    assert_water(ch.open_scene(write_product(tmp_path / "old", offset=0)))
    with pytest.raises(ch.ChlaError, match="offset = -1000"):
        ch.open_scene(write_product(tmp_path / "new"))
    assert_water(ch.open_scene(tmp_path / "new", offset=-1000))


def test_a_coarse_band_lands_on_the_right_fine_pixels(tmp_path):
    write_raster(tmp_path / "B02.tif", {"": np.full((6, 6), 300)}, pixel=10)
    write_raster(tmp_path / "B11.tif", {"": np.arange(1, 10).reshape(3, 3)})
    band = ch.open_scene(tmp_path).B11
    expected = np.kron(np.arange(1, 10).reshape(3, 3), np.ones((2, 2))) / 1e4
    for part in (
        np.s_[:, :],
        np.s_[1:4, 3:],
        np.s_[::2, 1::3],
        np.s_[3, :],
        np.s_[2, 5],
    ):
        np.testing.assert_allclose(ch.open_scene(tmp_path).B11[part], expected[part], rtol=1e-6)
    assert float(band.x[0]) == CORNER[0] + 5


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda p: write_raster(p, changed(lambda dn: dn + 1000)), {}, "offset = -1000"),
        (
            lambda p: write_raster(p, changed(lambda dn: dn / 1e4 + 0.1), "float32"),
            {},
            "offset = -1000",
        ),
        (lambda p: write_raster(p, water_dn()), {"offset": -1000}, "already removed"),
        (
            lambda p: write_raster(p, dict(list(water_dn().items())[:9]), names=False),
            {},
            "List them all",
        ),
        (lambda p: write_raster(p, water_dn()), {"bands": ["B2", "B3"]}, "has 12 bands"),
        (lambda p: write_raster(p, water_dn() | {"B10": np.ones((12, 12))}), {}, "L1C, not L2A"),
        (lambda p: write_raster(p.with_name("S2A_MSIL1C_x.tif"), water_dn()), {}, "L1C, not L2A"),
        (lambda p: write_raster(p, water_dn(), "uint8"), {}, "8-bit picture"),
        (lambda p: write_raster(p, water_dn(), crs=None), {}, "no coordinate system"),
        (lambda p: p, {}, "no scene at"),
    ],
)
def test_a_doubtful_scene_is_refused_with_the_way_out(tmp_path, make, options, message):
    with pytest.raises(ch.ChlaError, match=message):
        ch.open_scene(make(tmp_path / "s.tif"), **options)


def test_real_scenes(data, parana_scenes):
    with pytest.raises(ch.ChlaError, match="offset = -1000"):
        ch.open_scene(data / "parana/20230511.tif")
    for path in parana_scenes:
        with rasterio.open(path) as file:
            expected = (file.read(3)[100, 100] - 1000.0) / 1e4
        assert float(ch.open_scene(path, offset=-1000).B3[100, 100]) == pytest.approx(expected)
    coast = ch.open_scene(data / "formats/coast_12_unnamed_bands.tif")
    assert 0.05 < ch.water_mask(ch.deglint(coast)).mean() < 0.95


def test_glint_is_half_the_original_b11_taken_from_every_band():
    table = pd.DataFrame({"B3": [0.06], "B11": [0.04], "B12": [0.01], "value": [7.0]})
    corrected = ch.deglint(table)
    assert corrected.iloc[0].to_dict() == pytest.approx(
        {"B3": 0.04, "B11": 0.02, "B12": -0.01, "value": 7}
    )
    assert ch.mndwi(corrected)[0] == pytest.approx(1 / 3) and table.B3[0] == 0.06
    with pytest.raises(ch.ChlaError, match="already corrected"):
        ch.deglint(corrected)


def test_unsigned_dn_do_not_wrap_around():
    table = pd.DataFrame({"B3": [100], "B11": [400]}, dtype="uint16")
    assert ch.deglint(table).B3[0] == -100 and ch.mndwi(table)[0] == pytest.approx(-0.6)


@given(st.integers(1, 5000), st.integers(1, 5000))
def test_corrected_water_is_where_green_exceeds_swir(green, swir):
    table = pd.DataFrame({"B3": [green], "B11": [swir]}, dtype="float32") / np.float32(1e4)
    assert ch.water_mask(ch.deglint(table))[0] == (green > swir)


def test_without_b11_the_steps_must_be_switched_off():
    bands = {"B3": np.array([0.05]), "B4": np.array([0.02])}
    for steps in (Preprocessing(), Preprocessing(glint=0)):
        with pytest.raises(ch.ChlaError, match="B11 is missing"):
            ch.preprocess(bands, steps)
    assert ch.preprocess(bands, Preprocessing(glint=0, water_mask=False))["flags"] == [0]


@pytest.mark.parametrize(
    ("blue", "green", "swir", "scl", "flag"),
    [
        (0.03, 0.05, 0.004, 6, 0),
        (0.12, 0.18, 0.01, 6, 0),  # muddy water
        (0.08, 0.1, 0.06, 6, GLINT),
        (0.04, 0.07, 0.2, 4, LAND),
        (0.03, 0.05, 0.004, 3, CLOUD),  # shadow on water
        (0.05, 0.06, 0.02, 10, CLOUD),
        (0.8, 0.8, 0.05, 7, CLOUD),  # snow and ice that SCL missed pass MNDWI
        (0.21, 0.2, 0.17, 7, CLOUD),  # and so does thin cloud
        (0.03, 0.05, 0.004, 1, NO_DATA),
        (np.nan, 0.05, 0.004, 6, NO_DATA),
    ],
)
def test_flags(blue, green, swir, scl, flag):
    bands = dict(
        zip(["B2", "B3", "B11", "SCL"], np.array([[blue], [green], [swir], [scl]]), strict=True)
    )
    assert ch.preprocess(bands, Preprocessing())["flags"] == [flag]


@pytest.mark.parametrize("name", ["lake.geojson", "lake.gpkg", "lake.shp"])
@pytest.mark.parametrize("crs", [4326, 2326, 3857])
def test_an_outline_in_any_format_and_crs(tmp_path, name, crs):
    lake, path = shapely.Point(114.2, 22.4).buffer(0.01), tmp_path / name
    geopandas.GeoSeries([lake], crs=4326).to_crs(crs).to_file(path)
    if name.endswith("shp"):
        with zipfile.ZipFile(path := tmp_path / "outline.zip", "w") as archive:
            for part in tmp_path.glob("lake.*"):
                archive.write(part, f"folder/{part.name}")
    assert shapely.hausdorff_distance(read_outline(path), lake) < 1e-6


def test_an_outline_that_is_not_an_area_is_refused(tmp_path):
    (tmp_path / "p.geojson").write_text(json.dumps({"type": "Point", "coordinates": [114, 22]}))
    with pytest.raises(ch.ChlaError, match="no polygon"):
        read_outline(tmp_path / "p.geojson")


@pytest.mark.parametrize("rows", [np.s_[:], np.s_[3::7], np.s_[3090:5:-11], np.s_[::1500], 2050])
def test_any_slice_of_a_tall_scene_is_that_of_the_whole(tmp_path, rows):
    dn = np.random.default_rng(0).integers(100, 400, (2, 3100, 4)).astype("uint16")
    path = tmp_path / "tall.tif"
    place = {"crs": "EPSG:32650", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 25e5)}
    with rasterio.open(path, "w", "GTiff", 4, 3100, 2, dtype="uint16", **place) as file:
        file.write(dn)
        file.descriptions = ["B3", "B11"]
    found = ch.open_scene(path, offset=0).B3[rows, ::2]
    np.testing.assert_allclose(found, dn[0][rows, ::2] / 1e4, 1e-6)
