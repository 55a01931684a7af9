"""What a window's assessment takes from the windows before it.

Each rule looks back a bounded way from the window, and reads only rows. So a result does not
depend on the order in which windows were filled, nor on how long the monitor has run.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.evaluation.evaluator import HISTORY, Trace, WindowEvaluator
from streamdrift.reference import Reference
from streamdrift.sketches import Summary

MAX_LOOKBACK = HISTORY * MIN_ROWS
"""The most windows with rows that an assessment reads before its own."""

# Windows further apart than this belong to different runs of the stream, or hold stray times.
_MIN_REACH = 24
_GAP_MARGIN = 1.5


class WindowStore(Protocol):
    """The windows that have rows."""

    def before(self, window: int) -> Iterator[int]:
        """Yield the numbers of the earlier windows, the latest first."""

    def total(self, window: int) -> WindowAccumulator:
        """Return all of a window's rows."""


class Subject(NamedTuple):
    """What the assessment of one window is given."""

    summary: Summary
    earlier: list[Trace]
    since: int
    """New rows in a window before this one would change none of it."""


class Lookback:
    def __init__(self, monitor: Monitor, reference: Reference, evaluator: WindowEvaluator) -> None:
        self._reference, self._evaluator = reference, evaluator
        every = monitor.window.every
        usual_gap = int(_GAP_MARGIN * reference.baseline.longest_gap) // every if every else 0
        self._reach = max(_MIN_REACH, usual_gap + 1)
        self._traces: dict[int, Trace | None] = {}

    def forget(self, window: int) -> None:
        """Hear that a window has gained rows."""
        self._traces.pop(window, None)

    def subjects(
        self, windows: Sequence[tuple[int, WindowAccumulator]], store: WindowStore
    ) -> list[Subject]:
        summaries = {index: total.summarize(self._reference) for index, total in windows}
        self._remember(summaries)
        return [Subject(summaries[index], *self._earlier(index, store)) for index, _ in windows]

    def _earlier(self, index: int, store: WindowStore) -> tuple[list[Trace], int]:
        traces: list[Trace] = []
        oldest = index
        for window in islice(store.before(index), MAX_LOOKBACK):
            if oldest - window > self._reach:
                break
            if window not in self._traces and (total := store.total(window)).rows:
                self._remember({window: total.summarize(self._reference)})
            if (trace := self._traces.get(window)) is not None:
                traces.insert(0, trace)
                oldest = window
            if len(traces) == HISTORY:
                return traces, oldest
        return traces, oldest - self._reach

    def _remember(self, summaries: dict[int, Summary]) -> None:
        judged = {index: each for index, each in summaries.items() if each.rows >= MIN_ROWS}
        traces = self._evaluator.trace(list(judged.values())) if judged else []
        for window in list(self._traces)[:-MAX_LOOKBACK]:
            del self._traces[window]
        self._traces |= dict.fromkeys(summaries) | dict(zip(judged, traces, strict=True))
