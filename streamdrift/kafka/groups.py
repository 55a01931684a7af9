"""Being in a consumer group."""

from collections.abc import Mapping
from typing import Protocol

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    TopicPartition,
)

from streamdrift.kafka.clients import Cluster, Settings
from streamdrift.kafka.outages import PATIENCE, PROMPT_RECOVERY, reaching
from streamdrift.kafka.reader import Fetched, TopicReader

# One message can make thousands of windows due, and nothing polls while they are evaluated. If the
# group evicted the member for that, the next evaluator would only start the same work again.
_DEFAULTS = {**PROMPT_RECOVERY, "max.poll.interval.ms": 1_800_000}


class RebalanceListener(Protocol):
    """Works on the partitions that a group deals out. A `GroupMember` calls it as it fetches."""

    def on_assign(self, partitions: list[int]) -> dict[int, int]:
        """Return the offset to read each from. Those left out are held and not read."""

    def on_revoke(self, partitions: list[int], *, lost: bool) -> None:
        """`lost` means that another worker may have them already."""


class GroupMember(TopicReader):
    def __init__(
        self,
        cluster: Cluster,
        group: str,
        topic: str,
        listener: RebalanceListener,
        defaults: Settings | None = None,
        *,
        past_retention: str = "error",
        patient: bool = True,
    ) -> None:
        defaults = {**_DEFAULTS, **(defaults or {})}
        super().__init__(
            cluster, topic, defaults, past_retention=past_retention, patient=patient, group=group
        )
        self._listener = listener
        self._joined = self._leaving = False
        self._moved: set[int] = set()
        self.consumer.subscribe(
            [topic],
            on_assign=self._on_assign,
            on_revoke=lambda _, given: self._on_leave(given, lost=False),
            on_lost=lambda _, given: self._on_leave(given, lost=True),
        )

    def close(self) -> None:
        """Leave the group. The listener hears nothing more, not even of a rebalance under way."""
        self._leaving = True
        super().close()

    @property
    def problem(self) -> str | None:
        """Say so if this is not a member yet, or any more. The client itself retries in silence."""
        if self._joined:
            return None
        return (
            f"This worker has not joined the consumer group {self._group!r}. If that lasts, check "
            "the group's coordinator and the topic __consumer_offsets, and any group.protocol "
            "under `kafka:`."
        )

    def poll(self, limit: int, gather: float) -> tuple[Fetched, set[int]]:
        """Return what `fetch` does, and the partitions given up meanwhile.

        The messages of such a partition may date from before that, even if it has come back.
        """
        fetched = self.fetch(limit, gather)
        moved, self._moved = self._moved, set()
        return fetched, moved

    def seek(self, partition: int, offset: int) -> None:
        with reaching(self.cluster, self.doing):
            self.consumer.seek(TopicPartition(self.topic, partition, offset))

    def last_known_end(self, partition: int) -> int | None:
        ends = self.consumer.get_watermark_offsets(
            TopicPartition(self.topic, partition), cached=True
        )
        return ends[1] if ends[1] >= 0 else None

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Tell lag dashboards how far the work is safe. Nothing is ever resumed from this."""
        if offsets:
            with reaching(self.cluster, self.doing):
                self.consumer.commit(offsets=self.places(offsets), asynchronous=True)

    def confirm(self, offsets: Mapping[int, int]) -> None:
        """Commit, and raise `Unavailable` unless the broker still counts this as a member."""
        with reaching(self.cluster, self.doing):
            for answer in self.consumer.commit(offsets=self.places(offsets), asynchronous=False):
                if answer.error:
                    raise KafkaException(answer.error)

    def committed(self, partition: int) -> int:
        """Return the group's offset in a partition, which is negative if it has none."""
        with reaching(self.cluster, self.doing):
            (place,) = self.consumer.committed([TopicPartition(self.topic, partition)], PATIENCE)
            if place.error:
                raise KafkaException(place.error)
        return place.offset

    def _on_assign(self, consumer: Consumer, given: list[TopicPartition]) -> None:
        if self._leaving:
            return
        numbers = [each.partition for each in given]
        starts = self._listener.on_assign(numbers)
        consumer.incremental_assign(self.places(dict.fromkeys(numbers, OFFSET_END) | starts))
        self.pause({*numbers} - {*starts})
        self.resume({*starts})  # A pause outlives the assignment that it was made in.
        self._joined = True

    def _on_leave(self, given: list[TopicPartition], *, lost: bool) -> None:
        numbers = [each.partition for each in given]
        self._moved.update(numbers)
        self._joined &= not lost
        if not self._leaving:
            self._listener.on_revoke(numbers, lost=lost)


def count_members(cluster: Cluster, group: str) -> int:
    answer = cluster.admin.describe_consumer_groups([group], request_timeout=PATIENCE)[group]
    with reaching(cluster, f"look up the consumer group {group!r}"):
        error = answer.exception()
        if error is not None and error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
            return 0
        return len(answer.result().members)
