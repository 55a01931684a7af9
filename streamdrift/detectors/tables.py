"""Tests for dependence that no correlation shows, from an 8 × 8 table of each pair of features.

Nine products of contrasts between quartiles find smooth shapes early: a V, a cross, a checkerboard.
A chi² test of the whole table finds the finer ones. The tables come from the window's sample.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from streamdrift.config.detection import Thresholds
from streamdrift.detectors.rule import BUDGET, FEWEST_ROWS, Rule, Scatter, Tests, critical, worst
from streamdrift.records.batch import Floats, Ints
from streamdrift.reference.cells import look_up, one_hot
from streamdrift.sketches.bins import MISSING, Bins, Singles
from streamdrift.sketches.sample import Sample

SIDE = 8
MOST_ROWS = 2_048  # Of a window's sample. Tabulating is the dearest part of a calm verdict.

_ALL_PAIRS = 50  # With more features than this, pairs are formed within groups of related ones.
_GROUP = 20
_ROWS_AT_A_TIME = 1_024
_SIGNS = np.repeat([[-1, -1, 1, 1], [1, -1, -1, 1], [-1, 1, -1, 1]], SIDE // 4, axis=1)
_CONTRASTS = np.kron(_SIGNS, _SIGNS).T.astype(np.float64)


@dataclass(frozen=True)
class Grid:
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
            if len(filled) <= SIDE:  # So few values each get a cell, however rare.
                cells[feature] = SIDE
                ordered = filled[midranks[feature, filled].argsort()]
                cells[feature, ordered] = np.linspace(0, SIDE - 1, len(filled)).round()
            if np.ptp(cells[feature, filled]):
                varying.append(feature)
        features = np.array(varying, np.int64)
        if len(features) <= _ALL_PAIRS:
            return cls(cells, (features,) if len(features) > 1 else ())
        # Walk from each feature to its closest relative not yet met.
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
        cells = look_up(self.cells, bins)
        tables = [np.empty((0, SIDE * SIDE), np.float32)]
        for group, picks in zip(self.groups, self._picks, strict=True):
            gram = np.zeros((SIDE * len(group),) * 2, np.float32)
            for start in range(0, bins.shape[1], _ROWS_AT_A_TIME):
                rows = slice(start, start + _ROWS_AT_A_TIME)
                hot = one_hot(cells[group, rows], SIDE)
                gram += (hot if weights is None else hot * weights[rows].astype(np.float32)) @ hot.T
            tables.append(gram.reshape(-1, SIDE).take(picks, axis=0).reshape(-1, SIDE * SIDE))
        counts = np.concatenate(tables)
        totals = counts.sum(axis=1)
        return counts / np.maximum(totals, 1)[:, None], totals.astype(np.float64)

    @cached_property
    def _picks(self) -> list[Ints]:
        """For each group, where the lines of its pairs' tables lie in its Gram matrix."""
        picks = []
        for size in map(len, self.groups):
            lines = np.arange(size * SIDE * size).reshape(size, SIDE, size)
            first, second = np.triu_indices(size, 1)
            picks.append(lines[first, :, second].ravel())
        return picks


@dataclass(frozen=True)
class Tables:
    """The reference's tables, and how its windows' differ beyond sampling."""

    grid: Grid
    shares: Singles
    rows: Floats
    scatter: Scatter | None
    """Of each contrast of each pair."""
    excess: Floats
    """Two rows: the mean excess of each pair's distance, and the room that its worst needs."""

    @classmethod
    def fit(cls, grid: Grid, sample: Bins) -> Self:
        shares, rows = grid.tabulate(sample)
        return cls(grid, shares, np.maximum(rows, 1), None, np.zeros((2, len(rows))))

    def allow_for(self, windows: Iterable[Bins]) -> Self:
        """Learn from samples of the reference's windows how much they differ."""
        if not len(self.rows):
            return self
        seen = (self.compare(*self.grid.tabulate(window)) for window in windows)
        changes, distances, sizes = map(np.array, zip(*seen, strict=True))
        scatter = Scatter.fit(changes, sizes[..., None], self.tests)
        # Nine estimates from few windows are noisy, so each is at least its pair's average.
        between = np.maximum(scatter.between, scatter.between.mean(axis=1, keepdims=True))
        noise = self._noise(sizes)
        mean = (sizes * (distances - noise)).sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
        room = worst(np.where(sizes >= FEWEST_ROWS, distances - noise, 0))
        scatter = replace(scatter, between=between).at_least(self.scatter)
        return replace(self, scatter=scatter, excess=np.maximum(self.excess, [mean, room]))

    @cached_property
    def tests(self) -> Tests:
        """The contrasts, whose scores are ±1."""
        squares = np.minimum((self.shares @ _CONTRASTS) ** 2, 1)
        return Tests(1 - squares, 1 + squares, self.rows[:, None])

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

    def compare(self, shares: Singles, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each pair's changes in the contrasts, its chi² distance, and its rows again.

        A cell's variance is taken between the two shares, at the point where the statistic comes
        closest to the likelihood ratio's. Pearson's would fail far too often on nearly empty cells.
        """
        change = shares - self.shares
        some = np.maximum(rows, 1)
        lean = ((1 + some / (some + self.rows)) / 3).astype(np.float32)[:, None]
        least = (0.5 / some + 0.5 / self.rows).astype(np.float32)[:, None]
        distance = np.vecdot(change, change / (self.shares + lean * change + least))
        return change @ _CONTRASTS, distance.astype(np.float64), rows


class TableReading(NamedTuple):
    pairs: Ints
    strength: Floats


class TableExaminer:
    def __init__(self, tables: Tables, thresholds: Thresholds, part: float) -> None:
        self._tables = tables
        rate = thresholds.false_alarm_rate * part / max(len(tables.rows), 1)
        z = critical(rate * BUDGET["quartiles"] / _CONTRASTS.shape[1], tables.scatter)
        self._rule = Rule(tables.tests, z, thresholds.effect_floor)
        self._critical = special.chdtri(tables.freedom, rate * BUDGET["table"])
        mean, room = tables.excess
        # At worst, windows differ from each other in one way only, and the excess is one square.
        self._excess = np.maximum(
            critical(rate * BUDGET["table"], tables.scatter) ** 2 * mean, room
        )
        self._floor = (2 * thresholds.effect_floor) ** 2

    def read(self, sample: Sample) -> TableReading:
        """Return the strength of each pair's strongest test."""
        tables, sample = self._tables, sample.head(MOST_ROWS)
        weights = sample.weights
        sampled = int(weights.sum())
        repeats = sampled > len(weights)
        shares, sizes = tables.grid.tabulate(sample.bins, weights if repeats else None)
        sizes *= sample.worth / sampled
        changes, distances, _ = tables.compare(shares, sizes)
        contrasts = np.abs(changes) / self._rule.limits(sizes[:, None], tables.scatter)
        limits = self._critical * (1 / np.maximum(sizes, 1) + 1 / tables.rows) + self._excess
        whole = np.sqrt(distances / np.maximum(limits, self._floor)) * (sizes >= FEWEST_ROWS)
        return TableReading(tables.grid.pairs, np.maximum(contrasts.max(axis=1), whole))
