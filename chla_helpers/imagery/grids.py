"""Where a raster's pixels lie, and areas and stations as shapes among them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import rasterio.features
import rasterio.warp
import rasterio.windows
import shapely
from affine import Affine
from rasterio.windows import Window

from ..core.errors import ChlaError, check_limit
from ..spectra.bands import Band

if TYPE_CHECKING:
    import xarray as xr

Bounds = tuple[float, float, float, float]

EQUAL_AREA = "EPSG:6933"
EDGE_METRES = 30
EDGES = ["west", "south", "east", "north"]

MOST_VERTICES = 20_000  # keeps a request far below Earth Engine's 10 MB
STATION_PIXELS = 3


class Grid(NamedTuple):
    crs: str
    transform: Affine
    width: int
    height: int

    @classmethod
    def of(cls, scene: "xr.Dataset") -> "Grid":
        """The grid of an xarray scene."""
        import rioxarray  # noqa: F401  (adds .rio)

        if scene.rio.crs is None:
            raise ChlaError("The scene has no coordinate system; set one with rio.write_crs.")
        transform = scene.rio.transform(recalc=True)
        return cls(scene.rio.crs.to_string(), transform, scene.rio.width, scene.rio.height)

    @classmethod
    def around(cls, outline: shapely.Geometry, pixel_size: float) -> "Grid":
        """The UTM grid over an outline, aligned like Sentinel-2's own pixels."""
        centre = outline.centroid
        zone = int((centre.x + 180) // 6) % 60 + 1
        code = (32600 if centre.y >= 0 else 32700) + zone
        return cls(f"EPSG:{code}", Affine.scale(pixel_size, -pixel_size), 0, 0).over(outline)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def bounds(self) -> Bounds:
        left, top = self.transform * (0, 0)
        right, bottom = self.transform * (self.width, self.height)
        return min(left, right), min(bottom, top), max(left, right), max(bottom, top)

    @property
    def degrees(self) -> Bounds:
        """West, south, east, north. West exceeds east if the grid crosses 180°."""
        return self.bounds_in("EPSG:4326")

    @property
    def box(self) -> shapely.Geometry:
        """In longitude and latitude."""
        return footprints(pd.DataFrame([self.degrees], columns=EDGES))[0]

    @property
    def centre(self) -> tuple[float, float]:
        """Longitude and latitude."""
        west, south, east, north = self.degrees
        longitude = west + (east - west) % 360 / 2
        return (longitude + 180) % 360 - 180, (south + north) / 2

    @property
    def pixel_km2(self) -> float:
        return self.pixel_km2_at(*self.transform * (self.width / 2, self.height / 2))

    def pixel_km2_at(self, x: float, y: float) -> float:
        """On the ground, whatever the grid's unit and distortion."""
        width, height = abs(self.transform.a), abs(self.transform.e)
        if re.fullmatch(r"EPSG:32[67]\d\d", self.crs):  # UTM's metres are true to 0.1%
            return width * height / 1e6
        corners = shapely.get_coordinates(shapely.box(x, y, x + width, y + height)).T
        equal_area = rasterio.warp.transform(self.crs, EQUAL_AREA, *corners)
        return shapely.Polygon(np.column_stack(equal_area)).area / 1e6

    def part(self, window: Window) -> "Grid":
        shift = Affine.translation(window.col_off, window.row_off)
        return Grid(self.crs, self.transform * shift, int(window.width), int(window.height))

    def square(self, row: int, column: int, width: int) -> "Grid":
        """The width × width pixels around one."""
        return self.part(Window(column - width // 2, row - width // 2, width, width))

    def padded(self, pixels: int) -> "Grid":
        return self.part(
            Window(-pixels, -pixels, self.width + 2 * pixels, self.height + 2 * pixels)
        )

    @property
    def edge_pixels(self) -> int:
        """How many pixels out from a shore, a structure or a cloud are part of it."""
        return max(1, int(EDGE_METRES / (1000 * math.sqrt(self.pixel_km2)) + 0.25))

    def near(self, mask: np.ndarray) -> np.ndarray:
        """A mask, grown by `edge_pixels`. SciPy's filters take five times as long."""
        grown = mask.copy()
        for view in [grown, grown.T] * self.edge_pixels:
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
        return grown

    def windows(self, height: int, width: int | None = None) -> list[Window]:
        return rasterio.windows.subdivide(
            Window(0, 0, self.width, self.height), height, width or height
        )

    def halves(self) -> list["Grid"]:
        """Cut across the longer side."""
        width, height = self.width, self.height
        size = (height, math.ceil(width / 2)) if width >= height else (math.ceil(height / 2), width)
        return list(map(self.part, self.windows(*size)))

    def project(self, outline: shapely.Geometry) -> shapely.Geometry:
        """A shape in longitude and latitude, in this grid's coordinates."""

        def move(points: np.ndarray) -> np.ndarray:
            return np.column_stack(rasterio.warp.transform("EPSG:4326", self.crs, *points.T))

        return shapely.transform(shapely.segmentize(outline, 0.05), move)

    def in_degrees(self, shape: shapely.Geometry) -> shapely.Geometry:
        """The way back from `project`. A shape that crosses 180° is cut there."""
        if shape.is_empty:
            return shape
        moved = rasterio.warp.transform_geom(self.crs, "EPSG:4326", shape)
        return shapely.make_valid(shapely.geometry.shape(moved))

    def pixels(
        self, longitude: Iterable[float], latitude: Iterable[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row and column under each point."""
        x, y = rasterio.warp.transform("EPSG:4326", self.crs, list(longitude), list(latitude))
        column, row = ~self.transform * (np.array(x), np.array(y))
        return np.floor(row).astype(int), np.floor(column).astype(int)

    def window_over(self, bounds: Bounds) -> Window:
        """The whole pixels that cover `bounds`, which may reach beyond this grid."""
        corners = ~self.transform * (np.array(bounds[::2]), np.array(bounds[1::2]))
        (left, right), (top, bottom) = np.sort(np.round(corners, 6))
        left, top = math.floor(left), math.floor(top)
        return Window(left, top, max(math.ceil(right) - left, 1), max(math.ceil(bottom) - top, 1))

    def window_within(self, bounds: Bounds) -> Window:
        """As `window_over`, but cut to this grid. It may be empty."""
        return rasterio.windows.crop(self.window_over(bounds), self.height, self.width)

    def bounds_in(self, crs: str) -> Bounds:
        if crs == self.crs:
            return self.bounds
        return rasterio.warp.transform_bounds(self.crs, crs, *self.bounds)

    def over(self, outline: shapely.Geometry) -> "Grid":
        """The same pixels, cut or extended to cover an outline."""
        grid = self.part(self.window_over(self.project(outline).bounds))
        check_limit("pixels in a scene or map", grid.width * grid.height, "The area")
        return grid

    def inside(self, projected: shapely.Geometry) -> np.ndarray:
        """True for the pixels whose centres lie in a shape from `project`."""
        return rasterio.features.geometry_mask([projected], self.shape, self.transform, invert=True)

    def scaled(self, step: int) -> "Grid":
        width, height = math.ceil(self.width / step), math.ceil(self.height / step)
        return Grid(self.crs, self.transform * Affine.scale(step), width, height)

    def dataset(self, layers: Mapping[str, Band], attrs: Mapping[str, object]) -> "xr.Dataset":
        """An xarray.Dataset of `layers` on this grid."""
        import xarray as xr
        from rioxarray.rioxarray import affine_to_coords

        variables = {name: xr.Variable(("y", "x"), layer) for name, layer in layers.items()}
        scene = xr.Dataset(
            variables, affine_to_coords(self.transform, self.width, self.height), attrs
        )
        scene.rio.write_crs(self.crs, inplace=True)
        return scene.rio.write_transform(self.transform, inplace=True)


def footprints(granules: pd.DataFrame) -> np.ndarray:
    """Each row's box of west, south, east and north, in two parts if it crosses 180°."""
    west, south, east, north = granules[EDGES].to_numpy().T
    halves = shapely.box(west, south, 180, north), shapely.box(-180, south, east, north)
    return np.where(west > east, shapely.union(*halves), shapely.box(west, south, east, north))


def by_processing(granules: pd.DataFrame) -> pd.DataFrame:
    """The newest last. Within a baseline, ids end in the order of their making."""
    return granules.sort_values(["baseline", "id"], na_position="first")


class Zones:
    """Named shapes in the grid's coordinates. A pixel belongs to those that hold its centre."""

    def __init__(
        self,
        grid: Grid,
        areas: Mapping[str, shapely.Geometry],
        stations: pd.DataFrame | None = None,
        excluded: shapely.Geometry | None = None,
    ) -> None:
        self.grid, self.areas, self.stations = grid, areas, stations
        pixel = abs(grid.transform.a)
        self.shapes = {
            ("area", name): simplified(grid.project(area), pixel) for name, area in areas.items()
        }
        if stations is not None:
            rows, columns = grid.pixels(stations.longitude, stations.latitude)
            for name, row, column in zip(stations.index, rows, columns, strict=True):
                square = grid.square(row, column, STATION_PIXELS)
                self.shapes["station", name] = shapely.box(*square.bounds)
        if excluded:
            left = shapely.difference(list(self.shapes.values()), grid.project(excluded))
            self.shapes = dict(zip(self.shapes, left, strict=True))
            if gone := [name for (_, name), shape in self.shapes.items() if shape.is_empty]:
                raise ChlaError(f"Nothing is left of {gone[0]}. Remove it, or change `exclude`.")

    @cached_property
    def index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_tuples(self.shapes, names=["kind", "zone"])

    def _by_zone(self, measure: Callable) -> pd.Series:
        return pd.Series(measure(list(self.shapes.values())), self.index)

    @property
    def pixel_counts(self) -> pd.Series:
        """About how many pixels each zone has."""
        return self._by_zone(shapely.area) / abs(self.grid.transform.determinant)

    @property
    def edge_counts(self) -> pd.Series:
        """About how many pixels each zone's edge cuts."""
        return self._by_zone(shapely.length) / abs(self.grid.transform.a)

    @property
    def pixel_km2(self) -> pd.Series:
        """The ground area of a pixel in the middle of each zone."""
        return self._by_zone(shapely.centroid).map(lambda at: self.grid.pixel_km2_at(at.x, at.y))

    def summed(self, parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
        """Each zone's total, from tables of sums by the zone's number."""
        sums = pd.concat(parts).groupby(level=0).sum()
        return sums.reindex(range(len(self.shapes)), fill_value=0.0).set_axis(self.index)

    def with_shapes(self, shapes: Mapping[tuple[str, str], shapely.Geometry]) -> "Zones":
        """Other zones on the same grid. The same ones keep the masks that they have made."""
        if shapes.keys() == self.shapes.keys():
            return self
        other = Zones(self.grid, {})
        other.shapes = dict(shapes)
        return other

    def only(self, names: Iterable[tuple[str, str]]) -> "Zones":
        return self.with_shapes({name: self.shapes[name] for name in names})

    @cached_property
    def key(self) -> list[object]:
        return [self.grid, [(name, shape.wkb_hex) for name, shape in self.shapes.items()]]

    @cached_property
    def blocks(self) -> list[tuple[Grid, list[tuple[int, Window, np.ndarray]]]]:
        """Each block that zones touch, with their numbers, windows and masks of packed bits."""
        shapes = list(self.shapes.values())
        tree, found = shapely.STRtree(shapes), []
        for block in map(self.grid.part, self.grid.windows(512)):
            parts = []
            for number in tree.query(shapely.box(*block.bounds), "intersects"):
                window = block.window_within(shapes[number].bounds)
                if window.width and window.height:
                    mask = block.part(window).inside(shapes[number])
                    parts.append((number, window, np.packbits(mask, axis=1)))
            if parts:
                found.append((block, parts))
        return found


def simplified(shape: shapely.Geometry, pixel: float) -> shapely.Geometry:
    """Specks go first, so that a thousand ponds do not cost a lake its shore."""
    tolerance = pixel / 10
    while shapely.get_num_coordinates(shape) > MOST_VERTICES and tolerance < 100 * pixel:
        shape, tolerance = shape.simplify(tolerance, preserve_topology=False), 2 * tolerance
    return shape
