"""Real L2A matchups from lakes, rivers and estuaries of the USA. No model is trained on them."""

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN

from chla_helpers.study.inputs import fetch

OTHER_METHODS = "Biomass|5 micron|in situ|YSI"
SAME_WATER_KM, EARTH_RADIUS_KM = 10, 6371


def usa_matchups() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Reflectance, and each row's date, value and water. B8 is simulated, as 0.9 × B7."""
    rows = pd.read_csv(*fetch("usa/*.csv"), encoding="latin-1")
    other = rows.Method_Description.str.contains(OTHER_METHODS, na=False)
    rows = rows[(rows.Parameter == "Chl") & (rows.Units != "RFU") & ~other & (rows.WQ_Value > 0)]
    bands = ["B2", "B3", "B4", "B5", "B6", "B7"]
    visits = rows.groupby(["Site_ID", pd.to_datetime(rows.Date).rename("date")])
    rows = visits[[*bands, "WQ_Value", "Latitude", "Longitude"]].median().reset_index()
    chained = DBSCAN(SAME_WATER_KM / EARTH_RADIUS_KM, min_samples=1, metric="haversine")
    rows["water"] = chained.fit_predict(np.radians(rows[["Latitude", "Longitude"]])).astype(str)
    X = rows[bands].assign(B8=0.9 * rows.B7) / 10_000
    return X, rows.rename(columns={"WQ_Value": "value"})[["date", "value", "water"]]
