"""What a metric is, and what it is computed from.

A metric works on the last axis of its arrays and keeps the others, so one call serves every window
and every feature. It gives NaN where it cannot be computed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from streamdrift.metrics.histogram import Floats, Histogram
from streamdrift.schema import FeatureKind

Data = TypeVar("Data")


@dataclass(frozen=True, eq=False)
class Metric(Generic[Data]):
    name: str
    compute: Callable[[Data], Floats]
    applies_to: tuple[str, ...]
    """Kinds of feature, or for a performance metric the names of tasks."""
    gauge: str | None
    """The help text of a feature metric's Prometheus gauge. Without one it has no gauge."""
    needs_score: bool
    """Whether a performance metric needs a score, where the others can do with a prediction."""


def metric(
    *applies_to: str, gauge: str | None = None, needs_score: bool = False
) -> Callable[[Callable[[Data], Floats]], Metric[Data]]:
    """Turn a function into a metric of the same name."""
    return lambda compute: Metric(compute.__name__, compute, applies_to, gauge, needs_score)


@dataclass(frozen=True)
class Comparison:
    """The features of one kind, in the reference and in some windows."""

    kind: FeatureKind
    reference: Histogram
    window: Histogram
    p: Floats
    """The reference's shares, of shape (features, bins). A number has about 16 merged bins."""
    q: Floats
    """The windows' shares of the same bins, of shape (windows, features, bins)."""
    _known: dict[str, Floats] = field(default_factory=dict)

    def __getitem__(self, metric: "Metric[Comparison]") -> Floats:
        """Return a metric of shape (windows, features). Each is computed once."""
        if metric.name not in self._known:
            self._known[metric.name] = metric.compute(self)
        return self._known[metric.name]


class ClassCounts(NamedTuple):
    """A classifier's rows: those of one class against the rest. Estimated counts are fractional."""

    negatives: Floats
    positives: Floats
    """By ascending score, along the last axis."""
    tn: Floats
    fp: Floats
    fn: Floats
    tp: Floats


class MeanErrors(NamedTuple):
    """A regression's mean absolute and mean squared error."""

    absolute: Floats
    squared: Floats


def ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole, whole, np.nan)
