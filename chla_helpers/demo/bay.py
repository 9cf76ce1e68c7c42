"""The simulated bay's truth: its coast, its water and what a perfect sensor would see."""

from datetime import date, timedelta
from functools import cache

import numpy as np
from affine import Affine
from scipy.ndimage import gaussian_filter

from ..imagery.grids import Grid
from ..spectra.optics import water_rrs

SEED = 2021
# In the open South China Sea, so that nobody takes it for a real place.
GRID = Grid("EPSG:32650", Affine(40, 0, 444_000, 0, -40, 2_106_000), 200, 150)
STORM_DATES = [date(2022, 9, 5), date(2022, 9, 10), date(2022, 9, 15), date(2022, 10, 10)]
STORM_DILUTION = dict(zip(STORM_DATES, [1.0, 0.3, 0.22, 0.75], strict=True))
BLOOM_DATES = [date(2023, 3, 19), date(2023, 3, 29)]
SCUM_DATE = date(2023, 3, 24)  # a scene between those two, on which no crew went out
SCUM_PEAK = 250.0
FLAT = 0.48, 0.84  # a shallow one beside the island, as shares of the width and height
# Each bloom's centre (as shares of the width and height) and its peak in µg/L.
BLOOMS = {
    BLOOM_DATES[0]: (0.72, 0.3, 32.0),
    date(2021, 5, 25): (0.35, 0.45, 45.0),
    date(2021, 8, 11): (0.7, 0.35, 40.0),
    date(2022, 4, 28): (0.6, 0.5, 45.0),
    date(2023, 6, 22): (0.3, 0.6, 30.0),
}
_ROUTINE = [date(2021, 1, 15) + timedelta(days=26 * visit) for visit in range(41)]
EVENT_DATES = {*STORM_DATES, *BLOOM_DATES, *BLOOMS}
DATES = sorted(
    EVENT_DATES | {day for day in _ROUTINE if min(abs(day - e).days for e in EVENT_DATES) > 9}
)

EAST, SOUTH = np.meshgrid(np.linspace(0, 1, GRID.width), np.linspace(0, 1, GRID.height))


def rng_for(*key: str | date) -> np.random.Generator:
    return np.random.default_rng([SEED, *str(key).encode()])


def smooth_field(rng: np.random.Generator, pixels: float) -> np.ndarray:
    field = gaussian_filter(rng.normal(size=GRID.shape), pixels, mode="wrap")
    return (field - field.mean()) / field.std()


def bump(east: float, south: float, radius: float) -> np.ndarray:
    return np.exp(-((EAST - east) ** 2 + (0.75 * (SOUTH - south)) ** 2) / radius**2)


@cache
def height() -> np.ndarray:
    """Metres above the sea, negative under it: a northern shore, two inlets and an island."""
    shore = 0.3 - SOUTH - 0.3 * bump(0.72, 0.2, 0.17) - 0.22 * bump(0.25, 0.2, 0.13)
    island = 0.75 * bump(0.48, 0.74, 0.075) + 0.3 * bump(0.47, 0.35, 0.09)
    return 900 * (shore + island + 0.02 * smooth_field(rng_for("coast"), 5))


def land() -> np.ndarray:
    return height() > 0


def bloom_patch(east: float, south: float, radius: float) -> np.ndarray:
    """Drawn out by eddies."""
    eddies = smooth_field(rng_for("eddies"), 6)
    return bump(east + 0.03 * eddies, south + 0.03 * eddies[::-1], radius)


def _dense_bloom() -> np.ndarray:
    east, south, _ = BLOOMS[BLOOM_DATES[0]]
    return bloom_patch(east, south, 0.1)


def scum_cover(day: date) -> np.ndarray:
    """The share of each pixel under scum, which gathers where the bloom is densest."""
    if day != SCUM_DATE:
        return np.zeros(GRID.shape)
    streaks = 0.06 * smooth_field(rng_for("scum"), 1.5)
    return np.clip(8 * (_dense_bloom() + streaks - 0.65), 0, 1)


@cache
def water_on(day: date) -> dict[str, np.ndarray]:
    """Chl-a in µg/L, CDOM absorption in 1/m and sediment in g/m³."""
    rng, inshore = rng_for("water", day), 1 - SOUTH
    season = 0.35 * np.sin(2 * np.pi * (day.timetuple().tm_yday - 120) / 365)
    # Event dates keep the usual level, so that the event is all that changes.
    weather = 0.0 if day in {*EVENT_DATES, SCUM_DATE} else 0.45 * rng.normal()
    chl = np.exp(0.6 + 1.3 * inshore + season + weather + 0.22 * smooth_field(rng, 14))
    dilution = STORM_DILUTION.get(day, 1.0)
    if day in BLOOMS:
        east, south, peak = BLOOMS[day]
        chl += peak * bloom_patch(east, south, radius=0.13)
    if day == SCUM_DATE:
        chl += SCUM_PEAK * _dense_bloom()
    runoff = 1 + 0.6 * (1 - dilution)
    cdom = 0.12 * np.exp(0.6 * inshore + 0.2 * rng.normal() + 0.15 * smooth_field(rng, 18))
    log_sediment = 0.7 * inshore + 0.25 * rng.normal() + 0.2 * smooth_field(rng, 12)
    return {"chl": chl * dilution, "cdom": cdom, "sediment": 3 * runoff * np.exp(log_sediment)}


@cache
def _texture() -> np.ndarray:
    return 1 + 0.15 * smooth_field(rng_for("fields"), 2).clip(-2.5, 2.5)


def surface(day: date, wavelength: float) -> np.ndarray:
    """True surface reflectance, before glint, cloud and noise."""
    plants = np.interp(
        wavelength,
        [443, 560, 665, 705, 783, 945, 1610, 2190],
        [0.04, 0.085, 0.09, 0.13, 0.3, 0.32, 0.19, 0.09],
    )
    scum = np.interp(
        wavelength,
        [443, 560, 665, 705, 783, 945, 1610, 2190],
        [0.03, 0.07, 0.035, 0.13, 0.16, 0.14, 0.025, 0.015],
    )
    flat = bump(*FLAT, 0.05)
    depth = np.where(flat > 0.1, 0.35 / flat.clip(0.1), np.inf)
    water = np.pi * water_rrs(wavelength, **water_on(day), depth=depth, bottom=1.5 * plants)
    cover, built = scum_cover(day), 0.5 * (abs(EAST - 0.48) < 0.003) * (SOUTH < 0.7)  # a bridge
    water = (1 - built) * ((1 - cover) * water + cover * scum) + built * 0.2
    shore = np.maximum(land(), gaussian_filter(1.0 * land(), 0.5))  # a pixel's share of land
    return shore * plants * _texture() + (1 - shore) * water
