"""A study's files, found beside it or downloaded, and the tables and outlines in them."""

import csv
import glob
import os
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import pandas as pd
import pooch
import shapely

from ..core.errors import ChlaError, counted
from ..core.settings import MatchupTable, Samples, Settings
from ..core.storage import Cache, fingerprint
from ..field.outlines import read_outline
from ..field.records import read_rainfall, read_sightings
from ..field.samples import (
    POSITION,
    SampleRows,
    listed_positions,
    read_asking,
    read_rows,
    station_key,
)
from ..field.values import KEPT, kept_rows
from ..field.waters import NEAR_DEGREES, read_waters, water_of
from ..imagery.grids import simplified
from ..imagery.scene_files import RASTER_SUFFIXES
from ..matchups.matching import MATCHED_FATES
from ..matchups.ready_made import read_matchup_table

MANIFEST_PREFIX = "manifest:"

DEMO_PREFIX = "demo:"

MARGIN_DEGREES = 0.02  # around the stations, where a study gives no area
WHOLE_AREA = "Whole area"
ASHORE = "in none of the waters"
PIXEL_DEGREES = 0.0002
_INHERITED = {"parameter", "unit", "timezone", "start", "end"}


def shipped(name: str) -> Path:
    """A file that a wheel carries inside the package, and a checkout keeps beside it."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).exists() else package.parent / name


def manifest_rows(pattern: str = "*") -> list[dict[str, str]]:
    with shipped("data_manifest.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if fnmatch(row["path"], pattern)]


def fetch(pattern: str) -> list[Path]:
    """Local copies of the manifest's files that match `pattern`."""
    if not (rows := manifest_rows(pattern)):
        raise ChlaError(f"Nothing in data_manifest.csv matches {pattern!r}.")
    return [_fetch(row) for row in rows]


def _fetch(row: dict[str, str]) -> Path:
    cache = Path(pooch.os_cache("chla_helpers"))
    own = Path(os.environ.get("CHLA_DATA_DIR") or cache).expanduser() / row["path"]
    if own.is_file() and row["sha256"] in ("", pooch.file_hash(str(own))):
        return own
    # CHLA_DATA_DIR is only ever read: a file in it may be someone's only copy.
    target = cache / row["path"]
    if own.is_file() and own != target:
        raise ChlaError(f"{own} fails its hash check. Replace it with {row['url']}.")
    try:
        return Path(pooch.retrieve(row["url"], row["sha256"] or None, target.name, target.parent))
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "its hash differs"
        raise ChlaError(
            f"Could not download {row['path']} ({cause}). "
            f"Fetch {row['url']} by hand and put it at {own}."
        ) from None


@dataclass
class Files:
    study_file: Path
    workspace: Path
    simulated: bool

    def find(self, *patterns: str) -> list[Path]:
        """Paths and wildcards are relative to the study file; `manifest:` ones are downloaded."""
        return list(dict.fromkeys(path for pattern in patterns for path in self._matches(pattern)))

    def scenes(self, *patterns: str) -> list[Path]:
        """Without the side files that a wildcard also matches, such as Thumbs.db."""
        found, suffixes = self.find(*patterns), {*RASTER_SUFFIXES, ".zip"}
        return [path for path in found if path.is_dir() or path.suffix.lower() in suffixes] or found

    def one(self, pattern: str) -> Path:
        found = self.find(pattern)
        if len(found) > 1:
            name = self.study_file.name
            raise ChlaError(f"{name} needs one file for {pattern!r}, not {len(found)}.")
        return found[0]

    def optional(self, pattern: str | None) -> Path | None:
        return self.one(pattern) if pattern else None

    def _matches(self, pattern: str) -> list[Path]:
        if pattern.startswith(MANIFEST_PREFIX):
            return fetch(pattern.removeprefix(MANIFEST_PREFIX))
        folder = self.study_file.parent
        if pattern.startswith(DEMO_PREFIX):
            folder, pattern = self._demo_folder(), pattern.removeprefix(DEMO_PREFIX)
        exact = folder / Path(pattern).expanduser()
        if exact.exists():
            return [exact]
        # Path.glob takes no absolute pattern.
        names = glob.glob(os.path.expanduser(pattern), root_dir=folder, recursive=True)  # noqa: PTH111, PTH207
        if not names:
            name = self.study_file.name
            raise ChlaError(f"{name} names {pattern!r}, but {exact} matches nothing.")
        return [folder / name for name in sorted(names)]

    def _demo_folder(self) -> Path:
        if not self.simulated:
            raise ChlaError("A study that uses the demo's files must state simulated = true.")
        from ..demo.files import demo_folder

        return demo_folder(self.workspace)


@dataclass
class Inputs:
    settings: Settings
    files: Files
    cache: Cache
    water: str | None = None  # the one of the study's waters to keep to

    def waters(self) -> dict[str, shapely.Geometry]:
        if not self.settings.waters:
            return {}
        how = self.files.one(self.settings.waters), self.settings.water_names
        return self.cache.live("waters", [fingerprint(how[0]), how], partial(read_waters, *how))

    def _inheriting[TableSection: Samples](self, section: TableSection) -> TableSection:
        missing = _INHERITED - section.model_fields_set
        return section.model_copy(update={key: getattr(self.settings, key) for key in missing})

    def sample_rows(self, whole_record: bool = False) -> pd.DataFrame:
        """Every row of the sample files, with its fate. `whole_record` ignores the period."""
        if not self.settings.has_samples:
            raise ChlaError(
                f"This step needs [samples], and {self.files.study_file.name} has none. Notebooks "
                "02, 07, 08 and 09 run without them, on the global model."
            )
        if self.settings.samples is None:
            rows = self.ready_made_ledger()
            return rows.assign(fate=rows.fate.mask(rows.fate.isin(MATCHED_FATES), KEPT))
        form = self._inheriting(self.settings.samples)
        if whole_record:
            form = form.model_copy(update={"start": None, "end": None})
        return self._cached_rows(form)

    def _job(self, form: Samples) -> tuple[list, Callable[[], SampleRows]]:
        """The key of a section's rows, and how to read them."""
        paths, stations = self.files.find(*form.files), self.files.optional(form.stations)
        details = self.files.optional(getattr(form, "details", None))
        steps, sensor = self.settings.preprocessing, self.settings.sensor
        key = [fingerprint(*paths, stations, details), form]
        read = partial(read_rows, paths, stations)
        if isinstance(form, MatchupTable):
            key += [steps, sensor]
            read = partial(read_matchup_table, paths, stations, details, steps, sensor)
        return key, partial(read_asking, read, type(form), form.model_dump())

    def _cached_rows(self, form: Samples) -> pd.DataFrame:
        key, read = self._job(form)
        rows = self.cache.table("samples", key, lambda: read().rows)
        if waters := self.waters():
            rows["water"] = water_of(rows, waters)
            rows.loc[rows.water.eq("") & rows.fate.isin([KEPT, *MATCHED_FATES]), "fate"] = ASHORE
        return rows[rows.water == self.water] if self.water else rows

    def describe(self) -> str:
        """What was understood of the tables, and which rows of rain and sightings are left out."""
        sections = filter(None, [self.settings.samples, self.settings.matchup_table])
        lines = [self._job(self._inheriting(section))[1]().understood for section in sections]
        for name, record in (("Rainfall", self.rainfall()), ("Sightings", self.sightings())):
            if record is not None and (skipped := record.attrs["skipped_lines"]):
                lines.append(f"{name}: no readable date or position, so left out: lines {skipped}.")
        return "\n".join(lines)

    def samples(self, whole_record: bool = False) -> pd.DataFrame:
        if self.settings.has_samples:
            rows = self.sample_rows(whole_record)
            if not self.water or rows.fate.eq(KEPT).any():
                return kept_rows(rows)
        numbers = dict.fromkeys(["longitude", "latitude", "value", "bound"], "float")
        kinds = {"station": "object", "date": "datetime64[ns]", **numbers}
        return pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in kinds.items()})

    def samples_by_area(self) -> dict[str, pd.DataFrame]:
        samples = self.samples()
        places = shapely.points(samples[POSITION].to_numpy())
        return {
            name: samples[shapely.dwithin(area, places, NEAR_DEGREES)]
            for name, area in self.areas().items()
        }

    def ready_made_ledger(self) -> pd.DataFrame:
        """Every row of the study's `[matchup_table]`, with its bands and its fate."""
        assert self.settings.matchup_table
        return self._cached_rows(self._inheriting(self.settings.matchup_table))

    def stations(self) -> pd.DataFrame:
        by_station = self.samples().groupby("station")
        return by_station.agg(
            longitude=("longitude", "median"),
            latitude=("latitude", "median"),
            samples=("value", "size"),
            mean=("value", "mean"),
        )

    def points(self) -> pd.DataFrame:
        """Every place that gets a series: sampled stations, the stations file's, and `[points]`."""
        samples = self.samples().sort_values("date", kind="stable")
        # A median would move with each new sample, and take a frozen model's past series along.
        place = "first" if self.settings.frozen else "median"
        sampled = samples.groupby("station")[POSITION].agg(place)
        named = pd.DataFrame(self.settings.points, POSITION, dtype=float).T
        places = pd.concat([named, self._listed_stations(), sampled])
        # The samples' spelling of a name is the one that joins to the user's records.
        keys = station_key(places.index.to_series().astype(str)).to_numpy()
        names = places.index.to_series().groupby(keys).last()
        places = places.groupby(keys).first().set_axis(names).rename_axis("station").sort_index()
        if len(unplaced := places.index[places.longitude.isna()].difference([""])):
            print(
                f"{counted(len(unplaced), 'station')} with no readable position, such as "
                f"{unplaced[0]!r}, got no series: give the position under [points]."
            )
        return places.dropna()

    def _listed_stations(self) -> pd.DataFrame:
        form = self.settings.samples or self.settings.matchup_table
        if form is None or form.stations is None:
            return pd.DataFrame(columns=POSITION, dtype=float)
        sampled = station_key(self.sample_rows().station)
        listed = listed_positions(self.files.one(form.stations), sampled, form.crs, form.encoding)
        if form.station_pattern:
            listed = listed[listed.station.str.fullmatch(form.station_pattern)]
        # An agency's list can cover a whole country.
        inside = shapely.contains_xy(self.outline().envelope, listed.longitude, listed.latitude)
        outside = listed.longitude.notna() & ~inside
        if len(beyond := listed.station[outside & ~listed.index.isin(sampled)]):
            print(
                f"{counted(len(beyond), 'listed station')} with no samples, such as "
                f"{beyond.iloc[0]!r}, got no series: widen the study's area to take them in."
            )
        return listed[~outside].set_index("station")

    def frozen_file(self) -> Path | None:
        """The saved model that `[frozen]` names. None for the global model."""
        frozen = self.settings.frozen
        if frozen is None or frozen.model.casefold() == "global":
            return None
        return self.files.study_file.parent / Path(frozen.model).expanduser()

    def rainfall(self) -> pd.Series | None:
        if (section := self.settings.rainfall) is None:
            return None
        return read_rainfall(self.files.one(section.file), **section.model_dump(exclude={"file"}))

    def sightings(self) -> pd.DataFrame | None:
        """None where the study has no such file, or it cannot be had: maps do not need it."""
        if (section := self.settings.sightings) is None:
            return None
        try:
            path = self.files.one(section.file)
        except ChlaError as error:
            print(f"The sightings file is missing. {error}")
            return None
        return read_sightings(path, **section.model_dump(exclude={"file"}))

    def outline(self) -> shapely.Geometry:
        """The study's area. Without one, a box around its stations, points and named areas."""
        if self.settings.waters:
            return shapely.union_all(list(self.areas().values()))
        if self.settings.area:
            return self._read_outline(self.settings.area)
        places = self.stations()[["longitude", "latitude"]].dropna().to_numpy()
        if self.settings.has_samples and not places.size:
            raise ChlaError("No sample has a position. Add them, or a stations file.")
        areas = map(self._read_outline, self.settings.areas.values())
        points = shapely.MultiPoint([*places, *self.settings.points.values()])
        everything = shapely.GeometryCollection([points, *areas])
        return everything.envelope.buffer(MARGIN_DEGREES).envelope

    def areas(self) -> dict[str, shapely.Geometry]:
        """The named areas, or the whole area where the study names none."""
        if waters := self.waters():
            return {self.water: waters[self.water]} if self.water else waters
        named = {name: self._read_outline(area) for name, area in self.settings.areas.items()}
        return named or {WHOLE_AREA: self.outline()}

    def excluded(self) -> shapely.Geometry:
        """The water that the study leaves out of its statistics. It may be empty."""
        shapes = shapely.union_all(list(map(self._read_outline, self.settings.exclude)))
        return simplified(shapes, PIXEL_DEGREES)

    def _read_outline(self, area: list[float] | str) -> shapely.Geometry:
        return read_outline(self.files.one(area) if isinstance(area, str) else area)
