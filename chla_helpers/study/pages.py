"""The status page, and what it shares with the report."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import numpy as np
import pandas as pd

from ..maps.risk import bloom_risk
from ..maps.states import bloom_word
from ..models.card import Card
from . import manifest
from .inputs import WHOLE_AREA
from .study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IN_A_RUN = "CHLA_WRITES_REPORT"  # set for a kernel of `chla run`
OLD_AFTER_DAYS = 14  # a bloom can come or go in a fortnight


def render(template: str, study: Study, **values: object) -> str:
    """Fill in a page of the package. Whatever goes into it stays text."""
    pages = jinja2.Environment(loader=jinja2.PackageLoader("chla_helpers", ""), autoescape=True)
    pages.filters["png"] = partial(_png, simulated=study.settings.simulated)
    pages.filters["rounded"] = partial(
        np.format_float_positional, precision=2, fractional=False, trim="-"
    )
    values |= {"title": study.settings.title or study.name, "settings": study.settings}
    return pages.get_template(template).render(today=study.today, **values)


def _png(figure: "Figure", simulated: bool) -> str:
    from ..plots.style import rendered

    return base64.b64encode(rendered(figure, "png", simulated)).decode()


def data_credits(study: Study, others: Iterable[str | None]) -> list[str]:
    settings = study.settings
    found = [*settings.credits, *filter(None, others)]
    if manifest.PREFIX in settings.model_dump_json():
        used = [row for row in manifest.entries() if study.name in row["study"].split()]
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
    answer = render("study/answer.html", study, **facts)
    study.out.record("status", "The page is status.html, in the study's folder.", html=answer)
    below = {"notes": notes, "credits": data_credits(study, [card.credit]), "kept": study.kept}
    links = {"has_calendar": (study.out.folder / "overpasses.ics").exists()}
    links["has_report"] = IN_A_RUN in os.environ  # any other report is of an earlier run
    page = render("study/status.html", study, answer=answer, areas=areas, **below, **links)
    return study.out.write("status.html", page.encode())
