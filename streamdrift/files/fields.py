"""Checks that the data has a monitor's fields, also in JSON, which has no header."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from streamdrift.config.input import Input
from streamdrift.decoding import json_text
from streamdrift.decoding.batches import RawBatch
from streamdrift.decoding.columnar import ColumnBatch
from streamdrift.decoding.envelopes import Unwrapper, open_envelopes
from streamdrift.decoding.errors import Unreadable, quote
from streamdrift.decoding.paths import ABSENT, look_up
from streamdrift.decoding.payloads import EVERYTHING, find_payloads, read_side_by_side
from streamdrift.errors import InputError
from streamdrift.files.documents import MessageChunk
from streamdrift.files.names import no_column
from streamdrift.files.tables import TableChunk

# Telling a null field from an absent one takes a full parse, so only this many messages of each
# chunk get one.
_SAMPLE_SIZE = 100
_MAX_DEPTH = 16


def flatten(node: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the path and value of each field that is not an object."""
    if not isinstance(node, dict) or depth == _MAX_DEPTH:
        yield prefix, node
        return
    for key, value in node.items():
        yield from flatten(value, f"{prefix}.{key}" if prefix else key, depth + 1)


class RequiredFields:
    """Refuses data that lacks a required field.

    A table must have a column for each. Events may leave a field out, so among JSON files it is
    enough that one row of one file has it, even as null.
    """

    def __init__(self, input: Input, labelled: bool) -> None:
        self._input, self._labelled = input, labelled
        # Training data seldom has the ids that the service gives to its requests.
        optional = {input.id} if labelled else {input.label}
        self._required = [path for path in input.paths if path not in optional]
        self._unseen = self._required
        self._names: dict[str, Any] = {}
        self._in_responses: set[str] = set()
        self._malformed = ""
        self._sources: set[str] = set()
        self._has_rows = False

    def see_table(self, table: TableChunk) -> None:
        for path in self._required:
            if table.column(path) is None:
                raise self._lacks(path, table.names, table.source)
        self._unseen = []

    def see_messages(self, messages: MessageChunk, raw: RawBatch, *, is_last: bool) -> None:
        columns = raw.columns
        self._unseen = [path for path in self._unseen if all(v is None for v in columns[path])]
        if not self._unseen:
            return
        self._sources.add(messages.source)
        self._has_rows = self._has_rows or len(raw.origin) + len(raw.skipped) > 0
        unwrapper = Unwrapper(self._input)
        for document in _documents(messages.values[:_SAMPLE_SIZE]):
            found = unwrapper.rows(document)
            rows = [row for row in found if isinstance(row, dict)]
            rows += [batch.first_row() for batch in found if isinstance(batch, ColumnBatch)]
            content = open_envelopes(document)[0]
            if not rows and self._see_payloads(content):
                continue
            for row in rows[:_SAMPLE_SIZE] or [content]:
                self._names.update(flatten(row))
                self._unseen = [path for path in self._unseen if look_up(row, path) is ABSENT]
        if is_last or (raw.rejected and not self._has_rows):
            self.finish()

    def _see_payloads(self, event: Any) -> bool:
        """Note the columns of the payloads in an event that gave no row. Tell if it has any."""
        try:
            payloads = list(find_payloads(event)) if isinstance(event, dict) else []
            inputs, outputs = read_side_by_side(payloads, EVERYTHING)
        except Unreadable as error:
            self._malformed = f" A batch could not be read: {error}."
            return True
        self._names.update(dict.fromkeys(inputs))
        if not inputs:
            self._in_responses.update(outputs)
        return bool(payloads)

    def finish(self) -> None:
        """Raise if no event has had one of the fields."""
        if self._unseen and any(self._names):
            source = min(self._sources) if len(self._sources) == 1 else "The data"
            raise self._lacks(self._unseen[0], self._names, source)

    def _lacks(self, path: str, names: Iterable[str], source: str) -> InputError:
        if path not in self._input.features and path.partition("[")[0] in self._in_responses:
            return InputError(
                f"{source} has {quote(path)} only in responses that are records of their own, "
                "which are not joined to their requests. Log each request with its response, or "
                "leave the field out and watch the responses with a second monitor."
            )
        message = no_column(path, names, self._input.paths, source) + self._malformed
        # The fit saw every feature. One that later data lacks is most often the model's target.
        features = self._input.features  # The only feature cannot be left out.
        if path in features and len(features) > 1 and not self._labelled:
            message += (
                " If it is the target that the model predicts, it is no feature: name it under "
                "input.label or leave it out, and fit again."
            )
        return InputError(message)


def _documents(values: list[bytes]) -> Iterator[Any]:
    refused = json_text.past_limits(values)
    for at, value in enumerate(values):
        with suppress(Unreadable):
            if at not in refused:
                yield json_text.parse(value)
