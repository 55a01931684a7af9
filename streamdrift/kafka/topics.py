"""A monitor's topics: finding its input, and creating or checking its own."""

import time
from collections.abc import Mapping
from typing import get_args

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic  # type: ignore[attr-defined]

from streamdrift.config import Monitor
from streamdrift.config.base import DAY, MILLISECOND
from streamdrift.config.monitor import TopicRole
from streamdrift.errors import ConfigError, StreamdriftError, suggest
from streamdrift.kafka.clients import TIMEOUT, Cluster, log
from streamdrift.kafka.embedded import is_embedded

# Kafka never compacts the segment being written, so its size bounds what a restart must read.
# Hosted clusters may forbid the setting, and the topic is then made without it.
_SMALL_SEGMENTS = {"segment.bytes": str(16 << 20), "min.cleanable.dirty.ratio": "0.2"}


def input_topic(monitor: Monitor) -> str:
    if monitor.input.topic is None:
        raise ConfigError(
            f"The monitor {monitor.name} names no topic. Add `topic:` under `input:`."
        )
    return monitor.input.topic


def existing_partitions(cluster: Cluster, topic: str, fix: str = "Check its name.") -> list[int]:
    """Return the partitions of a topic that must exist."""
    if partitions := cluster.partitions(topic):
        return partitions
    with cluster.explaining("list the topics"):
        known = cluster.admin.list_topics(timeout=TIMEOUT).topics
    hint = suggest(topic, (name for name in known if ".drift." not in name))
    raise ConfigError(f"There is no topic {topic!r} on {cluster.servers}.{hint} {fix}")


def topic_settings(monitor: Monitor, role: TopicRole) -> dict[str, str]:
    """Return the settings that one of a monitor's own topics needs."""
    settings = {"cleanup.policy": "compact" if role == "checkpoints" else "delete"}
    retention = {
        "partials": 2 * monitor.window.revisable + 7 * DAY,
        # Whoever wants to know what is firing reads this topic, and an incident can last months.
        "alerts": 365 * DAY,
    }
    if role in retention:
        settings["retention.ms"] = str(retention[role] // MILLISECOND)
    return settings


def ensure_topics(monitor: Monitor, cluster: Cluster | None = None) -> list[int]:
    """Create the monitor's own topics where they are missing. Return its input's partitions.

    Its own topics are ordered logs of one partition. If one was made with more, only partition 0
    is written.
    """
    cluster = cluster or Cluster.of(monitor)
    fix = "Check input.topic, or create the topic: `streamdrift send` does."
    partitions = existing_partitions(cluster, input_topic(monitor), fix)
    for role in get_args(TopicRole):
        topic, settings = monitor.topic(role), topic_settings(monitor, role)
        if not cluster.partitions(topic):
            tuning = _SMALL_SEGMENTS if role == "checkpoints" else {}
            create_topic(cluster, topic, 1, settings, tuning)
        elif role in ("partials", "checkpoints") and not is_embedded(cluster):
            _check_settings(cluster, topic, settings)
    return partitions


def create_topic(
    cluster: Cluster,
    topic: str,
    partitions: int,
    settings: Mapping[str, str] | None = None,
    tuning: Mapping[str, str] | None = None,
) -> list[int]:
    """Create a topic with the cluster's default replication, and return its partitions."""
    settings = settings or {}
    if is_embedded(cluster):  # It has no CreateTopics request, and makes what a producer asks for.
        cluster.producer(fixed={"allow.auto.create.topics": True}).list_topics(topic, TIMEOUT)
        return cluster.partitions(topic)
    new = NewTopic(topic, partitions, config={**settings, **(tuning or {})})
    try:
        cluster.admin.create_topics([new], request_timeout=TIMEOUT)[topic].result()
    except KafkaException as refusal:
        error = refusal.args[0]
        if tuning and error.code() in (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG):
            return create_topic(cluster, topic, partitions, settings)
        if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:  # Another worker was quicker.
            wanted = "".join(f", {key}={value}" for key, value in settings.items())
            raise ConfigError(
                f"The topic {topic!r} is missing, and creating it failed: "
                f"{cluster.redact(error.str()).rstrip('.')}. "
                f"Have it created (partitions={partitions}{wanted}), or grant Create on it."
            ) from None
    deadline = time.monotonic() + TIMEOUT
    while not (found := cluster.partitions(topic)):
        if time.monotonic() > deadline:
            raise StreamdriftError(f"The new topic {topic!r} has not appeared. Try again.")
        time.sleep(0.02)
    return found


def _check_settings(cluster: Cluster, topic: str, needed: Mapping[str, str]) -> None:
    """Refuse a topic, made by someone else, whose cleanup would lose the monitor's state."""
    resource = ConfigResource("topic", topic)
    try:
        found = cluster.admin.describe_configs([resource], request_timeout=TIMEOUT)[
            resource
        ].result()
    except KafkaException:
        log.info("The settings of %s go unchecked: that takes the DescribeConfigs right.", topic)
        return
    policy = found["cleanup.policy"].value
    if policy != needed["cleanup.policy"]:
        raise ConfigError(
            f"The topic {topic!r} has cleanup.policy={policy}, which would lose the monitor's "
            f"state. Set cleanup.policy={needed['cleanup.policy']} on it."
        )
    if 0 <= int(found["retention.ms"].value) < int(needed.get("retention.ms", 0)):
        log.warning(
            "%s may forget windows that can still be revised. Set retention.ms=%s on it.",
            topic,
            needed["retention.ms"],
        )
