"""The reference's own windows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamdrift.config import Windowing
from streamdrift.detectors.rule import FEWEST_ROWS
from streamdrift.records.batch import Floats, Ints

# To show at all how windows vary, and to show it well.
FEWEST_WINDOWS, ENOUGH_WINDOWS = 8, 30
FOLDS = 10


@dataclass(frozen=True)
class Periods:
    """Runs of the reference's rows, in order."""

    bounds: Ints
    """The first row of each, and the row after the last."""
    starts: Ints | None = None
    """The start of each, if they are time windows."""
    every: int = 0

    @classmethod
    def cut(cls, window: Windowing, rows: int, time: Ints | None) -> Self | None:
        """Cut rows as the monitor does. Time windows need ascending times, or give None."""
        if window.rows is not None:
            return cls(np.r_[0 : rows : window.rows, rows])
        if time is None or window.every is None:
            return None
        numbers = time // window.every
        firsts = np.flatnonzero(np.r_[True, numbers[1:] != numbers[:-1]])
        return cls(np.r_[firsts, rows], numbers[firsts] * window.every, window.every)

    @classmethod
    def even(cls, rows: int, runs: int = FOLDS) -> Self:
        return cls(np.arange(runs + 1) * rows // runs)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, period: int) -> slice:
        return slice(self.bounds[period], self.bounds[period + 1])

    @property
    def rows(self) -> Ints:
        return np.diff(self.bounds)

    @property
    def folds(self) -> Ints:
        """Each row's fold for cross-fitting. A period is never split."""
        return np.repeat(np.arange(len(self)) % FOLDS, self.rows)

    @property
    def suffice(self) -> bool:
        """Whether they are many and large enough to show how windows vary."""
        return int((self.rows >= FEWEST_ROWS).sum()) >= max(FEWEST_WINDOWS, len(self) // 4)

    def among(self, rows: Ints) -> Self:
        """Return the same periods over some of the rows, which ascend."""
        return replace(self, bounds=rows.searchsorted(self.bounds))

    def chosen(self, most: int) -> Ints:
        """Return at most `most` periods with rows: the latest half, and others from all along."""
        filled = np.flatnonzero(self.rows)
        if len(filled) <= most:
            return filled
        earlier = np.random.default_rng(0).choice(filled[: -(most // 2)], most // 2, replace=False)
        return np.concatenate([np.sort(earlier), filled[-(most // 2) :]])

    def spread(self, most: int) -> Ints:
        """Return at most `most` periods with rows, from all along."""
        filled = np.flatnonzero(self.rows)
        return np.random.default_rng(0).choice(filled, min(most, len(filled)), replace=False)

    def means(self, values: Floats) -> Floats:
        """Average a value per row over each period. None of them may be empty."""
        return np.add.reduceat(values, self.bounds[:-1]) / self.rows
