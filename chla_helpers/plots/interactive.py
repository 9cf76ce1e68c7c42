"""Maps to pan and zoom, through geemap."""

import base64
import html
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence

import geemap
import ipyleaflet
import ipywidgets
import matplotlib.image
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from matplotlib.colors import LinearSegmentedColormap, to_hex
from numpy.typing import ArrayLike

from ..core.errors import rounded
from ..imagery.earth_engine.archive import EarthEngineImagery
from ..imagery.source import PREVIEW_PIXELS, Day, Imagery, Recipe, Scenes
from ..maps.mapping import Mapper
from ..spectra.bands import Band
from ..spectra.flags import CLOUD, FLAGS, LAND, NO_DATA, SCUM
from .maps import FILLS
from .style import colours_for, limits_of, log_norm

WEB_MERCATOR = "EPSG:3857"
SHADES = 7  # with the three colours past the scale, that fills geemap's legend
CLOSEST_FIRST_ZOOM = 16
_OFF_SCALE = {
    "Doubtful estimate": "#e0219a",
    FLAGS[SCUM].capitalize(): FILLS[SCUM],
    "Cloud": FILLS[CLOUD],
}


def _street_map(centre: Sequence[float], zoom: int) -> geemap.Map:
    with warnings.catch_warnings():  # geemap would switch off every later warning
        view = _KeylessMap(
            center=centre,
            zoom=zoom,
            basemap=ipyleaflet.basemaps.OpenStreetMap.Mapnik,
            ee_initialize=False,  # or geemap would start a sign-in of its own
            lite_mode=True,
        )
    view.add(ipyleaflet.ScaleControl(position="bottomleft", imperial=False))
    view.add(ipyleaflet.AttributionControl(position="bottomright"))
    return view


def drawing_map(on_drawn: Callable[[shapely.Geometry], str]) -> geemap.Map:
    """A map to draw a shape on. It shows what `on_drawn` says of the shape."""
    view, note = _street_map((25, 0), 2), ipywidgets.Label("Draw around your water.")
    shown = {"shapeOptions": {"color": "#0072b2"}}
    pen = ipyleaflet.DrawControl(
        polygon=shown, rectangle=shown, polyline={}, circlemarker={}, edit=False
    )

    def drawn(_pen: object, action: str, geo_json: dict) -> None:
        if action == "created":
            shape = shapely.geometry.shape(geo_json["geometry"])
            turns = round(shape.centroid.x / 360)  # the map repeats the world to each side
            note.value = on_drawn(shapely.affinity.translate(shape, -360 * turns))

    pen.on_draw(drawn)
    # It lies on top, in case the street map's server refuses a notebook's frame.
    view.add(ipyleaflet.basemap_to_tiles(ipyleaflet.basemaps.Esri.WorldImagery))
    view.add(ipyleaflet.LayersControl(position="topright"))
    view.add(pen)
    view.add(ipyleaflet.WidgetControl(widget=note, position="topright"))
    return view


def layer_map(
    imagery: Imagery,
    layers: Sequence[ipyleaflet.Layer],
    note: str,
    outline: shapely.Geometry | None = None,
) -> geemap.Map:
    """A map of an outline (by default the study's) that opens on the first of your layers.

    Unlike a plain `geemap.Map()`, it starts no sign-in and takes no key from your secrets.
    """
    grid = imagery.grid(outline)
    left, bottom, right, top = grid.bounds_in(WEB_MERCATOR)
    # At zoom 0 the equator takes 256 pixels, so this gives the area 256 to 512.
    zoom = int(math.log2(2 * 40_075_000 / max(right - left, top - bottom)))
    view = _street_map(grid.centre[::-1], min(zoom, CLOSEST_FIRST_ZOOM))
    for layer in layers:
        layer.visible = layer is layers[0]
        view.add(layer)
    view.add("layer_manager", position="topright")
    note = f"Simulated data. {note}" if imagery.study.simulated else note
    view.add_text(html.escape(note), fontsize=11, position="bottomleft")
    return view


def picture_layer(scene: xr.Dataset, picture: np.ndarray, name: str) -> ipyleaflet.ImageOverlay:
    """A scene's picture (rows × columns × RGBA, from 0 to 1) as a layer for `layer_map`."""
    flat = scene.assign(picture=(("band", "y", "x"), np.moveaxis(1.0 * picture, 2, 0))).picture
    # Onto fine pixels, so that reprojecting barely moves a coast.
    projected = flat.rio.reproject(
        WEB_MERCATOR, shape=(PREVIEW_PIXELS, PREVIEW_PIXELS), nodata=np.nan
    )
    west, south, east, north = projected.rio.transform_bounds("EPSG:4326")
    matplotlib.image.imsave(
        png := io.BytesIO(), np.dstack(projected.fillna(0).values), format="png"
    )
    url = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return ipyleaflet.ImageOverlay(url=url, bounds=((south, west), (north, east)), name=name)


def dates_map(
    mapper: Mapper, days: Sequence[Day], outline: shapely.Geometry | None, measured: ArrayLike
) -> geemap.Map:
    """Estimates as a layer for each date, on Chl-a's scale or one that spans `measured`."""
    imagery, label = mapper.imagery, mapper.imagery.study.label
    lowest, highest = limits_of(log_norm(measured, (1, 99.5), label=label))
    values = map(rounded, np.geomspace(lowest, highest, SHADES))
    ramp = map(to_hex, colours_for(label)(np.linspace(0, 1, SHADES)))
    # Doubtful water, scum and cloud take colours past the scale: left blank, a bloom's core would
    # vanish, or another date would show through.
    legend = dict(zip(values, ramp, strict=True)) | _OFF_SCALE

    def layer(day: Day) -> ipyleaflet.Layer:
        recipe = mapper.recipe(day)

        def shade(scenes: Scenes) -> dict[str, Band]:
            layers = recipe(scenes)
            estimate = np.minimum(np.maximum(layers["estimate"], lowest), highest)
            on_scale = np.log10(estimate / lowest) * (SHADES - 1) / math.log10(highest / lowest)
            flags = layers["flags"]
            off_scale = SHADES + 1.0 * (flags == SCUM) + 2.0 * (flags == CLOUD)
            shades = np.where(flags == 0, on_scale, off_scale)
            return {"shade": np.where((flags != LAND) & (flags != NO_DATA), shades, np.nan)}

        return _layer(imagery, shade, f"{pd.Timestamp(day):%Y-%m-%d}", outline, [*legend.values()])

    view = layer_map(
        imagery, list(map(layer, days)), "The verdict is under the printed maps.", outline
    )
    view.add_legend(label, legend, position="topleft")
    return view


def _layer(
    imagery: Imagery,
    recipe: Recipe,
    name: str,
    outline: shapely.Geometry | None,
    palette: list[str],
) -> ipyleaflet.Layer:
    """The recipe gives `shade`, which counts the palette's colours from 0."""
    if isinstance(imagery, EarthEngineImagery):  # Earth Engine draws tiles at every zoom
        looks = {"min": 0, "max": len(palette) - 1, "palette": palette}
        image = imagery.image(recipe)
        return imagery.throttle.send(lambda: geemap.ee_tile_layer(image, looks, name))
    preview = imagery.preview(recipe, outline)
    colours = LinearSegmentedColormap.from_list(name, palette, 1024)
    return picture_layer(preview, colours(preview.shade.values / (len(palette) - 1)), name)


class _KeylessMap(geemap.Map):
    """geemap would look for a Google Maps key among the user's secrets, and put it in the map."""

    def _get_available_basemaps(self) -> dict[str, Mapping[str, object]]:
        streets = ipyleaflet.basemaps.OpenStreetMap.Mapnik
        return {streets.name: streets}
