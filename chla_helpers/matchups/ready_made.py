"""A table that already pairs samples with reflectance, and each of its rows' fates."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.errors import ChlaError, Unstated
from ..core.settings import MatchupTable, Preprocessing
from ..field.cells import numbers, read_times
from ..field.samples import SampleRows, locate, open_table, rows_of_table, together
from ..field.table_files import read_table
from ..field.tables import Table
from ..field.values import KEPT, give_fate, mark_repeats
from ..imagery.scene_names import band_at
from ..spectra.bands import (
    DN_PER_REFLECTANCE,
    POSSIBLE_REFLECTANCE,
    band_name,
    bands_in,
    sensor_of,
)
from ..spectra.flags import (
    UNCLASSIFIED,
    preprocess,
)
from ..spectra.parameters import split_unit
from .matching import BLOCKED, MATCHED_BY_DATE, OUTSIDE_WINDOW

_TO_REFLECTANCE = {"reflectance": 1.0, "rrs": np.pi, "dn": 1 / DN_PER_REFLECTANCE}
_PER_STERADIAN = r"(?i)rrs|sr\W*[-⁻][1¹]|[/(]\s*sr\b"


def read_matchup_table(
    paths: Sequence[Path],
    stations: Path | None,
    details: Path | None,
    steps: Preprocessing,
    sensor: str | None,
    form: MatchupTable,
) -> SampleRows:
    """The ledger of a ready-made table: every row, with its bands and its fate."""
    read = together(_rows(_joined(open_table(path, form), details, form), form) for path in paths)
    rows = locate(read.rows, stations, form)
    bands = bands_in(rows)
    give_fate(rows, rows[bands].isna().any(axis=1), "a band is missing")
    if form.require_positive:
        give_fate(rows, (rows[bands] <= 0).any(axis=1), "a band is zero or negative")
    camera = sensor_of(rows, sensor)
    if form.glint_corrected is None and steps.glint and camera.dark in bands:
        raise Unstated(
            f"{paths[0].name} has B11, and maps will have {steps.glint:g} × B11 taken from each "
            "band. If its bands are plain L2A, state glint_corrected = false to treat them alike; "
            "if that was already done, state glint_corrected = true.",
            "glint_corrected",
            ["false", "true"],
        )
    glint = steps.glint if form.glint_corrected is False else 0
    can_mask = steps.water_mask and {camera.green, camera.dark} <= set(bands)
    steps = steps.model_copy(update={"glint": glint, "water_mask": can_mask})
    pixels = preprocess(
        {name: column.to_numpy() for name, column in rows.filter([*bands, "SCL"]).items()},
        steps,
        sensor,
    )
    rows = rows.assign(**pixels)
    for flag, words in BLOCKED.items():
        give_fate(rows, rows["flags"] == flag, words)
    give_fate(rows, rows.station == "", "no station or position")
    if "image_date" in read.roles:
        give_fate(rows, ~(rows.gap_hours.abs() <= 24 * form.max_gap_days), OUTSIDE_WINDOW)
        kept = rows[rows.fate == KEPT].sort_values("gap_hours", key=abs, kind="stable")
        farther = kept.index[kept.duplicated(["station", "time", "value"])]
        give_fate(rows, rows.index.isin(farther), "a nearer image shows the same sample")
    if not form.keep_repeats:
        mark_repeats(rows, ["station", "time", "value", *bands])
    return read._replace(rows=rows.drop(columns="cells").replace({"fate": {KEPT: MATCHED_BY_DATE}}))


def _joined(table: Table, details: Path | None, form: MatchupTable) -> Table:
    """Add the columns of a second file, such as site names and dates, through a shared id."""
    if details is None:
        return table
    if not form.join_on:
        raise ChlaError("details needs join_on: the header that both files share.")
    other = read_table(details, {"id": form.join_on}, encoding=form.encoding)
    extra = other.cells.set_index(other.named(form.join_on))
    if extra.index.has_duplicates:
        raise ChlaError(f"{other.name} repeats a {form.join_on}, so its rows cannot be joined.")
    extra = extra[[name for name in extra if name not in table.cells]]
    cells = table.cells.join(extra, on=table.named(form.join_on)).fillna("")
    return replace(table, cells=cells)


def _rows(table: Table, form: MatchupTable) -> SampleRows:
    headers = _headers(table, form)
    rows, understood, roles = rows_of_table(
        replace(table, roles={"bands": [*headers.values()]}), form
    )
    spectra = pd.DataFrame(index=rows.index)
    for band, header in headers.items():
        kind = form.reflectance or ("rrs" if re.search(_PER_STERADIAN, header) else "reflectance")
        spectra[band] = numbers(table, table.column(header), form.decimal) * _TO_REFLECTANCE[kind]
        rows["rrs"] = kind == "rrs"
    if spectra.median().max() > 2:
        message = f'{table.name}: the bands are far above 1. State reflectance = "dn".'
        raise Unstated(message, "reflectance", ["dn"])
    rows = rows.join(spectra.where(spectra.clip(*POSSIBLE_REFLECTANCE) == spectra))
    if classes := [header for header in table.cells if band_name(header) == "SCL"]:
        rows["SCL"] = numbers(table, table.column(classes[0])).fillna(UNCLASSIFIED)
    rows["image_date"] = rows.date
    if header := _image_date(table, form, roles):
        roles = roles | {"image_date": [header]}
        only = replace(table, roles={"date": [header]})
        rows["image_date"] = read_times(only, form.timezone, form.date_order).date
    gap_hours = (rows.date - rows.image_date).dt.days * 24.0
    return SampleRows(rows.assign(gap_hours=gap_hours), understood, roles)


def _image_date(table: Table, form: MatchupTable, roles: dict[str, list[str]]) -> str:
    """A second date beside the bands may be the image's."""
    if form.image_date is not None:
        return form.image_date and table.named(form.image_date)
    if own := set(table.layout.columns.get("image_date", [])) & set(table.cells):
        return own.pop()
    unused = [name for name in table.cells if [name] not in roles.values()]
    if dates := table.could_fill("second date", unused):
        raise table.ask("", "another date may be the image's", dates, "image_date")
    return ""


def band_columns(table: Table) -> list[tuple[str, str]]:
    """Each header that names one band, after that band. An index such as B5_B4 names two."""
    found = []
    for header in table.cells:
        bands = {band_name(word) for word in re.split(r"[\W_]+", split_unit(header)[0])}
        if by_wavelength := re.fullmatch(
            r"(?i)(?:rrs|rho[sw])[\W_]?(\d{3,4})", split_unit(header)[0]
        ):
            bands = {band_at(int(by_wavelength[1]))}
        bands -= {None, "SCL", "B10"}
        if len(bands) == 1:
            found.append((str(bands.pop()), header))
    return found


def _headers(table: Table, form: MatchupTable) -> dict[str, str]:
    stated = [(band_name(band), table.named(header)) for band, header in form.bands.items()]
    found = [
        (band, header) for band, header in stated or band_columns(table) if band and band != "SCL"
    ]
    if not found:
        raise ChlaError(
            f"{table.name} needs one column for each band, called B2, B3 and so on. "
            'Or name them, with bands = { B2 = "its header" }.'
        )
    sets: dict[str, dict[str, str]] = {}
    for band, header in found:
        sets.setdefault(re.sub(r"(?i)b?\d+a?", "", header).strip("_ "), {})[band] = header
    if len(dict(found)) == len(found):
        return dict(found)
    if form.band_set not in sets:
        raise Unstated(
            f"{table.name} has the sets of bands {list(sets)}. State the one of surface "
            f'reflectance, as in band_set = "{next(iter(sets))}".',
            "band_set",
            list(sets),
        )
    return sets[form.band_set]
