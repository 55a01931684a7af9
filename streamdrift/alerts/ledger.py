"""Keeping subscribers' picture true while provisional windows are revised.

One fold covers the sealed windows. A second runs ahead of it over the provisional ones, and starts
again from the first whenever a window that it has counted changes.

Invariant: after `announce`, the incidents that subscribers were told are firing are exactly those
of a fold over the latest revision of every window.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from sortedcontainers import SortedSet

from streamdrift.alerts.fold import Entry, Fold, FoldState
from streamdrift.alerts.lifecycle import withdraw
from streamdrift.config import Monitor
from streamdrift.records.events import Alert
from streamdrift.records.ids import derive_id
from streamdrift.reference import Reference
from streamdrift.windows.watermark import FAR


@dataclass
class LedgerState:
    sealed: FoldState = field(default_factory=FoldState)
    provisional: dict[int, Entry] = field(default_factory=dict)
    firing: dict[str, Alert] = field(default_factory=dict)
    """By incident, as subscribers were told."""
    sent: dict[str, int] = field(default_factory=dict)
    """The id of each alert that a provisional window raised, and that window."""
    corrections: int = 0


class Ledger:
    def __init__(
        self, monitor: Monitor, reference: Reference, generation: str, state: LedgerState
    ) -> None:
        self._state = state
        self._fold_from = partial(Fold, monitor, reference, generation)
        self._sealed = self._fold_from(state.sealed)
        self._ahead: Fold | None = None
        self._order = SortedSet(state.provisional)
        self._story: list[tuple[int, Alert]] = []

    @property
    def latest(self) -> Entry | None:
        """The last window counted."""
        return (self._ahead or self._sealed).latest

    def save(self) -> None:
        """Bring the state that was passed in up to date."""
        self._state.sealed = self._sealed.state()

    def record(self, entry: Entry) -> None:
        """Take a window's first result, or a revision."""
        before = self._state.provisional.get(entry.index)
        if before is None or before.window.rows != entry.window.rows:
            self._state.provisional[entry.index] = entry
            self._order.add(entry.index)
            if self.latest is not None and entry.index <= self.latest.index:
                self._ahead = None

    def seal(self, index: int) -> None:
        """Hear that the oldest window will not change again."""
        if (entry := self._state.provisional.pop(index, None)) is None:
            return
        self._order.remove(index)
        self._story += [(index, alert) for alert in self._sealed.step(entry)]
        if not self._order or self.latest is None or self.latest.index < index:
            self._ahead = None

    def announce(self, front: int) -> list[Alert]:
        """Return the alerts now due. Some partition has closed the windows below `front`."""
        state = self._state
        self._run_ahead(front)
        story = [(index, alert) for index, alert in self._story if alert.id not in state.sent]
        self._story = []
        current = {alert.incident: alert for alert in (self._ahead or self._sealed).firing}

        alerts = []
        for incident in state.firing.keys() - current.keys() - {a.incident for _, a in story}:
            why = "Withdrawn: rows that arrived later revised the result."
            alerts.append(withdraw(state.firing.pop(incident), why, state.corrections))
        alerts.sort(key=lambda alert: alert.incident)
        corrected = bool(alerts)
        for index, alert in story:
            alerts.append(alert)
            state.sent[alert.id] = index
            if alert.state == "firing" and alert.incident in current:
                state.firing[alert.incident] = alert
            else:
                state.firing.pop(alert.incident, None)
        for incident, alert in current.items():
            if incident not in state.firing:
                # Told as over, and a revision brought it back. Its first id would be dropped.
                again = replace(alert, id=derive_id(alert.id, state.corrections))
                state.firing[incident] = again
                alerts.append(again)
                corrected = True
        state.corrections += corrected
        state.sent = {key: at for key, at in state.sent.items() if at in state.provisional}
        return alerts

    def _run_ahead(self, front: int) -> None:
        first = None if self.latest is None else self.latest.index + 1
        for index in self._order.irange(first):
            entry, latest = self._state.provisional[index], self.latest
            # A thin window far past the one before is a wrong clock's, until a partition closes it.
            far = latest is not None and index >= front and index - latest.index > FAR
            if far and latest is not None and 2 * entry.window.rows < latest.window.rows:
                break
            self._ahead = self._ahead or self._fold_from(self._sealed.state())
            self._story += [(index, alert) for alert in self._ahead.step(entry)]
