"""The second stage: every partition's partials become results and alerts.

Invariants:

- Output is a function of the messages in order. Wall-clock time arrives inside `Progress`, so
  reading the messages again after a crash repeats the output exactly.
- The state holds where each partial is shelved, never the partial, so it stays small however many
  windows wait on a slow or idle partition.
- Windows are sealed in order, and a sealed window never changes.
"""

from collections.abc import Iterator
from typing import Protocol

from sortedcontainers import SortedSet

from streamdrift.alerts.fold import MIN_BAD_RECORDS
from streamdrift.alerts.ledger import Ledger
from streamdrift.alerts.watchdog import Silence, Watchdog
from streamdrift.config import Monitor
from streamdrift.config.base import SECOND
from streamdrift.engine.appraise import Appraiser
from streamdrift.engine.messages import Message, Partial, Progress
from streamdrift.engine.state import EvaluatorState, Part, Pending
from streamdrift.engine.tally import Tally
from streamdrift.records.events import Alert, Result, to_json
from streamdrift.reference import Reference

# A burst reaches partitions a little apart. One counts as idle for a window only if it still was
# this long after the window last grew.
_BURST = SECOND


class Shelf(Protocol):
    """Where the caller keeps the partials that it passed to `Evaluator.receive`."""

    def get(self, address: int) -> Partial | None:
        """Return the partial, or None if it is gone for good."""

    def release(self, address: int) -> None:
        """Hear that the partial is no longer needed, unless an older snapshot is restored."""


class Evaluator:
    def __init__(
        self,
        monitor: Monitor,
        reference: Reference,
        shelf: Shelf,
        snapshot: bytes | None = None,
        comeback: int = 0,
    ) -> None:
        state = EvaluatorState.read(snapshot) if snapshot else EvaluatorState(monitor.window.every)
        self._state = state
        self._window = monitor.window
        self._shelf = shelf
        self._appraiser = Appraiser(monitor, reference, comeback)
        self._ledger = Ledger(monitor, reference, self._appraiser.generation, state.ledger)
        self._watchdog = Watchdog(monitor, reference, self._appraiser.generation, state.watchdog)
        self._unsealed = SortedSet(state.windows)
        self._unpublished = SortedSet(w for w, held in state.windows.items() if held.unpublished)

    @property
    def progress(self) -> dict[int, Progress]:
        return self._state.progress

    @property
    def expired(self) -> int:
        """Rows that their partition used, and that came after their window was sealed."""
        return self._state.expired

    @property
    def firing(self) -> list[Alert]:
        return self._state.firing

    def receive(self, message: Message, address: int) -> Iterator[Result | Alert]:
        """Take the next message, which the shelf knows by `address`. Exhaust what is returned."""
        if isinstance(message, Partial):
            self._shelve(message, address)
        elif self._note(message):
            yield from self._publish()

    def snapshot(self) -> bytes:
        """Return the whole state. Store it only once all output so far has been delivered."""
        self._ledger.save()
        return to_json(self._state)

    def _shelve(self, partial: Partial, address: int) -> None:
        state, window, rows = self._state, partial.window, partial.tally.rows
        known = state.progress.get(partial.partition)
        if known is not None and window < known.closed:
            self._shelf.release(address)
        elif window < state.sealed:
            self._shelf.release(address)
            settled = state.settled.setdefault(partial.partition, {})
            new = max(0, rows - settled.get(window, 0))
            state.expired += new
            if state.first is not None and window < state.first and rows < MIN_BAD_RECORDS:
                state.strays += new
            settled[window] = max(rows, settled.get(window, 0))
        else:
            held = state.windows.setdefault(window, Pending())
            before = held.parts.get(partial.partition)
            if before is not None and before.offset > partial.offset:
                self._shelf.release(address)
                return
            held.parts[partial.partition] = Part(
                address, partial.first_offset, partial.offset, rows
            )
            self._unsealed.add(window)
            if before is not None:
                self._shelf.release(before.address)
            if before is None or before.rows != rows:
                held.unpublished = True
                self._unpublished.add(window)
                state.growing.append(window)

    def _note(self, progress: Progress) -> bool:
        """Record a partition's progress. Return whether every partition has been heard from."""
        state = self._state
        for window in state.growing:
            state.windows[window].grew = max(state.windows[window].grew, progress.clock)
        state.growing.clear()
        known = state.progress.get(progress.partition)
        if known is not None and (progress.offset, progress.clock) < (known.offset, known.clock):
            return False  # From a worker that is repeating work, or was frozen.
        state.progress[progress.partition] = progress
        state.partitions = max(state.partitions, progress.partitions)
        if settled := state.settled.get(progress.partition):
            kept = {window: rows for window, rows in settled.items() if window >= progress.closed}
            state.settled[progress.partition] = kept
        return len(state.progress) >= state.partitions

    def _publish(self) -> Iterator[Result | Alert]:
        state = self._state
        partitions = list(state.progress.values())
        front = max(each.closed for each in partitions)
        while self._unsealed and self._is_final(self._unsealed[0], partitions, front):
            window = self._unsealed.pop(0)
            yield from self._appraise(window, final=True)
            self._seal(window)
            yield from self._ledger.announce(front)
        while self._unpublished and self._is_due(self._unpublished[0], partitions):
            yield from self._appraise(self._unpublished[0], final=False)
        yield from self._ledger.announce(front)
        silence = None
        if all(each.idle for each in partitions):
            silence = Silence(
                since=max(each.active for each in partitions),
                until=min(each.clock for each in partitions),
                newest=self._newest_end(),
                unusable=sum(each.unusable for each in partitions),
            )
        expired, read = state.expired - state.strays, sum(each.offset for each in partitions)
        yield from self._watchdog.check(self._ledger.latest, silence, expired, read)

    def _newest_end(self) -> int | None:
        if self._window.every is None or not self._unsealed:
            return None
        return (self._unsealed[-1] + 1) * self._window.every

    def _is_final(self, window: int, partitions: list[Progress], front: int) -> bool:
        """Has every partition closed the window, or stayed idle until it fell past the horizon?"""
        missing = [each for each in partitions if each.closed <= window]
        if not missing:
            return True
        every = self._window.every
        if every is None or (front - window - 1) * every < self._window.revisable:
            return False
        quiet_until = self._state.windows[window].grew + self._window.idle
        return all(each.idle and each.clock >= quiet_until for each in missing)

    def _is_due(self, window: int, partitions: list[Progress]) -> bool:
        """Has the window's time passed, with only idle partitions yet to say so?"""
        missing = [each for each in partitions if each.passed <= window]
        quiet_until = self._state.windows[window].grew + min(_BURST, self._window.idle)
        if not all(each.idle and each.clock >= quiet_until for each in missing):
            return False
        if self._window.every is None or len(missing) < len(partitions):
            return True
        over = (window + 1) * self._window.every + self._window.lateness
        return all(each.clock >= over for each in missing)

    def _appraise(self, window: int, *, final: bool) -> Iterator[Result]:
        held = self._state.windows[window]
        held.unpublished = False
        self._unpublished.discard(window)
        partials = [self._shelf.get(part.address) for _, part in sorted(held.parts.items())]
        tallies = [partial.tally for partial in partials if partial is not None]
        rows = sum(tally.rows for tally in tallies)
        # Retention can take partials from the shelf. A result then never covers fewer rows than
        # the one before it, and `_seal` counts the rows left out as expired.
        if tallies and rows >= held.published:
            held.published = rows
            result, entry = self._appraiser.appraise(window, Tally.total(tallies), final=final)
            self._ledger.record(entry)
            yield result

    def _seal(self, window: int) -> None:
        state = self._state
        held = state.windows.pop(window)
        state.first = window if state.first is None else state.first
        state.sealed = window + 1
        state.expired += max(0, sum(part.rows for part in held.parts.values()) - held.published)
        for partition, part in held.parts.items():
            self._shelf.release(part.address)
            if state.progress[partition].closed <= window:
                state.settled.setdefault(partition, {})[window] = part.rows
        self._ledger.seal(window)
