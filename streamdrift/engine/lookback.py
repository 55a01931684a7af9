"""What a window's assessment takes from the windows before it.

- A *thin* window has too few rows for a verdict. It is judged together with as many of the thin
  windows just before it as make enough. Those windows are its *stretch*. Any other window is a
  stretch by itself.
- A stretch is compared with the traces of the latest stretches before it, none of which overlap.

Each rule looks back a bounded way from the window, and reads only rows. So a result does not
depend on the order in which windows were filled, nor on how long the monitor has run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import median_high
from typing import Any, NamedTuple, Protocol

from streamdrift.baseline.traces import Trace
from streamdrift.baseline.traffic import reach
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.detectors.faults import HISTORY
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.engine.coverage import coverage
from streamdrift.evaluation.duplicates import find_duplicates
from streamdrift.evaluation.evaluator import WindowEvaluator
from streamdrift.reference import Reference
from streamdrift.sketches import Summary

# A stretch has at most a window for each row that it needs.
_MAX_HISTORY_WINDOWS = HISTORY * MIN_ROWS
MAX_LOOKBACK = _MAX_HISTORY_WINDOWS + 2 * MIN_ROWS
"""The most windows with rows that an assessment reads before its own."""

# An outage can cut two neighbouring windows short. More in a row are the stream's new habit.
_MAX_CUT_SHORT = 2
# Traces are kept for so many stacks of windows. A stack is smaller the wider the data is.
_CACHED_STACKS = 8


class WindowStore(Protocol):
    """The windows that have rows."""

    def before(self, window: int) -> Iterator[int]:
        """Yield the numbers of the earlier windows, the latest first."""

    def total(self, window: int) -> WindowAccumulator:
        """Return all of a window's rows."""


class Subject(NamedTuple):
    """What the assessment of one window is given."""

    windows: list[int]
    """Its stretch, in order. A thin window that has none stands alone."""
    middle: int
    """The one of those that holds the middle row, and chooses the seasonal baseline."""
    span: tuple[int, int] | None
    """The earliest and the latest time of their rows."""
    summary: Summary
    duplicate_rate: float | None
    coverage: float
    trace: Trace | None
    """None if the rows are too few for a verdict."""
    earlier: list[Trace]
    since: int
    """New rows in a window before this one would change none of the above."""


class _Window(NamedTuple):
    rows: int
    effective_rows: float
    coverage: float
    thin: WindowAccumulator | None
    """Its rows, if they are too few for a verdict."""


class _Pooled(NamedTuple):
    """The rows of a window or of a stretch."""

    span: tuple[int, int] | None
    summary: Summary
    duplicate_rate: float | None


_Stretch = tuple[tuple[int, int], ...]
"""Each of its windows with its rows, in order. Rows only grow, so this names its content."""


class Lookback:
    """All that it holds is a cache of what the store could tell again."""

    def __init__(
        self, monitor: Monitor, reference: Reference, evaluator: WindowEvaluator, oldest: int
    ) -> None:
        """No window before `oldest` is part of a history."""
        self._oldest = oldest
        self._monitor, self._reference, self._evaluator = monitor, reference, evaluator
        self._reach = reach(monitor.window, reference.baseline.traffic)
        self._windows: dict[int, _Window] = {}
        self._traces: dict[_Stretch, Trace | None] = {}

    def forget(self, window: int) -> None:
        """Hear that a window has gained rows."""
        self._windows.pop(window, None)

    def subjects(
        self, windows: Sequence[tuple[int, WindowAccumulator]], store: WindowStore
    ) -> list[Subject]:
        _trim(self._windows, 2 * MAX_LOOKBACK)
        _trim(self._traces, 2 * HISTORY + _CACHED_STACKS * self._evaluator.stack_size)
        own = {index: self._note(index, total) for index, total in windows}
        stretches = {index: self._stretch(index, store) for index in own}
        pooled = {
            stretch: self._pool(stretch, store) if len(stretch) > 1 else own[index]
            for index, stretch in stretches.items()
        }
        self._trace(pooled)
        return [self._subject(each, pooled[each], store) for each in stretches.values()]

    def _subject(self, stretch: _Stretch, pooled: _Pooled, store: WindowStore) -> Subject:
        windows = [index for index, _ in stretch]
        covered, earlier = self._coverage(stretch, store), list[Trace]()
        if pooled.summary.effective_rows < MIN_ROWS or covered < 1:
            since = windows[-1] - _MAX_CUT_SHORT * self._reach
        else:
            earlier, since = self._history(windows[0], store)
        middle = windows[0]
        if len(windows) > 1:
            middle = median_high(index for index, rows in stretch for _ in range(rows))
        return Subject(windows, middle, *pooled, covered, self._traces[stretch], earlier, since)

    def _stretch(self, index: int, store: WindowStore) -> _Stretch:
        window = self._window(index, store)
        found, rows = [(index, window.rows)], window.effective_rows
        if window.thin:
            for before in islice(store.before(index), MIN_ROWS - 1):
                if index - before >= self._reach or not (other := self._window(before, store)).thin:
                    break
                found.append((before, other.rows))
                if (rows := rows + other.effective_rows) >= MIN_ROWS:
                    return tuple(reversed(found))
        return (found[0],)

    def _coverage(self, stretch: _Stretch, store: WindowStore) -> float:
        index = stretch[-1][0]
        if len(stretch) > 1 or (covered := self._window(index, store).coverage) == 1:
            return 1.0
        cut_short = [
            index - before <= _MAX_CUT_SHORT * self._reach
            and self._window(before, store).coverage < 1
            for before in islice(store.before(index), _MAX_CUT_SHORT)
        ]
        return 1.0 if sum(cut_short) == _MAX_CUT_SHORT else covered

    def _history(self, first: int, store: WindowStore) -> tuple[list[Trace], int]:
        """Return the traces before a window, and the earliest window that has a say in them."""
        traces: list[Trace] = []
        cut_short = False  # Whether such a window is whole depends on those before it.
        for index in islice(store.before(first), _MAX_HISTORY_WINDOWS):
            if first - index > self._reach or index < self._oldest:
                break
            if index >= first:
                continue
            stretch = self._stretch(index, store)
            if len(stretch) == 1 and self._window(index, store).effective_rows < MIN_ROWS:
                continue
            cut_short = cut_short or self._window(index, store).coverage < 1
            if self._coverage(stretch, store) < 1:
                continue
            if stretch not in self._traces:
                self._trace({stretch: self._pool(stretch, store)})
            if (trace := self._traces[stretch]) is not None:
                traces.insert(0, trace)
                first = stretch[0][0]
            if len(traces) == HISTORY:
                return traces, first - cut_short * _MAX_CUT_SHORT * self._reach
        return traces, first - (1 + _MAX_CUT_SHORT) * self._reach

    def _window(self, index: int, store: WindowStore) -> _Window:
        if index not in self._windows:
            if not (total := store.total(index)).rows:
                return _Window(0, 0, 1.0, None)  # Retention has deleted its partials.
            pooled = self._note(index, total)
            self._trace({((index, total.rows),): pooled})
        return self._windows[index]

    def _note(self, index: int, total: WindowAccumulator) -> _Pooled:
        pooled = self._summarize([total])
        rows = pooled.summary.effective_rows
        covered = coverage(self._monitor.window, self._reference.baseline, total, rows)
        self._windows[index] = _Window(
            total.rows, rows, covered, total if rows < MIN_ROWS else None
        )
        return pooled

    def _pool(self, stretch: _Stretch, store: WindowStore) -> _Pooled:
        return self._summarize(
            [self._window(index, store).thin or store.total(index) for index, _ in stretch]
        )

    def _summarize(self, totals: list[WindowAccumulator]) -> _Pooled:
        # This is a copy, so a thin window keeps its rows, which are smaller than their summary.
        total = WindowAccumulator.total(totals)
        summary, traffic = total.summarize(self._reference), self._reference.baseline.traffic
        rate, design_effect = find_duplicates(summary.sample, traffic, self._monitor)
        sample = replace(summary.sample, design_effect=design_effect)
        return _Pooled(total.span, replace(summary, sample=sample), rate)

    def _trace(self, stretches: dict[_Stretch, _Pooled]) -> None:
        judged = {
            stretch: each.summary
            for stretch, each in stretches.items()
            if each.summary.effective_rows >= MIN_ROWS
        }
        traces = self._evaluator.trace(list(judged.values())) if judged else []
        self._traces |= dict.fromkeys(stretches) | dict(zip(judged, traces, strict=True))


def _trim(cache: dict[Any, Any], size: int) -> None:
    """Drop the entries that were added first."""
    for key in list(islice(cache, max(len(cache) - size, 0))):
        del cache[key]
