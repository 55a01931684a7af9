"""Many flat Avro records at once, read by polars as one block of a container file.

That takes a twentieth of fastavro's time. But a block has nothing between its records, so a corrupt
one would spoil all that follow it. Each message is therefore checked first, by stepping over its
fields, and only those that hold exactly one record go into the block.
"""

from collections.abc import Collection, Mapping, Sequence
from io import BytesIO
from itertools import compress
from typing import Any, NamedTuple, Self

import fastavro
import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamdrift.decoding.columns import as_text
from streamdrift.decoding.json_text import sizes_of
from streamdrift.records.batch import Flags, Ints

_WIDTHS = {"boolean": 1, "float": 4, "double": 8}
# polars is told these types, which are encoded alike, since it would refuse a whole block for one
# large int or one text that is not UTF-8.
_READ_AS = {"int": "long", "long": "long", "enum": "long", "string": "bytes", "bytes": "bytes"}
_VARINT_BYTES = 10  # Of 64 bits, at 7 a byte.
_SYNC = bytes(16)  # The marker that ends a container's header, and each block.


class FlatField(NamedTuple):
    """A field that holds one primitive or enum, or else null."""

    kind: str
    null_branch: int | None
    """The place of null in the field's union, if it is one."""
    schema: Mapping[str, Any]
    """Of the branch that is not null."""

    @classmethod
    def of(cls, schema: Any) -> Self | None:
        """Return None for a field of any other type."""
        null_branch = None
        if isinstance(schema, list):
            if len(schema) != 2 or schema.count("null") != 1:
                return None
            null_branch = schema.index("null")
            schema = schema[1 - null_branch]
        schema = schema if isinstance(schema, dict) else {"type": schema}
        if schema["type"] not in (*_WIDTHS, *_READ_AS):
            return None
        return cls(schema["type"], null_branch, schema)

    @property
    def read_as(self) -> Any:
        kind = _READ_AS.get(self.kind, self.kind)
        if self.null_branch is None:
            return kind
        return [kind, "null"] if self.null_branch else ["null", kind]


class BlockReader:
    def __init__(self, fields: Mapping[str, FlatField]) -> None:
        self.fields = fields
        # Numbered names are valid whatever the real ones are.
        self._aliases = {name: f"f{at}" for at, name in enumerate(fields)}
        members = [{"name": self._aliases[name], "type": it.read_as} for name, it in fields.items()]
        schema = {"type": "record", "name": "row", "fields": members}
        fastavro.writer(header := BytesIO(), schema, [], sync_marker=_SYNC)
        self._header = header.getvalue()

    def read(
        self, bodies: Sequence[bytes], names: Collection[str]
    ) -> tuple[Flags, dict[str, list[Any]]]:
        """Return which messages are whole records, and those of the named fields that they have."""
        block = b"".join(bodies)
        if not (whole := self._are_whole(block, sizes_of(bodies))).all():
            block = b"".join(compress(bodies, whole))
        wanted = [name for name in self.fields if name in names]
        if not block or not wanted:
            return whole, {}
        counts = BytesIO()
        for number in (int(whole.sum()), len(block)):
            fastavro.schemaless_writer(counts, "long", number)
        file = BytesIO(b"".join([self._header, counts.getvalue(), block, _SYNC]))
        frame = pl.read_avro(file, columns=[self._aliases[name] for name in wanted])
        return whole, {
            name: _values(frame[self._aliases[name]], self.fields[name]) for name in wanted
        }

    def _are_whole(self, block: bytes, sizes: Ints) -> Flags:
        # Past the last message, every read gives the zero that is added here.
        data, ends = np.frombuffer(block + b"\0", np.uint8), sizes.cumsum()
        at, valid = ends - sizes, np.ones(len(sizes), bool)
        for field in self.fields.values():
            if field.null_branch is None:
                width, fits = _measure(field, data, at)
            else:
                branch = data.take(at, mode="clip")  # Zigzag encoding doubles its number.
                width, fits = _measure(field, data, at + 1)
                present = branch == 2 * (1 - field.null_branch)
                width, fits = (
                    1 + present * width,
                    present & fits | (branch == 2 * field.null_branch),
                )
            at += width
            valid &= fits
        whole: Flags = valid & (at == ends)
        return whole


def _measure(field: FlatField, data: NDArray[np.uint8], at: Ints) -> tuple[Any, Any]:
    """Return the bytes that the field's value takes at each position, and whether it is valid."""
    if field.kind == "boolean":
        return 1, data.take(at, mode="clip") <= 1
    if field.kind in _WIDTHS:
        return _WIDTHS[field.kind], True
    zigzag, width, fits = _varints(data, at)
    if field.kind in ("int", "long"):
        return width, fits
    # What is left is a symbol's index or a length. An odd zigzag number is negative.
    limit = len(field.schema["symbols"]) if field.kind == "enum" else len(data)
    fits &= (zigzag & 1 == 0) & (zigzag < 2 * limit)
    return width if field.kind == "enum" else width + fits * (zigzag >> 1).astype(np.int64), fits


def _varints(data: NDArray[np.uint8], at: Ints) -> tuple[NDArray[np.uint64], Ints, Flags]:
    """Return the number at each position, its bytes, and whether it fits in 64 bits."""
    numbers, widths = np.zeros(len(at), np.uint64), np.zeros(len(at), np.int64)
    unfinished = np.ones(len(at), bool)
    for place in range(_VARINT_BYTES):
        byte = data.take(at + place, mode="clip") * unfinished
        numbers |= (byte & 0x7F).astype(np.uint64) << 7 * place
        widths += unfinished
        if not (unfinished := byte >= 0x80).any():
            break
    return numbers, widths, (widths < _VARINT_BYTES) | (byte <= 1)


def _values(series: pl.Series, field: FlatField) -> list[Any]:
    """Return the values as fastavro would, before any logical type."""
    if field.kind == "enum":
        return pl.Series(field.schema["symbols"], dtype=pl.String).gather(series).to_list()
    texts = as_text(series) if field.kind == "string" else None
    return (series if texts is None else texts).to_list()
