"""The life of an incident.

Each kind of alert is calm or firing. A window either agrees with that state, which ends a streak,
or disagrees, which lengthens it. A long enough streak flips the state and emits one alert:

    state    window    streak reached    →  state    alert
    calm     bad       fire_after           firing   firing
    calm     decisive  at once              firing   firing
    firing   good      resolve_after        calm     resolved

So an incident fires and then resolves. In between it speaks at most once: one that began mildly
fires again when it has turned critical, or whoever is paged only for that would never hear.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum

from streamdrift.config.monitor import Alerting
from streamdrift.records.events import Alert, AlertKind, AlertState, Window
from streamdrift.records.ids import derive_id
from streamdrift.records.measures import Finding, Severity, Shift
from streamdrift.records.stored import Stored


class Signal(Enum):
    GOOD = "good"
    BAD = "bad"
    DECISIVE = "decisive"


class IncidentState(Stored):
    """One kind of alert's place in the table above."""

    firing: Alert | None = None
    streak: int = 0
    critical: int = 0
    """Critical windows in a row."""

    def flips(self, signal: Signal, fire_after: int, resolve_after: int) -> bool:
        """Count a window. If that returns True, the caller sets `firing` to match."""
        calm = self.firing is None
        self.streak = 0 if (signal is Signal.GOOD) == calm else self.streak + 1
        needed = resolve_after if not calm else 1 if signal is Signal.DECISIVE else fire_after
        if self.streak < needed:
            return False
        self.streak = 0
        return True

    def escalates(self, severity: Severity, after: int) -> bool:
        """Count a window's severity. If that returns True, the caller sets `firing` to match."""
        self.critical = self.critical + 1 if severity == "critical" else 0
        return self.critical >= after and bool(self.firing and self.firing.severity != "critical")

    def count(
        self,
        kind: AlertKind,
        signal: Signal,
        notice: "AlertContent",
        at: object,
        factory: "AlertFactory",
        settings: Alerting,
    ) -> Iterator[Alert]:
        """Count a window, and yield the alert that it raises, if any."""
        flips = self.flips(signal, settings.bad_windows, settings.good_windows)
        escalates = self.escalates(notice.severity, settings.bad_windows)
        if self.firing is None:
            if flips:
                self.firing = factory.fire(kind, notice, at)
                yield self.firing
        elif flips:
            resolved, self.firing = factory.resolve(self.firing, notice, at), None
            yield resolved
        elif escalates:
            self.firing = factory.escalate(self.firing, notice, at)
            yield self.firing


@dataclass(frozen=True)
class AlertContent:
    """What an alert says."""

    summary: str
    window: Window
    severity: Severity = "warning"
    findings: list[Finding] = field(default_factory=list)
    shift: Shift = field(default_factory=Shift)
    features: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AlertFactory:
    """Writes one monitor's alerts. `at` places each in the data, which makes its id repeatable."""

    monitor: str
    reference: str
    fingerprint: str

    def fire(self, kind: AlertKind, notice: AlertContent, at: object) -> Alert:
        return self._write(derive_id(self.fingerprint, kind, at), kind, "firing", notice, at)

    def escalate(self, firing: Alert, notice: AlertContent, at: object) -> Alert:
        return self._write(firing.incident, firing.kind, "firing", notice, at)

    def resolve(self, firing: Alert, notice: AlertContent, at: object) -> Alert:
        # The severity stays, so that whatever routed the firing alert routes its end as well.
        notice = replace(notice, severity=firing.severity, features=firing.features)
        return self._write(firing.incident, firing.kind, "resolved", notice, at)

    def _write(
        self, incident: str, kind: AlertKind, state: AlertState, notice: AlertContent, at: object
    ) -> Alert:
        return Alert(
            id=derive_id(incident, state, at),
            revision=notice.window.rows,
            incident=incident,
            monitor=self.monitor,
            reference=self.reference,
            kind=kind,
            state=state,
            **vars(notice),
        )


def lead_sentence(what: str, findings: list[Finding]) -> str:
    return f"{what}: {findings[0].message}." if findings else f"{what}."


def withdraw(firing: Alert, why: str, at: object) -> Alert:
    """Resolve an incident for a reason other than the windows that followed it.

    `at` goes into the alert's id, so that two withdrawals of one incident have different ids.
    """
    return replace(
        firing,
        id=derive_id(firing.incident, "withdrawn", at),
        state="resolved",
        summary=why,
        findings=[],
        shift=Shift(),
    )


def supersede(firing: Alert) -> Alert:
    """Resolve an incident whose reference or window has been replaced."""
    return withdraw(firing, "The monitor's reference or window changed.", "superseded")
