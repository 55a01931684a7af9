"""Reading a whole message, as JSON or in Confluent Schema Registry's framing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from streamdrift.decoding import json_text
from streamdrift.decoding.envelopes import may_be_envelope
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.paths import top_keys
from streamdrift.decoding.registry import Reader, Registry
from streamdrift.decoding.shapes import Columns, Shape, gather

# A zero byte, which starts no JSON text, and then the schema's id in four bytes.
_MAGIC = b"\0"
_HEADER = 5


def is_framed(value: bytes) -> bool:
    return value[:1] == _MAGIC and len(value) >= _HEADER


class MessageReader:
    def __init__(self, registry: Mapping[str, str], features: Iterable[str] = ()) -> None:
        self._registry = Registry(registry) if registry else None
        self._feature_keys = top_keys(features)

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

    def fields(self, values: Sequence[bytes], shape: Shape) -> Columns:
        """Read each message as one bare row. One that cannot be read so has None in every field."""
        if self._registry is None or not values:
            return shape.parse(values)
        headers = list(map(itemgetter(slice(_HEADER)), values))
        if len(set(headers)) == 1:
            return self._alike(self._registry, values, shape)
        groups: dict[bytes, list[int]] = defaultdict(list)
        for at, header in enumerate(headers):
            groups[header if is_framed(header) else b""].append(at)
        parts = [
            self._alike(self._registry, [values[at] for at in places], shape)
            for places in groups.values()
        ]
        return gather(parts, np.concatenate([*groups.values()]).argsort().tolist())

    def _alike(self, registry: Registry, values: Sequence[bytes], shape: Shape) -> Columns:
        """Read the fields of messages that have one schema, or none."""
        if not is_framed(values[0]):
            return shape.parse(values)
        reader = registry.reader(int.from_bytes(values[0][1:_HEADER]))
        bodies = list(map(itemgetter(slice(_HEADER, None)), values))
        if reader is json_text.parse:
            return shape.parse(bodies)
        # Where the first is no bare row, the rest seldom are, and would only be read twice.
        if self._feature_keys.isdisjoint(_bare_row(reader, bodies[0])):
            return shape.fields([None] * len(bodies))
        if hasattr(reader, "columns"):
            columns: Columns = reader.columns(bodies, shape.keys)
            return columns
        return shape.spread(map(_bare_row, repeat(reader), bodies))


def _bare_row(reader: Reader, body: bytes) -> dict[str, Any]:
    """Return a message's record, or an empty one if it is broken or may be an envelope."""
    try:
        document = reader(body)
    except Unreadable:
        return {}
    return document if type(document) is dict and not may_be_envelope(document) else {}
