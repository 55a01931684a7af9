"""Reading a whole message, as JSON or in Confluent Schema Registry's framing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding import framing, json_text
from streamdrift.decoding.connect import ConnectTypes
from streamdrift.decoding.envelopes import bare_row_features, may_be_envelope
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.extractor import Columns, FieldExtractor, gather
from streamdrift.decoding.limits import ValueBudget
from streamdrift.decoding.paths import top_keys
from streamdrift.decoding.registry import Reader, Registry


class MessageReader:
    """Reads messages of any format. Avro and Protobuf raise OverBudget once `budget` is spent."""

    def __init__(self, registry: Mapping[str, str], input: Input | None = None) -> None:
        self.budget = ValueBudget()
        self.types = ConnectTypes(input)
        self._registry = Registry(registry, self.types, self.budget) if registry else None
        self._feature_keys = top_keys(bare_row_features(input) if input else ())

    def read(self, value: bytes) -> Any:
        """Return the document in a message, as dicts and lists. Raises Unreadable."""
        if value >= b"\t":  # Every framing starts with a lower byte than JSON can.
            return self.types.parse(value)
        framing.refuse_other_framings(value)
        if not (prefix := framing.prefix(value)):
            return json_text.parse(value)
        if self._registry is None:
            raise Unreadable(
                "the message is not JSON, and starts like Schema Registry's framing. "
                "For Avro, Protobuf or JSON Schema, set input.registry.url"
            )
        return self._registry.reader(prefix)(value[len(prefix) :])

    def fields(self, values: Sequence[bytes], extractor: FieldExtractor) -> Columns:
        """Read each message as one bare row. One that cannot be read so has None in every field."""
        if self._registry is None or not values:
            return extractor.parse(values)
        prefix = framing.prefix(values[0])
        if prefix and all(map(bytes.startswith, values, repeat(prefix))):
            return self._fields_of_one_schema(self._registry, prefix, values, extractor)
        groups: dict[bytes, list[int]] = defaultdict(list)
        for at, value in enumerate(values):
            groups[b"" if value >= b"\t" else framing.prefix(value)].append(at)
        if len(groups) == 1:
            return extractor.parse(values)
        parts = [
            self._fields_of_one_schema(
                self._registry, prefix, [values[at] for at in positions], extractor
            )
            for prefix, positions in groups.items()
        ]
        return gather(parts, np.concatenate([*groups.values()]).argsort().tolist())

    def _fields_of_one_schema(
        self, registry: Registry, prefix: bytes, values: Sequence[bytes], extractor: FieldExtractor
    ) -> Columns:
        """Read the fields of messages that have one schema, or none."""
        if not prefix:
            return extractor.parse(values)
        reader = registry.reader(prefix)
        bodies = list(map(itemgetter(slice(len(prefix), None)), values))
        if reader is json_text.parse:
            return extractor.parse(bodies)
        # If the first message is not a bare row, the rest seldom are. They are all left to the slow
        # path, rather than read twice.
        if self._feature_keys.isdisjoint(_bare_row(reader, bodies[0])):
            return extractor.fields([None] * len(bodies))
        columns = reader.columns(bodies, extractor.keys) if hasattr(reader, "columns") else None
        return columns or extractor.spread(map(_bare_row, repeat(reader), bodies))


def _bare_row(reader: Reader, body: bytes) -> dict[str, Any]:
    """Return a message's record, or an empty one if it is broken or may be an envelope."""
    try:
        document = reader(body)
    except Unreadable:
        return {}
    return document if type(document) is dict and not may_be_envelope(document) else {}
