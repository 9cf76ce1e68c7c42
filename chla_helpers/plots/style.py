"""What all figures share."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from numbers import Real
from typing import Any, Literal, cast

import cmocean
import matplotlib
import numpy as np
from matplotlib import font_manager, rcsetup, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Colormap, LogNorm, Normalize
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

from ..core.errors import ChlaError
from ..spectra.parameters import fixed_limits, is_chlorophyll, split_unit

BLUE, ORANGE, GREEN, GREY, RED = "#0072b2", "#e69f00", "#009e73", "#7f7f7f", "#d55e00"
COLOURS = [BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", "#8c6d31", "#000000"]
MARGIN_INCHES = 0.1
type Limits = Sequence[float] | Literal["stretch"] | None
_CJK_FONTS = ["Noto Sans CJK JP", "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", "SimHei"]


@cache
def _fonts() -> list[str]:
    installed = font_manager.get_font_names()
    return ["DejaVu Sans", *[name for name in _CJK_FONTS if name in installed][:1]]


@cache
def _characters() -> set[str]:
    fonts = [font_manager.get_font(font_manager.findfont(name)) for name in _fonts()]
    return {chr(code) for font in fonts for code in font.get_charmap()}


def can_draw(text: str) -> bool:
    """Whether the installed fonts have all its characters. Chinese ones often need another."""
    return set(text) <= _characters()


@contextmanager
def styled() -> Iterator[None]:
    """Also a decorator. It leaves the user's own matplotlib settings alone."""
    settings = {
        "font.family": _fonts(),
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
        "legend.frameon": False,
        "text.parse_math": False,  # a station called a$b$ stays text
        "date.converter": "concise",
    }
    with matplotlib.rc_context(settings):  # type: ignore[arg-type]  # its stub wants literal keys
        yield


def colours_for(label: str, chosen: str | Colormap | None = None) -> Colormap:
    """A parameter's own colours: viridis for Chl-a, and sediment brown for anything else.

    Parameters
    ----------
    label : str
        A parameter, with or without its unit.
    chosen : str or Colormap, optional
        A colour map to use instead, such as "viridis" or "cmo.matter".

    Returns
    -------
    matplotlib.colors.Colormap
    """
    own = "viridis" if is_chlorophyll(label) else cmocean.cm.turbid
    try:
        return matplotlib.colormaps.get_cmap(chosen or own)
    except (ValueError, KeyError):
        raise ChlaError(f"There is no colour map {chosen!r}. Try viridis or cmo.matter.") from None


def panels(
    rows: int,
    columns: int,
    width: float,
    height: float,
    count: int | None = None,
    layout: Any = "constrained",
    **shared: Any,
) -> tuple[Figure, list[Axes]]:
    """A figure and its first `count` axes, each `width` × `height` inches."""
    figure = Figure((columns * width, rows * height), layout=layout)
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for ax in axes[count or len(axes) :]:
        ax.remove()
    for ax in axes[:count][-columns:]:
        ax.tick_params(labelbottom=True)
    return figure, axes[:count]


def plain_log_ticks(axis: Axis) -> None:
    """1, 2, 5, 10 rather than powers of ten, and never too many or too few."""
    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = [1] if decades > 2.5 else [1, 2, 5] if decades > 1.3 else [1, 2, 3, 5]
    major = ticker.LogLocator(subs=steps) if decades > 0.8 else ticker.MaxNLocator(5)
    axis.set(major_locator=major, major_formatter="{x:g}", minor_locator=ticker.NullLocator())


def log_x_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    plain_log_ticks(ax.xaxis)


def log_y_axis(ax: Axes) -> None:
    ax.set_yscale("log")
    plain_log_ticks(ax.yaxis)


def log_norm(
    values: ArrayLike,
    percentiles: tuple[float, float] = (0, 100),
    limits: Limits = None,
    label: str = "",
) -> LogNorm:
    """A log colour scale. It spans at least threefold, or an even map would show its noise.

    Parameters
    ----------
    values : array-like
        Only the positive ones count.
    percentiles : (float, float)
        Of the values, for the two ends.
    limits : (float, float) or "stretch", optional
        The two ends, whatever the values are.
    label : str, optional
        A parameter and its unit. Unless it is stretched, Chl-a has one scale everywhere.

    Returns
    -------
    matplotlib.colors.LogNorm
    """
    limits = fixed_limits(*split_unit(label)) if limits is None else limits
    if limits is not None and not np.array_equal(limits, "stretch"):
        match list(np.ravel(limits)):
            case (Real() as low, Real() as high) if 0 < float(low) < float(high) < np.inf:
                return LogNorm(float(low), float(high))
        raise ChlaError(
            f'Limits are two rising numbers above zero, like (1, 50), or "stretch"; not {limits!r}.'
        )
    values = np.asarray(values, float)
    positive = values[values > 0]
    least, most = np.percentile(positive, percentiles) if positive.size else (1, 10)
    margin = max(1.02, np.sqrt(3 * least / most))
    return LogNorm(least / margin, most * margin)


def limits_of(norm: Normalize) -> tuple[float, float]:
    """The ends of a colour scale, which matplotlib types as optional."""
    return cast(float, norm.vmin), cast(float, norm.vmax)


def log_colorbar(
    figure: Figure,
    mappable: ScalarMappable,
    axes: Axes | Sequence[Axes],
    label: str,
    **options: Any,
) -> Colorbar:
    bar = figure.colorbar(mappable, ax=axes, label=label, **options)
    plain_log_ticks(bar.ax.yaxis)
    return bar


def label_of(figure: Figure) -> dict[str, Any]:
    """What travels with a figure of maps: their `verdict`, and whether they are `simulated`."""
    return vars(figure).setdefault("chla_label", {})


def for_screen(png: bytes, dpi: int) -> bytes:
    small = Image.open(io.BytesIO(png)).convert("RGB").reduce(max(1, dpi // 150))
    small.save(file := io.BytesIO(), "png")
    return file.getvalue()


def rendered(
    figure: Figure, suffixes: Sequence[str], simulated: bool, dpi: int = 150, **options: Any
) -> dict[str, bytes]:
    """The figure as a file of each kind. Simulated data is stamped in red above its corner."""
    # Lay out and measure once for all kinds, since each pass costs about as much as drawing.
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    for legend in figure.legends:  # or it would follow the cropped page's edge
        legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
    stamp = figure.text(
        1, 1, "SIMULATED DATA" if simulated else "", ha="right", va="bottom", color="crimson"
    )
    page, files = figure.get_tightbbox().padded(MARGIN_INCHES), {}
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # TrueType, which journals ask for
        for suffix in suffixes:
            figure.savefig(
                file := io.BytesIO(), format=suffix, bbox_inches=page, dpi=dpi, **options
            )
            files[suffix] = file.getvalue()
    stamp.remove()
    return files
