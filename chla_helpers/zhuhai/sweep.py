"""The Zhuhai-1 paper's network: choosing its size, and reading its weights."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.errors import check_limit
from ..core.parallel import progress
from ..models import network
from ..models.bp import BPRegressor
from ..models.card import Card
from ..models.scaling import ScaledRows, train_each
from ..models.splits import Groups, held_out_share
from ..spectra.features import feature_matrix
from .screening import screen

STEPS, LEARNING_RATE = 300, 0.02
PAPER_FEATURES = [
    "ratio(B8,B13)",
    "ratio(B7,B13)",
    "ratio(B8,B15)",
    "ratio(B7,B15)",
    "ratio(B8,B16)",
]


def sigmoid_network(
    features: Sequence[str] = PAPER_FEATURES,
    hidden: int = 12,
    seed: int = 0,
    card: Card | None = None,
) -> BPRegressor:
    """Plain BP with one sigmoid layer. The defaults are the paper's own model, for Zhuhai-1.

    Parameters
    ----------
    features : sequence of str
        Such as the `chosen` of `screen`.
    hidden, seed : int
        The number of hidden units, and the seed of the starting weights.
    card : Card, optional
        What the model estimates, and from which sensor. By default the training table's.

    Returns
    -------
    BPRegressor
        Not yet fitted.
    """
    return BPRegressor(
        optimizer=None,
        hidden=hidden,
        steps=STEPS,
        learning_rate=LEARNING_RATE,
        activation="sigmoid",
        features=list(features),
        random_state=seed,
        card=card,
    )


def sweep_sizes(
    X: pd.DataFrame,
    y: ArrayLike,
    features: Sequence[str] | None = None,
    sizes: Sequence[int] = range(1, 21),
    repeats: int = 100,
    groups: Groups | None = None,
    method: str | None = None,
    steps: int = STEPS,
    seed: int = 0,
) -> pd.DataFrame:
    """Test sigmoid networks of each size on repeated 7:3 splits.

    Parameters
    ----------
    X, y, method
        As for `screen`.
    features : sequence of str, optional
        By default each repeat screens its own training rows, so test rows choose nothing.
    sizes : sequence of int
        The numbers of hidden units to try.
    repeats, steps, seed : int
        The number of splits, the steps of backpropagation, and the seed.
    groups : array-like, optional
        A label for each row. Whole groups are then held out.

    Returns
    -------
    pandas.DataFrame
        For each size and split: hidden, and the test r2, arv and mse of the scaled target.
    """
    check_limit("networks in one comparison or sweep", len(sizes) * repeats, "The sweep")
    y = np.asarray(y, float)
    rng = np.random.default_rng(seed)
    held_out = np.array([held_out_share(len(y), seed + n, groups) for n in range(repeats)])
    splits = []
    for test in progress(held_out, "Screening"):
        names = features or screen(X[~test], y[~test], method, threshold=0, shuffles=0).chosen
        splits.append(ScaledRows(feature_matrix(list(names), X), y, test))
    # Networks of near sizes share a loop; the smaller ones are padded with idle units.
    batches = np.array_split(sizes, math.ceil(len(sizes) / 10))
    scores = [_test_scores(batch, splits, steps, rng) for batch in progress(batches, "Sweep")]
    return pd.concat(scores, ignore_index=True)


def _test_scores(
    sizes: np.ndarray, splits: list[ScaledRows], steps: int, rng: np.random.Generator
) -> pd.DataFrame:
    """One network for each size and each split."""
    hidden = np.repeat(sizes, len(splits))
    width = splits[0].inputs.shape[1]
    starts = [_widened(network.glorot(width, units, rng), width, max(sizes)) for units in hidden]
    rows = splits * len(sizes)
    trained = train_each(starts, rows, steps, LEARNING_RATE, "sigmoid")
    estimates = [each.outputs(w, "sigmoid") for each, w in zip(rows, trained, strict=True)]
    y = np.array([each.target for each in rows])
    test = ~np.array([each.training for each in rows])
    mse = np.mean((estimates - y) ** 2, axis=1, where=test)
    variance = np.var(y, axis=1, where=test)
    arv = mse / np.where(variance > 0, variance, np.nan)
    return pd.DataFrame({"hidden": hidden, "r2": 1 - arv, "arv": arv, "mse": mse})


def _widened(weights: np.ndarray, inputs: int, units: int) -> np.ndarray:
    """The same network, with units of zero weight added until it has `units`."""
    hidden, output = network.split(weights, inputs)
    spare = units - len(hidden)
    return np.append(np.pad(hidden, [(0, spare), (0, 0)]), np.insert(output, -1, np.zeros(spare)))


def choose_size(sweep: pd.DataFrame) -> int:
    """The smallest network whose mean test MSE is within one standard error of the best.

    Parameters
    ----------
    sweep : pandas.DataFrame
        From `sweep_sizes`.

    Returns
    -------
    int
        The number of hidden units.
    """
    errors = sweep.groupby("hidden").mse.agg(["mean", "sem"])
    best = errors.loc[errors["mean"].idxmin()]
    return int(errors.index[errors["mean"] <= best["mean"] + best["sem"]].min())


def garson(into_hidden: np.ndarray, into_output: np.ndarray) -> np.ndarray:
    """Each input's share of the weights (inputs × units). The output weights cancel."""
    paths = abs(into_hidden * into_output)
    shares = (paths / np.maximum(paths.sum(axis=0), 1e-300)).sum(axis=1)
    return shares / shares.sum()


def olden(into_hidden: np.ndarray, into_output: np.ndarray) -> np.ndarray:
    """The signed sum of each input's paths to the output."""
    return into_hidden @ into_output


def importance(model: BPRegressor) -> pd.DataFrame:
    """How much each input counts, judged by a network's weights.

    Parameters
    ----------
    model : BPRegressor
        Fitted.

    Returns
    -------
    pandas.DataFrame
        For each input, Garson's share (they sum to 1) and Olden's signed sum of paths.
    """
    names = model.predictor_.features
    hidden, output = network.split(model.predictor_.weights, len(names))
    weights = hidden[:, :-1].T, output[0, :-1]
    return pd.DataFrame(
        {"Garson": garson(*weights), "Olden": olden(*weights)}, pd.Index(names, name="input")
    )
