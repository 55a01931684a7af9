"""Multiclass classification: a probability for each class, a predicted class and a true one.

Each class is counted against the rest, so the part `outcomes` holds the counts of `confusion` for
each class, with the rows that predict it in one more column. Each probability is calibrated on its
own, and a row's are then scaled to add up to 1.

Metrics are macro averages. The score of a row is its highest probability, the model's confidence.
The target is the probability of one class: `input.positive`, or else the commonest.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamdrift.config import Input
from streamdrift.decoding.columns import Column
from streamdrift.decoding.outputs import class_key, read_classes
from streamdrift.errors import InputError
from streamdrift.metrics.accuracy import accuracy
from streamdrift.metrics.base import ClassCounts, Metric, ratio
from streamdrift.records.batch import Batch, Floats
from streamdrift.records.measures import ClassShares, nullable
from streamdrift.records.outputs import OutputKey, Role, is_no_probability
from streamdrift.records.profile import Target
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import Bins, Singles
from streamdrift.sketches.summary import Parts
from streamdrift.tasks import confusion
from streamdrift.tasks.base import (
    Outcome,
    Problems,
    Task,
    mark_invalid,
    metrics_of,
    to_performance,
)
from streamdrift.tasks.classes import Classes, quoted
from streamdrift.tasks.confusion import ESTIMATED, REALIZED, count_outcomes
from streamdrift.tasks.multiclass_checks import check_directions, check_probabilities, find_classes
from streamdrift.tasks.scales import CELLS, Scale
from streamdrift.tasks.target_model import TargetModel, fit_score, fit_target_model

# The probabilities of so many classes are tested, the commonest first. A fault of the whole score
# shows in any of them, and each adds 40 kB to a reference.
MAX_TESTED_CLASSES = 16

# Rounding to two decimals moves a sum by up to this much for each class. Many such errors cancel.
_ROUNDING, _MAX_ROUNDING = 0.00501, 0.05

_PREDICTED = confusion.COLUMNS
_NO_CELLS = TargetModel()


@dataclass(frozen=True)
class MulticlassTask(Task):
    name = "multiclass"

    classes: Classes
    ranking: tuple[int, ...] = ()
    """The class of the target, and then the others from the commonest down."""
    scores: tuple[TargetModel, ...] = ()
    """Each class's cells and calibration. Empty without a score."""
    model: TargetModel | None = None
    """Without a score, the target's probability from a model of the labels."""

    @classmethod
    def validate(cls, source: Input, batch: Batch) -> Self:
        names = find_classes(source, batch)
        task = cls(Classes.fit(source, batch, names))
        batch, problems = task.read(batch)
        check_probabilities(source, batch, problems)
        batch = task.screen(batch)[0]
        check_directions(source, batch, names)
        ranking = np.argsort(-task._frequencies(batch), kind="stable").tolist()
        if source.positive:
            keys = list(map(class_key, names))
            if class_key(source.positive) not in keys:
                raise InputError(
                    f"input.positive is {source.positive!r}, but the classes are {quoted(names)}."
                )
            ranking.insert(0, keys.index(class_key(source.positive)))
        return replace(task, ranking=tuple(dict.fromkeys(ranking)))

    def fit(self, schema: FeatureSchema, batch: Batch, bins: Bins, normal: Singles) -> Self:
        if batch.probabilities is None:
            label = _is_class(batch.label, self.ranking[0])
            return replace(self, model=fit_target_model(bins, normal, schema, None, label))
        scores = (
            fit_score(score, _is_class(batch.label, at))
            for at, score in enumerate(batch.probabilities)
        )
        return replace(self, scores=tuple(scores))

    def describe(self, source: Input) -> str | None:
        said = f"The classes are {quoted(self.classes.names)}"
        said += ", in the order of the score's items." if isinstance(source.score, str) else "."
        if calibrated := sum(each.calibration is not None for each in self.scores):
            said += f" {calibrated} of their probabilities are calibrated on {source.label}."
        if self.scores or self.model:
            said += f" Effects are on the expected {self.target.name}."
        return said

    @property
    def outcomes_shape(self) -> tuple[int, ...]:
        return (self._size, *confusion.OUTCOMES_SHAPE[:-1], _PREDICTED + 1)

    def read(self, batch: Batch) -> tuple[Batch, Problems]:
        problems: Problems = {}
        batch = self.classes.read(batch, problems)
        if batch.probabilities is None or batch.score is not None:
            return batch, problems
        size, given = self._size, batch.probabilities
        lengths = np.count_nonzero(~np.isnan(given), axis=0)
        probabilities = np.full((size, len(batch)), np.nan)
        probabilities[: len(given)] = given[:size]
        tolerance = min(_ROUNDING * size, _MAX_ROUNDING)
        checks = {
            f"the score is not {size} probabilities": (lengths != size) & (lengths > 0),
            "a probability is not between 0 and 1": is_no_probability(probabilities).any(axis=0),
            "the probabilities do not add up to 1": abs(probabilities.sum(axis=0) - 1) > tolerance,
        }
        probabilities = probabilities.clip(0, 1)
        score, failed = probabilities.max(axis=0), np.zeros(len(batch), bool)
        for problem, invalid in checks.items():
            score = mark_invalid(score, invalid & ~failed, problem, problems)
            failed |= invalid
        probabilities[:, failed] = np.nan
        return replace(batch, score=score, probabilities=probabilities), problems

    def read_labels(self, column: Column, decimal: str | None = None) -> Floats:
        return self.classes.index("label", read_classes(column), {})

    def accumulate(self, batch: Batch, bins: Bins) -> tuple[Floats | None, Parts]:
        """The part `probability_sums` adds up each class's probability as the model gave it."""
        target, parts = super().accumulate(batch, bins)
        sums = np.empty(0) if batch.probabilities is None else np.nansum(batch.probabilities, 1)
        return target, {**parts, "probability_sums": sums}

    def _accumulate(self, batch: Batch, bins: Bins) -> tuple[Floats | None, Floats]:
        kept = self.keep(batch, bins)
        expected = self._calibrated(kept)
        if self.model is not None:
            expected[self.ranking[0]] = self.model.probability(bins, None)
        target = expected[self.ranking[0]] if self.scores or self.model else None
        return target, self._count(kept, expected, batch.label)

    def keep(self, batch: Batch, bins: Bins) -> Floats:
        """The predicted class, by default the likeliest, and then each class's probability."""
        predicted, scores = batch.prediction, batch.probabilities
        if scores is None:
            return np.full((1, len(batch)), np.nan) if predicted is None else predicted[None]
        if predicted is None:
            predicted = np.where(np.isnan(scores[0]), np.nan, scores.argmax(axis=0))
        return np.vstack([predicted, scores])

    def count(self, kept: Floats, label: Floats) -> Floats:
        return self._count(kept, self._calibrated(kept), label)

    def losses(self, kept: Floats, label: Floats) -> tuple[Floats, Floats]:
        predicted, rows = kept[0], np.arange(len(label))
        right = self._calibrated(kept)[np.nan_to_num(predicted).astype(np.intp), rows]
        expected = np.where(np.isnan(predicted), np.nan, 1 - right)
        return confusion.wrong_class(predicted, label), expected

    def measure_outcomes(self, outcomes: Floats) -> list[Outcome]:
        metrics, counts = metrics_of(self.name), confusion.class_counts(outcomes)
        values = np.array([_over_classes(each, counts) for each in metrics])
        values[:, ~confusion.is_scored(outcomes).any(axis=1), ESTIMATED] = np.nan
        rates, predicted = confusion.positive_rates(outcomes), self._predicted(outcomes)
        shares = [rates[..., ESTIMATED], ratio(predicted, predicted.sum(axis=1, keepdims=True))]
        by_window = nullable(np.stack([*shares, rates[..., REALIZED]], axis=-1))
        return [
            Outcome(
                performance,
                rows[self.ranking[0]][0],
                classes={
                    n: ClassShares(*row) for n, row in zip(self.classes.names, rows, strict=True)
                },
            )
            for performance, rows in zip(to_performance(metrics, values), by_window, strict=True)
        ]

    def means(self, parts: Parts) -> dict[OutputKey, list[float | None]]:
        """The mean of the label is the share of the target's class."""
        scored = parts["score_counts"].sum(axis=1)
        means: dict[OutputKey, Floats] = {
            "score": ratio(parts["score_sum"][:, 0], scored),
            "label": confusion.positive_rates(parts["outcomes"][:, self.ranking[0]])[:, REALIZED],
        }
        for key, at in enumerate(self._tested):
            means[key] = ratio(parts["probability_sums"][:, at], scored)
        return {key: nullable(each) for key, each in means.items()}

    def _forget(self, outcomes: Floats, source: Input, roles: Collection[Role]) -> None:
        confusion.forget(outcomes, source, roles)

    def scales(self, source: Input) -> dict[OutputKey, Scale]:
        scales: dict[OutputKey, Scale] = {
            key: Scale("score", self.scores[at], self.classes.names[at])
            for key, at in enumerate(self._tested)
        }
        if source.prediction:
            scales["prediction"] = Scale("prediction", tuple(map(repr, self.classes.names)))
        return scales

    def values(self, batch: Batch, key: OutputKey) -> Floats:
        if isinstance(key, str) or batch.probabilities is None:
            return super().values(batch, key)
        values: Floats = batch.probabilities[self.ranking[key]]
        return values

    def count_cells(self, parts: Parts, key: OutputKey) -> Floats:
        if isinstance(key, str):
            return self._predicted(parts["outcomes"])
        return confusion.rows_by_column(parts["outcomes"][:, self.ranking[key]])[:, :CELLS]

    @property
    def target(self) -> Target:
        return Target(f"share of {self.classes.names[self.ranking[0]]!r}")

    def relative_effect(self, effect: float, usual: float) -> float:
        return confusion.relative_change(effect, usual)

    def describe_effect(self, usual: float, target: float) -> str | None:
        return confusion.describe_change(f"the expected {self.target.name}", usual, target)

    def format_effect(self, effect: float) -> str:
        return confusion.format_change(effect)

    @property
    def _size(self) -> int:
        return len(self.classes.names)

    @property
    def _tested(self) -> tuple[int, ...]:
        return self.ranking[:MAX_TESTED_CLASSES] if self.scores else ()

    def _frequencies(self, batch: Batch) -> Floats:
        if batch.probabilities is not None:
            return np.asarray(np.nansum(batch.probabilities, axis=1))
        values = np.concatenate(list(batch.outputs.values()))
        classes = values[~np.isnan(values)].astype(np.intp)
        return np.bincount(classes, minlength=self._size).astype(np.float64)

    def _calibrated(self, kept: Floats) -> Floats:
        if not self.scores:
            return np.full((self._size, kept.shape[1]), np.nan)
        each = np.array([m.calibrated(row) for m, row in zip(self.scores, kept[1:], strict=True)])
        each += 1e-9 * kept[1:]  # Calibration may leave a row with no probability at all.
        calibrated: Floats = each / each.sum(axis=0)
        return calibrated

    def _count(self, kept: Floats, expected: Floats, label: Floats | None) -> Floats:
        outcomes = np.zeros(self.outcomes_shape)
        predictions = kept[0][~np.isnan(kept[0])].astype(np.intp)
        self._predicted(outcomes)[:] = np.bincount(predictions, minlength=self._size)
        for at, counts in enumerate(outcomes[..., :_PREDICTED]):
            cells, score = (self.scores[at], kept[1 + at]) if self.scores else (_NO_CELLS, None)
            predicted = _is_class(kept[0], at)
            counts[:] = count_outcomes(cells, expected[at], score, predicted, _is_class(label, at))
        return outcomes

    @staticmethod
    def _predicted(outcomes: Floats) -> Floats:
        """Return the rows that predict each class."""
        rows: Floats = outcomes[..., REALIZED, 0, _PREDICTED]
        return rows


def _is_class(classes: Floats | None, at: int) -> Floats | None:
    return None if classes is None else np.where(np.isnan(classes), np.nan, classes == at)


def _over_classes(metric: Metric[ClassCounts], counts: ClassCounts) -> Floats:
    """Average a metric over the second axis, by the conventions of `sklearn.metrics`."""
    if metric is accuracy:
        return ratio(counts.tp.sum(axis=1), (counts.tp + counts.fp).sum(axis=1))
    values = metric.compute(counts)
    # A class that is predicted or true counts, with 0 where the metric would divide by 0.
    counted = ~np.isnan(values) if metric.needs_score else counts.tp + counts.fp + counts.fn > 0
    return ratio(np.nansum(values, axis=1), counted.sum(axis=1))
