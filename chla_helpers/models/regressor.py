"""What both regressors do once fitted: predict, give intervals, save and export."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ..core.errors import ChlaError, check_limit
from ..core.parallel import in_threads
from ..core.settings import Preprocessing
from ..core.storage import digest, write_bytes
from ..spectra.bands import POSSIBLE_REFLECTANCE, Bands, bands_in, require_bands
from .backprop import tensorflow
from .card import Card, card_for
from .file_format import StoredModel
from .fitted_network import LN_10, FittedNetwork
from .network import chunks

if TYPE_CHECKING:
    import keras

Rows: TypeAlias = pd.DataFrame | np.ndarray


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

    def _apply(self, X: Rows, step: Callable[[FittedNetwork, list], np.ndarray]) -> np.ndarray:
        """Each row's estimate or distance."""
        bands = _in_reflectance(self._columns(X))
        fitted = self.network_for(bands)

        def of_rows(rows: slice) -> np.ndarray:
            part = {name: band[rows].astype(float) for name, band in bands.items()}
            if not np.isfinite(list(part.values())).all():
                raise ChlaError("The table has NaN or infinity. Drop those rows, or use map_scene.")
            return step(fitted, fitted.columns(part))

        return np.concatenate(list(in_threads(of_rows, chunks(len(bands[fitted.inputs[0]])))))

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
        distance = self._apply(X, FittedNetwork.distance)
        return self.predictor_.interval(self.predict(X), distance, level)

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
        stored = {
            "kind": type(self).__name__,
            "parameters": json.loads(json.dumps(parameters, default=_as_json)),
            "columns": list(getattr(self, "feature_names_in_", [])) or self.n_features_in_,
            "card": self.card_,
            "predictor": self.predictor_,
            "history": getattr(self, "history_", None),
            "tuning": getattr(self, "tuning_", None),
        }
        return StoredModel.model_validate(stored).to_json()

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
