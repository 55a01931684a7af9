"""How far the mean of a window's points may lie from the reference's, for one embedding.

For a window of n rows and a reference of N, with means m and total variances v, the statistic is

    D = ‖m − m₀‖² − v / n − v₀ / N

It is the unbiased estimate of the squared maximum mean discrepancy under a linear kernel. Without
drift it is distributed as (1/n + 1/N) Σ λᵢ (χ²₁ − 1), over the eigenvalues λ of the points'
covariance. Its quantiles are those of the χ² distribution with the same first three moments.

Every array has an entry for each weighting of the rows: see `encoder.regions.WEIGHTS`.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from streamdrift.baseline.ztest import MIN_ROWS, ROUNDING_ERROR, UNSEEN_WINDOWS, headroom
from streamdrift.records.batch import Floats

_EVIDENCE = 4  # Standard errors by which the windows' mean D must exceed 0 to count as wandering.
_RARE = 1e-4  # A window that sampling explains as rarely as this shows wandering too.


@dataclass(frozen=True)
class EmbeddingBaseline:
    sums: Floats
    """The reference's own `Regions.sums`."""
    rows: float
    eigenvalues: Floats
    between: Floats
    """The mean of D in the reference's windows. With the next two, 0 if sampling explains them."""
    spread: Floats
    """The deviation of D in those windows, less sampling noise."""
    reach: Floats
    """What a limit must add to cover the worst of them."""

    def distance(self, sums: Floats, rows: Floats) -> Floats:
        """Return D for each window, given its `Regions.sums` and a column of its usable rows."""
        return _distance(sums, rows, self.sums, np.array(self.rows))

    def limits(self, rows: Floats, rate: float, effect_floor: float) -> Floats:
        """The floor is a move of so many deviations along the direction that varies most."""
        sampling = self._sampling_limits(rows, rate)
        freedom = np.maximum(2 * (self.between / self.spread.clip(ROUNDING_ERROR)) ** 2, 1)
        wandering = self.between + np.hypot(sampling, self.spread * _deviations(freedom, rate))
        floor = np.maximum(effect_floor**2 * self.eigenvalues.max(axis=1), ROUNDING_ERROR)
        limits = np.maximum(np.maximum(wandering, sampling + self.reach), floor)
        return np.where(rows >= MIN_ROWS, limits, np.inf)

    def allow_for(self, sums: Floats, rows: Floats) -> Self:
        """Widen the baseline for how some of the reference's windows differ from the rest of it."""
        judged = np.minimum(rows, self.rows - rows)[:, 0] >= MIN_ROWS
        if (windows := int(judged.sum())) < 2:
            return self
        sums, rows = sums[judged], rows[judged]
        distances = _distance(sums, rows, self.sums - sums, self.rows - rows)
        noise = np.mean(self._deviation(rows) ** 2, axis=0)
        excess = distances - self._sampling_limits(rows, _RARE)
        wanders = distances.mean(axis=0) > _EVIDENCE * np.sqrt(noise / windows)
        if not (wanders.any() or (excess > 0).any()):
            return self
        unseen = 1 + UNSEEN_WINDOWS / windows
        spread = np.sqrt(np.maximum(distances.var(axis=0, ddof=1) - noise, 0))
        return replace(
            self,
            between=np.maximum(self.between, unseen * distances.mean(axis=0)),
            spread=np.maximum(self.spread, unseen * spread),
            reach=np.maximum(self.reach, unseen * headroom(excess)),
        )

    def rebased(self, sums: Floats, rows: float) -> Self:
        """Return the baseline of other rows, of which only the sums are known.

        Novel rows weigh more, so they vary more, and the eigenvalues grow with the total variance.
        A new topic also adds a direction of its own. If it holds a fifth of the rows or more, the
        variance along that is at most four times the squared move of the mean. It is taken to be
        no more than a quarter of the total, which keeps another model's vectors watched.
        """
        before, after = self.sums / self.rows, sums / rows
        variance = after[:, -1] - np.square(after[:, :-1]).sum(axis=1)
        usual = self.eigenvalues.sum(axis=1).clip(ROUNDING_ERROR)
        growth = np.maximum(variance / usual, 1)
        eigenvalues = np.sort(self.eigenvalues) * growth[:, None]
        move = np.square(after - before)[:, :-1].sum(axis=1)
        eigenvalues[:, 0] += np.minimum(4 * move, variance / 4)
        between, spread, reach = growth * np.array([self.between, self.spread, self.reach])
        return type(self)(sums, rows, eigenvalues, between, spread, reach)

    def _deviation(self, rows: Floats) -> Floats:
        """Return the deviation that sampling gives D."""
        scale = np.sqrt(2 * np.square(self.eigenvalues).sum(axis=1))
        deviation: Floats = scale * (1 / rows.clip(1) + 1 / self.rows)
        return deviation

    def _sampling_limits(self, rows: Floats, rate: float) -> Floats:
        squares, cubes = ((self.eigenvalues**power).sum(axis=1) for power in (2, 3))
        freedom = np.maximum(squares**3 / np.maximum(cubes**2, 1e-300), 1)
        # One pair of identical rows adds at most 2 / n², which matters in a small window.
        limits: Floats = self._deviation(rows) * _deviations(freedom, rate) + 2 / rows.clip(1) ** 2
        return limits


def _distance(sums: Floats, rows: Floats, usual_sums: Floats, usual_rows: Floats) -> Floats:
    def mean_and_noise(sums: Floats, rows: Floats) -> tuple[Floats, Floats]:
        rows = np.maximum(rows, 2)
        mean = sums[..., :-1] / rows[..., None]
        return mean, (sums[..., -1] / rows - np.vecdot(mean, mean)) / (rows - 1)

    mean, noise = mean_and_noise(sums, rows)
    usual, usual_noise = mean_and_noise(usual_sums, usual_rows)
    distance: Floats = np.square(mean - usual).sum(axis=-1) - noise - usual_noise
    return distance


def _deviations(freedom: Floats, rate: float) -> Floats:
    """Return how many deviations above its mean a χ² variable lies with this chance."""
    deviations: Floats = (special.chdtri(freedom, rate) - freedom) / np.sqrt(2 * freedom)
    return deviations
