"""From message values to a batch.

Most messages are one bare JSON row, and are parsed straight into the monitor's fields. A message
that shows no feature that way is read again in full: it may be an envelope, an array, a record in
a registry's framing, or broken.
"""

from collections.abc import Sequence
from itertools import compress, repeat
from operator import is_
from typing import Any

import msgspec
import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding import json_text
from streamdrift.decoding.batches import Picked, read_values
from streamdrift.decoding.envelopes import ENVELOPE_KEYS, Unwrapper
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.messages import MessageReader
from streamdrift.decoding.shapes import Shape
from streamdrift.records.batch import Decoded, Ints


class Decoder:
    """Decodes one monitor's messages. Each is parsed alone, so none can affect another."""

    def __init__(self, input: Input) -> None:
        self._input = input
        self._shape = Shape(input.paths)
        self._parse_row = msgspec.json.Decoder(self._shape.row_type).decode
        self._telling = [path for path in input.features if path not in ENVELOPE_KEYS]
        self._reader = MessageReader(input.registry)
        self._unwrapper = Unwrapper(input)

    def decode(self, values: Sequence[bytes | None], times: Ints | None = None) -> Decoded:
        """Decode message values, of which None is a tombstone. Bad data is rejected, not raised.

        `times` are the Kafka records' times, for a monitor that names no timestamp.
        """
        return read_values(self.pick(values), self._input, times)

    def pick(self, values: Sequence[bytes | None]) -> Picked:
        """Find the rows in the messages, and the monitor's fields in the rows."""
        texts = [value or b"" for value in values]
        refused = json_text.past_limits(texts)
        for at in refused:
            texts[at] = b""
        bare, others = self._bare_rows(texts)

        rows: list[Any] = []
        counts = [1] * len(values)
        rejected, skipped = [], []
        done = 0
        for at in others:
            rows += bare[done:at]
            done, before = at + 1, len(rows)
            found = [Unreadable(refused[at])] if at in refused else self._unwrap(values[at])
            if not found:
                skipped.append(at)
            for row in found:
                if isinstance(row, Unreadable):
                    rejected.append((at, str(row)))
                else:
                    rows.append(row)
            counts[at] = len(rows) - before
        rows += bare[done:]
        origin = np.arange(len(values)).repeat(counts if others else 1)
        return Picked(len(values), self._shape.columns(rows), origin, rejected, skipped)

    def _bare_rows(self, texts: list[bytes]) -> tuple[list[Any], Sequence[int]]:
        """Parse each message as one bare row. Return the rows, and the places of those in doubt."""
        if self._input.rows or not self._telling:
            return [], range(len(texts))
        if self._input.registry:
            texts = self._reader.json_parts(texts)
            if not any(texts):
                return [], range(len(texts))
        rows: list[Any] = []
        parsed = map(self._parse_row, texts)
        while len(rows) < len(texts):
            try:
                rows.extend(parsed)  # This keeps what came before an error, and resumes after it.
            except json_text.PARSE_ERRORS:
                rows.append(self._repaired(texts[len(rows)]))
        return rows, self._featureless(rows)

    def _repaired(self, text: bytes) -> Any:
        try:
            return self._parse_row(json_text.with_nulls(text))
        except json_text.PARSE_ERRORS:
            return self._shape.empty

    def _featureless(self, rows: list[Any]) -> list[int]:
        places: Sequence[int] = range(len(rows))
        for path in self._telling:
            lacking = list(map(is_, self._shape.glance(path, rows), repeat(None)))
            places, rows = list(compress(places, lacking)), list(compress(rows, lacking))
            if rows.count(self._shape.empty) == len(rows):
                return list(places)
        # A glance misses a key that spells a whole path, such as "applicant.age".
        columns = self._shape.columns(rows)
        features = zip(*(columns[path] for path in self._telling), strict=True)
        return list(compress(places, map(((None,) * len(self._telling)).__eq__, features)))

    def _unwrap(self, value: bytes | None) -> list[Any]:
        if value is None:
            return []
        try:
            return self._unwrapper.rows(self._reader.read(value))
        except Unreadable as error:
            return [error]
