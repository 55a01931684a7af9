"""What a monitor keeps on its checkpoints topic, and the order in which it gets there."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from streamdrift.config import Monitor
from streamdrift.engine.messages import FORMAT_VERSION, check_version
from streamdrift.kafka.checkpoints import Checkpoints
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.outbox import Outbox
from streamdrift.records.events import Alert, from_json, to_json
from streamdrift.records.ids import derive_id
from streamdrift.records.packing import pack, unpack

EVALUATOR = "evaluator"

Task = int | str
"""An input partition, or `EVALUATOR`."""


@dataclass(frozen=True)
class Term:
    """One generation's unbroken time in charge of a monitor. Terms share no state."""

    generation: str
    topic: str
    topic_id: str
    offsets: dict[int, int]
    """Where it starts in the input. A partition that is added later starts at 0."""
    partials: int
    """Where it starts in the partials topic."""
    since: int | None = None
    """Earlier terms' final results cover the rows before this event time."""
    reached: dict[int, int] = field(default_factory=dict)
    """The offsets before which earlier terms have accounted for the records."""
    resolutions: list[Alert] = field(default_factory=list)
    """Of the incidents that earlier terms left firing."""
    history: list[str] = field(default_factory=list)
    """The generation of each earlier term."""
    version: int = FORMAT_VERSION

    @cached_property
    def id(self) -> str:
        return derive_id(self.generation, self.offsets, self.partials, self.history)


@dataclass(frozen=True)
class Checkpoint:
    offset: int
    """The next one to read, in the input partition or in the partials topic."""
    snapshot: bytes
    swept: int = 0
    """For the evaluator, the next offset to read in the alerts topic."""


class Store:
    """A monitor's connections and its stored state, as far as this worker has read it."""

    def __init__(self, monitor: Monitor, cluster: Cluster) -> None:
        self.monitor = monitor
        self.cluster = cluster
        own = cluster.group == f"{monitor.name}.drift"
        # A `group.id` may be shared with other monitors, or copied from the application's settings.
        self.group = cluster.group if own else f"{cluster.group}.{monitor.name}"
        self.outbox = Outbox(monitor, cluster)
        self.table = Checkpoints(cluster, monitor.topic("checkpoints"), self.outbox)
        self._term: tuple[bytes, Term] | None = None

    @property
    def term(self) -> Term | None:
        data = self._get("term")
        if data is not None and (self._term is None or self._term[0] != data):
            check_version(orjson.loads(data)["version"], "A checkpoint")
            self._term = data, from_json(Term, data)
        return self._term and self._term[1]

    def declare(self, term: Term) -> None:
        self._commit({"term": to_json(asdict(term))})
        self.table.catch_up()

    def skips(self, topic: str) -> dict[int, int]:
        """Return the offsets before which `skip-gap` has given partitions' records up."""
        return from_json(dict[int, int], self._get(f"skips/{topic}") or b"{}")

    def skip(self, topic: str, offsets: Mapping[int, int]) -> None:
        self._commit({f"skips/{topic}": to_json(offsets)})

    def load(self, term: Term, task: Task) -> Checkpoint | None:
        if (stored := self._unpack(term, task)) is None:
            return None
        (offset, swept), snapshot = stored
        return Checkpoint(offset, snapshot.tobytes(), swept)

    def holds(self, term: Term, task: Task, offset: int, swept: int = 0) -> bool:
        """Is the task's checkpoint at this place? One that a frozen worker overwrote is not."""
        stored = self._unpack(term, task)
        return stored is not None and stored[0] == [offset, swept]

    def save(self, term: Term, checkpoints: Mapping[Any, Checkpoint]) -> int:
        """Store tasks' checkpoints, and return their size in bytes."""
        values = {
            f"task/{task}": pack(
                [term.id, checkpoint.offset, checkpoint.swept],
                {"snapshot": np.frombuffer(checkpoint.snapshot, np.uint8)},
            )
            for task, checkpoint in checkpoints.items()
        }
        self._commit(values)
        return sum(map(len, values.values()))

    def _commit(self, values: Mapping[str, bytes]) -> None:
        # 1. All output is acknowledged, so no stored state is ahead of what it has published.
        self.outbox.flush()
        # 2. The state is acknowledged.
        for name, value in values.items():
            self.table.put(f"{self.monitor.name}/{name}", value)
        self.outbox.flush()
        # 3. Only now may the caller commit offsets.

    def _get(self, name: str) -> bytes | None:
        return self.table.get(f"{self.monitor.name}/{name}")

    def _unpack(self, term: Term, task: Task) -> tuple[list[int], Any] | None:
        if (data := self._get(f"task/{task}")) is None:
            return None
        (term_id, *place), arrays = unpack(data)
        return (place, arrays["snapshot"]) if term_id == term.id else None
