"""Alerts about rows that reach no window: silence, nothing but bad records, rows past the horizon.

These depend on the wall clock, so only a live monitor raises them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from streamdrift.alerts.fold import MIN_BAD_RECORDS, Entry
from streamdrift.alerts.lifecycle import Herald, Notice
from streamdrift.config import Monitor
from streamdrift.records.events import Alert, AlertKind, Window, to_datetime
from streamdrift.reference import Reference

# By default, a silence must outlast the reference's longest by this factor.
_MARGIN = 1.5
# Row-count windows have no length to wait for, so they wait this many times `idle`.
_IDLE_PERIODS = 10


@dataclass(frozen=True)
class Silence:
    """Every partition is idle. Times are by the wall clock."""

    since: int
    until: int
    newest: int | None
    """The end of the newest time window that holds rows."""
    unusable: int
    """Records that came after their partition's last used row."""


@dataclass
class WatchdogState:
    firing: dict[str, Alert] = field(default_factory=dict)
    """By cause."""
    incidents: int = 0
    expired: int = 0
    expired_at: int | None = None
    """The latest window when rows last expired."""
    silent_at: int = 0
    """How far the input had been read when it was last silent."""


class Watchdog:
    def __init__(
        self, monitor: Monitor, reference: Reference, generation: str, state: WatchdogState
    ) -> None:
        self._state = state
        self._monitor = monitor
        self._herald = Herald(monitor.name, reference.hash, generation)
        usual = monitor.window.every or _IDLE_PERIODS * monitor.window.idle
        self._patience = monitor.alerts.silence or max(usual, int(_MARGIN * reference.longest_gap))

    def check(
        self, latest: Entry | None, silence: Silence | None, expired: int, read: int
    ) -> Iterator[Alert]:
        """Look at the stream. `read` grows whenever any record has been read."""
        state = self._state
        window = Window(None, None, 0) if latest is None else latest.window
        yield from self._expired(window, latest.index if latest else None, expired)
        # A worker that takes over a partition is not idle at first, though nothing has arrived.
        if silence is None and read == state.silent_at:
            return
        if silence is not None:
            state.silent_at = read
        unusable = self._unusable(window, silence) if silence else None
        yield from self._set("unusable", "data_quality", unusable, window, "Records are usable.")
        if silence is None or "silence" not in state.firing:
            silent = self._silent(silence) if silence else None
            yield from self._set("silence", "no_data", silent, window, "Events are arriving again.")

    def _silent(self, silence: Silence) -> str | None:
        since = silence.since if silence.newest is None else min(silence.since, silence.newest)
        if not self._monitor.alerts.no_data or silence.until - since < self._patience:
            return None
        topic = self._monitor.input.topic
        return f"No usable event on {topic} since {to_datetime(since):%Y-%m-%d %H:%M:%S} UTC."

    def _unusable(self, latest: Window, silence: Silence) -> str | None:
        bad = silence.unusable
        if bad < MIN_BAD_RECORDS or bad <= self._monitor.alerts.bad_share * (latest.rows + bad):
            return None
        return (
            f"The last {bad:,} records were all rejected or late: "
            f"{self._monitor.topic('rejected')} gives the reasons."
        )

    def _expired(self, window: Window, index: int | None, expired: int) -> Iterator[Alert]:
        state = self._state
        rows, state.expired = expired - state.expired, expired
        if rows:
            state.expired_at = index
        elif index == state.expired_at:
            return
        problem = f"Rows came too late to revise their windows: {rows:,}." if rows else None
        yield from self._set("expired", "data_quality", problem, window, "Rows are in time again.")

    def _set(
        self, cause: str, kind: AlertKind, problem: str | None, window: Window, all_clear: str
    ) -> Iterator[Alert]:
        state = self._state
        if problem is not None and cause not in state.firing:
            state.incidents += 1
            at = (cause, state.incidents, state.silent_at)
            state.firing[cause] = self._herald.fire(kind, Notice(problem, window), at)
            yield state.firing[cause]
        elif problem is None and cause in state.firing:
            yield self._herald.resolve(state.firing.pop(cause), Notice(all_clear, window), cause)
