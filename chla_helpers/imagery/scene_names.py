"""What the names of files and bands tell: the band, the quantity, the portal and the product."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..core.errors import ChlaError
from ..spectra.bands import band_name

# Wide enough for the centres of Sentinel-2A, 2B and 2C, in nanometres.
_WAVELENGTHS = {
    "B1": (441, 445), "B2": (488, 497), "B3": (558, 562), "B4": (663, 668), "B5": (702, 708),
    "B6": (738, 742), "B7": (779, 786), "B8": (831, 843), "B8A": (863, 867), "B9": (942, 948),
    "B10": (1370, 1380), "B11": (1608, 1616), "B12": (2184, 2204),
}  # fmt: skip
# As open catalogues name their files.
_COMMON_NAMES = (
    "coastal blue green red rededge1 rededge2 rededge3 nir nir08 nir09 cirrus swir16 swir22"
)
# Processors write several quantities side by side. The first of these that is there is read.
_PREFERRED = ["surface", "rhow", "rrs", "toa"]
_OTHER_SATELLITE = (
    r"(?i)landsat|sentinel[-_ ]?3|(?<![a-z\d])(L[COTEM]0[4-9]_|L[5789]_(OLI|E?TM)|HLS.L30)"
)
_SENTINEL2 = r"(?i)sentinel[-_ ]?2|(?<![a-z\d])S2[A-D]?(?![a-z])"
_LEVEL_1 = r"(?i)L1C|MSI1C|S2[A-D]1C"
_TOA = r"(?<![A-Za-z])(TOA|toa)(?![A-Za-z])"  # but not Toa, which places are called


class Label(NamedTuple):
    band: str
    quantity: str  # one of _PREFERRED
    by_wavelength: bool = False  # as ACOLITE names its bands


def labels(names: Sequence[str], scene: str) -> list[Label | None]:
    """The band behind each name, or None for what is not to be read."""
    # Red, green and blue alone may be any picture.
    common = dict(zip(_COMMON_NAMES.split(), _WAVELENGTHS, strict=True))
    found = [_label(name, scene, common if "rededge1" in names else {}) for name in names]
    quantities = {label.quantity for label in found if label and label.band != "SCL"}
    best = min(quantities, key=_PREFERRED.index, default=None)
    return [
        label if label and (label.quantity == best or label.band == "SCL") else None
        for label in found
    ]


def _label(name: str, scene: str, common: Mapping[str, str]) -> Label | None:
    if found := re.search(r"(?<![A-Za-z])(rhos|rhow|rhot|Rrs)_(\d{3,4})$", name):
        if not (band := band_at(int(found[2]))):
            raise ChlaError(f"{scene} is not from Sentinel-2, which has no band at {found[2]} nm.")
        return Label(band, _quantity(found[1]), True) if band != "B10" else None
    band_by_number = band_name(name) or common.get(name)
    return Label(band_by_number, _quantity(name)) if band_by_number else None


def _quantity(name: str) -> str:
    words = set(re.findall("[a-z]+", name.lower()))
    if words & {"rhot", "rtoa", "rtosa"} or re.search(_TOA, name):
        return "toa"
    return next((quantity for quantity in ("rhow", "rrs") if quantity in words), "surface")


def band_at(nanometres: int) -> str | None:
    return next((b for b, (low, high) in _WAVELENGTHS.items() if low <= nanometres <= high), None)


def is_from_browser(name: str) -> bool:
    """Copernicus Browser and EO Browser end a band's name like this."""
    return re.search(r"\(Raw\)|_L2A_\w{3}_+Raw(?![a-z])", name) is not None


def baseline_in(names: Iterable[str]) -> str | None:
    """The processing baseline in a product's name, where _N0400_R stands for "04.00"."""
    found = re.search(r"_N(\d\d)(\d\d)_R\d{3}", " ".join(names))
    return f"{found[1]}.{found[2]}" if found else None


def refuse_other_satellites(scene: str, names: Iterable[str]) -> None:
    for name in names:
        if re.search(_OTHER_SATELLITE, name) and not re.search(_SENTINEL2, name):
            raise ChlaError(
                f"{scene} is from Landsat or another satellite, by the name {name}. Its bands "
                "are not Sentinel-2's. Download a Sentinel-2 L2A scene."
            )


def says_top_of_atmosphere(names: Iterable[str]) -> bool:
    return any(re.search(_LEVEL_1, name) or re.search(_TOA, name) for name in names)
