"""How the reference's rows arrive: how fast, over what part of a window, and how often alike."""

from dataclasses import dataclass

import numpy as np

from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Windowing
from streamdrift.config.base import DAY
from streamdrift.records.batch import Floats, Ints

# A day of hourly windows. Any reference may be followed by a night that is quieter than its own.
_MIN_REACH = 24
# Rows may come this much more slowly than they ever did in the reference. A wait of over a week
# there was a hole in the reference, or a stray time.
_MARGIN, _MAX_WAIT = 1.5, 7 * DAY


@dataclass(frozen=True)
class Traffic:
    """Times are in microseconds. *Usual* is the most that 19 in 20 of its windows reach."""

    slowest: int
    """The longest time in which enough rows came for a verdict. 0 without times."""
    every: int
    """The length of the windows that the rest describes. 0 if they were not time windows."""
    lead: int
    """The usual time from a window's start to its first row."""
    tail: int
    """The usual time from a window's last row to its end."""
    rows: float
    """A window's usual rows."""
    same_time: float
    """How many other rows of its window usually have a row's time."""
    same_values: float
    """How many have its values."""
    same_event: float
    """How many have both."""

    def patience(self, window: Windowing) -> int:
        """Return how many windows may go by before there are enough rows for a verdict."""
        return (
            int(_MARGIN * min(self.slowest, _MAX_WAIT)) // window.every + 1 if window.every else 0
        )


def reach(window: Windowing, traffic: Traffic | None) -> int:
    """Return the most windows that a stretch spans, or that lie between two that are compared.

    Windows further apart belong to different runs of the stream, or hold stray times.
    """
    if traffic is None:
        return 1  # An earlier release fitted the reference, and calibrated it on single windows.
    return max(_MIN_REACH, traffic.patience(window)) if window.every else MIN_ROWS


def twins(weights: Ints | Floats) -> float:
    """Return how many other rows a row's group has on average, given the size of each group."""
    return float(np.square(weights, dtype=np.float64).sum() / weights.sum() - 1)
