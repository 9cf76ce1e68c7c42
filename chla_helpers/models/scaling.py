"""Rows scaled for a network by their training rows alone, and networks trained on them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from . import backprop, network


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
    schedule = steps, learning_rate, activation
    return backprop.train(np.array(starts), inputs, targets, training, *schedule)[-1]
