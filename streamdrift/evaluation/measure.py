"""Step one of an assessment: the statistics of a stack of windows, before any test."""

from collections.abc import Mapping
from typing import NamedTuple

from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.detectors.outputs import OutputCounter
from streamdrift.detectors.suite import DetectorSuite, SuiteMeasurement
from streamdrift.metrics import FEATURE_METRICS
from streamdrift.records.batch import Floats
from streamdrift.records.outputs import Role
from streamdrift.shift.meter import MarginalShift, ShiftMeter
from streamdrift.sketches import SummaryStack
from streamdrift.sketches.segments import SegmentKey, judged_as
from streamdrift.tasks.base import Outcome


class WindowMetrics(NamedTuple):
    """What is reported of every window, however few its rows."""

    features: Floats
    """Of shape (windows, features, `FEATURE_METRICS`)."""
    blind_spots: list[dict[Role, str]]
    outcomes: list[Outcome]
    shifts: list[MarginalShift]


class Statistics(NamedTuple):
    """What the detectors measure on windows that have enough rows to be judged."""

    whole: SuiteMeasurement
    segments: dict[SegmentKey, tuple[list[int], SuiteMeasurement]]
    """For each segment, the windows in which it has enough rows, and its statistics in those."""


class Measurer:
    def __init__(
        self, whole: DetectorSuite, segments: Mapping[SegmentKey, DetectorSuite], meter: ShiftMeter
    ) -> None:
        self._whole, self._segments, self._meter = whole, segments, meter
        self._outputs = OutputCounter(whole.context)

    def metrics(self, windows: SummaryStack) -> WindowMetrics:
        context, blind = self._whole.context, self._outputs.count(windows).blind_spots
        return WindowMetrics(
            context.histograms.measure(FEATURE_METRICS, windows.counts, windows.parts),
            blind,
            context.encoder.task.measure(context.monitor.input, windows.parts, blind),
            self._meter.compare(windows.counts),
        )

    def statistics(self, windows: SummaryStack) -> Statistics:
        segments = {}
        for segment in dict.fromkeys(key for each in windows.summaries for key in each.segments):
            suite = self._segments[judged_as(segment)]
            sketches = (each.segments.get(segment) for each in windows.summaries)
            enough = {
                at: each for at, each in enumerate(sketches) if each and each.rows >= MIN_ROWS
            }
            if enough:
                segments[segment] = list(enough), suite.measure(SummaryStack(list(enough.values())))
        return Statistics(self._whole.measure(windows), segments)
