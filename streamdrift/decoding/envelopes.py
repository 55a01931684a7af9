"""Finds the rows inside a parsed message: in an envelope, in an array, or under a key."""

from itertools import islice, repeat
from typing import Any

from streamdrift.config.input import Input
from streamdrift.decoding.columnar import BatchReader, ColumnBatch
from streamdrift.decoding.errors import Unreadable, quote
from streamdrift.decoding.limits import check_rows, max_rows
from streamdrift.decoding.paths import ABSENT, look_up, top_keys
from streamdrift.decoding.payloads import common_length
from streamdrift.decoding.tensor_paths import TensorPaths
from streamdrift.decoding.where import RowFilter

Row = dict[str, Any]
Found = list[Row | ColumnBatch | Unreadable]

# Each row gets its own copy of the text that it inherits, so a message could grow many times over.
# This allows twice the largest message.
_MAX_INHERITED_CHARACTERS = 32 << 20
# Each rejection republishes the whole record. So a message gives no more rejections than good rows,
# or this many if it has fewer.
_MIN_REJECTIONS = 10

# Envelopes have these keys too, so a feature of such a name does not show that a row is bare.
_ENVELOPE_KEYS = frozenset(("schema", "payload", "op", "source", "transaction", "ts_ms"))

# Debezium's operations that carry no new row: delete, truncate and logical message.
_WITHOUT_ROW = ("d", "t", "m")

# Debezium marks a delete with this field when it flattens a row itself. `open_envelopes` adds the
# field to a change event that has no schema, so that debezium.py can recognise both kinds of row.
DELETED = "__deleted"
IS_DELETED = ("true", True).__contains__

# The attribute by which a structured CloudEvent is known.
CLOUD_EVENT = "specversion"
_MARKERS = frozenset(("schema", "op", DELETED, CLOUD_EVENT))


def bare_row_features(input: Input) -> list[str]:
    """Return the features whose presence tells that a message is a bare row."""
    if TensorPaths(input):
        return []
    return [path for path in input.features if path not in _ENVELOPE_KEYS]


def may_be_envelope(document: Row) -> bool:
    """Tell whether a document has a key by which `open_envelopes` recognises an envelope."""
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
    if not isinstance(document, dict):
        return document, around
    if DELETED in document and IS_DELETED(document[DELETED]):
        return [], around
    if "op" in document:
        is_change = "before" in document or isinstance(document.get("source"), dict)
        if is_change and document["op"] in _WITHOUT_ROW:
            return [], around
        if isinstance(document.get("after"), dict):
            if not around.get("schema"):
                document.setdefault(DELETED, False)
            return document["after"], around | document
    return document, around


def _open_cloud_event(document: Any) -> tuple[Any, Row]:
    """Return the rows in a structured CloudEvent and its attributes, or else the document."""
    if isinstance(document, dict) and CLOUD_EVENT in document:
        data = document.get("data")
        if isinstance(data[0] if isinstance(data, list) and data else data, dict):
            return data, document
    return document, {}


def open_event(document: Any, rows: str | None) -> tuple[Any, Row]:
    """Strip all envelopes, but no CloudEvent from which the path `rows` starts."""
    if type(document) is dict and _MARKERS.isdisjoint(document):
        return document, {}
    content, around = open_envelopes(document)
    if not isinstance(content, dict) or CLOUD_EVENT not in content:
        return content, around
    if rows is not None and look_up(around | content, rows) is not ABSENT:
        return content, around
    data, attributes = _open_cloud_event(content)
    content, inner = open_envelopes(data)
    return content, around | attributes | inner


class Unwrapper:
    """Finds a monitor's rows. A row inherits the fields around it, such as a batch's timestamp."""

    def __init__(self, input: Input) -> None:
        self._path = input.rows
        self._example = input.features[0]
        self._feature_keys = top_keys(input.features)
        self._keys = top_keys(input.paths)
        self._paths = input.paths
        self._max_rows = max_rows(len(self._paths))
        self._reads_vectors = any(path.startswith("[") for path in input.features)
        self._batches = BatchReader(input)
        self._filter = RowFilter(input.where)

    def rows(self, document: Any) -> Found:
        """Return a message's rows or its one batch, and the reasons for what is unusable."""
        content, around = open_event(document, self._path)
        is_object = isinstance(content, dict)
        row = (around | content if around else content) if is_object else around
        if self._path is None and self._batches.is_one_row(content):
            return [row]
        try:
            return (
                self._rows_inside(content, row, around) if is_object else self._each(content, row)
            )
        except Unreadable as error:
            # Return a copy, since the error's traceback would keep the batch in a reference cycle.
            return [] if self._filter.excludes(row) else [Unreadable(str(error))]

    def _rows_inside(self, content: Row, row: Row, around: Row) -> Found:
        if self._path is not None:
            found = look_up(row, self._path)
            holders = {} if found is ABSENT else {self._path: found}
        elif self._feature_keys.isdisjoint(content):
            holders = {key: value for key, value in content.items() if self._holds_rows(value)}
        else:
            holders = {"": content}
        nodes = [*holders.values()]
        if len(nodes) == 1 and nodes[0] is not content and self._is_plain(nodes[0], content):
            return self._each(nodes[0], row)
        has_row = len(nodes) > 1 and any(map(self._batches.is_one_row, nodes))
        if not has_row and (batch := self._batch(content, row, nodes)) is not None:
            return batch
        if len(nodes) > 1 and not self._has_features(around):
            candidates = " and ".join(map(quote, islice(holders, 2)))
            raise Unreadable(f"both {candidates} hold features. Set input.rows to one of them")
        if len(nodes) == 1 and nodes[0] is not content:
            return [] if nodes[0] is None else self._each(nodes[0], row)
        if not nodes and not self._filter.admits(row):
            return []
        if not nodes and self._path is not None:
            raise Unreadable(f"the event has no {quote(self._path)}, named by input.rows")
        if self._keys.isdisjoint(row):
            raise Unreadable(self._why_no_row(content))
        return [row]

    def _is_plain(self, holder: Any, content: Row) -> bool:
        """Tell whether a holder is a row, or an array of rows with no response beside it."""
        if type(holder) is not list:
            return self._batches.is_one_row(holder)
        for value in content.values():
            if value is not holder and type(value) in (list, dict):
                return False
        return bool(holder) and self._batches.is_one_row(holder[0])

    def _batch(self, content: Row, row: Row, holders: list[Any]) -> Found | None:
        """Return an event's batch, or nothing if it rightly has no rows. None if it is no batch."""
        batches, columns = self._batches, None
        payloads = batches.payloads(content)
        has_list = bool(payloads) and list in map(type, holders)
        if has_list and all(payload.lists_rows for payload in payloads):
            return None
        if payloads:
            columns = batches.read_payloads(payloads, row)
        if columns is None and len(holders) == 1 and isinstance(holders[0], dict):
            columns = batches.read_arrays(holders[0])
        if columns is None:
            if any(map(self._holds_rows, holders)):
                return None
            if not has_list and batches.has_no_rows(content, payloads):
                return []
            if self._filter.admits(row):
                batches.refuse_other_columns(payloads)
            return None
        size = common_length(columns)
        inherited = {key: row[key] for key in row if key in self._keys and key not in columns}
        self._check_limits(size, inherited)
        for key, value in inherited.items():
            columns[key] = [value] * size
        return [ColumnBatch(size, columns)] if size else []

    def _each(self, content: Any, around: Row) -> Found:
        inherited = {key: value for key, value in around.items() if key in self._keys}
        items = content if isinstance(content, list) and not self._is_vector(content) else [content]
        if len(items) == 1 and (row := self._row(items[0], inherited)) is not None:
            return [row]
        if len(items) > 1:
            self._check_limits(len(items), inherited)
            if self._are_rows(items):
                return list(map(inherited.__or__, items)) if inherited else items
        found = [self._row(item, inherited) for item in items]
        rows: Found = [row for row in found if row is not None]
        if len(rows) == len(items):
            return rows
        # Rejections are capped at the number of good rows. That still makes half of the records
        # rejected, which is enough to raise a data-quality alert.
        unusable = [item for item, row in zip(items, found, strict=True) if row is None]
        reasons = list(map(self._why_no_row, unusable[: max(len(rows), _MIN_REJECTIONS)]))
        if more := len(unusable) - len(reasons):
            reasons[-1] += f". {more:,} more rows of the message are unusable"
        return rows + list(map(Unreadable, reasons))

    def _are_rows(self, items: list[Any]) -> bool:
        """Tell, without Python for each item, whether all are objects that need no unwrapping."""
        return (
            set(map(type, items)) == {dict}
            and not any(map(self._keys.isdisjoint, items))
            and not any(map(dict.__contains__, items, repeat(CLOUD_EVENT)))
        )

    def _check_limits(self, rows: int, inherited: Row) -> None:
        if rows <= 1:
            return
        check_rows(rows, self._max_rows)
        values = (look_up(inherited, path) for path in self._paths) if inherited else ()
        size = rows * sum(len(value) for value in values if isinstance(value, str | bytes))
        if size > _MAX_INHERITED_CHARACTERS:
            limit = _MAX_INHERITED_CHARACTERS >> 20
            raise Unreadable(
                f"the message's {rows:,} rows inherit over {limit} MiB of text in all, the limit"
            )

    def _row(self, item: Any, inherited: Row) -> Row | None:
        if not isinstance(item, dict):
            if not self._is_vector(item):
                return None
            item = {str(at): value for at, value in enumerate(item) if str(at) in self._keys}
        elif CLOUD_EVENT in item:  # The message is a batch of CloudEvents.
            data, attributes = _open_cloud_event(item)
            item = attributes | data if isinstance(data, dict) else item
        row: Row = inherited | item if inherited else item
        # Under `input.where`, a row without the monitor's fields goes on, to be skipped.
        return None if self._keys.isdisjoint(row) and not self._filter else row

    def _is_vector(self, node: Any) -> bool:
        if not (self._reads_vectors and isinstance(node, list) and node):
            return False
        return not isinstance(node[0], list | dict)

    def _has_features(self, node: Any) -> bool:
        return isinstance(node, dict) and not self._feature_keys.isdisjoint(node)

    def _holds_rows(self, node: Any) -> bool:
        if isinstance(node, dict):
            return not self._feature_keys.isdisjoint(node)
        return isinstance(node, list) and any(map(self._has_features, node))

    def _why_no_row(self, item: Any) -> str:
        if not isinstance(item, dict):
            return f"expected a JSON object, found {quote(item)}"
        found = ", ".join(map(quote, islice(item, 5))) or "no fields"
        return (
            f"the event has none of the monitor's fields, such as {quote(self._example)}. "
            f"It has {found}. Check the names, or set input.rows to the path of the rows"
        )
