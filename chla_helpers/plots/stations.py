"""A map of the sampling stations."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely
import shapely.plotting
import textalloc
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rasterio.transform import from_bounds

from ..core.words import counted
from ..imagery.grids import Bounds, Grid
from .geography import frame, outline
from .style import can_draw, colours_for, log_colorbar, log_norm, panels, styled

MOST_LABELS, LONGEST_NAME = 120, 20
FEW_STATIONS = 40  # more get a larger map and smaller dots
WATER, SHORE, GROUND, AREA_EDGE = "#d3e6f5", "#7fa3bf", "#f3f1ec", "#555555"
NO_COAST = "No coast is drawn: that takes the study's imagery, or a traced outline as its area."


@styled()
def station_map(
    stations: pd.DataFrame,
    label: str,
    areas: Mapping[str, shapely.Geometry] | None = None,
    water: Mapping[str, shapely.Geometry] | None = None,
) -> Figure:
    """Each station's mean as a colour, with its name and its number of samples.

    Parameters
    ----------
    stations : pandas.DataFrame
        By name: `longitude`, `latitude`, `mean` and `samples`. Rows with a gap are left out.
    label : str
        The quantity and its unit, usually `study.settings.label`.
    areas : mapping of str to shapely.Geometry, optional
        Polygons to outline, by name, in longitude and latitude.
    water : mapping of str to shapely.Geometry, optional
        From `coast`. Without it, a note under the map says that no coast is drawn.
    Returns
    -------
    matplotlib.figure.Figure
        Above 120 stations, names and numbers are left out.
    """
    areas, water = areas or {}, water or {}
    placed = stations.dropna(subset=["longitude", "latitude", "mean", "samples"])
    points = shapely.points(placed[["longitude", "latitude"]].to_numpy(float))
    west, south, east, north = bounds = _view(points, areas, water)
    ratio = (north - south) / (east - west) / np.cos(np.radians((south + north) / 2))
    few = len(placed) <= FEW_STATIONS
    width = (7 if few else 10.5) / max(1, ratio)
    figure, (ax,) = panels(1, 1, width + 1.5, width * ratio + 0.8, layout="compressed")
    view = Grid("EPSG:4326", from_bounds(*bounds, 2, 2), 2, 2).dataset({}, {})
    for shape in water.values():
        ax.set_facecolor(GROUND)
        # normalize() winds islands the other way round, so that they stay unfilled.
        patch = shapely.plotting.patch_from_polygon(shape.normalize())
        ax.add_patch(patch).set(facecolor=WATER, edgecolor=SHORE, linewidth=0.5)
    outline(ax, view, areas)
    dots = ax.scatter(
        placed.longitude,
        placed.latitude,
        s=70 if few else 30,
        c=placed["mean"],
        norm=log_norm(placed["mean"]),
        cmap=colours_for(label),
        edgecolor="#333333",
        linewidth=0.5,
        zorder=3,
    )
    frame(ax, view)
    log_colorbar(figure, dots, ax, f"Mean {label}", aspect=30, pad=0.02)
    totals = f"{counted(len(placed), 'station')}, {counted(int(placed.samples.sum()), 'sample')}"
    ax.set_title(totals, loc="left")
    ax.set_xlabel("\n".join(_notes(placed, len(stations) - len(placed), water)), size=8)
    if 0 < len(placed) <= MOST_LABELS:
        figure.draw_without_rendering()  # names are placed on the finished layout
        _name_stations(ax, placed, size=8 if few else 7)
    return figure


def _view(
    points: np.ndarray, areas: Mapping[str, shapely.Geometry], water: Mapping[str, shapely.Geometry]
) -> Bounds:
    """All the shapes, with room for names around the points, and never a thin strip."""
    shapes = [*areas.values(), *water.values()]
    if not len(points) and not shapes:
        return -180, -90, 180, 90
    west, south, east, north = shapely.total_bounds([*points, *shapes])
    side = max(east - west, north - south, 0.01)
    least = shapely.Point((west + east) / 2, (south + north) / 2).buffer(side / 4)
    for shape in water.values():  # a margin beyond the scenes would pass for land
        points = points[~shapely.within(points, shape.envelope)]
    room = shapely.buffer(points, side / 16, quad_segs=1)
    west, south, east, north = shapely.total_bounds([*shapes, *room, least])
    return max(west, -180), max(south, -90), min(east, 180), min(north, 90)


def _notes(placed: pd.DataFrame, unplaced: int, water: Mapping[str, shapely.Geometry]) -> list[str]:
    notes = [f"Blue is {name}." for name in water] or [NO_COAST]
    if len(placed) > MOST_LABELS:
        notes.append("There are too many stations to name.")
    elif (placed.samples > 1).any():
        notes.append("Brackets count the samples, where a station has more than one.")
    if len(placed) <= MOST_LABELS and not can_draw("".join(placed.index.astype(str))):
        notes.append("Names that no installed font can draw are left out.")
    if unplaced:
        notes.append(
            f"{counted(unplaced, 'station')} {'has' if unplaced == 1 else 'have'} no position."
        )
    return notes


def _name_stations(ax: Axes, placed: pd.DataFrame, size: int) -> None:
    """Each name goes to the nearest free place, with a line to its dot."""
    names = []
    for name, count in zip(placed.index.astype(str), placed.samples, strict=True):
        short = name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"
        short = short if can_draw(short) else ""
        names.append(f"{short} ({count:,.0f})".strip() if count > 1 else short)
    textalloc.allocate(
        ax,
        placed.longitude.to_numpy(),
        placed.latitude.to_numpy(),
        names,
        scatter_plot=ax.collections[0],
        textsize=size,
        margin=0.003,
        min_distance=0.008,
        max_distance=0.2,
        nbr_candidates=400,
        linecolor=AREA_EDGE,
        linewidth=0.4,
    )
