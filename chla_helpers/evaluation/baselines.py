"""What a network has to beat: published formulas, a line and the field record itself."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyval

from ..field.records import by_season
from ..models.ensemble import best_line, global_network
from ..models.regressor import Card, Rows
from ..spectra.bands import MSI, Bands
from ..spectra.optics import qaa_chlorophyll
from ..spectra.parameters import conversion, is_chlorophyll

_DARKEST = 1e-4  # one DN. Ratios have no meaning below it, and glint correction can go there.
_OC3, _NDCI = [0.3308, -2.6684, 1.5990, 0.5525, -1.4876], [14.039, 86.115, 194.325]

# Each formula's bands of Sentinel-2, and µg/L from the Rrs in them.
FORMULAS: dict[str, tuple[list[str], Callable[..., np.ndarray]]] = {
    "OC3": (
        ["B1", "B2", "B3"],
        lambda b1, b2, b3: 10 ** polyval(np.log10(np.maximum(b1, b2) / b3), _OC3),
    ),
    "NDCI": (["B4", "B5"], lambda b4, b5: polyval((b5 - b4) / (b5 + b4), _NDCI)),
    "Three-band": (
        ["B4", "B5", "B6"],
        lambda b4, b5, b6: 232.329 * (1 / b4 - 1 / b5) * b6 + 23.174,
    ),
    "Adapted QAA": (
        ["B1", "B3", "B4", "B5"],
        lambda *rrs: qaa_chlorophyll(dict(zip((443, 560, 665, 705), rrs, strict=True))),
    ),
}

CONSTANT, CLIMATOLOGY, GLOBAL = "Constant", "Climatology", "Global model"


def published_estimates(reflectance: Bands) -> dict[str, np.ndarray]:
    """By each formula that has its bands."""
    return {
        name: formula(*(np.clip(reflectance[band], _DARKEST, 0.5) / np.pi for band in bands))
        for name, (bands, formula) in FORMULAS.items()
        if set(bands) <= set(reflectance)
    }


def simple_estimates(X: Rows, y: np.ndarray, held_out: np.ndarray, card: Card) -> pd.DataFrame:
    """Of a constant and a line fitted without each fold, and of what needs no samples."""
    table, logs = pd.DataFrame(X).rename(columns=str).reset_index(drop=True), np.log10(y)
    found = pd.DataFrame(index=table.index)
    for test in held_out:
        found.loc[test, CONSTANT] = 10 ** logs[~test].mean()
        line = best_line(table[~test], logs[~test], card.sensor)
        found.loc[test, "Best line"] = 10 ** line.logs(table[test])
    if unaided := global_network(card, table):
        found[GLOBAL] = 10 ** unaided.logs(table)
    factor = conversion("µg/L", card.unit)
    if factor and is_chlorophyll(card.parameter) and card.sensor == MSI.name:
        for name, values in published_estimates(table).items():
            found[f"Published {name}"] = factor * values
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
