"""The z-test of the calibrated rule: how far a window's mean of a bounded score may stray.

For a score of variance σ² and skew b = E|s − μ|³ / σ², a window of n rows and a reference of N:

    w = z² (1/n + 1/N + between)        limit = sqrt((σ² + b² z² / 2N) w) + b w / 6

This is Bernstein's bound with the normal quantile z in front. It is the usual z-test for large
windows, and stays valid for small ones and for rare events, even those that the reference lacks.
`between` allows for windows that differ by more than the sampling of their rows explains.

A *score* is any function of one row, and not the model's output. The "skew" b is a ratio of
absolute moments in the score's units, and not the signed, standardized skewness.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches.bins import Singles

MIN_ROWS = 30  # The usual rule of thumb for a mean to be nearly normal.

# Real windows have heavy tails: a holiday, a storm. So a limit is at least this multiple of the
# reference's worst window. The worst one in every 500 is skipped, since it may be a real fault.
HEADROOM = 1.25
_WINDOWS_PER_FAULT = 500
# A short reference has probably missed such windows, so its overdispersion is multiplied by
# 1 + 12 / windows: by 1.4 for the 30 windows that `fit` asks for.
UNSEEN_WINDOWS = 12

# The effect floor is a share of a score's deviation, taken to be at least this.
MIN_DEVIATION = 0.1
# Scores are computed in float32, so a mean or a deviation below this is rounding error.
ROUNDING_ERROR = 1e-5


@dataclass(frozen=True)
class ScoreMoments:
    """The moments of each test's score over the reference's rows."""

    variance: Floats
    skew: Floats
    rows: Floats
    """The reference's rows behind each."""


@dataclass(frozen=True)
class Overdispersion:
    """How the reference's windows differ, beyond what the sampling of their rows explains."""

    between: Floats
    """The intraclass correlation: the variance of windows' true means, over that of rows."""
    reach: Floats
    """What a limit must add to cover the reference's worst window."""
    windows: int

    @classmethod
    def fit(cls, residuals: Floats, rows: Floats, moments: ScoreMoments) -> Self:
        """Take each test's residual and rows, with a row for each window."""
        clustering = anova(residuals, rows, moments.variance)[1]
        sampling = ZTest(moments, 3.0, 0).limits(rows)
        reach = headroom(np.abs(residuals) - sampling)
        return cls(clustering * (1 + UNSEEN_WINDOWS / len(rows)), reach, len(rows))

    def at_least(self, other: Self | None) -> Self:
        if other is None:
            return self
        between, reach = np.maximum([self.between, self.reach], [other.between, other.reach])
        return type(self)(between, reach, self.windows)


def headroom(excesses: Floats) -> Floats:
    """Return a margin that covers each column's largest excess. There is a row for each window."""
    rank = len(excesses) - 1 - len(excesses) // _WINDOWS_PER_FAULT
    room: Floats = HEADROOM * np.partition(excesses, rank, axis=0)[rank].clip(0)
    return room


def critical(rate: float, overdispersion: Overdispersion | None) -> float:
    """Return z for a two-sided test: Student's, if overdispersion had to be estimated."""
    if overdispersion is None:
        return -float(special.ndtri(rate / 2))
    return -float(special.stdtrit(overdispersion.windows - 1, rate / 2))


class ZTest:
    def __init__(
        self,
        moments: ScoreMoments,
        z: Floats | float,
        floor: float,
        skewed: Flags | bool = True,
        min_limit: Floats | float = ROUNDING_ERROR,
    ) -> None:
        """`floor` is in deviations of the score, and `min_limit` in its own units.

        The true means of a `skewed` test's windows are taken to be as skewed as its rows' scores.
        """
        self._z2 = z**2
        self._variance = moments.variance + moments.skew**2 * self._z2 / (2 * moments.rows)
        self._skew, self._skewed = moments.skew / 6, skewed
        self._reference = 1 / moments.rows
        self._floor = np.maximum(floor * np.sqrt(moments.variance).clip(MIN_DEVIATION), min_limit)

    def limits(
        self,
        rows: Floats | Ints,
        overdispersion: Overdispersion | None = None,
        wider: Floats | None = None,
        gross: Floats | float = np.inf,
    ) -> Floats:
        """Return each test's limit, which is infinite for too few rows.

        `wider` adds to the variances. Neither it nor overdispersion takes a limit beyond `gross`.
        """
        w = self._z2 * (1 / np.maximum(rows, 1) + self._reference)
        variance, tail = self._variance, self._skew * w
        limits = independent = np.sqrt(variance * w) + tail
        if overdispersion is not None:
            if wider is not None:
                variance = variance + wider
                limits = np.sqrt(variance * w) + tail
            more = self._z2 * overdispersion.between
            widened = np.sqrt(variance * (w + more)) + self._skew * (w + more * self._skewed)
            limits = np.maximum(widened, limits + overdispersion.reach)
            limits = np.minimum(limits, np.maximum(gross, independent))
        return np.where(rows >= MIN_ROWS, np.maximum(limits, self._floor), np.inf)


def score_moments(
    deviations: Floats | Singles, shares: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return each row's variance and skew, from its deviations from the mean and their shares."""
    size = np.abs(deviations)
    squares = size * size / deviations.shape[-1] if shares is None else size * size * shares
    variance = squares.sum(axis=-1).astype(np.float64)
    return variance, np.maximum(np.vecdot(squares, size) / np.maximum(variance, 1e-12), 1)


def anova(residuals: Floats, rows: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Compare the reference's windows, a row each, by a one-way analysis of variance.

    Returns each test's F ratio, which is 1 for independent rows, and its intraclass correlation.
    """
    freedom = np.maximum((rows > 0).sum(axis=0) - 1, 1)
    total = np.maximum(rows.sum(axis=0), 1)
    ratio = (rows * residuals**2).sum(axis=0) / freedom / np.maximum(variance, 1e-12)
    typical = np.maximum((total - (rows**2).sum(axis=0) / total) / freedom, 2)
    return ratio, ((ratio - 1) / (typical - 1)).clip(0, 1)
