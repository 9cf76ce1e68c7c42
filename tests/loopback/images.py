"""Earth Engine's image algorithms, evaluated lazily at any set of points."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import ClassVar

import numpy as np
import pandas as pd

from .catalog import BANDS, move

LARGEST_TILE = 80 * 2**20


class Refusal(Exception):
    """The service answers with an error."""

    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


@dataclass
class Points:
    crs: str
    x: np.ndarray
    y: np.ndarray
    seen: dict = field(default_factory=dict)
    tile_pixels: int = 256**2  # how many of them the service computes together
    pixel: float | None = None  # the side of one, in the units of `crs`
    computed: ClassVar[Counter] = Counter()  # by every server so far, for the benchmarks

    def __post_init__(self):
        self.computed["pixels"] += len(self.x)

    def within(self, crs):
        if crs not in self.seen:
            self.seen[crs] = move(self.crs, crs, self.x, self.y)
        return self.seen[crs]


class Image:
    """Each band is a function from points to (values, valid). Arithmetic drops properties."""

    def __init__(self, bands, properties=None, footprint=None):
        self.bands, self.properties, self.footprint = bands, properties or {}, footprint


def remembered(compute):
    def band(points):
        if band not in points.seen:
            points.seen[band] = compute(points)
        return points.seen[band]

    return band


def of_granule(granule, names=None, source=None):
    names = names or [*BANDS, *granule.other_bands]

    def band(name):
        def compute(points):
            x, y = points.within(granule.crs)
            left, bottom, right, top = granule.bounds
            values = np.asarray((source or granule.values)(name, x, y), float)
            if (points.pixel or 0) >= 2 * granule.pixel:
                values = _from_pyramid(source or granule.values, name, x, y, points.pixel / 4)
            inside = (left <= x) & (x < right) & (bottom < y) & (y <= top)
            return np.nan_to_num(values), inside & ~np.isnan(values)

        return remembered(compute)

    facts = {"system:index": granule.id, "system:time_start": granule.time.value // 10**6}
    facts["CLOUDY_PIXEL_PERCENTAGE"] = granule.cloud_percent
    facts["PROCESSING_BASELINE"] = granule.baseline
    return Image({name: band(name) for name in names}, facts, granule.footprint)


def _from_pyramid(values, name, x, y, step):
    """Coarse pixels are means. SCL's policy is unconfirmed, so it gets the worst: means too."""
    corners = [(east, north) for east in (-step, step) for north in (-step, step)]
    return np.mean([values(name, x + east, y + north) for east, north in corners], axis=0)


def constant(value):
    def band(points):
        shape = (len(points.x), *np.shape(value))
        return np.broadcast_to(np.asarray(value, float), shape), np.ones(len(points.x), bool)

    return Image({"constant": band})


def combined(function, *images):
    """Bands pair by position, and a single band pairs with all. Properties are dropped."""
    longest = max(images, key=lambda image: len(image.bands))
    if any(len(image.bands) not in (1, len(longest.bands)) for image in images):
        raise Refusal("Images must contain the same number of bands or only 1 band.")

    def band(at):
        sources = [list(image.bands.values())[min(at, len(image.bands) - 1)] for image in images]

        def compute(points):
            values, valid = function(*(source(points) for source in sources))
            if (size := points.tile_pixels * np.prod(values.shape[1:]) * 8) > LARGEST_TILE:
                raise Refusal(
                    f"Output of image computation is too large ({size / 2**20} MiB > 80.0 MiB)."
                )
            return values, valid

        return remembered(compute)

    return Image({name: band(at) for at, name in enumerate(longest.bands)})


def matrix_multiply(left, right):
    if left.strides[0] == 0 and right.shape[2:] == (1,):  # a constant, so one product serves all
        return (right[:, :, 0] @ left[0].T)[:, :, None]
    return left @ right


def pixelwise(operation):
    def apply(*operands):
        values = [value for value, _ in operands]
        if operation is not matrix_multiply and len({value.shape for value in values}) > 1:
            raise Refusal(f"Arrays must have the same shape, not {[v.shape for v in values]}.")
        with np.errstate(all="ignore"):
            result = np.asarray(operation(*values), float)
        return result, reduce(np.logical_and, [valid for _, valid in operands])

    return lambda **images: combined(apply, *(images[name] for name in sorted(images)))


def select(input, bandSelectors):
    bandSelectors = [list(input.bands)[b] if isinstance(b, int) else b for b in bandSelectors]
    if missing := [name for name in bandSelectors if name not in input.bands]:
        raise Refusal(f"Image.select: Pattern '{missing[0]}' did not match any bands.")
    bands = {name: input.bands[name] for name in bandSelectors}
    return Image(bands, input.properties, input.footprint)


def rename(input, names):
    if len(set(names)) != len(input.bands):
        raise Refusal("Image.rename: The number of names must match the number of bands.")
    return Image(dict(zip(names, input.bands.values(), strict=True)))


def add_bands(dstImg, srcImg, names=None, overwrite=False):
    assert not names and not overwrite
    bands = dict(dstImg.bands)
    for name, band in srcImg.bands.items():
        bands[name if name not in bands else f"{name}_{len(bands)}"] = band
    return Image(bands, dstImg.properties, dstImg.footprint)


def where(input, test, value):
    def choose(old, condition, new):
        return np.where((condition[0] != 0) & condition[1] & new[1], new[0], old[0]), old[1]

    return combined(choose, input, test, value)


def unmask(input, value, sameFootprint=True):
    if sameFootprint:
        raise Refusal(
            "Image.unmask: with sameFootprint, pixels beyond the scene would stay masked."
        )
    return combined(lambda old, new: (np.where(old[1], old[0], new[0]), new[1]), input, value)


def update_mask(image, mask):
    return combined(lambda old, new: (old[0], old[1] & new[1] & (new[0] != 0)), image, mask)


def focal_max(image, radius, kernelType, units):
    """Masked neighbours are passed over, and a masked pixel stays masked."""
    if (kernelType, units) != ("square", "pixels"):
        raise Refusal("Image.focalMax: the stand-in only has square kernels in pixels.")
    ((name, source),) = image.bands.items()
    offsets = np.indices((2 * radius + 1,) * 2).reshape(2, -1, 1)

    def band(points):
        if "around" not in points.seen:
            corner = np.min([points.x, points.y], axis=1, keepdims=True)
            cells = np.round(([points.x, points.y] - corner) / points.pixel).astype(int)
            shape = cells.max(axis=1) + 2 * radius + 1
            neighbours = np.ravel_multi_index(cells[:, None] + offsets, shape)
            places, unique = pd.factorize(neighbours.ravel())
            x, y = corner + (np.array(np.unravel_index(unique, shape)) - radius) * points.pixel
            Points.computed["pixels"] -= len(unique)  # the service computes a pixel once
            around = replace(points, x=x, y=y, seen={})
            points.seen["around"] = around, places.reshape(neighbours.shape)
        around, places = points.seen["around"]
        values, valid = source(around)
        return np.where(valid, values, 0)[places].max(axis=0), valid[places[len(places) // 2]]

    return Image({name: remembered(band)})


def to_array(image, axis=0):
    def band(points):
        values, valid = zip(*(source(points) for source in image.bands.values()), strict=True)
        stacked = np.stack(values, axis=axis + 1) if values[0].ndim == axis + 1 else None
        if stacked is None:
            raise Refusal("Image.toArray: the stand-in only stacks along a new last axis.")
        return stacked, np.logical_and.reduce(valid)

    return Image({"array": remembered(band)})


def array_get(image, position):
    def pick(points):
        ((values, valid),) = [band(points) for band in image.bands.values()]
        place = [band(points)[0].astype(int) for band in position.bands.values()]
        if len(place) != values.ndim - 1:
            raise Refusal("Image.arrayGet: the position must have one band for each axis.")
        return values[np.arange(len(values)), *place], valid

    return Image({"array": remembered(pick)})


def mosaic(collection):
    if not collection:
        return Image({})
    if len({tuple(image.bands) for image in collection}) > 1:
        raise Refusal("Expected a homogeneous image collection, but an image with other bands.")

    def band(name):
        def compute(points):
            values, valid = np.zeros(len(points.x)), np.zeros(len(points.x), bool)
            for image in collection:  # the last is on top
                own, present = image.bands[name](points)
                values, valid = np.where(present, own, values), valid | present
            return values, valid

        return remembered(compute)

    return Image({name: band(name) for name in collection[0].bands})


def to_bands(collection):
    if sum(len(image.bands) for image in collection) > 5000:
        raise Refusal("ImageCollection.toBands: The maximum number of bands is 5000.")
    numbered = enumerate(collection)
    return Image(
        {f"{n}_{name}": band for n, image in numbered for name, band in image.bands.items()}
    )


OPERATIONS = {
    "add": np.add, "subtract": np.subtract, "multiply": np.multiply, "max": np.maximum,
    "min": np.minimum, "abs": np.abs, "signum": np.sign, "tanh": np.tanh, "exp": np.exp,
    "log": np.log, "log10": np.log10, "gt": np.greater, "gte": np.greater_equal, "lt": np.less,
    "lte": np.less_equal, "eq": np.equal, "neq": np.not_equal, "and": np.logical_and,
    "or": np.logical_or, "not": np.logical_not, "matrixMultiply": matrix_multiply,
    "mod": np.fmod, "divide": lambda a, b: np.where(b == 0, 0, a / b),
    "toDouble": np.asarray, "toFloat": lambda a: a.astype(np.float32),
}  # fmt: skip
ALGORITHMS = {f"Image.{name}": pixelwise(operation) for name, operation in OPERATIONS.items()} | {
    "Image.constant": constant,
    "Image.select": select,
    "Image.rename": rename,
    "Image.addBands": add_bands,
    "Image.where": where,
    "Image.focalMax": focal_max,
    "Image.unmask": unmask,
    "Image.updateMask": update_mask,
    "Image.selfMask": lambda image: update_mask(image, image),
    "Image.toArray": to_array,
    "Image.arrayGet": array_get,
    "ImageCollection.mosaic": mosaic,
    "ImageCollection.fromImages": lambda images: images,
    "ImageCollection.toBands": to_bands,
    "Array": lambda values: np.array(values),
}
