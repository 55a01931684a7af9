"""A backtest: each window's result once, in order, with the alerts that follow from it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from tempfile import TemporaryFile

from streamdrift.alerts.silencer import Silencer
from streamdrift.alerts.state_machine import AlertStateMachine
from streamdrift.config.base import DAY
from streamdrift.engine import ResultBuilder, WindowAccumulator, config_fingerprint
from streamdrift.engine.muting import muted_in
from streamdrift.engine.rejections import assign_rejections
from streamdrift.records.batch import Batch, Decoded
from streamdrift.records.controls import Accept
from streamdrift.records.conventions import Conventions
from streamdrift.records.events import Accounting, Alert, Result
from streamdrift.records.reasons import Reasons
from streamdrift.reference import Reference
from streamdrift.replay.labels import LabelReplay, has_labels
from streamdrift.replay.source import RowSource, no_rows
from streamdrift.replay.spill import SpillFile
from streamdrift.windows.cutting import group, number
from streamdrift.windows.watermark import AFTER_ALL, BEFORE_ALL, Watermark
from streamdrift.writing import explained

# Windows that gather rows in memory at once. In a sorted file, one or two do.
_MAX_GATHERING = 256
# No partition runs so far ahead of the others, so a window beyond this holds wrong timestamps.
_MAX_LEAD = 30 * DAY


class Replay:
    """Iterate once for the results and alerts. `accounting` and `reasons` are whole after that."""

    def __init__(
        self,
        source: RowSource,
        reference: Reference,
        tamper: Callable[[Batch], Batch] | None = None,
    ) -> None:
        """`tamper` changes rows' values before they are summarized, to inject a fault."""
        reference.check(source.monitor)
        self.accounting = Accounting()
        self._reasons = Reasons()
        self.reasons = self._reasons.counts
        """Why records were rejected: an example of each kind, and its count."""
        self._source = replace(source, conventions=copy(reference.conventions or Conventions()))
        self._monitor = source.monitor
        self._reference = reference
        self._tamper = tamper
        self._results = ResultBuilder(self._monitor, reference)
        self.labels: LabelReplay | None = None
        if has_labels(source):
            self.labels = LabelReplay(self._source, reference, self._results.fingerprint)
        self._watermarks: defaultdict[int, Watermark] = defaultdict(Watermark)

    def __iter__(self) -> Iterator[Result | Alert]:
        advice = "Make room, or set TMPDIR to a folder that has some."
        with explained("the backtest's temporary file", advice), TemporaryFile() as file:
            yield from self._judge(SpillFile(file, self._reference))
        if not self.accounting.used:
            raise no_rows(self._source, next(iter(self.reasons), None))

    def _judge(self, spill: SpillFile) -> Iterator[Result | Alert]:
        """Rows may come in any order, so no window is over until all have been read."""
        results = self._results
        controls, spans = self._source.controls(config_fingerprint(self._monitor, self._reference))
        accepts = [each for each in controls if isinstance(each, Accept)]
        incidents = AlertStateMachine(self._monitor, self._reference, results.fingerprint, accepts)
        for control in controls:
            results.baselines.adopt(control)
        silencer = Silencer()
        for window, accumulator in self._gather():
            spill.put(window, accumulator.compact(self._reference))
        if self.labels is not None:
            self.labels.finish()
        first_stray, counted = self._first_stray_window(), 0
        for result, verdict, _ in results.build(self._totals(spill), spill):
            muted = muted_in(controls, spans, verdict.index)
            yield from self.labels.merge(result, muted) if self.labels else [result]
            results.baselines.seal(verdict.index, spill)
            # If most rows lie ahead of where a topic ends, then it ends in a backfill.
            if verdict.index >= first_stray and 2 * counted > self.accounting.used:
                continue
            counted += verdict.window.rows * (verdict.index < first_stray)
            yield from silencer.release(incidents.firing, muted)
            yield from silencer.filter(incidents.step(verdict), muted)
            yield from silencer.filter(incidents.accept_until(verdict.index + 1), muted)
            # A mute may have ended before the next window did.
            yield from silencer.release(
                incidents.firing, muted_in(controls, spans, verdict.index + 1)
            )

    def _totals(self, spill: SpillFile) -> Iterator[tuple[int, WindowAccumulator, bool]]:
        """Yield each window in order, with all its rows and whether its result is final."""
        first_open = self._first_open_window()
        for window in spill.windows:
            accumulator = spill.total(window)
            whole = accumulator.rows >= (self._monitor.window.rows or 0)
            yield window, accumulator, whole and window < first_open

    def _gather(self) -> Iterator[tuple[int, WindowAccumulator]]:
        """Yield accumulators that together hold every row. A window may have several."""
        gathering: dict[int, WindowAccumulator] = {}
        unassigned: defaultdict[int, dict[str, int]] = defaultdict(dict)
        for partition, run in self._source.read():
            if self._source.data is None and run.batch.time is not None:
                self._watermarks[partition].observe(run.batch.time, time.time_ns() // 1_000)
            decoded = self._prepare(self._source.time_range.select(run))
            batch, windows = number(decoded.batch, self._monitor.window, self.accounting.used)
            if self.labels is not None:
                self.labels.add(decoded)
            self.accounting.used += len(batch)
            self.accounting.skipped += len(decoded.skipped)
            self.accounting.rejected += len(decoded.rejected)
            self._reasons.add([reason for _, reason in decoded.rejected])
            waiting = unassigned[partition]
            rejected = assign_rejections(waiting, decoded.rejected, decoded.origin, windows)

            stale, gathering = gathering, {}
            for window, rows in group(windows):
                accumulator = stale.pop(window, None) or WindowAccumulator()
                accumulator.add(batch[rows], self._reference)
                accumulator.reject(rejected.get(window, {}))
                gathering[window] = accumulator
                if len(gathering) > _MAX_GATHERING:
                    yield gathering.popitem()
            yield from stale.items()
        yield from gathering.items()

    def _first_stray_window(self) -> int:
        """A worker's alerts leave out the windows far ahead of a topic. A file has no present."""
        every = self._monitor.window.every
        front = max((each.time for each in self._watermarks.values()), default=BEFORE_ALL)
        return (front + _MAX_LEAD) // every + 2 if every and front > BEFORE_ALL else AFTER_ALL

    def _first_open_window(self) -> int:
        """A file is all there is. In a topic, a window is final when a worker's would be."""
        window = self._monitor.window
        if not self._watermarks or window.every is None:
            return AFTER_ALL
        peaks = [each.peak for each in self._watermarks.values()]
        passed = min((peak for peak in peaks if peak > BEFORE_ALL), default=BEFORE_ALL)
        # A partition without rows holds a window open until its horizon is over.
        held = window.effective_horizon if BEFORE_ALL in peaks else 0
        return (passed - window.effective_grace - held) // window.every

    def _prepare(self, decoded: Decoded) -> Decoded:
        return replace(decoded, batch=self._tamper(decoded.batch)) if self._tamper else decoded
