"""How water's contents set its reflectance: the forward model, and QAA, which inverts it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# At each wavelength (nm): absorption and backscatter of pure water (1/m), and the A and E of
# phytoplankton absorption A × Chl^E (Bricaud 1998).
_CONSTANTS = np.array(
    [
        [443, 0.00707, 0.002436, 0.03711, 0.6148],
        [490, 0.0150, 0.001582, 0.02537, 0.6074],
        [560, 0.0619, 0.000895, 0.00568, 0.9345],
        [665, 0.429, 0.000430, 0.01420, 0.8199],
        [705, 0.704, 0.000336, 0, 1],
        [740, 2.768, 0.000273, 0, 1],
        [783, 2.632, 0.000215, 0, 1],
        [842, 3.9997, 0.000158, 0, 1],
        [865, 4.6052, 0.000141, 0, 1],
    ]
)
G0, G1 = 0.089, 0.1245
LONGEST_WAVELENGTH = 1000  # water is black beyond it


def constants(wavelength: float) -> list[float]:
    return [float(np.interp(wavelength, _CONSTANTS[:, 0], column)) for column in _CONSTANTS.T[1:]]


def water_rrs(
    wavelength: float, chl: Any, cdom: Any, sediment: Any, depth: Any = np.inf, bottom: Any = 0
) -> Any:
    """Rrs (1/sr) for Chl-a in µg/L, CDOM absorption at 440 nm in 1/m, and sediment in g/m³.

    A `bottom` of that reflectance shows through `depth` metres, as in Lee and others (1998).
    """
    water_a, water_bb, size, power = constants(wavelength)
    absorption = (
        water_a
        + size * chl**power
        + cdom * np.exp(-0.014 * (wavelength - 440))
        + 0.041 * sediment * np.exp(-0.011 * (wavelength - 440))
    )
    backscatter = water_bb + 0.0086 * sediment + 0.0010 * chl
    u = backscatter / (absorption + backscatter)
    through = np.exp(-2.4 * (absorption + backscatter) * depth)  # down and up, aslant
    below = (G0 * u + G1 * u**2) * (1 - through) + bottom / np.pi * through
    return 0.52 * below / (1 - 1.7 * below) * (wavelength < LONGEST_WAVELENGTH)


def qaa_chlorophyll(rrs: Mapping[int, Any]) -> Any:
    """QAA adapted to Sentinel-2, which lacks 412 nm: referenced at 705 nm, split in the red."""
    below = {nm: value / (0.52 + 1.7 * value) for nm, value in rrs.items()}
    u = {nm: (np.sqrt(G0**2 + 4 * G1 * r) - G0) / (2 * G1) for nm, r in below.items()}
    reference_a, reference_bb, *_ = constants(705)
    particles = u[705] * reference_a / (1 - u[705]) - reference_bb
    slope = 2 * (1 - 1.2 * np.exp(-0.9 * below[443] / below[560]))

    def beyond_water(nm: int) -> Any:
        water_a, water_bb, *_ = constants(nm)
        return (1 - u[nm]) * (water_bb + particles * (705 / nm) ** slope) / u[nm] - water_a

    return (beyond_water(665) - 0.17 * beyond_water(560)) / 0.017
