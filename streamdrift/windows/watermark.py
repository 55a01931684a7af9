"""How far in event time one partition has come.

The watermark only decides when a window is published. It discards nothing, so a wrong guess costs
a revision, and it may move back when the guess turns out wrong.
"""

import numpy as np

from streamdrift.config.base import DAY
from streamdrift.records.batch import Ints
from streamdrift.records.stored import Stored

BEFORE_ALL = -(2**62)
AFTER_ALL = 2**62

FUTURE = DAY
"""No time zone is this far ahead of the wall clock, so a later time comes from a wrong clock."""

# One or two rows with a stray time should not publish a window early.
_RUN = 3
# Enough rows that a stream in which half of them lag will not show only the lagging ones.
_RECENT = 64


class Watermark(Stored):
    time: int = BEFORE_ALL
    """The latest time that three rows in a row have reached, and three recent rows still do."""
    peak: int = BEFORE_ALL
    """The furthest that three rows in a row have ever reached."""
    recent: list[int] = []

    def observe(self, times: Ints, now: int) -> int:
        """Move the watermark by the next rows' times.

        Times over a day in the future are taken to be `now`. Return how many of those there were.
        """
        future = 0
        if len(times) and times.max() > now + FUTURE:
            ahead = times > now + FUTURE
            future, times = int(ahead.sum()), np.where(ahead, now, times)
        times = np.concatenate([np.array(self.recent, np.int64), times])
        new = times[max(0, len(self.recent) - _RUN + 1) :]
        self.recent = times[-_RECENT:].tolist()
        if len(new) >= _RUN:
            reached = int(np.minimum(np.minimum(new[:-2], new[1:-1]), new[2:]).max())
            self.peak = max(self.peak, reached)
            self.time = min(max(self.time, reached), sorted(self.recent)[-_RUN])
        return future
