"""Figures of how well models do."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..evaluation.metrics import LABELS, SMALLEST_ESTIMATE, score
from .style import BLUE, GREY, ORANGE, RED, log_x_axis, log_y_axis, panels, styled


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
    figure, axes = panels(rows, columns, width, height, sharex=True, sharey=True)
    measured_all = np.concatenate([measured for measured, _ in pairs.values()])
    low, high = measured_all.min(), measured_all.max()
    limits = (low / 2, high * 2) if log else (min(low, 0) - 0.1 * high, 1.15 * high)
    for ax, (name, (measured, estimated)) in zip(axes, pairs.items(), strict=False):
        _scatter_within(ax, np.asarray(measured), np.asarray(estimated), limits)
        scores = score(measured, estimated)
        if log:
            summary = f"MdSA {scores['mdsa']:.0f}%, log RMSE {scores['log_rmse']:.2f}"
            log_x_axis(ax)
            log_y_axis(ax)
        else:
            summary = f"R² {scores['r2']:.2f}, RMSE {scores['rmse']:.3g}"
        equation = _fit_line(ax, np.asarray(measured), np.asarray(estimated), log)
        ax.set_title(f"{name}, n = {np.size(measured)}\n{summary}\n{equation}", size=9)
    for ax in axes[len(pairs) :]:
        ax.remove()
    for ax in axes[max(0, len(pairs) - columns) : len(pairs)]:
        ax.tick_params(labelbottom=True)
    figure.supxlabel(f"Measured {label}", size=10)
    figure.supylabel(f"Estimated {label}", size=10)
    return figure


def _fit_line(ax: Axes, x: np.ndarray, y: np.ndarray, log: bool) -> str:
    """Draw the least-squares line, which on log axes is a power law, and give its equation."""
    if np.ptp(x) == 0:
        return "No line fits"
    ends = np.array(ax.get_xlim())
    if log:
        positive = np.where(y <= 0, SMALLEST_ESTIMATE, y)
        slope, intercept = np.polyfit(np.log10(x), np.log10(positive), 1)
        line = 10**intercept * ends**slope
        equation = f"log y = {slope:z.2f} log x {intercept:+.2f}"
    else:
        slope, intercept = np.polyfit(x, y, 1)
        line = slope * ends + intercept
        equation = f"y = {slope:z.2f}x {intercept:+.3g}"
    ax.plot(ends, line, color=ORANGE, linewidth=1)
    return re.sub(" ([+−])(?!.*x)", r" \1 ", equation.replace("-", "−"))


def _scatter_within(
    ax: Axes, measured: np.ndarray, estimated: np.ndarray, limits: tuple[float, float]
) -> None:
    """Points around the 1:1 line. Estimates beyond the axes sit on the edge, in red."""
    ax.plot(limits, limits, color=GREY, linewidth=0.8)
    shown = np.clip(estimated, *limits)
    colours = np.where(shown == estimated, BLUE, RED)
    ax.scatter(
        measured, shown, s=12, c=colours, alpha=0.55, linewidth=0, clip_on=False, rasterized=True
    )
    ax.set(xlim=limits, ylim=limits, aspect="equal")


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
