"""The interactive maps, read as a browser would place them, from both sources of imagery."""

import base64
import io
import warnings
from functools import cache
from urllib.request import ProxyHandler, build_opener

import ee
import geemap
import ipyleaflet
import ipywidgets
import numpy as np
import PIL.Image
import pytest
from bs4 import BeautifulSoup
from documented import CLOUD, EDGE
from loopback import sign_in
from loopback.catalog import move
from loopback.tiles import TileServer
from matplotlib.colors import to_rgb
from notebook_code import definitions
from served import demo_granules

import chla_helpers as ch
from chla_helpers.demo import bay

FIRST_DAY, SECOND_DAY = "2022-09-10", "2022-10-10"
MEASURED = np.geomspace(0.5, 150)
TILE_ZOOM = 12  # few tiles cover the bay, yet their pixels are finer than its own


@pytest.fixture(scope="module", params=["local", "earth-engine"])
def study(request, demo, tmp_path_factory):
    if request.param == "local":
        yield demo
        return
    remote = demo.with_settings(imagery={"source": "earth-engine", "pixel_size": 40})
    remote.cache = type(demo.cache)(tmp_path_factory.mktemp("cache"))
    with TileServer(demo_granules(demo)) as server:
        sign_in(server.url)
        yield remote
    ee.Reset()
    fetch_picture.cache_clear()


@pytest.fixture(scope="module")
def scene_view(study):
    """The map of notebook 02."""
    cells, scene = definitions(2), study.imagery.scene(FIRST_DAY)
    bands = ch.bands_in(scene)
    if study.settings.imagery.source == "earth-engine":
        outline, timezone = study.imagery.outline, study.settings.timezone
        image = cells.sentinel2_image(outline, FIRST_DAY, timezone, bands)
        corrected = cells.remove_glint_ee(image, 0.5)
        layers = cells.server_layers(image, corrected, cells.find_water_ee(corrected, 0))
    else:
        corrected = cells.remove_glint(scene[bands], 0.5)
        layers = cells.local_layers(scene, corrected, cells.find_water(corrected, 0))
    return ch.plots.layer_map(study.imagery, layers, FIRST_DAY)


@pytest.fixture(scope="module")
def dates_view(study, model):
    days = [FIRST_DAY, SECOND_DAY]
    return ch.plots.dates_map(study.mapper(model), days, None, MEASURED)


def world_pixels(longitude, latitude, zoom):
    """Where Leaflet puts a place: pixels east and south of the world's top left corner."""
    east = (np.asarray(longitude) + 180) / 360
    south = (1 - np.arcsinh(np.tan(np.radians(latitude))) / np.pi) / 2
    return np.array([east, south]) * 256 * 2**zoom


@cache
def fetch_picture(url):
    if url.startswith("data:"):
        png = base64.b64decode(url.partition(",")[2])
    else:
        with build_opener(ProxyHandler({})).open(url) as reply:
            png = reply.read()
    return np.asarray(PIL.Image.open(io.BytesIO(png))) / 255


def colours_at(layer, longitude, latitude):
    """The red, green, blue and opacity that a layer draws at each place."""
    places = world_pixels(longitude, latitude, TILE_ZOOM).T
    if isinstance(layer, ipyleaflet.TileLayer):
        tiles, pixels = np.divmod(places.astype(int), 256)
        colours = [
            fetch_picture(layer.url.format(z=TILE_ZOOM, x=x, y=y))[row, column]
            for (x, y), (column, row) in zip(tiles, pixels, strict=True)
        ]
        return np.array(colours)
    (south, west), (north, east) = layer.bounds
    first, last = world_pixels([west, east], [north, south], TILE_ZOOM).T
    picture = fetch_picture(layer.url)
    height, width, _ = picture.shape
    columns, rows = ((places - first) / (last - first) * (width, height)).astype(int).T
    return picture[rows, columns]


def colours_on(layer, scene):
    """What a layer draws at the centre of each of a scene's pixels."""
    x, y = np.meshgrid(scene.x, scene.y)
    longitude, latitude = move(bay.GRID.crs, "EPSG:4326", x.ravel(), y.ravel())
    return colours_at(layer, longitude, latitude).reshape(*x.shape, 4)


def note_of(view):
    widgets = [c.widget for c in view.controls if isinstance(c, ipyleaflet.WidgetControl)]
    markup = "".join(each.value for each in widgets if isinstance(each, ipywidgets.HTML))
    return BeautifulSoup(markup, "html.parser")


def legend_of(view):
    legend = view.legends[0].widget
    return dict(zip(legend.legend_keys, map(to_rgb, legend.legend_colors), strict=True))


def pictures_in(view):
    kinds = (ipyleaflet.TileLayer, ipyleaflet.ImageOverlay)
    return [layer for layer in view.layers if isinstance(layer, kinds) and not layer.base]


def choose(view, name):
    return next(layer for layer in pictures_in(view) if layer.name == name)


def test_the_water_mask_follows_the_coast_to_the_pixel(demo, scene_view):
    scene = demo.imagery.scene(FIRST_DAY)
    mask = choose(scene_view, "Water mask")
    drawn = colours_on(mask, scene)[..., 3] == 1
    np.testing.assert_array_equal(drawn, ch.water_mask(ch.deglint(scene)))
    cloud = ch.preprocess(scene, demo.settings.preprocessing)["flags"] == CLOUD  # it can pass MNDWI
    land = bay.GRID.dataset({"land": bay.land()}, {}).land.sel(x=scene.x, y=scene.y).values
    assert drawn[~land].mean() > 0.7 and not drawn[land & ~cloud].any()


@pytest.mark.parametrize("label, glint", [("True colour", 0), ("Corrected colour", 0.5)])
def test_colours_equal_those_of_the_figures(demo, scene_view, label, glint):
    scene = demo.imagery.scene(FIRST_DAY)
    layer = choose(scene_view, label)
    expected = ch.plots.true_colour(ch.deglint(scene, glint))
    np.testing.assert_allclose(colours_on(layer, scene), expected, atol=0.005)


@pytest.mark.parametrize("day", [FIRST_DAY, SECOND_DAY])
def test_one_date_shows_and_the_legend_reads_back_its_estimates(demo, model, dates_view, day):
    layer = choose(dates_view, day)
    expected = ch.open_map(demo.mapper(model).map(day))
    usable, drawn = expected["flags"].values == 0, colours_on(layer, expected)
    assert [each.visible for each in pictures_in(dates_view)] == [True, False]
    flags = expected["flags"].values
    np.testing.assert_array_equal(drawn[..., 3], ch.is_water(flags) | (flags == CLOUD))
    labels, colours = zip(*list(legend_of(dates_view).items())[:-3], strict=True)
    logs, stops = np.log(expected.estimate.values[usable]), np.log(np.array(labels, float))
    promised = [np.interp(logs, stops, channel) for channel in np.transpose(colours)]
    np.testing.assert_allclose(drawn[usable][:, :3].T, promised, atol=0.015)


def test_a_blooms_doubtful_core_is_marked_rather_than_blank(demo, study, model):
    day = bay.SCUM_DATE
    view = ch.plots.dates_map(study.mapper(model), [day], None, MEASURED)
    expected = ch.open_map(demo.mapper(model).map(day))
    flags = expected["flags"].values
    colour = (*legend_of(view)["Doubtful estimate"], 1)
    (layer,) = pictures_in(view)
    marked = np.isclose(colours_on(layer, expected), colour, atol=0.005).all(axis=2)
    assert marked[flags < EDGE].any()
    inshore = flags >= EDGE  # a tile's pixels are finer, so its edges are narrower
    np.testing.assert_array_equal(marked[~inshore], (ch.is_water(flags) & (flags != 0))[~inshore])


def test_the_legends_say_what_is_shown(scene_view, dates_view, model):
    assert note_of(scene_view).text == f"Simulated data. {FIRST_DAY}"
    assert note_of(dates_view).text == "Simulated data. The verdict is under the printed maps."
    assert dates_view.legends[0].widget.title == "Chl-a (µg/L)"


def test_the_area_fits_the_first_view(study, scene_view, dates_view):
    west, south, east, north = study.imagery.grid().degrees
    for view in (scene_view, dates_view):
        latitude, longitude = view.center
        middle = world_pixels(longitude, latitude, view.zoom)
        corners = world_pixels([west, east], [north, south], view.zoom).T
        (left, top), (right, bottom) = corners - middle + (430, 300)  # in a map of 860 × 600
        assert 256 < right - left <= 512 and top > 0 and bottom < 600
        controls = {type(control) for control in view.controls}
        assert {ipyleaflet.ScaleControl, ipyleaflet.AttributionControl} <= controls


def test_a_note_stays_text(demo):
    note = note_of(ch.plots.layer_map(demo.imagery, [], "<script>1</script>"))
    assert not note.find("script") and "<script>1</script>" in note.text


@pytest.mark.parametrize("measured", [[0, 0, 2, np.nan, 9], [3, 3], []])
def test_awkward_measurements_still_give_a_scale(demo, model, measured):
    view = ch.plots.dates_map(demo.mapper(model), [], None, measured)
    labels = list(map(float, list(legend_of(view))[:-3]))
    assert labels[0] > 0 and (np.diff(labels) > 0).all()


def test_a_map_touches_no_sign_in_secret_or_warning_filter(study, model, monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail("The map asked for a sign-in or a secret.")

    monkeypatch.setattr(ee, "Authenticate", refuse)
    monkeypatch.setattr(ee, "Initialize", refuse)
    monkeypatch.setattr(geemap.coreutils, "ee_initialize", refuse)
    monkeypatch.setattr(geemap.coreutils, "get_env_var", refuse)
    filters = list(warnings.filters)
    view = ch.plots.dates_map(study.mapper(model), [FIRST_DAY], None, MEASURED)
    own = ch.plots.layer_map(study.imagery, pictures_in(view), "Mine")
    assert warnings.filters == filters
    for layer in [view.layers[0], own.layers[0], *pictures_in(view)]:
        assert "?" not in layer.url  # where a key or a token would go
