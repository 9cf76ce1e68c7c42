"""What a study publishes: the maps of a storm or a bloom, and the status page."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import jinja2
import pandas as pd
import xarray as xr

from ..core.errors import ChlaError, rounded
from ..core.settings import Event
from ..imagery.rasters import open_map
from ..maps.mapping import Mapper
from ..maps.states import CLEAR, NO_SCENE, OUTSIDE, bloom_risk, bloom_word, in_words
from ..models.regressor import Card
from .inputs import MANIFEST_PREFIX, WHOLE_AREA, manifest_rows
from .study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MapsByTitle = dict[str, xr.Dataset | str]  # text says why there is no map

IN_A_RUN = "CHLA_WRITES_REPORT"  # set for a kernel of `chla run`
OLD_AFTER_DAYS = 14  # a bloom can come or go in a fortnight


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


def render(template: str, study: Study, **values: object) -> str:
    """Fill in a page of the package. Whatever goes into it stays text."""
    pages = jinja2.Environment(loader=jinja2.PackageLoader("chla_helpers", ""), autoescape=True)
    pages.filters["png"] = partial(_png, simulated=study.settings.simulated)
    pages.filters |= {"rounded": rounded, "in_words": in_words}
    values |= {"title": study.settings.title or study.name, "settings": study.settings}
    return pages.get_template(template).render(today=study.today, **values)


def _png(figure: "Figure", simulated: bool) -> str:
    from ..plots.style import rendered

    return base64.b64encode(rendered(figure, "png", simulated)).decode()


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


def status_page(
    study: Study,
    series: pd.DataFrame,
    card: Card,
    figures: Mapping[str, "Figure"],
    notes: Sequence[str] = (),
    drifted: bool = False,
) -> Path:
    """Write `status.html`, a page for a manager, and open the report with the same answer.

    It gives the states of the places in a `zone_series`, and how far to trust the model of that
    `card`. The `figures` go under their headings.
    """
    risk = bloom_risk(series, today=study.today).reset_index()
    if not study.settings.areas:  # its one area goes by the study's name
        risk = risk.replace({"area": {WHOLE_AREA: study.settings.title or study.name}})
    areas = risk.astype(object).where(risk.notna(), None).to_dict("records")
    made_with = series.iloc[0]
    facts = {"areas": areas, "made_with": made_with, "word": bloom_word(made_with.parameter)}
    facts |= {
        "card": card,
        "drifted": drifted,
        "figures": figures,
        "old_after_days": OLD_AFTER_DAYS,
    }
    skipped = study.imagery.skipped()
    facts["skipped"] = skipped[skipped.date >= series.date[~series.hidden].max()].itertuples()
    answer = render("study/answer.html", study, **facts)
    study.out.record("status", "The page is status.html, in the study's folder.", html=answer)
    below = {"notes": notes, "credits": data_credits(study, [card.credit]), "kept": study.kept}
    links = {"has_calendar": (study.out.folder / "overpasses.ics").exists()}
    links["has_report"] = IN_A_RUN in os.environ  # any other report is of an earlier run
    page = render("study/status.html", study, answer=answer, areas=areas, **below, **links)
    return study.out.write("status.html", page.encode())
