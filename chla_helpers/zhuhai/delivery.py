"""Zhuhai-1 OHS deliveries: from 32 files of raw DN to an orthorectified reflectance GeoTIFF."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import astral.sun
import numpy as np
import pandas as pd
import rasterio
import rasterio.warp
import shapely
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer
from rasterio.windows import Window

from ..core.errors import ChlaError, check_limit
from ..core.parallel import progress
from ..core.storage import atomic
from ..imagery.grids import Grid
from ..imagery.scene_files import readable
from ..spectra.bands import DN_PER_REFLECTANCE, OHS, ZHUHAI1, band_name
from .calibration import BandRows, Values, radiance, read_calibration, refuse_impossible

_RELIEF_METRES = (-100, 3000)  # the crop allows for any ground between these heights
_NO_DATA = -9999
_SAMPLE_DEGREES = 0.01  # the calibration is checked this far around the centre: about 1 km


@dataclass
class Delivery:
    files: dict[str, Path]
    bands: pd.DataFrame
    time: pd.Timestamp
    outline: shapely.Geometry | None = None
    dem: Path | None = None

    def rpcs(self, band: str) -> RPC:
        """The band's own RPC file, or the one that the delivery shares."""
        texts = [
            p
            for p in sorted(self.files[band].parent.iterdir())
            if re.search(r"(?i)rpc.*\.txt$|\.rpc$", p.name)
        ]
        own = [path for path in texts if band_name(path.stem) == band]
        shared = [path for path in texts if not band_name(path.stem)]
        if usable := own or shared:
            return _read_rpcs(usable[0])
        with readable(self.files[band]), rasterio.open(self.files[band]) as file:
            if not file.rpcs:
                raise ChlaError(f"{self.files[band].name} has no RPC file, such as name_rpc.txt.")
            return file.rpcs

    @cached_property
    def footprint(self) -> shapely.Geometry:
        """The part of the outline that the delivery covers."""
        with readable(self.files["B1"]), rasterio.open(self.files["B1"]) as file:
            check_limit("pixels in a scene or map", file.width * file.height, file.name)
            rows, columns = [0, 0, file.height, file.height], [0, file.width, file.width, 0]
        with RPCTransformer(self.rpcs("B1")) as sensor:
            whole = shapely.Polygon(np.column_stack(sensor.xy(rows, columns, offset="ul")))
        shared = whole if self.outline is None else whole & self.outline.envelope
        if shared.is_empty:
            raise ChlaError(f"{self.files['B1'].parent.name} does not cover the study's area.")
        return shared

    @cached_property
    def sun(self) -> tuple[float, float]:
        """Zenith and azimuth, in degrees."""
        centre = self.footprint.centroid
        angles = astral.sun.zenith_and_azimuth(
            astral.Observer(centre.y, centre.x), self.time.to_pydatetime()
        )
        if angles[0] > 80:
            raise ChlaError(
                f"At {self.time} the sun is down or too low over {self.files['B1'].parent.name}. "
                "State the imaging time with its zone; the time in the folder's name is not it."
            )
        return angles

    def crop(self, band: str) -> tuple[np.ndarray, RPC]:
        """The band's DN around the outline (NaN for 0), and RPCs that fit the crop."""
        rpcs = self.rpcs(band)
        x, y = shapely.get_coordinates(self.footprint).T
        with RPCTransformer(rpcs) as sensor:
            places = [sensor.rowcol(x, y, np.full(len(x), z)) for z in _RELIEF_METRES]
        rows, columns = np.concatenate(places, axis=1)
        with readable(self.files[band]), rasterio.open(self.files[band]) as file:
            spans = [(max(int(a.min()) - 2, 0), int(a.max()) + 3) for a in (rows, columns)]
            dn = file.read(1, window=Window.from_slices(*spans), out_dtype="float32")
        rpcs.line_off, rpcs.samp_off = rpcs.line_off - spans[0][0], rpcs.samp_off - spans[1][0]
        return np.where(dn > 0, dn, np.nan), rpcs

    def top_of_atmosphere(self, dn: Values, band: BandRows) -> Values:
        distance = 1 - 0.01672 * np.cos(np.radians(0.9856 * (self.time.day_of_year - 4)))
        scale = float(np.pi * distance**2 / np.cos(np.radians(self.sun[0])))
        return radiance(dn, band) * scale / band.irradiance

    def surface_reflectance(self, dn: Values, band: BandRows, atmosphere: BandRows) -> Values:
        """Remove the haze, the two-way loss, and the light that bounces between ground and sky."""
        seen = (self.top_of_atmosphere(dn, band) - atmosphere.haze) / atmosphere.transmittance
        return seen / (1 + atmosphere.albedo * seen)

    def typical_dn(self) -> pd.Series:
        """Each band's median near the centre, which spares reading 32 whole files."""
        centre = replace(self, outline=self.footprint.centroid.buffer(_SAMPLE_DEGREES))
        medians = {}
        for band in self.files:
            dn, _ = centre.crop(band)
            if np.isnan(dn).all():
                dn, _ = self.crop(band)
            if np.isnan(dn).all():
                raise ChlaError(f"{self.files[band].name} holds no data over the study's area.")
            medians[band] = np.nanmedian(dn)
        return pd.Series(medians)

    def dn_at(self, longitude: float, latitude: float) -> pd.Series:
        """The raw spectrum at a point at sea level: the mean of 3 × 3 pixels."""
        spectrum = {}
        for band, path in self.files.items():
            with RPCTransformer(self.rpcs(band)) as sensor, rasterio.open(path) as file:
                row, column = sensor.rowcol(longitude, latitude)
                window = Window(column - 1, row - 1, 3, 3)
                spectrum[band] = file.read(1, window=window, boundless=True).mean()
        return pd.Series(spectrum)

    def write_reflectance(self, atmosphere: pd.DataFrame, path: Path, pixel_size: float) -> Path:
        """Crop, calibrate, correct and orthorectify, one band at a time."""
        grid = Grid.around(self.footprint, pixel_size)
        profile = {"count": len(ZHUHAI1), "dtype": "int16", "nodata": _NO_DATA, **grid._asdict()}
        layout = {"tiled": True, "interleave": "band", "compress": "deflate", "bigtiff": "if_safer"}
        # Without a DEM the ground is taken to be at sea level, as coastal water is.
        terrain = {"RPC_DEM": str(self.dem), "RPC_DEM_MISSING_VALUE": 0} if self.dem else {}
        with (
            atomic(path) as scratch,
            rasterio.open(scratch, "w", "GTiff", **profile, **layout) as file,
        ):
            file.descriptions = tuple(ZHUHAI1)
            file.update_tags(SENSOR=OHS.name, SENSING_TIME=self.time.isoformat())
            for number, band in enumerate(progress(ZHUHAI1, "Correcting"), 1):
                dn, rpcs = self.crop(band)
                surface = self.surface_reflectance(dn, self.bands.loc[band], atmosphere.loc[band])
                ortho = np.full(grid.shape, np.nan, np.float32)
                rasterio.warp.reproject(
                    np.asarray(surface, np.float32),
                    ortho,
                    rpcs=rpcs,
                    src_crs="EPSG:4326",
                    dst_crs=grid.crs,
                    dst_transform=grid.transform,
                    src_nodata=np.nan,
                    dst_nodata=np.nan,
                    **terrain,
                )
                stored = np.clip(np.round(ortho * DN_PER_REFLECTANCE), -4000, 30_000)
                file.write(np.nan_to_num(stored, nan=_NO_DATA).astype("int16"), number)
        return path


def _read_rpcs(path: Path) -> RPC:
    found = re.findall(
        r"(?m)^\s*([A-Z_]+?)(?:_(\d+))?\s*[:=]\s*([-+.\dEe]+)", path.read_text("latin-1")
    )
    values: dict[str, str] = {}
    for name, _, value in sorted(found, key=lambda entry: int(entry[1] or 0)):
        values[name] = f"{values.get(name, '')} {value}".strip()
    try:
        if any(len(text.split()) != 20 for name, text in values.items() if "COEFF" in name):
            raise ValueError
        return RPC.from_gdal(values)
    except (KeyError, ValueError):
        raise ChlaError(f"{path.name} is not a complete RPC file of NAME: value lines.") from None


def imaging_time(time: datetime | str | None, name: str) -> pd.Timestamp:
    """The time that the user states. No tag of the metadata is known to hold it, with its zone."""
    example = "time = 2020-06-23T11:05:00+08:00"
    if time is None:
        raise ChlaError(
            f"{name} needs its imaging time, which is not the time in a delivery's name. Take it "
            f"from the supplier's report or catalogue, and add it to the delivery as in {example}."
        )
    stated = pd.Timestamp(time)
    if stated.tz is None:
        raise ChlaError(f"The imaging time of {name} needs its zone, as in {example}.")
    return stated


def read_delivery(
    folder: str | Path,
    calibration: str | Path,
    outline: shapely.Geometry | None = None,
    time: datetime | str | None = None,
    dem: str | Path | None = None,
) -> Delivery:
    """Open a Zhuhai-1 folder of 32 band files, and check that its calibration is plausible.

    `calibration` is a table of band, gain, offset and irradiance. `time` is the imaging time with
    its zone, and must be given. `outline` limits the area, and `dem` is an elevation raster.
    """
    folder = Path(folder)
    found = [
        (band_name(p.stem), p)
        for p in sorted(folder.glob("*"))
        if p.suffix.lower() in (".tif", ".tiff")
    ]
    if bad := [band for band in ZHUHAI1 if [name for name, _ in found].count(band) != 1]:
        raise ChlaError(
            f"{folder} needs one TIFF for each of 32 bands, named like _B01_; check {bad[0]}."
        )
    delivery = Delivery(
        files={band: dict(found)[band] for band in ZHUHAI1},
        time=imaging_time(time, folder.name),
        bands=read_calibration(calibration, folder),
        outline=outline,
        dem=Path(dem) if dem else None,
    )
    typical = delivery.top_of_atmosphere(delivery.typical_dn(), delivery.bands)
    refuse_impossible(typical, Path(calibration).name)
    return delivery
