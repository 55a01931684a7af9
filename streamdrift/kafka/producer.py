"""All that a monitor writes to Kafka: in order, and in the formats tools expect."""

from collections.abc import Callable

from confluent_kafka import Message

from streamdrift.config import Monitor
from streamdrift.config.monitor import TopicRole
from streamdrift.config.variables import resolve
from streamdrift.engine import Rejection
from streamdrift.kafka import columns
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.shared_producer import Headers, Outbox, Outgoing
from streamdrift.records.events import Alert, Result, to_json

EPOCH_HEADER = "streamdrift.term"

_DEFAULT_MESSAGE_LIMIT = 1_000_000
_FRAMING = 2_000  # Room for a key, our own headers and the batch around a record.
_MAX_REASON = 500


class MonitorProducer(Outbox):
    def __init__(self, monitor: Monitor, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._monitor = monitor
        limit = resolve(monitor.kafka, "kafka").get("message.max.bytes", _DEFAULT_MESSAGE_LIMIT)
        self.limit = max(min(int(limit), _DEFAULT_MESSAGE_LIMIT) - _FRAMING, _FRAMING)
        """The most bytes that a value may have, however badly it compresses."""

    def send(
        self,
        role: TopicRole,
        key: str | bytes | None,
        value: bytes | None,
        headers: Headers = (),
        placed: Callable[[int], None] | None = None,
        *,
        dependent: bool = False,
    ) -> None:
        """Queue a message. `Outgoing` explains `placed` and `dependent`."""
        self.put(Outgoing(self._monitor.topic(role), key, value, headers, placed, dependent))

    def publish(self, event: Result | Alert, epoch: str) -> None:
        if isinstance(event, Result):
            self.send("results", event.id, to_json(event))
        else:
            headers = [*_cloud_event(event), (EPOCH_HEADER, epoch)]
            self.send("alerts", event.monitor, to_json(event), headers, dependent=True)

    def reject(self, record: Message, rejection: Rejection) -> None:
        """Republish a record as it came, with the reason why it was not used."""
        key, value, headers = record.key(), record.value(), columns.headers(record)
        ours = _dead_letter(record, rejection, self._monitor.name)
        size = len(key or b"") + len(value or b"") + _size(headers)
        room = self.limit - _size(ours)
        if size > room:
            ours.append(("streamdrift.truncated", str(size)))
            key = key and key[: room // 8]
            headers = headers if _size(headers) <= room // 8 else []
            value = value and value[: room - len(key or b"") - _size(headers)]
        self.send("rejected", key, value, [*headers, *ours])


def _cloud_event(alert: Alert) -> Headers:
    """The attributes of a CloudEvent in binary mode, whose data is the message's value."""
    return [
        ("ce_specversion", "1.0"),
        ("ce_id", alert.id),
        ("ce_source", f"/streamdrift/{alert.monitor}"),
        ("ce_type", f"streamdrift.alert.{alert.kind}.{alert.state}"),
        ("ce_subject", alert.incident),
        ("content-type", "application/json"),
    ]


def _dead_letter(record: Message, rejection: Rejection, monitor: str) -> list[tuple[str, str]]:
    """Kafka Connect's dead-letter headers, which Kafka's tools and consoles know how to show."""
    late = rejection.kind == "late"
    connect = {
        "topic": record.topic(),
        "partition": record.partition(),
        "offset": record.offset(),
        "connector.name": monitor,
        "task.id": record.partition(),
        "stage": "TASK_PUT" if late else "VALUE_CONVERTER",
        "class.name": "streamdrift",
        "exception.class.name": "LateRecord" if late else "RejectedRecord",
        "exception.message": rejection.reason[:_MAX_REASON].encode(errors="replace").decode(),
    }
    return [
        *((f"__connect.errors.{name}", str(value)) for name, value in connect.items()),
        ("streamdrift.kind", rejection.kind),
        # As the message's own time, an old one would have retention delete it at once.
        ("streamdrift.timestamp", str(record.timestamp()[1])),
    ]


def _size(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + 8 for name, value in headers)
