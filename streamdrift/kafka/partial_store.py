"""The evaluator's partials: the newest in memory, and all of them on the partials topic."""

from collections import OrderedDict
from typing import cast

from confluent_kafka import Message as KafkaMessage

from streamdrift.engine import Message, Partial, read_message
from streamdrift.kafka import chunks
from streamdrift.kafka.chunks import Record
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.kafka.shared_consumer import SharedConsumer

_CAPACITY, _MIN_CAPACITY = 48 << 20, 1 << 19
_OVERHEAD = 700  # Of the objects around an entry's bytes.
_READ_AHEAD = 1_000


class _ReadBack(SharedConsumer):
    """Reading back jumps about, so each fetch is small, prompt and not followed by another."""

    fixed = {
        "max.partition.fetch.bytes": 128 << 10,
        "queued.min.messages": 1,
        "fetch.queue.backoff.ms": 1,
        "fetch.wait.max.ms": 5,
        "fetch.min.bytes": 1,
    }


class TopicPartialStore:
    """A partial's address is its offset. Any method may raise `Unavailable`."""

    def __init__(self, cluster: Cluster, topic: str, capacity: int = _CAPACITY) -> None:
        self.size = 0
        """About how many bytes are in memory."""
        self._cluster = cluster
        self._topic = topic
        self._capacity = cluster.allowance.size(capacity, least=_MIN_CAPACITY)
        self._held: OrderedDict[int, tuple[Record | Partial, int]] = OrderedDict()
        self._reader: PartitionReader | None = None

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()

    def put(self, address: int, record: Record) -> None:
        """Keep a record that `get` or an index may soon ask for."""
        self._hold(address, record, len(record.value))

    def open(self, address: int, record: Record) -> Message | None:
        """Return a record's message, and keep it if it is a partial. None if chunks are gone."""
        data = chunks.read(record, self._take)
        if data is None:
            return None
        message = read_message(data)
        if isinstance(message, Partial):
            self._hold(address, message, len(data))
        return message

    def get(self, address: int) -> Partial | None:
        if address in self._held and isinstance(held := self._held[address][0], Partial):
            return held
        record = self._take(address)
        return cast(Partial | None, record and self.open(address, record))

    def _evict(self, address: int) -> None:
        self.size -= self._held.pop(address, (None, 0))[1]

    def _hold(self, address: int, entry: Record | Partial, size: int) -> None:
        self._evict(address)
        self._held[address] = entry, size + _OVERHEAD
        self.size += size + _OVERHEAD
        while self.size > self._capacity:
            self._evict(next(iter(self._held)))

    def _take(self, address: int) -> Record | None:
        if address in self._held:
            record = cast(Record, self._held[address][0])
            self._evict(address)
            return record
        self._reader = self._reader or PartitionReader(self._cluster, self._topic, _ReadBack)
        self._reader.seek(address)
        found = dict(map(addressed, self._reader.wait(_READ_AHEAD)))
        self._reader.rest()
        wanted = found.pop(address, None)
        for neighbour, record in found.items():
            if neighbour not in self._held:
                self.put(neighbour, record)
        return wanted


def addressed(message: KafkaMessage) -> tuple[int, Record]:
    return cast(int, message.offset()), Record(message.key() or b"", message.value() or b"")
