"""Does the model work on dates and places that it has not seen, and would more samples help?"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict
from sklearn.utils.validation import has_fit_parameter

from ..core.errors import ChlaError, counted, listed
from ..core.runtime import in_threads, progress
from ..models.ensemble import ChlaRegressor
from ..models.regressor import Card, Rows, card_for, estimates_of, global_model
from ..models.splits import (
    FEWEST_GROUPS,
    Groups,
    as_dates,
    as_splits,
    enough_groups,
    folds,
    group_codes,
)
from ..spectra.parameters import default_threshold
from .baselines import CLIMATOLOGY, CONSTANT, GLOBAL, simple_estimates
from .metrics import SMALLEST_ESTIMATE, log_errors, score

MODEL, COMBINED = "Model", "Model with climatology"
BEATS, TIES, LOSES = "beats", "ties with", "loses to"
_NOT_ESTIMATES = ["station", "date", "group", "measured", "low", "high"]
FEWEST_ROWS = 10
GROUPS_FOR_A_VERDICT = 5


@dataclass
class Validation:
    """What `validate` found.

    Attributes
    ----------
    scores : pandas.DataFrame
        For "Model" and each rival: the metrics of `score`, a 95% interval of log_rmse from a
        bootstrap over the groups, and the model's outcome against it.
    verdict : str
        The finding, and how many measured blooms were caught.
    useful : bool
        Over five or more groups, the model beats a constant and any climatology, and does not
        lose to the global model.
    estimates : pandas.DataFrame
        Each row's group, measured value and held-out estimates, with any low and high.
    held_out : numpy.ndarray of bool
        Folds × rows.
    models : list
        The fitted model of each fold.
    with_climatology : list of float or None
        The intercept and the weights that combine the logs of the model and the climatology.
    credit : str
        Names the global model's data, if that model took part.
    """

    estimates: pd.DataFrame = field(repr=False)
    codes: np.ndarray = field(repr=False)
    held_out: np.ndarray = field(repr=False)
    models: list[BaseEstimator] = field(repr=False)
    told: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)  # to `fit`, by keyword
    verdict: str = ""
    useful: bool = False
    with_climatology: list[float] | None = None
    credit: str = ""
    held_out_name: str = ""

    def against(self, X: Rows, rivals: Mapping[str, BaseEstimator]) -> Self:
        """A copy that also scores these scikit-learn regressors, by name, on the same folds."""

        def estimated(name: str) -> np.ndarray:
            y = self.estimates.measured.to_numpy()
            return cross_val_predict(rivals[name], X, y, cv=as_splits(self.held_out))

        names = list(rivals) if self.models else []
        found = zip(names, in_threads(estimated, names, "Rivals"), strict=True)
        return replace(self, estimates=self.estimates.assign(**dict(found)))

    def estimated(self, X: Rows, models: list[BaseEstimator] | None = None) -> pd.DataFrame:
        """Each row's estimate, with any low and high, by the model of the fold that held it out."""
        parts = [
            estimates_of(model, X[test], self.told.waters[test]).set_axis(np.flatnonzero(test))
            for model, test in zip(models or self.models, self.held_out, strict=True)
        ]
        return pd.concat(parts).sort_index()

    @cached_property
    def scores(self) -> pd.DataFrame:
        if not self.models:
            return pd.DataFrame()
        y = self.estimates.measured
        found = self.estimates.drop(columns=_NOT_ESTIMATES, errors="ignore")
        table = pd.DataFrame({name: score(y, found[name]) for name in found}).T
        if "low" in self.estimates:
            inside = y.between(self.estimates.low, self.estimates.high)
            table.loc[MODEL, "coverage"] = 100 * inside.mean()
        squares = found.apply(lambda values: log_errors(y, values) ** 2)
        draws = _bootstrap_means(squares, self.codes)
        table[["log_rmse from", "log_rmse to"]] = draws.quantile([0.025, 0.975]).T ** 0.5
        # The draws are paired. Student's t widens their spread, as few groups need.
        groups = self.codes.max() + 1
        spread = draws.sub(draws[MODEL], axis=0).std() * np.sqrt(groups / (groups - 1))
        margin = stdtrit(groups - 1, 0.975) * spread + 1e-6
        gain = squares.mean() - squares[MODEL].mean()
        table["outcome"] = np.select(
            [gain.index == MODEL, gain > margin, gain < -margin], ["", BEATS, LOSES], TIES
        )
        return table.rename_axis("estimate")


def _bootstrap_means(table: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
    """The columns' means in each of a thousand draws of whole groups."""
    totals, sizes = table.groupby(codes).sum().to_numpy(), np.bincount(codes)
    rng = np.random.default_rng(0)
    draws = (rng.integers(0, len(sizes), len(sizes)) for _ in range(1000))
    return pd.DataFrame(
        [totals[draw].sum(axis=0) / sizes[draw].sum() for draw in draws], columns=list(table)
    )


def validate(
    X: Rows,
    y: ArrayLike,
    groups: Groups | None = None,
    model: BaseEstimator | None = None,
    climatology: ArrayLike | None = None,
    held_out_name: str | None = None,
    seed: int = 0,
    threshold: float | None = None,
    bounds: ArrayLike = 0,
    waters: ArrayLike = "",
) -> Validation:
    """Five-fold validation with whole groups held out, against simple rivals.

    Parameters
    ----------
    X : pandas.DataFrame or array
        Corrected reflectance. The band formulas need a DataFrame's column names.
    y : array-like
        Measured values, above zero.
    groups : array-like, optional
        A label for each row, such as its date or year. Nearby dates are held out together. By
        default each row is its own group.
    model : scikit-learn regressor, optional
        By default a ChlaRegressor.
    climatology : array-like, optional
        One estimate a row, from `ch.climatology`.
    held_out_name : str, optional
        What the verdict calls the groups, such as "stations".
    seed : int
    threshold : float, optional
        From which a value is a bloom. The default is 10 for Chl-a in µg/L, and none otherwise.
    bounds, waters : array-like, optional
        As for `ChlaRegressor.fit`.

    Returns
    -------
    Validation
        With `scores`, `verdict`, `useful` and `estimates`.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> result = ch.validate(X, y, groups=dates, model=KNeighborsRegressor())
    >>> result.useful, list(result.scores.index)
    (True, ['Model', 'Constant', 'Best line', 'Published NDCI', 'Refitted NDCI'])
    """
    X = X if isinstance(X, pd.DataFrame) else np.asarray(X)
    y = np.asarray(y, float)
    if len(X) != len(y) or not (y > 0).all():
        raise ChlaError("Validation needs one measured value above zero for each row of X.")
    own_codes = group_codes(groups, len(y))
    codes, name = enough_groups(own_codes), held_out_name or _name_of(groups)
    estimates = pd.DataFrame({"group": codes if groups is None else list(groups), "measured": y})
    if len(y) < FEWEST_ROWS:
        verdict = f"Untested: {counted(len(y), 'matchup')}, and a test needs {FEWEST_ROWS}."
        return Validation(estimates, codes, np.empty((0, len(y)), bool), [], verdict=verdict)
    model = ChlaRegressor(random_state=seed) if model is None else model
    held_out = folds(codes, np.random.default_rng(seed))
    # Each fold is told what the final model is told, so that its intervals are of the same kind.
    told = pd.DataFrame(
        {"groups": own_codes, "bounds": np.asarray(bounds), "waters": np.asarray(waters)}
    )
    models = [fitted_on(~test, model, X, y, told) for test in progress(held_out, "Validation")]
    result = Validation(estimates, codes, held_out, models, told)
    card = card_for(X, getattr(model, "card", None))
    own = result.estimated(X).rename(columns={"estimate": MODEL})
    estimates = result.estimates = estimates.join([own, simple_estimates(X, y, held_out, card)])
    group_count = own_codes.max() + 1
    if climatology is not None:
        estimates[CLIMATOLOGY] = np.asarray(climatology, float)
        if group_count >= GROUPS_FOR_A_VERDICT:
            _add_blend(result)
    result.held_out_name = name if group_count >= FEWEST_GROUPS else "samples"
    result.useful, finding = _finding(result, name, group_count)
    result.verdict = finding + _blooms_caught(
        estimates, threshold or default_threshold(card.parameter, card.unit), card
    )
    result.credit = global_model().card_.credit if GLOBAL in estimates else ""
    return result


def _add_blend(result: Validation) -> None:
    """A weighted mean of the logs of the model and the climatology."""
    table, line = result.estimates, LinearRegression(positive=True)
    logs = np.log10(table[[MODEL, CLIMATOLOGY]].clip(SMALLEST_ESTIMATE))
    target = np.log10(table.measured)
    table[COMBINED] = 10 ** cross_val_predict(line, logs, target, cv=as_splits(result.held_out))
    line.fit(logs, target)
    result.with_climatology = [float(line.intercept_), *line.coef_.tolist()]


def _finding(result: Validation, name: str, groups: int) -> tuple[bool, str]:
    """Whether it is useful, and the words for that."""
    outcomes, typical = result.scores.outcome, result.scores.mdsa[MODEL]
    rivals = {CONSTANT: "a constant", CLIMATOLOGY: "the climatology"}
    beats = {words: outcomes[key] == BEATS for key, words in rivals.items() if key in outcomes}
    error = f"on held-out {result.held_out_name} the typical error is {typical:.0f}%"
    by_fold = result.estimates[MODEL].groupby(result.held_out.argmax(axis=0))
    if np.allclose(by_fold.min(), by_fold.max()):
        return False, f"Not useful: the model is a constant, and {error}."
    error += ", and by log RMSE"
    if unbeaten := [words for words in beats if not beats[words]]:
        doubt = f"the model is not clearly better than {listed(unbeaten, 'or')}"
        return False, f"Not shown to be useful: {error} {doubt}."
    if outcomes.get(GLOBAL) == LOSES:
        return False, f"Not shown to be useful: {error} the global model does better."
    found = f"{error} the model beats {listed(list(beats))}."
    if groups < GROUPS_FOR_A_VERDICT:
        needs = f"which takes {GROUPS_FOR_A_VERDICT} well-separated ones, not {groups}"
        return False, f"Untested on new {name}, {needs}: {found}"
    return True, f"Useful: {found}"


def _blooms_caught(estimates: pd.DataFrame, threshold: float | None, card: Card) -> str:
    if threshold is None:
        return ""
    real, called = estimates.measured >= threshold, estimates[MODEL] >= threshold
    if not real.any():
        return f" No matchup reached {threshold:g} {card.unit}, so it is untested there."
    return (
        f" It caught {(real & called).sum():,} of the {counted(real.sum(), 'matchup')} at "
        f"{threshold:g} {card.unit} or more, with {counted((called & ~real).sum(), 'false alarm')}."
    )


def fitted_on(
    rows: np.ndarray, model: BaseEstimator, X: Rows, y: np.ndarray, told: pd.DataFrame
) -> BaseEstimator:
    more = {key: told[key].to_numpy()[rows] for key in told if has_fit_parameter(model, key)}
    return clone(model).fit(X[rows], y[rows], **more)


def _name_of(groups: Groups | None) -> str:
    if groups is None:
        return "samples"
    return "groups" if as_dates(groups) is None else "dates"


def learning_curve(validation: Validation, X: pd.DataFrame) -> pd.DataFrame:
    """Held-out error when the model sees only some of the training groups."""
    y, codes = validation.estimates.measured.to_numpy(), validation.codes
    rank = np.random.default_rng(0).permutation(codes.max() + 1)[codes]
    points = []
    for share in progress([0.2, 0.5], "Learning curve"):
        trains = [~test & (rank <= np.quantile(rank[~test], share)) for test in validation.held_out]
        if min(train.sum() for train in trains) >= 5:
            first, told = validation.models[0], validation.told
            models = [fitted_on(train, first, X, y, told) for train in trains]
            estimates = validation.estimated(X, models).estimate
            points.append({"training rows": np.sum(trains, axis=1).mean(), **score(y, estimates)})
    everything = {"training rows": (~validation.held_out).sum(axis=1).mean()}
    points.append(everything | score(y, validation.estimates[MODEL]))
    return pd.DataFrame(points).set_index("training rows")
