"""Turning windows' verdicts into alerts. Each window is counted once, in order."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from msgspec import field

from streamdrift.alerts.incidents import (
    DECISIVE_STRENGTH,
    DriftIncidents,
    IncidentsState,
    take_over,
)
from streamdrift.alerts.lifecycle import (
    AlertContent,
    AlertFactory,
    IncidentState,
    Signal,
    lead_sentence,
)
from streamdrift.alerts.verdict import MIN_BAD_RECORDS, WindowVerdict
from streamdrift.alerts.volume import Volume, VolumeState
from streamdrift.config import Monitor
from streamdrift.evaluation.slow_drift import MEMORY, SlowDrift
from streamdrift.records.controls import Accept
from streamdrift.records.events import Alert, AlertKind, Window
from streamdrift.records.measures import Finding
from streamdrift.records.stored import Stored
from streamdrift.reference import Reference


class StateMachineState(Stored):
    incidents: dict[AlertKind, IncidentState] = {}
    """The kinds that have one incident at a time."""
    slow: Any = None
    latest: WindowVerdict | None = None
    drift: IncidentsState = field(default_factory=IncidentsState)
    volume: VolumeState = field(default_factory=VolumeState)
    judged: int | None = None
    """The last window whose verdict on drift was counted."""
    duplicates: IncidentState = field(default_factory=IncidentState)
    accepted: list[str] = []
    """The ids of the accepts that have been counted."""


class AlertStateMachine:
    def __init__(
        self,
        monitor: Monitor,
        reference: Reference,
        fingerprint: str,
        accepts: Sequence[Accept] = (),
        state: StateMachineState | None = None,
    ) -> None:
        """`accepts` may grow later on."""
        state = deepcopy(state) or StateMachineState()
        if stored := state.incidents.pop("drift", None):
            state.drift = take_over(stored, monitor.window.every)
        self._state, self._settings, self._features = state, monitor.alerts, monitor.input.features
        self._factory = AlertFactory(monitor.name, reference.hash, fingerprint)
        self._drift = DriftIncidents(monitor, self._factory, state.drift)
        self._accepts = accepts
        # A rolling baseline follows slow drift, in place of an alert.
        wanted = monitor.alerts.slow_drift and not monitor.rolling_windows
        self._slow = SlowDrift(reference.baseline, monitor) if wanted else None
        if self._slow is not None and state.slow is not None:
            self._slow.restore(state.slow)
        every, history = monitor.window.every, reference.baseline.history
        self._volume = Volume(history, every, state.volume) if every else None

    @property
    def latest(self) -> WindowVerdict | None:
        return self._state.latest

    @property
    def firing(self) -> list[Alert]:
        others = (each.firing for each in (*self._state.incidents.values(), self._state.duplicates))
        return [*self._drift.firing, *filter(None, others)]

    @property
    def beginnings(self) -> list[tuple[Alert, int]]:
        """Each open incident of drift, and the window from which it has been as it is now."""
        found = [(each.alert, each.began) for each in self._state.drift.open]
        if (slow := self._state.incidents.get("slow_drift")) and slow.firing:
            found.append((slow.firing, (self._state.judged or 0) - MEMORY))
        return found

    def accept_until(self, window: int) -> Iterator[Alert]:
        """Count the accepts that hold by this window, and resolve the incidents that they cover."""
        state = self._state
        for accept in self._accepts:
            if accept.first > window or accept.id in state.accepted:
                continue
            state.accepted.append(accept.id)
            why = f": {accept.why}" if accept.why else "."
            last = state.latest.window if state.latest else Window(None, None, 0)
            # Windows that come late can reopen an incident, whose next end needs another id.
            at = accept.id, state.latest and state.latest.index
            notice = AlertContent(f"Accepted as the new normal by {accept.who}{why}", last)
            yield from self._drift.accept(accept.features, notice, at)
            slow = state.incidents.get("slow_drift")
            left = self._slow and self._slow.accept(accept.features, accept.rows, accept.windows)
            if slow and slow.firing and not left:
                del state.incidents["slow_drift"]
                yield self._factory.resolve(slow.firing, notice, at)

    def state(self) -> StateMachineState:
        """Return a view of the state, which holds until the next step."""
        self._state.slow = self._slow and self._slow.state()
        return self._state

    def step(self, verdict: WindowVerdict) -> Iterator[Alert]:
        """Count the next window. One too small to judge says nothing about drift, either way."""
        yield from self.accept_until(verdict.index)
        before, self._state.latest = self._state.latest, verdict
        yield from self._data_quality(verdict)
        yield from self._duplicates(verdict)
        # A window that was cut short may be where the data ends. More data shows it was an outage.
        if before is not None and before.coverage < 1:
            yield from self._few_rows(before)
        if verdict.coverage == 1:
            yield from self._few_rows(verdict)
        if self._is_news(verdict):
            self._state.judged = verdict.index
            yield from self._drift.step(verdict, self._findings(verdict))
            if verdict.coverage == 1:
                yield from self._slow_drift(verdict)

    def _is_news(self, verdict: WindowVerdict) -> bool:
        """Does a window say something about drift that those before it have not?"""
        if verdict.status == "insufficient_data":
            return False
        if verdict.coverage < 1:
            # Its limits are too wide to show that a drift is over.
            return verdict.status == "drift"
        last, first = self._state.judged, verdict.index - verdict.earlier_windows
        if last is None or not first <= last < verdict.index:
            return True
        # Stretches that share rows share their flukes, so only a plain drift need not wait.
        plain = (verdict.strength or 0) >= DECISIVE_STRENGTH
        return plain and not (self._drift.firing or self._settings.fire_after)

    def _findings(self, verdict: WindowVerdict) -> list[Finding]:
        """Return a window's findings, and one for each drifting feature that they leave out."""
        if verdict.status != "drift":
            return []
        named = {name for finding in verdict.findings for name in finding.features}
        findings = verdict.findings + [
            Finding("share", [name], f"{name} differs from the reference", strength=strength)
            for name, strength in zip(self._features, verdict.strengths, strict=False)
            if strength > 1 and name not in named
        ]
        return findings or [Finding("reconstruction", [], "the rows differ from the reference")]

    def _slow_drift(self, verdict: WindowVerdict) -> Iterator[Alert]:
        findings = self._slow.update(np.array(verdict.trend, np.float64)) if self._slow else []
        told = {name for alert in self._drift.firing for name in alert.features}
        if not findings:
            signal, summary = Signal.GOOD, "The slow drift has ended."
        elif findings := [each for each in findings if told.isdisjoint(each.features)]:
            signal, summary = Signal.DECISIVE, lead_sentence("Slow drift", findings)
        else:
            return  # A drift alert has told of it already.
        named = [name for finding in findings for name in finding.features]
        notice = AlertContent(summary, verdict.window, "info", findings, verdict.shift, named)
        yield from self._count("slow_drift", signal, notice, verdict.index)

    def _few_rows(self, verdict: WindowVerdict) -> Iterator[Alert]:
        said = self._volume and self._volume.update(verdict.window, verdict.records)
        if said:
            signal, summary = said if self._settings.volume else (Signal.GOOD, "Switched off.")
            notice = AlertContent(summary, verdict.window)
            yield from self._count("volume", signal, notice, verdict.index)

    def _data_quality(self, verdict: WindowVerdict) -> Iterator[Alert]:
        too_many = verdict.bad > self._settings.bad_share * verdict.records
        problems = [verdict.describe_blind_spots()] if verdict.blind_spots else []
        if too_many and verdict.bad >= MIN_BAD_RECORDS:
            problems.append(verdict.describe_bad_records())
        if problems:
            signal, summary = Signal.DECISIVE, " ".join(problems)
        elif too_many:
            return  # So few records say nothing, either way.
        else:
            signal, summary = Signal.GOOD, "Records are usable again."
        yield from self._count(
            "data_quality", signal, AlertContent(summary, verdict.window), verdict.index
        )

    def _duplicates(self, verdict: WindowVerdict) -> Iterator[Alert]:
        """These have an incident of their own, so that bad records and retries hide neither."""
        signal, summary = Signal.GOOD, "Rows are no longer repeated."
        if verdict.duplicate_rate > self._settings.bad_share:
            if verdict.duplicates < MIN_BAD_RECORDS:
                return
            signal, summary = Signal.DECISIVE, verdict.describe_duplicates()
        elif verdict.status == "insufficient_data":
            return
        elif verdict.duplicate_rate > self._settings.bad_share / 2:
            return  # A rate that hovers about the limit is one incident.
        notice, at = AlertContent(summary, verdict.window), ("duplicates", verdict.index)
        yield from self._state.duplicates.count(
            "data_quality", signal, notice, at, self._factory, self._settings
        )

    def _count(
        self, kind: AlertKind, signal: Signal, notice: AlertContent, at: int
    ) -> Iterator[Alert]:
        incident = self._state.incidents.setdefault(kind, IncidentState())
        yield from incident.count(kind, signal, notice, at, self._factory, self._settings)
