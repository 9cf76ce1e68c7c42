"""Small pictures for a page of hundreds of places, which matplotlib would draw too slowly."""

import base64
import io

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from matplotlib.colors import to_hex
from PIL import Image

from ..imagery.grids import Grid
from .maps import KM_PER_DEGREE, flag_legend, flag_picture, label_in, true_colour
from .style import colours_for, limits_of, log_norm

DOTS = "radial-gradient(#fff 30%, #777 35%) 0 0 / 5px 5px"
HISTORY_DAYS, KEY_STEPS = 365, 6
OUTSIDE_SHOWS = 0.45  # how much of what lies outside a place's outline shows through


def side_by_side(
    layers: xr.Dataset, scene: xr.Dataset, spot: shapely.Point, shape: shapely.Geometry
) -> dict[str, object]:
    """A map and its true colour as WebP, its scale, and where a spot lies on them, in percent."""
    grid, label = Grid.of(layers), label_in(layers)
    norm = log_norm(layers.estimate, (2, 99.5), label=label)
    colours = colours_for(label)(norm(layers.estimate.values.clip(norm.vmin)))
    flags = flag_picture(layers["flags"].values)
    picture = np.where(flags[..., 3:] > 0, flags, colours)
    picture[..., 3] = np.where(
        grid.inside(grid.project(shape)) | (shape.area == 0), 1, OUTSIDE_SHOWS
    )
    (row,), (column,) = grid.pixels([spot.x], [spot.y])
    steps = np.linspace(0, 1, KEY_STEPS)
    return {
        "map": _webp(picture, grid),
        "true_colour": _webp(true_colour(scene), grid),
        "scale": list(
            zip(norm.inverse(steps), map(to_hex, colours_for(label)(steps)), strict=True)
        ),
        "width_km": grid.width * grid.pixel_km2**0.5,
        "aspect": grid.width / grid.height,
        "key": [
            (patch.get_label(), DOTS if patch.get_hatch() else to_hex(patch.get_facecolor()))
            for patch in flag_legend([layers["flags"].values])
        ],
        "longitude": spot.x,
        "latitude": spot.y,
        "spot": [100 * (column + 0.5) / grid.width, 100 * (row + 0.5) / grid.height],
    }


def _webp(picture: np.ndarray, grid: Grid) -> str:
    image = Image.fromarray((255 * picture).astype(np.uint8)).resize(grid.shape[::-1])
    small = max(grid.shape) < 100  # a browser enlarges these, and would show the losses
    image.save(file := io.BytesIO(), "webp", quality=75, lossless=small, method=2)
    return base64.b64encode(file.getvalue()).decode()


def history(series: pd.DataFrame) -> dict[str, object] | None:
    """A place's last year of estimates, on a square of 100 units with a log axis."""
    seen = series[series.estimate > 0]
    seen = seen[(seen.date.max() - seen.date).dt.days <= HISTORY_DAYS]
    if seen.empty:
        return None
    first, threshold = seen.date.min(), seen.threshold.iloc[0] or np.nan
    norm = log_norm([*seen.estimate, threshold])
    across = (seen.date - first) / max(seen.date.max() - first, pd.Timedelta(days=1))
    down = 100 - 100 * norm(np.append(seen.estimate, threshold))
    points = " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(100 * across, down, strict=False))
    axes = {"first": first, "last": seen.date.max(), "limits": limits_of(norm)}
    return axes | {"points": points, "threshold": down.filled(np.nan)[-1]}


def overview(shapes: pd.Series) -> dict[str, object]:
    """Where some shapes lie on a square of 100 units, with north up, and its side in km."""
    longitude, latitude = shapely.get_coordinates(shapely.centroid(shapes.to_numpy())).T
    places = np.column_stack([longitude * np.cos(np.radians(latitude.mean())), -latitude])
    side = max(np.ptp(places, axis=0).max(), 0.01)
    places = 100 * (places - places.min(axis=0)) / side
    km = KM_PER_DEGREE * side
    return {"places": places.round(1).tolist(), "height": places[:, 1].max(), "km": km}
