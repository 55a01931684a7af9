"""Says so when the join cannot see: labels cannot be read, are unusable, or match no prediction."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import field

from streamdrift.alerts.lifecycle import AlertContent, AlertFactory, IncidentState, Signal
from streamdrift.alerts.verdict import MIN_BAD_RECORDS
from streamdrift.config import Alerting, Monitor
from streamdrift.config.base import SECOND, format_duration
from streamdrift.labels.reading import settings_of
from streamdrift.records.events import Alert, AlertKind, Window
from streamdrift.records.reasons import count_kinds, leading
from streamdrift.records.stored import Stored

Side = Literal["labels", "predictions"]

# A broker's restart, or a topic that is made just after the worker starts, pages no one.
_TROUBLE_LASTS = 15 * SECOND
# A share of bad records that stays near the limit must not fire and resolve by turns.
_DEVIATIONS = 3
_NO_WINDOW = Window(None, None, 0)
_AT_ONCE = Alerting(resolve_after=1)


class Tally(Stored):
    """One side's records since they were last judged."""

    good: int = 0
    reasons: dict[str, int] = {}
    mostly_bad: str | None = None
    """What was said when they were last judged, if most of them were bad."""


class HealthState(Stored):
    labels: Tally = field(default_factory=Tally)
    predictions: Tally = field(default_factory=Tally)
    unanswered_since: int | None = None
    """When the first prediction came that no matching label has followed."""
    incidents: dict[str, IncidentState] = {}


class JoinHealth:
    def __init__(self, monitor: Monitor, factory: AlertFactory, state: HealthState) -> None:
        self.state = state
        self.blind: str | None = None
        """Why performance cannot be seen now, if it cannot."""
        self._monitor = monitor
        self._factory = factory
        self._troubled_since: int | None = None

    def count(self, side: Side, good: int, reasons: Iterable[str] | Counter[str]) -> None:
        tally: Tally = getattr(self.state, side)
        tally.good += good
        count_kinds(tally.reasons, Counter(reasons))

    def judge_records(self, now: int) -> list[Alert]:
        return [*self._judge("labels", now), *self._judge("predictions", now)]

    def check(self, now: int, trouble: str | None, *, caught_up: bool) -> list[Alert]:
        """`trouble` says why a topic cannot be read, if one cannot."""
        state, within = self.state, settings_of(self._monitor).within
        alerts: list[Alert] = []
        self._troubled_since = (self._troubled_since or now) if trouble else None
        silence = None
        if state.unanswered_since is not None and now - state.unanswered_since > within:
            silence = (
                f"No label has matched a prediction for {format_duration(within)}. Check that "
                "labels are sent, and that labels.id and input.id hold the same ids."
            )
        # While there is a backlog, or a trouble is new, there is no telling either way.
        lasts = now - (self._troubled_since or now) >= _TROUBLE_LASTS
        if lasts or (caught_up and not trouble):
            problem = (trouble or silence) if self._monitor.alerts.no_data else None
            summary = f"Performance is not watched. {problem}" if problem else None
            alerts += self._set("no_data", "reading", summary, "Labels are joined again.", now)
        bad = state.labels.mostly_bad or state.predictions.mostly_bad
        self.blind = trouble or bad or (silence if caught_up else None)
        return alerts

    def _judge(self, side: Side, now: int) -> Iterator[Alert]:
        """Judge a side's records once chance cannot explain how many, or how few, are bad."""
        tally, share = getattr(self.state, side), self._monitor.alerts.bad_share
        bad = sum(tally.reasons.values())
        total, summary = tally.good + bad, None
        allowed = share * total
        if max(bad, allowed) < MIN_BAD_RECORDS or abs(bad - allowed) < _DEVIATIONS * allowed**0.5:
            return
        if bad > allowed:
            what = f"{bad / total:.0%} of {total:,} {side} cannot be joined"
            summary = f"{what}: {leading(tally.reasons)}."
        setattr(self.state, side, Tally(mostly_bad=summary if bad > tally.good else None))
        yield from self._set("data_quality", side, summary, f"The {side} are usable again.", now)

    def _set(
        self, kind: AlertKind, cause: str, problem: str | None, recovery: str, now: int
    ) -> Iterator[Alert]:
        incident = self.state.incidents.setdefault(cause, IncidentState())
        signal = Signal.DECISIVE if problem else Signal.GOOD
        notice = AlertContent(problem or recovery, _NO_WINDOW)
        return incident.count(kind, signal, notice, (cause, now), self._factory, _AT_ONCE)
