"""Whether twelve unnamed bands look like L2A's B1 to B12, in order of wavelength."""

from collections import namedtuple

import numpy as np

_SCL_CLASSES = set(range(12))
_QA60_CODES = {1024, 2048, 3072}
_Bands = namedtuple("_Bands", "B1 B2 B3 B4 B5 B6 B7 B8 B8A B9 B11 B12")
_ENOUGH = 0.05  # the share of pixels from which a kind of surface counts


def misfit(stored: np.ndarray, reflectance: np.ndarray) -> str | None:
    """In words, what speaks against that order. The arrays have a row a band, and NaN for 0."""
    for number, band in enumerate(stored, 1):
        values = band[~np.isnan(band)]
        # Sen2Cor clamps a black band to 1, which is a class that is never common.
        codes = set(np.unique(values))
        if codes <= _QA60_CODES or (codes <= _SCL_CLASSES and np.median(values) > 1):
            return f"band {number} holds classes or flags"
    return (
        _misfit_anywhere(reflectance)
        or _misfit_of_plants(reflectance)
        or _misfit_of_water(reflectance)
    )


def _misfit_anywhere(reflectance: np.ndarray) -> str | None:
    pixels = _Bands(*reflectance)
    usual, darkest = (
        _Bands(*values) for values in np.nanquantile(reflectance, [0.5, 0.01], axis=1)
    )
    from_nir, from_swir = pixels.B12 - pixels.B8, pixels.B12 - pixels.B11
    nearer_nir = np.nanmean(abs(from_nir)) < 0.7 * np.nanmean(abs(from_swir))
    if nearer_nir or np.nanmedian(from_swir) > 0.01:
        return "the last band looks like B8A, as in alphabetical order"
    if (pixels.B4 - np.fmax(pixels.B3, pixels.B5) > 0.08).mean() > _ENOUGH:
        return "band 4 looks like near infrared"
    if min(usual.B1, usual.B4) > 2 * usual.B3:
        return "band 3 is too dark for green"
    if darkest.B1 - darkest.B12 > 0.08 and darkest.B1 > darkest.B2 > darkest.B3:
        return "the first bands are as blue as the top of the atmosphere"
    return None


def _misfit_of_plants(reflectance: np.ndarray) -> str | None:
    pixels = _Bands(*reflectance)
    is_plant = (pixels.B8 - pixels.B4 > 0.15) & (pixels.B8 > 2 * pixels.B4)
    if is_plant.mean() < _ENOUGH:
        return None
    plant = _Bands(*np.nanmedian(reflectance[:, is_plant], axis=1))
    if min(plant.B7, plant.B8A, plant.B9) < 0.6 * plant.B8:
        return "plants are not bright in all of bands 7 to 10"
    if not (plant.B5 < plant.B6 and plant.B12 < plant.B11 and plant.B12 < 0.85 * plant.B8):
        return "plants lack their red edge or their fall in the last two bands"
    return None


def _misfit_of_water(reflectance: np.ndarray) -> str | None:
    pixels = _Bands(*reflectance)
    is_water = pixels.B3 - pixels.B8 > 0.01
    if is_water.mean() < _ENOUGH:
        return None
    water = _Bands(*np.nanmedian(reflectance[:, is_water], axis=1))
    if max(water.B11, water.B12) > water.B7 + 0.015:
        return "water is not dark in the last two bands"
    return None
