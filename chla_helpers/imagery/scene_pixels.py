"""Read a scene's pixels onto any grid."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np
import rasterio
import rasterio.warp
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from ..spectra.bands import DN_PER_REFLECTANCE, POSSIBLE_REFLECTANCE
from .grids import Grid
from .scene_files import Layer, SceneFiles, open_raster, readable

_PROBE_PIXELS = 80_000
_PROBE_PIXELS_A_BLOCK = 16_000


def probe(files: SceneFiles, names: list[str]) -> np.ndarray:
    """Stored values from all over the scene, a row a band, with NaN for no data and for 0."""
    windows = files.grid.windows(256)
    found, count = [], 0
    for at in np.random.default_rng(0).permutation(len(windows)):
        part = files.grid.part(windows[at])
        block = np.stack([band.ravel() for band in _stored(files, names, part).values()])
        valid = (block > -5000) & (block < 60_000) & (block != 0)
        pixels = np.flatnonzero(valid.any(axis=0))
        pixels = pixels[:: 1 + pixels.size // _PROBE_PIXELS_A_BLOCK]
        found.append(np.where(valid, block, np.nan).take(pixels, axis=1))
        count += pixels.size
        if count > _PROBE_PIXELS:
            break
    return np.concatenate(found, axis=1)


def read_bands(files: SceneFiles, names: Sequence[str], grid: Grid) -> dict[str, np.ndarray]:
    """Bands of a `calibrated` scene on any grid, by nearest neighbour."""
    bands, green = _stored(files, names, grid), files.sensor.green
    for name, values in bands.items():
        layer = files.layers[name]
        zero = values == 0
        # Zero is real where Earth Engine clamped a dark band, but no water or land lacks green.
        if zero.any() and name != "SCL" and not layer.offset and green in files.layers:
            zero &= ~(_stored(files, [green], grid)[green] > 0)
        if name != "SCL":
            values *= layer.dn_per_value
            values += layer.offset
            values /= DN_PER_REFLECTANCE
            zero |= (values < POSSIBLE_REFLECTANCE[0]) | (values > POSSIBLE_REFLECTANCE[1])
        values[zero] = np.nan
    return bands


def _stored(files: SceneFiles, names: Sequence[str], grid: Grid) -> dict[str, np.ndarray]:
    """Bands of one file are read in one call."""
    found = {}
    for address, group in groupby(names, lambda name: files.layers[name].address):
        layers = {name: files.layers[name] for name in group}
        with readable(files.path), np.errstate(over="ignore"):
            file = _opened(address, files.version, threading.get_ident())
            values = _on_grid(file, list(layers.values()), grid)
            for (name, layer), band in zip(layers.items(), values, strict=True):
                if layer.nodata is not None:
                    band[band == np.float32(layer.nodata)] = np.nan
                found[name] = band
    return found


@lru_cache(maxsize=128)
def _opened(address: str, version: str, thread: int) -> rasterio.DatasetReader:
    """An open file keeps its decoded blocks. GDAL's handles cannot be shared between threads."""
    return open_raster(address, OVERVIEW_LEVEL="NONE")  # overviews may hold averages


def _on_grid(file: rasterio.DatasetReader, layers: list[Layer], grid: Grid) -> np.ndarray:
    indexes, place = [layer.index for layer in layers], ~file.transform * grid.transform
    (left, top), (right, bottom) = place * (0, 0), place * (grid.width, grid.height)
    is_within = 0 <= left < right <= file.width and 0 <= top < bottom <= file.height
    if is_within and grid.crs == layers[0].grid.crs and len(set(file.dtypes)) == 1:
        window = Window(left, top, right - left, bottom - top)
        return file.read(indexes, window=window, out_shape=grid.shape, out_dtype="float32")
    with WarpedVRT(file, dtype="float32", nodata=np.nan, tolerance=1e-3, **grid._asdict()) as view:
        return view.read(indexes)
