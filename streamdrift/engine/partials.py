"""Finding a window's partials again, and adding them so that no row counts twice."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from sortedcontainers import SortedDict

from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.engine.messages import Partial
from streamdrift.records.packing import Arrays
from streamdrift.records.stored import reading
from streamdrift.reference import Reference

_NO_OFFSET = -1


class PartialStore(Protocol):
    """Where the caller keeps the partials that it passed to `StreamEvaluator.receive`."""

    def get(self, address: int) -> Partial | None:
        """Return the partial, or None if it is gone for good."""


class PartialIndex:
    """Where each window's partials are stored, and where its rows begin in each partition.

    Three days of one-minute windows on 64 partitions have 276,000 partials, hence the arrays.
    """

    def __init__(self) -> None:
        self._addresses: SortedDict[int, array[int]] = SortedDict()
        self._starts: SortedDict[int, array[int]] = SortedDict()

    def add(self, window: int, partition: int, first_offset: int, address: int) -> None:
        if window not in self._addresses:
            self._addresses[window], self._starts[window] = array("q"), array("q")
        self._addresses[window].append(address)
        starts = self._starts[window]
        starts.extend([_NO_OFFSET] * (partition + 1 - len(starts)))
        if not 0 <= starts[partition] <= first_offset:
            starts[partition] = first_offset

    def remove(self, window: int) -> None:
        del self._addresses[window], self._starts[window]

    def trim(self, window: int, keep: int) -> None:
        """Remove the windows before this one, but for the latest `keep`."""
        for old in self._addresses.keys()[: max(self._addresses.bisect_left(window) - keep, 0)]:
            self.remove(old)

    def before(self, window: int) -> Iterator[int]:
        return self._addresses.irange(None, window - 1, reverse=True)

    def addresses(self, window: int) -> Sequence[int]:
        return self._addresses[window]

    def starts(self, window: int) -> dict[int, int]:
        return {at: start for at, start in enumerate(self._starts[window]) if start != _NO_OFFSET}

    def to_arrays(self) -> Arrays:
        arrays = {"windows": np.array(list(self._addresses), np.int64)}
        for name, table in (("addresses", self._addresses), ("starts", self._starts)):
            arrays[name] = np.frombuffer(b"".join(table.values()), np.int64)
            arrays[f"{name}.ends"] = np.cumsum([len(each) for each in table.values()], dtype=int)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        index = cls()
        for name, table in (("addresses", index._addresses), ("starts", index._starts)):
            runs = np.split(arrays[name].astype(np.int64), arrays[f"{name}.ends"])[:-1]
            for window, run in zip(arrays["windows"].tolist(), runs, strict=True):
                table[window] = array("q", run.tobytes())
        return index


@dataclass(frozen=True)
class IndexedWindows:
    """A live monitor's `WindowStore`."""

    index: PartialIndex
    partials: PartialStore
    reference: Reference

    def before(self, window: int) -> Iterator[int]:
        return self.index.before(window)

    def total(self, window: int) -> WindowAccumulator:
        return add_partials(self.partials, self.index.addresses(window), self.reference)


class Extent(NamedTuple):
    """Sorts by partition, then by where it ends."""

    partition: int
    offset: int
    first_offset: int
    rows: int
    address: int

    @classmethod
    def of(cls, part: Partial, address: int) -> "Extent":
        return cls(part.partition, part.offset, part.first_offset, part.rows, address)


def add_partials(
    partials: PartialStore, addresses: Iterable[int], reference: Reference
) -> WindowAccumulator:
    """Return the total of as many rows as the partials hold without overlapping."""
    extents: list[Extent] = []

    def read(wanted: Iterable[int]) -> Iterator[WindowAccumulator]:
        for address in wanted:
            if (part := partials.get(address)) is not None:
                extents.append(Extent.of(part, address))
                with reading("A partial"):
                    accumulator = WindowAccumulator.from_bytes(part.content)
                yield accumulator

    total = WindowAccumulator.total_in_chunks(read(addresses), reference)
    chosen = [each.address for each in without_overlaps(extents)]
    if len(chosen) == len(extents):
        return total
    return WindowAccumulator.total_in_chunks(read(sorted(chosen)), reference)


def without_overlaps(extents: list[Extent]) -> list[Extent]:
    """Return the disjoint extents that hold the most rows.

    This is weighted interval scheduling. The partition's current owner has sent disjoint partials
    of all its rows, so the best choice misses none, whatever crashed or frozen workers have sent.
    """
    extents = sorted(extents)
    ends = [extent[:2] for extent in extents]
    before = [bisect_right(ends, (each.partition, each.first_offset)) for each in extents]
    most = [0]
    for extent, earlier in zip(extents, before, strict=True):
        most.append(max(most[-1], most[earlier] + extent.rows))
    chosen, at = [], len(extents)
    while at:
        if most[at] == most[at - 1]:
            at -= 1
        else:
            chosen.append(extents[at - 1])
            at = before[at - 1]
    return chosen
