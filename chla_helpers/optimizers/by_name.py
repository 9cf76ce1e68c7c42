"""Every optimiser by name."""

import difflib
import itertools
from functools import cache

import mealpy

from ..core.errors import ChlaError
from .overheads import LessBookkeeping
from .rivals import ArrayAOA, ArrayTWO, RandomSearch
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
_OURS = {"SAEO": SAEO, "TWO": ArrayTWO, "AOA": ArrayAOA, RANDOM: RandomSearch}
_MECHANISMS = {
    "nonlinear_weight": "weight",
    "levy_flight": "Lévy",
    "dynamic_crossover": "crossover",
}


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
