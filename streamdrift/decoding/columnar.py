"""Reads a monitor's fields from an event that holds a batch, column by column.

Python runs once for each column of a message, and never for each of its rows.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import repeat
from operator import iadd
from typing import Any, NamedTuple

from streamdrift.config.input import Input
from streamdrift.decoding.errors import Unreadable, quote
from streamdrift.decoding.paths import ABSENT, look_up, top_keys
from streamdrift.decoding.payloads import (
    EVERYTHING,
    REQUEST_KEYS,
    RESPONSE_KEYS,
    RESPONSE_PREFIX,
    Columns,
    Payload,
    common_length,
    find_payloads,
    read_side_by_side,
)
from streamdrift.decoding.tensor_paths import TensorPaths
from streamdrift.decoding.tensors import items_of, unboxed

_ITEM = re.compile(r"([^\[]*)\[(\d{1,9})\]")
_SINGLE_VALUES = frozenset((float, int, str, bool))
_SHOWN_NAMES = 5


class ColumnBatch(NamedTuple):
    """The rows of one message. Each column is named by the first step of a path, or by all."""

    size: int
    columns: Columns

    def first_row(self) -> dict[str, Any]:
        return {name: column[0] for name, column in self.columns.items()}


def join_batches(batches: Sequence[ColumnBatch], keys: Iterable[str]) -> dict[str, list[Any]]:
    """Put batches end to end, with None where one lacks a key."""
    tables = [batch.columns for batch in batches]
    blanks = [[None] * batch.size for batch in batches]
    present, absent = set().union(*tables), [None] * sum(map(len, blanks))
    return {
        key: reduce(iadd, map(dict.get, tables, repeat(key), blanks), [])
        if key in present
        else absent
        for key in keys
    }


class BatchReader:
    """Finds the batch in an event: a model server's payload, or an object of arrays."""

    def __init__(self, input: Input) -> None:
        self._rows = input.rows
        self._features, self._embeddings = input.features, frozenset(input.embeddings)
        self._keys = top_keys(input.paths)
        self._whole_vectors = frozenset(filter(None, [input.score_array, *input.embeddings]))
        # For each column that is read as a vector, the paths of its items with their positions.
        self._items: dict[str, dict[str, int]] = defaultdict(dict)
        for path in input.paths:
            if item := _ITEM.fullmatch(path):
                self._items[item[1]][path] = int(item[2])
        self._bare_items = self._items.pop("", {})
        self._vectors = self._whole_vectors | self._items.keys()
        self._long_vectors = self._whole_vectors | {
            name for name, items in self._items.items() if max(items.values())
        }
        names = self._keys | self._vectors | set(REQUEST_KEYS if self._bare_items else ())
        self._wanted = names | {name.removeprefix(RESPONSE_PREFIX) for name in names}
        self._feature_keys = top_keys(input.features)
        self._numeric_keys = top_keys(input.numeric)
        # A field that a path such as `applicant.income` steps into is an object, and no column.
        objects = top_keys(path for path in input.paths if "." in path) - set(input.paths)
        self._column_keys = self._keys - objects
        self._tensor_paths = TensorPaths(input)
        self._watches_responses = (input.rows or "").rpartition(".")[2] in RESPONSE_KEYS

    def is_one_row(self, node: Any) -> bool:
        """Tell whether a node is a plain row, by the first feature that it has.

        A category alone does not tell, since it may describe a whole batch of numbers.
        """
        if not isinstance(node, dict):
            return False
        if type(node.get(self._features[0])) in _SINGLE_VALUES:
            return True
        if self._tensor_paths:
            return False
        if (self._numeric_keys or self._feature_keys).isdisjoint(node):
            return False
        has_null = False
        for path in self._features:
            if (value := look_up(node, path)) is None:
                has_null = True
            elif value is not ABSENT:
                return not self._is_column(path, value)
        return has_null

    def payloads(self, event: dict[str, Any]) -> list[Payload]:
        """Return an event's responses, and those of its requests that `input.rows` allows."""
        return [payload for payload in find_payloads(event) if payload.is_under(self._rows)]

    def read_payloads(self, payloads: list[Payload], around: dict[str, Any]) -> Columns | None:
        """Return the monitor's columns, or None if they include no feature. Raises Unreadable."""
        inputs, outputs = read_side_by_side(payloads, self._wanted)
        columns = inputs | outputs if outputs else inputs
        if self._tensor_paths:
            columns |= self._tensor_paths.read(payloads)
        if self._bare_items and (name := next(filter(inputs.__contains__, REQUEST_KEYS), None)):
            columns |= items_of(columns[name], self._bare_items)
        for name in self._vectors.intersection(columns) if self._vectors else ():
            columns[name] = self._as_vectors(name, columns[name])
            if "." in name:  # A path would take the dot for a step, unless a key spells all of it.
                columns |= items_of(columns[name], self._items.get(name, {}))
        if not self._keys.issuperset(columns):
            columns = {name: column for name, column in columns.items() if name in self._keys}
        if self._feature_keys.isdisjoint(columns):
            return None
        for name, column in columns.items():
            if column and type(column[0]) is list and name not in self._vectors:
                columns[name] = unboxed(column)
        size = common_length(columns)
        # An array beside the payload, such as one of labels, may have a value for each row.
        for name in self._column_keys.intersection(around).difference(columns):
            if self._is_column(name, around[name]) and len(around[name]) == size:
                columns[name] = around[name]
        return columns

    def read_arrays(self, node: dict[str, Any]) -> Columns | None:
        """Return the columns of a batch by column, or None if a node is no such batch.

        One array among a row's fields is only an invalid value. So two features must be arrays, or
        an embedding an array of vectors. Every numeric feature that the node has must be an array.
        """
        keys = filter(self._column_keys.__contains__, node)
        columns: Columns = {key: node[key] for key in keys if self._is_column(key, node[key])}
        if len(self._feature_keys.intersection(columns)) < 2 and self._embeddings.isdisjoint(
            columns
        ):
            return None
        return columns if self._numeric_keys.isdisjoint(node.keys() - columns.keys()) else None

    def has_no_rows(self, event: dict[str, Any], payloads: list[Payload]) -> bool:
        """Tell whether an event rightly lacks the features: it is a response, or an empty batch.

        For a monitor whose `input.rows` names the responses, it is the requests that lack them.
        """
        found = list(find_payloads(event)) if self._rows else payloads
        return bool(found) and all(
            each.is_response != self._watches_responses or each.content == [] for each in found
        )

    def refuse_other_columns(self, payloads: list[Payload]) -> None:
        """Raise if a request has columns that are not the monitor's, and say which it has."""
        if not any(payload.is_certain for payload in payloads):
            return
        inputs, outputs = read_side_by_side(payloads, EVERYTHING)
        found = ", ".join(map(quote, [*inputs, *outputs][:_SHOWN_NAMES])) or "no columns"
        raise Unreadable(
            f"the batch has none of the monitor's features, such as {quote(self._features[0])}. "
            f"It has {found}"
        )

    def _is_column(self, name: str, value: Any) -> bool:
        """Tell whether a field holds a value for each of several rows, and not one row's value."""
        if type(value) is not list:
            return False
        return name not in self._vectors or (bool(value) and type(value[0]) is list)

    def _as_vectors(self, name: str, column: Sequence[Any]) -> Sequence[Any]:
        """Give a flat tensor its second dimension, for a monitor that reads items of it."""
        if not column or type(column[0]) not in _SINGLE_VALUES:
            return column
        return [list(column)] if name in self._long_vectors else list(map(list, zip(column)))
