"""Scoring the fault benchmark: which injected faults a backtest catches, and how often it pages."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.faults import LENGTH, Fault, inject
from benchmarks.streams import Stream


class Outcome(NamedTuple):
    fault: Fault
    caught: bool
    first: bool
    """Whether the first finding of the window that caught it names the struck feature first."""
    fired: bool
    """Whether an alert named that feature within two windows."""
    during_incident: bool
    """Whether a drift incident was open when the fault began."""


@dataclass
class Run:
    """A backtest of some version of a stream's windows."""

    findings: list
    """For each window."""
    alerts: list
    """Each with the place of its window."""
    flagged: list

    @classmethod
    def of(cls, stream: Stream, windows):
        backtest = stream.fitted.backtest(stream.frame(windows))
        results = backtest.results
        assert len(results) == len(windows)
        places = {(each.window.start, each.window.index): at for at, each in enumerate(results)}
        alerts = [(places.get((it.window.start, it.window.index)), it) for it in backtest.alerts]
        flagged = [each.status == "drift" for each in results]
        return cls([each.findings for each in results], alerts, flagged)

    @property
    def pages(self):
        return [it for _, it in self.alerts if it.state == "firing" and it.severity != "info"]

    def kinds(self, windows):
        """Return each kind of finding in those windows, with each feature that it names."""
        found = (each for at in windows for each in self.findings[at])
        return {(each.kind, name) for each in found for name in each.features}

    def drift_alerts(self, windows):
        return [alert for at, alert in self.alerts if alert.kind == "drift" and at in windows]

    def is_open(self, window):
        states = {each.incident: each.state for each in self.drift_alerts(range(window))}
        return "firing" in states.values()


def trials(stream: Stream, clean: Run, fault: Fault) -> list[Outcome]:
    """Inject a fault into the stream's windows, of which `clean` is the run without it.

    A fault is caught if a finding names its feature with a kind that the feature had neither in the
    3 windows before, nor in the same windows of the clean run.
    """
    broken, injections = inject(fault, stream)
    run, outcomes = injections and Run.of(stream, broken), []
    for during, features in injections:
        names = {stream.monitor.input.features[at] for at in features}
        old = run.kinds(range(during.start - LENGTH, during.start)) | clean.kinds(during)
        hits = [at for at in during if any(name in names for _, name in run.kinds([at]) - old)]
        first = bool(hits) and run.findings[hits[0]][0].features[0] in names
        firing = (each for each in run.drift_alerts(during[:2]) if each.state == "firing")
        fired = any(names.intersection(each.features) for each in firing)
        outcomes.append(Outcome(fault, bool(hits), first, fired, run.is_open(during.start)))
    return outcomes


def share(outcomes, field="caught"):
    return float(np.mean([getattr(each, field) for each in outcomes])) if outcomes else np.nan
