"""How a validated model does with less data to learn from."""

import numpy as np
import pandas as pd

from ..core.parallel import progress
from .metrics import score
from .validation import MODEL, Validation, fitted_on


def learning_curve(validation: Validation, X: pd.DataFrame) -> pd.DataFrame:
    """Held-out error when the model sees only some of the training groups."""
    y, codes = validation.estimates.measured.to_numpy(), validation.codes
    rank = np.random.default_rng(0).permutation(codes.max() + 1)[codes]
    points = []
    for share in progress([0.2, 0.5], "Learning curve"):
        trains = [~test & (rank <= np.quantile(rank[~test], share)) for test in validation.held_out]
        if min(train.sum() for train in trains) >= 5:
            estimates = np.empty(len(y))
            for train, test in zip(trains, validation.held_out, strict=True):
                estimates[test] = fitted_on(train, validation.models[0], X, y, codes).predict(
                    X[test]
                )
            points.append({"training rows": np.sum(trains, axis=1).mean(), **score(y, estimates)})
    everything = {"training rows": (~validation.held_out).sum(axis=1).mean()}
    points.append(everything | score(y, validation.estimates[MODEL]))
    return pd.DataFrame(points).set_index("training rows")
