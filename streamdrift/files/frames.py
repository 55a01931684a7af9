"""pandas and polars data frames, read in chunks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from streamdrift.errors import InputError
from streamdrift.files.names import name_for_times
from streamdrift.files.selection import Selection
from streamdrift.files.tables import TableChunk

_FRAME = "The data frame"


def frame_tables(frame: Any, selection: Selection) -> Iterator[TableChunk]:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _polars_tables(frame, selection)
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        kind = type(frame).__name__
        raise InputError(f"The data is of type {kind}. Give paths, or a pandas or polars frame.")
    return _pandas_tables(frame, selection)


def _polars_tables(data: pl.DataFrame | pl.LazyFrame, selection: Selection) -> Iterator[TableChunk]:
    names = data.collect_schema().names()
    chosen = selection.choose(names, _FRAME)
    data = data.select(pl.nth(at).alias(name) for at, name in chosen.items())
    arrays = sum(dtype.is_nested() for dtype in data.collect_schema().dtypes())
    size = selection.chunk_rows(len(chosen), arrays)
    frames: Iterator[pl.DataFrame] = (
        data.collect_batches(chunk_size=size)
        if isinstance(data, pl.LazyFrame)
        else data.iter_slices(size)
    )
    done = 0
    for frame in frames:
        yield TableChunk(frame, _FRAME, names, range(done + 1, done + 1 + len(frame)))
        done += len(frame)
    if not done:
        yield TableChunk(pl.DataFrame(schema=data.collect_schema()), _FRAME, names, [])


def _pandas_tables(data: Any, selection: Selection) -> Iterator[TableChunk]:
    names = list(map(str, data.columns))
    index = _index_levels(data.index, names)
    if added := {name: level for name, level in index.items() if name not in names}:
        data, names = data.set_axis(names, axis=1).assign(**added), [*names, *added]
    chosen = selection.choose(names, _FRAME)
    arrays = sum(dtype.kind == "O" for dtype in data.dtypes)
    size = selection.chunk_rows(len(chosen), arrays)
    for start in range(0, max(len(data), 1), size):
        part = data.iloc[start : start + size]
        frame = pl.DataFrame({name: _from_pandas(part.iloc[:, at]) for at, name in chosen.items()})
        yield TableChunk(
            frame, _FRAME, names, range(start + 1, start + 1 + len(part)), index=[*index]
        )


def _index_levels(index: Any, columns: Sequence[str]) -> dict[str, Any]:
    """Return the levels of a pandas index that have a name, or that hold times and get one."""
    levels: dict[str, Any] = {}
    for at, name in enumerate(index.names):
        level = index.get_level_values(at)
        if name is None and level.inferred_type in ("datetime64", "datetime", "date", "period"):
            name = name_for_times([*columns, *levels])
        if name is not None:
            levels[str(name)] = level.to_timestamp() if level.inferred_type == "period" else level
    return levels


def _from_pandas(series: Any) -> pl.Series:
    """Convert a column. polars' own conversion refuses one of mixed types."""
    if getattr(series.dtype, "tz", None):
        series = series.dt.tz_convert(None)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "mM":
        return pl.Series(series.dt.as_unit("us").to_numpy())
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return pl.Series(series.to_numpy(), nan_to_null=True)
    if series.dtype.name in ("str", "string", "category"):
        codes, distinct = series.factorize()
        return pl.Series([*map(str, distinct), None], dtype=pl.String).gather(codes)
    values = series.astype(object).where(series.notna(), None).tolist()
    if series.dtype == object and set(map(type, values)) <= {str, type(None)}:
        return pl.Series(values, dtype=pl.String)  # pandas 2 holds text as objects.
    lists = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    return pl.Series(lists, dtype=pl.Object)
