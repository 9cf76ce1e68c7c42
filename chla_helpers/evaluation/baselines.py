"""What a network has to beat: published formulas, a line and the field record itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyval
from scipy.optimize import least_squares

from ..field.records import by_season
from ..models.ensemble import best_line, global_network
from ..models.regressor import Card, Rows
from ..spectra.bands import MSI, Bands
from ..spectra.optics import qaa_chlorophyll
from ..spectra.parameters import from_micrograms, has_word
from .metrics import log_errors

_DARKEST = 1e-4  # one DN. Ratios have no meaning below it, and glint correction can go there.
CONSTANT, CLIMATOLOGY, GLOBAL = "Constant", "Climatology", "Global model"


class Formula(NamedTuple):
    """A polynomial in an index of Rrs, which gives the value or its log10."""

    bands: list[str]
    make_index: Callable[..., np.ndarray]
    coefficients: Sequence[float] = (0, 1)
    in_logs: bool = False

    def index_of(self, reflectance: Bands) -> np.ndarray:
        return self.make_index(
            *(np.clip(reflectance[band], _DARKEST, 0.5) / np.pi for band in self.bands)
        )

    def value(self, index: np.ndarray, coefficients: Sequence[float]) -> np.ndarray:
        result = polyval(index, coefficients)
        return 10**result if self.in_logs else result

    def refitted(self, index: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
        """On the other rows, by the score that it is judged on. It levels off beyond them."""
        known, middle = index[~test], np.median(y[~test])
        start = np.pad(
            [np.log10(middle) if self.in_logs else middle], (0, len(self.coefficients) - 1)
        )
        fit = least_squares(lambda terms: log_errors(y[~test], self.value(known, terms)), start)
        return self.value(index[test].clip(known.min(), known.max()), fit.x)


def _dogliotti(red: np.ndarray, infrared: np.ndarray) -> np.ndarray:
    """FNU from one band at a time: red, and in turbid water the near infrared (2015)."""
    red, infrared = np.minimum(np.pi * red, 0.07), np.minimum(np.pi * infrared, 0.2)
    weight = np.clip((red - 0.05) / 0.02, 0, 1)
    low, high = 228.1 * red / (1 - red / 0.1641), 3078.9 * infrared / (1 - infrared / 0.2112)
    return (1 - weight) * low + weight * high


OF_CHLOROPHYLL = {
    "OC3": Formula(
        ["B1", "B2", "B3"],
        lambda b1, b2, b3: np.log10(np.maximum(b1, b2) / b3),
        [0.3308, -2.6684, 1.5990, 0.5525, -1.4876],
        in_logs=True,
    ),
    "NDCI": Formula(["B4", "B5"], lambda b4, b5: (b5 - b4) / (b5 + b4), [14.039, 86.115, 194.325]),
    "Three-band": Formula(
        ["B4", "B5", "B6"], lambda b4, b5, b6: (1 / b4 - 1 / b5) * b6, [23.174, 232.329]
    ),
    "Adapted QAA": Formula(
        ["B1", "B3", "B4", "B5"],
        lambda *rrs: qaa_chlorophyll(dict(zip((443, 560, 665, 705), rrs, strict=True))),
    ),
}
OF_TURBIDITY = {"Dogliotti": Formula(["B4", "B8"], _dogliotti)}


def published_estimates(
    reflectance: Bands, formulas: Mapping[str, Formula] = OF_CHLOROPHYLL
) -> dict[str, np.ndarray]:
    """By each formula that has its bands."""
    return {
        name: formula.value(formula.index_of(reflectance), formula.coefficients)
        for name, formula in formulas.items()
        if set(formula.bands) <= set(reflectance)
    }


def simple_estimates(X: Rows, y: np.ndarray, held_out: np.ndarray, card: Card) -> pd.DataFrame:
    """Of what needs no samples, and of a constant, a line and the formulas without each fold."""
    table, logs = pd.DataFrame(X).rename(columns=str).reset_index(drop=True), np.log10(y)
    found = pd.DataFrame(index=table.index)
    for test in held_out:
        found.loc[test, CONSTANT] = 10 ** logs[~test].mean()
        line = best_line(table[~test], logs[~test], card.sensor)
        found.loc[test, "Best line"] = 10 ** line.logs(table[test])
    if unaided := global_network(card, table):
        found[GLOBAL] = 10 ** unaided.logs(table)
    formulas, factor = OF_CHLOROPHYLL, from_micrograms(card.parameter, card.unit)
    if has_word(card.parameter, "turb.*") and has_word(card.unit, "ntu|fnu|ftu"):
        formulas, factor = OF_TURBIDITY, 1
    if factor and card.sensor == MSI.name:
        for name, values in published_estimates(table, formulas).items():
            found[f"Published {name}"] = factor * values
            index = np.asarray(formulas[name].index_of(table))
            for test in held_out:
                found.loc[test, f"Refitted {name}"] = formulas[name].refitted(index, y, test)
    return found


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
