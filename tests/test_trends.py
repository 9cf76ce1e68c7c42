"""The means, trend test and trophic classes that notebook 09 defines in its cells."""

import itertools

import numpy as np
import pandas as pd
import pytest
from documented import OUTSIDE, TOO_FEW
from notebook_code import definitions
from scipy import stats
from trend_records import MANY_BASELINES, ONE_BASELINE, UNSTATED_BASELINES, record, share_reported

DATES = pd.date_range("2017-01-03", "2025-12-31", freq="10D")
YEARS = np.asarray((DATES - DATES[0]).days / 365.25)
UNEXPLAINED = "than before, but a change in satellite processing may be why"


@pytest.fixture(scope="module")
def cells():
    return definitions(9)


def area(dates, estimate, status="clear", scum=False):
    rows = pd.DataFrame({"date": pd.to_datetime(dates), "estimate": estimate, "status": status})
    rows["estimate"] = rows.estimate.where(rows.status == "clear")
    return rows.assign(zone="Bay", lower_bound=scum, low=rows.estimate / 2, high=rows.estimate * 2)


def seasonal_water():
    noise = np.random.default_rng(0).normal(0, 0.1, len(DATES))
    return np.exp(2 + np.cos(2 * np.pi * YEARS) + noise)


def trend(cells, rows, baseline=None):
    granules = rows[["date"]].assign(baseline=baseline).astype({"baseline": "string"})
    return cells.area_trends(rows, granules).loc["Bay"]


def test_an_annual_mean_weighs_seasons_equally_and_counts_scum(cells):
    seen = {"01-05": 2, "04-05": 4, "06-05": 10, "07-05": 10, "07-15": 30, "08-05": 30, "10-05": 6}
    seen["08-15"] = 30  # beside scum
    rows = area([f"2021-{day}" for day in seen], list(seen.values()), scum=np.arange(8) == 7)
    rows = pd.concat([rows, area(["2021-11-05"], 99.0, TOO_FEW)], ignore_index=True)
    assert cells.annual_means(rows).loc["Bay", 2021].to_dict() == {
        "estimate": (2 + 4 + 20 + 6) / 4,
        "low": 4,
        "high": 16,
        "months": 6,
        "clear_dates": 8,
        "scum_dates": 1,
        "seasons": 4,
    }


@pytest.mark.parametrize("months", [range(3, 12), [1, 4, 7, 10]])
def test_a_year_without_a_season_or_with_few_months_has_no_mean(cells, months):
    annual = cells.annual_means(area([f"2021-{month:02}-05" for month in months], 5.0))
    assert annual.estimate.isna().all() and list(annual.months) == [len(months)]
    assert cells.trophic_classes(annual, "Chl-a", "µg/L").empty


def test_december_joins_the_following_january(cells):
    means = cells.seasonal_means(area(["2020-11-30", "2020-12-01", "2021-02-28"], [1.0, 2, 4]))
    assert means.estimate["Bay"].to_dict() == {(2020, "Sep–Nov"): 1, (2021, "Dec–Feb"): 3}


def test_the_test_and_the_slope_agree_with_scipy(cells):
    logs = np.random.default_rng(0).normal(size=(8, 4)) + 0.3 * np.arange(8)[:, None]
    z, percent = cells.seasonal_kendall(logs)
    expected = stats.mstats.kendalltau_seasonal(logs)["global p-value (dep)"]
    assert 2 * stats.norm.sf(z) == pytest.approx(expected)
    assert np.log1p(percent / 100) == pytest.approx(stats.mstats.sen_seasonal_slopes(logs)[1])


def test_with_gaps_the_variance_is_that_of_every_order_of_the_years(cells):
    logs, _ = record(np.random.default_rng(0), 5, ONE_BASELINE, 0.5, percent=20)
    scores = [
        sum(np.nansum(np.sign(later - first)) for first, later in itertools.combinations(order, 2))
        for order in itertools.permutations(logs)
    ]
    assert cells.seasonal_kendall(logs)[0] == pytest.approx((scores[0] - 1) / np.std(scores))


@pytest.mark.parametrize(("years", "correlation"), [(6, 0.5), (9, 0), (9, 0.8)])
def test_trendless_records_raise_few_false_alarms(cells, years, correlation):
    assert share_reported(cells.trend_of, 1000, years, ONE_BASELINE, correlation) <= 0.05


@pytest.mark.parametrize("history", [ONE_BASELINE, UNSTATED_BASELINES, MANY_BASELINES])
def test_a_planted_trend_is_found_in_a_long_noisy_record(cells, history):
    assert share_reported(cells.trend_of, 100, 12, history, 0.5, percent=20) >= 0.9


@pytest.mark.parametrize("steps", [[4], [5.1], [3, 5]])
def test_steps_are_seldom_taken_for_trends(cells, steps):
    assert share_reported(cells.trend_of, 1000, 9, MANY_BASELINES, 0.5, steps=steps) <= 0.05


@pytest.mark.parametrize(("percent", "word"), [(15, "rising"), (-15, "falling")])
def test_a_trend_keeps_its_size_across_a_step_and_a_missing_year(cells, percent, word):
    step = np.where(DATES >= "2022-01-25", 2.0, 1) ** np.sign(percent)
    rows = area(DATES, seasonal_water() * (1 + percent / 100) ** YEARS * step)
    found = trend(cells, rows[rows.date.dt.year != 2019])
    assert found.finding.startswith(word)
    assert found.percent_a_year == pytest.approx(percent, abs=2)


@pytest.mark.parametrize(("factor", "word"), [(3, "higher"), (1 / 3, "lower")])
@pytest.mark.parametrize("baseline", [None, "99.99"])
def test_january_2022_is_allowed_for_without_baselines(cells, factor, word, baseline):
    rows = area(DATES, seasonal_water() * np.where(DATES >= "2022-01-25", factor, 1))
    found = trend(cells, rows, baseline)
    assert found.finding == f"{word} {UNEXPLAINED}" and "percent_a_year" not in found


def test_a_stated_baseline_explains_a_step_on_another_date(cells):
    later = DATES >= "2021-03-30"
    rows = area(DATES, seasonal_water() * np.where(later, 3, 1))
    assert trend(cells, rows, np.where(later, "02.14", "02.13")).finding == f"higher {UNEXPLAINED}"


@pytest.mark.parametrize(
    ("rows", "finding"),
    [
        (area(DATES, 5.0), "no clear trend"),
        (area(DATES[:1], 5.0), "record too short to tell (needs 6 years)"),
        (area(DATES[DATES.year > 2020], 5.0), "record too short to tell (needs 6 years)"),
        (area(DATES[::30], 5.0), "too few scenes to tell"),
        (area(DATES, 5.0, np.where(DATES.month == 7, "clear", TOO_FEW)), "too cloudy to tell"),
        (area(DATES, 5.0, OUTSIDE), "outside the scenes"),
        (area(DATES, np.nan), "too often under scum to tell"),
        (
            area(DATES, 5.0, scum=np.arange(len(DATES)) < 40),
            "no clear trend (40 dates with scum read too low)",
        ),
    ],
)
def test_a_record_says_what_it_lacks(cells, rows, finding):
    assert trend(cells, rows).finding == finding


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (1.5, "µg/L", ["oligotrophic", "ultra-oligotrophic", "mesotrophic"]),
        (8.0, "mg/m3", ["mesotrophic", "mesotrophic", "eutrophic"]),
        (0.026, "mg/L", ["hypertrophic", "eutrophic", "hypertrophic"]),
    ],
)
def test_the_trophic_class_at_the_mean_and_at_each_end(cells, value, unit, expected):
    classes = cells.trophic_classes(cells.annual_means(area(DATES[:36], value)), "Chl-a", unit)
    assert list(classes[["trophic_class", "at_low_end", "at_high_end"]].iloc[0]) == expected


@pytest.mark.parametrize(("parameter", "unit"), [("Phycocyanin", "µg/L"), ("Chl-a", "RFU")])
def test_only_a_concentration_of_chlorophyll_has_a_class(cells, parameter, unit):
    assert cells.trophic_classes(cells.annual_means(area(DATES, 5.0)), parameter, unit) is None
