"""What a worker knows about a monitor right now, for the health checks and the metrics."""

import time
from dataclasses import dataclass, field

from streamdrift.config import Monitor
from streamdrift.labels.health import Side
from streamdrift.labels.tracker import Coverage
from streamdrift.records.controls import AnyControl
from streamdrift.records.events import Accounting, Alert, PerformanceResult, Result
from streamdrift.reference import Reference
from streamdrift.worker.store import Outlook

# Every wait for a broker is shorter than this, so an outage does not look like a hang.
STALLED_AFTER = 120.0

BLIND_CAUSES = (
    "starting",
    "failed",
    "brokers",
    "group",
    "registry",
    "stalled",
    "rejected",
    "future",
    "thin",
    "duplicates",
    "outputs",
    "labels",
)
"""Every way in which a monitor can fail to see. docs/reference/observability.md describes them."""


@dataclass(frozen=True)
class PartitionStatus:
    accounting: Accounting
    """Since the reference or window last changed. It follows the partition to another worker."""
    lag: int | None
    """Offsets yet to be read. None until the broker has said where the partition ends."""
    watermark: int | None
    """The event time, in microseconds, before which the partition has passed every window."""
    reasons: dict[str, int] = field(default_factory=dict)
    """Why records were rejected, by kind, since this worker took the partition."""


@dataclass(frozen=True)
class JoinStatus:
    coverage: Coverage
    used: int
    rejected: int
    """These two count labels."""
    lags: dict[Side, int]
    blind: str | None
    firing: list[Alert]
    latest: PerformanceResult | None
    """Of the newest window that has had a label since this worker took the join over."""


@dataclass(kw_only=True)
class Health:
    """Fields are replaced whole and never changed in place, so any thread may read them."""

    name: str = ""
    beat: float = field(default_factory=time.monotonic)
    """When the monitor's loop last came round, by `time.monotonic`."""
    blind: dict[str, str] = field(default_factory=lambda: {"starting": "The worker is starting."})
    failure: str | None = None
    """Why the monitor last stopped, until it has run soundly again."""

    @property
    def causes(self) -> dict[str, str]:
        """Why this worker cannot watch the model: a sentence for each of `BLIND_CAUSES`."""
        return self.blind if self.failure is None else self.blind | {"failed": self.failure}

    @property
    def alive(self) -> bool:
        return time.monotonic() - self.beat < STALLED_AFTER

    @property
    def ready(self) -> bool:
        return self.alive and not self.causes


@dataclass
class MonitorStatus(Health):
    """Of a monitor whose file and reference could be read."""

    monitor: Monitor
    reference: Reference
    standby: bool = False
    """Workers with another reference or window still run the monitor. This one waits, ready."""
    partitions: dict[int, PartitionStatus] = field(default_factory=dict)
    """The input partitions that this worker reads."""
    outlook: Outlook = field(default_factory=Outlook)
    """What the evaluating worker sees, whichever that is."""
    controls: list[AnyControl] = field(default_factory=list)
    evaluating: bool = False
    """This worker judges the monitor's windows. The fields below are empty on the others."""
    latest: Result | None = None
    firing: list[Alert] = field(default_factory=list)
    expired: int = 0
    """Rows in no result, because retention had deleted the other partials of their window."""
    labels: JoinStatus | None = None

    def __post_init__(self) -> None:
        self.name = self.monitor.name
