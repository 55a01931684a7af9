"""Forecasts of a statistic from the windows before: the Kalman filter of the local level model.

The model is a level that takes a random walk, and is observed with noise. In the long run its
filter is an exponentially weighted mean with a fixed `gain`. Unlike that mean it also says how much
less certain a forecast is after few windows, thin ones, or a gap. Variances are multiples of the
long-run variance of a forecast's error.
"""

import numpy as np

from streamdrift.records.batch import Flags, Floats

_UNKNOWN = 1e12  # The level's variance before any value.


class LocalLevel:
    """Follows an array of statistics at once."""

    def __init__(self, gain: Floats, shape: tuple[int, ...]) -> None:
        self._walk, self._noise = gain**2, 1 - gain
        self.level, self._variance = np.zeros(shape), np.full(shape, _UNKNOWN)

    def errors(self, values: Floats, thinness: Floats) -> tuple[Floats, Floats]:
        """Return the forecasts' errors, and the factor by which each may exceed a usual one.

        `thinness` is the usual rows over the window's, and at least 1. Without a forecast the
        factor is huge, and without a value the error is NaN.
        """
        return values - self.level, np.sqrt(self._variance + self._noise + (thinness - 1))

    def update(self, errors: Floats, factors: Floats, restart: Flags | bool = False) -> None:
        """Take what `errors` returned. Where `restart` holds, the earlier values are forgotten."""
        gain = self._variance / np.square(factors)
        noise = np.square(factors) - self._variance
        known = errors == errors
        self.level = self.level + np.where(known, np.where(restart, 1, gain) * errors, 0)
        after = np.where(restart, noise, gain * noise)
        self._variance = np.where(known, after, self._variance) + self._walk
