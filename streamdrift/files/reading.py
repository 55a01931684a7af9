"""Reading files and frames as batches."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from streamdrift.decoding.batches import RawBatch, read_values
from streamdrift.decoding.where import RowFilter
from streamdrift.errors import InputError
from streamdrift.files.checks import check_usable, check_values
from streamdrift.files.delimited import csv_tables
from streamdrift.files.documents import MessageChunk, json_messages
from streamdrift.files.fields import RequiredFields
from streamdrift.files.format_inference import FormatInference
from streamdrift.files.frames import frame_tables
from streamdrift.files.selection import Selection
from streamdrift.files.sources import format_of, list_files, open_bytes
from streamdrift.files.tables import TableChunk
from streamdrift.records.batch import Decoded
from streamdrift.records.conventions import Conventions

Chunk = TableChunk | MessageChunk


def read(
    sources: Any, input: Input, conventions: Conventions | None = None, *, labelled: bool = False
) -> Iterator[Decoded]:
    """Yield the rows of files, folders or a data frame, in order, in chunks of bounded size.

    The label is optional unless `labelled`. Raises InputError for data that would be misread.
    `conventions` gives the date order and decimal mark for data in which they are ambiguous, and is
    updated from data in which they are not.
    """
    for _, _, decoded in read_chunks(sources, input, conventions, labelled=labelled):
        yield decoded


def read_chunks(
    sources: Any,
    input: Input,
    conventions: Conventions | None,
    *,
    labelled: bool = False,
    everything: bool = False,
) -> Iterator[tuple[Chunk, RawBatch, Decoded]]:
    """Yield each chunk as it was read, as raw columns, and decoded.

    With `everything`, tables keep the columns that the monitor does not name. A table's raw columns
    still have the rows that `input.where` skips.
    """

    def timestamps() -> Iterator[TableChunk]:
        every = chain.from_iterable(open_sources(sources, Selection.of(input)))
        return (chunk for chunk in every if isinstance(chunk, TableChunk))

    formats = FormatInference(input, timestamps, conventions or Conventions())
    decoder = Decoder(input.model_copy(update={"registry": {}}))
    row_filter = RowFilter(input.where)

    fields, has_rows = RequiredFields(input, labelled), False
    opened = open_sources(sources, Selection.of(input, everything=everything))
    for chunks, following in pairwise(chain(opened, [None])):
        for number, chunk in enumerate(chunks or ()):
            if isinstance(chunk, TableChunk):
                fields.see_table(chunk)
                whole = _raw_batch(chunk, input, formats)
                raw = row_filter.select(whole)
            else:
                whole = raw = decoder.extract(chunk.values)
                fields.see_messages(chunk, raw, is_last=chunk.is_last and following is None)
            decoded = read_values(raw, input)
            if number == 0:
                # Each table has a layout of its own that could be misread, so each is checked. JSON
                # files count as one stream of events, which is checked until it has a row.
                if isinstance(chunk, TableChunk) or not has_rows:
                    check_usable(decoded, chunk.locate)
                check_values(raw, input, chunk.locate, labelled)
            has_rows = has_rows or len(decoded.batch) > 0
            yield chunk, whole, _located(decoded, chunk.locate)
    fields.finish()


def open_sources(sources: Any, selection: Selection) -> Iterator[Iterator[Chunk]]:
    """Yield the chunks of each file in turn."""
    files = _files(sources)
    if files is None:
        yield frame_tables(sources, selection)
    for path in files or ():
        match format_of(path):
            case "parquet":
                from streamdrift.files.parquet import parquet_tables  # pyarrow takes 40 MB.

                yield parquet_tables(path, selection)
            case "csv":
                yield csv_tables(path, selection)
            case "json":
                yield json_messages(path)


def _files(sources: Any) -> list[Path] | None:
    sources = [sources] if isinstance(sources, str | os.PathLike) else sources
    is_paths = isinstance(sources, Sequence) and all(
        isinstance(source, str | os.PathLike) for source in sources
    )
    return list_files(sources) if is_paths else None


def _raw_batch(table: TableChunk, input: Input, formats: FormatInference) -> RawBatch:
    columns = {path: table.column_or_nulls(path) for path in input.paths}
    columns |= formats.rewrite(table, columns)
    return RawBatch(len(table.numbers), columns, table.origin, table.rejected)


def _located(decoded: Decoded, locate: Callable[[int], str]) -> Decoded:
    return replace(decoded, rejected=[(at, f"{locate(at)}: {why}") for at, why in decoded.rejected])


def estimate_rows(sources: Any) -> int | None:
    """Guess the number of records cheaply, for a progress bar."""
    try:
        files = _files(sources)
        if files is None:
            return len(sources) if hasattr(sources, "__len__") else None
        some = files[:: max(len(files) // 8, 1)]
        size = sum(path.stat().st_size for path in files)
        return round(sum(map(_rows_in, some)) * size / sum(path.stat().st_size for path in some))
    except (InputError, OSError, ZeroDivisionError):
        return None  # Reading will say what is wrong.


def _rows_in(path: Path) -> float:
    kind = format_of(path)
    if kind == "parquet":
        from streamdrift.files.parquet import count_rows

        return count_rows(path)
    with open_bytes(path) as file:
        lines = file.read(1 << 21).count(b"\n") - (kind == "csv")
        on_disk = getattr(file, "fileobj", file).tell()
    return float(lines * path.stat().st_size / on_disk)
