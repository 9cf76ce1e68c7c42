"""A trained model as plain numbers, and its arithmetic on arrays or Earth Engine bands."""

from functools import cached_property, reduce
from operator import add
from types import ModuleType
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PlainSerializer, PlainValidator, model_validator
from scipy.special import chdtri

from ..core.errors import ChlaError
from ..core.settings import Section
from ..spectra import features
from ..spectra.bands import Band, Bands
from . import network
from .scaling import ScaledRows, Scaling
from .widths import Widths

# Earth Engine caps a computed tile at 80 MiB. With 256² doubles a unit, this many take 32 MiB.
SERVER_UNITS = 64
HANDOVER = 0.3  # in log10: the global model has taken over at twice the highest local sample
LN_10 = float(np.log(10))
Array = Annotated[
    np.ndarray,
    PlainValidator(lambda values: np.asarray_chkfinite(values, float)),
    PlainSerializer(np.ndarray.tolist),
]


class Beyond(Section):
    """A second output, the global model's, for values that the local samples never reached."""

    weights: Array  # one for each hidden unit, and a bias
    lowest: float  # the log10 of the local samples' range
    highest: float
    residuals: Array  # the global model's

    def shares(self, logs: Band, ops: ModuleType = np) -> tuple[Band, Band]:
        """From 0 inside the local range to 1 well beyond it: below it, and above it."""
        below, above = (self.lowest - logs) / HANDOVER, (logs - self.highest) / HANDOVER
        return ops.minimum(ops.maximum(below, 0.0), 1.0), ops.minimum(ops.maximum(above, 0.0), 1.0)

    def blend(self, local: Band, wide: Band, ops: ModuleType = np) -> Band:
        """Logs. The global model only ever moves an estimate further out of the range."""
        below, above = self.shares(wide, ops)
        gap = wide - local
        return local + below * ops.minimum(gap, 0.0) + above * ops.maximum(gap, 0.0)


class FittedNetwork(Section):
    features: list[str]
    centre: Array
    scale: Array
    training_range: Array  # the lowest and highest of each feature
    weights: Array
    activation: Literal["tanh", "sigmoid"]
    log_target: bool
    target_centre: float
    target_scale: float
    whitening: Array  # turns scaled features into distances from the training set
    familiar_within: float
    residuals: Array  # held-out measured minus estimated, sorted; log10 for a log target
    widths: Widths | None = None  # the residuals are then those of a width of 1
    beyond: Beyond | None = None
    global_ceiling: float | None = None  # the global model's highest estimate of a training row

    @classmethod
    def trained_on(
        cls,
        rows: ScaledRows,
        features: list[str],
        weights: np.ndarray,
        activation: str = "tanh",
        log_target: bool = False,
        residuals: ArrayLike = (),
    ) -> Self:
        whitening, limit = _familiar_region(rows.inputs)
        return cls.model_validate(
            {
                "features": features,
                "centre": rows.x_scaling.centre,
                "scale": rows.x_scaling.scale,
                "training_range": [rows.values.min(axis=0), rows.values.max(axis=0)],
                "weights": weights,
                "activation": activation,
                "log_target": log_target,
                "target_centre": float(rows.y_scaling.centre),
                "target_scale": float(rows.y_scaling.scale),
                "whitening": whitening,
                "familiar_within": limit,
                "residuals": residuals,
            }
        )

    def changed(self, **fields: object) -> Self:
        """Unlike `model_copy`, this does not carry over the cached layers."""
        own = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_validate(own | fields)

    @cached_property
    def global_part(self) -> Self | None:
        """The global model at the local level, if this network is adapted from it."""
        if self.beyond is None:
            return None
        weights = np.concatenate([self.weights[: -self.units - 1], self.beyond.weights])
        return self.changed(
            weights=weights, residuals=self.beyond.residuals, widths=None, beyond=None
        )

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        count = len(self.features)
        if not (
            self.centre.shape == self.scale.shape == (count,)
            and self.whitening.shape == (count, count + 1)
            and self.weights.shape == (network.size(count, max(self.units, 1)),)
            and (self.beyond is None or self.beyond.weights.shape == (self.units + 1,))
        ):
            raise ValueError("its weights do not fit its features")
        return self

    @cached_property
    def inputs(self) -> list[str]:
        return features.inputs_of(self.features)

    @property
    def units(self) -> int:
        return (self.weights.size - 1) // (len(self.features) + 2)

    def layers(self) -> tuple[np.ndarray, np.ndarray]:
        """The tanh layers from scaled features to the target, or to its log10."""
        hidden, output = network.as_tanh(self.weights, len(self.features), self.activation)
        output = output * self.target_scale
        output[0, -1] += self.target_centre
        return hidden, output if self.beyond is None else np.vstack([output, self.beyond.weights])

    @cached_property
    def _matrices(self) -> list[np.ndarray]:
        """Hidden layer, output layer and whitening, for features that are centred but unscaled."""
        hidden, output = self.layers()
        per_input = np.append(self.scale, 1)
        return [
            m.astype(np.float32) for m in (hidden / per_input, output, self.whitening / per_input)
        ]

    def columns(self, bands: Bands, dtype: type = np.float32) -> Band:
        """Centred features, one column a pixel, over a row of ones."""
        values = features.evaluate(self.features, bands)
        rows = [value - centre for value, centre in zip(values, self.centre.tolist(), strict=True)]
        return np.stack([*rows, np.ones_like(rows[0])], dtype=dtype)

    def estimate(self, columns: Band) -> Band:
        hidden, output, _ = self._matrices
        parts = network.narrow_parts(hidden, output, SERVER_UNITS)
        outputs = reduce(add, (network.forward(*part, columns) for part in parts))
        result = self.beyond.blend(outputs[0], outputs[1]) if self.beyond else outputs[0]
        return np.exp(result * LN_10) if self.log_target else result

    def oddness(self, columns: Band) -> Band:
        """The squared distance from the training set, where 1 is the limit of the familiar."""
        offsets = self._matrices[2] @ columns
        total = np.ones((1, len(self.features)), np.float32) @ (offsets * offsets)
        return total[0] / self.familiar_within

    def interval(self, estimate: Band, oddness: Band, level: float = 0.9) -> tuple[Band, Band]:
        if not self.residuals.size:
            raise ChlaError("This model has no intervals yet. Call calibrate on held-out rows.")
        if not 0 < level < 1:
            raise ChlaError(f"The interval's level is between 0 and 1, such as 0.9, not {level}.")
        below, above = _tails(self.residuals, level)
        if not self.log_target:
            return np.minimum(estimate, np.maximum(estimate + below, 0.0)), estimate + above
        logs = np.log10(estimate)
        if self.widths:
            width = self.widths.at(logs, oddness)
            below, above = width * below, width * above
        if self.beyond:
            outside = sum(self.beyond.shares(logs))
            wide_below, wide_above = _tails(self.beyond.residuals, level)
            below = below + outside * np.minimum(wide_below - below, 0.0)
            above = above + outside * np.maximum(wide_above - above, 0.0)
        return estimate * np.exp(below * LN_10), estimate * np.exp(above * LN_10)


def _tails(residuals: np.ndarray, level: float) -> tuple[Band, Band]:
    # Weibull positions are the conformal ones: the k-th of n residuals is at k / (n + 1).
    shares = [(1 - level) / 2, (1 + level) / 2]
    below, above = np.quantile(residuals, shares, method="weibull").tolist()
    return min(below, 0.0), max(above, 0.0)


def _familiar_region(scaled: np.ndarray) -> tuple[np.ndarray, float]:
    """A Mahalanobis ellipsoid, somewhat wider than nearly all of the training set."""
    spread = Scaling.to_unit_variance(scaled)
    z = spread.apply(scaled)
    # The ridge stops directions in which training barely varies from flagging mere noise.
    variances, axes = np.linalg.eigh(z.T @ z / len(z) + 0.05 * np.eye(z.shape[1]))
    matrix = (axes / np.sqrt(variances)).T
    distances = ((z @ matrix.T) ** 2).sum(axis=1)
    left_out = distances / np.maximum(1 - distances / len(z), 0.2)
    limit = max(1.5 * np.quantile(left_out, 0.99), chdtri(z.shape[1], 0.001))
    matrix = matrix / spread.scale
    return np.column_stack([matrix, -matrix @ spread.centre]), float(limit)
