"""Many optimisers × many runs on paired splits, and which differences are more than luck."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ..core.errors import ChlaError, check_limit, listed
from ..core.runtime import progress
from ..core.storage import Cache, digest
from ..models.backprop import ScaledRows, train_each
from ..models.bp import check_budget, search
from ..models.regressor import Rows
from ..models.splits import Groups, held_out_share
from ..optimizers.rivals import ALGORITHMS, PLAIN, make_optimizer
from .metrics import score

ONE_SPLIT, FRESH_SPLITS, HELD_OUT_GROUPS = "one split", "fresh splits", "held-out groups"
PROTOCOLS = [ONE_SPLIT, FRESH_SPLITS, HELD_OUT_GROUPS]
PAPER_METRICS = ["r2", "mse", "mae", "rmse"]
_WORTH_PROCESSES = 200_000  # evaluations. Fewer are done before workers would have started.


@dataclass
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    runs : pandas.DataFrame
        One row for each algorithm and run: train and test scores, evaluations and seconds.
    histories : dict of numpy.ndarray
        For each algorithm, runs × epochs: the search's best MSE, of the scaled target.
    estimates : dict of numpy.ndarray
        For each algorithm, runs × rows: the trained network's estimates.
    held_out : numpy.ndarray of bool
        Runs × rows: True for the test rows.
    """

    runs: pd.DataFrame
    histories: dict[str, np.ndarray] = field(repr=False)
    estimates: dict[str, np.ndarray] = field(repr=False)
    held_out: np.ndarray = field(repr=False)

    description: str = ""  # of the budget and the protocol

    def table(self, algorithms: Sequence[str] | None = None) -> pd.DataFrame:
        """Means over the runs.

        Parameters
        ----------
        algorithms : sequence of str, optional
            The rows to give, in order. By default all.

        Returns
        -------
        pandas.DataFrame
        """
        means = self.runs.drop(columns="run").groupby("algorithm", sort=False).mean()
        return means.loc[list(algorithms or means.index)]


def make_splits(
    count: int, runs: int, protocol: str, groups: Groups | None, seed: int
) -> np.ndarray:
    if protocol not in PROTOCOLS:
        raise ChlaError(f"The protocol is one of {PROTOCOLS}, not {protocol!r}.")
    if protocol == HELD_OUT_GROUPS and groups is None:
        raise ChlaError("Holding out groups needs groups, such as each row's date.")
    groups = groups if protocol == HELD_OUT_GROUPS else None
    seeds = [seed if protocol == ONE_SPLIT else seed + run for run in range(runs)]
    return np.array([held_out_share(count, each, groups) for each in seeds])


def compare(
    X: Rows,
    y: ArrayLike,
    algorithms: Sequence[str] = ALGORITHMS,
    runs: int = 10,
    protocol: str = "one split",
    groups: Groups | None = None,
    hidden: int = 25,
    epochs: int = 500,
    pop_size: int = 50,
    steps: int = 1000,
    seed: int = 0,
    cache: Cache | None = None,
    n_jobs: int | None = None,
) -> Comparison:
    """The paper's recipe from each optimiser's starting weights, with a 7:3 split.

    Searches run through joblib, so `joblib.parallel_config("dask")` sends them to a cluster.

    Parameters
    ----------
    X, y : array-like
        Inputs and measured values. Each run scales them by its training rows.
    algorithms : sequence of str
        Names as for `search`. "Plain" is BP with no search.
    runs : int
        For each algorithm. Within a run, all share the seed and the split.
    protocol : {"one split", "fresh splits", "held-out groups"}
        The same test rows in every run, new ones in each, or new whole `groups` in each.
    groups : array-like, optional
        A label for each row, such as its date.
    hidden, epochs, pop_size, seed : int
        As for `search`.
    steps : int
        Of backpropagation, after the search.
    cache : Cache, optional
        Keeps finished work, so that a comparison can resume.
    n_jobs : int, optional
        Processes. By default all cores, unless the work is small.

    Returns
    -------
    Comparison
        With `runs`, `table()`, `histories`, `estimates` and `held_out`.

    Examples
    --------
    >>> result = ch.compare(X, y, ["SAEO", "Plain"], runs=2, hidden=3, epochs=5, steps=20)
    >>> list(result.table().index), result.histories["SAEO"].shape
    (['SAEO', 'Plain'], (2, 5))
    """
    X, y = np.asarray(X, float), np.asarray(y, float)
    cache = cache or Cache()
    algorithms = list(dict.fromkeys(algorithms))
    check_limit("networks in one comparison or sweep", len(algorithms) * runs, "The comparison")
    check_budget(X.shape[1], hidden, epochs, pop_size)
    for name in set(algorithms) - {PLAIN}:
        make_optimizer(name, epochs, pop_size)  # a misspelt name should not wait its turn
    held_out = make_splits(len(y), runs, protocol, groups, seed)
    scaled = [ScaledRows(X, y, test) for test in held_out]
    budget = hidden, epochs, pop_size
    tasks = list(itertools.product(algorithms, range(runs)))
    keys = [digest(name, X, y, held_out[run], budget, seed + run) for name, run in tasks]
    jobs = [
        joblib.delayed(search)(*scaled[run].training_rows(), name, *budget, seed + run)
        for name, run in tasks
    ]
    if n_jobs is None:
        n_jobs = -1 if len(jobs) * epochs * pop_size > _WORTH_PROCESSES else 1
    found = _searches(dict(zip(keys, jobs, strict=True)), cache, n_jobs)

    def estimated() -> pd.DataFrame:
        """All the networks in one TensorFlow loop."""
        data = [scaled[run] for _, run in tasks]
        trained = zip(data, train_each(list(found.weights), data, steps), strict=True)
        return pd.DataFrame([rows.y_scaling.undo(rows.outputs(w)) for rows, w in trained])

    outputs = cache.table("networks", [keys, steps], estimated).to_numpy()
    rows = [
        {"algorithm": name, "run": run, **_scores(y, values, held_out[run])}
        for (name, run), values in zip(tasks, outputs, strict=True)
    ]
    table = pd.DataFrame(rows).join(found[["evaluations", "seconds"]])
    histories = {
        name: np.stack(each) for name, each in found.history.groupby(table.algorithm, sort=False)
    }
    estimates = {name: outputs[table.algorithm == name] for name in algorithms}
    description = f"{runs} runs of {epochs} epochs × {pop_size}, {protocol}"
    if runs < 10 or epochs * pop_size < 500 * 50:
        description += "; a smaller budget than the paper's"
    return Comparison(table, histories, estimates, held_out, description)


def _scores(y: np.ndarray, estimates: np.ndarray, test: np.ndarray) -> dict[str, float]:
    parts = {"train": score(y[~test], estimates[~test]), "test": score(y[test], estimates[test])}
    return {f"{part} {key}": parts[part][key] for part in parts for key in PAPER_METRICS}


def _searches(jobs: dict[str, tuple], cache: Cache, n_jobs: int) -> pd.DataFrame:
    """A row for each search, in order. Each is stored under its key as it ends."""
    stored = {key: cache.get("searches", key) for key in jobs}
    missing = [key for key in jobs if not stored[key]]
    results = joblib.Parallel(n_jobs, return_as="generator", batch_size=1)(map(jobs.get, missing))
    for key, result in zip(progress(missing, "Searches"), results, strict=True):
        text = json.dumps(vars(result), default=np.ndarray.tolist)
        stored[key] = cache.put("searches", key, text.encode())
    return pd.DataFrame(map(json.loads, filter(None, stored.values())))


class Significance(NamedTuple):
    """What `significance` found.

    Attributes
    ----------
    friedman_p : float
        For any difference at all. With two algorithms, it is Wilcoxon's p.
    pairs : pandas.DataFrame
        Each algorithm's mean rank and, against the reference, its median gap, p and Holm p.
    sentence : str
        The finding in words.
    """

    friedman_p: float
    pairs: pd.DataFrame
    sentence: str


def holm(p_values: pd.Series) -> pd.Series:
    ordered = p_values.sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)[p_values.index]


def significance(
    runs: pd.DataFrame, reference: str = "SAEO", metric: str = "test rmse", level: float = 0.05
) -> Significance:
    """A Friedman test on paired runs, then Wilcoxon tests against `reference`, Holm-corrected.

    Parameters
    ----------
    runs : pandas.DataFrame
        The `runs` of a `compare` result.
    reference : str
        The algorithm that the others are tested against.
    metric : str
        A column of `runs` in which lower is better.
    level : float
        The p below which a difference counts.

    Returns
    -------
    Significance
        With `sentence`, `pairs` and `friedman_p`.
    """
    errors = runs.pivot(index="run", columns="algorithm", values=metric)
    gaps = errors.drop(columns=reference).sub(errors[reference], axis=0)
    # The test is undefined when every run ties.
    raw = gaps.apply(lambda gap: stats.wilcoxon(gap).pvalue if gap.any() else 1.0)
    if errors.shape[1] > 2:
        overall = stats.friedmanchisquare(*errors.to_numpy().T).pvalue
    else:
        overall = min(raw, default=1.0)
    pairs = pd.DataFrame(
        {"mean rank": errors.rank(axis=1).mean(), "median gap": gaps.median(), "p": raw}
    ).assign(**{"Holm p": holm(raw)})
    pairs = pairs.sort_values("mean rank").rename_axis("algorithm")
    real = pairs[(pairs["Holm p"] < level) & (overall < level)]
    sides = {
        "better": real.index[real["median gap"] > 0],
        "worse": real.index[real["median gap"] < 0],
    }
    findings = [
        f"{reference} is {side} than {listed(names)}" for side, names in sides.items() if len(names)
    ]
    smallest_possible_p = 2.0 ** (1 - len(errors)) * len(raw)
    if findings:
        finding = f"{', and '.join(findings)}; no other difference from it is real"
    elif smallest_possible_p >= level:
        finding = (
            f"{len(errors)} runs are too few to show that any of them differs from {reference}"
        )
    else:
        finding = f"none differs from {reference} by more than chance"
    place = pairs.index.get_loc(reference) + 1
    sentence = (
        f"By mean rank in {metric.replace('rmse', 'RMSE')}, {pairs.index[0]} comes first"
        + ("" if place == 1 else f" and {reference} is number {place}")
        + f" of {len(pairs)} (Friedman p = {overall:.2g}); after Holm's correction, {finding}."
    )
    return Significance(float(overall), pairs, sentence)
