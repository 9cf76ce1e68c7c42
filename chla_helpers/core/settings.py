"""The study file's schema. docs/study-file.md explains each key."""

import datetime as dt
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import pyproj
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from .errors import ChlaError

EARTH_SEARCH = "https://earth-search.aws.element84.com/v1"
MIN_CLEAR_SHARE = 0.2


def validated[Schema: BaseModel](
    schema: type[Schema], values: Mapping[str, object], source: str
) -> Schema:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = []
        for item in error.errors()[:5]:
            key = ".".join(map(str, item["loc"])) or "settings"
            reason = "unknown key" if item["type"] == "extra_forbidden" else item["msg"]
            problems.append(f"{key}: {reason}")
        raise ChlaError(f"{source}: {'; '.join(problems)}.".replace("Value error, ", "")) from None


def _read_by(parse: Callable[[str], object], what: str) -> AfterValidator:
    def check(text: str) -> str:
        try:
            parse(text)
        except Exception:  # each library has its own
            raise ValueError(f"{text!r} is not {what}") from None
        return text

    return AfterValidator(check)


def _box_or_file(area: list[float] | str) -> list[float] | str:
    if isinstance(area, list) and not (
        len(area) == 4 and -180 <= area[0] < area[2] <= 180 and -90 <= area[1] < area[3] <= 90
    ):
        raise ValueError("a box is [west, south, east, north] in degrees")
    return area


def box_in(text: str) -> list[float] | None:
    """The numbers of a box that was typed as W,S,E,N. None for other text, such as a path."""
    if not re.fullmatch(r"[\[(]?[-+\d.,; ]*[,; ][-+\d. ]+[\])]?", text.strip()):
        return None
    try:
        return _box_or_file([float(n) for n in re.findall(r"[-+\d.]+", text)])  # type: ignore[return-value]
    except ValueError:
        raise ChlaError(
            f"{text!r} is not a box: west, south, east and north, in degrees."
        ) from None


Zone = Annotated[str, _read_by(ZoneInfo, "a time zone name such as Europe/Berlin")]
Area = Annotated[list[float] | str, AfterValidator(_box_or_file)]
Position = tuple[Annotated[float, Field(ge=-180, le=180)], Annotated[float, Field(ge=-90, le=90)]]
Files = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Crs = Annotated[str, _read_by(pyproj.CRS, "a coordinate system such as EPSG:32632")]
Pattern = Annotated[str, _read_by(re.compile, "a regular expression")]
Encoding = Annotated[str, _read_by("a".encode, "an encoding such as utf-8, cp1252 or big5")]
Role = Literal[
    "station", "date", "time", "zone", "meridiem", "value", "longitude", "latitude", "depth",
    "depth_unit", "layer", "parameter", "unit", "qualifier", "limit", "limit_unit", "minute",
]  # fmt: skip
SensorName = Literal["Sentinel-2", "Zhuhai-1"]
DateOrder = Literal["dmy", "mdy", "ymd"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SampleFormat(Section):
    """How to read a table of samples. In a study, the first five default to the study's own."""

    parameter: str = "Chl-a"
    unit: str | None = None
    timezone: Zone | None = None
    start: dt.date | None = None
    end: dt.date | None = None
    columns: dict[Role, str] = {}
    select: Files = []
    file_unit: str | None = None
    date: dt.date | None = None
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    crs: Crs | None = None
    position: Position | None = None
    sheet: str | None = None
    encoding: Encoding | None = None
    depth_unit: Literal["m", "cm", "ft"] | None = None
    bad_qualifiers: list[str] | None = None
    max_depth: float = Field(default=2.0, ge=0)
    station_pattern: Pattern | None = None
    keep: dict[str, Pattern] = {}  # by header


class Samples(SampleFormat):
    files: Files
    stations: str | None = None


class MatchupTable(Samples):
    bands: dict[str, str] = {}
    reflectance: Literal["reflectance", "rrs", "dn"] | None = None
    glint_corrected: bool | None = None
    require_positive: bool = False
    keep_repeats: bool = False
    band_set: str | None = None
    image_date: str | None = None
    max_gap_days: int = Field(default=0, ge=0)
    details: str | None = None
    join_on: str | None = None


class Record(Section):
    file: str
    columns: dict[str, str] = {}
    date_order: DateOrder | None = None
    sheet: str | None = None
    encoding: Encoding | None = None


class Sightings(Record):
    crs: Crs | None = None


class Rainfall(Record):
    decimal: Literal[".", ","] | None = None


def _usual_pixel_size(stated: dict[str, Any]) -> float:
    """Files keep their finest pixels. On Earth Engine those would cost four times the quota."""
    return 10 if stated.get("source") == "stac" else 20


class Imagery(Section):
    source: Literal["local", "earth-engine", "stac"] = "local"
    files: Files = []
    bands: list[str] | None = None
    offset: float | dict[str, float] | None = None  # or by scene name or pattern
    scale: float | None = Field(default=None, gt=0)  # the stored value of a reflectance of 1
    times: dict[str, AwareDatetime | dt.date] = Field(default={}, strict=True)
    project: str | None = None
    # With no sign-in or query in it, since it is written into reports.
    catalogue: str = Field(default=EARTH_SEARCH, pattern=r"^https?://[^@?]+$")
    pixel_size: float = Field(default_factory=_usual_pixel_size, ge=10)
    cloud_score: float | None = Field(default=None, gt=0, lt=1)


class Preprocessing(Section):
    glint: float = Field(default=0.5, ge=0, le=1)
    water_mask: bool = True
    mndwi_threshold: float = Field(default=0.0, gt=-1, lt=1)
    cloud_mask: bool = True


class Matching(Section):
    window_hours: float = Field(default=2, gt=0, le=24 * 30)
    require_times: bool = False
    pixels: Literal[1, 3, 5, 7] = 1


class Training(Section):
    model: Literal["reliable", "paper"] = "reliable"
    hold_out: Literal["date", "year", "station"] = "date"
    prior: Literal["global", "none"] = "global"
    hidden: int = Field(default=25, ge=1, le=1000)
    epochs: int = Field(default=500, ge=1, le=100_000)
    pop_size: int = Field(default=50, ge=10, le=10_000)
    steps: int = Field(default=1000, ge=1, le=100_000)
    runs: int = Field(default=10, ge=2)
    repeats: int = Field(default=100, ge=2)
    seed: int = Field(default=0, ge=0)


class Frozen(Section):
    model: str  # "global", or the path of a saved one
    trained_until: dt.date | None = None  # for a file that does not say


class Event(Section):
    name: str
    dates: list[dt.date] = Field(min_length=2)
    areas: list[str] = []  # none means all
    published: dict[str, list[float]] = {}


class Delivery(Section):
    folder: str
    calibration: str | None = None
    time: AwareDatetime | None = None


class Hyperspectral(Section):
    deliveries: list[Delivery] = Field(min_length=1)
    samples: Samples | None = None
    correction: Literal["dark-object", "6s"] = "dark-object"
    aerosol_depth: float = Field(default=0.2, ge=0, le=3)
    dem: str | None = None
    pixel_size: float = Field(default=10, gt=0)
    window_hours: float | None = Field(default=None, gt=0, le=24 * 30)


class Settings(Section):
    format: Literal[1] = 1
    title: str = ""
    timezone: Zone
    start: dt.date | None = None
    end: dt.date | None = None
    parameter: str = "Chl-a"
    unit: str = "µg/L"
    sensor: SensorName = "Sentinel-2"
    bloom_threshold: float | None = Field(default=None, gt=0)
    min_clear_share: float = Field(default=MIN_CLEAR_SHARE, gt=0, le=1)
    simulated: bool = False
    credits: list[str] = []
    area: Area | None = None
    areas: dict[str, Area] = {}
    waters: str | None = None
    water_names: str | None = None
    exclude: list[Area] = []
    points: dict[str, Position] = {}
    samples: Samples | None = None
    matchup_table: MatchupTable | None = None
    rainfall: Rainfall | None = None
    sightings: Sightings | None = None
    imagery: Imagery | None = None
    preprocessing: Preprocessing = Preprocessing()
    matching: Matching = Matching()
    training: Training = Training()
    frozen: Frozen | None = None
    storm: Event | None = None
    bloom: Event | None = None
    hyperspectral: Hyperspectral | None = None

    @property
    def has_samples(self) -> bool:
        return bool(self.samples or self.matchup_table)

    @property
    def label(self) -> str:
        """For axes, such as "Chl-a (µg/L)"."""
        return f"{self.parameter} ({self.unit})"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.has_samples or (self.imagery and (self.area or self.areas or self.waters))):
            raise ValueError("a study needs [samples], [matchup_table], or an area and [imagery]")
        if self.waters and (self.area or self.areas or self.points):
            raise ValueError("waters takes the place of area, [areas] and [points]")
        if self.frozen and self.has_samples and self.imagery and not (self.area or self.waters):
            raise ValueError("[frozen] needs an area, or each new station would move its edge")
        if self.start and self.end and self.start > self.end:
            raise ValueError("start is after end")
        if self.imagery and self.imagery.source == "local" and not self.imagery.files:
            raise ValueError('[imagery] needs files, or source = "earth-engine" or "stac"')
        for event in filter(None, [self.storm, self.bloom]):
            if unknown := set(event.areas) - set(self.areas):
                raise ValueError(f"{event.name} uses {sorted(unknown)}, which [areas] lacks")
            if event.dates != sorted(set(event.dates)):
                raise ValueError(f"the dates of {event.name} must rise")
            if any(len(values) != len(event.dates) for values in event.published.values()):
                raise ValueError(f"{event.name} needs one published value for each date")
        return self
