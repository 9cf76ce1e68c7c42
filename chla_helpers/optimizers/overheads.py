"""mealpy's bookkeeping, trimmed to what a weight search needs. No optimiser's steps change."""

import mealpy
import numpy as np
from mealpy.utils.agent import Agent
from mealpy.utils.target import Target


class LessBookkeeping(mealpy.Optimizer):
    """Scores a population in one call, and skips the diversity statistics."""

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
