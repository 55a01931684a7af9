"""Regression: a prediction and a label that are numbers, and no score.

The target is the prediction, so effects are in the label's own units. Without a prediction it is an
additive model of the labels. The part `outcomes` holds the predictions in each of their cells, and
then the rows and the sum of each quantity that is named below.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamdrift.config import Input
from streamdrift.decoding.columns import Column
from streamdrift.decoding.outputs import read_output
from streamdrift.metrics.base import MeanErrors, ratio
from streamdrift.records.batch import Batch, Floats
from streamdrift.records.measures import Metrics, nullable
from streamdrift.records.outputs import OutputKey, Role
from streamdrift.records.profile import Target
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import Bins, Singles
from streamdrift.sketches.summary import Parts
from streamdrift.tasks.additive import AdditiveModel, Family, fit_additive
from streamdrift.tasks.base import (
    Outcome,
    Problems,
    Task,
    mark_invalid,
    metrics_of,
    to_performance,
)
from streamdrift.tasks.classes import no_usable_value
from streamdrift.tasks.loss_model import LossModel
from streamdrift.tasks.scales import CELLS, NumberCells, Scale
from streamdrift.wording import figures

TARGET, EXPECTED_ABSOLUTE, ABSOLUTE, EXPECTED_SQUARED, SQUARED, LABEL = range(6)
_QUANTITIES = 6

MAX_OUTPUT = 1e18  # A sample keeps targets in float32, in which their squares must stay finite.

# Severity grades a rise of 5% in the MAE as it does a fall of 0.01 in accuracy: at an accuracy of
# 0.8, that is a rise of 5% in the errors too.
_ERROR_RATE = 0.2
_MIN_EFFECT = 0.001  # In deviations of the target. Below this an effect is not worth words.


@dataclass(frozen=True)
class RegressionTask(Task):
    name = "regression"

    subject: str
    """What is predicted: the name of the label, or else of the prediction."""
    unit: str | None = None
    mean: float = 0.0
    deviation: float = 1.0
    """Of the reference's labels, or else of its predictions."""
    cells: NumberCells | None = None
    """The prediction's. None without one."""
    loss: LossModel | None = None
    """None unless the reference has both predictions and labels."""
    model: AdditiveModel | None = None
    """Without a prediction, a model of the standardized label."""

    @classmethod
    def validate(cls, source: Input, batch: Batch) -> Self:
        task = cls(source.label or source.prediction or "", source.unit)
        for role, values in task.screen(batch)[0].outputs.items():
            if np.isnan(values).all():
                raise no_usable_value(source, role, "a number")
        return task

    def fit(self, schema: FeatureSchema, batch: Batch, bins: Bins, normal: Singles) -> Self:
        prediction, label = batch.prediction, batch.label
        if (values := prediction if label is None else label) is None:
            return self
        mean = float(np.nanmean(values))
        task = replace(self, mean=mean, deviation=float(np.nanstd(values)) or abs(mean) or 1.0)
        if prediction is None:
            standard, model = (values - mean) / task.deviation, AdditiveModel()
            if np.nanvar(standard) > 0:
                linear = Family(_fit_ridge, np.asarray, _even_variance)
                model = fit_additive(bins, normal, schema, standard, linear)
            return replace(task, model=model)
        known = prediction[~np.isnan(prediction)]
        # The least spread matters where nine predictions in ten are the same, such as 0.
        cells = NumberCells.cut(known, 0.01 * (float(np.abs(known - mean).mean()) or 1.0))
        loss = None
        if label is not None and not np.isnan(errors := prediction - label).all():
            placed = Scale("prediction", cells).place(prediction)
            loss = LossModel.fit(bins, normal, schema, placed, errors)
        return replace(task, cells=cells, loss=loss)

    def describe(self, source: Input) -> str | None:
        if self.model is not None:
            return f"Effects on the target come from a model of {source.label}, fitted here."
        if self.loss is not None:
            return f"MAE and RMSE are estimated by a model of the errors of {source.prediction}."
        if self.cells is not None:
            return "Without labels in the reference, MAE and RMSE cannot be estimated."
        return None

    @property
    def outcomes_shape(self) -> tuple[int, ...]:
        return (CELLS + 2 * _QUANTITIES,)

    def read(self, batch: Batch) -> tuple[Batch, Problems]:
        problems: Problems = {}
        read: dict[str, Any] = {
            role: _mark_extremes(role, values, problems) for role, values in batch.outputs.items()
        }
        return replace(batch, **read), problems

    def read_labels(self, column: Column, decimal: str | None = None) -> Floats:
        return _mark_extremes("label", read_output(column, decimal), {})

    def _accumulate(self, batch: Batch, bins: Bins) -> tuple[Floats | None, Floats]:
        target = batch.prediction
        if self.model is not None:
            target = self.mean + self.deviation * self.model.total(bins).astype(np.float64)
        kept = self.keep(batch, bins)
        label = np.full(len(batch), np.nan) if batch.label is None else batch.label
        return target, self._count(kept, kept[0] if target is None else target, label)

    def keep(self, batch: Batch, bins: Bins) -> Floats:
        """The prediction, and its expected absolute and squared error."""
        kept = np.full((3, len(batch)), np.nan)
        if batch.prediction is not None:
            kept[0] = batch.prediction
            if self.loss is not None:
                kept[1:] = self.loss.expected(bins, self._scale.place(batch.prediction))
        return kept

    def count(self, kept: Floats, label: Floats) -> Floats:
        return self._count(kept, kept[0], label)

    def losses(self, kept: Floats, label: Floats) -> tuple[Floats, Floats]:
        return np.abs(kept[0] - label), kept[1]

    def measure_outcomes(self, outcomes: Floats) -> list[Outcome]:
        means, metrics = _means(outcomes), metrics_of(self.name)
        errors = MeanErrors(
            means[:, [EXPECTED_ABSOLUTE, ABSOLUTE]], means[:, [EXPECTED_SQUARED, SQUARED]]
        )
        values = np.array([each.compute(errors) for each in metrics])
        return list(map(Outcome, to_performance(metrics, values), nullable(means[:, TARGET])))

    def means(self, parts: Parts) -> dict[OutputKey, list[float | None]]:
        means = _means(parts["outcomes"])
        return {"prediction": nullable(means[:, TARGET]), "label": nullable(means[:, LABEL])}

    def _forget(self, outcomes: Floats, source: Input, roles: Collection[Role]) -> None:
        if "prediction" in roles:
            outcomes[CELLS:].reshape(2, _QUANTITIES)[:, :LABEL] = 0

    def scales(self, source: Input) -> dict[OutputKey, Scale]:
        return {} if self.cells is None else {"prediction": self._scale}

    def count_cells(self, parts: Parts, key: OutputKey) -> Floats:
        return parts["outcomes"][:, :CELLS]

    @property
    def target(self) -> Target:
        return Target(self.subject, is_share=False, unit=self.unit)

    def relative_effect(self, effect: float, usual: float) -> float:
        """The change in deviations of the target, as the binary scale is at a rate of 0.5."""
        return abs(effect) / self.deviation

    def performance_drops(self, before: Metrics, after: Metrics) -> list[float]:
        was, now = before.mae, after.mae
        return [_ERROR_RATE * (now / was - 1)] if was and now is not None else []

    def describe_effect(self, usual: float, target: float) -> str | None:
        if abs(target - usual) < _MIN_EFFECT * self.deviation:
            return None
        verb, (before, after) = "rose" if target > usual else "fell", figures(usual, target)
        by = self._with_unit(abs(target - usual))
        return f"the expected {self.subject} {verb} by {by}, from {before} to {after}"

    def format_effect(self, effect: float) -> str:
        return f"{'-' if effect < 0 else '+'}{self._with_unit(abs(effect))}"

    @property
    def _scale(self) -> Scale:
        return Scale("prediction", self.cells or NumberCells())

    def _with_unit(self, value: float) -> str:
        return " ".join(filter(None, [*figures(value), self.unit]))

    def _count(self, kept: Floats, target: Floats, label: Floats) -> Floats:
        prediction, absolute, squared = kept
        errors = np.abs(prediction - label)
        values = np.array([target, absolute, errors, squared, errors**2, label])
        known = ~np.isnan(values)
        cells = np.bincount(self._scale.place(prediction), minlength=CELLS)[:CELLS]
        return np.concatenate([cells, known.sum(axis=1), values.sum(axis=1, where=known)])


def _means(outcomes: Floats) -> Floats:
    return ratio(outcomes[:, -_QUANTITIES:], outcomes[:, CELLS:-_QUANTITIES])


def _mark_extremes(role: Role, values: Floats, problems: Problems) -> Floats:
    problem = f"the {role} is not a number within ±{MAX_OUTPUT:g}"
    return mark_invalid(values, np.abs(values) > MAX_OUTPUT, problem, problems)


def _fit_ridge(design: Floats, label: Floats) -> Any:
    from sklearn.linear_model import Ridge

    return Ridge(alpha=10.0).fit(design, label)  # A weight's prior deviation is 0.3 of the label's.


def _even_variance(label: Floats, mean: Floats) -> Floats:
    return np.full(len(label), np.var(label - mean))
