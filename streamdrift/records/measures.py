"""What is measured on one window. A value that cannot be computed is None."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from streamdrift.metrics import FEATURE_METRICS, PERFORMANCE_METRICS
from streamdrift.metrics.base import Metric

T = TypeVar("T")

Status = Literal["ok", "drift", "insufficient_data"]
Severity = Literal["info", "warning", "critical"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)


def nullable(values: NDArray[np.float64]) -> Any:
    """Return an array as nested lists, with None for what could not be computed."""
    objects = values.astype(object)
    objects[~np.isfinite(values)] = None
    return objects.tolist()


def _with_fields(metrics: Iterable[Metric[Any]]) -> Callable[[type[T]], type[T]]:
    """Give a class a field for each metric, ahead of its own fields."""

    def add(record: type[T]) -> type[T]:
        added = {metric.name: float | None for metric in metrics}
        record.__annotations__ = added | record.__annotations__
        for name in added:
            setattr(record, name, None)
        return record

    return add


class _HasMetrics:
    if TYPE_CHECKING:  # A type checker cannot see the fields that `_with_fields` adds.

        def __getattr__(self, metric: str) -> float | None: ...


@dataclass(frozen=True)
class ReconstructionError:
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    alert: bool = False

    @classmethod
    def within(cls, value: float, lower: float, upper: float) -> Self:
        return cls(value, lower, upper, alert=not lower <= value <= upper)

    @classmethod
    def around(cls, value: float, centre: float, limit: float) -> Self:
        return cls.within(float(value), float(max(centre - limit, 0)), float(centre + limit))


@dataclass(frozen=True)
class Beyond:
    """A number's rows outside the reference's range. Its histogram's outer bins include them."""

    below: int
    above: int
    mean_below: float | None = None
    mean_above: float | None = None


@dataclass(frozen=True)
class Distribution:
    """One feature in one segment."""

    histogram: list[int]
    beyond: Beyond | None = None


@dataclass(frozen=True)
@_with_fields(FEATURE_METRICS)
class Feature(_HasMetrics):
    """One feature against the reference. Measures of the other kind of feature are None."""

    alert: bool = False
    reconstruction_share: float | None = None
    """This feature's share of the rise in reconstruction error, when that alerts."""
    histogram: list[int] = field(default_factory=list)
    """Rows in each bin of the feature's `Profile`."""
    strength: float | None = None
    """The strongest test of this feature's own values, as a multiple of its threshold."""
    directional_effect: float | None = None
    """This feature's part of the shift's directional effect."""
    beyond: Beyond | None = None

    @classmethod
    def of(cls, values: Iterable[Any]) -> Self:
        """Take every field in order, the metrics first. A frozen `__init__` would be slower."""
        feature = object.__new__(cls)
        vars(feature).update(zip(cls.__dataclass_fields__, values, strict=True))
        return feature


@dataclass(frozen=True)
class Output:
    """One of the model's outputs in this window."""

    mean: float | None = None
    missing_rate: float | None = None
    """The share of rows without a usable value."""
    invalid_rate: float | None = None
    """The share whose value was unreadable or out of range. These are also missing."""


@dataclass(frozen=True)
class Score(Output):
    """The model's score in this window."""

    histogram: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Shift:
    magnitude: float | None = None
    absolute_effect: float | None = None
    directional_effect: float | None = None
    separability: float | None = None
    """How well a row of the window can be told from one of the reference: 0.5 is chance."""
    usual_magnitude: float | None = None
    """A magnitude that one in ten of the reference's own windows exceeds."""
    expected_target: float | None = None
    target_margin: float | None = None
    """The labels' mean lies within this of `expected_target` in 95 windows of 100."""
    unexplained_effect: float | None = None
    """The directional effect, less the features' parts of it."""
    outside_share: float | None = None
    """The largest share of the rows that lies outside the reference in one feature."""
    extrapolated: bool = False
    """So many rows lie outside the reference that the effects and estimates cannot be trusted."""
    message: str | None = None
    """The effect of a drifting window, and any doubt about the estimates, in sentences."""


SHIFT_MEASURES = tuple(each.name for each in fields(Shift) if each.type == float | None)


@dataclass(frozen=True)
@_with_fields(PERFORMANCE_METRICS)
class Metrics(_HasMetrics):
    """The model's performance. Metrics of another kind of model are None."""


@dataclass(frozen=True)
class Performance:
    estimated: Metrics | None = None
    realized: Metrics | None = None
    margin: Metrics | None = None
    """The realized metrics lie within this of the estimated ones in 95 windows of 100."""


@dataclass(frozen=True)
class ClassShares:
    """One class of a multiclass model, as shares of this window's rows."""

    expected: float | None = None
    """The mean of its calibrated probability."""
    predicted: float | None = None
    realized: float | None = None
    """Among the rows that have a label."""


@dataclass(frozen=True)
class PairTable:
    """Two features' joint shares, before and after. Rows follow the first feature."""

    rows: list[str]
    columns: list[str]
    reference: list[list[float]]
    window: list[list[float]]


@dataclass(frozen=True)
class Slice:
    """The rows in which a categorical feature has one value."""

    feature: str
    value: str


@dataclass(frozen=True)
class Finding:
    kind: str
    features: list[str]
    message: str
    segment: str | None = None
    confounded: bool = False
    """One of the features has a missing-rate finding too, which may explain this one."""
    pair: PairTable | None = None
    strength: float | None = None
    """Its test as a multiple of the threshold. A broken limit has none."""
    severity: Severity | None = None
    """The severity that the window would have if nothing else had changed."""
    examples: list[str] = field(default_factory=list)
    """The `input.id` of a few rows in an embedding's region."""
    slice: Slice | None = None
    """Where most of the change lies, unless it is spread over the categories."""


@dataclass(frozen=True)
class Segment:
    rows: int
    status: Status
    new: bool = False
    """The reference lacks it, so it is judged against the whole reference."""
    score: Score | None = None
    prediction: Output | None = None
    label: Output | None = None
    directional_effect: float | None = None
    """Its mean expected target, less that of its own rows in the reference."""
    performance: Performance = Performance()
    strength: float | None = None
    """Its strongest test as a multiple of the threshold."""
    features: dict[str, Distribution] = field(default_factory=dict)
    """If it drifts, the features that its findings name and those that moved most."""


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """Everything that follows from a reference and one window's summary."""

    status: Status
    strength: float | None = None
    """The strongest test as a multiple of its threshold: above 1 is drift."""
    severity: Severity = "info"
    reconstruction_error: ReconstructionError = ReconstructionError()
    features: dict[str, Feature] = field(default_factory=dict)
    score: Score | None = None
    prediction: Output | None = None
    label: Output | None = None
    classes: dict[str, ClassShares] = field(default_factory=dict)
    shift: Shift = Shift()
    performance: Performance = Performance()
    segments: dict[str, Segment] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    """The most important first."""
    blind_spots: list[str] = field(default_factory=list)
    """What the monitor cannot see in this window, in sentences. Empty when all is well."""
