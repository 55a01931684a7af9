"""The target model, or concept: a row's probability of the positive class, c(x) = P(Y = 1 | x).

It is the model's own score, calibrated if the reference's labels show that this helps. Without a
score it is a logistic model of the labels, additive in the features and in a few pairs of them.
scikit-learn fits both. What is kept are look-up tables, which numpy applies.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from streamdrift.records.batch import Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import Bins, Singles
from streamdrift.tasks.additive import AdditiveModel, Family, fit_additive
from streamdrift.tasks.scales import CELLS, NumberCells

FOLDS = 5
CALIBRATION_GROUPS = 10
_MIN_SPREAD = 0.01  # In log-odds. It gives cells to a score that is constant in the reference.


@dataclass(frozen=True)
class TargetModel(NumberCells):
    """The score's cells, which are cut in log-odds, and the way from a row to its probability."""

    calibration: Floats | None = None
    """The positive rate in each cell of the score. None if the score is best taken as it is."""
    intercept: float = 0.0
    terms: Ints = field(default_factory=lambda: AdditiveModel().terms)
    codes: Bins = field(default_factory=lambda: AdditiveModel().codes)
    log_odds: Singles = field(default_factory=lambda: AdditiveModel().tables)
    """These four make the `AdditiveModel` that stands in for a score."""

    @staticmethod
    def stretch(values: Floats) -> Floats:
        inside = np.fmin(np.fmax(values, 1e-15), 1 - 1e-15)  # fmax also replaces NaN.
        log_odds: Floats = np.log(inside / (1 - inside))
        return log_odds

    @staticmethod
    def unstretch(values: Floats) -> Floats:
        return np.asarray(special.expit(values), np.float64)

    def probability(self, bins: Bins, score: Floats | None) -> Floats:
        """Return c for each row, or NaN where the score is missing or is no probability."""
        if score is not None:
            return self.calibrated(score)
        model = AdditiveModel(self.intercept, self.terms, self.codes, self.log_odds)
        return np.asarray(1 / (1 + np.exp(-model.total(bins))), np.float64)

    def calibrated(self, score: Floats) -> Floats:
        known = (score >= 0) & (score <= 1)
        if self.calibration is not None:
            score = self.calibration.take(self.cell(score))
        return np.where(known, score, np.nan)


def fit_target_model(
    bins: Bins, normal: Singles, schema: FeatureSchema, score: Floats | None, label: Floats | None
) -> TargetModel | None:
    """Return None if the rows have neither scores nor labels. `normal` scores each bin."""
    if score is not None:
        return fit_score(score, label)
    if label is None or np.isnan(label).all():
        return None
    if (rate := np.nanmean(label)) in (0, 1):
        return TargetModel(intercept=float(TargetModel.stretch(np.array(rate))))
    logistic = Family(_fit_logistic, TargetModel.unstretch, lambda _, mean: mean * (1 - mean))
    model = fit_additive(bins, normal, schema, label, logistic)
    return TargetModel(
        intercept=model.intercept, terms=model.terms, codes=model.codes, log_odds=model.tables
    )


def fit_score(score: Floats, label: Floats | None) -> TargetModel:
    # Scores of exactly 0 or 1 have infinite log-odds, which would stretch the cells.
    model = TargetModel.cut(score[(score > 0) & (score < 1)], _MIN_SPREAD)
    if label is None:
        return model
    known = ~np.isnan(score + label)
    score, label = score[known], label[known]
    return replace(model, calibration=_calibrate(model.cell(score), score, label))


def _calibrate(cells: NDArray[np.intp], score: Floats, label: Floats) -> Floats | None:
    """Return the isotonic fit, if it predicts positives better than the score on held-out rows.

    The comparison is a Hosmer-Lemeshow statistic over groups of rows, since probabilities are only
    used in sums. In a loss for each row, the noise of the fit would hide a small bias in the score.
    """
    from sklearn.isotonic import IsotonicRegression

    def isotonic(rows: Floats, positives: Floats) -> Floats:
        seen = np.flatnonzero(rows)
        model = IsotonicRegression(out_of_bounds="clip")
        model.fit(seen, positives[seen] / rows[seen], sample_weight=rows[seen])
        return np.asarray(model.predict(np.arange(CELLS)), np.float64)

    if len(label) < 10 * FOLDS:
        return None
    fold = np.random.default_rng(0).permutation(len(label)) % FOLDS
    rows, positives = (
        np.bincount(fold * CELLS + cells, weights, FOLDS * CELLS).reshape(FOLDS, -1)
        for weights in (np.ones_like(label), label)
    )
    all_rows, all_positives = rows.sum(axis=0), positives.sum(axis=0)
    held_out = np.array(
        [isotonic(all_rows - rows[k], all_positives - positives[k]) for k in range(FOLDS)]
    )
    group = fold * CALIBRATION_GROUPS + cells * CALIBRATION_GROUPS // CELLS
    variance = np.bincount(group, score * (1 - score) + (score - label) ** 2) + 1
    fitted, raw = (
        (np.bincount(group, label - guess) ** 2 / variance).sum()
        for guess in (held_out[fold, cells], score)
    )
    return isotonic(all_rows, all_positives) if fitted < raw else None


def _fit_logistic(design: Floats, label: Floats) -> Any:
    from sklearn.linear_model import LogisticRegression

    # These weights stand for C=0.3, a parameter that scikit-learn 1.10 renames.
    weights = np.full(len(label), 0.3)
    return LogisticRegression(solver="newton-cholesky", tol=1e-3).fit(design, label, weights)
