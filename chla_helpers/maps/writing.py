"""A map on disk, with tags that say what it shows and how far to trust it."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from ..core.errors import ChlaError
from ..imagery.grids import Grid
from ..imagery.rasters import write_raster
from ..models.regressor import Model
from ..spectra.flags import FLAGS, SCUM, UNFAMILIAR, has, is_open, is_water

NO_SHADOW_MASK = "With no SCL band, the shadows of thin or unseen clouds can pass for water."
MOSTLY = 0.5
_CODES = np.arange(2 * max(FLAGS))


def map_tags(
    model: Model, grid: Grid, scenes: Iterable[str], date: str, simulated: bool, shadow_masked: bool
) -> dict[str, str]:
    card = model.card_
    tags = {
        "parameter": card.parameter,
        "unit": card.unit,
        "date": date,
        "scenes": " ".join(scenes),
        "model": model.hash,
        "verdict": card.verdict_at(grid.degrees) + ("" if shadow_masked else f" {NO_SHADOW_MASK}"),
        "flags": "; ".join(f"{bit} = {words}" for bit, words in FLAGS.items()),
    }
    if card.credit:
        tags["credit"] = card.credit
    if simulated or card.simulated:
        tags["SIMULATED"] = "Made from simulated data."
    return tags


def write_map(
    path: str | Path,
    grid: Grid,
    read: Callable[[Window], Mapping[str, np.ndarray]],
    tags: Mapping[str, str],
    model: Model,
    workers: int | None = None,
    needs_water: bool = False,
) -> Path:
    """A verdict holds for water like the training set, so a map of other water does not get it."""
    counts = []

    def read_and_count(window: Window) -> Mapping[str, np.ndarray]:
        layers = read(window)
        counts.append(np.bincount(layers["flags"].astype(int).ravel(), minlength=len(_CODES)))
        return layers

    def final_tags() -> Mapping[str, str]:
        pixels = np.sum(counts, axis=0)
        kinds = has(_CODES, UNFAMILIAR), is_water(_CODES), is_open(_CODES)
        unfamiliar, water, open_water = (pixels[kind].sum() for kind in kinds)
        if needs_water and not water + pixels[SCUM]:
            seen = {FLAGS[code]: int(pixels[code]) for code in np.flatnonzero(pixels).tolist()}
            raise ChlaError(f"The scene shows no water. Its pixels are {seen}.")
        sized = {
            **tags,
            "water_km2": f"{water * grid.pixel_km2:.4g}",
            "open_water_km2": f"{open_water * grid.pixel_km2:.4g}",
        }
        if unfamiliar <= MOSTLY * water:
            return sized
        share = f"{unfamiliar / water:.0%}"
        warning = f"Untested here: {share} of this water is unlike the model's training set."
        verdict = tags["verdict"]
        if model.card_.useful is not None:
            verdict = verdict.removeprefix(model.card_.verdict)
        return {
            **sized,
            "verdict": f"{warning} {verdict.strip()}".strip(),
            "unlike_training": share,
        }

    return write_raster(path, grid, read_and_count, final_tags, workers)
