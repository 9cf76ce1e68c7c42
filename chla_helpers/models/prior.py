"""The base estimate that local samples correct: the global model, or a line on the best index."""

from itertools import combinations

import numpy as np
from scipy import stats

from ..spectra.bands import MSI, Bands, bands_in
from ..spectra.features import feature_matrix, water_features
from ..spectra.parameters import conversion, is_chlorophyll
from .card import Card
from .fitted_network import FittedNetwork
from .global_model import global_model
from .scaling import ScaledRows, Scaling

LINE_REACH = 3.0  # in log10: the line levels off this far from the samples' mean
BY_CHANCE = 0.2  # how often noise alone may pass the screening


def global_network(card: Card, bands: Bands) -> FittedNetwork | None:
    """The global model in the card's unit, if it estimates the same thing from these bands."""
    if not is_chlorophyll(card.parameter) or card.sensor != MSI.name:
        return None
    fitted = global_model().network_for(bands)
    factor = conversion("µg/L", card.unit)
    if factor is None or not set(fitted.inputs) <= set(bands):
        return None
    return fitted.changed(target_centre=fitted.target_centre + float(np.log10(factor)))


def best_line(bands: Bands, logs: np.ndarray, sensor: str) -> FittedNetwork:
    """A line on the index that follows `logs` best, or a constant if chance could do as well."""
    names = water_features(list(map(str, bands)), sensor)
    names += [f"level({first}-{second})" for first, second in combinations(bands_in(bands), 2)]
    values = feature_matrix(names, bands)
    rows = ScaledRows(values, logs, scaling=Scaling.to_unit_variance)
    r = rows.target @ rows.inputs / len(logs)
    best = abs(r).argmax()
    p = stats.beta.sf(r[best] ** 2, 0.5, (len(logs) - 2) / 2)
    slope = r[best] * rows.y_scaling.scale if p * len(names) < BY_CHANCE else 0
    # One tanh unit is a line near the samples, and cannot run away beyond them.
    weights = np.array([slope / LINE_REACH, 0, LINE_REACH / rows.y_scaling.scale, 0])
    rows = ScaledRows(values[:, [best]], logs, scaling=Scaling.to_unit_variance)
    line = FittedNetwork.trained_on(rows, [names[best]], weights, log_target=True)
    return line.changed(residuals=global_model().predictor_.residuals)
