import re
import shutil
import tomllib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tifffile
from notebook_code import definitions
from scene_maker import write_raster
from scipy import ndimage, stats

import chla_helpers as ch
from chla_helpers.demo import bay, files
from chla_helpers.models import backprop, network
from chla_helpers.spectra.bands import ZHUHAI1
from chla_helpers.zhuhai import screening
from chla_helpers.zhuhai.delivery import dark_object, find_sixs, radiance, read_delivery, six_s
from chla_helpers.zhuhai.screening import correlation_method

IMAGED = "2022-07-20T11:00:00+08:00"

STAGES = pd.Series(np.repeat([8, 4, 2, 6], 8), list(ZHUHAI1))


def demo_calibration():
    return pd.read_csv(files.INPUTS / "zhuhai/calibration.csv", index_col="band")


@pytest.fixture(scope="module")
def delivery(demo):
    return ch.open_delivery(demo, demo.settings.hyperspectral.deliveries[0])


def corrected(delivery, path):
    delivery.write_reflectance(dark_object(delivery), path, 40)
    reference = bay.GRID.dataset({}, {})
    return ch.open_scene(path).reindex(x=reference.x, y=reference.y)


@pytest.fixture(scope="module")
def scene(delivery, tmp_path_factory):
    return corrected(delivery, tmp_path_factory.mktemp("ohs") / "scene.tif")


@pytest.fixture
def folder(delivery, tmp_path):
    return shutil.copytree(delivery.files["B1"].parent, tmp_path / "HEM1_20220721224510")


def opened(folder, table=None, time=IMAGED, **csv_options):
    path = folder.parent / "table.csv"
    (demo_calibration() if table is None else table).to_csv(path, **csv_options)
    return read_delivery(folder, path, time=time)


def metadata_of(folder):
    return next(folder.glob("*_meta.xml"))


def stages_xml(stages):
    return f"<Meta><Product><TDIStages>{stages}</TDIStages></Product></Meta>"


def assert_same_calibration(found, delivery):
    pd.testing.assert_frame_equal(found.bands, delivery.bands)


def test_radiance_is_gain_times_dn_over_stages_plus_offset():
    band = pd.Series({"gain": 0.2, "offset": 2.0, "stages": 4.0})
    assert radiance(1000, band) == 52


def test_each_band_takes_its_own_stages_from_the_metadata(folder):
    metadata_of(folder).write_text(stages_xml("8,5," + "4," * 29 + "2"))
    bands = opened(folder, demo_calibration().assign(gain=0.04, offset=1.0)).bands
    found = radiance(1000, bands)
    assert list(found[["B1", "B2", "B3", "B32"]]) == pytest.approx([6, 9, 11, 21])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb2312"])
def test_metadata_with_chinese_text_is_read(folder, delivery, encoding):
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?><!-- 珠海 -->'
    metadata_of(folder).write_text(declaration + metadata_of(folder).read_text(), encoding)
    assert_same_calibration(opened(folder), delivery)


def test_a_table_of_the_papers_a_is_refused_until_it_is_converted(folder, delivery):
    table = demo_calibration()
    a = 60 + table.wavelength / 10
    with pytest.raises(ch.ChlaError, match=r"table.csv, B1 .* as delivered \(stages / a\)"):
        opened(folder, table.assign(gain=a))
    assert_same_calibration(opened(folder, table.assign(gain=STAGES / a)), delivery)


@pytest.mark.parametrize(
    ("column", "factor", "advice"),
    [
        ("gain", 1 / STAGES, "B1 .* already divided by the stages"),
        ("irradiance", 0.001, "B1 .* irradiance in W/m²/µm"),
        ("irradiance", 10, "B1 .* irradiance in W/m²/µm"),
        ("offset", np.r_[np.ones(31), 1000], "B32 .* offsets as delivered"),
    ],
)
def test_impossible_reflectance_is_refused_until_the_column_is_right(
    folder, delivery, column, factor, advice
):
    table = demo_calibration()
    with pytest.raises(ch.ChlaError, match=advice):
        opened(folder, table.assign(**{column: table[column] * factor}))
    assert_same_calibration(opened(folder, table), delivery)


def test_bright_cloud_is_possible_reflectance(folder, delivery):
    black, per_dn = (delivery.top_of_atmosphere(dn, delivery.bands.loc["B27"]) for dn in (0, 1))
    cloud = np.full(files.DELIVERY_SHAPE, (1.1 - black) / (per_dn - black)).astype("uint16")
    tifffile.imwrite(next(folder.glob("*_B27.tif")), cloud)
    assert_same_calibration(opened(folder), delivery)


def test_a_gap_at_the_centre_does_not_skip_the_check(folder):
    path = next(folder.glob("*_B01.tif"))
    dn = tifffile.imread(path)
    dn[30:] = 0
    tifffile.imwrite(path, dn)
    with pytest.raises(ch.ChlaError, match="B1 has a top-of-atmosphere"):
        opened(folder, demo_calibration().assign(gain=100))
    tifffile.imwrite(path, dn * 0)
    with pytest.raises(ch.ChlaError, match=r"B01\.tif holds no data"):
        opened(folder)


def test_stages_that_contradict_the_metadata_are_refused_until_removed(folder, delivery):
    table = demo_calibration().assign(stages=1)
    with pytest.raises(ch.ChlaError, match=r"B1 1 TDI stages.* states 8\. Remove the stages"):
        opened(folder, table)
    assert_same_calibration(opened(folder, table.drop(columns="stages")), delivery)
    assert_same_calibration(opened(folder, table.assign(stages=STAGES)), delivery)


def test_missing_stages_are_asked_for(folder, delivery, tmp_path):
    metadata = shutil.move(metadata_of(folder), tmp_path)
    with pytest.raises(ch.ChlaError, match=r"Copy that file .* or add a stages column"):
        opened(folder)
    table = demo_calibration().assign(stages=STAGES)
    assert_same_calibration(opened(folder, table), delivery)
    shutil.copy(metadata, folder)
    assert_same_calibration(opened(folder), delivery)


@pytest.mark.parametrize(
    "text", ["<Meta><TDISta", stages_xml(""), stages_xml("4,4"), stages_xml("4," * 31 + "0")]
)
def test_unreadable_stages_are_refused_until_replaced(folder, delivery, text):
    metadata_of(folder).write_text(text)
    with pytest.raises(ch.ChlaError, match="Download it again, or move it out"):
        opened(folder)
    metadata_of(folder).unlink()
    table = demo_calibration().assign(stages=STAGES)
    assert_same_calibration(opened(folder, table), delivery)
    shutil.copy(metadata_of(delivery.files["B1"].parent), folder)
    assert_same_calibration(opened(folder), delivery)


def test_several_metadata_files_must_agree(folder, delivery):
    shutil.copy(metadata_of(folder), folder / "copy_meta.xml")
    (folder / "other_meta.xml").write_text(stages_xml("4," * 31 + "4"))
    with pytest.raises(ch.ChlaError, match="Keep only the metadata of this delivery"):
        opened(folder)
    (folder / "other_meta.xml").unlink()
    assert_same_calibration(opened(folder), delivery)


def test_a_tables_faults_get_advice_that_needs_no_setting(folder, delivery):
    table = demo_calibration()
    with pytest.raises(ch.ChlaError, match="Name its columns band, gain, offset, irradiance"):
        opened(folder, table.rename(columns={"gain": "k"}))
    with pytest.raises(ch.ChlaError, match="decimal point and no thousands separator"):
        opened(folder, table.assign(irradiance="1,880", offset="-0,5"))
    with pytest.raises(ch.ChlaError, match="check B1, whose offset must be a plain number"):
        opened(folder, table.assign(offset="(0.5)"))
    with pytest.raises(ch.ChlaError, match="check B1, whose gain must be a number above 0"):
        opened(folder, table.assign(gain=0))
    assert_same_calibration(opened(folder, table), delivery)


@pytest.mark.parametrize(
    ("time", "advice"),
    [
        (None, "needs its imaging time"),
        ("2022-07-20 11:00", "needs its zone"),
        ("2022-07-21T22:45:10+08:00", "the time in the folder's name is not it"),
    ],
)
def test_the_imaging_time_is_asked_for_even_if_the_name_is_in_daylight(folder, time, advice):
    folder = folder.rename(folder.with_name("HEM1_20220720110000"))
    with pytest.raises(ch.ChlaError, match=advice):
        opened(folder, time=time)
    assert opened(folder, time=IMAGED).time == pd.Timestamp("2022-07-20 03:00Z")


def test_the_line_in_the_message_dates_the_corrected_scene(demo, folder):
    folder = folder.rename(folder.with_name("HEM1_20220721T224510"))  # as a scene's name may be
    entry = {"folder": str(folder), "calibration": "demo:zhuhai/calibration.csv"}
    with pytest.raises(ch.ChlaError, match="needs its imaging time") as refusal:
        ch.hyperspectral_study(demo.with_settings(hyperspectral={"deliveries": [entry]}))
    example = re.search(r"time = .*(?=\.$)", str(refusal.value))[0]
    entry |= tomllib.loads(example.replace("2020-06-23", "2022-07-20"))
    study = ch.hyperspectral_study(demo.with_settings(hyperspectral={"deliveries": [entry]}))
    assert list(study.imagery.granules.time) == [pd.Timestamp("2022-07-20 03:05Z")]
    assert ch.open_scene(study.settings.imagery.files[0]).attrs["date"] == "2022-07-20"


def test_top_of_atmosphere_reflectance_by_hand(delivery):
    # At solar noon on the June solstice, the sun stands 23.44° - 19.02° from this zenith.
    noon = replace(delivery, time=pd.Timestamp("2022-06-21 04:16Z"))
    assert noon.sun[0] == pytest.approx(4.42, abs=0.05)
    band = pd.Series({"gain": 1.0, "offset": 0.0, "stages": 1.0, "irradiance": 1000.0})
    assert noon.top_of_atmosphere(100, band) == pytest.approx(0.31416 * 1.0163**2 / 0.997, rel=1e-3)


@pytest.mark.parametrize("band", ["B1", "B8", "B13", "B17", "B27"])
def test_water_reflectance_is_recovered_within_0_003(scene, band):
    open_water = ndimage.binary_erosion(~bay.land(), iterations=3)
    error = (scene[band] - files.surface_with_ponds(files.DELIVERY_DATES[0], ZHUHAI1[band])).values[
        open_water
    ]
    assert np.isfinite(error).mean() > 0.9 and np.nanpercentile(abs(error), 99) < 0.003


def landmark_errors(scene):
    dark = (scene.B27 < 0.05).values
    return [
        np.hypot(
            *np.subtract(
                ndimage.center_of_mass(dark[row - 6 : row + 7, column - 7 : column + 8]), (6, 7)
            )
        )
        for row, column in files.PONDS[:3]
    ]


def test_landmarks_land_within_a_pixel_and_need_the_dem(delivery, scene, tmp_path):
    assert max(landmark_errors(scene)) < 1
    assert max(landmark_errors(corrected(replace(delivery, dem=None), tmp_path / "flat.tif"))) > 1.5
    assert ((scene.B27 > 0.1) == bay.land()).values[scene.B27.notnull()].mean() > 0.985


def test_a_crop_keeps_its_place(delivery, demo):
    small = replace(delivery, outline=demo.inputs.areas()["East"])
    (part, shifted), (whole, rpcs) = small.crop("B8"), delivery.crop("B8")
    row, column = int(rpcs.line_off - shifted.line_off), int(rpcs.samp_off - shifted.samp_off)
    assert part.size < whole.size / 3
    np.testing.assert_array_equal(
        part, whole[row : row + len(part), column : column + part.shape[1]]
    )


@pytest.mark.skipif(not find_sixs(), reason="the 6S program is not installed")
def test_6s_undoes_what_6s_simulates(delivery):
    import Py6S

    few = replace(delivery, bands=delivery.bands.loc[["B1", "B8", "B13", "B32"]])
    table = six_s(few, aerosol_depth=0.3)
    for band, wavelength in few.bands.wavelength.items():
        model = Py6S.SixS(find_sixs())
        model.geometry = Py6S.Geometry.User()
        model.geometry.solar_z, model.geometry.solar_a = delivery.sun
        model.geometry.view_z, model.geometry.month, model.geometry.day = 0, 7, 20
        model.atmos_profile = Py6S.AtmosProfile.PredefinedType(Py6S.AtmosProfile.Tropical)
        model.aot550, model.ground_reflectance = (
            0.3,
            Py6S.GroundReflectance.HomogeneousLambertian(0.04),
        )
        model.altitudes.set_sensor_satellite_level()
        model.wavelength = Py6S.Wavelength((wavelength - 5) / 1000, (wavelength + 5) / 1000)
        model.run()
        row = delivery.bands.loc[band]
        black, one = (delivery.top_of_atmosphere(dn, row) for dn in (0, 1))
        dn = (model.outputs.apparent_reflectance - black) / (one - black)
        found = delivery.surface_reflectance(dn, row, table.loc[band])
        assert found == pytest.approx(0.04, abs=5e-4)


def test_without_6s_the_message_says_how_to_get_it(delivery, monkeypatch):
    monkeypatch.setattr("chla_helpers.zhuhai.delivery.find_sixs", lambda: None)
    with pytest.raises(ch.ChlaError, match="conda-forge sixs"):
        six_s(delivery)


def test_an_incomplete_delivery_or_calibration_is_named(delivery, folder):
    table = demo_calibration()
    numbered = table.rename(index=lambda band: band[1:])
    assert_same_calibration(opened(folder, numbered, sep=";", decimal=","), delivery)
    with pytest.raises(ch.ChlaError, match="check B9"):
        opened(folder, table.drop(index="B9"))
    next(folder.glob("*_B07.tif")).unlink()
    with pytest.raises(ch.ChlaError, match="check B7"):
        opened(folder)


def test_envi_reflectance_goes_through_the_same_matching(demo, tmp_path):
    cube = {
        band: files.surface_with_ponds(files.DELIVERY_DATES[0], nm) * 1e4
        for band, nm in ZHUHAI1.items()
    }
    corner = bay.GRID.transform * (0, 0)
    path = write_raster(
        tmp_path / "flaash_20220721.dat", cube, "int16", False, 40, corner=corner, driver="ENVI"
    )
    entry = {"folder": str(path)}
    with pytest.raises(ch.ChlaError, match="needs its imaging time"):
        ch.hyperspectral_study(demo.with_settings(hyperspectral={"deliveries": [entry]}))
    entry["time"] = IMAGED
    study = ch.hyperspectral_study(demo.with_settings(hyperspectral={"deliveries": [entry]}))
    rows = study.matchups()
    assert len(rows) == 29 and ch.bands_in(rows) == list(ZHUHAI1)
    assert rows.value.corr(rows.B17 / rows.B13) > 0.8


def test_the_papers_preset_fits_the_simulated_delivery(demo):
    X, y, _ = ch.hyperspectral_study(demo).training_data()
    preset = ch.sigmoid_network().fit(X[::2], y[::2])
    assert preset.predictor_.units == 12 and preset.predictor_.inputs == [
        "B8",
        "B13",
        "B7",
        "B15",
        "B16",
    ]
    assert preset.card_.sensor == "Zhuhai-1" and preset.score(X[1::2], y[1::2]) > 0.2


def test_garson_and_olden_match_the_worked_example():
    weights = np.array([[0.5, -1], [2, 0.5], [-0.5, 1.5]]), np.array([2, -0.5])
    assert screening.garson(*weights) == pytest.approx([1 / 4, 5 / 12, 1 / 3])
    assert screening.olden(*weights) == pytest.approx([1.5, 3.75, -1.75])


def test_importance_reads_the_worked_example_from_a_model_and_ignores_its_biases():
    first_unit, second_unit, output = [0.5, 2, -0.5, 7], [-1, 0.5, 1.5, 8], [2, -0.5, 9]
    weights = np.array(first_unit + second_unit + output)
    fitted = SimpleNamespace(features=["a", "b", "c"], weights=weights)
    table = ch.importance(SimpleNamespace(predictor_=fitted))
    assert table.Garson.to_dict() == pytest.approx({"a": 1 / 4, "b": 5 / 12, "c": 1 / 3})
    assert table.Olden.to_dict() == pytest.approx({"a": 1.5, "b": 3.75, "c": -1.75})


def test_pearson_and_spearman_match_scipy(cube):
    y = cube.B3 / cube.B2 + cube.B1**3
    r = definitions(10).correlate(cube, y)
    for name, values in {"B1": cube.B1, "ratio(B3,B2)": cube.B3 / cube.B2}.items():
        expected = [stats.pearsonr(values, y)[0], stats.spearmanr(values, y)[0]]
        assert list(r.loc[name]) == pytest.approx(expected)


def test_single_band_fits_by_hand():
    X = pd.DataFrame({"B1": [1, 3, 2, 4], "B2": [1, 2, 3, 4], "B3": [1, 1, 1, 2]})
    fits = definitions(10).single_band_fits(X, [3, 5, 7, 10], np.array([False, False, False, True]))
    assert list(fits.index) == ["B2", "B1"]  # B3 is constant on the training rows
    assert list(fits.columns) == ["slope", "intercept", "training r2", "rmse", "mre"]
    np.testing.assert_allclose(fits, [[2, 1, 1, 1, 10], [1, 3, 0.25, 3, 30]])


@pytest.fixture
def cube():
    return pd.DataFrame(
        np.random.default_rng(0).uniform(0.02, 0.1, (42, 32)), columns=list(ZHUHAI1)
    )


@pytest.mark.parametrize(
    ("method", "stock"), [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)]
)
def test_screening_finds_a_planted_ratio_with_scipys_r(cube, method, stock):
    y = cube.B8 / cube.B13
    result = ch.screen(cube, y, method)
    assert 5000 < len(result.correlations) < 7000 and {"B8", "B13"} == set(
        result.chosen[0][:-1].split("(")[1].split(",")
    )
    assert result.correlations["difference(B2,B8)"] == pytest.approx(stock(cube.B2 - cube.B8, y)[0])


def test_screening_noise_says_that_none_reaches_the_threshold(cube):
    result = ch.screen(cube, np.random.default_rng(1).random(42))
    assert "none reaches |r| = 0.7" in result.sentence and len(result.chosen) == 5
    assert result.by_chance.min() < result.correlations.abs().max() < result.by_chance.max()


def test_the_papers_rule_for_the_kind_of_correlation(cube):
    table = ch.normality(cube)
    assert table.W["B1"] == pytest.approx(stats.shapiro(cube.B1)[0])
    assert table.skewness["B1"] == pytest.approx(stats.skew(cube.B1, bias=False))
    assert correlation_method(table) == "pearson"
    cube.loc[0, "B4"] = 5
    assert correlation_method(ch.normality(cube)) == "spearman"


def test_the_sweep_screens_inside_its_folds_so_noise_scores_no_skill(cube):
    noise = np.random.default_rng(1).random(42)
    honest = ch.sweep_sizes(cube, noise, sizes=[1, 2], repeats=20)
    leaky = ch.sweep_sizes(cube, noise, ch.screen(cube, noise).chosen, [1, 2], 20)
    assert honest.r2.median() < 0 < leaky.r2.median()


def test_idle_units_do_not_change_a_networks_training():
    rng = np.random.default_rng(0)
    X, y, start = rng.random((20, 3)), rng.random(20), network.glorot(3, 2, rng)
    small, wide = (
        backprop.train(w[None], X, y, None, 50, 0.02, "sigmoid")[-1, 0]
        for w in (start, screening._widened(start, 3, 5))
    )
    np.testing.assert_allclose(wide, screening._widened(small, 3, 5), atol=1e-5)


def test_the_size_rule_by_hand():
    errors = {1: [0.5, 0.7], 2: [0.25, 0.31], 3: [0.1, 0.3]}  # the best is 0.2, give or take 0.1
    assert ch.choose_size(pd.DataFrame(errors).melt(var_name="hidden", value_name="mse")) == 2
