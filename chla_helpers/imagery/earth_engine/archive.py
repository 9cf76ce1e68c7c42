"""Imagery from Earth Engine's Sentinel-2 archive, and the check of its arithmetic against ours."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import ee
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from rasterio.windows import Window

from ...core import settings
from ...core.errors import ChlaError
from ...core.runtime import in_threads
from ...core.storage import Cache
from ...spectra.bands import DN_PER_REFLECTANCE, SENTINEL2, Bands
from ...spectra.flags import CLOUD, NO_DATA, flags_only, preprocess
from ..grids import Grid, Zones, footprints
from ..source import (
    ANNOUNCEMENT,
    BLOCK,
    Day,
    Imagery,
    Layers,
    Recipe,
    Scenes,
    Work,
    run_locally,
)
from ..survey import DATES_AT_ONCE, survey, water_seen
from . import queries
from .queries import Pixels, ServerScenes, as_image
from .service import MOST_AT_ONCE, OutOfMemory, Splitter, Throttle, advice, connect

if TYPE_CHECKING:
    import xarray as xr

TOLERANCE = 1e-4
SMALLEST_SCALE = 0.01  # about the reflectance of water
PIXELS_THAT_MAY_DIFFER = 0.001  # rounding tips a few over a threshold

COLLECTION = "COPERNICUS/S2_SR_HARMONIZED"
CLOUD_SCORES = "GOOGLE/CLOUD_SCORE_PLUS/V1/S2_HARMONIZED"
SMALLEST_BLOCK = 64 * 64
LARGEST_TILE_SCALE = 16
LONG_JOB = 5  # requests


def self_check(
    imagery: Imagery, sample: Callable[[pd.DataFrame, int], pd.DataFrame], work: Work
) -> str:
    """Compare a block of a map, its total, and one sample. A mismatch is an error."""
    day, block, point = _clear_block(imagery)

    def recipe(scenes: Scenes) -> Layers:
        return work(scenes, scenes(day))

    raw = imagery.read(lambda scenes: dict(scenes(day)), block.padded(block.edge_pixels))
    theirs = imagery.read(recipe, block)
    ours = run_locally(recipe, block, lambda *_: {name: raw[name].values for name in raw})
    _compare("map", theirs, ours)

    # The server's own pixels are added up, or one that rounding tipped would count again here.
    zones = Zones(block, {}).with_shapes({("area", "all"): shapely.box(*block.bounds)})
    sums = {name: np.nansum(theirs[name], dtype=float) for name in ours}
    _compare("total", imagery.totals(recipe, zones), sums)

    place = shapely.Point(point.longitude[0], point.latitude[0])
    pixel = preprocess(imagery.granule(point.granule[0], place), imagery.study.preprocessing)
    _compare("sample", sample(point, 1), pixel)
    return f"Earth Engine agrees with the local arithmetic on a block of {day:%Y-%m-%d}."


def _compare(what: str, theirs: Bands, ours: Bands) -> None:
    for name in ours:
        # A value near zero is a difference of larger ones, and has their rounding.
        size = pd.Series(np.ravel(ours[name]), dtype=float).abs()
        allowed = TOLERANCE * size.clip(size.mean()).clip(SMALLEST_SCALE).fillna(0).to_numpy()
        same = np.isclose(np.ravel(theirs[name]), np.ravel(ours[name]), 0, allowed, equal_nan=True)
        if 1 - same.mean() > PIXELS_THAT_MAY_DIFFER:
            raise ChlaError(
                f"In a test {what}, Earth Engine's {name} differs from the local result, so it "
                'cannot be trusted. Upgrade chla_helpers or use source = "stac", and report this.'
            )


def _clear_block(imagery: Imagery) -> tuple[pd.Timestamp, Grid, pd.DataFrame]:
    """A date that shows water, a block of a map's size on that water, and a point in it."""
    grid, granules = imagery.grid(), imagery.granules
    likely = granules.groupby("date").cloud_percent.max().fillna(0).nsmallest(DATES_AT_ONCE)
    sky = survey(imagery, sorted(likely.index)).sort_values(["water", "data"])
    if not sky.data.any():
        raise ChlaError("Earth Engine has no pixels in this area. Check its outline.")
    day = sky.index[-1]
    centre = (water_seen(imagery, day) or imagery.outline).point_on_surface()
    (row,), (column,) = grid.pixels([centre.x], [centre.y])
    block = grid.square(row, column, min(BLOCK, max(grid.shape)))
    tiles = granules[granules.date == day]
    granule = tiles.id.iloc[shapely.distance(shapely.centroid(footprints(tiles)), centre).argmin()]
    point = {"granule": [granule], "longitude": centre.x, "latitude": centre.y}
    return day, block, pd.DataFrame(point)


class EarthEngineImagery(Imagery):
    workers = MOST_AT_ONCE
    metered = True

    def __init__(self, outline: shapely.Geometry, study: settings.Settings, cache: Cache) -> None:
        super().__init__(outline, study, cache)
        connect(self.options.project)
        self.throttle = Throttle()
        self._sampling = Splitter(self.throttle, queries.piece_size, queries.point_halves, 1)
        self._downloading = Splitter(self.throttle, _pixel_count, Grid.halves, SMALLEST_BLOCK)
        self._summing = Splitter(self.throttle, _pixel_count, Grid.halves, SMALLEST_BLOCK)

    def announce(self, job: str, dates: int, pixels: int, requests: int) -> None:
        if requests >= LONG_JOB:
            counts = f"dates {dates:,}, pixels {pixels:,}, requests {requests:,}"
            print(f"{ANNOUNCEMENT} {job.capitalize()}: {counts}.", flush=True)

    def _collection(self, ids: Iterable[str] | None = None) -> ee.ImageCollection:
        box = ee.Geometry.Rectangle(list(self.outline.bounds), "EPSG:4326", False)
        period = self.period.as_unit("ms").asi8.tolist()
        scenes = ee.ImageCollection(COLLECTION).filterDate(*period).filterBounds(box)
        if ids is None:
            return scenes
        scenes = scenes.filter(ee.Filter.inList("system:index", sorted(ids)))
        # Products differ in their other bands, and a mixed collection cannot be mosaicked.
        scenes = scenes.select([*SENTINEL2, "SCL"])
        if self.options.cloud_score:
            return scenes.linkCollection(ee.ImageCollection(CLOUD_SCORES), ["cs_cdf"])
        return scenes

    def _bands(self, image: ee.Image) -> dict[str, Pixels]:
        names = filter(self.needs, SENTINEL2)
        bands = {b: Pixels(image.select(b).toDouble()) / DN_PER_REFLECTANCE for b in names}
        bands["SCL"] = Pixels(image.select("SCL"))
        if self.options.cloud_score:
            # A scene without a score has that band masked, and is left to SCL.
            bands["cloudy"] = Pixels(
                image.select("cs_cdf").lt(self.options.cloud_score).unmask(0, False)
            )
        return bands

    @cached_property
    def granules(self) -> pd.DataFrame:  # type: ignore[override]
        return self.listed(
            partial(self.throttle.send, lambda: queries.list_granules(self._collection()))
        )

    def fingerprint(self, days: Iterable[Day]) -> list[object]:
        return [[self.ids_on(day) for day in days], self.options.cloud_score]

    def image(self, recipe: Recipe, grid: Grid | None = None) -> ee.Image:
        """A recipe as an ee.Image, for geemap, exports or your own Earth Engine code."""

        def where_clear(granule: ee.Image) -> ee.Image:
            flags = flags_only(self._bands(granule), self.study.preprocessing, self.study.sensor)
            return granule.updateMask(((flags != NO_DATA) & (flags != CLOUD)).image)

        def mosaic(day: Day) -> ee.Image:
            """The last is on top, and a clear pixel over them all."""
            tiles = [self._collection([name]).mosaic() for name in self.ids_on(day)]
            if len(tiles) > 1:
                tiles.append(ee.ImageCollection(tiles).map(where_clear).mosaic())
            return ee.ImageCollection(tiles).mosaic()

        reach = (grid or self.grid()).edge_pixels
        return as_image(recipe(ServerScenes(mosaic, self._bands, reach)))

    def download(self, image: ee.Image, bands: Iterable[str]) -> "xr.Dataset":
        """Fetch an image of your own, on the pixels that `scene` gives.

        Parameters
        ----------
        image : ee.Image
        bands : iterable of str
            The bands to fetch.

        Returns
        -------
        xarray.Dataset
            With NaN where the image is masked.
        """
        layers = {band: Pixels(image.select(band)) for band in bands}
        return self.preview(lambda _: layers)

    def granule(self, name: str, outline: shapely.Geometry) -> "xr.Dataset":
        size = self.options.pixel_size
        grid = Grid(queries.tile_crs(name), Affine.scale(size, -size), 0, 0).over(outline)
        bands = self._bands(self._collection([name]).mosaic())
        return self.read(lambda _: bands, grid)

    def check(self, work: Work, key: object) -> None:
        """Once in a workspace for each `key`: does the server's arithmetic agree with ours?"""

        def compare() -> str:
            print(f"{ANNOUNCEMENT} Checking Earth Engine's arithmetic against ours.", flush=True)
            return self_check(self, self._sample_points, work)

        self.cache.text("self-check", [key, self.options, ee.__version__], compare)

    def _reduced(self, request: Callable[[int], pd.DataFrame], scale: int = 0) -> pd.DataFrame:
        """A reduction's memory depends on its tiles. The workspace remembers a size that helped."""
        known = int(self.cache.get("tile scale", []) or 1)
        try:
            with advice():
                found = request(scale or known)
        except OutOfMemory:
            if (scale or known) == LARGEST_TILE_SCALE:
                raise
            return self._reduced(request, 4 * (scale or known))
        if scale > known:
            self.cache.put("tile scale", [], b"%d" % scale)
        return found

    def sample(self, points: pd.DataFrame, width: int) -> pd.DataFrame:
        steps = self.study.preprocessing
        self.check(lambda _, bands: preprocess(bands, steps), steps)
        return self._sample_points(points, width)

    def _sample_points(self, points: pd.DataFrame, width: int) -> pd.DataFrame:
        pieces = queries.point_pieces(points, width, self.options.pixel_size)
        options = self.options.model_dump(include={"pixel_size", "cloud_score"})

        def key(piece: pd.DataFrame) -> list:
            return [piece.drop(columns="point"), options, self.study.preprocessing]

        def one(piece: pd.DataFrame) -> pd.DataFrame:
            found = self.cache.table("pixels", key(piece), lambda: self._sample(piece))
            places = piece[["point", "x", "y"]].rename(columns={"x": "pixel_x", "y": "pixel_y"})
            return found.join(places.reset_index(drop=True))

        if missing := [piece for piece in pieces if not self.cache.has("pixels", key(piece))]:
            wanted = pd.concat(missing).granule
            dates = self.granules.date[self.granules.id.isin(wanted)].nunique()
            self.announce("matchups", dates, len(wanted), len(missing))
        return pd.concat(in_threads(one, pieces, "Sampling", self.workers), ignore_index=True)

    def _sample(self, piece: pd.DataFrame) -> pd.DataFrame:
        def corrected(image: ee.Image) -> ee.Image:
            return as_image(preprocess(self._bands(image), self.study.preprocessing))

        def request(part: pd.DataFrame) -> pd.DataFrame:
            scenes = self._collection(set(part.granule))
            return self._reduced(
                partial(queries.values_at, scenes, corrected, part, self.options.pixel_size)
            )

        parts = [found for _, found in self._sampling.run(piece, request)]
        table = pd.concat(parts, ignore_index=True).reindex(columns=[*SENTINEL2, "flags"])
        return table.astype(float).fillna({"flags": NO_DATA})

    def reader(self, recipe: Recipe, grid: Grid) -> Callable[[Window], Layers]:
        download = partial(queries.download, self.image(recipe, grid))

        def read(window: Window) -> Layers:
            block = grid.part(window)
            layers: Layers = defaultdict(lambda: np.empty(block.shape, np.float32))
            for part, found in self._downloading.run(block, download):
                for name, values in found.items():
                    layers[name][block.window_over(part.bounds).toslices()] = values
            return layers

        return read

    def totals(self, recipe: Recipe, zones: Zones) -> pd.DataFrame:
        image, shapes = self.image(recipe, zones.grid), list(zones.shapes.values())
        around = zones.grid.part(zones.grid.window_over(shapely.total_bounds(shapes)))
        parts = self._summing.run(
            around, lambda part: self._reduced(partial(queries.sums, image, shapes, part))
        )
        return zones.summed(found for _, found in parts)

    def export(
        self,
        recipe: Recipe,
        name: str,
        outline: shapely.Geometry | None = None,
        folder: str = "chla",
    ) -> ee.batch.Task:
        """Start a batch export to Google Drive, which has no five-minute limit."""
        grid = self.grid(outline)
        with advice():
            task = ee.batch.Export.image.toDrive(
                self.image(recipe).unmask(queries.MASKED, False),
                description=name,
                folder=folder,
                crs=grid.crs,
                crsTransform=list(grid.transform)[:6],
                dimensions=f"{grid.width}x{grid.height}",
                maxPixels=grid.width * grid.height,
                formatOptions={"cloudOptimized": True, "noData": queries.MASKED},
            )
            task.start()
        return task


def _pixel_count(grid: Grid) -> int:
    return grid.width * grid.height
