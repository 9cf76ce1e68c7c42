"""Maps fit to publish, and the parts to draw your own from."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
import rasterio.plot
import rasterio.warp
import shapely
import xarray as xr
from matplotlib import patheffects, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.colors import CenteredNorm, Colormap, LogNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from numpy.typing import ArrayLike
from scipy import ndimage

from ..core.errors import ChlaError, listed
from ..imagery.grids import Grid
from ..models.fitted_network import chance_of
from ..spectra import flags as flag
from ..spectra.bands import sensor_of
from ..spectra.flags import CLOUD, SCUM, is_open, is_water
from ..spectra.parameters import default_threshold
from .style import (
    RED,
    Limits,
    colours_for,
    label_of,
    limits_of,
    log_colorbar,
    log_norm,
    panels,
    styled,
)

# Land is grey, since any brown would be a value on the scale of turbidity.
FILLS = {
    flag.LAND: "#b4b4b4",
    flag.CLOUD: "#e4e8f4",
    flag.NO_DATA: "#ffffff",
    flag.SCUM: "#d7191c",
    flag.UNSEEN: "#c9a87c",
}
DOUBTS = {
    flag.EDGE: "near land or cloud",
    flag.GLINT: "glint",
    flag.BOTTOM: "bottom or mud",
    flag.UNFAMILIAR: "unfamiliar",
    flag.CLAMPED: "a clamped band",
    flag.NOT_POSITIVE: "zero or less",
    flag.EXCLUDED: "excluded",
    flag.SOME_SCUM: "scum at times",
}
VISIBLE = 0.001  # of a picture: a legend leaves out what covers less
KM_PER_DEGREE = 111.2
MOST_DEGREES_WITH_SCALE = 15  # of latitude

BRIGHT = 0.2  # reflectance shown as white: it keeps water's colours apart, and glint in view
CONTOUR = "#ff5fd7"  # on neither scale, and no flag's colour


def draw(ax: Axes, scene: xr.Dataset, picture: ArrayLike, **options: Any) -> AxesImage:
    grid = Grid.of(scene)
    extent = rasterio.plot.plotting_extent(np.empty(grid.shape), grid.transform)
    if ax.get_aspect() != "auto":  # `frame` has set it
        options["aspect"] = ax.get_aspect()
    return ax.imshow(picture, extent=extent, interpolation="nearest", **options)


def flag_picture(flags: np.ndarray) -> np.ndarray:
    """Land, cloud, scum and gaps filled in. Doubtful water keeps its colour, under white dots."""
    picture = np.zeros((*flags.shape, 4), np.float32)
    rows, columns = np.indices(flags.shape) // max(1, max(flags.shape) // 300)
    picture[(flags != 0) & (rows % 3 == 0) & ((rows + columns) % 6 == 0)] = to_rgba("white", 0.9)
    for code, colour in FILLS.items():
        picture[flags == code] = to_rgba(colour)
    return picture


def flag_legend(all_flags: list[np.ndarray]) -> list[Patch]:
    def shows(test: Callable[[np.ndarray], np.ndarray]) -> bool:
        return any(test(flags.astype(int)).mean() > VISIBLE for flags in all_flags)

    legend = [
        Patch(facecolor=colour, edgecolor="#999999", label=flag.FLAGS[code].capitalize())
        for code, colour in FILLS.items()
        if shows(partial(np.equal, code))
    ]
    if why := [words for bit, words in DOUBTS.items() if shows(partial(flag.has, bit=bit))]:
        dots = {"facecolor": "#777777", "edgecolor": "white", "hatch": "...."}
        legend.append(Patch(label=textwrap.fill(f"Doubtful: {listed(why, 'or')}", 40), **dots))  # type: ignore[arg-type]
    return legend


def frame(ax: Axes, scene: xr.Dataset, latitudes: bool = True) -> None:
    """Ticks in degrees, and a scale bar."""
    grid = Grid.of(scene)
    left, bottom, right, top = grid.bounds
    (west, east, _), (south, _, north) = rasterio.warp.transform(
        grid.crs, "EPSG:4326", [left, right, left], [bottom, bottom, top]
    )
    _degree_ticks(ax.xaxis, (west, east), (left, right), positive="E", negative="W")
    _degree_ticks(ax.yaxis, (south, north), (bottom, top), positive="N", negative="S")
    ax.tick_params(labelleft=latitudes)
    narrowing = np.cos(np.radians((south + north) / 2))
    width_km = (east - west) * KM_PER_DEGREE * narrowing
    if north - south < MOST_DEGREES_WITH_SCALE:  # no one scale holds for a whole continent
        _scale_bar(ax, right - left, width_km)
    ax.spines[:].set_visible(True)
    ax.set(xlim=(left, right), ylim=(bottom, top))
    if rasterio.CRS.from_user_input(grid.crs).is_geographic:
        ax.set_aspect(1 / narrowing)


def _degree_ticks(
    axis: Axis, degrees: Sequence[float], places: Sequence[float], positive: str, negative: str
) -> None:
    """Round degrees, along an axis whose ends lie at `degrees` and are drawn at `places`."""
    low, high = degrees
    ticks = [tick for tick in ticker.MaxNLocator(3).tick_values(low, high) if low <= tick <= high]
    labels = [f"{abs(tick):.7g}°{negative if tick < 0 else positive}" for tick in ticks]
    axis.set_ticks(np.interp(ticks, degrees, places), labels, size=7)


def _scale_bar(ax: Axes, width: float, width_km: float) -> None:
    km = ticker.MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(0, width_km * 0.6)[1]
    looks = {"pad": 0.25, "size_vertical": width / 150, "fontproperties": {"size": 7}}
    bar = AnchoredSizeBar(ax.transData, km / width_km * width, f"{km:g} km", "lower left", **looks)
    bar.patch.set(alpha=0.7, linewidth=0)
    ax.add_artist(bar)


def mark(ax: Axes, scene: xr.Dataset, points: pd.DataFrame, **style: Any) -> PathCollection:
    x, y = rasterio.warp.transform(
        "EPSG:4326", Grid.of(scene).crs, list(points.longitude), list(points.latitude)
    )
    style.setdefault("edgecolor", "white")
    return ax.scatter(x, y, zorder=3, **style)


def outline(ax: Axes, scene: xr.Dataset, areas: Mapping[str, shapely.Geometry]) -> None:
    """Draw each area's edge, with its name."""
    halo = [patheffects.withStroke(linewidth=2.2, foreground="white")]
    grid = Grid.of(scene)
    for name, area in areas.items():
        shape = grid.project(area)
        for ring in shapely.get_parts(shape.boundary):
            ax.plot(*ring.xy, color="black", linewidth=0.7, path_effects=halo)
        west, _, east, north = shapely.clip_by_rect(shape, *grid.bounds).bounds
        top = (west + east) / 2, north
        looks: dict = {"ha": "center", "va": "top", "size": 8, "path_effects": halo}
        ax.annotate(name, top, (0, -3), textcoords="offset points", annotation_clip=False, **looks)


def shape_ratio(scene: xr.Dataset) -> float:
    return float(np.clip(scene.sizes["y"] / scene.sizes["x"], 0.45, 1.5))


def draw_flags(ax: Axes, scene: xr.Dataset, flags: np.ndarray) -> None:
    """Over a picture, with their key under the figure."""
    draw(ax, scene, flag_picture(flags))
    ax.figure.legend(handles=flag_legend([flags]), loc="outside lower center", ncols=3)


def true_colour(scene: xr.Dataset) -> np.ndarray:
    sensor = sensor_of(scene)
    bands = [
        scene[b] if b in scene else scene[sensor.green]
        for b in (sensor.red, sensor.green, sensor.blue)
    ]
    colours = np.clip(np.dstack(bands) / BRIGHT, 0, 1) ** 0.7
    return np.dstack([np.nan_to_num(colours), np.isfinite(colours).all(axis=2)])


@styled()
def map_grid(
    maps: Mapping[str, xr.Dataset | str],
    columns: int = 4,
    samples: Mapping[str, pd.DataFrame] | None = None,
    sightings: Mapping[str, pd.DataFrame] | None = None,
    *,
    areas: Mapping[str, shapely.Geometry] | None = None,
    cmap: str | Colormap | None = None,
    limits: Limits = None,
    letters: bool = False,
    threshold: float | None = None,
    chance: bool = False,
    verdict: bool = False,
    width: float | None = None,
) -> Figure:
    """Maps side by side, on one log scale.

    Parameters
    ----------
    maps : mapping of str to xarray.Dataset or str
        Maps from `open_map`, or scenes to show in true colour, by title.
        Text in a map's place says why it is absent.
    columns : int
        The most maps in a row.
    samples : mapping of str to pandas.DataFrame, optional
        By title, the `longitude`, `latitude` and `value` of dots to colour on the same scale.
    sightings : mapping of str to pandas.DataFrame, optional
        By title, the `longitude` and `latitude` of blooms to mark with stars.
    areas : mapping of str to shapely.Geometry, optional
        Outlines to draw and name.
    cmap : str or Colormap, optional
        By default the parameter's own colours.
    limits : (float, float) or "stretch", optional
        The ends of the scale. Chl-a's are 1 and 300 µg/L. "stretch", the default for other
        parameters, covers the 2nd to the 99.5th percentile of open water, and every sample.
    letters : bool
        Whether the titles start with (a), (b) and so on.
    threshold : float, optional
        Is marked on the scale, and drawn where the open water crosses it, smoothed over a hundredth
        of the map's side.
    chance : bool
        Draws, in place of the estimate, the chance that a sample would reach `threshold`.
    verdict : bool
        Whether the model's verdict stands in the picture. Otherwise `out.show` puts it in the
        caption.
    width : float, optional
        Of each map, in inches.

    Returns
    -------
    matplotlib.figure.Figure
        Its resolution is set when it is saved, and its detail by `open_map`'s `longest_side`.
    """
    real = [m for m in maps.values() if not isinstance(m, str) and "estimate" in m]
    taken = {title: rows for title, rows in (samples or {}).items() if len(rows)}
    figure, axes = _framed_panels(maps, columns, width, letters, areas or {})
    norm, tags = shared_scale(real, taken, limits), real[0].attrs if real else {}
    scale: dict = {"norm": norm, "cmap": colours_for(tags.get("parameter", ""), cmap)}
    if chance and not (threshold and all("low" in layers for layers in real)):
        raise ChlaError("A map of chances needs a threshold, and a model with intervals.")
    markers: dict[str, Artist] = {}
    for ax, (title, layers) in zip(axes, maps.items(), strict=False):
        if isinstance(layers, str):
            continue
        if "estimate" not in layers:
            draw(ax, layers, true_colour(layers))
            continue
        if chance and threshold:
            percent = 100 * chance_of(threshold, layers.estimate, layers.low, layers.high)
            picture = draw(ax, layers, percent, clim=(0, 100), cmap=colours_for("", cmap or "RdPu"))
        else:
            picture = draw(ax, layers, layers.estimate.clip(norm.vmin), **scale)
            if threshold and _contour(ax, layers, threshold):
                label = f"{threshold:g} {layers.unit} contour"
                markers["threshold"] = Line2D([], [], color=CONTOUR, linewidth=1, label=label)
        draw(ax, layers, flag_picture(layers["flags"].values))
        if title in taken:
            dots = {"c": taken[title].value, "s": 45, "label": "Field sample"}
            markers["samples"] = mark(ax, layers, taken[title], **dots, **scale)
        if sightings and len(seen := sightings.get(title, pd.DataFrame())):
            star = {"marker": "*", "color": RED, "s": 200, "label": "Bloom sighting"}
            markers["sightings"] = mark(ax, layers, seen, **star)
    if real:
        rows, columns = axes[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
        bar: dict = {"shrink": min(1, 1.6 / rows), "aspect": 25, "pad": 0.03 / columns}
        if chance:
            label = f"Chance of {threshold:g} {tags['unit']} or more (%)"
            figure.colorbar(picture, ax=axes, label=label, **bar)
        else:
            key = log_colorbar(figure, picture, axes, label_in(real[0]), extend="both", **bar).ax
            if mark_at := threshold or default_threshold(tags["parameter"], tags["unit"]):
                key.axhline(mark_at, color=CONTOUR, linewidth=2)
        _add_legend(figure, real, [*markers.values()], verdict)
    return figure


def _framed_panels(
    maps: Mapping[str, xr.Dataset | str],
    columns: int,
    width: float | None,
    letters: bool,
    areas: Mapping[str, shapely.Geometry],
) -> tuple[Figure, list[Axes]]:
    """Each with its title, and its degrees and areas or the text that stands in a map's place."""
    columns = min(columns, len(maps))
    rows, width = (
        math.ceil(len(maps) / columns),
        width or {1: 6.5, 2: 4.6}.get(columns, 11.5 / columns),
    )
    ratio = max((shape_ratio(m) for m in maps.values() if not isinstance(m, str)), default=0.7)
    height = (width - 0.4) * ratio + 0.45 + 0.9 / rows  # the last term is the legend's room
    # "compressed" fits the colour bar to the maps, but would crowd rows of unlike shapes.
    layout = "compressed" if rows == 1 else "constrained"
    figure, axes = panels(rows, columns, width + 0.9 / columns, height, len(maps), layout=layout)
    for number, (ax, (title, layers)) in enumerate(zip(axes, maps.items(), strict=True)):
        letter = ascii_lowercase[number % 26] * (number // 26 + 1)
        ax.set_title(f"({letter}) {title}" if letters else title, size=9)
        if isinstance(layers, str):
            ax.text(0.5, 0.5, layers.capitalize(), ha="center", size=8)
            ax.set(frame_on=False, xticks=[], yticks=[], box_aspect=ratio)
        else:
            outline(ax, layers, areas)
            frame(ax, layers, latitudes=number % columns == 0)
    return figure, axes


def label_in(layers: xr.Dataset) -> str:
    return f"{layers.parameter} ({layers.unit})"


def shared_scale(
    maps: list[xr.Dataset], samples: Mapping[str, pd.DataFrame], limits: Limits
) -> LogNorm:
    """Stretched, it spans every sample, and nearly all the water: the open, if that is most."""
    label = label_in(maps[0]) if maps else ""
    usable = [m.estimate.values[is_open(m["flags"].values)] for m in maps]
    if 2 * sum(map(len, usable)) < sum(m.estimate.count() for m in maps):
        usable = [m.estimate.values.ravel() for m in maps]
    mapped = log_norm(np.concatenate([[], *usable]), (2, 99.5))
    measured = [taken.value for taken in samples.values()]
    return log_norm(np.concatenate([limits_of(mapped), *measured]), limits=limits, label=label)


def _contour(ax: Axes, layers: xr.Dataset, threshold: float) -> bool:
    """Draw where the open water crosses the threshold, and say whether it does."""
    flags = layers["flags"].values
    water = is_open(flags)
    # Noise near the threshold would ring single pixels and hide the map, so neighbours vote.
    votes = np.where(layers.estimate >= threshold, 1.0, -1.0) * water
    majority = np.where(water, ndimage.gaussian_filter(votes, max(flags.shape) / 100), np.nan)
    crosses = min((majority > 0).mean(), (majority < 0).mean()) > VISIBLE and min(flags.shape) > 1
    if crosses:
        ax.contour(layers.x, layers.y, majority, [0], colors=CONTOUR, linewidths=1)
    return bool(crosses)


def _add_legend(
    figure: Figure, maps: list[xr.Dataset], markers: list[Artist], with_verdict: bool = False
) -> None:
    """The key to the flags and markers, under the model's verdict."""
    width = figure.get_figwidth()
    # One doubtful map among several must not pass under the others' verdict.
    doubtful = [m for m in maps if "unlike_training" in m.attrs]
    verdict = (doubtful or maps)[0].attrs["verdict"]
    if doubtful and len(maps) > 1:
        dates = listed(sorted({m.attrs["date"][:10] for m in doubtful}))
        verdict = f"On {len(doubtful)} of these maps ({dates}): {verdict}"
    simulated = any("SIMULATED" in m.attrs for m in maps)
    label_of(figure).update(simulated=simulated, verdict="" if with_verdict else verdict)
    figure.legend(
        handles=flag_legend([m["flags"].values for m in maps]) + markers,
        title=textwrap.fill(verdict, int(15 * width)) if with_verdict else None,
        loc="outside lower center",
        ncols=int(width // 2),
        fontsize=8,
        title_fontsize=8,
    )


@styled()
def change_map(
    before: xr.Dataset,
    after: xr.Dataset,
    title: str,
    *,
    cmap: str | Colormap | None = None,
    limit: float | None = None,
    verdict: bool = False,
) -> Figure:
    """The ratio of a later map to an earlier one, where both have an estimate.

    Parameters
    ----------
    before, after : xarray.Dataset
        Maps from `open_map`, on one grid.
    title : str
        Shown above the map.
    cmap : str or Colormap, optional
        A diverging one. By default green is a rise and purple a fall.
    limit : float, optional
        The factor at both ends of the scale: 4 runs from ÷4 to ×4. By default it covers 99%
        of the pixels.
    verdict : bool
        Whether the model's verdict stands in the picture, and not in the caption.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if limit is not None and not limit > 1:
        raise ChlaError(f"A change map's limit is a factor above 1, such as 4, not {limit!r}.")
    figure, (ax,) = panels(1, 1, 7, 5.4 * shape_ratio(before) + 0.9, layout="compressed")
    flags_before, flags_after = before["flags"].values, after["flags"].values
    both = (
        (before.estimate > 0)
        & (after.estimate > 0)
        & is_water(flags_before)
        & is_water(flags_after)
    )
    doublings = np.log2((after.estimate / before.estimate).where(both))
    usual = math.ceil(abs(doublings).quantile(0.99).fillna(1).clip(1))
    reach = math.log2(limit) if limit else usual
    colours = colours_for("", cmap or "PRGn")
    picture = draw(ax, before, doublings, cmap=colours, norm=CenteredNorm(0, reach))
    flags = np.where(flags_after == 0, flags_before, flags_after)
    flags = np.where((flags_before == CLOUD) & (flags_after != SCUM), CLOUD, flags)
    draw(ax, before, flag_picture(flags))
    frame(ax, before)
    ax.set_title(title)
    bar = figure.colorbar(picture, label=f"Change in {before.parameter}", extend="both")
    steps = np.linspace(-reach, reach, 5 if reach % 2 == 0 else 3).tolist()
    bar.set_ticks(steps, labels=[_as_factor(step) for step in steps])
    judged = after if "unlike_training" in after.attrs else before
    _add_legend(figure, [judged.assign(flags=(("y", "x"), flags))], [], verdict)
    return figure


def _as_factor(doublings: float) -> str:
    return f"{'×' if doublings > 0 else '÷'}{2 ** abs(doublings):.3g}" if doublings else "none"
