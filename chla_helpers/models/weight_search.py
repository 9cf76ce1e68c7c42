"""Search for a network's starting weights with a metaheuristic."""

import time
from dataclasses import dataclass

import numpy as np
from mealpy import FloatVar, Problem
from numpy.typing import ArrayLike

from ..core.errors import ChlaError, check_limit
from ..core.parallel import one_blas_thread
from ..optimizers.by_name import PLAIN, make_optimizer
from . import fast_tanh, network


@dataclass
class Search:
    """What `search` found.

    Attributes
    ----------
    weights : numpy.ndarray
        Each hidden unit's inputs and bias, then the output's.
    history : numpy.ndarray
        The best MSE after each epoch.
    evaluations : int
        How many networks were scored.
    seconds : float
        CPU time.
    """

    weights: np.ndarray
    history: np.ndarray
    evaluations: int
    seconds: float


class WeightProblem(Problem):
    """Minimise a network's mean squared error over its weights."""

    precision = np.float32

    def __init__(
        self, X: np.ndarray, y: np.ndarray, hidden: int, activation: str = "tanh", bound: float = 1
    ) -> None:
        self.inputs = network.columns(X)
        self.y = y.astype(np.float32)
        self.activation = activation
        limit = np.full(network.size(X.shape[1], hidden), float(bound))
        super().__init__(FloatVar(lb=-limit, ub=limit), "min", log_to=None)

    def fitness_of(self, population: np.ndarray) -> np.ndarray:
        errors = network.outputs(population, self.inputs, self.activation) - self.y
        return np.einsum("ij,ij->i", errors, errors).astype(float) / len(self.y)

    def obj_func(self, x: np.ndarray) -> float:
        return self.fitness_of(x[None]).item()

    def correct_solution(self, x: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(x, self.lb), self.ub)


def check_budget(inputs: int, hidden: int, epochs: int, pop_size: int) -> None:
    if hidden < 1:
        raise ChlaError("A network needs at least one hidden unit.")
    check_limit("evaluations in one search (epochs × population)", epochs * pop_size, "The search")
    check_limit("weights in one population", pop_size * network.size(inputs, hidden), "The search")


def search(
    X: ArrayLike,
    y: ArrayLike,
    optimizer: str | None = "SAEO",
    hidden: int = 25,
    epochs: int = 500,
    pop_size: int = 50,
    seed: int = 0,
    activation: str = "tanh",
    bound: float = 1.0,
) -> Search:
    """Search for the network weights with the lowest mean squared error.

    Parameters
    ----------
    X, y : array-like
        Inputs (rows × columns) and targets, used as given: scale them first.
    optimizer : str or None
        A name in `ALGORITHMS` or `ABLATION`, or of a mealpy class. None does not search: it gives
        the random weights that plain BP starts from.
    hidden, epochs, pop_size : int
        The number of hidden units, of generations and of individuals.
    seed : int
    activation : {"tanh", "sigmoid"}
    bound : float
        The weights stay within ±bound.

    Returns
    -------
    Search
        With `weights`, `history`, `evaluations` and `seconds`.

    Examples
    --------
    >>> found = ch.search(X, y / y.max(), hidden=3, epochs=20, pop_size=10)
    >>> found.weights.shape, found.history.shape
    ((19,), (20,))
    """
    X, y = np.asarray(X, float), np.asarray(y, float)
    if X.ndim != 2 or y.shape != X.shape[:1] or not (y.size and np.isfinite(X.sum() + y.sum())):
        raise ChlaError("The search needs a table X and one y for each of its rows, with no gaps.")
    check_limit("matchups in one fit", len(y), "The table")
    check_budget(X.shape[1], hidden, epochs, pop_size)
    if optimizer is None or optimizer == PLAIN:
        weights = network.glorot(X.shape[1], hidden, np.random.default_rng(seed))
        return Search(weights, np.empty(0), 0, 0.0)
    fast_tanh.compiled()  # before the clock starts, or the first optimiser would be charged for it
    solver = make_optimizer(optimizer, epochs, pop_size)
    start = time.thread_time()
    # Some rivals take infinite steps, which the bounds then clip.
    with one_blas_thread(), np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        try:
            best = solver.solve(WeightProblem(X, y, hidden, activation, bound), "swarm", seed=seed)
        except IndexError as error:  # mealpy's WCA can leave one of its groups empty
            raise ChlaError(f"{optimizer} failed with {pop_size} individuals. Use more.") from error
    history = np.array(solver.history.list_global_best_fit)
    return Search(best.solution, history, solver.nfe_counter - 1, time.thread_time() - start)
