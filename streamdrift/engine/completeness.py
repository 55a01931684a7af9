"""Holds a window's verdict back from alerting until the window looks complete.

Its result is published without that wait. Two rules decide when a verdict *counts* towards alerts:

1. A window that filled as time went by counts at once. Any other result, such as a revision or one
   from a dump or a backlog, counts when its window has stopped growing.
2. Once late rows have reversed a window's status, windows with that status wait for as long as
   those rows took, unless they have grown as much or have their usual rows.

`offer` and `release` apply the first rule. `AlertReconciler.announce` applies the second, by
calling `trusted`. It holds for a finding that late rows took back, as it does for a status.

"Late rows" here are stragglers, which revise a window, and not rows past the horizon.
"""

from collections.abc import Iterator
from itertools import islice
from math import inf

from msgspec.structs import replace
from sortedcontainers import SortedDict, SortedSet

from streamdrift.alerts.verdict import WindowVerdict, max_verdicts
from streamdrift.config import Monitor
from streamdrift.config.base import DAY
from streamdrift.engine.position import Position
from streamdrift.engine.state import CompletenessState, Reversal, WindowState

# The next late rows may take a quarter longer, or be a fifth fewer.
_DELAY_MARGIN, _GROWTH_MARGIN = 1.25, 0.8
# Traffic varies, so a window's size shows only that a large share of its rows is missing.
_CLEAR_GROWTH, _USUAL_WINDOWS = 0.2, 3
# Missing rows do not explain a drift that is this many times as strong as any they have faked.
_STRENGTH_MARGIN = 2.0
# A reversal is remembered for a day, 24 windows or three times its delay, whichever is longest.
_REMEMBERED_WINDOWS, _REMEMBERED_DELAYS = 24, 3
_MAX_REVERSALS = 16


class CompletenessGate:
    def __init__(
        self, monitor: Monitor, state: CompletenessState, windows: "SortedDict[int, WindowState]"
    ) -> None:
        self._window = monitor.window
        self._max_waiting = max_verdicts(monitor)
        self._state = state
        self._windows = windows
        self._order = SortedSet(state.waiting)

    def offer(
        self, verdict: WindowVerdict, position: Position, *, at_once: bool
    ) -> Iterator[WindowVerdict]:
        """Yield a new verdict if it counts at once, or else hold it for `release`.

        `at_once` is for a new baseline, whose verdict must replace one that counts already.
        """
        held = self._windows[verdict.index]
        replaces = at_once and verdict.index not in self._order
        if self._window.every is None or (held.live and held.results == 1) or replaces:
            yield self._admit(verdict, position)
        else:
            self._state.waiting[verdict.index] = verdict
            self._order.add(verdict.index)

    def release(self, position: Position) -> Iterator[WindowVerdict]:
        """Yield the held verdicts whose windows have stopped growing, oldest first."""
        state = self._state
        state.reversals = [each for each in state.reversals if each.until > position.now]
        for index in list(self._order):
            held = self._windows.get(index)
            settled = held is None or (self.is_quiet(held, position) and not held.outgrown)
            if settled or len(self._order) > self._max_waiting:
                self._order.remove(index)
                yield self._admit(state.waiting.pop(index), position)
            elif held is not None and held.status is None:
                return  # Later windows would be counted out of order.

    def is_quiet(self, held: WindowState, position: Position) -> bool:
        return position.idle or position.heard - held.grew >= self._window.idle

    def trusted(self, position: Position, verdict: WindowVerdict) -> WindowVerdict | None:
        """Return as much of a verdict as late rows, like some that came before, could not undo."""
        held = self._windows.get(verdict.index)
        awaited = [
            each
            for each in self._state.reversals
            if held is not None
            and self._age(verdict, position) < _DELAY_MARGIN * each.delay
            and _growth(verdict, held) < _GROWTH_MARGIN * each.growth
            and not self._has_usual_rows(verdict, each, position)
        ]
        # Against earlier windows that have their late rows, the lack of them looks like a step.
        if {each.kind for each in verdict.findings} == {"step"} and any(
            each.status == "ok" for each in awaited
        ):
            return None
        if not (alike := [each.strength for each in awaited if each.status == verdict.status]):
            return verdict
        doubt = _STRENGTH_MARGIN * max(alike)
        certain = verdict.status == "drift" and _strength(verdict) >= doubt
        return replace(verdict, doubt=doubt) if certain else None

    def _has_usual_rows(
        self, verdict: WindowVerdict, reversal: Reversal, position: Position
    ) -> bool:
        """Compare a window with the latest ones whose late rows have had time to come."""
        if reversal.growth < _CLEAR_GROWTH:
            return False
        last = int(position.time - _DELAY_MARGIN * reversal.delay) // (self._window.every or 1) - 1
        complete = islice(self._windows.irange(None, last, reverse=True), _USUAL_WINDOWS)
        usual = max((self._windows[index].published for index in complete), default=inf)
        enough = (1 + _GROWTH_MARGIN * reversal.growth) / (1 + reversal.growth)
        return verdict.window.rows >= enough * usual

    def _admit(self, verdict: WindowVerdict, position: Position) -> WindowVerdict:
        if (held := self._windows.get(verdict.index)) is not None:
            causes = {" ".join(f.features): f.strength or 0.0 for f in verdict.findings[::-1]}
            gone = [strength for cause, strength in held.causes.items() if cause not in causes]
            if held.status is None:
                held.first_rows = verdict.window.rows
            elif held.status != verdict.status:
                self._remember(verdict, held, held.strength, position)
            elif gone and held.grew_after_counting:
                self._remember(verdict, held, max(gone), position)
            held.status, held.strength, held.causes = verdict.status, _strength(verdict), causes
        return verdict

    def _remember(
        self, verdict: WindowVerdict, held: WindowState, strength: float, position: Position
    ) -> None:
        delay, every = self._age(verdict, position), self._window.every or 0
        if held.status is None or not every or not 0 < delay <= self._window.effective_horizon:
            return
        until = position.now + max(DAY, _REMEMBERED_WINDOWS * every, _REMEMBERED_DELAYS * delay)
        new = Reversal(held.status, strength, delay, _growth(verdict, held), until)
        reversals = self._state.reversals
        # One upload reverses many windows at once, and makes one memory.
        for old in [each for each in reversals if each.status == new.status][-1:]:
            if delay <= old.delay and until <= old.until + self._window.idle:
                reversals.remove(old)
                strength, growth = max(old.strength, new.strength), max(old.growth, new.growth)
                new = Reversal(new.status, strength, old.delay, growth, old.until)
        reversals[:] = [*reversals, new][-_MAX_REVERSALS:]

    def _age(self, verdict: WindowVerdict, position: Position) -> int:
        return position.time - (verdict.index + 1) * (self._window.every or 0)


def _growth(verdict: WindowVerdict, held: WindowState) -> float:
    return verdict.window.rows / max(held.first_rows, 1) - 1


def _strength(verdict: WindowVerdict) -> float:
    return verdict.strength or 0.0
