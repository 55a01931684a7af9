"""A monitor's latest results, however many of other monitors lie among them in the topic."""

import time
from collections.abc import Iterator
from typing import Generic, TypeVar

from streamdrift.config import Monitor
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.following import Deduplicator
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.records.events import PerformanceResult, Result

Record = TypeVar("Record", Result, PerformanceResult)

_BATCH = 200
# The topic is searched backwards in blocks, which double up to this size. The search gives up this
# far from the end: two years of a monitor of minutes, or a week of a hundred.
_MAX_BLOCK, _MAX_SEARCH = 16_000, 1_000_000


class RecentRecords(Generic[Record]):
    """Follows the topic's end, and reads back from there until it has found `wanted` records."""

    def __init__(
        self, cluster: Cluster, monitor: Monitor, topic: str, kind: type[Record], wanted: int
    ) -> None:
        self.written: int | None = None
        """When the newest record reached the topic, in milliseconds."""
        self._deduplicator: Deduplicator[Record] = Deduplicator(monitor, kind)
        self._reader = PartitionReader(cluster, topic)
        self._wanted = self._block = wanted
        self._done: range | None = None
        """The offsets that have been read."""
        self._position: int | None = None

    def close(self) -> None:
        self._reader.close()

    def read(self, seconds: float) -> Iterator[Record]:
        """Yield what is new, then older records for about so long.

        Each call asks a broker, so that an outage raises and is not taken for a quiet topic.
        """
        held, deadline = self._reader.extent(), time.monotonic() + seconds
        if self._done is None or self._done.stop > held.stop:  # The topic may have been made again.
            self._done = range(held.stop, held.stop)
        yield from self._between(max(self._done.stop, held.start), held.stop)
        self._done = range(self._done.start, held.stop)
        first = max(held.start, held.stop - _MAX_SEARCH)
        while self._wanted > 0 and self._done.start > first:
            start = max(first, self._done.start - self._block)
            for record in self._between(start, self._done.start):
                self._wanted -= 1
                yield record
            self._done, self._block = range(start, held.stop), min(2 * self._block, _MAX_BLOCK)
            if time.monotonic() > deadline:
                break

    def _between(self, start: int, stop: int) -> Iterator[Record]:
        if start < stop and start != self._position:
            self._reader.seek(start)
        # An end that the reader reports may be an earlier one, so only the position counts.
        while start < stop:
            self._position = None
            for message in self._reader.wait(min(_BATCH, stop - start)):
                record = self._deduplicator.read_if_new(message)
                if record is not None:
                    self.written = max(self.written or 0, message.timestamp()[1])
                    yield record
            start = self._position = self._reader.position
