"""ChlaRegressor: a base estimate, corrected by an ensemble. Saved models are opened here too."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
import scipy.linalg
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.utils import Tags

from ..core.errors import ChlaError, check_file
from ..core.runtime import one_blas_thread
from ..spectra.bands import MSI, Bands, bands_in
from ..spectra.features import feature_matrix, water_features
from ..spectra.parameters import from_micrograms
from . import backprop, network
from .backprop import ScaledRows, Scaling, distil, mean_network
from .bp import BPRegressor, search, seed_of
from .fitted_network import Correction, FittedNetwork, OwnLevel, Widths
from .regressor import Card, GlobalModel, Model, Rows, StoredModel, global_model
from .splits import FEWEST_GROUPS, enough_groups, folds, group_codes

LINE_REACH = 3.0  # in log10: the line levels off this far from the samples' mean
BY_CHANCE = 0.2  # how often noise alone may pass the screening

SEARCH_ROWS = 300  # the search only picks a starting point, and a sample of rows does as well
SNAPSHOTS = 10
ROBUST_BEYOND = 0.3  # standard deviations of the log target
STORED_RESIDUALS = 200
DISTILLED_UNITS = 32
FEWEST_FOR_A_NETWORK = 20
# What is believed before any sample is seen, as standard deviations in log10.
LAKE_BIAS = 0.25  # of the global model, on a whole water body
SAMPLE_ERROR = 0.3  # of one sample about that
SLOPE_DOUBT = 0.5
WATERS_TO_AGREE = 6  # with this many others, waters share half of what they have in common
MISTAKEN_UNIT = 20  # times the global model's level, or that share of it
# With fewer than these, the global model's errors fill in for those that the samples cannot show.
ROWS_FOR_INTERVALS, GROUPS_FOR_INTERVALS = 100, 20
FITTED_TERMS = 3  # the level, the slope and the network's weight


def global_network(card: Card, bands: Bands) -> FittedNetwork | None:
    """The global model in the card's unit, if it estimates the same thing from these bands."""
    fitted, factor = global_model().network_for(bands), from_micrograms(card.parameter, card.unit)
    if not factor or card.sensor != MSI.name or not set(fitted.inputs) <= set(bands):
        return None
    return fitted.changed(target_centre=fitted.target_centre + np.log10(factor))


def best_line(bands: Bands, logs: np.ndarray, sensor: str) -> FittedNetwork:
    """A line on the index that follows `logs` best, or a constant if chance could do as well."""
    names = water_features(list(map(str, bands)), sensor)
    names += [f"level({first}-{second})" for first, second in combinations(bands_in(bands), 2)]
    values = feature_matrix(names, bands)
    rows = ScaledRows(values, logs, scaling=Scaling.to_unit_variance)
    r = rows.target @ rows.inputs / len(logs)
    best = abs(r).argmax()
    p = stats.beta.sf(r[best] ** 2, 0.5, (len(logs) - 2) / 2)
    slope = r[best] * rows.y_scaling.scale if p * len(names) < BY_CHANCE else 0
    # One tanh unit is a line near the samples, and cannot run away beyond them.
    weights = np.array([slope / LINE_REACH, 0, LINE_REACH / rows.y_scaling.scale, 0])
    rows = ScaledRows(values[:, [best]], logs, scaling=Scaling.to_unit_variance)
    line = FittedNetwork.trained_on(rows, [names[best]], weights, log_target=True)
    return line.changed(residuals=global_model().predictor_.residuals)


@dataclass(eq=False, repr=False)
class ChlaRegressor(Model):
    """The model to rely on: positive estimates with intervals, tuned inside its training rows.

    In logs, it is a base, plus a level, plus a bounded correction that fades out beyond the
    samples' range. The base is the global model for Chl-a from Sentinel-2, and otherwise a line on
    the best index. The correction is a slope and, from 20 samples, an ensemble of networks.

    Each member of the ensemble leaves out one fold of the groups. Those folds choose the weight
    decay and when to stop, and their errors calibrate the intervals.

    Parameters
    ----------
    optimizer : str or None
        Picks each member's starting weights, as for `BPRegressor`.
    hidden : int
        Units in each member.
    repeats : int
        How many times the groups are dealt into five folds.
    epochs, pop_size : int
        The budget of each member's search.
    steps : int
    learning_rate : float
        Those of Adam. The folds may stop it earlier.
    decays : tuple of float
        The weight decays to choose from.
    random_state : int, optional
    card : Card, optional
        What is estimated. The default is Chl-a in µg/L, after the default preprocessing.
    prior : {"global", None}
        None learns from the local samples alone. So does a model of another parameter or sensor,
        and one that lacks any of B2 to B5 and B8.

    Attributes
    ----------
    tuning_ : dict
        The "level", the "slope", the weight of the "network", and what its folds chose. Where the
        base is a line on the first of `predictor_.features`, also its "gain" and "intercept".
    card_ : Card

    Examples
    --------
    >>> model = ch.ChlaRegressor(random_state=0).fit(X, y, groups=dates)
    >>> low, high = model.predict_interval(X)
    >>> bool(np.mean((low < y) & (y < high)) > 0.8)
    True
    """

    optimizer: str | None = "SAEO"
    hidden: int = 16
    repeats: int = 3
    epochs: int = 20
    pop_size: int = 20
    steps: int = 300
    learning_rate: float = 0.01
    decays: tuple[float, ...] = (1e-3, 3e-3)
    random_state: int | None = None
    card: Card | None = None
    prior: Literal["global"] | None = "global"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        bounds: ArrayLike = 0,
        waters: ArrayLike = "",
    ) -> Self:
        """Train on corrected reflectance `X` and the measured values `y`.

        `groups`, such as dates or sites, name the rows that share their errors. Nearby dates count
        as one group. `bounds` is -1 where a value only says "about this or less", as half of a
        detection limit does, and 1 where it says "this or more". With the names of the rows'
        `waters`, each gets a level of its own: see `for_water`.
        """
        bands, y = self._training_data(X, y)
        if (y <= 0).any():
            raise ChlaError("The measured values must be above zero: the model fits their log.")
        if self.prior not in ("global", None):
            raise ChlaError(f'The prior is "global" or None, not {self.prior!r}.')
        if self.prior and global_network(self.card_, bands):
            self.card_ = self.card_.model_copy(update={"credit": global_model().card_.credit})
        base, rows = sifted(self.card_, self.prior, bands, y, bounds, waters)
        rows = rows.assign(code=group_codes(groups, len(y)))[~rows.wild]
        if abs(mean := rows.error[rows.bound == 0].mean()) > np.log10(MISTAKEN_UNIT):
            raise ChlaError(
                f"The samples are {10**mean:.2g} times what the global model reads in "
                f'{self.card_.unit}. If their unit is another, state it, as in file_unit = "mg/L". '
                'If they are right, set prior = "none" under [training], or pass prior=None.'
            )
        bands = {name: band[rows.index] for name, band in bands.items()}
        with one_blas_thread():
            if rows.water.ne("").any():
                self.predictor_ = self._by_water(base, bands, rows)
            else:
                self.predictor_ = self._corrected(base, bands, *_errors_and_codes(rows))
        if not self.card_.credit:  # the base is a line: its one tanh unit, near the samples
            gain = base.weights[0] * LINE_REACH / base.scale[0]
            self.tuning_ |= {"gain": gain, "intercept": base.target_centre - gain * base.centre[0]}
        return self

    def _by_water(self, base: FittedNetwork, bands: Bands, rows: pd.DataFrame) -> FittedNetwork:
        """All waters share as much as several agree on. The rest is each one's own level."""
        codes, names = pd.factorize(rows.water)
        share = (len(names) - 1) / (len(names) - 1 + WATERS_TO_AGREE)
        # A much-sampled water must not speak for the others.
        own_means = rows.error.groupby(codes).mean().to_numpy()
        errors = rows.error.to_numpy() - own_means[codes] + own_means.mean()
        shared = self._corrected(base, bands, errors, codes, share)
        left = rows.assign(error=rows.error + base.logs(bands) - shared.logs(bands))
        levels = {}
        for name, own in left.groupby("water"):
            errors, codes = _errors_and_codes(own)
            shift = _level(errors, codes)
            levels[name] = OwnLevel(shift=shift, residuals=_residuals(errors - shift, codes))
        return shared.changed(levels=levels, residuals=base.residuals, widths=None)

    def _corrected(
        self,
        base: FittedNetwork,
        bands: Bands,
        errors: np.ndarray,
        codes: np.ndarray,
        share: float = 1,
    ) -> FittedNetwork:
        """With that share of the correction that the errors call for."""
        level = share * _level(errors, codes)
        logs = base.logs(bands) + level
        spread = logs - logs.mean()
        slope = share * _shrunk_slope(spread, errors - errors.mean(), codes, SLOPE_DOUBT)
        left = errors - level - slope * spread
        self.tuning_: dict[str, float] = {"level": level, "slope": slope, "network": 0}
        parts = [base.changed(target_centre=base.target_centre + level)]
        if len(left) * share >= FEWEST_FOR_A_NETWORK:
            local, held_out = self._local_network(bands, left, codes)
            centred = held_out - left.mean()
            weight = max(0, _shrunk_slope(centred, left - left.mean(), codes))
            self.tuning_["network"] = weight = share * min(weight, 1)
            parts.append(local.changed(target_scale=weight * local.target_scale, target_centre=0))
            left = left - weight * centred
        measured = logs - level + errors
        bound = abs(errors - level - left).max()  # the largest correction that a sample got
        fitted = _joined(parts, slope, logs.mean(), bound, measured)
        return _with_intervals(fitted, bands, measured - left, left, codes)

    def _local_network(
        self, bands: Bands, logs: np.ndarray, codes: np.ndarray
    ) -> tuple[FittedNetwork, np.ndarray]:
        """The distilled ensemble, and each row's estimate by the members that never saw it."""
        names = water_features([str(name) for name in bands], self.card_.sensor)
        rows = ScaledRows(feature_matrix(names, bands), logs, scaling=Scaling.to_unit_variance)
        z, target = rows.inputs, rows.target
        rng = np.random.default_rng(seed_of(self.random_state))
        held_out = np.concatenate([folds(enough_groups(codes), rng) for _ in range(self.repeats)])

        candidates = self._train(z, target, held_out, rng)
        estimates = _out_of_fold(candidates, z, held_out)
        errors = backprop.robust_loss(estimates - target, ROBUST_BEYOND).mean(axis=-1)
        stop, decay = np.unravel_index(errors.argmin(), errors.shape)
        self.tuning_["decay"] = self.decays[decay]
        self.tuning_["steps"] = int(self.steps * (stop + 1) // SNAPSHOTS)

        weights = distil(mean_network(candidates[stop, decay], len(names)), z, DISTILLED_UNITS, rng)
        fitted = FittedNetwork.trained_on(rows, names, weights, log_target=True)
        return fitted, rows.y_scaling.undo(estimates[stop, decay])

    def _train(
        self, z: np.ndarray, target: np.ndarray, held_out: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Weights by snapshot, decay and member."""
        starts, bound = [], 1 / np.sqrt(z.shape[1])  # wider weights would start tanh saturated
        for mask in held_out:
            rows = rng.permutation(np.flatnonzero(~mask))[:SEARCH_ROWS]
            budget = self.hidden, self.epochs, self.pop_size, int(rng.integers(2**31))
            starts.append(
                search(z[rows], target[rows], self.optimizer, *budget, bound=bound).weights
            )
        copies = (len(self.decays), 1)
        trained = backprop.train(
            np.tile(starts, copies),
            z,
            target,
            np.tile(~held_out, copies),
            self.steps,
            self.learning_rate,
            decay=np.repeat(self.decays, len(starts)),
            snapshots=SNAPSHOTS,
            robust_beyond=ROBUST_BEYOND,
        )
        return trained.reshape(SNAPSHOTS, len(self.decays), len(starts), -1)


def _out_of_fold(candidates: np.ndarray, z: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """For each candidate, each row's mean estimate from the members that never saw it."""
    total = np.zeros((*candidates.shape[:2], len(z)))
    for member, rows in enumerate(held_out):
        weights = np.concatenate(candidates[:, :, member])
        outputs = network.outputs(weights, network.columns(z[rows]))
        total[..., rows] += outputs.reshape(*candidates.shape[:2], -1)
    return total / held_out.sum(axis=0)


def sifted(
    card: Card, prior: str | None, bands: Bands, y: np.ndarray, bounds: ArrayLike, waters: ArrayLike
) -> tuple[FittedNetwork, pd.DataFrame]:
    """The base; and each row's water, bound, log error, and whether that is too wild to use."""
    logs = np.log10(y)
    base = (prior and global_network(card, bands)) or best_line(bands, logs, card.sensor)
    rows = pd.DataFrame({"error": logs - base.logs(bands)})
    rows = rows.assign(water=np.broadcast_to(waters, len(y)), bound=np.broadcast_to(bounds, len(y)))
    # A bound that the measured rows already keep to teaches nothing more.
    usual = rows.error.where(rows.bound == 0).groupby(rows.water).transform("median").fillna(0)
    rows["error"] = rows.error.mask(rows.bound * (usual - rows.error) > 0, usual)
    gaps = abs(rows.error - rows.groupby("water").error.transform("median"))
    return base, rows.assign(wild=gaps >= max(3 * SAMPLE_ERROR, 8 * gaps.median()))


def _errors_and_codes(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows.error.to_numpy(), pd.factorize(rows.code)[0]


def _level(errors: np.ndarray, codes: np.ndarray) -> float:
    # Some lakes are far off, so samples that agree on a large bias are believed.
    doubt = np.sqrt(LAKE_BIAS**2 + errors.mean() ** 2 * max(0, 1 - 2 / len(errors)))
    return _shrunk_slope(np.ones(len(errors)), errors, codes, doubt)


def _shrunk_slope(x: np.ndarray, y: np.ndarray, codes: np.ndarray, doubt: float = 0) -> float:
    """Of y on x through the origin, shrunk towards zero by how unsure it is.

    `doubt` is the size that was expected. With none, only what stands out of the noise is kept.
    """
    if (power := x @ x) < 1e-9:
        return 0.0
    slope = x @ y / power
    errors = y - slope * x
    variance = (errors @ errors + SAMPLE_ERROR**2) / len(y) / power
    if (groups := codes.max() + 1) >= FEWEST_GROUPS:  # rows of one group share their errors
        by_group = np.bincount(codes, x * errors)
        variance = max(variance, by_group @ by_group / power**2 * groups / (groups - 1))
    expected = doubt**2 or max(0, slope**2 - variance)
    return float(slope * expected / (expected + variance))


def _joined(
    parts: list[FittedNetwork], slope: float, pivot: float, bound: float, measured: np.ndarray
) -> FittedNetwork:
    """The base and any local network as one, whose second output is the correction.

    A spectrum is familiar by the last part's training set.
    """
    hiddens, outputs = zip(*(part.layers() for part in parts), strict=True)
    hidden, each_output = _side_by_side(hiddens), _side_by_side(outputs)
    correction = slope * each_output[0] + each_output[1:].sum(axis=0)
    correction[-1] -= slope * pivot
    others = sum(len(part.features) for part in parts[:-1])
    stacked = ["features", "centre", "scale", "training_range"]
    return parts[-1].changed(
        **{name: np.hstack([getattr(part, name) for part in parts]).tolist() for name in stacked},
        weights=np.append(hidden, each_output[0]),
        target_centre=0.0,
        target_scale=1.0,
        whitening=np.pad(parts[-1].whitening, (others, 0)),
        beyond=Correction(
            weights=correction,
            bound=bound,
            lowest=measured.min(),
            highest=measured.max(),
            residuals=parts[0].residuals,
        ),
    )


def _side_by_side(layers: Sequence[np.ndarray]) -> np.ndarray:
    """One layer, in which each keeps its own inputs. The biases stay last."""
    weights = scipy.linalg.block_diag(*(layer[:, :-1] for layer in layers))
    return np.column_stack([weights, np.concatenate([layer[:, -1] for layer in layers])])


def _with_intervals(
    fitted: FittedNetwork, bands: Bands, logs: np.ndarray, errors: np.ndarray, codes: np.ndarray
) -> FittedNetwork:
    """From the held-out estimates and their errors."""
    if _own_share(codes) < 1:
        return fitted.changed(residuals=_residuals(errors, codes))
    distance = fitted.distance(fitted.columns(bands))
    widths = Widths.fitted(logs, distance, errors)
    residuals = _residuals(errors / widths.at(logs, distance), codes)
    return fitted.changed(widths=widths, residuals=residuals)


def _own_share(codes: np.ndarray) -> float:
    return min(len(codes) / ROWS_FOR_INTERVALS, (codes.max() + 1) / GROUPS_FOR_INTERVALS, 1)


def _residuals(errors: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Widened for the terms that saw every row, and filled in with the global model's."""
    own, usual = round(STORED_RESIDUALS * _own_share(codes)), global_model().predictor_.residuals
    widened = errors * (1 + FITTED_TERMS / (codes.max() + 1))
    return np.append(_quantiles(widened, own), _quantiles(usual, STORED_RESIDUALS - own))


def _quantiles(values: np.ndarray, count: int) -> np.ndarray:
    return np.quantile(values, (np.arange(count) + 0.5) / max(count, 1))


_KINDS = {"BPRegressor": BPRegressor, "ChlaRegressor": ChlaRegressor, "GlobalModel": GlobalModel}


def from_json(text: str | bytes, source: str = "The model") -> Model:
    stored = StoredModel.from_json(text, source)
    parameters = dict(stored.parameters)
    if stored.format <= 3 and stored.kind == "ChlaRegressor":
        parameters.setdefault("prior", None)  # format 1 had no global model
        card = stored.card.model_copy(update={"may_miss_blooms": True})
        stored = stored.model_copy(update={"card": card})
    return _KINDS[stored.kind](**parameters, card=stored.card).restore(stored)


def load_model(path: str | Path) -> Model:
    """Open a model that `save` wrote, in this or any earlier release.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    BPRegressor, ChlaRegressor or GlobalModel
        Fitted. It predicts and maps without TensorFlow.

    Examples
    --------
    >>> path = ch.BPRegressor(None).fit(X, y).save("model.json")
    >>> ch.load_model(path).card_.parameter
    'Chl-a'
    """
    return from_json(check_file(Path(path)).read_bytes(), Path(path).name)
