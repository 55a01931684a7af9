"""Named arrays and a JSON header as one byte string. Reading one runs no code."""

import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from streamdrift.records.events import to_json

Arrays = Mapping[str, NDArray[Any]]

_LENGTH = struct.Struct("<Q")
_ALIGNMENT = 8


def narrowed(counts: NDArray[Any]) -> NDArray[Any]:
    """Return whole numbers from 0 up in as few bytes as hold them."""
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def pack(header: object, arrays: Arrays) -> bytes:
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    head = to_json([header, layout])
    parts: list[bytes | memoryview] = [
        _LENGTH.pack(len(head)),
        head,
        bytes(-len(head) % _ALIGNMENT),
    ]
    for array in arrays.values():
        parts += [array.ravel().data, bytes(-array.nbytes % _ALIGNMENT)]
    return b"".join(parts)


def unpack(data: bytes | memoryview) -> tuple[Any, dict[str, NDArray[Any]]]:
    """Return the header and the arrays, which are read-only views of `data`."""
    (length,) = _LENGTH.unpack_from(data)
    at = _LENGTH.size + length
    header, layout = orjson.loads(data[_LENGTH.size : at])
    arrays = {}
    for name, dtype, shape in layout:
        at += -at % _ALIGNMENT
        arrays[name] = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape)
        at += arrays[name].nbytes
    return header, arrays
