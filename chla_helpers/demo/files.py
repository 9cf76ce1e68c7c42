"""The bay as two satellites and a boat crew would record it, in files like anyone's."""

import tempfile
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import rasterio.warp
import tifffile
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

from ..core.runtime import in_threads
from ..core.storage import digest, write_errors
from ..spectra.bands import DN_PER_REFLECTANCE, SENTINEL2, ZHUHAI1
from ..zhuhai.delivery import Delivery
from . import bay

OVERPASS_UTC = "025000"
OFFSET_FROM = date(2022, 1, 25)  # processing baseline 04.00

DELIVERY_DATES = [date(2022, 7, 20), date(2022, 11, 16)]
DELIVERY_SHAPE = (190, 240)
STAGES = pd.Series(np.repeat([8, 4, 2, 6], 8), list(ZHUHAI1))
# Black ponds on the hills: the dark object, and landmarks that relief displaces. Row, column.
PONDS = [(10, 14), (12, 96), (16, 186), (111, 96)]

STATIONS = 30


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
        cloud_level = rng.choice([2.2, 1.6, 1.0, 0.2], p=[0.35, 0.3, 0.25, 0.1])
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
    bands = scene_dn(day)
    offset = 1000 if day >= OFFSET_FROM else 0
    stored = [dn if name == "SCL" else dn + offset for name, dn in bands.items()]
    path = folder / f"SIMULATED_L2A_{day:%Y%m%d}T{OVERPASS_UTC}.tif"
    with rasterio.open(
        path, "w", "GTiff", count=len(bands), dtype="uint16", nodata=0, **bay.GRID._asdict()
    ) as file:
        file.write(np.array(stored))
        file.descriptions = tuple(bands)
        file.update_tags(SIMULATED="yes", BOA_ADD_OFFSET=-offset)


def calibration() -> pd.DataFrame:
    wavelength = pd.Series(ZHUHAI1)
    irradiance = np.interp(
        wavelength, [443, 480, 560, 665, 783, 940], [1880, 2040, 1830, 1520, 1170, 830]
    )
    table = {
        "wavelength": wavelength,
        "gain": STAGES / (60 + wavelength / 10),
        "offset": -0.5,
        "irradiance": irradiance,
    }
    return pd.DataFrame(table).rename_axis("band")


def surface_with_ponds(day: date, wavelength: float) -> np.ndarray:
    reflectance = bay.surface(day, wavelength)
    for row, column in PONDS:
        reflectance[row - 2 : row + 3, column - 2 : column + 3] = 0.0005
    return reflectance


def rpcs() -> RPC:
    west, south, east, north = bay.GRID.degrees

    def terms(**values: float) -> list[float]:
        order = ["one", "x", "y", "z", "xy", "xz", "yz", "xx", "yy"]
        return [values.get(name, 0.0) for name in order] + [0.0] * 11

    return RPC(
        height_off=0, height_scale=500,
        lat_off=(south + north) / 2, lat_scale=(north - south) / 2,
        long_off=(west + east) / 2, long_scale=(east - west) / 2,
        line_off=DELIVERY_SHAPE[0] / 2, line_scale=DELIVERY_SHAPE[0] / 2,
        samp_off=DELIVERY_SHAPE[1] / 2, samp_scale=DELIVERY_SHAPE[1] / 2,
        line_num_coeff=terms(x=0.09, y=-0.86, xx=0.015), line_den_coeff=terms(one=1, y=0.01),
        samp_num_coeff=terms(x=0.9, y=0.06, z=0.06, xy=0.01), samp_den_coeff=terms(one=1),
    )  # fmt: skip


def _ground_cells() -> tuple[np.ndarray, np.ndarray]:
    """The bay's cell under each sensor pixel, following the line of sight down to the terrain."""
    rows, columns = np.indices(DELIVERY_SHAPE).reshape(2, -1)
    heights = np.zeros(rows.size)
    with RPCTransformer(rpcs()) as sensor:
        for _ in range(4):
            cells = bay.GRID.pixels(*sensor.xy(rows, columns, heights))
            inside = tuple(
                np.clip(axis, 0, size - 1) for axis, size in zip(cells, bay.GRID.shape, strict=True)
            )
            heights = bay.height().clip(0)[inside]
    return inside[0].reshape(DELIVERY_SHAPE), inside[1].reshape(DELIVERY_SHAPE)


def write_deliveries(folder: Path) -> None:
    bands, cells = calibration().assign(stages=STAGES), _ground_cells()
    calibration().to_csv(folder / "calibration.csv")
    with rasterio.open(
        folder / "dem.tif", "w", "GTiff", count=1, dtype="float32", **bay.GRID._asdict()
    ) as file:
        file.write(bay.height().clip(0).astype("float32"), 1)
    for day in DELIVERY_DATES:
        # As in real deliveries, the name holds a late-evening time that is not the imaging time.
        name = f"SIMULATED_HEM1_{day + timedelta(days=1):%Y%m%d}224510_0001_L1B_CMOS2"
        (folder / name).mkdir()
        (folder / name / f"{name}_rpc.txt").write_text(_rpc_text())
        (folder / name / f"{name}_meta.xml").write_text(_metadata_text())
        files = {band: folder / name / f"{name}_B{n:02}.tif" for n, band in enumerate(ZHUHAI1, 1)}
        tifffile.imwrite(
            files["B1"], np.zeros(DELIVERY_SHAPE, "uint16")
        )  # gives the footprint and the sun
        delivery = Delivery(files, bands, pd.Timestamp(f"{day} 11:00", tz="Asia/Shanghai"))
        rng, air_mass = bay.rng_for("zhuhai", day), 1 + 1 / np.cos(np.radians(delivery.sun[0]))
        for band, row in bands.iterrows():
            rayleigh, aerosol = 0.0975 * (row.wavelength / 550) ** -4.05, 0.1 * 550 / row.wavelength
            top = surface_with_ponds(day, row.wavelength)[cells] * np.exp(
                -(0.5 * rayleigh + 0.12 * aerosol) * air_mass
            )
            top += 0.4 * rayleigh + 0.08 * aerosol + rng.normal(0, 0.0001, DELIVERY_SHAPE)
            black = delivery.top_of_atmosphere(0, row)
            per_dn = delivery.top_of_atmosphere(1, row) - black
            tifffile.imwrite(files[band], np.round((top - black) / per_dn).astype("uint16"))


def _metadata_text() -> str:
    stages = ",".join(map(str, STAGES))
    return f"<SimulatedMetadata><TDIStages>{stages}</TDIStages></SimulatedMetadata>"


def _rpc_text() -> str:
    lines = []
    for name, text in rpcs().to_gdal().items():
        if "COEFF" in name:
            lines += [f"{name}_{number}: {value}" for number, value in enumerate(text.split(), 1)]
        else:
            lines.append(f"{name}: {text}")
    return "\n".join(lines)


def demo_folder(workspace: Path) -> Path:
    """Written on first use, and whole or not at all."""
    sources = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    folder = workspace / f"demo-inputs-{digest(sources)[:8]}"
    if not folder.is_dir():
        with (
            write_errors(folder),
            tempfile.TemporaryDirectory(prefix=".partial-", dir=workspace) as scratch,
        ):
            write_demo(Path(scratch) / "demo")
            with suppress(OSError):  # another notebook got there first
                (Path(scratch) / "demo").rename(folder)
    return folder


def write_demo(folder: Path) -> None:
    for part in ("scenes", "zhuhai"):
        (folder / part).mkdir(parents=True)
    overpasses = [*bay.DATES, bay.SCUM_DATE]
    list(in_threads(lambda day: write_scene(folder / "scenes", day), overpasses, "Demo"))
    write_deliveries(folder / "zhuhai")
    places = stations()
    places[["longitude", "latitude"]].to_csv(folder / "stations.csv")
    # Crews also go out on days with no overpass, and cannot reach every station near 10:50.
    trips = sorted([*bay.DATES, *(day + timedelta(days=3) for day in bay.DATES[2::9])])
    samples(places, trips, (7.6, 15.0)).to_csv(folder / "samples.csv", index=False)
    samples(places, DELIVERY_DATES, (9.5, 12.5)).to_csv(folder / "zhuhai/samples.csv", index=False)
    rainfall().to_csv(folder / "rainfall.csv")
    sightings().to_csv(folder / "sightings.csv", index=False)


def _degrees(rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    x, y = bay.GRID.transform * (columns + 0.5, rows + 0.5)
    return list(np.round(rasterio.warp.transform(bay.GRID.crs, "EPSG:4326", x, y), 6))


def stations() -> pd.DataFrame:
    """Spread over the water by farthest-point choice, and one mistyped onto the land."""
    margin = (abs(bay.EAST - 0.5) < 0.46) & (bay.SOUTH < 0.93)
    cells = np.argwhere((bay.height() < -25) & margin)
    chosen = [cells[len(cells) // 2]]
    while len(chosen) < STATIONS - 1:
        gaps = np.linalg.norm(cells[:, None] - np.array(chosen), axis=2).min(axis=1)
        chosen.append(cells[(gaps * (1.6 - cells[:, 0] / bay.GRID.height)).argmax()])
    west_to_east = sorted(chosen, key=lambda cell: cell[1])
    on_land = [20, 100]
    rows, columns = np.array([*west_to_east, on_land]).T
    longitude, latitude = _degrees(rows, columns)
    names = pd.Index([f"S{number:02}" for number in range(1, STATIONS + 1)], name="station")
    return pd.DataFrame(
        {"longitude": longitude, "latitude": latitude, "row": rows, "column": columns}, names
    )


def samples(places: pd.DataFrame, days: list[date], hours: tuple[float, float]) -> pd.DataFrame:
    rows = []
    for day in days:
        rng = bay.rng_for("samples", day)
        truth = bay.water_on(day)["chl"][places.row, places.column]
        measured = truth * np.exp(rng.normal(0, 0.1, len(places)))
        for station, value in zip(places.index, measured, strict=True):
            when = datetime.combine(day, time()) + timedelta(hours=rng.uniform(*hours))
            rows.append([station, day, f"{when:%H:%M}", "<0.6" if value < 0.6 else f"{value:.2f}"])
    return pd.DataFrame(rows, columns=["Station", "Date", "Time", "Chl-a (µg/L)"])


def rainfall() -> pd.Series:
    days, rng = pd.date_range("2021-01-01", "2023-12-31", name="date"), bay.rng_for("rain")
    amounts = rng.exponential(9, len(days))
    is_wet = rng.random(len(days)) < 0.2
    rain = pd.Series(np.where(is_wet, amounts, 0.0), days)
    rain["2022-09-01":"2022-10-10"] *= 0.1
    rain["2022-09-06":"2022-09-13"] = [35, 210, 160, 40, 5, 0, 55, 30]
    return rain.round(1).rename("rainfall (mm)")


def sightings() -> pd.DataFrame:
    days = np.array(list(bay.BLOOMS))
    east, south, _ = np.array(list(bay.BLOOMS.values())).T
    longitude, latitude = _degrees(south * bay.GRID.height, east * bay.GRID.width)
    return pd.DataFrame(
        {
            "date": days - timedelta(days=6),
            "end": days + timedelta(days=5),
            "longitude": longitude,
            "latitude": latitude,
            "species": "simulated bloom",
        }
    )
