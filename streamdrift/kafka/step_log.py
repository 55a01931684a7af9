"""A log of values of any size, each of which builds on those before it.

Each record names the offset at which its writer expected it to land, and counts only if it did.
That is a compare-and-swap: a writer that has not read the whole log, such as a frozen worker that
wakes, adds nothing that counts, and finds that out.

Each record also carries a *floor*, below which no value is needed any more.
"""

from collections import deque
from collections.abc import Iterator

import orjson
from confluent_kafka import Message

from streamdrift.config.monitor import TopicRole
from streamdrift.kafka.chunks import split
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.outages import Unavailable
from streamdrift.kafka.partition_reader import PartitionReader
from streamdrift.kafka.producer import MonitorProducer
from streamdrift.records.stored import reading

_BATCH = 20


class StepLog:
    def __init__(
        self, cluster: Cluster, topic: str, role: TopicRole, producer: MonitorProducer
    ) -> None:
        self.truncated = False
        """Retention had deleted values that were still needed."""
        self._cluster, self._topic, self._role = cluster, topic, role
        self._producer = producer
        self._end = 0
        self._starts: deque[tuple[int, int]] = deque()
        """The time and the offset of each value from the floor on."""

    def read(self) -> Iterator[bytes]:
        """Yield the values from the floor on. Exhaust this before the first `append`."""
        reader = PartitionReader(self._cluster, self._topic)
        try:
            held, floor = reader.extent(), 0
            if held:
                reader.seek(held[-1])
                floor = next((_place(last)[3] for last in reader.wait(1)), 0)
            self.truncated = floor < held.start
            reader.seek(max(floor, held.start))
            chunks: list[bytes] = []
            while reader.position < held.stop:
                for record in reader.wait(_BATCH):
                    first, index, count, _, time = _place(record)
                    if record.offset() != first + index:
                        continue
                    # A chunk lands in its place only if those before it did.
                    chunks = [*chunks[:index], record.value() or b""]
                    if len(chunks) == count == index + 1:
                        self._starts.append((time, first))
                        yield b"".join(chunks)
            self._end = reader.position
        finally:
            reader.close()

    def append(self, value: bytes, time: int, needed_since: int) -> None:
        """Store a value, or raise `Unavailable`. Values from before `needed_since` are given up."""
        self._starts.append((time, self._end))
        while len(self._starts) > 1 and self._starts[0][0] < needed_since:
            self._starts.popleft()
        chunks, offsets = split(value, self._producer.limit), list[int]()
        for index, chunk in enumerate(chunks):
            key = orjson.dumps([self._end, index, len(chunks), self._starts[0][1], time])
            self._producer.send(self._role, key, chunk, placed=offsets.append)
        self._producer.flush()
        if offsets != list(range(self._end, self._end + len(chunks))):
            raise Unavailable(f"Another worker has written to the topic {self._topic!r}.")
        self._end += len(chunks)


@reading("A step of the join of late labels")
def _place(record: Message) -> tuple[int, int, int, int, int]:
    """Return the value's first offset, the chunk's index and count, the floor and the time."""
    first, index, count, floor, time = map(int, orjson.loads(record.key() or b""))
    return first, index, count, floor, time
