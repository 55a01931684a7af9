"""Picking a monitor's fields out of rows without running Python for each value.

The paths become a tree of msgspec structs. The parser fills their slots and skips every other
field, and the slots of many rows are then turned into columns in a few passes of C. Rows that
were parsed some other way are dicts, and the two kinds may be mixed.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from itertools import repeat
from operator import iadd
from typing import Any

import msgspec
from msgspec.structs import astuple

from streamdrift.decoding.json_text import PARSE_ERRORS, with_nulls
from streamdrift.decoding.paths import as_index, first_step

# A struct finds a key by scanning its slots, from where it found the last. Past this many, that
# beats a dict's hashing only if the keys come in the slots' order and few are unknown.
_FEW_KEYS = 64
_NO_SLOT_NAME = re.compile(r'["\\\x00-\x1f]')


class Shape:
    """The fields wanted from one level of a document. An example only makes parsing faster."""

    def __init__(self, paths: Iterable[str], example: Any = None) -> None:
        example = example if isinstance(example, dict) else {}
        self._steps = {path: first_step(path) for path in paths}
        rests: dict[str, list[str]] = defaultdict(list)
        for step, rest in self._steps.values():
            if rest:
                rests[step].append(rest)
        self._children = {step: Shape(paths, example.get(step)) for step, paths in rests.items()}
        steps = [step for step, _ in self._steps.values()]
        self._indexes = {step: at for step in steps if (at := as_index(step)) is not None}

        wanted = dict.fromkeys([*steps, *self._steps])
        keys = dict.fromkeys([*filter(wanted.__contains__, example), *wanted])
        self._slots = {key: f"slot{at}" for at, key in enumerate(keys)}
        is_ordered = example and len(example.keys() - keys) <= _FEW_KEYS
        self.row_type: Any = dict
        if (is_ordered or len(keys) <= _FEW_KEYS) and not any(map(_NO_SLOT_NAME.search, keys)):
            self.row_type = msgspec.defstruct(
                "Row",
                [(slot, self._type_of(key), None) for key, slot in self._slots.items()],
                rename={slot: key for key, slot in self._slots.items()},
                gc=False,
            )
        self.empty = self.row_type()
        self.keys = list(keys)
        self._parse = msgspec.json.Decoder(self.row_type).decode

    def _type_of(self, key: str) -> Any:
        """Return a type that takes any JSON value, so that one odd field never fails a row."""
        if key not in self._children:
            return Any
        return self._children[key].row_type | list | str | int | float | bool | None

    def parse(self, texts: list[bytes]) -> list[Any]:
        """Parse each text as a JSON object. Any other gives the empty row."""
        rows: list[Any] = []
        parsed = map(self._parse, texts)
        while len(rows) < len(texts):
            try:
                rows.extend(parsed)  # This keeps what came before an error, and resumes after it.
            except PARSE_ERRORS:
                rows.append(self._repaired(texts[len(rows)]))
        return rows

    def _repaired(self, text: bytes) -> Any:
        try:
            return self._parse(with_nulls(text))
        except PARSE_ERRORS:
            return self.empty

    def rows(self, columns: list[list[Any]]) -> list[Any]:
        """Make rows of a column for each of `keys`."""
        if self.row_type is dict:
            return [dict(zip(self.keys, row, strict=True)) for row in zip(*columns, strict=True)]
        return list(map(self.row_type, *columns))

    def columns(self, nodes: list[Any]) -> dict[str, list[Any]]:
        """Return each path's value in each node, with None where there is none."""
        by_key = self._by_key(nodes)
        nested = {step: child.columns(by_key[step]) for step, child in self._children.items()}
        columns = {}
        for path, (step, rest) in self._steps.items():
            column = nested[step][rest] if rest else by_key[step]
            columns[path] = column if path == step else _coalesce(by_key[path], column)
        return columns

    def _by_key(self, nodes: list[Any]) -> dict[str, list[Any]]:
        with suppress(TypeError):  # Raised unless every node is a parsed row.
            return self._transposed(map(astuple, nodes))
        kinds = set(map(type, nodes))
        if kinds == {dict}:
            return {key: list(map(dict.get, nodes, repeat(key))) for key in self._slots}
        by_key = dict.fromkeys(self._slots, [None] * len(nodes))
        if kinds & {self.row_type, dict}:
            by_key = self._transposed(map(self._values, nodes))
        if list in kinds and self._indexes:
            lists = nodes if kinds == {list} else [n if type(n) is list else [] for n in nodes]
            for step, items in _items(lists, self._indexes).items():
                by_key[step] = _coalesce(by_key[step], items)
        return by_key

    def _transposed(self, rows: Iterable[Iterable[Any]]) -> dict[str, list[Any]]:
        values = _joined(rows)
        return {key: values[at :: len(self._slots)] for at, key in enumerate(self._slots)}

    def _values(self, node: Any) -> Iterable[Any]:
        if type(node) is dict:
            return map(node.get, self._slots)
        return astuple(node) if type(node) is self.row_type else repeat(None, len(self._slots))


def _joined(rows: Iterable[Iterable[Any]]) -> list[Any]:
    return reduce(iadd, rows, [])  # Twice as fast as itertools.chain.


def _items(lists: list[list[Any]], indexes: dict[str, int]) -> dict[str, list[Any]]:
    lengths = set(map(len, lists))
    if len(lengths) == 1 and (length := lengths.pop()) > max(indexes.values()):
        values = _joined(lists)
        return {step: values[at::length] for step, at in indexes.items()}
    return {
        step: [items[at] if at < len(items) else None for items in lists]
        for step, at in indexes.items()
    }


def _coalesce(first: list[Any], second: list[Any]) -> list[Any]:
    nothing = [None] * len(first)
    if first == nothing:
        return second
    if second == nothing:
        return first
    return [other if one is None else one for one, other in zip(first, second, strict=True)]
