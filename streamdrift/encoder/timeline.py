"""The course of each number through a window, as its sums in a few slices of time.

A sensor's readings are like those just before them. Values that were joined to the wrong rows are
not, even though their distribution is as it was.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.encoder.copula import Reals
from streamdrift.records.batch import Batch, Floats, Ints

MAX_SLICES = 32
_ROWS_PER_SLICE = 4  # In a usual window. With fewer, chance alone would make a course.
_MAX_FOLLOWED = 64
_MIN_SMOOTHNESS = 0.2  # A number with less of its variance in its course is not followed.
_FLAT = 0.5  # Of a usual window's variance.


@dataclass(frozen=True)
class Timeline:
    followed: Ints
    """The slots of the numbers that have a course."""
    slices: int
    length: int
    """Of a slice, in microseconds, or in rows under row-count windows."""
    flat: Floats
    """A flat window has no course to lose, so each number's variance counts as at least this."""

    @classmethod
    def fit(cls, windows: list[tuple[Floats, Ints]], length: int) -> Self:
        """Take some windows' scaled numbers and their rows' positions, and a window's `length`."""
        rows = np.median([len(positions) for _, positions in windows])
        slices = int(np.clip(rows // _ROWS_PER_SLICE, 2, MAX_SLICES))
        numbers = len(windows[0][0])
        every = cls(np.arange(numbers), slices, -(-length // slices), np.zeros(numbers))
        with np.errstate(divide="ignore", invalid="ignore"):
            within, overall = _variances(np.array([every.accumulate(*each) for each in windows]))
            usual = np.median(np.nan_to_num(1 - within / np.maximum(overall, 1e-9)), axis=0)
        flat = _FLAT * np.median(np.nan_to_num(overall), axis=0)
        best = np.argsort(-usual, kind="stable")[:_MAX_FOLLOWED]
        followed = np.sort(best[(usual[best] >= _MIN_SMOOTHNESS) & (flat[best] > 1e-9)])
        return cls(followed, slices, every.length, flat[followed])

    def smoothness(self, sums: Floats) -> Floats:
        """Return the share of each number's variance that lies between slices: an adjusted R²."""
        within, overall = _variances(sums)
        shares: Floats = 1 - within / np.maximum(overall, self.flat)
        return shares

    def accumulate(self, values: Reals, positions: Ints) -> Floats:
        """Return a row for each followed number: its count and its sum in each slice, and its sum
        of squares."""
        own = values[self.followed].astype(np.float64)
        present = own == own
        own[~present] = 0
        within = 1.0 * ((positions // self.length % self.slices)[:, None] == np.arange(self.slices))
        return np.hstack([present @ within, own @ within, np.vecdot(own, own)[:, None]])


def positions_of(batch: Batch) -> Ints:
    """Return each row's place in its row-count window, or else its time."""
    known = batch.time if batch.place is None else batch.place
    return np.zeros(len(batch), np.int64) if known is None else known


def _variances(sums: Floats) -> tuple[Floats, Floats]:
    """Return the variance within slices, which needs several of a few rows each, and overall."""
    counts, totals = np.split(sums[..., :-1], 2, axis=-1)
    rows, squares = counts.sum(axis=-1), sums[..., -1]
    within = squares - np.where(counts > 0, totals**2 / counts, 0).sum(axis=-1)
    overall = squares - totals.sum(axis=-1) ** 2 / rows
    freedom = rows - (counts > 0).sum(axis=-1)
    usable = (freedom > rows / 2) & (freedom < rows - 3)
    return np.where(usable, within / freedom, np.nan), overall / np.maximum(rows - 1, 1)
