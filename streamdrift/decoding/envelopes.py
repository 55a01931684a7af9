"""From a parsed message to the rows inside it."""

from typing import Any

from streamdrift.config.input import Input
from streamdrift.decoding.errors import Unreadable, quote
from streamdrift.decoding.paths import ABSENT, first_step, look_up

Row = dict[str, Any]

# Debezium's operations that carry no new row: delete, truncate and logical message.
_WITHOUT_ROW = ("d", "t", "m")


def open_envelopes(document: Any) -> tuple[Any, Row]:
    """Strip Kafka Connect's and Debezium's envelopes. Return the content and what was around it.

    The content is None for a delete.
    """
    if isinstance(document, dict) and "payload" in document and "schema" in document:
        document = document["payload"]
    if not isinstance(document, dict):
        return document, {}
    if "op" in document and ("after" in document or "before" in document or "source" in document):
        if document["op"] in _WITHOUT_ROW:
            return None, {}
        if isinstance(document.get("after"), dict):
            return document["after"], document
    return document, {}


class Unwrapper:
    """Finds a monitor's rows. A row inherits the fields around it, such as a batch's timestamp."""

    def __init__(self, input: Input) -> None:
        self._path = input.rows
        self._features = input.features
        self._feature_keys = _top_keys(input.features)
        self._keys = _top_keys(input.paths)

    def rows(self, document: Any) -> list[Row | Unreadable]:
        """Return a message's rows, with the reason in the place of each that is unusable."""
        if isinstance(document, list) and not self._is_vector(document):
            return [row for item in document for row in self._rows_of(item)]
        return self._rows_of(document)

    def _is_vector(self, document: list[Any]) -> bool:
        return False

    def _rows_of(self, document: Any) -> list[Row | Unreadable]:
        if self._path is None and self._has_features(document):
            return [document]
        content, around = open_envelopes(document)
        if content is None:
            return []
        if not isinstance(content, dict):
            return self._each(content, around)
        row = around | content if around else content
        if self._path is None and self._has_features(row):
            return [row]
        if self._path is None:
            holders = [value for value in row.values() if self._holds_rows(value)]
            return self._each(holders[0], row) if len(holders) == 1 else [self._checked(row)]
        for holder in (row, document):
            if (found := look_up(holder, self._path)) is not ABSENT:
                return [] if found is None else self._each(found, row)
        return [Unreadable(f"the event has no {quote(self._path)}, which input.rows names")]

    def _each(self, content: Any, around: Row) -> list[Row | Unreadable]:
        inherited = {key: around[key] for key in self._keys.intersection(around)}
        return [
            self._checked(inherited | item)
            if isinstance(item, dict)
            else Unreadable(f"expected a JSON object, found {quote(item)}")
            for item in (content if isinstance(content, list) else [content])
        ]

    def _has_features(self, node: Any) -> bool:
        return isinstance(node, dict) and not self._feature_keys.isdisjoint(node)

    def _holds_rows(self, node: Any) -> bool:
        return any(map(self._has_features, node if isinstance(node, list) else [node]))

    def _checked(self, row: Row) -> Row | Unreadable:
        if not self._keys.isdisjoint(row):
            return row
        found = ", ".join(map(quote, list(row)[:5])) or "no fields"
        return Unreadable(
            f"the event has none of the monitor's fields, such as {quote(self._features[0])}. "
            f"It has {found}. Check the names, or set input.rows to the path of the rows"
        )


def _top_keys(paths: tuple[str, ...]) -> set[str]:
    return {*paths, *(first_step(path)[0] for path in paths)}
