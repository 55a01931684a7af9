"""Reading a whole message, as JSON or in Confluent Schema Registry's framing."""

from collections.abc import Mapping
from typing import Any

from streamdrift.decoding import json_text
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.registry import Registry

# A zero byte, which starts no JSON text, and then the schema's id in four bytes.
_MAGIC = b"\0"
_HEADER = 5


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

    def json_parts(self, values: list[bytes]) -> list[bytes]:
        """Return the JSON text of each message, which is empty for Avro and Protobuf."""
        headers = [value[:_HEADER] for value in values]
        starts = {header: self._start_of_json(header) for header in set(headers)}
        return [value[starts[header] :] for value, header in zip(values, headers, strict=True)]

    def _start_of_json(self, header: bytes) -> int:
        if self._registry is None or not is_framed(header):
            return 0
        is_json = self._registry.reader(int.from_bytes(header[1:])) is json_text.parse
        return _HEADER if is_json else json_text.MAX_MESSAGE_BYTES
