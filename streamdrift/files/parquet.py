"""Parquet files. pyarrow reads a page at a time, where polars holds several whole row groups."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from streamdrift.errors import InputError
from streamdrift.files.names import name_for_times
from streamdrift.files.selection import Selection
from streamdrift.files.tables import TableChunk

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_UNSUPPORTED = pa.ArrowNotImplementedError, pl.exceptions.PolarsError, pl.exceptions.PanicException
_BUFFER = 1 << 16  # Bytes read ahead in each column.
_LARGE_GROUP = 1 << 14  # With fewer rows, a row group makes too small a chunk.


def parquet_tables(path: Path, selection: Selection) -> Iterator[TableChunk]:
    """Yield a file's rows. Categories stay dictionary-encoded where that is faster."""
    with _opened(path) as file:
        metadata, schema = file.metadata, file.schema_arrow
    folders = {key: text for key, text in _folders(path).items() if key not in schema.names}
    names = [*schema.names, *folders]
    index = _pandas_index(schema, selection.paths)
    known_as = [index.get(name, name) for name in names]
    chosen = selection.choose(known_as, str(path))
    own = {names[at]: name for at, name in chosen.items() if names[at] not in folders}
    categories = (key for key, name in own.items() if name in selection.categories)
    coded = _dictionary_columns(
        metadata, {key for key in categories if schema.field(key).type in _TEXT}
    )

    def table(batch: Any, done: int) -> TableChunk:
        def column(key: str) -> pl.Series:
            if key in folders:
                return pl.repeat(folders[key], len(batch), dtype=pl.String, eager=True)
            return _series(batch[key], key in coded)

        frame = pl.DataFrame({name: column(names[at]) for at, name in chosen.items()})
        rows = range(done + 1, done + 1 + len(batch))
        return TableChunk(frame, str(path), known_as, rows, index=index.values())

    with _opened(path, metadata=metadata, read_dictionary=list(coded.values())) as file:
        arrays = sum("list<" in str(field.type) for field in schema)
        size, done = selection.chunk_rows(len(chosen), arrays), 0
        for batch in file.iter_batches(size, columns=list(own), use_threads=False):
            batch.validate(full=True)  # polars does not check that text is valid UTF-8.
            yield table(batch, done)
            done += len(batch)
        if not done:
            yield table(pa.RecordBatch.from_pylist([], file.schema_arrow), 0)


def count_rows(path: Path) -> int:
    with _opened(path) as file:
        return int(file.metadata.num_rows)


@contextmanager
def _opened(path: Path, **options: Any) -> Iterator[Any]:
    options |= {"buffer_size": _BUFFER, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    try:
        with pa.OSFile(str(path)) as source:
            yield pq.ParquetFile(source, **options)
    except _UNSUPPORTED as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{path} cannot be read: {cause}. Export it without that.") from None
    except (pa.ArrowException, OSError):
        raise InputError(
            f"{path} cannot be read as Parquet: it is cut short, damaged or compressed again. "
            "Copy or export it anew."
        ) from None


def _pandas_index(schema: Any, paths: Sequence[str]) -> dict[str, str]:
    """Return the columns in which pandas stored its index, each with the name to know it by."""
    try:
        stored = [name for name in schema.pandas_metadata["index_columns"] if name in schema.names]
    except (TypeError, KeyError, ValueError):  # Another program wrote the file.
        return {}
    index = {name: name for name in stored}
    for name in stored:
        is_unnamed = name.startswith("__index_level_") and name not in paths
        kind = schema.field(name).type
        if is_unnamed and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            index[name] = name_for_times([*schema.names, *index.values()]) or name
    return index


def _dictionary_columns(metadata: Any, names: Collection[str]) -> dict[str, int]:
    """Return the position of each of these columns that has few values, in large row groups.

    pyarrow can return a column's dictionary codes, which saves hashing its texts. But it then ends
    each batch with the row group, holds that group's whole dictionary, and fails on delta
    encodings.
    """
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    if any(group.num_rows < _LARGE_GROUP for group in groups[:-1]):
        return {}

    def is_mostly_codes(chunk: Any) -> bool:
        # Under two bytes a value, the pages must hold codes rather than text.
        is_small = chunk.total_uncompressed_size < 2 * max(chunk.num_values, _LARGE_GROUP)
        return is_small and not any("DELTA" in encoding for encoding in chunk.encodings)

    return {
        leaf.name: at
        for at, leaf in enumerate(metadata.schema)
        if leaf.name == leaf.path
        and leaf.name in names
        and all(is_mostly_codes(group.column(at)) for group in groups)
    }


def _folders(path: Path) -> dict[str, str | None]:
    """Return the columns that a partitioned data set keeps in folders' names: region=north/."""
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {k: None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for k, text in pairs}


def _series(array: Any, coded: bool) -> pl.Series:
    """Hand a column to polars, in a type that it has."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if isinstance(array, pa.TimestampArray) and (array.type.tz or "").startswith(("+", "-")):
        array = array.view(pa.timestamp(array.type.unit, "UTC"))
    if isinstance(array, pa.Decimal256Array):
        array = array.cast(pa.string())
    if not coded:
        return pl.Series(array)
    texts = pl.Series(array.dictionary)
    return texts.cast(pl.Enum(texts))[pl.Series(array.indices.view(pa.uint32()))]
