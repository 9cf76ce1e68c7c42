"""What a model says about itself."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import shapely

from ..core.settings import Preprocessing, Section, SensorName, validated

NEARBY_DEGREES = 0.1
NOT_VALIDATED = "This model has not been validated."
# The others come from fitting and validation.
STATED_FIELDS = {"parameter", "unit", "sensor", "preprocessing", "simulated"}
NO_CARD = "It was given no card, so it is taken to estimate Chl-a in µg/L."


class Card(Section):
    """What a model estimates, from what, and how well. It is saved with it, and goes on its maps.

    Parameters
    ----------
    parameter, unit : str
        What was measured. The default is Chl-a in µg/L.
    sensor : {"Sentinel-2", "Zhuhai-1"}
    preprocessing : mapping
        The steps that the training bands went through, with the keys of `[preprocessing]`. Maps
        repeat them.
    simulated : bool
        Marks everything that the model makes.
    verdict : str
    useful : bool or None
    with_climatology : list of float or None
        Those of `validate`. A study fills them in, and fitting again clears them.
    trained_until : date or None
        The day of the last training sample. A study fills it in, to tell which samples are new.
    trained_in : list of float or None
        West, south, east and north of the samples. A map elsewhere does not get the verdict.
    credit : str
        Names the data behind the global model, wherever that is used.

    Examples
    --------
    >>> card = ch.Card(parameter="Turbidity", unit="NTU", preprocessing={"glint": 0})
    >>> ch.BPRegressor(None, card=card).fit(X, y).card_.unit
    'NTU'
    """

    parameter: str = "Chl-a"
    unit: str = "µg/L"
    sensor: SensorName = "Sentinel-2"
    preprocessing: Preprocessing = Preprocessing()
    simulated: bool = False
    verdict: str = NOT_VALIDATED
    useful: bool | None = None
    with_climatology: list[float] | None = None
    trained_until: date | None = None
    trained_in: list[float] | None = None
    credit: str = ""

    def verdict_at(self, bounds: Sequence[float]) -> str:
        """For a map with these edges in degrees."""
        if self.trained_in is None:
            return self.verdict
        west, south, east, north = self.trained_in
        trained = shapely.MultiPoint([(west, south), (east, north)]).envelope
        if shapely.dwithin(trained, shapely.box(*bounds), NEARBY_DEGREES):
            return self.verdict
        place = f"longitude {(west + east) / 2:.1f}, latitude {(south + north) / 2:.1f}"
        return f"Untested here: the model was trained elsewhere, around {place}."


def card_for(X: object, stated: Card | Mapping[str, Any] | None) -> Card:
    """The stated card. Failing that, the one in the table's attrs, or else the default."""
    if stated is not None:
        card = validated(Card, dict(stated), "The card")
        return Card(**card.model_dump(include=STATED_FIELDS))
    attrs = getattr(X, "attrs", {})
    default = {"verdict": f"{NOT_VALIDATED} {NO_CARD}"}
    card = validated(Card, dict(attrs.get("card", default)), "The table's card")
    if "glint" not in attrs:
        return card
    steps = card.preprocessing.model_copy(update={"glint": attrs["glint"]})
    return card.model_copy(update={"preprocessing": steps})
