"""Cloud-optimised GeoTIFFs, written block by block and read back for figures."""

from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import rasterio
import rasterio.shutil
import tifffile
from rasterio.windows import Window

from ..core.runtime import in_threads
from ..core.storage import atomic
from .grids import Grid
from .scene_files import readable
from .source import BLOCK

if TYPE_CHECKING:
    import xarray as xr

# A block is read with a margin, so this holds three rows of a full tile's blocks.
GDAL_CACHE_BYTES = 512 * 2**20
NOISE_BITS = 14  # of a float's 23. Rounding them away moves a value by under 0.1%.
# Only the finished file is compressed.
_DRAFT = {
    "tiled": True,
    "blockxsize": BLOCK,
    "blockysize": BLOCK,
    "interleave": "band",
    "bigtiff": "yes",
}
COUNTS = {"flags", "dates"}


def write_raster(
    path: str | Path,
    grid: Grid,
    read: Callable[[Window], Mapping[str, np.ndarray]],
    tags: Callable[[], Mapping[str, str]],
    workers: int | None = None,
) -> Path:
    """One named float32 band for each layer that `read` gives. `tags` is called last."""
    windows = grid.windows(BLOCK)
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), atomic(path) as scratch:
        blocks = in_threads(read, windows, "Mapping", workers)
        first, draft = next(blocks), scratch.with_name(f"draft-{scratch.name}")
        profile = {"dtype": "float32", "nodata": np.nan, "count": len(first), **grid._asdict()}
        with rasterio.open(draft, "w", "GTiff", **profile, **_DRAFT) as file:
            file.descriptions = tuple(first)
            for window, layers in zip(windows, chain([first], blocks), strict=True):
                file.write(np.stack([_stored(*layer) for layer in layers.items()]), window=window)
            file.update_tags(**tags())
        try:
            # Each tile is read just once, so a small cache will do.
            with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES // 8, GDAL_NUM_THREADS="ALL_CPUS"):
                _optimise_for_cloud(draft, scratch, max(grid.shape))
        except Exception as error:  # GDAL's errors here have no public class
            raise OSError(str(error)) from error
    return Path(path)


def _stored(name: str, layer: np.ndarray) -> np.ndarray:
    """Rounded as by GDAL's DISCARD_LSB, which is slower."""
    values = layer.astype(np.float32)
    if name not in COUNTS:
        bits = values.view(np.uint32)
        bits += 2 ** (NOISE_BITS - 1)
        bits &= 2**32 - 2**NOISE_BITS
    return values


def _optimise_for_cloud(draft: Path, target: Path, longest_side: int) -> None:
    # The COG driver would need twice the memory to make the overviews.
    with rasterio.open(draft, "r+") as file:
        file.build_overviews([2**n for n in range(1, 12) if longest_side > BLOCK * 2 ** (n - 1)])
    _check_whole(draft)
    # Zstandard is smaller and quicker, but fewer programs read it.
    rasterio.shutil.copy(draft, target, "COG", bigtiff="if_safer", compress="deflate", level=1)
    _check_whole(target)


def _check_whole(path: Path) -> None:
    """GDAL only logs a write that fails while a file closes."""
    with tifffile.TiffFile(path) as file:
        pages = list(file.pages)
        spans = [(np.array(page.dataoffsets), np.array(page.databytecounts)) for page in pages]
    file_size = path.stat().st_size
    complete = [sizes.all() and (starts + sizes).max() <= file_size for starts, sizes in spans]
    if not spans or not all(complete):
        raise OSError("the raster is incomplete")


def open_map(path: str | Path, longest_side: int | None = None) -> "xr.Dataset":
    """Read a map that `map_scene` or a mapper wrote.

    Parameters
    ----------
    path : str or Path
    longest_side : int, optional
        In pixels. A larger map is thinned to this size, as for a figure.

    Returns
    -------
    xarray.Dataset
        A variable for each layer, such as estimate, low, high and flags. The file's tags are its
        attrs.
    """
    with readable(Path(path)), rasterio.open(path) as file:
        step = max(file.shape) / min(longest_side or max(file.shape), max(file.shape))
        height, width = (max(1, round(size / step)) for size in file.shape)
        transform = file.transform * file.transform.scale(file.width / width, file.height / height)
        layers = dict(
            zip(file.descriptions, file.read(out_shape=(file.count, height, width)), strict=True)
        )
        return Grid(file.crs.to_string(), transform, width, height).dataset(layers, file.tags())
