"""What every model has once fitted: a card, a file and predictions. The global model is one."""

import copy
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ..core.errors import ChlaError, check_limit
from ..core.runtime import in_threads
from ..core.settings import Preprocessing, Section, SensorName, validated
from ..core.storage import digest, write_bytes
from ..spectra.bands import POSSIBLE_REFLECTANCE, Bands, bands_in, require_bands
from ..spectra.features import without_subtraction
from .backprop import tensorflow
from .fitted_network import LN_10, Array, Columns, FittedNetwork, chance_of
from .network import chunks

if TYPE_CHECKING:
    import keras

NEARBY_DEGREES = 0.1
NOT_VALIDATED = "This model has not been validated."
# The others come from fitting and validation.
STATED_FIELDS = {"parameter", "unit", "sensor", "preprocessing", "simulated"}
NO_CARD = "It was given no card, so it is taken to estimate Chl-a in µg/L."

FORMAT = 5  # earlier formats are the same without some of the fields that have a default

type Rows = pd.DataFrame | np.ndarray

MODEL_FILE = Path(__file__).with_name("global_model.json")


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
    may_miss_blooms : bool
        True of a `ChlaRegressor` of format 3 or earlier, which never calls water "unlikely".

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
    may_miss_blooms: bool = False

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
    attrs = getattr(X, "attrs", {})
    if stated is not None:
        card = validated(Card, dict(stated), "The card")
        fields = card.model_dump(include=STATED_FIELDS)
        fields["simulated"] |= attrs.get("card", {}).get("simulated", False)
        return Card(**fields)
    default = {"verdict": f"{NOT_VALIDATED} {NO_CARD}"}
    card = validated(Card, dict(attrs.get("card", default)), "The table's card")
    if "glint" not in attrs:
        return card
    steps = card.preprocessing.model_copy(update={"glint": attrs["glint"]})
    return card.model_copy(update={"preprocessing": steps})


class StoredModel(Section):
    format: Literal[1, 2, 3, 4, 5] = 5
    kind: Literal["BPRegressor", "ChlaRegressor", "GlobalModel"]
    parameters: dict[str, Any]
    columns: list[str] | int  # their names, or just how many there were
    card: Card
    predictor: FittedNetwork
    history: Array | None
    tuning: dict[str, float | int] | None

    def to_json(self) -> str:
        content = self.model_dump(mode="json")
        return json.dumps(content | {"sha256": _checksum(content)})

    @classmethod
    def from_json(cls, text: str | bytes, source: str) -> Self:
        try:
            content = dict(json.loads(text))
        except (ValueError, TypeError, RecursionError):
            raise ChlaError(f"{source} is damaged, or is not a saved model.") from None
        if isinstance(content.get("format"), int) and content["format"] > FORMAT:
            raise ChlaError(f"{source} was saved by a newer release. Upgrade chla_helpers.")
        if content.pop("sha256", None) != _checksum(content):
            raise ChlaError(f"{source} is damaged or was edited: its checksum differs.")
        return validated(cls, content, source)


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class Model(RegressorMixin, BaseEstimator):
    card: Card | None
    predictor_: FittedNetwork
    card_: Card

    def _training_data(self, X: Rows, y: ArrayLike) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Columns by name. It also settles the card."""
        self.card_ = card_for(X, self.card)
        self._check_glint(X)
        values, target = validate_data(self, X, y, dtype=float, y_numeric=True)
        check_limit("matchups in one fit", len(target), "The table")
        return _in_reflectance(dict(zip(self._names(), values.T, strict=True))), target.astype(
            float
        )

    def _check_glint(self, X: Rows) -> None:
        own = self.card_.preprocessing.glint
        if (other := getattr(X, "attrs", {}).get("glint", own)) != own:
            raise ChlaError(
                f"The model's card has glint = {own}, but this table was corrected with "
                f"glint = {other}. Use the same preprocessing, or train again."
            )

    def network_for(self, bands: Bands) -> FittedNetwork:
        """The network that estimates a table or a scene with these bands."""
        return self.predictor_

    def with_preprocessing(self, steps: Preprocessing) -> Self:
        """The model for bands that go through `steps`. Most hold only for their own."""
        if steps != self.card_.preprocessing:
            raise ChlaError(
                f"The model was trained with {self.card_.preprocessing}, not {steps}. "
                "Use the same preprocessing, or train again."
            )
        return self

    def for_water(self, name: str) -> Self:
        """The model with that water's own level, if it was fitted with `waters` and sampled there.

        Parameters
        ----------
        name : str

        Returns
        -------
        A fitted copy.
        """
        other = copy.copy(self)
        other.predictor_ = self.predictor_.for_water(name)
        return other

    def _names(self) -> list[str]:
        numbered = [f"x{column}" for column in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _columns(self, X: Rows) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        if not (isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")):
            options = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}
            return dict(
                zip(self._names(), validate_data(self, X, reset=False, **options).T, strict=True)
            )
        needed = self.network_for(X).inputs
        require_bands(X, needed, "the model was trained with it")
        self._check_glint(X)
        return {name: X[name].to_numpy() for name in needed}

    def _apply(self, X: Rows, step: Callable[[FittedNetwork, Columns], np.ndarray]) -> np.ndarray:
        """What `step` gives for each row."""
        bands = _in_reflectance(self._columns(X))
        fitted = self.network_for(bands)

        def of_rows(rows: slice) -> np.ndarray:
            part = {name: band[rows].astype(float) for name, band in bands.items()}
            if not np.isfinite(list(part.values())).all():
                raise ChlaError("The table has NaN or infinity. Drop those rows, or use map_scene.")
            return step(fitted, fitted.columns(part))

        return np.hstack(list(in_threads(of_rows, chunks(len(bands[fitted.inputs[0]])))))

    def predict(self, X: Rows) -> np.ndarray:
        """Estimate each row.

        Parameters
        ----------
        X : pandas.DataFrame or array
            Corrected reflectance. A DataFrame's columns are taken by name.

        Returns
        -------
        numpy.ndarray
            In the card's unit.
        """
        return self._apply(X, FittedNetwork.estimate)

    def predict_interval(self, X: Rows, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The bounds that held-out measurements fell between, `level` of the time.

        Parameters
        ----------
        X : pandas.DataFrame or array
            As for `predict`.
        level : float

        Returns
        -------
        low, high : numpy.ndarray
        """
        _, low, high = self._apply(X, partial(_with_interval, level=level))
        return low, high

    def predict_chance(self, X: Rows, threshold: float) -> np.ndarray:
        """The chance that a sample at each row would reach `threshold`.

        Parameters
        ----------
        X : pandas.DataFrame or array
            As for `predict`.
        threshold : float
            In the card's unit.

        Returns
        -------
        numpy.ndarray
            From 0 to 1. It is 0.05 where the 90% interval ends at the threshold, and 0.95 where it
            starts there.
        """
        return chance_of(threshold, *self._apply(X, _with_interval))

    def unfamiliar(self, X: Rows) -> np.ndarray:
        """Find the spectra that are unlike the training set.

        Parameters
        ----------
        X : pandas.DataFrame or array
            As for `predict`.

        Returns
        -------
        numpy.ndarray of bool
        """
        return self._apply(X, FittedNetwork.distance) > 1

    @property
    def hash(self) -> str:
        """Identifies the numbers that make the estimates."""
        numbers = self.predictor_.model_dump(mode="json", exclude_none=True)
        steps = self.card_.preprocessing.model_dump(mode="json")
        if steps["mndwi_threshold"] == 0:  # models saved without this key keep their hash
            del steps["mndwi_threshold"]
        return digest(numbers, steps)[:16]

    def save(self, path: str | Path) -> Path:
        """Write the model as versioned JSON, which `load_model` reads.

        Parameters
        ----------
        path : str or Path

        Returns
        -------
        Path
        """
        return write_bytes(path, self.to_json().encode())

    def restore(self, stored: StoredModel) -> Self:
        self.card_, self.predictor_ = stored.card, stored.predictor
        if isinstance(stored.columns, list):
            self.feature_names_in_ = np.array(stored.columns, object)
            self.n_features_in_ = len(stored.columns)
        else:
            self.n_features_in_ = stored.columns
        if stored.history is not None:
            self.history_ = stored.history
        if stored.tuning is not None:
            self.tuning_ = stored.tuning
        return self

    def to_json(self) -> str:
        parameters = {name: value for name, value in self.get_params().items() if name != "card"}
        content = StoredModel(
            kind=type(self).__name__,  # type: ignore[arg-type]
            parameters=json.loads(json.dumps(parameters, default=_as_json)),
            columns=list(getattr(self, "feature_names_in_", [])) or self.n_features_in_,
            card=self.card_,
            predictor=self.predictor_,
            history=getattr(self, "history_", None),
            tuning=getattr(self, "tuning_", None),
        )
        return content.to_json()

    def to_keras(self) -> "keras.Model":
        """Export the network.

        Returns
        -------
        keras.Model
            The same function, of the columns in `predictor_.features`.
        """
        keras, fitted = tensorflow().keras, self.predictor_
        hidden, output = fitted.layers()
        first = hidden[:, :-1] / fitted.scale
        inputs = keras.Input((len(fitted.features),))
        layers = [keras.layers.Dense(fitted.units, "tanh"), keras.layers.Dense(len(output))]
        result = layers[1](layers[0](inputs))
        layers[0].set_weights([first.T, hidden[:, -1] - first @ fitted.centre])
        layers[1].set_weights([output[:, :-1].T, output[:, -1]])
        if fitted.beyond:
            result = fitted.beyond.blend(result[:, :1], result[:, 1:], keras.ops)
        return keras.Model(inputs, keras.ops.exp(result * LN_10) if fitted.log_target else result)


def estimates_of(model: BaseEstimator, X: Rows, waters: ArrayLike = "") -> pd.DataFrame:
    """Any regressor's estimate of each row. Ours take its water's level, and add low and high."""
    if not isinstance(model, Model):
        return pd.DataFrame({"estimate": model.predict(X)})
    found, names = pd.DataFrame(index=range(len(X))), np.broadcast_to(waters, len(X))
    for name in set(names):
        own, rows = model.for_water(name), names == name
        found.loc[rows, "estimate"] = own.predict(X[rows])
        if own.predictor_.residuals.size:
            found.loc[rows, ["low", "high"]] = np.transpose(own.predict_interval(X[rows]))
    return found


def _in_reflectance(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    for band in bands_in(columns):
        if np.any((columns[band] > POSSIBLE_REFLECTANCE[1]) & np.isfinite(columns[band])):
            raise ChlaError(
                f"{band} is far above 1, so it is not reflectance. If the bands are DN, add their "
                "offset, and divide them by 10,000."
            )
    return columns


def _as_json(parameter: object) -> object:
    """NumPy's numbers become Python's. A random generator cannot be stored."""
    return parameter.tolist() if isinstance(parameter, np.generic | np.ndarray) else None


@dataclass(eq=False, repr=False)
class GlobalModel(Model):
    """Chl-a from B2, B3, B4, B5 and B8, trained on the world's waters. See `global_model`.

    Where there is a B11, it takes that from each band. This removes all of the glint, however
    much was removed before, so any `glint` setting gives the same estimates.
    """

    card: Card | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def fit(self, X: Rows, y: object = None) -> Self:
        """Learn nothing. To adapt it to local samples, use `ChlaRegressor`."""
        return self.restore(_stored())

    def network_for(self, bands: Bands) -> FittedNetwork:
        if "B11" in bands:
            return self.predictor_
        return self.predictor_.changed(features=without_subtraction(self.predictor_.features))

    def with_preprocessing(self, steps: Preprocessing) -> Self:
        other = copy.copy(self)
        other.card_ = self.card_.model_copy(update={"preprocessing": steps})
        return other

    def _check_glint(self, X: Rows) -> None:
        pass


@cache
def _stored() -> StoredModel:
    return StoredModel.from_json(MODEL_FILE.read_bytes(), MODEL_FILE.name)


def global_model() -> GlobalModel:
    """The model that maps Chl-a with no local samples. It needs no network and no TensorFlow.

    It was trained on GLORIA's field spectra (Lehmann et al. 2023), made to look like Sentinel-2
    L2A. It is not calibrated to your water, and can read a whole lake several times too high or
    too low; its intervals allow for that.

    Returns
    -------
    GlobalModel
        Fitted. It takes corrected B2, B3, B4, B5 and B8, with B11 if there is one, and gives µg/L.

    Examples
    --------
    >>> bands = {"B2": [0.03, 0.02], "B3": [0.03, 0.05], "B4": [0.007, 0.02], "B5": [0.005, 0.05]}
    >>> clear, green = ch.global_model().predict(pd.DataFrame(bands).assign(B8=[0.001, 0.015]))
    >>> bool(clear < 5 and green > 50)
    True
    """
    return GlobalModel().restore(_stored())


def _with_interval(fitted: FittedNetwork, columns: Columns, level: float = 0.9) -> np.ndarray:
    estimate = fitted.estimate(columns)
    return np.array([estimate, *fitted.interval(estimate, fitted.distance(columns), level)])
