"""Runs a replay, with or without an injected fault, and summarizes its outcome."""

from collections.abc import Iterator

from streamdrift.records.events import Alert, Result
from streamdrift.reference import Reference
from streamdrift.replay.backtest import Replay
from streamdrift.replay.faults import Fault, FaultInjector
from streamdrift.replay.source import RowSource
from streamdrift.replay.trial import FaultScorer, Trial
from streamdrift.report.run_summary import BacktestNotes, RunSummary


class BacktestRun:
    """Iterate once for the results and alerts. `summary` and `trial` are complete after that."""

    def __init__(self, source: RowSource, reference: Reference, fault: Fault | None = None) -> None:
        reference.check(source.monitor)
        injector = FaultInjector(fault, source, reference) if fault else None
        self.replay = Replay(source, reference, injector)
        self.summary = RunSummary(source.monitor)
        self.trial: Trial | None = None
        self._scorer = FaultScorer(injector, source.monitor) if injector else None

    def __iter__(self) -> Iterator[Result | Alert]:
        for event in self.replay:
            if isinstance(event, Alert):
                self.summary.add_alert(event)
            else:
                self.summary.statuses[event.status] += 1
            if self._scorer:
                self._scorer.add(event)
            yield event
        self.trial = self._scorer.conclude() if self._scorer else None

    def notes(self) -> BacktestNotes:
        count, trial = self.replay.accounting, self.trial
        accounting = (
            f"Read {count.read:,} records: {count.used:,} used, {count.late:,} late, "
            f"{count.rejected:,} rejected, {count.skipped:,} skipped."
        )
        if self.replay.labels is not None:
            accounting += f" {self.replay.labels.counts}"
        if trial is None:
            return BacktestNotes(accounting)
        faulty = trial.windows[0], trial.windows[-1]
        return BacktestNotes(accounting, trial.describe(), faulty, trial.fault.names)
