"""The dead-letter topic of alerts: those that a destination has refused for good."""

from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import KafkaError

from streamdrift.config import Monitor
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.clients import TIMEOUT, Cluster, log
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.kafka.topics import create_topic
from streamdrift.records.events import Alert, from_json, to_json

_BATCH = 1_000


@dataclass(frozen=True)
class UndeliveredAlert:
    destination: str
    reason: str
    alert: Alert

    @property
    def key(self) -> bytes:
        return f"{self.destination}/{self.alert.id}".encode()


class UndeliveredTopic:
    """A compacted topic, so an alert stays on it until a tombstone removes it.

    It is created when the first alert is refused. A forwarder needs no right to it before that.
    """

    def __init__(self, monitor: Monitor, cluster: Cluster) -> None:
        self.name = f"{monitor.name}.drift.undelivered"
        self._cluster = cluster

    def add(self, undelivered: UndeliveredAlert) -> None:
        """Return once the brokers hold the alert. Raises `StreamdriftError` if they may not."""
        if not self._cluster.partitions(self.name):
            create_topic(self._cluster, self.name, 1, {"cleanup.policy": "compact"})
        self._write(undelivered.key, to_json(undelivered))

    def remove(self, undelivered: UndeliveredAlert) -> None:
        self._write(undelivered.key, None)

    def read(self) -> list[UndeliveredAlert]:
        """Return the alerts that have not been removed, the oldest first."""
        if not self._cluster.partitions(self.name):
            return []
        values: dict[bytes | None, bytes | None] = {}
        with closing(PartitionReader(self._cluster, self.name)) as topic:
            topic.seek(topic.extent().start)
            while not topic.at_end:
                values |= {record.key(): record.value() for record in topic.wait(_BATCH)}
        found = []
        for value in filter(None, values.values()):
            try:
                found.append(from_json(UndeliveredAlert, value))
            except ValueError:
                log.warning("Skipped a record of %s: no undelivered alert.", self.name)
        return found

    def _write(self, key: bytes, value: bytes | None) -> None:
        # A repeat has the same key and does no harm. Idempotence would make a missing ACL fatal.
        producer = self._cluster.producer(fixed={"enable.idempotence": False})
        doing = f"write to the topic {self.name!r}"
        reports: list[KafkaError | None] = []
        with self._cluster.explaining(doing):
            producer.list_topics(self.name, TIMEOUT)  # Or the write waits a second for metadata.
            producer.produce(self.name, value, key, 0, lambda error, _: reports.append(error))
            producer.flush(TIMEOUT)
        if not reports:
            raise StreamdriftError(f"Cannot {doing}: no answer in {TIMEOUT:.0f} s.")
        if reports[0] is not None:
            raise self._cluster.explain(reports[0], doing)
