"""Tests for dependence that no correlation shows, from an 8 × 8 table of each pair of features.

Nine products of contrasts between quartiles find smooth shapes early: a V, a cross, a checkerboard.
A chi² test of the whole table finds the finer ones. The tables come from the window's sample.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from streamdrift.config.detection import Thresholds
from streamdrift.detectors.rule import BUDGET, FEWEST_ROWS, Rule, Tests, critical, dispersion
from streamdrift.records.batch import Floats, Ints
from streamdrift.reference.cells import coarsen, look_up, one_hot
from streamdrift.sketches.bins import Bins, Singles
from streamdrift.sketches.sample import Sample

SIDE = 8

_ALL_PAIRS = 50  # With more features than this, pairs are formed within groups of related ones.
_GROUP = 20
_ROWS_AT_A_TIME = 1_024
_SIGNS = np.repeat([[-1, -1, 1, 1], [1, -1, -1, 1], [-1, 1, -1, 1]], SIDE // 4, axis=1)
_CONTRASTS = np.kron(_SIGNS, _SIGNS).T.astype(np.float64)


@dataclass(frozen=True)
class Grid:
    """Which pairs are tabulated, and over which cells."""

    cells: Bins
    """The cell of each bin of each feature. Missing and unseen values get `SIDE`, and no place."""
    groups: tuple[Ints, ...]

    @classmethod
    def fit(cls, counts: Ints, numeric: int, correlations: Floats) -> Self:
        cells = coarsen(counts, numeric, SIDE)
        used = np.where((counts > 0) & (cells < SIDE), cells, np.nan)
        features = np.flatnonzero(np.nanmax(used, axis=1) > np.nanmin(used, axis=1))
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
    between: Floats
    """For each contrast of each pair."""
    excess: Floats
    """In each pair's distance."""
    windows: int

    @classmethod
    def fit(cls, grid: Grid, sample: Bins, windows: Iterable[Bins]) -> Self:
        """`windows` holds rows of the reference's windows, if they are known to be clustered."""
        shares, rows = grid.tabulate(sample)
        between = np.zeros((len(rows), _CONTRASTS.shape[1]))
        tables = cls(grid, shares, np.maximum(rows, 1), between, np.zeros(len(rows)), 0)
        seen = [tables.compare(*grid.tabulate(window)) for window in windows]
        if not seen or not len(rows):
            return tables
        changes, distances, sizes = (np.array(column) for column in zip(*seen, strict=True))
        weights = sizes / np.maximum(sizes.sum(axis=0), 1)
        excess = (weights * (distances - tables.noise(sizes))).sum(axis=0).clip(0)
        clustering = dispersion(changes, sizes[..., None], tables.tests.variance)[1]
        between = np.maximum(clustering, clustering.mean(axis=1, keepdims=True))
        return cls(grid, shares, tables.rows, between, excess, len(seen))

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

    def noise(self, rows: Floats) -> Floats:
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
        z = critical(rate * BUDGET["quartiles"] / _CONTRASTS.shape[1], tables.windows)
        self._rule = Rule(tables.tests, z, thresholds.effect_floor)
        self._critical = special.chdtri(tables.freedom, rate * BUDGET["table"])
        # At worst, windows differ from each other in one way only, and the excess is one square.
        self._excess = critical(rate * BUDGET["table"], tables.windows) ** 2 * tables.excess
        self._floor = (2 * thresholds.effect_floor) ** 2

    def read(self, sample: Sample, rows: int) -> TableReading:
        """Return the strength of each pair's strongest test, in a window of `rows`."""
        tables, weights = self._tables, sample.weights
        sampled = int(weights.sum())
        repeats = sampled > len(weights)
        shares, sizes = tables.grid.tabulate(sample.bins, weights if repeats else None)
        if repeats:  # Identical rows are sampled together, and so are worth fewer.
            kept = sampled / rows
            sizes /= kept + (1 - kept) * np.square(weights, dtype=np.float64).sum() / sampled
        changes, distances, _ = tables.compare(shares, sizes)
        contrasts = np.abs(changes) / self._rule.limits(sizes[:, None], tables.between)
        limits = self._critical * (1 / np.maximum(sizes, 1) + 1 / tables.rows) + self._excess
        whole = np.sqrt(distances / np.maximum(limits, self._floor)) * (sizes >= FEWEST_ROWS)
        return TableReading(tables.grid.pairs, np.maximum(contrasts.max(axis=1), whole))
