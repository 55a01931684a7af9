"""Raises alerts from windows' verdicts, and corrects them when late rows revise a window.

To *count* a window is to pass its verdict to an `AlertStateMachine`. A base state machine has
counted the older windows for good. A copy of it, `_ahead`, counts the recent ones, and starts again
from the base whenever one of them changes.

Invariant: after `announce`, the incidents that subscribers were told are firing are exactly those
of the copy.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from msgspec import field

from streamdrift.alerts.lifecycle import withdraw
from streamdrift.alerts.state_machine import AlertStateMachine, StateMachineState
from streamdrift.alerts.verdict import WindowVerdict, max_verdicts
from streamdrift.config import Monitor
from streamdrift.records.controls import Accept, AnyControl
from streamdrift.records.events import Alert, to_json
from streamdrift.records.ids import derive_id
from streamdrift.records.stored import Stored, to_builtins
from streamdrift.reference import Reference
from streamdrift.windows.watermark import AFTER_ALL, BEFORE_ALL

# So many windows are counted again after a revision, which takes some 20 ms for 20 features.
_RECOUNTED = 256
# More are, if late rows reach further back. That wears off by one window in eight.
_REACH_MARGIN, _REACH_DECAY = 1.25, 0.125
# Windows this close together belong to one stream.
_MAX_GAP = 24


class ReconcilerState(Stored):
    base: StateMachineState = field(default_factory=StateMachineState)
    base_index: int | None = None
    """The last window that the base has counted."""
    first: int | None = None
    """The first window that was judged."""
    verdicts: dict[int, WindowVerdict] = {}
    """The windows after the base."""
    firing: dict[str, Alert] = {}
    """By incident, as subscribers were told."""
    sent: dict[str, int] = {}
    """The id of each alert that one of `verdicts` raised, and that window."""
    corrections: int = 0
    reach: float = 0.0
    """How many windows back late rows have lately reached, with a margin."""
    counted: list[int] = []
    """Those of `verdicts` that counted at the last announcement."""


class AlertReconciler:
    def __init__(
        self, monitor: Monitor, reference: Reference, fingerprint: str, state: ReconcilerState
    ) -> None:
        self.counted: list[WindowVerdict] = []
        """The recent windows that count, in order."""
        self._state = state
        self._accepts: list[Accept] = []
        self._accepted = BEFORE_ALL
        """The first window of the latest accept that `_ahead` has counted."""
        self._machine_from = partial(
            AlertStateMachine, monitor, reference, fingerprint, self._accepts
        )
        self._base = self._machine_from(state.base)
        self._ahead: AlertStateMachine | None = None
        self._max_verdicts = max_verdicts(monitor)
        every = monitor.window.every
        self._horizon = max(monitor.window.effective_horizon // every if every else 0, _MAX_GAP)

    @property
    def latest(self) -> WindowVerdict | None:
        """The last window counted."""
        counted = (self._state.verdicts.get(index) for index in reversed(self._state.counted))
        return next(filter(None, counted), self._base.latest)

    @property
    def beginnings(self) -> list[tuple[Alert, int]]:
        """Count anew, since a state that was just restored has not been announced yet."""
        machine, verdicts = self._machine_from(self._base.state()), self._state.verdicts
        for verdict in filter(None, map(verdicts.get, self._state.counted)):
            list(machine.step(verdict))
        list(machine.accept_until(AFTER_ALL))
        return machine.beginnings

    def adopt(self, control: AnyControl) -> None:
        if isinstance(control, Accept):
            self._accepts.append(control)
            self._ahead = None

    def save(self) -> None:
        """Bring the state that was passed in up to date."""
        self._state.base = self._base.state()

    def record(self, verdict: WindowVerdict, *, live: bool) -> None:
        """Take a result. `live` says that this window has just ended, by the wall clock too."""
        state, index = self._state, verdict.index
        if not live and state.first is not None and index < state.first - self._horizon:
            return  # A backfill of history from before the monitor began pages no one.
        if live and not verdict.thin:
            self._drop_beyond(index)
        if state.base_index is not None and index <= state.base_index:
            return
        if index not in state.verdicts and not verdict.thin:
            self._drop_beyond(index + self._horizon)
        if verdict.status != "insufficient_data":
            state.first = index if state.first is None else min(index, state.first)
        before = state.verdicts.get(index)
        # They are compared as JSON, in which one NaN equals another.
        if before is None or to_json(to_builtins(before)) != to_json(to_builtins(verdict)):
            state.verdicts[index] = verdict

    def expect_revisions(self, windows_back: int) -> None:
        """Hear that late rows have added to a window so far behind the stream."""
        reach = min(_REACH_MARGIN * windows_back, self._max_verdicts)
        self._state.reach = max(self._state.reach, reach)

    def announce(
        self, front: int, trusted: Callable[[WindowVerdict], WindowVerdict | None]
    ) -> list[Alert]:
        """Count the recorded verdicts, and return the alerts that subscribers have not had yet.

        `front` is `Position.front`. `trusted` gives a verdict as it counts for now, if it does.
        """
        verdicts = self._without_strays(front)
        counted = list(filter(None, map(trusted, verdicts)))
        # An accept has been counted as soon as it came, so an earlier window cannot follow it.
        # One that was given while wrong clocks had the stream far ahead waits until it gets there.
        reached = (each.first for each in self._accepts if each.first <= front + _MAX_GAP)
        accepted = max(reached, default=BEFORE_ALL)
        if accepted < self._accepted:
            self._ahead = None
        self._accepted = accepted
        behind = any(each.index < accepted for each in counted[len(self.counted) :])
        if self._ahead is None or behind or counted[: len(self.counted)] != self.counted:
            self._ahead, self.counted = self._machine_from(self._base.state()), []
        new, self.counted = counted[len(self.counted) :], counted
        raised = [(verdict.index, alert) for verdict in new for alert in self._ahead.step(verdict)]
        # Each window that was still waiting makes the accept count again. Once is enough to tell.
        told = self._state.firing.keys() | {
            it.incident for _, it in raised if it.id not in self._state.sent
        }
        complete = bool(counted) and counted[-1].index >= accepted - 1
        ended = self._ahead.accept_until(accepted)
        raised += [(accepted, alert) for alert in ended if complete or alert.incident in told]
        alerts = self._reconcile(raised, self._ahead.firing)
        self._advance_base(verdicts, front)
        self._state.counted = [verdict.index for verdict in self.counted]
        return alerts

    def _without_strays(self, front: int) -> list[WindowVerdict]:
        """Return the verdicts in window order, without those that come from wrong timestamps.

        Those lie ahead of the stream, and either have too few rows to judge or follow a long gap.
        """
        kept: list[WindowVerdict] = []
        strays = []
        for index, verdict in sorted(self._state.verdicts.items()):
            apart = kept and index - kept[-1].index > _MAX_GAP
            if index > front + 1 and (verdict.thin or apart):
                strays.append(index)
            else:
                kept.append(verdict)
        for index in strays[_RECOUNTED:]:
            del self._state.verdicts[index]
        return kept

    def _drop_beyond(self, index: int) -> None:
        """Windows that lie ahead of where the stream turns out to be came from a wrong clock."""
        state = self._state
        for ahead in [each for each in state.verdicts if each > index]:
            del state.verdicts[ahead]
        if state.base_index is not None and state.base_index > index:
            state.base_index = index - 1

    def _reconcile(self, raised: list[tuple[int, Alert]], firing: list[Alert]) -> list[Alert]:
        """Return the new alerts, and the corrections that make subscribers agree with `firing`."""
        state = self._state
        raised = [(index, alert) for index, alert in raised if alert.id not in state.sent]
        current = {alert.incident: alert for alert in firing}
        gone = state.firing.keys() - current.keys() - {alert.incident for _, alert in raised}
        why = "Withdrawn: rows that arrived later revised the result."
        alerts = [withdraw(state.firing.pop(each), why, state.corrections) for each in sorted(gone)]
        for index, alert in raised:
            alerts.append(alert)
            state.sent[alert.id] = index
            if alert.state == "firing" and alert.incident in current:
                state.firing[alert.incident] = alert
            else:
                state.firing.pop(alert.incident, None)
        # An incident may have fired anew, though the alert that ends it was sent before.
        last = {alert.incident: alert for _, alert in raised}.values()
        over = [each for each in last if each.state == "firing" and each.incident not in current]
        alerts += [withdraw(each, why, state.corrections) for each in over]
        # A revision can bring back an incident that was resolved, or make one critical that fired
        # mildly. Subscribers drop an id that they have seen, so it fires under a new one.
        revived = [
            alert
            for incident, alert in current.items()
            if (told := state.firing.get(incident)) is None
            or (alert.severity == "critical" and told.severity != "critical")
        ]
        for alert in revived:
            state.firing[alert.incident] = replace(alert, id=derive_id(alert.id, state.corrections))
            alerts.append(state.firing[alert.incident])
        for incident, told in state.firing.items():
            if incident in current and told.features != current[incident].features:
                state.firing[incident] = replace(told, features=current[incident].features)
        state.corrections += bool(gone or over or revived)
        return alerts

    def _advance_base(self, verdicts: list[WindowVerdict], front: int) -> None:
        state = self._state
        old = sum(each.index <= front for each in verdicts) - max(_RECOUNTED, int(state.reach))
        excess = len(verdicts) - self._max_verdicts
        for at, verdict in enumerate(verdicts[: max(old, excess, 0)]):
            if self.counted and self.counted[0] is verdict:
                list(self._base.step(self.counted.pop(0)))  # Its alerts have been announced.
            elif at >= excess:
                break
            del state.verdicts[verdict.index]
            state.base_index, state.reach = verdict.index, max(state.reach - _REACH_DECAY, 0)
        kept = state.verdicts.keys() | {each.first for each in self._accepts}
        state.sent = {key: at for key, at in state.sent.items() if at in kept}
