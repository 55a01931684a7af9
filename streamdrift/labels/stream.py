"""The join as a worker runs it: when to publish, what to store, and how to go on from that.

The caller feeds records, and then does this in order:

1. Publish what `report` yields.
2. Once that is acknowledged, store `step`.
3. Once that is acknowledged, publish the step's alerts.

Performance events need no more care, since the same rows give the same revision.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from streamdrift.alerts.lifecycle import AlertFactory, withdraw
from streamdrift.alerts.silencer import Muted
from streamdrift.config import Monitor
from streamdrift.config.base import MINUTE, SECOND
from streamdrift.decoding.errors import quote
from streamdrift.labels.health import JoinHealth, Side
from streamdrift.labels.keys import in_sample
from streamdrift.labels.reading import label_input, settings_of
from streamdrift.labels.rows import PredictionRows
from streamdrift.labels.steps import JoinState, StepRows, read_step, write_step
from streamdrift.labels.tracker import PerformanceTracker
from streamdrift.records.batch import Decoded
from streamdrift.records.events import Alert, PerformanceResult
from streamdrift.records.ids import derive_id
from streamdrift.reference import Reference

# Windows are reported once the topics have been quiet for a moment, and under steady traffic at
# this interval. Each report revises every window that got a label since the last.
_QUIET, _REPORT_EVERY = SECOND, MINUTE
# A row costs about 0.3 µs to look up and count. So many microseconds of rest for each keep reports
# to a tenth of a core, even when every burst of labels touches all windows.
_REST_A_ROW = 3
# A restore has a fixed cost for each step. Steps lie apart by this share of the log's age, within
# bounds, which makes some 40,000 for two months.
_STEP_SHARE, _MIN_STEP, _MAX_STEP = 1 / 5_000, 2 * SECOND, 5 * MINUTE
_MAX_STEP_BYTES = 2 << 20
# Windows are checked for expiry this often in the time for which they are held.
_EXPIRIES = 200


class JoinStream:
    """Times named `now` are the wall clock, in microseconds."""

    def __init__(
        self, monitor: Monitor, reference: Reference, fingerprint: str, steps: Iterable[bytes]
    ) -> None:
        """Rebuild the join from the stored `steps`. `fingerprint` is that of the results."""
        self._monitor, self._reference = monitor, reference
        self._fresh = JoinState(_identity(monitor, reference), fingerprint, reference.hash)
        self._unsaved = StepRows()
        self._began: int | None = None
        self._expired_at: int | None = None
        self.state = self._restore(steps)
        factory = AlertFactory(monitor.name, reference.hash, fingerprint)
        self.health = JoinHealth(monitor, factory, self.state.health)
        self.tracker.incidents.state = self.state.incidents
        self._labels_at = self._predictions_at = self._reported_at = 0
        self._saved = b""

    def add_predictions(self, decoded: Decoded, now: int) -> None:
        """Take the next records of one partition of the input."""
        batch, state, join = decoded.batch, self.state, self.tracker.join
        if not len(batch):
            return
        rows = PredictionRows.of(decoded, self._monitor, self._reference, state.rows)
        named = rows.key != 0
        step = StepRows(
            [rows.pick(named & in_sample(rows.key, join.halvings))],
            [np.array(join.tally(rows.place))],
        )
        self._apply(step, now)
        self._unsaved.predictions += step.predictions
        self._unsaved.tallies += step.tallies
        state.rows += len(batch)
        state.reported, self._predictions_at = False, now
        good, nameless = int(named.sum()), f"the row has no id in {quote(self._monitor.input.id)}"
        self.health.count("predictions", good, +Counter({nameless: len(batch) - good}))
        state.health.unanswered_since = state.health.unanswered_since or now

    def add_labels(self, decoded: Decoded, partition: int, now: int) -> list[tuple[int, str]]:
        """Take the next records of one partition. Return each bad label's record and reason."""
        labels, rejected = self.tracker.read_labels(decoded, partition)
        state, join = self.state, self.tracker.join
        self._unsaved.labels.append(labels.pick(in_sample(labels.key, join.halvings)))
        join.add_labels(self._unsaved.labels[-1])
        state.used += len(labels.key)
        state.rejected += len(rejected)
        state.reported, self._labels_at = False, now
        self.health.count("labels", len(labels.key), (reason for _, reason in rejected))
        return rejected

    def add_lost(self, side: Side, offsets: int) -> None:
        """Hear that retention deleted records of one topic before they were read."""
        self.health.count(
            side, 0, Counter({"retention deleted them before they were read": offsets})
        )
        self.state.reported = False

    def report(
        self, now: int, *, caught_up: bool, trouble: str | None = None, muted: Muted = ()
    ) -> Iterator[PerformanceResult]:
        """Yield the results that are due, and queue the alerts for the next step.

        `caught_up` says that both topics have been read to their ends, and `trouble` why one cannot
        be read. The caller must exhaust the iterator.
        """
        state, tracker, alerts = self.state, self.tracker, list[Alert]()
        pause = settings_of(self._monitor).hold // _EXPIRIES
        expires = caught_up and not trouble and now - (state.expired_at or 0) >= pause
        if not state.reported and (expires or self._is_due(now, caught_up)):
            matches = tracker.matches
            yield from tracker.report()
            if tracker.matches > matches:
                state.health.unanswered_since = None
            alerts += [*tracker.announce(), *self.health.judge_records(now)]
            state.reported, self._reported_at = True, now
        if expires:
            tracker.expire(now)
            state.expired_at = now
        settled = caught_up and self._labels_at <= self._reported_at
        alerts += self.health.check(now, trouble, caught_up=settled)
        state.alerts += state.silencer.filter(alerts, muted)
        state.alerts += state.silencer.release(state.firing, muted)

    def step(self, now: int, *, last: bool = False) -> tuple[bytes, list[Alert]] | None:
        """Return the next step to store if one is due, and the alerts to publish after that."""
        state, join = self.state, self.tracker.join
        self._began = self._began or now
        pause = min(max((now - self._began) * _STEP_SHARE, _MIN_STEP), _MAX_STEP)
        pressing = last or state.alerts or self._unsaved.nbytes >= _MAX_STEP_BYTES
        if not pressing and now - state.clock < pause:
            return None
        state.cutoff, state.halvings = join.cutoff, join.halvings
        if (news := write_step(replace(state, clock=0), StepRows())) == self._saved:
            return None
        state.clock, self._saved = now, news
        data, self._unsaved = write_step(state, self._unsaved), StepRows()
        alerts, state.alerts = state.alerts, []
        return data, alerts

    def _is_due(self, now: int, caught_up: bool) -> bool:
        self._reported_at = self._reported_at or now
        # New labels need not wait for a pause in the predictions.
        latest = self._labels_at if self._labels_at > self._reported_at else self._predictions_at
        rested = now - self._reported_at
        quiet = caught_up and now - latest >= _QUIET and rested >= self.tracker.work * _REST_A_ROW
        return quiet or rested >= _REPORT_EVERY

    def _apply(self, rows: StepRows, now: int, *, inherited: bool = False) -> None:
        join = self.tracker.join
        for places, counts in rows.tallies:
            join.count_rows(places, counts, now)
        for predictions in rows.predictions:
            join.add_predictions(predictions, now, inherited=inherited)
        for labels in rows.labels:
            join.add_labels(labels)

    def _restore(self, steps: Iterable[bytes]) -> JoinState:
        fresh, stored = self._fresh, None
        self.tracker = self._new_tracker()
        for state, rows in map(read_step, steps):
            if stored is not None and state.identity != stored.identity:
                self.tracker = self._new_tracker()
            stored, self._began = state, self._began or state.clock
            if state.identity == fresh.identity:
                self.tracker.join.thin(state.halvings)
                self._apply(rows, state.clock, inherited=state.reference != fresh.reference)
                self._expire_as(state)
        if stored is None:
            return fresh
        # The evaluator resolves the incidents of another reference or window.
        same = stored.fingerprint == fresh.fingerprint
        if stored.identity != fresh.identity:
            return self._after_other_settings(stored) if same else fresh
        if not same:
            kept = "input", "labels", "rows", "used", "rejected", "expired_at"
            return replace(fresh, **{name: getattr(stored, name) for name in kept})
        if stored.reported:  # Nothing needs publishing again, but alerts need the verdicts.
            for _ in self.tracker.report():
                pass
        return stored

    def _expire_as(self, state: JoinState) -> None:
        join = self.tracker.join
        if state.fingerprint == self._fresh.fingerprint:
            join.close(state.cutoff)
        if state.expired_at is not None and state.expired_at != self._expired_at:
            join.expire(state.expired_at)
            self._expired_at = state.expired_at

    def _after_other_settings(self, stored: JoinState) -> JoinState:
        if (firing := stored.incidents.firing) is not None:
            ended = withdraw(firing, "The settings of the labels changed.", "settings")
            stored.alerts += stored.silencer.filter([ended], ())
        return replace(
            self._fresh, health=stored.health, alerts=stored.alerts, silencer=stored.silencer
        )

    def _new_tracker(self) -> PerformanceTracker:
        self._expired_at = None
        fingerprint = output_fingerprint(self._monitor, self._reference, self._fresh.fingerprint)
        return PerformanceTracker(self._monitor, self._reference, fingerprint)


def output_fingerprint(monitor: Monitor, reference: Reference, fingerprint: str) -> str:
    """Add to the results' fingerprint all else that decides which labels a window has."""
    return derive_id(fingerprint, _identity(monitor, reference), settings_of(monitor).within)


def _identity(monitor: Monitor, reference: Reference) -> str:
    """Waiting rows outlive a new reference, window length or `within`, but none of these."""
    source, labels, task = monitor.input, label_input(monitor), reference.encoder.task
    classes = getattr(task, "classes", None)
    return derive_id(
        *(source.topic, source.id, source.time_paths, source.where, monitor.window.every is None),
        *(labels.topic, labels.id, labels.features, labels.timestamp, labels.where),
        *(task.name, classes and classes.names, source.score is None),
    )
