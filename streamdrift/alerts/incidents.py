"""Drift incidents, one for each group of causes that began together.

Each finding of a window goes to the open incident that accounts for it. The findings that are left
open a new incident, under the rules of `lifecycle`, so an open incident never hides a new fault. A
cause leaves its incident once it has not been seen for some windows, and the incident is resolved
when it has none left.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import field

from streamdrift.alerts.causes import (
    DISTRIBUTION,
    JOINT,
    WHOLE,
    Cause,
    causes_of,
    features_of,
    is_vague,
)
from streamdrift.alerts.lifecycle import (
    AlertContent,
    AlertFactory,
    IncidentState,
    Signal,
    lead_sentence,
)
from streamdrift.alerts.verdict import WindowVerdict
from streamdrift.config import Monitor
from streamdrift.config.base import DAY
from streamdrift.records.events import Alert, to_microseconds
from streamdrift.records.measures import SEVERITIES, Finding
from streamdrift.records.stored import Stored
from streamdrift.windows.watermark import BEFORE_ALL

# Unless `fire_after` is set, drift fires on its second window, or at once at this strength.
DECISIVE_STRENGTH = 1.5
_LEADING_FINDINGS = 3

# A cause has come back if it returns within this time. That covers nightly causes on hourly windows
# and weekly ones on daily windows, and leaves out the seasons of the year.
MAX_PATIENCE, _MAX_MEMORY = 24, 60 * DAY
# Each return makes its incident wait so many times longer before it is resolved: 8 windows after
# the first, which spans the days between two weekends.
_BACKOFF = 4

# A feature has crept over its limit if it had this share of its strength in the windows before.
# Those of a calm feature average 0.35 to 0.45 of the limit.
_CREEP = 0.6


class Incident(Stored):
    alert: Alert
    """The latest that fired."""
    causes: dict[int, list[Cause]] = {}
    """By the count of the window in which they were last seen."""
    gathering: int = 0
    """Up to this count every new cause joins it, since a fault may have begun late in a window."""
    returns: int = 0
    critical: int = 0
    """Critical windows in a row."""
    seen: int = 0
    """The index of the last window that had one of its causes."""
    began: int = BEFORE_ALL
    """The index of the window in which it began, or last came back."""

    def since(self, count: int) -> list[Cause]:
        return [cause for seen, causes in self.causes.items() if seen >= count for cause in causes]


class IncidentsState(Stored):
    count: int = 0
    """How many windows have been judged."""
    open: list[Incident] = []
    ended: list[Incident] = []
    """Those that may still come back."""
    opening: IncidentState = field(default_factory=IncidentState)
    """The streak of windows with findings that belong to no incident."""
    unexplained: list[str] = []
    """The features of the last window's such findings."""
    strengths: list[float] = []
    """Each feature's strength of late."""


class DriftIncidents:
    def __init__(self, monitor: Monitor, factory: AlertFactory, state: IncidentsState) -> None:
        self.state, self._factory, self._settings = state, factory, monitor.alerts
        self._places = {name: at for at, name in enumerate(monitor.input.features)}
        self._numbers = set(monitor.input.numeric)
        self._memory = min(MAX_PATIENCE, _MAX_MEMORY // (monitor.window.every or 1))
        if monitor.alerts.resolve_after:
            self._memory = 0  # The user has said when an incident is over.

    @property
    def firing(self) -> list[Alert]:
        return [incident.alert for incident in self.state.open]

    def step(self, verdict: WindowVerdict, findings: list[Finding]) -> Iterator[Alert]:
        """Count a judged window, of whose findings these may raise an alert."""
        state = self.state
        state.count += 1
        shares: list[list[Finding]] = [[] for _ in state.open]
        known, new = list(map(self._known, state.open)), list[Finding]()
        last = None
        for finding in sorted(findings, key=is_vague):
            at = self._owner(finding, known, verdict)
            share = new if at is None else shares[at]
            # A vague finding goes with the others, and so keeps no other incident open.
            last = last if last is not None and is_vague(finding) else share
            last.append(finding)
        for incident, share in zip(list(state.open), shares, strict=True):
            yield from self._follow(incident, share, verdict)
        state.ended = [each for each in state.ended if verdict.index - each.seen <= self._memory]
        certain = [each for each in new if (each.strength or np.inf) >= verdict.doubt]
        yield from self._open(
            certain if any(each in certain for each in _specific(new)) else [], verdict
        )

        state.unexplained = [name for finding in new for name in finding.features]
        if verdict.strengths:
            before = state.strengths or verdict.strengths
            state.strengths = (np.add(before, verdict.strengths) / 2).tolist()

    def accept(
        self, features: Collection[str], notice: AlertContent, at: object
    ) -> Iterator[Alert]:
        """Resolve the incidents that an accept of these features, or of all if none, covers."""

        def stays(cause: Cause) -> bool:
            return bool(features) and cause.feature not in features

        state = self.state
        state.opening, state.unexplained, state.strengths = IncidentState(), [], []
        for incident in state.open + state.ended:
            if features and set(features).isdisjoint(incident.alert.features):
                continue
            # What a feature's change did to its relations with the others goes with it.
            incident.causes = {
                seen: [each for each in causes if stays(each) and each.family not in (JOINT, WHOLE)]
                for seen, causes in incident.causes.items()
            }
            left = incident.since(state.count - self._patience(incident) + 1)
            if incident in state.open and not left:
                state.open.remove(incident)
                yield self._factory.resolve(incident.alert, notice, at)
            incident.alert = replace(incident.alert, features=features_of(left))

    def _patience(self, incident: Incident) -> int:
        """Return for how many windows a cause must stay away to be over."""
        usual = self._settings.good_windows
        return max(min(int(usual * _BACKOFF**incident.returns), self._memory), usual)

    def _known(self, incident: Incident) -> set[Cause]:
        """Return the causes that need no new alert. A fault that was over is news again."""
        lasting = incident.since(self.state.count - self._patience(incident))
        earlier = incident.since(self.state.count - self._memory)
        return {*lasting, *(cause for cause in earlier if cause.family in (DISTRIBUTION, JOINT))}

    def _owner(
        self, finding: Finding, known: Sequence[set[Cause]], verdict: WindowVerdict
    ) -> int | None:
        """Return the place of the open incident to which a finding belongs, if there is one."""
        if finding.kind == "unseen" and finding.features[0] in self._numbers:
            # New values of a number are one more way to describe a change in its distribution.
            finding = replace(finding, kind="share")
        causes, state = causes_of(finding), self.state
        for at, held in enumerate(known):
            if not held.isdisjoint(causes):
                return at
        for at, held in enumerate(known):
            if _accounts_for(held, finding) or state.count <= state.open[at].gathering:
                return at
        if causes[0].family == DISTRIBUTION and self._crept(finding, verdict):
            for at, held in enumerate(known):
                if any(cause.family == DISTRIBUTION for cause in held):
                    return at
        return None

    def _crept(self, finding: Finding, verdict: WindowVerdict) -> bool:
        """Was the feature near its limit already, and so part of a change that is under way?"""
        name, before = finding.features[0], self.state.strengths
        known = before and verdict.strengths and name in self._places
        if name in self.state.unexplained or not known:
            return False
        at = self._places[name]
        return before[at] >= _CREEP * max(verdict.strengths[at], 1)

    def _strength(self, cause: Cause, verdict: WindowVerdict) -> float:
        at = self._places.get(cause.feature or "")
        return 0 if at is None or cause.segment or not verdict.strengths else verdict.strengths[at]

    def _follow(
        self, incident: Incident, findings: list[Finding], verdict: WindowVerdict
    ) -> Iterator[Alert]:
        state, notice = self.state, _content(findings, verdict)
        self._note(incident, findings, verdict)
        critical = bool(findings) and notice.severity == "critical"
        incident.critical = incident.critical + 1 if critical else 0
        lasting = incident.critical >= self._settings.bad_windows
        if not incident.since(state.count - self._patience(incident) + 1):
            state.open.remove(incident)
            state.ended.append(incident)
            summary = "The data is back within the reference's range."
            if verdict.status == "drift" or state.open:
                summary = lead_sentence("No longer seen", incident.alert.findings)
            over = AlertContent(summary, verdict.window, shift=verdict.shift)
            yield self._factory.resolve(incident.alert, over, verdict.index)
        elif lasting and incident.alert.severity != "critical":
            incident.alert = self._factory.escalate(incident.alert, notice, verdict.index)
            yield incident.alert

    def _open(self, findings: list[Finding], verdict: WindowVerdict) -> Iterator[Alert]:
        state, signal = self.state, Signal.BAD if findings else Signal.GOOD
        strength = max((each.strength or verdict.strength or 0 for each in findings), default=0)
        # A finding gives the simplest description, which may not be its feature's strongest test.
        taken = {name for alert in self.firing for name in alert.features}
        causes = (each for it in findings for each in causes_of(it) if each.feature not in taken)
        strength = max([strength, *(self._strength(each, verdict) for each in causes)])
        if strength >= DECISIVE_STRENGTH and not self._settings.fire_after:
            signal = Signal.DECISIVE
        windows = state.opening.streak + 1
        if not state.opening.flips(signal, self._settings.bad_windows, 0):
            return
        notice = _content(findings, verdict)
        recent = (
            each
            for each in state.open + state.ended[::-1]
            if not set(causes_of(findings[0])).isdisjoint(each.since(state.count - self._memory))
        )
        if incident := next(recent, None):
            if incident in state.open:
                # Its resolution must reach whoever was paged for it.
                worst = max(incident.alert.severity, notice.severity, key=SEVERITIES.index)
                notice = replace(notice, severity=worst)
            (state.ended if incident in state.ended else state.open).remove(incident)
            incident.alert = self._factory.escalate(incident.alert, notice, verdict.index)
            incident.returns += 1
        else:
            incident = Incident(self._factory.fire("drift", notice, verdict.index))
        incident.gathering, incident.began = state.count - windows + 2, verdict.index - windows + 1
        incident.critical = int(notice.severity == "critical")
        self._note(incident, findings, verdict)
        state.open.append(incident)
        yield incident.alert

    def _note(self, incident: Incident, findings: list[Finding], verdict: WindowVerdict) -> None:
        count = self.state.count
        seen = dict.fromkeys(cause for finding in findings for cause in causes_of(finding))
        # A feature's finding may be another incident's, while its distribution is still off.
        seen |= dict.fromkeys(
            cause
            for cause in incident.since(count - self._patience(incident))
            if cause.family == DISTRIBUTION and self._strength(cause, verdict) > 1
        )
        kept = max(self._memory, self._patience(incident))
        causes = {
            at: [cause for cause in causes if cause not in seen]
            for at, causes in incident.causes.items()
            if at >= count - kept
        } | {count: list(seen)}
        incident.causes = {at: each for at, each in causes.items() if each}
        if seen:
            incident.seen = verdict.index
        named = features_of(incident.since(count - self._patience(incident) + 1))
        if not set(named) <= set(incident.alert.features):
            features = list(dict.fromkeys([*incident.alert.features, *named]))
            incident.alert = replace(incident.alert, features=features)
        if not verdict.strengths:
            # An earlier release stored this verdict, with only some of its findings.
            incident.gathering = count + 1


def take_over(stored: IncidentState, every: int | None) -> IncidentsState:
    """Continue the one drift incident that release 0.1.0 kept. It stood for every cause."""
    if stored.firing is None:
        return IncidentsState(opening=stored)
    causes, window = {-stored.streak: [Cause(WHOLE)]}, stored.firing.window
    began = to_microseconds(window.start) // every if every and window.start else window.index or 0
    incident = Incident(stored.firing, causes, gathering=1, critical=stored.critical, began=began)
    return IncidentsState(open=[incident])


def _accounts_for(known: set[Cause], finding: Finding) -> bool:
    return any(cause.accounts_for(other) for other in causes_of(finding) for cause in known)


def _specific(findings: list[Finding]) -> list[Finding]:
    """Leave out the vague findings, unless there are no others."""
    return [each for each in findings if not is_vague(each)] or findings


def _content(findings: list[Finding], verdict: WindowVerdict) -> AlertContent:
    """An incident has its window's severity, unless the window has other causes too."""
    severity = verdict.severity
    if len(findings) < len(verdict.findings):
        graded = (each.severity or severity for each in _specific(findings))
        severity = max(graded, key=SEVERITIES.index, default=severity)
    return AlertContent(
        lead_sentence("Drift", findings),
        verdict.window,
        severity,
        findings[:_LEADING_FINDINGS],
        verdict.shift,
        features_of(cause for each in findings for cause in causes_of(each)),
    )
