"""A monitor's topics: finding its input, and creating or checking its own."""

import time
from collections.abc import Iterator, Mapping
from typing import cast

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

# A cluster's policy may cap retention without saying where, so shorter ones are tried in turn.
_RETENTION_DAYS = (180, 90, 60, 30, 14, 7, 3, 1)
_FORBIDDEN = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)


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
        "partials": 2 * monitor.window.effective_horizon + 7 * DAY + (monitor.baseline.every or 0),
        # Whoever wants to know what is firing reads this topic, and an incident can last months.
        "alerts": 365 * DAY,
    }
    if monitor.labels is not None:
        # A label can come first, and waits as long for its prediction as that does for a label.
        retention["join"] = 3 * monitor.labels.hold + (monitor.window.every or 0) + 14 * DAY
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
    for role in monitor.topic_roles:
        ensure_topic(monitor, role, cluster)
    return partitions


def ensure_topic(monitor: Monitor, role: TopicRole, cluster: Cluster) -> str:
    """Create or check one of the monitor's own topics, and return its name."""
    topic, settings = monitor.topic(role), topic_settings(monitor, role)
    if not cluster.partitions(topic):
        create_topic(cluster, topic, 1, settings, _SMALL_SEGMENTS if role == "checkpoints" else {})
    elif role in ("partials", "checkpoints") and not is_embedded(cluster):
        _check_settings(cluster, topic, settings, monitor.window.effective_horizon)
    elif role == "join" and monitor.labels is not None and not is_embedded(cluster):
        _check_settings(cluster, topic, settings, monitor.labels.hold)
    return topic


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
    for allowed in _concessions(settings, tuning or {}):
        error = _create(cluster, NewTopic(topic, partitions, config=allowed))
        if error is None or error.code() not in _FORBIDDEN:
            break
    if error is None and allowed.get("retention.ms") != settings.get("retention.ms"):
        log.warning(
            "The cluster does not allow retention.ms=%s, so %s has %s. It forgets what is older.",
            settings["retention.ms"],
            topic,
            allowed.get("retention.ms", "the cluster's default"),
        )
    if error is not None and error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
        wanted = "".join(f", {key}={value}" for key, value in allowed.items())
        raise ConfigError(
            f"The topic {topic!r} is missing, and creating it failed: "
            f"{cluster.redact(error.str()).rstrip('.')}. "
            f"Have it created (partitions={partitions}{wanted}), or grant Create on it."
        )
    deadline = time.monotonic() + TIMEOUT
    while not (found := cluster.partitions(topic)):
        if time.monotonic() > deadline:
            raise StreamdriftError(f"The new topic {topic!r} has not appeared. Try again.")
        time.sleep(0.02)
    return found


def _concessions(
    settings: Mapping[str, str], tuning: Mapping[str, str]
) -> Iterator[dict[str, str]]:
    """Yield the settings to ask for, from the best to the least that will do."""
    if tuning:
        yield {**settings, **tuning}
    yield {**settings}
    if wanted := settings.get("retention.ms"):
        for milliseconds in (days * DAY // MILLISECOND for days in _RETENTION_DAYS):
            if milliseconds < int(wanted):
                yield {**settings, "retention.ms": str(milliseconds)}
        yield {key: value for key, value in settings.items() if key != "retention.ms"}


def _create(cluster: Cluster, topic: NewTopic) -> KafkaError | None:
    try:
        cluster.admin.create_topics([topic], request_timeout=TIMEOUT)[topic.topic].result()
    except KafkaException as refusal:
        return cast(KafkaError, refusal.args[0])
    return None


def _check_settings(cluster: Cluster, topic: str, needed: Mapping[str, str], horizon: int) -> None:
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
    if policy == "delete" and 0 <= int(found["retention.ms"].value) * MILLISECOND < 2 * horizon:
        log.warning(
            "%s may forget windows that can still be revised. Set retention.ms=%s on it.",
            topic,
            needed["retention.ms"],
        )
