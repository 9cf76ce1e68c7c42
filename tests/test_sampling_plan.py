"""Notebook 09's advice on when to sample."""

import icalendar
import numpy as np
import pandas as pd
import pytest
from notebook_code import definitions

BERLIN = ("Europe/Berlin", 9.4, 47.6)
# The first pass of each satellite over each of two orbits, in UTC.
PAIR_ON_TWO_ORBITS = [
    "2020-01-02 10:17",
    "2020-01-07 10:17",
    "2020-01-05 10:27",
    "2020-01-10 10:27",
]
TODAY = pd.Timestamp("2023-03-10")


@pytest.fixture(scope="module")
def cells():
    return definitions(9)


def every_ten_days(*firsts, until="2023-12-31"):
    times = [time for first in firsts for time in pd.date_range(first, until, freq="10D", tz="UTC")]
    return pd.DatetimeIndex(sorted(times))


def archive(times, place=BERLIN, timed=True, before=TODAY):
    """Two tiles a pass, each up to a minute from its orbit's time."""
    zone, longitude, latitude = place
    times = times[times < before.tz_localize(zone)].repeat(2)
    seconds = np.random.default_rng(0).uniform(-60, 60, len(times))
    local = pd.Series(times + pd.to_timedelta(seconds, "s")).dt.tz_convert(zone)
    table = pd.DataFrame({"timed": timed, "time": local})
    table["time"] = local.where(table.timed, local.dt.normalize())
    return table.assign(
        west=longitude - 0.5, east=longitude + 0.5, south=latitude - 0.5, north=latitude + 0.5
    )


def assert_predicts(predicted, times, days=30, minutes=1):
    start = TODAY.tz_localize(predicted.overpass.dt.tz)
    real = times[(times >= start) & (times < start + pd.DateOffset(days=days))]
    assert len(predicted) == len(real) > 0
    assert abs(pd.DatetimeIndex(predicted.overpass) - real).max() <= pd.Timedelta(minutes=minutes)


@pytest.mark.parametrize(
    ("place", "firsts"),
    [
        (BERLIN, PAIR_ON_TWO_ORBITS),
        (("America/Los_Angeles", -122, 38), ["2020-01-02 19:03"]),
        (("Australia/Sydney", 151, -34), ["2020-01-02 00:00", "2020-01-07 00:00"]),
        (("UTC", 151, -34), ["2020-01-02 00:05", "2020-01-03 23:55", "2020-01-07 00:05"]),
        (("Pacific/Fiji", 179.9, -17), ["2020-01-02 22:20", "2020-01-07 22:20"]),
        (("Arctic/Longyearbyen", 15, 78), [f"2020-01-{day:02} 12:30" for day in range(1, 11)]),
    ],
)
def test_an_archives_first_years_predict_its_last(cells, place, firsts):
    times = every_ten_days(*firsts, until="2024-12-31")
    predicted = cells.predict_overpasses(archive(times, place), TODAY, 2, days=365)
    assert_predicts(predicted, times, days=365)


def test_a_folder_of_clear_dates_predicts_the_cloudy_ones_too(cells):
    times = every_ten_days(*PAIR_ON_TWO_ORBITS)
    rng = np.random.default_rng(0)
    clear = times[(rng.random(len(times)) < 0.2) & (times < "2023-03-01")]
    granules = archive(clear, timed=(rng.random(len(clear)) < 0.7).repeat(2))
    assert_predicts(cells.predict_overpasses(granules, TODAY, 2), times)


def test_a_satellite_on_a_twenty_day_cycle_gets_no_pass_between(cells):
    third = pd.date_range("2020-01-04 10:17", "2023-12-31", freq="20D", tz="UTC")
    times = every_ten_days(*PAIR_ON_TWO_ORBITS[:2]).union(third)
    assert_predicts(cells.predict_overpasses(archive(times), TODAY, 2, days=90), times, days=90)


def test_windows_follow_daylight_saving(cells):
    predicted = cells.predict_overpasses(archive(every_ten_days("2020-01-02 10:17")), TODAY, 2)
    assert cells.overpass_timetable(predicted).to_numpy()[:2, :3].tolist() == [
        ["Fri 2023-03-17 11:17 CET", "09:17", "13:17"],
        ["Mon 2023-03-27 12:17 CEST", "10:17", "14:17"],
    ]


def test_a_retired_satellite_and_a_stray_date_are_dropped_and_a_new_satellite_is_kept(cells):
    flying = every_ten_days("2020-01-02 10:17", "2023-02-07 10:17")
    retired = every_ten_days("2020-01-07 10:17", until="2023-01-25")
    stray = pd.DatetimeIndex(["2023-03-03 10:17"], tz="UTC")
    granules = archive(flying.union(retired).union(stray))
    assert_predicts(cells.predict_overpasses(granules, TODAY, 2), flying)


def test_bare_dates_take_their_time_from_the_position_and_say_so(cells):
    times = every_ten_days("2020-01-02 10:27", "2020-01-07 10:27")
    predicted = cells.predict_overpasses(archive(times, timed=False), TODAY, 2)
    assert_predicts(predicted, times, minutes=15)
    assert set(predicted.time_from) == {"position only"}


@pytest.mark.parametrize(
    ("times", "reason"),
    [
        (every_ten_days("2023-03-01 10:17"), "only 1 of the 6"),
        (every_ten_days("2020-01-02 10:17", until="2021-12-31"), "ends on 2021-12-22"),
        *[
            (pd.date_range("2020-01-02 10:17", "2024", freq=step, tz="UTC"), "10-day cycle")
            for step in ["7D", "16D", "26D", "MS"]
        ],
    ],
)
def test_an_archive_that_cannot_tell_says_why(cells, times, reason):
    granules = archive(times)
    predicted = cells.predict_overpasses(granules, TODAY, 2)
    assert reason in cells.why_unpredictable(cells.past_passes(granules), TODAY)
    assert cells.overpass_timetable(predicted).empty and str(predicted["to"].dt.tz) == BERLIN[0]
    content = cells.overpass_calendar(predicted, "Lake", "lake", TODAY)
    assert not icalendar.Calendar.from_ical(content).walk("VEVENT")


def test_next_weeks_calendar_updates_this_weeks_and_the_title_stays_text(cells):
    def events(today, place="lake"):
        granules = archive(every_ten_days("2020-01-02 10:17"), before=today)
        predicted = cells.predict_overpasses(granules, today, 2)
        content = cells.overpass_calendar(predicted, "湖; a, b\r\nEND:VEVENT", place, today)
        return icalendar.Calendar.from_ical(content).walk("VEVENT")

    first, second, _ = events(TODAY)
    assert first["summary"] == "Predicted Sentinel-2 overpass: 湖; a, b END:VEVENT"
    assert b"DTSTART:20230317T081700Z\r\nDTEND:20230317T121700Z" in first.to_ical()
    again = events(TODAY + pd.Timedelta(days=8))[0]
    assert again["uid"] == second["uid"] and again["sequence"] > second["sequence"]
    assert len({first["uid"], second["uid"], events(TODAY, "bay")[0]["uid"]}) == 3


def test_summer_samples_of_clear_water_lack_the_other_seasons_and_the_high_values(cells):
    dates = pd.date_range("2022-01-01", periods=101, freq="3D")
    views = pd.DataFrame({"date": dates, "estimate": np.arange(101)})
    matchups = pd.DataFrame({"date": pd.Timestamp("2022-07-01"), "value": [5, 10, 20, 60]})
    gaps = cells.sampling_gaps(views, matchups, "NTU")
    assert gaps.matchups.tolist() == [0, 0, 4, 0, 1, 2, 1, 0]
    assert gaps.index[gaps.short].tolist() == [
        "December to February",
        "March to May",
        "September to November",
        "90 NTU or more",
    ]
