"""What a task does: it validates a model's outputs, accumulates them and measures the result.

Every task adds these parts to a summary:

    outputs         the negative, positive, absent and invalid values of each output
    score_counts    a histogram of the score
    score_sum       the sum of the scores
    outcomes        the task's own counts and sums, from which its metrics follow
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streamdrift.config import Input
from streamdrift.decoding.columns import Column
from streamdrift.metrics import PERFORMANCE_METRICS
from streamdrift.metrics.base import Metric
from streamdrift.records.batch import Batch, Floats, Ints
from streamdrift.records.measures import ClassShares, Metrics, Output, Performance, Score, nullable
from streamdrift.records.outputs import (
    ABSENT,
    INVALID,
    ROLES,
    SCORE_BINS,
    UNREADABLE,
    OutputKey,
    Role,
    count_values,
    score_bins,
)
from streamdrift.records.profile import Target
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import Bins, Singles
from streamdrift.sketches.summary import Parts
from streamdrift.tasks.scales import Scale

Problems = dict[str, int]
"""Why outputs were invalid: a sentence for each cause, with its rows."""


class Outcome(NamedTuple):
    """What a task measures on a window, or on the reference."""

    performance: Performance
    target: float | None
    """The mean expected target. Its change from the reference's is the directional effect."""
    score: Score | None = None
    prediction: Output | None = None
    label: Output | None = None
    classes: Mapping[str, ClassShares] = {}


class Task(ABC):
    """A task is fitted once, and is then part of the frozen encoder."""

    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def validate(cls, source: Input, batch: Batch) -> Self:
        """Return a task that can read these outputs, or raise `InputError` if they allow no fit."""

    @abstractmethod
    def fit(self, schema: FeatureSchema, batch: Batch, bins: Bins, normal: Singles) -> Self:
        """Learn from screened rows and their bins. `normal` holds each bin's normal score."""

    @abstractmethod
    def describe(self, source: Input) -> str | None:
        """Say where the expected target comes from, for the notes of a fit."""

    @property
    @abstractmethod
    def outcomes_shape(self) -> tuple[int, ...]: ...

    # From rows to a summary.

    @abstractmethod
    def read(self, batch: Batch) -> tuple[Batch, Problems]:
        """Give each class its index, and make each invalid output `UNREADABLE`.

        Rows that were read before come back as they are.
        """

    @abstractmethod
    def read_labels(self, column: Column, decimal: str | None = None) -> Floats:
        """Read raw labels as `read` would: NaN is missing, and `UNREADABLE` invalid."""

    def screen(self, batch: Batch) -> tuple[Batch, Parts]:
        """Return the rows with each invalid output made missing, and parts that count those."""
        batch = self.read(batch)[0]
        counts = [count_values(getattr(batch, role), len(batch)) for role in ROLES]
        usable: dict[str, Any] = {
            role: np.where(values == UNREADABLE, np.nan, values)
            for role, values in batch.outputs.items()
        }
        return replace(batch, **usable), {"outputs": np.array(counts)}

    def accumulate(self, batch: Batch, bins: Bins) -> tuple[Floats | None, Parts]:
        """Return each screened row's expected target, if known, and the rows' summary parts."""
        target, outcomes = self._accumulate(batch, bins)
        scores = np.empty(0) if batch.score is None else batch.score[~np.isnan(batch.score)]
        return target, {
            "score_counts": np.bincount(score_bins(scores), minlength=SCORE_BINS),
            "score_sum": scores.sum(keepdims=True),
            "outcomes": outcomes,
        }

    @abstractmethod
    def _accumulate(self, batch: Batch, bins: Bins) -> tuple[Floats | None, Floats]:
        """Return each row's expected target, and the part `outcomes`."""

    # Rows whose labels come later.

    @abstractmethod
    def keep(self, batch: Batch, bins: Bins) -> Floats:
        """Return all that performance needs of screened rows, in an array of (values, rows)."""

    @abstractmethod
    def count(self, kept: Floats, label: Floats) -> Floats:
        """Return the `outcomes` of kept rows, given each one's valid label or NaN. They add."""

    @abstractmethod
    def losses(self, kept: Floats, label: Floats) -> tuple[Floats, Floats]:
        """Return each kept row's realized and expected loss, or NaN where one is not known.

        The loss is 1 for a wrong class, or the absolute error.
        """

    # From summaries to results.

    def measure(
        self, source: Input, parts: Parts, blind: Sequence[Collection[Role]]
    ) -> list[Outcome]:
        """Measure stacked parts. `blind` names the outputs that each window must do without."""
        outcomes = parts["outcomes"].copy()
        for counts, roles in zip(outcomes, blind, strict=True):
            if roles and counts.size:
                self._forget(counts, source, roles)
        means, found = self.means(parts), []
        for at, measured in enumerate(self.measure_outcomes(outcomes)):
            rates, prediction, label = (
                _rates(counts, means[role][at] if role in means else None)
                if getattr(source, role)
                else None
                for role, counts in zip(ROLES, parts["outputs"][at].tolist(), strict=True)
            )
            score = None
            if rates is not None:
                mean = None if "score" in blind[at] else means["score"][at]
                histogram = parts["score_counts"][at].tolist()
                score = Score(mean, rates.missing_rate, rates.invalid_rate, histogram)
            found.append(measured._replace(score=score, prediction=prediction, label=label))
        return found

    def measure_reference(self, totals: Parts) -> Outcome:
        """Return the reference's own performance and target."""
        return self.measure_outcomes(totals["outcomes"][None])[0]

    @abstractmethod
    def measure_outcomes(self, outcomes: Floats) -> list[Outcome]:
        """Return the performance, the target and the classes' shares of each window in a stack."""

    @abstractmethod
    def means(self, parts: Parts) -> dict[OutputKey, list[float | None]]:
        """Return the mean of each output that has one, for each window in a stack."""

    @abstractmethod
    def _forget(self, outcomes: Floats, source: Input, roles: Collection[Role]) -> None:
        """Clear what one window's `outcomes` hold of outputs that too few of its rows carry."""

    # Tests of the outputs themselves.

    @abstractmethod
    def scales(self, source: Input) -> dict[OutputKey, Scale]:
        """Return the outputs that are tested for being stuck or shifted."""

    def values(self, batch: Batch, key: OutputKey) -> Floats:
        """Return one of those outputs in screened rows."""
        values: Floats = getattr(batch, str(key))
        return values

    def place(self, source: Input, batch: Batch) -> dict[OutputKey, Ints]:
        """Return each screened row's cell on each scale."""
        scales = self.scales(source)
        return {key: scale.place(self.values(batch, key)) for key, scale in scales.items()}

    @abstractmethod
    def count_cells(self, parts: Parts, key: OutputKey) -> Floats:
        """Return the rows in each cell of a scale, for each window in a stack."""

    # How much a change matters, and its words.

    @property
    def target(self) -> Target:
        return Target()

    @abstractmethod
    def relative_effect(self, effect: float, usual: float) -> float:
        """Return the size of a change in the mean target, on the scale that severity grades."""

    def performance_drops(self, before: Metrics, after: Metrics) -> list[float]:
        """Return the falls in performance, on the scale that severity grades."""
        pairs = (before.roc_auc, after.roc_auc), (before.accuracy, after.accuracy)
        return [was - now for was, now in pairs if was is not None and now is not None]

    @abstractmethod
    def describe_effect(self, usual: float, target: float) -> str | None:
        """Put a change in the mean target into words, unless it is too small to show."""

    @abstractmethod
    def format_effect(self, effect: float) -> str:
        """Write a change in the mean target with its sign and unit."""


def metrics_of(task: str) -> list[Metric[Any]]:
    return [metric for metric in PERFORMANCE_METRICS if task in metric.applies_to]


def to_performance(metrics: Sequence[Metric[Any]], values: Floats) -> list[Performance]:
    """Take values of shape (metrics, windows, 2): the estimated, and the realized."""

    def record(row: list[float | None]) -> Metrics | None:
        known = {m.name: value for m, value in zip(metrics, row, strict=True) if value is not None}
        return Metrics(**known) if known else None

    return [Performance(*map(record, both)) for both in nullable(values.transpose(1, 2, 0))]


def mark_invalid(values: Floats, invalid: Any, problem: str, problems: Problems) -> Floats:
    """Return the values with the invalid ones `UNREADABLE`, and count those as a problem."""
    if not (rows := int(np.count_nonzero(invalid))):
        return values
    problems[problem] = problems.get(problem, 0) + rows
    return np.where(invalid, UNREADABLE, values)


def _rates(counts: list[int], mean: float | None) -> Output:
    rows, valid = sum(counts), sum(counts[:ABSENT])
    return Output(mean, (rows - valid) / rows, counts[INVALID] / rows) if rows else Output()
