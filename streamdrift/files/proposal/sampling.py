"""A sample of any data as one flat table, with a column for each path that a monitor could name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import mode
from typing import Any

import numpy as np
import polars as pl

from streamdrift.config.input import MAX_FEATURES, MAX_PATH_STEPS
from streamdrift.decoding import json_text
from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.columns import nulls
from streamdrift.decoding.envelopes import open_envelopes, open_event
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.extractor import FieldExtractor
from streamdrift.decoding.messages import MessageReader
from streamdrift.decoding.paths import look_up
from streamdrift.decoding.where import RowFilter
from streamdrift.errors import InputError
from streamdrift.files.fields import flatten
from streamdrift.files.names import no_column
from streamdrift.files.proposal.batches import BatchRows, batch_rows
from streamdrift.files.proposal.embeddings import is_embedding
from streamdrift.files.reading import open_sources
from streamdrift.files.selection import Selection
from streamdrift.files.tables import TableChunk, unnamed_columns

# These round numbers bound the time and the memory that a proposal takes.
SAMPLE_ROWS = 20_000

_SAMPLE_BYTES = 32 << 20
_ROWS_FOR_PATHS = 2_000  # Only this many events are searched for field names.
# An embedding's values are not kept. A column of nulls, named with this ending, stands in for it.
_WHOLE = "[:]"
_NO_MATCH = "none of those sampled matches input.where"


@dataclass(frozen=True)
class SampledColumns:
    columns: dict[str, pl.Series]
    """Rows in their source's order."""
    from_events: bool = False
    rows_path: str | None = None
    """Where each event keeps its array of rows, if it does."""
    index: Collection[str] = ()
    """The columns that pandas held as the index."""
    own_names: Collection[str] = ()
    """The names of a table's columns, before nested ones were taken apart."""
    batches: BatchRows | None = None
    """What is known of the fields, if the events are batches."""

    @property
    def embeddings(self) -> list[str]:
        return [path.removesuffix(_WHOLE) for path in self.columns if path.endswith(_WHOLE)]

    @property
    def other_paths(self) -> list[str]:
        """Those of no embedding. One chunk of a file may have shown an embedding's items."""
        inside = tuple(f"{path}[" for path in self.embeddings)
        return [path for path in self.columns if not f"{path}[".startswith(inside)]


def sample_data(sources: Any, known: Mapping[str, Any], named: Sequence[str]) -> SampledColumns:
    """Draw rows evenly from all of the data, since a sorted file's first rows tell little."""
    # This is reservoir sampling: each row draws a random number, and the lowest draws are kept.
    random = np.random.default_rng(0)
    kept, is_events = pl.DataFrame(), None
    draws = np.empty(0)
    index: set[str] = set()
    names: set[str] = set()
    where = known.get("where", {})
    for chunk in chain.from_iterable(open_sources(sources, Selection(named, everything=True))):
        is_table = isinstance(chunk, TableChunk)
        is_events = not is_table if is_events is None else is_events
        if is_events == is_table:
            continue
        if isinstance(chunk, TableChunk):
            frame = pl.DataFrame(dict(_all_leaf_columns(_matching_rows(chunk, where))))
            index.update(chunk.index)
            names.update(chunk.frame.columns)
        else:
            frame = pl.DataFrame({"event": chunk.values}, schema={"event": pl.Binary})
        kept = pl.concat([kept, frame], how="diagonal_relaxed") if kept.width else frame
        draws = np.concatenate([draws, random.random(len(frame))])
        room = min(SAMPLE_ROWS, len(kept) * _SAMPLE_BYTES // max(int(kept.estimated_size()), 1))
        if len(kept) > room > 0:
            lowest = np.sort(draws.argpartition(room)[:room])
            kept, draws = kept[lowest], draws[lowest]
    if kept.is_empty():
        raise _no_rows(_NO_MATCH if where and is_events is False else None)
    if is_events:
        return sample_events(kept["event"].to_list(), known)
    return SampledColumns(unnamed_columns(kept), index=index, own_names=names)


def _no_rows(why: str | None) -> InputError:
    return InputError(f"The data has no rows to propose a monitor from{f': {why}' if why else ''}.")


def _matching_rows(table: TableChunk, where: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    if not where:
        return table.frame
    if absent := [path for path in where if table.column(path) is None]:
        raise InputError(no_column(absent[0], table.names, [], table.source))
    columns = {path: table.column_or_nulls(path) for path in where}
    return table.frame.filter(RowFilter(where).matches(columns))


def _all_leaf_columns(frame: pl.DataFrame, prefix: str = "") -> Iterator[tuple[str, pl.Series]]:
    for name, series in unnamed_columns(frame).items():
        yield from _leaf_columns(series, prefix + name)


def _leaf_columns(series: pl.Series, path: str) -> Iterator[tuple[str, pl.Series]]:
    """Yield a column's leaves: the fields of a struct, and the items of a vector."""
    if series.dtype == pl.Object:
        yield from _leaves([{path: value} for value in series]).items()
    elif series.dtype == pl.Struct:
        yield from _all_leaf_columns(series.struct.unnest(), f"{path}.")
    elif is_embedding(path, series):
        yield path + _WHOLE, nulls(len(series), pl.Null)
    elif series.dtype in (pl.List, pl.Array):
        lists = series.arr.to_list() if series.dtype == pl.Array else series
        lengths = lists.list.len().drop_nulls().unique().to_list()
        if len(lengths) == 1 and 0 < lengths[0] <= MAX_FEATURES:
            yield from ((f"{path}[{at}]", lists.list.get(at)) for at in range(lengths[0]))
        else:
            yield path, series
    else:
        yield path, series


def sample_events(values: Sequence[bytes | None], known: Mapping[str, Any]) -> SampledColumns:
    reader = MessageReader(known.get("registry", {}))
    texts = [value for value in values if value is not None]
    problems = json_text.past_limits(texts)
    documents: list[Any] = []
    for at, text in enumerate(texts):
        try:
            if at not in problems:
                documents.append(reader.read(text))
        except Unreadable as error:
            problems[at] = str(error)
    where = RowFilter(known.get("where", {}))
    try:
        batches = batch_rows(documents, known.get("rows"), where, SAMPLE_ROWS)
    except Unreadable as error:
        raise _no_rows(str(error)) from None
    if batches:
        rows, path = [row for row in batches.rows if where.admits(row)], batches.rows_path
    else:
        rows, path = _plain_rows(documents, known.get("rows"), where)
    if not rows:
        why = _NO_MATCH if where else "no event is an object with fields"
        raise _no_rows(mode(problems.values()) if problems and not (where and documents) else why)
    return SampledColumns(_leaves(rows), from_events=True, rows_path=path, batches=batches)


def _plain_rows(
    documents: list[Any], path: str | None, where: RowFilter
) -> tuple[list[dict[str, Any]], str | None]:
    """Return the rows that match, and where each event keeps its array of them, if it does."""
    events = []
    for document in documents:
        content, around = open_envelopes(document)
        # A filter may name a field of the envelope, or one in a CloudEvent's data.
        inner, outer = open_event(document, path)
        around = outer | inner if content is not inner and isinstance(inner, dict) else around
        for event in content if isinstance(content, list) else [content]:
            if isinstance(event, dict) and event and not where.excludes(around | event):
                events.append((event, around))
    path = path or _array_of_rows([event for event, _ in events[:_ROWS_FOR_PATHS]])
    return [
        row
        for event, around in events
        for row in (_rows_under(path, event) if path else [event])
        if not where or where.admits(around | event | row)
    ], path


def _array_of_rows(events: list[dict[str, Any]]) -> str | None:
    """Find an array of objects that holds more fields than the event around it does."""
    votes: Counter[str] = Counter()
    for event in events:
        fields = dict(flatten(event))
        for path, value in fields.items():
            is_objects = isinstance(value, list) and value and isinstance(value[0], dict)
            if is_objects and len(dict(flatten(value[0]))) >= len(fields) - 1:
                votes[path] += 1
    return next((path for path, count in votes.most_common(1) if 2 * count > len(events)), None)


def _rows_under(path: str, event: dict[str, Any]) -> list[dict[str, Any]]:
    found = look_up(event, path)
    around = {key: value for key, value in event.items() if not isinstance(value, dict | list)}
    items = found if isinstance(found, list) else [found]
    return [around | item for item in items if isinstance(item, dict)]


def _leaves(rows: list[dict[str, Any]]) -> dict[str, pl.Series]:
    """Return a column for each field that the rows have, and for each item of their vectors."""
    lengths: dict[str, set[int | None]] = {}
    values: defaultdict[str, list[Any]] = defaultdict(list)
    for row in rows[:: len(rows) // _ROWS_FOR_PATHS + 1]:
        for path, value in flatten(row):
            if len(lengths) < 2 * MAX_FEATURES or path in lengths:
                seen = lengths.setdefault(path, set())
                if value is not None:
                    seen.add(len(value) if isinstance(value, list) else None)
                    values[path].append(value)
    paths, embeddings = [], {}
    for path, seen in lengths.items():
        if path and is_embedding(path, values[path]):
            embeddings[path + _WHOLE] = nulls(len(rows), pl.Null)
            continue
        length = seen.pop() if len(seen) == 1 else None
        is_vector = length and length <= MAX_FEATURES
        paths += [f"{path}[{at}]" for at in range(length or 0)] if is_vector else [path]
    paths = [path for path in paths if path and path.count(".") + path.count("[") < MAX_PATH_STEPS]
    columns = FieldExtractor(paths).columns(rows) if paths else {}
    return {path: _typed(column) for path, column in columns.items()} | embeddings


def _typed(column: list[Any]) -> pl.Series:
    """Return numbers as numbers, anything nested as an empty list, and the rest as text."""
    labels, invalid = read_categories(column)
    text = labels.to_series()
    if set(map(type, column)) <= {int, float, type(None)}:
        return text.cast(pl.Float64)
    is_nested = invalid is not None and invalid.sum() > len(text) - text.null_count()
    return pl.Series([[]] * len(column), dtype=pl.List(pl.Null)) if is_nested else text
