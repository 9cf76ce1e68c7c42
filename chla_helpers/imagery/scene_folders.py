"""The files of a folder or a zip, and the metadata of a .SAFE product among them."""

import re
import zipfile
from pathlib import Path, PurePath
from typing import NamedTuple
from xml.etree import ElementTree

from ..spectra.bands import SENTINEL2

_METADATA_BAND_ORDER = [*list(SENTINEL2)[:10], "B10", "B11", "B12"]
_PRODUCT_TAGS = [
    "PRODUCT_START_TIME",
    "PRODUCT_TYPE",
    "BOA_QUANTIFICATION_VALUE",
    "PROCESSING_BASELINE",
]
_PRODUCT_METADATA = r"MTD_MSIL.*\.xml"
_GRANULE_METADATA = r"(MTD_TL|granule_metadata)\.xml"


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
