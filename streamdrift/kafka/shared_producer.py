"""One producer for many monitors, in which a refused or stuck write concerns only its own.

The client could promise that nothing follows a refused message, but only by failing as a whole. So
the few messages that need that promise wait here until those before them are acknowledged.
"""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, cast

from confluent_kafka import KafkaError, KafkaException, Message

from streamdrift.errors import StreamdriftError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.failures import is_misconfiguration
from streamdrift.kafka.outages import MISSING_TOPIC, PATIENCE, PROMPT_RECOVERY, Unavailable

Headers = Sequence[tuple[str, str | bytes | None]]

_MAX_UNACKNOWLEDGED, _MIN_UNACKNOWLEDGED = 16 << 20, 1 << 20
_MESSAGE_BYTES = 2_000  # Of a key, headers and the objects around a value.
# The client can only wait for all monitors' messages, so each such wait is this short.
_WAIT = 0.02

# The client as a whole has given up, and has dropped every monitor's messages.
_CLIENT_FAILED = (KafkaError._FATAL, KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)

# Most of the bytes are partials, which seldom compress by much. If the user has them compressed,
# the broker judges a message's size after that, so the client should not do so before.
# Reading one partial back fetches its whole batch, so batches are kept small.
_DEFAULTS = {**PROMPT_RECOVERY, "message.max.bytes": 64 << 20, "batch.size": 128 << 10}
# A message is retried for ever, and each `Outbox` limits what it queues.
_FIXED = {
    "message.timeout.ms": 0,
    "enable.gapless.guarantee": False,
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
}


class Outgoing(NamedTuple):
    topic: str
    key: str | bytes | None
    value: bytes | None
    headers: Headers
    placed: Callable[[int], None] | None
    """Hears the message's offset, by the end of the next `flush`."""
    dependent: bool
    """The message is written only if all the earlier ones for its topic have been."""


class _SharedProducer:
    def __init__(self, cluster: Cluster) -> None:
        self.client = cluster.producer(_DEFAULTS, _FIXED)
        self.users = 0
        self.lock = threading.Lock()


class Outbox:
    """One monitor's messages on their way to partition 0 of its topics.

    Acknowledgements arrive on the thread of whichever monitor polls the client.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._shared = cluster.shared(_SharedProducer)
        with self._shared.lock:
            self._shared.users += 1
        self._client = self._shared.client
        self._capacity = cluster.allowance.size(_MAX_UNACKNOWLEDGED, least=_MIN_UNACKNOWLEDGED)
        self._lock = threading.Lock()
        self._held: dict[str, deque[Outgoing]] = defaultdict(deque)
        self._in_flight: Counter[str] = Counter()
        self._failure: StreamdriftError | None = None
        self._unacknowledged = 0
        self._moved_at = time.monotonic()
        """When a message was last acknowledged, or none was waiting."""

    def close(self) -> None:
        """Give up on the messages that have not left. No stored state counts on them."""
        with self._lock:
            self._held.clear()
        with self._shared.lock, suppress(KafkaException):
            self._shared.users -= 1
            if not self._shared.users:
                self._client.purge()
                self._client.flush(0)

    def put(self, message: Outgoing) -> None:
        with self._lock:
            self._unacknowledged += len(message.value or b"") + _MESSAGE_BYTES
            self._held[message.topic].append(message)
            self._release(message.topic)
        self._raise_any_failure()

    def keep_up(self) -> None:
        """Raise if a message has failed. Wait if too many are on their way, or none gets there."""
        self._serve(self._client.poll, 0)
        if time.monotonic() - self._moved_at > PATIENCE or self._unacknowledged > self._capacity:
            self.flush()
        self.push()

    def push(self) -> None:
        """Return only when no message waits for earlier ones."""
        self._wait_while(lambda: any(self._held.values()))

    def flush(self) -> None:
        """Return only when every message so far is acknowledged."""
        self._wait_while(self._in_flight.total)

    def _wait_while(self, pending: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            with self._lock:
                self._raise_any_failure()
                if not pending():
                    return
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Cannot write to Kafka at {self._cluster.servers}: no acknowledgement in "
                    f"{PATIENCE:.0f} s. Check that the brokers are up."
                )
            self._serve(self._client.flush, _WAIT)

    def _serve(self, call: Callable[[float], object], seconds: float) -> None:
        """Have the client report what has become of any monitor's messages."""
        try:
            call(seconds)
        except KafkaException as fatal:
            self._failure = self._explain(fatal.args[0], "Kafka")
        self._raise_any_failure()
        with self._lock:
            if not self._in_flight.total():
                self._moved_at = time.monotonic()

    def _release(self, topic: str) -> None:
        held = self._held[topic]
        while held and not self._failure and not (held[0].dependent and self._in_flight[topic]):
            _, key, value, headers, placed, _ = held.popleft()
            report = partial(self._delivered, topic, len(value or b""), placed)
            try:
                self._client.produce(topic, value, key, 0, report, headers=list(headers))
            except KafkaException as refusal:
                self._failure = self._explain(refusal.args[0], f"the topic {topic!r}")
            else:
                self._in_flight[topic] += 1

    def _delivered(
        self,
        topic: str,
        size: int,
        placed: Callable[[int], None] | None,
        error: KafkaError | None,
        sent: Message,
    ) -> None:
        with self._lock:
            if error is not None:
                self._failure = self._failure or self._explain(error, f"the topic {topic!r}")
            elif placed is not None:
                placed(cast(int, sent.offset()))
            self._moved_at = time.monotonic()
            self._unacknowledged -= size + _MESSAGE_BYTES
            self._in_flight[topic] -= 1
            self._release(topic)

    def _raise_any_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _explain(self, error: KafkaError, where: str) -> StreamdriftError:
        failure = self._cluster.explain(error, f"write to {where}")
        # A worker makes a deleted topic or a failed client again, and goes on from its checkpoints.
        client_failed = error.fatal() or error.code() in _CLIENT_FAILED
        if error.code() in MISSING_TOPIC or (client_failed and not is_misconfiguration(error)):
            return Unavailable(str(failure))
        return failure
