"""One model on one scene from disk, with no study."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import rasterio
import shapely
import xarray as xr
from rasterio.windows import Window

from ..core.errors import ChlaError
from ..core.settings import Preprocessing
from ..imagery.grids import Grid
from ..imagery.scenes import open_scene
from ..imagery.source import Scenes, run_locally
from ..models.global_model import GlobalModel
from ..models.regressor import Model
from ..spectra.bands import bands_in, sensor_of
from ..spectra.flags import MASK_LAYERS, NO_DATA
from .layers import as_stored, map_layers, require_sensor
from .writing import map_tags, write_map


def map_scene(
    model: Model,
    scene: xr.Dataset | str | Path,
    out_path: str | Path,
    preprocessing: Preprocessing | None = None,
    outline: shapely.Geometry | None = None,
) -> Path:
    """Correct, mask and predict a scene, block by block, into a cloud-optimised GeoTIFF.

    Parameters
    ----------
    model : BPRegressor, ChlaRegressor or GlobalModel
        Fitted.
    scene : xarray.Dataset, str or Path
        From `open_scene` and not yet corrected, or a path for it to open.
    out_path : str or Path
        Only an earlier map is ever replaced.
    preprocessing : Preprocessing, optional
        A trained model brings its own, and a different one is an error. The global model takes any.
    outline : shapely.Geometry, optional
        In longitude and latitude. Only what lies inside it is mapped.
    Returns
    -------
    Path
        The map, for `open_map`: estimate, low and high (if the model has intervals), and flags.

    Examples
    --------
    >>> path = ch.map_scene(ch.global_model(), "scene.tif", "map.tif")
    >>> list(ch.open_map(path))
    ['estimate', 'low', 'high', 'flags']
    """
    scene = open_scene(scene) if isinstance(scene, str | Path) else scene
    earlier_map(Path(out_path))
    require_sensor(model, sensor_of(scene).name)
    if scene.attrs.get("glint"):
        raise ChlaError("The scene is already corrected for glint. Give it as open_scene read it.")
    model = model.with_preprocessing(preprocessing or model.card_.preprocessing)
    without_swir = isinstance(model, GlobalModel) and not preprocessing and "B11" not in scene
    if without_swir:
        model = model.with_preprocessing(Preprocessing(glint=0, water_mask=False))
    names = [*bands_in(scene), *(set(MASK_LAYERS) & set(scene))]

    grid = whole = Grid.of(scene)
    if outline:
        grid = whole.part(whole.window_within(whole.project(outline).bounds))
        if not (grid.width and grid.height):
            raise ChlaError("The outline lies outside the scene.")

    def bands_on(_day: object, wanted: Grid) -> dict[str, np.ndarray]:
        window = whole.window_within(wanted.bounds)
        place = wanted.window_over(whole.part(window).bounds).toslices()
        bands = np.full((len(names), *wanted.shape), np.nan, "f4")
        for band, name in zip(bands, names, strict=True):
            band[place] = scene.variables[name].transpose("y", "x")[window.toslices()]
        return dict(zip(names, bands, strict=True))

    def recipe(scenes: Scenes) -> dict[str, np.ndarray]:
        layers = as_stored(map_layers(model, scenes(""), scenes.near))
        if outline:
            outside = ~scenes.inside(outline)
            for name, layer in layers.items():
                layer[outside] = NO_DATA if name == "flags" else np.nan
        return layers

    def block(window: Window) -> dict[str, np.ndarray]:
        return run_locally(recipe, grid.part(window), bands_on)

    tags = map_tags(
        model,
        grid,
        scenes=scene.attrs.get("scenes", []),
        date=scene.attrs.get("date", ""),
        simulated=scene.attrs.get("simulated", False),
        shadow_masked="SCL" in scene,
    )
    if without_swir:
        tags["verdict"] += " With no B11, glint is not removed and land is not masked."
    return write_map(out_path, grid, block, tags, model, needs_water=True)


def earlier_map(path: Path) -> dict[str, str]:
    """The tags of the map at `path`, if there is one. Any other file there is an error."""
    tags = {}
    with suppress(rasterio.errors.RasterioError), rasterio.open(path) as file:
        tags = file.tags()
    if path.exists() and not {"model", "verdict"} <= set(tags):
        raise ChlaError(
            f"{path} exists and is not a map, so it is not overwritten. Give another path."
        )
    return tags
