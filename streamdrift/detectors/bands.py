"""Limits on the model's statistics, from their bands in the reference."""

from functools import lru_cache
from math import hypot, sqrt

from scipy import special

from streamdrift.baseline.model import Band

_NOISE_FREEDOM = 63  # The noise of a statistic is measured on 64 draws.


@lru_cache(maxsize=1_024)
def student(freedom: int, rate: float) -> float:
    """Return the value that Student's t exceeds at this rate."""
    return -float(special.stdtrit(freedom, rate))


def deviations(band: Band, rows: float, resized: bool = False) -> tuple[float, float]:
    """Return a statistic's deviation from sampling, and that between windows.

    An hour may differ from the next far more than a day does. So if the windows were `resized`
    since the fit, shorter ones are taken to vary as if a longer one were their mean.
    """
    shorter = sqrt(max(band.rows / rows, 1)) if resized else 1
    return band.noise / sqrt(rows), band.between * shorter


def limit(
    band: Band, rows: float, rate: float, resized: bool, *, floor: float, step: float, room: float
) -> float:
    """Return how far to one side of its centre a statistic lies at this rate, and at least `floor`.

    Two terms allow for skew. Bernstein's keeps the limit valid for few rows and rare events: `step`
    is the most that one row can move the statistic. The other is that of a gamma distribution, for
    windows that vary much beside the `room` that the statistic has on the other side of its centre.
    """
    sampling, between = deviations(band, rows, resized)
    z = student(_NOISE_FREEDOM, rate)
    usual = hypot(z * sampling, student(band.windows - 1, rate) * between)
    usual += (z * between) ** 2 / (3 * max(room, between, 1e-12))
    return max(usual, 3 * sampling + band.reach, floor) + z * z * step / 6
