"""Incidents as a page lists them: each with its history, and links to the windows that show it."""

from dataclasses import dataclass, field
from datetime import timedelta

from streamdrift.records.commands import rows_command
from streamdrift.records.events import Alert, to_datetime
from streamdrift.records.measures import SEVERITIES, Finding, Severity
from streamdrift.report import wording
from streamdrift.report.facts import sentence
from streamdrift.report.run_summary import Incident
from streamdrift.report.timeline import Point, Timeline, window_key
from streamdrift.wording import listing

# These keep the page readable: the ended incidents that are shown unfolded, the incidents that are
# listed at all, and the steps of one.
_LEADING_INCIDENTS = 5
_MAX_INCIDENTS = 300
_MAX_STEPS = 7
# An incident's worst window is mentioned if its test is over this multiple of any alert's.
_WORSE_FACTOR = 1.25

# Why an incident ended, if not by the windows that followed it. Its last summary begins so.
_ENDINGS = {
    "Withdrawn": "withdrawn",
    "Accepted": "accepted",
    "The monitor's reference or window changed": "closed by a refit",
}
# A worker raises these as records come or fail to, so their window may lie long before them.
_BY_THE_CLOCK = ("no_data", "data_quality")
_TITLES = wording.KINDS | {"performance": "Poor performance"}


@dataclass(frozen=True)
class Link:
    text: str
    address: str | None = None


@dataclass(frozen=True)
class Step:
    """One event in an incident's history."""

    what: str
    when: str
    severity: Severity | None = None
    links: list[Link] = field(default_factory=list)
    effect: str | None = None


@dataclass(frozen=True)
class IncidentView:
    id: str
    title: str
    severity: Severity
    ending: str | None
    """Why it ended, or None while it is open."""
    steps: list[Step]
    command: str | None


def title(alert: Alert) -> str:
    """Name the kind of an incident and what it concerns."""
    kind = _TITLES[alert.kind]
    return f"{kind} in {listing(alert.features, limit=2)}" if alert.features else kind


class IncidentList:
    """A report puts the gravest first. A `live` page puts the open ones first, then the latest."""

    def __init__(self, timeline: Timeline, points: list[Point], *, live: bool) -> None:
        self._timeline, self._points, self._live = timeline, points, live
        incidents = list(timeline.summary.incidents.values())
        opened = [each for each in incidents if each.resolved is None]
        if live:
            ended = [each for each in reversed(incidents) if each.resolved]
            ranked = sorted(opened, key=self._weight) + ended
            order = "The open ones come first, then the latest."
        else:
            ranked = sorted(incidents, key=self._weight)
            order = "The most severe come first, and of those the longest."
        views = list(map(self._view, ranked[:_MAX_INCIDENTS]))
        unfolded = max(_LEADING_INCIDENTS, len(opened) * live)
        self.leading, self.others = views[:unfolded], views[unfolded:]
        self.omitted = len(incidents) - len(views)
        self.heading = wording.count(len(incidents), "incident")
        still = f"{len(opened) or 'None'} open{'' if live else ' at the end'}."
        self.caption = f"{still} {order}" if len(incidents) > 1 else ""

    def _weight(self, incident: Incident) -> tuple[int, int]:
        return -SEVERITIES.index(incident.severity), -len(self._windows(incident))

    def _windows(self, incident: Incident) -> range:
        resolved = incident.resolved
        return self._timeline.between(incident.fired.window, resolved.window if resolved else None)

    def _view(self, incident: Incident) -> IncidentView:
        fired, resolved = incident.fired, incident.resolved
        return IncidentView(
            id=fired.incident,
            title=title(incident.alerts[-1]),
            severity=incident.severity,
            ending=_ending(resolved) if resolved else None,
            steps=self._history(incident),
            command=rows_command(fired) if self._live and self._is_ours(fired) else None,
        )

    def _history(self, incident: Incident) -> list[Step]:
        alerts = incident.alerts
        steps = list(map(self._step, alerts, [None, *alerts]))
        if peak := self._peak(incident):
            point, finding = peak
            key = window_key(point.window) or 0
            place = sum((window_key(each.window) or 0) < key for each in alerts)
            place = max(1, min(place, len(steps) - bool(incident.resolved)))
            links = [self._link(point, finding)]
            steps.insert(place, Step("At its worst", wording.name(point.window), links=links))
        if (excess := len(steps) - _MAX_STEPS) > 1:
            steps[3 : 3 + excess] = [Step(f"{excess:,} more steps", "")]
        return steps

    def _step(self, alert: Alert, before: Alert | None) -> Step:
        if alert.state == "resolved":
            ending = _ending(alert)
            when = self._when(alert, by_the_clock=ending != "resolved")
            return Step(ending.capitalize(), when, links=[Link(alert.summary)])
        what = "Fired again"
        if before is None or before.state == "resolved":
            what = "Came back" if before else "Fired"
        elif alert.severity == "critical" and before.severity != "critical":
            what = "Turned critical"
        found = self._timeline.between(alert.window, alert.window) if alert.window.rows else ()
        point = self._points[found[0]] if found and self._is_ours(alert) else None
        links = [self._link(point, each) for each in alert.findings[: 1 if before else None]]
        if not links or alert.kind == "performance":
            links = [Link(alert.summary, wording.address(point.window) if point else None)]
        effect = None if before else alert.shift.message
        return Step(what, self._when(alert), alert.severity, links, effect)

    def _when(self, alert: Alert, *, by_the_clock: bool = False) -> str:
        published = self._timeline.published.get(alert.id)
        if published is not None and (by_the_clock or alert.kind in _BY_THE_CLOCK):
            return wording.moment(to_datetime(published * 1_000), timedelta(seconds=1))
        return wording.dated_name(alert.window)

    def _link(self, point: Point | None, finding: Finding) -> Link:
        if point is None:
            return Link(sentence(finding))
        subject = self._timeline.subject(finding)
        messages = [each.message for each in point.findings]
        address = wording.address(
            point.window,
            feature=None if subject is None else self._timeline.names[subject],
            segment=finding.segment,
            finding=messages.index(finding.message) if finding.message in messages else None,
        )
        return Link(sentence(finding), address)

    def _peak(self, incident: Incident) -> tuple[Point, Finding] | None:
        """Return the incident's strongest finding, if it is clearly worse than its alerts say."""
        told = [each for alert in incident.alerts for each in alert.findings[:1]]
        if incident.fired.kind != "drift" or not self._is_ours(incident.fired):
            return None
        causes = [(each.kind, each.features, each.segment) for each in told]
        own = (
            (self._points[at], finding)
            for at in self._windows(incident)
            for finding in self._points[at].findings
            if (finding.kind, finding.features, finding.segment) in causes
        )
        peak = max(own, key=lambda each: each[1].strength or 0, default=None)
        known = max((each.strength or 0 for each in told), default=0)
        return peak if peak and (peak[1].strength or 0) > _WORSE_FACTOR * known else None

    def _is_ours(self, alert: Alert) -> bool:
        return alert.reference == self._timeline.reference_hash


def _ending(resolved: Alert) -> str:
    known = (why for start, why in _ENDINGS.items() if resolved.summary.startswith(start))
    return next(known, "resolved")
