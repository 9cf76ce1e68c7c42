"""What we ask the service: NumPy's arithmetic as images, and the four kinds of request."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import ee
import numpy as np
import pandas as pd
import rasterio.warp
import shapely
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from ...spectra.bands import Bands
from ..grids import EDGES, Grid
from ..source import Day, Layers, Scenes

_METHODS = {
    "add": "add", "subtract": "subtract", "multiply": "multiply", "divide": "divide",
    "maximum": "max", "minimum": "min", "absolute": "abs", "sign": "signum", "tanh": "tanh",
    "exp": "exp", "log": "log", "log10": "log10", "matmul": "matrixMultiply",
    "greater": "gt", "greater_equal": "gte", "less": "lt", "less_equal": "lte",
    "equal": "eq", "not_equal": "neq", "bitwise_and": "And", "bitwise_or": "Or", "invert": "Not",
    "remainder": "mod",
}  # fmt: skip

MASKED = -32768.0  # exact in float32; downloaded arrays carry no mask
POINTS_AT_ONCE = 1000
GRANULES_AT_ONCE = 25  # the service runs one aggregation for each, all at the same time
_FOOTPRINT_MARGINS = [-0.002, -0.002, 0.002, 0.002]  # degrees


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


def list_granules(scenes: ee.ImageCollection) -> pd.DataFrame:
    """id, time in UTC, cloud_percent, baseline, and west, south, east, north."""
    properties = {
        "id": "system:index",
        "time": "system:time_start",
        "cloud_percent": "CLOUDY_PIXEL_PERCENTAGE",
        "baseline": "PROCESSING_BASELINE",
    }

    def describe(image: ee.Image) -> ee.Feature:
        facts = {name: image.get(source) for name, source in properties.items()}
        return ee.Feature(image.geometry().bounds(100), facts)

    found = _table(ee.FeatureCollection(scenes.map(describe)))
    if found.empty:
        return found
    boxes = [shapely.geometry.shape(geo).bounds for geo in found.geo]
    edges = pd.DataFrame(boxes, columns=EDGES) + _FOOTPRINT_MARGINS
    types = {"cloud_percent": float, "baseline": "string"}
    table = found.reindex(columns=list(properties)).astype(types).join(edges)
    return table.assign(time=pd.to_datetime(table.time, unit="ms"), timed=True)


def tile_crs(granule: str) -> str:
    """The UTM zone of a granule, whose id ends in its tile, such as 49QGE."""
    zone, latitude_band = granule[-5:-3], granule[-3]
    return f"EPSG:{326 if latitude_band >= 'N' else 327}{zone}"


def point_pieces(points: pd.DataFrame, width: int, pixel_size: float) -> list[pd.DataFrame]:
    """The pixel centres around each point, in pieces that each make one request.

    They are in each tile's own UTM zone, where whole multiples of the pixel size are its pixels.
    """
    pieces, offsets = [], np.indices((width, width)).reshape(2, 1, -1) - width // 2
    for crs, same in points.groupby(points.granule.map(tile_crs)):
        places = rasterio.warp.transform(
            "EPSG:4326", crs, list(same.longitude), list(same.latitude)
        )
        cells = np.floor(np.array(places) / pixel_size)[:, :, None] + offsets
        x, y = (cells.reshape(2, -1) + 0.5) * pixel_size
        pixels = same.granule.repeat(width**2).rename_axis("point").reset_index()
        pixels = pixels.assign(crs=crs, x=x, y=y).sort_values(["granule", "point"], kind="stable")
        for _, batch in pixels.groupby(pd.factorize(pixels.granule)[0] // GRANULES_AT_ONCE):
            pieces += [piece for _, piece in batch.groupby(np.arange(len(batch)) // POINTS_AT_ONCE)]
    return pieces


def piece_size(piece: pd.DataFrame) -> int:
    """In granules, with every 50 points counting as at least one."""
    return max(piece.granule.nunique(), math.ceil(len(piece) / 50))


def point_halves(piece: pd.DataFrame) -> list[pd.DataFrame]:
    """Cut between granules where there are several, since each is one aggregation."""
    starts = np.flatnonzero(~piece.granule.duplicated())
    cut = starts[len(starts) // 2] if len(starts) > 1 else len(piece) // 2
    return [piece.iloc[:cut], piece.iloc[cut:]]


def values_at(
    scenes: ee.ImageCollection,
    prepare: Callable[[ee.Image], ee.Image],
    piece: pd.DataFrame,
    pixel_size: float,
    tile_scale: int,
) -> pd.DataFrame:
    """A row for each point of a piece, with the bands of its own prepared granule."""
    crs = piece.crs.iloc[0]

    def point(row: ee.List) -> ee.Feature:
        row = ee.List(row)
        place = ee.Geometry.Point(row.slice(0, 2), crs)
        return ee.Feature(place, {"granule": row.get(2), "row": row.get(3)})

    rows = piece[["x", "y", "granule"]].assign(row=range(len(piece))).to_numpy().tolist()
    points = ee.FeatureCollection(ee.List(rows).map(point))

    def sampled(image: ee.Image) -> ee.FeatureCollection:
        own = points.filter(ee.Filter.eq("granule", image.get("system:index")))
        # Unlike sampleRegions, this keeps masked points.
        return prepare(image).reduceRegions(
            own, ee.Reducer.first(), pixel_size, crs, tileScale=tile_scale
        )

    found = _table(ee.FeatureCollection(scenes.map(sampled)).flatten())
    return found.set_index(found.get("row", found.index)).reindex(range(len(piece)))


def download(image: ee.Image, grid: Grid) -> dict[str, np.ndarray]:
    """Each band on the grid, with NaN where it is masked."""
    names = ["scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY"]
    layout = {
        "dimensions": {"width": grid.width, "height": grid.height},
        "affineTransform": dict(zip(names, grid.transform, strict=False)),
        "crsCode": grid.crs,
    }
    pixels = ee.data.computePixels(
        {"expression": image.unmask(MASKED, False), "fileFormat": "NUMPY_NDARRAY", "grid": layout}
    )
    return {
        name: np.where(pixels[name] == MASKED, np.nan, pixels[name]) for name in pixels.dtype.names
    }


def sums(
    image: ee.Image, shapes: Sequence[shapely.Geometry], grid: Grid, tile_scale: int
) -> pd.DataFrame:
    """Each band's sum over the part of each shape that lies on the grid, by the shape's number."""
    parts = shapely.buffer(shapely.intersection(shapes, shapely.box(*grid.bounds)), 0)
    features = [
        ee.Feature(ee.Geometry(shapely.geometry.mapping(part), grid.crs, False), {"n": number})
        for number, part in enumerate(parts)
        if not part.is_empty
    ]
    if not features:
        return pd.DataFrame()
    found = image.reduceRegions(
        ee.FeatureCollection(features),
        ee.Reducer.sum().unweighted(),
        crs=grid.crs,
        crsTransform=list(grid.transform)[:6],
        tileScale=tile_scale,
    )
    table = _table(found.select([".*"], None, False))
    return table.set_index("n").drop(columns="geo").astype(float).fillna(0)


def _table(collection: ee.FeatureCollection) -> pd.DataFrame:
    """All pages of a collection; getInfo would stop at 5,000 features."""
    return ee.data.computeFeatures({"expression": collection, "fileFormat": "PANDAS_DATAFRAME"})
