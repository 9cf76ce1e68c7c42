"""The papers' metrics, and the log-based ones that suit a skewed quantity."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import ChlaError

LABELS = {
    "r2": "R²", "mse": "MSE", "mae": "MAE", "rmse": "RMSE", "mre": "MRE (%)", "arv": "ARV",
    "mdsa": "MdSA (%)", "sspb": "Bias (%)", "log_rmse": "log10 RMSE", "coverage": "Coverage (%)",
    "p_within_eras": "p, allowing for changes of processing",
}  # fmt: skip
# An estimate at or below zero has no logarithm. It counts as this, so that it is never dropped.
SMALLEST_ESTIMATE = 0.01


def log_errors(measured: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    predicted = np.asarray(predicted, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log10(np.where(predicted <= 0, SMALLEST_ESTIMATE, predicted) / np.array(measured))


def score(measured: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Score estimates against measurements.

    Parameters
    ----------
    measured, predicted : array-like
        Of the same length. In the log metrics, an estimate at or below zero counts as 0.01.

    Returns
    -------
    dict
        r2, mse, mae, rmse, arv (MSE over the variance) and log_rmse (of log10). In percent: mre
        (mean relative error), mdsa (median symmetric accuracy) and sspb (symmetric signed bias).

    Examples
    --------
    >>> scores = ch.score([1, 2, 3], [2, 4, 6])
    >>> scores["mae"], round(scores["mdsa"])
    (2.0, 100)
    """
    measured, predicted = np.asarray(measured, float), np.asarray(predicted, float)
    if measured.shape != predicted.shape or measured.ndim != 1 or not measured.size:
        raise ChlaError("Scoring needs two columns of the same length, with at least one row.")
    errors = predicted - measured
    logs = log_errors(measured, predicted)
    mse = np.mean(errors**2)
    bias = np.median(logs)
    with np.errstate(divide="ignore", invalid="ignore"):
        arv = mse / measured.var() if measured.var() else np.nan
        scores = {
            "r2": 1 - arv,
            "mse": mse,
            "mae": np.mean(abs(errors)),
            "rmse": np.sqrt(mse),
            "mre": 100 * np.mean(abs(errors / measured)),
            "arv": arv,
            "mdsa": 100 * (10 ** np.median(abs(logs)) - 1),
            "sspb": 100 * np.sign(bias) * (10 ** abs(bias) - 1),
            "log_rmse": np.sqrt(np.mean(logs**2)),
        }
    return {name: float(value) for name, value in scores.items()}
