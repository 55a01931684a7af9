"""The second stage: every partition's partials become results and alerts.

Invariants:

- Output is a function of the messages in order. Wall-clock time arrives inside them, so reading
  them again after a crash repeats the output exactly.
- The state holds where each partial is stored, never the partial.
- A window is sealed only once every partition has adopted a cutoff beyond it. So each row that a
  partition has used reaches a result.
- A result also rests on earlier windows. When one of those gains rows, the result is *stale* until
  its window has been assessed again. It is published again only if that changes what it says.
"""

import dataclasses
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from msgspec.structs import replace
from sortedcontainers import SortedDict, SortedSet

from streamdrift.alerts.reconciler import AlertReconciler
from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.alerts.watchdog import Counts, Observation, Watchdog
from streamdrift.config import Monitor
from streamdrift.config.base import SECOND
from streamdrift.engine import horizon
from streamdrift.engine.accepting import Standing
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.engine.codec import read_evaluator, write_evaluator
from streamdrift.engine.completeness import CompletenessGate
from streamdrift.engine.controls import AdoptedControls, ControlState, Lookup
from streamdrift.engine.fingerprint import config_fingerprint
from streamdrift.engine.lookback import MAX_LOOKBACK
from streamdrift.engine.messages import Cutoff, Message, Partial, PartitionProgress, Progress
from streamdrift.engine.partials import IndexedWindows, PartialIndex, PartialStore
from streamdrift.engine.position import Position
from streamdrift.engine.results import ResultBuilder
from streamdrift.engine.state import EvaluatorState, WindowState
from streamdrift.records.controls import Mute
from streamdrift.records.events import Alert, Result, to_json
from streamdrift.reference import Reference
from streamdrift.windows.watermark import AFTER_ALL, BEFORE_ALL, FUTURE

# A burst reaches idle partitions a little apart, so its windows wait this long for the others.
_BURST = SECOND

# A window's first revision waits a tenth of a window, up to 30 s, and each later one five times as
# long, up to an hour. Delays that are log-normal around 30 s then cost about five results.
_FIRST_WAIT_SHARE, _MAX_FIRST_WAIT = 10, 30 * SECOND
_WAIT_FACTOR, _MAX_WAIT = 5, 3_600 * SECOND


class StreamEvaluator:
    def __init__(
        self,
        monitor: Monitor,
        reference: Reference,
        partials: PartialStore,
        snapshot: bytes | None = None,
        reuse_count: int = 0,
        controls: Lookup = lambda id: None,
    ) -> None:
        if snapshot is None:
            state, self._index = EvaluatorState(monitor.window.every), PartialIndex()
        else:
            state, self._index = read_evaluator(snapshot)
        self._state = state
        self._settings = monitor.window
        self._store = IndexedWindows(self._index, partials, reference)
        self._windows: SortedDict[int, WindowState] = SortedDict(state.windows)
        self._changed = SortedSet(w for w, held in state.windows.items() if held.changed)
        self._stale = SortedSet(w for w, held in state.windows.items() if held.stale)
        self._provisional = SortedSet(
            w for w, held in state.windows.items() if held.results and not held.final
        )
        self._results = ResultBuilder(monitor, reference, reuse_count, state.controls.rolls)
        self._baselines = self._results.baselines
        self._gate = CompletenessGate(monitor, state.completeness, self._windows)
        self._reconciler = AlertReconciler(
            monitor, reference, self._results.fingerprint, state.reconciler
        )
        self._watchdog = Watchdog(monitor, reference, self._results.fingerprint, state.watchdog)
        self._silencer = state.controls.silencer
        self._silencer.start(state.incidents)
        self._controls = AdoptedControls(
            state.controls, controls, config_fingerprint(monitor, reference)
        )
        for control in self._controls.controls:
            self._baselines.adopt(control)
            self._reconciler.adopt(control)

    @property
    def cutoff(self) -> Cutoff:
        """The caller passes this on to every partition's `Summarizer.adopt`."""
        return self._state.cutoff

    @property
    def expired(self) -> int:
        return self._state.expired

    @property
    def firing(self) -> list[Alert]:
        return self._state.firing

    @property
    def controls(self) -> ControlState:
        return self._state.controls

    @property
    def blind(self) -> dict[str, str]:
        """What the monitor cannot see now: a sentence for each cause."""
        latest = self._reconciler.latest
        return (latest.blind if latest else {}) | self._watchdog.blind

    def receive(self, message: Message, address: int) -> Iterator[Result | Alert]:
        """Take the next message, and yield the results and alerts that it makes due.

        A `Partial` is only indexed, so all output follows a `Progress`. `address` is where the
        message is stored: on Kafka, its offset in the partials topic. The caller must exhaust the
        iterator, because the state changes as it runs.
        """
        if isinstance(message, Partial):
            self._add(message, address)
            return
        self._note(message)
        rebased = self.adopt(message.controls)
        latest = self._reconciler.latest
        muted = self._controls.muted(message.clock, latest.index if latest else BEFORE_ALL)
        yield from self._silencer.release(self._state.incidents, muted)
        for event in self._advance(message, rebased):
            yield from (
                self._silencer.filter([event], muted) if isinstance(event, Alert) else [event]
            )
        yield from self._silencer.release(self._state.incidents, muted)

    def standing(self) -> Standing:
        """Return what an accept is made from."""
        # A window far ahead of the stream holds stray times.
        front = max((each.passed for each in self._state.progress.values()), default=BEFORE_ALL)
        judged = (index for index, held in reversed(self._windows.items()) if held.published)
        first = max(self._state.sealed, next((at + 1 for at in judged if at <= front), BEFORE_ALL))
        assessor = self._baselines.assessor(first, self._store)
        return Standing(first, assessor, self._store, self._reconciler.beginnings)

    def _advance(self, message: Progress, rebased: list[int]) -> Iterator[Result | Alert]:
        partitions = list(self._state.progress.values())
        if len(partitions) < max(self._state.partitions, 1):
            yield from self._watchdog.check_reading(message.clock, None, message.trouble)
            return
        position = Position.of(partitions, message.clock)
        yield from self._judge(rebased, position.final, position, at_once=True)
        yield from self._judge_due(position)
        yield from self._seal(position)
        for verdict in self._gate.release(position):
            self._record(verdict, position)
        yield from self._reconciler.announce(position.front, partial(self._gate.trusted, position))
        yield from self._watchdog.check_reading(message.clock, position.heard, message.trouble)
        yield from self._watchdog.check(self._observe(partitions, position))

    def snapshot(self) -> bytes:
        """Return the whole state. Store it only once all output so far has been delivered."""
        self._reconciler.save()
        self._state.windows = dict(self._windows)
        return write_evaluator(self._state, self._index)

    def _add(self, part: Partial, address: int) -> None:
        index, every = part.window, self._settings.every
        if index < self._state.sealed:
            return  # A worker is repeating work.
        if (held := self._windows.get(index)) is None:
            held = self._windows[index] = WindowState()
            if every is not None and part.read is not None and part.written is not None:
                held.live = part.read < (index + 1) * every + self._settings.effective_grace
                before = next(self._windows.irange(None, index - 1, reverse=True), None)
                self._watchdog.note_arrival(index, before, part.written)
        self._index.add(index, part.partition, part.first_offset, address)
        held.add(part.rows, part.sent)
        self._baselines.forget(index)
        if part.repeat:
            self._mark_stale_after([index])
        else:
            held.changed = True
            self._changed.add(index)

    def _note(self, progress: Progress) -> None:
        known = self._state.progress
        self._state.partitions = max(self._state.partitions, progress.partitions)
        for each in progress.changed:
            # A lower offset comes from a worker that is repeating work, or was frozen.
            if each.partition not in known or each.offset >= known[each.partition].offset:
                known[each.partition] = each
        for number in known.keys() & progress.idle:
            known[number] = replace(known[number], idle=True, clock=progress.idle_at)

    def adopt(self, ids: list[str]) -> list[int]:
        """Take accepts and mutes by their ids. A worker leaves this to `receive`.

        Return the windows that were judged against another baseline while those were on their way.
        """
        rebased: set[int] = set()
        for control in self._controls.adopt(ids):
            self._baselines.adopt(control)
            self._reconciler.adopt(control)
            if not isinstance(control, Mute) and control.first is not None:
                self._baselines.forget(control.first)
                rebased.update(self._mark_stale_from(control.first))
        return sorted(rebased)

    def _judge_due(self, position: Position) -> Iterator[Result]:
        """Yield the results that are due. The caller of `receive` writes them out."""
        # Windows between these two wait for a partition with a backlog, and can be very many.
        waiting = position.passed, max(position.passed, position.front)
        changed = [*self._changed.irange(None, waiting[0] - 1), *self._changed.irange(waiting[1])]
        due = {index for index in changed if self._is_due(index, position)}
        due.update(self._provisional.irange(None, position.final - 1))
        yield from self._judge(sorted(due), position.final, position)
        stale = [index for index in self._stale if self._is_due(index, position)]
        yield from self._judge(stale, position.final, position)

    def _is_due(self, index: int, position: Position) -> bool:
        """Should a changed or stale window get its first result, or a revision, now?"""
        held, every = self._windows[index], self._settings.every
        if every is None:
            return index < position.passed
        if held.results:
            first_wait = min(every // _FIRST_WAIT_SHARE, _MAX_FIRST_WAIT)
            revisions = held.results + held.reassessments - 1
            wait = min(first_wait * _WAIT_FACTOR**revisions, _MAX_WAIT)
            done = held.outgrown and position.heard - held.added >= self._settings.idle
            # A bulk load of history grows every window at once. Its revisions wait until the window
            # is quiet, since each one reads all the window's partials back.
            dumping = not held.live and not self._gate.is_quiet(held, position)
            waited = position.now - held.published_at >= wait and not dumping
            return done or waited or position.idle
        over = (index + 1) * every + self._settings.effective_grace
        if index >= position.passed:
            # A window far ahead of every partition holds stray times. None will pass it soon.
            stray = (index - 1) * every > max(position.time, position.front * every) + FUTURE
            return stray and position.front > BEFORE_ALL and self._gate.is_quiet(held, position)
        if index >= position.front and (index - 1) * every <= position.heard < over:
            return False  # Every partition is idle, but the window's time is not up.
        burst = min(_BURST, self._settings.idle)
        return index < position.final or held.live or position.heard - held.grew >= burst

    def _judge(
        self, indexes: list[int], final_below: int, position: Position, *, at_once: bool = False
    ) -> Iterator[Result]:
        """Test the windows for drift, yield their results, and offer their verdicts to the gate."""
        self._mark_stale_after(index for index in indexes if index in self._changed)
        totals = (self._total(index, index < final_below, position.now) for index in indexes)
        for result, verdict, since in self._results.build(filter(None, totals), self._store):
            held, digest = self._windows[verdict.index], zlib.crc32(to_json(result))
            held.since = since
            if digest != held.digest:
                held.results, held.digest = held.results + 1, digest
                held.revision = max(result.revision, held.revision + 1)
                for complete in self._gate.offer(verdict, position, at_once=at_once):
                    self._record(complete, position)
                yield dataclasses.replace(result, revision=held.revision)

    def _mark_stale_after(self, grown: Iterable[int]) -> None:
        """Mark the results that rest on windows which have gained rows."""
        grown, period = list(grown), self._baselines.period
        if grown and period:
            self._mark_stale_from((min(grown) // period + 1) * period)
        for index in grown:
            for later in islice(self._windows.irange(index + 1), MAX_LOOKBACK):
                if (held := self._windows[later]).since <= index:
                    held.stale = True
                    self._stale.add(later)

    def _mark_stale_from(self, first: int) -> list[int]:
        """Mark the results whose baseline has changed, and return their windows."""
        stale = [index for index in self._windows.irange(first) if self._windows[index].published]
        for index in stale:
            self._windows[index].stale = True
        self._stale.update(stale)
        return stale

    def _total(
        self, index: int, final: bool, now: int
    ) -> tuple[int, WindowAccumulator, bool] | None:
        """Sum a window's partials, and mark the window as published.

        Return None if no result is needed: the window has no new rows, and is not newly final or
        stale.
        """
        held = self._windows[index]
        final = final or held.final
        total = self._store.total(index)
        # Retention can delete partials. A result must not cover fewer rows than the one before it.
        lost = total.rows < held.published or not total.rows
        news = not lost and (total.rows > held.published or final > held.final)
        if lost:
            self._state.expired += held.rows - held.published
        if held.stale and not lost and not news:
            held.reassessments, news = held.reassessments + 1, True
        if news:
            held.published, held.published_at = total.rows, now
        held.rows, held.final, held.changed, held.stale = held.published, final, False, False
        held.grew_to = min(held.grew_to, held.rows)
        self._changed.discard(index)
        self._stale.discard(index)
        if held.published and not final:
            self._provisional.add(index)
        else:
            self._provisional.discard(index)
        return (index, total, final) if news else None

    def _record(self, verdict: WindowVerdict, position: Position) -> None:
        """Pass a verdict on to alerting, unless its window lies over a day in the future."""
        if verdict.index * (self._settings.every or 0) > position.now + FUTURE:
            return
        held = self._windows.get(verdict.index, WindowState())
        if held.grew_after_counting:
            self._reconciler.expect_revisions(position.front - verdict.index)
        self._reconciler.record(verdict, live=held.live and held.results == 1)

    def _seal(self, position: Position) -> Iterator[Result]:
        """Move the cutoff on, and drop the windows that no partition can add to."""
        state, every = self._state, self._settings.every
        if every is None:
            state.sealed, strays = max(state.sealed, position.final), []
        else:
            first = horizon.first_revisable(self._windows, self._settings, position)
            if first > BEFORE_ALL and first * every > state.cutoff.time:
                offsets = {number: each.offset for number, each in state.progress.items()}
                state.cutoff = Cutoff(first * every, offsets)
            adopted = min(state.cutoff.time, *(each.cutoff for each in state.progress.values()))
            state.sealed = max(state.sealed, adopted // every)
            strays = horizon.excess_strays(self._windows, position)
        done = sorted({*self._windows.irange(None, state.sealed - 1), *strays})
        unfinished = [each for each in done if each in self._changed or each in self._provisional]
        yield from self._judge(unfinished, AFTER_ALL, position)
        yield from self._judge([each for each in done if each in self._stale], AFTER_ALL, position)
        for index in done:
            del self._windows[index]
        for index in strays:
            self._index.remove(index)
            self._baselines.forget(index)
        self._baselines.seal(state.sealed, self._store)
        # Later windows still look back at the latest sealed ones.
        self._index.trim(state.sealed, keep=MAX_LOOKBACK + self._baselines.period)

    def _observe(self, partitions: list[PartitionProgress], position: Position) -> Observation:
        every = self._settings.every
        return Observation(
            now=position.now,
            silent_until=position.heard if position.idle else None,
            active=max(each.active for each in partitions),
            newest=(self._windows.keys()[-1] + 1) * every if every and self._windows else None,
            offsets=sum(each.offset for each in partitions),
            counts=Counts(
                used=sum(each.used for each in partitions),
                rejected=sum(each.stranded for each in partitions),
                late=sum(each.late for each in partitions) + self._state.expired,
                future=sum(each.future for each in partitions),
            ),
            reasons=[each.reasons for each in partitions],
            counted=self._reconciler.counted,
            front=position.front,
        )
