"""From a parsed message to the rows inside it."""

from typing import Any

from streamdrift.config.input import Input
from streamdrift.decoding.errors import Unreadable, quote
from streamdrift.decoding.paths import ABSENT, look_up, top_keys

Row = dict[str, Any]

MAX_ROWS = 250_000

# A feature with one of these names does not show that a message is a bare row.
ENVELOPE_KEYS = frozenset(("schema", "payload", "op", "source", "transaction", "ts_ms"))

# Debezium's operations that carry no new row: delete, truncate and logical message.
_WITHOUT_ROW = ("d", "t", "m")

# How Debezium marks a delete in a row that it has flattened itself.
DELETED = "__deleted"
IS_DELETED = ("true", True).__contains__


def may_be_envelope(document: Row) -> bool:
    """Has it a key by which `open_envelopes` knows one?"""
    return "op" in document or "schema" in document


def open_envelopes(document: Any) -> tuple[Any, Row]:
    """Strip Kafka Connect's and Debezium's envelopes. Return the content and the fields around it.

    The content of a delete is an empty list.
    """
    around: Row = {}
    if isinstance(document, dict) and "schema" in document:
        payload = document.get("payload", "")
        if payload is None or isinstance(payload, dict | list):
            around, document = document, [] if payload is None else payload
    if isinstance(document, dict) and IS_DELETED(document.get(DELETED)):
        return [], around
    if isinstance(document, dict) and "op" in document:
        is_change = "before" in document or isinstance(document.get("source"), dict)
        if is_change and document["op"] in _WITHOUT_ROW:
            return [], around
        if isinstance(document.get("after"), dict):
            return document["after"], around | document
    return document, around


class Unwrapper:
    """Finds a monitor's rows. A row inherits the fields around it, such as a batch's timestamp."""

    def __init__(self, input: Input) -> None:
        self._path = input.rows
        self._example = input.features[0]
        self._feature_keys = top_keys(input.features)
        self._keys = top_keys(input.paths)
        self._reads_vectors = any(path.startswith("[") for path in input.features)

    def rows(self, document: Any) -> list[Row | Unreadable]:
        """Return a message's rows, with the reason in the place of each that is unusable."""
        content, around = open_envelopes(document)
        if not isinstance(content, dict):
            return self._each(content, around)
        row = around | content if around else content
        if self._path is not None:
            found = look_up(row, self._path)
            if found is ABSENT:
                return [Unreadable(f"the event has no {quote(self._path)}, named by input.rows")]
            return [] if found is None else self._each(found, row)
        if self._has_features(row):
            return [row]
        holders = [key for key, value in content.items() if self._holds_rows(value)]
        if len(holders) > 1:
            places = " and ".join(map(quote, holders[:2]))
            return [Unreadable(f"both {places} hold features. Set input.rows to one of them")]
        return self._each(content[holders[0]], row) if holders else [self._checked(row)]

    def _each(self, content: Any, around: Row) -> list[Row | Unreadable]:
        inherited = {key: value for key, value in around.items() if key in self._keys}
        is_row = not isinstance(content, list) or self._is_vector(content)
        if not is_row and len(content) > MAX_ROWS:
            return [
                Unreadable(f"the message has {len(content):,} rows, over the limit of {MAX_ROWS:,}")
            ]
        rows: list[Row | Unreadable] = []
        for item in [content] if is_row else content:
            if self._is_vector(item):
                item = {str(at): value for at, value in enumerate(item)}
            if isinstance(item, dict):
                rows.append(self._checked(inherited | item if inherited else item))
            else:
                rows.append(Unreadable(f"expected a JSON object, found {quote(item)}"))
        return rows

    def _is_vector(self, node: Any) -> bool:
        if not (self._reads_vectors and isinstance(node, list) and node):
            return False
        return not isinstance(node[0], list | dict)

    def _has_features(self, node: Any) -> bool:
        return isinstance(node, dict) and not self._feature_keys.isdisjoint(node)

    def _holds_rows(self, node: Any) -> bool:
        return any(map(self._has_features, node if isinstance(node, list) else [node]))

    def _checked(self, row: Row) -> Row | Unreadable:
        if not self._keys.isdisjoint(row):
            return row
        found = ", ".join(map(quote, list(row)[:5])) or "no fields"
        return Unreadable(
            f"the event has none of the monitor's fields, such as {quote(self._example)}. "
            f"It has {found}. Check the names, or set input.rows to the path of the rows"
        )
