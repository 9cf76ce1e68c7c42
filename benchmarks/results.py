"""The tables of docs/results.md: PYTHONPATH=tests python benchmarks/results.py [NAME ...]"""

import sys
import warnings

import numpy as np
import pandas as pd
from measure import markdown
from notebook_code import definitions
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
)

import chla_helpers as ch
from chla_helpers.evaluation.metrics import LABELS
from chla_helpers.evaluation.validation import Validation
from chla_helpers.spectra.features import feature_matrix, water_features
from chla_helpers.zhuhai.screening import correlation_method

SHOWN = ["mdsa", "sspb", "log_rmse", "log_rmse from", "log_rmse to", "r2", "coverage"]


def comparison() -> None:
    study = ch.load_study("hong-kong-table")
    X, y, groups = study.training_data()
    for protocol in ("one split", "held-out groups"):
        result = ch.compare(X, y, protocol=protocol, groups=groups, cache=study.cache)
        table = result.table()[
            [
                "train r2",
                "train rmse",
                "test r2",
                "test mse",
                "test mae",
                "test rmse",
                "evaluations",
                "seconds",
            ]
        ]
        print(
            f"hong-kong-table, {protocol}",
            markdown(table),
            ch.significance(result.runs).sentence,
            sep="\n",
        )


def _with_peers(X: pd.DataFrame, result: Validation) -> pd.DataFrame:
    """Stock learners on the log target, and the paper's recipe, on the model's own folds."""
    cells = definitions(6)
    logged = cells.stock_learners()
    logged["Gradient boosting"] = cells.on_logs(HistGradientBoostingRegressor(learning_rate=0.05))
    tables = {
        "raw bands": X,
        "our features": pd.DataFrame(feature_matrix(water_features(list(X)), X)),
    }
    recipe = {"The paper's recipe (BPRegressor)": ch.BPRegressor(random_state=0)}
    result = result.against(X, recipe)
    for inputs, table in tables.items():
        result = result.against(table, {f"{name}, {inputs}": each for name, each in logged.items()})
    return result.scores


def validation() -> None:
    for name in ("gloria", "hong-kong-table", "taiwan", "parana", "harsha"):
        study = ch.load_study(name)
        X, result = study.training_data()[0], study.training.validation
        table = _with_peers(X, result)[SHOWN].astype(float).rename(columns=LABELS)
        print(f"{name}, {len(X)} matchups", markdown(table), result.verdict, sep="\n")


def hyperspectral() -> None:
    for name in ("gloria", "harsha"):
        study = ch.load_study(name)
        X, y, groups = study.training_data()
        groups = groups if study.settings.training.hold_out == "station" else None
        aside = ch.held_out_share(len(y), 0, groups, 0.2)
        screening = ch.screen(X[~aside], y[~aside])
        method = correlation_method(ch.normality(X[~aside]))
        sweep = ch.sweep_sizes(
            X[~aside], y[~aside], groups=None if groups is None else groups[~aside], method=method
        )
        hidden = ch.choose_size(sweep)
        model = ch.sigmoid_network(screening.chosen, hidden).fit(X[~aside], y[~aside])
        scores = ch.score(y[aside], model.predict(X[aside]))
        band = X[~aside].corrwith(y[~aside]).abs().idxmax()
        slope, intercept = np.polyfit(X[band][~aside], y[~aside], 1)
        line = ch.score(y[aside], slope * X[band][aside] + intercept)
        print(f"{name}: {(~aside).sum()} rows to build with, {aside.sum()} set aside.")
        print(screening.sentence, screening.chosen)
        print(f"{hidden} units; median test R² {sweep.r2[sweep.hidden == hidden].median():.2f}")
        print("Network:", pd.Series(scores).round(2).to_dict())
        print(f"Line on {band}: RMSE {line['rmse']:.3g}, MRE {line['mre']:.3g}%\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    known = {work.__name__: work for work in (comparison, validation, hyperspectral)}
    for chosen in sys.argv[1:] or known:
        known[chosen]()
