"""Sensors and band arithmetic, written once for tables, rasters and Earth Engine images."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from ..core.errors import ChlaError

# Band centres in nanometres.
SENTINEL2 = {
    "B1": 443, "B2": 490, "B3": 560, "B4": 665, "B5": 705, "B6": 740,
    "B7": 783, "B8": 842, "B8A": 865, "B9": 945, "B11": 1610, "B12": 2190,
}  # fmt: skip
_ZHUHAI1_CENTRES = [
    443, 466, 490, 500, 510, 531, 550, 560, 580, 596, 620, 640, 665, 670, 686, 700,
    709, 730, 746, 760, 776, 780, 806, 820, 833, 850, 865, 880, 896, 910, 926, 940,
]  # fmt: skip
ZHUHAI1 = {f"B{number}": centre for number, centre in enumerate(_ZHUHAI1_CENTRES, 1)}
DN_PER_REFLECTANCE = 10_000
POSSIBLE_REFLECTANCE = (-0.5, 6.0)  # anything else is DN, or an undeclared nodata code
_ROUNDING = 1e-6  # keeps a pixel that sits on the MNDWI threshold out, in any precision
_WITHOUT_SWIR = "to go without, set glint = 0 and water_mask = false under [preprocessing]"


# One band's pixels: a NumPy array, a pandas column, an xarray variable or Earth Engine's Pixels.
# All answer to NumPy's arithmetic, but they share no static type.
type Band = Any
type Bands = Mapping[Any, Band] | pd.DataFrame  # an xarray.Dataset is such a mapping


class Sensor(NamedTuple):
    name: str
    centres: dict[str, int]
    red: str
    green: str
    blue: str
    nir: str
    dark: str  # where water is black, so that what shows is glint, cloud or land


MSI = Sensor("Sentinel-2", SENTINEL2, "B4", "B3", "B2", "B8", "B11")
OHS = Sensor("Zhuhai-1", ZHUHAI1, "B13", "B8", "B3", "B25", "B27")


SENSORS = {sensor.name: sensor for sensor in (MSI, OHS)}


def sensor_of(data: Iterable[Hashable], stated: str | None = None) -> Sensor:
    """The stated sensor, or the one in a scene's metadata, or else Sentinel-2.

    Parameters
    ----------
    data : pandas.DataFrame, xarray.Dataset or dict
        Its bands must be the sensor's.
    stated : str, optional
        "Sentinel-2" or "Zhuhai-1".

    Returns
    -------
    Sensor
        `centres` gives each band's wavelength in nanometres. `red`, `green`, `blue`, `nir` and
        `dark` (where water is black) name bands.
    """
    name = stated or getattr(data, "attrs", {}).get("sensor", MSI.name)
    if name not in SENSORS:
        raise ChlaError(f"The sensor is one of {list(SENSORS)}, not {name!r}.")
    foreign = [band for band in bands_in(data) if band not in {*SENSORS[name].centres, "B10"}]
    if foreign:
        raise ChlaError(
            f'{name} has no band {foreign[0]}. State the sensor, as in sensor = "{OHS.name}": in '
            "the study file, in this call, or on the model's card."
        )
    return SENSORS[name]


def band_name(text: str) -> str | None:
    """'b02', 'B2_20m' and 'Band 1: B2' all give 'B2'; 'quality_scene_classification' gives SCL."""
    if re.search(r"(?i)(^|[^a-z])scl($|[^a-z])|scene_classification", text):
        return "SCL"
    if re.search(r"(?i)^(b|msk|mask)_|(zenith|azimuth)_b\d|b\d+a?_mask$", text):
        return None
    found = re.findall(r"(?i)(?:^|[^a-z\d])b0?([1-9]\d?a?)(?![a-z\d])", text)
    return f"B{found[-1].upper()}" if found else None


def bands_in(names: Iterable[Hashable]) -> list[str]:
    """The spectral bands of a table or a scene, in order of wavelength."""
    found = [name for name in map(str, names) if re.fullmatch(r"B\d+A?", name)]
    return sorted(found, key=lambda name: (int(name.strip("BA")), name))


def require_bands(data: Iterable[Hashable], needed: Iterable[str], purpose: str) -> None:
    present = set(data)
    if missing := [band for band in needed if band not in present]:
        raise ChlaError(f"{', '.join(missing)} is missing, and {purpose}.")


def deglint[SameBands: Bands](
    data: SameBands, glint: float = 0.5, sensor: str | None = None
) -> SameBands:
    """Subtract `glint` × the original B11 from every band, B11 included.

    Parameters
    ----------
    data : pandas.DataFrame, xarray.Dataset or dict
        Reflectance in B1, B2 and so on. Other columns are left as they are.
    glint : float
        0 switches the correction off.
    sensor : str, optional
        By default that of a scene from `open_scene`, or else Sentinel-2.

    Returns
    -------
    A corrected copy of `data`.

    Examples
    --------
    >>> ch.deglint(pd.DataFrame({"B3": [0.06], "B11": [0.04]}))
         B3   B11
    0  0.04  0.02
    """
    result = data.copy()  # type: ignore[union-attr]
    if glint:
        swir = sensor_of(data, sensor).dark
        require_bands(data, [swir], f"glint correction needs it; {_WITHOUT_SWIR}")
        if getattr(data, "attrs", {}).get("glint"):
            raise ChlaError("This reflectance is already corrected for glint.")
        shine = glint * data[swir]
        for band in bands_in(data):
            result[band] = data[band] - shine
        if hasattr(result, "attrs"):
            result.attrs = {**result.attrs, "glint": glint}
    return result


def _green_and_swir(data: Bands, stated: str | None) -> tuple[Band, Band]:
    sensor = sensor_of(data, stated)
    needed = [sensor.green, sensor.dark]
    require_bands(data, needed, f"the water mask needs it; {_WITHOUT_SWIR}")
    return data[sensor.green], data[sensor.dark]


def mndwi(data: Bands, sensor: str | None = None) -> Band:
    """The modified normalised difference water index, (B3 − B11) / (B3 + B11).

    Parameters
    ----------
    data, sensor
        As for `deglint`.

    Returns
    -------
    pandas.Series, xarray.DataArray or array
        From -1 to 1 for positive reflectance.
    """
    green, swir = _green_and_swir(data, sensor)
    return (1.0 * green - swir) / (1.0 * green + swir)  # in floats: unsigned DN would wrap


def water_mask(data: Bands, sensor: str | None = None, threshold: float = 0) -> Band:
    """True where MNDWI > `threshold`, and not where only negative bands make it so.

    Parameters
    ----------
    data, sensor
        As for `deglint`.
    threshold : float
        Between -1 and 1. A higher one keeps less of the shore.

    Returns
    -------
    pandas.Series, xarray.DataArray or array of bool

    Examples
    --------
    >>> ch.water_mask(pd.DataFrame({"B3": [0.05, 0.07], "B11": [0.004, 0.2]})).tolist()
    [True, False]
    """
    green, swir = _green_and_swir(data, sensor)
    if threshold == 0:
        return green > abs(swir)
    total = 1.0 * green + swir
    return (total > 0) & (1.0 * green - swir > (threshold + _ROUNDING) * total)
