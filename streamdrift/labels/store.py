"""Every label that a prediction may still need, sorted for looking up many ids at once.

An id may have several labels. They are ordered by *rank*: by time, then by partition, and then as
they were added, which within a partition or a file is their own order. So the order in which
partitions are read changes nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamdrift.records.batch import Flags, Ints
from streamdrift.sketches.sample import Keys

GENERATIONS = 4
"""A label that no prediction needs is dropped once `sweep` has been called more often than this."""

# A rank is a time in milliseconds, followed by so many bits of the partition's number.
_PARTITION_BITS = 12
# Adding to a sorted array copies it. In 32 shards, the copy is a small part of the whole.
_SHARD_STARTS = np.arange(32, dtype=np.uint64) << np.uint64(59)
# New labels are sorted in once they are this share of all. Sorting takes four times their memory.
_UNSORTED_SHARE, _MIN_UNSORTED = 1 / 32, 1 << 16


class LabelRows(NamedTuple):
    key: Keys
    rank: Ints
    value: NDArray[np.floating[Any]]
    age: NDArray[np.uint8]
    """How many sweeps the label has lived through."""

    @classmethod
    def of(cls, key: Keys, time: Ints, partition: int, value: NDArray[np.floating[Any]]) -> Self:
        """`time` is in milliseconds."""
        rank = (time << _PARTITION_BITS) + partition % (1 << _PARTITION_BITS)
        return cls(key, rank, value, np.zeros(len(key), np.uint8))

    @classmethod
    def none(cls, kind: DTypeLike) -> Self:
        return cls.of(np.empty(0, np.uint64), np.empty(0, np.int64), 0, np.empty(0, kind))

    @classmethod
    def concat(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def pick(self, rows: Flags | Ints | slice) -> Self:
        return type(self)(*(column[rows] for column in self))  # type: ignore[arg-type]


class LabelStore:
    def __init__(self, kind: DTypeLike) -> None:
        """`kind` is the type of a label's value."""
        self._none = LabelRows.none(kind)
        self._shards = [self._none] * len(_SHARD_STARTS)
        self._unsorted: list[LabelRows] = []
        self._unsorted_rows = 0

    def __len__(self) -> int:
        return self._unsorted_rows + sum(len(shard.key) for shard in self._shards)

    @property
    def nbytes(self) -> int:
        return len(self) * sum(column.itemsize for column in self._none)

    def add(self, labels: LabelRows) -> None:
        self._unsorted.append(labels)
        self._unsorted_rows += len(labels.key)
        if self._unsorted_rows > max(_MIN_UNSORTED, _UNSORTED_SHARE * len(self)):
            self._sort()

    def look_up(self, keys: Keys, earliest: Ints, latest: Ints) -> tuple[NDArray[Any], Ints]:
        """Return each key's last label between two times, or NaN, and how many it has there."""
        values = np.full(len(keys), np.nan, self._none.value.dtype)
        counts = np.zeros(len(keys), np.int64)
        for number, rows, start, stop in self._ranges(keys):
            shard = self._shards[number]
            start = _bisect(shard.rank, earliest[rows] << _PARTITION_BITS, start, stop)
            stop = _bisect(shard.rank, latest[rows] + 1 << _PARTITION_BITS, start, stop)
            found = stop > start
            values[rows[found]], counts[rows] = shard.value[stop[found] - 1], stop - start
        return values, counts

    def keep(self, wanted: Callable[[Keys], Flags]) -> None:
        self._sort()
        for number, shard in enumerate(self._shards):
            self._shards[number] = shard.pick(wanted(shard.key))

    def sweep(self, needed: Iterable[Keys]) -> None:
        """Age every label, and drop the old ones whose key is not among the `needed`."""
        self._sort()
        for shard in self._shards:
            np.minimum(shard.age + 1, GENERATIONS + 1, out=shard.age)
        if not any((shard.age > GENERATIONS).any() for shard in self._shards):
            return
        # A key is marked at its first label.
        marks = [np.zeros(len(shard.key), bool) for shard in self._shards]
        for keys in needed:
            for number, _, start, _ in self._ranges(keys):
                marks[number][start] = True
        for number, shard in enumerate(self._shards):
            marked = marks[number][shard.key.searchsorted(shard.key)]
            self._shards[number] = shard.pick(marked | (shard.age <= GENERATIONS))

    def _ranges(self, keys: Keys) -> Iterator[tuple[int, Ints, Ints, Ints]]:
        """Yield a shard, which of the keys have labels in it, and where those start and stop."""
        self._sort()
        order = keys.argsort()  # Sorted keys are found several times faster.
        for number, part in _by_shard(keys := keys[order]):
            held, rows = self._shards[number].key, order[part]
            start, stop = held.searchsorted(keys[part]), held.searchsorted(keys[part], "right")
            found = stop > start
            yield number, rows[found], start[found], stop[found]

    def _sort(self) -> None:
        if not self._unsorted:
            return
        labels, self._unsorted, self._unsorted_rows = LabelRows.concat(self._unsorted), [], 0
        labels = labels.pick(np.lexsort((labels.rank, labels.key)))
        for number, part in _by_shard(labels.key):
            old, new = self._shards[number], labels.pick(part)
            start, stop = old.key.searchsorted(new.key), old.key.searchsorted(new.key, "right")
            places = _bisect(old.rank, new.rank + 1, start, stop)
            self._shards[number] = LabelRows(*map(np.insert, old, [places] * len(old), new))  # type: ignore[arg-type]


def _by_shard(keys: Keys) -> Iterator[tuple[int, slice]]:
    """Yield each shard that some of the sorted keys belong to, and where those keys lie."""
    bounds = pairwise([*keys.searchsorted(_SHARD_STARTS).tolist(), len(keys)])
    return ((number, slice(*ends)) for number, ends in enumerate(bounds) if ends[0] < ends[1])


def _bisect(ranks: Ints, targets: Ints, start: Ints, stop: Ints) -> Ints:
    """Return the first place in each range of `ranks` that holds its target or more."""
    start, stop = start.copy(), stop.copy()
    rows = np.flatnonzero(start < stop)
    while len(rows):
        middle = (start[rows] + stop[rows]) // 2
        below = ranks[middle] < targets[rows]
        start[rows[below]], stop[rows[~below]] = middle[below] + 1, middle[~below]
        rows = rows[start[rows] < stop[rows]]
    return start
