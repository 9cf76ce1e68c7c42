"""Figures of scores, of estimates through time, and of the stations."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely
import shapely.plotting
import textalloc
from affine import Affine
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..core.errors import counted
from ..evaluation.metrics import LABELS, SMALLEST_ESTIMATE, score
from ..imagery.grids import Grid
from .maps import frame, mark, outline
from .style import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    can_draw,
    colours_for,
    log_colorbar,
    log_norm,
    log_x_axis,
    log_y_axis,
    panels,
    styled,
)

MOST_LABELS, LONGEST_NAME = 120, 20
MOST_VECTOR_DOTS = 1000  # more would make a PDF slow to open
FEW_STATIONS = 40  # more get a larger map and smaller dots
WATER, SHORE, GROUND, AREA_EDGE = "#d3e6f5", "#7fa3bf", "#f3f1ec", "#555555"
NO_COAST = "No coast is drawn: that takes the study's imagery, or a traced outline as its area."


@styled()
def convergence(histories: Mapping[str, np.ndarray]) -> Figure:
    """Each optimiser's median error over its runs, inside the band of their quartiles.

    Parameters
    ----------
    histories : mapping of str to array
        By optimiser, the best error so far: runs × epochs, or one run. "SAEO" is drawn thicker.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, (ax,) = panels(1, 1, 8, 3.8)
    for name, runs in histories.items():
        low, middle, high = np.percentile(np.atleast_2d(runs), [25, 50, 75], axis=0)
        epochs = np.arange(1, len(middle) + 1)
        (line,) = ax.plot(epochs, middle, label=name, linewidth=2.2 if name == "SAEO" else 1.2)
        ax.fill_between(epochs, low, high, color=line.get_color(), alpha=0.1, linewidth=0)
    ax.set(xlabel="Epoch", ylabel="Best training MSE (normalised target)")
    ax.locator_params("x", integer=True)
    log_y_axis(ax)
    figure.legend(loc="outside right upper")
    return figure


@styled()
def measured_against_estimated(
    pairs: Mapping[str, tuple[ArrayLike, ArrayLike]],
    label: str,
    log: bool = False,
    columns: int = 5,
) -> Figure:
    """Estimates against measurements, with the 1:1 line, a fitted line, its equation and scores.

    Parameters
    ----------
    pairs : mapping of str to (array-like, array-like)
        The measured and the estimated values of each panel, by title.
    label : str
        The quantity and its unit, usually `study.settings.label`.
    log : bool
        Log axes, with MdSA, log RMSE and a line fitted to the logs. Otherwise R² and RMSE.
    columns : int
        The most panels in a row.

    Returns
    -------
    matplotlib.figure.Figure
        Estimates beyond the axes sit on the edge, in red.
    """
    columns = min(columns, len(pairs))
    rows = math.ceil(len(pairs) / columns)
    width, height = (3.6, 4.3) if len(pairs) < 4 else (2.4, 3.05)
    figure, axes = panels(rows, columns, width, height, len(pairs), sharex=True, sharey=True)
    measured_all = np.concatenate([measured for measured, _ in pairs.values()])
    low, high = measured_all.min(), measured_all.max()
    limits = (low / 2, high * 2) if log else (min(low, 0) - 0.1 * high, 1.15 * high)
    summary = "MdSA {mdsa:.0f}%, log RMSE {log_rmse:.2f}" if log else "R² {r2:.2f}, RMSE {rmse:.3g}"
    if len(pairs) == 1:
        summary = "R² {r2:.2f}, RMSE {rmse:.3g}\nBias {sspb:+.0f}%, MdSA {mdsa:.0f}%"
    for ax, (name, (measured, estimated)) in zip(axes, pairs.items(), strict=False):
        x, y = np.asarray(measured), np.asarray(estimated)
        shown = y.clip(*limits)
        ax.plot(limits, limits, color=GREY, linewidth=0.8)
        ax.scatter(
            x,
            shown,
            s=12,
            c=np.where(shown == y, BLUE, RED),
            alpha=0.55,
            lw=0,
            clip_on=False,
            rasterized=x.size > MOST_VECTOR_DOTS,
        )
        ax.set(xlim=limits, ylim=limits, aspect="equal")
        if log:
            log_x_axis(ax)
            log_y_axis(ax)
        title = [f"{name}, n = {x.size}", summary.format_map(score(x, y)), _fit_line(ax, x, y, log)]
        ax.set_title("\n".join(title), size=9)
    figure.supxlabel(f"Measured {label}", size=10)
    figure.supylabel(f"Estimated {label}", size=10)
    return figure


def _fit_line(ax: Axes, x: np.ndarray, y: np.ndarray, log: bool) -> str:
    """Draw the least-squares line, which on log axes is a power law, and give its equation."""
    if np.ptp(x) == 0:
        return "No line fits"
    scale = ax.xaxis.get_transform()
    y = np.where(log & (y <= 0), SMALLEST_ESTIMATE, y)
    slope, intercept = line = np.polyfit(scale.transform(x), scale.transform(y), 1)
    ends = np.array(ax.get_xlim())
    ax.plot(
        ends,
        scale.inverted().transform(np.polyval(line, scale.transform(ends))),
        color=ORANGE,
        lw=1,
    )
    form = "log y = {:z.2f} log x {} {:.2f}" if log else "y = {:z.2f}x {} {:.3g}"
    return form.format(slope, "-" if intercept < 0 else "+", abs(intercept)).replace("-", "−")


@styled()
def row_by_row(measured: ArrayLike, estimates: Mapping[str, ArrayLike], label: str) -> Figure:
    """Measurements and estimates as lines, in the order of their rows.

    Parameters
    ----------
    measured : array-like
        One value for each matchup.
    estimates : mapping of str to array-like
        By name, estimates of the same matchups.
    label : str
        The quantity and its unit, usually `study.settings.label`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, (ax,) = panels(1, 1, 10, 3.2)
    rows = np.arange(1, np.size(measured) + 1)
    ax.plot(rows, measured, "o-", color="black", markersize=2.5, linewidth=0.8, label="Measured")
    for name, values in estimates.items():
        ax.plot(rows, values, linewidth=0.9, label=name)
    ax.set(xlabel="Held-out matchup", ylabel=label)
    ax.locator_params("x", integer=True)
    figure.legend(loc="outside upper center", ncols=4)
    return figure


@styled()
def boxes(
    runs: pd.DataFrame,
    by: str,
    metrics: Sequence[str],
    highlight: Hashable | None = None,
    unit: str = "",
) -> Figure:
    """The spread of scores over runs: a panel for each metric, and a box for each group.

    Parameters
    ----------
    runs : pandas.DataFrame
        A row for each run.
    by : str
        The column that groups the runs, such as "algorithm" or "hidden".
    metrics : sequence of str
        Columns whose last word is a key of `score`, such as "r2" or "test rmse".
    highlight : str or int, optional
        The group to draw in orange.
    unit : str
        That of the measurements, for the labels of MSE, MAE and RMSE.

    Returns
    -------
    matplotlib.figure.Figure
    """
    groups = dict(list(runs.groupby(by, sort=False)))
    wide = len(groups) > 4
    if wide:
        figure, axes = panels(len(metrics), 1, 9, 1.9, sharex=True)
    else:
        figure, axes = panels(1, len(metrics), 2.4, 3, sharex=True)
    for ax, metric in zip(axes, metrics, strict=True):
        drawn = ax.boxplot(
            [group[metric].dropna() for group in groups.values()],
            patch_artist=True,
            medianprops={"color": "black"},
            flierprops={"markersize": 2.5},
        )
        for box, name in zip(drawn["boxes"], groups, strict=True):
            box.set_facecolor(ORANGE if name == highlight else "#b9d7ea")
        ax.set_ylabel(_metric_label(metric, unit))
    axes[-1].set_xticks(range(1, len(groups) + 1), list(groups), size=8)
    if by == "hidden":
        axes[-1].set_xlabel("Hidden units")
    return figure


def _metric_label(column: str, unit: str) -> str:
    """A column such as "test rmse" gives "test RMSE (µg/L)"."""
    *qualifiers, metric = column.split()
    units = {"mse": f"({unit})²", "mae": f"({unit})", "rmse": f"({unit})"} if unit else {}
    return " ".join([*qualifiers, LABELS[metric], units.get(metric, "")])


@styled()
def bars(table: pd.DataFrame) -> Figure:
    """A panel of horizontal bars for each column of a table.

    Parameters
    ----------
    table : pandas.DataFrame
        A bar for each row, with the first on top.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, axes = panels(
        1, table.shape[1], 3.3 + 2 / table.shape[1], 0.9 + 0.28 * len(table), sharey=True
    )
    for ax, (name, values) in zip(axes, table[::-1].items(), strict=True):
        colours, names = np.where(values < 0, ORANGE, BLUE), list(map(str, values.index))
        drawn = ax.barh(range(len(names)), values, color=colours, tick_label=names)
        ax.bar_label(drawn, fmt=lambda value: f"{round(value, 3):zg}", padding=2, size=8)
        ax.set_xlabel(str(name))
        ax.margins(x=0.2)
        ax.locator_params("x", nbins=4)
    return figure


@styled()
def timeline(
    series: pd.DataFrame,
    samples: Mapping[str, pd.DataFrame],
    label: str,
    rainfall: pd.Series | None = None,
    threshold: float | None = None,
) -> Figure:
    """Estimates through time, in a panel for each zone. Crosses mark dates without one.

    Parameters
    ----------
    series : pandas.DataFrame
        From `zone_series`, with `zone`, `date`, `estimate`, `low` and `high`.
    samples : mapping of str to pandas.DataFrame
        By zone, the `date` and `value` of field samples. A zone may be absent.
    label : str
        The quantity and its unit, usually `study.settings.label`.
    rainfall : pandas.Series, optional
        Millimetres a day, indexed by date, for a panel on top.
    threshold : float, optional
        The bloom threshold, drawn as a dashed line.

    Returns
    -------
    matplotlib.figure.Figure
    """
    zones, has_rain = series.groupby("zone", sort=False), rainfall is not None
    columns = 1 if has_rain or len(zones) <= 4 else 3
    rows, height = has_rain + math.ceil(len(zones) / columns), 2.8 if len(zones) == 1 else 1.9
    figure, axes = panels(
        rows, columns, 9.5 / columns + 0.3 * columns, height, has_rain + len(zones), sharex=True
    )
    margin = pd.Timedelta(days=6) + np.ptp(series.date) / 50
    first, last = series.date.min() - margin, series.date.max() + margin
    if rainfall is not None:
        rain, ax = rainfall[first:last], axes.pop(0)
        ax.bar(rain.index, rain, color=GREY)
        ax.set_ylabel("Rain (mm/day)")
    key: dict[str, Artist] = {}
    for ax, (name, own) in zip(axes, zones, strict=False):
        if name in samples:
            taken = samples[name].set_index("date").value.sort_index()[first:last]
            _mark(ax, taken, ".", "Field samples", color=ORANGE, markersize=5, rasterized=True)
        _draw_estimates(ax, own.set_index("date"))
        if threshold:
            ax.axhline(threshold, color=RED, linestyle="--", linewidth=0.8, label="Threshold")
        ax.set_title(name, loc="left")
        ax.set(xlim=(first, last), ylabel=label if columns == 1 else None)
        if ax.dataLim.ymax > 0:
            log_y_axis(ax)
        key.update(zip(*reversed(ax.get_legend_handles_labels()), strict=True))
    if columns > 1:
        figure.supylabel(label, size=10)
    figure.legend(key.values(), key, loc="outside lower center", ncols=4)
    return figure


def _draw_estimates(ax: Axes, rows: pd.DataFrame) -> None:
    clear = rows.dropna(subset="estimate")
    # An interval may reach zero, which a log axis cannot show.
    below = clear.estimate - clear.low.clip(lower=clear.estimate / 20)
    errors = [below, clear.high - clear.estimate] if clear.high.count() else None
    label = "Estimate, with 90% interval"
    ax.errorbar(
        clear.index,
        clear.estimate,
        errors,
        fmt="o",
        color=BLUE,
        ms=5,
        lw=0.8,
        zorder=1,
        label=label,
    )
    more = rows.reindex(columns=["with_climatology", "norm", "lower_bound"])
    _mark(ax, more.with_climatology, "k_", "With the station's climatology")
    _mark(ax, more.norm, "-", "Usual for the season", color="0.8", linewidth=3, zorder=0)
    edge = ax.get_xaxis_transform()
    scum = pd.Series(0.95, rows.index[more.lower_bound.eq(True)])
    _mark(ax, scum, "^", "Scum, so the mean is too low", color=RED, transform=edge)
    gaps = pd.Series(0.04, rows.index[rows.estimate.isna()])
    _mark(ax, gaps, "x", "No scene, or too few clear pixels", color=GREY, transform=edge)


def _mark(ax: Axes, values: pd.Series, marker: str, label: str, **style: Any) -> None:
    """What has no values stays out of the legend."""
    if values.count():
        ax.plot(values.dropna(), marker, label=label, **style)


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
    view = _view(placed, [*areas.values(), *water.values()])
    ratio = view.height / view.width / np.cos(np.radians(view.centre[1]))
    few = len(placed) <= FEW_STATIONS
    width = (7 if few else 10.5) / max(1, ratio)
    figure, (ax,) = panels(1, 1, width + 1.5, width * ratio + 0.8, layout="compressed")
    for shape in water.values():
        ax.set_facecolor(GROUND)
        # normalize() winds islands the other way round, so that they stay unfilled.
        patch = shapely.plotting.patch_from_polygon(shape.normalize(), fc=WATER, ec=SHORE, lw=0.5)
        ax.add_patch(patch)
    scene = view.dataset({}, {})
    outline(ax, scene, areas)
    colours = {"c": placed["mean"], "norm": log_norm(placed["mean"], label=label)}
    dots = mark(
        ax,
        scene,
        placed,
        s=70 if few else 30,
        cmap=colours_for(label),
        edgecolor="0.2",
        lw=0.5,
        **colours,
    )
    frame(ax, scene)
    log_colorbar(figure, dots, ax, f"Mean {label}", aspect=30, pad=0.02)
    totals = f"{counted(len(placed), 'station')}, {counted(int(placed.samples.sum()), 'sample')}"
    ax.set_title(totals, loc="left")
    is_named, unplaced = 0 < len(placed) <= MOST_LABELS, len(stations) - len(placed)
    notes = {
        f"Blue is {min(water)}." if water else NO_COAST: True,
        "Brackets count the samples, where a station has more than one.": is_named
        and placed.samples.max() > 1,
        "Names that no installed font can draw are left out.": not can_draw(
            "".join(map(str, placed.index))
        ),
        f"Stations with no position: {unplaced}.": unplaced,
    }
    ax.set_xlabel("\n".join(filter(notes.get, notes)), size=8)
    if is_named:
        figure.draw_without_rendering()  # names are placed on the finished layout
        _name_stations(ax, placed, size=8 if few else 7)
    return figure


def _view(placed: pd.DataFrame, shapes: list[shapely.Geometry]) -> Grid:
    """All the shapes, with room for names around the points, and never a thin strip."""
    points = shapely.multipoints(placed[["longitude", "latitude"]].to_numpy(float))
    whole = shapely.GeometryCollection([points, *shapes]).envelope or shapely.box(
        -170, -60, 170, 70
    )
    side = max(whole.length / 3, 0.01)
    # Beyond the scenes, a margin would pass for land.
    room = points.difference(shapely.GeometryCollection(shapes).envelope).buffer(side / 16)
    bounds = shapely.total_bounds([whole, room, whole.centroid.buffer(side / 4)])
    step = whole.length / 1000 or 1e-5
    return Grid("EPSG:4326", Affine.scale(step, -step), 0, 0).over(
        shapely.box(*bounds.clip([-180, -90] * 2, [180, 90] * 2))
    )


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
