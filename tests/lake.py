"""A simulated lake of 3.92 km², in a meadow, as a study on either source of imagery."""

from contextlib import contextmanager

import ee
import numpy as np
import pandas as pd
import rasterio.warp
from loopback import Server, from_file, sign_in
from scene_maker import CORNER, write_raster

import chla_helpers as ch
from chla_helpers.spectra.bands import SENTINEL2
from chla_helpers.spectra.optics import water_rrs

SIZE, KM2, PIXEL_KM2 = 120, 3.92, 0.0004
LAKE = np.s_[11:109, 10:110]  # 98 × 100 pixels of 20 m


def spectrum(*anchors):
    """Reflectance at 490, 560, 665, 705, 783, 842 and 1,610 nm, spread over all bands."""
    known = [490, 560, 665, 705, 783, 842, 1610]
    return {band: np.interp(nm, known, anchors) for band, nm in SENTINEL2.items()}


GRASS = spectrum(0.04, 0.08, 0.05, 0.12, 0.36, 0.38, 0.19)
MUD = spectrum(0.08, 0.11, 0.13, 0.15, 0.17, 0.18, 0.2)
SCUM = spectrum(0.035, 0.07, 0.036, 0.13, 0.16, 0.15, 0.027)  # like Lake Amatitlán's
MATS = spectrum(0.04, 0.11, 0.05, 0.2, 0.41, 0.42, 0.12)  # too thick to pass for water
CLOUD = spectrum(*[0.45] * 6, 0.4)


def water(chl, rng):
    shape = np.shape(chl)
    cdom, sediment = (rng.lognormal(np.log(usual), 0.15, shape) for usual in (0.3, 3))
    return {
        band: np.pi * water_rrs(nm, chl, cdom, sediment) + rng.normal(0.002, 0.0001, shape)
        for band, nm in SENTINEL2.items()
    }


def training_data():
    rng = np.random.default_rng(0)
    chl = np.geomspace(1, 20, 150)
    return ch.deglint(pd.DataFrame(water(chl, rng))), chl


def western(share):
    """That share of the lake."""
    return np.s_[11:109, 10 : 10 + round(100 * share)]


def scene(*patches, chl=2.7):
    """A patch is (where, Chl-a or a spectrum, its SCL class)."""
    rng = np.random.default_rng(1)
    bands = {band: np.full((SIZE, SIZE), value) for band, value in (GRASS | {"SCL": 4.0}).items()}
    for where, what, scl in [(LAKE, chl, 6), *patches]:
        shape = bands["SCL"][where].shape
        values = what if isinstance(what, dict) else water(np.broadcast_to(what, shape), rng)
        for band, value in (values | {"SCL": scl}).items():
            bands[band][where] = value
    return {band: np.round(v * (1 if band == "SCL" else 10_000)) for band, v in bands.items()}


def box(columns=SIZE):
    left, top = CORNER
    edges = left + 60, top - 20 * SIZE + 60, left + 20 * columns - 60, top - 60
    return list(rasterio.warp.transform_bounds("EPSG:32650", "EPSG:4326", *edges))


def degrees(rows, columns):
    """The box around those pixels."""
    left, top = CORNER
    x, y = left + 20 * np.array(columns), top - 20 * np.array(rows)
    return list(rasterio.warp.transform_bounds("EPSG:32650", "EPSG:4326", x[0], y[1], x[1], y[0]))


@contextmanager
def studies(source):
    """Gives `study_of`, with the scenes on that source."""
    with Server([]) as server:

        def made(folder, scenes, **settings):
            study = study_of(folder, scenes, imagery={"source": source}, **settings)
            if source == "earth-engine":
                paths = sorted(folder.glob("*.tif"))
                server.granules = [from_file(path, path.stem + "Z", "50QMK") for path in paths]
                sign_in(server.url)
            return study

        yield made
    ee.Reset()


def study_of(folder, scenes, **settings):
    """The scenes are ten days apart, from 1 June 2023."""
    folder.mkdir(exist_ok=True)
    for number, bands in enumerate(scenes):
        day = pd.Timestamp("2023-06-01") + pd.Timedelta(days=10 * number)
        write_raster(folder / f"{day:%Y%m%d}T030000.tif", bands)
    text = f'timezone = "UTC"\narea = {box()}\nimagery.files = "*.tif"'
    (folder / "study.toml").write_text(text)
    return ch.load_study(folder, folder / "workspace").with_settings(**settings)
