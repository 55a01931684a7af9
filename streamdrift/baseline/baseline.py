"""A baseline and its parts. They hold data only: detectors turn them into limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamdrift.baseline.embeddings import EmbeddingBaseline
from streamdrift.baseline.model import ModelBaseline
from streamdrift.baseline.outputs import OutputBaseline
from streamdrift.baseline.pair_tables import PairTables
from streamdrift.baseline.seasons import Seasons
from streamdrift.baseline.sigma_bands import SigmaBands
from streamdrift.baseline.trace_baseline import TraceBaseline
from streamdrift.baseline.traffic import Traffic
from streamdrift.baseline.ztest import Overdispersion, ScoreMoments
from streamdrift.config import Windowing
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.outputs import OutputKey
from streamdrift.sketches.bins import BINS, Bins, Singles
from streamdrift.sketches.sketch import Sketch
from streamdrift.sketches.summary import Parts

# The tests of traces get this share of the false-alarm budget. That widens the others' limits
# by 2 % at most.
TRACE_BUDGET = 0.15


@dataclass(frozen=True)
class NullModel:
    """How the mean tests behave without drift, on the whole reference or on one segment."""

    sketch: Sketch
    means: Floats
    moments: ScoreMoments
    overdispersion: Overdispersion | None
    """None if windows vary no more than sampling explains."""
    seasons: Seasons | None


@dataclass(frozen=True)
class Calibration:
    """How normal windows of one size vary."""

    whole: NullModel
    segments: tuple[NullModel | None, ...]
    tables: PairTables
    magnitude: float
    """The 90th percentile of the shift's magnitude in the reference's own windows."""
    score: OutputBaseline | None = None
    prediction: OutputBaseline | None = None
    probabilities: tuple[OutputBaseline, ...] = ()
    """Of the classes that are tested, where the score has a probability for each."""
    embeddings: tuple[EmbeddingBaseline, ...] = ()

    @property
    def embedding_budget(self) -> float:
        """The part of the false-alarm budget for the embeddings' means."""
        return 0.5 if self.embeddings else 0.0

    @property
    def outputs(self) -> dict[OutputKey, OutputBaseline]:
        """The baseline of each output that has one, by the key of its scale."""
        keys: list[OutputKey] = ["score", "prediction", *range(len(self.probabilities))]
        baselines = zip(keys, (self.score, self.prediction, *self.probabilities), strict=True)
        return {key: baseline for key, baseline in baselines if baseline}

    def with_outputs(self, outputs: Mapping[OutputKey, OutputBaseline]) -> Self:
        return replace(
            self,
            score=outputs.get("score"),
            prediction=outputs.get("prediction"),
            probabilities=tuple(each for key, each in outputs.items() if isinstance(key, int)),
        )

    traces: TraceBaseline | None = None
    """None if there were no windows to learn from, and in a reference of release 0.1.0."""

    @property
    def budgets(self) -> tuple[float, float]:
        """The parts of the false-alarm budget for a window as a whole, and for each segment."""
        judged = sum(segment is not None for segment in self.segments)
        rest = (1 - self.embedding_budget) * (1 - TRACE_BUDGET if self.traces else 1)
        return (rest / 2, rest / 2 / judged) if judged else (rest, 0.0)


@dataclass(frozen=True)
class OtherWindowSizes:
    """Calibrations for other windows than the fitted ones, whose size `rows` and `every` give.

    An hour may differ from the next far more than a day does, and a day holds more variety than an
    hour. These allow for that, so they keep the false-alarm rate, but a refit is more sensitive.
    """

    rows: int
    every: int | None
    shorter: Calibration
    longer: Calibration

    def choose(self, window: Windowing) -> Calibration | None:
        size, fitted = (window.rows, self.rows) if window.rows else (window.every, self.every)
        if not size or not fitted or 0.8 < size / fitted < 1.25:
            return None
        return self.shorter if size < fitted else self.longer


@dataclass(frozen=True)
class TargetSums:
    """The expected target of the reference's rows, added up by bin."""

    sums: Floats
    """For each bin of each feature."""
    rows: Floats
    """How many of those bins' rows have an expected target."""
    by_score: Floats

    @classmethod
    def of(cls, target: Floats, bins: Bins, by_score: Floats) -> Self:
        sums, rows = (
            np.array([np.bincount(row, weights, BINS) for row in bins], np.float64)
            for weights in (np.nan_to_num(target), 1.0 - np.isnan(target))
        )
        return cls(sums, rows, by_score)


@dataclass(frozen=True)
class History:
    """The reconstruction error in the reference's own windows."""

    rows: Ints
    errors: Floats
    """Three rows: the value, and the lower and upper ends of its band, or NaN."""
    spans: Ints | None
    """Two rows: the start and the end."""
    indexes: Ints | None


@dataclass(frozen=True)
class Baseline:
    detectors: tuple[str, ...]
    """The names of the mean detectors that were calibrated, in the order of their tests."""
    totals: Parts
    """The reference's own values of a summary's parts."""
    calibration: Calibration
    other_sizes: OtherWindowSizes | None
    bands: SigmaBands
    sample: Bins
    """The bin indexes of some rows, in random order."""
    sample_target: Singles | None
    target_sums: TargetSums | None
    trends: Floats
    """The trends of its latest windows, in order."""
    history: History
    longest_gap: int
    """The microseconds between two consecutive rows, at most. 0 without times."""
    traffic: Traffic | None = None
    """None if an earlier release fitted the reference."""
    model: ModelBaseline | None = None
    """None if the monitor names no output. Release 0.1.0 had none."""

    @property
    def sketch(self) -> Sketch:
        return self.calibration.whole.sketch

    @property
    def rows(self) -> int:
        return self.sketch.rows

    def calibration_for(self, window: Windowing) -> Calibration:
        return (self.other_sizes and self.other_sizes.choose(window)) or self.calibration
