"""What a detector is. It runs a number of tests, in three stages:

1. `measure` gives each test's statistic in each window.
2. `decide` holds those to their limits. All mean detectors share one z-test for this.
3. `explain` puts the failed tests of one window into words.

The arrays of the first two stages have a row for each window and a column for each test.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from streamdrift.baseline import Baseline
from streamdrift.baseline.baseline import Calibration
from streamdrift.baseline.histograms import Histograms
from streamdrift.baseline.ztest import ScoreMoments
from streamdrift.config import Monitor
from streamdrift.encoder import Encoder
from streamdrift.encoder.binning import Binning
from streamdrift.encoder.copula import GaussianCopula
from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches import Summary, SummaryStack
from streamdrift.sketches.bins import Singles
from streamdrift.sketches.sketch import Sketch
from streamdrift.wording import listing

EVERY_FEATURE = -1


class Measurement(NamedTuple):
    values: Floats
    rows: Floats | Ints
    """The rows behind each value."""


class TestResults(NamedTuple):
    """A test fails if its `strength`, which is its change over its limit, is above 1."""

    strength: Floats
    values: Floats
    expected: Floats
    limits: Floats

    @classmethod
    def of(cls, strength: Floats) -> Self:
        """Take tests whose statistics are already multiples of their limits."""
        return cls(strength, strength, np.zeros(strength.shape), np.ones(strength.shape))

    def select(self, index: int | tuple[int, slice] | Flags) -> Self:
        return type(self)(*(each[index] for each in self))


class CandidateFinding(NamedTuple):
    """A finding, before it is ranked among the others."""

    strength: float
    kind: str
    features: tuple[int, ...]
    message: str
    segment: str | None = None
    examples: tuple[str, ...] = ()


class Population(NamedTuple):
    """The reference's rows, or one segment's: what a mean detector is built from."""

    binning: Binning
    copula: GaussianCopula
    sketch: Sketch


class CalibrationSample(NamedTuple):
    """Rows of the reference, from which the moments of each test's score are learned."""

    scores: Singles
    """The normal scores of a sample, a row for each feature."""
    errors: Floats
    """Every row's reconstruction error and noise, out of sample."""


class TestIndex(NamedTuple):
    """What the entries of a null model's arrays stand for."""

    features: Ints
    at: Mapping[str, slice]
    """Each mean detector's entries."""


@dataclass(frozen=True)
class Context:
    """What a monitor's windows are held to: what a window detector is built from."""

    monitor: Monitor
    encoder: Encoder
    baseline: Baseline
    calibration: Calibration
    """The baseline's calibration for the monitor's size of window."""
    histograms: Histograms
    mean_tests: TestIndex


@dataclass
class Evidence:
    """All that is known of one drifting window, or of one of its segments."""

    context: Context
    summary: Summary
    usual: Sketch
    sketch: Sketch
    """With `usual`, the rows of the reference and of the window, in the whole or in the segment."""
    detectors: Mapping[str, "Detector"]
    results: Mapping[str, TestResults]
    """Each detector's tests in this window, by its name."""
    seasonal_means: Floats | None
    """Each numeric feature's usual mean at this time, or NaN. None without seasons."""
    moved: Floats
    """Each feature's strength if a marginal detector failed on it, and otherwise 0."""
    findings: list[CandidateFinding] = field(default_factory=list)
    """Those of the detectors that have explained so far."""
    faults: list[CandidateFinding] = field(default_factory=list)
    """The pipeline faults and sudden changes, which are explained first."""

    @property
    def is_segment(self) -> bool:
        return self.sketch is not self.summary.whole

    @property
    def explained(self) -> bool:
        """Whether a finding so far says how the values of some feature or pair changed."""
        found = self.faults + self.findings
        return any(each.kind not in ("missing", "reconstruction") for each in found)

    def name(self, *features: int) -> str:
        return listing([self.context.encoder.schema.names[at] for at in features], limit=5)


class Detector(ABC):
    name: ClassVar[str]
    """References store the name, so it never changes."""
    budget: ClassVar[float]
    """Its weight in the split of the false-alarm rate. Its tests share that part equally."""
    rules: ClassVar[tuple[str, ...]] = ("calibrated",)
    """The values of `thresholds.rule` under which it counts."""
    marginal: ClassVar[bool] = False
    """One change in a feature's values fails many tests. So `marginal_findings` writes one finding
    for all the marginal detectors, which need no `explain`."""

    features: Ints
    """Two rows: the features that each test looks at. A test of one feature names it twice."""

    @property
    def tests(self) -> int:
        return int(self.features.shape[1])

    @abstractmethod
    def measure(self, windows: SummaryStack) -> Measurement: ...

    def explain(self, results: TestResults, window: Evidence) -> Iterable[CandidateFinding]:
        return ()


class MeanDetector(Detector):
    """A detector whose statistics are means of bounded scores over a window's rows.

    `fit` learns their usual values, overdispersion and seasons, in the whole and in each segment.
    """

    in_segments: ClassVar[bool] = True
    one_sided: ClassVar[bool] = False
    """Whether only a rise counts."""
    skewed: ClassVar[bool] = True
    """Whether windows' true means may be as skewed as the rows' scores are."""
    proportion: ClassVar[bool] = False
    """Whether the score is 0 or 1, so that its variance follows its seasonal mean."""
    pooled: ClassVar[bool] = False
    """Whether each test gets at least the average overdispersion of its feature's tests."""
    widens_with_length: ClassVar[bool] = True
    """Whether longer windows may move towards the statistic of the whole reference's sketch."""

    def __init__(self, population: Population) -> None:
        self.population = population

    @abstractmethod
    def moments(self, sample: CalibrationSample) -> ScoreMoments:
        """Return the variance and the skew of each test's score in the reference."""

    def tolerance(self, effect_floor: float, expected: Floats) -> Floats | float:
        """Return the change that rounding alone may cause. No limit is narrower."""
        return 0.0

    def gross_change(self) -> Floats | float:
        """Return the change that is drift however much the reference's windows vary."""
        return np.inf

    def imputed(self) -> Ints | None:
        """If the scores include imputed values, return whose, in the form of `features`."""
        return None


class WindowDetector(Detector):
    """A detector with limits of its own. It sees whole summaries, and is not run on segments."""

    tests_features: ClassVar[bool] = True
    """False if a failure says that the model has changed, and not its inputs."""

    @abstractmethod
    def __init__(self, context: Context, rate: float) -> None:
        """`rate` is the share of calm windows that all its tests together may flag."""

    @abstractmethod
    def decide(self, measured: Measurement) -> TestResults: ...


def singly(features: Ints) -> Ints:
    """Return `Detector.features` for tests of one feature each."""
    return np.array([features, features], np.int64)


def failed(strength: Floats) -> list[int]:
    """Return the tests that failed, the strongest first."""
    tests = np.flatnonzero(strength > 1)
    ordered: list[int] = tests[np.argsort(-strength[tests], kind="stable")].tolist()
    return ordered
