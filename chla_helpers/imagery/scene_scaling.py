"""Settle how a scene's stored values become reflectance, and check that against its pixels."""

import math
from dataclasses import replace

import numpy as np

from ..core.errors import ChlaError, Unstated
from ..spectra.bands import DN_PER_REFLECTANCE, MSI, POSSIBLE_REFLECTANCE, bands_in
from .band_order import misfit
from .scene_files import BROWSER_SCALE, LIST_THE_BANDS, Layer, SceneFiles
from .scene_names import is_from_browser
from .scene_options import SceneOptions
from .scene_pixels import probe

# The darkest pixels of a real scene are near 0 in some band. The offset lifts them to 0.1.
OFFSET_SHOWS_ABOVE = 0.08
_NO_WATER_ABOVE = 0.15  # a scene this bright in every band is masked as cloud or land anyway
_OVERCAST_ABOVE = _NO_WATER_ABOVE + 0.1  # and so even with the offset
_TOO_NEGATIVE = -0.05
_USUAL_BRIGHTEST_BAND = (0.001, 3)


def calibrated(files: SceneFiles, options: SceneOptions) -> SceneFiles:
    """The scene with a scale and an offset for each band. It raises `Unstated` when in doubt."""
    spectral = bands_in(files.layers)
    stored = probe(files, spectral)
    values = stored[~np.isnan(stored)]
    in_dn = bool((values == values.round()).all() or np.median(values) > POSSIBLE_REFLECTANCE[1])
    layers = {name: _settled(files.layers[name], options, in_dn) for name in spectral}
    if values.size and files.sensor == MSI:
        dn = [
            row * layer.dn_per_value + layer.offset
            for row, layer in zip(stored, layers.values(), strict=True)
        ]
        reflectance = dict(zip(spectral, np.array(dn) / DN_PER_REFLECTANCE, strict=True))
        if files.order_is_assumed:
            _check_order(options.name, stored, reflectance)
        if options.scale:
            _check_stated_scale(files, options, values, reflectance)
        elif files.layers[spectral[0]].dn_per_value is None:
            _check_usual_scale(options.name, values, reflectance)
        _check_offset(files.layers[spectral[0]].offset, options, reflectance)
    if "SCL" in files.layers and (probe(files, ["SCL"]) % 1 > 0).any():
        raise ChlaError(
            f"{options.name}: its SCL band is not whole numbers, as if it had been scaled or "
            "averaged. Export SCL as it is, or leave it out."
        )
    return replace(files, layers=files.layers | layers)


def _settled(layer: Layer, options: SceneOptions, in_dn: bool) -> Layer:
    if options.scale:
        dn_per_value = DN_PER_REFLECTANCE / options.scale
    else:
        dn_per_value = layer.dn_per_value or (1.0 if in_dn else DN_PER_REFLECTANCE)
    offset = (layer.offset or 0.0) if options.offset is None else options.offset
    factor = math.pi if layer.is_rrs else 1.0
    return replace(layer, dn_per_value=dn_per_value * factor, offset=offset * factor)


def _check_order(name: str, stored: np.ndarray, reflectance: dict[str, np.ndarray]) -> None:
    if reason := misfit(stored, np.array(list(reflectance.values()))):
        raise Unstated(
            f"{name} has 12 unnamed bands that do not look like L2A's B1 to B12: {reason}. "
            + LIST_THE_BANDS,
            "bands",
        )


def _check_stated_scale(
    files: SceneFiles, options: SceneOptions, stored: np.ndarray, reflectance: dict[str, np.ndarray]
) -> None:
    own = float(files.tags.get("BOA_QUANTIFICATION_VALUE", 0))
    if is_from_browser(files.layers[next(iter(reflectance))].path.name) and _is_stretched_dn(
        stored
    ):
        own = BROWSER_SCALE
    if own and own != options.scale:
        raise Unstated(f"{options.name} has its own scale of {own:g}. Remove scale.", "scale")
    usual = np.median(np.nanmax(list(reflectance.values()), axis=0))
    if not options.offset and not _USUAL_BRIGHTEST_BAND[0] < usual < _USUAL_BRIGHTEST_BAND[1]:
        raise Unstated(
            f"With a scale of {options.scale:g}, {options.name} has a reflectance of about "
            f"{usual:.2g}. Remove scale, or state the stored value of a reflectance of 1.",
            "scale",
        )


def _check_usual_scale(name: str, stored: np.ndarray, reflectance: dict[str, np.ndarray]) -> None:
    brightest = np.fmax.reduce(list(reflectance.values()))
    # Cloud and snow can exceed 1, but then they do so in green too.
    impossible = (brightest > 1.2) & (reflectance.get(MSI.green, brightest) < brightest / 2)
    if impossible.mean() > 0.02 or (brightest > 2.5).mean() > 0.1 or _is_stretched_dn(stored):
        raise Unstated(
            f"{name} has values that fit neither reflectance nor DN, and no metadata gives their "
            "scale. State the stored value of a reflectance of 1 under [imagery]: "
            f"scale = {BROWSER_SCALE} for 16-bit files from Copernicus Browser, or "
            f"scale = {DN_PER_REFLECTANCE} if they are DN after all.",
            "scale",
        )


def _is_stretched_dn(stored: np.ndarray) -> bool:
    """Whole DN that were stretched to 16 bits can only take one value in six or seven."""
    step = BROWSER_SCALE / DN_PER_REFLECTANCE
    values = stored[stored > step].astype(float)
    return bool((abs(values - step * (values / step).round()) < 1).all()) and len(set(values)) >= 10


def _check_offset(
    in_metadata: float | None, options: SceneOptions, reflectance: dict[str, np.ndarray]
) -> None:
    name, stated = options.name, options.offset
    offset = in_metadata if stated is None else stated
    darkest, dark = np.nanquantile(np.fmin.reduce(list(reflectance.values())), [0.01, 0.1])
    if offset is None and OFFSET_SHOWS_ABOVE < darkest < _OVERCAST_ABOVE:
        raise Unstated(
            f"{name} seems to carry the +1000 DN offset of processing baseline 04.00: its darkest "
            f"pixels have a reflectance of {darkest:.3f}, and no metadata says so. State "
            "offset = -1000 under [imagery] if all scenes carry it, or "
            f"{options.with_offset(-1000)} for this one. If it is really that bright, state "
            f"{options.with_offset(0)}.",
            "offset",
        )
    # What was stated for many scenes at once is doubted sooner.
    in_bulk = stated is not None and not (options.alone or options.offset_by_name)
    if offset and (darkest if in_bulk else dark) < _TOO_NEGATIVE:
        raise Unstated(
            f"With an offset of {offset:g}, {name} has reflectance down to {darkest:.3f}, so the "
            "offset was already removed (Earth Engine does this). State offset = 0 if that is so "
            f"of all scenes, or {options.with_offset(0)} for this one.",
            "offset",
        )
    looks_lifted = stated == 0 and OFFSET_SHOWS_ABOVE < darkest < _NO_WATER_ABOVE
    if looks_lifted and not options.offset_by_name and (in_bulk or _has_plants(reflectance)):
        raise Unstated(
            f"With an offset of 0, the darkest pixels of {name} have a reflectance of "
            f"{darkest:.3f}, so it seems to carry the +1000 DN offset. State "
            f"{options.with_offset(-1000)}. If it is really that bright, state "
            f"{options.with_offset(0)}.",
            "offset",
        )


def _has_plants(reflectance: dict[str, np.ndarray]) -> bool:
    """Unlike glint, sand or snow, plants are always dark in some band."""
    if not {MSI.red, MSI.nir} <= set(reflectance):
        return False
    return bool((reflectance[MSI.nir] - reflectance[MSI.red] > 0.15).mean() > 0.01)
