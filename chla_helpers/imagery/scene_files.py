"""A scene's files: which band is where, what the metadata says of it, and its stored pixels."""

import logging
import re
import threading
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path, PurePath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.errors
import rasterio.warp
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from ..core.errors import ChlaError, Unstated, check_limit
from ..core.storage import digest, fingerprint
from ..spectra.bands import (
    DN_PER_REFLECTANCE,
    MSI,
    POSSIBLE_REFLECTANCE,
    SENSORS,
    SENTINEL2,
    Sensor,
    bands_in,
    sensor_of,
)
from .grids import Grid
from .scene_names import (
    Label,
    SceneTime,
    baseline_in,
    is_from_browser,
    labels,
    refuse_other_satellites,
    says_top_of_atmosphere,
    scene_time,
)

_METADATA_BAND_ORDER = [*list(SENTINEL2)[:10], "B10", "B11", "B12"]
_PRODUCT_TAGS = [
    "PRODUCT_START_TIME",
    "PRODUCT_TYPE",
    "BOA_QUANTIFICATION_VALUE",
    "PROCESSING_BASELINE",
]
_PRODUCT_METADATA = r"MTD_MSIL.*\.xml"
_GRANULE_METADATA = r"(MTD_TL|granule_metadata)\.xml"

# Raw deliveries have no map coordinates, and a scene that lacks them gets an error of our own.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
logging.getLogger("tifffile").setLevel(logging.ERROR)  # it grumbles at tags that GDAL reads

RASTER_SUFFIXES = {".tif", ".tiff", ".jp2", ".img", ".dat", ".vrt"}
BROWSER_SCALE = 65535  # a reflectance of 1 in Copernicus Browser's 16-bit files
LIST_THE_BANDS = (
    'List them all in order under [imagery], as in bands = ["B2", "B3", "B11", "QA60"].'
)
_SNAP_HEADER_TAG = 65000
_NOT_READ = {
    ".dim": "SNAP's header. Open the .data folder beside it",
    ".nc": "NetCDF, which is not read. Export it as a GeoTIFF, from SNAP or with rio.to_raster",
}

_TURNS: dict[str, threading.Lock] = defaultdict(threading.Lock)
_PROBE_PIXELS = 80_000
_PROBE_PIXELS_A_BLOCK = 16_000


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


class Member(NamedTuple):
    inner: PurePath  # its place in the folder or zip
    address: str  # what GDAL opens
    file: Path | zipfile.Path


def members(container: Path) -> list[Member]:
    root: Path | zipfile.Path = container
    prefix, names = "", [path.relative_to(container).as_posix() for path in container.rglob("*")]
    if is_zip(container):
        root = zipfile.Path(archive := zipfile.ZipFile(container))
        prefix, names = "/vsizip/", archive.namelist()
    start = prefix + container.absolute().as_posix()
    found = [Member(PurePath(name), f"{start}/{name}", root / name) for name in sorted(names)]
    return [member for member in found if not member.inner.name.startswith(".")]


def product_metadata(files: list[Member]) -> tuple[dict[str, str], dict[str, float] | None]:
    """Tags, and the offsets by band. Those are None without the product's metadata."""
    product, granule = (
        next(
            (each.file.read_bytes() for each in files if re.fullmatch(name, each.inner.name)), None
        )
        for name in (_PRODUCT_METADATA, _GRANULE_METADATA)
    )
    tags, offsets = {}, None
    if product is not None:
        root = ElementTree.fromstring(product)
        tags = {tag: root.findtext(f".//{tag}", "") for tag in _PRODUCT_TAGS}
        offsets = {
            _METADATA_BAND_ORDER[int(element.attrib["band_id"])]: float(element.text or 0)
            for element in root.iter("BOA_ADD_OFFSET")
        }
        # The time in the granule's name is nearer the overpass than the start of the datatake.
        if named := re.match(r"GRANULE/\w+_(\d{8}T\d{6})/", root.findtext(".//IMAGE_FILE", "")):
            tags["SENSING_TIME"] = named[1]
    if granule and (sensed := ElementTree.fromstring(granule).findtext(".//SENSING_TIME")):
        tags["SENSING_TIME"] = sensed
    return {tag: text for tag, text in tags.items() if text}, offsets


@dataclass(frozen=True)
class Layer:
    """One band of one file. Reflectance is (stored value × dn_per_value + offset) / 10,000."""

    path: Path
    address: str  # what GDAL opens, which differs from the path inside a zip
    index: int
    dtype: str
    grid: Grid
    nodata: float | None
    dn_per_value: float | None  # None until the values show whether they are DN or reflectance
    offset: float | None  # None where nothing states it
    is_rrs: bool = False  # per steradian, so π times smaller than reflectance


Labelled = tuple[Label, Layer]


@dataclass(frozen=True)
class SceneFiles:
    path: Path
    layers: dict[str, Layer]
    tags: dict[str, str]
    sensor: Sensor
    version: str  # its fingerprint when it was described
    order_is_assumed: bool

    @cached_property
    def grid(self) -> Grid:
        """The finest of the bands' grids."""
        grids = [layer.grid for layer in self.layers.values()]
        return min(grids, key=lambda grid: abs(grid.transform.a))

    @cached_property
    def names(self) -> list[str]:
        return [*bands_in(self.layers), *({"SCL"} & set(self.layers))]

    def time(self) -> SceneTime | None:
        paths = dict.fromkeys([self.path, *(layer.path for layer in self.layers.values())])
        return scene_time(self.tags, (path.name for path in paths))

    def baseline(self) -> str | None:
        """The version of ESA's processing, such as "04.00", if a tag or a name gives it."""
        if stated := re.fullmatch(r"\d\d?\.\d\d?", self.tags.get("PROCESSING_BASELINE", "")):
            return f"{float(stated[0]):05.2f}"
        files = [layer.path.name for layer in self.layers.values()]
        return baseline_in([self.tags.get("PRODUCT_ID", ""), self.path.name, *files])


def scene_fingerprint(path: Path) -> str:
    """A VRT's covers its sources."""
    if path.suffix.lower() != ".vrt" or not path.exists():
        return fingerprint(path)
    with readable(path), rasterio.open(path) as file:
        return digest(fingerprint(path), [scene_fingerprint(Path(f)) for f in file.files[1:]])


def open_raster(address: str, **options: str) -> rasterio.DatasetReader:
    """GDAL looks for sidecars by name, rather than by listing a folder of thousands of scenes."""
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True):
        return rasterio.DatasetReader(address, **options)


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise ChlaError(f"{path} cannot be read ({error}).") from None
    except (
        rasterio.errors.RasterioError,
        ElementTree.ParseError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ChlaError(
            f"{path} is damaged, incomplete or not a raster ({error.__cause__ or error}). "
            "Download or export it again."
        ) from None


def describe_scene(
    path: str | Path, bands: Sequence[str] | None = None, sensor: str | None = None
) -> SceneFiles:
    """Read the metadata of a multi-band file, or of a folder or zip of band files."""
    path = Path(path)
    if not path.exists():
        raise ChlaError(f"There is no scene at {path}.")
    if advice := _NOT_READ.get(path.suffix.lower()):
        raise ChlaError(f"{path.name} is {advice}.")
    version, is_folder = scene_fingerprint(path), path.is_dir() or is_zip(path)
    with readable(path):
        found, tags, assumed = _folder(path) if is_folder else _stack(path, bands)
    sensor = sensor or (tags["SENSOR"] if tags.get("SENSOR") in SENSORS else MSI.name)
    if sensor == MSI.name:
        _refuse_other_products(path.name, found, tags, stated=bool(bands) and not is_folder)
    layers = _finest(path.name, found)
    if not bands_in(layers):
        raise ChlaError(
            f"{path.name} has no bands with names such as B02 or B8A. If it holds whole scenes, "
            f'unzip it, or name them as "{path.name}/*.tif".'
        )
    scene = SceneFiles(path, layers, tags, sensor_of(layers, sensor), version, assumed)
    check_limit("pixels in a scene or map", scene.grid.width * scene.grid.height, path.name)
    return scene


def _refuse_other_products(
    scene: str, bands: list[Labelled], tags: dict[str, str], stated: bool
) -> None:
    """Bands that the user has `stated` overrule the file's name."""
    found, files = [label for label, _ in bands], [layer.path.name for _, layer in bands]
    names = [
        *([] if stated else [*files, scene]),
        tags.get("PRODUCT_TYPE", ""),
        tags.get("PRODUCT_ID", ""),
    ]
    refuse_other_satellites(scene, names)
    # ACOLITE and C2RCC start from L1C, and their results often keep its name.
    corrected = any(label.by_wavelength or label.quantity != "surface" for label in found)
    uncorrected = any(label.band == "B10" or label.quantity == "toa" for label in found)
    if uncorrected or (says_top_of_atmosphere(names) and not corrected):
        raise ChlaError(
            f"{scene} is top-of-atmosphere L1C, not L2A. Download the L2A product of "
            "the same scene, or correct it with Sen2Cor."
        )


def _layers(path: Path, address: str) -> tuple[list[Layer], list[str], dict[str, str]]:
    file = open_raster(address)
    if not (file.crs and (file.crs.is_projected or file.crs.is_geographic)):
        raise ChlaError(
            f"{path.name} has no coordinate system that places it on Earth. Export it as a GeoTIFF."
        )
    if file.transform.b or file.transform.d:
        raise ChlaError(f"{path.name} is rotated. Reproject it to a north-up grid.")
    grid, tags = Grid(file.crs.to_string(), file.transform, file.width, file.height), file.tags()
    layers = [
        Layer(path, address, index, dtype, grid, nodata, *_scaling(file, index, tags))
        for index, dtype, nodata in zip(file.indexes, file.dtypes, file.nodatavals, strict=True)
    ]
    return layers, [name or "" for name in file.descriptions], tags


def _scaling(
    file: rasterio.DatasetReader, index: int, tags: dict[str, str]
) -> tuple[float | None, float | None]:
    scale, shift = file.scales[index - 1], file.offsets[index - 1]
    stated = (tags | file.tags(index)).get("BOA_ADD_OFFSET")
    offset = float(stated) if stated else None
    if scale != 1:
        return scale * DN_PER_REFLECTANCE, shift * DN_PER_REFLECTANCE or offset
    return None, shift or offset


def _labelled(layer: Layer, label: Label) -> Layer:
    """The layer, with what its name adds to its metadata."""
    if label.band == "SCL":
        return layer
    if layer.dtype in ("uint8", "int8"):
        raise ChlaError(
            f"{layer.path.name} is an 8-bit picture. Export the raw bands as 32-bit or 16-bit TIFF."
        )
    from_browser = is_from_browser(layer.path.name)
    if from_browser and layer.dtype == "uint16" and layer.dn_per_value is None:
        layer = replace(layer, dn_per_value=DN_PER_REFLECTANCE / BROWSER_SCALE)
    if layer.offset is None and (from_browser or label.by_wavelength):
        layer = replace(layer, offset=0.0)  # both write reflectance, not DN
    return replace(layer, is_rrs=label.quantity == "rrs")


def _stack(path: Path, listed: Sequence[str] | None) -> tuple[list[Labelled], dict[str, str], bool]:
    """The bands, the tags, and whether the order of unnamed bands was assumed."""
    layers, descriptions, tags = _layers(path, str(path))
    found = labels(listed or descriptions, path.name)
    if not any(found):
        found = labels(_snap_band_names(path), path.name)
    assumed = not any(found) and not listed and len(layers) == len(SENTINEL2)
    if assumed:
        found = labels(list(SENTINEL2), path.name)
    if len(found) != len(layers) or not any(found):
        refuse_other_satellites(path.name, [path.name])
        _labelled(layers[0], Label("", "surface"))  # a picture has no bands to list
        problem = f"{path.name} has {len(layers)} bands, and names for {sum(map(bool, found))}."
        if says_top_of_atmosphere([path.name]):
            problem += " Its name says top-of-atmosphere L1C: go on only if it was corrected since."
        raise Unstated(problem, "bands", advice=LIST_THE_BANDS)
    return (
        [(label, layer) for label, layer in zip(found, layers, strict=True) if label],
        tags,
        assumed,
    )


def _snap_band_names(path: Path) -> list[str]:
    """SNAP keeps the names in a header of its own, which GDAL does not read."""
    import tifffile

    with suppress(tifffile.TiffFileError), tifffile.TiffFile(path) as file:
        header = str(file.pages.first.tags.valueof(_SNAP_HEADER_TAG, ""))
        bands = re.findall(r"(?s)<Spectral_Band_Info>.*?</Spectral_Band_Info>", header)
        return [name for band in bands for name in re.findall(r"<BAND_NAME>(.*?)<", band)]
    return []


def _folder(path: Path) -> tuple[list[Labelled], dict[str, str], bool]:
    files = members(path)
    product_tags, offsets = product_metadata(files)
    rasters = [file for file in files if file.inner.suffix.lower() in RASTER_SUFFIXES]
    found = labels([file.inner.stem for file in rasters], path.name)
    bands: list[Labelled] = []
    tags: dict[str, str] = {}
    for file, label in zip(rasters, found, strict=True):
        if not label:
            continue
        (layer, *others), _, own = _layers(path / file.inner, file.address)
        # Neither a coloured picture of the classes, nor what the Browser's stretch leaves of them.
        stretched = is_from_browser(layer.path.name) and "int" in layer.dtype
        if label.band == "SCL" and (len(others) > 1 or stretched):
            continue
        if offsets is not None:
            in_dn = layer.dn_per_value or (1.0 if "int" in layer.dtype else None)
            offset = offsets.get(label.band, 0.0)
            layer = replace(layer, dn_per_value=in_dn, offset=offset, nodata=layer.nodata or 0)
        bands.append((label, layer))
        tags |= own
    return bands, tags | product_tags, False


def _finest(scene: str, bands: list[tuple[Label, Layer]]) -> dict[str, Layer]:
    finest: dict[str, Layer] = {}
    for label, layer in sorted(bands, key=lambda band: abs(band[1].grid.transform.a)):
        if label.band not in finest:
            finest[label.band] = _labelled(layer, label)
        elif layer.grid.transform.a == finest[label.band].grid.transform.a:
            raise ChlaError(
                f"{scene} has two bands called {label.band}, in {finest[label.band].path.name} and "
                f"{layer.path.name}. Keep one set of bands in each folder."
            )
    return finest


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
        # Threads take turns at one handle, so that no block is decoded twice.
        with readable(files.path), _TURNS[address]:
            file = opened(address, files.version)
            values = on_grid(file, [layer.index for layer in layers.values()], grid)
        for (name, layer), band in zip(layers.items(), values, strict=True):
            if layer.nodata is not None:
                with np.errstate(over="ignore"):
                    band[band == np.float32(layer.nodata)] = np.nan
            found[name] = band
    return found


@lru_cache(maxsize=128)
def opened(address: str, owner: object, overview: str = "NONE") -> rasterio.DatasetReader:
    """An open file keeps its decoded blocks. An `owner` may use it from one thread at a time.

    The overviews of a user's file may hold anything, so one is used only when asked for.
    """
    return open_raster(address, **{"OVERVIEW_LEVEL": overview} if overview else {})


def on_grid(file: rasterio.DatasetReader, indexes: list[int], grid: Grid) -> np.ndarray:
    values = np.full((len(indexes), *grid.shape), np.nan, np.float32)
    window = grid.window_within(rasterio.warp.transform_bounds(file.crs, grid.crs, *file.bounds))
    part, view = grid.part(window), values[:, *window.toslices()]
    if not view.size:
        return values
    place = ~file.transform * part.transform
    (left, top), (right, bottom) = place * (0, 0), place * (part.width, part.height)
    is_within = 0 <= left < right <= file.width and 0 <= top < bottom <= file.height
    if is_within and grid.crs == file.crs and len(set(file.dtypes)) == 1:
        file.read(indexes, view, Window(left, top, right - left, bottom - top))
        return values
    with WarpedVRT(file, dtype="float32", nodata=np.nan, tolerance=1e-3, **part._asdict()) as vrt:
        view[:] = vrt.read(indexes)
    return values
