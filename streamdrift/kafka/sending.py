"""Publishing events to a monitor's input topic."""

import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from confluent_kafka import KafkaError, Message

from streamdrift.config import Monitor
from streamdrift.decoding import Decoder
from streamdrift.errors import ConfigError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.topics import create_topic, input_topic
from streamdrift.records.reasons import Reasons
from streamdrift.windows.cutting import check_partitions
from streamdrift.windows.watermark import BEFORE_ALL

_DEFAULT_PARTITIONS = 4
_IN_FLIGHT = 50_000


class Sender:
    """Deals events out to the partitions in turn. Creates the topic if it is missing."""

    def __init__(
        self, monitor: Monitor, partitions: int | None = None, *, in_order: bool = False
    ) -> None:
        """Events that must stay `in_order` all go to the first partition."""
        self.topic = input_topic(monitor)
        self._cluster = Cluster.of(monitor)
        found = len(self._cluster.partitions(self.topic))
        if found and partitions not in (None, found):
            raise ConfigError(
                f"The topic {self.topic!r} exists, with {found} partitions. Leave out --partitions."
            )
        wanted = (
            found or partitions or (1 if monitor.window.rows or in_order else _DEFAULT_PARTITIONS)
        )
        check_partitions(monitor.window, self.topic, wanted)
        self.created = not found
        self.partitions = found or len(create_topic(self._cluster, self.topic, wanted))
        self._turns = 1 if in_order else self.partitions
        self.sent = 0
        self._failures: list[KafkaError] = []
        self._producer = self._cluster.producer(
            {"compression.type": "lz4", "linger.ms": 20, "message.timeout.ms": 30_000},
            {
                "on_delivery": self._failed,
                "delivery.report.only.error": True,
                # `send` bounds the queue itself, so that `produce` never finds it full.
                "queue.buffering.max.messages": 0,
                "queue.buffering.max.kbytes": 2**31 - 1,
            },
        )

    def send(self, events: Sequence[bytes]) -> None:
        self._wait_until(_IN_FLIGHT)
        produce, topic = self._producer.produce, self.topic
        with self._cluster.explaining(f"write to the topic {topic!r}"):
            for turn in range(self._turns):
                partition = (self.sent + turn) % self._turns
                for event in events[turn :: self._turns]:
                    produce(topic, event, None, partition)
        self.sent += len(events)

    def flush(self) -> None:
        """Return once the brokers have acknowledged every event."""
        self._wait_until(0)

    def _wait_until(self, in_flight: int) -> None:
        self._producer.poll(0)
        while len(self._producer) > in_flight and not self._failures:
            time.sleep(0.005)
            self._producer.poll(0)
        if self._failures:
            self._producer.purge()
            doing = f"write every event to the topic {self.topic!r}"
            raise self._cluster.explain(self._failures[0], doing)

    def _failed(self, error: KafkaError, _: Message) -> None:
        self._failures.append(error)


class Forecast:
    """Counts the events that a worker will reject."""

    def __init__(self, monitor: Monitor) -> None:
        self._decoder = Decoder(monitor.input)
        self.rejected = 0
        self.reasons = Reasons()

    def observe(self, events: Sequence[bytes]) -> None:
        decoded = self._decoder.decode(list(events), np.zeros(len(events), np.int64))
        self.rejected += len(decoded.rejected)
        self.reasons.add(reason for _, reason in decoded.rejected)


def in_time_order(chunks: Iterable[list[bytes]], monitor: Monitor) -> Iterator[list[bytes]]:
    """Sort events by their time, in memory. Those without one come first."""
    if monitor.input.timestamp is None:
        raise ConfigError("--sort needs each row's time. Set input.timestamp.")
    decoder = Decoder(monitor.input)
    events, times = [], [np.empty(0, np.int64)]
    for chunk in chunks:
        decoded = decoder.decode(list(chunk))
        events += chunk
        times.append(np.full(len(chunk), BEFORE_ALL))
        times[-1][decoded.origin] = np.asarray(decoded.batch.time)
    order = np.concatenate(times).argsort(kind="stable")
    for start in range(0, len(order), _IN_FLIGHT):
        yield list(map(events.__getitem__, order[start : start + _IN_FLIGHT].tolist()))
