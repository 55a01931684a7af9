"""Binary classification: a score from 0 to 1, and a prediction and a label of two classes.

Its part `outcomes` holds the counts of `confusion`, and is empty without any output to count.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamdrift.config import Input
from streamdrift.decoding.columns import Column
from streamdrift.decoding.outputs import class_key, read_classes, read_output
from streamdrift.errors import InputError
from streamdrift.metrics.base import ratio
from streamdrift.records.batch import Batch, Floats
from streamdrift.records.measures import Performance, nullable
from streamdrift.records.outputs import (
    ABSENT,
    POSITIVE,
    ROLES,
    OutputKey,
    Role,
    is_no_probability,
)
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
from streamdrift.tasks.binary_checks import check_direction, check_range, is_not_binary
from streamdrift.tasks.classes import ANY_OTHER, Classes, class_columns, count_classes, quoted
from streamdrift.tasks.confusion import ESTIMATED, PREDICTED_NEGATIVE, UNPREDICTED, count_outcomes
from streamdrift.tasks.scales import CELLS, Scale
from streamdrift.tasks.target_model import TargetModel, fit_target_model


@dataclass(frozen=True)
class BinaryTask(Task):
    name = "binary"

    model: TargetModel | None = None
    """None if the reference has neither a score nor labels."""
    classes: Classes | None = None
    """The negative class and the positive one, unless they are 0 and 1."""

    @classmethod
    def validate(cls, source: Input, batch: Batch) -> Self:
        for role, values in batch.outputs.items():
            check_range(source, role, values)
        task = cls(
            classes=_fit_classes(source, batch, source.positive) if source.positive else None
        )
        batch = task.screen(batch)[0]
        if batch.score is not None and batch.label is not None:
            check_direction(source, batch.score, batch.label)
        return task

    def fit(self, schema: FeatureSchema, batch: Batch, bins: Bins, normal: Singles) -> Self:
        return replace(self, model=fit_target_model(bins, normal, schema, batch.score, batch.label))

    def describe(self, source: Input) -> str | None:
        if self.model is None:
            return None
        if source.score is None:
            return f"Effects on the target come from a model of {source.label}, fitted here."
        if self.model.calibration is not None:
            return f"{source.score} is calibrated on {source.label}, which improves it."
        return f"{source.score} is taken as the probability of the positive class as it is."

    @property
    def outcomes_shape(self) -> tuple[int, ...]:
        return (0,) if self.model is None else confusion.OUTCOMES_SHAPE

    def read(self, batch: Batch) -> tuple[Batch, Problems]:
        problems: Problems = {}
        read: dict[str, Any] = {}
        for role, values in batch.outputs.items():
            if role == "score":
                invalid, problem = is_no_probability(values), "the score is not between 0 and 1"
            else:
                invalid, problem = is_not_binary(values), f"the {role} is not 0 or 1"
            read[role] = mark_invalid(values.clip(0, 1), invalid, problem, problems)
        batch = replace(batch, **read) if read else batch
        return self.classes.read(batch, problems) if self.classes else batch, problems

    def read_labels(self, column: Column, decimal: str | None = None) -> Floats:
        if self.classes is not None:
            return self.classes.index("label", read_classes(column), {})
        labels = read_output(column, decimal)
        return mark_invalid(labels, is_not_binary(labels), "", {})

    def _accumulate(self, batch: Batch, bins: Bins) -> tuple[Floats | None, Floats]:
        if self.model is None:
            return None, np.empty(0)
        target = self.model.probability(bins, batch.score)
        outcomes = count_outcomes(self.model, target, batch.score, batch.prediction, batch.label)
        return target, outcomes

    def keep(self, batch: Batch, bins: Bins) -> Floats:
        """The predicted class, and the score."""
        score = np.full(len(batch), np.nan) if batch.score is None else batch.score
        predicted = np.floor(score + 0.5) if batch.prediction is None else batch.prediction
        return np.array([predicted, score])

    def count(self, kept: Floats, label: Floats) -> Floats:
        (predicted, score), model = kept, self.model or TargetModel()
        return count_outcomes(model, model.calibrated(score), score, predicted, label)

    def losses(self, kept: Floats, label: Floats) -> tuple[Floats, Floats]:
        (predicted, score), model = kept, self.model or TargetModel()
        return confusion.wrong_class(predicted, label), np.abs(predicted - model.calibrated(score))

    def measure_outcomes(self, outcomes: Floats) -> list[Outcome]:
        if not outcomes.size:
            return [Outcome(Performance(), None)] * len(outcomes)
        metrics, counts = metrics_of(self.name), confusion.class_counts(outcomes)
        values = np.array([each.compute(counts) for each in metrics])
        values[:, ~confusion.is_scored(outcomes), ESTIMATED] = np.nan
        rates = nullable(confusion.positive_rates(outcomes)[:, ESTIMATED])
        return list(map(Outcome, to_performance(metrics, values), rates))

    def means(self, parts: Parts) -> dict[OutputKey, list[float | None]]:
        counts = parts["outputs"]
        means = ratio(counts[..., POSITIVE], counts[..., :ABSENT].sum(axis=-1))
        means[:, 0] = ratio(parts["score_sum"][:, 0], parts["score_counts"].sum(axis=1))
        return dict(zip(ROLES, nullable(means.T), strict=True))

    def _forget(self, outcomes: Floats, source: Input, roles: Collection[Role]) -> None:
        confusion.forget(outcomes, source, roles)

    def scales(self, source: Input) -> dict[OutputKey, Scale]:
        scales: dict[OutputKey, Scale] = {}
        if source.score and self.model is not None:
            scales["score"] = Scale("score", self.model)
        if source.prediction:
            negative, positive = self.classes.predicted if self.classes else ("0", "1")
            scales["prediction"] = Scale("prediction", (negative or f"not {positive}", positive))
        return scales

    def count_cells(self, parts: Parts, key: OutputKey) -> Floats:
        if key == "prediction" and "outputs" in parts:  # A reference's totals lack this part.
            return parts["outputs"][:, ROLES.index("prediction"), :ABSENT].astype(np.float64)
        if self.model is None:
            return np.zeros((len(parts["outcomes"]), 2))
        rows = confusion.rows_by_column(parts["outcomes"])
        return rows[:, :CELLS] if key == "score" else rows[:, PREDICTED_NEGATIVE:UNPREDICTED]

    def relative_effect(self, effect: float, usual: float) -> float:
        return confusion.relative_change(effect, usual)

    def describe_effect(self, usual: float, target: float) -> str | None:
        return confusion.describe_change("the expected target rate", usual, target)

    def format_effect(self, effect: float) -> str:
        return confusion.format_change(effect)


def _fit_classes(source: Input, batch: Batch, positive: str) -> Classes:
    """The negative class is the commonest other value of the outputs that hold the positive one."""
    others: Counter[str] = Counter()
    seen: Counter[str] = Counter()
    for column in class_columns(batch).values():
        counts = count_classes(column, [positive])
        rest = {text: n for text, n in counts.items() if class_key(text) != class_key(positive)}
        (others if len(rest) < len(counts) else seen).update(rest)
    if not others and len(set(map(class_key, seen)) - {"0", "1"}) > 1:
        raise InputError(
            f"input.positive is {positive!r}, which the reference never holds. Its classes are "
            f"{quoted(seen)}. Name the one that the score is the probability of."
        )
    negative = others.most_common(1)[0][0] if others else ANY_OTHER
    return Classes.fit(source, batch, (negative, positive))
