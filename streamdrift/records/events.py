"""What streamdrift publishes: results and alerts."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from operator import add
from typing import Any, Literal, TypeVar

import orjson
from pydantic import TypeAdapter

from streamdrift.records.measures import Assessment, Finding, Metrics, Severity, Shift

SCHEMA_VERSION = 1

AlertKind = Literal["drift", "slow_drift", "data_quality", "no_data", "volume", "performance"]
AlertState = Literal["firing", "resolved"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

T = TypeVar("T")

_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass(frozen=True)
class Window:
    """`[start, end)` in event time. A row-count window spans its rows' times, if they have any."""

    start: datetime | None
    end: datetime | None
    rows: int
    index: int | None = None


@dataclass(frozen=True)
class Basis:
    """The rows on which a verdict rests: its window's, and those of any thin windows before it."""

    start: datetime | None
    end: datetime | None
    windows: int
    rows: int
    effective_rows: int
    """How many independent rows they are worth. Duplicates make this fewer than `rows`."""


@dataclass(frozen=True, kw_only=True)
class Result(Assessment):
    """One window's assessment. Of results that share an `id`, the highest `revision` holds."""

    schema_version: int = SCHEMA_VERSION
    id: str
    revision: int
    final: bool
    monitor: str
    reference: str
    window: Window
    baseline: str | None = None
    """The id of the accepted or rolling baseline that it was held to, if any."""
    basis: Basis | None = None
    """None if the rows are too few for a verdict."""
    coverage: float = 1.0
    """The share of the window that the data covers. Under 1, it is judged as a shorter window."""
    duplicate_rate: float | None = None
    """The share of the rows that are exact repeats. None if those cannot be told from chance."""
    invalid_outputs: dict[str, int] = field(default_factory=dict)
    """Why outputs of the model were invalid: up to ten causes, each with its rows."""
    labelled: int | None = None
    """In a backtest with late labels, the rows that `performance.realized` rests on."""


@dataclass(frozen=True, kw_only=True)
class PerformanceResult:
    """How the model did on one window, by late labels. The highest `revision` of an `id` holds."""

    schema_version: int = SCHEMA_VERSION
    id: str
    revision: int
    monitor: str
    reference: str
    window: Window
    labelled: int
    """The rows that the metrics rest on."""
    sample_rate: float = 1.0
    """The share of the ids that were joined. It is under 1 only when memory ran short."""
    realized: Metrics | None
    estimated: Metrics | None
    """What the model's outputs and features alone predict for the same rows."""
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Alert:
    """An incident began or ended. Repeats share an `id`; both ends share an `incident`."""

    schema_version: int = SCHEMA_VERSION
    id: str
    revision: int
    incident: str
    monitor: str
    reference: str
    kind: AlertKind
    state: AlertState
    severity: Severity
    window: Window
    summary: str
    findings: list[Finding] = field(default_factory=list)
    shift: Shift = field(default_factory=Shift)
    features: list[str] = field(default_factory=list)
    """Every feature or output that the incident concerns."""


@dataclass
class Accounting:
    """What became of the records read. A record that holds several rows counts once for each."""

    used: int = 0
    late: int = 0
    rejected: int = 0
    skipped: int = 0

    @property
    def read(self) -> int:
        return self.used + self.late + self.rejected + self.skipped

    def __add__(self, other: "Accounting") -> "Accounting":
        return Accounting(*map(add, astuple(self), astuple(other)))


def to_json(value: object) -> bytes:
    """Write a record as strict JSON: NaN becomes null, and times are in UTC."""
    return orjson.dumps(
        value, option=orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    )


def from_json(kind: type[T], data: bytes) -> T:
    """Read a record that `to_json` wrote. Raises `ValueError` if it is something else."""
    value: T = _adapter(kind).validate_json(data)
    return value


def json_schema(kind: type[Result | PerformanceResult | Alert]) -> dict[str, Any]:
    return _adapter(kind).json_schema(mode="serialization")


def to_datetime(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def to_microseconds(time: datetime) -> int:
    """A time without a zone is UTC."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // _MICROSECOND
