"""A study's model: trained on its matchups and validated, or frozen and set against new ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core.errors import ChlaError
from ..core.settings import Frozen, Settings
from ..core.storage import Cache
from ..evaluation.baselines import climatology
from ..evaluation.validation import Validation, learning_curve, validate
from ..matchups.matching import MATCHED_FATES, matched_rows
from ..models.bp import BPRegressor
from ..models.ensemble import ChlaRegressor, from_json, global_network, sifted
from ..models.regressor import STATED_FIELDS, Card, GlobalModel, Model, estimates_of
from ..models.splits import FEWEST_GROUPS, held_out_share
from ..spectra.bands import bands_in

FEWEST_MATCHUPS = 5

COLUMNS = ["station", "date", "measured", "estimate", "low", "high"]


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

    def wild(self) -> pd.DataFrame:
        """The matchups that the model's fit leaves out."""
        rows, model = self.matchups, self.estimator()
        if not isinstance(model, ChlaRegressor) or not self._can_fit():
            return rows[:0]
        bands = {band: rows[band].to_numpy(float) for band in bands_in(rows)}
        return rows[sifted(self.card, model.prior, bands, rows.value, *self._told())[1].wild]

    def _told(self) -> list:
        """The bounds and the waters, as `fit` takes them."""
        return [self.matchups.bound, self.matchups.get("water", "")]

    def _can_fit(self) -> bool:
        """One sample is enough to move the global model."""
        prior = getattr(self.estimator(), "prior", None)
        adapts = prior and global_network(self.card, self.matchups)
        return bool(adapts) or len(self.matchups) >= FEWEST_MATCHUPS

    def climatology(self) -> np.ndarray | None:
        """Each matchup's usual value. A held-out station is a new one, so only seasons count."""
        by_station = self.settings.training.hold_out != "station"
        return climatology(self.matchups, self.field_record, by_station)

    @property
    def validation(self) -> Validation:
        """The result of `validate`, with each estimate's station and date."""
        training = self.settings.training
        options = [
            self.climatology(),
            f"{training.hold_out}s",
            training.seed,
            self.settings.bloom_threshold,
            *self._told(),
        ]

        def make() -> Validation:
            found = validate(*self.data(), self.estimator(), *options)  # type: ignore[arg-type]
            found.estimates = self.matchups[["station", "date"]].join(
                found.estimates.drop(columns="group")
            )
            if self.settings.waters:
                found.verdict = f"For a sampled water: {found.verdict} {self._for_other_waters()}"
            return found

        return self.cache.live("validation", [self._key(), options], make)

    def _for_other_waters(self) -> str:
        bounds, waters = self._told()
        if waters.nunique() < FEWEST_GROUPS:
            return "For a water with no samples: untested, and it can read several times off."
        X, y, _ = self.data()
        found = validate(
            X, y, waters, self.estimator(), None, "waters", bounds=bounds, waters=waters
        )
        return f"For a water with no samples: {found.verdict}"

    def _key(self) -> list[object]:
        estimator = self.estimator()
        return [
            self.data(),
            self.matchups[["station", "date"]],
            self._told(),
            type(estimator).__name__,
            estimator.get_params(),
        ]

    def learning_curve(self) -> pd.DataFrame:
        """Held-out error against the amount of training data. Empty with too few matchups."""

        def compute() -> pd.DataFrame:
            tested = self.validation
            return learning_curve(tested, self.data()[0]) if tested.models else pd.DataFrame()

        return self.cache.table("learning", self._key(), compute)

    def model(self) -> Model:
        """The fitted model, with its verdict."""
        key = [self._key(), self.climatology(), self.settings.bloom_threshold]
        stored = self.cache.text("models", key, lambda: self._fit(self.estimator()).to_json())
        return from_json(stored)

    def _fit(self, model: Model) -> Model:
        X, y, groups = self.data()
        if not self._can_fit():
            raise ChlaError(
                f"{len(y)} matchups cannot train a model. See why in the ledger (notebook 03)."
            )
        if isinstance(model, BPRegressor):
            test = held_out_share(len(y), self.settings.training.seed)
            model.fit(X[~test], y[~test]).calibrate(X[test], y[test])
        else:
            model.fit(X, y, groups, *self._told())
        verdict = {"verdict": self.validation.verdict, "useful": self.validation.useful}
        verdict["trained_until"] = self.matchups.date.max().date()
        places = self.matchups[["longitude", "latitude"]].dropna()
        verdict["trained_in"] = [*places.min(), *places.max()] if len(places) else None
        if self.settings.training.hold_out != "station":  # or it had no station's own record
            verdict["with_climatology"] = self.validation.with_climatology
        model.card_ = model.card_.model_copy(update=verdict)
        return model


def unseen_matchups(
    model: Model, ledger: pd.DataFrame | None, frozen: Frozen | None
) -> pd.DataFrame:
    if frozen is None or ledger is None or not ledger.fate.isin(MATCHED_FATES).any():
        return pd.DataFrame(columns=COLUMNS)
    rows = matched_rows(ledger)
    if not isinstance(model, GlobalModel):
        last_day = frozen.trained_until or model.card_.trained_until
        if last_day is None:
            raise ChlaError(
                "The frozen model does not say which samples trained it. Give the day of the last "
                "one under [frozen], as in trained_until = 2024-12-31."
            )
        rows = rows[rows.date > pd.Timestamp(last_day)]
    if rows.empty:
        return pd.DataFrame(columns=COLUMNS)
    found = estimates_of(model, rows[bands_in(rows)].astype(float), rows.get("water", ""))
    return (
        rows.assign(measured=rows.value).join(found.set_axis(rows.index)).reindex(columns=COLUMNS)
    )
