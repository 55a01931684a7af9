"""Named values of any size on a compacted topic. Every worker follows it and holds them all.

A value that fits is one record, whose key is its name. A larger one is a *write* of several chunks,
each under a key that is never used again, so that compaction cannot mix two writes.

Invariants, which hold with any number of writers, killed or frozen at any point:

- A name's value is that of the complete write which begins latest in the log.
- A chunk is deleted only once the log shows a complete write of its name that begins later.
- Each record carries a *floor*, below which nothing is needed any more. A new reader starts there,
  and `tidy` copies old values forward, so its work never depends on how far the cleaner has got.
"""

import uuid
from dataclasses import dataclass, field
from typing import cast

from confluent_kafka import Message

from streamdrift.kafka.chunks import split
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.kafka.producer import MonitorProducer

_FLOOR = "streamdrift.floor"
_BATCH = 200

# A value is copied forward when the log after it is this many times all values, and then some.
_SLACK = 3
_MIN_SLACK = 1 << 20
_RECORD_BYTES = 200


@dataclass(frozen=True)
class _Value:
    data: bytes
    start: int
    """The offset at which its write begins."""
    volume: int
    """How many bytes of the log had been read when it was complete."""


@dataclass
class _Write:
    name: str
    start: int
    keys: set[str] = field(default_factory=set)
    """Of the chunks that are in the log."""
    chunks: list[bytes] = field(default_factory=list)


class Checkpoints:
    def __init__(self, cluster: Cluster, topic: str, producer: MonitorProducer) -> None:
        self.volume = 0
        """About how many bytes have been read."""
        self._reader = PartitionReader(cluster, topic)
        self._producer = producer
        self._values: dict[str, _Value] = {}
        self._writes: dict[str, _Write] = {}
        self._following = False

    def close(self) -> None:
        self._reader.close()

    def names(self) -> list[str]:
        return list(self._values)

    def get(self, name: str) -> bytes | None:
        value = self._values.get(name)
        return None if value is None else value.data

    def put(self, name: str, data: bytes) -> None:
        """Queue a value. `get` gives it once it has been read back."""
        if len(data) <= self._producer.limit:
            self._send(name, data)
            return
        write, chunks = uuid.uuid4().hex, split(data, self._producer.limit)
        for index, chunk in enumerate(chunks):
            self._send(f"{name}#{write}#{index}#{len(chunks)}", chunk)

    def poll(self) -> None:
        """Take in what has been fetched."""
        while records := self._reader.poll(_BATCH):
            self._apply(records)

    def catch_up(self) -> None:
        """Take in every value that has been acknowledged."""
        if not self._following:
            self._reader.seek(self._find_floor())
            self._following = True
        # Compaction may drop a record in favour of one past the end that was seen before.
        while self._reader.position < (end := self._reader.extent().stop):
            while self._reader.position < end:
                self._apply(self._reader.wait(_BATCH))

    def tidy(self) -> None:
        """Delete replaced chunks, and copy old values forward. One worker is enough for this."""
        self._producer.flush()
        self.catch_up()
        for write in self._writes.values():
            if write.name in self._values and write.start < self._values[write.name].start:
                for key in write.keys:
                    self._send(key, None)
        slack = _MIN_SLACK + _SLACK * sum(len(value.data) for value in self._values.values())
        for name, value in self._values.items():
            if self.volume - value.volume > slack:
                self.put(name, value.data)

    def _send(self, key: str, data: bytes | None) -> None:
        needed: list[_Value | _Write] = [*self._values.values(), *self._writes.values()]
        floor = min((each.start for each in needed), default=self._reader.position)
        self._producer.send("checkpoints", key, data, [(_FLOOR, str(floor))])

    def _find_floor(self) -> int:
        extent = self._reader.extent()
        if not extent:
            return extent.start
        self._reader.seek(extent[-1])
        headers = dict(next((last.headers() or [] for last in self._reader.wait(1)), []))
        return max(extent.start, int(headers.get(_FLOOR) or 0))

    def _apply(self, records: list[Message]) -> None:
        for record in records:
            key, data = (record.key() or b"").decode(errors="replace"), record.value()
            offset = cast(int, record.offset())
            self.volume += len(data or b"") + _RECORD_BYTES
            if key.count("#") == 3:
                self._apply_chunk(key, data, offset)
            elif data is not None:
                self._values[key] = _Value(data, offset, self.volume)

    def _apply_chunk(self, key: str, chunk: bytes | None, offset: int) -> None:
        name, write_id, _, count = key.split("#")
        write = self._writes.setdefault(write_id, _Write(name, offset))
        if chunk is None:
            write.keys.discard(key)
            if not write.keys:
                del self._writes[write_id]
            return
        write.keys.add(key)
        write.chunks.append(chunk)
        if len(write.chunks) == int(count):
            if name not in self._values or self._values[name].start < write.start:
                self._values[name] = _Value(b"".join(write.chunks), write.start, self.volume)
            write.chunks = []
