"""Which rows are of the surface water that a satellite sees."""

import re

import pandas as pd

from ..core.errors import Unstated
from ..core.settings import SampleFormat
from ..spectra.parameters import conversion, simplify, split_unit
from .cells import each, first_filled, matches, numbers, quantities
from .fates import KEPT, give_fate
from .headers import VOCABULARY, candidates
from .tables import Table
from .values import parameter_names

DEEP = "not at the surface"
# Readings this near in time at one place are a profile, if they differ this much in depth.
PROFILE_SECONDS, PROFILE_METRES = 600, 0.25
_SURFACE = VOCABULARY["surface"]
_SCUM = r".*(scum|skim).*"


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
    for header in table.headers("depth"):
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
    metres = pd.Series(float("nan"), rows.index)
    if (names := parameter_names(table)) is None:
        return metres
    for name, unknown_words in candidates("depth", names.unique()).items():
        if not unknown_words:
            values = numbers(table, table.require("value").where(names == name, ""), form.decimal)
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
