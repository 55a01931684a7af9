"""The one place where Kafka clients are made.

A client's properties are, in rising order of precedence: our defaults, the user's `kafka:` block,
and the few that streamdrift's guarantees rest on.
"""

import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeVar, cast
from weakref import WeakValueDictionary

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from streamdrift.config import Monitor
from streamdrift.errors import ConfigError, StreamdriftError
from streamdrift.kafka.allowance import Allowance
from streamdrift.kafka.block import KafkaBlock
from streamdrift.kafka.client_log import ClientLog
from streamdrift.kafka.failures import failure, is_misconfiguration, tidy

Settings = Mapping[str, Any]
Client = TypeVar("Client")

TIMEOUT = 10.0
"""Seconds to wait for a broker's answer."""

# Once every broker has refused the connection, only a quick restart is worth waiting for.
_REFUSED_TIMEOUT = 3.0

_CONSUMER_DEFAULTS = {"fetch.queue.backoff.ms": 10, "auto.offset.reset": "earliest"}
_CONSUMER_FIXED = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": False,
}
# Workers use the classic group protocol, which every broker speaks. A user may choose Kafka 4's,
# which takes these from the broker. The session is how long a killed member holds its partitions.
_SESSION_MS = 10_000
_CLASSIC_FIXED = {"partition.assignment.strategy": "cooperative-sticky"}
_PRODUCER_FIXED = {"enable.idempotence": True, "acks": "all", "delivery.report.only.error": False}

log = logging.getLogger("streamdrift.kafka")


class Cluster:
    """A Kafka cluster as one monitor reaches it. Makes clients, and explains their failures.

    Making a `Cluster` connects once, so that a wrong address or password ends in a `ConfigError`
    here and not in a client that retries for ever.
    """

    def __init__(
        self,
        properties: Mapping[str, str],
        name: str = "streamdrift",
        allowance: Allowance | None = None,
    ) -> None:
        block = KafkaBlock(properties)
        self.servers, self.redact, self._properties = block.servers, block.redact, block.passed
        self.allowance = allowance or Allowance()
        self.group = block.group_of(name)
        """What the id of each of the monitor's consumer groups starts with."""
        self.news = threading.Event()
        """Is set when records have been fetched for one of the monitor's `PartitionReader`s."""
        self._shared: WeakValueDictionary[object, object] = WeakValueDictionary()
        self._sharing = threading.Lock()
        self._troubles: deque[KafkaError] = deque(maxlen=100)
        self._log = ClientLog(log, self.redact)
        self._reached = False
        self.admin, self.id = self._connect()

    @classmethod
    def of(cls, monitor: Monitor) -> Self:
        return cls(monitor.kafka, monitor.name)

    def for_monitor(self, monitor: Monitor) -> Self:
        """Return the cluster for another monitor of the same properties, with the same clients."""
        other = copy(self)
        other.group, other.news = (
            KafkaBlock(monitor.kafka).group_of(monitor.name),
            threading.Event(),
        )
        other.allowance = replace(self.allowance, joining="join" in monitor.topic_roles)
        return other

    def shared(self, kind: Callable[["Cluster"], Client]) -> Client:
        """Return the one client of a kind that this cluster's monitors have between them."""
        with self._sharing:
            if (client := self._shared.get(kind)) is None:
                client = self._shared[kind] = kind(self)
            return cast(Client, client)

    def member(
        self, group: str, defaults: Settings | None = None, fixed: Settings | None = None
    ) -> Consumer:
        """Make a consumer for `subscribe`. Users can replace `defaults`, and not `fixed`."""
        defaults = {**_CONSUMER_DEFAULTS, **(defaults or {})}
        fixed = {**_CONSUMER_FIXED, "group.id": group, **(fixed or {})}
        if {**self._properties, **fixed}.get("group.protocol") != "consumer":
            defaults, fixed = self._classic_defaults() | defaults, _CLASSIC_FIXED | fixed
        return self._make(Consumer, defaults, fixed)

    def reader(self, defaults: Settings | None = None, fixed: Settings | None = None) -> Consumer:
        """Make a consumer for `assign`. The client insists on a group id, which it never joins."""
        return self.member(f"{self.group}.reader", defaults, fixed)

    def producer(self, defaults: Settings | None = None, fixed: Settings | None = None) -> Producer:
        return self._make(Producer, defaults or {}, {**_PRODUCER_FIXED, **(fixed or {})})

    def partitions(self, topic: str) -> list[int]:
        """Return a topic's partition numbers, or an empty list if there is no such topic."""
        doing = f"look up the topic {topic!r}"
        try:
            metadata = self.admin.list_topics(topic, timeout=TIMEOUT)
        except KafkaException:
            self.admin.poll(0)
            raise StreamdriftError(
                f"Cannot {doing}: {self._last_trouble() or f'no answer in {TIMEOUT:.0f} s'}. "
                "Check that the brokers are up and can be reached."
            ) from None
        self.admin.poll(0)  # Or its log lines would pile up.
        if not self._reached:
            self._check_advertised([(each.host, each.port) for each in metadata.brokers.values()])
        found = metadata.topics[topic]
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise self.explain(found.error, doing)
        return sorted(found.partitions)

    def explain(self, error: KafkaError, doing: str) -> StreamdriftError:
        """Return the error to raise. `doing` completes "Cannot …": "read the topic 'loans'"."""
        return failure(error, doing, self.redact(error.str()))

    @contextmanager
    def explaining(self, doing: str) -> Iterator[None]:
        """Raise what `explain` returns in place of a `KafkaException`."""
        try:
            yield
        except KafkaException as error:
            raise self.explain(error.args[0], doing) from None

    def _classic_defaults(self) -> dict[str, int]:
        """Heartbeats are most of an idle member's work, and how it hears of a rebalance."""
        # Members of a fleet send as few as Kafka advises, unless the user chose another session.
        seconds = self.allowance.pause(1, each=0.06, most=3)
        beat = 1 if "session.timeout.ms" in self._properties else seconds
        return {"session.timeout.ms": _SESSION_MS, "heartbeat.interval.ms": round(1_000 * beat)}

    def _make(self, kind: Callable[..., Client], defaults: Settings, fixed: Settings) -> Client:
        settings = {
            "client.id": "streamdrift",
            **defaults,
            **self._properties,
            "allow.auto.create.topics": False,
            "logger": self._log,
            **fixed,
        }
        try:
            return kind(settings)
        except (KafkaException, TypeError, ValueError) as error:
            reason = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            raise ConfigError(
                f"The monitor's `kafka:` block is wrong: {tidy(self.redact(reason))}. "
                "It takes librdkafka's properties, some of which differ from the Java client's."
            ) from None

    def _connect(self) -> tuple[AdminClient, str]:
        quiet = ClientLog(log, self.redact, loudest=logging.DEBUG)
        admin = self._make(AdminClient, {}, {"error_cb": self._troubles.append, "logger": quiet})
        began = time.monotonic()
        while (cluster_id := _cluster_id(admin)) is None:
            admin.poll(0)
            for error in filter(is_misconfiguration, self._troubles):
                raise self.explain(error, f"connect to Kafka at {self.servers}")
            refused = any(error.code() == KafkaError._ALL_BROKERS_DOWN for error in self._troubles)
            if time.monotonic() - began > (_REFUSED_TIMEOUT if refused else TIMEOUT):
                silence = "it closes the connection" if refused else f"no answer in {TIMEOUT:.0f} s"
                protocol = self._properties.get("security.protocol", "PLAINTEXT")
                raise ConfigError(
                    f"Cannot reach Kafka at {self.servers}: {self._last_trouble() or silence}. "
                    "Check that the broker is running, and that bootstrap.servers and "
                    f"security.protocol (now {protocol}) under `kafka:` match its listener."
                )
        return admin, cluster_id

    def _check_advertised(self, brokers: list[tuple[Any, int]]) -> None:
        """Catch a broker in a container that tells clients to go where they cannot."""
        names = [f"{host}:{port}" for host, port in brokers]
        if brokers and not (
            any(name in self.servers for name in names) or any(map(_accepts, brokers))
        ):
            raise ConfigError(
                f"Kafka at {self.servers} sends its clients on to {', '.join(names)}, which "
                "cannot be reached from here. Correct the broker's advertised.listeners."
            )
        self._reached = True

    def _last_trouble(self) -> str | None:
        """Return why the admin client last failed to reach a broker, if it has said."""
        troubles = list(self._troubles)  # Another monitor's thread may add to them.
        causes = [each for each in troubles if each.code() != KafkaError._ALL_BROKERS_DOWN]
        return tidy(self.redact(causes[-1].str())) if causes else None


def _cluster_id(admin: AdminClient) -> str | None:
    """Ask for the cluster's id, which needs no ACL and does not list the topics."""
    try:
        return admin.cluster_id(timeout=0.5)
    except KafkaException:
        return None


def _accepts(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, _REFUSED_TIMEOUT).close()
    except OSError:
        return False
    return True
