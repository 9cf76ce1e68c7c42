"""Imagery from scene files on disk."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from affine import Affine
from rasterio.windows import Window

from ..core import settings
from ..core.errors import ChlaError, check_limit
from ..core.runtime import in_threads, progress
from ..core.storage import Cache
from ..spectra.flags import preprocess
from .grids import Grid, Zones, footprints
from .scene_files import describe_scene, scene_fingerprint
from .scene_names import local_time
from .scenes import LocalScene, SceneOptions, check_scene_keys
from .source import Day, Imagery, Layers, Recipe, run_locally


class LocalImagery(Imagery):
    def __init__(
        self,
        paths: Sequence[Path],
        outline: shapely.Geometry,
        study: settings.Settings,
        cache: Cache,
    ) -> None:
        super().__init__(outline, study, cache)
        names = Counter(path.name for path in paths)
        self.paths = {
            path.name if names[path.name] == 1 else "/".join(path.parts[-2:]): path
            for path in paths
        }
        if len(self.paths) < len(set(paths)):
            raise ChlaError("Two scenes have the same file and folder name. Rename one.")
        check_scene_keys(self.paths, self.options)

    def _key(self, name: str) -> list[object]:
        """All that decides a scene's pixels. What is stated of other scenes is left out."""
        stated = SceneOptions.in_study(name, self.options)
        how = [stated.offset, stated.offset_by_name, stated.scale, stated.time, self.options.bands]
        return [scene_fingerprint(self.paths[name]), how, self.study.sensor]

    def _scene(self, name: str) -> LocalScene:
        def opened() -> LocalScene:
            files = describe_scene(self.paths[name], self.options.bands, self.study.sensor)
            return LocalScene(files, SceneOptions.in_study(name, self.options))

        return self.cache.live(f"scene {name}", self._key(name), opened)

    @cached_property
    def granules(self) -> pd.DataFrame:  # type: ignore[override]
        def listed() -> pd.DataFrame:
            return pd.DataFrame(map(self._listing, progress(self.paths, "Scenes")))

        key = [[(name, self._key(name)) for name in self.paths], self.study.timezone]
        table = self.dated(self.cache.table("granules", key, listed))
        table = table[
            table.date.dt.date.between(self.study.start or date.min, self.study.end or date.max)
        ]
        if table.empty:
            raise ChlaError("No scene lies between the study's start and end. Widen the period.")
        return table.reset_index(drop=True)

    def _listing(self, name: str) -> dict[str, object]:
        scene = self._scene(name)
        grid = scene.files.grid
        return {
            "id": name,
            "time": local_time(scene.time, grid, self.study.timezone, name),
            "timed": bool(scene.time and scene.time.when.tz),
            **dict(zip(["west", "south", "east", "north"], grid.degrees, strict=True)),
            "baseline": scene.files.baseline(),
            "has_scl": "SCL" in scene.files.layers,
            "crs": grid.crs,
            "pixels": (*grid.transform[:6], grid.width, grid.height),
        }

    def grid(self, outline: shapely.Geometry | None = None) -> Grid:
        outline = self.outline if outline is None else outline
        tiles = footprints(self.granules)
        touching = self.granules[shapely.intersects(outline, tiles)]
        places = dict.fromkeys(zip(touching.crs, map(tuple, touching.pixels), strict=True))
        near = [Grid(crs, Affine(*place), int(w), int(h)) for crs, (*place, w, h) in places]
        if not near:
            raise ChlaError("The area lies outside every scene. Check that it is longitude first.")
        if outline.bounds[2] - outline.bounds[0] > 180:  # no UTM zone reaches round the world
            outline = outline & shapely.union_all(tiles)
        first = near[0]
        covered = shapely.MultiPolygon(
            [shapely.box(*g.bounds_in(first.crs)) for g in near]
        ).envelope
        wanted = first.project(outline).envelope & covered
        grid = first.part(first.window_over((covered if wanted.is_empty else wanted).bounds))
        check_limit("pixels in a scene or map", grid.width * grid.height, "The area")
        return grid

    def fingerprint(self, days: Iterable[Day]) -> list[object]:
        return [self._key(name) for day in days for name in self.ids_on(day)]

    def sees_shadow(self, days: Iterable[Day]) -> bool:
        return self.granules.has_scl[self.granules.date.isin(pd.to_datetime(list(days)))].all()

    def granule(self, name: str, outline: shapely.Geometry) -> xr.Dataset:
        scene = self._scene(name)
        grid = scene.files.grid.over(outline)
        return grid.dataset(scene.read(self._names([scene]), grid), {"sensor": self.study.sensor})

    def sample(self, points: pd.DataFrame, width: int) -> pd.DataFrame:
        dates = points.granule.map(self.granules.set_index("id").date)

        def of_one(day_and_places: tuple[Day, pd.DataFrame]) -> pd.DataFrame:
            day, places = day_and_places
            key = [self.fingerprint([day]), places, width, self.study.preprocessing]
            found = self.cache.table("pixels", key, partial(self._pixels, places, width))
            return found.assign(point=places.index[found.point])

        parts = in_threads(of_one, list(points.groupby(dates)), "Sampling", self.workers or 1)
        # A band that only some scenes have would leave gaps in the training table.
        return pd.concat(parts, join="inner", ignore_index=True)

    def _pixels(self, places: pd.DataFrame, width: int) -> pd.DataFrame:
        """The width × width pixels around each place, which `point` counts."""
        parts = []
        for point, place in enumerate(places.itertuples()):
            scene = self._scene(place.granule)
            (row,), (column,) = scene.files.grid.pixels([place.longitude], [place.latitude])
            square = scene.files.grid.square(row, column, width)
            bands = scene.read(self._names([scene]), square)
            pixels = preprocess(bands, self.study.preprocessing, self.study.sensor)
            parts.append(
                pd.DataFrame({name: v.ravel() for name, v in pixels.items()} | {"point": point})
            )
        return pd.concat(parts, join="inner").astype(float).astype({"point": int})

    def _names(self, scenes: list[LocalScene]) -> list[str]:
        """The layers that all the scenes have, and the shadow of any."""
        names = [b for b in scenes[-1].files.names if all(b in s.files.layers for s in scenes)]
        shaded = self.study.preprocessing.cloud_mask and any("cloudy" in s.names for s in scenes)
        return [*names, "cloudy"] if shaded else names

    def _mosaic(self, day: Day, grid: Grid, names: Sequence[str] = ()) -> dict[str, np.ndarray]:
        """Where tiles overlap the last is on top, as on Earth Engine."""
        scenes = list(map(self._scene, self.ids_on(day)))
        windows = {s: grid.window_within(s.files.grid.bounds_in(grid.crs)) for s in scenes}
        scenes = [s for s in scenes if windows[s].width and windows[s].height]
        names = names or self._names(scenes or list(windows))
        bands = np.full((len(names), *grid.shape), np.nan, np.float32)
        for scene in reversed(scenes):
            view = bands[:, *windows[scene].toslices()]
            gaps = np.isnan(view)
            if "cloudy" in names:
                gaps[-1] = gaps[0]  # shadow goes with the tile that gives the pixel
            if gaps.any():
                found = scene.read(names, grid.part(windows[scene]))
                np.copyto(view, list(found.values()), where=gaps)
        return dict(zip(names, bands, strict=True))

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
