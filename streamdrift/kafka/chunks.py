"""Messages of any size on the partials topic, which many workers write at once.

A message over the limit is written as chunks and, once those are acknowledged, an index that lists
their offsets. Only the index counts, so chunks may interleave with other writers', and those of a
writer that was killed mean nothing.
"""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import orjson

from streamdrift.kafka.producer import MonitorProducer

_CHUNK = b"/chunk"
_INDEX = b"/index"


class Record(NamedTuple):
    key: bytes
    value: bytes

    def is_message_of(self, tag: bytes) -> bool:
        return self.key in (tag, tag + _INDEX)


def split(value: bytes, limit: int) -> list[bytes]:
    return [value[start : start + limit] for start in range(0, len(value), limit)]


def write(
    producer: MonitorProducer, tag: bytes, messages: Sequence[bytes], dependent: Container[int] = ()
) -> None:
    """Queue the messages in order. If this raises `Unavailable`, none of them counts.

    Those at the positions in `dependent` are written only if all before them have been.
    """
    indexes: dict[int, list[int]] = {
        at: [] for at, message in enumerate(messages) if len(message) > producer.limit
    }
    if indexes:
        producer.flush()  # So that attempts do not pile up during an outage.
        for at, offsets in indexes.items():
            for chunk in split(messages[at], producer.limit):
                producer.send("partials", tag + _CHUNK, chunk, placed=offsets.append)
        producer.flush()
    for at, message in enumerate(messages):
        key, value = (tag + _INDEX, orjson.dumps(indexes[at])) if at in indexes else (tag, message)
        producer.send("partials", key, value, dependent=at in dependent)


def read(record: Record, fetch: Callable[[int], Record | None]) -> bytes | None:
    """Return the message that a record is or lists, or None if a chunk of it is gone."""
    if not record.key.endswith(_INDEX):
        return record.value
    chunks = [fetch(offset) for offset in orjson.loads(record.value)]
    return b"".join(chunk.value for chunk in chunks if chunk) if all(chunks) else None
