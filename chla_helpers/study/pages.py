"""The status page, and what it shares with the report."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import jinja2
import pandas as pd

from . import manifest
from .study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OLD_AFTER_DAYS = 14  # a bloom can come or go in a fortnight


def render(template: str, study: Study, **values: object) -> str:
    """Fill in a page of the package. Whatever goes into it stays text."""
    pages = jinja2.Environment(loader=jinja2.PackageLoader("chla_helpers", ""), autoescape=True)
    pages.filters["png"] = partial(_png, simulated=study.settings.simulated)
    values |= {"title": study.settings.title or study.name, "settings": study.settings}
    return pages.get_template(template).render(today=local_today(study), **values)


def local_today(study: Study) -> date:
    return datetime.now(ZoneInfo(study.settings.timezone)).date()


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
    headline: str,
    states: pd.DataFrame,
    trust: str,
    maps: Mapping[str, "Figure"],
    series: Mapping[str, "Figure"],
    notes: Sequence[str] = (),
) -> Path:
    """Write `status.html`, a page for a manager, and open the report with the same answer.

    Parameters
    ----------
    study : Study
    headline : str
    states : pandas.DataFrame
        By area: state and detail in words, the date of the last clear view, and a level of
        "alert", "watch", "calm" or "unseen".
    trust : str
        How far to trust the model.
    maps, series : mapping of str to matplotlib.figure.Figure
        By description. The maps go in the report too.
    notes : sequence of str

    Returns
    -------
    Path
    """
    areas = states.assign(date=pd.to_datetime(states.date).dt.date).reset_index(names="name")
    areas = areas.astype(object).where(areas.notna(), None).to_dict("records")
    facts = {"headline": headline, "areas": areas, "trust": trust, "maps": maps}
    answer = render("study/answer.html", study, old_after_days=OLD_AFTER_DAYS, **facts)
    study.out.record("status", headline, html=answer)
    has = [path.name for path in study.out.folder.iterdir()]
    credits = data_credits(study, [study.model().card_.credit])
    below = {"series": series, "notes": notes, "has": has, "credits": credits, "kept": study.kept}
    page = render("study/status.html", study, answer=answer, areas=areas, **below)
    return study.out.write("status.html", page.encode())
