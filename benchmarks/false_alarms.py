"""Hits and false alarms of the four states: python benchmarks/false_alarms.py"""

import os
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import chla_helpers as ch
from chla_helpers.maps.layers import layers_to_sum, map_layers
from chla_helpers.maps.series import states_of
from chla_helpers.spectra import flags as flag
from chla_helpers.spectra.bands import SENTINEL2
from chla_helpers.spectra.optics import water_rrs

STATES = ["bloom", "possible", "cannot tell", "unlikely"]
# Reflectance at 443, 560, 665, 705 and 865 nm.
BOTTOMS = {
    "sand": [0.15, 0.25, 0.3, 0.32, 0.36],
    "mud": [0.04, 0.08, 0.08, 0.12, 0.16],
    "seagrass": [0.025, 0.07, 0.03, 0.12, 0.3],
}


def alone(mask: np.ndarray) -> np.ndarray:
    """A row has no neighbours."""
    return mask


def row_states(bands: dict, threshold: float) -> pd.Series:
    """Each row of uncorrected bands as a lake of its own, by the global model."""
    layers = map_layers(ch.global_model(), bands, alone)
    sums = pd.DataFrame(layers_to_sum(layers, threshold), dtype=float)
    whole = pd.Series(1.0, sums.index)
    return states_of(sums, pd.Series(layers["high"]), whole, 0.2, threshold, "Chl-a").state


def in_taiwan() -> None:
    X, y, _ = ch.load_study("taiwan").training_data()
    raw = {band: (X[band] + X.B11).to_numpy() for band in X}  # half of B11 was taken from each
    for threshold in (10, 20):
        edges = threshold * np.array([0, 0.5, 1, 3, np.inf])
        table = pd.crosstab(pd.cut(y.to_numpy(), edges, right=False), row_states(raw, threshold))
        rows = table.sum(axis=1)
        shares = 100 * table.reindex(columns=STATES, fill_value=0).div(rows, axis=0)
        print(f"Taiwan at {threshold} µg/L, in %:\n{shares.round(1).assign(rows=rows)}")


def over_simulated_bottoms() -> None:
    cases = product(BOTTOMS, [0.3, 0.5, 1, 1.5, 2], [1, 3], [0.1, 0.5], [1, 5, 15])
    water = pd.DataFrame(cases, columns=["bottom", "depth", "chl", "cdom", "sediment"])
    bands = {}
    for band, nm in SENTINEL2.items():
        floor = [np.interp(nm, [443, 560, 665, 705, 865], BOTTOMS[name]) for name in water.bottom]
        rrs = water_rrs(nm, water.chl, water.cdom, water.sediment, water.depth, np.array(floor))
        bands[band] = np.pi * rrs.to_numpy() + 0.002
    layers = map_layers(ch.global_model(), bands, alone)
    found = pd.DataFrame(
        {
            "cases": 1,
            "read 10 or more": layers["estimate"] >= 10,
            "flagged as bottom": flag.has(layers["flags"], flag.BOTTOM),
            "bloom": row_states(bands, 10) == "bloom",
        }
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
    in_taiwan()
    over_simulated_bottoms()
    in_scenes(Path(os.environ["CHLA_DATA_DIR"]).resolve())
