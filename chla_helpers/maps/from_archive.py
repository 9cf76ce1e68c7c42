"""One model on one source of imagery: stored maps, composites and area statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from ..core.errors import ChlaError
from ..core.storage import digest
from ..imagery.grids import Grid
from ..imagery.source import BLOCK, Day, Imagery, Layers, Recipe, Scenes
from ..imagery.usual_water import usual_water
from ..imagery.zones import Zones
from ..models.regressor import Model
from ..spectra.bands import Bands
from ..spectra.flags import EXCLUDED, is_water
from ..spectra.parameters import conversion, same_parameter
from .layers import as_stored, composite_layers, map_layers, require_sensor
from .sums import layers_to_sum, paired_layers_to_sum
from .writing import map_tags, write_map

DATES_AT_ONCE = 4  # in one request, which has five minutes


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
        """A day's map as a calculation that any source of imagery can run."""
        return self._recipe(self._water(), day)

    def _recipe(self, water: shapely.Geometry, day: Day) -> Recipe:
        return lambda scenes: as_stored(self._layers(water, scenes, scenes(day)))

    def _water(self) -> shapely.Geometry:
        """Where water usually lies. All work starts here, so a server is checked here too."""
        water = usual_water(self.imagery).certain
        self.imagery.check(partial(self._recipe, water), self._model_key, water)
        return water

    def _layers(self, water: shapely.Geometry, scene: Scenes, bands: Bands) -> Layers:
        usual = False if water.is_empty else scene.inside(water)
        layers = map_layers(self.model, bands, scene.near, usual)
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
        return self._raster(self.recipe(day), [day], self.imagery.grid(outline), "map")

    def composite(
        self,
        days: Sequence[Day],
        outline: shapely.Geometry | None = None,
        longest_side: int | None = None,
    ) -> Path:
        """Map each pixel's geometric mean over the days on which it had an estimate.

        Parameters
        ----------
        days : list of date, str or pandas.Timestamp
            Local dates that each have a scene.
        outline : shapely.Geometry, optional
            In longitude and latitude. By default the study's area.
        longest_side : int, optional
            In pixels. A larger area is thinned to this size, which is enough for a figure.

        Returns
        -------
        Path
            A GeoTIFF in the cache: estimate, dates (how many had one) and flags.
        """
        if not len(days):
            raise ChlaError("A composite needs at least one date.")
        water = self._water()

        def recipe(scenes: Scenes) -> Layers:
            return composite_layers(scenes, days, partial(self._layers, water, scenes))

        grid = self.imagery.thinned_grid(outline, longest_side)
        return self._raster(recipe, days, grid, "composite")

    def _raster(self, recipe: Recipe, days: Sequence[Day], grid: Grid, kind: str) -> Path:
        ids = [granule for day in days for granule in self.imagery.ids_on(day)]
        dates = " ".join(f"{pd.Timestamp(day):%Y-%m-%d}" for day in days)
        tags = map_tags(
            self.model, grid, ids, dates, self.simulated, self.imagery.sees_shadow(days)
        )

        def write(path: Path) -> None:
            pixels, blocks = grid.width * grid.height * len(days), len(grid.windows(BLOCK))
            self.imagery.announce(kind, len(days), pixels, blocks)
            read = self.imagery.reader(recipe, grid)
            write_map(path, grid, read, tags, self.model, self.imagery.workers)

        return self.cache.file("maps", [kind, tags, grid, self._key(days)], ".tif", write)

    def totals(self, wanted: Mapping[pd.Timestamp, Zones], threshold: float) -> pd.DataFrame:
        """Pixel counts and sums for each date's zones. Only what the cache lacks is computed."""
        water = self._water()

        def to_add(scenes: Scenes, bands: Bands) -> Layers:
            return layers_to_sum(self._layers(water, scenes, bands), threshold)

        key = digest(self._key([]), threshold)
        return self.imagery.daily_totals("area statistics", to_add, wanted, key, DATES_AT_ONCE)

    def paired_totals(self, before: Day, after: Day, zones: Zones) -> pd.DataFrame:
        """Sums over the pixels that are water on both dates, and each date's scum."""
        water, days = self._water(), [before, after]

        def recipe(scenes: Scenes) -> Layers:
            return paired_layers_to_sum(*scenes.each(days, partial(self._layers, water, scenes)))

        key = [self._key(days), zones.key]
        return self.cache.table("totals", key, partial(self.imagery.totals, recipe, zones))

    def _key(self, days: Sequence[Day]) -> str:
        return digest(self._model_key, self.imagery.fingerprint(days), self._water().wkb_hex)
