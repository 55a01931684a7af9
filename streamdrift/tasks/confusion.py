"""One class against the rest: rows counted by their true class, their score and their prediction.

Performance is estimated as in NannyML's CBPE. A row whose probability of the class is c counts as
c of a positive and 1 − c of a negative. For realized performance, a labelled row counts wholly as
its class. Counts by score then give the ROC AUC, and counts by prediction the confusion matrix.

Source: NannyML's page "Estimation of Performance of the Monitored Model" describes CBPE.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from streamdrift.config import Input
from streamdrift.metrics.base import ClassCounts, ratio
from streamdrift.records.batch import Flags, Floats
from streamdrift.records.outputs import Role
from streamdrift.tasks.scales import CELLS, NumberCells
from streamdrift.wording import percent

# The last three axes of the counts: estimated or realized; negatives or positives; and the score's
# cells, then the columns below. Each row counts once by its score and once by its prediction.
UNSCORED, PREDICTED_NEGATIVE, PREDICTED_POSITIVE, UNPREDICTED = range(CELLS, CELLS + 4)
COLUMNS = UNPREDICTED + 1
OUTCOMES_SHAPE = (2, 2, COLUMNS)
ESTIMATED, REALIZED = range(2)


def count_outcomes(
    cells: NumberCells,
    probability: Floats,
    score: Floats | None,
    prediction: Floats | None,
    label: Floats | None,
) -> Floats:
    """Count a batch's rows. Without predictions, a score of 0.5 or more predicts the positive."""
    rows, decision = len(probability), score if prediction is None else prediction
    by_score = np.full(rows, UNSCORED) if score is None else cells.cell(score)
    by_score[np.isnan(probability)] = UNSCORED
    by_prediction: NDArray[np.intp] = np.full(rows, UNPREDICTED)
    if decision is not None:
        predicted = PREDICTED_NEGATIVE + (decision >= 0.5)
        by_prediction = np.where(np.isnan(decision), UNPREDICTED, predicted)

    # One table of prediction by score holds both counts, as its two margins.
    shape = COLUMNS - PREDICTED_NEGATIVE, UNSCORED + 1
    cell = (by_prediction - PREDICTED_NEGATIVE) * shape[1] + by_score
    tables = np.zeros((*OUTCOMES_SHAPE[:2], shape[0] * shape[1]))
    for classes, truth in zip(tables, (probability, label), strict=True):
        if truth is not None:
            for at, share in enumerate((1 - truth, truth)):
                classes[at] = np.bincount(cell, np.fmax(share, 0), classes.shape[1])  # NaN adds 0.
    joint = tables.reshape(*OUTCOMES_SHAPE[:2], *shape)
    return np.concatenate([joint.sum(axis=2), joint.sum(axis=3)], axis=2)


def forget(outcomes: Floats, source: Input, roles: Collection[Role]) -> None:
    """Clear the counts that rest on some outputs."""
    if "score" in roles:
        outcomes[..., ESTIMATED, :, :] = outcomes[..., REALIZED, :, :CELLS] = 0
    if ("prediction" if source.prediction else "score") in roles:
        outcomes[..., PREDICTED_NEGATIVE:] = 0


def class_counts(outcomes: Floats) -> ClassCounts:
    """The last axis of each count runs over the estimated and the realized."""
    negatives, positives = outcomes[..., 0, :], outcomes[..., 1, :]
    return ClassCounts(
        negatives[..., :CELLS],
        positives[..., :CELLS],
        tn=negatives[..., PREDICTED_NEGATIVE],
        fp=negatives[..., PREDICTED_POSITIVE],
        fn=positives[..., PREDICTED_NEGATIVE],
        tp=positives[..., PREDICTED_POSITIVE],
    )


def positive_rates(outcomes: Floats) -> Floats:
    """Return the class's expected and realized share of the rows, along the last axis."""
    rows = outcomes[..., : UNSCORED + 1].sum(axis=-1)
    return ratio(rows[..., 1], rows.sum(axis=-1))


def is_scored(outcomes: Floats) -> Flags:
    """A model of the labels knows less than the user's own, and would understate its performance.

    So performance is estimated only where rows have a score.
    """
    return np.asarray(outcomes[..., ESTIMATED, :, :CELLS].any(axis=(-2, -1)))


def rows_by_column(outcomes: Floats) -> Floats:
    """Return the rows with an expected target in each column."""
    rows: Floats = outcomes[..., ESTIMATED, :, :].sum(axis=-2).round()
    return rows


def wrong_class(predicted: Floats, label: Floats) -> Floats:
    return np.where(np.isnan(predicted + label), np.nan, predicted != label)


def relative_change(effect: float, usual: float) -> float:
    """Return the change in a class's share, as a part of that share or the rest's, if smaller."""
    return abs(effect) / max(min(usual, 1 - usual), 1e-6)


def describe_change(subject: str, usual: float, share: float) -> str | None:
    if percent(share) == percent(usual):
        return None
    verb, points = "rose" if share > usual else "fell", _points(abs(share - usual))
    span = f"from {percent(usual)} to {percent(share)}"
    return f"{subject} {verb} by {points} percentage points, {span}"


def format_change(effect: float) -> str:
    return f"{'-' if effect < 0 else '+'}{_points(abs(effect))} points"


def _points(share: float) -> str:
    return percent(share).removesuffix("%")
