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
from ..field.headers import is_chlorophyll, same_parameter
from ..field.units import conversion
from ..imagery.known_water import known_water
from ..imagery.source import BLOCK, Day, Imagery, Recipe, Scenes
from ..imagery.zones import Zones
from ..models.regressor import Model
from ..spectra.bands import Band
from ..spectra.flags import CLOUD, GLINT, LAND, NO_DATA, SCUM, is_water, looks_floating
from .layers import composite_layers, map_layers, require_sensor, with_scum
from .writing import map_tags, write_map


@dataclass
class Mapper:
    model: Model
    imagery: Imagery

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
        self._model_key = [self.model.hash, card.parameter, card.unit]

    def recipe(self, day: Day) -> Recipe:
        """A day's map as a calculation that either source of imagery can run."""
        water = known_water(self.imagery)
        return lambda scene: self._layers(scene, day, water)

    def _layers(self, scene: Scenes, day: Day, water: shapely.Geometry) -> dict[str, Band]:
        bands = scene(day)
        layers = map_layers(self.model, bands)
        if water.is_empty:
            return layers
        visible = (layers["flags"] != NO_DATA) & (layers["flags"] != CLOUD)
        floating = looks_floating(bands, self.model.card_.sensor)
        return with_scum(layers, visible & floating & scene.inside(water))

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
        water = known_water(self.imagery)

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

        key = [kind, tags, grid, self.imagery.fingerprint(days), known_water(self.imagery).wkb_hex]
        return self.cache.file("maps", key, ".tif", write)

    def totals(self, wanted: Mapping[Day, Zones], threshold: float) -> pd.DataFrame:
        """Pixel counts and sums for each date's zones. Only what the cache lacks is computed."""
        water, days = known_water(self.imagery), list(wanted)
        keys = {day: self._key([day], wanted[day], water, threshold) for day in days}
        scum_is_bloom = is_chlorophyll(self.model.card_.parameter)

        def one(day: Day) -> pd.DataFrame:
            def recipe(scene: Scenes) -> dict[str, Band]:
                return _layers_to_sum(self._layers(scene, day, water), threshold, scum_is_bloom)

            return self._totals(recipe, wanted[day], keys[day])

        new = [day for day in days if not self.cache.has("totals", keys[day])]
        pixels = round(sum(wanted[day].pixel_counts.sum() for day in new))
        self.imagery.announce("area statistics", len(new), pixels, len(new))
        parts = in_threads(one, days, "Dates", self.imagery.workers or 1)
        return pd.concat(parts, keys=pd.to_datetime(days), names=["date"])

    def paired_totals(self, before: Day, after: Day, zones: Zones) -> pd.DataFrame:
        """Sums over the pixels that are open water on both dates, and each date's scum."""
        water = known_water(self.imagery)

        def recipe(scene: Scenes) -> dict[str, Band]:
            first, second = (self._layers(scene, day, water) for day in (before, after))
            both = is_water(first["flags"]) & is_water(second["flags"])
            return (
                {"water": both, "scum": (first["flags"] == SCUM) | (second["flags"] == SCUM)}
                | _zero_outside(first, both, "before_")
                | _zero_outside(second, both, "after_")
            )

        return self._totals(recipe, zones, self._key([before, after], zones, water, "pair"))

    def _key(
        self, days: list[Day], zones: Zones, water: shapely.Geometry, kind: float | str
    ) -> str:
        scenes = self.imagery.fingerprint(days)
        return digest(kind, self._model_key, zones.key, scenes, water.wkb_hex)

    def _totals(self, recipe: Recipe, zones: Zones, key: str) -> pd.DataFrame:
        return self.cache.table("totals", key, lambda: self.imagery.totals(recipe, zones))


def _zero_outside(layers: dict[str, Band], counted: Band, prefix: str = "") -> dict[str, Band]:
    return {
        prefix + name: np.where(counted, np.maximum(values, 0.0), 0.0)
        for name, values in layers.items()
        if name != "flags"
    }


def _layers_to_sum(
    layers: dict[str, Band], threshold: float, scum_is_bloom: bool
) -> dict[str, Band]:
    flags, water = layers["flags"], is_water(layers["flags"])
    bloom = np.where(water, layers["estimate"], 0.0) >= threshold
    if scum_is_bloom:
        bloom = bloom | (flags == SCUM)
    return {
        "data": flags != NO_DATA,
        "land": flags == LAND,
        "water": water,
        "scum": flags == SCUM,
        "flagged": water & (flags > GLINT),
        "bloom": bloom,
        "flagged_bloom": bloom & (flags > GLINT),
    } | _zero_outside(layers, water)
