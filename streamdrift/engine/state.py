"""All that an evaluator remembers. As JSON, it is the evaluator's checkpoint."""

from dataclasses import dataclass, field

import orjson

from streamdrift.alerts.ledger import LedgerState
from streamdrift.alerts.lifecycle import withdraw
from streamdrift.alerts.watchdog import WatchdogState
from streamdrift.engine.generation import Handover
from streamdrift.engine.messages import FORMAT_VERSION, Progress, check_version
from streamdrift.records.events import Alert, from_json
from streamdrift.windows.watermark import BEFORE_ALL


@dataclass(frozen=True)
class Part:
    """A partition's latest partial of a window, and where it is shelved."""

    address: int
    first_offset: int
    offset: int
    rows: int


@dataclass
class Pending:
    """A window that may yet change."""

    parts: dict[int, Part] = field(default_factory=dict)
    grew: int = 0
    """The wall clock when it last gained rows."""
    unpublished: bool = True
    published: int = 0
    """The rows in its latest result."""


@dataclass
class EvaluatorState:
    every: int | None
    version: int = FORMAT_VERSION
    partitions: int = 0
    progress: dict[int, Progress] = field(default_factory=dict)
    windows: dict[int, Pending] = field(default_factory=dict)
    growing: list[int] = field(default_factory=list)
    """Windows that gained rows, until the next `Progress` says when."""
    sealed: int = BEFORE_ALL
    """Every window below this one is final."""
    settled: dict[int, dict[int, int]] = field(default_factory=dict)
    """Partition → sealed window that it still holds open → its rows already accounted for."""
    first: int | None = None
    """The earliest window that was sealed."""
    expired: int = 0
    strays: int = 0
    """Expired rows that came by ones and twos from before `first`: a wrong clock's."""
    ledger: LedgerState = field(default_factory=LedgerState)
    watchdog: WatchdogState = field(default_factory=WatchdogState)

    @classmethod
    def read(cls, snapshot: bytes) -> "EvaluatorState":
        check_version(orjson.loads(snapshot)["version"], "A checkpoint")
        return from_json(cls, snapshot)

    @property
    def firing(self) -> list[Alert]:
        return [*self.ledger.firing.values(), *self.watchdog.firing.values()]


def handover(snapshot: bytes) -> Handover:
    """Say where the evaluator that took `snapshot` leaves off. Its reference is not needed."""
    state = EvaluatorState.read(snapshot)
    offsets = {partition: progress.rewind for partition, progress in state.progress.items()}
    for held in state.windows.values():
        for partition, part in held.parts.items():
            if partition in offsets:
                offsets[partition] = min(offsets[partition], part.first_offset)
    sealed = state.every is not None and state.sealed != BEFORE_ALL
    return Handover(
        offsets=offsets,
        since=state.sealed * (state.every or 0) if sealed else None,
        reached={partition: progress.offset for partition, progress in state.progress.items()},
        alerts=[supersede(alert) for alert in state.firing],
    )


def supersede(alert: Alert) -> Alert:
    """Return the resolution of an incident whose generation has been replaced."""
    return withdraw(alert, "The monitor's reference or window changed.", "superseded")
