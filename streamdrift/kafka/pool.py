"""One set of shared clients for all the monitors that reach a cluster in the same way."""

import threading
import time
from copy import copy
from dataclasses import dataclass, field

from streamdrift.config import Monitor
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.allowance import Allowance
from streamdrift.kafka.block import KafkaBlock
from streamdrift.kafka.clients import Cluster


@dataclass
class _Connection:
    lock: threading.Lock = field(default_factory=threading.Lock)
    cluster: Cluster | None = None
    failure: StreamdriftError | None = None
    failed_at: float = -float("inf")


class ClusterPool:
    """Monitors share clients if their `kafka:` blocks are equal, apart from `group.id`.

    So no monitor ever uses another's credentials. Any thread may call these methods.
    """

    def __init__(self, monitors: int) -> None:
        self.allowance = Allowance(monitors)
        self._connections: dict[frozenset[tuple[str, str]], _Connection] = {}

    def connect(self, monitor: Monitor) -> Cluster:
        asked_at, block = time.monotonic(), KafkaBlock(monitor.kafka)
        connection = self._connections.setdefault(frozenset(block.passed.items()), _Connection())
        with connection.lock:
            if connection.cluster is None:
                # Those that queued behind a failed attempt do not each wait for another.
                if connection.failure is not None and connection.failed_at > asked_at:
                    raise copy(connection.failure)
                try:
                    connection.cluster = Cluster(monitor.kafka, allowance=self.allowance)
                except StreamdriftError as error:
                    connection.failure, connection.failed_at = copy(error), time.monotonic()
                    raise
            return connection.cluster.for_monitor(monitor)

    def retire(self, cluster: Cluster) -> None:
        """Give new clients to whoever connects next. Monitors that have the old ones keep them."""
        for connection in list(self._connections.values()):
            if (current := connection.cluster) is not None and current.admin is cluster.admin:
                connection.cluster = None
