"""What a scene's files hold: which band is where, and what the metadata says of it."""

import logging
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import rasterio
import rasterio.errors

from ..core.errors import ChlaError, Unstated, check_limit
from ..core.storage import digest, fingerprint
from ..spectra.bands import DN_PER_REFLECTANCE, MSI, SENSORS, SENTINEL2, Sensor, bands_in, sensor_of
from .grids import Grid
from .scene_folders import is_zip, members, product_metadata
from .scene_names import (
    Label,
    baseline_in,
    is_from_browser,
    labels,
    refuse_other_satellites,
    says_top_of_atmosphere,
)
from .scene_times import SceneTime, scene_time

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
        raise Unstated(f"{problem} {LIST_THE_BANDS}", "bands")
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
