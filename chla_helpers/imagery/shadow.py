"""Cloud shadow in scenes that have no SCL band.

By its spectrum, shadow is just cleaner water, so it is found by its place: water that is darker
than its surroundings, on a cloud's side away from the sun. The work is done on coarse cells, in
fixed tiles, so a pixel gets the same answer whichever block or window it is read in.
"""

import math
from collections.abc import Callable
from functools import lru_cache, reduce

import astral.sun
import numpy as np
import pandas as pd
import rasterio.warp
from numpy.lib.stride_tricks import sliding_window_view
from rasterio.windows import Window, intersect
from scipy import ndimage

from ..core.settings import Preprocessing
from ..spectra.bands import Bands
from ..spectra.flags import CLOUD, NO_DATA, is_water, preprocess
from .grids import Grid
from .scene_names import overpass_hours

LOWEST_SUN = 70  # degrees from the zenith. ESA advises against measuring with L2A beyond it
CELL_METRES = 40
TILE = 256  # cells a side
MARGIN = 48  # cells around a tile, to see the sunlit ground beside a shadow
CLOUD_METRES = (200, 6000)  # the heights tried
FARTHEST_METRES = 10_000  # from a cloud to its shadow, when the sun is low
# Sentinel-2 looks up to 10° east or west, which displaces a cloud by this share of its height.
PARALLAX = (-0.16, -0.08, 0.0, 0.08, 0.16)
DARK_BELOW = 0.7  # a shadow's brightness, as a share of its surroundings'
NEAR_CLOUD_METRES = 3000
_BANDS = ["B2", "B3", "B4", "B8", "B11"]
_METRES_PER_DEGREE = 111_200
_SQUARE = np.ones((3, 3), bool)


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
    shifts, own = _shifts(scene), scene.cells.part(tile)
    wanted = own.padded(abs(shifts).max(initial=0) + MARGIN)
    around = scene.cells.part(scene.cells.window_within(wanted.bounds))
    bands = scene.read_bands(scene.bands, around)
    shadow = find_shadow(bands, shifts, NEAR_CLOUD_METRES / scene.cell_metres)
    return shadow[around.window_over(own.bounds).toslices()].copy()


@lru_cache(maxsize=32)
def _shifts(scene: Shadows) -> np.ndarray:
    """The rows and columns of cells from a cloud to each place where its shadow may lie."""
    longitude, latitude = scene.grid.centre
    eastward, northward = shadow_per_metre(scene.time, longitude, latitude)
    heights = np.arange(*CLOUD_METRES, scene.cell_metres / max(1, math.hypot(eastward, northward)))
    metres = np.concatenate([np.outer(heights, (eastward + lean, northward)) for lean in PARALLAX])
    metres = metres[np.hypot(*metres.T) <= FARTHEST_METRES]
    far = FARTHEST_METRES / _METRES_PER_DEGREE
    east, north = longitude + far / math.cos(math.radians(latitude)), latitude + far
    pixels = np.column_stack(
        scene.grid.pixels([longitude, east, longitude], [latitude, latitude, north])
    )
    cells = metres @ (pixels[1:] - pixels[0]) / FARTHEST_METRES / scene.step
    return cells.round().astype(int)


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


def find_shadow(bands: Bands, shifts: np.ndarray, near_cells: float) -> np.ndarray:
    """The dark water that a cloud may be shading."""
    flags = preprocess(bands, Preprocessing(glint=0, water_mask="B11" in bands))["flags"]
    cloud = ndimage.binary_opening(flags == CLOUD, _SQUARE)  # roofs and ships are smaller
    if not (cloud.any() and len(shifts)):
        return np.zeros_like(cloud)
    dark = water = is_water(flags) & ~ndimage.binary_dilation(flags == CLOUD)
    # A dark bloom is not dark in the infrared. The floor hides the noise of nearly black water.
    for band in np.fmax([bands["B3"], bands.get("B8", bands["B3"])], 0.002):
        dark = dark & (band < DARK_BELOW * _local_median(band, water))
    dark = ndimage.binary_opening(dark, _SQUARE)
    in_reach = _swept(cloud, shifts)
    if (dark & in_reach).any():  # then cloud is likely just beyond the scene's edge too
        near = ndimage.distance_transform_edt(~cloud) <= near_cells
        in_reach |= near & _swept(flags == NO_DATA, shifts, beyond=True)
    return ndimage.binary_dilation(dark & in_reach, _SQUARE)  # a shadow's edge is soft


def _swept(mask: np.ndarray, shifts: np.ndarray, beyond: bool = False) -> np.ndarray:
    """Every cell that some shift moves the mask onto. It goes on as `beyond` past its edge."""
    reach = int(abs(shifts).max())
    moved = sliding_window_view(np.pad(mask, reach, constant_values=beyond), mask.shape)
    return reduce(np.logical_or, (moved[*corner] for corner in np.unique(reach - shifts, axis=0)))


def _local_median(values: np.ndarray, counted: np.ndarray, every: int = 8) -> np.ndarray:
    """Over about 4 km. Unlike a mean, it does not make the water beside a plume look dark."""
    sparse = np.where(counted, values, np.nan)[::every, ::every]
    padded = np.pad(sparse, 6, constant_values=np.nan)
    windows = sliding_window_view(padded, (13, 13))
    ordered = np.sort(windows.reshape(*sparse.shape, -1))  # NaN sorts last
    middle = np.isfinite(ordered).sum(axis=-1, keepdims=True) // 2
    median = np.take_along_axis(ordered, middle, axis=-1)[..., 0]
    return median.repeat(every, axis=0).repeat(every, axis=1)[: len(values), : values.shape[1]]
