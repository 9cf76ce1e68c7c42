"""From a scene and a model to estimates, intervals and flags."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from ..core.errors import ChlaError
from ..models.network import chunks
from ..models.regressor import Model
from ..spectra.bands import Band, Bands, require_bands
from ..spectra.flags import (
    NOT_POSITIVE,
    SCUM,
    UNFAMILIAR,
    is_trusted,
    is_water,
    preprocess,
)


def require_sensor(model: Model, sensor: str) -> None:
    if sensor != model.card_.sensor:
        raise ChlaError(
            f"The model's card is for {model.card_.sensor}, and the scene is from {sensor}."
        )


def map_layers(model: Model, scene: Bands) -> dict[str, Band]:
    """estimate, low and high (if the model has intervals) and flags, from uncorrected bands."""
    fitted = model.network_for(scene)
    require_bands(scene, fitted.inputs, "the model was trained with it")
    pixels = preprocess(scene, model.card_.preprocessing, model.card_.sensor)

    def estimated(water: Mapping[str, Band]) -> dict[str, Band]:
        columns = fitted.columns(water)
        estimate, oddness = fitted.estimate(columns), fitted.oddness(columns)
        found = {"estimate": estimate, "oddness": oddness}
        if fitted.residuals.size:
            found["low"], found["high"] = fitted.interval(estimate, oddness)
        return found

    inputs = {band: pixels[band] for band in fitted.inputs}
    layers = _only_where(is_water(pixels["flags"]), estimated, inputs)
    unfamiliar = layers.pop("oddness") > 1
    flags = np.where(unfamiliar, pixels["flags"] + UNFAMILIAR, pixels["flags"])
    return layers | {"flags": np.where(layers["estimate"] <= 0, flags + NOT_POSITIVE, flags)}


def _only_where(
    wanted: Band, work: Callable[[Mapping[str, Band]], dict[str, Band]], pixels: Mapping[str, Band]
) -> dict[str, Band]:
    """The layers that `work` makes from the wanted pixels, with NaN at the others."""
    if not isinstance(wanted, np.ndarray):  # the server skips masked pixels by itself
        return work({name: np.where(wanted, band, np.nan) for name, band in pixels.items()})
    places = np.flatnonzero(wanted)
    layers: dict[str, Band] = defaultdict(lambda: np.full(wanted.shape, np.nan, "f4"))
    for chunk in chunks(len(places)):
        found = work({name: band.take(places[chunk]) for name, band in pixels.items()})
        for name, values in found.items():
            layers[name].put(places[chunk], values)
    return layers


def with_scum(layers: Mapping[str, Band], scum: Band) -> dict[str, Band]:
    """A map in which those pixels are flagged as scum, and have no estimate."""
    values = {name: np.where(~scum, layers[name], np.nan) for name in layers if name != "flags"}
    return values | {"flags": np.where(scum, np.uint8(SCUM), layers["flags"])}


def composite_layers(maps: Iterable[Mapping[str, Band]]) -> dict[str, Band]:
    """Each pixel's geometric mean over the dates on which it had an estimate."""
    count: Band = 0
    doubtful: Band = 0
    scum: Band = 0
    log_sum: Band = 0
    for layers in maps:
        flags = layers["flags"]
        counted = np.where(is_water(flags), layers["estimate"], 0.0) > 0
        # A mask is 1 or 0, in NumPy and in Earth Engine.
        count = count + counted
        doubtful = doubtful + (counted & ~is_trusted(flags))
        scum = scum + (flags == SCUM)
        log_sum = log_sum + np.log(np.where(counted, layers["estimate"], 1.0))
    estimate = np.where(count > 0, np.exp(log_sum / np.maximum(count, 1)), np.nan)
    # A pixel never seen clear keeps the last date's reason, and scum on any date stays in view.
    flags = np.where(count > 0, np.where(2 * doubtful >= count, UNFAMILIAR, 0), flags)
    return {"estimate": estimate, "dates": count, "flags": np.where(scum > 0, SCUM, flags)}
