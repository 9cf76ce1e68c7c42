"""SAEO: artificial ecosystem optimisation with three added mechanisms.

Equation numbers are those of the SAEO-BP paper; docs/method.md gives our reading of them.
"""

import numpy as np
from scipy.special import gamma

from .populations import ArrayOptimizer

type Values = float | np.ndarray
_HERBIVORE, _CARNIVORE = 0, 1  # the third diet is the omnivore's


def production_weight(r1: float, progress: float, nonlinear: bool) -> float:
    """Eq. 14, or Eq. 4 when linear. `progress` is t / T."""
    decline = 2 / np.pi * np.arccos(1 - progress) if nonlinear else progress
    return r1 * (1 - decline)


def produce(best: np.ndarray, random_point: np.ndarray, alpha: float) -> np.ndarray:
    """Eq. 3."""
    return (1 - alpha) * best + alpha * random_point


def consumption_factor(u: np.ndarray) -> np.ndarray:
    """Eq. 6. A normal over the size of another is Cauchy, so one uniform `u` draws it."""
    return 0.5 * np.tan(np.pi * (u - 0.5))


def consume(
    x: np.ndarray, producer: np.ndarray, prey: np.ndarray, factor: Values, r2: Values
) -> np.ndarray:
    """Eq. 9. It is the herbivore's Eq. 7 at r2 = 1, and the carnivore's Eq. 8 at r2 = 0."""
    return x + factor * (x - prey + r2 * (prey - producer))


def levy_sigma(beta: np.ndarray) -> np.ndarray:
    """Eq. 18, with Mantegna's outer power."""
    above = gamma(1 + beta) * np.sin(np.pi * beta / 2)
    return (above / (gamma((1 + beta) / 2) * beta * 2 ** ((beta - 1) / 2))) ** (1 / beta)


def levy_move(
    x: np.ndarray, best: np.ndarray, beta: np.ndarray, u: np.ndarray, v: np.ndarray, r: Values
) -> np.ndarray:
    """Eq. 15, 16 and 20, for standard normal `u` and `v`."""
    step = (0.01 * r * levy_sigma(beta)) * u * np.maximum(abs(v), 1e-7) ** (-1 / beta)
    return x + step * (x - best)


def decompose(
    x: np.ndarray, best: np.ndarray, u1: Values, r3: Values, one_or_two: Values
) -> np.ndarray:
    """Eq. 10 to 13."""
    d, e, h = 3 * u1, r3 * one_or_two - 1, 2 * r3 - 1
    return (1 + d * e) * best - (d * h) * x


def crossover_share(progress: float, highest: float, lowest: float) -> float:
    """Eq. 22."""
    return highest - (highest - lowest) * progress


def crossover(x: np.ndarray, partner: np.ndarray, m: float, r: Values) -> np.ndarray:
    """Eq. 21."""
    return x + np.where(r < 0.5, m, 1 - m).astype(x.dtype) * (partner - x)


class SAEO(ArrayOptimizer):
    """A mealpy optimiser. With its three switches off, it is AEO as the paper describes it.

    Each equation is a static method, which a subclass can replace. Notebook 04 writes out `step`.

    Parameters
    ----------
    epoch, pop_size : int
        The number of generations, and of individuals (5 or more).
    nonlinear_weight : bool
        The producer's weight falls along an arccosine, not a line.
    levy_flight : bool
        About half of the consumers take a Lévy flight instead of feeding.
    dynamic_crossover : bool
        About half of the population crosses with a partner instead of decomposing.
    alpha_max, alpha_min : float
        The crossover's share at the start and at the end.
    **kwargs
        Passed to `mealpy.Optimizer`.

    Examples
    --------
    >>> from mealpy import FloatVar
    >>> bounds = FloatVar(lb=[-5, -5], ub=[5, 5])
    >>> bowl = {"obj_func": lambda x: sum((x - 1) ** 2), "bounds": bounds, "log_to": None}
    >>> ch.SAEO(epoch=50, pop_size=20).solve(bowl, seed=0).solution.round(1)
    array([1., 1.])
    """

    production_weight = staticmethod(production_weight)
    produce = staticmethod(produce)
    consumption_factor = staticmethod(consumption_factor)
    consume = staticmethod(consume)
    levy_move = staticmethod(levy_move)
    decompose = staticmethod(decompose)
    crossover_share = staticmethod(crossover_share)
    crossover = staticmethod(crossover)

    def __init__(
        self,
        epoch: int = 500,
        pop_size: int = 50,
        nonlinear_weight: bool = True,
        levy_flight: bool = True,
        dynamic_crossover: bool = True,
        alpha_max: float = 0.9,
        alpha_min: float = 0.1,
        **kwargs: object,
    ) -> None:
        super().__init__(epoch, pop_size, **kwargs)
        self.nonlinear_weight = nonlinear_weight
        self.levy_flight = levy_flight
        self.dynamic_crossover = dynamic_crossover
        self.alpha_max = self.validator.check_float("alpha_max", alpha_max, [0, 1.0])
        self.alpha_min = self.validator.check_float("alpha_min", alpha_min, [0, self.alpha_max])
        switches = ["nonlinear_weight", "levy_flight", "dynamic_crossover"]
        self.set_parameters(["epoch", "pop_size", *switches, "alpha_max", "alpha_min"])

    def step(self, epoch: int) -> None:
        self.keep_better(self._produce_and_consume(epoch / self.epoch), always=0)
        self.keep_better(self._decompose(epoch / self.epoch))

    def sorted_worst_first(self) -> np.ndarray:
        order = np.argsort(-self.costs, kind="stable")
        self.positions, self.costs = self.positions[order], self.costs[order]
        return self.positions

    def deal_roles(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The rows that feed, with their prey and their r2 of Eq. 9, and the rows that fly."""
        flying = self._random_half(self.levy_flight)
        consumers = np.arange(1, self.pop_size)  # row 0 is the producer
        eat, fly = consumers[~flying[1:]], consumers[flying[1:]]
        # A consumer's prey is a worse consumer. The worst of them has none, and is a herbivore.
        prey = self.generator.integers(1, np.maximum(eat, 2))
        diet = self.generator.integers(0, 3, len(eat))
        r2 = self.uniform(len(eat), 1)
        r2[diet == _CARNIVORE] = 0
        r2[(diet == _HERBIVORE) | (eat == 1)] = 1
        return eat, prey, r2, fly

    def _produce_and_consume(self, progress: float) -> np.ndarray:
        x = self.sorted_worst_first()
        new = np.empty_like(x)
        alpha = self.production_weight(self.generator.random(), progress, self.nonlinear_weight)
        new[0] = self.produce(x[-1], self.anywhere(1), alpha)
        eat, prey, r2, fly = self.deal_roles()
        factor = self.consumption_factor(self.uniform(len(eat), x.shape[1]))
        new[eat] = self.consume(x[eat], new[0], x[prey], factor, r2)

        beta = 0.3 + 1.699 * self.uniform(len(fly), 1)
        u, v = self.normal(2, len(fly), x.shape[1])
        new[fly] = self.levy_move(x[fly], x[-1], beta, u, v, self.uniform(len(fly), 1))
        return new

    def _decompose(self, progress: float) -> np.ndarray:
        x, count = self.positions, self.pop_size
        one_or_two = self.generator.integers(1, 3, (count, 1)).astype(x.dtype)
        best = x[self.costs.argmin()]
        new = self.decompose(x, best, self.normal(count, 1), self.uniform(count, 1), one_or_two)
        cross = np.flatnonzero(self._random_half(self.dynamic_crossover))
        partners = x[self.generator.integers(0, count, len(cross))]
        share = self.crossover_share(progress, self.alpha_max, self.alpha_min)
        new[cross] = self.crossover(x[cross], partners, share, self.uniform(len(cross), 1))
        return new

    def _random_half(self, switched_on: bool) -> np.ndarray:
        return (self.uniform(self.pop_size) < 0.5) & switched_on
