"""Recipes, totals and matchups on band files, wherever a listing says that they are."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from rasterio.windows import Window

from ..core.runtime import in_threads
from ..spectra.flags import CLOUD, NO_DATA, UNCLASSIFIED, flags_only, is_water, preprocess
from .grids import Grid, Zones, footprints
from .scenes import Scene
from .source import Day, Imagery, Layers, Recipe, run_locally

_NO_MASK = {"SCL": UNCLASSIFIED, "cloudy": 0}  # for a tile that lacks another's


class BandReader(Imagery):
    @abstractmethod
    def _scene(self, name: str) -> Scene: ...

    @abstractmethod
    def _key(self, name: str) -> list[object]:
        """All that decides a granule's pixels."""

    def _own_grid(self, name: str) -> Grid:
        return self._scene(name).grid

    def _read(self, name: str, grid: Grid) -> Layers:
        """The job's bands of a granule."""
        scene = self._scene(name)
        return scene.read(list(filter(self.needs, scene.names)), grid)

    def fingerprint(self, days: Iterable[Day]) -> list[object]:
        return [self._key(name) for day in days for name in self.ids_on(day)]

    def sees_shadow(self, days: Iterable[Day]) -> bool:
        return self.granules.has_scl[self.granules.date.isin(pd.to_datetime(list(days)))].all()

    def granule(self, name: str, outline: shapely.Geometry) -> xr.Dataset:
        grid = self._own_grid(name).over(outline)
        return grid.dataset(self._read(name, grid), {"sensor": self.study.sensor})

    def sample(self, points: pd.DataFrame, width: int) -> pd.DataFrame:
        dates = points.granule.map(self.granules.set_index("id").date)

        def of_one(day_and_places: tuple[Day, pd.DataFrame]) -> pd.DataFrame:
            day, places = day_and_places
            key = [self.fingerprint([day]), places, width, self.study.preprocessing]
            found = self.cache.table("pixels", key, partial(self._pixels, places, width))
            return found.assign(point=places.index[found.point])

        parts = in_threads(of_one, list(points.groupby(dates)), "Sampling", self.workers or 1)
        found = pd.concat(parts, ignore_index=True)
        # A band that only some scenes have would leave gaps in the training table.
        return found.loc[:, found[is_water(found["flags"])].notna().all()]

    def _pixels(self, places: pd.DataFrame, width: int) -> pd.DataFrame:
        """The width × width pixels around each place, which `point` counts."""
        parts = []
        for point, place in enumerate(places.itertuples()):
            grid = self._own_grid(place.granule)
            (row,), (column,) = grid.pixels([place.longitude], [place.latitude])
            bands = self._read(place.granule, grid.square(row, column, width))
            pixels = preprocess(bands, self.study.preprocessing, self.study.sensor)
            x, y = grid.transform * (column + 0.5, row + 0.5)
            table = pd.DataFrame({name: values.ravel() for name, values in pixels.items()})
            parts.append(table.assign(point=point, pixel_x=x, pixel_y=y))
        return pd.concat(parts).astype(float).astype({"point": int})

    def _mosaic(self, day: Day, grid: Grid) -> Layers:
        """A clear pixel beats a cloudy one, and that a gap. The newest processing breaks ties."""
        newest, *older = names = self.ids_on(day)[::-1]
        if older:
            near = shapely.intersects(
                footprints(self.granules.set_index("id").loc[names]), grid.box
            )
            # A block beside all the tiles still gets its bands, empty, from one of them.
            newest, *older = list(compress(names, near)) or [newest]
        mosaic = self._read(newest, grid)
        best = self._rank(mosaic) if older else np.zeros(0)
        for name in older:
            if best.min() > CLOUD:
                break
            rank = self._rank(other := self._read(name, grid))
            better, best = rank > best, np.maximum(rank, best)
            first, second = _NO_MASK | mosaic, _NO_MASK | other
            shared = [n for n in mosaic | other if n in first and n in second]
            mosaic = {n: np.where(better, second[n], first[n]) for n in shared}
        return mosaic

    def _rank(self, bands: Layers) -> np.ndarray:
        flags = flags_only(bands, self.study.preprocessing, self.study.sensor)
        return np.where((flags == NO_DATA) | (flags == CLOUD), flags, CLOUD + 1)

    def reader(self, recipe: Recipe, grid: Grid) -> Callable[[Window], Layers]:
        return lambda window: run_locally(recipe, grid.part(window), self._mosaic)

    def totals(self, recipe: Recipe, zones: Zones) -> pd.DataFrame:
        def one(block: tuple[Grid, list]) -> pd.DataFrame:
            grid, touching = block
            layers = run_locally(recipe, grid, self._mosaic)
            stack, sums = np.stack(list(layers.values())), {}
            for number, window, packed in touching:
                inside = np.unpackbits(packed, axis=1, count=window.width).view(bool)
                sums[number] = stack[:, *window.toslices()][:, inside].sum(axis=1, dtype=float)
            return pd.DataFrame(list(sums.values()), index=list(sums), columns=list(layers))

        # Zones that all lie beside the scenes still get their columns.
        return zones.summed(in_threads(one, zones.blocks or [(zones.grid.square(0, 0, 1), [])]))
