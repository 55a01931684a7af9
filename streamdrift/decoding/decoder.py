"""From message values to a batch."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding import json_text
from streamdrift.decoding.batches import reject_timeless, to_batch, with_record_times
from streamdrift.decoding.envelopes import Unwrapper
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.shapes import Shape
from streamdrift.records.batch import Decoded, Ints


class Decoder:
    """Decodes one monitor's messages. Each is parsed alone, so none can affect another."""

    def __init__(self, input: Input) -> None:
        self._input = input
        self._shape = Shape(input.paths)
        self._parse_row = msgspec.json.Decoder(self._shape.struct).decode
        self._unwrapper = Unwrapper(input)

    def decode(self, values: Sequence[bytes | None], times: Ints | None = None) -> Decoded:
        """Decode message values, of which None is a tombstone. Bad data is rejected, not raised.

        `times` are the Kafka records' times, for a monitor that names no timestamp.
        """
        texts = [value or b"" for value in values]
        refused = json_text.past_limits(texts)
        for at in refused:
            texts[at] = b""
        plain = self._plain_rows(texts)

        rows: list[Any] = []
        counts = np.ones(len(values), np.int64)
        rejected, skipped = [], []
        done = 0
        for at in self._shape.without(self._input.features, plain):
            rows += plain[done:at]
            done, before = at + 1, len(rows)
            found = [Unreadable(refused[at])] if at in refused else self._unwrap(values[at])
            if not found:
                skipped.append(at)
            for row in found:
                if isinstance(row, Unreadable):
                    rejected.append((at, str(row)))
                else:
                    rows.append(self._shape.convert(row))
            counts[at] = len(rows) - before
        rows += plain[done:]

        columns = self._shape.columns(rows)
        origin = np.arange(len(values)).repeat(counts)
        decoded = Decoded(len(values), to_batch(columns, self._input), origin, rejected, skipped)
        if self._input.timestamp is None and times is not None:
            return with_record_times(decoded, times)
        return reject_timeless(decoded, columns, self._input)

    def _plain_rows(self, texts: list[bytes]) -> list[Any]:
        """Parse each message as one bare JSON row. Any other gives a row without values."""
        rows: list[Any] = []
        if self._input.rows:
            return [self._shape.empty] * len(texts)
        parsed = map(self._parse_row, texts)
        while len(rows) < len(texts):
            try:
                rows.extend(parsed)  # This keeps what came before an error, and resumes after it.
            except (*json_text.PARSE_ERRORS, RecursionError):
                rows.append(self._shape.empty)
        return rows

    def _unwrap(self, value: bytes | None) -> list[Any]:
        if value is None:
            return []
        try:
            return self._unwrapper.rows(json_text.parse(value))
        except Unreadable as error:
            return [error]
