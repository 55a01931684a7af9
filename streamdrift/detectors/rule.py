"""The calibrated rule: how far a window's mean of a bounded score may stray by chance.

For a score of variance σ² and skew b = E|s − μ|³ / σ², a window of n rows and a reference of N:

    w = z² (1/n + 1/N + between)        limit = sqrt((σ² + b² z² / 2N) w) + b w / 6

This is Bernstein's bound with the normal quantile z in front. It is the usual z-test for large
windows, and stays valid for small ones and for rare events, even those that the reference lacks.
`between` allows for windows that differ by more than the sampling of their rows explains.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches.bins import Singles

Kind = Literal[
    "location",
    "spread",
    "share",
    "missing",
    "correlation",
    "linear",
    "reconstruction",
    "noise",
    "quartiles",
    "table",
]

FEWEST_ROWS = 30

# How the false-alarm budget is split. Within a family, each test gets an equal part.
BUDGET: dict[Kind, float] = {
    "location": 0.14,
    "spread": 0.12,
    "share": 0.10,
    "missing": 0.02,
    "correlation": 0.12,
    "linear": 0.12,
    "reconstruction": 0.04,
    "noise": 0.18,
    "quartiles": 0.10,
    "table": 0.06,
}

# The effect floor is a share of a score's deviation, taken to be at least this.
_LEAST_DEVIATION = 0.1


@dataclass(frozen=True)
class Tests:
    """Tests of one family or several: an entry for each."""

    variance: Floats
    skew: Floats
    rows: Floats
    """The reference's rows behind each."""


def critical(rate: float, windows: int) -> float:
    """Return z for a two-sided test: Student's if the variation among `windows` is estimated."""
    return -float(special.stdtrit(windows - 1, rate / 2) if windows else special.ndtri(rate / 2))


class Rule:
    def __init__(self, tests: Tests, z: Floats | float, floor: float) -> None:
        self._z2 = z**2
        self._variance = tests.variance + tests.skew**2 * self._z2 / (2 * tests.rows)
        self._skew = tests.skew / 6
        self._reference = 1 / tests.rows
        self._floor = floor * np.maximum(np.sqrt(tests.variance), _LEAST_DEVIATION)

    def limits(
        self, rows: Floats | Ints, between: Floats | float = 0.0, wider: Floats | float = 0.0
    ) -> Floats:
        """Return each test's limit, infinite for too few rows. `wider` adds to the variances."""
        w = self._z2 * (1 / np.maximum(rows, 1) + self._reference + between)
        limits = np.maximum(np.sqrt((self._variance + wider) * w) + self._skew * w, self._floor)
        return np.where(rows >= FEWEST_ROWS, limits, np.inf)


def moments(deviations: Floats | Singles, shares: Floats | None = None) -> tuple[Floats, Floats]:
    """Return each row's variance and skew, from its deviations from the mean and their shares."""
    size = np.abs(deviations)
    squares = size * size / deviations.shape[-1] if shares is None else size * size * shares
    variance = squares.sum(axis=-1).astype(np.float64)
    return variance, np.maximum(np.vecdot(squares, size) / np.maximum(variance, 1e-12), 1)


def dispersion(residuals: Floats, rows: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Compare the reference's windows, a row each, by a one-way analysis of variance.

    Returns each test's F ratio, which is 1 for independent rows, and its intra-window correlation.
    """
    freedom = np.maximum((rows > 0).sum(axis=0) - 1, 1)
    total = np.maximum(rows.sum(axis=0), 1)
    ratio = (rows * residuals**2).sum(axis=0) / freedom / np.maximum(variance, 1e-12)
    typical = np.maximum((total - (rows**2).sum(axis=0) / total) / freedom, 2)
    return ratio, ((ratio - 1) / (typical - 1)).clip(0, 1)
