"""What lets a mealpy optimiser score its whole population in one call."""

import mealpy
import numpy as np
from mealpy import Optimizer
from mealpy.utils.agent import Agent
from mealpy.utils.target import Target


class LessBookkeeping(mealpy.Optimizer):
    """Scores a population in one call, and skips the diversity statistics and the bar."""

    def check_problem(self, problem: mealpy.Problem, seed: int | None) -> None:
        super().check_problem(problem, seed)
        # Its logger stays silent. With any other value, mealpy draws a bar for every search.
        self.problem.log_to = "console"

    def update_target_for_population(self, pop: list[Agent]) -> list[Agent]:
        if self.mode == "swarm" and pop:
            errors = self.problem.fitness_of(np.array([agent.solution for agent in pop], "f4"))
            for agent, error in zip(pop, errors.tolist(), strict=True):
                agent.target = Target(error)
            self.nfe_counter += len(pop)
        return pop

    def track_optimize_step(self, *_: object) -> None:
        self.history.list_global_best_fit.append(self.history.list_global_best[-1].target.fitness)

    def track_optimize_process(self) -> None:
        pass


class ArrayOptimizer(Optimizer):
    """Subclasses write `step`. A problem with `fitness_of(matrix)` is scored in one call."""

    positions: np.ndarray
    costs: np.ndarray  # lower is better, also when the problem is a maximum

    def __init__(self, epoch: int = 500, pop_size: int = 50, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.epoch = self.validator.check_int("epoch", epoch, [1, 100_000])
        self.pop_size = self.validator.check_int("pop_size", pop_size, [5, 10_000])
        self.set_parameters(["epoch", "pop_size"])

    def step(self, epoch: int) -> None:
        raise NotImplementedError

    def before_main_loop(self) -> None:
        precision = getattr(self.problem, "precision", np.float64)
        self.sign = 1 if self.problem.minmax == "min" else -1
        self.low, self.high = self.problem.lb.astype(precision), self.problem.ub.astype(precision)
        self.positions = np.array([agent.solution for agent in self.pop], precision)
        self.costs = self.sign * np.array([agent.target.fitness for agent in self.pop], float)

    def evolve(self, epoch: int) -> None:
        self.step(epoch)
        # mealpy's history wants agents, and building fifty an epoch would cost more than the step.
        everyone = self.problem.save_population or epoch == self.epoch
        shown = range(self.pop_size) if everyone else [self.costs.argmin(), self.costs.argmax()]
        self.pop = [self._agent(row) for row in shown]

    def _agent(self, row: int | np.intp) -> Agent:
        return Agent(self.positions[row].astype(float), Target(self.sign * self.costs[row]))

    def score(self, positions: np.ndarray) -> np.ndarray:
        """Clip `positions` to the bounds, in place, and give their costs."""
        np.minimum(np.maximum(positions, self.low, out=positions), self.high, out=positions)
        self.nfe_counter += len(positions)
        if hasattr(self.problem, "fitness_of"):
            return self.sign * self.problem.fitness_of(positions)
        positions[:] = [self.problem.correct_solution(row) for row in positions]
        return self.sign * np.array([self.problem.get_target(row).fitness for row in positions])

    def keep_better(self, candidates: np.ndarray, always: int | None = None) -> None:
        costs = self.score(candidates)
        better = costs < self.costs
        if always is not None:
            better[always] = True
        self.positions[better], self.costs[better] = candidates[better], costs[better]

    def uniform(self, *shape: int) -> np.ndarray:
        return self.generator.random(shape, self.positions.dtype)

    def normal(self, *shape: int) -> np.ndarray:
        return self.generator.standard_normal(shape, self.positions.dtype)

    def anywhere(self, count: int) -> np.ndarray:
        return self.low + self.uniform(count, len(self.low)) * (self.high - self.low)
