"""Following what a monitor publishes, as typed records and without the repeats."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, Literal, Self, TypeVar, cast

import orjson
from confluent_kafka import Message, TopicPartition

from streamdrift.config import Monitor
from streamdrift.config.monitor import TopicRole
from streamdrift.errors import ConfigError
from streamdrift.kafka.clients import TIMEOUT, Cluster, log
from streamdrift.kafka.reader import TopicReader
from streamdrift.records.events import Alert, PerformanceResult, Result, from_json

Record = TypeVar("Record", Alert, Result, PerformanceResult)
Start = Literal["earliest", "latest"] | int

# A worker repeats only what it did since its last checkpoint, which is far less than this.
_REMEMBERED = 50_000
_BATCH = 200
_MONITOR_KEY = b'"monitor":'
_ROLES: dict[type, TopicRole] = {
    Alert: "alerts",
    Result: "results",
    PerformanceResult: "performance",
}


class Deduplicator(Generic[Record]):
    """Reads messages as one monitor's records, and lets through those that say something new."""

    def __init__(self, monitor: Monitor, kind: type[Record]) -> None:
        self._monitor = monitor.name
        self._own = _MONITOR_KEY + orjson.dumps(monitor.name)
        self._kind: type[Record] = kind
        self._seen: OrderedDict[str, tuple[int, bool]] = OrderedDict()

    def read_if_new(self, message: Message) -> Record | None:
        value = message.value() or b""
        if _MONITOR_KEY + b'"' in value and self._own not in value:
            return None  # It is another monitor's, and not worth the time that parsing takes.
        try:
            record = from_json(self._kind, value)
        except ValueError:
            what = self._kind.__name__.lower()
            log.warning("Skipped offset %d of %s: no %s.", message.offset(), message.topic(), what)
            return None
        # An alert is told once. A result is told again when it is revised or becomes final.
        revision = 0 if isinstance(record, Alert) else record.revision
        version = revision, getattr(record, "final", True)
        if record.monitor != self._monitor or version <= self._seen.get(record.id, (-1, False)):
            return None
        self._seen[record.id] = version
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return record


class Follower(Generic[Record]):
    """A monitor's alerts or results, in order. It joins no consumer group.

    `start` is either end of the topic, or a number of messages back from its end.
    """

    def __init__(
        self, monitor: Monitor, kind: type[Record], start: Start = "earliest", *, wait: bool = False
    ) -> None:
        self._cluster = Cluster.of(monitor)
        self._deduplicator: Deduplicator[Record] = Deduplicator(monitor, kind)
        topic = published_topic(self._cluster, monitor, _ROLES[kind], wait)
        self._reader = TopicReader(
            self._cluster,
            topic,
            {"fetch.wait.max.ms": 100},
            past_retention="earliest",
            patient=False,
        )
        with self._cluster.explaining(self._reader.doing):
            first, end = self._reader.consumer.get_watermark_offsets(
                TopicPartition(topic, 0), TIMEOUT
            )
        offset = max(first, end - start) if isinstance(start, int) else first
        offset = end if start == "latest" else offset
        self._reader.assign({0: offset})
        self._end = end
        self.caught_up = offset >= end
        """Whether all that the topic held at first has been read."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reader.close()

    def poll(self, timeout: float = 0.2) -> list[Record]:
        """Return the next records, or none if `timeout` seconds bring none."""
        fetched = self._reader.fetch_within(_BATCH, timeout)
        last = cast(int, fetched.records[-1].offset()) if fetched.records else -1
        self.caught_up |= bool(fetched.ends) or last + 1 >= self._end
        return list(filter(None, map(self._deduplicator.read_if_new, fetched.records)))


def follow_alerts(
    monitor: Monitor, *, start: Start = "earliest", stop_at_end: bool = False
) -> Iterator[Alert]:
    """Yield each of a monitor's alerts once, and wait for more unless `stop_at_end`."""
    return follow(monitor, Alert, start, stop_at_end)


def follow_results(
    monitor: Monitor, *, start: Start = "earliest", stop_at_end: bool = False
) -> Iterator[Result]:
    """Yield a monitor's results. One that shares an earlier one's `id` replaces it."""
    return follow(monitor, Result, start, stop_at_end)


def published_topic(cluster: Cluster, monitor: Monitor, role: TopicRole, wait: bool) -> str:
    """Return the name of one of a monitor's own topics, once it exists.

    With `wait`, a monitor that has its input may yet get a worker, which is worth waiting for.
    """
    if role not in monitor.topic_roles:
        raise ConfigError(f"The monitor {monitor.name} has no late labels. Set labels.topic.")
    topic, source = monitor.topic(role), monitor.input.topic
    if not cluster.partitions(topic):
        if not (wait and source and cluster.partitions(source)):
            raise ConfigError(
                f"There is no topic {topic!r} on {cluster.servers}. "
                "Start the monitor's worker, which creates it: `streamdrift run`."
            )
        log.warning("Waiting for a worker to create %s: `streamdrift run` starts one.", topic)
        while not cluster.partitions(topic):
            time.sleep(0.5)
    return topic


def follow(
    monitor: Monitor, kind: type[Record], start: Start, stop_at_end: bool
) -> Iterator[Record]:
    with Follower(monitor, kind, start, wait=not stop_at_end) as follower:
        while not (stop_at_end and follower.caught_up):
            yield from follower.poll()
