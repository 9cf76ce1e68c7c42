"""The Zhuhai-1 paper's network: screening its inputs, choosing its size and reading its weights."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ..core.errors import check_limit
from ..core.runtime import progress
from ..models import network
from ..models.backprop import ScaledRows, train_each
from ..models.bp import BPRegressor
from ..models.regressor import Card
from ..models.splits import Groups, held_out_share
from ..spectra.features import FORMS, feature_matrix, inputs_of

# Whether swapping a form's two bands only changes its sign, and so not its |r|.
PAIR_FORMS = {
    "ratio": False, "over_log": False, "ratio_of_logs": False, "times_log": False,
    "difference": True, "nd": True, "log_ratio": True,
}  # fmt: skip

STEPS, LEARNING_RATE = 300, 0.02
PAPER_FEATURES = [
    "ratio(B8,B13)",
    "ratio(B7,B13)",
    "ratio(B8,B15)",
    "ratio(B7,B15)",
    "ratio(B8,B16)",
]


class Screening(NamedTuple):
    """What `screen` found.

    Attributes
    ----------
    correlations : pandas.Series
        Each feature's r, strongest first.
    chosen : list of str
        The features to use.
    by_chance : numpy.ndarray
        The best |r| each time the targets were shuffled.
    sentence : str
        The finding in words.
    """

    correlations: pd.Series
    chosen: list[str]
    by_chance: np.ndarray
    sentence: str


def normality(X: pd.DataFrame) -> pd.DataFrame:
    """Each band's n, mean, SD, skewness and kurtosis, with the Shapiro-Wilk test's W and p."""
    tests = pd.DataFrame({band: stats.shapiro(X[band].iloc[:5000]) for band in X}, ["W", "p"]).T
    moments = {
        "n": len(X),
        "mean": X.mean(),
        "SD": X.std(),
        "skewness": X.skew(),
        "kurtosis": X.kurt(),
    }
    return pd.DataFrame(moments).join(tests).rename_axis("band")


def correlation_method(table: pd.DataFrame) -> str:
    """Give "pearson" if every band of a `normality` table is near normal, or else "spearman".

    By the paper's rule, a band is near normal if p > 0.05, or |skewness| < 3 and |kurtosis| < 10.
    """
    near_normal = (table.p > 0.05) | ((table.skewness.abs() < 3) & (table["kurtosis"].abs() < 10))
    return "pearson" if near_normal.all() else "spearman"


def _unit_rows(values: np.ndarray, method: str) -> np.ndarray:
    """Rows whose dot products are correlations."""
    values = stats.rankdata(values, axis=-1) if method == "spearman" else values
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-12)


def _candidates(X: pd.DataFrame) -> Iterator[tuple[list[str], np.ndarray]]:
    names, bands = list(X), X.to_numpy(float).T
    yield names, bands
    yield [f"log({name})" for name in names], FORMS["log"](bands)
    for form, mirrored in PAIR_FORMS.items():
        for first, name in enumerate(names):
            if others := [n for n in range(first * mirrored, len(names)) if n != first]:
                labels = [f"{form}({name},{names[n]})" for n in others]
                yield labels, FORMS[form](bands[first], bands[others])


def screen(
    X: pd.DataFrame,
    y: ArrayLike,
    method: str | None = None,
    keep: int = 5,
    threshold: float = 0.7,
    shuffles: int = 200,
    seed: int = 0,
) -> Screening:
    """Rank every band and two-band combination by its correlation with the measured values.

    Parameters
    ----------
    X : pandas.DataFrame
        Reflectance, one column a band.
    y : array-like
    method : {"pearson", "spearman"}, optional
        By default `correlation_method` decides.
    keep : int
        The most features to choose. No two use the same set of bands.
    threshold : float
        The |r| to exceed. If no feature does, the strongest are chosen anyway.
    shuffles : int
        How often to shuffle `y`, to see what chance alone gives.
    seed : int

    Returns
    -------
    Screening
        With `correlations`, `chosen`, `by_chance` and `sentence`.

    Examples
    --------
    >>> ch.screen(X, y, keep=1).chosen
    ['ratio(B5,B4)']
    """
    method = method or correlation_method(normality(X))
    rng = np.random.default_rng(seed)
    target = _unit_rows(np.asarray(y, float), method)
    targets = np.column_stack([target, *(rng.permutation(target) for _ in range(shuffles))])
    found: dict[str, float] = {}
    by_chance = np.zeros(shuffles)
    for names, values in _candidates(X):
        r = _unit_rows(values, method) @ targets
        found.update(zip(names, r[:, 0], strict=True))
        by_chance = np.maximum(by_chance, abs(r[:, 1:]).max(axis=0))
    ranked = pd.Series(found, name="r").sort_values(key=abs, ascending=False, kind="stable")
    above = ranked[ranked.abs() > threshold]
    outcome = (
        f"{len(above):,} exceed |r| = {threshold}"
        if len(above)
        else f"none reaches |r| = {threshold}, so the strongest are used instead"
    )
    sentence = (
        f"Of {len(ranked):,} candidates, {outcome}. The best is {ranked.index[0]} "
        f"({method.title()} r = {ranked.iloc[0]:.2f})"
    )
    if shuffles:
        luck = np.quantile(by_chance, 0.95)
        sentence += f"; with shuffled targets the best |r| passes {luck:.2f} one time in 20"
    chosen = _distinct((above if len(above) else ranked).index, keep)
    return Screening(ranked.rename_axis("feature"), chosen, by_chance, sentence + ".")


def _distinct(ranked: Iterable[str], keep: int) -> list[str]:
    """A ratio, its inverse and its log say the same, so each set of bands is used once."""
    chosen: dict[frozenset[str], str] = {}
    for name in ranked:
        chosen.setdefault(frozenset(inputs_of([name])), name)
        if len(chosen) == keep:
            break
    return list(chosen.values())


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
