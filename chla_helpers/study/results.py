"""What a study publishes: the maps of a storm or a bloom, and pages with their credits."""

from collections.abc import Iterable
from typing import Literal

import pandas as pd
import xarray as xr

from ..core.errors import ChlaError
from ..core.settings import Event
from ..core.storage import render
from ..imagery.rasters import open_map
from ..maps.mapping import Mapper
from ..maps.states import CLEAR, NO_SCENE, OUTSIDE, in_words
from .inputs import MANIFEST_PREFIX, manifest_rows
from .study import Study

MapsByTitle = dict[str, xr.Dataset | str]  # text says why there is no map

IN_A_RUN = "CHLA_WRITES_REPORT"  # set for a kernel of `chla run`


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
            if mapper.imagery.metered and row.hidden and row.clear_share == 0:
                maps[title] = "under cloud"
                continue
            path = mapper.map(row.date, study.inputs.areas()[name])
            remark = f"{row.clear_share:.0%} clear"
            if row.status != CLEAR:
                remark += ": too little"
            kept = study.out.keep(path, f"{name}_{row.date:%Y-%m-%d}")
            maps[f"{title} ({remark})"] = open_map(kept, longest_side)
    return maps


def page_of(template: str, study: Study, **values: object) -> str:
    values |= {"title": study.settings.title or study.name, "settings": study.settings}
    return render(template, today=study.today, in_words=in_words, **values)


def data_credits(study: Study, others: Iterable[str | None]) -> list[str]:
    settings = study.settings
    found = [*settings.credits, *filter(None, others)]
    if MANIFEST_PREFIX in settings.model_dump_json():
        used = [row for row in manifest_rows() if study.name in row["study"].split()]
        found += [f"{row['credit']} ({row['licence']})." for row in used]
    from_satellite = settings.imagery and settings.sensor == "Sentinel-2" and not settings.simulated
    if from_satellite and not any("Copernicus" in credit for credit in found):
        found.append("Contains modified Copernicus Sentinel data.")
    return list(dict.fromkeys(found))
