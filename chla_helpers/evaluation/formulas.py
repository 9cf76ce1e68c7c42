"""Classical Chl-a band formulas, with their published coefficients."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.polynomial import polyval

from ..spectra.bands import Bands
from ..spectra.optics import qaa_chlorophyll

_DARKEST = 1e-4  # one DN. Ratios have no meaning below it, and glint correction can go there.
_OC3, _NDCI = [0.3308, -2.6684, 1.5990, 0.5525, -1.4876], [14.039, 86.115, 194.325]

# Each formula's bands of Sentinel-2, and µg/L from the Rrs in them.
FORMULAS: dict[str, tuple[list[str], Callable[..., np.ndarray]]] = {
    "OC3": (
        ["B1", "B2", "B3"],
        lambda b1, b2, b3: 10 ** polyval(np.log10(np.maximum(b1, b2) / b3), _OC3),
    ),
    "NDCI": (["B4", "B5"], lambda b4, b5: polyval((b5 - b4) / (b5 + b4), _NDCI)),
    "Three-band": (
        ["B4", "B5", "B6"],
        lambda b4, b5, b6: 232.329 * (1 / b4 - 1 / b5) * b6 + 23.174,
    ),
    "Adapted QAA": (
        ["B1", "B3", "B4", "B5"],
        lambda *rrs: qaa_chlorophyll(dict(zip((443, 560, 665, 705), rrs, strict=True))),
    ),
}


def published_estimates(reflectance: Bands) -> dict[str, np.ndarray]:
    """By each formula that has its bands."""
    return {
        name: formula(*(np.clip(reflectance[band], _DARKEST, 0.5) / np.pi for band in bands))
        for name, (bands, formula) in FORMULAS.items()
        if set(bands) <= set(reflectance)
    }
