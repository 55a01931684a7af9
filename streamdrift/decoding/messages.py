"""Reading a whole message, as JSON or in Confluent Schema Registry's framing."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from streamdrift.decoding import json_text
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.registry import Registry
from streamdrift.decoding.shapes import Shape

# A zero byte, which starts no JSON text, and then the schema's id in four bytes.
_MAGIC = b"\0"
_HEADER = 5
_FIRST_MESSAGE_TYPE = b"\0"  # What usually follows in Protobuf, whose schemas hold several types.


def is_framed(value: bytes) -> bool:
    return value[:1] == _MAGIC and len(value) >= _HEADER


class MessageReader:
    def __init__(self, registry: Mapping[str, str]) -> None:
        self._registry = Registry(registry) if registry else None

    def read(self, value: bytes) -> Any:
        """Return the document in a message, as dicts and lists. Raises Unreadable."""
        if not is_framed(value):
            return json_text.parse(value)
        if self._registry is None:
            raise Unreadable(
                "the message is not JSON, and starts like Schema Registry's framing. "
                "For Avro, Protobuf or JSON Schema, set input.registry.url"
            )
        return self._registry.reader(int.from_bytes(value[1:_HEADER]))(value[_HEADER:])

    def bare_rows(self, values: list[bytes], shape: Shape) -> list[Any]:
        """Read each message as one bare row, where that can be done fast. Else its row is empty."""
        if self._registry is None:
            return shape.parse(values)
        groups: dict[bytes, list[int]] = defaultdict(list)
        for at, value in enumerate(values):
            groups[value[: _HEADER + 1]].append(at)
        rows = [shape.empty] * len(values)
        for start, places in groups.items():
            found = self._group(start, [values[at] for at in places], shape)
            if len(found) == len(values):
                return found
            for at, row in zip(places, found, strict=False):
                rows[at] = row
        return rows

    def _group(self, start: bytes, values: list[bytes], shape: Shape) -> list[Any]:
        if self._registry is None or not is_framed(start):
            return shape.parse(values)
        reader = self._registry.reader(int.from_bytes(start[1:_HEADER]))
        if reader is json_text.parse:
            return shape.parse([value[_HEADER:] for value in values])
        if hasattr(reader, "columns") and start[_HEADER:] == _FIRST_MESSAGE_TYPE:
            columns = reader.columns([value[len(start) :] for value in values], shape.keys)
            return shape.rows(columns) if columns else []
        return []
