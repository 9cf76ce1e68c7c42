"""The cells of notebooks 02 to 04: what their figures draw, and that a student's change shows."""

import io
import re

import ee
import nbformat
import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401  (adds .rio)
import xarray as xr
from documented import LAND
from loopback import Server, sign_in
from matplotlib.figure import Figure
from notebook_code import definitions, notebook_path
from numpy.testing import assert_allclose
from served import demo_granules

import chla_helpers as ch

POINT = pd.DataFrame({"longitude": [9.25], "latitude": [47.15]})


@pytest.fixture(scope="module")
def imagery():
    return definitions(2)


@pytest.fixture(scope="module")
def matching():
    return definitions(3)


def raster(**layers):
    """Two rows of three pixels, from 9.0 to 9.3°E and from 47.2 down to 47.0°N."""
    variables = {name: (("y", "x"), np.full((2, 3), v, float)) for name, v in layers.items()}
    centres = {"y": [47.15, 47.05], "x": [9.05, 9.15, 9.25]}
    return xr.Dataset(variables, centres, {"date": "2021-06-17"}).rio.write_crs("EPSG:4326")


def pixels(image):
    return np.ma.filled(image.get_array(), np.nan)


def test_before_and_after_keeps_the_order_of_scenes_and_colours(imagery):
    red, blue = raster(B4=0.15, B3=0, B2=0), raster(B4=0, B3=0, B2=0.15)
    left, right, spectra = imagery.before_and_after(red, blue, np.ones((2, 3), bool)).axes
    assert_allclose(pixels(left.images[0])[0, 0], [0.82, 0, 0, 1], atol=0.01)
    assert_allclose(pixels(right.images[0])[0, 0], [0, 0, 0.82, 1], atol=0.01)
    assert left.get_title() == "Before glint correction, 2021-06-17"
    assert_allclose(spectra.lines[1].get_xydata(), [[490, 0.15], [560, 0], [665, 0]])


def test_the_masks_show_the_water_index_and_the_share_kept(imagery):
    scene = raster(B4=0.02, B3=0.03, B2=0.02, B11=[0.01, 0.01, 0.09])
    found = imagery.water_index(scene), imagery.find_water(scene, 0)
    index, mask, _ = imagery.index_and_mask(scene, *found).axes
    assert_allclose(pixels(index.images[0])[0], [0.5, 0.5, -0.5])
    red, _, blue, _ = index.images[0].to_rgba(0.5)
    assert blue > red and "67%" in mask.get_title()
    (kept,) = imagery.kept_pixels(scene, np.array([[0, 0, LAND]] * 2), POINT).axes
    assert kept.get_title() == "Kept as water: 67% of the pixels"
    assert list(pixels(kept.images[1])[0, :, 3]) == [0, 0, 1]
    assert_allclose(kept.collections[0].get_offsets(), [[9.25, 47.15]])


def test_the_window_figure_leaves_out_a_kind_without_matches(matching):
    counts = pd.DataFrame({"by time": [2, 5], "by date": [0, 0]}, index=[1, 24])
    gaps, curve = matching.window_figure([0.1, -1], [4], counts, 3).axes
    assert [sum(bars.datavalues) for bars in gaps.containers] == [2, 1]
    by_time, chosen = curve.lines
    assert by_time.get_xydata().tolist() == [[1, 2], [24, 5]]
    assert list(chosen.get_xdata()) == [3, 3]


def test_spectra_run_along_wavelength_and_brighten_with_the_value(matching):
    matchups = pd.DataFrame({"B4": [0.01, 0.03], "B3": [0.02, 0.04], "B11": 0, "value": [1, 50]})
    (lines,) = matching.spectra(matchups, "Chl-a (µg/L)").axes[0].collections
    spectra = [segment.tolist() for segment in lines.get_segments()]
    dark, light = np.argsort(lines.to_rgba(lines.get_array()).sum(axis=1))
    assert spectra[dark] == [[560, 0.02], [665, 0.01]]
    assert spectra[light] == [[560, 0.04], [665, 0.03]]


def step_through(number, study, monkeypatch, capsys, old="", new=""):
    """Run a notebook with one edit. Gives its checks' answers, and its figures' pixels by name."""
    cells = nbformat.read(notebook_path(number), 4).cells[2:]
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    assert not old or code.count(old) == 1
    figures = {}

    def show(_outputs, result, name, caption="", dpi=0):
        if isinstance(result, Figure):
            result.savefig(picture := io.BytesIO(), format="rgba", dpi=40)
            figures[name] = picture.getvalue()

    monkeypatch.setattr(ch, "load_study", lambda *_: study)
    monkeypatch.setattr(type(study.out), "show", show)
    exec(code.replace(old, new), {})
    return re.findall(r"Same as the package: (\w+)", capsys.readouterr().out), figures


@pytest.mark.parametrize(
    ("number", "edits"),
    [
        (2, [
            ("share * reflectance[swir]", 'reflectance["B12"]', "02_glint", 0),
            ("MNDWI_THRESHOLD = None", "MNDWI_THRESHOLD = 0.5", "02_masks", None),
        ]),
        (3, [
            ("gap_hours.abs() <= hours", "gap_hours.between(-hours, 0)", "03_window", 0),
            ("WINDOW_HOURS = None", "WINDOW_HOURS = 6", "03_fates", None),
            ("half = width // 2", "half, column = width // 2, column + 5", "03_pixel", 1),
            ("PIXELS = None", "PIXELS = 3", "03_pixel", None),
        ]),
        (4, [
            ("step = 0.01 * s", "step = 0.5 * s", "04_mechanisms", 0),
            ('ACTIVATION = "tanh"', 'ACTIVATION = "relu"', "04_training", 0),
        ]),
    ],
)  # fmt: skip
@pytest.mark.long
def test_a_change_reaches_a_figure_and_only_a_changed_step_fails_its_check(
    demo, monkeypatch, capsys, number, edits
):
    demo = demo.with_settings(training={"epochs": 8, "pop_size": 10, "steps": 10})
    answers, usual = step_through(number, demo, monkeypatch, capsys)
    assert set(answers) == {"True"}
    for old, new, figure, failing in edits:
        answers, figures = step_through(number, demo, monkeypatch, capsys, old, new)
        assert figures[figure] != usual[figure], new
        assert set(answers) == {"True"} if failing is None else answers[failing] == "False", new


@pytest.mark.parametrize(
    ("old", "new", "answer"),
    [
        ("MNDWI_THRESHOLD = None", "MNDWI_THRESHOLD = 0.5", "True"),
        (".multiply(share)", ".multiply(0.4)", "False"),
        ("mndwi.gt(threshold)", "mndwi.gt(0.5)", "False"),
    ],
)
def test_the_earth_engine_check_can_fail(demo, monkeypatch, capsys, old, new, answer):
    remote = demo.with_settings(imagery={"source": "earth-engine"})
    monkeypatch.setattr(ch, "clearest_day", lambda _: "2023-02-08")
    with Server(demo_granules(demo)) as server:
        sign_in(server.url)
        answers, _ = step_through(2, remote, monkeypatch, capsys, old, new)
    ee.Reset()
    assert answers == [answer, "True", "True"]


def test_the_storms_check_holds_when_thinned_pixels_are_means(demo, monkeypatch, capsys):
    monkeypatch.setattr("chla_helpers.imagery.source.PREVIEW_PIXELS", 30)
    storm = {"areas": ["West"], "dates": demo.settings.storm.dates[:2]}
    remote = demo.with_settings(
        imagery={"source": "earth-engine"},
        storm=storm,
        frozen={"model": "global"},
        area=list(demo.imagery.outline.bounds),
    )
    with Server(demo_granules(demo)) as server:
        sign_in(server.url)
        answers, _ = step_through(7, remote, monkeypatch, capsys)
    ee.Reset()
    assert answers == ["True"]
