"""One model on one source of imagery: stored maps, composites and area statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from ..core.errors import ChlaError
from ..core.parallel import in_threads
from ..core.storage import digest
from ..field.headers import same_parameter
from ..field.units import conversion
from ..imagery.source import BLOCK, Day, Imagery, Recipe, Scenes
from ..imagery.usual_water import UsualWater, usual_water
from ..imagery.zones import Zones
from ..models.regressor import Model
from ..spectra.bands import Band
from ..spectra.flags import EXCLUDED, is_water
from .layers import as_stored, composite_layers, map_layers, require_sensor
from .sums import layers_to_sum, paired_layers_to_sum
from .writing import map_tags, write_map


@dataclass
class Mapper:
    model: Model
    imagery: Imagery
    excluded: shapely.Geometry  # in longitude and latitude; it may be empty

    def __post_init__(self) -> None:
        study = self.imagery.study
        self.cache, self.simulated = self.imagery.cache, study.simulated
        require_sensor(self.model, study.sensor)
        card = self.model.card_
        same_unit = conversion(card.unit, study.unit) == 1
        if not (same_unit and same_parameter(card.parameter, study.parameter)):
            raise ChlaError(
                f"The model estimates {card.parameter} in {card.unit}, and the study is of "
                f"{study.label}. Train on samples of that, or change the study's parameter or unit."
            )
        self.model = self.model.with_preprocessing(study.preprocessing)
        self._model_key = [self.model.hash, card.parameter, card.unit, self.excluded.wkb_hex]

    def recipe(self, day: Day) -> Recipe:
        """A day's map as a calculation that either source of imagery can run."""
        water = usual_water(self.imagery)
        return lambda scene: as_stored(self._layers(scene, day, water))

    def _layers(self, scene: Scenes, day: Day, water: UsualWater) -> dict[str, Band]:
        usual = False if water.certain.is_empty else scene.inside(water.certain)
        layers = map_layers(self.model, scene(day), scene.near, usual)
        if not self.excluded.is_empty:
            flags = layers["flags"]
            excluded = is_water(flags) & scene.inside(self.excluded)
            layers["flags"] = np.where(excluded, flags + EXCLUDED, flags)
        return layers

    def map(self, day: Day, outline: shapely.Geometry | None = None) -> Path:
        """Map one day, or find its map in the cache.

        Parameters
        ----------
        day : date, str or pandas.Timestamp
            A local date that has a scene.
        outline : shapely.Geometry, optional
            In longitude and latitude. By default the study's area.

        Returns
        -------
        Path
            A GeoTIFF in the cache, for `open_map` or `out.keep`: estimate, low and high (if the
            model has intervals), and flags.
        """
        return self._raster(self.recipe(day), [day], outline, "map")

    def composite(self, days: Sequence[Day], outline: shapely.Geometry | None = None) -> Path:
        """Map each pixel's geometric mean over the days on which it had an estimate.

        Parameters
        ----------
        days : list of date, str or pandas.Timestamp
            Local dates that each have a scene.
        outline : shapely.Geometry, optional
            In longitude and latitude. By default the study's area.

        Returns
        -------
        Path
            A GeoTIFF in the cache: estimate, dates (how many had one) and flags.
        """
        if not len(days):
            raise ChlaError("A composite needs at least one date.")
        water = usual_water(self.imagery)

        def recipe(scene: Scenes) -> dict[str, Band]:
            return composite_layers(self._layers(scene, day, water) for day in days)

        return self._raster(recipe, days, outline, "composite")

    def _raster(
        self, recipe: Recipe, days: Sequence[Day], outline: shapely.Geometry, kind: str
    ) -> Path:
        grid = self.imagery.grid(outline)
        ids = [granule for day in days for granule in self.imagery.ids_on(day)]
        dates = " ".join(f"{pd.Timestamp(day):%Y-%m-%d}" for day in days)
        tags = map_tags(
            self.model, grid, ids, dates, self.simulated, self.imagery.sees_shadow(days)
        )

        def write(path: Path) -> None:
            pixels, blocks = grid.width * grid.height * len(days), len(grid.windows(BLOCK))
            self.imagery.announce(kind, len(days), pixels, blocks)
            write_map(
                path,
                grid,
                lambda w: self.imagery.read(recipe, grid.part(w)),
                tags,
                self.model,
                self.imagery.workers,
            )

        key = [kind, tags, grid, self._key(days, usual_water(self.imagery))]
        return self.cache.file("maps", key, ".tif", write)

    def totals(self, wanted: Mapping[Day, Zones], threshold: float) -> pd.DataFrame:
        """Pixel counts and sums for each date's zones. Only what the cache lacks is computed."""
        water, days = usual_water(self.imagery), list(wanted)
        keys = {day: self._key([day], water, wanted[day].key, threshold) for day in days}

        def one(day: Day) -> pd.DataFrame:
            def recipe(scene: Scenes) -> dict[str, Band]:
                return layers_to_sum(self._layers(scene, day, water), threshold)

            return self._totals(recipe, wanted[day], keys[day])

        new = [day for day in days if not self.cache.has("totals", keys[day])]
        pixels = round(sum(wanted[day].pixel_counts.sum() for day in new))
        self.imagery.announce("area statistics", len(new), pixels, len(new))
        parts = in_threads(one, days, "Dates", self.imagery.workers or 1)
        return pd.concat(parts, keys=pd.to_datetime(days), names=["date"])

    def paired_totals(self, before: Day, after: Day, zones: Zones) -> pd.DataFrame:
        """Sums over the pixels that are water on both dates, and each date's scum."""
        water = usual_water(self.imagery)

        def recipe(scene: Scenes) -> dict[str, Band]:
            return paired_layers_to_sum(
                *(self._layers(scene, day, water) for day in (before, after))
            )

        return self._totals(recipe, zones, self._key([before, after], water, zones.key))

    def _key(self, days: Sequence[Day], water: UsualWater, *others: object) -> str:
        scenes = self.imagery.fingerprint(days)
        return digest(self._model_key, scenes, water.certain.wkb_hex, *others)

    def _totals(self, recipe: Recipe, zones: Zones, key: str) -> pd.DataFrame:
        return self.cache.table("totals", key, lambda: self.imagery.totals(recipe, zones))
