"""What counts as the same time of year."""

import pandas as pd


def by_season(rows: pd.DataFrame) -> pd.DataFrame:
    """Each row under its own `month`, and again under the month before and the month after."""
    months = [(rows.date.dt.month + step - 1) % 12 + 1 for step in (-1, 0, 1)]
    return pd.concat([rows.assign(month=month) for month in months], ignore_index=True)
