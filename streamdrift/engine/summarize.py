"""The first stage: one partition's records become partials.

A partition holds a window's rows until its watermark passes the window. It then sends them as a
partial and forgets them. Rows that come later make further partials, which the evaluator adds.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from streamdrift.alerts.verdict import MIN_BAD_RECORDS
from streamdrift.config import Monitor
from streamdrift.config.base import SECOND
from streamdrift.engine.codec import read_summarizer, write_summarizer
from streamdrift.engine.messages import Cutoff, Partial, PartitionProgress
from streamdrift.engine.rejections import assign_rejections
from streamdrift.engine.state import Start, SummarizerState
from streamdrift.engine.unsent import Origins, UnsentRows
from streamdrift.records.batch import Decoded, Ints
from streamdrift.records.events import Accounting, to_datetime
from streamdrift.records.reasons import count_kinds
from streamdrift.records.stored import reading
from streamdrift.reference import Reference
from streamdrift.windows.cutting import number
from streamdrift.windows.watermark import BEFORE_ALL

# What all of one worker's partitions may hold in stragglers: 24 MB of 64-bit values.
_MAX_STRAGGLER_VALUES = 3 << 20
# Besides its features, a row has a time, a window and an offset.
_VALUES_A_ROW = 3

# Rejected records that have waited this long for a used row are reported without one.
_STRANDED_AFTER = 5 * SECOND


class Rejection(NamedTuple):
    """A record for the rejected topic. `record` is its place among those just fed."""

    record: int
    kind: Literal["rejected", "late"]
    reason: str


class Report(NamedTuple):
    partials: list[Partial]
    progress: PartitionProgress


class Summarizer:
    """Call `feed` with each run of records, and `report` soon after and while nothing arrives."""

    def __init__(
        self,
        monitor: Monitor,
        reference: Reference,
        partition: int,
        offset: int = 0,
        cutoff: int = BEFORE_ALL,
        start: Start | None = None,
    ) -> None:
        self._state = SummarizerState(partition, offset, start or Start(), cutoff)
        self._window = monitor.window
        self._values_a_row = len(monitor.input.features) + _VALUES_A_ROW
        self._unsent = UnsentRows(monitor.window, reference, self._state)
        # These follow the wall clock, so they start afresh after a restore.
        self._active: int | None = None
        self._caught_up_at = BEFORE_ALL
        self._stranding = False

    @property
    def offset(self) -> int:
        """The next one to read."""
        return self._state.offset

    @property
    def cutoff(self) -> int:
        return self._state.cutoff

    @property
    def accounting(self) -> Accounting:
        return self._state.accounting

    @property
    def passed(self) -> int:
        """The watermark has passed the windows below this one."""
        return self._windows_before(self._state.watermark.time)

    @property
    def straggler_values(self) -> int:
        stragglers = self._unsent.stragglers
        return stragglers.rows * self._values_a_row if stragglers else 0

    def skip_to(self, offset: int) -> None:
        """Advance to `offset`, past offsets with no record to read. The watermark stays put."""
        self._state.offset = max(self._state.offset, offset)

    def is_behind(self, cutoff: Cutoff) -> bool:
        """Would `adopt` change anything?"""
        state = self._state
        return cutoff.time > state.cutoff and self.offset >= cutoff.offsets.get(state.partition, 0)

    def adopt(self, cutoff: Cutoff) -> None:
        """Take a new cutoff. Store a snapshot before reading on, so that a crash repeats it."""
        if self.is_behind(cutoff):
            self._state.cutoff = cutoff.time

    def feed(
        self, decoded: Decoded, offsets: Sequence[int], written: Sequence[int], now: int
    ) -> list[Rejection]:
        """Take the partition's next records, with their offsets and their own timestamps."""
        state, counts = self._state, self._state.accounting
        # After a handover, this many of the records have been accounted for already.
        seen = bisect_left(offsets, state.start.reached) if self.offset < state.start.reached else 0
        batch, windows = number(decoded.batch, self._window, state.start.rows + counts.used)
        origin = decoded.origin
        rejections = [Rejection(at, "rejected", reason) for at, reason in decoded.rejected]
        counts.skipped += len(decoded.skipped)
        counts.rejected += len(rejections)

        if batch.place is None and batch.time is not None:
            if late := self._find_late(batch.time, origin, now):
                fresh = [each for each in late if each.record >= seen]
                counts.late += len(fresh)
                counts.skipped += len(late) - len(fresh)
                rejections += fresh
                kept = (batch.time >= state.cutoff).nonzero()[0]
                batch, windows, origin = batch[kept], windows[kept], origin[kept]
            assert batch.time is not None
            state.future += state.watermark.observe(batch.time, now)

        repeated = (
            int(np.sum(windows[origin < seen] < self._unsent.first_new_window)) if seen else 0
        )
        counts.skipped += repeated
        counts.used += len(batch) - repeated
        assigned = assign_rejections(state.unassigned, decoded.rejected, origin, windows)
        for window, reasons in assigned.items():
            count_kinds(state.rejected.setdefault(window, {}), reasons)
        if len(batch):
            self._active, self._stranding = now, False
            origins = Origins(origin, offsets, written, self._caught_up_at, now)
            self._unsent.add(batch, windows, origins)
        if decoded.records:
            state.offset = offsets[decoded.records - 1] + 1
        first_reasons = {each.record: each for each in reversed(rejections) if each.record >= seen}
        return sorted(first_reasons.values())

    def report(
        self, now: int, *, caught_up: bool, keeps_up: bool = False, crowded: bool = False
    ) -> Report:
        """Return the partials that are due, and the progress that follows them.

        `caught_up` says that all that the partition held at the wall-clock time `now` has been fed,
        and `keeps_up` that nearly all has. `crowded` is the answer of `are_crowded`.
        """
        if self._active is None:
            self._active = now
        if caught_up:
            self._caught_up_at = now
        quiet = now - self._active
        idle = caught_up and quiet >= self._window.idle
        if quiet >= min(_STRANDED_AFTER, self._window.idle):
            self._strand_rejections()

        partials = self._unsent.take_due(self.passed, now, idle=idle, crowded=crowded)
        return Report(partials, self._progress(now, self._active, idle, caught_up or keeps_up))

    def snapshot(self) -> bytes:
        """Return the whole state. Store it only once all output so far has been delivered."""
        return write_summarizer(self._state, self._unsent.to_bytes())

    @classmethod
    @reading("A partition's checkpoint")
    def restore(cls, monitor: Monitor, reference: Reference, snapshot: bytes) -> Self:
        state, rows = read_summarizer(snapshot, monitor.window.every)
        task = cls(monitor, reference, state.partition)
        task._state, task._unsent = state, UnsentRows(monitor.window, reference, state)
        task._unsent.load(rows)
        return task

    def _windows_before(self, time: int) -> int:
        """Return the first window that a watermark at `time` has not passed."""
        window, state = self._window, self._state
        if window.every is None:
            return (state.start.rows + state.accounting.used) // (window.rows or 1)
        return time if time == BEFORE_ALL else (time - window.effective_grace) // window.every

    def _find_late(self, times: Ints, origin: Ints, now: int) -> list[Rejection]:
        # Only a wrong clock puts a cutoff in the future, and it must not shut out the present.
        state, every = self._state, self._window.every or 1
        if state.cutoff > now + every:
            state.cutoff = now - now % every
        if times.min(initial=state.cutoff) >= state.cutoff:
            return []
        late = times < state.cutoff
        return [
            Rejection(record, "late", f"late: {to_datetime(time).isoformat()} is past the horizon")
            for record, time in zip(origin[late].tolist(), times[late].tolist(), strict=True)
        ]

    def _strand_rejections(self) -> None:
        """Count rejected records that no used row has followed, and so belong to no window.

        The count travels in the partition's progress, so that the watchdog can alert on it.
        """
        state = self._state
        if not self._stranding and sum(state.unassigned.values()) >= MIN_BAD_RECORDS:
            self._stranding, state.stranded_reasons = True, {}
        if self._stranding:
            state.stranded += sum(state.unassigned.values())
            count_kinds(state.stranded_reasons, state.unassigned)
            state.unassigned.clear()

    def _progress(self, now: int, active: int, idle: bool, keeps_up: bool) -> PartitionProgress:
        state, unsent = self._state, self._unsent.starts
        return PartitionProgress(
            partition=state.partition,
            offset=state.offset,
            rewind=min((offset for _, offset in unsent), default=state.offset),
            unsent=min((window for window, _ in unsent), default=None),
            watermark=state.watermark.time,
            passed=self.passed,
            peak=self._windows_before(state.watermark.peak),
            cutoff=state.cutoff,
            idle=idle,
            active=active,
            clock=now,
            used=state.accounting.used,
            future=state.future,
            late=state.accounting.late,
            stranded=state.stranded,
            reasons=dict(state.stranded_reasons),
            keeps_up=keeps_up,
        )


def are_crowded(tasks: Iterable[Summarizer]) -> bool:
    """Do a worker's partitions hold too many stragglers?

    They then send them all at once, so that a window's partials lie together in the topic.
    """
    return sum(task.straggler_values for task in tasks) >= _MAX_STRAGGLER_VALUES
