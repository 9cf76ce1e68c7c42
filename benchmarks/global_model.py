"""The global model's tables in docs/results.md: python benchmarks/global_model.py [NAME ...]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import markdown
from usa import usa_matchups

import chla_helpers as ch
from chla_helpers.evaluation.baselines import published_estimates
from chla_helpers.evaluation.metrics import LABELS
from chla_helpers.plots.style import log_x_axis, panels, styled

SHOWN = ["log_rmse", "mdsa", "sspb", "coverage"]
FIGURE = Path(__file__).parents[1] / "docs/figures/local-samples.png"


def data_of(name: str) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    return ch.load_study(name).training_data()


def _scores(y: pd.Series, estimates: np.ndarray, bounds: tuple = ()) -> dict[str, float]:
    inside = 100 * y.between(*bounds).mean() if bounds else np.nan
    return {"rows": len(y), **ch.score(y, estimates), "coverage": inside}


def _show(rows: dict[str, dict]) -> None:
    table = pd.DataFrame(rows).T[["rows", *SHOWN]].rename(columns=LABELS)
    print(markdown(table.rename_axis("estimate")))


def design_half() -> list[str]:
    return sorted(set(ch.load_study("taiwan").ledger().station))[::2]


def unaided() -> None:
    X, y, reservoirs = data_of("taiwan")
    design = reservoirs.isin(design_half())
    usa, facts = usa_matchups()
    waters = {
        "Taiwan, all": (X, y),
        "Taiwan, design half": (X[design], y[design]),
        "Taiwan, other half": (X[~design], y[~design]),
        "USA": (usa, facts.value),
        "Hong Kong": data_of("hong-kong-table")[:2],
        "Harsha": data_of("harsha")[:2],
    }
    model, rows = ch.global_model(), {}
    for name, (bands, values) in waters.items():
        rows[name] = _scores(values, model.predict(bands), model.predict_interval(bands))
    rows["USA: published NDCI"] = _scores(facts.value, published_estimates(usa)["NDCI"])
    rows["Taiwan, all: published NDCI"] = _scores(y, published_estimates(X)["NDCI"])
    _show(rows)


def adapted() -> None:
    X, y, reservoirs = data_of("taiwan")
    other = ~reservoirs.isin(design_half())
    rows = {}
    for prior in ("global", None):
        model = ch.ChlaRegressor(random_state=0, prior=prior)
        found = ch.validate(X, y, reservoirs, model).estimates
        for name, part in (("all", found), ("other half", found[other])):
            rows[f"Prior {prior}, {name}"] = _scores(
                part.measured, part.Model, (part.low, part.high)
            )
        model.fit(X[y <= 20], y[y <= 20], reservoirs[y <= 20])
        for name, blooms in (("all", y > 60), ("other half", other & (y > 60))):
            print(
                f"Prior {prior}, trained up to 20 µg/L, {name}: the {blooms.sum()} rows above 60 "
                f"(median {y[blooms].median():.0f}) get {np.median(model.predict(X[blooms])):.0f}"
            )
    _show(rows)


def _error_with(count: int, X: pd.DataFrame, y: pd.Series, groups: pd.Series, seed: int) -> list:
    """Train on `count` random rows, and score the rows of other groups."""
    rng, shuffled = np.random.default_rng(seed), groups.nunique() == 1
    test = ch.held_out_share(len(y), seed, None if shuffled else groups, share=0.2)
    rows = rng.permutation(np.flatnonzero(~test | shuffled))[:count]
    if shuffled:  # one date: every other row is a test row
        test = ~np.isin(np.arange(len(y)), rows)
    training = X.iloc[rows], y.iloc[rows], groups.iloc[rows]
    models = [ch.ChlaRegressor(random_state=seed).fit(*training) if count else ch.global_model()]
    if count >= 5:
        models.append(ch.ChlaRegressor(random_state=seed, prior=None).fit(*training))
    return [ch.score(y[test], model.predict(X[test]))["log_rmse"] for model in models]


def curve() -> None:
    counts = {
        "taiwan": [0, 1, 2, 5, 10, 20, 50, 150, 600],
        "hong-kong-table": [0, 1, 2, 5, 10, 20, 50, 150],
        "harsha": [0, 1, 2, 5, 10, 20],
    }
    errors = {}
    for name in counts:
        data = data_of(name)
        for count in counts[name]:
            means = np.mean([_error_with(count, *data, seed) for seed in range(20)], axis=0)
            for kind, mean in zip(["with the global model", "alone"], means, strict=False):
                errors.setdefault(f"{name}, {kind}", {})[count] = mean
    table = pd.DataFrame(errors).sort_index().rename_axis("local samples")
    print(markdown(table))
    with styled():
        figure, axes = panels(1, 3, 3.2, 2.8, sharey=True)
        for ax, name, title in zip(axes, counts, ["Taiwan", "Hong Kong", "Harsha"], strict=True):
            both, alone = table[f"{name}, with the global model"], table[f"{name}, alone"]
            ax.plot(both.drop(0).dropna(), marker="o", label="Global model, adapted")
            ax.plot(alone.dropna(), marker="o", label="Local samples alone")
            ax.axhline(both[0], color="grey", linestyle="--", label="Global model, no samples")
            ax.set(title=title, xlabel="Local samples")
            log_x_axis(ax)
        axes[0].set(ylabel="Held-out log₁₀ RMSE", ylim=(0, None))
        axes[0].legend(loc="lower left")
        figure.savefig(FIGURE, dpi=110)


def five_in_harsha() -> None:
    X, y, _ = data_of("harsha")
    errors = []
    for seed in range(500):
        five = y.index.isin(y.sample(5, random_state=seed).index)
        estimates = ch.ChlaRegressor().fit(X[five], y[five]).predict(X[~five])
        their_mean = np.full(len(estimates), 10 ** np.log10(y[five]).mean())
        errors.append([ch.score(y[~five], each)["log_rmse"] for each in (estimates, their_mean)])
    print(
        "Harsha, 500 draws of five: adapted {:.3f}, their mean {:.3f}".format(*np.mean(errors, 0))
    )


def after_calm_samples() -> None:
    """One reservoir's samples under 10 µg/L train a model, which then meets every real bloom."""
    X, y, reservoirs = data_of("taiwan")
    blooms = X[y >= 30]
    missed = (ch.global_model().predict(blooms) < 10).mean()
    print(f"Of {len(blooms)} rows of 30 µg/L or more, the global model reads {missed:.0%} under 10")
    for count in (10, 25):
        shares = []
        for _, calm in y[y < 10].groupby(reservoirs):
            for seed in range(3 * (len(calm) >= count)):
                rows = calm.sample(count, random_state=seed).index
                model = ch.ChlaRegressor(random_state=seed).fit(X.loc[rows], y[rows])
                shares.append((model.predict(blooms) < 10).mean())
        print(
            f"{count} rows, {len(shares)} fits: {np.mean(shares):.0%}, at worst {max(shares):.0%}"
        )


def next_year() -> None:
    """A water's first samples train a model, whose intervals then meet its later ones."""
    study = ch.load_study("taiwan")
    taiwan = study.matchups().rename(columns={"station": "water"})
    for name, (X, rows) in {
        "Taiwan": (study.training_data()[0], taiwan),
        "USA": usa_matchups(),
    }.items():
        for count in (10, 22, 32, 40):
            inside = []
            for _, own in rows.sort_values("date", kind="stable").groupby("water"):
                first, later = own[:count], own[count:]
                if len(later) >= 5:
                    model = ch.ChlaRegressor(random_state=0)
                    model.fit(X.loc[first.index], first.value, first.date)
                    inside += list(later.value.between(*model.predict_interval(X.loc[later.index])))
            print(f"{name}, after {count}: {np.mean(inside):.0%} of {len(inside)} are covered")


def own_levels() -> None:
    """Five dates of each of the USA's waters that has eight or more, tested on its other dates."""
    X, rows = usa_matchups()
    rows = rows[rows.groupby("water").date.transform("nunique") >= 8]
    X, errors = X.loc[rows.index], []
    for seed in range(5):
        visits = rows[["water", "date"]].drop_duplicates().sample(frac=1, random_state=seed)
        seen = rows.set_index(["water", "date"]).index.isin(
            list(visits.groupby("water").head(5).itertuples(index=False))
        )

        def fitted(which: np.ndarray, seed: int = seed) -> ch.ChlaRegressor:
            told = rows[which]
            model = ch.ChlaRegressor(random_state=seed)
            return model.fit(X[which], told.value, told.date, waters=told.water)

        together = fitted(seen)
        for water, test in rows[~seen].groupby("water"):
            models = {
                "no samples": ch.global_model(),
                "its own": fitted(seen & (rows.water == water)).for_water(water),
                "every water's": together.for_water(water),
            }
            found = {name: model.predict(X.loc[test.index]) for name, model in models.items()}
            errors.append(np.log10(pd.DataFrame(found, test.index).div(test.value, axis=0)))
    print(f"{rows.water.nunique()} waters, log RMSE:\n{(pd.concat(errors) ** 2).mean() ** 0.5}")


def no_signal() -> None:
    """Real spectra, with values that have nothing to do with them."""
    X, y, _ = data_of("hong-kong-table")
    X, y, seeds = X[:120], y[:120], 100
    called_useful = dict.fromkeys(["shuffled", "two dates", "campaigns"], 0)
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        dates = pd.date_range("2018-01-01", periods=12, freq="2MS").repeat(10)
        cases = {"shuffled": (X, rng.permutation(y), dates)}
        for name, years, days in (("two dates", 2, 1), ("campaigns", 6, 4)):
            year = np.arange(120) % years
            day = np.arange(120) // years % days
            dates = pd.to_datetime(
                [f"{2018 + a}-07-{1 + 4 * b:02}" for a, b in zip(year, day, strict=True)]
            )
            # Each campaign has a haze and a level of its own.
            hazy = (
                X.sample(frac=1, random_state=seed)
                * rng.lognormal(0, 0.2, (years, X.shape[1]))[year]
            )
            cases[name] = (
                hazy,
                rng.lognormal(1.5, 0.7, years)[year] * rng.lognormal(0, 0.2, 120),
                dates,
            )
        for name, case in cases.items():
            called_useful[name] += ch.validate(*case, seed=seed).useful
    print(f"Called useful, of {seeds} seeds: {called_useful}")


if __name__ == "__main__":
    works = (
        unaided,
        adapted,
        five_in_harsha,
        after_calm_samples,
        next_year,
        own_levels,
        curve,
        no_signal,
    )
    known = {work.__name__: work for work in works}
    for chosen in sys.argv[1:] or known:
        known[chosen]()
