"""An untrained model, to check another computer's arithmetic against ours."""

from collections.abc import Callable, Mapping

import numpy as np

from ..spectra.bands import SENTINEL2, Band
from ..spectra.features import feature_matrix, water_features
from . import network
from .fitted_network import FittedNetwork
from .scaling import ScaledRows, Scaling

UNITS = 240  # as many as the largest model has: a ChlaRegressor of format 1


def untrained_model() -> Callable[[Mapping[str, Band]], dict[str, Band]]:
    """A function of corrected bands that is as large as a real model, and uses the same steps."""
    rng, names = np.random.default_rng(0), water_features(list(SENTINEL2))
    values = feature_matrix(names, {band: rng.uniform(0, 0.1, 200) for band in SENTINEL2})
    rows = ScaledRows(values, rng.normal(0.5, 0.3, 200), scaling=Scaling.to_unit_variance)
    weights = network.glorot(len(names), UNITS, rng)
    fitted = FittedNetwork.trained_on(rows, names, weights, log_target=True)

    def layers(bands: Mapping[str, Band]) -> dict[str, Band]:
        columns = fitted.columns(bands)
        return {"estimate": fitted.estimate(columns), "unfamiliar": fitted.oddness(columns) > 1}

    return layers
