"""Every optimiser by name, with array versions of the two rivals that loop over every weight."""

import difflib
import itertools
from functools import cache

import mealpy
import numpy as np
from scipy.linalg import solve_triangular

from ..core.errors import ChlaError
from .populations import ArrayOptimizer, LessBookkeeping
from .saeo import SAEO

# The paper's names for its 17 rivals, and their mealpy classes.
RIVALS = {
    "AEO": "OriginalAEO", "PSO": "OriginalPSO", "GWO": "OriginalGWO", "DE": "OriginalDE",
    "CRO": "OriginalCRO", "TWO": "OriginalTWO", "MVO": "DevMVO", "TLO": "OriginalTLO",
    "LCO": "DevLCO", "SMA": "DevSMA", "VCS": "DevVCS", "SCA": "DevSCA", "AOA": "OriginalAOA",
    "WCA": "OriginalWCA", "EAEO": "EnhancedAEO", "IAEO": "ImprovedAEO", "AAEO": "AugmentedAEO",
}  # fmt: skip
PLAIN, RANDOM = "Plain", "Random"
# What `compare` runs by default: SAEO, its rivals, random search, and BP with no search.
ALGORITHMS = ["SAEO", *RIVALS, RANDOM, PLAIN]
_MECHANISMS = {
    "nonlinear_weight": "weight",
    "levy_flight": "Lévy",
    "dynamic_crossover": "crossover",
}


class RandomSearch(ArrayOptimizer):
    """No memory at all: what any optimiser must beat."""

    def step(self, epoch: int) -> None:
        self.keep_better(self.anywhere(self.pop_size))


class ArrayAOA(ArrayOptimizer):
    """The arithmetic optimisation algorithm, with the constants of mealpy's OriginalAOA."""

    def step(self, epoch: int) -> None:
        explore_above = 0.2 + 0.7 * epoch / self.epoch
        reach = 1 - ((epoch + 1) / self.epoch) ** (1 / 5)
        best, middle = self.g_best.solution, (self.low + self.high) / 2
        divide, multiply = best / (reach + self.EPSILON) * middle, best * reach * middle
        moves = np.array([best - reach * middle, best + reach * middle, divide, multiply])
        phase, operator = self.uniform(2, *self.positions.shape)
        exploring_move = np.where(operator >= 0.5, 3, 2)  # multiply or divide
        exploiting_move = np.where(operator >= 0.5, 1, 0)  # add or subtract
        choice = np.where(phase > explore_above, exploring_move, exploiting_move)
        self.keep_better(np.take_along_axis(moves.astype(self.low.dtype), choice, axis=0))


class ArrayTWO(ArrayOptimizer):
    """Tug of war optimisation, with the constants and the order of mealpy's OriginalTWO."""

    def step(self, epoch: int) -> None:
        pull = self._pulls()
        # Each heavier team adds its own noise; k draws sum to one, √k times as wide.
        spread = 0.1 * 0.99**epoch * np.sqrt((pull > 0).sum(axis=1, keepdims=True))
        noise = spread * (self.high - self.low) * self.normal(*self.positions.shape)
        x = self.positions.astype(float)
        # Teams move in turn, and feel earlier teams at their new places: a triangular system.
        known = x + np.triu(pull) @ x - pull.sum(axis=1, keepdims=True) * x + noise
        moved = solve_triangular(-pull, known, lower=True, unit_diagonal=True, check_finite=False)
        self.positions = np.ascontiguousarray(self._rebound(moved, epoch), self.low.dtype)
        self.costs = self.score(self.positions)

    def _pulls(self) -> np.ndarray:
        """How far team j draws team i towards itself, as a share of their distance."""
        spread = np.ptp(self.costs)
        weight = np.exp((self.costs.max() - self.costs) / (spread or 1))
        weight = weight / weight.sum() + 0.1
        return 0.5 * np.maximum(weight / weight[:, None] - 1, 0)

    def _rebound(self, x: np.ndarray, epoch: int) -> np.ndarray:
        """Half of the values that left the bounds land near the best team; the rest are clipped."""
        rows, axes = np.nonzero((x < self.low) | (x > self.high))
        best = self.g_best.solution[axes]
        near = best + self.normal(len(axes)) / epoch * (best - x[rows, axes])
        lands = (self.uniform(len(axes)) <= 0.5) & (near >= self.low[axes])
        lands &= near <= self.high[axes]
        x[rows[lands], axes[lands]] = near[lands]
        return x


_OURS = {"SAEO": SAEO, "TWO": ArrayTWO, "AOA": ArrayAOA, RANDOM: RandomSearch}


def _ablation_name(switches: tuple[bool, ...]) -> str:
    on = list(itertools.compress(_MECHANISMS.values(), switches))
    return "SAEO" if all(switches) else " + ".join(["Base", *on])


# The eight variants of SAEO: each name gives the switches to pass to it.
ABLATION = {
    _ablation_name(switches): dict(zip(_MECHANISMS, switches, strict=True))
    for switches in sorted(itertools.product([False, True], repeat=3), key=sum)
}


@cache
def optimizer_class(name: str) -> type:
    """One of ours, one of the paper's short names, or any mealpy class name."""
    found = SAEO if name in ABLATION else _OURS.get(name)
    if found is None:
        stock = mealpy.get_all_optimizers(verbose=False)
        found = stock.get(RIVALS.get(name, name))
        if found is None:
            near = difflib.get_close_matches(name, [*ALGORITHMS, *stock], cutoff=0.4)
            raise ChlaError(f"There is no optimiser called {name!r}. The nearest are {near}.")
    return type(found.__name__, (found, LessBookkeeping), {})


def make_optimizer(name: str, epochs: int, pop_size: int) -> mealpy.Optimizer:
    kind = optimizer_class(name)
    try:
        return kind(epoch=epochs, pop_size=pop_size, **ABLATION.get(name, {}))
    except ValueError:
        raise ChlaError(f"{name} cannot run {epochs} epochs with {pop_size} individuals.") from None
