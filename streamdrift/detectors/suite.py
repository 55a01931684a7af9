"""All the detectors that judge one population: the windows as a whole, or one segment of them."""

from collections.abc import Sequence
from math import fsum
from typing import NamedTuple

import numpy as np

from streamdrift.baseline import Baseline
from streamdrift.baseline.baseline import NullModel
from streamdrift.baseline.histograms import Histograms
from streamdrift.baseline.seasons import Season, TimeSpan
from streamdrift.config import Monitor
from streamdrift.detectors import DETECTORS
from streamdrift.detectors.base import (
    Context,
    Detector,
    Evidence,
    Measurement,
    Population,
    TestIndex,
    TestResults,
    WindowDetector,
)
from streamdrift.detectors.mean_tests import ControlLimits, MeanTests
from streamdrift.detectors.outputs import SCAN_SHARE, Outputs
from streamdrift.encoder import Encoder
from streamdrift.encoder.copula import GaussianCopula
from streamdrift.records.batch import Floats
from streamdrift.sketches import Summary, SummaryStack
from streamdrift.sketches.segments import POOLED_NEW, SegmentKey

# The reference's budget is spent on its own segments. This much more goes to each that it lacks.
_NEW_SEGMENT_BUDGET = 0.05


class SuiteMeasurement(NamedTuple):
    means: Measurement
    others: dict[str, Measurement]


class SuiteResults(NamedTuple):
    means: TestResults
    others: dict[str, TestResults]
    seasons: list[Season | None]
    strength: Floats
    """Each window's strongest test of the features, among those that count under the rule."""
    by_feature: Floats
    """For each window and feature, the strongest test by a marginal detector."""


def unit_rate(false_alarm_rate: float, calibrated: Sequence[str]) -> float:
    """Return the false-alarm rate for each unit of a detector's `budget`.

    This is a weighted Bonferroni correction, over the window detectors and the mean detectors that
    the baseline was `calibrated` for.
    """
    windows = [name for name, each in DETECTORS.items() if issubclass(each, WindowDetector)]
    return false_alarm_rate / fsum(DETECTORS[name].budget for name in (*calibrated, *windows))


def suite_rate(context: Context, segment: SegmentKey | None = None) -> float:
    """Return the `unit_rate` of the windows as a whole, or of a segment."""
    whole, each = context.calibration.budgets
    part = whole if segment is None else _NEW_SEGMENT_BUDGET if isinstance(segment, str) else each
    return unit_rate(context.monitor.thresholds.false_alarm_rate * part, context.baseline.detectors)


def model_rate(context: Context, segment: SegmentKey | None = None) -> float:
    """Return the false-alarm rate of the `ModelTests`, which is a part of that of `Outputs`."""
    return suite_rate(context, segment) * Outputs.budget * (1 - SCAN_SHARE)


def build_suites(
    monitor: Monitor, encoder: Encoder, baseline: Baseline
) -> "tuple[DetectorSuite, dict[SegmentKey, DetectorSuite]]":
    """Return the suite for windows as a whole, and one for each segment that is judged.

    The one under `POOLED_NEW` judges every segment that the reference lacks, against the whole.
    """

    def tests(copula: GaussianCopula, null: NullModel) -> MeanTests:
        return MeanTests(Population(encoder.binning, copula, null.sketch), baseline.detectors)

    calibration = baseline.calibration_for(monitor.window)
    histograms = Histograms(encoder.binning, baseline.sketch.counts, baseline.totals)
    whole = tests(encoder.copula, calibration.whole)
    index = TestIndex(whole.features, whole.at)
    context = Context(monitor, encoder, baseline, calibration, histograms, index)
    segments = enumerate(zip(encoder.segments, calibration.segments, strict=True))
    suites: dict[SegmentKey, DetectorSuite] = {
        at: DetectorSuite(context, tests(copula, null), null, at)
        for at, (copula, null) in segments
        if copula and null
    }
    if encoder.segmentation is not None:
        suites[POOLED_NEW] = DetectorSuite(context, whole, calibration.whole, POOLED_NEW)
    return DetectorSuite(context, whole, calibration.whole), suites


class DetectorSuite:
    def __init__(
        self, context: Context, tests: MeanTests, null: NullModel, segment: SegmentKey | None = None
    ) -> None:
        """A segment gets only the mean detectors, and always under the calibrated rule."""
        thresholds, rate = context.monitor.thresholds, suite_rate(context, segment)
        self.context, self.tests = context, tests
        self.limits = ControlLimits(tests, null, rate, thresholds.effect_floor)

        found: list[Detector] = []
        for name, kind in DETECTORS.items():
            mean = tests.detectors.get(name)
            if segment is not None:
                found += [mean] if mean and mean.in_segments else []
            elif thresholds.rule in kind.rules and issubclass(kind, WindowDetector):
                found.append(kind(context, rate * kind.budget))
            elif thresholds.rule in kind.rules and mean:
                found.append(mean)
        self.detectors = {each.name: each for each in found if each.tests}
        """Those that count, in the order in which they explain."""
        self._others = {
            name: each for name, each in self.detectors.items() if isinstance(each, WindowDetector)
        }
        self._counts = self.tests.each(lambda each: each.name in self.detectors)
        self._marginal = {name: each for name, each in self.detectors.items() if each.marginal}

    def measure(self, windows: SummaryStack) -> SuiteMeasurement:
        others = {name: each.measure(windows) for name, each in self._others.items()}
        return SuiteMeasurement(self.tests.measure(windows), others)

    def decide(self, measured: SuiteMeasurement, spans: Sequence[TimeSpan | None]) -> SuiteResults:
        seasons = self.limits.seasons(spans)
        means = self.limits.decide(measured.means, seasons)
        others = {name: each.decide(measured.others[name]) for name, each in self._others.items()}
        strength = (means.strength * self._counts).max(axis=1)
        for name, results in others.items():
            if self._others[name].tests_features:
                strength = np.maximum(strength, results.strength.max(axis=1))
        by_feature = np.zeros((len(strength), len(self.context.encoder.schema)))
        firsts = np.arange(0, by_feature.size, by_feature.shape[1])[:, None]
        for name, detector in self._marginal.items():
            own = (
                others[name].strength if name in others else means.strength[:, self.tests.at[name]]
            )
            # `at` is many times faster on one axis than on two.
            np.maximum.at(by_feature.ravel(), (firsts + detector.features[0]).ravel(), own.ravel())
        return SuiteResults(means, others, seasons, strength, by_feature)

    def select(self, results: SuiteResults, name: str, window: int) -> TestResults:
        """Return one detector's tests in one window."""
        if name in results.others:
            return results.others[name].select(window)
        return results.means.select((window, self.tests.at[name]))

    def evidence(
        self,
        results: SuiteResults,
        window: int,
        summary: Summary,
        segment: SegmentKey | None = None,
    ) -> Evidence:
        detectors = self.tests.detectors | self.detectors
        selected = {name: self.select(results, name, window) for name in detectors}
        moved = np.where(results.by_feature[window] > 1, results.by_feature[window], 0)
        sketch = summary.whole if segment is None else summary.segments[segment]
        usual, season = self.limits.null.sketch, results.seasons[window]
        means = season.means if season else None
        return Evidence(self.context, summary, usual, sketch, detectors, selected, means, moved)
