"""The first stage: one partition's records become partials."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from streamdrift.config import Monitor
from streamdrift.config.base import SECOND
from streamdrift.engine.messages import FORMAT_VERSION, Message, Partial, Progress, check_version
from streamdrift.engine.tally import Tally
from streamdrift.records.batch import Decoded, Flags, Ints
from streamdrift.records.events import Accounting, from_json, to_datetime, to_json
from streamdrift.records.packing import pack, unpack
from streamdrift.reference import Reference
from streamdrift.windows.cutting import check_partitions, group, number
from streamdrift.windows.watermark import BEFORE_ALL, Fate, Watermark, WatermarkState

# A slow partition takes long to reach a quorum. Once a few rows have led for a moment, its window
# is sent for a provisional result.
_LIKELY_LEAD = 3
_LIKELY_AFTER = SECOND

# How often an idle partition says that it still is.
_HEARTBEAT = SECOND

# Fewer rows than this are copied, so that a window that stays open pins no large batch.
_FEW_ROWS = 32


class Rejection(NamedTuple):
    """A record for the rejected topic. `record` is its place among those just fed."""

    record: int
    kind: Literal["rejected", "late"]
    reason: str


@dataclass(slots=True)
class _Window:
    first_offset: int
    rows_sent: int = 0
    tally: Tally = field(default_factory=Tally)


class Summarizer:
    """Call `feed` with each run of records, and `report` soon after and while nothing arrives."""

    def __init__(
        self,
        monitor: Monitor,
        reference: Reference,
        partition: int,
        offset: int = 0,
        since: int | None = None,
        reached: int = 0,
    ) -> None:
        """Start at `offset`. `since` and `reached` come from a `Handover`, if there was one."""
        self.partition = partition
        self.offset = offset
        """The next one to read. The caller moves it over gaps that hold no record."""
        self.accounting = Accounting()
        self._monitor = monitor
        self._reference = reference
        self._since = since
        self._reached = reached
        window = monitor.window
        self._watermark = Watermark(window.every or 1, window.lateness)
        self._windows: dict[int, _Window] = {}
        self._unassigned = Accounting()
        # These follow the wall clock, so they start afresh after a restore.
        self._active: int | None = None
        self._likely = self._leading = BEFORE_ALL
        self._leading_since = 0
        self._reported: Progress | None = None

    @property
    def closed(self) -> int:
        """Every window below this one is closed."""
        size = self._monitor.window.rows
        return self._watermark.closed if size is None else self.accounting.used // size

    def feed(
        self, decoded: Decoded, offsets: Sequence[int], wanted: Flags | None = None
    ) -> list[Rejection]:
        """Take the partition's next records. Only a few of their `offsets` are looked at.

        Under time windows, rows that are not `wanted` vote on the watermark and do nothing else.
        """
        self.accounting.skipped += len(decoded.skipped)
        rejections = [Rejection(at, "rejected", reason) for at, reason in decoded.rejected]
        if self._since is not None:
            decoded, late = self._after_handover(decoded, offsets, self._since)
            rejections += late
        batch, windows = number(decoded.batch, self._monitor.window, self.accounting.used)
        origin = decoded.origin
        if batch.place is None and batch.time is not None:
            fates = self._watermark.observe(batch.time)
            if wanted is not None:
                batch, windows = batch[wanted.nonzero()[0]], windows[wanted]
                origin, fates = origin[wanted], fates[wanted]
            if fates.any() and batch.time is not None:
                rejections += [
                    _refuse(origin.item(row), fates.item(row), batch.time.item(row))
                    for row in fates.nonzero()[0]
                ]
                used = (fates == Fate.USED).nonzero()[0]
                batch, windows, origin = batch[used], windows[used], origin[used]

        for window, rows in group(windows):
            if window not in self._windows:
                self._windows[window] = _Window(offsets[origin[rows].item(0)])
            if isinstance(rows, slice) and rows.stop - rows.start < _FEW_ROWS:
                rows = np.arange(rows.start, rows.stop)
            self._windows[window].tally.add(batch[rows], self._reference)
        self._account(rejections, windows, origin)
        if decoded.records:
            self.offset = offsets[decoded.records - 1] + 1
        return sorted({each.record: each for each in reversed(rejections)}.values())

    def report(self, now: int, *, partitions: int, caught_up: bool) -> list[Message]:
        """Return what the evaluator has yet to hear, to be delivered in order.

        `partitions` must have been read after the records fed so far. `caught_up` says that all
        that the partition held at the wall-clock time `now` has been fed.
        """
        check_partitions(self._monitor.window, self._monitor.input.topic, partitions)
        if self._active is None:
            self._active = now
        idle = caught_up and now - self._active >= self._monitor.window.idle
        closed, passed = self.closed, self._passed(now)

        messages: list[Message] = []
        for window, held in sorted(self._windows.items()):
            if (idle or window < passed) and held.rows_sent < held.tally.rows:
                held.rows_sent = held.tally.rows
                tally = held.tally.compact(self._reference)
                messages.append(
                    Partial(self.partition, window, held.first_offset, self.offset, tally)
                )
            if window < closed:
                del self._windows[window]

        progress = Progress(
            partition=self.partition,
            partitions=partitions,
            offset=self.offset,
            rewind=min((held.first_offset for held in self._windows.values()), default=self.offset),
            closed=closed,
            passed=passed,
            idle=idle,
            unusable=self._unassigned.read,
            active=self._active,
            clock=now,
        )
        if messages or _is_news(progress, self._reported):
            self._reported = progress
            messages.append(progress)
        return messages

    def snapshot(self) -> bytes:
        """Return the whole state. Store it only once all output so far has been delivered."""
        header = {
            "version": FORMAT_VERSION,
            "start": (self.partition, self.offset, self._since, self._reached),
            "accounting": self.accounting,
            "unassigned": self._unassigned,
            "watermark": self._watermark.state,
            "windows": [(w, held.first_offset) for w, held in self._windows.items()],
        }
        tallies = {
            str(window): np.frombuffer(held.tally.compact(self._reference).to_bytes(), np.uint8)
            for window, held in self._windows.items()
        }
        return pack(header, tallies)

    @classmethod
    def restore(cls, monitor: Monitor, reference: Reference, snapshot: bytes) -> Self:
        header, tallies = unpack(snapshot)
        check_version(header["version"], "A checkpoint")
        task = cls(monitor, reference, *header["start"])
        task.accounting = Accounting(**header["accounting"])
        task._unassigned = Accounting(**header["unassigned"])
        votes = from_json(WatermarkState, to_json(header["watermark"]))
        task._watermark = Watermark(monitor.window.every or 1, monitor.window.lateness, votes)
        task._windows = {
            window: _Window(first_offset, tally=Tally.from_bytes(tallies[str(window)].tobytes()))
            for window, first_offset in header["windows"]
        }
        return task

    def _after_handover(
        self, decoded: Decoded, offsets: Sequence[int], since: int
    ) -> tuple[Decoded, list[Rejection]]:
        """Drop rows of windows that the last generation finished: skipped if it saw them."""
        times, origin = decoded.batch.time, decoded.origin
        if times is None or times.min(initial=since) >= since:
            return decoded, []
        old = times < since
        unseen = old & (origin >= bisect_left(offsets, self._reached, hi=decoded.records))
        self.accounting.skipped += int(old.sum() - unseen.sum())
        late = [_refuse(origin.item(i), Fate.LATE, times.item(i)) for i in unseen.nonzero()[0]]
        new = (~old).nonzero()[0]
        return replace(decoded, batch=decoded.batch[new], origin=origin[new]), late

    def _account(self, rejections: list[Rejection], windows: Ints, origin: Ints) -> None:
        """Count each refusal, also towards the window of the next used row."""
        if len(windows):
            self.accounting.used += len(windows)
            self._active = None
            tally = self._windows[windows.item(0)].tally
            tally.late += self._unassigned.late
            tally.rejected += self._unassigned.rejected
            self._unassigned = Accounting()
        if not rejections:
            return
        following = origin.searchsorted([each.record for each in rejections]).tolist()
        for rejection, row in zip(rejections, following, strict=True):
            home = self._windows[windows.item(row)].tally if row < len(windows) else None
            for counts in (self.accounting, home or self._unassigned):
                if rejection.kind == "late":
                    counts.late += 1
                else:
                    counts.rejected += 1

    def _passed(self, now: int) -> int:
        """Return the window up to which a small lead has lasted for a moment."""
        likely = self._watermark.likely_closed(_LIKELY_LEAD)
        self._likely = min(self._likely, likely)
        self._leading = min(self._leading, likely)
        if now - self._leading_since >= _LIKELY_AFTER:
            self._likely = max(self._likely, self._leading)
        if self._leading <= max(self._likely, self.closed):
            self._leading, self._leading_since = likely, now
        return max(self.closed, self._likely)


def _refuse(record: int, fate: int, time: int) -> Rejection:
    when = to_datetime(time).isoformat()
    if fate == Fate.LATE:
        return Rejection(record, "late", f"late: the window that holds {when} had closed")
    return Rejection(record, "rejected", f"too many windows are open to open one for {when}")


def _is_news(now: Progress, before: Progress | None) -> bool:
    def position(progress: Progress) -> tuple[int, ...]:
        return progress.partitions, progress.closed, progress.passed, progress.idle

    if before is None or position(now) != position(before):
        return True
    return now.idle and now.clock - before.clock >= _HEARTBEAT
