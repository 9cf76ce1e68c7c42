"""Points and outlines from GIS files, always in longitude and latitude."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

import shapely
import tzfpy

from ..core.errors import ChlaError, check_file

if TYPE_CHECKING:
    import geopandas


def read_layer(path: Path) -> "geopandas.GeoDataFrame":
    import geopandas

    check_file(path)
    try:
        source = _zipped_shapefile(path) if path.suffix.lower() == ".zip" else path
        layers = list(geopandas.list_layers(source).dropna().name)
        if len(layers) != 1:
            raise ChlaError(f"{path.name} has the layers {layers}. Export the one to use.")
        layer = geopandas.read_file(source, layer=layers[0])
    except (RuntimeError, BadZipFile) as error:
        raise ChlaError(f"{path.name} is not a readable GIS layer: {error}") from None
    if layer.crs is None:
        raise ChlaError(f"{path.name} has no coordinate system. Keep its .prj file with it.")
    layer = layer.to_crs(4326)
    if (abs(layer.total_bounds) > [180, 90, 180, 90]).any():
        raise ChlaError(
            f"{path.name} claims to be in degrees but reaches {layer.total_bounds.round(1)}. "
            "Export it again with its true coordinate system, longitude first."
        )
    return layer


def _zipped_shapefile(path: Path) -> str:
    with ZipFile(path) as archive:
        names = [
            n for n in archive.namelist() if n.lower().endswith(".shp") and "__MACOSX" not in n
        ]
    if len(names) != 1:
        raise ChlaError(
            f"{path.name} must hold one shapefile; it has {names}. Unzip any other table first."
        )
    return f"/vsizip/{path.resolve()}/{names[0]}"


def read_outline(source: str | Path | Sequence[float]) -> shapely.Geometry:
    """One shapely polygon from a GIS file, or from west, south, east, north."""
    if not isinstance(source, str | Path):
        return shapely.box(*source)
    shapes = read_layer(Path(source)).geometry.force_2d().make_valid().explode()
    polygons = shapes[shapes.geom_type.isin(["Polygon", "MultiPolygon"])]
    if polygons.empty:
        raise ChlaError(f"{Path(source).name} holds no polygon. An outline must be a closed area.")
    return polygons.union_all()


def zone_at(place: shapely.Geometry) -> str:
    """The name of its time zone."""
    return tzfpy.get_tz(place.centroid.x, place.centroid.y)
