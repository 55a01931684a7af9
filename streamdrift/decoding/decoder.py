"""From message values to a batch.

Most messages are one bare JSON row, and are parsed straight into the monitor's fields. A message
that shows no feature that way is read again in full: it may be an envelope, an array, a record in
a registry's framing, or broken.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, pairwise
from typing import Any, cast

import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding import json_text
from streamdrift.decoding.batches import Picked, read_values
from streamdrift.decoding.envelopes import DELETED, ENVELOPE_KEYS, IS_DELETED, Unwrapper
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.messages import MessageReader
from streamdrift.decoding.shapes import Columns, Shape, gather
from streamdrift.records.batch import Batch, Decoded, Ints

# Messages are decoded in pieces whose Python objects fit the processor's cache.
_VALUES_PER_PIECE = 1 << 16
_FEWEST_PER_PIECE = 256


class Decoder:
    """Decodes one monitor's messages. Each is parsed alone, so none can affect another."""

    def __init__(self, input: Input) -> None:
        self._input = input
        # The features whose presence tells that a message is a bare row.
        self._telling = [path for path in input.features if path not in ENVELOPE_KEYS]
        self._piece = max(_FEWEST_PER_PIECE, _VALUES_PER_PIECE // len(input.paths))
        self._reader = MessageReader(input.registry, self._telling)
        self._unwrapper = Unwrapper(input)
        self._paths = (*input.paths, DELETED)
        self._shape = Shape(self._paths)
        self._has_example = False

    def decode(self, values: Sequence[bytes | None], times: Ints | None = None) -> Decoded:
        """Decode message values, of which None is a tombstone. Bad data is rejected, not raised.

        `times` are the Kafka records' times, for a monitor that names no timestamp.
        """
        count = max(round(len(values) / self._piece), 1)
        bounds = [len(values) * at // count for at in range(count + 1)]
        pieces = {
            start: read_values(
                self.pick(values[start:stop]),
                self._input,
                None if times is None else times[start:stop],
            )
            for start, stop in pairwise(bounds)
        }
        return Decoded(
            len(values),
            Batch.concat([piece.batch for piece in pieces.values()]),
            np.concatenate([piece.origin + start for start, piece in pieces.items()]),
            [(start + at, why) for start, piece in pieces.items() for at, why in piece.rejected],
            [start + at for start, piece in pieces.items() for at in piece.skipped],
        )

    def pick(self, values: Sequence[bytes | None]) -> Picked:
        """Find the rows in the messages, and the monitor's fields in the rows."""
        texts = cast(Sequence[bytes], values) if all(values) else [value or b"" for value in values]
        if refused := json_text.past_limits(texts):
            texts = [b"" if at in refused else text for at, text in enumerate(texts)]
        bare = self._bare_columns(texts)
        if not (doubtful := self._doubtful(bare)):
            return Picked(len(values), bare, np.arange(len(values)))

        rows: list[Any] = []
        origin, rejected, skipped = [], [], []
        for at in doubtful:
            found = [Unreadable(refused[at])] if at in refused else self._unwrap(values[at])
            if not found:
                skipped.append(at)
            for row in found:
                if isinstance(row, Unreadable):
                    rejected.append((at, str(row)))
                else:
                    rows.append(row)
                    origin.append(at)
        columns, origins = self._shape.columns(rows), np.array(origin, np.int64)
        if len(doubtful) < len(values):  # Put these rows in their messages' places.
            origins = np.concatenate([np.arange(len(values)), origins])
            kept = np.delete(np.arange(len(origins)), doubtful)
            kept = kept[origins[kept].argsort(kind="stable")]
            columns, origins = gather([bare, columns], kept.tolist()), origins[kept]
        return Picked(len(values), columns, origins, rejected, skipped)

    def _bare_columns(self, texts: Sequence[bytes]) -> Columns:
        """Read each message as one bare row, unless the monitor says that none is."""
        if self._input.rows or not self._telling:
            return dict.fromkeys(self._paths, [None] * len(texts))
        if not self._has_example and texts:
            with suppress(Unreadable):
                self._shape = Shape(self._paths, self._reader.read(max(texts[:16], key=len)))
                self._has_example = True
        return self._shape.follow(self._reader.fields(texts, self._shape))

    def _doubtful(self, columns: Columns) -> Sequence[int]:
        """Return the places of the rows that show no feature, or are marked as deleted."""
        marks = columns[DELETED]
        places: Sequence[int] = range(len(marks))
        nothing = [None] * len(marks)
        for column in map(columns.__getitem__, self._telling):
            if not places or all(column):
                places = []
                break
            if column != nothing:
                places = [at for at in places if column[at] is None]
        if marks != nothing:
            return sorted({*places, *compress(range(len(marks)), map(IS_DELETED, marks))})
        return places

    def _unwrap(self, value: bytes | None) -> list[Any]:
        if value is None:
            return []
        try:
            return self._unwrapper.rows(self._reader.read(value))
        except Unreadable as error:
            # A copy, since the traceback would tie the whole batch into a reference cycle.
            return [Unreadable(str(error))]
