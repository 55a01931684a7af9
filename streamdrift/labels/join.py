"""The join: which label each prediction has.

A prediction's label is the last one of its id that came no more than `within` after it. That rule
is a function of the two sets of rows, so the join only collects both, and looks up the labels of a
window's rows whenever the window or one of its ids has changed. Nothing is ever undone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamdrift.config import LateLabels, Windowing
from streamdrift.config.base import MILLISECOND
from streamdrift.labels.keys import are_among, in_sample
from streamdrift.labels.rows import PredictionRows
from streamdrift.labels.store import GENERATIONS, LabelRows, LabelStore
from streamdrift.records.batch import Ints
from streamdrift.sketches.sample import Keys
from streamdrift.windows.cutting import group
from streamdrift.windows.watermark import BEFORE_ALL

SLAB = 1 << 16
"""Rows are looked up and counted so many at a time, which bounds the memory that it takes."""

# The Python objects of a window, with its verdict, as measured by tracemalloc.
_WINDOW_BYTES = 600
# With more new labels than this, every window is looked up: most have changed anyway.
_MAX_FRESH = 1 << 17
# A table of flags by the keys' leading bits rules out most rows without a search.
_FILTER_BITS = 22
_MAX_HALVINGS = 63
# Milliseconds that are longer than the calendar, and that a label's rank still holds.
_FOREVER = 1 << 49
_LOOKED_UP = ("key", "time")


@dataclass(slots=True)
class _Window:
    began: int
    grew: int
    """When its first and its latest row were read."""
    rows: int = 0
    records: bytearray = field(default_factory=bytearray)
    """Of the rows that have an id, and are in the sample."""
    halvings: int = 0
    inherited: bool = False


class JoinedWindow(NamedTuple):
    number: int
    rows: int
    records: NDArray[Any]
    labels: NDArray[Any]
    """Each record's label, or NaN."""
    matches: int
    """The labels that were found for the records, with those that were repeated or corrected."""
    halvings: int
    """The window's rows are a sample of one in 2^halvings."""
    inherited: bool
    """Some of its rows were read under another reference."""


def look_up(
    labels: LabelStore, keys: Keys, times: Ints, starts: Ints, within: int | None
) -> tuple[NDArray[Any], Ints]:
    """Return each prediction's label or NaN, and how many labels it has had.

    A label may also come first, by up to `within` before the prediction or its window's start.
    `times` and `starts` are in milliseconds. Without `within`, times do not matter.
    """
    reach = _FOREVER if within is None else within // MILLISECOND
    return labels.look_up(keys, np.minimum(times, starts) - reach, times + reach)


class LabelJoin:
    """Times named `now` are the wall clock, in microseconds. Only expiry depends on them."""

    def __init__(
        self, settings: LateLabels, window: Windowing, label: DTypeLike, *, timed: bool = True
    ) -> None:
        """`timed` says that predictions and labels both have times, to measure `within` by."""
        self.halvings = 0
        """New rows and labels are sampled at one id in 2^halvings."""
        self.cutoff = BEFORE_ALL
        """The windows below this one are closed."""
        self.waiting = 0
        """The predictions that are held."""
        self.labels = LabelStore(label)
        self._hold = settings.hold
        self._within = settings.within if timed else None
        self._budget = settings.memory_mb * 10**6
        self._every, self._size = window.every, window.every or window.rows or 1
        self._windows: dict[int, _Window] = {}
        self._record: np.dtype[Any] = np.dtype([("key", np.uint64), ("time", np.int64)])
        self._grown: set[int] = set()
        self._fresh: list[Keys] = []
        self._fresh_labels = 0
        self._generation: int | None = None

    @property
    def nbytes(self) -> int:
        predictions = self.waiting * self._record.itemsize + len(self._windows) * _WINDOW_BYTES
        return predictions + self.labels.nbytes

    def __contains__(self, window: int) -> bool:
        return window in self._windows

    def add_predictions(self, rows: PredictionRows, now: int, *, inherited: bool = False) -> None:
        """Add rows that have an id. `count_rows` must hear of them too."""
        rows = rows.pick(in_sample(rows.key, self.halvings))
        records = rows.to_records()
        self._record = records.dtype
        for number, among in group(rows.place // self._size):
            if (window := self._open(number, now)) is not None:
                window.records += records[among].tobytes()
                window.inherited |= inherited
                self.waiting += len(records[among])
        self._fit_budget()

    def count_rows(self, places: Ints, counts: Ints, now: int) -> None:
        """Count the rows at some places towards their windows, whether they are held or not."""
        for number, count in zip((places // self._size).tolist(), counts.tolist(), strict=True):
            if (window := self._open(number, now)) is not None:
                window.rows += count

    def tally(self, places: Ints) -> tuple[Ints, Ints]:
        """Return a place in each window that the rows fall in, and how many do."""
        _, first, counts = np.unique(places // self._size, return_index=True, return_counts=True)
        return places[first], counts

    def add_labels(self, labels: LabelRows) -> None:
        labels = labels.pick(in_sample(labels.key, self.halvings))
        self.labels.add(labels)
        self._fresh_labels += len(labels.key)
        self._fresh = [*self._fresh, labels.key] if self._fresh_labels <= _MAX_FRESH else []
        self._fit_budget()

    def sorted_keys(self) -> Keys:
        held = (self._records(window)["key"] for window in self._windows.values())
        keys: Keys = np.concatenate([np.empty(0, np.uint64), *held])
        keys.sort()
        return keys

    def changes(self) -> Iterator[JoinedWindow]:
        """Yield, in order, each window that may have changed since the last call."""
        numbers = sorted(self._grown | self._with_fresh_labels())
        self._grown, self._fresh, self._fresh_labels = set(), [], 0
        return self.windows(numbers)

    def windows(self, numbers: list[int]) -> Iterator[JoinedWindow]:
        """Yield open windows with their labels. Let go of each before adding rows."""
        found: list[NDArray[Any]] = []
        matches = 0
        for pieces in self._slabs(numbers):
            sizes = [len(records) for _, records, _ in pieces]
            starts = np.repeat([self._start(number) for number, _, _ in pieces], sizes)
            keys, times = (np.concatenate([it[name] for _, it, _ in pieces]) for name in _LOOKED_UP)
            labels, counts = look_up(self.labels, keys, times, starts, self._within)
            for (number, records, is_last), stop in zip(pieces, np.cumsum(sizes), strict=True):
                found.append(labels[stop - len(records) : stop])
                matches += int(counts[stop - len(records) : stop].sum())
                if is_last:
                    window = self._windows[number]
                    joined = self._records(window), np.concatenate(found), matches
                    yield JoinedWindow(
                        number, window.rows, *joined, window.halvings, window.inherited
                    )
                    found, matches = [], 0

    def expire(self, now: int) -> None:
        """Close the windows that no label can reach any more, and drop the labels left over.

        Call this only when all labels up to `now` have been read.
        """
        over = [
            number
            for number, window in self._windows.items()
            if max(window.grew, (number + 1) * (self._every or 0)) + self._hold <= now
        ]
        self.close(max(over, default=BEFORE_ALL - 1) + 1)
        generation = now // (self._hold // GENERATIONS)
        if self._generation is not None and generation > self._generation:
            slabs = self._slabs(list(self._windows))
            self.labels.sweep(np.concatenate([it["key"] for _, it, _ in each]) for each in slabs)
        self._generation = generation
        if self.nbytes < self._budget / 4:  # The load that called for a sample has passed.
            self.halvings = 0

    def close(self, cutoff: int) -> None:
        if cutoff > self.cutoff:
            self.cutoff = cutoff
            for number in [each for each in self._windows if each < cutoff]:
                self.waiting -= len(self._records(self._windows.pop(number)))
                self._grown.discard(number)

    def needed_since(self, now: int) -> int:
        """Return the time before which nothing that was read matters any more."""
        began = (it.began for at, it in self._windows.items() if at * (self._every or 0) <= now)
        return min(began, default=now) - self._hold - self._hold // GENERATIONS

    def thin(self, halvings: int) -> None:
        """Keep only one id in 2^halvings, if that is fewer than so far."""
        if halvings <= self.halvings:
            return
        self.halvings, self.waiting = halvings, 0
        self.labels.keep(partial(in_sample, halvings=halvings))
        for number, window in list(self._windows.items()):
            records = self._records(window)
            records = records[in_sample(records["key"], halvings)]
            window.records, window.halvings = bytearray(records), max(window.halvings, halvings)
            self.waiting += len(records)
            # Stray times can make any number of windows, so those that are left empty must go.
            if not len(records) and len(self._windows) * _WINDOW_BYTES > self._budget / 2:
                del self._windows[number]
        self._grown = set(self._windows)

    def _fit_budget(self) -> None:
        while self.nbytes > self._budget and self.halvings < _MAX_HALVINGS:
            self.thin(self.halvings + 1)

    def _open(self, number: int, now: int) -> _Window | None:
        if number < self.cutoff:
            return None
        if (window := self._windows.get(number)) is None:
            window = self._windows[number] = _Window(now, now)
        window.grew, window.halvings = now, max(window.halvings, self.halvings)
        self._grown.add(number)
        return window

    def _records(self, window: _Window) -> NDArray[Any]:
        """Return a view, which must be let go before the window grows."""
        return np.frombuffer(window.records, self._record)

    def _start(self, number: int) -> int:
        return _FOREVER if self._every is None else number * self._every // MILLISECOND

    def _with_fresh_labels(self) -> set[int]:
        if not self._fresh:
            return set(self._windows) if self._fresh_labels else set()
        fresh, shift = np.sort(np.concatenate(self._fresh)), np.uint64(64 - _FILTER_BITS)
        likely = np.zeros(1 << _FILTER_BITS, bool)
        likely[fresh >> shift] = True
        found: set[int] = set()
        for pieces in self._slabs(list(self._windows)):
            keys = np.concatenate([records["key"] for _, records, _ in pieces])
            rows = np.flatnonzero(likely[keys >> shift])
            rows = rows[are_among(keys[rows], fresh)]
            stops = np.cumsum([len(records) for _, records, _ in pieces])
            found.update(pieces[at][0] for at in np.unique(stops.searchsorted(rows, "right")))
        return found

    def _slabs(self, numbers: list[int]) -> Iterator[list[tuple[int, NDArray[Any], bool]]]:
        """Yield about `SLAB` records at a time: a window, a piece, and if it is the last."""
        pieces, rows = [], 0
        for number in numbers:
            records = self._records(self._windows[number])
            for start in range(0, max(len(records), 1), SLAB):
                pieces.append((number, records[start : start + SLAB], start + SLAB >= len(records)))
                if (rows := rows + len(pieces[-1][1])) >= SLAB:
                    yield pieces
                    pieces, rows = [], 0
        if pieces:
            yield pieces
