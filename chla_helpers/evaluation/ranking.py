"""Which differences between optimisers are more than the luck of the seeds."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ..core.words import listed


class Significance(NamedTuple):
    """What `significance` found.

    Attributes
    ----------
    friedman_p : float
        For any difference at all. With two algorithms, it is Wilcoxon's p.
    pairs : pandas.DataFrame
        Each algorithm's mean rank and, against the reference, its median gap, p and Holm p.
    sentence : str
        The finding in words.
    """

    friedman_p: float
    pairs: pd.DataFrame
    sentence: str


def holm(p_values: pd.Series) -> pd.Series:
    ordered = p_values.sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)[p_values.index]


def significance(
    runs: pd.DataFrame, reference: str = "SAEO", metric: str = "test rmse", level: float = 0.05
) -> Significance:
    """A Friedman test on paired runs, then Wilcoxon tests against `reference`, Holm-corrected.

    Parameters
    ----------
    runs : pandas.DataFrame
        The `runs` of a `compare` result.
    reference : str
        The algorithm that the others are tested against.
    metric : str
        A column of `runs` in which lower is better.
    level : float
        The p below which a difference counts.

    Returns
    -------
    Significance
        With `sentence`, `pairs` and `friedman_p`.
    """
    errors = runs.pivot(index="run", columns="algorithm", values=metric)
    gaps = errors.drop(columns=reference).sub(errors[reference], axis=0)
    # The test is undefined when every run ties.
    raw = gaps.apply(lambda gap: stats.wilcoxon(gap).pvalue if gap.any() else 1.0)
    if errors.shape[1] > 2:
        overall = stats.friedmanchisquare(*errors.to_numpy().T).pvalue
    else:
        overall = min(raw, default=1.0)
    pairs = pd.DataFrame(
        {"mean rank": errors.rank(axis=1).mean(), "median gap": gaps.median(), "p": raw}
    ).assign(**{"Holm p": holm(raw)})
    pairs = pairs.sort_values("mean rank").rename_axis("algorithm")
    real = pairs[(pairs["Holm p"] < level) & (overall < level)]
    sides = {
        "better": real.index[real["median gap"] > 0],
        "worse": real.index[real["median gap"] < 0],
    }
    findings = [
        f"{reference} is {side} than {listed(names)}" for side, names in sides.items() if len(names)
    ]
    smallest_possible_p = 2.0 ** (1 - len(errors)) * len(raw)
    if findings:
        finding = f"{', and '.join(findings)}; no other difference from it is real"
    elif smallest_possible_p >= level:
        finding = (
            f"{len(errors)} runs are too few to show that any of them differs from {reference}"
        )
    else:
        finding = f"none differs from {reference} by more than chance"
    place = pairs.index.get_loc(reference) + 1
    sentence = (
        f"By mean rank in {metric.replace('rmse', 'RMSE')}, {pairs.index[0]} comes first"
        + ("" if place == 1 else f" and {reference} is number {place}")
        + f" of {len(pairs)} (Friedman p = {overall:.2g}); after Holm's correction, {finding}."
    )
    return Significance(float(overall), pairs, sentence)
