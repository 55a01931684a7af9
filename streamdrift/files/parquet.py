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
from streamdrift.files.tables import Table, choose_columns, chunk_rows

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BUFFER = 1 << 16  # Bytes read ahead in each column.


def parquet_tables(
    path: Path, paths: Sequence[str], labels: Collection[str], *, everything: bool
) -> Iterator[Table]:
    """Yield a file's rows. Text columns among `labels` keep the codes that the file gives them."""
    with _opened(path) as file:
        metadata, schema = file.metadata, file.schema_arrow
    folders = {key: text for key, text in _folders(path).items() if key not in schema.names}
    names = [*schema.names, *folders]
    chosen = choose_columns(names, paths, str(path), everything=everything)
    own = {names[at]: name for at, name in chosen.items() if names[at] not in folders}
    coded = [key for key, name in own.items() if name in labels and schema.field(key).type in _TEXT]

    def table(batch: Any, done: int) -> Table:
        def column(key: str) -> pl.Series:
            if key in folders:
                return pl.repeat(folders[key], len(batch), dtype=pl.String, eager=True)
            return _series(batch[key], key in coded)

        frame = pl.DataFrame({name: column(names[at]) for at, name in chosen.items()})
        return Table(frame, str(path), names, range(done + 1, done + 1 + len(batch)))

    with _opened(path, metadata=metadata, read_dictionary=coded) as file:
        size, done = chunk_rows(max(len(chosen), len(paths))), 0
        for batch in file.iter_batches(size, columns=list(own), use_threads=False):
            batch.validate(full=True)  # polars would take damaged text on trust.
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
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"{path} cannot be read: {error}. Export it without that.") from None
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(
            f"{path} cannot be read as Parquet: it is cut short, damaged or compressed again. "
            "Copy or export it anew."
        ) from None


def _folders(path: Path) -> dict[str, str | None]:
    """Return the columns that a partitioned data set keeps in folders' names: region=north/."""
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {k: None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for k, text in pairs}


def _series(array: Any, coded: bool) -> pl.Series:
    """Hand a column to polars, in a type that it has."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if isinstance(array, pa.TimestampArray):  # polars knows few zones that are plain offsets.
        array = array.view(pa.timestamp(array.type.unit, array.type.tz and "UTC"))
    if isinstance(array, pa.Decimal256Array):
        array = array.cast(pa.string())
    if not (coded and isinstance(array, pa.DictionaryArray)):
        return pl.Series(array)
    if len(array.dictionary) > len(array):  # That of a whole row group of identifiers.
        return pl.Series(array.dictionary_decode())
    texts = pl.Series(array.dictionary)
    return texts.cast(pl.Enum(texts)).gather(pl.Series(array.indices))
