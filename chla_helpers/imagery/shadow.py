"""Cloud shadow in scenes that have no SCL band.

By its spectrum, shadow is just cleaner water, so it is found by its place: each cloud is slid away
from the sun until it lies on a dark patch of its own shape. The work is done on coarse cells, in
fixed tiles, so a pixel gets the same answer whichever block or window it is read in.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import astral.sun
import numpy as np
import pandas as pd
import rasterio.warp
from rasterio.windows import Window, intersect
from scipy import ndimage

from ..core.settings import Preprocessing
from ..spectra.flags import CLOUD, LAND, NO_DATA, preprocess
from .grids import Grid
from .scene_names import overpass_hours

LOWEST_SUN = 70  # degrees from the zenith. ESA advises against measuring with L2A beyond it
CELL_METRES = 40
TILE = 256  # cells a side
MARGIN = 32  # cells around a tile, to see the sunlit ground beside a shadow
CLOUD_METRES = (200, 6000)  # the heights tried
FARTHEST_METRES = 10_000  # from a cloud to its shadow, when the sun is low
# Sentinel-2 looks up to 10° east or west, which displaces a cloud by this share of its height.
PARALLAX = (-0.16, -0.08, 0.0, 0.08, 0.16)
MATCHED_BELOW = 0.8  # a shadow's brightness, as a share of its surroundings'
DARK_BELOW = 0.7  # the same, where no cloud's shape vouches for it
NEAR_CLOUD_METRES = 3000
_BANDS = ["B2", "B3", "B4", "B8", "B11"]
_METRES_PER_DEGREE = 111_200
_SQUARE = np.ones((3, 3), bool)


class Cells(NamedTuple):
    flags: np.ndarray
    green: np.ndarray  # log reflectance
    infrared: np.ndarray


class Shadows:
    """One scene's shadows, found when and where they are asked for."""

    def __init__(
        self,
        read_bands: Callable[[list[str], Grid], dict[str, np.ndarray]],
        bands: list[str],
        grid: Grid,
        time: pd.Timestamp,
    ) -> None:
        self.read_bands, self.grid, self.time = read_bands, grid, time
        self.bands = [band for band in _BANDS if band in bands]
        pixel_metres = 1000 * math.sqrt(grid.pixel_km2)
        self.step = max(1, round(CELL_METRES / pixel_metres))
        self.cell_metres = self.step * pixel_metres
        self.cells = grid.scaled(self.step)

    def on(self, grid: Grid) -> np.ndarray:
        """1 in shadow and 0 elsewhere, on any grid."""
        wanted = self.cells.window_over(grid.bounds_in(self.grid.crs))
        shadow = np.zeros(grid.shape, np.uint8)
        for tile in self.cells.windows(TILE):
            if intersect(tile, wanted) and (cells := _tile_shadow(self, tile)).any():
                rasterio.warp.reproject(
                    cells.astype(np.uint8),
                    shadow,
                    src_transform=self.cells.part(tile).transform,
                    src_crs=self.grid.crs,
                    src_nodata=0,
                    dst_transform=grid.transform,
                    dst_crs=grid.crs,
                    init_dest_nodata=False,
                )
        return shadow.astype(np.float32)


@lru_cache(maxsize=192)
def _tile_shadow(scene: Shadows, tile: Window) -> np.ndarray:
    shifts = _shifts(scene)
    up, left = shifts.max(axis=0, initial=0) + MARGIN
    down, right = -shifts.min(axis=0, initial=0) + MARGIN
    corner = tile.col_off - left, tile.row_off - up
    around = Window(*corner, left + tile.width + right, up + tile.height + down)
    bands = scene.read_bands(scene.bands, scene.cells.part(around))
    flags = preprocess(bands, Preprocessing(glint=0, water_mask="B11" in bands))["flags"]
    # The floor keeps the noise of nearly black water from looking like contrast.
    green, infrared = np.log(np.fmax([bands["B3"], bands.get("B8", bands["B3"])], 0.002))
    near = NEAR_CLOUD_METRES / scene.cell_metres
    shadow = find_shadow(Cells(flags, green, infrared), shifts, near)
    return shadow[up : up + tile.height, left : left + tile.width].copy()


@lru_cache(maxsize=32)
def _shifts(scene: Shadows) -> np.ndarray:
    """The rows and columns of cells from a cloud to each place where its shadow may lie."""
    longitude, latitude = scene.grid.centre
    eastward, northward = shadow_per_metre(scene.time, longitude, latitude)
    heights = np.arange(*CLOUD_METRES, scene.cell_metres / max(1, math.hypot(eastward, northward)))
    metres = np.concatenate([np.outer(heights, (eastward + lean, northward)) for lean in PARALLAX])
    metres = metres[np.hypot(*metres.T) <= FARTHEST_METRES]
    degrees = metres / _METRES_PER_DEGREE / (math.cos(math.radians(latitude)), 1)
    places = np.vstack([(0, 0), degrees]) + np.array([longitude, latitude])
    pixels = np.column_stack(scene.grid.pixels(*places.T))
    return np.unique(np.round((pixels[1:] - pixels[0]) / scene.step).astype(int), axis=0)


def _sun(time: pd.Timestamp, longitude: float, latitude: float) -> tuple[float, float]:
    """Its zenith angle and azimuth. A time with no zone is a bare date."""
    if time.tz is None:
        overpass = pd.Timedelta(hours=overpass_hours(longitude, latitude)).round("s")
        time = time.normalize().tz_localize("UTC") + overpass
    return astral.sun.zenith_and_azimuth(
        astral.Observer(latitude, longitude), time.tz_convert("UTC").to_pydatetime(warn=False)
    )


def is_sun_low(time: pd.Timestamp, longitude: float, latitude: float) -> bool:
    """The orbit keeps step with the sun, so the date and the place decide."""
    return _sun(time.tz_localize(None), longitude, latitude)[0] > LOWEST_SUN


def shadow_per_metre(time: pd.Timestamp, longitude: float, latitude: float) -> tuple[float, float]:
    """How far east and north a shadow falls for each metre of height."""
    zenith, azimuth = _sun(time, longitude, latitude)
    length = math.tan(math.radians(min(zenith, 85)))
    return -length * math.sin(math.radians(azimuth)), -length * math.cos(math.radians(azimuth))


def find_shadow(cells: Cells, shifts: np.ndarray, near_cells: float) -> np.ndarray:
    """The shadows that match a cloud, and the dark water that other cloud may be shading."""
    bright = cells.flags == CLOUD
    cloud = ndimage.binary_opening(bright, _SQUARE)  # roofs and ships are smaller
    if not (cloud.any() and len(shifts)):
        return np.zeros_like(cloud)
    unseen = cells.flags == NO_DATA
    ground = ~unseen & ~ndimage.binary_dilation(bright)
    water = ground & (cells.flags != LAND)
    brightness = _relative_brightness(cells, [water, ground & ~water])
    matched = _matched_shadows(cloud, brightness, shifts)
    if not matched.any():
        return matched  # what is bright here may be snow or sand
    # Cloud beyond the scene's edge cannot be seen, but is likely if there is cloud close by.
    near = ndimage.distance_transform_edt(~cloud) <= near_cells
    in_reach = _swept(cloud, shifts) | (near & _swept(unseen, shifts))
    dark = water & in_reach
    for band in (cells.green, cells.infrared):  # a dark bloom is not dark in the infrared
        dark &= band < _local_median(band, water & ~matched) + math.log(DARK_BELOW)
    dark = ndimage.binary_opening(dark, _SQUARE)
    return ndimage.binary_dilation(matched | dark, _SQUARE)  # a shadow's edge is soft


def _relative_brightness(cells: Cells, surfaces: list[np.ndarray]) -> np.ndarray:
    """Water against water and land against land, so that a pond does not pass for a shadow."""
    brightness = np.logaddexp(cells.green, cells.infrared)
    relative = np.full_like(brightness, np.nan)
    for surface in surfaces:
        if surface.any():
            relative[surface] = brightness[surface] - np.median(brightness[surface])
    return relative


def _matched_shadows(cloud: np.ndarray, brightness: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    border = 3
    labels = np.pad(ndimage.label(cloud)[0], border)
    padding = np.abs(shifts).max() + border
    padded = np.pad(brightness, padding, constant_values=np.nan)
    flat = np.array([padded.shape[1], 1])
    shadow = np.zeros(padded.shape, bool)
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        top, left = rows.start - border, columns.start - border
        around = labels[top : rows.stop + border, left : columns.stop + border]
        shape = around == number
        rim = ndimage.binary_dilation(shape, iterations=border) & (around == 0)
        corner = np.array([top, left]) - border
        inside, outside = (
            padded.take((shifts @ flat)[:, None] + (_some_of(part) + corner + padding) @ flat)
            for part in (shape, rim)
        )
        if (best := _best_match(inside, outside)) is not None:
            shadow[tuple((np.argwhere(shape) + corner + shifts[best] + padding).T)] = True
    return shadow[padding:-padding, padding:-padding]


def _some_of(mask: np.ndarray, most: int = 150) -> np.ndarray:
    places = np.argwhere(mask)
    return places[:: math.ceil(len(places) / most)]


def _best_match(inside: np.ndarray, outside: np.ndarray) -> int | None:
    """The row (a shift) where a shape is most surely darker than its rim, if it is a shadow."""
    shape, rim = np.ma.masked_invalid(inside), np.ma.masked_invalid(outside)
    seen = np.minimum(shape.count(axis=1), rim.count(axis=1))
    best = np.ma.masked_where(
        seen < 6, (rim.mean(axis=1) - shape.mean(axis=1)) * np.sqrt(seen)
    ).argmax()
    if seen[best] < 6:
        return None
    # Most of the shape must be darker than most of the rim, which a mere front or shore is not.
    contrast = np.nanmedian(inside[best]) - np.nanquantile(outside[best], 0.4)
    return int(best) if contrast < math.log(MATCHED_BELOW) else None


def _swept(mask: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Every cell that some shift moves the mask onto."""
    swept = np.zeros_like(mask)
    height, width = mask.shape
    reach = np.abs(shifts).max()
    padded = np.pad(mask, reach)
    for top, left in reach - shifts:
        swept |= padded[top : top + height, left : left + width]
    return swept


def _local_median(values: np.ndarray, counted: np.ndarray, every: int = 4) -> np.ndarray:
    """Over about 2 km. Unlike a mean, it does not make the water beside a plume look dark."""
    sparse = np.where(counted, values, np.nan)[::every, ::every]
    padded = np.pad(sparse, 6, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (13, 13))
    ordered = np.sort(windows.reshape(*sparse.shape, -1))  # NaN sorts last
    middle = np.isfinite(ordered).sum(axis=-1, keepdims=True) // 2
    median = np.take_along_axis(ordered, middle, axis=-1)[..., 0]
    return median.repeat(every, axis=0).repeat(every, axis=1)[: len(values), : values.shape[1]]
