"""How much commoner rows like each one are in a window than in the reference.

A classifier learns to tell the two apart, and its odds estimate the ratio of their densities. It
sees only the features at fault, so that the wander of the others cannot mislead it. With each it
sees how far that lies from what the other features imply, which gives away a wrong value that is
within the usual range.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from streamdrift.baseline import Baseline
from streamdrift.encoder import Encoder
from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches.bins import BINS, MISSING, Bins
from streamdrift.sketches.cells import coarsen, look_up
from streamdrift.sketches.numbers import NUMERIC_BINS

_MAX_NUMBERS, _MAX_CATEGORICAL = 16, 8  # Predictors of one feature.
_MIN_TRAINING_ROWS = 50
_RANK_MARGIN = 1e-4  # Values beyond the reference's range get the normal score of this rank.
_MIN_ERROR = 0.02  # In normal scores: the width of a central bin.
_CELLS = 16
# Wander is read from this quantile of the residuals. Beyond the limit, it is the fault itself.
_BULK, _MAX_INFLATION = 0.75, 4.0
# The classifier cuts a column at its quantiles unless it has few values, and would then lump a
# rare fault with the usual tail. So residuals are put on a grid that reaches 250 typical errors.
_STEPS_A_UNIT, _MAX_STEPS = 16, 100
# Among rows that the classifier can hardly tell apart, the least expected comes first.
_TIE_BREAK = 1.0


class DensityRatio(NamedTuple):
    log: Floats
    """Of each row of the window."""
    rank: Floats
    """The same, with its ties broken."""
    expected: dict[int, Floats]
    """For each number at fault, the value that each row's other features imply, or NaN."""


def cell_ratios(window: Ints, usual: Floats) -> Floats:
    """Return the log ratio of each row's cell, given the reference's rows in each cell."""
    counts = np.bincount(window, minlength=len(usual))
    expected = (usual + 0.5) * len(window) / (usual.sum() + 0.5)
    # One more row on both sides keeps a single row in a rare cell from looking like a change.
    ratios: Floats = np.log((counts + 1) / (expected + 1))
    return ratios[window]


class RatioEstimator:
    def __init__(self, encoder: Encoder, baseline: Baseline) -> None:
        self._schema, self._baseline = encoder.schema, baseline
        self._correlated = np.abs(encoder.copula.covariance)
        self._cells = coarsen(baseline.sketch.counts, encoder.schema, _CELLS)
        ranks = encoder.binning.midranks(baseline.sketch.counts)
        self._scores = np.full((len(ranks), BINS), np.nan)
        self._scores[:, :MISSING] = special.ndtri(ranks.clip(_RANK_MARGIN, 1 - _RANK_MARGIN))

    def estimate(self, window: Bins, usual: Bins, features: Sequence[int]) -> DensityRatio:
        """`usual` holds rows of the reference, in random order."""
        # One half teaches what to expect, so that the other's errors are as fresh as the window's.
        training, usual = usual[:, 0::2], usual[:, 1::2]
        both, rows = np.hstack([window, usual]), window.shape[1]
        views, surprises, expected = [], [], {}
        for feature in features:
            if self._schema.kinds[feature] == "numeric":
                implied, error = self._regress(feature, training, both)
                residuals = (self._scores[feature, both[feature]] - implied) / error
                residuals[:rows] /= _inflation(residuals[:rows], residuals[rows:])
                surprise = np.arcsinh(residuals)
                expected[feature] = self._value_of(feature, implied[:rows])
                views.append(both[feature].astype(np.float64))
            else:
                surprise = self._mismatch(feature, training, both)
                counts = np.bincount(training[feature], minlength=BINS).astype(np.float64)
                growth = np.full(BINS, -np.inf)
                growth[window[feature]] = cell_ratios(window[feature].astype(np.int64), counts)
                views.append(growth.argsort().argsort()[both[feature]].astype(np.float64))
            surprises.append(np.nan_to_num(surprise))
            views.append(np.rint(surprises[-1] * _STEPS_A_UNIT).clip(-_MAX_STEPS, _MAX_STEPS))
        table = np.column_stack(views)
        classifier = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=40,
            max_depth=3,
            min_samples_leaf=5,
            l2_regularization=2.0,
            early_stopping=False,
            random_state=0,
        ).fit(table, np.arange(len(table)) < rows)
        log = classifier.decision_function(table[:rows]) + np.log(usual.shape[1] / rows)
        return DensityRatio(log, log + _TIE_BREAK * np.abs(surprises).max(axis=0)[:rows], expected)

    def _predictors(self, feature: int) -> tuple[list[int], list[int]]:
        """Return the numbers, and the categorical features, that go most with a feature."""
        ranked = [at for at in np.argsort(-self._correlated[feature]).tolist() if at != feature]
        numbers, categorical = (
            [at for at in ranked if self._schema.kinds[at] == kind]
            for kind in ("numeric", "categorical")
        )
        return numbers[:_MAX_NUMBERS], categorical[:_MAX_CATEGORICAL]

    def _regress(self, feature: int, training: Bins, rows: Bins) -> tuple[Floats, Floats]:
        """Return the normal score that the other features imply, and its typical error."""
        numbers, categorical = self._predictors(feature)
        training = training[:, training[feature] != MISSING]
        if not numbers + categorical or training.shape[1] < _MIN_TRAINING_ROWS:
            return np.full(rows.shape[1], np.nan), np.ones(rows.shape[1])

        def inputs(bins: Bins) -> Floats:
            scores = np.nan_to_num(look_up(self._scores[numbers], bins[numbers]))
            return np.vstack([bins[categorical], scores, np.ones(bins.shape[1])]).T

        def trees(target: Floats, count: int) -> Floats:
            model = HistGradientBoostingRegressor(
                learning_rate=0.25,
                max_iter=count,
                categorical_features=np.arange(known.shape[1]) < len(categorical),
                min_samples_leaf=10,
                early_stopping=True,
                n_iter_no_change=3,
                random_state=0,
            )
            predicted: Floats = model.fit(known[: len(target)], target).predict(every)
            return predicted

        known, target = inputs(training), self._scores[feature, training[feature]]
        every, count = np.vstack([known, inputs(rows)]), len(target)
        # Trees follow a straight line only in coarse steps, so they learn what a line leaves.
        line = Ridge().fit(known[:, len(categorical) :], target)
        implied = line.predict(every[:, len(categorical) :])
        implied += trees(target - implied[:count], 40)
        errors = np.abs(target - implied[:count])
        error = np.maximum(trees(errors, 10), max(errors.mean() / 3, _MIN_ERROR))
        return implied[count:], error[count:]

    def _mismatch(self, feature: int, training: Bins, rows: Bins) -> Floats:
        """Return how unlikely a row's category is, given the other feature that says so most."""
        worst, side = np.zeros(rows.shape[1]), _CELLS + 1
        for other in (at for each in self._predictors(feature) for at in each):
            known, asked = (
                bins[feature].astype(np.int64) * side + self._cells[other, bins[other]]
                for bins in (training, rows)
            )
            table = np.bincount(known, minlength=BINS * side).reshape(BINS, side)
            independent = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
            worst = np.maximum(worst, np.log((independent + 1) / (table + 1)).take(asked))
        return worst

    def _value_of(self, feature: int, scores: Floats) -> Floats:
        """Turn normal scores back into a number's own unit, by the means of its bins."""
        counts = self._baseline.sketch.counts[feature, :NUMERIC_BINS]
        filled = np.flatnonzero(counts)
        means = self._baseline.totals["sums"][self._schema.slot(feature), filled] / counts[filled]
        return np.asarray(np.interp(scores, self._scores[feature, filled], means))


def _inflation(window: Floats, usual: Floats) -> float:
    """Return how much larger most of a window's residuals are than the reference's.

    Relations wander with the seasons. Without this allowance, the sound rows of another season
    would look as strange as the struck ones.
    """
    sizes = [np.abs(each[np.isfinite(each)]) for each in (window, usual)]
    if not all(map(len, sizes)):
        return 1.0
    now, before = (np.quantile(each, _BULK) for each in sizes)
    return float(np.clip(now / max(before, _MIN_ERROR), 1, _MAX_INFLATION))
