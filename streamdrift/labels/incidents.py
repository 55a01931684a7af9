"""Turning windows' performance into alerts, although labels come for any window at any time.

The windows are counted in order, as for drift, which gives *episodes*: stretches from a firing to
its resolution. Each new label may move an episode's ends, so subscribers are told only of what is
news: an episode that overlaps none that they know, the end of the open one, or that it is gone.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import field

from streamdrift.alerts.lifecycle import AlertContent, AlertFactory, IncidentState, Signal, withdraw
from streamdrift.config import Alerting
from streamdrift.records.events import Alert
from streamdrift.records.ids import derive_id
from streamdrift.records.stored import Stored
from streamdrift.windows.watermark import AFTER_ALL, BEFORE_ALL


class Verdict(NamedTuple):
    signal: Signal
    notice: AlertContent


class IncidentsState(Stored):
    base: IncidentState = field(default_factory=IncidentState)
    """The count of the windows that are closed."""
    firing: Alert | None = None
    """As subscribers were told."""
    since: int = BEFORE_ALL
    """The first window of the episodes that `firing` stands for."""
    ended: list[tuple[int, int]] = []
    """The first and last window of each episode whose end subscribers were told."""
    corrections: int = 0


@dataclass
class _Episode:
    first: int
    alerts: list[Alert]
    last: int = AFTER_ALL


class PerformanceIncidents:
    def __init__(self, factory: AlertFactory, settings: Alerting, state: IncidentsState) -> None:
        self.state = state
        self.verdicts: dict[int, Verdict] = {}
        """Of the open windows that could be judged."""
        self._factory = factory
        self._settings = settings

    def announce(self) -> list[Alert]:
        """Count the verdicts, and return the alerts that subscribers have not had yet."""
        state, alerts = self.state, list[Alert]()
        episodes = self._episodes()
        if state.firing is not None:
            ongoing = [each for each in episodes if each.last >= state.since]
            episodes = episodes[: len(episodes) - len(ongoing)]
            alerts += self._follow(state.firing, ongoing)
        for episode in episodes:
            known = any(episode.first <= b and a <= episode.last for a, b in state.ended)
            if episode.last == AFTER_ALL:
                state.corrections += known
                alerts += map(self._renamed, episode.alerts)
                state.firing, state.since = alerts[-1], episode.first
            elif not known and episode.first > BEFORE_ALL:
                alerts += map(self._renamed, episode.alerts)
                state.ended.append((episode.first, episode.last))
        return alerts

    def close(self, cutoff: int) -> None:
        """Count the windows below `cutoff` for good."""
        for number in sorted(each for each in self.verdicts if each < cutoff):
            list(self._count(self.state.base, number))
            del self.verdicts[number]
        self.state.ended = [each for each in self.state.ended if each[1] >= cutoff]

    def _episodes(self) -> list[_Episode]:
        count = copy(self.state.base)
        episodes = [_Episode(BEFORE_ALL, [count.firing])] if count.firing else []
        for number in sorted(self.verdicts):
            for alert in self._count(count, number):
                if not episodes or episodes[-1].last < AFTER_ALL:
                    episodes.append(_Episode(number, []))
                episodes[-1].alerts.append(alert)
                if alert.state == "resolved":
                    episodes[-1].last = number
        return episodes

    def _count(self, count: IncidentState, number: int) -> Iterator[Alert]:
        signal, notice = self.verdicts[number]
        return count.count("performance", signal, notice, number, self._factory, self._settings)

    def _follow(self, firing: Alert, episodes: list[_Episode]) -> Iterator[Alert]:
        """Bring the open incident up to date with the episodes that it stands for."""
        state = self.state
        if not episodes:
            state.firing, state.corrections = None, state.corrections + 1
            yield withdraw(firing, "Withdrawn: labels that arrived later revised the result.", 0)
            return
        state.since, latest = min(state.since, episodes[0].first), episodes[-1].alerts[-1]
        same = replace(latest, incident=firing.incident)
        if latest.state == "resolved":
            state.firing = None
            state.ended.append((state.since, episodes[-1].last))
            at = episodes[-1].last
            yield replace(
                same, id=derive_id(same.incident, "resolved", at), severity=firing.severity
            )
        elif latest.severity == "critical" and firing.severity != "critical":
            state.firing = replace(same, id=derive_id(same.incident, "critical"))
            yield state.firing

    def _renamed(self, alert: Alert) -> Alert:
        """Subscribers drop an id that they have seen, so what fires anew needs another."""
        if not (count := self.state.corrections):
            return alert
        return replace(
            alert, id=derive_id(alert.id, count), incident=derive_id(alert.incident, count)
        )
