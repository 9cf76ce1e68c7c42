import subprocess
import sys

import mealpy
import numpy as np
import pytest
from scipy import stats

import chla_helpers as ch
from chla_helpers.models.bp import WeightProblem
from chla_helpers.optimizers import saeo
from chla_helpers.optimizers.rivals import RIVALS

X_I, BEST, OTHER = np.array([1.0, 2.0]), np.array([3.0, -2.0]), np.array([5.0, 0.0])


def problem(function, dimensions=8, bound=5.0, minmax="min"):
    bounds = mealpy.FloatVar(lb=[-bound] * dimensions, ub=[bound] * dimensions)
    return {"obj_func": function, "bounds": bounds, "minmax": minmax, "log_to": None}


@pytest.fixture(scope="module")
def table():
    X = np.random.default_rng(0).random((40, 3))
    return X, X[:, 0] * X[:, 1] + 0.2


def test_production_weight_eq_4_and_14():
    assert saeo.production_weight(0.9, 0.5, nonlinear=False) == pytest.approx(0.45)
    # arccos(1/2) is two thirds of a right angle.
    assert [saeo.production_weight(0.9, t, True) for t in (0, 0.5, 1)] == pytest.approx(
        [0.9, 0.3, 0]
    )


def test_production_eq_3():
    assert saeo.produce(BEST, OTHER, 0.25) == pytest.approx([3.5, -1.5])


def test_consumption_factor_eq_6():
    assert saeo.consumption_factor(np.array([0.25, 0.5, 0.75])) == pytest.approx([-0.5, 0, 0.5])
    rng = np.random.default_rng(0)
    as_printed = 0.5 * rng.normal(size=200_000) / abs(rng.normal(size=200_000))
    shares = np.linspace(0.1, 0.9, 9)
    assert saeo.consumption_factor(shares) == pytest.approx(
        np.quantile(as_printed, shares), abs=0.03
    )


@pytest.mark.parametrize(("r2", "expected"), [(1, [0, 4]), (0, [-1, 3]), (0.25, [-0.75, 3.25])])
def test_herbivore_carnivore_and_omnivore_eq_7_to_9(r2, expected):
    assert saeo.consume(X_I, BEST, OTHER, 0.5, r2) == pytest.approx(expected)


def test_decomposition_eq_10_to_13():
    # D = 1.5, e = 0.5 and h = 0.5; then e = -0.25.
    assert saeo.decompose(X_I, BEST, 0.5, 0.75, 2) == pytest.approx([4.5, -5])
    assert saeo.decompose(X_I, BEST, 0.5, 0.75, 1) == pytest.approx([1.125, -2.75])


def test_levy_flight_eq_15_to_20():
    assert saeo.levy_sigma(1.0) == pytest.approx(1)
    assert saeo.levy_sigma(1.5) == pytest.approx(0.6966, abs=1e-4)  # Mantegna's value
    assert saeo.levy_move(X_I, BEST, 1.0, 2.0, -0.25, 0.5) == pytest.approx([0.92, 2.16])
    assert saeo.levy_move(X_I, BEST, 1.5, 1.0, 0.125, 1.0) == pytest.approx(
        X_I + 0.027863 * (X_I - BEST), abs=1e-5
    )


def test_dynamic_crossover_eq_21_and_22():
    assert saeo.crossover_share(0.25, 0.9, 0.1) == pytest.approx(0.7)
    assert saeo.crossover(X_I, OTHER, 0.7, 0.2) == pytest.approx([3.8, 0.6])
    assert saeo.crossover(X_I, OTHER, 0.7, 0.5) == pytest.approx([2.2, 1.4])


FUNCTIONS = {
    "sphere": (lambda x: x @ x, 1e-6),
    "ackley": (
        lambda x: (
            20
            + np.e
            - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2)))
            - np.exp(np.mean(np.cos(2 * np.pi * x)))
        ),
        1e-2,
    ),
    # The dip next to the minimum costs 1 in each dimension. A random point costs about 100.
    "rastrigin": (lambda x: np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)), 3),
    # In five dimensions, Rosenbrock's valley has a second minimum, at 3.93.
    "rosenbrock": (lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2), 4),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shift", [0, np.array([2.1, -1.3, 0.7, -2.9, 1.6])])
def test_saeo_converges_also_away_from_the_origin(name, shift):
    function, goal = FUNCTIONS[name]
    found = [
        ch.SAEO(250, 30).solve(problem(lambda x: function(x - shift), 5), seed=s).target.fitness
        for s in range(15 if name == "rastrigin" else 3)  # its runs differ most
    ]
    assert np.median(found) < goal


def test_saeo_is_an_ordinary_mealpy_optimiser():
    solver = ch.SAEO(epoch=60, pop_size=20)
    best = solver.solve(problem(lambda x: -np.sum((x - 1) ** 2), 3, minmax="max"), seed=0)
    assert isinstance(solver, mealpy.Optimizer) and best.solution == pytest.approx(
        [1, 1, 1], abs=0.02
    )
    assert len(solver.history.list_global_best_fit) == 60 and len(solver.pop) == 20


@pytest.mark.parametrize("name", [*ch.ALGORITHMS[:-1], *list(ch.ABLATION)[:-1], "OriginalWOA"])
def test_every_optimiser_keeps_its_contract(table, name):
    X, y = table
    found, again = (
        ch.search(X, y, name, hidden=4, epochs=12, pop_size=12, seed=3) for _ in range(2)
    )
    np.testing.assert_array_equal(found.weights, again.weights)
    assert abs(found.weights).max() <= 1 and len(found.history) == 12
    assert (np.diff(found.history) <= 0).all()
    hidden, output = found.weights[:16].reshape(4, 4), found.weights[16:]
    estimates = np.tanh(X @ hidden[:, :3].T + hidden[:, 3]) @ output[:4] + output[4]
    assert found.history[-1] == pytest.approx(np.mean((estimates - y) ** 2), rel=1e-4)


def test_each_switch_changes_the_search(table):
    histories = {tuple(ch.search(*table, name, 4, 30, 12).weights) for name in ch.ABLATION}
    assert len(histories) == 8


def stock(name, table, epochs, seed, mode):
    objective = WeightProblem(*table, 4).obj_func
    solver = mealpy.get_all_optimizers(verbose=False)[RIVALS[name]](epoch=epochs, pop_size=12)
    with np.errstate(all="ignore"):
        return solver.solve(problem(objective, 21, 1.0), mode, seed=seed), solver


@pytest.mark.parametrize("name", [name for name in RIVALS if name not in ("TWO", "AOA")])
def test_the_15_unmodified_rivals_give_stock_mealpys_result(table, name):
    best, solver = stock(name, table, 25, 7, "swarm")
    found = ch.search(*table, name, hidden=4, epochs=25, pop_size=12, seed=7)
    np.testing.assert_array_equal(found.weights, best.solution)
    np.testing.assert_array_equal(found.history, solver.history.list_global_best_fit)


@pytest.mark.parametrize(("name", "ours"), [("TWO", "ArrayTWO"), ("AOA", "ArrayAOA")])
@pytest.mark.parametrize("bounds", [(-1, 1), (-1, 3)])  # AOA's steps vanish on symmetric bounds
def test_array_rivals_are_distributed_like_the_stock_classes(name, ours, bounds):
    from chla_helpers.optimizers import rivals

    def outcomes(kind):
        task = problem(lambda x: np.sum((x - 0.4) ** 2))
        task["bounds"] = mealpy.FloatVar(lb=[bounds[0]] * 6, ub=[bounds[1]] * 6)
        solvers = [kind(epoch=15, pop_size=10) for _ in range(80)]
        best = [s.solve(dict(task), "swarm", seed=n).target.fitness for n, s in enumerate(solvers)]
        return best, [np.mean([agent.target.fitness for agent in s.pop]) for s in solvers]

    theirs = outcomes(mealpy.get_all_optimizers(verbose=False)[RIVALS[name]])
    for a, b in zip(outcomes(getattr(rivals, ours)), theirs, strict=True):
        assert stats.ks_2samp(a, b).pvalue > 0.01


def test_a_misspelt_optimiser_is_named(table):
    with pytest.raises(ch.ChlaError, match=r"no optimiser called 'SAOE'.*SAEO"):
        ch.search(*table, "SAOE")


def test_searching_and_predicting_never_import_tensorflow(paper_model, tmp_path):
    code = (
        "import sys, numpy as np, chla_helpers as ch\n"
        "ch.search(np.eye(3), np.ones(3), epochs=2)\n"
        "ch.load_model(sys.argv[1]).predict(np.full((2, 12), 0.02)); ch.map_scene\n"
        "sys.exit('tensorflow' in sys.modules)"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", code, paper_model.save(tmp_path / "m.json")]
        ).returncode
        == 0
    )


@pytest.mark.parametrize(
    "equation", [name for name, value in vars(ch.SAEO).items() if isinstance(value, staticmethod)]
)
def test_a_subclass_changes_the_search_through_each_equation(equation):
    def halved(*arguments):
        return getattr(saeo, equation)(*arguments) / 2

    def population(kind):
        solver = kind(epoch=5, pop_size=20)
        solver.solve(problem(lambda x: np.sum((x - 0.4) ** 2)), seed=0)
        return solver.positions

    changed = type("Changed", (ch.SAEO,), {equation: staticmethod(halved)})
    assert not np.allclose(population(changed), population(ch.SAEO))
