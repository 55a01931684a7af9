"""When one partition is done with a window.

The newest timestamp is a poor watermark: one wrong clock would close every window to come. Here
rows vote on the oldest open window. A row past its end plus grace casts a ballot, and a row that
could still belong to it cancels one. The window closes when the ballots reach a quorum: half its
own rows or, over a gap, half of what the partition would usually have put in that time.

Invariants:

- The state is a function of the partition's timestamps in log order, however they are batched.
- Windows close oldest first, and the watermark stops at the end of the window that closed.
- Ballots are spent by the leap that they pay for. So a run of strays long enough to win a vote
  costs about twice its own rows, unless it can pay for a whole gap.
- A late row has no vote.
"""

from bisect import bisect_left, insort
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamdrift.config.base import DAY
from streamdrift.records.batch import Ints
from streamdrift.windows.cutting import runs

BEFORE_ALL = -(2**62)

# What is left of the partition's recent traffic after each window.
FADING = 0.75

# In windows: a step that needs no explaining, and one that may be a wrong clock's.
_ADJACENT = 2
FAR = 24

# Ballots from this far ahead need a larger quorum even against a window that has just begun.
_WILD = 7 * DAY
_WILD_QUORUM = 32

# Ballots from this many windows are the passing of time, and not one burst.
_FEW_WINDOWS = 3


class _Quorum(NamedTuple):
    ballots: int
    price: int
    """How many of them the close spends."""
    lasting: int
    """Ballots from this many windows win in any case."""


@dataclass(frozen=True)
class _Terms:
    fewest: int
    most: int
    lasting: int


MAX_QUORUM = 1_000

_NEAR = _Terms(fewest=8, most=MAX_QUORUM, lasting=64)
_FAR = _Terms(fewest=256, most=20_000, lasting=256)

# Open windows allowed, beyond those that grace keeps open. Strays never close, so they could use up
# the allowance: a window among the earliest few may exceed it, up to as many again.
MAX_OPEN = 512
EARLIEST = 32


class Fate(IntEnum):
    USED = 0
    LATE = 1
    OVERFLOW = 2


@dataclass
class WatermarkState:
    closed: int = BEFORE_ALL
    rows: dict[int, int] = field(default_factory=dict)
    """In each open window."""
    ballots: dict[int, int] = field(default_factory=dict)
    """By the first window that they are not past."""
    traffic: float = 0.0
    """The rows of closed windows, fading with age."""


class Watermark:
    def __init__(self, every: int, grace: int, state: WatermarkState | None = None) -> None:
        self.state = state or WatermarkState()
        self._every = every
        self._grace = grace
        self._open = sorted(self.state.rows)
        self._lead = sum(self.state.ballots.values())

    @property
    def closed(self) -> int:
        """Every window below this one is closed."""
        return self.state.closed

    def observe(self, times: Ints) -> NDArray[np.uint8]:
        """Take the next rows of the log, and return the `Fate` of each."""
        state = self.state
        windows = times // self._every
        passed = (times - self._grace) // self._every
        fates = np.zeros(len(times), np.uint8)
        for start, stop in runs(windows, passed):
            window, past = windows.item(start), passed.item(start)
            while start < stop and window >= state.closed:
                admitted = window in state.rows or self._admit(window)
                count = self._vote(past, stop - start)
                if admitted:
                    state.rows[window] += count
                else:
                    fates[start : start + count] = Fate.OVERFLOW
                if past > self._open[0]:
                    self._close()
                start += count
            if start < stop:
                fates[start:stop] = Fate.LATE
        return fates

    def likely_closed(self, lead: int) -> int:
        """Return what `closed` would be if this many ballots were enough."""
        for past, count in sorted(self.state.ballots.items(), reverse=True):
            if (lead := lead - count) <= 0:
                return past
        return self._open[0] if self._open else self.closed

    def _admit(self, window: int) -> bool:
        rank, by_grace = bisect_left(self._open, window), self._grace // self._every
        allowance = 2 * MAX_OPEN if rank < EARLIEST + by_grace else MAX_OPEN
        if len(self._open) >= allowance + by_grace:
            return False
        if rank == 0:  # The vote is now on another window.
            self._discard(self._lead, furthest=True)
        insort(self._open, window)
        self.state.rows[window] = 0
        return True

    def _vote(self, past: int, count: int) -> int:
        """Let alike rows vote, up to one that may close a window. Return how many did."""
        ballots = self.state.ballots
        if past <= self._open[0]:
            self._discard(count, furthest=True)
            return count
        count = min(count, max(self._quorum().ballots - self._lead, 1)) if past in ballots else 1
        # Each row also speaks against later windows: it brings one further ballot back to itself.
        further = min(count, sum(number for each, number in ballots.items() if each > past))
        self._discard(further, furthest=True)
        ballots[past] = ballots.get(past, 0) + count + further
        self._lead += count + further
        return count

    def _close(self) -> None:
        state = self.state
        while self._lead:
            quorum, price, lasting = self._quorum()
            if self._lead < quorum and len(state.ballots) < lasting:
                return
            window = self._open.pop(0)
            rows = state.rows.pop(window)
            oldest = self._open[0] if self._open else -BEFORE_ALL
            void = sum(count for past, count in state.ballots.items() if past <= oldest)
            if state.closed == BEFORE_ALL:
                state.traffic = rows / (1 - FADING)
            elif void or len(state.ballots) >= _FEW_WINDOWS:  # A burst must not cheapen its way.
                state.traffic = state.traffic * FADING ** (window + 1 - state.closed) + rows
            state.closed = window + 1
            self._discard(max(void, price if self._lead >= quorum else 0), furthest=False)

    def _quorum(self) -> _Quorum:
        """Return what closes the oldest window, given the ballots that it has."""
        state, window = self.state, self._open[0]
        rows = state.rows[window]
        move = 1 if state.closed == BEFORE_ALL else window + 1 - state.closed
        leap = min(state.ballots) - window
        if move == 1 and leap <= _ADJACENT:  # Time goes on as it should.
            half = min(rows // 2, _NEAR.most)
            lasting = _NEAR.lasting if half > _NEAR.fewest else _FEW_WINDOWS
            return _Quorum(max(half, _NEAR.fewest), 0, lasting)
        terms = _FAR if move > FAR else _NEAR
        # The window's own rows speak for the move too.
        usual = int(state.traffic * (1 - FADING**move) / 2) - rows
        price = min(max(rows // 2, usual), terms.most)
        fewest = _WILD_QUORUM if leap > FAR and leap * self._every > _WILD else _NEAR.fewest
        return _Quorum(max(price, terms.fewest - rows, fewest), price, terms.lasting)

    def _discard(self, count: int, *, furthest: bool) -> None:
        ballots = self.state.ballots
        while count and ballots:
            past = max(ballots) if furthest else min(ballots)
            taken = min(count, ballots[past])
            count -= taken
            self._lead -= taken
            ballots[past] -= taken
            if not ballots[past]:
                del ballots[past]
