"""Notebook 09 on many simulated waters, from the catalogue on loopback. It needs CHLA_DATA_DIR."""

import os
import sys
import tempfile
from pathlib import Path

import lake
import numpy as np
import pandas as pd
import shapely
from catalogue import item_of, serve, write_band
from geopandas import GeoDataFrame
from measure import CHLA, in_process, machine

from chla_helpers.imagery.grids import Grid

DATA = Path(os.environ["CHLA_DATA_DIR"])
DAYS = pd.date_range("2023-01-01T03", periods=25, freq="10D")


def write_waters(root: Path, count: int) -> list[dict]:
    """Lakes of 4 km², strewn over 1,000 km of longitude. Gives their items."""
    rng, items, shapes = np.random.default_rng(0), [], []
    for number in range(count):
        place = shapely.Point(110 + 10 * number / count, rng.uniform(22, 26))
        grid = Grid.around(place.buffer(0.012), 20)._replace(width=lake.SIZE, height=lake.SIZE)
        for band, values in lake.scene(chl=rng.lognormal(2, 1)).items():
            write_band(root / f"{number}/{band}.tif", values, grid.crs, grid.transform)
        shapes.append(grid.padded(-6).box)
        for day in DAYS:
            (folder := root / f"{number}-{day:%m%d}").symlink_to(root / str(number))
            items.append(item_of(DATA, folder, day, sequence=number))
    names = [f"Lake {number}" for number in range(count)]
    GeoDataFrame({"name": names}, geometry=shapes, crs=4326).to_file(root / "waters.gpkg")
    return items


def watch(root: Path, count: int) -> None:
    with serve(root, write_waters(root, count)) as catalogue:
        for job, last in {"24 dates": DAYS[-2], "one more": DAYS[-1]}.items():
            (root / "study.toml").write_text(
                f'timezone = "UTC"\nsimulated = true\nstart = 2023-01-01\nend = {last.date()}\n'
                f'waters = "waters.gpkg"\n[imagery]\nsource = "stac"\ncatalogue = "{catalogue.url}"'
            )
            run = in_process([*CHLA, "run", "--only", "9"], root)
            page = next(root.glob("workspace/*/status.html")).stat().st_size / 1e6
            used = f"{run.seconds:.0f} s, {run.gibibytes:.1f} GiB"
            print(f"{count} waters, {job}: {used}; the page is {page:.1f} MB", flush=True)


if __name__ == "__main__":
    print(machine())
    for count in map(int, sys.argv[1:] or [20, 200]):
        with tempfile.TemporaryDirectory() as folder:
            watch(Path(folder), count)
