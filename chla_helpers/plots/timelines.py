"""Estimates through time, beside the field samples."""

import math
from collections.abc import Mapping

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .style import BLUE, GREY, ORANGE, RED, log_y_axis, panels, styled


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
    zones = dict(list(series.groupby("zone", sort=False)))
    rain_panels = 0 if rainfall is None else 1
    columns = 3 if rainfall is None and len(zones) > 4 else 1
    figure, axes = panels(
        rows=rain_panels + math.ceil(len(zones) / columns),
        columns=columns,
        width=9.5 / columns + 0.3 * columns,
        height=2.8 if len(zones) == 1 else 1.9,
        sharex=True,
    )
    zone_axes = axes[rain_panels:]
    margin = pd.Timedelta(days=6) + (series.date.max() - series.date.min()) / 50
    first, last = series.date.min() - margin, series.date.max() + margin
    if rainfall is not None:
        rain = rainfall[first:last]
        axes[0].bar(rain.index, rain, color=GREY)
        axes[0].set_ylabel("Rain (mm/day)")
    for ax, (name, rows) in zip(zone_axes, zones.items(), strict=False):
        taken = samples.get(name, pd.DataFrame())
        if len(taken):
            taken = taken[taken.date.between(first, last)]
            ax.plot(
                taken.date,
                taken.value,
                ".",
                color=ORANGE,
                markersize=5,
                label="Field samples",
                rasterized=True,
            )
        _draw_estimates(ax, rows)
        if threshold:
            ax.axhline(threshold, color=RED, linestyle="--", linewidth=0.8, label="Threshold")
        ax.set_title(name, loc="left")
        ax.set(xlim=(first, last), ylabel=label if columns == 1 else None)
        if rows.estimate.notna().any() or len(taken) or threshold:
            log_y_axis(ax)
    for ax in zone_axes[len(zones) :]:
        ax.set_axis_off()
    if columns > 1:
        figure.supylabel(label, size=10)
    key: dict[str, Artist] = {}
    for ax in axes:
        handles, texts = ax.get_legend_handles_labels()
        key.update(zip(texts, handles, strict=True))
    figure.legend(key.values(), key.keys(), loc="outside lower center", ncols=4)
    return figure


def _draw_estimates(ax: Axes, rows: pd.DataFrame) -> None:
    clear = rows.dropna(subset="estimate")
    # An interval may reach zero, which a log axis cannot show.
    below = clear.estimate - clear.low.clip(lower=clear.estimate / 20)
    above = clear.high - clear.estimate
    ax.errorbar(
        clear.date,
        clear.estimate,
        yerr=[below, above] if clear.high.notna().any() else None,
        fmt="o",
        color=BLUE,
        markersize=5,
        zorder=1,
        elinewidth=0.8,
        label="Estimate, with 90% interval",
    )
    if "with_climatology" in clear and clear.with_climatology.notna().any():
        label = "With the station's climatology"
        ax.plot(clear.date, clear.with_climatology, "_", color="black", label=label)
    if "norm" in rows and len(usual := rows.dropna(subset="norm")):
        ax.plot(
            usual.date, usual.norm, color="0.8", linewidth=3, zorder=0, label="Usual for the season"
        )
    under_scum = rows.get("lower_bound", pd.Series(False, rows.index))
    if under_scum.any():
        top, label = [0.95] * under_scum.sum(), "Scum, so the mean is too low"
        on_top = ax.get_xaxis_transform()
        ax.plot(rows.date[under_scum], top, "^", color=RED, transform=on_top, label=label)
    gaps = rows.date[rows.estimate.isna()]
    ax.plot(
        gaps,
        [0.04] * len(gaps),
        "x",
        color=GREY,
        transform=ax.get_xaxis_transform(),
        label="No scene, or too few clear pixels",
    )
