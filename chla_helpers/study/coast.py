"""Where a study's water lies, for the background of a map."""

import shapely

from ..core.errors import ChlaError
from ..imagery.usual_water import usual_water
from .study import Study


def coast(study: Study) -> dict[str, shapely.Geometry]:
    """Find the water in the study's scenes or, failing that, take its traced outline.

    Scenes that cannot be had, as without an Earth Engine project, are reported and passed over.

    Parameters
    ----------
    study : Study

    Returns
    -------
    dict of str to shapely.Geometry
        For `plots.station_map`: the water in longitude and latitude, under words that say where it
        came from. Empty if the study has neither. A box is not a traced outline.
    """
    if study.settings.imagery:
        try:
            if not (water := usual_water(study.imagery).certain).is_empty:
                return {"the water that the study's scenes show": water}
        except ChlaError as error:
            print(f"The coast cannot come from the scenes. {error}")
    if study.settings.area:
        outline = study.inputs.outline()
        if not outline.equals(outline.envelope):
            return {"the study's outline": outline}
    return {}
