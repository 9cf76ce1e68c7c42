"""Earth Engine's collections, features, geometries and reducers."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import shapely

from .catalog import move
from .images import Image, Points, Refusal


@dataclass
class Geometry:
    shape: shapely.Geometry
    crs: str = "EPSG:4326"

    def within(self, crs):
        return shapely.transform(self.shape, lambda xy: np.column_stack(move(self.crs, crs, *xy.T)))


@dataclass
class Feature:
    geometry: Geometry | None
    properties: dict

    @property
    def footprint(self):
        return self.geometry.within("EPSG:4326")


def geometry_of(kind):
    def build(coordinates, crs="EPSG:4326", geodesic=None, evenOdd=None):
        if kind != "Point" and geodesic is not False:
            raise Refusal("The stand-in has only planar edges; the service's default is geodesic.")
        if kind == "Rectangle":
            return Geometry(shapely.box(*np.ravel(coordinates)), crs)
        return Geometry(shapely.geometry.shape({"type": kind, "coordinates": coordinates}), crs)

    return build


def reduce_regions(
    image, collection, reducer, scale=None, crs=None, crsTransform=None, tileScale=1
):
    if not crs or not (scale or crsTransform):
        raise Refusal("Without crs and scale the service would use B1's 60 m, or whole degrees.")
    if reducer == "sum":
        raise Refusal("A weighted sum counts partial pixels, which the stand-in does not model.")
    if not collection:
        return []
    size_x, _, left, _, size_y, top = crsTransform or [scale, 0, 0, 0, -scale, 0]
    cells = []
    for feature in collection:
        shape = feature.geometry.within(crs)
        west, south, east, north = shape.bounds
        columns = np.arange((west - left) // size_x, (east - left) // size_x + 1)
        rows = np.arange((north - top) // size_y, (south - top) // size_y + 1)
        x, y = (
            a.ravel()
            for a in np.meshgrid(left + (columns + 0.5) * size_x, top + (rows + 0.5) * size_y)
        )
        inside = shapely.contains_xy(shape, x, y) | (shape.geom_type == "Point")
        cells.append((x[inside], y[inside]))
    points = Points(
        crs, *np.concatenate(cells, axis=1), tile_pixels=(256 // tileScale) ** 2, pixel=size_x
    )
    cuts = np.cumsum([len(x) for x, _ in cells])[:-1]
    results = [dict(feature.properties) for feature in collection]
    for name, band in image.bands.items():
        name = name if len(image.bands) > 1 else reducer.split()[0]
        for result, values, valid in zip(
            results, *(np.split(a, cuts) for a in band(points)), strict=True
        ):
            if reducer == "sum unweighted":
                result[name] = float(values[valid].sum())
            elif valid.any():  # a masked point keeps its feature, without a value
                result[name] = float(values[valid][0])
    return [Feature(f.geometry, result) for f, result in zip(collection, results, strict=True)]


def clip(input, geometry):
    """The service keeps every pixel that the shape covers even a little of."""
    shape = cache(lambda crs, pixel: geometry.within(crs).buffer(0.45 * pixel))

    def clipped(band):
        def compute(points):
            values, valid = band(points)
            inside = shapely.contains_xy(shape(points.crs, points.pixel), points.x, points.y)
            return values, valid & inside

        return compute

    return Image({name: clipped(band) for name, band in input.bands.items()})


def mapped(collection, baseAlgorithm, dropNulls=False):
    return [baseAlgorithm(element) for element in collection]


def link(input, imageCollection, linkedBands, matchPropertyName="system:index", **_):
    index = input.properties[matchPropertyName]
    match = next((i for i in imageCollection if i.properties[matchPropertyName] == index), None)

    def masked(points):
        return np.zeros(len(points.x)), np.zeros(len(points.x), bool)

    extra = {name: match.bands[name] if match else masked for name in linkedBands}
    return Image(input.bands | extra, input.properties, input.footprint)


def select_properties(input, propertySelectors, retainGeometry=True):
    assert propertySelectors == [".*"]
    return Feature(input.geometry if retainGeometry else None, input.properties)


ALGORITHMS = {
    "Collection": lambda features: features,
    "Collection.filter": lambda collection, filter: [e for e in collection if filter(e)],
    "Collection.flatten": lambda collection: [e for inner in collection for e in inner],
    "Collection.map": mapped,
    "DateRange": lambda start, end: (start, end),
    "Date": lambda value: value,
    "Element.get": lambda object, property: object.properties.get(property),
    "ErrorMargin": lambda value: value,
    "Feature": lambda geometry, metadata=None: Feature(geometry, metadata or {}),
    "Feature.select": select_properties,
    # The end of a date range is exclusive.
    "Filter.dateRangeContains": lambda leftValue, rightField: (
        lambda e: leftValue[0] <= e.properties[rightField] < leftValue[1]
    ),
    "Filter.equals": lambda leftField, rightValue: lambda e: e.properties[leftField] == rightValue,
    "Filter.intersects": lambda leftField, rightValue: (
        lambda e: e.footprint.intersects(rightValue.footprint)
    ),
    "Filter.listContains": lambda leftValue, rightField: (
        lambda e: e.properties[rightField] in leftValue
    ),
    "Geometry.bounds": lambda geometry, maxError: Geometry(geometry.shape.envelope),
    "GeometryConstructors.Point": geometry_of("Point"),
    "GeometryConstructors.Rectangle": geometry_of("Rectangle"),
    "GeometryConstructors.Polygon": geometry_of("Polygon"),
    "GeometryConstructors.MultiPolygon": geometry_of("MultiPolygon"),
    "Image.clip": clip,
    "Image.geometry": lambda feature: Geometry(feature.footprint),
    "Image.linkCollection": link,
    "Image.reduceRegions": reduce_regions,
    "List.get": lambda list, index: list[index],
    "List.map": lambda list, **function: mapped(list, **function),
    "List.slice": lambda list, start, end: list[start:end],
    "Projection": lambda crs: crs,
    "Reducer.first": lambda: "first",
    "Reducer.sum": lambda: "sum",
    "Reducer.unweighted": lambda reducer: f"{reducer} unweighted",
}
