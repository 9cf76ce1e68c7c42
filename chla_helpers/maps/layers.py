"""From a scene and a model to estimates and flags, and to what is added up over a zone."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np
import pandas as pd

from ..core.errors import ChlaError
from ..imagery.source import Day, Layers, Scenes, summed
from ..models.fitted_network import chance_of
from ..models.network import chunks
from ..models.regressor import Model
from ..spectra import flags as flag
from ..spectra.bands import MSI, Band, Bands, require_bands
from ..spectra.flags import has, is_water
from ..spectra.parameters import from_micrograms

# A bottom or mud passes for this much Chl-a, in µg/L, or more.
BOTTOM_READS = 10

AVERAGED = ["estimate", "low", "high", "chance"]
LIKELY = 0.8
TRACE = 0.01  # of a zone's water: too little to matter
# Of the water seen. A smaller part need not be like the rest: glint spares a river's clear side.
LEAST_OPEN = 0.5


def require_sensor(model: Model, sensor: str) -> None:
    if sensor != model.card_.sensor:
        raise ChlaError(
            f"The model's card is for {model.card_.sensor}, and the scene is from {sensor}."
        )


def bands_of(model: Model) -> set[str]:
    """What its maps read, beside the bands that decide the flags."""
    pigments = flag.PIGMENT_BANDS if model.card_.sensor == MSI.name else []
    return {*model.predictor_.inputs, *pigments}


def map_layers(model: Model, scenes: Scenes, scene: Bands) -> Layers:
    """estimate, low and high (if the model has intervals) and flags, from uncorrected bands."""
    fitted, card = model.network_for(scene), model.card_
    require_bands(scene, fitted.inputs, "the model was trained with it")
    pixels = flag.preprocess(scene, card.preprocessing, card.sensor)
    flags = pixels["flags"] + np.uint16(0)
    water = is_water(flags)

    def estimated(water: Mapping[str, Band]) -> dict[str, Band]:
        columns = fitted.columns(water)
        estimate, distance = fitted.estimate(columns), fitted.distance(columns)
        found = {"estimate": estimate, "distance": distance}
        if fitted.residuals.size:
            found["low"], found["high"] = fitted.interval(estimate, distance)
        return found

    layers = _only_where(water, estimated, {band: pixels[band] for band in fitted.inputs})
    # Boats and bridges are bright in B11, as glint is. With no water mask, the gaps are land.
    least = flag.CLOUD if card.preprocessing.water_mask else flag.NO_DATA
    doubts = {
        flag.EDGE: water & scenes.near((flags >= least) & (flags != flag.SCUM)),
        flag.UNFAMILIAR: layers.pop("distance") > 1,
        flag.NOT_POSITIVE: layers["estimate"] <= 0,
    }
    if card.sensor == MSI.name and (visible := {"B2", "B3", "B4"} & set(scene)):
        darkest = reduce(np.minimum, [scene[band] for band in sorted(visible)])
        doubts[flag.CLAMPED] = water & (darkest < flag.CLAMPED_AT)
    microgram = from_micrograms(card.parameter, card.unit)
    if microgram and card.sensor == MSI.name and {*flag.PIGMENT_BANDS} <= set(scene):
        high = layers["estimate"] >= BOTTOM_READS * microgram
        # Weed on a bottom does have pigment, but grows in patches beside bare ground.
        doubts[flag.BOTTOM] = high & scenes.near(water & flag.looks_like_bottom(scene))
    for bit, doubted in doubts.items():
        flags = np.where(doubted, flags + bit, flags)
    return layers | {"flags": flags}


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
            layers[name].ravel()[places[chunk]] = values
    return layers


def composite_layers(
    scenes: Scenes, days: Sequence[Day], mapped: Callable[[Bands], Layers]
) -> Layers:
    """Each pixel's geometric mean over the days on which it had an estimate."""
    doubts = flag.GLINT, flag.UNFAMILIAR, flag.EDGE, flag.BOTTOM, flag.EXCLUDED, flag.CLAMPED
    reasons = flag.NOT_POSITIVE, flag.CLOUD, flag.LAND, flag.SCUM

    def to_add(bands: Bands) -> Layers:
        layers = mapped(bands)
        flags = layers["flags"]
        counted = np.where(is_water(flags), layers["estimate"], 0.0) > 0
        log = np.log(np.where(counted, layers["estimate"], 1.0))
        bits = *reasons, *doubts
        return {"dates": counted, "log": log} | {f"flag{bit}": has(flags, bit) for bit in bits}

    sums = summed(scenes.each(days, to_add))
    count = sums["dates"]
    flags: Band = flag.NO_DATA
    # A pixel that never had an estimate keeps its most telling reason.
    for bit in reasons:
        flags = np.where(sums[f"flag{bit}"] > 0, bit, flags)
    usual_doubts = sum(bit * (2 * sums[f"flag{bit}"] >= count) for bit in doubts)
    some_scum = flag.SOME_SCUM * (sums[f"flag{flag.SCUM}"] > 0)
    flags = np.where(count > 0, usual_doubts + some_scum, flags)
    estimate = np.where(count > 0, np.exp(sums["log"] / np.maximum(count, 1)), np.nan)
    return {"estimate": estimate, "dates": count, "flags": flags}


def layers_to_sum(layers: Layers, near: Callable[[Band], Band], threshold: float) -> Layers:
    flags = layers["flags"]
    water, is_open, scum = flag.is_water(flags), flag.is_open(flags), flags == flag.SCUM
    odd = has(flags, flag.UNFAMILIAR) | has(flags, flag.NOT_POSITIVE) | has(flags, flag.CLAMPED)
    glint, bottom = has(flags, flag.GLINT), has(flags, flag.BOTTOM)
    high = np.where(water, layers["estimate"], 0.0) >= threshold
    likely: Band = False
    if "low" in layers:
        chance = chance_of(threshold, layers["estimate"], layers["low"], layers["high"])
        layers, likely = layers | {"chance": chance}, np.where(water, chance, 0.0) >= LIKELY
    return _to_average(layers, water, is_open) | {
        "data": flags != flag.NO_DATA,
        "cloud": flags == flag.CLOUD,
        "scum": scum,
        "open_scum": scum & ~near(flags == flag.LAND),  # at the shore it may be reeds
        "flagged": odd,
        "glint": glint,
        "bottom": bottom,
        # A shore only makes water read higher, so a low reading there still shows calm.
        "readable": water & ~(odd | glint | bottom),
        "reads_high": high,
        "bloom": is_open & high,
        "likely": is_open & likely,
    }


def paired_layers_to_sum(before: Mapping[str, Band], after: Mapping[str, Band]) -> dict[str, Band]:
    first, second = before["flags"], after["flags"]
    both = flag.is_water(first) & flag.is_water(second), flag.is_open(first) & flag.is_open(second)
    scum = {"scum": (first == flag.SCUM) | (second == flag.SCUM)}
    return _to_average(before, *both, "before_") | _to_average(after, *both, "after_") | scum


def _to_average(
    layers: Mapping[str, Band], water: Band, is_open: Band, prefix: str = ""
) -> dict[str, Band]:
    masks = {"water": water, "open": is_open}
    return masks | {
        f"{where}_{prefix}{name}": np.where(mask, np.maximum(layers[name], 0.0), 0.0)
        for where, mask in masks.items()
        for name in AVERAGED
        if name in layers
    }


def means_of(sums: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Of the open water or, where there is too little of that, of all the water."""

    def over(where: str) -> pd.DataFrame:
        columns = [f"{where}_{prefix}{name}" for name in AVERAGED]
        return sums.reindex(columns=columns).set_axis(AVERAGED, axis=1).div(sums[where], axis=0)

    return over("open").where(sums.open >= LEAST_OPEN * sums.water, over("water"))
