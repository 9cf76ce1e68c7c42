"""Imagery from an open STAC catalogue: a listing, whose band files are read as those on disk."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
import shapely
from pystac_client import ItemSearch
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from urllib3 import Retry

from ..core.errors import ChlaError
from ..core.runtime import in_threads, progress
from ..core.settings import Settings
from ..core.storage import Cache
from ..spectra.bands import MSI, bands_in
from ..spectra.flags import is_clear_in_scl
from .grids import Grid
from .local import LocalImagery
from .scene_files import Layer, SceneFiles, open_raster, read_bands
from .scene_names import labels
from .scenes import LocalScene, SceneOptions
from .source import PREVIEW_PIXELS, Day, Imagery

COLLECTION = "sentinel-2-l2a"
OFFSET, DARK_DN, PLANT_DN = -1000, 800, 1500
PAUSES = [0, 0, 0.5, 1, 2, 4, 15]  # seconds, on top of GDAL's own retries
_HTTP = {
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 0.2,
    "GDAL_HTTP_RETRY_CODES": "ALL",
    "GDAL_HTTP_TIMEOUT": 60,
    "GDAL_HTTP_MULTIRANGE": "SERIAL",  # only such reads are kept, so no block is fetched twice
    "CPL_VSIL_CURL_CACHE_SIZE": str(256 * 2**20),
    "CPL_VSIL_CURL_ALLOWED_EXTENSIONS": ".tif,.tiff",  # no search for sidecars
}
_ADVICE = "Check the network and run again; finished dates are kept."


def list_items(catalogue: str, outline: shapely.Geometry, period: pd.DatetimeIndex) -> pd.DataFrame:
    """A row for each tile and overpass, of the newest processing."""
    retry = Retry(
        6, backoff_factor=0.5, status_forcelist=[429, 500, 502, 503, 504], allowed_methods=None
    )
    search = ItemSearch(
        f"{catalogue.rstrip('/')}/search",
        stac_io=StacApiIO(timeout=60, max_retries=retry),
        collections=[COLLECTION],
        bbox=outline.bounds,
        datetime=list(period.tz_convert("UTC").to_pydatetime()),
        limit=100,
    )
    try:
        table = pd.DataFrame(map(_row, progress(search.items_as_dicts(), "Listing the scenes")))
    except (APIError, ValueError, KeyError) as error:
        problem = f"gave no list of scenes ({str(error)[:200]})"
        raise ChlaError(f"The catalogue at {catalogue} {problem}. {_ADVICE}") from None
    if table.empty:
        return table
    table = table.sort_values(["tile", "time"])
    overpass = (table.time.diff().abs() > pd.Timedelta(minutes=10)).cumsum()
    by_age = table.assign(overpass=overpass).sort_values(["baseline", "made", "id"])
    return by_age.drop_duplicates(["tile", "overpass"], keep="last")


def _row(item: dict) -> dict[str, object]:
    facts = item["properties"]
    # Their -jp2 twins are on S3, where the reader pays.
    open_assets = {
        key: a["href"] for key, a in item["assets"].items() if a["href"].startswith("http")
    }
    found = zip(labels(list(open_assets), item["id"]), open_assets.items(), strict=True)
    addresses = {label.band: href for label, (key, href) in found if label and "jp2" not in key}
    baseline = facts.get("s2:processing_baseline", "")
    return {
        "id": item["id"],
        "tile": facts.get("grid:code", item["id"]),
        "time": pd.Timestamp(facts["datetime"]),
        "timed": True,
        "cloud_percent": facts.get("eo:cloud_cover", 0),
        "baseline": baseline or None,
        "made": facts.get("s2:generation_time", ""),
        "said_to_carry": baseline >= "04" and not facts.get("earthsearch:boa_offset_applied"),
        "has_scl": "SCL" in addresses,
        "addresses": list(addresses.items()),
        **dict(zip(["west", "south", "east", "north"], item["bbox"], strict=True)),
    }


class CatalogueScene(LocalScene):
    """One item. Nothing but the header of its SCL is fetched until pixels are asked for."""

    def __init__(self, item: pd.Series, study: Settings, cache: Cache) -> None:
        assert study.imagery
        self.item, self.study, self.cache = item, study, cache
        self.addresses = {band: f"/vsicurl/{href}" for band, href in item.addresses}
        file = self._retried("SCL" if item.has_scl else MSI.green, open_raster)
        size = study.imagery.pixel_size
        corner = rasterio.transform.from_origin(file.bounds.left, file.bounds.top, size, size)
        grid = Grid(file.crs.to_string(), corner, 0, 0)
        grid = grid.part(grid.window_over(file.bounds))
        layer = Layer(Path(item.name), "", 1, "uint16", grid, 0, 1.0, 0.0)
        files = SceneFiles(layer.path, dict.fromkeys(self.addresses, layer), {}, MSI, "", False)
        stated = SceneOptions.in_study(item.name, study.imagery)
        super().__init__(files, replace(stated, time=item.time))

    def bands(self, names: Sequence[str], grid: Grid) -> dict[str, np.ndarray]:
        """SCL comes first. Where it shows only cloud, the other bands are left empty."""
        found = {name: self._band(name, grid) for name in names if name == "SCL"}
        if (
            found
            and self.study.preprocessing.cloud_mask
            and not is_clear_in_scl(found["SCL"]).any()
        ):
            return {name: found.get(name, np.full(grid.shape, np.nan, "f4")) for name in names}
        spectral, offset = bands_in(names), self.offset if bands_in(names) else 0
        fetched = in_threads(lambda name: self._band(name, grid, offset), spectral, workers=12)
        return dict(zip(spectral, fetched, strict=True)) | found

    @cached_property
    def offset(self) -> float:
        if self.options.offset is not None:
            return self.options.offset
        key = list(self.item.addresses[0])
        return float(self.cache.text("offsets", key, lambda: str(OFFSET * self._carries_offset())))

    def _carries_offset(self) -> bool:
        """The metadata can be wrong, so it counts only with no water, shade or plants to see."""
        swir = self._overview(bands_in(self.addresses)[-1])
        if ((swir > 0) & (swir < DARK_DN)).sum() > (swir > 0).sum() / 1000:
            return False
        blue, nir = self._overview(bands_in(self.addresses)[0]), self._overview("B8A")
        plants = nir - np.maximum(blue, swir) > PLANT_DN
        return bool(
            np.median(blue[plants]) > DARK_DN if plants.mean() > 0.01 else self.item.said_to_carry
        )

    def _overview(self, band: str) -> np.ndarray:
        return self._retried(
            band, lambda at: open_raster(at).read(1, out_shape=(150, 150), out_dtype="f4")
        )

    def _band(self, name: str, grid: Grid, offset: float = 0) -> np.ndarray:
        def read(address: str) -> np.ndarray:
            layer = replace(self.files.layers[name], address=address, offset=offset)
            return read_bands(replace(self.files, layers={name: layer}), [name], grid)[name]

        return self._retried(name, read)

    def _retried(self, band: str, read: Callable[[str], Any]) -> Any:
        for pause in PAUSES:
            time.sleep(pause)
            try:
                with rasterio.Env(**_HTTP):
                    return read(self.addresses[band])
            except (ChlaError, rasterio.errors.RasterioError):
                # GDAL remembers that an address failed, and a file server ignores this query.
                self.addresses[band] = (
                    f"{self.addresses[band].split('?try=')[0]}?try={uuid.uuid4()}"
                )
        raise ChlaError(f"{band} of {self.item.name} could not be fetched. {_ADVICE}")


class CatalogueImagery(LocalImagery):
    workers = 8  # dates or blocks at once, each with all its bands

    def __init__(self, outline: shapely.Geometry, study: Settings, cache: Cache) -> None:
        Imagery.__init__(self, outline, study, cache)

    @cached_property
    def granules(self) -> pd.DataFrame:  # type: ignore[override]
        return self.listed(lambda: list_items(self.options.catalogue, self.outline, self.period))

    def grid(self, outline: shapely.Geometry | None = None) -> Grid:
        return Imagery.grid(self, outline)

    def _key(self, name: str) -> list[object]:
        stated = SceneOptions.in_study(name, self.options).offset
        return [self.options.catalogue, name, self.options.pixel_size, stated]

    def _scene(self, name: str) -> LocalScene:
        def opened() -> LocalScene:
            return CatalogueScene(self.granules.set_index("id").loc[name], self.study, self.cache)

        return self.cache.live(f"scene {name}", [self._key(name), self.study.preprocessing], opened)

    def clear_share(self, day: Day) -> float:
        """Of the area, by SCL alone."""
        tiles = self.granules[self.granules.date == day]
        if not tiles.has_scl.all():
            return 1 - tiles.cloud_percent.max() / 100
        grid = self.thinned_grid(None, PREVIEW_PIXELS)
        classes = self._mosaic(day, grid, ["SCL"])["SCL"]
        return is_clear_in_scl(classes[grid.inside(grid.project(self.outline))]).mean()
