"""A monitor's results and alerts, kept in as little memory as the figures allow."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray
from sortedcontainers import SortedDict

from streamdrift.config import Monitor
from streamdrift.records.events import Alert, Result, Window, to_microseconds
from streamdrift.records.measures import (
    Feature,
    Finding,
    Performance,
    ReconstructionError,
    Score,
    Segment,
    Shift,
    Status,
)
from streamdrift.reference import Reference
from streamdrift.report.run_summary import RunSummary, Seriousness, seriousness

_MAX_FINDINGS = 8  # For each window, the page shows no more findings than this.


@dataclass(frozen=True, slots=True)
class Point:
    """What the figures need of one result. Arrays have an item for each feature, in order."""

    window: Window
    revision: int
    final: bool
    status: Status
    seriousness: Seriousness
    error: ReconstructionError
    shift: Shift
    performance: Performance
    findings: list[Finding]
    segments: dict[str, Segment]
    flagged: NDArray[np.bool_]
    distance: NDArray[np.float32]
    missing: NDArray[np.float32]
    counts: NDArray[np.float32]
    """Every histogram, end to end. `Timeline.bins` says where each lies."""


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
        self._limit = limit

    @property
    def points(self) -> list[Point]:
        return list(self._points.values())

    def between(self, first: Window, last: Window | None) -> range:
        """Return the positions of the points from one window to another, or to the end."""
        start, stop = window_key(first), window_key(last) if last else None
        return range(
            0 if start is None else self._points.bisect_left(start),
            len(self._points) if last is None else self._points.bisect_right(stop or 0),
        )

    def add(self, event: Result | Alert) -> None:
        if isinstance(event, Alert):
            self._add_alert(event)
        elif self._is_ours(event) and (position := window_key(event.window)) is not None:
            self._add_result(position, event)

    def _add_alert(self, alert: Alert) -> None:
        incidents = self.summary.incidents
        self.summary.add_alert(alert)
        if self._limit and len(incidents) > self._limit:
            del incidents[min(incidents, key=lambda each: incidents[each].resolved is None)]

    def _add_result(self, position: int, result: Result) -> None:
        dropped = [self._points[position]] if position in self._points else []
        if dropped and dropped[0].revision >= result.revision:
            return
        self._points[position] = self._condense(result)
        if self._limit and len(self._points) > self._limit:
            dropped.append(self._points.popitem(0)[1])
        self.summary.statuses[result.status] += 1
        self.summary.statuses -= Counter(point.status for point in dropped)

    def _is_ours(self, result: Result) -> bool:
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
        return Point(
            window=result.window,
            revision=result.revision,
            final=result.final,
            status=result.status,
            seriousness=seriousness(result),
            error=result.reconstruction_error,
            shift=result.shift,
            performance=result.performance,
            findings=result.findings[:_MAX_FINDINGS],
            segments=result.segments,
            flagged=np.array([each.alert for each in features]),
            distance=np.array([each.jensen_shannon for each in features], np.float32),
            missing=np.array([each.missing_rate for each in features], np.float32),
            counts=np.fromiter(chain.from_iterable(filled), np.float32, self.bins[-1].stop),
        )
