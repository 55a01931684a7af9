"""The reference's own windows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Windowing
from streamdrift.records.batch import Floats, Ints

MIN_WINDOWS = 8  # With fewer, the variance between windows is not estimated from them.
ENOUGH_WINDOWS = 30  # With fewer, `fit` advises a longer reference.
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
        return int((self.rows >= MIN_ROWS).sum()) >= max(MIN_WINDOWS, len(self) // 4)

    def stretches(self) -> Self:
        """Join each run of thin windows into stretches that have enough rows for a verdict.

        A stretch takes the start of the window that holds its middle row.
        """
        firsts, gathered = [], MIN_ROWS
        for at, rows in enumerate(self.rows.tolist()):
            if gathered >= MIN_ROWS or rows >= MIN_ROWS:
                firsts.append(at)
                gathered = 0
            gathered += rows
        bounds = self.bounds[[*firsts, -1]]
        middles = self.bounds.searchsorted((bounds[:-1] + bounds[1:]) // 2, side="right") - 1
        starts = None if self.starts is None else self.starts[middles]
        return replace(self, bounds=bounds, starts=starts)

    def among(self, rows: Ints) -> Self:
        """Return the same periods over some of the rows, which ascend."""
        return replace(self, bounds=rows.searchsorted(self.bounds))

    def favouring_latest(self, limit: int) -> Ints:
        """Return at most `limit` periods with rows: the latest half, and others at random."""
        filled = np.flatnonzero(self.rows)
        if len(filled) <= limit:
            return filled
        earlier = np.random.default_rng(0).choice(
            filled[: -(limit // 2)], limit // 2, replace=False
        )
        return np.concatenate([np.sort(earlier), filled[-(limit // 2) :]])

    def at_random(self, limit: int) -> Ints:
        """Return at most `limit` periods with rows."""
        filled = np.flatnonzero(self.rows)
        return np.random.default_rng(0).choice(filled, min(limit, len(filled)), replace=False)

    def means(self, values: Floats) -> Floats:
        """Average a value per row over each period. None of them may be empty."""
        return np.add.reduceat(values, self.bounds[:-1]) / self.rows
