"""What the names in a scene tell: the band, the quantity, the product and the time."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import pandas as pd

from ..core.errors import ChlaError, Unstated
from ..spectra.bands import band_name
from .grids import Grid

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

OVERPASS_SOLAR_HOURS = 10.5  # at the equator
_ORBIT_TILT_DEGREES = 8.62  # from a polar orbit
_HALF_SWATH_HOURS = 0.1  # of solar time, at the equator
_DATATAKE_HOURS = 0.15  # a name may date from the start of the datatake
_TIME_TAGS = ["SENSING_TIME", "PRODUCT_START_TIME", "DATATAKE_1_DATATAKE_SENSING_START"]
_DATE = r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)(?:T(\d{6})|((?:_\d\d){3})(?=_))?(?!\d)"
_BROWSER_RANGE = r"(20\d\d-\d\d-\d\d)-\d\d\D?\d\d_(20\d\d-\d\d-\d\d)-(\d\d)\D?(\d\d)_"
_PRODUCT = r"(?i)sentinel|L2A|(?<![a-z\d])(S2([A-D]|[A-D]2A)?|T\d\d[A-Z]{3})(?![a-z\d])"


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


class SceneTime(NamedTuple):
    when: pd.Timestamp  # with no zone if only the date is known
    utc_date: bool = False  # whether a bare date is UTC's, not the place's

    def __str__(self) -> str:
        if self.when.tz:
            return f"{self.when.tz_convert('UTC'):%Y-%m-%d %H:%M} UTC"
        return f"{self.when:%Y-%m-%d} ({'UTC' if self.utc_date else 'local'} date, no time)"


def scene_time(tags: Mapping[str, str], names: Iterable[str]) -> SceneTime | None:
    """The surest of what is there: a tag, a name's time, a product's date, any other date."""
    for tag in _TIME_TAGS:
        with suppress(KeyError, ValueError):
            return SceneTime(pd.to_datetime(tags[tag], utc=True))
    found = filter(None, map(_time_in_name, names))
    return max(found, key=lambda time: (bool(time.when.tz), time.utc_date), default=None)


def _time_in_name(name: str) -> SceneTime | None:
    with suppress(ValueError):
        if found := re.search(_BROWSER_RANGE, name):
            first, end = pd.Timestamp(found[1]), pd.Timestamp(f"{found[2]} {found[3]}:{found[4]}")
            # A longer range is a mosaic of whichever overpasses fell in it.
            return SceneTime(first, True) if end - first <= pd.Timedelta(days=1) else None
        if found := re.search(_DATE, name):
            day, of_product = "".join(found.groups()[:3]), bool(re.search(_PRODUCT, name))
            if clock := found[4] or (of_product and found[5]):
                return SceneTime(pd.Timestamp(f"{day}T{clock.replace('_', '')}Z"))
            return SceneTime(pd.Timestamp(day), of_product)
    return None


def undated(name: str) -> Unstated:
    return Unstated(
        f"{name} has no single date in its name or metadata. State it under [imagery], for "
        f'example times = {{ "{name}" = 2021-03-17T02:55:00Z }}.',
        "times",
        ["2021-03-17T02:55:00Z"],
    )


def local_time(time: SceneTime | None, grid: Grid, timezone: str, name: str) -> pd.Timestamp:
    """In the study's zone; midnight of the local date if the time of day is not known."""
    if time is None:
        raise undated(name)
    if time.when.tz:
        return time.when.tz_convert(timezone)
    day = time.when
    if time.utc_date:
        day = _usual_overpass(day, grid, name).tz_convert(timezone).tz_localize(None).normalize()
    return day.tz_localize(timezone, ambiguous=True, nonexistent="shift_forward")


def overpass_hours(longitude: float, latitude: float) -> float:
    """After midnight UTC. It is negative in the far east."""
    tilt, latitude = math.radians(_ORBIT_TILT_DEGREES), math.radians(max(-80, min(latitude, 80)))
    # The orbit leans, so it passes the north later in the solar day, and the south earlier.
    lean = math.degrees(math.asin(math.tan(latitude) * math.tan(tilt)))
    return OVERPASS_SOLAR_HOURS + (lean - longitude) / 15


def _usual_overpass(utc_date: pd.Timestamp, grid: Grid, name: str) -> pd.Timestamp:
    hours = overpass_hours(*grid.centre) % 24
    doubt = _HALF_SWATH_HOURS / math.cos(math.radians(min(abs(grid.centre[1]), 80)))
    if not doubt + _DATATAKE_HOURS < hours < 24 - doubt:
        raise Unstated(
            f"{name} has only a UTC date, and Sentinel-2 passes this place near midnight UTC, so "
            "it may be from that local day or the next. State its time under [imagery], for "
            f'example times = {{ "{name}" = {utc_date:%Y-%m-%d}T23:55:00Z }}, or its local date.',
            "times",
        )
    return utc_date.tz_localize("UTC") + pd.Timedelta(hours=hours)
