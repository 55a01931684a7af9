"""A backtest's partials: the newest in memory, the rest in a temporary file."""

import io
from itertools import count
from typing import IO

from streamdrift.engine import Partial, read_message


class FileShelf:
    def __init__(self, file: IO[bytes], in_memory: int = 32) -> None:
        self._file = file
        self._in_memory = in_memory
        self._addresses = count()
        self._held: dict[int, Partial] = {}
        self._spilled: dict[int, tuple[int, int]] = {}

    def put(self, partial: Partial) -> int:
        """Keep a partial, and return its address."""
        address = next(self._addresses)
        self._held[address] = partial
        if len(self._held) > self._in_memory:
            oldest = next(iter(self._held))
            start = self._file.seek(0, io.SEEK_END)
            self._spilled[oldest] = start, self._file.write(self._held.pop(oldest).to_bytes())
        return address

    def get(self, address: int) -> Partial:
        if address in self._held:
            return self._held[address]
        start, size = self._spilled[address]
        self._file.seek(start)
        partial = read_message(self._file.read(size))
        assert isinstance(partial, Partial)
        return partial

    def release(self, address: int) -> None:
        self._held.pop(address, None)
        self._spilled.pop(address, None)
