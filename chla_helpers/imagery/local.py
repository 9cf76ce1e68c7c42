"""Imagery from scene files on disk."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd
import shapely
from affine import Affine

from ..core import settings
from ..core.errors import ChlaError, check_limit
from ..core.runtime import progress
from ..core.storage import Cache
from .grids import EDGES, Grid, footprints
from .reader import BandReader
from .scene_files import describe_scene, scene_fingerprint
from .scene_names import local_time
from .scenes import LocalScene, SceneOptions, check_scene_keys
from .source import NoScenes


class LocalImagery(BandReader):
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
        """What is stated of other scenes is left out."""
        stated = SceneOptions.in_study(name, self.options)
        how = [stated.offset, stated.offset_by_name, stated.scale, stated.time, self.options.bands]
        return [scene_fingerprint(self.paths[name]), how, self.study.sensor]

    def _scene(self, name: str) -> LocalScene:
        def opened() -> LocalScene:
            files = describe_scene(self.paths[name], self.options.bands, self.study.sensor)
            return LocalScene(files, SceneOptions.in_study(name, self.options))

        return self.cache.live(f"scene {name}", self._key(name), opened)

    def around(self, outline: shapely.Geometry) -> Self:
        view = super().around(outline)
        view.granules = self.granules[shapely.intersects(outline, footprints(self.granules))]
        if view.granules.empty:
            raise NoScenes("It lies outside every scene. Check that it is longitude first.")
        return view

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
        grid = scene.grid
        return {
            "id": name,
            "time": local_time(scene.time, grid, self.study.timezone, name),
            "timed": bool(scene.time and scene.time.when.tz),
            **dict(zip(EDGES, grid.degrees, strict=True)),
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
