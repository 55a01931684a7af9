"""The one place where a consumer's messages are fetched, and its errors told from its records."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import cast

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from streamdrift.kafka.clients import Cluster, Settings
from streamdrift.kafka.failures import is_misconfiguration
from streamdrift.kafka.outages import is_lasting


@dataclass
class Fetched:
    records: list[Message] = field(default_factory=list)
    ends: dict[int, int] = field(default_factory=dict)
    """The offset at which each partition was found to end. Its later records may follow."""
    errors: list[tuple[int | None, KafkaError]] = field(default_factory=list)
    """Those that the client may get over by itself, each with its partition if it has one."""

    def __bool__(self) -> bool:
        return bool(self.records or self.ends or self.errors)

    def failed(self, *codes: int) -> dict[int | None, KafkaError]:
        return {number: error for number, error in self.errors if error.code() in codes}


class TopicReader:
    """A consumer of one topic. It reads what `assign` names, unless it is given a `group`.

    A `patient` reader, as a worker's are, takes a missing topic for one that may come back.
    `past_retention` is librdkafka's `auto.offset.reset`.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        defaults: Settings,
        fixed: Settings | None = None,
        *,
        past_retention: str,
        patient: bool,
        group: str | None = None,
    ) -> None:
        self.cluster = cluster
        self.topic = topic
        self.doing = f"read the topic {topic!r}" + (f" as the group {group!r}" if group else "")
        """Completes "Cannot …" in an error's message."""
        self._group = group
        self._patient = patient
        self._errors: list[KafkaError] = []
        fixed = {"enable.partition.eof": True, "auto.offset.reset": past_retention, **(fixed or {})}
        if group is None:
            self.consumer = cluster.reader(defaults, fixed)
        else:
            fixed["error_cb"] = self._errors.append
            self.consumer = cluster.member(group, defaults, fixed)

    def close(self) -> None:
        self.consumer.close()

    def assign(self, offsets: Mapping[int, int]) -> None:
        self.consumer.assign(self.places(offsets))

    def pause(self, partitions: Iterable[int]) -> None:
        self.consumer.pause([TopicPartition(self.topic, number) for number in partitions])

    def resume(self, partitions: Iterable[int]) -> None:
        self.consumer.resume([TopicPartition(self.topic, number) for number in partitions])

    def places(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self.topic, *place) for place in offsets.items()]

    def fetch(self, limit: int, gather: float = 0) -> Fetched:
        """Return up to `limit` records, after waiting up to `gather` seconds for that many.

        Raises for an error that waiting does not cure.
        """
        fetched = Fetched()
        try:
            fetched.records = self.consumer.consume(limit, gather)
        except KafkaException as failure:
            self._errors.append(failure.args[0])
        if any(map(Message.error, fetched.records)):
            for notice in filter(Message.error, fetched.records):
                error = cast(KafkaError, notice.error())
                if error.code() == KafkaError._PARTITION_EOF:
                    fetched.ends[cast(int, notice.partition())] = cast(int, notice.offset())
                else:
                    fetched.errors.append((notice.partition(), error))
            fetched.records = list(filterfalse(Message.error, fetched.records))
        fetched.errors += [(None, error) for error in self._errors]
        self._errors.clear()
        for _, error in fetched.errors:
            self.check(error)
        return fetched

    def fetch_within(self, limit: int, seconds: float, step: float = 0.05) -> Fetched:
        """Return whatever comes first within so many seconds: records, ends or errors.

        The waiting is done here: Ctrl-C during the client's own can surface in its log callback,
        which turns it into a `SystemError`.
        """
        deadline = time.monotonic() + seconds
        while not (fetched := self.fetch(limit)) and time.monotonic() < deadline:
            time.sleep(min(step, seconds / 4))
        return fetched

    def check(self, error: KafkaError) -> None:
        """Raise if the client will not get over an error by itself."""
        if self._group is None and is_harmless_without_group(error):
            return
        if is_lasting(error) or (is_misconfiguration(error) and not self._patient):
            raise self.cluster.explain(error, self.doing) from None


def is_harmless_without_group(error: KafkaError) -> bool:
    """A client looks up its group even if it never joins it, so that refusal does no harm."""
    return bool(error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED)
