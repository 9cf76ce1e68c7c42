"""The one network: a hidden layer and a linear output, as a flat vector of weights."""

from collections.abc import Callable, Iterator
from functools import cache
from math import comb, perm

import numpy as np

from ..core.errors import ChlaError
from ..spectra.bands import Band

# tanh x is the odd terms over the even terms of the Padé numerator of exp(2x).
_ORDER = 13
_TERMS = [np.float32(2**k * comb(_ORDER, k) / perm(2 * _ORDER, k)) for k in range(_ORDER, -1, -1)]
_ODD, _EVEN = tuple(_TERMS[::2]), tuple(_TERMS[1::2])
_SATURATED = np.float32(8)

# Each activation is gain × tanh(slope × x) + shift, so every network can run as a tanh one.
ACTIVATIONS = {"tanh": (1.0, 1.0, 0.0), "sigmoid": (0.5, 0.5, 0.5)}
PART_UNITS = 32  # Earth Engine caps a tile at 80 MiB. With 256² doubles a unit, these take 16 MiB.
CHUNK = 30_000
CACHE_FLOATS = 120_000  # hidden values that fit a core's own cache


def _tanh(values: np.ndarray) -> None:
    for at in range(values.size):
        x = min(max(values[at], -_SATURATED), _SATURATED)
        odd, even = _ODD[0], _EVEN[0]
        for term in range(1, len(_ODD)):
            odd, even = odd * (x * x) + _ODD[term], even * (x * x) + _EVEN[term]
        values[at] = x * odd / even


@cache
def compiled_tanh() -> Callable[[np.ndarray], None]:
    from numba import njit  # slow to import

    return njit("void(f4[::1])", nogil=True, error_model="numpy", fastmath={"contract"})(_tanh)


def quick_tanh(values: np.ndarray) -> np.ndarray:
    """In place, on a fresh float32 array, within 1e-6. Only a search repays Numba's import."""
    compiled_tanh()(values.reshape(-1))
    return values


def size(inputs: int, hidden: int) -> int:
    return hidden * (inputs + 1) + hidden + 1


def split(weights: np.ndarray, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Hidden (units × inputs + 1) and output (1 × units + 1) layers, each with its bias last."""
    units = (weights.shape[-1] - 1) // (inputs + 2)
    cut = units * (inputs + 1)
    return weights[..., :cut].reshape(*weights.shape[:-1], units, -1), weights[..., None, cut:]


def as_tanh(weights: np.ndarray, inputs: int, activation: str) -> tuple[np.ndarray, np.ndarray]:
    """The layers of the tanh network that computes the same function."""
    hidden, output = split(weights, inputs)
    if activation not in ACTIVATIONS:
        raise ChlaError(f"The activation is one of {list(ACTIVATIONS)}, not {activation!r}.")
    if activation == "tanh":
        return hidden, output
    gain, slope, shift = ACTIVATIONS[activation]
    bias = output[..., -1:] + shift * output[..., :-1].sum(axis=-1, keepdims=True)
    return slope * hidden, np.concatenate([gain * output[..., :-1], bias], axis=-1)


def columns(X: np.ndarray) -> np.ndarray:
    """Samples as float32 columns, over a row of ones that carries the hidden biases."""
    with_ones = np.concatenate([X, np.ones((*X.shape[:-1], 1))], axis=-1)
    return np.ascontiguousarray(np.swapaxes(with_ones, -1, -2), dtype=np.float32)


def forward(hidden: Band, output: Band, inputs: Band, tanh: Callable[[Band], Band]) -> Band:
    """One row of outputs a network. Serves NumPy, TensorFlow and Earth Engine arrays."""
    return output[..., :-1] @ tanh(hidden @ inputs) + output[..., -1:]


def narrow_parts(hidden: np.ndarray, output: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The layers of networks of at most PART_UNITS each, whose outputs add up to this one's."""
    weights, bias = output[:, :-1], output[:, -1:]
    for first in range(0, len(hidden), PART_UNITS):
        part = slice(first, first + PART_UNITS)
        yield hidden[part], np.hstack([weights[:, part], bias * (first == 0)])


def outputs(weights: np.ndarray, inputs: np.ndarray, activation: str = "tanh") -> np.ndarray:
    """Networks × samples, for many weight vectors on the same `columns`."""
    hidden, output = as_tanh(weights.astype(np.float32), len(inputs) - 1, activation)
    step = max(1, CACHE_FLOATS // (hidden.shape[1] * inputs.shape[1]))
    parts = [
        forward(hidden[at : at + step], output[at : at + step], inputs, quick_tanh)[:, 0]
        for at in range(0, len(weights), step)
    ]
    return np.concatenate(parts)


def glorot(inputs: int, hidden: int, rng: np.random.Generator) -> np.ndarray:
    """Keras's default starting weights: plain BP begins here."""
    weights = rng.uniform(-1, 1, size(inputs, hidden))
    for layer, fan in zip(split(weights, inputs), (inputs + hidden, hidden + 1), strict=True):
        layer *= np.sqrt(6 / fan)
        layer[:, -1] = 0
    return weights


def chunks(pixels: int) -> list[slice]:
    """Runs of pixels whose features stay in the processor's cache. No pixels make one empty run."""
    return [slice(first, first + CHUNK) for first in range(0, pixels or 1, CHUNK)]
