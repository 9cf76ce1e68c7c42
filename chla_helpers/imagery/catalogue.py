"""Imagery from an open STAC catalogue: its listing, and its band files over HTTP."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import rasterio
import requests
import shapely
import urllib3
from pystac import Link
from pystac_client import ItemSearch
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO

from ..core.errors import ChlaError
from ..core.runtime import in_threads, progress
from ..spectra.bands import DN_PER_REFLECTANCE, MSI, SENTINEL2, bands_in
from ..spectra.flags import is_clear_in_scl
from .grids import EDGES, Grid
from .reader import BandReader
from .scene_files import on_grid, open_raster, opened
from .scene_names import labels
from .scenes import OFFSET_SHOWS_ABOVE, Scene, SceneOptions
from .source import ANNOUNCEMENT, BLOCK, Layers, NoScenes

COLLECTION = "sentinel-2-l2a"
ALWAYS_NEEDED = ["B2", "B3", "B4", "B5", "B8", "B11"]
OFFSET, FEWEST_DARK_PIXELS = -1000, 4
PAUSES = [0, 0, 0, 0.5, 1, 2, 4, 8, 15, 30]  # seconds
GONE_FOR_GOOD = 404, 410
_HTTP = {
    # A transfer may take any time, as long as it moves.
    "GDAL_HTTP_CONNECTTIMEOUT": 60,
    "GDAL_HTTP_LOW_SPEED_TIME": 60,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 10,
    "GDAL_HTTP_MAX_RETRY": 2,
    "GDAL_HTTP_RETRY_DELAY": 0.2,
    "GDAL_HTTP_MULTIRANGE": "SERIAL",  # only such reads are kept, so no block is fetched twice
    "CPL_VSIL_CURL_CACHE_SIZE": str(256 * 2**20),
    "CPL_VSIL_CURL_ALLOWED_EXTENSIONS": ".tif,.tiff",  # no search for sidecars
}
_ADVICE = "Check the network and run again; finished dates are kept."


class Broken(ChlaError):
    """An item lacks a band, for good."""


def list_items(catalogue: str, outline: shapely.Geometry, period: pd.DatetimeIndex) -> pd.DataFrame:
    search = ItemSearch(
        f"{catalogue.rstrip('/')}/search",
        collections=[COLLECTION],
        bbox=outline.bounds,
        datetime=list(period.tz_convert("UTC").to_pydatetime()),
        limit=100,
    )
    try:
        table = pd.DataFrame(map(_row, progress(_items(search), "Listing the scenes")))
    except (APIError, ValueError, KeyError) as error:
        problem = f"gave no list of scenes ({str(error)[:200]})"
        raise ChlaError(f"The catalogue at {catalogue} {problem}. {_ADVICE}") from None
    return table if table.empty else table.drop_duplicates("id")


def _items(search: ItemSearch) -> Iterator[dict]:
    """The client's own paging stops at an empty page, even if more follow."""
    statuses = [429, 500, 502, 503, 504]
    retry = urllib3.Retry(6, backoff_factor=0.5, status_forcelist=statuses, allowed_methods=None)
    server, asked, followed = StacApiIO(timeout=60, max_retries=retry), search.get_parameters(), []
    page = server.read_json(search.url, method="POST", parameters=asked)
    while True:
        yield from page["features"]
        links = [link for link in page.get("links", []) if link["rel"] == "next"]
        if not links or links in followed:
            return
        followed.append(links)
        page = server.read_json(Link.from_dict(links[0]), parameters=asked)


def _row(item: dict) -> dict[str, object]:
    facts, assets = item["properties"], item.get("assets", {})
    found = zip(labels(["rededge1", *assets], item["id"])[1:], assets.values(), strict=True)
    # JPEG 2000 files are on S3, where the reader pays.
    addresses = {
        label.band: asset["href"]
        for label, asset in found
        if label and asset["href"].startswith("http") and not asset["href"].endswith(".jp2")
    }
    baseline = facts.get("s2:processing_baseline")
    return {
        "id": item["id"],
        "time": pd.Timestamp(facts["datetime"]),
        "timed": True,
        "cloud_percent": facts.get("eo:cloud_cover", 0),
        "baseline": baseline,
        "may_carry": (baseline or "04") >= "04" and not facts.get("earthsearch:boa_offset_applied"),
        "has_scl": "SCL" in addresses,
        "lacks": ", ".join(band for band in ALWAYS_NEEDED if band not in addresses),
        "addresses": list(addresses.items()),
        **dict(zip(EDGES, item["bbox"], strict=True)),
    }


class CatalogueScene(Scene):
    """One item. Nothing but one header is fetched until pixels are asked for."""

    def __init__(self, item: pd.Series, imagery: "CatalogueImagery") -> None:
        self.item, self.imagery, self.addresses = item, imagery, dict(item.addresses)
        self.gone: dict[str, str] = {}  # why, by band
        file = self._retried("SCL" if item.has_scl else MSI.green, open_raster)
        size = imagery.options.pixel_size
        corner = rasterio.transform.from_origin(file.bounds.left, file.bounds.top, size, size)
        grid = Grid(file.crs.to_string(), corner, 0, 0)
        super().__init__(grid.part(grid.window_over(file.bounds)), list(self.addresses), item.time)

    def bands(self, names: Sequence[str], grid: Grid) -> Layers:
        """SCL comes first. Where it shows only cloud, the other bands are left empty."""
        found = {name: self._stored(name, grid) for name in names if name == "SCL"}
        masked = found and self.imagery.study.preprocessing.cloud_mask
        if masked and not is_clear_in_scl(found["SCL"]).any():
            return {name: found.get(name, np.full(grid.shape, np.nan, "f4")) for name in names}
        offset = self.offset
        owner = threading.get_ident()  # it outlasts the threads below, and keeps the decoded blocks

        def fetch(name: str) -> None:
            with suppress(*() if name in ALWAYS_NEEDED else [Broken]):
                found[name] = (self._stored(name, grid, owner) + offset) / DN_PER_REFLECTANCE

        list(in_threads(fetch, bands_in(names), workers=12))
        return {name: found[name] for name in names if name in found}

    @cached_property
    def offset(self) -> float:
        """An item can wrongly say that it has the offset. Then the area's water is dark in B11."""
        if (
            stated := SceneOptions.in_study(self.item.name, self.imagery.options).offset
        ) is not None:
            return stated
        if not self.item.may_carry:
            return 0
        swir = self._stored(MSI.dark, self.imagery.thinned_grid(None, 4 * BLOCK))
        dark = swir < OFFSET_SHOWS_ABOVE * DN_PER_REFLECTANCE
        return 0 if dark.sum() >= FEWEST_DARK_PIXELS else OFFSET

    def _stored(self, band: str, grid: Grid, owner: int = 0) -> np.ndarray:
        """From the coarsest overview that is fine enough. Those of SCL may be averages."""
        owner = owner or threading.get_ident()

        def read(address: str) -> np.ndarray:
            file = opened(address, owner, "")
            ratio = 1.01 * 1000 * grid.pixel_km2**0.5 / file.res[0]
            if band != "SCL" and (level := sum(step < ratio for step in file.overviews(1))):
                file = opened(address, owner, f"{level - 1}only")
            return on_grid(file, [1], grid)[0]

        values = self._retried(band, read)
        return np.where(values == 0, np.nan, values)

    def _retried[Result](self, band: str, read: Callable[[str], Result]) -> Result:
        for pause in PAUSES:
            if band in self.gone:
                raise Broken(self.gone[band])
            time.sleep(pause)
            address = self.addresses[band]
            with suppress(rasterio.errors.RasterioError), rasterio.Env(**_HTTP):
                return read(f"/vsicurl/{address}")
            status, words = _answer_of(address)
            if status in GONE_FOR_GOOD:
                self.gone[band] = f"the server answers {words} for its {band}"
            # GDAL remembers that an address failed, and a file server ignores this query.
            self.addresses[band] = f"{address.split('?try=')[0]}?try={uuid.uuid4()}"
        raise ChlaError(f"{band} of {self.item.name} could not be fetched ({words}). {_ADVICE}")


def _answer_of(address: str) -> tuple[int, str]:
    """GDAL does not pass on why a file failed."""
    try:
        reply = requests.head(address, timeout=60, allow_redirects=True)
    except requests.RequestException as error:
        return 0, type(error).__name__
    return reply.status_code, f"{reply.status_code} {reply.reason}"


class CatalogueImagery(BandReader):
    workers = 8  # dates or blocks at once, each with all its bands

    @cached_property
    def granules(self) -> pd.DataFrame:  # type: ignore[override]
        items = self.listed(lambda: list_items(self.options.catalogue, self.outline, self.period))
        self._dates = items[["id", "date"]]
        self._scenes: dict[str, CatalogueScene] = {}
        for item in items[items.lacks != ""].itertuples():
            self._skip(item.id, f"it has no open file of {item.lacks}")
        if items.lacks.ne("").all():
            raise NoScenes("No scene of this area and period can be read. Widen the dates.")
        return items[items.lacks == ""].reset_index(drop=True)

    def _skip(self, name: str, reason: str) -> None:
        if not self.cache.has("skipped", self._key(name)):
            self.cache.put("skipped", self._key(name), reason.encode())
            print(f"{ANNOUNCEMENT} Skipping {name}: {reason}.", flush=True)

    def skipped(self) -> pd.DataFrame:
        found = [self.cache.get("skipped", self._key(name)) or b"" for name in self._dates.id]
        return self._dates.assign(reason=list(map(bytes.decode, found))).query("reason != ''")

    def _key(self, name: str) -> list[object]:
        stated = SceneOptions.in_study(name, self.options).offset
        return [self.options.catalogue, name, self.options.pixel_size, stated]

    def _scene(self, name: str) -> CatalogueScene:
        if name not in self._scenes:
            self._scenes[name] = CatalogueScene(self.granules.set_index("id").loc[name], self)
        return self._scenes[name]

    def _own_grid(self, name: str) -> Grid:
        with suppress(Broken):
            return super()._own_grid(name)
        return self.grid()

    def _read(self, name: str, grid: Grid) -> Layers:
        """A broken item gives no data."""
        try:
            found = super()._read(name, grid)
            for band in set(bands_in(self.bands or [])) - set(found):
                raise Broken(self._scene(name).gone.get(band, f"it has no open file of {band}"))
            return found
        except Broken as error:
            self._skip(name, str(error))
        names = [*filter(self.needs, SENTINEL2), "SCL"]
        return dict.fromkeys(names, np.full(grid.shape, np.nan, "f4"))
