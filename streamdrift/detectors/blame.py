"""Which feature broke a relation. Onefault spoils every residual that depends on it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamdrift.baseline.traces import Statistic, Trace
from streamdrift.detectors.faults import HISTORY, RELATIONS, FaultResults, FaultTests
from streamdrift.encoder import Encoder
from streamdrift.encoder.copula import correlations
from streamdrift.records.batch import Flags, Floats

# A runner-up with this share of the culprit's score cannot be told from it: after a step, and by
# the reference alone, which says nothing of the season.
_TIED, _PLAUSIBLE = 0.97, 0.75
_FAR = 1.0  # In deviations. A relation that ages stays within this for long.
_MODEL_ERROR = 0.3  # As a share of the largest change in a residual.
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
        numbers, self._range = encoder.binning.numbers, np.full((2, len(encoder.schema)), np.nan)
        self._range[:, self._numeric] = encoder.probes.scale(np.c_[numbers.low, numbers.high]).T
        related = np.abs(correlations(encoder.copula.covariance)) >= _RELATED
        self._spoils = self.predictors | related | np.eye(len(related), dtype=bool)

    def culprits(self, window: FaultResults, broken: Flags) -> Iterator[Culprit]:
        """Yield features that explain the failed relations, beyond those known to be `broken`."""
        failures = window.steps[RELATIONS]
        failures[:, self._spoils[:, broken].any(axis=1)] = 0
        failures[:, self._far(window.before_step(int(window.ages[RELATIONS].max()))) > 1] = 0
        while failures.max() > 1:
            row, feature = np.unravel_index(failures.argmax(), failures.shape)
            statistic = RELATIONS[row]
            age = int(window.ages[statistic, feature])
            before = window.before_step(age)
            if statistic == Statistic.RESIDUAL:
                scores = self._shifted(window.values, before, self._tests.step_limits)
            else:
                scores = _decoupled(window.values, before)
            scores[feature] += 1e-9  # Without other evidence, the feature that failed is to blame.
            likely = _leaders(scores * self._spoils[feature], _TIED)
            yield Culprit(likely, statistic, failures[row, feature], age, before)
            failures[:, self._spoils[:, likely[0]]] = 0
            failures[row, feature] = 0

    def since_the_reference(self, now: Trace, suspect: int) -> Culprit | None:
        """Return the numbers whose shift could explain residuals that are far from the reference's.

        A humidity is not to blame if, to fit the others, it would have to be below any ever seen.
        Without the windows before, a low temperature cannot be told from a high dew point, so there
        may be two. The `suspect` comes first if it is one of them.
        """
        centre, far = self._tests.usual.centre, self._far(now).max()
        if far <= 1:
            return None
        implied = now[Statistic.MEAN] - (now - centre)[Statistic.RESIDUAL]
        possible = (self._range[0] <= implied) & (implied <= self._range[1])
        scores = self._shifted(now, centre, self._tests.range_limits)
        scores *= possible if (scores * possible).any() else 1
        likely = sorted(_leaders(scores, _PLAUSIBLE), key=lambda at: at != suspect)
        return Culprit(tuple(likely), Statistic.RESIDUAL, far, HISTORY, centre)

    def _far(self, trace: Trace) -> Floats:
        """Return each residual's distance from the reference's. Above 1, its regression is void."""
        gaps = np.abs(trace - self._tests.usual.centre)[Statistic.RESIDUAL]
        far: Floats = np.fmax(
            gaps / np.maximum(self._tests.range_limits[Statistic.RESIDUAL], _FAR), 0
        )
        return far

    def _shifted(self, now: Trace, before: Trace, limits: Floats) -> Floats:
        """Return how much of the changes in means and residuals a shift in each feature explains.

        A shift moves the feature's own mean and residual by as much, and each other residual by
        its slope. The score is the generalized likelihood ratio of that signature.
        """
        rows = [Statistic.MEAN, Statistic.RESIDUAL]
        changes, limits = (each[rows, self._numeric] for each in (now - before, limits))
        # A regression is only roughly right, and the more so the further that a value has moved.
        limits[1] = np.hypot(limits[1], _MODEL_ERROR * np.nan_to_num(np.abs(changes[1])).max())
        weights = np.nan_to_num(np.isfinite(changes) / limits**2)
        means, residuals = np.nan_to_num(changes) * weights
        midway = np.nan_to_num((now + before)[Statistic.MEAN, self._numeric] / 2)
        signatures = np.eye(len(midway)) - self._regressions.slopes(midway)
        matched, size = means + residuals @ signatures, weights[0] + weights[1] @ signatures**2
        scores = np.zeros(now.shape[1])
        scores[self._numeric] = np.isfinite(changes[1]) * matched**2 / np.maximum(size, 1e-12)
        return scores


def _leaders(scores: Floats, share: float) -> tuple[int, ...]:
    """Return the feature of highest score, and the next one if it has that share of it."""
    ranked = np.argsort(-scores, kind="stable")[:2]
    return tuple(ranked[scores[ranked] >= share * scores[ranked[0]]].tolist())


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
