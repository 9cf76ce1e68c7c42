"""An ee.Image that answers to NumPy, so that each formula is written once."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import ee
import numpy as np
import shapely
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from ...spectra.bands import Bands
from ..source import Day, Layers, Scenes

_METHODS = {
    "add": "add", "subtract": "subtract", "multiply": "multiply", "divide": "divide",
    "maximum": "max", "minimum": "min", "absolute": "abs", "sign": "signum", "tanh": "tanh",
    "exp": "exp", "log": "log", "log10": "log10", "matmul": "matrixMultiply",
    "greater": "gt", "greater_equal": "gte", "less": "lt", "less_equal": "lte",
    "equal": "eq", "not_equal": "neq", "bitwise_and": "And", "bitwise_or": "Or", "invert": "Not",
    "remainder": "mod",
}  # fmt: skip


def _image(operand: "Pixels | ArrayLike") -> ee.Image:
    if isinstance(operand, Pixels):
        return operand.image
    value = np.asarray(operand).tolist()
    value = int(value) if isinstance(value, bool) else value
    return ee.Image(ee.Array(value)) if isinstance(value, list) else ee.Image.constant(value)


class Pixels(NDArrayOperatorsMixin):
    """One band, or one column vector a pixel. A masked pixel plays the part of NaN."""

    def __init__(self, image: ee.Image) -> None:
        self.image = image

    def __array_ufunc__(
        self, ufunc: np.ufunc, _method: str, *operands: "Pixels | ArrayLike", **options: object
    ) -> "Pixels":
        first, *others = map(_image, operands)
        if ufunc is np.isnan:
            return Pixels(first.multiply(0).unmask(1, False))
        return Pixels(getattr(first, _METHODS[ufunc.__name__])(*others))

    def __array_function__(
        self,
        function: Callable,
        _types: Collection[type],
        args: tuple,
        options: Mapping[str, object],
    ) -> "Pixels":
        if function is np.stack:
            return Pixels(ee.Image.cat([row.image for row in args[0]]).toArray().toArray(1))
        if function is np.ones_like:
            return self * 0 + 1
        if function is not np.where:
            return NotImplemented
        test, chosen, otherwise = args
        if otherwise is np.nan:
            return Pixels(_image(chosen).updateMask(_image(test)))
        return Pixels(_image(otherwise).where(_image(test), _image(chosen)))

    def __getitem__(self, row: int) -> "Pixels":
        return Pixels(self.image.arrayGet(ee.Image.cat([ee.Image.constant(n) for n in (row, 0)])))


def as_image(layers: Mapping[str, Pixels | ArrayLike]) -> ee.Image:
    return ee.Image.cat([_image(layer) for layer in layers.values()]).rename(list(layers)).toFloat()


class ServerScenes(Scenes):
    """`bands_of` takes a day's `mosaic` apart. `near` grows a mask by `reach` pixels."""

    def __init__(
        self, mosaic: Callable[[Day], ee.Image], bands_of: Callable[[ee.Image], Layers], reach: int
    ) -> None:
        def near(mask: Pixels) -> Pixels:
            return Pixels(mask.image.focalMax(reach, "square", "pixels"))

        super().__init__(lambda day: bands_of(mosaic(day)), _inside, near)
        self.mosaic, self.bands_of = mosaic, bands_of

    def each(self, days: Sequence[Day], work: Callable[[Bands], Layers]) -> Iterable[Layers]:
        names: list[str] = []

        def of_one(mosaic: ee.Image) -> ee.Image:
            layers = work(self.bands_of(mosaic))
            names[:] = layers
            return as_image(layers)

        stack = ee.ImageCollection(list(map(self.mosaic, days))).map(of_one).toBands()
        bands = (Pixels(stack.select(number)) for number in itertools.count())
        return [{name: next(bands) for name in names} for _ in days]


def _inside(shape: shapely.Geometry) -> Pixels:
    """1 in a shape of longitudes and latitudes, and 0 elsewhere."""
    region = ee.Geometry(shapely.geometry.mapping(shape), "EPSG:4326", False)
    return Pixels(ee.Image.constant(1).clip(region).unmask(0, False))
