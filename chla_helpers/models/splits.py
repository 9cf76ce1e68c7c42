"""Seeded ways to hold rows out. Each gives masks that are True for the held-out rows."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit

from ..core.errors import ChlaError

type Groups = Sequence[Hashable] | np.ndarray | pd.Series | pd.Index  # one label a row

FEWEST_GROUPS = 3
# Dates of one field campaign share their weather, haze and bloom, and so their errors.
CAMPAIGN_GAP_DAYS, LONGEST_BLOCK_DAYS = 15, 60


def group_codes(groups: Groups | None, count: int) -> np.ndarray:
    """Groups as integers. Nearby dates make one group. With no groups, each row is its own."""
    if groups is None:
        return np.arange(count)
    if len(groups) != count:
        raise ChlaError(f"There are {len(groups)} groups for {count} rows; give one for each row.")
    dates = as_dates(groups)
    labels = np.asarray(groups) if dates is None else _blocks(dates)
    return pd.factorize(labels, use_na_sentinel=False)[0]


def as_dates(groups: Groups) -> pd.DatetimeIndex | None:
    """The groups as days if they are dates, also after a trip through a CSV."""
    text = pd.Series(np.asarray(groups)).astype(str).str.extract(r"^(\d{4}-\d\d-\d\d)(?:$|[ T])")[0]
    days = pd.DatetimeIndex(pd.to_datetime(text, format="%Y-%m-%d", errors="coerce"))
    return None if days.hasnans else days


def _blocks(dates: pd.DatetimeIndex) -> np.ndarray:
    """Runs of dates with short gaps. A long run, as in weekly monitoring, is cut evenly."""
    days, which = np.unique((dates - dates.min()).days, return_inverse=True)
    runs = pd.Series(days).groupby(np.cumsum(np.diff(days, prepend=0) > CAMPAIGN_GAP_DAYS))
    first = runs.transform("min")
    length = runs.transform("max") - first + 1
    block_length = length / np.ceil(length / LONGEST_BLOCK_DAYS)
    starts = first + (days - first) // block_length * block_length
    return starts.to_numpy()[which]


def held_out_share(
    count: int, seed: int = 0, groups: Groups | None = None, share: float = 0.3
) -> np.ndarray:
    """The paper's 7:3 split, as a mask over `count` rows that is True for the held-out `share`.

    With `groups`, such as each row's date, whole groups are held out.
    """
    codes = group_codes(groups, count)
    if len(set(codes)) < FEWEST_GROUPS:
        raise ChlaError(
            f"A split needs {FEWEST_GROUPS} or more rows, dates or stations to draw on."
        )
    splitter = GroupShuffleSplit(1, test_size=share, random_state=seed)
    _, held_out = next(splitter.split(codes, groups=codes))
    return np.isin(np.arange(count), held_out)


def folds(codes: np.ndarray, rng: np.random.Generator, count: int = 5) -> np.ndarray:
    """Folds × rows. Groups stay whole, and join the smallest fold in a random order.

    scikit-learn's GroupKFold either balances the folds or shuffles them, not both.
    """
    codes = np.unique(codes, return_inverse=True)[1]
    sizes = np.bincount(codes)
    filled = np.zeros(min(count, len(sizes)), int)
    fold_of = np.empty(len(sizes), int)
    for group in np.argsort(-sizes * rng.uniform(0.2, 1, len(sizes))):
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return fold_of[codes] == np.arange(len(filled))[:, None]


def as_splits(held_out: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The masks as scikit-learn's `cv` takes them."""
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in held_out]


def enough_groups(codes: np.ndarray) -> np.ndarray:
    """With too few groups to hold any out, each row has to count as one."""
    return codes if codes.max() + 1 >= FEWEST_GROUPS else np.arange(len(codes))
