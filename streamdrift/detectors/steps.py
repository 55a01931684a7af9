"""Finding the step that a statistic has lately taken, by following it through its recent windows.

Arrays have a row for each window, the oldest first, and a column for each statistic.

A jump that goes at least half of the way home is a recovery, and no new step. Home is where the
last step began. A *steady* statistic is one that does not wander. Its home is at first the
reference's centre, so that it may recover however long ago it left. Nor does it step if it was half
of the way there already: its tests against the reference see that.

The end of a storm that built up slowly is a recovery too: a jump half of the way to the reference's
centre, to a value that the recent windows have had.
"""

from typing import NamedTuple

import numpy as np

from streamdrift.baseline.local_level import LocalLevel
from streamdrift.records.batch import Flags, Floats, Ints

HELD = 6
"""A step that lasts is reported in this many windows. After that it is the stream's new level."""

STEADY_GAIN = 0.2  # The forecasts of a steady statistic follow new values no faster than this.
# A season may be rougher than any in the reference. So a step must also be this many times the
# median move between the recent windows, which is five deviations of a normal move.
_RECENT_MOVES = 7.4
_MIN_RECENT = 5  # Values behind a median, which then ignores the two ends of one fault.


class Stepped(NamedTuple):
    strengths: Floats
    """How far the last value lies from where the step began, as a multiple of the limit that it
    passed. It is 0 without a step."""
    origins: Floats
    ages: Ints

    @classmethod
    def none(cls, values: Floats) -> "Stepped":
        return cls(np.zeros(values.shape), values.copy(), np.zeros(values.shape, np.int64))


def follow(
    series: Floats, thinness: Floats, limits: Floats, gain: Floats, centre: Floats
) -> Stepped:
    """`limits` are those of a usual window after steady ones, and `gain` is that of the
    forecasts."""
    shape, steady = limits.shape, gain <= STEADY_GAIN
    usual = np.maximum(limits, _RECENT_MOVES * median(np.abs(np.diff(series[:-1], axis=0)), 0))
    levels, errors = LocalLevel(gain, shape), np.zeros(shape)
    home, began, passed = np.where(steady, centre, np.nan), np.full(shape, -HELD), np.ones(shape)
    for at, values in enumerate(series):
        forecast, last = levels.level, errors * (at > 1)
        errors, factors = levels.errors(values, thinness[at])
        limits = usual * factors
        if (jumped := np.abs(errors) > limits).any():
            low, high = (each.reduce(series[: max(at, 1)]) for each in (np.fmin, np.fmax))
            familiar = (low <= values) & (values <= high) & _halfway(forecast, values, centre)
            recovered = _halfway(forecast, values, home) | familiar
            crept = steady & (2 * np.abs(errors - last) < np.abs(errors)) & (np.abs(last) <= limits)
            stepped = jumped & ~recovered & ~crept
            home = np.where(stepped, forecast, home)
            began = np.where(jumped, np.where(stepped, at, -HELD), began)
            passed = np.where(stepped, np.copysign(limits, errors), passed)
        levels.update(errors, factors, jumped)
    held = (ages := len(series) - 1 - began) < HELD
    return Stepped(np.fmax(held * (series[-1] - home) / passed, 0), home, held * ages)


def _halfway(start: Floats, now: Floats, goal: Floats) -> Flags:
    return 2 * np.abs(now - goal) < np.abs(start - goal)


def median(values: Floats, default: float) -> Floats | float:
    """Return the lower median along the first axis, or the default where too few are known."""
    if len(values) < _MIN_RECENT:
        return default
    known = np.isfinite(values).sum(axis=0, keepdims=True)
    middle = np.take_along_axis(np.sort(values, axis=0), (known - 1) // 2, axis=0)
    found: Floats = np.where(known >= _MIN_RECENT, middle, default)[0]
    return found
