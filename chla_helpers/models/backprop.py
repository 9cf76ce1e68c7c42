"""Training many networks at once: their scaled rows, one compiled loop, and distilling them."""

import math
import os
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from sklearn.linear_model import orthogonal_mp, ridge_regression
from sklearn.preprocessing import normalize

from ..core.errors import ChlaError
from ..core.runtime import progress
from . import network

if TYPE_CHECKING:
    from tensorflow import Tensor

# Hidden values in one batch of networks. More only costs memory.
BATCH_FLOATS = 20_000_000
# With up to this many hidden units in all, 128 idle samples cost less than compiling a new shape.
FEW_UNITS = 500

EXAMPLES = 4096
STEPS, LEARNING_RATE = 150, 0.003


@cache
def tensorflow() -> ModuleType:
    """Imported on first use: it takes seconds, and searches and maps never need it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # XLA does not use oneDNN, which prints a notice.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    try:
        import tensorflow
    except ModuleNotFoundError:
        raise ChlaError(
            "Training a network needs TensorFlow, which is not installed: it has no build for "
            "Intel Macs or Python 3.15. Train on Python 3.14, or in Colab. Maps work without it."
        ) from None
    return tensorflow


def train(
    weights: np.ndarray,
    X: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray | None = None,
    steps: int = 1000,
    learning_rate: float = 0.01,
    activation: str = "tanh",
    decay: float | np.ndarray = 0.0,
    snapshots: int = 1,
    robust_beyond: float | None = None,
) -> np.ndarray:
    """Full-batch Adam from each row of `weights`. Gives snapshots × networks × weights.

    `X`, `y`, `decay` and `rows` (True where a network may learn) are shared, or one a network.
    The loss is `robust_loss`. A hidden unit whose weights are all zero stays idle.
    """
    count, inputs = len(weights), X.shape[-1]
    hidden, output = network.split(weights.astype(np.float32), inputs)
    rows = np.ones(y.shape[-1]) if rows is None else rows
    share = rows / rows.sum(axis=-1, keepdims=True)
    active_units = hidden.any(axis=-1).astype(np.float32)
    active_with_bias = np.pad(active_units, [(0, 0), (0, 1)], constant_values=1)
    length = _compiled_length(y.shape[-1], active_units.size)
    data = [
        _padded(network.columns(X), count, length),
        _padded(y[..., None, :], count, length),
        _padded(share[..., None, :], count, length),
        np.broadcast_to(np.float32(decay), count)[:, None, None],
        active_with_bias[:, None],
    ]
    batch = max(1, BATCH_FLOATS // (hidden.shape[1] * y.shape[-1]))
    stages = snapshots if snapshots > 1 else min(steps, 10)  # a lone snapshot still shows progress
    stops = np.linspace(0, steps, stages + 1).astype(int)
    trained = np.empty((snapshots, *weights.shape), np.float32)
    starts = range(0, count, batch)
    with progress(None, "Backpropagation", steps * len(starts)) as bar:
        for start in starts:
            at = slice(start, start + batch)
            layers = [hidden[at], output[at]]
            state: list[Tensor] = layers + [np.zeros_like(layer) for layer in 2 * layers]
            part = [tensorflow().constant(values[at]) for values in data]
            for number, (first, last) in enumerate(pairwise(stops)):
                state = _adam(activation, robust_beyond)(state, part, first, last, learning_rate)
                flat = [layer.numpy().reshape(len(layer), -1) for layer in state[:2]]
                trained[min(number, snapshots - 1), at] = np.concatenate(flat, axis=1)
                bar.update(last - first)
    if not np.isfinite(trained).all():
        raise ChlaError("Backpropagation diverged. Lower the learning rate.")
    return trained


def robust_loss(errors: "np.ndarray | Tensor", beyond: float | None) -> "np.ndarray | Tensor":
    """Squared errors; with `beyond`, pseudo-Huber, so that larger errors count only linearly."""
    squares = errors * errors
    return squares if beyond is None else 2 * beyond * ((beyond**2 + squares) ** 0.5 - beyond)


def _compiled_length(samples: int, units: int) -> int:
    """Each new shape is compiled, so round the sample count up."""
    step = max(128 if units <= FEW_UNITS else 1, 2 ** (samples.bit_length() - 3))
    return step * math.ceil(samples / step)


def _padded(samples: np.ndarray, count: int, length: int) -> np.ndarray:
    """One copy for each network, filled up with samples of no weight."""
    margins = [(0, 0)] * (samples.ndim - 1) + [(0, length - samples.shape[-1])]
    padded = np.pad(np.float32(samples), margins)
    return np.broadcast_to(padded, (count, *padded.shape[-2:]))


@cache
def _adam(activation: str, robust_beyond: float | None) -> Callable[..., list["Tensor"]]:
    tf = tensorflow()
    squash = {"tanh": tf.tanh, "sigmoid": tf.sigmoid}[activation]
    array, number = tf.TensorSpec([None] * 3), tf.TensorSpec([])

    def gradients(
        layers: list["Tensor"],
        inputs: "Tensor",
        y: "Tensor",
        share: "Tensor",
        decay: "Tensor",
        active: "Tensor",
    ) -> list["Tensor"]:
        with tf.GradientTape() as tape:
            tape.watch(layers)
            errors = network.forward(layers[0], layers[1] * active, inputs, squash) - y
            loss = tf.reduce_sum(share * robust_loss(errors, robust_beyond))
        # Biases, in the last column, do not decay.
        return [
            slope + 2 * decay * tf.pad(layer[..., :-1], [[0, 0], [0, 0], [0, 1]])
            for slope, layer in zip(tape.gradient(loss, layers), layers, strict=True)
        ]

    # The state is both layers, then their mean gradients, then their mean squared gradients.
    signature = [[array] * 6, [array] * 5, number, number, number]

    @tf.function(input_signature=signature, autograph=False, jit_compile=True)
    def run(
        state: list["Tensor"], data: list["Tensor"], first: "Tensor", last: "Tensor", rate: "Tensor"
    ) -> list["Tensor"]:
        def step(done: "Tensor", state: list["Tensor"]) -> tuple["Tensor", list["Tensor"]]:
            slopes = gradients(state[:2], *data)
            t = done + 1
            means = [0.9 * m + 0.1 * g for m, g in zip(state[2:4], slopes, strict=True)]
            squares = [0.999 * v + 0.001 * g * g for v, g in zip(state[4:], slopes, strict=True)]
            size = rate * tf.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            layers = [
                layer - size * m / (tf.sqrt(v) + 1e-7)
                for layer, m, v in zip(state[:2], means, squares, strict=True)
            ]
            return t, layers + means + squares

        return tf.while_loop(lambda done, _: done < last, step, (first, state))[1]

    return run


class Scaling(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def to_unit_range(cls, values: np.ndarray) -> Self:
        return cls(values.min(axis=0), _nonzero(np.ptp(values, axis=0)))

    @classmethod
    def to_unit_variance(cls, values: np.ndarray) -> Self:
        return cls(values.mean(axis=0), _nonzero(values.std(axis=0)))

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self.scale

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self.scale + self.centre


def _nonzero(spread: np.ndarray) -> np.ndarray:
    return np.where(spread > 1e-9, spread, 1.0)


class ScaledRows:
    """All rows' `inputs` and `target`, on scales that the held-out rows had no part in."""

    def __init__(
        self,
        values: np.ndarray,
        y: np.ndarray,
        held_out: np.ndarray | None = None,
        scaling: Callable[[np.ndarray], Scaling] = Scaling.to_unit_range,
    ) -> None:
        self.training = np.ones(len(y), bool) if held_out is None else ~held_out
        self.values = values
        self.x_scaling, self.y_scaling = scaling(values[self.training]), scaling(y[self.training])
        self.inputs, self.target = self.x_scaling.apply(values), self.y_scaling.apply(y)

    def training_rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self.inputs[self.training], self.target[self.training]

    def outputs(self, weights: np.ndarray, activation: str = "tanh") -> np.ndarray:
        """One network's estimate of every row, on the target's scale."""
        return network.outputs(weights[None], network.columns(self.inputs), activation)[0]


def train_each(
    starts: Sequence[np.ndarray],
    rows: Sequence[ScaledRows],
    steps: int,
    learning_rate: float = 0.01,
    activation: str = "tanh",
) -> np.ndarray:
    """Backpropagate from each start on its own training rows, all in one loop."""
    inputs = np.array([each.inputs for each in rows], np.float32)
    targets = np.array([each.target for each in rows])
    training = np.array([each.training for each in rows])
    return train(np.array(starts), inputs, targets, training, steps, learning_rate, activation)[-1]


def mean_network(members: np.ndarray, inputs: int) -> np.ndarray:
    """The mean of several networks is one wider network."""
    hidden, output = network.split(members.astype(float), inputs)
    output = output / len(members)
    return np.concatenate([hidden.ravel(), output[..., :-1].ravel(), [output[..., -1].sum()]])


def distil(weights: np.ndarray, z: np.ndarray, units: int, rng: np.random.Generator) -> np.ndarray:
    """Train a network of `units` on the wide one's outputs around the rows `z`."""
    if weights.size <= network.size(z.shape[1], units):
        return weights
    # Points between and somewhat beyond the rows, so that the match also holds for new water.
    first, second = z[rng.integers(0, len(z), (2, EXAMPLES))]
    examples = first + rng.normal(0, 0.3, (EXAMPLES, 1)) * (second - first)
    outputs = network.outputs(weights[None], network.columns(examples))[0]
    start = _best_units(weights, examples, units)
    return train(start[None], examples, outputs, None, STEPS, LEARNING_RATE)[-1, 0]


def _best_units(weights: np.ndarray, examples: np.ndarray, units: int) -> np.ndarray:
    """The hidden units that best reproduce the network's output, weighed anew."""
    hidden, output = network.split(weights, examples.shape[1])
    values = np.tanh(examples @ hidden[:, :-1].T + hidden[:, -1])
    means = values.mean(axis=0)
    centred = values - means
    target = centred @ output[0, :-1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # fewer units may already be exact
        weighing = orthogonal_mp(
            normalize(centred, axis=0), target, n_nonzero_coefs=units, precompute=True
        )
    kept = np.argsort(-abs(weighing), kind="stable")[:units]
    # The ridge stops large weights that cancel, which float32 would get wrong.
    new = ridge_regression(centred[:, kept], target, 1e-6 * EXAMPLES)
    bias = output[0, -1] + means @ output[0, :-1] - means[kept] @ new
    return np.concatenate([hidden[kept].ravel(), new, [bias]])
