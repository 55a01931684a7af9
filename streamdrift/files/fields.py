"""The fields that JSON documents have, since unlike a table they have no header to ask."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from streamdrift.config.input import Input
from streamdrift.decoding import json_text
from streamdrift.decoding.batches import Picked
from streamdrift.decoding.envelopes import Unwrapper, open_envelopes
from streamdrift.decoding.errors import Unreadable
from streamdrift.decoding.paths import ABSENT, look_up
from streamdrift.files.documents import Messages
from streamdrift.files.names import no_column

_SAMPLE = 100
_MAX_DEPTH = 16


def flatten(node: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the path and value of each field that is not an object."""
    if not isinstance(node, dict) or depth == _MAX_DEPTH:
        yield prefix, node
        return
    for key, value in node.items():
        yield from flatten(value, f"{prefix}.{key}" if prefix else key, depth + 1)


class FieldWatch:
    """Refuses a JSON file in which no row has a required field, not even as null."""

    def __init__(self, input: Input, required: Sequence[str]) -> None:
        self._input = input
        self._unseen = list(required)
        self._names: dict[str, Any] = {}

    def see(self, messages: Messages, picked: Picked) -> None:
        columns = picked.columns
        self._unseen = [path for path in self._unseen if all(v is None for v in columns[path])]
        if not self._unseen:
            return
        unwrapper = Unwrapper(self._input)
        for document in _documents(messages.values[:_SAMPLE]):
            rows = [row for row in unwrapper.rows(document) if isinstance(row, dict)]
            for row in rows[:_SAMPLE] or [open_envelopes(document)[0]]:
                self._names.update(flatten(row))
                self._unseen = [path for path in self._unseen if look_up(row, path) is ABSENT]
        is_hopeless = messages.is_last or (picked.rejected and not len(picked.origin))
        if self._unseen and any(self._names) and is_hopeless:
            raise no_column(self._unseen[0], self._names, self._input.paths, messages.source)


def _documents(values: list[bytes]) -> Iterator[Any]:
    refused = json_text.past_limits(values)
    for at, value in enumerate(values):
        with suppress(Unreadable):
            if at not in refused:
                yield json_text.parse(value)
