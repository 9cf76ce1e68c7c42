"""Our speed beside the usual recipe's, in one run: python benchmarks/speed.py [NAME ...]"""

import logging
import os
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import mealpy
import numpy as np
import pandas as pd
import rasterio
from inputs import matchups, write_tile
from measure import CHLA, Usage, in_process, machine, markdown, seconds
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import chla_helpers as ch
from chla_helpers.optimizers.rivals import RIVALS
from chla_helpers.spectra.bands import ZHUHAI1
from chla_helpers.zhuhai import screening

HERE = Path(__file__).parent


def normalised(rows: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = map(np.asarray, matchups(rows))
    return (X - X.min(axis=0)) / np.ptp(X, axis=0), (y - y.min()) / np.ptp(y)


def stock_search(name: str, X: np.ndarray, y: np.ndarray, seed: int = 0) -> float:
    def mse(w: np.ndarray) -> float:
        hidden = np.tanh(X @ w[:300].reshape(12, 25) + w[300:325])
        return np.mean((hidden @ w[325:350] + w[350] - y) ** 2)

    bounds = mealpy.FloatVar(lb=[-1.0] * 351, ub=[1.0] * 351)
    problem = {"obj_func": mse, "bounds": bounds, "minmax": "min"}
    solver = mealpy.get_all_optimizers(verbose=False)[RIVALS[name]](epoch=500, pop_size=50)
    return solver.solve(problem, seed=seed).target.fitness


def cpu(work: partial) -> float:
    with threadpool_limits(1):  # idle BLAS threads would be charged to the stock recipe
        return seconds(work, time.process_time)


def compared(job: str, rival: str, theirs: float, ours: float) -> None:
    print(f"{job}: {rival} {theirs:.3g} s, ours {ours:.3g} s: {theirs / ours:.1f}×")


def child(code: str) -> Usage:
    """Run `code` in a fresh process that has this module's names."""
    start = "import sys; sys.path[0] = sys.argv[1]; from speed import *\n"
    return in_process(["-c", start + code, HERE])


def search() -> None:
    for rows, repeats in ((428, 5), (60, 1), (4280, 1)):
        X, y = normalised(rows)
        ch.search(X, y, epochs=2)
        times = [
            (cpu(partial(stock_search, "AEO", X, y, n)), cpu(partial(ch.search, X, y, seed=n)))
            for n in range(repeats)
        ]
        stock, ours = np.median(times, axis=0)
        compared(f"Search on {rows} rows, CPU time", "stock AEO", stock, ours)


def rivals() -> None:
    X, y = normalised(428)
    times = {
        name: (cpu(partial(stock_search, name, X, y)), cpu(partial(ch.search, X, y, name)))
        for name in RIVALS
    }
    table = pd.DataFrame(times, ["stock (s)", "ours (s)"]).T.rename_axis("rival")
    table.loc["All 17"] = table.sum()
    print(markdown(table.assign(ratio=table["stock (s)"] / table["ours (s)"])))


def whole_map() -> None:
    """The same network on both sides. Ours also writes intervals and flags."""
    X, y = matchups(600)
    model = ch.BPRegressor(None).fit(X[:400], y[:400])
    model.calibrate(X[400:], y[400:])
    with tempfile.TemporaryDirectory() as folder:
        scene, saved, network, their_map, our_map = (
            Path(folder, name) for name in ("s.tif", "m.json", "m.keras", "a.tif", "b.tif")
        )
        model.save(saved)
        model.to_keras().save(network)
        for side in (1000, 4000, 10_980):
            write_tile(scene, side)
            theirs = in_process([HERE / "plain_map.py", scene, network, their_map])
            ours = child(
                f"model, scene = ch.load_model('{saved}'), ch.open_scene('{scene}', offset=0)\n"
                f"print(seconds(lambda: ch.map_scene(model, scene, '{our_map}')))"
            )
            with rasterio.open(their_map) as a, rasterio.open(our_map) as b:
                middle = ((side // 2 - 200, side // 2 + 200),) * 2
                np.testing.assert_allclose(
                    b.read(1, window=middle), a.read(1, window=middle), 1e-3, 0.01
                )
            options = ["--model", saved, "--offset", 0, "--out", our_map]
            command = in_process([*CHLA, "map", scene, *options])
            compared(f"{side}², map_scene", "script", float(theirs.printed), float(ours.printed))
            compared(f"{side}², chla map, with imports", "script", theirs.seconds, command.seconds)
            print(f"Peak GiB: script {theirs.gibibytes:.2f}, ours {command.gibibytes:.2f}")


def earlier_release() -> None:
    """The global model's map, beside that of the checkout in CHLA_EARLIER.

    Medians of three runs, taken in turn, since a shared machine's speed drifts.
    """
    if not (earlier := os.environ.get("CHLA_EARLIER")):
        return
    code = (
        "import sys, time, chla_helpers as ch\n"
        "job = ch.global_model(), ch.open_scene('s.tif', offset=0), sys.argv[1]; ch.map_scene\n"
        "start = time.perf_counter(); ch.map_scene(*job); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for side in (1000, 4000, 10_980):
            write_tile(folder / "s.tif", side)
            runs = []
            for release, path in 3 * [("earlier", earlier), ("this", str(HERE.parent))]:
                target, environment = folder / f"{release}.tif", os.environ | {"PYTHONPATH": path}
                run = in_process(["-c", code, target], folder, environment)
                runs.append(
                    (release, float(run.printed), run.gibibytes, target.stat().st_size / 1e6)
                )
            if side < 5000:
                maps = [
                    ch.open_map(folder / f"{name}.tif").estimate for name in ("earlier", "this")
                ]
                np.testing.assert_allclose(*maps, rtol=1e-3)
            table = pd.DataFrame(runs, columns=[f"{side}²", "s", "GiB", "MB"])
            print(markdown(table.groupby(f"{side}²").median()))


def fit() -> None:
    code = "for _ in 'ab': print(seconds(lambda: ch.ChlaRegressor().fit(*matchups(600))))"
    first, second = map(float, child(code).printed.split())
    print(f"ChlaRegressor on 600 rows: {first:.1f} s with TensorFlow's import, then {second:.1f} s")


def sweep() -> None:
    X, y = matchups(34, ZHUHAI1)
    taken = seconds(partial(ch.screen, X, y))
    count = len(ch.screen(X, y).correlations)
    print(f"Screening {count:,} features, with 200 shuffles: {taken:.2f} s")
    ch.BPRegressor(None, steps=1).fit(X, y)  # neither side is charged for its imports
    ours = seconds(partial(ch.sweep_sizes, X, y, screening.PAPER_FEATURES))
    ratios = np.column_stack(
        [X[a] / X[b] for a, b in (f[6:-1].split(",") for f in screening.PAPER_FEATURES)]
    )
    inputs, target = (
        (ratios - ratios.min(axis=0)) / np.ptp(ratios, axis=0),
        (y - y.min()) / np.ptp(y),
    )
    same = {
        "learning_rate_init": screening.LEARNING_RATE,
        "max_iter": screening.STEPS,
        "n_iter_no_change": screening.STEPS,
    }

    def loop() -> None:
        for repeat in range(100):
            test = ch.held_out_share(34, repeat)
            for hidden in range(1, 21):
                network = MLPRegressor(
                    hidden_layer_sizes=(hidden,),
                    activation="logistic",
                    alpha=0,
                    shuffle=False,
                    **same,
                )
                network.fit(inputs[~test], target[~test]).predict(inputs[test])

    stock = seconds(loop)
    compared("Sweep of 2,000 networks", "scikit-learn", stock, ours)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)  # stock mealpy is charged for neither its log nor its bar
    print(machine())
    benchmarks = search, rivals, whole_map, earlier_release, fit, sweep
    known = {work.__name__: work for work in benchmarks}
    for chosen in sys.argv[1:] or known:
        known[chosen]()
