"""Train the global model and write it into the package: make global-model

The noise below was chosen on half of Taiwan's reservoirs. docs/method.md explains each step.
"""

import re

import numpy as np
import pandas as pd

import chla_helpers as ch
from chla_helpers.models import backprop, network
from chla_helpers.models.backprop import ScaledRows, Scaling, distil, mean_network
from chla_helpers.models.fitted_network import FittedNetwork
from chla_helpers.models.regressor import MODEL_FILE, GlobalModel, StoredModel
from chla_helpers.spectra.features import feature_matrix, water_features
from chla_helpers.spectra.optics import water_rrs

Matchups = tuple[pd.DataFrame, pd.Series]

BANDS = ["B2", "B3", "B4", "B5", "B8"]
WAVELENGTHS, SWIR = np.array([490, 560, 665, 705, 833]), 1610
FEATURES = [*water_features(BANDS), "nd(B8,B5)", "height(B4,B5,B8)", "peak(B4,B5,B8)"]
SHORE = np.array([0.04, 0.07, 0.045, 0.11, 0.32])  # green plants
FIELD_ROWS, CLEAR_ROWS = 22_000, 800
MEMBERS, MEMBER_UNITS, UNITS = 6, 24, 32
CREDIT = (
    "The global model was trained on GLORIA (Lehmann et al. 2023, Scientific Data 10, 100), "
    "with simulated clear water and atmosphere. Its level and intervals come from samples of "
    "Taiwan's Ministry of Environment, Hong Kong's EPD and Harsha Lake (R. Johansen)."
)
VERDICT = (
    "Global model, not calibrated locally: a whole water body can read several times too high or "
    "too low. A few local samples would correct most of that."
)


def field_spectra(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """GLORIA's rows, drawn so that the most sampled sites count somewhat less."""
    X, y, sites = ch.load_study("gloria").training_data()
    # The file has no B8. Water absorbs about a third more there than in B7.
    spectra = X.assign(B8=0.75 * X.B7)[BANDS].to_numpy()
    weights = sites.map(sites.value_counts()).to_numpy(float) ** -0.3
    rows = rng.choice(len(y), FIELD_ROWS, p=weights / weights.sum())
    return spectra[rows], y.to_numpy()[rows]


def clear_water(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """0.1 to 2 µg/L from the forward model, since GLORIA's file has nothing under 1."""
    chl = 10 ** rng.uniform(-1, 0.3, CLEAR_ROWS)
    cdom = 0.05 * chl**0.5 * rng.lognormal(0, 0.8, CLEAR_ROWS)
    sediment = 0.6 * chl**0.5 * rng.lognormal(0, 0.9, CLEAR_ROWS)
    return np.pi * np.column_stack([water_rrs(nm, chl, cdom, sediment) for nm in WAVELENGTHS]), chl


def as_l2a(water: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """What the satellite product would hold for this water, after its B11 is taken away."""
    each_row = (len(water), 1)
    gain = rng.lognormal(0, 0.15, each_row) * rng.normal(1, 0.05, water.shape)
    exponent = rng.uniform(0.3, 2.5, each_row)
    haze_shape = (WAVELENGTHS / 560) ** -exponent - (SWIR / 560) ** -exponent
    haze = 0.015 * (rng.exponential(1, each_row) - 0.3) * haze_shape  # sometimes over-corrected
    shore_shape = SHORE * 833 / WAVELENGTHS - rng.uniform(0.1, 0.2, each_row) * 833 / SWIR
    shore = rng.exponential(0.05, each_row) * shore_shape
    flat = rng.normal(0, 0.006, each_row)
    noise = rng.normal(0, 0.0005, water.shape) * [1, 1, 1, 1, 2]
    return pd.DataFrame(water * gain + haze + shore + flat + noise, columns=BANDS)


def trained_network(rng: np.random.Generator) -> FittedNetwork:
    water, chl = map(np.concatenate, zip(field_spectra(rng), clear_water(rng), strict=True))
    values = feature_matrix(FEATURES, as_l2a(water, rng))
    rows = ScaledRows(values, np.log10(chl), scaling=Scaling.to_unit_variance)
    starts = np.array([network.glorot(len(FEATURES), MEMBER_UNITS, rng) for _ in range(MEMBERS)])
    members = backprop.train(
        starts, rows.inputs, rows.target, steps=600, decay=3e-4, robust_beyond=0.5
    )[-1]
    weights = distil(mean_network(members, len(FEATURES)), rows.inputs, UNITS, rng)
    names = [re.sub(r"B\d+A?", r"\g<0>-B11", feature) for feature in FEATURES]
    return FittedNetwork.trained_on(rows, names, weights, log_target=True)


def design_reservoirs() -> list[Matchups]:
    """Every other reservoir of Taiwan, in order of name. The rest serve only to report a score."""
    study = ch.load_study("taiwan")
    X, y, names = study.training_data()
    design = sorted(set(study.ledger().station))[::2]  # of all, so that no mask moves the split
    return [(X[names == name], y[names == name]) for name in design if name in set(names)]


def satellite_errors(model: GlobalModel, waters: list[Matchups]) -> np.ndarray:
    """Quantiles of the real log errors on these waters, each of which counts equally."""
    errors = [np.log10(values / model.predict(bands)) for bands, values in waters]
    shares = (np.arange(50) + 0.5) / 50
    pooled = np.concatenate([np.quantile(each, shares) for each in errors])
    return np.quantile(pooled, (np.arange(200) + 0.5) / 200)


def main() -> None:
    stored = StoredModel(
        kind="GlobalModel",
        parameters={},
        columns=[*BANDS, "B11"],
        card=ch.Card(verdict=VERDICT, credit=CREDIT),
        predictor=trained_network(np.random.default_rng(0)),
        history=None,
        tuning=None,
    )
    model = GlobalModel().restore(stored)
    reservoirs = design_reservoirs()
    X, y = map(pd.concat, zip(*reservoirs, strict=True))
    level = model.predictor_.target_centre + np.log10(y / model.predict(X)).mean()
    model.predictor_ = model.predictor_.changed(target_centre=level)
    others = [ch.load_study(name).training_data()[:2] for name in ("hong-kong-table", "harsha")]
    errors = satellite_errors(model, reservoirs + others)
    model.predictor_ = model.predictor_.changed(residuals=errors)
    print("Wrote", model.save(MODEL_FILE))


if __name__ == "__main__":
    main()
