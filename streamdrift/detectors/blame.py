"""Which feature broke a relation. Onefault spoils every residual that depends on it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamdrift.baseline.traces import Statistic, Trace
from streamdrift.detectors.faults import RELATIONS, FaultResults, FaultTests
from streamdrift.encoder import Encoder
from streamdrift.encoder.copula import correlations
from streamdrift.records.batch import Flags, Floats

_TIED = 0.97  # A runner-up with this share of the culprit's score cannot be told from it.
_RELATED = 0.3  # The rank correlation from which one feature's fault shows in another.


class Culprit(NamedTuple):
    features: tuple[int, ...]
    """One feature, or two that are equally likely."""
    statistic: Statistic
    strength: float
    age: int
    """Those of the strongest test that it explains."""
    before: Trace


class Blame:
    def __init__(self, encoder: Encoder, tests: FaultTests) -> None:
        assert encoder.probes is not None
        self._tests, self._regressions = tests, encoder.probes.regressions
        self._numeric = encoder.schema.select("numeric")
        self.predictors = self._regressions.links(len(encoder.schema), self._numeric.start)
        """Whether a column's feature helps to predict a row's."""
        related = np.abs(correlations(encoder.copula.covariance)) >= _RELATED
        self._spoils = self.predictors | related | np.eye(len(related), dtype=bool)

    def culprits(self, window: FaultResults, broken: Flags) -> Iterator[Culprit]:
        """Yield features that explain the failed relations, beyond those known to be `broken`."""
        failures = window.steps[RELATIONS]
        failures[:, self._spoils[:, broken].any(axis=1)] = 0
        while failures.max() > 1:
            row, feature = np.unravel_index(failures.argmax(), failures.shape)
            statistic = RELATIONS[row]
            age = int(window.ages[statistic, feature])
            before = window.before_step(age)
            if statistic == Statistic.RESIDUAL:
                scores = self._shifted(window.values, before)
            else:
                scores = _decoupled(window.values, before)
            scores[feature] += 1e-9  # Without other evidence, the feature that failed is to blame.
            ranked = np.argsort(-scores * self._spoils[feature], kind="stable")[:2]
            tied = ranked[(scores * self._spoils[feature])[ranked] >= _TIED * scores[ranked[0]]]
            yield Culprit(tuple(tied.tolist()), statistic, failures[row, feature], age, before)
            failures[:, self._spoils[:, ranked[0]]] = 0

    def _shifted(self, now: Trace, before: Trace) -> Floats:
        """Return how much of the changes in means and residuals a shift in each feature explains.

        A shift moves the feature's own mean and residual by as much, and each other residual by
        its slope. The score is the generalized likelihood ratio of that signature.
        """
        rows = [Statistic.MEAN, Statistic.RESIDUAL]
        changes, limits = (
            each[rows, self._numeric] for each in (now - before, self._tests.step_limits)
        )
        weights = np.nan_to_num(np.isfinite(changes) / limits**2)
        means, residuals = np.nan_to_num(changes) * weights
        midway = np.nan_to_num((now + before)[Statistic.MEAN, self._numeric] / 2)
        signatures = np.eye(len(midway)) - self._regressions.slopes(midway)
        matched, size = means + residuals @ signatures, weights[0] + weights[1] @ signatures**2
        scores = np.zeros(now.shape[1])
        scores[self._numeric] = matched**2 / np.maximum(size, 1e-12)
        return scores


def _decoupled(now: Trace, before: Trace) -> Floats:
    """Return how far each feature has come loose from the others.

    The culprit loses its correlations with all of them, and each of them only the one with it. A
    change of scale keeps every correlation, and shows in the culprit's spread.
    """
    lost = (before - now)[Statistic.COHERENCE] / np.maximum(before[Statistic.COHERENCE], 0.5)
    was, fit = before[Statistic.FIT], now[Statistic.FIT]
    unfit, rescaled = (was - fit) / np.maximum(was, 0.5), np.abs(now - before)[Statistic.SPREAD]
    rough = (before - now)[Statistic.SMOOTHNESS] / np.maximum(before[Statistic.SMOOTHNESS], 0.5)
    scores: Floats = np.fmax([lost, unfit, rough, rescaled / 2], 0).sum(axis=0)
    return scores
