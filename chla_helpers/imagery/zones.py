"""Areas and stations as shapes on a grid, for statistics."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from ..core.errors import ChlaError
from .grids import Grid

MOST_VERTICES = 20_000  # keeps a request far below Earth Engine's 10 MB
STATION_PIXELS = 3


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

    @property
    def index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_tuples(self.shapes, names=["kind", "zone"])

    @property
    def pixel_counts(self) -> pd.Series:
        """About how many pixels each zone has."""
        areas = shapely.area(list(self.shapes.values()))
        return pd.Series(areas / abs(self.grid.transform.determinant), self.index)

    @property
    def pixel_km2(self) -> pd.Series:
        """The ground area of a pixel in the middle of each zone."""
        centres = shapely.get_coordinates(shapely.centroid(list(self.shapes.values())))
        return pd.Series([self.grid.pixel_km2_at(*centre) for centre in centres], self.index)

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


def simplified(
    shape: shapely.Geometry, pixel: float, most_vertices: int = MOST_VERTICES
) -> shapely.Geometry:
    """Specks go first, so that a thousand ponds do not cost a lake its shore."""
    tolerance = pixel / 10
    while shapely.get_num_coordinates(shape) > most_vertices and tolerance < 100 * pixel:
        shape, tolerance = shape.simplify(tolerance, preserve_topology=False), 2 * tolerance
    return shape
