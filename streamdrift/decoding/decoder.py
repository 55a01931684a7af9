"""Decodes message values into a batch, by a fast path and a slow one.

Most messages are one *bare* row: a JSON object with no envelope around it. The fast path parses
those straight into the monitor's fields. A message in which it finds no feature takes the slow
path, and is parsed again in full. It may be an envelope, an array of rows, a model server's batch,
a record in a registry's framing, or broken.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress, pairwise
from math import inf
from types import NoneType
from typing import Any, cast

import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding import connect, json_text
from streamdrift.decoding.batches import RawBatch, read_values
from streamdrift.decoding.columnar import ColumnBatch, join_batches
from streamdrift.decoding.debezium import refuse_schemaless
from streamdrift.decoding.envelopes import (
    CLOUD_EVENT,
    DELETED,
    IS_DELETED,
    Unwrapper,
    bare_row_features,
)
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.extractor import Columns, FieldExtractor, gather
from streamdrift.decoding.limits import MAX_VALUES, OverBudget
from streamdrift.decoding.messages import MessageReader
from streamdrift.decoding.paths import top_keys
from streamdrift.decoding.where import RowFilter
from streamdrift.records.batch import Batch, Decoded, Ints

# Messages are decoded in pieces small enough that their Python objects, some tens of bytes each,
# stay in the processor's cache. A piece has enough messages to spread its fixed costs.
_VALUES_PER_PIECE = 1 << 15
_MIN_MESSAGES_PER_PIECE = 256
# JSON can take 40 times its size once parsed, so a piece's bytes are limited too. A wide monitor
# gets room for a whole piece of ordinary messages.
_BYTES_PER_PIECE = 4 << 20
_BYTES_PER_FIELD = 32
# An example message shows the order of the keys, which speeds parsing up. That is not worth parsing
# a huge message twice.
_MAX_EXAMPLE_BYTES = 1 << 20


class Decoder:
    """Decodes one monitor's messages. Each is parsed alone, so none can affect another."""

    def __init__(self, input: Input) -> None:
        self._input = input
        self._bare_features = bare_row_features(input)
        self._first_category = input.categorical[0] if input.numeric and input.categorical else None
        self._width = len(input.paths)
        self._piece = max(_MIN_MESSAGES_PER_PIECE, _VALUES_PER_PIECE // self._width)
        self._piece_bytes = max(_BYTES_PER_PIECE, self._piece * self._width * _BYTES_PER_FIELD)
        self._reader = MessageReader(input.registry, input)
        self._unwrapper = Unwrapper(input)
        self._filter = RowFilter(input.where)
        # A path such as `payload.x` or `after.x` reaches into an envelope on the fast path. So that
        # path also extracts the marker fields, which show when a message needs the slow one.
        keys = top_keys(input.paths)
        self._reads_payload = "payload" in keys
        self._opens_cloud_events = "data" not in top_keys(input.features)
        self._debezium_markers = (DELETED, "op") if "after" in keys else (DELETED,)
        markers = [*self._debezium_markers, *[CLOUD_EVENT] * self._opens_cloud_events]
        self._paths = (*input.paths, *markers)
        self._extractor = FieldExtractor(self._paths)
        self._has_example = False

    def decode(self, values: Sequence[bytes | None], times: Ints | None = None) -> Decoded:
        """Decode message values, of which None is a tombstone. Bad data is rejected, not raised.

        `times` are the Kafka records' times, for a monitor that names no timestamp.
        """
        count = max(round(len(values) / self._piece), 1)
        bounds = [len(values) * at // count for at in range(count + 1)]
        pieces = {
            first: piece
            for start, stop in pairwise(bounds)
            for first, piece in self._pieces(values, times, start, stop)
        }
        return Decoded(
            len(values),
            Batch.concat([piece.batch for piece in pieces.values()]),
            np.concatenate([piece.origin + start for start, piece in pieces.items()]),
            [(start + at, why) for start, piece in pieces.items() for at, why in piece.rejected],
            [start + at for start, piece in pieces.items() for at in piece.skipped],
        )

    def extract(self, values: Sequence[bytes | None]) -> RawBatch:
        """Find the rows in the messages, and the monitor's fields in the rows."""
        return self._extract(values, *_texts_and_sizes(values), inf)

    def _pieces(
        self, values: Sequence[bytes | None], times: Ints | None, start: int, stop: int
    ) -> Iterator[tuple[int, Decoded]]:
        """Decode a range of messages, in halves if together they would take too much memory."""
        if piece := self._one_piece(
            values[start:stop], None if times is None else times[start:stop]
        ):
            yield start, piece
        else:
            yield from self._pieces(values, times, start, middle := (start + stop) // 2)
            yield from self._pieces(values, times, middle, stop)

    def _one_piece(self, values: Sequence[bytes | None], times: Ints | None) -> Decoded | None:
        """Decode messages as one piece, or return None if they would take too much memory."""
        texts, sizes = _texts_and_sizes(values)
        if len(values) > 1 and sizes.sum() > self._piece_bytes:
            return None
        try:
            # The budget runs out only once a message is already in memory. That one may hold the
            # whole limit, so the messages before it get half.
            raw = self._extract(values, texts, sizes, MAX_VALUES / 2 if len(values) > 1 else inf)
        except OverBudget:
            return None
        return read_values(raw, self._input, times)

    def _extract(
        self, values: Sequence[bytes | None], texts: Sequence[bytes], sizes: Ints, budget: float
    ) -> RawBatch:
        self._reader.budget.left = budget
        try:
            raw = self._find_rows(values, texts, json_text.past_limits(texts, sizes))
        finally:
            self._reader.types.forget()
        raw = self._filter.select(raw)
        for path in self._debezium_markers:
            if _has_values(markers := cast(list[Any], raw.columns[path])):
                return refuse_schemaless(raw, markers, self._input)
        return raw

    def _find_rows(
        self, values: Sequence[bytes | None], texts: Sequence[bytes], refused: dict[int, str]
    ) -> RawBatch:
        if refused:
            texts = [b"" if at in refused else text for at, text in enumerate(texts)]
        bare = self._bare_columns(texts)
        if not (slow := self._needing_slow_path(bare, texts)):
            return RawBatch(len(values), bare, np.arange(len(values)))
        if len(slow) == len(values):
            bare = {}  # Free the fast path's values, so that a huge message is not in memory twice.

        rows: list[Any] = []
        batches: dict[int, ColumnBatch] = {}
        origin, rejected, skipped = [], [], []
        for at in slow:
            found = [Unreadable(refused[at])] if at in refused else self._unwrap(values[at])
            if not found:
                skipped.append(at)
            elif type(found[0]) is ColumnBatch:
                self._reader.budget.spend(found[0].size * self._width)
                batches[at] = found[0]
                continue
            elif len(found) > 1:
                self._reader.budget.spend(len(found) * self._width)
                if type(found[-1]) is dict:  # Any reasons come last, so these are all rows.
                    rows += found
                    origin += [at] * len(found)
                    continue
            for row in found:
                if isinstance(row, Unreadable):
                    rejected.append((at, str(row)))
                else:
                    rows.append(row)
                    origin.append(at)
        parts = [(bare, np.arange(len(values)))] if bare else []
        if rows or not batches:
            parts.append((self._extractor.columns(rows), np.array(origin, np.int64)))
        if batches:
            fields = join_batches(list(batches.values()), self._extractor.keys)
            sizes = [batch.size for batch in batches.values()]
            parts.append((self._extractor.follow(fields), np.repeat(list(batches), sizes)))
        columns, origins = parts[0]
        if len(parts) > 1:  # Merge the rows of all kinds, in the order of their messages.
            origins = np.concatenate([origins for _, origins in parts])
            kept = np.delete(np.arange(len(origins)), slow if bare else [])
            kept = kept[origins[kept].argsort(kind="stable")]
            columns, origins = gather([part for part, _ in parts], kept.tolist()), origins[kept]
        return RawBatch(len(values), columns, origins, rejected, skipped)

    def _bare_columns(self, texts: Sequence[bytes]) -> Columns:
        """Take the fast path. If the monitor's rows cannot be bare, return only Nones."""
        if self._input.rows or not self._bare_features:
            return dict.fromkeys(self._paths, [None] * len(texts))
        if not self._has_example:
            example = max(texts[:16], key=len, default=b"")
            with suppress(Unreadable):
                if len(example) <= _MAX_EXAMPLE_BYTES:
                    self._extractor = FieldExtractor(self._paths, self._reader.read(example))
                    self._has_example = True
        return self._extractor.follow(self._reader.fields(texts, self._extractor))

    def _needing_slow_path(self, columns: Columns, texts: Sequence[bytes]) -> Sequence[int]:
        """Return the positions of the messages that may be no bare row.

        They show no feature, an array as their first feature, or an envelope's marker.
        """
        every = range(len(texts))
        positions: Sequence[int] = every
        marked: list[int] = []
        for path in self._bare_features:
            if path == self._first_category:  # With no number, a category may describe a batch.
                marked += [at for at in positions if b"[" in texts[at]]
            kinds = set(map(type, column := columns[path]))
            if list in kinds:
                arrays = [at for at in positions if type(column[at]) is list]
                if path in self._input.embeddings:  # One array is its value, and several a batch.
                    arrays = [at for at in arrays if list in map(type, column[at][:1])]
                marked += arrays
            if NoneType not in kinds:
                positions = []
            elif len(kinds) > 1:
                positions = [at for at in positions if column[at] is None]
            if not positions:
                break
        if _has_values(deleted := columns[DELETED]):
            marked += compress(every, map(IS_DELETED, deleted))
        if self._opens_cloud_events and _has_values(versions := columns[CLOUD_EVENT]):
            marked += compress(every, versions)
        if self._reads_payload:
            marked += connect.needing_schema(texts)
        return sorted({*positions, *marked}) if marked else positions

    def _unwrap(self, value: bytes | None) -> list[Any]:
        if value is None:
            return []
        try:
            return self._unwrapper.rows(self._reader.read(value))
        except Unreadable as error:
            # Return a copy, since the error's traceback would keep the batch in a reference cycle.
            return [Unreadable(str(error))]


def _texts_and_sizes(values: Sequence[bytes | None]) -> tuple[Sequence[bytes], Ints]:
    texts = cast(Sequence[bytes], values)
    try:
        return texts, json_text.sizes_of(texts)
    except TypeError:  # One of the values is a tombstone.
        texts = [value or b"" for value in values]
        return texts, json_text.sizes_of(texts)


def _has_values(column: list[Any]) -> bool:
    return column != [None] * len(column)
