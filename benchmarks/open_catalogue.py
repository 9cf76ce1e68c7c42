"""Time and bytes of the open catalogue's reader, on loopback. It needs CHLA_DATA_DIR."""

import contextlib
import io
import os
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import lake
import numpy as np
import pandas as pd
import rasterio.warp
import tifffile
from affine import Affine
from catalogue import item_of, serve, write_band
from inputs import matchups
from measure import CHLA, in_process, machine, seconds
from scene_maker import CORNER, write_raster

import chla_helpers as ch

DATA, CRS = Path(os.environ["CHLA_DATA_DIR"]), "EPSG:32650"
METRES = dict.fromkeys(["B2", "B3", "B4", "B8"], 10) | {"B1": 60, "B9": 60}
# 3.18 km a side, from the tile's corner, across the corner of four blocks.
LAKE_FROM, LAKE_TO = 49_860, 53_040


def write_tile(root: Path) -> int:
    """A full-size tile, and the lake's crop of it. Gives the bytes of the blocks under the lake."""
    rng, water, under = np.random.default_rng(0), matchups(5000)[0] * 1e4, 0
    for band, meadow in (lake.GRASS | {"SCL": 0}).items():
        size = METRES.get(band, 20)
        inside = slice(LAKE_FROM // size, LAKE_TO // size)
        values = rng.integers(0, 200, (109_800 // size,) * 2, "uint16") + np.uint16(meadow * 1e4)
        if band == "SCL":
            values[:], values[inside, inside] = 4, 6
        else:
            values[inside, inside] = rng.choice(water[band].clip(1), values[inside, inside].shape)
        path = root / "tile" / f"{band}.tif"
        write_band(path, values, CRS, Affine(size, 0, CORNER[0], 0, -size, CORNER[1]))
        corner = CORNER[0] + LAKE_FROM, CORNER[1] - LAKE_FROM
        write_raster(
            root / "20230601" / path.name, {band: values[inside, inside]}, pixel=size, corner=corner
        )
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            blocks = slice(inside.start // page.tilewidth, inside.stop // page.tilewidth + 1)
            under += np.reshape(page.databytecounts, page.chunked)[blocks, blocks].sum()
    return under


def one_lake(root: Path) -> None:
    under = write_tile(root)
    left, top = CORNER
    edges = left + LAKE_FROM, top - LAKE_TO, left + LAKE_TO, top - LAKE_FROM
    area = ",".join(map(str, rasterio.warp.transform_bounds(CRS, "EPSG:4326", *edges)))
    with serve(root, [item_of(DATA, root / "tile", pd.Timestamp("2023-06-01T03"))]) as catalogue:
        options = [["20230601"], ["--area", area, "--catalogue", catalogue.url]]
        runs = [
            [
                in_process([*CHLA, "map", *each, "--out", "map.tif"], root).seconds
                for each in options
            ]
            for _ in range(3)
        ]
        fetched = sum(size for _, size in catalogue.set()) / len(runs)
    on_disk, remote = np.median(runs, axis=0)
    print(f"chla map of 10 km²: {on_disk:.1f} s from disk, {remote:.1f} s from a full tile")
    print(f"Fetched {fetched / 1e6:.1f} MB; every band's blocks there hold {under / 1e6:.1f} MB")
    for dates, rate in [(1, 0), (8, 500_000)]:
        series_over_a_link(root, area, dates, rate)


def series_over_a_link(root: Path, area: str, dates: int, rate: int) -> None:
    """By the global model at 20 m. `rate` is in bytes a second, or 0 for no limit."""
    days = pd.date_range("2023-06-01T03", periods=dates, freq="5D")
    for day in days:
        (root / f"{rate}-{day:%m%d}").symlink_to(root / "tile")
    with serve(root, [item_of(DATA, root / f"{rate}-{day:%m%d}", day) for day in days]) as server:
        server.set(rate=rate)
        study = ch.load_study(area, root / f"workspace{rate}", source="stac")
        imagery = {"catalogue": server.url, "pixel_size": 20}
        study = study.with_settings(start="2023-01-01", imagery=imagery)
        took = seconds(partial(ch.zone_series, study.mapper(), study.zones(), days.date, 10, 0.2))
        fetched = sum(size for _, size in server.set()) / dates / 1e6
    link = f"{8 * rate / 1e6:g} Mbit/s" if rate else "full speed"
    print(f"A series of {dates} at {link}: {took:.0f} s, and {fetched:.1f} MB a date")


def hundred_dates(root: Path) -> None:
    items, pixels = [], Affine(20, 0, CORNER[0], 0, -20, CORNER[1])
    for day in pd.date_range("2021-01-01T03", periods=100, freq="5D"):
        for band, values in lake.scene().items():
            write_band(root / f"{day:%Y%m%d}" / f"{band}.tif", values, CRS, pixels)
        items.append(item_of(DATA, root / f"{day:%Y%m%d}", day))

    def series(workspace: str) -> None:
        with serve(root, items) as catalogue, contextlib.redirect_stdout(io.StringIO()):
            catalogue.set(delay=0.1)
            study = ch.load_study(",".join(map(str, lake.box())), root / workspace, source="stac")
            study = study.with_settings(start="2021-01-01", imagery={"catalogue": catalogue.url})
            ch.zone_series(study.mapper(), study.zones(), study.imagery.days, 10, 0.2)

    together = seconds(partial(series, "together"))
    with mock.patch("chla_helpers.core.runtime.min", lambda *_: 1, create=True):
        in_turn = seconds(partial(series, "in turn"))
    print(f"100 dates at 100 ms a request: {together:.0f} s, or {in_turn:.0f} s one after another")


if __name__ == "__main__":
    print(machine())
    for benchmark in (one_lake, hundred_dates):
        with tempfile.TemporaryDirectory() as folder:
            benchmark(Path(folder))
