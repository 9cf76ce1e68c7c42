"""The weekly watch: every place's series, their ranking, and the page that says what to do."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely

from ..core.errors import ChlaError
from ..core.runtime import in_threads
from ..core.storage import atomic, digest
from ..imagery.rasters import open_map
from ..maps.mapping import Mapper
from ..maps.series import change_between, worst_spot, zone_series
from ..maps.states import CANNOT_TELL, FAILED, POSSIBLE, UNLIKELY, ZONE, bloom_risk, bloom_word
from ..models.regressor import Model
from ..plots.pictures import history, overview, side_by_side
from .inputs import WHOLE_AREA
from .results import IN_A_RUN, data_credits, page_of
from .study import Study

OLD_AFTER_DAYS = 14  # a bloom can come or go in a fortnight
WATERS_AT_ONCE = 3
PAGE_PIXELS, WIDEST_PICTURE = 16_000_000, 700  # in all its maps, which keeps it under 10 MB
AROUND_A_POINT = 0.005  # degrees


def watch(study: Study, model: Model | None = None) -> pd.DataFrame:
    """Make the series of every place in a study, on all of its dates.

    Parameters
    ----------
    study : Study
    model : fitted model, optional
        By default the study's own.

    Returns
    -------
    pandas.DataFrame
        As from `zone_series`, with each date's local `time` and processing `baseline`. One of
        several waters that fails has a single row, with the status "failed" and its `reason`.
    """
    waters, settings = study.waters(), study.settings
    model = model or study.model()

    def of_one(name: str) -> pd.DataFrame:
        one = waters[name]
        try:
            mapper, zones, tiles = one.mapper(model), one.zones(stations=True), one.imagery.granules
            rule = settings.bloom_threshold, settings.min_clear_share
            series = zone_series(mapper, zones, one.imagery.days, *rule)
        except ChlaError as error:
            if not name:
                raise
            row = {"date": pd.Timestamp(study.today), "kind": "area", "zone": name, "hidden": True}
            row |= {"state": CANNOT_TELL, "status": FAILED, "reason": str(error).rstrip(".")}
            return pd.DataFrame([row | {"lower_bound": False}])
        tiles = tiles.assign(time=tiles.time.dt.strftime("%H:%M").where(tiles.timed))
        by_date = tiles.groupby("date").agg(time=("time", "first"), baseline=("baseline", "max"))
        return series.join(by_date, on="date")

    series = pd.concat(_for_each(of_one, list(waters)), ignore_index=True)
    if series.status.eq(FAILED).all():
        raise ChlaError(f"Every water failed. The first, {series.zone[0]}: {series.reason[0]}.")
    made_with = ["parameter", "unit", "threshold"]
    return series.assign(**series[made_with].ffill().bfill())


def _for_each(work: Callable, names: list) -> list:
    """The first goes alone, so that what all share is done once."""
    return [work(names[0]), *in_threads(work, names[1:], "Waters", WATERS_AT_ONCE)]


def ranking(study: Study, series: pd.DataFrame) -> pd.DataFrame:
    """Rank a study's waters, or its areas and `[points]`, with what the lab last found.

    Parameters
    ----------
    study : Study
    series : pandas.DataFrame
        From `watch`.

    Returns
    -------
    pandas.DataFrame
        As from `bloom_risk`, with change_percent and rise_chance since the view before, and
        lab_date and lab_value, the highest of the last day's samples. If that is over the
        threshold, and no more than 14 days older than the view, it sets the state and goes first.
    """
    named = series[(series.kind == "area") | series.zone.isin(study.settings.points)]
    seen = named[named.estimate.notna()]
    before = seen.sort_values("date").groupby(ZONE)[["estimate", "low", "high"]].shift()
    changed = named.assign(**change_between(before, seen))
    table = bloom_risk(changed, today=study.today)

    samples = dict(list(study.samples().groupby("station"))) | study.inputs.samples_by_area()
    lab = pd.concat(samples, names=["area", "row"]).reset_index()
    lab = lab[(lab.date <= pd.Timestamp(study.today))].sort_values(["date", "value"])
    lab = lab.drop_duplicates("area", keep="last").set_index("area").reindex(table.index)
    view = pd.to_datetime(table.date).fillna(pd.Timestamp(study.today))
    recent = lab.date >= view - pd.Timedelta(days=OLD_AFTER_DAYS)
    threshold = series.threshold.iloc[0] or np.inf
    found = recent & (lab.bound >= 0) & (lab.value >= threshold)
    table = table.assign(lab_date=lab.date.dt.date, lab_value=lab.value, lab_bound=lab.bound)
    said = bloom_word(series.parameter.iloc[0]), "the latest sample is over the threshold"
    table.loc[found, ["risk", "reason"]] = said
    return pd.concat([table[found], table[~found]]).assign(by_lab=found, threshold=threshold)


def _view(study: Study, mapper: Mapper, place: pd.Series, side: int) -> dict[str, object]:
    """A place's pictures and its worst spot on its own last date. Its map is kept."""
    day, shape = pd.Timestamp(place.date), place.geometry
    outline = shape if shape.area else shape.buffer(AROUND_A_POINT).envelope
    path = mapper.map(day, outline)
    study.out.keep(path, f"{place.name}_{day:%Y-%m-%d}")

    def drawn() -> str:
        layers = open_map(path, side)
        spot = worst_spot(layers, shape) if shape.area else shape
        return json.dumps(side_by_side(layers, mapper.imagery.scene(day, outline), spot, shape))

    skipped = mapper.imagery.skipped()
    view = json.loads(study.cache.text("views", digest(path.name, shape.wkb_hex, side), drawn))
    return view | {"skipped": skipped[skipped.date >= day].to_dict("records")}


def status_page(
    study: Study, series: pd.DataFrame, notes: Sequence[str] = (), drifted: bool = False
) -> Path:
    """Write `status.html`, which says what to do, and its table as CSV and GeoPackage.

    Parameters
    ----------
    study : Study
    series : pandas.DataFrame
        From `watch`.
    notes : list of str
        Sentences to add.
    drifted : bool
        Whether new samples disagree with a frozen model.

    Returns
    -------
    Path
    """
    model, waters, table = study.model(), study.waters(), ranking(study, series)
    points = {name: shapely.Point(at) for name, at in study.settings.points.items()}
    table["geometry"] = table.index.map(points | study.inputs.areas())
    side = min(WIDEST_PICTURE, int((PAGE_PIXELS / len(table)) ** 0.5))

    def of_one(name: str) -> dict[str, object]:
        place, one = table.loc[name], waters.get(name, study)
        own = series[(series.zone == name) & (series.date <= pd.Timestamp(study.today))]
        view = _view(one, one.mapper(model), place, side) if pd.notna(place.date) else {}
        return view | {"history": history(own)}

    views = pd.DataFrame(_for_each(of_one, list(table.index)), table.index)
    table = table.join(views.reindex(columns=["longitude", "latitude"]))
    _save(study, table.assign(model=model.card_.verdict))

    # A study's only area goes by its name.
    places = table.join(views.drop(columns=table.columns, errors="ignore"))
    places = places.rename({WHOLE_AREA: study.settings.title or study.name}).reset_index()
    card = model.card_
    facts: dict = {
        "places": places.astype(object).where(places.notna(), None).to_dict("records"),
        "word": bloom_word(card.parameter),
        "card": card,
        "drifted": drifted,
        "old_after_days": OLD_AFTER_DAYS,
    }
    answer = page_of("study/answer.html", study, **facts)
    study.out.record("status", "The page is status.html, in the study's folder.", html=answer)
    facts |= {"groups": _by_action(facts["places"]), "overview": overview(table.geometry)}
    facts |= {"notes": notes, "credits": data_credits(study, [card.credit]), "kept": study.kept}
    facts["has_calendar"] = (study.out.folder / "overpasses.ics").exists()
    facts["has_report"] = IN_A_RUN in os.environ  # any other report is of an earlier run
    return study.out.write("status.html", page_of("study/status.html", study, **facts).encode())


def _by_action(places: list[dict]) -> dict[str, list[dict]]:
    groups: dict[str, list[dict]] = {"urgent": [], "maybe": [], "unseen": [], "calm": []}
    for place in places:
        calm = "calm" if (place["days_old"] or 0) <= OLD_AFTER_DAYS else "unseen"
        action = {POSSIBLE: "maybe", CANNOT_TELL: "unseen", UNLIKELY: calm}
        groups[action.get(place["risk"], "urgent")].append(place)
    return groups


def _save(study: Study, table: pd.DataFrame) -> None:
    study.out.save(table.drop(columns="geometry"), "09_bloom_risk")
    layer = geopandas.GeoDataFrame(table.reset_index(), crs="EPSG:4326")
    layer[["date", "lab_date"]] = layer[["date", "lab_date"]].astype("string")
    with atomic(study.out.folder / "tables/09_bloom_risk.gpkg") as scratch:
        # Older QGIS warns of a later version.
        layer.assign(simulated=study.settings.simulated).to_file(scratch, VERSION="1.2")
