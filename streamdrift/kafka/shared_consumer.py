"""One consumer that follows partition 0 of many topics, for many readers.

It has no thread. Whichever reader finds its own buffer empty takes what the client has fetched, and
deals it out to all of them. A reader that falls behind is left out of the fetches until it has
caught up, so it holds up no other.
"""

import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import cast

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from streamdrift.kafka.clients import Cluster, Settings
from streamdrift.kafka.outages import PROMPT_RECOVERY
from streamdrift.kafka.reader import Fetched

_BUFFER_BYTES, _MIN_BUFFER_BYTES = 8 << 20, 1 << 20
_RECORD_BYTES = 200  # Of the object around a record's value.
_BATCH = 500

_DEFAULTS = {**PROMPT_RECOVERY, "queued.max.messages.kbytes": _BUFFER_BYTES >> 10}
_FIXED = {"enable.partition.eof": True, "auto.offset.reset": "earliest"}


@dataclass(eq=False)
class Cursor:
    """One reader's place in a topic, and what has been fetched for it."""

    topic: str
    news: threading.Event
    """Is set when records come."""
    offset: int | None = None
    """The next one to fetch, or None if nothing is wanted."""
    skips_below: int = 0
    """The topic is being read again for another cursor, from before this offset."""
    full: bool = False
    records: deque[Message] = field(default_factory=deque)
    size: int = 0
    end: int | None = None
    """Where the topic was found to end, after the last of `records`."""
    errors: list[KafkaError] = field(default_factory=list)

    @property
    def wants_records(self) -> bool:
        return self.offset is not None and not self.full


class SharedConsumer:
    """Any thread may call these methods. The client lives for as long as there is a cursor."""

    fixed: Settings = {}

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._capacity = cluster.allowance.size(_BUFFER_BYTES, least=_MIN_BUFFER_BYTES)
        self._lock = threading.Lock()
        self._cursors: dict[str, list[Cursor]] = defaultdict(list)
        self._assigned: set[str] = set()

    def add(self, cursor: Cursor) -> None:
        with self._lock:
            if not any(self._cursors.values()):
                self._open()
            self._cursors[cursor.topic].append(cursor)

    def remove(self, cursor: Cursor) -> None:
        self.seek(cursor, None)
        with self._lock:
            self._cursors[cursor.topic].remove(cursor)
            if not any(self._cursors.values()):
                self._consumer.close()

    def seek(self, cursor: Cursor, offset: int | None) -> None:
        with self._lock:
            cursor.records.clear()
            cursor.offset, cursor.size, cursor.end, cursor.full = offset, 0, None, False
            self._assign(cursor.topic)

    def take(self, cursor: Cursor, limit: int) -> Fetched:
        """Return up to `limit` of the records that have been fetched already."""
        with self._lock:
            while not cursor.records and self._deal():
                pass
            records = [cursor.records.popleft() for _ in range(min(limit, len(cursor.records)))]
            fetched = Fetched(records, errors=[(0, error) for error in cursor.errors])
            cursor.size -= sum(map(len, records)) + _RECORD_BYTES * len(records)
            cursor.errors = []
            if cursor.end is not None and not cursor.records:
                fetched.ends[0], cursor.end = cursor.end, None
            if cursor.full and cursor.size <= self._capacity // 2:
                cursor.full = False
                self._assign(cursor.topic)
            return fetched

    def replace(self, failing_since: float) -> None:
        """Go on with a new client, unless another reader has had one made since then."""
        with self._lock:
            if self._opened_at < failing_since:
                old = self._consumer
                self._open()
                old.close()
                for topic in self._cursors:
                    self._assign(topic)

    def _open(self) -> None:
        # A reader that seeks has to wait until the fetch under way has ended.
        wait = self._cluster.allowance.pause(0.25, each=0.01, most=1)
        defaults = {**_DEFAULTS, "fetch.wait.max.ms": round(1_000 * wait)}
        self._consumer = self._cluster.reader(defaults, {**_FIXED, **self.fixed})
        self._opened_at = time.monotonic()
        self._assigned.clear()

    def _assign(self, topic: str) -> None:
        """Fetch a topic from where its hindmost cursor is. What the client holds is dropped."""
        if topic in self._assigned:
            self._assigned.remove(topic)
            self._consumer.incremental_unassign([TopicPartition(topic, 0)])
        offsets = {
            each: cast(int, each.offset) for each in self._cursors[topic] if each.wants_records
        }
        if offsets:
            start = min(offsets.values())
            for cursor, offset in offsets.items():
                cursor.skips_below = offset if offset > start else 0
            self._consumer.incremental_assign([TopicPartition(topic, 0, start)])
            self._assigned.add(topic)

    def _deal(self) -> bool:
        """Hand out one batch from the client. Return whether it may have more."""
        try:
            messages = self._consumer.consume(_BATCH, 0)
        except KafkaException as failure:
            self._tell(failure.args[0], None)
            return False
        filled = set()
        for message in messages:
            topic, offset, error = message.topic(), cast(int, message.offset()), message.error()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                self._tell(error, topic)
                continue
            for cursor in (each for each in self._cursors[topic or ""] if each.wants_records):
                if error is not None:
                    cursor.offset, cursor.end, cursor.skips_below = offset, offset, 0
                elif offset >= cursor.skips_below:
                    cursor.records.append(message)
                    cursor.offset, cursor.end = offset + 1, None
                    cursor.size += len(message) + _RECORD_BYTES
                    cursor.news.set()
                    if cursor.size >= self._capacity:
                        cursor.full = True
                        filled.add(cursor.topic)
        for topic in filled:
            self._assign(topic)
        return len(messages) == _BATCH

    def _tell(self, error: KafkaError, topic: str | None) -> None:
        """Pass an error to the readers of its topic, or to all if it has none."""
        for each in [topic] if topic else self._cursors:
            for cursor in self._cursors[each]:
                if cursor.offset is not None:
                    cursor.errors.append(error)
