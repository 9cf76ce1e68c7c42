"""What `chla map` does: a GeoTIFF and a picture for each scene, on disk or in the catalogue."""

import math
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from pathlib import Path

import rasterio
import shapely
import xarray as xr
from PIL import Image

from ..core.errors import ChlaError, Unstated, check_limit, rounded
from ..core.settings import EARTH_SEARCH, Settings, validated
from ..core.storage import Cache, write_bytes
from ..field.outlines import zone_at
from ..imagery.catalogue import CatalogueImagery
from ..imagery.rasters import GDAL_CACHE_BYTES, open_map
from ..imagery.source import PREVIEW_PIXELS, NoScenes
from ..imagery.survey import latest_clear
from ..maps.layers import bands_of
from ..maps.mapping import earlier_map, map_scene
from ..maps.series import row_of_map
from ..maps.states import in_words
from ..models.regressor import Model
from ..plots.maps import map_grid, shared_scale
from ..plots.style import limits_of, log_norm, rendered

_SIGNATURE = {"Software": "chla map"}  # in a PNG, it shows that a later run may replace it
_SCALE_PIXELS, ANSWER_PIXELS = 300, 2000
_OPTION_ADVICE = {
    "offset": "Give --offset -1000 for files that carry the offset, or --offset 0 for "
    "files that do not. Map the two kinds in separate commands.",
    "bands": "List them all in order, as in --bands B1,B2,B3,B4,B5,B6,B7,B8,B8A.",
    "scale": "The option for it is --scale.",
}

NEARBY = timedelta(days=60)  # listed first, since a whole archive is thousands of items


def map_each(
    scenes: Sequence[Path],
    out: Path,
    model: Model,
    open_scene: Callable[[Path], xr.Dataset],
    outline: shapely.Geometry | None,
    limits: Sequence[float] | None,
    threshold: float | None,
) -> bool:
    """Map every scene that can be mapped, and say whether that was all of them."""
    log_norm([], limits=limits)  # refuses bad limits before any work
    targets = _targets(scenes, out)
    taken = {scene.resolve(): f"the scene {scene}" for scene in targets}
    mapped = {}
    for path, target in targets.items():
        try:
            if owner := taken.get(target.resolve()):
                raise ChlaError(f"The map would overwrite {owner}. Give another --out.")
            scene = open_scene(path)
            print(_map_one(scene, target, model, outline, named_by_user=target == out))
            print(_answer(open_map(target, ANSWER_PIXELS), model, outline, threshold))
            taken[target.resolve()], mapped[target] = f"the map of {path}", scene
        except (ChlaError, OSError) as error:
            which = f" in {path}" if len(targets) > 1 else ""
            print(f"Error{which}: {_with_option_advice(error)}", file=sys.stderr)
    scale = shared_scale([open_map(target, _SCALE_PIXELS) for target in mapped], {}, limits)
    for target, scene in mapped.items():
        _draw(scene, target, limits_of(scale), threshold)
    if len(mapped) < len(targets) > 1:
        print(f"{len(targets) - len(mapped)} of {len(targets)} scenes failed.", file=sys.stderr)
    return len(mapped) == len(targets)


def _targets(scenes: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Where each scene's map goes. A scene that is given twice is mapped once."""
    scenes = list({scene.resolve(): scene for scene in scenes}.values())
    names = _names(scenes)
    if out.is_dir() or not out.suffix:
        return {scene: out / f"{names[scene]}_map.tif" for scene in scenes}
    if out.suffix.lower() not in {".tif", ".tiff"}:
        raise ChlaError(f"--out must end in .tif or be a folder, and {out} is neither.")
    if len(scenes) == 1:
        return {scenes[0]: out}
    return {scene: out.with_stem(f"{out.stem}_{names[scene]}") for scene in scenes}


def _names(scenes: Sequence[Path]) -> dict[Path, str]:
    """Each scene's name, after its folder's if two scenes share it."""
    paths = {scene: scene.absolute() for scene in scenes}
    uses = Counter(path.stem.casefold() for path in paths.values())
    return {
        scene: path.stem if uses[path.stem.casefold()] == 1 else f"{path.parent.name}_{path.stem}"
        for scene, path in paths.items()
    }


def _map_one(
    scene: xr.Dataset,
    target: Path,
    model: Model,
    outline: shapely.Geometry | None,
    named_by_user: bool,
) -> str:
    """Write the GeoTIFF, and give what to tell the user."""
    picture = target.with_suffix(".png")
    title = _title(" ".join(scene.scenes), scene.attrs.get("date"))
    old = earlier_map(target)
    earlier = old and _title(old.get("scenes", "an unnamed scene"), old.get("date"))
    if earlier and earlier != title and not named_by_user:
        raise ChlaError(f"{target} is the map of {earlier}. Move it, or give another --out.")
    if picture.exists() and not _is_own_picture(picture):
        raise ChlaError(f"{picture} was not made by chla map. Move it, or give another --out.")

    tags = earlier_map(map_scene(model, scene, target, outline=outline))
    source = " from simulated data" if "SIMULATED" in tags else ""
    replaced = f", in place of the map of {earlier}" if earlier else ""
    water = f"{tags['water_km2']} km² of water, of which {tags['open_water_km2']} km² is open water"
    return f"Wrote {target} and {picture.name}{source}{replaced}: {water}. {tags['verdict']}"


def _answer(
    layers: xr.Dataset, model: Model, outline: shapely.Geometry | None, threshold: float | None
) -> str:
    row = row_of_map(layers, model.card_, outline, threshold)
    level = ""
    if row.estimate >= 0:
        level = f"The {row.rests_on} reads {'at least' if row.lower_bound else 'about'} "
        level += f"{rounded(row.estimate)} {row.unit}"
        level += f" ({rounded(row.low)} to {rounded(row.high)}). " if row.high > 0 else ". "
    against = f" at {threshold:g} {row.unit}" if threshold else ""
    if row.chance >= 0:
        level += f"The chance that a sample would reach the threshold is {in_words(row.chance)}. "
    return f"{level}State{against}: {row.state}, since {row.reason}."


def _draw(
    scene: xr.Dataset, target: Path, limits: Sequence[float], threshold: float | None
) -> None:
    layers = open_map(target, PREVIEW_PIXELS)
    colours = scene.rio.slice_xy(*layers.rio.bounds())
    colours = colours.thin(math.ceil(max(colours.sizes.values()) / PREVIEW_PIXELS))
    panels = {"True colour": colours, _title(layers.scenes, layers.attrs.get("date")): layers}
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES):
        figure = map_grid(panels, limits=limits, threshold=threshold, verdict=True)
    picture = rendered(figure, ["png"], "SIMULATED" in layers.attrs, metadata=_SIGNATURE)["png"]
    write_bytes(target.with_suffix(".png"), picture)


def _title(scene_name: str, date: str | None) -> str:
    return f"{scene_name} ({date})" if date else scene_name


def _is_own_picture(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return picture.info.get("Software") == _SIGNATURE["Software"]
    except (OSError, Image.DecompressionBombError):
        return False


def _with_option_advice(error: Exception) -> str:
    """A scene's errors say what to put in a study file, and this command has none."""
    if isinstance(error, Unstated) and error.key in _OPTION_ADVICE:
        return f"{error.cause} {_OPTION_ADVICE[error.key]}"
    return str(error)


def fetch_scene(
    area: shapely.Geometry, day: date | None, catalogue: str, offset: float | None, model: Model
) -> xr.Dataset:
    """The model's bands on that day, or else on the latest clear one."""
    options = {"source": "stac", "catalogue": catalogue or EARTH_SEARCH, "offset": offset}
    stated = {"timezone": zone_at(area), "area": list(area.bounds), "imagery": options}
    middle = day or date.today() - NEARBY
    with tempfile.TemporaryDirectory() as folder:

        def archive(**period: date) -> CatalogueImagery:
            settings = validated(Settings, stated | period, "The options")
            imagery = CatalogueImagery(area, settings, Cache(folder))
            pixels = math.prod(imagery.grid().shape)
            check_limit("pixels in the --area of chla map", pixels, "The area")
            return imagery.using(bands_of(model))

        try:
            imagery = archive(start=middle - NEARBY, end=middle + NEARBY)
            chosen = day or latest_clear(imagery)
        except NoScenes:
            imagery = archive()
            chosen = day or latest_clear(imagery)
        grid = imagery.grid().padded(imagery.grid().edge_pixels)
        scene = imagery.read(lambda scenes: dict(scenes(chosen)), grid)
        if not day:
            print(f"The latest clear view of the water is that of {chosen:%Y-%m-%d}.")
            skipped = imagery.skipped()
            for item in skipped[skipped.date >= chosen].itertuples():
                print(f"A scene of {item.date:%Y-%m-%d} had to be skipped, since {item.reason}.")
    return scene.assign_attrs(imagery.facts([chosen]))
