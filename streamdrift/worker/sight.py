"""What the live page says first of a monitor: whether it can see, and then what is wrong.

The worker's own status decides the first, so it holds even while Kafka cannot be read.
"""

import time
from dataclasses import dataclass

from streamdrift.config.base import SECOND
from streamdrift.engine import config_fingerprint
from streamdrift.engine.baselines import accept_in_force
from streamdrift.engine.muting import mutes_in_force
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.outages import Unavailable
from streamdrift.records.control_reports import AcceptReport, MuteReport
from streamdrift.records.events import Alert, Result
from streamdrift.records.measures import SEVERITIES
from streamdrift.report import wording
from streamdrift.report.facts import too_thin
from streamdrift.report.incident_views import title
from streamdrift.report.page_model import Tone, Verdict
from streamdrift.worker.feed import Snapshot
from streamdrift.worker.status import Health, MonitorStatus
from streamdrift.worker.store import LatestWindow

# The first of these that holds is the headline, so a cause comes before its consequences.
_HEADLINES = {
    "failed": "Cannot see: the monitor cannot run",
    "brokers": "Cannot see: Kafka does not answer",
    "stuck": "Cannot see: the worker is stuck",
    "standby": "Standing by on another reference or window",
    "starting": "The worker is starting",
    "unreadable": "This page cannot read the monitor's topics",
    "group": "Cannot see: the worker is not in its group",
    "registry": "Cannot see: the schema registry does not answer",
    "stalled": "Cannot see: a partition is not being read",
    "rejected": "Cannot see: most records are rejected",
    "future": "Cannot see: event times lie in the future",
    "duplicates": "Cannot see: rows are duplicates",
    "thin": "Cannot see: windows are too thin",
    "no_data": "Cannot see: no data",
    "outputs": "Cannot see the model's outputs",
    "labels": "Cannot see the labels",
}
_NOT_LIVE = ("failed", "brokers", "stuck", "standby", "starting", "unreadable")
_HARMLESS = ("standby", "starting")
_STANDBY = (
    "Other workers run this monitor with another reference or window, so the windows on this page "
    "no longer change. Open the page of one of those, or stop them to let this worker take over."
)
_TONES: tuple[Tone, ...] = ("blind", "alarm", "watch", "unknown", "calm")

# A result is late once the next one is this many seconds overdue.
_OVERDUE = 15


@dataclass(frozen=True)
class Sight:
    name: str
    verdict: Verdict
    live: bool
    """Whether the page follows the stream."""
    age: float | None
    """Seconds since the latest window ended, if it has times."""
    firing: list[Alert]

    @property
    def rank(self) -> tuple[int, int, int, str]:
        """Sorts the worst first."""
        worst = max((SEVERITIES.index(each.severity) for each in self.firing), default=-1)
        return _TONES.index(self.verdict.tone), -worst, -len(self.firing), self.name

    @property
    def title(self) -> str:
        troubled = self.firing or self.verdict.tone == "blind"
        return f"{'⚠ ' * bool(troubled)}{self.verdict.headline} · {self.name}"


def look(
    status: Health, snapshot: Snapshot | None = None, trouble: StreamdriftError | None = None
) -> Sight:
    """Without a `snapshot` of the topics, go by what the evaluating worker has shared."""
    firing, latest = _observed(status, None if trouble else snapshot)
    problems = _problems(status, firing, latest, trouble)
    age = time.time() - latest.window.end.timestamp() if latest and latest.window.end else None
    firing = [each for each in firing if each.kind != "no_data"] if problems else firing
    incidents = _name(firing, dated=snapshot is not None and trouble is None)
    notices = [*snapshot.caveats] if snapshot and "thin" not in problems else []
    if isinstance(status, MonitorStatus):
        notices += _controls(status)
    if problems:
        cause = next((each for each in _HEADLINES if each in problems), None)
        said = list(dict.fromkeys([problems.get(cause or ""), *problems.values()]))
        lede, *more = filter(None, said)
        tone: Tone = "unknown" if cause in _HARMLESS else "blind"
        more += [f"Open: {incidents}."] if firing else []
        verdict = Verdict(tone, _HEADLINES.get(cause or "", "Cannot see"), lede, more + notices)
    else:
        assert isinstance(status, MonitorStatus)
        tone, headline = _tone(firing), incidents
        if not firing:
            tone, headline = _without_incidents(status, latest, age)
        lede = snapshot.recent if snapshot else firing[0].summary if firing else ""
        if latest is None and not firing:
            lede = "The first result appears when a window ends."
        verdict = Verdict(tone, headline, lede, notices)
    return Sight(status.name, verdict, problems.keys().isdisjoint(_NOT_LIVE), age, firing)


def _observed(
    status: Health, snapshot: Snapshot | None
) -> tuple[list[Alert], Result | LatestWindow | None]:
    """Return the open incidents, the most severe first, and the latest window."""
    if not isinstance(status, MonitorStatus):
        return [], None
    source = snapshot or status.outlook
    firing = sorted(source.firing, key=lambda each: -SEVERITIES.index(each.severity))
    latest = source.latest
    return firing, latest if latest and latest.reference == status.reference.hash else None


def _problems(
    status: Health,
    firing: list[Alert],
    latest: Result | LatestWindow | None,
    trouble: StreamdriftError | None,
) -> dict[str, str]:
    problems = dict(status.causes)
    if not status.alive:
        problems["stuck"] = "The monitor has done nothing for two minutes."
    if trouble is not None and "brokers" not in problems:
        problems["brokers" if isinstance(trouble, Unavailable) else "unreadable"] = str(trouble)
    if not isinstance(status, MonitorStatus):
        return problems or {"starting": "The monitor has not been read yet."}
    if status.standby:
        return problems | {"standby": _STANDBY}
    if not status.evaluating:
        problems = status.outlook.blind | problems
    if latest and latest.status == "insufficient_data" and "duplicates" not in problems:
        problems.setdefault("thin", f"The latest window has {too_thin(latest.window.rows)}.")
    if silent := [each.summary for each in firing if each.kind == "no_data"]:
        problems["no_data"] = silent[-1]
    return problems


def _tone(firing: list[Alert]) -> Tone:
    grave = any(each.kind == "drift" or each.severity == "critical" for each in firing)
    return "alarm" if grave else "watch"


def _name(firing: list[Alert], *, dated: bool) -> str:
    if len(firing) != 1:
        more = [f"{len(firing) - 2} more"] * (len(firing) > 2)
        return "; ".join([*map(title, firing[:2]), *more])
    (alert,) = firing
    dated = dated and bool(alert.window.rows) and alert.kind != "data_quality"
    return title(alert) + f" since {wording.name(alert.window)}" * dated


def _without_incidents(
    status: MonitorStatus, latest: Result | LatestWindow | None, age: float | None
) -> tuple[Tone, str]:
    window = status.monitor.window
    if latest is None:
        return "unknown", "No results yet"
    if latest.status == "drift":
        return "watch", "The latest window drifted"
    if window.every and age is not None:
        due = (window.every + window.effective_grace + window.idle) / SECOND
        if age > due + _OVERDUE:
            return "unknown", "No drift, but no recent window"
    if isinstance(latest, Result) and latest.basis and latest.basis.windows > 1:
        return "calm", "No drift now, on thin windows"
    return "calm", "No drift now"


def _controls(status: MonitorStatus) -> list[str]:
    if not status.controls:
        return []
    mutes = mutes_in_force(status.controls, time.time_ns() // 1_000)
    accept = accept_in_force(status.controls, config_fingerprint(status.monitor, status.reference))
    reports = [*map(MuteReport.of, mutes), *([AcceptReport.of(accept)] if accept else [])]
    return list(map(str, reports))
