"""A monitor's alerts from the first on, read with the clients that its cluster shares."""

from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import Message

from streamdrift.config import Monitor
from streamdrift.kafka import columns
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.following import Deduplicator
from streamdrift.kafka.outages import extents
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.kafka.producer import EPOCH_HEADER
from streamdrift.records.events import Alert

_BATCH = 500


class Published(NamedTuple):
    alert: Alert
    epoch: str
    """From the record's header, or empty."""
    written: int
    """The record's timestamp, in milliseconds."""


class AlertLog:
    """One monitor's alerts in order, without the repeats."""

    def __init__(self, cluster: Cluster, monitor: Monitor, *, only_new: bool = False) -> None:
        self._deduplicator = Deduplicator(monitor, Alert)
        extent = extents(cluster, monitor.topic("alerts"), [0])[0]
        self._end = extent.stop
        self._reader = PartitionReader(cluster, monitor.topic("alerts"))
        self._reader.seek(extent.stop if only_new else extent.start)

    def close(self) -> None:
        self._reader.close()

    def past(self) -> list[Published]:
        """Return what the topic held when this was made, and perhaps a little more."""
        published: list[Published] = []
        while self._reader.position < self._end and not self._reader.at_end:
            published += self._read(self._reader.wait(_BATCH))
        return published

    def poll(self) -> list[Published]:
        """Return the next alerts, if some have been fetched."""
        return self._read(self._reader.poll(_BATCH))

    def _read(self, records: list[Message]) -> list[Published]:
        return [
            Published(alert, _epoch(record), record.timestamp()[1])
            for record in records
            if (alert := self._deduplicator.read_if_new(record))
        ]


def read_alerts(cluster: Cluster, monitor: Monitor) -> list[Published]:
    with closing(AlertLog(cluster, monitor)) as alerts:
        return alerts.past()


def open_incidents(published: Iterable[Published]) -> list[Published]:
    """Return the latest alert of each incident that is firing."""
    latest = {each.alert.incident: each for each in published}
    return [each for each in latest.values() if each.alert.state == "firing"]


def _epoch(record: Message) -> str:
    return (dict(columns.headers(record)).get(EPOCH_HEADER) or b"").decode(errors="replace")
