"""Each row's measured value and depth, and its fate: kept, or the first reason to leave it out."""

import re

import numpy as np
import pandas as pd

from ..core.errors import ChlaError, Unstated
from ..core.settings import SampleFormat
from ..spectra.parameters import (
    conversion,
    is_chlorophyll,
    kind_of,
    simplify,
    split_unit,
)
from .cells import each, first_filled, is_missing_code, matches, numbers, quantities
from .tables import PLAIN, VOCABULARY, Table, candidates, method_rank, odd_names

KEPT = "kept"

_BELOW = (
    r"[<≤＜].*|trace|n\.?d\.?|bdl|u|lt|[a-z ]*below.*(limit|detection)|not? ?-?detect.*|"
    r"not present|between .*limit|detected not quantified|less than.*|微量"
)
_ABOVE = r"[>≥＞].*|gt|[a-z ]*above.*limit|greater than.*"
_BEFORE_A_NUMBER = r"^(?:[<>≤≥＜＞=]+|E )"  # E is for estimated
_NOTHING_TO_SAY = r"|=|-|na|n/a|nan|ok|good|none|false"

DEEP = "not at the surface"
# Readings this near in time at one place are a profile, if they differ this much in depth.
PROFILE_SECONDS, PROFILE_METRES = 600, 0.25
_SURFACE = VOCABULARY["surface"]
_SCUM = r".*(scum|skim).*"


def give_fate(rows: pd.DataFrame, which: pd.Series | np.ndarray | bool, fate: str) -> None:
    """To those of the rows that have none yet."""
    rows.loc[which & (rows.fate == KEPT), "fate"] = fate


def mark_repeats(rows: pd.DataFrame, keys: list[str]) -> None:
    """In one file, a repeat has the same `cells`. Files that overlap can differ in their layout."""
    kept = rows[rows.fate == KEPT]
    new = ~kept.duplicated(["file", "cells"])
    replicate = new.groupby([kept[key] for key in ["file", *keys]], dropna=False).cumsum()
    repeated = kept.assign(replicate=replicate).duplicated([*keys, "replicate"])
    rows.loc[repeated.index[repeated], "fate"] = "repeats an earlier row"


def kept_rows(rows: pd.DataFrame) -> pd.DataFrame:
    kept = rows[rows.fate == KEPT].drop(columns="fate").reset_index(drop=True)
    if kept.empty:
        raise ChlaError(f"No usable samples. Rows by fate: {rows.fate.value_counts().to_dict()}.")
    return kept


def parameter_names(table: Table) -> pd.Series:
    """In a long table, each row's parameter."""
    return each(table.text("parameter"), table.layout.renamed)


def is_wanted(table: Table, form: SampleFormat) -> pd.Series:
    names = parameter_names(table)
    if "parameter" not in table.roles:
        return names == ""
    present, odd = list(names.unique()), []
    wanted = {simplify(table.layout.renamed(name)) for name in form.select or [form.parameter]}
    found = [name for name in present if {simplify(name), simplify(split_unit(name)[0])} & wanted]
    if not form.select and is_chlorophyll(form.parameter):
        found, odd = list(filter(is_chlorophyll, present)), odd_names(present)
    if odd or not found:
        likely = found + odd or present
        raise Unstated(
            f"{table.name}: cannot tell which of the parameters {likely[:30]} are "
            f'{form.parameter}. List those that are, as in select = ["{likely[0]}"].',
            "select",
            likely,
        )
    return names.isin(found)


def add_values(rows: pd.DataFrame, table: Table, form: SampleFormat) -> list[str]:
    """Add `value`, `censored` and `bound`, and give the kept rows' units as written."""
    candidate = rows.fate == KEPT
    text, own_units = quantities(table.text("value").where(candidate, ""))
    qualifiers = [
        table.column(name).where(candidate, "") for name in table.roles.get("qualifier", [])
    ]
    below, above = (_any_match([text, *qualifiers], pattern) for pattern in (_BELOW, _ABOVE))
    bare = each(text, lambda cell: re.sub(_BEFORE_A_NUMBER, "", cell))
    written = numbers(table, bare, form.decimal)
    limit_text, limit_units = quantities(table.text("limit").where(below | above, ""))
    limits = numbers(table, limit_text, form.decimal)
    at_limit = ~(written > 0) & limits.notna()
    written = written.mask(at_limit, limits)
    own_units = own_units.mask(at_limit, first_filled(limit_units, table.text("limit_unit")))

    _reject_qualified(rows, table, qualifiers, form)
    give_fate(rows, below & written.isna(), "below detection, with no limit given")
    give_fate(rows, written.isna() & matches(text, r".*\d.*"), "unreadable value")
    give_fate(rows, written.isna(), "no value")
    give_fate(rows, is_missing_code(written), "a missing-value code")
    give_fate(rows, written <= 0, "zero or negative value")
    units = _units(rows, table, form, own_units)
    rows["value"] = written.mask(below, written / 2) * _factors(rows, table, form, units)
    rows["censored"], rows["bound"] = below | above, 1 * above - below
    return list(units[rows.fate == KEPT].unique())


def _any_match(columns: list[pd.Series], pattern: str) -> pd.Series:
    return pd.concat([matches(column, f"(?i){pattern}") for column in columns], axis=1).any(axis=1)


def _reject_qualified(
    rows: pd.DataFrame, table: Table, qualifiers: list[pd.Series], form: SampleFormat
) -> None:
    bad = table.layout.bad_qualifiers if form.bad_qualifiers is None else form.bad_qualifiers
    for column in qualifiers:
        understood = matches(column, f"(?i){_BELOW}|{_ABOVE}|{_NOTHING_TO_SAY}")
        unknown = list(column[~understood].unique())
        # One code on every row sets none of them apart.
        sets_rows_apart = unknown and column[rows.fate == KEPT].nunique() > 1
        if sets_rows_apart and form.bad_qualifiers is None and table.layout is PLAIN:
            raise Unstated(
                f"{table.name}: {column.name!r} holds the codes {unknown[:20]}. List those that "
                f'mark a bad value, as in bad_qualifiers = ["{unknown[-1]}"], or [] for none.',
                "bad_qualifiers",
                unknown,
            )
        give_fate(rows, column.isin(bad), "its qualifier marks it as bad")


def _units(rows: pd.DataFrame, table: Table, form: SampleFormat, own: pd.Series) -> pd.Series:
    """A row's unit is in its value's cell, its unit cell, its parameter's name, or the header."""
    in_name = each(parameter_names(table), _unit_in)
    in_header = split_unit(str(table.text("value").name))[1]
    units = first_filled(own, table.text("unit"), in_name, in_header).where(rows.fate == KEPT, "")
    if form.file_unit:
        # It corrects a wrong or unknown unit, but cannot make RFU or mg/m² a concentration.
        kinds = {None, kind_of(form.file_unit)}
        return each(units, lambda unit: form.file_unit if kind_of(unit) in kinds else unit)
    stated = list(units[units != ""].unique())
    if len(stated) == 1:
        return units.replace("", stated[0])
    if len({conversion(unit, stated[0]) for unit in stated}) > 1:
        give_fate(rows, units == "", "no unit, in a file of several")
    return units


def _unit_in(name: str) -> str:
    """In "Chlorophyll a (probe)", the bracket holds no unit."""
    unit = split_unit(name)[1]
    return unit if kind_of(unit) or not is_chlorophyll(name) else ""


def _factors(rows: pd.DataFrame, table: Table, form: SampleFormat, units: pd.Series) -> pd.Series:
    present = list(units[rows.fate == KEPT].value_counts().index)
    target = form.unit or (
        "µg/L" if is_chlorophyll(form.parameter) else next(filter(None, present), "")
    )
    factors = {unit: conversion(unit, target) for unit in present}
    if present and not any(factors.values()):
        problem = f"{table.name}: cannot convert {present[0]!r} to {target!r}."
        if kind_of(present[0]):
            raise ChlaError(
                f'{problem} To map it as it is, set the study\'s unit = "{present[0]}".'
            )
        advice = f'If it only spells a unit another way, state that, as in file_unit = "{target}".'
        raise Unstated(f"{problem} {advice}", "file_unit", [target])
    for unit, factor in factors.items():
        if factor is None:
            give_fate(rows, units == unit, f"in another unit ({unit})")
    return units.map(factors).astype(float)


def keep_best_method(rows: pd.DataFrame, table: Table) -> None:
    """Where one visit has Chl-a under several names."""
    ranks = each(parameter_names(table), method_rank).where(rows.fate == KEPT)
    visit = [rows.station, rows.time, rows.longitude, rows.latitude]
    best = ranks.astype(float).groupby(visit, dropna=False).transform("max")
    give_fate(rows, ranks < best, "the visit has a preferred measure of Chl-a")


def keep_surface(rows: pd.DataFrame, table: Table, form: SampleFormat) -> None:
    depths, layers = each(table.text("depth"), simplify), each(table.text("layer"), simplify)
    metres = _metres(table, form, rows.fate == KEPT)
    metres = metres.fillna(_metres_in_other_rows(rows, table, form))
    give_fate(
        rows, matches(depths, _SCUM) | matches(layers, _SCUM), "a skim of scum, not the water"
    )
    give_fate(rows, ~matches(layers, _SURFACE) | (metres > form.max_depth), DEEP)
    give_fate(rows, metres.isna() & ~matches(depths, _SURFACE), DEEP)
    give_fate(rows, _under_a_shallower_reading(rows, metres), DEEP)


def _metres(table: Table, form: SampleFormat, wanted: pd.Series) -> pd.Series:
    metres = pd.Series(float("nan"), table.cells.index)
    for header in table.roles.get("depth", []):
        text, units = quantities(table.column(header).where(wanted & metres.isna(), ""))
        # A sample drawn over 0-2 m counts at its lower end.
        text = each(text, lambda cell: re.sub(r"^[\d.,]+\s*(-|–|to)\s*|^<\s*", "", cell))
        values = numbers(table, text, form.decimal).abs()
        units = first_filled(units, table.text("depth_unit"), split_unit(header)[1])
        for unit in units[values.notna()].unique():
            if (factor := conversion(form.depth_unit or unit, "m")) is None:
                raise Unstated(
                    f"{table.name}: {unit!r} of {header!r} is not a known unit of depth. State it, "
                    'as in depth_unit = "m".',
                    "depth_unit",
                    ["m", "cm", "ft"],
                )
            metres = metres.fillna(values.where(units == unit) * factor)
    return metres


def _metres_in_other_rows(rows: pd.DataFrame, table: Table, form: SampleFormat) -> pd.Series:
    """A long table can list the sample's depth as one more parameter of the visit."""
    metres, names = pd.Series(float("nan"), rows.index), parameter_names(table)
    for name, unknown_words in candidates("depth", names.unique()).items():
        if not unknown_words:
            values = numbers(table, table.text("value").where(names == name, ""), form.decimal)
            units = first_filled(table.text("unit"), split_unit(name)[1])
            factors = each(units, lambda unit: conversion(unit, "m"))
            metres = metres.fillna(values.abs() * factors.astype(float))
    return metres.groupby([rows.station, rows.time]).transform("min")


def _under_a_shallower_reading(rows: pd.DataFrame, metres: pd.Series) -> pd.Series:
    """Within one profile only: a sonde's log and a transect keep all their readings."""
    known = rows.assign(metres=metres)[(rows.fate == KEPT) & metres.notna()]
    place = known.groupby(["station", "date", "longitude", "latitude"], dropna=False).ngroup()
    # Laying the places end to end, far apart, lets one rolling window serve them all.
    seconds = (known.time.dt.tz_localize(None) - known.date).dt.seconds + 100_000 * place
    along = known[["metres"]].assign(at=seconds.astype("datetime64[s]")).sort_values("at")
    nearby = along.rolling(f"{2 * PROFILE_SECONDS}s", on="at", center=True, closed="both").min()
    return metres > nearby.metres.reindex(rows.index) + PROFILE_METRES
