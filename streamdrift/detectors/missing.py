"""A change in a feature's missing rate: the mean of [the value is missing].

This is a two-sample test of proportions. Its limit comes from `baseline.ztest`, and takes the
variance from the reference's share.
"""

from collections.abc import Iterator

import numpy as np

from streamdrift.baseline.ztest import ScoreMoments
from streamdrift.detectors.base import (
    CalibrationSample,
    CandidateFinding,
    Evidence,
    MeanDetector,
    Measurement,
    Population,
    TestResults,
    failed,
    singly,
)
from streamdrift.detectors.shares import proportion_moments
from streamdrift.encoder.regions import FAULTS_PART
from streamdrift.records.embedding import describe_faults
from streamdrift.sketches import SummaryStack
from streamdrift.sketches.bins import MISSING
from streamdrift.wording import percent, percent_change

_GROSS_CHANGE = 0.5


class Missing(MeanDetector):
    name = "missing"
    budget = 0.01
    rules = ("calibrated", "three_sigma")  # The three-sigma rule's distances ignore missing values.
    proportion = True

    def __init__(self, population: Population) -> None:
        super().__init__(population)
        self.features = singly(np.arange(len(population.binning.schema)))

    def measure(self, windows: SummaryStack) -> Measurement:
        missing = windows.counts[..., MISSING]
        return Measurement(missing / np.maximum(windows.rows, 1), windows.present + missing)

    def moments(self, sample: CalibrationSample) -> ScoreMoments:
        return proportion_moments(self)

    def gross_change(self) -> float:
        return _GROSS_CHANGE

    def explain(self, results: TestResults, window: Evidence) -> Iterator[CandidateFinding]:
        for feature in failed(results.strength):
            before, after = results.expected[feature], results.values[feature]
            often = "more" if after > before else "less"
            message = f"{window.name(feature)} is missing {often} often: "
            message += percent_change(before, after)
            if window.summary.parts["invalid"][feature] and not window.is_segment:
                message += f" ({_causes(window, feature)})"
            yield CandidateFinding(results.strength[feature], "missing", (feature,), message)


def _causes(window: Evidence, feature: int) -> str:
    """Say what share of the rows had an invalid value, and for an embedding of which sort."""
    binning, summary = window.context.encoder.binning, window.summary
    if (regions := binning.embeddings.get(feature)) is None:
        return f"{percent(summary.parts['invalid'][feature] / summary.rows)} unreadable"
    faults = summary.parts[FAULTS_PART][binning.schema.slot(feature)]
    return describe_faults(faults / summary.rows, regions.dimensions)
