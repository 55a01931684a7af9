"""The value rule for embeddings: an array of finite numbers, or a text that spells one."""

import struct
from collections.abc import Iterator, Sequence
from hashlib import shake_128
from itertools import starmap
from operator import length_hint
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamdrift.decoding.columns import Column, as_text, split_by_type, take
from streamdrift.decoding.numbers import MISSING_WORDS
from streamdrift.records.batch import Ints
from streamdrift.records.embedding import (
    ABSENT,
    MAX_DIMENSIONS,
    MAX_WIDTH,
    UNREADABLE,
    ZERO,
    EmbeddingColumn,
)

Matrix = NDArray[np.floating[Any]]

_MAX_MAGNITUDE = 1e30  # Sums of such numbers stay finite in float32.
_MAX_WORD = max(map(len, MISSING_WORDS)) + 1
_ARRAYS = {list, tuple, np.ndarray}
# A random sign for each dimension of a folded vector. References depend on them, so they stay.
_SIGNS = np.where(np.frombuffer(shake_128(b"").digest(MAX_DIMENSIONS), np.int8) < 0, -1, 1).astype(
    np.float32
)


def read_embeddings(column: Column) -> EmbeddingColumn:
    """Read vectors of any length. Only a reference knows which length is the right one."""
    dimensions = np.empty(len(column), np.int32)
    if isinstance(column, pl.Series) and column.dtype != pl.Object:
        groups = list(_from_series(column, np.arange(len(column)), dimensions))
    else:
        groups = list(_from_objects(list(column), dimensions))
    width = min(max((matrix.shape[1] for _, matrix in groups), default=0), MAX_WIDTH)
    vectors = np.zeros((len(column), width), np.float32)
    for rows, matrix in groups:
        finite = np.abs(matrix).max(axis=1) <= _MAX_MAGNITUDE
        if not finite.all():
            dimensions[rows[~finite]] = UNREADABLE
            rows, matrix = rows[finite], matrix[finite]
        folded = _fold(matrix.astype(np.float32, copy=False))
        vectors[rows, : folded.shape[1]] = folded
        dimensions[rows[~folded.any(axis=1)]] = ZERO
    return EmbeddingColumn(dimensions, vectors)


def _fold(matrix: Matrix) -> Matrix:
    """Add a long vector's stretches of `MAX_WIDTH` together, with random signs.

    This is a count sketch, which keeps lengths and inner products on average.
    """
    if matrix.shape[1] <= MAX_WIDTH:
        return matrix
    signed = matrix * _SIGNS[: matrix.shape[1]]
    for start in range(MAX_WIDTH, matrix.shape[1], MAX_WIDTH):
        stretch = signed[:, start : start + MAX_WIDTH]
        signed[:, : stretch.shape[1]] += stretch
    return signed[:, :MAX_WIDTH]


def _from_objects(
    values: list[Any], dimensions: NDArray[np.int32]
) -> Iterator[tuple[Ints, Matrix]]:
    """Fill in `dimensions`, and yield the rows of each usable length with their numbers."""
    is_array = np.fromiter(map(_ARRAYS.__contains__, map(type, values)), bool, len(values))
    rows, others = np.flatnonzero(is_array), np.flatnonzero(~is_array)
    if len(others):
        for positions, series in split_by_type(list(take(values, others.tolist()))):
            yield from _from_series(series, others[positions], dimensions)
            if series.dtype.is_nested():  # An empty list stands in for each object.
                dimensions[others[positions][series.is_not_null().to_numpy()]] = UNREADABLE
    arrays = take(values, rows.tolist())
    dimensions[rows] = lengths = np.fromiter(map(length_hint, arrays), np.int64, len(arrays))
    for length, among in _by_length(lengths):
        yield rows[among], _pack(take(arrays, among.tolist()), length)


def _pack(arrays: Sequence[Any], length: int) -> Matrix:
    """Return arrays as the rows of a matrix. One that holds anything but numbers becomes NaN."""
    try:
        packed = b"".join(starmap(struct.Struct(f"{length}d").pack, arrays))
    except struct.error:
        if len(arrays) == 1:
            return np.full((1, length), np.nan)
        half = len(arrays) // 2
        return np.concatenate([_pack(arrays[:half], length), _pack(arrays[half:], length)])
    return np.frombuffer(packed).reshape(-1, length)


def _from_series(
    series: pl.Series, rows: Ints, dimensions: NDArray[np.int32]
) -> Iterator[tuple[Ints, Matrix]]:
    """Do as `_from_objects` does, for a typed column that holds these rows."""
    present = series.is_not_null().to_numpy()
    dimensions[rows] = np.where(present, UNREADABLE, ABSENT)
    if series.dtype == pl.Array:
        series = series.arr.to_list()
    elif (text := as_text(series)) is not None:
        # Whatever stands for a missing number, such as NaN or `n/a`, stands for a missing vector.
        words = text.str.strip_chars().str.head(_MAX_WORD).str.to_lowercase()
        dimensions[rows[words.is_in(MISSING_WORDS).fill_null(False).to_numpy()]] = ABSENT
        series = _split(text)
    if not isinstance(series.dtype, pl.List) or not _holds_numbers(series.dtype):
        return
    rows, series = rows[series.is_not_null().to_numpy()], series.drop_nulls()
    dimensions[rows] = lengths = series.list.len().to_numpy().astype(np.int64)
    for length, among in _by_length(lengths):
        items = (series if len(among) == len(series) else series[among]).explode()
        numbers = items if items.dtype == pl.Float32 else items.cast(pl.Float64)
        yield rows[among], numbers.to_numpy().reshape(-1, length)


def _holds_numbers(lists: pl.List) -> bool:
    return lists.inner.is_numeric() or lists.inner in (pl.Boolean, pl.Null)


def _split(text: pl.Series) -> pl.Series:
    """Return the numbers of texts that list them between commas or spaces, and otherwise null.

    That covers JSON's `[1, 2]`, NumPy's `[1. 2.]` and PostgreSQL's `{1,2}`, and needs no brackets.
    """
    spaced = pl.first().str.strip_chars("[]{}() \t\r\n")
    for separator in ",\r\n":
        spaced = spaced.str.replace_all(separator, " ", literal=True)
    item = pl.element()
    numbers = spaced.str.split(" ").list.eval(item.filter(item != "").cast(float, strict=False))
    is_array = pl.first().str.contains(r"^\s*[\[{(]|[\d.][\s,]+[-+.\d]")
    return text.to_frame("text").select(pl.when(is_array).then(numbers)).to_series()


def _by_length(lengths: Ints) -> Iterator[tuple[int, Ints]]:
    for length in np.unique(lengths[(lengths > 0) & (lengths <= MAX_DIMENSIONS)]).tolist():
        yield length, np.flatnonzero(lengths == length)
