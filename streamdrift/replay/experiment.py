"""A replay, with or without a fault, and what it comes to."""

from collections.abc import Iterator

from streamdrift.records.events import Alert, Result
from streamdrift.reference import Reference
from streamdrift.replay.backtest import Replay
from streamdrift.replay.faults import Fault, Injector
from streamdrift.replay.source import Source
from streamdrift.replay.trial import Trial, Umpire
from streamdrift.report.recap import Aside, Recap


class Experiment:
    """Iterate once for the results and alerts. The rest is whole after that."""

    def __init__(self, source: Source, reference: Reference, fault: Fault | None = None) -> None:
        reference.check(source.monitor)
        injector = Injector(fault, source, reference) if fault else None
        self.replay = Replay(source, reference, injector)
        self.recap = Recap(source.monitor)
        self.trial: Trial | None = None
        self._umpire = Umpire(injector, source.monitor) if injector else None

    def __iter__(self) -> Iterator[Result | Alert]:
        for event in self.replay:
            if isinstance(event, Alert):
                self.recap.note(event)
            else:
                self.recap.statuses[event.status] += 1
            if self._umpire:
                self._umpire.add(event)
            yield event
        self.trial = self._umpire.conclude() if self._umpire else None

    def aside(self) -> Aside:
        count, trial = self.replay.accounting, self.trial
        accounting = (
            f"Read {count.read:,} records: {count.used:,} used, {count.late:,} late, "
            f"{count.rejected:,} rejected, {count.skipped:,} skipped."
        )
        if trial is None:
            return Aside(accounting)
        return Aside(accounting, trial.describe(), (trial.windows[0], trial.windows[-1]))
