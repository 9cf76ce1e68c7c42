"""A study: load it, ask it for any result, and it computes or recalls the steps before."""

import os
import tomllib
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self
from zoneinfo import ZoneInfo

import pandas as pd
import shapely
from pydantic import Field

from ..core.errors import ChlaError, check_file
from ..core.runtime import in_threads, mount_drive_for
from ..core.settings import Settings, box_in, validated
from ..core.storage import Cache
from ..field.samples import POSITION
from ..field.values import KEPT
from ..imagery.grids import Zones
from ..imagery.source import PREVIEW_PIXELS, Imagery, NoScenes
from ..imagery.survey import DATES_AT_ONCE, survey, water_seen
from ..matchups.matching import MATCHED_FATES, match, matched_rows, with_wild
from ..spectra.parameters import default_threshold, is_chlorophyll
from .inputs import WHOLE_AREA, Files, Inputs
from .workspace import (
    BUILT_IN,
    KEPT_FILE,
    KeptSetting,
    Key,
    Outputs,
    as_changes,
    claimed_folder,
    output_folder,
    read_kept,
    write_kept,
)

# These and the imports inside methods keep the first notebooks from waiting for scikit-learn.
if TYPE_CHECKING:
    from ..maps.mapping import Mapper
    from ..models.regressor import Model
    from .training import Trainer

FAR_DEGREES = 1
WATER_PIXEL_METRES = 20

QUICK_BUDGET = {"epochs": 20, "pop_size": 20, "steps": 200, "runs": 3, "repeats": 10}


def _usual_threshold(stated: dict) -> float | None:
    return default_threshold(stated.get("parameter", ""), stated.get("unit", ""))


class StudyFile(Settings):
    """The settings, with the default that depends on what is measured."""

    bloom_threshold: float | None = Field(default_factory=_usual_threshold, gt=0)


class Part(NamedTuple):
    name: str
    whole: "Study"
    source: Imagery


@dataclass
class Study:
    """The steps of one study file. Get one from `load_study`.

    Each step follows the input files as they are when it is asked for. The study file itself is
    read once, so load it again after an edit.

    Attributes
    ----------
    settings : Settings
        The study file's keys.
    inputs : Inputs
        Its files, and the tables and outlines in them.
    imagery : Imagery
        Its scenes, on disk or in Earth Engine.
    training : Trainer
        Its model's `card`, `estimator()` and `validation`.
    out : Outputs
        Its figures, tables, maps and models in the workspace.
    """

    name: str
    settings: Settings
    path: Path  # of the study file
    workspace: Path
    in_file: Settings  # as the study file has them
    kept: list[KeptSetting] = field(default_factory=list)
    changed_keys: frozenset[Key] = frozenset()  # by `with_settings`
    part: "Part | None" = None  # where this is one of a study's waters

    def __repr__(self) -> str:
        title = self.settings.title or self.name
        words = f"Study: {title} (simulated data)" if self.settings.simulated else f"Study: {title}"
        words += f"\nWorkspace: {self.workspace}"
        if self.path.parent != BUILT_IN:
            words += f"\nFile: {self.path}"
        if self.kept:
            words += f"\nKept from a form: {', '.join(map(str, self.kept))}."
            words += " study.forget_settings() drops them."
        return words

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.workspace / "cache")

    @property
    def today(self) -> date:
        return datetime.now(ZoneInfo(self.settings.timezone)).date()

    @property
    def inputs(self) -> Inputs:
        files = Files(self.path, self.workspace, self.settings.simulated)
        return Inputs(self.settings, files, self.cache, self.part and self.part.name)

    @property
    def out(self) -> Outputs:
        folder = output_folder(self.name, self.path, self.workspace)
        return Outputs(folder, self.settings.simulated, self.inputs.frozen_file())

    @property
    def imagery(self) -> Imagery:
        if (options := self.settings.imagery) is None:
            raise ChlaError(f"This step needs scenes, and {self.path.name} has no [imagery].")
        if self.part:
            return self._own_imagery
        outline = self.inputs.outline()
        if options.source == "local":
            from ..imagery.local import LocalImagery

            paths = self.inputs.files.scenes(*options.files)
            return LocalImagery(paths, outline, self.settings, self.cache)
        if options.source == "stac":
            from ..imagery.catalogue import CatalogueImagery as Archive
        else:
            from ..imagery.earth_engine.archive import EarthEngineImagery as Archive  # type: ignore[assignment]
        make = partial(Archive, outline, self.settings, self.cache)
        return self.cache.live("imagery", [self.settings, outline.wkb_hex], make)

    @cached_property
    def _own_imagery(self) -> Imagery:
        assert self.part
        return self.part.source.around(self.inputs.outline())

    def waters(self) -> dict[str, Self]:
        """Each of a study's `waters` as a study of its own, with its own scenes and grid.

        Returns
        -------
        dict
            By name. A study of one area gives itself, under an empty name.
        """
        if self.part or not self.settings.waters:
            return {"": self}
        source = self.imagery  # so that all share one sign-in, and one listing of files
        found = {
            name: replace(self, part=Part(name, self, source)) for name in self.inputs.waters()
        }
        for study in found.values():
            study.cache = self.cache
        return found

    def water(self, name: str = "") -> Self:
        """One of `waters`, by default the first."""
        waters = self.waters()
        if name and name not in waters:
            raise ChlaError(f"The study has no water {name!r}. It has {list(waters)[:20]}.")
        return waters[name or next(iter(waters))]

    @property
    def training(self) -> "Trainer":
        from .training import Trainer

        matchups, record = self.matchups(), self.samples(whole_record=True)
        return Trainer(self.settings, matchups, record, self.cache)

    def with_settings(self, **changes: object) -> Self:
        """A copy of the study with some keys changed. The study file is left as it is.

        Parameters
        ----------
        **changes
            Top-level keys, or a dict for a section. None keeps a value.

        Returns
        -------
        Study

        Examples
        --------
        >>> study = ch.load_study("demo").with_settings(matching={"window_hours": 3})
        >>> study.settings.matching.window_hours
        3.0
        """
        if self.part:
            return self.part.whole.with_settings(**changes).water(self.part.name)  # type: ignore[return-value]
        values, keys = self.settings.model_dump(exclude_unset=True), set(self.changed_keys)
        for key, change in changes.items():
            if isinstance(change, dict):
                stated = {name: value for name, value in change.items() if value is not None}
                if stated:
                    values[key] = (values.get(key) or {}) | stated
                    keys |= {(key, name) for name in stated}
            elif change is not None:
                values[key] = change
                keys.add((key,))
        settings = validated(StudyFile, values, "The changed settings")
        return replace(self, settings=settings, changed_keys=frozenset(keys))

    def keep_settings(self) -> None:
        """Make what `with_settings` changed hold whenever this study is loaded in this workspace.

        The study file is left as it is. If you later edit one of those keys there, the file wins.
        """
        keys = {*self.changed_keys, *(each.key for each in self.kept)}
        self.kept = write_kept(self.out.folder, keys, self.settings, self.in_file)
        print("Kept for later notebooks:", ", ".join(map(str, self.kept)) or "no changes")

    def forget_settings(self) -> None:
        """Drop the kept settings, from the next `load_study` on."""
        self.kept = write_kept(self.out.folder, set(), self.settings, self.in_file)

    def samples(self, whole_record: bool = False) -> pd.DataFrame:
        """The usable surface samples.

        Parameters
        ----------
        whole_record : bool
            Also give those outside the study's period.

        Returns
        -------
        pandas.DataFrame
            As from `read_samples`. Empty if the study has no samples.
        """
        return self.inputs.samples(whole_record)

    def stations(self) -> pd.DataFrame:
        """Where the samples were taken.

        Returns
        -------
        pandas.DataFrame
            By station: longitude, latitude, the number of samples, and their mean.
        """
        return self.inputs.stations()

    def coast(self) -> dict[str, shapely.Geometry]:
        """The water for `plots.station_map`, under words that say where it came from.

        It is what a clear scene shows or, failing that, a traced outline. A box is not traced.
        """
        if self.settings.waters:
            return {"the study's waters": self.inputs.outline()}
        if self.settings.imagery:
            try:
                day = clearest_day(self)
                if water := water_seen(self.imagery, day, PREVIEW_PIXELS):
                    return {f"the water that the scene of {day:%Y-%m-%d} shows": water}
            except ChlaError as error:
                print(f"The coast cannot come from the scenes. {error}")
        if self.settings.area and not (outline := self.inputs.outline()).equals(outline.envelope):
            return {"the study's outline": outline}
        return {}

    def rainfall(self) -> pd.Series | None:
        """The study's rain record.

        Returns
        -------
        pandas.Series or None
            Millimetres by date, if the study has a `[rainfall]` section.
        """
        return self.inputs.rainfall()

    def ledger(self) -> pd.DataFrame:
        """What became of each row of the sample files.

        Returns
        -------
        pandas.DataFrame
            Every row, with its `fate` in words and, if matched, its spectrum.
        """
        ledger = self._joined()
        if self.settings.frozen or not self.has_matchups():
            return ledger
        return with_wild(ledger, self.training.wild())

    def _joined(self) -> pd.DataFrame:
        if self.settings.matchup_table:
            return self.inputs.ready_made_ledger()
        rows = self.inputs.sample_rows()
        if self.settings.waters and not self.part:
            waters, sampled = self.waters(), rows.water[rows.fate == KEPT].unique()
            each = in_threads(lambda name: waters[name]._joined_or_why(), sampled, "Waters", 1)
            return pd.concat([rows[~rows.water.isin(sampled)], *each]).sort_index()
        imagery = self.imagery
        places = shapely.points(rows[POSITION].dropna().to_numpy())
        if len(places) and not shapely.dwithin(imagery.outline, places, FAR_DEGREES).any():
            raise ChlaError(
                f"No sample lies near the area: one is at {places[0]}, and the area around "
                f"{imagery.outline.centroid}. Are longitude and latitude swapped, or a sign lost?"
            )
        return match(rows, imagery.granules, imagery.sample, self.settings.matching)

    def _joined_or_why(self) -> pd.DataFrame:
        """A water that no scene covers must not stop the others."""
        try:
            return self._joined()
        except NoScenes:
            return self.inputs.sample_rows().replace({"fate": {KEPT: "no overpass"}})

    def has_matchups(self) -> bool:
        """Whether the satellite saw any sample."""
        return self.settings.has_samples and bool(self._joined().fate.isin(MATCHED_FATES).any())

    def matchups(self) -> pd.DataFrame:
        """The samples that the satellite saw.

        Returns
        -------
        pandas.DataFrame
            The ledger's matched rows, with replicates in one pixel averaged.
        """
        return matched_rows(self._joined())

    def training_data(self) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
        """The matchups as a model takes them. Give that model `card=study.training.card`.

        Returns
        -------
        X : pandas.DataFrame
            Corrected bands.
        y : pandas.Series
            Measured values.
        groups : pandas.Series
            The dates or stations to hold out together.
        """
        return self.training.data()

    def model(self) -> "Model":
        """Train and validate the model that makes the study's maps, or recall it.

        Returns
        -------
        ChlaRegressor, BPRegressor or GlobalModel
            Fitted, with its verdict on its card. A study with `[frozen]` gets that model, and one
            with no matchups the global model. Neither trains anything.
        """
        from ..models.ensemble import load_model
        from ..models.regressor import global_model

        if self.part:
            return self.part.whole.model()
        if self.settings.has_samples and not self.settings.frozen:
            if self.has_matchups() or not is_chlorophyll(self.settings.parameter):
                return self.training.model()
            print("No sample matches an overpass yet, so this is the global model.")
        path = self.inputs.frozen_file()
        model = load_model(path) if path else global_model()
        return model.with_preprocessing(self.settings.preprocessing)

    def unseen_matchups(self) -> pd.DataFrame:
        """The matchups that came after the frozen model's training, with its estimates of them.

        Returns
        -------
        pandas.DataFrame
            station, date, measured, estimate, low and high. Empty if there are none.
        """
        from .training import unseen_matchups

        ledger = self._joined() if self.settings.has_samples else None
        return unseen_matchups(self.model(), ledger, self.settings.frozen)

    def mapper(self, model: "Model | None" = None) -> "Mapper":
        """Apply a model to the study's imagery.

        Parameters
        ----------
        model : ChlaRegressor or BPRegressor, optional
            By default the study's own. It must share the study's parameter, unit, sensor and
            preprocessing.

        Returns
        -------
        Mapper
        """
        from ..maps.mapping import Mapper

        imagery = self.imagery  # any sign-in comes before the long wait for a model
        model = (model or self.model()).for_water(self.part.name if self.part else "")
        return Mapper(model, imagery, self.inputs.excluded())

    def zones(self, names: list[str] | None = None, stations: bool = False) -> Zones:
        """The places that `zone_series` gives statistics for.

        Parameters
        ----------
        names : list of str, optional
            Some of the study's `[areas]`. By default all, or the whole area if it names none.
        stations : bool
            Add the 3 × 3 pixels around each station, sampled or not, and each of `[points]`.

        Returns
        -------
        Zones
        """
        every_area = self.inputs.areas()
        if unknown := set(names or []) - set(every_area):
            raise ChlaError(f"The study has no area {min(unknown)!r}. It has {list(every_area)}.")
        areas = {name: every_area[name] for name in names or every_area}
        places = self.inputs.points() if stations and not self.settings.waters else None
        grid = self.imagery.grid(shapely.union_all([self.imagery.outline, *areas.values()]))
        if WHOLE_AREA in areas and not self.settings.area:  # it is only a box around the stations
            areas = {name: box & shapely.box(*grid.degrees) for name, box in areas.items()}
        return Zones(grid, areas, places, self.inputs.excluded())


def clearest_day(study: Study) -> pd.Timestamp:
    """Find the clearest of the dozen dates with the most samples, or else of the last dozen.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.Timestamp
    """
    days = study.imagery.sunlit_days or study.imagery.days
    sampled = study.samples().date.value_counts().reindex(days, fill_value=0)
    busiest = sampled.sort_values(kind="stable").index[-DATES_AT_ONCE:]
    return survey(study.imagery, sorted(busiest)).water[::-1].idxmax()


def built_in_studies() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def read_settings(path: Path) -> Settings:
    check_file(path)
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ChlaError(
            f"{path.name} is not valid TOML in UTF-8: {error}. Text needs quotes, dates look like "
            "2021-03-17, and paths need forward slashes."
        ) from None
    if isinstance(values.get("format"), int) and values["format"] > 1:
        raise ChlaError(f"{path.name} was written for a newer release. Upgrade chla_helpers.")
    return validated(StudyFile, values, path.name)


def load_study(
    study: str | Path = "demo",
    workspace: str | Path | None = None,
    project: str | None = None,
    source: str | None = None,
) -> Study:
    """Open a study. Its samples, imagery and models are read or made when first used.

    Parameters
    ----------
    study : str or Path
        A built-in study's name, a study file, or a folder with a study.toml. A new study comes
        from a box such as "9.3, 47.5, 9.6, 47.7" (west, south, east, north), from "draw" in a
        notebook, or from "upload" in Colab.
    workspace : str or Path, optional
        Where results go. By default CHLA_WORKSPACE, or else ./workspace.
    project : str, optional
        The Earth Engine project. It overrides the study file's.
    source : {"earth-engine", "stac"}, optional
        Where the scenes come from. It overrides the study file's.

    Returns
    -------
    Study

    Examples
    --------
    >>> study = ch.load_study("demo", workspace="workspace")
    >>> study.settings.label
    'Chl-a (µg/L)'
    """
    workspace = Path(workspace or os.environ.get("CHLA_WORKSPACE") or "workspace").expanduser()
    mount_drive_for(study, workspace)
    if study in ("upload", "draw") or box_in(str(study)):
        from .in_colab import new_study

        study = new_study(str(study), workspace / "uploads", source or None)
    built_in = study in built_in_studies()
    path = BUILT_IN / f"{study}.toml" if built_in else Path(study).expanduser().resolve()
    path = path / "study.toml" if path.is_dir() else path
    if not path.is_file():
        raise ChlaError(
            f"There is no study file at {path}. The built-in studies are {built_in_studies()}."
        )
    if path.suffix.lower() != ".toml":
        raise ChlaError(f"{path.name} is not a study file. Make one from samples with `chla init`.")
    name = path.parent.name if path.stem == "study" else path.stem
    settings, workspace = read_settings(path), workspace.resolve()
    folder = claimed_folder(name, path, workspace)
    loaded = Study(name, settings, path, workspace, settings, read_kept(folder, settings))
    try:
        loaded = loaded.with_settings(**as_changes(loaded.kept)) if loaded.kept else loaded
    except ChlaError as error:
        raise ChlaError(f"{error} They were kept in {folder}/{KEPT_FILE}: delete it.") from None
    if options := loaded.settings.imagery:
        loaded = loaded.with_settings(
            imagery={"project": project or None, "source": source or None}
        )
        if settings.waters and "pixel_size" not in options.model_fields_set:
            loaded = loaded.with_settings(imagery={"pixel_size": WATER_PIXEL_METRES})
    if os.environ.get("CHLA_QUICK"):
        loaded = loaded.with_settings(training=QUICK_BUDGET)
    return replace(loaded, changed_keys=frozenset())
