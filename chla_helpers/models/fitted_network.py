"""A trained model as plain numbers, and its estimates and intervals on arrays or Earth Engine."""

from collections.abc import Callable
from functools import cache, cached_property, reduce
from itertools import compress
from operator import add, mul
from types import ModuleType
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import PlainSerializer, PlainValidator, model_validator
from scipy.special import chdtri

from ..core.errors import ChlaError
from ..core.settings import Section
from ..spectra import features
from ..spectra.bands import Band, Bands
from . import network
from .backprop import ScaledRows, Scaling

STRETCHES = 6
EVEN_ROWS = 4  # the weight, in rows, of the belief that one width fits all

FADES_OVER = 0.3  # in log10: the distance beyond the samples' range at which they count no more
HALF_LOG_ODDS = float(np.log(0.95 / 0.05)) / 2
LN_10 = float(np.log(10))
type Columns = Callable[[tuple[bool, ...]], Band]
Array = Annotated[
    np.ndarray,
    PlainValidator(lambda values: np.asarray_chkfinite(values, float)),
    PlainSerializer(np.ndarray.tolist),
]


class Widths(Section):
    """A relative width. Its log is a broken line in the log estimate, and rises with distance.

    The distance is a spectrum's from the training set, where 1 is the limit of the familiar.
    """

    breaks: list[float]  # log10 estimates. Beyond the first and last, the line is level.
    rises: list[float]  # over each stretch between two breaks
    per_oddness: float

    @classmethod
    def fitted(cls, logs: np.ndarray, distance: np.ndarray, residuals: np.ndarray) -> Self:
        from sklearn.linear_model import GammaRegressor  # slow to import, and maps do without it

        lowest, highest = np.quantile(logs, [0.005, 0.995])
        breaks = np.linspace(lowest, max(highest, lowest + 0.1), STRETCHES + 1).tolist()
        terms = np.column_stack(_terms(breaks, logs, distance))
        regression = GammaRegressor(alpha=EVEN_ROWS / len(logs))
        *rises, per_oddness = regression.fit(terms, abs(residuals) + 1e-3).coef_.tolist()
        return cls(breaks=breaks, rises=rises, per_oddness=max(per_oddness, 0))

    def at(self, logs: Band, distance: Band) -> Band:
        terms = _terms(self.breaks, logs, distance)
        return np.exp(sum(map(mul, terms, [*self.rises, self.per_oddness])))


def _terms(breaks: list[float], logs: Band, distance: Band) -> list[Band]:
    length = breaks[1] - breaks[0]
    progress = [np.minimum(np.maximum((logs - start) / length, 0.0), 1.0) for start in breaks[:-1]]
    return [*progress, np.log(np.minimum(distance, 1.0) + 0.1)]


class SampleRange(Section):
    """In formats 2 and 3: a second output, the global model's, for beyond the samples' range."""

    weights: Array  # one for each hidden unit, and a bias
    lowest: float  # the log10 of the local samples' range
    highest: float
    residuals: Array  # the global model's

    def shares(self, logs: Band, ops: ModuleType = np) -> tuple[Band, Band]:
        """From 0 inside the local range to 1 well beyond it: below it, and above it."""
        below, above = (self.lowest - logs) / FADES_OVER, (logs - self.highest) / FADES_OVER
        return ops.minimum(ops.maximum(below, 0.0), 1.0), ops.minimum(ops.maximum(above, 0.0), 1.0)

    def blend(self, local: Band, worldwide: Band, ops: ModuleType = np) -> Band:
        """Logs. The global model only ever moves an estimate further out of the range."""
        below, above = self.shares(worldwide, ops)
        gap = worldwide - local
        return local + below * ops.minimum(gap, 0.0) + above * ops.maximum(gap, 0.0)


class Correction(SampleRange):
    """A second output that corrects the first, which is the base with its level."""

    bound: float

    def blend(self, base: Band, correction: Band, ops: ModuleType = np) -> Band:
        """Logs. The correction is bounded, and fades out beyond the range."""
        below, above = self.shares(base, ops)
        bounded = ops.minimum(ops.maximum(correction, -self.bound), self.bound)
        return base + (1 - below - above) * bounded


class OwnLevel(Section):
    """What a water's own samples add."""

    shift: float  # in log10
    residuals: Array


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
    residuals: Array  # held-out measured minus estimated; log10 for a log target
    widths: Widths | None = None  # the residuals are then those of a width of 1
    beyond: Correction | SampleRange | None = None
    levels: dict[str, OwnLevel] | None = None  # by water
    global_ceiling: float | None = None  # unused, but part of the hash of formats 2 and 3

    @classmethod
    def trained_on(
        cls,
        rows: ScaledRows,
        features: list[str],
        weights: np.ndarray,
        activation: str = "tanh",
        log_target: bool = False,
    ) -> Self:
        whitening, limit = _familiar_region(rows.inputs)
        return cls(
            features=features,
            centre=rows.x_scaling.centre,
            scale=rows.x_scaling.scale,
            training_range=np.quantile(rows.values, [0, 1], axis=0),
            weights=weights,
            activation=activation,  # type: ignore[arg-type]
            log_target=log_target,
            target_centre=float(rows.y_scaling.centre),
            target_scale=float(rows.y_scaling.scale),
            whitening=whitening,
            familiar_within=limit,
            residuals=np.empty(0),
        )

    def changed(self, **fields: object) -> Self:
        """Unlike `model_copy`, this does not carry over the cached layers."""
        own = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_validate(own | fields)

    def for_water(self, name: str) -> Self:
        if not (self.levels and self.beyond and (own := self.levels.get(name))):
            return self.changed(levels=None)
        ends = {
            "lowest": self.beyond.lowest + own.shift,
            "highest": self.beyond.highest + own.shift,
        }
        return self.changed(
            levels=None,
            target_centre=self.target_centre + own.shift,
            residuals=own.residuals,
            beyond=self.beyond.model_copy(update=ends),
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
        """Hidden layer, output layer and whitening, for unscaled features."""
        scaling = np.diag(np.append(1 / self.scale, 1))
        scaling[:-1, -1] = -self.centre / self.scale
        hidden, output = self.layers()
        return [hidden @ scaling, output, self.whitening[self.whitening.any(axis=1)] @ scaling]

    def columns(self, bands: Bands) -> Columns:
        """Stacks the pixels of any of the features, and then ones. Each stack is made once."""
        values = features.evaluate(self.features, bands)
        return cache(lambda used: np.stack([*compress(values, used), np.ones_like(values[0])]))

    def estimate(self, columns: Columns) -> Band:
        hidden, output, _ = self._matrices
        parts = []
        for units, weights in network.narrow_parts(hidden, output):
            units, inputs = _without_zeros(units, columns)
            parts.append(network.forward(units, weights.astype(units.dtype), inputs, _tanh))
        outputs = reduce(add, parts)
        result = self.beyond.blend(outputs[0], outputs[1]) if self.beyond else outputs[0]
        return np.exp(result * LN_10) if self.log_target else result

    def logs(self, bands: Bands) -> np.ndarray:
        return np.log10(self.estimate(self.columns(bands)))

    def distance(self, columns: Columns) -> Band:
        """The squared distance from the training set, where 1 is the limit of the familiar."""
        whitening, inputs = _without_zeros(self._matrices[2], columns)
        offsets = whitening @ inputs
        total = np.ones((1, len(whitening)), whitening.dtype) @ (offsets * offsets)
        return total[0] / self.familiar_within

    def interval(self, estimate: Band, distance: Band, level: float = 0.9) -> tuple[Band, Band]:
        if not self.residuals.size:
            raise ChlaError("This model has no intervals yet. Call calibrate on held-out rows.")
        if not 0 < level < 1:
            raise ChlaError(f"The interval's level is between 0 and 1, such as 0.9, not {level}.")
        below, above = _tails(self.residuals, level)
        if not self.log_target:
            return np.minimum(estimate, np.maximum(estimate + below, 0.0)), estimate + above
        logs = np.log10(estimate)
        if self.widths:
            width = self.widths.at(logs, distance)
            below, above = width * below, width * above
        if self.beyond:
            outside = sum(self.beyond.shares(logs))
            global_below, global_above = _tails(self.beyond.residuals, level)
            # Water above the samples is at least as surely high as their highest.
            from_top = below + np.minimum(self.beyond.highest - logs, 0.0)
            below = below + outside * np.minimum(global_below - below, 0.0)
            below = np.where(logs > self.beyond.highest, np.maximum(below, from_top), below)
            above = above + outside * np.maximum(global_above - above, 0.0)
        return estimate * np.exp(below * LN_10), estimate * np.exp(above * LN_10)


def chance_of(threshold: float, estimate: Band, low: Band, high: Band) -> Band:
    """That the truth reaches the threshold: on each side, a logistic curve through the interval."""
    if not threshold > 0:
        raise ChlaError(f"A threshold is above zero, so not {threshold}.")
    least = threshold / 1000  # the paper's recipe can reach zero
    middle = np.maximum(estimate, least)
    end = np.maximum(np.where(middle < threshold, high, low), least)
    return chance_within(np.log(middle / threshold), abs(np.log(end / middle)))


def chance_within(lead: Band, reach: Band) -> Band:
    """That a lead is real, if errors stay within `reach` of it nine times in ten."""
    return 0.5 + 0.5 * np.tanh(lead / (reach + 1e-6) * HALF_LOG_ODDS)


def _tanh(values: Band) -> Band:
    return np.tanh(values, out=values)


def _without_zeros(matrix: np.ndarray, columns: Columns) -> tuple[np.ndarray, Band]:
    """Two factors of the same product, in the pixels' precision. Joined networks are half zeros."""
    used = matrix[:, :-1].any(axis=0)
    inputs = columns(tuple(np.ravel(used)))
    return matrix[:, np.append(used, True)].astype(getattr(inputs, "dtype", float)), inputs


def _tails(residuals: np.ndarray, level: float) -> tuple[Band, Band]:
    # Weibull positions are the conformal ones: the k-th of n residuals is at k / (n + 1).
    places = np.linspace(-1, 1, len(residuals) + 2)[1:-1]
    below, above = np.interp([-level, level], places, np.sort(residuals)).tolist()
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
