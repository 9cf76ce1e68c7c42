"""A study's model: trained on its matchups, validated, and remembered."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ..core.errors import ChlaError
from ..core.settings import Settings
from ..core.storage import Cache, digest
from ..evaluation.baselines import climatology
from ..evaluation.diagnostics import learning_curve
from ..evaluation.validation import MODEL, Validation, validate
from ..models.bp import BPRegressor
from ..models.card import STATED_FIELDS, Card
from ..models.ensemble import ChlaRegressor
from ..models.loading import from_json
from ..models.prior import global_network
from ..models.regressor import Model
from ..models.splits import FEWEST_GROUPS, Groups, group_codes, held_out_share
from ..spectra.bands import bands_in

FEWEST_MATCHUPS = 5


@dataclass
class Trainer:
    settings: Settings
    matchups: pd.DataFrame
    field_record: pd.DataFrame  # all samples of all years, for the climatology
    cache: Cache

    @property
    def card(self) -> Card:
        return Card(**self.settings.model_dump(include=STATED_FIELDS))

    def data(self) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
        rows = self.matchups
        X = rows[bands_in(rows)].astype(float)
        X.attrs = {
            "card": self.settings.model_dump(include=STATED_FIELDS),
            "sensor": self.settings.sensor,
            "glint": self.settings.preprocessing.glint,
        }
        groups = {"date": rows.image_date, "year": rows.image_date.dt.year, "station": rows.station}
        return X, rows.value.copy(), groups[self.settings.training.hold_out].copy()

    def estimator(self) -> Model:
        """The unfitted model that the study file asks for."""
        training = self.settings.training
        if training.model == "reliable":
            prior = None if training.prior == "none" else training.prior
            return ChlaRegressor(random_state=training.seed, card=self.card, prior=prior)
        budget = training.model_dump(include={"hidden", "epochs", "pop_size", "steps"})
        return BPRegressor(random_state=training.seed, card=self.card, **budget)

    def climatology(self) -> np.ndarray | None:
        """Each matchup's usual value. A held-out station is a new one, so only seasons count."""
        by_station = self.settings.training.hold_out != "station"
        return climatology(self.matchups, self.field_record, by_station)

    @property
    def validation(self) -> Validation:
        """The result of `validate`."""
        return self._holding_out(self.data()[2])

    def _holding_out(self, groups: Groups) -> Validation:
        (X, y, _), training, usual = self.data(), self.settings.training, self.climatology()
        name = f"{training.hold_out}s"
        make = partial(validate, X, y, groups, self.estimator(), usual, name, training.seed)
        return self.cache.live(
            digest(group_codes(groups, len(y))), [self._key(), usual, name], make
        )

    def scores_holding_out(self, groups: Groups) -> pd.Series:
        """The model's held-out scores when these groups are held out, in place of the study's.

        Parameters
        ----------
        groups : array-like
            A label for each matchup. Nearby dates are held out together.

        Returns
        -------
        pandas.Series
            The number of groups, then the scores of `validate`'s "Model". With fewer than three
            groups, or too few matchups to validate, there are no scores.
        """
        count = pd.Series({"groups": group_codes(groups, len(self.matchups)).max() + 1})
        if count["groups"] < FEWEST_GROUPS or self.validation.scores.empty:
            return count
        return pd.concat(
            [count, self._holding_out(groups).scores.drop(columns="outcome").loc[MODEL]]
        )

    def _key(self) -> list[object]:
        estimator = self.estimator()
        return [self.data(), self.matchups.date, type(estimator).__name__, estimator.get_params()]

    def learning_curve(self) -> pd.DataFrame:
        """Held-out error against the amount of training data. Empty with too few matchups."""

        def compute() -> pd.DataFrame:
            X, _, groups = self.data()
            if self.validation.scores.empty:
                return pd.DataFrame()
            return learning_curve(self.validation, X, groups)

        return self.cache.table("learning", self._key(), compute)

    def model(self) -> Model:
        """The fitted model, with its verdict."""
        key = [self._key(), self.climatology()]
        stored = self.cache.text("models", key, lambda: self._fit(self.estimator()).to_json())
        return from_json(stored)

    def _fit(self, model: Model) -> Model:
        X, y, groups = self.data()
        adapts = isinstance(model, ChlaRegressor) and model.prior and global_network(self.card, X)
        if len(y) < FEWEST_MATCHUPS and not adapts:
            raise ChlaError(
                f"{len(y)} matchups cannot train a model. See why in the ledger (notebook 03)."
            )
        if isinstance(model, BPRegressor):
            test = held_out_share(len(y), self.settings.training.seed)
            model.fit(X[~test], y[~test]).calibrate(X[test], y[test])
        else:
            model.fit(X, y, groups)
        verdict = {"verdict": self.validation.verdict, "useful": self.validation.useful}
        verdict["trained_until"] = self.matchups.date.max().date()
        if self.settings.training.hold_out != "station":  # or it had no station's own record
            verdict["with_climatology"] = self.validation.with_climatology
        model.card_ = model.card_.model_copy(update=verdict)
        return model
