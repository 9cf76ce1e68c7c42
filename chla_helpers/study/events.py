"""The maps and field points that a storm's or a bloom's figures are made of."""

from typing import Literal

import pandas as pd
import xarray as xr

from ..core.errors import ChlaError
from ..core.settings import Event
from ..imagery.cloud_survey import DATES_AT_ONCE, is_overcast, survey_cloud
from ..imagery.rasters import open_map
from ..maps.from_archive import Mapper
from ..maps.series import CLEAR, NO_SCENE, OUTSIDE
from .study import Study

MapsByTitle = dict[str, xr.Dataset | str]  # text says why there is no map


def event(study: Study, kind: Literal["storm", "bloom"], dates: str = "") -> Event:
    """Get the study's storm or bloom.

    Parameters
    ----------
    study : Study
    kind : {"storm", "bloom"}
    dates : str, optional
        Other dates to use, such as "2023-03-19, 2023-03-29". They drop the published values, and
        need no section in the study file.

    Returns
    -------
    Event
        Its name, dates, areas and published values.
    """
    stated = getattr(study.settings, kind)
    if stated is None and not dates:
        raise ChlaError(f"Give two or more DATES, or add a [{kind}] section to {study.path.name}.")
    changes: dict = {"dates": dates.replace(",", " ").split(), "published": {}} if dates else {}
    if stated is None:
        changes["name"] = f"The {kind}"
    found = getattr(study.with_settings(**{kind: changes}).settings, kind)
    return found.model_copy(update={"areas": found.areas or list(study.inputs.areas())})


def clearest_day(study: Study) -> pd.Timestamp:
    """Find the clearest of the dozen dates with the most samples, or else of the last dozen.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.Timestamp
    """
    imagery = study.imagery
    sampled = study.samples().date.value_counts().reindex(imagery.days, fill_value=0)
    busiest = sampled.sort_values(kind="stable").index[-DATES_AT_ONCE:]
    sky = survey_cloud(imagery, sorted(busiest), study.zones())
    return sky.clear_share.groupby("date").mean().sort_index(ascending=False).idxmax()


def event_maps(
    study: Study, mapper: Mapper, series: pd.DataFrame, longest_side: int = 900
) -> MapsByTitle:
    """Map each area on each date of a series, and save the maps as GeoTIFFs.

    Parameters
    ----------
    study : Study
    mapper : Mapper
    series : pandas.DataFrame
        From `zone_series`.
    longest_side : int
        As for `open_map`. The saved files keep every pixel.

    Returns
    -------
    dict
        By title: a map thinned for `plots.map_grid`, or text that says why there is none.
    """
    maps: MapsByTitle = {}
    for name, rows in series[series.kind == "area"].groupby("zone", sort=False):
        for row in rows.itertuples():
            title = f"{name}, {row.date:%Y-%m-%d}"
            if row.status in (NO_SCENE, OUTSIDE):
                maps[title] = row.status
                if row.status == NO_SCENE:
                    maps[title] += f"\n(try {mapper.imagery.nearest_days(row.date)})"
                continue
            too_cloudy = is_overcast(row.clear_share, study.settings.min_clear_share)
            if mapper.imagery.metered and too_cloudy:
                maps[title] = f"under cloud ({row.clear_share:.0%} clear)"
                continue
            path = mapper.map(row.date, study.inputs.areas()[name])
            remark = f"{row.clear_share:.0%} clear"
            if row.status != CLEAR:
                remark += ": too little"
            kept = study.out.keep(path, f"{name}_{row.date:%Y-%m-%d}")
            maps[f"{title} ({remark})"] = open_map(kept, longest_side)
    return maps
