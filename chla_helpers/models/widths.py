"""Intervals that are wider where errors are larger."""

from typing import Self

import numpy as np

from ..core.settings import Section
from ..spectra.bands import Band

STRETCHES = 6
EVEN_ROWS = 4  # the weight, in rows, of the belief that one width fits all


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
        weights, terms = [*self.rises, self.per_oddness], _terms(self.breaks, logs, distance)
        return np.exp(sum(term * weight for term, weight in zip(terms, weights, strict=True)))


def _terms(breaks: list[float], logs: Band, distance: Band) -> list[Band]:
    length = breaks[1] - breaks[0]
    progress = [np.minimum(np.maximum((logs - start) / length, 0.0), 1.0) for start in breaks[:-1]]
    return [*progress, np.log(np.minimum(distance, 1.0) + 0.1)]
