"""What is wrong with a pixel, if anything."""

import numpy as np

from ..core.settings import Preprocessing
from .bands import MSI, SENSORS, Band, Bands, Sensor, bands_in, deglint, sensor_of, water_mask

# Bits of the "flags" band. A pixel with one of the first row has no value and no other bit.
NO_DATA, CLOUD, LAND, SCUM, UNSEEN = 1, 2, 4, 128, 2048
GLINT, UNFAMILIAR, NOT_POSITIVE, EDGE, BOTTOM, EXCLUDED = 8, 16, 32, 256, 512, 1024
SOME_SCUM, CLAMPED = 4096, 8192
FLAGS = {
    NO_DATA: "no data",
    CLOUD: "cloud, shadow, snow or ice",
    LAND: "land",
    GLINT: "strong glint",
    UNFAMILIAR: "a spectrum unlike the training set",
    NOT_POSITIVE: "an estimate of zero or less",
    64: "corrected by the global model",  # only in stored maps
    SCUM: "scum or floating plants",
    EDGE: "near land, a structure or cloud",
    BOTTOM: "high, but may be bottom or mud",
    EXCLUDED: "excluded by the study",
    UNSEEN: "usually water, but not seen as water",  # only in stored maps
    SOME_SCUM: "scum on some of the dates",
    CLAMPED: "a visible band at zero or less",
}
# The kinds of ground come before water, and cirrus, snow and ice after cloud.
SCL_SHADOW, SCL_WATER, UNCLASSIFIED, SCL_CLOUD = 3, 6, 7, 8
# Layers beside the bands that flags depend on.
MASK_LAYERS = ["SCL", "cloudy"]

# Half a DN above round numbers, so that no pixel sits on a threshold where rounding decides.
STRONG_GLINT = 0.05005
BRIGHTEST_WATER_SWIR = 0.15005
BRIGHT_BLUE, BRIGHTEST_MILKY_BLUE, BRIGHTEST_MILKY_SWIR = 0.22005, 0.40005, 0.03005
MILKY_NIR_TO_BLUE = 0.4501
SCUM_NIR_ABOVE_SWIR, SCUM_NIR_TO_RED, SCUM_SWIR_TO_NIR = 0.07005, 2.2001, 0.4501
PIGMENT_BANDS, GREEN_PEAK, RED_EDGE = ["B2", "B3", "B4", "B5"], 0.3001, 1.4001
CLAMPED_AT = 0.00015  # removing the offset turns what is below zero into 0 or 1 DN
DARKEST_BOTTOM = 0.02505  # in B3 less B11


def explain_flags(flags: float) -> str:
    """One pixel's flags in words.

    Parameters
    ----------
    flags : int or float
        A value of a map's `flags` band.

    Returns
    -------
    str

    Examples
    --------
    >>> ch.explain_flags(8 + 16)
    'strong glint; a spectrum unlike the training set'
    """
    return "; ".join(words for bit, words in FLAGS.items() if int(flags) & bit) or "clear water"


def is_water(flags: Band) -> Band:
    """Find the water that a model can estimate, doubtful or not.

    Parameters
    ----------
    flags : array
        From `preprocess`, or a map's `flags` band.

    Returns
    -------
    array of bool
    """
    return (flags == 0) | ((flags >= GLINT) & (flags != SCUM) & (flags != UNSEEN))


def is_open(flags: Band) -> Band:
    """Find open water, which statistics and alarms rest on.

    It is 30 m or more from land, structures and cloud, with no strong glint, doubtful
    bottom or clamped band, and is not excluded.

    Parameters
    ----------
    flags : array
        A map's `flags` band.

    Returns
    -------
    array of bool
    """
    return is_water(flags) & (flags < EDGE) & ~has(flags, GLINT)


def has(flags: Band, bit: int) -> Band:
    """By arithmetic, which also serves a map's floats and Earth Engine's images."""
    return flags % (2 * bit) >= bit


def looks_like_bottom(scene: Bands) -> Band:
    """Bright, and without pigment: algae would make green stand out, or else the red edge."""
    blue, green, red, edge = (scene[band] - scene.get(MSI.dark, 0.0) for band in PIGMENT_BANDS)
    is_flat = ((blue + red) / 2 >= (1 - GREEN_PEAK) * green) & (edge <= RED_EDGE * red)
    return is_flat & (green > DARKEST_BOTTOM)


def preprocess(scene: Bands, steps: Preprocessing, sensor: str | None = None) -> dict[str, Band]:
    """Correct a scene for glint, and flag its pixels.

    Parameters
    ----------
    scene : xarray.Dataset or dict
        Uncorrected reflectance, with `SCL` if there is one.
    steps : Preprocessing
        Such as `study.settings.preprocessing` or `model.card_.preprocessing`.
    sensor : str, optional
        As for `deglint`.

    Returns
    -------
    dict of arrays
        The corrected bands, and `flags`.
    """
    camera = sensor_of(scene, sensor)
    if hasattr(scene, "data_vars"):
        scene = {str(name): band.values for name, band in scene.items()}
    raw = {band: scene[band] for band in bands_in(scene)}
    corrected = deglint(raw, steps.glint, camera.name)
    present = ~np.isnan(sum(raw.values()))
    swir = raw.get(camera.dark)
    flags = (
        np.uint8(0) if swir is None else np.where(swir > STRONG_GLINT, np.uint8(GLINT), np.uint8(0))
    )
    water = present
    if steps.water_mask:
        water = water_mask(corrected, camera.name, steps.mndwi_threshold)
        if camera == MSI and {MSI.red, MSI.nir} <= set(scene):
            flags = np.where(_looks_like_plants(scene), np.uint8(SCUM), flags)
    flags = np.where(water, flags, np.uint8(LAND))
    if steps.cloud_mask:
        too_bright = _is_too_bright(scene, water, camera)
        flags = np.where(too_bright, np.uint8(CLOUD), flags)
        if "SCL" in scene:
            classes = scene["SCL"]
            flags = np.where(too_bright & (classes < SCL_WATER), np.uint8(LAND), flags)  # roofs
            flags = np.where(is_clear_in_scl(classes), flags, np.uint8(CLOUD))
            # The bands of an overcast block may not have been fetched.
            present = (present | ~is_clear_in_scl(classes)) & (classes > 1)
        if "cloudy" in scene:
            flags = np.where(scene["cloudy"] > 0, np.uint8(CLOUD), flags)
    return corrected | {"flags": np.where(present, flags, np.uint8(NO_DATA))}


def deciding_bands(sensor: Sensor) -> list[str]:
    return [sensor.red, sensor.green, sensor.blue, sensor.nir, sensor.dark, *MASK_LAYERS]


def flags_only(scene: Bands, steps: Preprocessing, sensor: str) -> Band:
    """The flags from just the bands that decide them, which is cheaper."""
    needed = {name: scene[name] for name in deciding_bands(SENSORS[sensor]) if name in scene}
    return preprocess(needed, steps, sensor)["flags"]


def _looks_like_plants(scene: Bands) -> Band:
    """As green as a meadow, but too wet for one: water under the plants darkens B11."""
    nir, swir = scene[MSI.nir], scene[MSI.dark]
    green = (nir - swir > SCUM_NIR_ABOVE_SWIR) & (nir > SCUM_NIR_TO_RED * scene[MSI.red])
    return green & (swir < SCUM_SWIR_TO_NIR * nir)


def _is_milky_water(scene: Bands, sensor: Sensor) -> Band:
    """Rock flour or chalk makes water bright, but unlike snow, ice and cloud not in infrared."""
    blue = scene[sensor.blue]
    milky = (blue > BRIGHT_BLUE) & (blue < BRIGHTEST_MILKY_BLUE) & (sensor.dark in scene)
    if sensor.dark in scene:
        milky = milky & (scene[sensor.dark] < BRIGHTEST_MILKY_SWIR)
    if sensor.nir in scene:
        milky = milky & (scene[sensor.nir] < MILKY_NIR_TO_BLUE * blue)
    return milky


def is_clear_in_scl(classes: Band) -> Band:
    return (classes > 1) & (classes != SCL_SHADOW) & (classes < SCL_CLOUD)


def _is_too_bright(scene: Bands, water: Band, sensor: Sensor) -> Band:
    """Cloud, snow, ice and white roofs can pass MNDWI > 0."""
    bright = water & (scene.get(sensor.dark, 0.0) > BRIGHTEST_WATER_SWIR)
    if sensor.blue in scene:
        bright = bright | ((scene[sensor.blue] > BRIGHT_BLUE) & ~_is_milky_water(scene, sensor))
    return bright
