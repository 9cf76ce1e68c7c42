"""Zhuhai-1 deliveries: from 32 files of raw DN to a GeoTIFF of surface reflectance."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import astral.sun
import numpy as np
import pandas as pd
import rasterio
import rasterio.warp
import shapely
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer
from rasterio.windows import Window

from ..core.errors import ChlaError, Unstated, check_limit
from ..core.runtime import in_threads, progress
from ..core.storage import atomic
from ..field.cells import numbers
from ..field.table_files import read_table
from ..field.tables import Table, with_roles
from ..imagery.grids import Grid
from ..imagery.scene_files import readable
from ..spectra.bands import DN_PER_REFLECTANCE, OHS, ZHUHAI1, band_name

type Values = float | np.ndarray | pd.Series
type BandRows = pd.Series | pd.DataFrame  # one band's row of a table, or the whole table

_REQUIRED_COLUMNS = ["band", "gain", "offset", "irradiance"]
# Wide enough for bright cloud, and for black water under an imperfect offset.
_POSSIBLE_REFLECTANCE = (-0.01, 1.5)
_DARKEST_BLUE = 0.02  # in B1, clean air alone reflects about three times this

_RELIEF_METRES = (-100, 3000)  # the crop allows for any ground between these heights
_NO_DATA = -9999
_RPC_FILE = r"(?i)rpc.*\.txt$|\.rpc$"
_SAMPLE_DEGREES = 0.01  # the calibration is checked this far around the centre: about 1 km

DARK_PERCENTILE = 0.05
HALF_BAND_MICRONS = 0.005


def radiance(dn: Values, band: BandRows) -> Values:
    """In W/m²/sr/µm. This is Eq. 1, whose a is stages / gain."""
    return band.gain * dn / band.stages + band.offset


def read_calibration(path: str | Path, folder: Path) -> pd.DataFrame:
    """gain, offset, irradiance, wavelength and stages for the 32 bands of the folder's delivery."""
    table = with_roles(read_table(path), [*_REQUIRED_COLUMNS, "wavelength", "stages"])
    bands = _band_rows(table)
    delivered = _delivered_stages(folder)
    if delivered is None:
        if "stages" not in bands:
            raise ChlaError(
                f"{folder.name} has no *_meta.xml that states TDIStages. Copy that file into the "
                f"folder, or add a stages column to {table.name} (1 if the product has no stages)."
            )
        return bands
    if "stages" in bands and (differs := bands.stages != delivered).any():
        band = differs.idxmax()
        raise ChlaError(
            f"{table.name} gives {band} {bands.stages[band]:g} TDI stages, but the metadata in "
            f"{folder.name} states {delivered[band]:g}. Remove the stages column, and give the "
            "gains as delivered."
        )
    return bands.assign(stages=delivered)


def refuse_impossible(reflectance: pd.Series, table_name: str) -> None:
    """`reflectance` is each band's typical value at the top of the atmosphere."""
    lowest, highest = _POSSIBLE_REFLECTANCE
    for band, value in reflectance.items():
        if value > highest:
            advice = (
                "The usual cause is a gain column that holds the paper's a = stages / gain. Give "
                "the gains as delivered (stages / a), and the irradiance in W/m²/µm."
            )
        elif value < (_DARKEST_BLUE if band == "B1" else lowest):
            advice = (
                "The gains may be in another unit, or already divided by the stages. Give the "
                "gains and offsets as delivered, and the irradiance in W/m²/µm."
            )
        else:
            continue
        raise ChlaError(
            f"With {table_name}, {band} has a top-of-atmosphere reflectance of {value:.3g}, which "
            f"cannot be right. Radiance is gain × DN / stages + offset. {advice}"
        )


def _band_rows(table: Table) -> pd.DataFrame:
    if missing := [role for role in _REQUIRED_COLUMNS if role not in table.roles]:
        raise ChlaError(
            f"{table.name} has no {missing[0]} column among {list(table.cells)}. "
            f"Name its columns {', '.join(_REQUIRED_COLUMNS)}."
        )
    names = table.text("band").map(lambda cell: band_name(cell) or band_name(f"B{cell}"))
    stated = {role: _numbers(table, table.text(role)) for role in table.roles if role != "band"}
    bands = pd.DataFrame({"wavelength": names.map(ZHUHAI1)} | stated).set_index(
        names.rename("band")
    )
    valid = (bands > 0).assign(offset=bands.offset.notna())
    usable = bands[valid.all(axis=1)]
    for band in ZHUHAI1:
        if list(usable.index).count(band) != 1:
            faulty = valid.columns[~valid[bands.index == band].all()]
            wanted = "a plain number" if "offset" in faulty[:1] else "a number above 0"
            cause = f", whose {faulty[0]} must be {wanted}" if len(faulty) else ""
            raise ChlaError(
                f"{table.name} needs one complete row for each band; check {band}{cause}."
            )
    return usable.loc[list(ZHUHAI1)].astype(float)


def _numbers(table: Table, cells: pd.Series) -> pd.Series:
    try:
        return numbers(table, cells)
    except Unstated:  # its advice is a `decimal` setting, which a delivery does not have
        raise ChlaError(
            f"{table.name}: a comma in {cells.name!r} could be a decimal mark or thousands. "
            "Write the numbers with a decimal point and no thousands separator."
        ) from None


def _delivered_stages(folder: Path) -> pd.Series | None:
    files = [path for path in folder.iterdir() if re.fullmatch(r"(?i)[^.].*_meta\.xml", path.name)]
    stated = set(map(_stages_in, files)) - {None}
    if len(stated) > 1:
        raise ChlaError(
            f"The *_meta.xml files in {folder.name} state different TDIStages. "
            "Keep only the metadata of this delivery in its folder."
        )
    return pd.Series(stated.pop(), list(ZHUHAI1), float) if stated else None


def _stages_in(path: Path) -> tuple[int, ...] | None:
    advice = "Download it again, or move it out of the folder and give the table a stages column."
    try:
        # The tag and its value are ASCII, and the parser refuses Chinese encodings given as bytes.
        root = ElementTree.fromstring(path.read_text("utf-8-sig", errors="replace"))
    except ElementTree.ParseError as error:
        raise ChlaError(f"{path.name} is damaged ({error}). {advice}") from None
    text = root.findtext(".//{*}TDIStages")
    if text is None:
        return None
    counts = text.replace(",", " ").split()
    if len(counts) != len(ZHUHAI1) or not all(n.isdecimal() and int(n) > 0 for n in counts):
        raise ChlaError(f"TDIStages in {path.name} is not 32 whole numbers above 0. {advice}")
    return tuple(map(int, counts))


@dataclass
class Delivery:
    files: dict[str, Path]
    bands: pd.DataFrame
    time: pd.Timestamp
    outline: shapely.Geometry | None = None
    dem: Path | None = None

    @contextmanager
    def opened(self, band: str) -> Iterator[rasterio.DatasetReader]:
        with readable(self.files[band]), rasterio.open(self.files[band]) as file:
            yield file

    def rpcs(self, band: str) -> RPC:
        """The band's own RPC file, or the one that the delivery shares."""
        path = self.files[band]
        texts = [p for p in sorted(path.parent.iterdir()) if re.search(_RPC_FILE, p.name)]
        for owner in (band, None):
            for text in texts:
                if band_name(text.stem) == owner:
                    return read_rpcs(text)
        with self.opened(band) as file:
            if not file.rpcs:
                raise ChlaError(f"{path.name} has no RPC file, such as name_rpc.txt.")
            return file.rpcs

    @cached_property
    def footprint(self) -> shapely.Geometry:
        """The part of the outline that the delivery covers."""
        with self.opened("B1") as file:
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
        with self.opened(band) as file:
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
        for band in self.files:
            with RPCTransformer(self.rpcs(band)) as sensor, self.opened(band) as file:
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
                stored = np.clip(np.round(surface * DN_PER_REFLECTANCE), -4000, 30_000)
                rasterio.warp.reproject(
                    np.nan_to_num(stored, nan=_NO_DATA).astype("int16"),
                    rasterio.band(file, number),
                    rpcs=rpcs,
                    src_crs="EPSG:4326",
                    src_nodata=_NO_DATA,
                    **terrain,
                )
        return path


def read_rpcs(path: Path) -> RPC:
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
    tiffs = [path for path in folder.glob("*") if path.suffix.lower() in (".tif", ".tiff")]
    names = [band_name(path.stem) for path in tiffs]
    if bad := [band for band in ZHUHAI1 if names.count(band) != 1]:
        raise ChlaError(
            f"{folder} needs one TIFF for each of 32 bands, named like _B01_; check {bad[0]}."
        )
    delivery = Delivery(
        files={band: tiffs[names.index(band)] for band in ZHUHAI1},
        time=imaging_time(time, folder.name),
        bands=read_calibration(calibration, folder),
        outline=outline,
        dem=Path(dem) if dem else None,
    )
    typical = delivery.top_of_atmosphere(delivery.typical_dn(), delivery.bands)
    refuse_impossible(typical, Path(calibration).name)
    return delivery


def dark_object(delivery: Delivery) -> pd.DataFrame:
    """Take the darkest pixels to be black, and the air to lose light only to Rayleigh scatter."""
    bands = delivery.bands
    darkest = [np.nanpercentile(delivery.crop(band)[0], DARK_PERCENTILE) for band in bands.index]
    microns = bands.wavelength / 1000
    depth = 0.008569 * microns**-4 * (1 + 0.0113 * microns**-2 + 0.00013 * microns**-4)
    air_mass = 1 / np.cos(np.radians(delivery.sun[0])) + 1
    return pd.DataFrame(
        {
            "haze": delivery.top_of_atmosphere(pd.Series(darkest, bands.index), bands),
            "transmittance": np.exp(-depth / 2 * air_mass),  # half the scatter goes forward
            "albedo": 0.0,
        }
    )


def find_sixs() -> str | None:
    return os.environ.get("CHLA_SIXS") or shutil.which("sixs") or shutil.which("sixsV1.1")


def six_s(delivery: Delivery, aerosol_depth: float = 0.2) -> pd.DataFrame:
    """6S at nadir, with maritime aerosol of the given optical depth at 550 nm."""
    try:
        import Py6S
    except ImportError:
        Py6S = None
    if not (Py6S and (program := find_sixs())):
        raise ChlaError(
            "6S needs Py6S (pip install Py6S) and the 6S program (conda install -c conda-forge "
            'sixs), on the PATH or named in CHLA_SIXS. Or use correction = "dark-object".'
        )
    day = delivery.time
    centre = delivery.footprint.centroid

    def run(microns: float) -> list[float]:
        model = Py6S.SixS(program)
        view = model.geometry = Py6S.Geometry.User()
        view.solar_z, view.solar_a = delivery.sun
        view.month, view.day = day.month, day.day
        model.atmos_profile = Py6S.AtmosProfile.FromLatitudeAndDate(centre.y, f"{day:%d %B %Y}")
        model.aero_profile = Py6S.AeroProfile.PredefinedType(Py6S.AeroProfile.Maritime)
        model.aot550 = aerosol_depth
        model.altitudes.set_sensor_satellite_level()
        model.altitudes.set_target_sea_level()
        model.wavelength = Py6S.Wavelength(microns - HALF_BAND_MICRONS, microns + HALF_BAND_MICRONS)
        model.ground_reflectance = Py6S.GroundReflectance.HomogeneousLambertian(0)
        model.run()
        out = model.outputs  # over black ground, all that the sensor sees is haze
        through = out.total_gaseous_transmittance * out.transmittance_total_scattering.total
        return [out.apparent_reflectance, through, out.spherical_albedo.total]

    rows = in_threads(run, list(delivery.bands.wavelength / 1000), "6S")
    return pd.DataFrame(rows, delivery.bands.index, ["haze", "transmittance", "albedo"])
