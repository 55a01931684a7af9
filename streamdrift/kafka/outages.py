"""A worker waits an outage out. Each of its requests gives up soon, and can be made again."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from streamdrift.errors import StreamdriftError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.embedded import is_embedded
from streamdrift.kafka.failures import is_misconfiguration

PATIENCE = 5.0
"""Seconds that one request may take."""

PROMPT_RECOVERY = {"reconnect.backoff.max.ms": 1_000, "topic.metadata.refresh.interval.ms": 10_000}
"""Client properties by which a broker that is back, or a new partition, is soon noticed."""

MISSING_TOPIC = (
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.UNKNOWN_TOPIC_ID,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNKNOWN_PARTITION,
)
"""These may pass: a broker that has only just started may not know its topics yet."""

_START, _END = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]


class Unavailable(StreamdriftError):
    """The cluster did not answer. Nothing is lost, and asking again may work."""


def is_lasting(error: KafkaError) -> bool:
    """Is this an error that no amount of waiting cures?"""
    fatal = error.fatal() or error.code() == KafkaError._FATAL
    return fatal or (is_misconfiguration(error) and error.code() not in MISSING_TOPIC)


@contextmanager
def reaching(cluster: Cluster, doing: str) -> Iterator[None]:
    """Raise `Unavailable` in place of a `KafkaException` that may pass."""
    try:
        yield
    except KafkaException as failure:
        error = failure.args[0]
        explained = cluster.explain(error, doing)
        raise explained if is_lasting(error) else Unavailable(str(explained)) from None


def count_partitions(cluster: Cluster, topic: str) -> int:
    """Ask a broker, never a cache."""
    with reaching(cluster, f"look up the topic {topic!r}"):
        found = cluster.admin.list_topics(topic, timeout=PATIENCE).topics[topic]
        cluster.admin.poll(0)  # Hands over the client's log lines.
        if found.error:
            raise KafkaException(found.error)
    return len(found.partitions)


def topic_ids(cluster: Cluster, topics: Sequence[str]) -> dict[str, str]:
    """Return what tells each topic from an earlier one of the same name."""
    if is_embedded(cluster):  # It does not answer this, and cannot delete a topic.
        return dict.fromkeys(topics, "")
    found = cluster.admin.describe_topics(TopicCollection([*topics]), request_timeout=PATIENCE)
    ids = {}
    for topic in topics:
        with reaching(cluster, f"look up the topic {topic!r}"):
            ids[topic] = str(found[topic].result().topic_id)
    return ids


def topic_id(cluster: Cluster, topic: str) -> str:
    return topic_ids(cluster, [topic])[topic]


def check_leaders(cluster: Cluster, topics: Sequence[str]) -> None:
    """Raise `Unavailable` unless a leader answers for the first partition of each topic."""
    for asked, answer in _ask(cluster, [TopicPartition(topic, 0) for topic in topics], _END):
        with reaching(cluster, f"reach the leader of the topic {asked.topic!r}"):
            answer.result()


def ask_offsets(
    cluster: Cluster, topic: str, partitions: Iterable[int], *, end: bool
) -> dict[int, Future[Any]]:
    """Ask where partitions begin or end, as a reader of committed records sees them."""
    answers = _ask(
        cluster, [TopicPartition(topic, number) for number in partitions], _END if end else _START
    )
    return {asked.partition: answer for asked, answer in answers}


def has_records_since(cluster: Cluster, topic: str, seconds: float) -> bool:
    """Has anything been written to a topic's first partition since this Unix time?"""
    since = OffsetSpec.for_timestamp(int(seconds * 1_000))
    ((_, answer),) = _ask(cluster, [TopicPartition(topic, 0)], since)
    with reaching(cluster, f"look up the offsets of the topic {topic!r}"):
        return bool(answer.result().offset >= 0)


def _ask(
    cluster: Cluster, partitions: Sequence[TopicPartition], which: OffsetSpec
) -> Iterable[tuple[TopicPartition, Future[Any]]]:
    return cluster.admin.list_offsets(
        dict.fromkeys(partitions, which),
        isolation_level=IsolationLevel.READ_COMMITTED,
        request_timeout=PATIENCE,
    ).items()


def extents(cluster: Cluster, topic: str, partitions: Iterable[int]) -> dict[int, range]:
    """Return the offsets that each partition holds now."""
    numbers = list(partitions)
    with reaching(cluster, f"look up the offsets of the topic {topic!r}"):
        first = ask_offsets(cluster, topic, numbers, end=False)
        end = ask_offsets(cluster, topic, numbers, end=True)
        return {n: range(first[n].result().offset, end[n].result().offset) for n in numbers}
