"""A first look at one scene, for a study that is being set up."""

import math
from pathlib import Path

from ..core import settings
from ..spectra.bands import DN_PER_REFLECTANCE, bands_in
from .scene_files import describe_scene
from .scene_options import SceneOptions
from .scene_times import local_time
from .scenes import LocalScene


def check_scene(path: Path, options: settings.Imagery) -> str:
    """Read a scene as a study would, and say what it holds. It asks what is left open."""
    stated = SceneOptions.in_study(path.name, options)
    scene = LocalScene(describe_scene(path, options.bands), stated)
    files = scene.calibrated
    local_time(scene.time, files.grid, "UTC", stated.name)
    bands = bands_in(files.layers)
    layer = files.layers[bands[0]]
    scale = DN_PER_REFLECTANCE / (layer.dn_per_value or 1) * (math.pi if layer.is_rrs else 1)
    return (
        f"bands {', '.join(bands)}, "
        f"{'with' if 'SCL' in files.layers else 'without'} SCL; "
        f"{'Rrs, ' if layer.is_rrs else ''}scale {scale:g}, offset {layer.offset:g}; "
        f"taken {scene.time}"
    )
