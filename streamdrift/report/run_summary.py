"""Summarizes a run of results and alerts: its incidents, and whether the data drifted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streamdrift.config import Monitor
from streamdrift.records.events import Alert, Result, Window
from streamdrift.records.measures import SEVERITIES, Finding, Severity, Status
from streamdrift.report import wording

# If windows are flagged at over this multiple of the false-alarm rate, the run counts as drifted
# even without an alert. The margin is wide so that a calm run seldom passes it.
_FALSE_ALARM_MARGIN = 5
_DRIFT_KINDS = ("drift", "slow_drift", "performance")


class Seriousness(NamedTuple):
    """A sort key for windows, from the calmest to the most serious."""

    drifted: bool
    severity: int
    magnitude: float


def seriousness(result: Result) -> Seriousness:
    magnitude = result.shift.magnitude if result.status != "insufficient_data" else -1
    return Seriousness(result.status == "drift", SEVERITIES.index(result.severity), magnitude or 0)


def moved_features(findings: Sequence[Finding]) -> list[str]:
    """Name the features that moved.

    Reconstruction findings are used only if there are no others, since they also name features that
    merely correlate with one that moved.
    """
    direct = [each for each in findings if each.kind != "reconstruction" and each.features]
    return list(dict.fromkeys(name for each in direct or findings for name in each.features))


@dataclass(frozen=True)
class BacktestNotes:
    """What a report says of a backtest besides its results and alerts."""

    accounting: str = ""
    fault: Sequence[str] = ()
    """What was injected, and what came of it."""
    faulty: tuple[Window, Window] | None = None
    """The first and last windows that the fault touched."""
    struck: Sequence[str] = ()
    """The features that it struck."""


@dataclass
class Incident:
    alerts: list[Alert]
    """In order. It may fire again when it turns critical, and when its cause comes back."""

    @property
    def fired(self) -> Alert:
        return self.alerts[0]

    @property
    def escalated(self) -> Alert | None:
        """The alert with which it first turned critical, if it began more mildly."""
        critical = next((each for each in self.alerts if each.severity == "critical"), None)
        return None if critical is self.fired else critical

    @property
    def resolved(self) -> Alert | None:
        return self.alerts[-1] if self.alerts[-1].state == "resolved" else None

    @property
    def severity(self) -> Severity:
        return max((each.severity for each in self.alerts), key=SEVERITIES.index)

    @property
    def period(self) -> str:
        returns = sum(each.state == "resolved" for each in self.alerts[:-1])
        times = {0: "", 1: ", came back once"}.get(returns, f", came back {returns} times")
        end = (
            f"resolved at {wording.name(self.resolved.window)}" if self.resolved else "still firing"
        )
        return f"fired at {wording.dated_name(self.fired.window)}{times}, {end}"


@dataclass
class RunSummary:
    monitor: Monitor
    statuses: Counter[Status] = field(default_factory=Counter)
    incidents: dict[str, Incident] = field(default_factory=dict)
    """By id, in the order in which they fired."""

    def add_alert(self, alert: Alert) -> None:
        known = self.incidents.get(alert.incident)
        if known is None and alert.state == "firing":
            self.incidents[alert.incident] = Incident([alert])
        elif known is not None and all(each.id != alert.id for each in known.alerts):
            known.alerts.append(alert)

    @property
    def judged(self) -> int:
        return self.statuses["ok"] + self.statuses["drift"]

    @property
    def drifted(self) -> bool:
        """Whether drift raised an alert, or flagged more windows than false alarms can explain.

        One flagged window is not enough, since a long calm run is expected to have some.
        """
        chance = _FALSE_ALARM_MARGIN * self.monitor.thresholds.false_alarm_rate * self.judged
        return self.statuses["drift"] > min(chance, self.judged / 2) or any(
            each.fired.kind in _DRIFT_KINDS for each in self.incidents.values()
        )

    @property
    def headline(self) -> str:
        flagged, windows = self.statuses["drift"], wording.count(self.judged, "window")
        if not self.judged:
            return "Too few rows to judge" if self.statuses.total() else "No results yet"
        if not flagged and any(it.fired.kind == "performance" for it in self.incidents.values()):
            return f"Performance fell, with no drift in the features of {windows}"
        if self.drifted:
            return f"Drift in {flagged:,} of {windows}" if flagged else f"Slow drift over {windows}"
        return f"No {'lasting ' if flagged else ''}drift in {windows}"

    @property
    def caveats(self) -> list[str]:
        """Sentences on what the headline leaves out."""
        sentences = []
        if (flagged := self.statuses["drift"]) and not self.drifted:
            sentences.append(f"{flagged:,} drifted in isolation, which false alarms can explain.")
        if small := self.statuses["insufficient_data"]:
            sentences.append(f"{wording.count(small, 'window')} had too few rows to judge.")
        return sentences

    def __str__(self) -> str:
        return " ".join([f"{self.headline}.", *self.caveats])
