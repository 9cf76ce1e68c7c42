"""The simpler estimates that a model is validated against, each scored on the same folds."""

from typing import NamedTuple

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

from ..field.headers import is_chlorophyll
from ..field.units import conversion
from ..models.card import Card
from ..models.prior import global_network
from ..models.regressor import Rows
from ..models.splits import as_splits
from .formulas import FORMULAS, BandFormula, missing_bands
from .metrics import SMALLEST_ESTIMATE, score

CONSTANT, CLIMATOLOGY, GLOBAL = "Constant", "Climatology", "Global model"


class Rival(NamedTuple):
    words: str  # as the verdict names it
    estimates: np.ndarray


def constant(X: Rows, y: np.ndarray, held_out: np.ndarray) -> dict[str, Rival]:
    means = cross_val_predict(DummyRegressor(), X, np.log10(y), cv=as_splits(held_out))
    return {CONSTANT: Rival("a constant", 10**means)}


def best_refitted_formula(
    X: Rows, y: np.ndarray, held_out: np.ndarray, card: Card
) -> dict[str, Rival]:
    refits = {
        name: Rival(
            f"the best band formula ({name})",
            cross_val_predict(BandFormula(name), X, y, cv=as_splits(held_out)),
        )
        for name in FORMULAS
        if not missing_bands(name, X, card.sensor)
    }
    return _best(refits, y)


def needing_no_samples(X: Rows, y: np.ndarray, card: Card) -> dict[str, Rival]:
    """The global model, and the best formula with its published coefficients."""
    if not is_chlorophyll(card.parameter) or isinstance(X, np.ndarray):
        return {}
    rivals = {}
    if wide := global_network(card, X):
        rivals[GLOBAL] = Rival("the global model", wide.estimate(wide.columns(X, float)))
    if (factor := conversion("µg/L", card.unit)) is None:
        return rivals
    published = {
        f"Published {name}": Rival(
            f"the best published formula ({name})",
            factor * BandFormula(name, refit=False).predict(X),
        )
        for name, formula in FORMULAS.items()
        if formula.published and not missing_bands(name, X, card.sensor)
    }
    return rivals | _best(published, y)


def _best(rivals: dict[str, Rival], y: np.ndarray) -> dict[str, Rival]:
    """Chosen with hindsight, on the held-out rows, so that the rival is at its strongest."""
    ranked = sorted(rivals, key=lambda name: score(y, rivals[name].estimates)["log_rmse"])
    return {name: rivals[name] for name in ranked[:1]}


def blend(
    estimates: list[np.ndarray], y: np.ndarray, held_out: np.ndarray
) -> tuple[np.ndarray, list[float]]:
    """A weighted mean of logs: its held-out estimates, and its final intercept and weights."""
    logs = np.log10(np.maximum(np.column_stack(estimates), SMALLEST_ESTIMATE))
    line = LinearRegression(positive=True)
    blended = cross_val_predict(line, logs, np.log10(y), cv=as_splits(held_out))
    line.fit(logs, np.log10(y))
    return 10**blended, [float(line.intercept_), *line.coef_.tolist()]
