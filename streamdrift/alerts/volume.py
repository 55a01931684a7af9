"""A collapse in the number of rows, which says nothing about whether their values have drifted.

A window's *level* is its rows over the reference's usual rows at that time of the day or week. It
is compared with the median level of the windows just before, so the reference may be a sample of
the stream, and traffic may grow or shrink over time.
"""

from statistics import median

import numpy as np

from streamdrift.alerts.lifecycle import Signal
from streamdrift.baseline.baseline import History
from streamdrift.config.base import DAY, HOUR
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.events import Window, to_microseconds
from streamdrift.records.stored import Stored

# A collapse leaves under a third of the usual rows, and under half of the reference's deepest dips.
_SHARE, _DIP_MARGIN, _DIP_QUANTILE = 1 / 3, 0.5, 0.01
# Poisson noise alone takes 30 rows below a third about once in 100,000 windows.
_MIN_USUAL_ROWS = 30
_RECENT, _MIN_RECENT = 7, 3
# A collapse that lasts for this many windows, and for a day, is the new normal.
_LASTING_WINDOWS = 24
# No outage lasts so long. A window beyond such a gap holds stray times, or begins another stream.
_MAX_GAP = 30 * DAY


class VolumeState(Stored):
    levels: list[float] = []
    """Of the latest windows that had not collapsed."""
    collapsed: int = 0
    """The judged windows since a collapse began, if it is not over."""
    adopted: bool = False
    """The last collapse became the new normal."""
    start: int | None = None
    """Of the last window."""


class Volume:
    def __init__(self, history: History, every: int, state: VolumeState) -> None:
        self.state, self._every = state, every
        self._lasting = max(_LASTING_WINDOWS, DAY // every)
        self._slot, self._profile, self._share = HOUR, np.ones(1), _SHARE
        if history.spans is not None and history.indexes is None and len(history.rows) > 2:
            self._learn(history.spans, history.rows)

    def update(self, window: Window, rows: int) -> tuple[Signal, str] | None:
        """Take the next window. Return None if it is too early, or too quiet, to say."""
        if window.start is None:
            return None
        state, start = self.state, to_microseconds(window.start)
        if state.start is not None and start - state.start > _MAX_GAP + self._lasting * self._every:
            state.levels, state.collapsed = [], 0
        state.start, (lowest, usual) = start, self._usual_rows(start)
        level = median(state.levels) if len(state.levels) >= _MIN_RECENT else 0
        judged = level * lowest >= _MIN_USUAL_ROWS
        if state.collapsed and not judged:
            return None
        collapsed = rows < self._share * level * lowest
        # A collapse is over only when the rows are nearer to usual than to it.
        lingers = state.collapsed and rows <= self._share**0.5 * level * usual
        if judged and (collapsed or lingers):
            state.collapsed, state.adopted = state.collapsed + 1, False
            if state.collapsed <= self._lasting:
                fell = f"{rows:,} in a window, where about {level * usual:,.0f} are usual"
                bad = Signal.BAD, f"The number of rows has collapsed: {fell}."
                return bad if collapsed else None
            state.levels, state.adopted = [rows / usual] * _RECENT, True
        if lowest:
            state.levels = [*state.levels, rows / usual][-_RECENT:]
        if not (judged or state.adopted):
            return None
        state.collapsed = 0
        outcome = "stayed low, and now counts as usual" if state.adopted else "is back to normal"
        return Signal.GOOD, f"The number of rows {outcome}."

    def _usual_rows(self, start: int) -> tuple[float, float]:
        """Return the reference's rows at this time: the fewest within an hour, and the usual.

        The hour allows for summer time.
        """
        first, last = start // self._slot, (start + self._every - 1) // self._slot
        slots = range(first, min(last + 1, first + len(self._profile)))
        shifts = (0, -1, 1) if self._slot == HOUR else (0,)
        rows = self._profile[np.add.outer(shifts, slots) % len(self._profile)].mean(axis=1)
        return float(rows.min()), float(rows[0])

    def _learn(self, spans: Ints, counts: Ints) -> None:
        """Learn the rows by time of week or of day, whichever the reference covers."""
        length = int(spans[1, 0] - spans[0, 0])
        # The reference may cover its first and last windows only in part.
        numbers = spans[0, 1:-1] // length
        starts = np.arange(numbers[0], min(numbers[-1] + 1, numbers[0] + 100_000)) * length
        rows: Floats = np.zeros(len(starts))
        kept = numbers - numbers[0] < len(rows)
        rows[numbers[kept] - numbers[0]] = counts[1:-1][kept]
        self._slot = max(length, HOUR)
        covered = [each for each in (7 * DAY, DAY) if len(rows) * length >= each]
        cycle = next((each // self._slot for each in covered if not each % self._slot), 1)
        slots = starts // self._slot % cycle
        self._profile = np.array([np.median(rows[slots == each]) for each in range(cycle)])
        usual = self._profile[slots]
        busy = (usual >= _MIN_USUAL_ROWS) & (rows > 0)
        levels = rows[busy] / usual[busy]
        if len(levels) > _RECENT:
            before = np.lib.stride_tricks.sliding_window_view(levels[:-1], _RECENT)
            dips = levels[_RECENT:] / np.median(before, axis=1)
            self._share = min(_SHARE, _DIP_MARGIN * float(np.quantile(dips, _DIP_QUANTILE)))
