"""The paper's recipe: normalised bands, searched starting weights, then backpropagation."""

import time
from dataclasses import dataclass
from typing import Self

import numpy as np
from mealpy import FloatVar, Problem
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.utils import check_random_state

from ..core.errors import ChlaError, check_limit
from ..core.runtime import one_blas_thread
from ..optimizers.rivals import PLAIN, make_optimizer
from ..spectra.features import feature_matrix
from . import network
from .backprop import ScaledRows, train_each
from .fitted_network import FittedNetwork
from .network import compiled_tanh
from .regressor import Card, Model, Rows

# Even the range of fewer errors covers under 90% of new ones, so Student's t stands in for them.
FEWEST_FOR_QUANTILES = 19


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
    compiled_tanh()  # before the clock starts, or the first optimiser would be charged for it
    solver = make_optimizer(optimizer, epochs, pop_size)
    start = time.thread_time()
    # Some rivals take infinite steps, which the bounds then clip.
    with one_blas_thread(), np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        best = solver.solve(WeightProblem(X, y, hidden, activation, bound), "swarm", seed=seed)
    history = np.array(solver.history.list_global_best_fit)
    return Search(best.solution, history, solver.nfe_counter, time.thread_time() - start)


@dataclass(eq=False, repr=False)
class BPRegressor(Model):
    """The paper's recipe, as a scikit-learn regressor: a search, and then backpropagation.

    Parameters
    ----------
    optimizer : str or None
        One of `ALGORITHMS`, or any mealpy class name. None is plain BP.
    hidden : int
        Units in the one hidden layer.
    epochs, pop_size : int
        The search's budget.
    steps : int
    learning_rate : float
        Those of full-batch Adam.
    activation : {"tanh", "sigmoid"}
    bound : float
        The search keeps each weight within ±bound.
    features : list of str, optional
        Combinations such as "ratio(B8,B13)", in place of the raw bands.
    random_state : int, optional
    card : Card, optional
        What is estimated. The default is Chl-a in µg/L, after the default preprocessing.

    Attributes
    ----------
    history_ : numpy.ndarray
        The search's best MSE after each epoch, on the normalised target.
    card_ : Card

    Examples
    --------
    >>> model = ch.BPRegressor("SAEO", epochs=20, random_state=0).fit(X[:100], y[:100])
    >>> model.score(X[100:], y[100:]) > 0.7
    True
    """

    optimizer: str | None = "SAEO"
    hidden: int = 25
    epochs: int = 500
    pop_size: int = 50
    steps: int = 1000
    learning_rate: float = 0.01
    activation: str = "tanh"
    bound: float = 1.0
    features: list[str] | None = None
    random_state: int | None = None
    card: Card | None = None

    def fit(self, X: Rows, y: ArrayLike) -> Self:
        """Train on corrected reflectance `X` and the measured values `y`."""
        names, rows = self._scaled(X, y)
        found = search(
            rows.inputs,
            rows.target,
            self.optimizer,
            hidden=self.hidden,
            epochs=self.epochs,
            pop_size=self.pop_size,
            seed=seed_of(self.random_state),
            activation=self.activation,
            bound=self.bound,
        )
        (weights,) = train_each(
            [found.weights], [rows], self.steps, self.learning_rate, self.activation
        )
        self.predictor_ = FittedNetwork.trained_on(rows, names, weights, self.activation)
        self.history_ = found.history
        return self

    def adopt(self, X: Rows, y: ArrayLike, weights: ArrayLike) -> Self:
        """In place of `fit`, take a network that was trained elsewhere, to save it and map with it.

        Parameters
        ----------
        X : pandas.DataFrame or array
        y : array-like
            Its training rows, unscaled. It must have learnt from them scaled to 0–1.
        weights : array-like
            Each hidden unit's inputs and bias, then the output's, as from `search`.

        Returns
        -------
        BPRegressor
            The model itself.
        """
        names, rows = self._scaled(X, y)
        weights, needed = np.asarray(weights), network.size(len(names), self.hidden)
        if weights.shape != (needed,) or not np.isfinite(weights).all():
            raise ChlaError(f"{self.hidden} hidden units need a row of {needed} finite weights.")
        self.predictor_ = FittedNetwork.trained_on(rows, names, weights, self.activation)
        self.history_ = np.empty(0)
        return self

    def _scaled(self, X: Rows, y: ArrayLike) -> tuple[list[str], ScaledRows]:
        bands, y = self._training_data(X, y)
        if len(y) < 2:
            raise ChlaError("1 sample cannot train a network.")
        names = list(self.features or bands)
        return names, ScaledRows(feature_matrix(names, bands), y)

    def calibrate(self, X: Rows, y: ArrayLike) -> Self:
        """Give the model intervals, from its errors on rows that it was not trained on.

        Parameters
        ----------
        X : pandas.DataFrame or array
        y : array-like

        Returns
        -------
        BPRegressor
            The model itself.
        """
        residuals = np.sort(np.asarray(y, float) - self.predict(X))
        if (count := len(residuals)) < FEWEST_FOR_QUANTILES:
            if count < 2:
                raise ChlaError("Intervals need at least two held-out rows.")
            spread = residuals.std(ddof=1) * np.sqrt(1 + 1 / count)
            residuals = residuals.mean() + spread * stats.t.ppf(np.arange(1, 200) / 200, count - 1)
        self.predictor_ = self.predictor_.changed(residuals=residuals)
        return self


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
