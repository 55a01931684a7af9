"""Picking a monitor's fields out of rows without running Python for each value.

The paths become a tree of msgspec structs. The parser fills their slots and skips every other
field, and the slots of many rows are then turned into columns in a few passes of C.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain, compress, repeat
from operator import attrgetter, is_, or_
from typing import Any

import msgspec
from msgspec.structs import astuple

from streamdrift.decoding.paths import as_index, first_step

_SCALARS = (str, int, float, bool, type(None))


class Shape:
    """The fields wanted from one level of a document."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._steps = {path: first_step(path) for path in paths}
        rests: dict[str, list[str]] = defaultdict(list)
        for step, rest in self._steps.values():
            if rest:
                rests[step].append(rest)
        self._children = {step: Shape(paths) for step, paths in rests.items()}
        steps = [step for step, _ in self._steps.values()]
        self._indexes = {step: at for step in steps if (at := as_index(step)) is not None}
        # The parser looks for each key from where it found the last, so likely keys come first.
        keys = dict.fromkeys([*steps, *self._steps])
        self._slots = {key: f"slot{at}" for at, key in enumerate(keys) if _is_key(key)}
        self.struct = msgspec.defstruct(
            "Row",
            [(slot, self._type_of(key), None) for key, slot in self._slots.items()],
            rename={slot: key for key, slot in self._slots.items()},
            gc=False,
        )
        self.empty = self.struct()

    def _type_of(self, key: str) -> Any:
        """Return a type that takes any JSON value, so that one odd field never fails a row."""
        if key not in self._children:
            return Any
        return reduce(or_, (self._children[key].struct, list, *_SCALARS))

    def convert(self, row: Any) -> Any:
        """Return the struct for a row that is already parsed."""
        return msgspec.convert(row, self.struct)

    def without(self, paths: Sequence[str], rows: list[Any]) -> list[int]:
        """Return the places of the rows that have no value under any of these paths."""
        places: Sequence[int] = range(len(rows))
        for key in chain((self._steps[path][0] for path in paths), paths):
            if rows and key in self._slots:
                lacking = list(map(is_, map(attrgetter(self._slots[key]), rows), repeat(None)))
                places, rows = list(compress(places, lacking)), list(compress(rows, lacking))
        return list(places)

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
        kinds = set(map(type, nodes))
        by_key: dict[str, list[Any]] = defaultdict(lambda: [None] * len(nodes))
        if kinds & {self.struct, dict}:
            structs = nodes if kinds == {self.struct} else list(map(self._as_struct, nodes))
            values = list(chain.from_iterable(map(astuple, structs)))
            for at, key in enumerate(self._slots):
                by_key[key] = values[at :: len(self._slots)]
        if list in kinds and self._indexes:
            lists = nodes if kinds == {list} else [n if type(n) is list else [] for n in nodes]
            for step, items in _items(lists, self._indexes).items():
                by_key[step] = _coalesce(by_key[step], items)
        return by_key

    def _as_struct(self, node: Any) -> Any:
        if type(node) is dict:  # An item of an array, which the parser leaves untyped.
            return self.convert(node)
        return node if type(node) is self.struct else self.empty


def _is_key(key: str) -> bool:
    return True


def _items(lists: list[list[Any]], indexes: dict[str, int]) -> dict[str, list[Any]]:
    lengths = set(map(len, lists))
    if len(lengths) == 1 and (length := lengths.pop()) > max(indexes.values()):
        values = list(chain.from_iterable(lists))
        return {step: values[at::length] for step, at in indexes.items()}
    return {
        step: [items[at] if at < len(items) else None for items in lists]
        for step, at in indexes.items()
    }


def _coalesce(first: list[Any], second: list[Any]) -> list[Any]:
    if first.count(None) == len(first):
        return second
    if second.count(None) == len(second):
        return first
    return [other if one is None else one for one, other in zip(first, second, strict=True)]
