"""What a network has to beat: band formulas, other models and the field record itself."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from ..core.parallel import in_threads
from ..field.headers import is_chlorophyll
from ..field.seasons import by_season
from ..models.card import Card, card_for
from .formulas import FORMULAS, BandFormula, missing_bands


def band_formulas(
    X: pd.DataFrame, card: Card | None = None
) -> tuple[dict[str, BaseEstimator], dict[str, str]]:
    """The band formulas that suit this table, as scikit-learn regressors.

    Parameters
    ----------
    X : pandas.DataFrame
        Corrected reflectance.
    card : Card, optional
        What is estimated. Published coefficients hold only for Chl-a.

    Returns
    -------
    models, left_out : dict
        By name: each formula, as published and to be refitted; the reason for each omission.
    """
    models, left_out = {}, {}
    card = card_for(X, card)
    for name, formula in FORMULAS.items():
        if missing := missing_bands(name, X, card.sensor):
            left_out[name] = f"it needs {', '.join(missing)}"
            continue
        if formula.published and is_chlorophyll(card.parameter):
            models[f"{name} (published)"] = BandFormula(name, refit=False)
        elif formula.published:
            left_out[f"{name} (published)"] = f"it estimates Chl-a, not {card.parameter}"
        models[f"{name} (refitted)"] = BandFormula(name)
    return models, left_out


def held_out_estimates(
    models: dict[str, BaseEstimator], X: pd.DataFrame, y: ArrayLike, held_out: np.ndarray
) -> dict[str, np.ndarray]:
    """For each model, splits × rows: its estimates of the held-out rows, and NaN elsewhere."""
    # Splits that are the same are fitted once.
    masks, mask_of_split = np.unique(held_out, axis=0, return_inverse=True)
    y = np.asarray(y)

    def estimate(task: tuple[str, np.ndarray]) -> np.ndarray:
        name, test = task
        return np.where(test, clone(models[name]).fit(X[~test], y[~test]).predict(X), np.nan)

    tasks = [(name, test) for name in models for test in masks]
    found = np.reshape(list(in_threads(estimate, tasks, "Baselines")), (len(models), *masks.shape))
    return dict(zip(models, found[:, mask_of_split.ravel()], strict=True))


def climatology(
    targets: pd.DataFrame, samples: pd.DataFrame, by_station: bool = True
) -> np.ndarray | None:
    """Each target's usual value for its station and season, from the samples of other years.

    Parameters
    ----------
    targets : pandas.DataFrame
        With station and date.
    samples : pandas.DataFrame
        With station, date and value, as from `read_samples`.
    by_station : bool
        False uses the season alone.

    Returns
    -------
    numpy.ndarray or None
        One value a target. None if the samples cover only one year.
    """
    years = samples.date.dt.year
    target_years = targets.date.dt.year.to_numpy()
    if years.nunique() < 2:
        return None
    usual = np.empty(len(targets))
    for year in np.unique(target_years):
        rows = target_years == year
        usual[rows] = _usual_log(targets[rows], samples[years != year], by_station)
    return 10**usual


def _usual_log(targets: pd.DataFrame, samples: pd.DataFrame, by_station: bool) -> np.ndarray:
    """Overall mean, plus season, plus station, plus the station's own season."""
    logs = np.log10(samples.value)
    seen = by_season(samples[["station", "date"]].assign(rest=logs - logs.mean()))
    wanted = pd.DataFrame({"station": targets.station, "month": targets.date.dt.month})
    usual = np.full(len(targets), logs.mean())
    effects = [["month"], ["station"], ["station", "month"]] if by_station else [["month"]]
    for keys in effects:
        groups = seen.groupby(keys).rest
        effect = (groups.sum() / (groups.size() + 3)).rename("effect")  # few samples say little
        usual += wanted.join(effect, on=keys).effect.fillna(0).to_numpy()
        seen["rest"] -= seen.join(effect, on=keys).effect
    return usual


def with_climatology(series: pd.DataFrame, samples: pd.DataFrame, card: Card) -> pd.DataFrame:
    """Add each station's estimate combined with its usual value for the season.

    Parameters
    ----------
    series : pandas.DataFrame
        From `zone_series`.
    samples : pandas.DataFrame
        The field record, such as `study.samples(whole_record=True)`.
    card : Card
        That of the study's model, which holds the weights that its validation found.

    Returns
    -------
    pandas.DataFrame
        A copy with `with_climatology`. It is empty for areas, and if the card has no weights.
    """
    combined = pd.Series(np.nan, series.index)
    rows = series[(series.kind == "station") & (series.estimate > 0)]
    if card.with_climatology and len(rows):
        usual = climatology(rows.rename(columns={"zone": "station"}), samples)
        intercept, of_model, of_usual = card.with_climatology
        if usual is not None:
            combined[rows.index] = 10**intercept * rows.estimate**of_model * usual**of_usual
    return series.assign(with_climatology=combined)
