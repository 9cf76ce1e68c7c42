"""A raster on axes with coordinates, a scale bar and markers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import rasterio.warp
import shapely
import xarray as xr
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from numpy.typing import ArrayLike

from ..imagery.grids import Bounds, Grid
from ..spectra import flags as flag

# Land is grey, since any brown would be a value on the scale of turbidity.
FILLS = {
    flag.LAND: "#a9a9a9",
    flag.CLOUD: "#c3cbe0",
    flag.NO_DATA: "#f2f2f2",
    flag.SCUM: "#ffe100",
    flag.UNSEEN: "#c9a87c",
    flag.EDGE: "#dcd9d0d0",  # its value shows through
}
STRIPES = {
    flag.UNFAMILIAR: "#e0219a",
    flag.NOT_POSITIVE: "#222222",
    64: "#00b7eb",
    flag.BOTTOM: "#9c7a4b",
    flag.GLINT: "#ff7a00",
    flag.EXCLUDED: "#555555",
}
KM_PER_DEGREE = 111.2
MOST_DEGREES_WITH_SCALE = 15  # of latitude


def draw(ax: Axes, scene: xr.Dataset, picture: ArrayLike, **options: Any) -> AxesImage:
    grid = Grid.of(scene)
    left, top = grid.transform * (0, 0)
    right, bottom = grid.transform * (grid.width, grid.height)
    if ax.get_aspect() != "auto":  # `frame` has set it
        options["aspect"] = ax.get_aspect()
    return ax.imshow(picture, extent=(left, right, bottom, top), interpolation="nearest", **options)


def flag_picture(flags: np.ndarray) -> np.ndarray:
    """Land, cloud, gaps and edges filled in, and doubtful water striped; paled unless open."""
    flags = np.nan_to_num(flags, nan=flag.NO_DATA).astype(int)
    picture = np.zeros((*flags.shape, 4), np.float32)
    on_stripe = np.indices(flags.shape).sum(axis=0) // max(1, max(flags.shape) // 300) % 5 == 0
    picture[~flag.is_open(flags)] = to_rgba("white", 0.6)
    for bit, colour in STRIPES.items():
        picture[((flags & bit) > 0) & on_stripe] = to_rgba(colour)
    kinds = flags & ~(flag.UNFAMILIAR | flag.NOT_POSITIVE)
    for bit, colour in FILLS.items():
        picture[kinds == bit] = to_rgba(colour)
    return picture


def flag_legend(all_flags: list[np.ndarray]) -> list[Patch]:
    present = np.bitwise_or.reduce(
        [int(code) for flags in all_flags for code in np.unique(np.nan_to_num(flags))]
    )
    looks = {bit: {"facecolor": colour, "edgecolor": "#999999"} for bit, colour in FILLS.items()}
    for bit, colour in STRIPES.items():
        looks[bit] = {"facecolor": "white", "edgecolor": colour, "hatch": "/////"}
    return [
        Patch(label=flag.FLAGS[bit].capitalize(), **look)  # type: ignore[arg-type]
        for bit, look in looks.items()
        if present & bit
    ]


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
        _scale_bar(ax, grid.bounds, width_km)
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


def _scale_bar(ax: Axes, bounds: Bounds, width_km: float) -> None:
    left, bottom, right, top = bounds
    km = ticker.MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(0, width_km * 0.6)[1]
    size = km / width_km * (right - left)
    bar = AnchoredSizeBar(
        ax.transData,
        size,
        f"{km:g} km",
        "lower left",
        pad=0.25,
        size_vertical=(top - bottom) / 120,
        fontproperties={"size": 7},
    )
    bar.patch.set(alpha=0.7, linewidth=0)
    ax.add_artist(bar)


def mark(ax: Axes, scene: xr.Dataset, points: pd.DataFrame, **style: Any) -> None:
    x, y = rasterio.warp.transform(
        "EPSG:4326", Grid.of(scene).crs, list(points.longitude), list(points.latitude)
    )
    defaults: dict[str, Any] = {"edgecolor": "black", "linewidth": 0.7, "zorder": 3}
    ax.scatter(x, y, **(defaults | style))


def outline(ax: Axes, scene: xr.Dataset, areas: Mapping[str, shapely.Geometry]) -> None:
    """Draw each area's edge, with its name."""
    halo = [patheffects.withStroke(linewidth=2.2, foreground="white")]
    for name, area in areas.items():
        shape = Grid.of(scene).project(area)
        for ring in shapely.get_parts(shape.boundary):
            ax.plot(*ring.xy, color="black", linewidth=0.7, path_effects=halo)
        west, _, east, north = shape.bounds
        place = {"xy": ((west + east) / 2, north), "xytext": (0, -3), "textcoords": "offset points"}
        ax.annotate(name, **place, ha="center", va="top", size=8, path_effects=halo)  # type: ignore[arg-type]


def shape_ratio(scene: xr.Dataset) -> float:
    return float(np.clip(scene.sizes["y"] / scene.sizes["x"], 0.45, 1.5))


def draw_flags(ax: Axes, scene: xr.Dataset, flags: np.ndarray) -> None:
    """Over a picture, with their key under the figure."""
    draw(ax, scene, flag_picture(flags))
    ax.figure.legend(handles=flag_legend([flags]), loc="outside lower center", ncols=3)
