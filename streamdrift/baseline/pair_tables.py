"""An 8 × 8 table of each pair of features, and how the reference's windows differ from it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from streamdrift.baseline.ztest import MIN_ROWS, Overdispersion, ScoreMoments, headroom
from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches.bins import MISSING, Bins, Singles
from streamdrift.sketches.cells import count_pairs, look_up

SIDE = 8
MAX_ROWS = 2_048  # Of a window's sample. Tabulating takes most of the time in a calm window.

_ALL_PAIRS = 50  # With more features than this, pairs are formed within groups of related ones.
_GROUP = 20
_SIGNS = np.repeat([[-1, -1, 1, 1], [1, -1, -1, 1], [-1, 1, -1, 1]], SIDE // 4, axis=1)
CONTRASTS = np.kron(_SIGNS, _SIGNS).T.astype(np.float64)


@dataclass(frozen=True)
class PairGrid:
    """Which pairs are tabulated, and over which cells."""

    cells: Bins
    """The cell of each bin of each feature, or `SIDE` for one that is left out."""
    groups: tuple[Ints, ...]

    @classmethod
    def fit(cls, counts: Ints, midranks: Floats, correlations: Floats) -> Self:
        cells = np.full(counts.shape, SIDE, np.uint8)
        cells[:, :MISSING] = np.minimum(midranks * SIDE, SIDE - 1)
        varying = []
        for feature, filled in enumerate(map(np.flatnonzero, counts[:, :MISSING])):
            if len(filled) <= SIDE:  # Each value then gets a cell, however rare it is.
                cells[feature] = SIDE
                ordered = filled[midranks[feature, filled].argsort()]
                cells[feature, ordered] = np.linspace(0, SIDE - 1, len(filled)).round()
            if np.ptp(cells[feature, filled]):
                varying.append(feature)
        features = np.array(varying, np.int64)
        if len(features) <= _ALL_PAIRS:
            return cls(cells, (features,) if len(features) > 1 else ())
        # Chain each feature to the one most correlated with it that is not yet in the chain.
        chain, closeness = [0], np.abs(correlations[np.ix_(features, features)])
        for _ in features[1:]:
            closeness[:, chain[-1]] = -1
            chain.append(int(closeness[chain[-1]].argmax()))
        groups = np.array_split(features[chain], -(-len(features) // _GROUP))
        return cls(cells, tuple(np.sort(group) for group in groups))

    @cached_property
    def pairs(self) -> Ints:
        pairs = [group[np.array(np.triu_indices(len(group), 1))] for group in self.groups]
        return np.concatenate([np.empty((2, 0), np.int64), *pairs], axis=1)

    def tabulate(self, bins: Bins, weights: Ints | None = None) -> tuple[Singles, Floats]:
        """Return each pair's shares, flat, and the rows in which both features have a cell."""
        tables = count_pairs(look_up(self.cells, bins), SIDE, self.pairs, weights)
        counts = tables.reshape(SIDE * SIDE, -1).T.astype(np.float32, order="C")
        totals = counts.sum(axis=1)
        return counts / np.maximum(totals, 1)[:, None], totals.astype(np.float64)


@dataclass(frozen=True)
class PairTables:
    """The reference's tables, and how its windows' differ beyond sampling."""

    grid: PairGrid
    shares: Singles
    rows: Floats
    overdispersion: Overdispersion | None
    """Of each contrast of each pair."""
    excess: Floats
    """Two rows: each pair's distance beyond sampling noise, on average and in the worst window."""

    @classmethod
    def fit(cls, grid: PairGrid, sample: Bins) -> Self:
        shares, rows = grid.tabulate(sample)
        return cls(grid, shares, np.maximum(rows, 1), None, np.zeros((2, len(rows))))

    def allow_for(self, windows: Iterable[Bins]) -> Self:
        """Learn from samples of the reference's windows how much they differ."""
        if not len(self.rows):
            return self
        tables = map(self.grid.tabulate, windows)  # One at a time, which bounds the memory.
        seen = ((*self.compare(shares, rows), rows) for shares, rows in tables)
        changes, distances, sizes = map(np.array, zip(*seen, strict=True))
        overdispersion = Overdispersion.fit(changes, sizes[..., None], self.moments)
        # Nine estimates from few windows are noisy, so each is at least its pair's average.
        between = np.maximum(
            overdispersion.between, overdispersion.between.mean(axis=1, keepdims=True)
        )
        noise = self._noise(sizes)
        mean = (sizes * (distances - noise)).sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
        room = headroom(np.where(sizes >= MIN_ROWS, distances - noise, 0))
        overdispersion = replace(overdispersion, between=between).at_least(self.overdispersion)
        return replace(
            self, overdispersion=overdispersion, excess=np.maximum(self.excess, [mean, room])
        )

    @cached_property
    def moments(self) -> ScoreMoments:
        """The contrasts, whose scores are ±1."""
        squares = np.minimum((self.shares @ CONTRASTS) ** 2, 1)
        return ScoreMoments(1 - squares, 1 + squares, self.rows[:, None])

    @cached_property
    def freedom(self) -> Floats:
        """The cells of each table that could hold a row, less one."""
        square = self.shares.reshape(-1, SIDE, SIDE)
        cells = square.any(axis=1).sum(axis=1) * square.any(axis=2).sum(axis=1)
        freedom: Floats = np.maximum(cells - 1.0, 1)
        return freedom

    def _noise(self, rows: Floats) -> Floats:
        """Return the distance that sampling alone gives each pair, in windows of these rows."""
        expected = self.shares * np.median(rows, axis=0)[:, None]
        freedom = (expected * (1 - self.shares) / (expected + 0.5)).sum(axis=1)
        noise: Floats = freedom / np.maximum(rows, 1)
        return noise

    def compare(self, shares: Singles | Floats, rows: Floats | Ints) -> tuple[Floats, Floats]:
        """Return each pair's changes in the contrasts and its chi² distance. A window axis is kept.

        A cell's variance is taken between the two shares, at the point where the statistic comes
        closest to the likelihood ratio's. Pearson's would fail far too often on nearly empty cells.
        """
        change = shares - self.shares
        some = np.maximum(rows, 1)
        lean = ((1 + some / (some + self.rows)) / 3).astype(np.float32)[..., None]
        least = (0.5 / some + 0.5 / self.rows).astype(np.float32)[..., None]
        distance = np.vecdot(change, change / (self.shares + lean * change + least))
        return change @ CONTRASTS, distance.astype(np.float64)
