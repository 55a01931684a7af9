"""Avro records, read by fastavro."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro
import orjson
from fastavro.schema import SchemaParseException, UnknownType

from streamdrift.decoding.errors import Unreadable, quote


def compile_schema(texts: dict[str, str]) -> Callable[[bytes], Any]:
    """Return a reader for the last of these schemas, which may use the types of the others."""
    named: dict[str, Any] = {}
    try:
        for text in texts.values():
            schema = fastavro.parse_schema(orjson.loads(text), named)
    except (SchemaParseException, UnknownType, ValueError, KeyError, TypeError) as error:
        raise Unreadable(quote(error)) from None

    def read(body: bytes) -> Any:
        stream = BytesIO(body)
        try:
            document = fastavro.schemaless_reader(stream, schema)
        # fastavro has no error of its own for bad bytes: each part raises what it runs into.
        except Exception:  # noqa: BLE001
            raise Unreadable("the message is not valid Avro for its schema") from None
        if stream.tell() != len(body):
            raise Unreadable("the message is longer than its Avro schema allows")
        return document

    return read
