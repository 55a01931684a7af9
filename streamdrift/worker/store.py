"""What a monitor keeps on its checkpoints topic, and the order in which it gets there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from streamdrift.config import Monitor
from streamdrift.engine import Cutoff, Start
from streamdrift.engine.codec import from_document, to_document
from streamdrift.kafka.checkpoints import Checkpoints
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.controls import ControlLog
from streamdrift.kafka.producer import MonitorProducer
from streamdrift.records.events import Alert, Window, from_json, to_json
from streamdrift.records.ids import derive_id
from streamdrift.records.measures import Status
from streamdrift.records.packing import pack
from streamdrift.records.stored import Stored, from_builtins, reading, to_builtins
from streamdrift.records.unpacking import unpack_checked
from streamdrift.windows.watermark import BEFORE_ALL

EVALUATOR = "evaluator"

Task = int | str
"""An input partition, or `EVALUATOR`."""


class Epoch(Stored, dict=True):
    """An unbroken time in which one configuration runs a monitor. Epochs share no state."""

    fingerprint: str
    topic: str
    topic_id: str
    offsets: dict[int, int]
    """Where it starts in the input. A partition that is added later starts at 0."""
    partials: int
    """Where it starts in the partials topic."""
    partials_topic_id: str | None = None
    since: int = BEFORE_ALL
    cutoff: int = BEFORE_ALL
    reached: dict[int, int] = {}
    """These three come from the `Handover`."""
    rows: int = 0
    """Under row-count windows, how many rows came before `offsets`."""
    resolutions: list[Alert] = []
    """Of the incidents that earlier epochs left firing."""
    history: list[str] = []
    """The fingerprint of each earlier epoch."""
    continues: list[str] = []
    """The ids of the epochs that this one carries on, after their partials were lost."""
    inherited: bytes | None = None
    """A snapshot for the evaluator to start from. It holds their incidents, if any."""

    @cached_property
    def id(self) -> str:
        parts = self.fingerprint, self.offsets, self.partials, self.history, *self.continues
        return derive_id(*parts)

    def start_of(self, partition: int) -> tuple[int, int, Start]:
        """Return the offset, the cutoff and the rest of what a partition starts with."""
        start = Start(self.reached.get(partition, 0), self.since, self.rows)
        return self.offsets.get(partition, 0), self.cutoff, start


def _upgrade_epoch(old: dict[str, Any]) -> Epoch:
    since = BEFORE_ALL if old["since"] is None else old["since"]
    place = old["generation"], old["topic"], old["topic_id"], old["offsets"], old["partials"]
    history = {key: old[key] for key in ("reached", "resolutions", "history")}
    return Epoch(*place, since=since, cutoff=since, **history)


@dataclass(frozen=True)
class Checkpoint:
    offset: int
    """The next one to read, in the input partition or in the partials topic."""
    snapshot: bytes
    mark: int = 0
    """What else can move without `offset`: a partition's cutoff, or the evaluator's next offset in
    the alerts topic."""


@dataclass(frozen=True)
class LatestWindow:
    window: Window
    status: Status
    reference: str


@dataclass(frozen=True)
class Outlook:
    """What the evaluating worker leaves for `status` and the live page. No worker acts on it."""

    blind: dict[str, str] = field(default_factory=dict)
    latest: LatestWindow | None = None
    firing: list[Alert] = field(default_factory=list)
    """Without their findings."""


def input_group(monitor: Monitor, cluster: Cluster) -> str:
    """Return the consumer group that shares out the monitor's input."""
    # A `group.id` may be shared with other monitors, or copied from the application's settings.
    own = cluster.group == f"{monitor.name}.drift"
    return cluster.group if own else f"{cluster.group}.{monitor.name}"


def election_group(monitor: Monitor, cluster: Cluster) -> str:
    """Return the group that every worker joins. Whoever is given partition 0 evaluates."""
    return f"{input_group(monitor, cluster)}.evaluate"


class CheckpointStore:
    """A monitor's connections and its stored state, as far as this worker has read it."""

    def __init__(self, monitor: Monitor, cluster: Cluster) -> None:
        self.monitor = monitor
        self.cluster = cluster
        self.group = input_group(monitor, cluster)
        self.producer = MonitorProducer(monitor, cluster)
        self.table = Checkpoints(cluster, monitor.topic("checkpoints"), self.producer)
        self.controls = ControlLog(monitor, self.table)
        # Both are asked for on every turn, so each is kept beside the bytes that it was read from.
        self._epoch: tuple[bytes, Epoch] | None = None
        self._cutoff = b"", "", Cutoff()

    def close(self) -> None:
        self.table.close()
        self.producer.close()

    @property
    @reading("A checkpoint")
    def epoch(self) -> Epoch | None:
        data = self._get("term")
        if data is not None and (self._epoch is None or self._epoch[0] != data):
            self._epoch = data, from_document(Epoch, orjson.loads(data), _upgrade_epoch)
        return self._epoch and self._epoch[1]

    def declare(self, epoch: Epoch) -> None:
        self._commit({"term": to_json(to_document(epoch))})
        self.table.catch_up()

    @property
    @reading("The stored outlook")
    def outlook(self) -> Outlook:
        return from_json(Outlook, self._get("outlook") or b"{}")

    def set_outlook(self, outlook: Outlook) -> None:
        self._commit({"outlook": to_json(outlook)})

    def skips(self, topic: str) -> dict[int, int]:
        """Return the offsets before which `skip-gap` has given partitions' records up."""
        return from_json(dict[int, int], self._get(f"skips/{topic}") or b"{}")

    def skip(self, topic: str, offsets: Mapping[int, int]) -> None:
        self._commit({f"skips/{topic}": to_json(offsets)})

    @reading("The stored cutoff")
    def cutoff(self, epoch: Epoch) -> Cutoff:
        data = self._get("cutoff")
        if data is not None and data != self._cutoff[0]:
            self._cutoff = data, *from_builtins(tuple[str, Cutoff], orjson.loads(data))
        return self._cutoff[2] if self._cutoff[1] == epoch.id else Cutoff()

    def set_cutoff(self, epoch: Epoch, cutoff: Cutoff) -> None:
        self._commit({"cutoff": to_json(to_builtins([epoch.id, cutoff]))})

    def load(self, epoch: Epoch, task: Task) -> Checkpoint | None:
        if (stored := self._unpack(epoch, task)) is None:
            return None
        (offset, mark), snapshot = stored
        return Checkpoint(offset, snapshot.tobytes(), mark)

    def place(self, epoch: Epoch, task: Task) -> tuple[int, int] | None:
        """Return the offset and the mark of a checkpoint, which a frozen worker may overwrite."""
        stored = self._unpack(epoch, task)
        return None if stored is None else (stored[0][0], stored[0][1])

    def save(self, epoch: Epoch, checkpoints: Mapping[Any, Checkpoint]) -> int:
        """Store tasks' checkpoints, and return their size in bytes."""
        values = {
            f"task/{task}": pack(
                [epoch.id, checkpoint.offset, checkpoint.mark],
                {"snapshot": np.frombuffer(checkpoint.snapshot, np.uint8)},
            )
            for task, checkpoint in checkpoints.items()
        }
        self._commit(values)
        return sum(map(len, values.values()))

    def _commit(self, values: Mapping[str, bytes]) -> None:
        if not values:
            return
        # 1. All output is acknowledged, so no stored state is ahead of what it has published.
        self.producer.flush()
        # 2. The state is acknowledged.
        for name, value in values.items():
            self.table.put(f"{self.monitor.name}/{name}", value)
        self.producer.flush()
        # 3. Only now may the caller commit offsets.

    def _get(self, name: str) -> bytes | None:
        return self.table.get(f"{self.monitor.name}/{name}")

    @reading("A checkpoint")
    def _unpack(self, epoch: Epoch, task: Task) -> tuple[list[int], Any] | None:
        if (data := self._get(f"task/{task}")) is None:
            return None
        (epoch_id, *place), arrays = unpack_checked(data)
        return (place, arrays["snapshot"]) if epoch_id == epoch.id else None
