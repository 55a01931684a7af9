"""Cuts a tensor into rows along its first dimension, once its data agrees with its shape."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain
from math import inf, prod
from operator import iadd, itemgetter
from typing import Any

from streamdrift.decoding.errors import Unreadable, quote
from streamdrift.decoding.limits import check_rows

# NumPy allowed this many until its version 2. The limit keeps the product of a shape cheap.
_MAX_DIMENSIONS = 32


def nested_rows(name: str, data: list[Any]) -> list[Any]:
    """Return the rows of a tensor in nested arrays: each a single value, or a flat array."""
    check_rows(len(data))
    if not data or type(data[0]) is not list:
        return data
    _check_lengths(name, data)
    if data[0] and type(data[0][0]) is list:
        return _cut(_flattened(name, data), len(data))
    return data


def shaped_rows(name: str, shape: Any, data: Any) -> list[Any]:
    """Return the rows of a tensor with a declared shape. Its data may be flat or nested.

    Nothing is built from the shape alone, so a huge one costs no memory.
    """
    if type(data) is not list:
        raise Unreadable(f"the tensor {quote(name)} has no array of data")
    is_flat = not data or type(data[0]) is not list
    if is_flat and shape in ([len(data)], [len(data), 1]):
        check_rows(len(data))
        return data
    values = _flattened(name, data)
    shape = _dimensions(name, shape, len(values))
    rows = shape[0] if shape else 1
    if prod(shape) != len(values) or (rows and not values):
        raise Unreadable(
            f"the tensor {quote(name)} has the shape {quote(shape)}, and {len(values):,} values"
        )
    if not is_flat and 1 not in (rows, len(data)) and rows != len(data):
        raise Unreadable(
            f"the tensor {quote(name)} has the shape {quote(shape)}, and {len(data):,} rows of data"
        )
    check_rows(rows)
    return _cut(values, rows) if len(shape) > 1 and values else values


def items_of(rows: Sequence[Any], items: Mapping[str, int]) -> dict[str, Sequence[Any]]:
    """Return some items of each row, under their paths. A flat array is one row."""
    if rows and type(rows[0]) is not list:
        rows = [rows] if max(items.values(), default=0) else list(zip(rows))
    elif set(map(type, rows)) - {list}:
        return {}
    length = min(map(len, rows), default=inf)
    return {path: list(map(itemgetter(at), rows)) for path, at in items.items() if at < length}


def unboxed(column: Sequence[Any]) -> Sequence[Any]:
    """Turn rows of one value each, as a tensor of shape [n, 1] has them, into those values."""
    if set(map(type, column)) == {list} and set(map(len, column)) == {1}:
        return reduce(iadd, column, [])
    return column


def _dimensions(name: str, shape: Any, values: int) -> list[int]:
    """Check a declared shape. As in NumPy, one dimension may be -1, for what the rest leave."""
    is_short = type(shape) is list and len(shape) <= _MAX_DIMENSIONS
    if not is_short or not all(type(size) is int and -1 <= size < 1 << 63 for size in shape):
        raise Unreadable(f"the tensor {quote(name)} has no usable shape: {quote(shape)}")
    if -1 not in shape:
        return list(shape)
    others = -prod(shape)
    if shape.count(-1) > 1 or not others:
        raise Unreadable(f"the tensor {quote(name)} has no usable shape: {quote(shape)}")
    return [values // others if size == -1 else size for size in shape]


def _flattened(name: str, data: list[Any]) -> list[Any]:
    while data and type(data[0]) is list:
        _check_lengths(name, data)
        data = list(chain.from_iterable(data))
    return data


def _check_lengths(name: str, arrays: list[Any]) -> None:
    if set(map(type, arrays)) != {list} or len(set(map(len, arrays))) > 1:
        raise Unreadable(f"the rows of {quote(name)} are not arrays of one length")


def _cut(values: list[Any], rows: int) -> list[Any]:
    if rows == 1:
        return [values]
    if not values:
        return [None] * rows
    return list(map(list, zip(*[iter(values)] * (len(values) // rows), strict=True)))
