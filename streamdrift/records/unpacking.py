"""Unpacking bytes that may be damaged or forged, in time and memory bounded by their length."""

import math
from typing import Annotated, Any

import orjson
from numpy.typing import NDArray
from pydantic import Field, StrictInt, TypeAdapter

from streamdrift.records.packing import unpack

DAMAGE = (ArithmeticError, LookupError, TypeError, ValueError)
"""What `unpack_checked`, and code that takes its result apart, raise for bytes of another form."""

# Parsed, an item takes up to 100 bytes. The names of 250 categories in 2,000 features are 500,000.
MAX_HEADER_ITEMS = 1_000_000

_LENGTH_BYTES = 8
# An empty array takes no bytes however long its other axes are, so those are bounded too.
_MAX_EMPTY_AXIS = 65_536

_Dtype = Annotated[str, Field(pattern=r"^[<>|](b1|[iu][1248]|f[248])$")]
_Shape = Annotated[list[Annotated[StrictInt, Field(ge=0, lt=2**40)]], Field(max_length=4)]
_LAYOUT = TypeAdapter(Annotated[list[tuple[str, _Dtype, _Shape]], Field(fail_fast=True)])


def unpack_checked(
    data: bytes | memoryview, max_items: int = MAX_HEADER_ITEMS
) -> tuple[Any, dict[str, NDArray[Any]]]:
    """Return what `unpack` does, once the header is known to be small and its arrays plain."""
    length = int.from_bytes(data[:_LENGTH_BYTES], "little")
    head = bytes(data[_LENGTH_BYTES : _LENGTH_BYTES + length])
    if sum(map(head.count, b",[{")) > max_items:
        raise ValueError(f"its header has over {max_items:,} items")
    _, layout = orjson.loads(head)
    for name, _, shape in _LAYOUT.validate_python(layout):
        if 0 in shape and max(*shape, math.prod(shape[: shape.index(0)])) > _MAX_EMPTY_AXIS:
            raise ValueError(f"the empty array {name!r} has the shape {shape}")
    return unpack(data)
