"""Local scenes as lazy reflectance."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr
from rasterio.windows import Window
from xarray.backends import BackendArray
from xarray.core import indexing

from ..core.errors import ChlaError
from ..spectra.bands import MSI
from .grids import Grid
from .scene_files import SceneFiles, describe_scene
from .scene_options import SceneOptions
from .scene_pixels import read_bands
from .scene_scaling import calibrated
from .scene_times import SceneTime
from .shadow import Shadows


def open_scene(
    path: str | Path,
    offset: float | Mapping[str, float] | None = None,
    bands: Sequence[str] | None = None,
    sensor: str | None = None,
    scale: float | None = None,
) -> xr.Dataset:
    """Open a Sentinel-2 L2A scene on disk. Pixels are read when they are used.

    Parameters
    ----------
    path : str or Path
        A multi-band file, or a folder or zip of band files, such as a .SAFE product.
    offset : float or dict, optional
        In DN, such as -1000, or by scene name or wildcard pattern. It overrides the metadata.
    bands : list of str, optional
        The names of all of a file's bands, in order.
    sensor : {"Sentinel-2", "Zhuhai-1"}, optional
        By default the one in the metadata, or else Sentinel-2.
    scale : float, optional
        The stored value of a reflectance of 1, such as 65535.

    Returns
    -------
    xarray.Dataset
        Reflectance from 0 to 1 in the variables B1 to B12, with NaN for no data, and any `SCL`.
        A dated scene without `SCL` has `cloudy` instead, which is 1 in the shadow of a cloud.

    Examples
    --------
    >>> scene = ch.open_scene("scene.tif")
    >>> round(float(scene.B3.mean()), 3)
    0.05
    """
    if scale is not None and not scale > 0:
        raise ChlaError(f"scale is the stored value of a reflectance of 1, so not {scale}.")
    options = SceneOptions(Path(path).name, offset, scale, alone=True)
    scene = LocalScene(describe_scene(path, bands, sensor), options)
    files = scene.calibrated
    layers = {name: indexing.LazilyIndexedArray(_LazyBand(scene, name)) for name in scene.names}
    attrs: dict[str, object] = {"scenes": [files.path.name], "source": str(files.path.resolve())}
    attrs |= {"sensor": files.sensor.name, "simulated": "SIMULATED" in files.tags}
    if scene.time:
        attrs["date"] = f"{scene.time.when:%Y-%m-%d}"
    return files.grid.dataset(layers, attrs)


class LocalScene:
    """One version of a scene's files, and all that has been worked out from it."""

    def __init__(self, files: SceneFiles, options: SceneOptions) -> None:
        self.files, self.options = files, options
        self.time = SceneTime(options.time) if options.time else files.time()

    @cached_property
    def calibrated(self) -> SceneFiles:
        return calibrated(self.files, self.options)

    @cached_property
    def _shadows(self) -> Shadows | None:
        files = self.files
        if self.time is None or files.sensor != MSI or MSI.green not in files.layers:
            return None
        return Shadows(self.bands, files.names, files.grid, self.time.when)

    @property
    def names(self) -> list[str]:
        needs_shadow = "SCL" not in self.files.layers and self._shadows
        return [*self.files.names, *(["cloudy"] if needs_shadow else [])]

    def bands(self, names: Sequence[str], grid: Grid) -> dict[str, np.ndarray]:
        return read_bands(self.calibrated, names, grid)

    def read(self, names: Sequence[str], grid: Grid) -> dict[str, np.ndarray]:
        bands = self.bands([name for name in names if name != "cloudy"], grid)
        if "cloudy" in names:
            shadows = self._shadows
            bands["cloudy"] = shadows.on(grid) if shadows else np.zeros(grid.shape, np.float32)
        return bands


class _LazyBand(BackendArray):
    def __init__(self, scene: LocalScene, name: str) -> None:
        self.scene, self.name = scene, name
        self.shape, self.dtype = scene.files.grid.shape, np.dtype("float32")

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple) -> np.ndarray:
        rows, columns = (np.arange(size)[at] for size, at in zip(self.shape, key, strict=True))
        if not (rows.size and columns.size):
            return np.empty(rows.shape + columns.shape, self.dtype)
        spans = [(int(axis.min()), int(axis.max()) + 1) for axis in (rows, columns)]
        part = self.scene.files.grid.part(Window.from_slices(*spans))
        values = self.scene.read([self.name], part)[self.name]
        return values[
            tuple(slice(None, None, at.step) if isinstance(at, slice) else 0 for at in key)
        ]
