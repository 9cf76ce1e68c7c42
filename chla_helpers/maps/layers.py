"""From a scene and a model to estimates, intervals and flags."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from ..core.errors import ChlaError
from ..models.fitted_network import FittedNetwork
from ..models.global_model import GlobalModel
from ..models.network import chunks
from ..models.prior import global_network
from ..models.regressor import Model
from ..spectra.bands import Band, Bands, require_bands
from ..spectra.flags import (
    NOT_POSITIVE,
    SCUM,
    SECOND_OPINION,
    UNFAMILIAR,
    is_trusted,
    is_water,
    preprocess,
)

MOST_ABOVE_GLOBAL = 4  # it seldom reads lower than a quarter of the truth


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
        estimate, oddness = _estimate_and_oddness(fitted, water)
        found = {"estimate": estimate, "oddness": oddness}
        if fitted.residuals.size:
            found["low"], found["high"] = fitted.interval(estimate, oddness)
        return found

    inputs = {band: pixels[band] for band in fitted.inputs}
    layers = _only_where(is_water(pixels["flags"]), estimated, inputs)
    unfamiliar = layers.pop("oddness") > 1
    layers["flags"] = np.where(unfamiliar, pixels["flags"] + UNFAMILIAR, pixels["flags"])
    if own_part := fitted.global_part:  # which already lifts it in a bloom
        layers = _with_second_opinion(layers, own_part, pixels, unfamiliar, lift_above=None)
    elif not isinstance(model, GlobalModel) and (wide := global_network(model.card_, pixels)):
        layers = _with_second_opinion(
            layers, wide, pixels, unfamiliar, lift_above=fitted.global_ceiling or 0.0
        )
    not_positive = layers["estimate"] <= 0
    return layers | {
        "flags": np.where(not_positive, layers["flags"] + NOT_POSITIVE, layers["flags"])
    }


def _with_second_opinion(
    layers: dict[str, Band],
    wide: FittedNetwork,
    pixels: Mapping[str, Band],
    unfamiliar: Band,
    lift_above: float | None,
) -> dict[str, Band]:
    """A network can say anything of water it never saw, so the global model bounds it there."""

    def bounded(doubted: Mapping[str, Band]) -> dict[str, Band]:
        second, _ = _estimate_and_oddness(wide, doubted)
        estimate = np.maximum(second, np.minimum(doubted["own"], MOST_ABOVE_GLOBAL * second))
        low, high = wide.interval(estimate, oddness=1)
        return {"second": second, "estimate": estimate, "low": low, "high": high}

    own = layers["estimate"]
    new = _only_where(
        unfamiliar, bounded, {band: pixels[band] for band in wide.inputs} | {"own": own}
    )
    changed = own > MOST_ABOVE_GLOBAL * new["second"]
    if lift_above is not None:  # or a lake that the global model reads too high would bloom
        changed = changed | ((own < new["second"]) & (new["second"] > lift_above))
    new["flags"] = layers["flags"] + SECOND_OPINION
    return {name: np.where(changed, new[name], old) for name, old in layers.items()}


def _estimate_and_oddness(fitted: FittedNetwork, pixels: Mapping[str, Band]) -> tuple[Band, Band]:
    columns = fitted.columns(pixels)
    return fitted.estimate(columns), fitted.oddness(columns)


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
