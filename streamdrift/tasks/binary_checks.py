"""Outputs that no binary task can be fitted on are refused, with the reason."""

import numpy as np

from streamdrift.config import Input
from streamdrift.errors import InputError
from streamdrift.metrics.roc_auc import area_under_curve
from streamdrift.records.batch import Flags, Floats
from streamdrift.records.outputs import Role, is_no_probability
from streamdrift.tasks.classes import no_usable_value
from streamdrift.wording import figures

# A score runs against its labels when its ROC AUC is below 0.5 by both of these.
_INVERSION_EVIDENCE = 3.5  # Standard errors: a useless score is refused once in 4,000 fits.
_MIN_INVERSION = 0.02


def is_not_binary(values: Floats) -> Flags:
    invalid: Flags = (values != 0) & (values != 1) & ~np.isnan(values)
    return invalid


def check_range(source: Input, role: Role, column: Floats) -> None:
    """Refuse an output on another scale. Unreadable values are left out, as a feature's are."""
    name, values = source.field(role), column[np.isfinite(column)]
    if not len(values):
        binary = "0 or 1, unless input.positive names the positive class"
        kind = "a probability between 0 and 1" if role == "score" else binary
        raise no_usable_value(source, role, kind)
    if not len(odd := values[(is_no_probability if role == "score" else is_not_binary)(values)]):
        return
    if role == "score":
        low, high = figures(values.min(), values.max(), digits=7)
        raise InputError(
            f"The score {name!r} runs from {low} to {high} in the reference, "
            "but must be a probability between 0 and 1. Name the model's probability of the "
            "positive class, or list this field under input.numeric instead."
        )
    if len(classes := np.unique(values)) == 2:
        raise InputError(
            f"The {role} {name!r} has the classes {classes[0]:g} and {classes[1]:g} in the "
            f"reference. Name the positive one, as in input.positive: {classes[1]:g}, "
            f"or remove input.{role}."
        )
    raise InputError(
        f"The {role} {name!r} is not binary: the reference holds {odd.max():g}. "
        f"Use a field of 0 and 1, or of true and false, and leave it empty where the {role} is "
        f"not known. Or set input.task to multiclass or regression, or remove input.{role}."
    )


def inverted_area(score: Floats, label: Floats) -> float | None:
    """Return the ROC AUC if the score is lower for the positive class, by the Mann-Whitney test."""
    known = ~np.isnan(score + label)
    ranks = np.unique(score[known], return_inverse=True)[1]
    negatives, positives = (
        np.bincount(ranks, label[known] == each).astype(np.float64) for each in (0, 1)
    )
    if np.isnan(area := area_under_curve(negatives, positives)):
        return None
    standard_error = np.sqrt((len(ranks) + 1) / (12 * negatives.sum() * positives.sum()))
    is_inverted = 0.5 - area > max(_INVERSION_EVIDENCE * standard_error, _MIN_INVERSION)
    return float(area) if is_inverted else None


def check_direction(source: Input, score: Floats, label: Floats) -> None:
    if (area := inverted_area(score, label)) is not None:
        raise InputError(
            f"The score {source.score!r} runs against the label {source.label!r}: its ROC AUC in "
            f"the reference is {area:.2f}, where chance is 0.5. It may be the probability of "
            f"{'the other class' if source.positive else 'class 0'}. Set input.score to the "
            f"probability that the label is {source.positive or 1}, or name the score's class "
            "under input.positive."
        )
