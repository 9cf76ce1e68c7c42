"""Hits and false alarms of the four states: PYTHONPATH=tests python benchmarks/false_alarms.py"""

import os
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import rasterio.warp
from scene_maker import write_raster
from sklearn.calibration import calibration_curve
from usa import usa_matchups

import chla_helpers as ch
from chla_helpers.imagery.grids import Grid
from chla_helpers.plots.style import panels, styled
from chla_helpers.spectra.bands import SENTINEL2
from chla_helpers.spectra.optics import water_rrs

FIGURE = Path(__file__).parents[1] / "docs/figures/reliability.png"
ACROSS, CELL = 50, 7  # lakes in a row of the scene, and pixels from one to the next
STATES = ["bloom", "possible", "cannot tell", "unlikely"]
# Reflectance at 443, 560, 665, 705 and 865 nm.
BOTTOMS = {
    "sand": [0.15, 0.25, 0.3, 0.32, 0.36],
    "mud": [0.04, 0.08, 0.08, 0.12, 0.16],
    "seagrass": [0.025, 0.07, 0.03, 0.12, 0.3],
}


def as_lakes(bands: dict, threshold: float) -> pd.DataFrame:
    """Each row of uncorrected bands as a lake of 3 × 3 pixels, in the global model's series."""
    count = len(bands["B3"])
    rows, columns = np.divmod(np.arange(count), ACROSS)
    with TemporaryDirectory() as folder:
        scene = {}
        for band, values in bands.items():
            cells = np.resize(np.asarray(values, float), (rows.max() + 1, ACROSS))
            scene[band] = cells.repeat(CELL, 0).repeat(CELL, 1)
        path = write_raster(Path(folder, "20230601.tif"), scene, "float32")
        grid = Grid.of(ch.open_scene(path, 0))
        centres = grid.transform * (CELL * (columns + 0.5), CELL * (rows + 0.5))
        places = np.transpose(rasterio.warp.transform(grid.crs, "EPSG:4326", *centres)).tolist()
        keys = f'timezone = "UTC"\narea = {list(grid.degrees)}\nimagery.files = "*.tif"'
        Path(folder, "study.toml").write_text(keys)
        study = ch.load_study(folder, folder).with_settings(
            points={f"{number:05}": place for number, place in enumerate(places)},
            imagery={"offset": {path.name: 0}},
            preprocessing={} if "B11" in bands else {"glint": 0, "water_mask": False},
        )
        zones = study.zones(stations=True)
        series = ch.zone_series(study.mapper(), zones, study.imagery.days, threshold, 0.2)
    return series[series.kind == "station"].reset_index()


def on_real_matchups() -> None:
    X, y, _ = ch.load_study("taiwan").training_data()
    taiwan = {band: X[band] + X.B11 for band in X}  # half of B11 was taken from each
    usa, facts = usa_matchups()
    measured = np.concatenate([y, facts.value])
    lakes = pd.concat([as_lakes(taiwan, 10), as_lakes(dict(usa), 10)], ignore_index=True)
    classes = pd.cut(measured, [0, 5, 10, 30, np.inf], right=False)
    table = 100 * pd.crosstab(classes, lakes.state, normalize="index", margins=True)[STATES]
    print(f"At 10 µg/L, in %:\n{table.round(1)}\n{classes.value_counts()}")
    print(f"'Bloom' is right for {(measured[lakes.state == 'bloom'] >= 10).mean():.0%}")

    model, reached = ch.global_model(), measured >= 10
    chance = np.concatenate([model.predict_chance(bands, 10) for bands in (X, usa)])
    print(f"Brier score {np.mean((chance - reached) ** 2):.3f}; a constant's {reached.var():.3f}")
    with styled():
        figure, (ax,) = panels(1, 1, 4, 3.8)
        ax.plot([0, 100], [0, 100], color="grey", linestyle="--", label="Perfect")
        for name, rows in {"Taiwan": np.s_[: len(y)], "USA": np.s_[len(y) :]}.items():
            observed, stated = calibration_curve(
                reached[rows], chance[rows], n_bins=10, strategy="uniform"
            )
            ax.plot(
                100 * stated, 100 * observed, marker="o", label=f"{name}, n = {len(chance[rows]):,}"
            )
        ax.set(xlabel="Stated chance of 10 µg/L or more (%)", ylabel="Samples that reached it (%)")
        ax.legend()
        figure.savefig(FIGURE, dpi=110)


def over_simulated_bottoms() -> None:
    cases = product(BOTTOMS, [0.3, 0.5, 1, 1.5, 2], [1, 3], [0.1, 0.5], [1, 5, 15])
    water = pd.DataFrame(cases, columns=["bottom", "depth", "chl", "cdom", "sediment"])
    bands = {}
    for band, nm in SENTINEL2.items():
        floor = [np.interp(nm, [443, 560, 665, 705, 865], BOTTOMS[name]) for name in water.bottom]
        rrs = water_rrs(nm, water.chl, water.cdom, water.sediment, water.depth, np.array(floor))
        bands[band] = np.pi * rrs.to_numpy() + 0.002
    lakes = as_lakes(bands, 10)
    found = pd.DataFrame(
        {"cases": 1, "read 10 or more": lakes.estimate >= 10, "bloom": lakes.state == "bloom"}
    )
    print(f"Simulated bottoms under 1 to 3 µg/L:\n{found.groupby(water.bottom).sum()}")


def in_scenes(data: Path) -> None:
    for scenes, offset in [("aquileia", None), ("parana/*.tif", -1000)]:
        first = ch.open_scene(next(data.glob(scenes)), offset)
        box = list(first.rio.transform_bounds("EPSG:4326"))
        with TemporaryDirectory() as folder:
            keys = f'timezone = "UTC"\narea = {box}\nimagery.files = "{data / scenes}"'
            Path(folder, "study.toml").write_text(keys)
            study = ch.load_study(folder, folder).with_settings(imagery={"offset": offset})
            mapper, days = study.mapper(), study.imagery.days
            series = ch.zone_series(mapper, study.zones(), days, 10, 0.2)
            maps = [ch.open_map(mapper.map(day)) for day in days]
        high = np.concatenate([each["flags"].values[each.estimate > 20] for each in maps])
        print(series[["date", "state", "reason"]].to_string())
        print(f"{scenes}: {1 - ch.is_open(high).mean():.0%} of the pixels over 20 are flagged")


if __name__ == "__main__":
    on_real_matchups()
    over_simulated_bottoms()
    in_scenes(Path(os.environ["CHLA_DATA_DIR"]).resolve())
