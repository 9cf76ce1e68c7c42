"""Where each row was taken: from its own cells, from other rows, or from a list of stations."""

from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..core.errors import ChlaError, Unstated
from ..spectra.parameters import has_word
from .cells import degrees, each, matches, numbers
from .headers import candidates
from .table_files import read_table
from .tables import Table

POSITION = ["longitude", "latitude"]


def read_positions(table: Table, crs: str | None = None) -> pd.DataFrame:
    """Degrees, or NaN."""
    switched_off = "" in map(table.stated.get, POSITION)
    if switched_off or not any(map(table.header, POSITION)):
        return pd.DataFrame(np.nan, index=table.cells.index, columns=POSITION)
    east, north = table.require("longitude"), table.require("latitude")
    x, y = _signed(east, "w|west"), _signed(north, "s|south")
    if crs := crs or table.layout.crs:
        from pyproj import CRS, Transformer

        if CRS(crs).is_projected:
            x, y = _metres(table, east), _metres(table, north)
        moved = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
        x, y = (pd.Series(values, index=x.index) for values in moved)
        region = CRS(crs).area_of_use
        if region and (y.median() < region.south - 5 or y.median() > region.north + 5):
            raise ChlaError(
                f"{table.name}: in {crs}, the positions lie near latitude {y.median():.0f}, where "
                f"it is not used. If {east.name!r} is the northing, state columns = "
                f'{{ latitude = "{east.name}", longitude = "{north.name}" }}.'
            )
    elif x.abs().median() > 360:
        raise Unstated(
            f"{table.name}: the positions are not in degrees. State their system, for example "
            'crs = "EPSG:32650".',
            "crs",
        )
    swapped = (y.abs() > 90) & (x.abs() <= 90)  # no latitude is that large
    x, y = x.mask(swapped, y), y.mask(swapped, x)
    valid = (x.abs() <= 360) & (y.abs() <= 90) & ((x != 0) | (y != 0))
    return pd.DataFrame({"longitude": x.mask(x > 180, x - 360), "latitude": y}).where(valid)


def _metres(table: Table, column: pd.Series) -> pd.Series:
    """338.000 has a thousands separator, since nobody samples 338 m from a grid's origin."""
    grouped = matches(column, r"\d{1,3}([.,]\d{3})+")
    return numbers(table, column.mask(grouped, column.str.replace(r"\D", "", regex=True)))


def _signed(column: pd.Series, negative: str) -> pd.Series:
    """A header such as "Latitude (°S)" gives the sign."""
    values = each(column, degrees).astype(float)
    return -values.abs() if has_word(str(column.name), negative) else values


def station_key(names: pd.Series) -> pd.Series:
    """The same for names that differ only in case, spacing or Unicode form."""

    return each(names, lambda name: " ".join(normalize("NFKC", name).casefold().split()))


def listed_positions(
    path: str | Path, wanted: pd.Series, crs: str | None, encoding: str | None
) -> pd.DataFrame:
    """A stations file's names and positions, by `station_key`. Names are where `wanted` are."""
    table = read_table(path, encoding=encoding)
    try:
        table.require("longitude")
        table.require("latitude")
    except Unstated as error:  # the setting that it advises is that of the samples
        raise ChlaError(
            f"{table.name} needs one column each called longitude and latitude; it has "
            f"{list(table.cells)}."
        ) from error
    headers = dict.fromkeys([*candidates("station", table.cells), *table.cells])
    sought = set(wanted) - {""}
    names = max(map(table.column, headers), key=lambda each: len(sought & set(station_key(each))))
    listed = read_positions(table, crs).assign(station=names, key=station_key(names))
    placed = listed[POSITION].notna().all(axis=1)
    listed = listed[(listed.key != "") & (placed | ~listed.key.isin(listed.key[placed]))]
    listed = listed.drop_duplicates(["key", *POSITION]).set_index("key")
    if listed.index.has_duplicates:
        name = listed.index[listed.index.duplicated()][0]
        raise ChlaError(f"{table.name} gives station {name!r} two positions. Keep one.")
    return listed
