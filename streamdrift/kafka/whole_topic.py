"""Following every partition of a topic, from offsets that the caller keeps, and in no group."""

import time

from confluent_kafka import KafkaError, Message

from streamdrift.errors import StreamdriftError
from streamdrift.kafka import columns
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.outages import PROMPT_RECOVERY, extents, topic_id
from streamdrift.kafka.reader import TopicReader
from streamdrift.kafka.topics import existing_partitions

# A megabyte of compressed labels is 100,000 records, for each of which the client takes 300 bytes.
_DEFAULTS = {
    **PROMPT_RECOVERY,
    "queued.max.messages.kbytes": 1 << 10,
    "max.partition.fetch.bytes": 128 << 10,
    "fetch.wait.max.ms": 200,
}
# Seconds between looks at the topic, for new partitions and for a client that has stopped fetching.
_CHECK_EVERY, _RETRY_AFTER, _STUCK_AFTER = 10.0, 2.0, 60.0


class WholeTopic:
    """A topic that cannot be read raises nothing here: `trouble` says why, until it can again."""

    def __init__(self, cluster: Cluster, topic: str, id: str, offsets: dict[int, int]) -> None:
        """`offsets` belong to the topic of this `id`. Other partitions start at their first."""
        self.id = id
        self.offsets = offsets
        """The next to read. This dict is updated in place, by `advance`."""
        self.trouble: str | None = None
        self.lost = 0
        """Offsets that retention deleted before they were read. The caller may reset this."""
        self._cluster, self._topic = cluster, topic
        self._reader: TopicReader | None = None
        self._reached: dict[int, int] = {}
        """Where the last fetch found partitions to end. Their last offsets may hold no record."""
        self._ends: dict[int, int] = {}
        self._check_at = self._heard_at = 0.0

    @property
    def caught_up(self) -> bool:
        """Has each partition been read to where it ended a few seconds ago?"""
        return self._reader is not None and not self.lag

    @property
    def lag(self) -> int:
        return sum(max(end - self.offsets.get(number, 0), 0) for number, end in self._ends.items())

    def close(self) -> None:
        """Stop fetching. The next `poll` starts again from `offsets`."""
        reader, self._reader, self._check_at = self._reader, None, 0.0
        if reader is not None:
            reader.close()

    def poll(self, limit: int, gather: float) -> dict[int, list[Message]]:
        """Return each partition's next records. Call `advance` with each, or else `close`."""
        try:
            if time.monotonic() >= self._check_at:
                self._check()
            if self._reader is not None:
                return self._fetch(self._reader, limit, gather)
        except StreamdriftError as error:
            self.pause(str(error))
        time.sleep(gather)
        return {}

    def advance(self, partition: int, records: list[Message]) -> None:
        after = int(columns.offsets(records[-1:])[0]) + 1
        self.offsets[partition] = max(after, self._reached.get(partition, 0))

    def pause(self, trouble: str) -> None:
        """Read nothing for a moment, and then go on from `offsets`."""
        self.close()
        self.trouble, self._check_at = trouble, time.monotonic() + _RETRY_AFTER

    def _fetch(self, reader: TopicReader, limit: int, gather: float) -> dict[int, list[Message]]:
        fetched = reader.fetch(limit, gather)
        runs = columns.by_partition(fetched.records)
        self._reached = fetched.ends
        self.offsets |= {number: end for number, end in fetched.ends.items() if number not in runs}
        if fetched.records or fetched.ends:
            self.trouble, self._heard_at = None, time.monotonic()
        if fetched.failed(KafkaError._AUTO_OFFSET_RESET):
            self.close()
        return runs

    def _check(self) -> None:
        cluster, topic = self._cluster, self._topic
        held = extents(cluster, topic, existing_partitions(cluster, topic))
        id = topic_id(cluster, topic)
        stuck = time.monotonic() - self._heard_at > _STUCK_AFTER and self.lag
        if id != self.id or held.keys() != self._ends.keys() or stuck:
            self.close()
        if id != self.id:
            self.id = id
            self.offsets.clear()
        self._ends = {number: extent.stop for number, extent in held.items()}
        self._check_at = time.monotonic() + _CHECK_EVERY
        if self._reader is None:
            for number, extent in held.items():
                offset = self.offsets.get(number, extent.start)
                self.lost += max(extent.start - offset, 0)
                self.offsets[number] = min(max(offset, extent.start), extent.stop)
            self._reader = TopicReader(
                cluster, topic, _DEFAULTS, past_retention="error", patient=True
            )
            self._reader.assign(self.offsets)
            self._heard_at = time.monotonic()
