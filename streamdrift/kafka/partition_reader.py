"""Reading one of a monitor's own topics, each of which is a single ordered log."""

import time
from typing import cast

from confluent_kafka import Message

from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.outages import PATIENCE, Unavailable, extents, is_lasting
from streamdrift.kafka.reader import Fetched, is_harmless_without_group
from streamdrift.kafka.shared_consumer import Cursor, SharedConsumer

# A wait looks for records after a tenth of the time that it has lasted, within these seconds.
_MIN_STEP, _MAX_STEP = 0.0005, 0.05


class PartitionReader:
    """Partition 0 of a topic. Where retention has deleted `position`, reading goes on after it.

    All readers of a cluster share one consumer of their `kind`, so one more costs next to nothing.

    Now and then a client that has lived through a broker's restart never fetches again, and says
    nothing. So one that fails to deliver what the log holds is replaced.
    """

    def __init__(
        self, cluster: Cluster, topic: str, kind: type[SharedConsumer] = SharedConsumer
    ) -> None:
        self.position = 0
        """The next offset to read."""
        self.at_end = False
        """Whether the latest news is that there was nothing more."""
        self._cluster = cluster
        self._doing = f"read the topic {topic!r}"
        self._cursor = Cursor(topic, cluster.news)
        self._consumer = cluster.shared(kind)
        self._consumer.add(self._cursor)
        # After so many seconds without a record, a follower checks that there really is none.
        self._doubt_after = cluster.allowance.pause(15, each=2, most=120)
        self._heard_at: float | None = None

    def close(self) -> None:
        self._consumer.remove(self._cursor)

    def extent(self) -> range:
        """Return the offsets that the log holds now."""
        # Not asked of the consumer, whose requests queue behind a fetch that waits for records.
        return extents(self._cluster, self._cursor.topic, [0])[0]

    def seek(self, offset: int) -> None:
        self._consumer.seek(self._cursor, offset)
        self.position, self.at_end, self._heard_at = offset, False, time.monotonic()

    def rest(self) -> None:
        """Fetch nothing until the next `seek`."""
        self._consumer.seek(self._cursor, None)

    def poll(self, limit: int) -> list[Message]:
        """Return records that have been fetched already."""
        records = self._take(limit).records
        if self._heard_at is not None and time.monotonic() - self._heard_at > self._doubt_after:
            self._heard_at = time.monotonic()
            if self.position < self.extent().stop:
                return self.wait(limit)
        return records

    def wait(self, limit: int) -> list[Message]:
        """Return the next records, or none if the end comes first."""
        began = time.monotonic()
        while True:
            waited, fetched = time.monotonic() - began, self._take(limit)
            if fetched.records or fetched.ends:
                return fetched.records
            if waited > PATIENCE:
                break
            time.sleep(min(max(waited / 10, _MIN_STEP), _MAX_STEP))
        self._consumer.replace(began)
        raise Unavailable(
            f"Cannot {self._doing}: {self._cluster.servers} has sent nothing for "
            f"{PATIENCE:.0f} s. Check that the brokers are up."
        )

    def _take(self, limit: int) -> Fetched:
        fetched = self._consumer.take(self._cursor, limit)
        for _, error in fetched.errors:
            if is_lasting(error) and not is_harmless_without_group(error):
                # The client reports a refusal only once, and the next reader must hear it too.
                self._consumer.replace(time.monotonic())
                raise self._cluster.explain(error, self._doing)
        if fetched.records or fetched.ends:
            after = cast(int, fetched.records[-1].offset()) + 1 if fetched.records else -1
            end = fetched.ends.get(0, -1)
            self.position, self.at_end = max(after, end), end >= after
            self._heard_at = time.monotonic()
        return fetched
