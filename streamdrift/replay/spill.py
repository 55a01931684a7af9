"""A backtest's accumulators, in a temporary file until every row has been read."""

import io
from collections.abc import Iterator
from typing import IO

from sortedcontainers import SortedDict

from streamdrift.engine import WindowAccumulator
from streamdrift.reference import Reference


class SpillFile:
    def __init__(self, file: IO[bytes], reference: Reference) -> None:
        self._file, self._reference = file, reference
        self._extents: SortedDict[int, list[tuple[int, int]]] = SortedDict()
        """The offset and size of each of a window's entries in the file."""

    @property
    def windows(self) -> list[int]:
        return list(self._extents)

    def put(self, window: int, accumulator: WindowAccumulator) -> None:
        start = self._file.seek(0, io.SEEK_END)
        size = self._file.write(accumulator.to_bytes())
        self._extents.setdefault(window, []).append((start, size))

    def before(self, window: int) -> Iterator[int]:
        return self._extents.irange(None, window - 1, reverse=True)

    def total(self, window: int) -> WindowAccumulator:
        return WindowAccumulator.total_in_chunks(self._read(window), self._reference)

    def _read(self, window: int) -> Iterator[WindowAccumulator]:
        for start, size in self._extents[window]:
            self._file.seek(start)
            yield WindowAccumulator.from_bytes(self._file.read(size))
