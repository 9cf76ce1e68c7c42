"""Every row of a file has a fate: it is kept, or has the first reason found to leave it out."""

import numpy as np
import pandas as pd

from ..core.errors import ChlaError

KEPT = "kept"


def give_fate(rows: pd.DataFrame, which: pd.Series | np.ndarray | bool, fate: str) -> None:
    """To those of the rows that have none yet."""
    rows.loc[which & (rows.fate == KEPT), "fate"] = fate


def mark_repeats(rows: pd.DataFrame, keys: list[str], fate: str) -> None:
    repeated = rows[rows.fate == KEPT].duplicated(keys)
    rows.loc[repeated.index[repeated], "fate"] = fate


def kept_rows(rows: pd.DataFrame) -> pd.DataFrame:
    kept = rows[rows.fate == KEPT].drop(columns="fate").reset_index(drop=True)
    if kept.empty:
        raise ChlaError(f"No usable samples. Rows by fate: {rows.fate.value_counts().to_dict()}.")
    return kept
