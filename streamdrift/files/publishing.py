"""A file's rows as JSON events that decode to just what reading the file gives."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
import polars as pl

from streamdrift.config.input import Input
from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.columns import Column, as_text, split_by_type
from streamdrift.decoding.ids import read_ids
from streamdrift.decoding.numbers import as_numbers
from streamdrift.decoding.time_of_day import clock_texts
from streamdrift.files.documents import MessageChunk
from streamdrift.files.reading import read_chunks
from streamdrift.files.tables import TableChunk, unnamed_columns
from streamdrift.records.conventions import Conventions

_WHOLE = r"^(0|-?[1-9]\d{0,17})$"
_FRACTION = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d{1,2})?$"


def events(
    sources: Any, input: Input, conventions: Conventions | None = None
) -> Iterator[list[bytes]]:
    """Yield an event for each record. One that holds no row becomes an event that is rejected."""
    for chunk, raw, _ in read_chunks(sources, input, conventions, everything=True):
        values = (
            chunk.values if isinstance(chunk, MessageChunk) else _rows(chunk, raw.columns, input)
        )
        if values:
            yield values


def _rows(table: TableChunk, raw: Mapping[str, Column], input: Input) -> list[bytes]:
    columns = {name: _other(series, table) for name, series in unnamed_columns(table.frame).items()}
    plain = replace(table, frame=pl.DataFrame(columns))
    for path, column in raw.items():
        assert isinstance(column, pl.Series)
        if table.column(path) is None:
            continue
        # If JSON would alter a nested value, it is added again as a flat key that spells its whole
        # path. Decoding prefers that key.
        written, kept = _monitored(column, path, input), plain.column(path)
        if path in columns or kept is None or not written.equals(kept, check_dtypes=True):
            columns[path] = written
    values = pl.DataFrame(columns).write_ndjson().encode().split(b"\n")[:-1]
    if input.rows:
        values = [b"{%s:%s}" % (orjson.dumps(input.rows), value) for value in values]
    for at, reason in table.rejected:
        values.insert(at, orjson.dumps(f"{table.locate(at)}: {reason}"))
    return values


def _monitored(series: pl.Series, path: str, input: Input) -> pl.Series:
    """Return a monitored column in a form whose JSON decodes to the same values."""
    if series.dtype in (pl.Boolean, pl.Null) or series.dtype.is_integer():
        return series
    if series.dtype.is_nested():
        return _plain(series)
    if path == input.time_of_day:
        return clock_texts(series)
    if path == input.timestamp and series.dtype in (pl.Datetime, pl.Date):
        moments = series.cast(pl.Datetime("us", "UTC"))
        return moments.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    if path == input.id:
        return read_ids(series)
    if path in input.categorical or path == input.segment_by or path in input.where:
        return series if series.dtype == pl.String else read_categories(series)[0].to_series()
    if series.dtype == pl.Object:
        written = _plain(series)
        for positions, part in split_by_type(series):
            if part.dtype == pl.Duration:  # As text, `1:00:00` could be a time of day.
                written.scatter(np.arange(len(series))[positions], part.dt.to_string("iso"))
        return written
    if path == input.timestamp and series.dtype == pl.String:
        return _as_json_numbers(series) if series.str.contains(_WHOLE).all() else series
    numbers = as_numbers(series, input.decimal)
    return numbers if numbers.null_count() == series.null_count() else _plain(series)


def _other(series: pl.Series, table: TableChunk) -> pl.Series:
    return (
        _as_json_numbers(series)
        if table.separator and series.dtype == pl.String
        else _plain(series)
    )


def _plain(series: pl.Series) -> pl.Series:
    """Return a column that polars can write as JSON, which has no form for bytes or objects."""
    if series.dtype == pl.Binary and (text := as_text(series)) is not None:
        return text
    if series.dtype == pl.Object or "Binary" in str(series.dtype):
        texts = [None if value is None else str(value) for value in series.to_list()]
        return pl.Series(texts, dtype=pl.String)
    return series


def _as_json_numbers(text: pl.Series) -> pl.Series:
    """Make numbers of a CSV column if all its values are written as JSON would write them."""
    for pattern, dtype in ((_WHOLE, pl.Int64), (_FRACTION, pl.Float64)):
        if text.str.contains(pattern).all():
            return text.cast(dtype)
    return text
