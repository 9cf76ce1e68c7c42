"""Model inputs named as text, such as `nd(B5,B4)` or `level(B4-B11)`: a model holds no code."""

import math
import re
from collections.abc import Callable, Iterable
from functools import cache
from itertools import combinations

import numpy as np

from ..core.errors import ChlaError
from .bands import MSI, SENTINEL2, Band, Bands, bands_in, require_bands, sensor_of

# Near the noise of L2A reflectance over water. It keeps indices finite at zero and below.
SOFTNESS = 0.001
_FLOOR = 1e-4


def _log10(values: Band) -> Band:
    """NumPy vectorises the natural logarithm on more processors."""
    return np.log(values) * math.log10(math.e)


def _positive(band: Band) -> Band:
    return np.maximum(band, _FLOOR)


def _normalised_difference(first: Band, second: Band) -> Band:
    return (first - second) / (abs(first) + abs(second) + SOFTNESS)


def _soft(band: Band) -> Band:
    return np.maximum(band, 0.0) + SOFTNESS


def _signed_log(values: Band) -> Band:
    return np.sign(values) * _log10(1 + abs(values))


def _relative_height(left: Band, middle: Band, right: Band) -> Band:
    return (middle - 0.5 * (left + right)) / (abs(left) + abs(middle) + abs(right) + SOFTNESS)


FORMS: dict[str, Callable[..., Band]] = {
    "nd": _normalised_difference,
    "height": _relative_height,
    "peak": lambda left, middle, right: _signed_log((middle - 0.5 * (left + right)) / 0.002),
    "three_band": lambda a, b, c: _signed_log(15 * (1 / _soft(a) - 1 / _soft(b)) * _soft(c)),
    "level": lambda band: _log10(_soft(band)),
    "ratio": lambda first, second: first / _positive(second),
    "difference": lambda first, second: first - second,
    "log": lambda band: _log10(_positive(band)),
    "log_ratio": lambda first, second: _log10(_positive(first) / _positive(second)),
    "over_log": lambda first, second: first / _log10(np.minimum(_positive(second), 0.99)),
    "ratio_of_logs": lambda first, second: (
        _log10(_positive(first)) / _log10(np.minimum(_positive(second), 0.99))
    ),
    "times_log": lambda first, second: first * _log10(_positive(second)),
}
_BAND = r"B\d+A?(?:-B\d+A?)?"  # a band, or one less another
_CALL = re.compile(rf"({'|'.join(FORMS)})\(({_BAND}(?:,{_BAND})*)\)")


def inputs_of(features: Iterable[str]) -> list[str]:
    """The columns that the features read."""
    columns = []
    for feature in features:
        form, arguments = _parse(feature)
        columns += "-".join(arguments).split("-") if form else arguments
    return list(dict.fromkeys(columns))


def evaluate(features: Iterable[str], bands: Bands) -> list[Band]:
    @cache
    def value_of(argument: str) -> Band:
        band, _, subtracted = argument.partition("-")
        return bands[band] - bands[subtracted] if subtracted else bands[band]

    return [
        FORMS[form](*map(value_of, arguments)) if form else bands[arguments[0]]
        for form, arguments in map(_parse, features)
    ]


def without_subtraction(features: Iterable[str]) -> list[str]:
    return [re.sub(r"-B\d+A?", "", feature) for feature in features]


def feature_matrix(features: list[str], bands: Bands) -> np.ndarray:
    """A row for each pixel, and a column for each feature."""
    require_bands(bands, inputs_of(features), "the features need it")
    return np.column_stack(evaluate(features, bands))


@cache
def _parse(feature: str) -> tuple[str, list[str]]:
    if not (found := _CALL.fullmatch(feature)):
        return "", [feature]
    form, names = found[1], found[2].split(",")
    if len(names) != FORMS[form].__code__.co_argcount:
        raise ChlaError(f"The feature {feature} has the wrong number of bands.")
    return form, names


def water_features(columns: list[str], sensor: str = MSI.name) -> list[str]:
    """Brightness and spectral shape from whichever bands there are; other columns as they are."""
    bands = bands_in(columns)
    others = [column for column in columns if column not in bands]
    if sensor_of(bands, sensor) != MSI:
        pairs: Iterable[tuple[str, str]] = zip(bands, bands[2:], strict=False)
        shaped = bands
    else:
        # Water is black beyond the red edge: those bands show haze and glint, not colour.
        shaped = [band for band in bands if SENTINEL2.get(band, 1375) < 800]
        pairs = combinations(shaped, 2)
        if {"B4", "B5", "B6"} <= set(bands):
            others.append("three_band(B4,B5,B6)")
    triples = [",".join(shaped[at : at + 3]) for at in range(len(shaped) - 2)]
    return [
        *(f"level({band})" for band in bands),
        *(f"nd({second},{first})" for first, second in pairs),
        *(f"{form}({triple})" for form in ("height", "peak") for triple in triples),
        *others,
    ]
