"""Columns of raw values, which come typed from tables and as Python objects from events.

The value rules are written for typed columns. A column of objects is split by type first, so the
rules see each value alike whatever its source and whatever its neighbours are.
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamdrift.records.batch import Ints

Column = pl.Series | list[Any]
Positions = slice | Ints

_DTYPES: dict[type, pl.DataType] = {
    str: pl.String(),
    float: pl.Float64(),
    int: pl.Int64(),
    bool: pl.Boolean(),
    date: pl.Date(),
    datetime: pl.Datetime("us", "UTC"),
    timedelta: pl.Duration("us"),
    bytes: pl.Binary(),
    type(None): pl.Null(),
}
_NESTED = (list, tuple, dict, set, np.ndarray, msgspec.Struct)
# This is the longest duration that 64 bits of microseconds hold.
_MAX_DURATION = timedelta(microseconds=2**63 - 1)


class Boxed(dict[str, Any]):
    """A wrapper such as `google.type.Decimal`. A path may name it or its one field, `value`."""


def split_by_type(column: Column) -> Iterator[tuple[Positions, pl.Series]]:
    """Split a column into series of one type each. Yield each with its rows' positions."""
    if isinstance(column, pl.Series):
        if column.dtype != pl.Object:
            yield slice(None), column
            return
        column = column.to_list()
    kinds = set(map(type, column))
    if len(present := kinds - {type(None)}) <= 1:
        yield slice(None), _series(column, present.pop() if present else type(None))
        return
    values = np.fromiter(column, object, len(column))
    kind_of = np.fromiter(map(id, map(type, column)), np.intp, len(column))
    for kind in kinds:
        positions = np.flatnonzero(kind_of == id(kind))
        yield positions, _series(values[positions].tolist(), kind)


def _series(values: list[Any], kind: type) -> pl.Series:
    if kind is Boxed:
        values, kind = [value and value["value"] for value in values], str
    if kind is np.timedelta64:  # For nanoseconds, `item()` below would give a plain number.
        return pl.Series(np.array(values, "timedelta64[us]"))
    if issubclass(kind, timedelta):
        values = [None if it is None or abs(it) > _MAX_DURATION else it for it in values]
    if issubclass(kind, np.generic):  # A pandas column of objects may hold NumPy's scalars.
        values = [None if value is None else value.item() for value in values]
        kind = type(next(value for value in values if value is not None))
    if dtype := next((_DTYPES[base] for base in kind.__mro__ if base in _DTYPES), None):
        try:
            return pl.Series(values, dtype=dtype)
        # An integer has over 64 bits, so the values are kept as text.
        except (OverflowError, TypeError):
            pass
    if not issubclass(kind, _NESTED):
        return pl.Series(
            [None if value is None else str(value) for value in values], dtype=pl.String
        )
    # No value rule reads a list or an object, so an empty list stands in for each.
    return pl.Series([None if value is None else [] for value in values], dtype=pl.List(pl.Null))


def take(source: Any, keys: Sequence[Any]) -> Sequence[Any]:
    """Return `source[key]` for each key, in one pass of C."""
    if len(keys) <= 1:  # itemgetter refuses no keys, and gives no tuple for one.
        return [source[key] for key in keys]
    values: tuple[Any, ...] = itemgetter(*keys)(source)
    return values


def fill_past_errors(
    fill: Callable[[list[Any]], object],
    errors: tuple[type[Exception], ...],
    substitute: Callable[[int], Iterable[Any]],
) -> list[Any]:
    """Build a list from many messages, with no Python loop and no `try` around each.

    `fill` extends the list from a `map` over the messages. When one is bad, the list keeps what
    came before it, `substitute` is given the list's length and supplies values for that message,
    and the next call of `fill` resumes after it.
    """
    values: list[Any] = []
    while True:
        try:
            fill(values)
            return values
        except errors:
            values += substitute(len(values))


def packed(numbers: Sequence[Any], code: str) -> NDArray[Any]:
    """Return numbers as an array of a `struct` type, in half the time that NumPy takes.

    Raises `struct.error` for a value that the type cannot hold.
    """
    return np.frombuffer(struct.Struct(f"{len(numbers)}{code}").pack(*numbers), code)


def nulls(count: int, dtype: type[pl.DataType]) -> pl.Series:
    return pl.Series(dtype=dtype).clear(count)


def as_text(series: pl.Series) -> pl.Series | None:
    """Return a series as strings, with null for what is not text. None if it is nested."""
    if series.dtype.is_nested():
        return None
    if series.dtype == pl.Binary:
        with suppress(pl.exceptions.ComputeError):  # Raised unless every value is UTF-8.
            return series.cast(pl.String)
        distinct = series.unique().drop_nulls().to_list()
        texts = [raw.decode(errors="backslashreplace") for raw in distinct]
        return series.replace_strict(distinct, texts, default=None, return_dtype=pl.String)
    if series.dtype == pl.Duration:
        return series.dt.to_string("iso")
    return series.cast(pl.String)
