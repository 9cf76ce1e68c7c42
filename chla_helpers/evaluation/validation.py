"""Does the model work on dates and places that it has not seen?"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from ..core.errors import ChlaError
from ..core.parallel import progress
from ..core.words import listed
from ..models.card import card_for
from ..models.ensemble import ChlaRegressor
from ..models.global_model import global_model
from ..models.regressor import Rows
from ..models.splits import FEWEST_GROUPS, Groups, as_dates, folds, group_codes
from . import rivals as rival
from .metrics import log_errors, score
from .rivals import CLIMATOLOGY, CONSTANT, GLOBAL, Rival

MODEL, COMBINED = "Model", "Model with climatology"
BEATS, TIES, LOSES = "beats", "ties with", "loses to"
# How the verdict words each outcome, and the word that joins the rivals.
_WORDING = {
    BEATS: ("beats", "and"),
    TIES: ("is not clearly better than", "or"),
    LOSES: ("is worse than", "and"),
}
FEWEST_ROWS = 10
GROUPS_FOR_A_VERDICT = 5


@dataclass
class Validation:
    """What `validate` found.

    Attributes
    ----------
    scores : pandas.DataFrame
        The metrics of `score` for "Model" and each rival, and the outcome against each rival.
    verdict : str
        The finding in one sentence.
    useful : bool
        Over five or more groups, the model beats a constant and any climatology, and does not
        lose to the global model.
    estimates : pandas.DataFrame
        Each row's measured value and held-out estimates; for a ChlaRegressor, also low and high.
    held_out : numpy.ndarray of bool
        Folds × rows.
    models : list
        The fitted model of each fold.
    with_climatology : list of float or None
        The intercept and the weights that combine the logs of the model and the climatology.
    credit : str
        Names the global model's data, if that model took part.
    """

    scores: pd.DataFrame
    verdict: str
    useful: bool
    estimates: pd.DataFrame
    held_out: np.ndarray = field(repr=False)
    models: list[BaseEstimator] = field(repr=False)
    with_climatology: list[float] | None = None
    credit: str = ""


def validate(
    X: Rows,
    y: ArrayLike,
    groups: Groups | None = None,
    model: BaseEstimator | None = None,
    climatology: ArrayLike | None = None,
    held_out_name: str | None = None,
    seed: int = 0,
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

    Returns
    -------
    Validation
        With `scores`, `verdict`, `useful` and `estimates`.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> result = ch.validate(X, y, groups=dates, model=KNeighborsRegressor())
    >>> result.useful, list(result.scores.index)
    (True, ['Model', 'Constant', 'NDCI', 'Published NDCI'])
    """
    X = X if isinstance(X, pd.DataFrame) else np.asarray(X)
    y = np.asarray(y, float)
    if len(X) != len(y) or not (y > 0).all():
        raise ChlaError("Validation needs one measured value above zero for each row of X.")
    codes = group_codes(groups, len(y))
    name = held_out_name or _name_of(groups)
    estimates = pd.DataFrame({"measured": y})
    if len(y) < FEWEST_ROWS:
        verdict = (
            f"Untested: {len(y)} matchups are too few to hold any out; {FEWEST_ROWS} would do."
        )
        return Validation(
            pd.DataFrame(), verdict, False, estimates, np.empty((0, len(y)), bool), []
        )
    group_count = codes.max() + 1
    tested_on = name if group_count >= FEWEST_GROUPS else "samples"
    if group_count < FEWEST_GROUPS:
        codes = np.arange(len(y))

    model = ChlaRegressor(random_state=seed) if model is None else model
    held_out = folds(codes, np.random.default_rng(seed))
    models = [fitted_on(~test, model, X, y, codes) for test in progress(held_out, "Validation")]
    for fitted, test in zip(models, held_out, strict=True):
        estimates.loc[test, MODEL] = fitted.predict(X[test])
        if isinstance(fitted, ChlaRegressor):
            estimates.loc[test, ["low", "high"]] = np.transpose(fitted.predict_interval(X[test]))

    card = card_for(X, getattr(model, "card", None))
    formula = rival.best_refitted_formula(X, y, held_out, card)
    rivals = rival.constant(X, y, held_out)
    if climatology is not None:
        rivals[CLIMATOLOGY] = Rival("the climatology", np.asarray(climatology, float))
    rivals |= formula | rival.needing_no_samples(X, y, card)
    estimates = estimates.assign(**{key: each.estimates for key, each in rivals.items()})
    outcomes = {key: _outcome(estimates[MODEL], estimates[key], y, codes, seed) for key in rivals}

    useful = bool(
        group_count >= GROUPS_FOR_A_VERDICT
        and outcomes[CONSTANT] == outcomes.get(CLIMATOLOGY, BEATS) == BEATS
        and outcomes.get(GLOBAL) != LOSES
    )
    sentences = [
        f"{'Useful' if useful else 'Not shown to be useful'}: on held-out {tested_on} the typical "
        f"error is {score(y, estimates[MODEL])['mdsa']:.0f}%, and the model "
        f"{_findings(outcomes, rivals)}."
    ]
    if group_count < GROUPS_FOR_A_VERDICT:
        sentences.append(
            f"It holds for those {name} only: a test on new {name} needs {GROUPS_FOR_A_VERDICT} "
            f"well-separated ones, and the data has {group_count}."
        )
    weights = None
    if climatology is None:
        sentences.append("There is no station-and-season climatology to test it against.")
    elif group_count >= GROUPS_FOR_A_VERDICT:
        pair = [estimates[MODEL].to_numpy(), rivals[CLIMATOLOGY].estimates]
        estimates[COMBINED], weights = rival.blend(pair, y, held_out)
        if outcomes[CLIMATOLOGY] != BEATS:
            sentences.append(_gain_over_climatology(estimates, held_out, codes, seed))
    if not formula:
        sentences.append("No band formula suits these bands.")

    scores, verdict = _scores(estimates, outcomes), " ".join(sentences)
    credit = global_model().card_.credit if GLOBAL in rivals else ""
    return Validation(scores, verdict, useful, estimates, held_out, models, weights, credit)


def fitted_on(
    rows: np.ndarray, model: BaseEstimator, X: Rows, y: np.ndarray, codes: np.ndarray
) -> BaseEstimator:
    groups = {"groups": codes[rows]} if has_fit_parameter(model, "groups") else {}
    return clone(model).fit(X[rows], y[rows], **groups)


def _name_of(groups: Groups | None) -> str:
    if groups is None:
        return "samples"
    return "groups" if as_dates(groups) is None else "dates"


def _scores(estimates: pd.DataFrame, outcomes: dict[str, str]) -> pd.DataFrame:
    y = estimates.measured
    names = estimates.columns.drop(["measured", "low", "high"], errors="ignore")
    scores = pd.DataFrame({name: score(y, estimates[name]) for name in names}).T
    if "low" in estimates:
        scores.loc[MODEL, "coverage"] = 100 * y.between(estimates.low, estimates.high).mean()
    scores["outcome"] = [outcomes.get(name, "") for name in names]
    return scores.rename_axis("estimate")


def _gain_over_climatology(
    estimates: pd.DataFrame, held_out: np.ndarray, codes: np.ndarray, seed: int
) -> str:
    y, usual = estimates.measured.to_numpy(), estimates[CLIMATOLOGY].to_numpy()
    # Merely rescaling the climatology can improve it, and that owes nothing to the satellite.
    rescaled, _ = rival.blend([usual], y, held_out)
    outcomes = {_outcome(estimates[COMBINED], each, y, codes, seed) for each in (usual, rescaled)}
    if outcomes == {BEATS}:
        return "At the stations, the satellite does add to the climatology."
    return "At the stations, the satellite is not shown to add to the climatology."


def _outcome(own: ArrayLike, other: ArrayLike, y: np.ndarray, codes: np.ndarray, seed: int) -> str:
    """A paired bootstrap over groups. Student's t widens it, as few groups need."""
    gain = log_errors(y, other) ** 2 - log_errors(y, own) ** 2
    totals, sizes = np.bincount(codes, gain), np.bincount(codes)
    count = len(sizes)
    rng = np.random.default_rng(seed)
    draws = (rng.integers(0, count, count) for _ in range(1000))
    spread = np.std([totals[draw].sum() / sizes[draw].sum() for draw in draws])
    margin = stdtrit(count - 1, 0.975) * spread * np.sqrt(count / (count - 1)) + 1e-6
    if gain.mean() > margin:
        return BEATS
    return LOSES if gain.mean() < -margin else TIES


def _findings(outcomes: dict[str, str], rivals: dict[str, Rival]) -> str:
    findings = []
    for outcome, (phrase, conjunction) in _WORDING.items():
        if names := [rivals[name].words for name in rivals if outcomes[name] == outcome]:
            findings.append(f"{phrase} {listed(names, conjunction)}")
    return ", but ".join(findings)
