"""What to add up over a zone's pixels, and the means that those sums give."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..spectra import flags as flag
from ..spectra.bands import Band

BOUNDS = ["estimate", "low", "high"]
TRACE = 0.01  # of a zone's water: too little to matter
# Of the water seen. A smaller part need not be like the rest: glint spares a river's clear side.
LEAST_OPEN = 0.5


def layers_to_sum(layers: Mapping[str, Band], threshold: float) -> dict[str, Band]:
    flags = layers["flags"]
    water, is_open, scum = flag.is_water(flags), flag.is_open(flags), flags == flag.SCUM
    unfamiliar = flag.has(flags, flag.UNFAMILIAR) | flag.has(flags, flag.NOT_POSITIVE)

    def reaches(name: str) -> Band:
        values = np.where(water, layers.get(name, layers["estimate"]), 0.0)
        return values >= threshold

    high = reaches("estimate")
    # A shore only makes water read higher, so a low reading there still shows calm.
    unread = unfamiliar | flag.has(flags, flag.GLINT) | flag.has(flags, flag.BOTTOM)
    return _to_average(layers, water, is_open) | {
        "data": flags != flag.NO_DATA,
        "unseen": flags == flag.UNSEEN,
        "scum": scum,
        "open_scum": scum & ~layers["edge"],  # at the shore it may be reeds
        "flagged": unfamiliar,
        "glint": flag.has(flags, flag.GLINT),
        "bottom": flag.has(flags, flag.BOTTOM),
        "readable": water & ~unread,
        "reads_high": high,
        "bloom": np.where(is_open, high, False),
        "flagged_bloom": np.where(is_open & unfamiliar, high, False),
        "sure": np.where(is_open, reaches("low"), False),
    }


def paired_layers_to_sum(before: Mapping[str, Band], after: Mapping[str, Band]) -> dict[str, Band]:
    first, second = before["flags"], after["flags"]
    both = flag.is_water(first) & flag.is_water(second), flag.is_open(first) & flag.is_open(second)
    scum = {"scum": (first == flag.SCUM) | (second == flag.SCUM)}
    return _to_average(before, *both, "before_") | _to_average(after, *both, "after_") | scum


def _to_average(
    layers: Mapping[str, Band], water: Band, is_open: Band, prefix: str = ""
) -> dict[str, Band]:
    masks = {"water": water, "open": is_open}
    return masks | {
        f"{where}_{prefix}{name}": np.where(mask, np.maximum(layers[name], 0.0), 0.0)
        for where, mask in masks.items()
        for name in BOUNDS
        if name in layers
    }


def means_of(sums: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Of the open water or, where there is too little of that, of all the water."""

    def over(where: str) -> pd.DataFrame:
        columns = [f"{where}_{prefix}{name}" for name in BOUNDS]
        return sums.reindex(columns=columns).set_axis(BOUNDS, axis=1).div(sums[where], axis=0)

    return over("open").where(sums.open >= LEAST_OPEN * sums.water, over("water"))
