"""Avro records, read by fastavro from a schema that is cut down to what reading needs.

fastavro refuses a whole schema for one bad default, and a whole record for one value that its
logical type cannot hold. So defaults are dropped, and each logical type is replaced by a hook of
ours, in which a bad value makes only that value invalid. The hooks also count values, since
fastavro would build any number of them.
"""

from collections.abc import Callable, Collection
from functools import partial
from io import BytesIO
from math import inf
from typing import Any

import fastavro
import numpy as np
import orjson
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException, UnknownType

from streamdrift.decoding.avro_block import BlockReader, FlatField
from streamdrift.decoding.columns import take
from streamdrift.decoding.connect import ConnectTypes, Convert, read_decimal
from streamdrift.decoding.errors import Unreadable, quote
from streamdrift.decoding.limits import (
    CONTAINER,
    MAX_VALUES,
    TOO_MANY_VALUES,
    OverBudget,
    ValueBudget,
)

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_TYPES = (*_PRIMITIVES, "record", "enum", "array", "map", "fixed")
_STRUCTURE = ("type", "name", "namespace", "symbols", "size")

# An array of nulls can claim any length in a few bytes, so a message's size limits its values too.
# Real data has about one value in a byte at most, which leaves a wide margin.
_VALUES_PER_BYTE = 32
_VALUES_OF_ANY_MESSAGE = 1_000

_MIN_BLOCK = 64  # Fewer messages take fastavro less time than a block's fixed cost.

_HOOK = "streamdrift"


def _call_hook(value: Any, schema: Any, reader_schema: Any) -> Any:
    return schema[_HOOK](value)


LOGICAL_READERS.update({f"{kind}-{_HOOK}": _call_hook for kind in _TYPES})


class AvroReader:
    """Reads messages by the last schema in `texts`, which may use the types of earlier ones."""

    def __init__(self, texts: dict[str, str], types: ConnectTypes, budget: ValueBudget) -> None:
        self._types = types
        self._budget = budget
        self._in_message = ValueBudget()
        named: dict[str, Any] = {}
        try:
            for text in texts.values():
                schema = self._reduced(orjson.loads(text), "", is_item=False)
                # fastavro keeps the named types that a schema refers to only if it is a record. So
                # every schema is wrapped in a record of one field, which has the same encoding.
                fields = [{"name": "value", "type": schema}]
                wrapper = {"type": "record", "name": f"{_HOOK}_message", "fields": fields}
                self._schema = fastavro.parse_schema(wrapper, named)
            self._blocks = self._block_reader(orjson.loads(text), schema)
        except (
            SchemaParseException,
            UnknownType,
            AttributeError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            raise Unreadable(quote(error)) from None

    def __call__(self, body: bytes) -> Any:
        stream = BytesIO(body)
        limit = min(MAX_VALUES, _VALUES_OF_ANY_MESSAGE + _VALUES_PER_BYTE * len(body))
        self._in_message.left = limit
        try:
            document: Any = fastavro.schemaless_reader(
                stream, self._schema, handle_unicode_errors="backslashreplace"
            )
        except OverBudget:
            for_size = f"the message holds over {limit:,} values, the limit for Avro of its size"
            raise Unreadable(TOO_MANY_VALUES if limit == MAX_VALUES else for_size) from None
        # fastavro has no exception class for corrupt bytes, and may raise any built-in one.
        except Exception:  # noqa: BLE001
            raise Unreadable("the message is not valid Avro for its schema") from None
        if stream.tell() != len(body):
            raise Unreadable("the message is longer than its Avro schema allows")
        self._budget.spend(limit - self._in_message.left)
        return document["value"]

    def columns(self, bodies: list[bytes], names: Collection[str]) -> dict[str, list[Any]] | None:
        """Read some fields of many messages, or return None if one by one is the way to.

        A message that is broken has None in every field.
        """
        if self._blocks is None or len(bodies) < _MIN_BLOCK:
            return None
        fields = self._blocks.fields
        self._budget.spend(len(bodies) * (CONTAINER + len(fields)))
        self._in_message.left = inf  # The schema alone bounds a flat record's values.
        whole, found = self._blocks.read(bodies, names)
        for name, values in found.items():
            if hook := fields[name].schema.get(_HOOK):
                found[name] = [None if value is None else hook(value) for value in values]
        if not whole.all():
            rows = np.where(whole, whole.cumsum() - 1, -1).tolist()
            found = {name: list(take([*values, None], rows)) for name, values in found.items()}
        return dict.fromkeys(names, [None] * len(bodies)) | found

    def _block_reader(self, schema: Any, reduced: Any) -> BlockReader | None:
        """Return None unless the schema is of a plain record whose fields are all flat."""
        if not isinstance(reduced, dict) or "fields" not in reduced or self._conversion(schema, ""):
            return None
        fields = {each["name"]: FlatField.of(each["type"]) for each in reduced["fields"]}
        flat = {name: field for name, field in fields.items() if field}
        return BlockReader(flat) if 0 < len(flat) == len(reduced["fields"]) else None

    def _reduced(self, schema: Any, field: str, *, is_item: bool) -> Any:
        """Return a schema's structure, with hooks. `is_item` says that an array or map holds it."""
        if isinstance(schema, list):
            return [self._reduced(branch, field, is_item=is_item) for branch in schema]
        schema = schema if isinstance(schema, dict) else {"type": schema}
        kind = "record" if schema["type"] == "error" else schema["type"]
        if kind not in _TYPES:  # This is a type's name, or a schema wrapped in a needless object.
            return kind if isinstance(kind, str) else self._reduced(kind, field, is_item=is_item)

        reduced = {key: schema[key] for key in _STRUCTURE if key in schema} | {"type": kind}
        hook = self._conversion(schema, field)
        if kind == "record":
            reduced["fields"] = [
                {"name": it["name"], "type": self._reduced(it["type"], it["name"], is_item=False)}
                for it in schema.get("fields", ())
            ]
            hook = self._counting(CONTAINER + len(reduced["fields"]), hook)
        elif kind in ("array", "map"):
            key = "items" if kind == "array" else "values"
            # A hook on each float would double a vector's cost. Each float takes at least 4 bytes,
            # so the message's size bounds their number, and they are counted afterwards.
            if kind == "array" and schema[key] in ("float", "double"):
                reduced[key], hook = schema[key], self._count_vector
            else:
                reduced[key] = self._reduced(schema[key], field, is_item=True)
                hook = self._counting(CONTAINER, hook)
        # An enum or fixed is counted wherever it is defined, since an array may refer to it by
        # name.
        elif is_item or kind in ("enum", "fixed"):
            hook = self._counting(1, hook)
        return reduced | {"logicalType": _HOOK, _HOOK: hook} if hook else kind

    def _conversion(self, schema: dict[str, Any], field: str) -> Convert | None:
        kind, logical = schema["type"], schema.get("logicalType")
        if logical == "decimal" and kind in ("bytes", "fixed"):
            return partial(_or_invalid, partial(read_decimal, scale=schema.get("scale", 0)))
        if logical == "duration" and kind == "fixed":
            return partial(_or_invalid, _seconds)
        if logical != _HOOK and (standard := LOGICAL_READERS.get(f"{kind}-{logical}")):
            return partial(_or_invalid, lambda value: standard(value, schema, None))
        full_name = ".".join(filter(None, (schema.get("namespace"), schema.get("name"))))
        name = schema.get("connect.name", full_name)
        return self._types.converter(field, name, schema.get("connect.parameters"))

    def _counting(self, values: int, convert: Convert | None) -> Convert:
        spend = self._in_message.spend

        def count(value: Any) -> Any:
            spend(values)
            return convert(value) if convert else value

        return count

    def _count_vector(self, numbers: list[float]) -> list[float]:
        self._in_message.spend(CONTAINER + len(numbers))
        return numbers


def _or_invalid(convert: Callable[[Any], Any], value: Any) -> Any:
    """Convert a value. If its logical type cannot hold it, return text that reads as invalid."""
    try:
        return convert(value)
    except (ArithmeticError, TypeError, ValueError):
        return value if isinstance(value, str) else f"{quote(value)}, outside its Avro type"


def _seconds(duration: bytes) -> float:
    months, days, milliseconds = (
        int.from_bytes(duration[at : at + 4], "little") for at in (0, 4, 8)
    )
    if months:
        raise ValueError("A month has no fixed length.")
    return days * 86_400 + milliseconds / 1_000
