"""What all sources of imagery share: recipes, and their layers and totals."""

import copy
import json
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, partial
from itertools import batched
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from ..core.errors import ChlaError
from ..core.runtime import in_threads
from ..core.settings import Settings
from ..core.storage import Cache, digest
from ..spectra.bands import SENSORS, Band, Bands
from ..spectra.flags import deciding_bands
from .grids import Grid, Zones, by_processing
from .shadow import is_sun_low

if TYPE_CHECKING:
    import xarray as xr

type Day = date | str | pd.Timestamp

Layers = dict[str, Band]
BLOCK = 512
PREVIEW_PIXELS = 1000
ANNOUNCEMENT = "»"  # starts each line of a notebook that `chla run` passes on
FIRST_DAY = date(2017, 3, 28)


@dataclass
class Scenes:
    """What a recipe can ask for, on whichever pixels it is being run."""

    bands_on: Callable[[Day], Bands]
    inside: Callable[[shapely.Geometry], Band]  # of a shape in longitude and latitude
    near: Callable[[Band], Band]  # a mask, grown by the grid's `edge_pixels`

    def __call__(self, day: Day) -> Bands:
        return self.bands_on(day)

    def each(self, days: Sequence[Day], work: Callable[[Bands], Layers]) -> Iterable[Layers]:
        """The same work on each day's bands. A server is told of that work only once."""
        return (work(self(day)) for day in days)


# A recipe is a calculation on scenes: it asks for the bands of any days, and gives named layers.
# It uses only NumPy's arithmetic, so it runs on arrays here or on images at the server.
Recipe = Callable[[Scenes], Layers]
Work = Callable[[Scenes, Bands], Layers]  # the same, on the bands of any one day


class NoScenes(ChlaError):
    """The archive has none of this area and period."""


def run_locally(recipe: Recipe, grid: Grid, bands_on: Callable[[Day, Grid], Bands]) -> dict:
    """A recipe's layers on a block, which is read with a margin so that no seam shows."""
    reach = grid.edge_pixels
    wider = grid.padded(reach)
    scenes = Scenes(
        lambda day: bands_on(day, wider),
        lambda shape: wider.inside(wider.project(shape)),
        grid.near,
    )
    return {name: layer[reach:-reach, reach:-reach] for name, layer in recipe(scenes).items()}


def summed(each_day: Iterable[Layers]) -> Layers:
    """A mask is 1 or 0, in NumPy and in Earth Engine."""
    sums: Layers = {}
    for layers in each_day:
        sums = {name: sums.get(name, 0) + layer for name, layer in layers.items()}
    return sums


class Imagery(ABC):
    workers: int | None = None
    metered = False  # whether each computation costs quota
    bands: Collection[str] | None = None  # None reads all

    def __init__(self, outline: shapely.Geometry, study: Settings, cache: Cache) -> None:
        assert study.imagery
        self.outline, self.study, self.options, self.cache = outline, study, study.imagery, cache

    def using(self, bands: Iterable[str]) -> Self:
        """A view that reads only these bands, and those that decide the flags."""
        self._ids  # noqa: B018  (listed once, for both)
        view, sensor = copy.copy(self), SENSORS[self.study.sensor]
        view.bands = {*bands, *deciding_bands(sensor)}
        return view

    def around(self, outline: shapely.Geometry) -> Self:
        """The same source for one water, with a listing and a grid of its own."""
        view = copy.copy(self)
        view.outline = outline
        for listing in ("granules", "_ids"):
            vars(view).pop(listing, None)
        return view

    def needs(self, layer: str) -> bool:
        if layer == "cloudy":
            return self.study.preprocessing.cloud_mask
        return self.bands is None or layer in self.bands

    def skipped(self) -> pd.DataFrame:
        """The id, date and reason of each granule that was found to be broken."""
        return pd.DataFrame(columns=["id", "date", "reason"])

    @property
    @abstractmethod
    def granules(self) -> pd.DataFrame:
        """The study's scenes, one row for each tile of each overpass, in order of time.

        Returns
        -------
        pandas.DataFrame
            id, local time and date, timed (whether the time of day is known), baseline (the version
            of ESA's processing, such as "04.00", if it is stated), low_sun (whether it was over 70°
            from the zenith), and the footprint in degrees: west, south, east and north.
        """

    def grid(self, outline: shapely.Geometry | None = None) -> Grid:
        """The pixels that maps of an outline (by default the study's) have, on every date."""
        whole = Grid.around(self.outline, self.options.pixel_size)
        return whole if outline is None else whole.over(outline)

    @cached_property
    def period(self) -> pd.DatetimeIndex:
        """From the first day's midnight to the midnight after the last."""
        first, last = self.study.start or FIRST_DAY, self.study.end or date.today()
        days = pd.DatetimeIndex([first, last + timedelta(days=1)])
        return days.tz_localize(self.study.timezone, np.ones(2, bool), "shift_forward")

    def listed(self, ask: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """An archive's granules. It still gains recent scenes, so a list of those is not kept."""
        settled = (self.study.end or date.today()) < date.today() - timedelta(days=30)
        key = [self.period, self.outline.bounds, self.options.source, self.options.catalogue]

        def announced() -> pd.DataFrame:
            if not self.study.waters:  # which have a progress bar
                print(f"{ANNOUNCEMENT} Listing the scenes.", flush=True)
            if (found := ask()).empty:
                raise NoScenes(
                    "The archive has no Sentinel-2 L2A scene for this area and period, so check "
                    f"the area, or widen the dates (it starts on {FIRST_DAY}, and later in places)."
                )
            return found

        return self.dated((self.cache if settled else Cache()).table("granules", key, announced))

    @abstractmethod
    def granule(self, name: str, outline: shapely.Geometry) -> "xr.Dataset":
        """Read a small part of one granule, on its own pixels, as matchups do.

        Parameters
        ----------
        name : str
            An `id` from `granules`.
        outline : shapely.Geometry
            In longitude and latitude.

        Returns
        -------
        xarray.Dataset
            Reflectance before glint correction and masking.
        """

    @abstractmethod
    def sample(self, points: pd.DataFrame, width: int) -> pd.DataFrame:
        """Corrected bands and flags for the width × width pixels around each `point`."""

    @abstractmethod
    def reader(self, recipe: Recipe, grid: Grid) -> Callable[[Window], Layers]:
        """What gives a recipe's layers on any block of the grid."""

    @abstractmethod
    def totals(self, recipe: Recipe, zones: Zones) -> pd.DataFrame:
        """The sum of each of a recipe's layers over each zone."""

    @abstractmethod
    def fingerprint(self, days: Iterable[Day]) -> list[object]:
        """Changes whenever the pixels of those days may have."""

    def dated(self, granules: pd.DataFrame) -> pd.DataFrame:
        """Granules in order of time, with their local times and dates."""
        time = pd.to_datetime(granules.time, utc=True).dt.tz_convert(self.study.timezone)
        table = granules.assign(time=time.dt.as_unit("ns")).astype({"baseline": "string"})
        table["date"] = table.time.dt.tz_localize(None).dt.normalize()
        centres = table.west + (table.east - table.west) % 360 / 2, (table.south + table.north) / 2
        table["low_sun"] = list(map(is_sun_low, table.date, *centres))
        return table.sort_values(["time", "id"], ignore_index=True)

    def announce(self, job: str, dates: int, pixels: int, requests: int) -> None:
        """Say what a long job will take, where that costs quota."""

    def check(self, work: Work, key: object) -> None:
        """Where another computer runs the recipes, compare its result with ours."""

    def daily_totals(
        self,
        job: str,
        work: Work,
        wanted: Mapping[pd.Timestamp, Zones],
        key: object,
        dates_at_once: int,
    ) -> pd.DataFrame:
        """Sums by date and zone. Dates share a request, but each is cached alone for later runs."""
        keys = {day: digest(key, wanted[day].key, self.fingerprint([day])) for day in wanted}

        def compute(days: Sequence[pd.Timestamp]) -> None:
            def recipe(scenes: Scenes) -> Layers:
                found = enumerate(scenes.each(days, partial(work, scenes)))
                return {f"{name}_on{n}": layers[name] for n, layers in found for name in layers}

            shapes = {zone: shape for day in days for zone, shape in wanted[day].shapes.items()}
            totals = self.totals(recipe, wanted[days[0]].with_shapes(shapes))
            totals.columns = totals.columns.str.split("_on", expand=True).swaplevel()
            for n, day in enumerate(days):
                own = totals[str(n)].loc[wanted[day].index].to_dict("records")
                self.cache.put("totals", keys[day], json.dumps(own).encode())

        new = [day for day in wanted if not self.cache.has("totals", keys[day])]
        batches = list(batched(new, dates_at_once if self.metered else 1, strict=False))
        pixels = round(sum(wanted[day].pixel_counts.sum() for day in new))
        self.announce(job, len(new), pixels, len(batches))
        list(in_threads(compute, batches, job.capitalize(), self.workers or 1))
        rows = [
            row for key in keys.values() for row in json.loads(self.cache.text("totals", key, str))
        ]
        places = [(day, *zone) for day in wanted for zone in wanted[day].shapes]
        return pd.DataFrame(rows, pd.MultiIndex.from_tuples(places, names=["date", "kind", "zone"]))

    @property
    def days(self) -> list[pd.Timestamp]:
        """The local dates that have a scene.

        Returns
        -------
        list of pandas.Timestamp
            In order, at midnight and without a time zone.
        """
        return sorted(set(self.granules.date))

    @property
    def sunlit_days(self) -> list[pd.Timestamp]:
        """Those on which the sun was high enough to measure by."""
        return sorted(set(self.granules.date[~self.granules.low_sun]))

    @cached_property
    def _ids(self) -> dict[pd.Timestamp, list[str]]:
        return by_processing(self.granules).groupby("date").id.agg(list).to_dict()

    def ids_on(self, day: Day) -> list[str]:
        """With the newest processing last. A day without any is an error."""
        if pd.Timestamp(day) not in self._ids:
            raise ChlaError(
                f"There is no scene on {pd.Timestamp(day):%Y-%m-%d}; choose another date, such as "
                f"{self.nearest_days(day)}."
            )
        return self._ids[pd.Timestamp(day)]

    def facts(self, days: Sequence[Day]) -> dict[str, object]:
        """What goes with the pixels of those days, as `open_scene` gives it."""
        dates = pd.to_datetime(list(days))
        return {
            "scenes": [name for day in days for name in self.ids_on(day)],
            "date": " ".join(dates.strftime("%Y-%m-%d")),
            "low_sun": not dates.isin(self.sunlit_days).any(),
            "simulated": self.study.simulated,
        }

    def sees_shadow(self, days: Iterable[Day]) -> bool:
        """Whether those days have SCL. Without it, shadow is cast from the clouds that show."""
        return True

    def nearest_days(self, day: Day) -> str:
        """The two dates with a scene that are nearest to `day`, in words."""
        near = sorted(self.days, key=lambda other: abs(other - pd.Timestamp(day)))[:2]
        return " or ".join(f"{other:%Y-%m-%d}" for other in sorted(near))

    def scene(self, day: Day, outline: shapely.Geometry | None = None) -> "xr.Dataset":
        """Read a day's reflectance, before glint correction and masking, thinned to fit a figure.

        Parameters
        ----------
        day : date, str or pandas.Timestamp
            A local date that has a scene.
        outline : shapely.Geometry, optional
            In longitude and latitude. By default the study's area.

        Returns
        -------
        xarray.Dataset
            A variable for each band, at most 1,000 pixels a side.
        """
        return self.preview(lambda scenes: dict(scenes(day)), outline).assign_attrs(
            self.facts([day])
        )

    def thinned_grid(self, outline: shapely.Geometry | None, longest_side: int | None) -> Grid:
        grid = self.grid(outline)
        step = math.ceil(max(grid.shape) / longest_side) if longest_side else 1
        return grid.scaled(step | 1)  # an odd one, so that each new centre is an old one

    def preview(self, recipe: Recipe, outline: shapely.Geometry | None = None) -> "xr.Dataset":
        """A recipe's layers over an outline, thinned to fit a figure."""
        return self.read(recipe, self.thinned_grid(outline, PREVIEW_PIXELS))

    def read(self, recipe: Recipe, grid: Grid) -> "xr.Dataset":
        """A recipe's layers on a whole grid."""
        layers: Layers = defaultdict(lambda: np.full(grid.shape, np.nan, np.float32))
        windows = grid.windows(BLOCK)
        blocks = in_threads(self.reader(recipe, grid), windows, "Scene", self.workers)
        for window, block in zip(windows, blocks, strict=True):
            for name, part in block.items():
                layers[name][window.toslices()] = part
        return grid.dataset(layers, {"sensor": self.study.sensor})
