"""Alerts that no single window's result can raise, because the monitor has nothing to judge.

These depend on the wall clock, so only a live monitor raises them. Each cause has its own incident.
"""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil

from streamdrift.alerts.lifecycle import AlertContent, AlertFactory
from streamdrift.alerts.verdict import MIN_BAD_RECORDS, WindowVerdict
from streamdrift.baseline.traffic import reach
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.config.base import SECOND
from streamdrift.records.events import Alert, AlertKind, Window, to_datetime
from streamdrift.records.reasons import leading
from streamdrift.records.stored import Stored
from streamdrift.reference import Reference
from streamdrift.wording import utc_time

# Each cause's kind of alert, and what its resolution says.
_CAUSES: dict[str, tuple[AlertKind, str]] = {
    "rejected": ("data_quality", "Records are usable again."),
    "late": ("data_quality", "Rows are in time again."),
    "future": ("data_quality", "Event times are in the present again."),
    "silence": ("no_data", "Events are arriving again."),
    "thin": ("no_data", "Windows can be judged again."),
    "stalled": ("no_data", "Every partition is being read again."),
}

# A silence, or a run of thin windows, must outlast the reference's longest by this factor.
_MARGIN = 1.5
_MIN_THIN_WINDOWS = 3
# A silence must last a window to raise `no_data`. Row-count windows have no duration, so for them
# it must last this many times `window.idle`.
_IDLE_PERIODS = 10

# A batch may come a quarter later than the last one did.
_BATCH_MARGIN = 1.25
# A batch can end in the window of its own time. This many such windows in a row are a live stream.
_LIVE_WINDOWS = 3

# Workers report at least every 15 s, and a partition changes hands within a minute.
_UNHEARD, _STALLED_AFTER = 30 * SECOND, 60 * SECOND
# A clock that is wrong for less than this is put right before anyone could act on it.
_FUTURE_AFTER = 900 * SECOND


@dataclass(frozen=True)
class Counts:
    """Running totals. The rejected records are those that count towards no window."""

    used: int
    rejected: int
    late: int
    future: int


@dataclass(frozen=True)
class Observation:
    """The stream as the evaluator sees it. Times are by the wall clock."""

    now: int
    silent_until: int | None
    """If every partition is idle, the time until which that is known."""
    active: int
    """When the last used row was read."""
    newest: int | None
    """The end of the newest time window that holds rows."""
    offsets: int
    """Grows whenever any record has been read."""
    counts: Counts
    reasons: Sequence[Mapping[str, int]]
    counted: Sequence[WindowVerdict]
    front: int
    """The window that the stream has reached."""


class Rate(Stored):
    """One of the `Counts` against the used rows, over periods of `window.idle`."""

    used: int = 0
    bad: int = 0
    began: int | None = None
    """These three are from the start of the period."""
    bad_since: int | None = None
    bad_until: int = 0
    bad_window: int | None = None


class WatchdogState(Stored):
    firing: dict[str, Alert] = {}
    """By cause."""
    incidents: int = 0
    rates: dict[str, Rate] = {}
    silent_at: int = 0
    """How far the input had been read when it was last silent."""
    silent_newest: int | None = None
    """The end of the newest window when a silence was last raised."""
    unheard_since: int | None = None
    batch_delay: int = 0
    """If rows come in batches, how long the last one came after the rows before it."""
    batch_at: int = 0
    live_windows: int = 0


class Watchdog:
    def __init__(
        self, monitor: Monitor, reference: Reference, fingerprint: str, state: WatchdogState
    ) -> None:
        self._state = state
        self._monitor = monitor
        self._factory = AlertFactory(monitor.name, reference.hash, fingerprint)
        self._window = Window(None, None, 0)
        usual = monitor.window.every or _IDLE_PERIODS * monitor.window.idle
        self._longest_gap = reference.baseline.longest_gap
        self._usual_silence = max(usual, int(_MARGIN * self._longest_gap))
        runs = groupby((reference.baseline.history.rows < MIN_ROWS).tolist())
        longest = max((len(list(run)) for thin, run in runs if thin), default=0)
        # A reference whose windows are all thin must not excuse a monitor that never judges.
        usual_thin = 0 if longest == len(reference.baseline.history.rows) else longest
        self._thin_windows = max(_MIN_THIN_WINDOWS, ceil(_MARGIN * usual_thin))
        traffic = reference.baseline.traffic
        self._reach = reach(monitor.window, traffic)
        self._patience = traffic.patience(monitor.window) if traffic else 0
        self._thin: str | None = None
        self._stalled: str | None = None

    @property
    def blind(self) -> dict[str, str]:
        """What the monitor cannot see now, whether or not `no_data` alerts are wanted."""
        firing = self._state.firing
        causes = {each: firing[each].summary for each in ("rejected", "future") if each in firing}
        problems = {"thin": self._thin, "stalled": self._stalled}
        return causes | {cause: problem for cause, problem in problems.items() if problem}

    def note_arrival(self, window: int, before: int | None, written: int) -> None:
        """Hear when a window's first row reached the topic, to learn if rows come in batches.

        `before` is the nearest earlier window that has rows.
        """
        state, settings, every = self._state, self._monitor.window, self._monitor.window.every or 0
        delay = written - window * every
        if 0 <= delay <= every + settings.effective_grace:
            state.live_windows += 1
            if state.live_windows >= _LIVE_WINDOWS:
                state.batch_delay = 0
        elif 0 < delay <= settings.effective_horizon:
            # Silence is measured from the last row's time, so hours without rows count as well.
            gap = self._longest_gap if before is None else (window - before - 1) * every
            delay += gap if gap <= settings.effective_horizon else 0
            state.batch_delay = max(delay, state.batch_delay - max(0, written - state.batch_at))
            state.batch_at, state.live_windows = written, 0

    def check_reading(self, now: int, heard: int | None, trouble: str | None) -> Iterator[Alert]:
        """`heard` is when every partition that matters had last reported, if all ever have."""
        state = self._state
        if heard is not None and now - heard < _UNHEARD:
            state.unheard_since = self._stalled = None
        elif state.unheard_since is None:
            state.unheard_since = now
        elif now - state.unheard_since >= _STALLED_AFTER:
            why = trouble or "Check the workers' logs, and that each partition has a leader."
            self._stalled = f"A partition of {self._monitor.input.topic} is not being read. {why}"
        if self._stalled or state.unheard_since is None:
            yield from self._set("stalled", self._stalled)

    def check(self, seen: Observation) -> Iterator[Alert]:
        if seen.counted:
            self._window = seen.counted[-1].window
        yield from self._check_rejected(seen)
        yield from self._check_late(seen)
        yield from self._check_future(seen)
        yield from self._check_thin(seen)
        yield from self._check_silence(seen)

    def _check_rejected(self, seen: Observation) -> Iterator[Alert]:
        # A few bad records at the end of a burst are no large share of the stream.
        burst = self._window.rows if seen.silent_until is not None else 0
        share = self._monitor.alerts.bad_share
        bad, total = yield from self._end_period(
            "rejected", seen, seen.counts.rejected, share, burst
        )
        if bad:
            reasons = leading(sum(map(Counter, seen.reasons), Counter()))
            yield from self._set(
                "rejected",
                f"{bad:,} of the last {total:,} records were rejected, and a partition gives no "
                f"usable row. Leading reasons: {reasons}. See {self._monitor.topic('rejected')}.",
            )

    def _check_late(self, seen: Observation) -> Iterator[Alert]:
        share = self._monitor.alerts.bad_share
        bad, total = yield from self._end_period("late", seen, seen.counts.late, share)
        if bad:
            yield from self._set(
                "late",
                f"{bad:,} of the last {total:,} rows were late: their windows are past the "
                f"horizon. See {self._monitor.topic('rejected')}.",
            )

    def _check_future(self, seen: Observation) -> Iterator[Alert]:
        counts = seen.counts
        bad, total = yield from self._end_period("future", seen, counts.future, 0.5)
        since = self._state.rates["future"].bad_since
        if bad and since is not None and seen.now - since >= _FUTURE_AFTER:
            yield from self._set(
                "future",
                f"{bad:,} of the last {total:,} rows have times over a day in the future, and "
                "their windows raise no alert. Check the producers' clocks.",
            )

    def _end_period(
        self, cause: str, seen: Observation, count: int, share: float, min_used: int = 0
    ) -> Generator[Alert, None, tuple[int, int]]:
        """Return a bad period's bad and total records, or zeros. A good one may end an incident."""
        rate, window = self._state.rates.setdefault(cause, Rate()), self._monitor.window
        present = seen.counts.used - (seen.counts.future if cause == "future" else 0)
        # The totals go back when a worker repeats work, or the monitor starts over.
        rate.used, rate.bad = min(rate.used, present), min(rate.bad, count)
        rate.began = seen.now if rate.began is None else rate.began
        used, bad = present - rate.used, count - rate.bad
        too_many = bad > share * (max(used, min_used) + bad)
        enough = bad >= MIN_BAD_RECORDS if too_many else used > 0
        latest = seen.counted[-1].index if seen.counted else None
        if enough and (seen.silent_until is not None or seen.now - rate.began >= window.idle):
            rate.used, rate.bad, rate.began = present, count, seen.now
            if too_many:
                rate.bad_since = seen.now if rate.bad_since is None else rate.bad_since
                rate.bad_until, rate.bad_window = seen.now, latest
                return bad, used + bad
            rate.bad_since = None
        # Bad records come in bursts, so one good period is not enough: a window must pass too.
        passed = latest != rate.bad_window or seen.now - rate.bad_until >= (window.every or 0)
        if rate.bad_since is None and passed:
            yield from self._set(cause, None)
        return 0, 0

    def _check_thin(self, seen: Observation) -> Iterator[Alert]:
        # Windows far from the stream's position hold stray times, and are thin for that reason.
        near = range(seen.front - 10 * max(self._thin_windows, self._reach), seen.front + 2)
        thin: list[WindowVerdict] = []
        for verdict in (each for each in reversed(seen.counted) if each.index in near):
            if verdict.status != "insufficient_data":
                if not self._are_too_thin(thin):
                    self._thin = None
                    yield from self._set("thin", None)
                break
            thin.append(verdict)
        if self._are_too_thin(thin):
            within = "one window" if self._reach == 1 else f"{self._reach} windows"
            self._thin = (
                f"The last {len(thin)} windows were too thin to judge: they had "
                f"{sum(each.window.rows for each in thin):,} rows in all, and a verdict needs "
                f"{MIN_ROWS} within {within}."
            )
            yield from self._set("thin", self._thin)

    def _are_too_thin(self, thin: list[WindowVerdict]) -> bool:
        """Is a run of windows without a verdict unusually long, and too slow ever to add up?"""
        if len(thin) < self._thin_windows:
            return False
        length, rows = thin[0].index - thin[-1].index + 1, sum(each.window.rows for each in thin)
        return length >= self._patience and rows / length * self._reach < MIN_ROWS

    def _check_silence(self, seen: Observation) -> Iterator[Alert]:
        state = self._state
        if seen.silent_until is None:
            # A worker that takes over a partition is not idle at first, though nothing has arrived.
            if seen.offsets != state.silent_at:
                yield from self._set("silence", None)
            return
        state.silent_at = seen.offsets
        # Old events do not end a silence, but each few stragglers should not raise it anew.
        told = seen.newest == state.silent_newest
        since = seen.active if told or seen.newest is None else min(seen.active, seen.newest)
        usual = max(self._usual_silence, _BATCH_MARGIN * state.batch_delay)
        if seen.silent_until - since >= (self._monitor.alerts.silence or usual):
            topic, state.silent_newest = self._monitor.input.topic, seen.newest
            when = utc_time(to_datetime(since))
            yield from self._set("silence", f"No usable event on {topic} since {when}.")

    def _set(self, cause: str, problem: str | None) -> Iterator[Alert]:
        state, (kind, all_clear) = self._state, _CAUSES[cause]
        if problem is None:
            if cause in state.firing:
                notice = AlertContent(all_clear, self._window)
                yield self._factory.resolve(state.firing.pop(cause), notice, cause)
        elif cause not in state.firing and (kind != "no_data" or self._monitor.alerts.no_data):
            state.incidents += 1
            at = (cause, state.incidents, state.silent_at)
            state.firing[cause] = self._factory.fire(kind, AlertContent(problem, self._window), at)
            yield state.firing[cause]
