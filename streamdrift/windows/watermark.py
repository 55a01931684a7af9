"""When one partition is done with a window.

The newest timestamp is a poor watermark: one wrong clock would close every window to come. Here
rows vote. A row past a window's end plus grace adds one to that window's *lead*; a row that could
still belong to it takes one away, down to zero. The oldest open window closes when its lead reaches
a quorum of half its own rows.

Invariants:

- The state is a function of the partition's timestamps in log order, however they are batched.
- Windows close oldest first, and the watermark stops at the end of the window that closed. So a run
  of strays long enough to win a vote costs the rest of one window, and not the future.
- A late row has no vote.
"""

from bisect import bisect_left
from dataclasses import dataclass
from enum import IntEnum
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamdrift.records.batch import Ints
from streamdrift.windows.cutting import runs

BEFORE_ALL = -(2**62)

MIN_QUORUM = 8
MAX_QUORUM = 1_000
# A window further than the horizon from the last one closed may be a wrong clock's.
FAR_QUORUM = 256

# Open windows allowed, beyond those that grace keeps open. Strays never close, so they could use up
# the allowance: a window among the earliest few may exceed it, up to as many again.
MAX_OPEN = 512
EARLIEST = 32


class Fate(IntEnum):
    USED = 0
    LATE = 1
    OVERFLOW = 2


@dataclass(slots=True)
class _Open:
    window: int
    rows: int = 0
    lead: int = 0


class Watermark:
    def __init__(self, every: int, grace: int, horizon: int) -> None:
        self._every = every
        self._grace = grace
        self._far = horizon // every
        self._held_by_grace = grace // every
        self._open: list[_Open] = []
        self.closed = BEFORE_ALL
        """Every window below this one is closed."""

    def observe(self, times: Ints) -> NDArray[np.uint8]:
        """Take the next rows of the log, and return the `Fate` of each."""
        windows = times // self._every
        passed = (times - self._grace) // self._every
        fates = np.zeros(len(times), np.uint8)
        for start, stop in runs(windows, passed):
            window, past = windows.item(start), passed.item(start)
            if window < self.closed:
                fates[start:stop] = Fate.LATE
                continue
            while start < stop:
                own = self._admit(window)
                count = self._until_a_close(past, stop - start)
                if own is None:
                    fates[start : start + count] = Fate.OVERFLOW
                else:
                    own.rows += count
                self._vote(window, past, count)
                start += count
        return fates

    def likely_closed(self, lead: int) -> int:
        """Return what `closed` would be if a lead of this size were enough."""
        return next((each.window for each in self._open if each.lead < lead), self.closed)

    def state(self) -> Any:
        return [self.closed, [(each.window, each.rows, each.lead) for each in self._open]]

    def restore(self, state: Any) -> None:
        self.closed = state[0]
        self._open = [_Open(*each) for each in state[1]]

    def _admit(self, window: int) -> _Open | None:
        rank = bisect_left(self._open, window, key=attrgetter("window"))
        if rank == len(self._open) or self._open[rank].window != window:
            allowance = 2 * MAX_OPEN if rank < EARLIEST + self._held_by_grace else MAX_OPEN
            if len(self._open) >= allowance + self._held_by_grace:
                return None
            self._open.insert(rank, _Open(window))
        return self._open[rank]

    def _until_a_close(self, past: int, count: int) -> int:
        """Return how many of `count` alike rows can vote together: a close changes the rules."""
        oldest = self._open[0]
        if past <= oldest.window:
            return count
        return min(count, max(1, self._quorum(oldest) - oldest.lead))

    def _vote(self, window: int, past: int, count: int) -> None:
        for each in self._open:
            if each.window > window:
                break
            each.lead = each.lead + count if each.window < past else max(0, each.lead - count)
        while self._open and self._open[0].lead >= self._quorum(self._open[0]):
            self.closed = self._open.pop(0).window + 1

    def _quorum(self, candidate: _Open) -> int:
        far = self.closed != BEFORE_ALL and candidate.window - self.closed > self._far
        return min(max(candidate.rows // 2, FAR_QUORUM if far else MIN_QUORUM), MAX_QUORUM)
