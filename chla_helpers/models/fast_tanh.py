"""tanh for the weight search, which spends most of its time in it.

On AVX2 processors, NumPy's is several times slower than our ratio of two polynomials.
"""

from collections.abc import Callable
from functools import cache
from math import comb, perm

import numpy as np

# tanh x is the odd terms over the even terms of the Padé numerator of exp(2x).
_ORDER = 13
_TERMS = [np.float32(2**k * comb(_ORDER, k) / perm(2 * _ORDER, k)) for k in range(_ORDER, -1, -1)]
_ODD, _EVEN = tuple(_TERMS[::2]), tuple(_TERMS[1::2])
_SATURATED = np.float32(8)


def _tanh(values: np.ndarray) -> None:
    for at in range(values.size):
        x = min(max(values[at], -_SATURATED), _SATURATED)
        odd, even = _ODD[0], _EVEN[0]
        for term in range(1, len(_ODD)):
            odd, even = odd * (x * x) + _ODD[term], even * (x * x) + _EVEN[term]
        values[at] = x * odd / even


@cache
def compiled() -> Callable[[np.ndarray], None]:
    from numba import njit  # slow to import

    return njit("void(f4[::1])", nogil=True, error_model="numpy", fastmath={"contract"})(_tanh)


def tanh_in_place(values: np.ndarray) -> np.ndarray:
    """Within 1e-6 on float32 arrays, and NumPy's own on anything else."""
    if isinstance(values, np.ndarray) and values.dtype == np.float32 and values.flags.c_contiguous:
        compiled()(values.reshape(-1))
        return values
    return np.tanh(values, out=values)
