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


def documents(values: Sequence[bytes]) -> Iterator[Any]:
    for value in values:
        with suppress(Unreadable):
            yield json_text.parse(value)


def named_in(messages: Messages, picked: Picked, path: str, input: Input) -> bool:
    """Tell whether any row has the field, even if only as null."""
    if any(value is not None for value in picked.columns[path]):
        return True
    unwrapper = Unwrapper(input)
    rows = (row for each in documents(messages.values[:_SAMPLE]) for row in unwrapper.rows(each))
    return any(look_up(row, path) is not ABSENT for row in rows)


def check_fields(messages: Messages, unseen: Sequence[str], input: Input) -> None:
    """Raise for the first of the fields that a whole file lacks."""
    names: dict[str, Any] = {}
    for document in documents(messages.values[:_SAMPLE]) if unseen else ():
        content = open_envelopes(document)[0]
        for row in content[:1] if isinstance(content, list) else [content]:
            names.update(flatten(row))
    if any(names):
        raise no_column(unseen[0], names, input.paths, messages.source)
