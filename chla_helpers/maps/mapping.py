"""Maps on disk, of one scene or of a study's imagery, with tags that say how far to trust them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import shapely
import xarray as xr
from rasterio.windows import Window

from ..core.errors import ChlaError
from ..core.settings import Preprocessing
from ..core.storage import digest, render, write_bytes
from ..imagery.grids import Grid, Zones
from ..imagery.rasters import write_raster
from ..imagery.scenes import open_scene
from ..imagery.source import BLOCK, Day, Imagery, Layers, Recipe, Scenes, run_locally
from ..models.regressor import GlobalModel, Model
from ..spectra.bands import Bands, sensor_of
from ..spectra.flags import (
    EXCLUDED,
    FLAGS,
    NO_DATA,
    SCUM,
    UNFAMILIAR,
    deciding_bands,
    has,
    is_open,
    is_water,
)
from ..spectra.parameters import conversion, fixed_limits, same_parameter
from .layers import (
    bands_of,
    composite_layers,
    layers_to_sum,
    map_layers,
    paired_layers_to_sum,
    require_sensor,
)

NO_SHADOW_MASK = "With no SCL band, the shadows of thin or unseen clouds can pass for water."
LOW_SUN = "the sun was over 70° from the zenith, where L2A is not fit to measure with"
MOSTLY = 0.5
_CODES = np.arange(2 * max(FLAGS))

DATES_IN_A_TOTAL = 4  # in one request, which has five minutes


def map_tags(model: Model, grid: Grid, facts: Mapping, shadow_masked: bool) -> dict[str, str]:
    """`facts` are a scene's attrs."""
    card = model.card_
    tags = {
        "parameter": card.parameter,
        "unit": card.unit,
        "date": facts.get("date", ""),
        "scenes": " ".join(facts.get("scenes", [])),
        "model": model.hash,
        "verdict": card.verdict_at(grid.degrees) + ("" if shadow_masked else f" {NO_SHADOW_MASK}"),
        "flags": "; ".join(f"{bit} = {words}" for bit, words in FLAGS.items()),
    }
    if card.credit:
        tags["credit"] = card.credit
    if facts.get("low_sun"):
        tags |= {"verdict": f"Unfit: {LOW_SUN}.", "low_sun": "yes"}
    if facts.get("simulated") or card.simulated:
        tags["SIMULATED"] = "Made from simulated data."
    return tags


def write_map(
    path: str | Path,
    grid: Grid,
    read: Callable[[Window], Mapping[str, np.ndarray]],
    tags: Mapping[str, str],
    model: Model,
    workers: int | None = None,
    needs_water: bool = False,
) -> Path:
    """A verdict holds for water like the training set, so a map of other water does not get it."""
    counts = []

    def read_and_count(window: Window) -> Mapping[str, np.ndarray]:
        layers = read(window)
        counts.append(np.bincount(layers["flags"].astype(int).ravel(), minlength=len(_CODES)))
        return layers

    def final_tags() -> Mapping[str, str]:
        pixels = np.sum(counts, axis=0)
        kinds = has(_CODES, UNFAMILIAR), is_water(_CODES), is_open(_CODES)
        unfamiliar, water, open_water = (pixels[kind].sum() for kind in kinds)
        if needs_water and not water + pixels[SCUM]:
            seen = {FLAGS[code]: int(pixels[code]) for code in np.flatnonzero(pixels).tolist()}
            raise ChlaError(f"The scene shows no water. Its pixels are {seen}.")
        sized = {
            **tags,
            "water_km2": f"{water * grid.pixel_km2:.4g}",
            "open_water_km2": f"{open_water * grid.pixel_km2:.4g}",
        }
        if unfamiliar <= MOSTLY * water:
            return sized
        share = f"{unfamiliar / water:.0%}"
        warning = f"Untested here: {share} of this water is unlike the model's training set."
        verdict = tags["verdict"]
        if model.card_.useful is not None:
            verdict = verdict.removeprefix(model.card_.verdict)
        return {
            **sized,
            "verdict": f"{warning} {verdict.strip()}".strip(),
            "unlike_training": share,
        }

    return write_raster(path, grid, read_and_count, final_tags, workers)


def map_scene(
    model: Model,
    scene: xr.Dataset | str | Path,
    out_path: str | Path,
    preprocessing: Preprocessing | None = None,
    outline: shapely.Geometry | None = None,
) -> Path:
    """Correct, mask and predict a scene, block by block, into a cloud-optimised GeoTIFF.

    Parameters
    ----------
    model : BPRegressor, ChlaRegressor or GlobalModel
        Fitted.
    scene : xarray.Dataset, str or Path
        From `open_scene` and not yet corrected, or a path for it to open.
    out_path : str or Path
        Only an earlier map is ever replaced. A .qml file beside it gives QGIS its colours.
    preprocessing : Preprocessing, optional
        A trained model brings its own, and a different one is an error. The global model takes any.
    outline : shapely.Geometry, optional
        In longitude and latitude. Only what lies inside it is mapped.
    Returns
    -------
    Path
        The map, for `open_map`: estimate, low and high (if the model has intervals), and flags.

    Examples
    --------
    >>> path = ch.map_scene(ch.global_model(), "scene.tif", "map.tif")
    >>> list(ch.open_map(path))
    ['estimate', 'low', 'high', 'flags']
    """
    scene = open_scene(scene) if isinstance(scene, str | Path) else scene
    earlier_map(Path(out_path))
    require_sensor(model, sensor_of(scene).name)
    if scene.attrs.get("glint"):
        raise ChlaError("The scene is already corrected for glint. Give it as open_scene read it.")
    model = model.with_preprocessing(preprocessing or model.card_.preprocessing)
    without_swir = isinstance(model, GlobalModel) and not preprocessing and "B11" not in scene
    if without_swir:
        model = model.with_preprocessing(Preprocessing(glint=0, water_mask=False))
    names = sorted({*bands_of(model), *deciding_bands(sensor_of(scene))} & set(scene))

    grid = whole = Grid.of(scene)
    if outline:
        grid = whole.part(whole.window_within(whole.project(outline).bounds))
        if not (grid.width and grid.height):
            raise ChlaError("The outline lies outside the scene.")

    def bands_on(_day: object, wanted: Grid) -> dict[str, np.ndarray]:
        window = whole.window_within(wanted.bounds)
        place = wanted.window_over(whole.part(window).bounds).toslices()
        bands = np.full((len(names), *wanted.shape), np.nan, "f4")
        for band, name in zip(bands, names, strict=True):
            band[place] = scene.variables[name].transpose("y", "x")[window.toslices()]
        return dict(zip(names, bands, strict=True))

    def recipe(scenes: Scenes) -> dict[str, np.ndarray]:
        layers = map_layers(model, scenes, scenes(""))
        if outline:
            outside = ~scenes.inside(outline)
            for name, layer in layers.items():
                layer[outside] = NO_DATA if name == "flags" else np.nan
        return layers

    def block(window: Window) -> dict[str, np.ndarray]:
        return run_locally(recipe, grid.part(window), bands_on)

    tags = map_tags(model, grid, scene.attrs, shadow_masked="SCL" in scene)
    if without_swir:
        tags["verdict"] += " With no B11, glint is not removed and land is not masked."
    return write_style(write_map(out_path, grid, block, tags, model, needs_water=True))


def write_style(path: Path) -> Path:
    """QGIS's own sidecar, with the colours of our figures. One that a user has saved is kept."""
    with rasterio.open(path) as file:
        tags = file.tags()
        limits = fixed_limits(tags["parameter"], tags["unit"])
        low, high = limits or _usual_range(file.read(1, out_shape=(100, 100)))
    style = render(
        "maps/style.qml", values=np.geomspace(low, high, 6), is_fixed=bool(limits), **tags
    )
    sidecar = path.with_suffix(".qml")
    if not sidecar.exists() or sidecar.read_bytes().startswith(style[:60].encode()):
        write_bytes(sidecar, style.encode())
    return path


def _usual_range(values: np.ndarray) -> np.ndarray:
    return np.percentile(values[values > 0] if (values > 0).any() else 1, [2, 99.5])


def earlier_map(path: Path) -> dict[str, str]:
    """The tags of the map at `path`, if there is one. Any other file there is an error."""
    tags = {}
    with suppress(rasterio.errors.RasterioError), rasterio.open(path) as file:
        tags = file.tags()
    if path.exists() and not {"model", "verdict"} <= set(tags):
        raise ChlaError(
            f"{path} exists and is not a map, so it is not overwritten. Give another path."
        )
    return tags


@dataclass
class Mapper:
    model: Model
    imagery: Imagery
    excluded: shapely.Geometry  # in longitude and latitude; it may be empty

    def __post_init__(self) -> None:
        study = self.imagery.study
        self.cache = self.imagery.cache
        require_sensor(self.model, study.sensor)
        card = self.model.card_
        same_unit = conversion(card.unit, study.unit) == 1
        if not (same_unit and same_parameter(card.parameter, study.parameter)):
            raise ChlaError(
                f"The model estimates {card.parameter} in {card.unit}, and the study is of "
                f"{study.label}. Train on samples of that, or change the study's parameter or unit."
            )
        self.model = self.model.with_preprocessing(study.preprocessing)
        self.imagery = self.imagery.using(bands_of(self.model))
        self.imagery.check(partial(map_layers, self.model), self.model.hash)

    def recipe(self, day: Day) -> Recipe:
        """A day's map as a calculation that any source of imagery can run."""
        return lambda scenes: self._layers(scenes, scenes(day))

    def _layers(self, scenes: Scenes, bands: Bands) -> Layers:
        layers = map_layers(self.model, scenes, bands)
        if not self.excluded.is_empty:
            flags = layers["flags"]
            excluded = is_water(flags) & scenes.inside(self.excluded)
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

        def recipe(scenes: Scenes) -> Layers:
            return composite_layers(scenes, days, partial(self._layers, scenes))

        grid = self.imagery.thinned_grid(outline, longest_side)
        return self._raster(recipe, days, grid, "composite")

    def _raster(self, recipe: Recipe, days: Sequence[Day], grid: Grid, kind: str) -> Path:
        tags = map_tags(self.model, grid, self.imagery.facts(days), self.imagery.sees_shadow(days))

        def write(path: Path) -> None:
            pixels, blocks = grid.width * grid.height * len(days), len(grid.windows(BLOCK))
            self.imagery.announce(kind, len(days), pixels, blocks)
            read = self.imagery.reader(recipe, grid)
            write_map(path, grid, read, tags, self.model, self.imagery.workers)

        return self.cache.file("maps", [kind, tags, grid, self._key(days)], ".tif", write)

    def totals(self, wanted: Mapping[pd.Timestamp, Zones], threshold: float) -> pd.DataFrame:
        """Pixel counts and sums for each date's zones. Only what the cache lacks is computed."""

        def to_add(scenes: Scenes, bands: Bands) -> Layers:
            return layers_to_sum(self._layers(scenes, bands), scenes.near, threshold)

        key = digest(self._key([]), threshold)
        return self.imagery.daily_totals("area statistics", to_add, wanted, key, DATES_IN_A_TOTAL)

    def paired_totals(self, before: Day, after: Day, zones: Zones) -> pd.DataFrame:
        """Sums over the pixels that are water on both dates, and each date's scum."""
        days = [before, after]

        def recipe(scenes: Scenes) -> Layers:
            return paired_layers_to_sum(*scenes.each(days, partial(self._layers, scenes)))

        key = [self._key(days), zones.key]
        return self.cache.table("totals", key, partial(self.imagery.totals, recipe, zones))

    def _key(self, days: Sequence[Day]) -> str:
        model = [self.model.hash, self.model.card_.parameter, self.model.card_.unit]
        return digest(model, self.excluded.wkb_hex, self.imagery.fingerprint(days))
