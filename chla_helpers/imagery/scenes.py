"""Local scenes as reflectance: their scale and offset are settled, and checked against pixels."""

import json
import math
from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from rasterio.windows import Window
from xarray.backends import BackendArray
from xarray.core import indexing

from ..core import settings
from ..core.errors import ChlaError, Unstated
from ..spectra.bands import DN_PER_REFLECTANCE, MSI, POSSIBLE_REFLECTANCE, bands_in
from .grids import Grid
from .scene_files import (
    BROWSER_SCALE,
    LIST_THE_BANDS,
    Layer,
    SceneFiles,
    describe_scene,
    probe,
    read_bands,
)
from .scene_names import SceneTime, is_from_browser, local_time, scene_time, undated
from .shadow import Shadows, is_sun_low

_SCL_CLASSES = set(range(12))
_QA60_CODES = {1024, 2048, 3072}
_Bands = namedtuple("_Bands", "B1 B2 B3 B4 B5 B6 B7 B8 B8A B9 B11 B12")
_ABSENT = _Bands(*np.full(12, np.nan))
_STRIP_ROWS = 1024
_ENOUGH = 0.05  # the share of pixels from which a kind of surface counts

# The darkest pixels of a real scene are near 0 in some band. The offset lifts them to 0.1.
OFFSET_SHOWS_ABOVE = 0.08
_NO_WATER_ABOVE = 0.15  # a scene this bright in every band is masked as cloud or land anyway
_OVERCAST_ABOVE = _NO_WATER_ABOVE + 0.1  # and so even with the offset
_TOO_NEGATIVE = -0.05
_USUAL_BRIGHTEST_BAND = (0.001, 3)


@dataclass(frozen=True)
class SceneOptions:
    name: str  # the file's or folder's, after its parent's if two scenes share it
    offsets: float | Mapping[str, float] | None = None
    scale: float | None = None
    time: pd.Timestamp | None = None
    alone: bool = False  # whether all this was stated for no other scene

    @classmethod
    def in_study(cls, name: str, options: settings.Imagery) -> "SceneOptions":
        time = pd.Timestamp(options.times[name]) if name in options.times else None
        return cls(name, options.offset, options.scale, time)

    @property
    def offset_by_name(self) -> bool:
        return isinstance(self.offsets, Mapping) and self.name in self.offsets

    @property
    def offset(self) -> float | None:
        """The scene's own entry, or else that of the longest pattern that fits it."""
        if not isinstance(self.offsets, Mapping):
            return self.offsets
        if self.name in self.offsets:
            return self.offsets[self.name]
        fitting = [pattern for pattern in self.offsets if _fits(self.name, pattern)]
        longest = [pattern for pattern in fitting if len(pattern) == max(map(len, fitting))]
        if len({self.offsets[pattern] for pattern in longest}) > 1:
            raise Unstated(
                f"{self.name} fits the offset patterns {longest}, which disagree. State its own, "
                f"as in {self.with_offset(-1000)}.",
                "offset",
            )
        return self.offsets[longest[0]] if longest else None

    def with_offset(self, offset: float) -> str:
        """The setting that gives this scene `offset`, and leaves the others as they are."""
        if isinstance(self.offsets, Mapping):
            table = dict(self.offsets)
        else:
            table = {} if self.offsets is None or self.alone else {"*": self.offsets}
        entries = (
            f"{json.dumps(key, ensure_ascii=False)} = {value:g}"
            for key, value in (table | {self.name: offset}).items()
        )
        return f"offset = {{ {', '.join(entries)} }}"


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or any(fnmatchcase(n, pattern) for n in (name, name.split("/")[-1]))


def check_scene_keys(names: Collection[str], options: settings.Imagery) -> None:
    """A misspelt name would leave its scene with another time or offset, unnoticed."""
    patterns = options.offset if isinstance(options.offset, dict) else {}
    stray = [("times", key) for key in options.times if key not in names]
    stray += [("offset", key) for key in patterns if not any(_fits(name, key) for name in names)]
    if stray:
        setting, key = stray[0]
        raise ChlaError(
            f'[imagery] {setting} has "{key}", which names no scene. Correct it or remove it. '
            f"The scenes have names such as {', '.join(sorted(names)[:3])}."
        )


def misfit(stored: np.ndarray, reflectance: np.ndarray) -> str | None:
    """In words, what speaks against that order. The arrays have a row a band, and NaN for 0."""
    for number, band in enumerate(stored, 1):
        values = band[~np.isnan(band)]
        # Sen2Cor clamps a black band to 1, which is a class that is never common.
        codes = set(np.unique(values))
        if codes <= _QA60_CODES or (codes <= _SCL_CLASSES and np.median(values) > 1):
            return f"band {number} holds classes or flags"
    values = np.nan_to_num(reflectance)
    pixels, usual, darkest = map(_Bands._make, [values, *np.quantile(values, [0.5, 0.01], axis=1)])

    def usual_of(kind: np.ndarray) -> _Bands:
        """NaN, which fails no test, where there is too little of it."""
        return _Bands(*np.median(values[:, kind], axis=1)) if kind.mean() >= _ENOUGH else _ABSENT

    plant = usual_of((pixels.B8 - pixels.B4 > 0.15) & (pixels.B8 > 2 * pixels.B4))
    water = usual_of(pixels.B3 - pixels.B8 > 0.01)
    from_nir, from_swir = pixels.B12 - pixels.B8, pixels.B12 - pixels.B11
    signs = {
        "the last band looks like B8A, as in alphabetical order": (
            abs(from_nir).mean() < 0.7 * abs(from_swir).mean() or np.median(from_swir) > 0.01
        ),
        "band 4 looks like near infrared": (pixels.B4 - np.fmax(pixels.B3, pixels.B5) > 0.08).mean()
        > _ENOUGH,
        "band 3 is too dark for green": min(usual.B1, usual.B4) > 2 * usual.B3,
        "the first bands are as blue as the top of the atmosphere": (
            darkest.B1 - darkest.B12 > 0.08 and darkest.B1 > darkest.B2 > darkest.B3
        ),
        "plants are not bright in all of bands 7 to 10": min(plant.B7, plant.B8A, plant.B9)
        < 0.6 * plant.B8,
        "plants lack their red edge or their fall in the last two bands": (
            plant.B5 >= plant.B6 or min(plant.B11, 0.85 * plant.B8) <= plant.B12
        ),
        "water is not dark in the last two bands": max(water.B11, water.B12) > water.B7 + 0.015,
    }
    return next(filter(signs.get, signs), None)


def calibrated(files: SceneFiles, options: SceneOptions) -> SceneFiles:
    """The scene with a scale and an offset for each band. It raises `Unstated` when in doubt."""
    spectral = bands_in(files.layers)
    stored = probe(files, spectral)
    values = stored[~np.isnan(stored)]
    in_dn = bool((values == values.round()).all() or np.median(values) > POSSIBLE_REFLECTANCE[1])
    layers = {name: _settled(files.layers[name], options, in_dn) for name in spectral}
    if values.size and files.sensor == MSI:
        dn = [
            row * layer.dn_per_value + layer.offset
            for row, layer in zip(stored, layers.values(), strict=True)
        ]
        reflectance = dict(zip(spectral, np.array(dn) / DN_PER_REFLECTANCE, strict=True))
        if files.order_is_assumed:
            _check_order(options.name, stored, reflectance)
        if options.scale:
            _check_stated_scale(files, options, values, reflectance)
        elif files.layers[spectral[0]].dn_per_value is None:
            _check_usual_scale(options.name, values, reflectance)
        _check_offset(files.layers[spectral[0]].offset, options, reflectance)
    if "SCL" in files.layers and (probe(files, ["SCL"]) % 1 > 0).any():
        raise ChlaError(
            f"{options.name}: its SCL band is not whole numbers, as if it had been scaled or "
            "averaged. Export SCL as it is, or leave it out."
        )
    return replace(files, layers=files.layers | layers)


def _settled(layer: Layer, options: SceneOptions, in_dn: bool) -> Layer:
    if options.scale:
        dn_per_value = DN_PER_REFLECTANCE / options.scale
    else:
        dn_per_value = layer.dn_per_value or (1.0 if in_dn else DN_PER_REFLECTANCE)
    offset = (layer.offset or 0.0) if options.offset is None else options.offset
    factor = math.pi if layer.is_rrs else 1.0
    return replace(layer, dn_per_value=dn_per_value * factor, offset=offset * factor)


def _check_order(name: str, stored: np.ndarray, reflectance: dict[str, np.ndarray]) -> None:
    if reason := misfit(stored, np.array(list(reflectance.values()))):
        raise Unstated(
            f"{name} has 12 unnamed bands that do not look like L2A's B1 to B12: {reason}.",
            "bands",
            advice=LIST_THE_BANDS,
        )


def _check_stated_scale(
    files: SceneFiles, options: SceneOptions, stored: np.ndarray, reflectance: dict[str, np.ndarray]
) -> None:
    own = float(files.tags.get("BOA_QUANTIFICATION_VALUE", 0))
    if is_from_browser(files.layers[next(iter(reflectance))].path.name) and _is_stretched_dn(
        stored
    ):
        own = BROWSER_SCALE
    if own and own != options.scale:
        raise Unstated(f"{options.name} has its own scale of {own:g}. Remove scale.", "scale")
    usual = np.median(np.nanmax(list(reflectance.values()), axis=0))
    if not options.offset and not _USUAL_BRIGHTEST_BAND[0] < usual < _USUAL_BRIGHTEST_BAND[1]:
        raise Unstated(
            f"With a scale of {options.scale:g}, {options.name} has a reflectance of about "
            f"{usual:.2g}. Remove scale, or state the stored value of a reflectance of 1.",
            "scale",
        )


def _check_usual_scale(name: str, stored: np.ndarray, reflectance: dict[str, np.ndarray]) -> None:
    brightest = np.fmax.reduce(list(reflectance.values()))
    # Cloud and snow can exceed 1, but then they do so in green too.
    impossible = (brightest > 1.2) & (reflectance.get(MSI.green, brightest) < brightest / 2)
    if impossible.mean() > 0.02 or (brightest > 2.5).mean() > 0.1 or _is_stretched_dn(stored):
        raise Unstated(
            f"{name} has values that fit neither reflectance nor DN, and no metadata gives their "
            f"scale. A reflectance of 1 is stored as {BROWSER_SCALE} in 16-bit files from "
            f"Copernicus Browser, and as {DN_PER_REFLECTANCE} in DN.",
            "scale",
            advice=f"State it under [imagery]: scale = {BROWSER_SCALE} or "
            f"scale = {DN_PER_REFLECTANCE}.",
        )


def _is_stretched_dn(stored: np.ndarray) -> bool:
    """Whole DN that were stretched to 16 bits can only take one value in six or seven."""
    step = BROWSER_SCALE / DN_PER_REFLECTANCE
    values = stored[stored > step].astype(float)
    return bool((abs(values - step * (values / step).round()) < 1).all()) and len(set(values)) >= 10


def _check_offset(
    in_metadata: float | None, options: SceneOptions, reflectance: dict[str, np.ndarray]
) -> None:
    name, stated = options.name, options.offset
    offset = in_metadata if stated is None else stated
    darkest, dark = np.nanquantile(np.fmin.reduce(list(reflectance.values())), [0.01, 0.1])
    if_bright = f"If it is really that bright, state {options.with_offset(0)}."
    if offset is None and OFFSET_SHOWS_ABOVE < darkest < _OVERCAST_ABOVE:
        raise Unstated(
            f"{name} seems to carry the +1000 DN offset of processing baseline 04.00: its darkest "
            f"pixels have a reflectance of {darkest:.3f}, and no metadata says so.",
            "offset",
            advice="State offset = -1000 under [imagery] if all scenes carry it, or "
            f"{options.with_offset(-1000)} for this one. {if_bright}",
        )
    # What was stated for many scenes at once is doubted sooner.
    in_bulk = stated is not None and not (options.alone or options.offset_by_name)
    if offset and (darkest if in_bulk else dark) < _TOO_NEGATIVE:
        raise Unstated(
            f"With an offset of {offset:g}, {name} has reflectance down to {darkest:.3f}, so the "
            "offset was already removed (Earth Engine does this).",
            "offset",
            advice="State offset = 0 if that is so of all scenes, or "
            f"{options.with_offset(0)} for this one.",
        )
    looks_lifted = stated == 0 and OFFSET_SHOWS_ABOVE < darkest < _NO_WATER_ABOVE
    if looks_lifted and not options.offset_by_name and (in_bulk or _has_plants(reflectance)):
        raise Unstated(
            f"With an offset of 0, the darkest pixels of {name} have a reflectance of "
            f"{darkest:.3f}, so it seems to carry the +1000 DN offset.",
            "offset",
            advice=f"State {options.with_offset(-1000)}. {if_bright}",
        )


def _has_plants(reflectance: dict[str, np.ndarray]) -> bool:
    """Unlike glint, sand or snow, plants are always dark in some band."""
    if not {MSI.red, MSI.nir} <= set(reflectance):
        return False
    return bool((reflectance[MSI.nir] - reflectance[MSI.red] > 0.15).mean() > 0.01)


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
        attrs["low_sun"] = is_sun_low(scene.time.when, *files.grid.centre)
    return files.grid.dataset(layers, attrs)


class Scene(ABC):
    """One granule's bands. Where it has no SCL, the shadows of its clouds are worked out."""

    def __init__(self, grid: Grid, layers: list[str], when: pd.Timestamp | None) -> None:
        self.grid, self.when = grid, when
        can_cast = when is not None and MSI.green in layers and "SCL" not in layers
        self.names = [*layers, "cloudy"] if can_cast else layers

    @abstractmethod
    def bands(self, names: Sequence[str], grid: Grid) -> dict[str, np.ndarray]: ...

    @cached_property
    def _shadows(self) -> Shadows:
        return Shadows(self.bands, self.names, self.grid, self.when)

    def read(self, names: Sequence[str], grid: Grid) -> dict[str, np.ndarray]:
        bands = self.bands([name for name in names if name != "cloudy"], grid)
        return bands | {"cloudy": self._shadows.on(grid)} if "cloudy" in names else bands


class LocalScene(Scene):
    """One version of a scene's files, and all that has been worked out from it."""

    def __init__(self, files: SceneFiles, options: SceneOptions) -> None:
        self.files, self.options = files, options
        self.time = SceneTime(options.time) if options.time else files.time()
        when = self.time.when if self.time and files.sensor == MSI else None
        super().__init__(files.grid, files.names, when)

    @cached_property
    def calibrated(self) -> SceneFiles:
        return calibrated(self.files, self.options)

    def bands(self, names: Sequence[str], grid: Grid) -> dict[str, np.ndarray]:
        return read_bands(self.calibrated, names, grid)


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
        thin = tuple(slice(None, None, getattr(at, "step", None)) for at in key)
        # In strips, so that a thinned band is never held at full size.
        strips = np.array_split(rows.ravel(), 1 + np.ptp(rows) // _STRIP_ROWS)
        parts = [self._spanning(strip, columns)[thin].ravel() for strip in strips if strip.size]
        return np.concatenate(parts).reshape(rows.shape + columns.shape)

    def _spanning(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        spans = [(int(axis.min()), int(axis.max()) + 1) for axis in (rows, columns)]
        part = self.scene.files.grid.part(Window.from_slices(*spans))
        return self.scene.read([self.name], part)[self.name]


def check_scene(path: Path, options: settings.Imagery) -> tuple[str, list[str]]:
    """Read a scene as a study would, and give what it holds in words, and its bands."""
    stated = SceneOptions.in_study(path.name, options)
    try:
        scene = LocalScene(describe_scene(path, options.bands), stated)
    except Unstated:  # its bands cannot be guessed, so its date is asked for along with them
        if not (stated.time or scene_time({}, [path.name])):
            raise undated(stated.name) from None
        raise
    local_time(scene.time, scene.grid, "UTC", stated.name)
    files = scene.calibrated
    bands = bands_in(files.layers)
    layer = files.layers[bands[0]]
    scale = DN_PER_REFLECTANCE / (layer.dn_per_value or 1) * (math.pi if layer.is_rrs else 1)
    return (
        f"bands {', '.join(bands)}, "
        f"{'with' if 'SCL' in files.layers else 'without'} SCL; "
        f"{'Rrs, ' if layer.is_rrs else ''}scale {scale:g}, offset {layer.offset:g}; "
        f"taken {scene.time}"
    ), bands
