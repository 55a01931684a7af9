"""Rows that no reference can be fitted on are refused, with the reason."""

import numpy as np

from streamdrift.config.input import Input
from streamdrift.detectors.rule import FEWEST_ROWS
from streamdrift.errors import InputError
from streamdrift.records.batch import Batch, Floats


def validate(source: Input, batch: Batch) -> None:
    if len(batch) < FEWEST_ROWS:
        raise InputError(
            f"The reference has {len(batch)} usable rows, and needs at least {FEWEST_ROWS}. "
            "Fit on a longer period: 30 windows or more is best."
        )
    empty = [np.isnan(values).all() for values in batch.numeric]
    unfilled = [not any(values) for values in batch.categorical]
    for at in np.flatnonzero([*empty, *unfilled]):
        name = source.features[at]
        if batch.invalid is not None and batch.invalid[at].any() and name in source.numeric:
            raise InputError(
                f"The feature {name!r} holds no numbers in the reference. "
                "List it under input.categorical, or remove it."
            )
        raise InputError(
            f"The feature {name!r} is missing in every row of the reference. "
            "Check its name, fit on a period that has it, or remove it from the monitor."
        )

    if source.score:
        score = _values(batch.score, "score", source.score)
        low, high = score.min(), score.max()
        if low < 0 or high > 1:
            raise InputError(
                f"The score {source.score!r} runs from {low:g} to {high:g} in the reference, "
                "but must be a probability between 0 and 1. Name the model's probability of the "
                "positive class, or list this field under input.numeric instead."
            )
    for role, field, column in (
        ("label", source.label, batch.label),
        ("prediction", source.prediction, batch.prediction),
    ):
        if field and len(odd := np.setdiff1d(_values(column, role, field), [0, 1])):
            raise InputError(
                f"The {role} {field!r} is not binary: the reference holds {odd[-1]:g}. "
                f"Use a field of 0 and 1, or of true and false, or remove input.{role}."
            )


def _values(column: Floats | None, role: str, name: str) -> Floats:
    """Return the values that a column holds, which must be some."""
    values = np.empty(0) if column is None else column[~np.isnan(column)]
    if not len(values):
        kind = "a probability between 0 and 1" if role == "score" else "binary: 0 or 1"
        raise InputError(
            f"The {role} {name!r} has no usable value in the reference. It must be {kind}. "
            f"Fit on rows that carry it, or remove input.{role}."
        )
    return values
