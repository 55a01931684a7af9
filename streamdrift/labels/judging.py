"""Whether labelled rows show that the concept has drifted, or break one of the user's limits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamdrift.alerts.lifecycle import AlertContent, Signal, lead_sentence
from streamdrift.baseline.model import Bands
from streamdrift.config import Monitor
from streamdrift.detectors.performance import PerformanceTest, Shortfall
from streamdrift.evaluation.limits import Limits
from streamdrift.labels.incidents import Verdict
from streamdrift.labels.join import SLAB, JoinedWindow
from streamdrift.labels.rows import kept_values
from streamdrift.records.batch import Floats
from streamdrift.records.events import Window
from streamdrift.records.measures import Assessment, Finding, Metrics, Severity
from streamdrift.reference import Reference
from streamdrift.tasks import Task, confusion
from streamdrift.tasks.base import Outcome

# As for drift, a test at this multiple of its threshold fires at once, unless `fire_after` is set.
_DECISIVE_STRENGTH = 1.5


@dataclass(frozen=True)
class Counts:
    """The task's `outcomes` of some windows' rows, with a label and without. They add."""

    labelled: int
    waiting: int
    of_labelled: Floats
    of_waiting: Floats

    @classmethod
    def of(cls, window: JoinedWindow, task: Task) -> Self:
        known = ~np.isnan(window.labels)
        totals = []
        for wanted in (known, ~known):
            total = np.zeros(())
            for start in range(0, len(known), SLAB):
                if len(rows := start + np.flatnonzero(wanted[start : start + SLAB])):
                    labels = window.labels[rows].astype(np.float64)
                    total = total + task.count(kept_values(window.records[rows]), labels)
            totals.append(total)
        labelled = int(np.count_nonzero(known))
        return cls(labelled, len(known) - labelled, *totals)

    def __add__(self, other: Self) -> Self:
        return type(self)(*(value + getattr(other, name) for name, value in vars(self).items()))


class PerformanceJudge:
    def __init__(self, monitor: Monitor, reference: Reference) -> None:
        thresholds = monitor.thresholds
        realized = tuple(each for each in thresholds.limits if each.metric.startswith("realized_"))
        thresholds = thresholds.model_copy(update={"limits": realized})
        self._task, baseline = reference.encoder.task, reference.baseline
        classes = list(self._task.measure_reference(baseline.totals).classes)
        self._limits = Limits(monitor.model_copy(update={"thresholds": thresholds}), classes)
        self._has_limits = bool(realized)
        resized = baseline.calibration_for(monitor.window) is not baseline.calibration
        bands = baseline.model.whole if baseline.model else Bands()
        self._test = PerformanceTest(bands, thresholds.false_alarm_rate, resized)
        self._at_once = not monitor.alerts.fire_after

    def measure(self, outcomes: Floats) -> Outcome:
        return self._task.measure_outcomes(outcomes[None])[0]

    def judge(self, counts: Counts, outcome: Outcome, window: Window) -> Verdict | None:
        """Take the outcome of the labelled rows. Return None if nothing could be tested."""
        tests = sorted(self._shortfalls(counts, outcome), key=lambda each: -each.strength)
        findings = [_finding(each) for each in tests if each.strength > 1]
        limited = self._limits.apply(
            Assessment(status="ok", performance=outcome.performance, classes=dict(outcome.classes))
        )
        if findings:
            # Without an estimate, a shift in the features cannot be told from a new concept.
            what = (
                "The concept has drifted" if outcome.performance.estimated else "Performance fell"
            )
            summary = lead_sentence(what, findings)
            decisive = self._at_once and tests[0].strength >= _DECISIVE_STRENGTH
        elif limited.findings:
            summary, decisive = lead_sentence("Performance", limited.findings), False
        elif tests or self._has_limits:
            return Verdict(Signal.GOOD, AlertContent("Performance is as expected again.", window))
        else:
            return None
        critical = any(each.severity == "critical" for each in findings)
        severity: Severity = "critical" if critical else "warning"
        summary += f" That rests on {counts.labelled:,} labelled rows."
        notice = AlertContent(summary, window, severity, findings + limited.findings)
        return Verdict(Signal.DECISIVE if decisive else Signal.BAD, notice)

    def _shortfalls(self, counts: Counts, outcome: Outcome) -> list[Shortfall]:
        estimated = outcome.performance.estimated
        if estimated is None or estimated.roc_auc is None or not _may_be_skewed(counts):
            return self._test.check(outcome, counts.labelled)
        # The ROC AUC does not depend on the classes' shares. Its estimate from skewed rows does.
        overall = self.measure(counts.of_labelled + counts.of_waiting).performance.estimated
        lower = min(estimated.roc_auc, (overall or Metrics()).roc_auc or 1)
        performance = replace(
            outcome.performance, estimated=Metrics(**vars(estimated) | {"roc_auc": lower})
        )
        tests = self._test.check(outcome._replace(performance=performance), counts.labelled)
        return [each for each in tests if each.metric == "roc_auc"]


def _may_be_skewed(counts: Counts) -> bool:
    """Could the labelled rows be mostly of one class only because its labels come sooner?

    Frauds are reported within days, and honest payments confirmed after weeks. That can explain
    the labelled rows while more rows wait than the classes have labels beyond what is expected.
    """
    if not counts.waiting:
        return False
    rows = counts.labelled + counts.waiting
    rates = confusion.positive_rates(counts.of_labelled + counts.of_waiting)
    if rates.ndim == 1:  # A binary task counts only its positive class.
        rates = np.array([rates, 1 - rates])
    excess = rates[:, confusion.REALIZED] * counts.labelled - rates[:, confusion.ESTIMATED] * rows
    return bool(counts.waiting > excess.clip(0).sum())


def _finding(shortfall: Shortfall) -> Finding:
    severity: Severity = "critical" if shortfall.critical else "warning"
    return Finding(
        "performance", [], shortfall.message, strength=shortfall.strength, severity=severity
    )
