"""The bay as two satellites and a boat crew would record it, in files like anyone's."""

import shutil
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import rasterio.warp
import tifffile
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

from ..core.errors import ChlaError
from ..core.runtime import in_threads
from ..core.storage import atomic, code_digest
from ..spectra.bands import DN_PER_REFLECTANCE, SENTINEL2, ZHUHAI1
from ..zhuhai.delivery import Delivery, read_calibration, read_rpcs
from . import bay

OVERPASS_UTC = "025000"
OFFSET_FROM = date(2022, 1, 25)  # processing baseline 04.00

DELIVERY_DATES = [date(2022, 7, 20), date(2022, 11, 16)]
DELIVERY_SHAPE = (190, 240)
# Black ponds on the hills: the dark object, and landmarks that relief displaces. Row, column.
PONDS = [(10, 14), (12, 96), (16, 186), (111, 96)]

# Invented tables and metadata. The last station is mistyped onto the land.
INPUTS = Path(__file__).with_name("inputs")


def scene_dn(day: date) -> dict[str, np.ndarray]:
    """Twelve bands and SCL, without the offset."""
    rng = bay.rng_for("scene", day)
    strength = 0.008 + rng.exponential(0.008)
    ripples = (1 + 0.2 * bay.smooth_field(rng, 1.5)).clip(0)
    glint = strength * bay.EAST * ripples
    # Cloud lies where a random field passes this level, so a higher level gives a clearer sky.
    if day == bay.SCUM_DATE:
        cloud_level = 3.5
    elif day in bay.EVENT_DATES:
        cloud_level = 2.0
    else:
        cloud_level = rng.choice(np.array([2.2, 1.6, 1.0, 0.2]), p=[0.35, 0.3, 0.25, 0.1])
    thickness = bay.smooth_field(rng, 7) - cloud_level
    cloud = thickness > 0
    shadow = np.roll(cloud, (-5, -6), axis=(0, 1)) & ~cloud
    bands = {}
    for name, wavelength in SENTINEL2.items():
        # The correction's 0.5 is a rule of thumb, so some glint is left for the model to cope with.
        shine = glint * {"B11": 1.0, "B12": 0.9}.get(name, 0.56)
        sunlit = bay.surface(day, wavelength) + np.where(bay.land(), 0, shine) + 0.0012
        ground = np.where(shadow, 0.5 * sunlit, sunlit)
        noise = rng.normal(0, 0.0001, bay.GRID.shape)
        seen = np.where(cloud, 0.3 + 0.2 * thickness, ground) + noise
        bands[name] = np.round(seen * DN_PER_REFLECTANCE).clip(1)
    vegetation = bay.land() | (bay.scum_cover(day) > 0.5)  # as SCL takes thick scum to be
    bands["SCL"] = np.select([cloud, shadow, vegetation], [9, 3, 4], 6)
    return {name: values.astype("uint16") for name, values in bands.items()}


def write_scene(folder: Path, day: date) -> None:
    offset = 1000 if day >= OFFSET_FROM else 0
    stored = {name: dn if name == "SCL" else dn + offset for name, dn in scene_dn(day).items()}
    path = folder / f"SIMULATED_L2A_{day:%Y%m%d}T{OVERPASS_UTC}.tif"
    _write_raster(path, stored, -offset, dtype="uint16", nodata=0)


def _write_raster(
    path: Path, bands: dict[str, np.ndarray], offset: int = 0, **profile: object
) -> None:
    with rasterio.open(path, "w", count=len(bands), **profile, **bay.GRID._asdict()) as file:
        file.write(np.array(list(bands.values())))
        file.descriptions = tuple(bands)
        file.update_tags(SIMULATED="yes", BOA_ADD_OFFSET=offset)


def surface_with_ponds(day: date, wavelength: float) -> np.ndarray:
    reflectance = bay.surface(day, wavelength)
    for row, column in PONDS:
        reflectance[row - 2 : row + 3, column - 2 : column + 3] = 0.0005
    return reflectance


def _ground_cells(rpcs: RPC) -> tuple[np.ndarray, ...]:
    """The bay's cell under each sensor pixel, following the line of sight down to the terrain."""
    rows, columns = np.indices(DELIVERY_SHAPE).reshape(2, -1)
    heights = np.zeros(rows.size)
    with RPCTransformer(rpcs) as sensor:
        for _ in range(4):
            cells = bay.GRID.pixels(*sensor.xy(rows, columns, heights))
            flat = np.ravel_multi_index(cells, bay.GRID.shape, "clip")
            heights = bay.height().clip(0).take(flat)
    return np.unravel_index(flat.reshape(DELIVERY_SHAPE), bay.GRID.shape)


def write_deliveries(folder: Path) -> None:
    _write_raster(folder / "dem.tif", {"height": bay.height().clip(0)}, dtype="float32")
    cells = _ground_cells(read_rpcs(folder / "rpc.txt"))
    for day in DELIVERY_DATES:
        # As in real deliveries, the name holds a late-evening time that is not the imaging time.
        name = f"SIMULATED_HEM1_{day + timedelta(days=1):%Y%m%d}224510_0001_L1B_CMOS2"
        (own := folder / name).mkdir()
        for part in ("rpc.txt", "meta.xml"):
            shutil.copy(folder / part, own / f"{name}_{part}")
        files = {band: own / f"{name}_B{n:02}.tif" for n, band in enumerate(ZHUHAI1, 1)}
        tifffile.imwrite(files["B1"], shape=DELIVERY_SHAPE, dtype="uint16")  # for its footprint
        bands = read_calibration(folder / "calibration.csv", own)
        delivery = Delivery(files, bands, pd.Timestamp(f"{day} 11:00+08:00"))
        rng, air_mass = bay.rng_for("zhuhai", day), 1 + 1 / np.cos(np.radians(delivery.sun[0]))
        for band, row in bands.iterrows():
            rayleigh, aerosol = 0.0975 * (row.wavelength / 550) ** -4.05, 55 / row.wavelength
            through = np.exp(-(0.5 * rayleigh + 0.12 * aerosol) * air_mass)
            top = surface_with_ponds(day, row.wavelength)[cells] * through
            top += 0.4 * rayleigh + 0.08 * aerosol + rng.normal(0, 0.0001, DELIVERY_SHAPE)
            black, one = delivery.top_of_atmosphere(np.arange(2), row)  # type: ignore[misc]
            tifffile.imwrite(files[band], np.round((top - black) / (one - black)).astype("uint16"))


def demo_folder(workspace: Path) -> Path:
    """Written on first use, and whole or not at all."""
    folder = workspace / f"demo-inputs-{code_digest()[:8]}"
    try:
        if not folder.is_dir():
            with atomic(folder) as scratch:
                write_demo(scratch)
    except ChlaError:
        if not folder.is_dir():  # or another notebook got there first
            raise
    return folder


def write_demo(folder: Path) -> None:
    shutil.copytree(INPUTS, folder, copy_function=shutil.copyfile)
    (scenes := folder / "scenes").mkdir()
    list(in_threads(partial(write_scene, scenes), [*bay.DATES, bay.SCUM_DATE], "Demo"))
    write_deliveries(folder / "zhuhai")
    # Crews also go out on days with no overpass, and cannot reach every station near 10:50.
    trips = sorted([*bay.DATES, *(day + timedelta(days=3) for day in bay.DATES[2::9])])
    write_samples(folder, trips, (7.6, 15.0))
    write_samples(folder / "zhuhai", DELIVERY_DATES, (9.5, 12.5))


def write_samples(folder: Path, days: list[date], hours: tuple[float, float]) -> None:
    places, rows = pd.read_csv(INPUTS / "stations.csv"), []
    cells = bay.GRID.pixels(places.longitude, places.latitude)
    for day in days:
        rng = bay.rng_for("samples", day)
        measured = bay.water_on(day)["chl"][cells] * np.exp(rng.normal(0, 0.1, len(places)))
        for station, value in zip(places.station, measured, strict=True):
            when = pd.Timestamp(day) + timedelta(hours=rng.uniform(*hours))
            rows.append([station, day, f"{when:%H:%M}", "<0.6" if value < 0.6 else f"{value:.2f}"])
    table = pd.DataFrame(rows, columns=["Station", "Date", "Time", "Chl-a (µg/L)"])
    table.to_csv(folder / "samples.csv", index=False)
