"""A study's Zhuhai-1 deliveries, as local scenes for the same matching, models and maps."""

from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import pandas as pd

from ..core import settings
from ..core.errors import ChlaError
from ..core.storage import fingerprint
from ..spectra.bands import OHS, ZHUHAI1
from ..zhuhai.delivery import Delivery, dark_object, imaging_time, read_delivery, six_s
from .study import Study


def _section(study: Study) -> settings.Hyperspectral:
    if study.settings.hyperspectral is None:
        raise ChlaError(f"{study.path.name} has no [hyperspectral] section.")
    return study.settings.hyperspectral


def open_delivery(study: Study, entry: settings.Delivery) -> Delivery:
    """Open one of the study's raw Zhuhai-1 deliveries, with its calibration and terrain.

    Parameters
    ----------
    study : Study
    entry : settings.Delivery
        One of `study.settings.hyperspectral.deliveries`.

    Returns
    -------
    Delivery
    """
    if not entry.calibration:
        raise ChlaError(f"The delivery {entry.folder} needs a calibration table.")
    folder = study.inputs.files.one(entry.folder)
    calibration = study.inputs.files.one(entry.calibration)
    return read_delivery(
        folder,
        calibration,
        study.inputs.outline(),
        entry.time,
        study.inputs.files.optional(_section(study).dem),
    )


def atmosphere_of(study: Study, delivery: Delivery) -> pd.DataFrame:
    """Estimate a delivery's atmosphere by the study's method: dark object or 6S.

    Parameters
    ----------
    study : Study
    delivery : Delivery
        From `open_delivery`.

    Returns
    -------
    pandas.DataFrame
        For each band, the terms that turn top-of-atmosphere into surface reflectance.
    """
    section = _section(study)
    if section.correction == "6s":
        return six_s(delivery, section.aerosol_depth)
    return dark_object(delivery)


def _reflectance(study: Study, entry: settings.Delivery) -> Path:
    """A file is reflectance that ENVI has corrected. A folder is a raw delivery."""
    source, section = study.inputs.files.one(entry.folder), _section(study)
    if source.is_file():
        return source
    delivery = open_delivery(study, entry)

    def write(path: Path) -> None:
        delivery.write_reflectance(atmosphere_of(study, delivery), path, section.pixel_size)

    options = section.model_dump(include={"correction", "aerosol_depth", "pixel_size"})
    key = [
        fingerprint(source, delivery.dem),
        delivery.bands,
        delivery.time,
        delivery.outline,
        options,
    ]
    return study.cache.file("deliveries", key, f"-{source.name}.tif", write)


def hyperspectral_study(study: Study) -> Study:
    """Correct a study's Zhuhai-1 deliveries, and make them its imagery.

    Parameters
    ----------
    study : Study
        With a [hyperspectral] section.

    Returns
    -------
    Study
        A copy with that section's samples and window, if it has any, and no glint correction.
    """
    section = _section(study)
    # Every scene gets a stated time, or the scene reader would look for one in the file's name.
    stated = [imaging_time(entry.time, Path(entry.folder).name) for entry in section.deliveries]
    paths = [_reflectance(study, entry) for entry in section.deliveries]
    times: dict[str, datetime | date] = {
        path.name: time.to_pydatetime() for path, time in zip(paths, stated, strict=True)
    }
    window = {"window_hours": section.window_hours} if section.window_hours else {}
    changes = {
        "imagery": settings.Imagery(files=list(map(str, paths)), bands=list(ZHUHAI1), times=times),
        "samples": section.samples or study.settings.samples,
        "sensor": OHS.name,
        "matchup_table": None,
        "matching": study.settings.matching.model_copy(update=window),
        "preprocessing": study.settings.preprocessing.model_copy(update={"glint": 0.0}),
    }
    return replace(study, settings=study.settings.model_copy(update=changes))
