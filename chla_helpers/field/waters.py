"""A list of separate waters, by name: outlines, or points that stand for the water around them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from ..core.errors import ChlaError, Unstated, check_limit
from ..spectra.parameters import has_word
from .outlines import read_layer
from .samples import POSITION, read_positions, table_of_places
from .table_files import LAYER_SUFFIXES

AROUND_A_POINT = 0.0045  # degrees of latitude: 500 m
NEAR_DEGREES = 0.001  # a sample from a jetty can lie just outside the outline
_NAME = (
    "names?|nombre|nome?|naam|namn|lake|water|waterbody|reservoir|beach|site|station|.*名[称稱]?"
)
_TOTAL = r"(?i)(grand )?(totals?|sum|mean|average):?|[合总總][计計]"


def read_waters(path: Path, names: str | None = None) -> dict[str, shapely.Geometry]:
    """`names` is the header of the names, where that is not plain."""
    if path.suffix.lower() in LAYER_SUFFIXES:
        layer = read_layer(path)
        cells = layer.drop(columns="geometry").fillna("").astype(str).map(str.strip)
        shapes = list(layer.geometry.force_2d().make_valid())
    else:
        table = table_of_places(path)
        cells, shapes = table.cells, shapely.points(read_positions(table)[POSITION])
    check_limit("waters in a study", len(cells), path.name)
    named = zip(cells[_header(cells, names, path.name)], shapes, strict=True)
    # A spreadsheet's sum of coordinates can be a place on Earth.
    waters = {name: _outline(shape) for name, shape in named if not re.fullmatch(_TOTAL, name)}
    if unplaced := [name for name, shape in waters.items() if not shape]:
        raise ChlaError(
            f"{path.name} has no outline, or longitude and latitude, for {unplaced[:5]}."
        )
    return waters


def _header(cells: pd.DataFrame, stated: str | None, file: str) -> str:
    fit = [name for name in cells if cells[name].is_unique and cells[name].ne("").all()]
    in_words = [name for name in fit if cells[name].str.contains(r"[^\W\d_]{2}").any()]
    meant = [stated] if stated else [name for name in cells if has_word(name, _NAME)] or in_words
    if len(found := [name for name in meant if name in (in_words if len(meant) > 1 else fit)]) == 1:
        return found[0]
    raise Unstated(
        f"{file} needs one column that gives each water a name of its own; these could: {fit}. "
        'Choose with water_names = "its header", or give each row a name, and make them differ.',
        "water_names",
        fit,
    )


def _outline(shape: shapely.Geometry | None) -> shapely.Geometry | None:
    if not isinstance(shape, shapely.Point):
        return shape and shape.buffer(0)  # which leaves only its areas
    if not shape.is_valid or shape.is_empty:
        return None
    narrowing = np.cos(np.radians(shape.y))
    return shapely.affinity.scale(shape.buffer(AROUND_A_POINT, quad_segs=8), 1 / narrowing)


def water_of(places: pd.DataFrame, waters: dict[str, shapely.Geometry]) -> pd.Series:
    """The name of the water at each longitude and latitude, or "" for none."""
    points = shapely.points(places[POSITION].fillna(90).to_numpy(float))  # the pole has no water
    tree = shapely.STRtree(list(waters.values()))
    row, water = tree.query_nearest(points, NEAR_DEGREES, all_matches=False)
    found = pd.Series(np.array(list(waters))[water], places.index[row], object)
    return found.reindex(places.index, fill_value="")
