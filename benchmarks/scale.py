"""Time and peak memory at the usual size and at ten times it: python benchmarks/scale.py [PART ...]

The parts are functions, commands and earth-engine. It needs PYTHONPATH=tests.
The study is simulated: 125 dates of 6 or 60 small tiles.
"""

import json
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from inputs import CRS, DAYS, write_study
from loopback import Granule, Server, sign_in
from loopback.images import Points
from measure import CHLA, in_process, machine, markdown, seconds
from notebook_code import definitions

import chla_helpers as ch
from chla_helpers.evaluation.validation import learning_curve


def time_functions(folder: Path) -> dict[str, tuple[float, float]]:
    """In one process and in the notebooks' order, so memory includes loaded libraries."""
    found, peak, process = {}, [0], psutil.Process()

    def watch() -> None:
        while not threading.Event().wait(0.01):
            peak[0] = max(peak[0], process.memory_info().rss)

    def timed(name: str, work: Callable[[], Any]) -> Any:
        result, peak[0] = [], process.memory_info().rss
        found[name] = seconds(lambda: result.append(work())), peak[0] / 2**30
        return result[0]

    threading.Thread(target=watch, daemon=True).start()
    study = timed("load_study", lambda: ch.load_study(folder, folder / "functions"))
    samples = timed("read_samples", lambda: ch.read_samples(folder / "samples.csv", timezone="UTC"))
    timed("read_rainfall", study.rainfall)
    granules = timed("list local scenes", lambda: study.imagery.granules)
    matchups = timed("matchups", study.matchups)
    X, y, groups = study.training_data()
    ch.BPRegressor(None, steps=1).fit(X, y)  # TensorFlow's import is not a function of size
    timed("search (500 × 50)", lambda: ch.search(X, y))
    timed("BPRegressor.fit", lambda: ch.BPRegressor().fit(X, y))
    model = timed("ChlaRegressor.fit", lambda: ch.ChlaRegressor().fit(X, y, groups))
    timed("predict_interval, score", lambda: ch.score(y, model.predict_interval(X)[0]))
    timed("save, load_model", lambda: ch.load_model(model.save(folder / "model.json")))
    usual = timed("climatology", lambda: ch.climatology(matchups, samples))
    checked = timed("validate", lambda: ch.validate(X, y, groups, climatology=usual))
    timed("learning_curve", lambda: learning_curve(checked, X))
    timed(
        "compare (20 × 5 runs, 30 × 20)", lambda: ch.compare(X, y, runs=5, epochs=30, pop_size=20)
    )
    timed("stock rivals", lambda: checked.against(X, definitions(6).stock_learners(rows=len(y))))
    timed("normality, screen", lambda: ch.screen(X, y))
    timed("sweep_sizes (20 × 100)", lambda: ch.sweep_sizes(X, y))
    mapper, zones = study.mapper(model), study.zones(stations=True)
    scene = study.imagery.scene(DAYS[0])
    timed("deglint, water_mask", lambda: ch.water_mask(ch.deglint(scene)))
    timed(
        "map_scene, open_map", lambda: ch.open_map(ch.map_scene(model, scene, folder / "map.tif"))
    )
    timed("composite (6 dates)", lambda: mapper.composite(DAYS[:6]))
    series = timed("zone_series (125 dates)", lambda: ch.zone_series(mapper, zones, DAYS, 10, 0.2))
    timed("zone_series again", lambda: ch.zone_series(mapper, zones, DAYS, 10, 0.2))
    timed("with_anomalies, bloom_risk", lambda: ch.bloom_risk(ch.with_anomalies(series)))
    monitoring, areas = definitions(9), series[series.kind == "area"]
    timed(
        "trends, annual means, overpasses",
        lambda: (
            monitoring.area_trends(areas, granules),
            monitoring.annual_means(areas),
            monitoring.predict_overpasses(granules, DAYS[-1], 2),
        ),
    )
    frozen = study.with_settings(frozen={"model": "global"}, area=study.settings.areas["All"])
    timed("unseen_matchups, drift", lambda: monitoring.drift(frozen.unseen_matchups()))
    timed(
        "coast, station_map",
        lambda: ch.plots.station_map(study.stations(), "", water=study.coast()),
    )
    timed(
        "changes (4 dates)",
        lambda: ch.changes(mapper, zones, series[series.date.isin(DAYS[:4])], 0.2),
    )
    return found


def time_commands(folder: Path) -> dict[str, tuple[float, float]]:
    commands = {
        "import chla_helpers": ["-c", "import chla_helpers"],
        "chla init": [
            *CHLA,
            "init",
            folder / "samples.csv",
            "--timezone",
            "UTC",
            "--out",
            folder / "new.toml",
        ],
    } | {
        f"chla run, notebook {n:02}": [
            *CHLA,
            "run",
            folder,
            "--workspace",
            folder / "run",
            "--only",
            n,
        ]
        for n in range(1, 11)
    }
    commands["Notebook 09 again"] = commands["chla run, notebook 09"]
    tiles = sorted(folder.glob(f"scenes/{DAYS[0]:%Y%m%d}*"))
    commands["chla map, one date's tiles"] = [*CHLA, "map", *tiles, "--out", folder / "maps"]
    return {name: in_process(command)[:2] for name, command in commands.items()}


def count_earth_engine(folder: Path) -> dict[str, tuple[int, int]]:
    """Requests, and the pixels that the stand-in computed for them. One tile covers the area."""

    def values(band: str, x: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.full_like(x, {"SCL": 6, "B11": 40, "B12": 30}.get(band, 300))

    times = DAYS.tz_localize("UTC") + pd.Timedelta(hours=3)
    granules = [
        Granule(time, "50QMK", CRS, (490e3, 2400e3, 600e3, 2510e3), values) for time in times
    ]
    study = ch.load_study(folder, folder / "served").with_settings(
        imagery={"source": "earth-engine"}, end="2022-12-31"
    )

    def series(days: pd.DatetimeIndex) -> None:
        ch.zone_series(study.mapper(ch.global_model()), study.zones(stations=True), days, 10, 0.2)

    jobs = {
        "listing, self-check and matchups": study.matchups,
        "zone_series (12 dates)": lambda: series(DAYS[:12]),
        "zone_series with one more date": lambda: series(DAYS[:13]),
        "a map": lambda: study.mapper(ch.global_model()).map(DAYS[0]),
    }
    found = {}
    with Server(granules) as server:
        sign_in(server.url)
        for name, job in jobs.items():
            server.requests.clear()
            Points.computed.clear()
            job()
            found[name] = len(server.requests), Points.computed["pixels"]
    return found


def main(parts: list[str]) -> None:
    timings, counts = {}, {}
    with tempfile.TemporaryDirectory() as name:
        for times in (1, 10):
            write_study(folder := Path(name) / f"x{times}", times)
            found = {}
            if "functions" in parts:
                found |= json.loads(in_process([__file__, "--in", folder]).printed.splitlines()[-1])
            if "commands" in parts:
                found |= time_commands(folder)
            timings[times] = pd.DataFrame(found, ["s", "GiB"]).T.round(2)
            served = count_earth_engine(folder) if "earth-engine" in parts else {}
            counts[times] = pd.DataFrame(served, ["requests", "pixels"]).T
    print(machine())
    for by_size in (tables for tables in (timings, counts) if len(tables[1])):
        units = by_size[1].columns
        columns = {f"{n}× ({unit})": by_size[n][unit] for unit in units for n in by_size}
        print(markdown(pd.DataFrame(columns).rename_axis("Step")))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in"]:
        print(json.dumps(time_functions(Path(sys.argv[2]))))
    else:
        main(sys.argv[1:] or ["functions", "commands", "earth-engine"])
