"""Step two of an assessment: the strength of each window's tests.

A test's *strength* is its statistic as a multiple of its limit, so a strength over 1 means drift.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamdrift.baseline.seasons import TimeSpan
from streamdrift.detectors.faults import FaultResults
from streamdrift.detectors.outputs import CHANGED, Outputs
from streamdrift.detectors.suite import DetectorSuite, SuiteResults
from streamdrift.evaluation.measure import Statistics
from streamdrift.records.batch import Floats
from streamdrift.sketches.segments import SegmentKey, judged_as


class Decisions(NamedTuple):
    whole: SuiteResults
    segments: dict[SegmentKey, tuple[list[int], SuiteResults]]
    """For each segment, the windows in which it was judged, and its tests in those."""
    features: Floats
    """Each window's strongest test of the features, in the whole or in a segment."""
    outputs: Floats
    """Each window's strongest test of the model's outputs that counts."""
    faults: FaultResults | None
    by_feature: Floats
    """Each feature's strongest test of its own values, in each window as a whole."""


def decide(
    whole: DetectorSuite,
    segments: Mapping[SegmentKey, DetectorSuite],
    statistics: Statistics,
    spans: Sequence[TimeSpan | None],
    faults: FaultResults | None,
) -> Decisions:
    results, by_segment = whole.decide(statistics.whole, spans), {}
    features, outputs = results.strength.copy(), np.zeros(len(spans))
    by_feature = results.by_feature
    if faults is not None:
        features = np.maximum(features, faults.by_feature.max(axis=1))
        by_feature = np.maximum(by_feature, faults.own)
    for segment, (windows, measured) in statistics.segments.items():
        own = segments[judged_as(segment)].decide(measured, [spans[at] for at in windows])
        features[windows] = np.maximum(features[windows], own.strength)
        by_segment[segment] = windows, own
    if tests := results.others.get(Outputs.name):
        # The model's outputs are expected to change when its features do. So while the features
        # drift, a changed output is ignored, and only a stuck one counts.
        tests.strength[features > 1, CHANGED] = 0
        outputs = tests.strength.max(axis=1)
    return Decisions(results, by_segment, features, outputs, faults, by_feature)
