"""A monitor's results and alerts, kept in as little memory as the figures allow."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray
from sortedcontainers import SortedDict

from streamdrift.config import Monitor
from streamdrift.records.events import Alert, PerformanceResult, Result, Window, to_microseconds
from streamdrift.records.measures import Beyond, Feature, Finding, Score, Status
from streamdrift.reference import Reference
from streamdrift.report.run_summary import RunSummary, Seriousness, seriousness

# For each window, the page shows no more findings than this, and no more features' effects.
_MAX_FINDINGS = 12
_MAX_EFFECTS = 5
MIN_SHOWN_SHARE = 0.01
"""Fewer rows than this that are invalid, repeated or out of range are not pointed out."""

_SCORE_KINDS = ("score", "score_given_features")


@dataclass(frozen=True, slots=True)
class Point:
    """One result, condensed. Arrays have an item for each feature, and dicts go by its number."""

    result: Result
    """Without its features."""
    seriousness: Seriousness
    flagged: NDArray[np.bool_]
    distance: NDArray[np.float32]
    missing: NDArray[np.float32]
    counts: NDArray[np.float32]
    """Every histogram, end to end. `Timeline.bins` says where each lies."""
    beyond: dict[int, Beyond]
    invalid: dict[int, float]
    effects: dict[int, float]
    """The largest parts of a drifting window's effect, in order."""

    @property
    def window(self) -> Window:
        return self.result.window

    @property
    def status(self) -> Status:
        return self.result.status

    @property
    def findings(self) -> list[Finding]:
        return self.result.findings

    @property
    def judged(self) -> bool:
        return self.result.status != "insufficient_data"


def window_key(window: Window) -> int | None:
    """Return a window's sort key, or None for that of an alert that came before any result."""
    if window.index is None and window.start is not None:
        return to_microseconds(window.start)
    return window.index


class Timeline:
    """Takes events in any order, with repeats. Of one window's results, the highest revision holds.

    With a `limit`, only that many of the latest windows are kept, and as many incidents.
    """

    def __init__(self, monitor: Monitor, reference: Reference, limit: int | None = None) -> None:
        self.monitor = monitor
        self.reference_hash = reference.hash
        self.reference_profile = reference.profile()
        self.task = reference.encoder.task
        self.names = list(monitor.input.features)
        """The features, and then the score if there is one."""
        self.profiles = [self.reference_profile.features[name] for name in self.names]
        if self.reference_profile.score is not None:
            multiclass = monitor.input.task == "multiclass"
            self.names.append("confidence" if multiclass else monitor.input.field("score"))
            self.profiles.append(self.reference_profile.score)
        sizes = [len(profile.shares) for profile in self.profiles]
        self.bins = [slice(end - n, end) for n, end in zip(sizes, accumulate(sizes), strict=True)]
        self.summary = RunSummary(monitor)
        self._points: SortedDict[int, Point] = SortedDict()
        self._labelled: SortedDict[int, PerformanceResult] = SortedDict()
        self._numbers = {name: number for number, name in enumerate(monitor.input.features)}
        self._limit = limit
        self.published: dict[str, int] = {}
        """When alerts reached their topic, in milliseconds by their ids, where that is known."""

    @property
    def points(self) -> list[Point]:
        """In order, each with the performance that its late labels show."""
        return [_with_labels(point, self._labelled.get(at)) for at, point in self._points.items()]

    def subject(self, finding: Finding) -> int | None:
        """Return the place in `names` of what a finding is mainly about."""
        if finding.kind in _SCORE_KINDS and self.reference_profile.score is not None:
            return len(self.names) - 1
        return self._numbers.get(finding.features[0]) if finding.features else None

    def between(self, first: Window, last: Window | None) -> range:
        """Return the positions of the points from one window to another, or to the end."""
        start, stop = window_key(first), window_key(last) if last else None
        return range(
            0 if start is None else self._points.bisect_left(start),
            len(self._points) if last is None else self._points.bisect_right(stop or 0),
        )

    def add(self, event: Result | PerformanceResult | Alert) -> None:
        if isinstance(event, Alert):
            self._add_alert(event)
        elif self._is_ours(event) and (position := window_key(event.window)) is not None:
            if isinstance(event, Result):
                self._add_result(position, event)
            else:
                self._add_performance(position, event)

    def _add_alert(self, alert: Alert) -> None:
        incidents = self.summary.incidents
        self.summary.add_alert(alert)
        if self._limit and len(incidents) > self._limit:
            oldest = min(incidents, key=lambda each: incidents[each].resolved is None)
            for dropped in incidents.pop(oldest).alerts:
                self.published.pop(dropped.id, None)

    def _add_performance(self, position: int, result: PerformanceResult) -> None:
        if position not in self._labelled or self._labelled[position].revision < result.revision:
            self._labelled[position] = result
        if self._limit and len(self._labelled) > self._limit:
            self._labelled.popitem(0)

    def _add_result(self, position: int, result: Result) -> None:
        dropped = [self._points[position]] if position in self._points else []
        if dropped and dropped[0].result.revision >= result.revision:
            return
        self._points[position] = self._condense(result)
        if self._limit and len(self._points) > self._limit:
            dropped.append(self._points.popitem(0)[1])
        self.summary.statuses[result.status] += 1
        self.summary.statuses -= Counter(point.status for point in dropped)

    def _is_ours(self, result: Result | PerformanceResult) -> bool:
        """Rule out results from before a refit or a change of window, which a topic still holds."""
        window, every = result.window, None
        if window.index is None and window.start and window.end:
            every = to_microseconds(window.end) - to_microseconds(window.start)
        return result.reference == self.reference_hash and every == self.monitor.window.every

    def _condense(self, result: Result) -> Point:
        features = [result.features.get(name, Feature()) for name in self.monitor.input.features]
        histograms = [*(each.histogram for each in features), (result.score or Score()).histogram]
        filled = (
            histogram or [0] * len(profile.shares)
            for histogram, profile in zip(histograms, self.profiles, strict=False)
        )
        numbered = list(enumerate(features))
        return Point(
            result=replace(result, features={}, findings=result.findings[:_MAX_FINDINGS]),
            seriousness=seriousness(result),
            flagged=np.array([each.alert for each in features]),
            distance=np.array([each.jensen_shannon for each in features], np.float32),
            missing=np.array([each.missing_rate for each in features], np.float32),
            counts=np.fromiter(chain.from_iterable(filled), np.float32, self.bins[-1].stop),
            beyond={
                at: beyond
                for at, each in numbered
                if (beyond := each.beyond)
                and beyond.below + beyond.above >= MIN_SHOWN_SHARE * sum(each.histogram)
            },
            invalid={
                at: rate
                for at, each in numbered
                if (rate := each.invalid_rate or 0) >= MIN_SHOWN_SHARE
            },
            effects=_largest({at: each.directional_effect or 0 for at, each in numbered})
            if result.status == "drift"
            else {},
        )


def _largest(effects: Mapping[int, float]) -> dict[int, float]:
    """Leave out the effects that are under a twentieth of the largest."""
    leading = nlargest(_MAX_EFFECTS, effects, key=lambda at: abs(effects[at]))
    return {at: effects[at] for at in leading if 20 * abs(effects[at]) > abs(effects[leading[0]])}


def _with_labels(point: Point, late: PerformanceResult | None) -> Point:
    if late is None:
        return point
    performance = replace(point.result.performance, realized=late.realized)
    result = replace(point.result, performance=performance, labelled=late.labelled)
    return replace(point, result=result)
