"""A domain classifier, which tells a window's rows from the reference's.

Any classifier s(x) that picks the rows which look more like the window bounds the joint total
variation from below by Q(s) − P(s), and the bound is tight for s = [q > p]. Several models of
log(q / p) are tried, each under another assumption. Each is cross-fitted: it trains on one half of
both samples and is tested on the other, and then the halves swap. So overfitting gains it nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from streamdrift.records.batch import Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import Bins, Singles
from streamdrift.sketches.cells import coarsen, count_pairs, look_up

TEST_ROWS = 4_096  # From each half of the reference.
JOINT_FEATURES = 24  # The most that a quadratic or an additive classifier looks at.
PAIR_FEATURES = 10  # The most among which the best pair is sought.
TABLE_CELLS = 16
PAIR_CELLS = (4, 8, 16)
RIDGE = 0.02  # Added to the variances, so that identical features leave a covariance invertible.

Features = NDArray[np.intp]


@dataclass(frozen=True)
class Rows:
    """A sample of rows in an order that has nothing to do with their values."""

    bins: Bins
    """Shape (features, rows)."""
    target: Singles | None = None
    weights: Ints | None = None
    """How many identical rows each stands for. None if one."""


@dataclass(frozen=True)
class LowerBound:
    """A lower bound on the shift, from one way of telling the window from the reference."""

    magnitude: float
    target_lost: float
    """∫ c · (p − q) over the rows that look more like the reference."""
    separability: float


@dataclass(frozen=True)
class _Half:
    bins: Bins
    scores: Singles
    """The bins' normal scores."""
    shares: Singles
    """Each row's share of the half."""
    targets: Singles
    """Each row's share, times its expected target."""
    copies: Ints
    """How many identical rows each stands for."""

    @property
    def rows(self) -> float:
        return float(self.copies.sum())

    def moments(self, values: Singles) -> tuple[Floats, Floats]:
        mean = values @ self.shares
        centred = (values - mean[:, None]) * np.sqrt(self.shares)
        return mean.astype(np.float64), (centred @ centred.T) + RIDGE * np.eye(len(mean))

    def table(self, cells: NDArray[np.unsignedinteger], size: int) -> Floats:
        return np.bincount(cells, self.shares, size).astype(np.float64, copy=False)


Classifier = Callable[[_Half], Singles]


class _Trainer:
    """One half of the reference, with all that classifiers need of it worked out once."""

    def __init__(self, half: _Half, grids: dict[int, Bins]) -> None:
        self.half = half
        self.grids = grids
        self.mean, self.covariance = half.moments(half.scores)
        self.precision = np.linalg.inv(self.covariance)
        # A cache around a method would be a cycle, and keep a dropped trainer's arrays in memory.
        self._pair_tables = lru_cache(16)(
            partial(_tabulate_pairs, grids[PAIR_CELLS[1]], half, TEST_ROWS)
        )
        cells = look_up(grids[TABLE_CELLS], half.bins)
        self.marginals = np.array([half.table(row, TABLE_CELLS + 1) for row in cells])

    def train(self, window: _Half, ranked: Features, suspects: int) -> Iterator[Classifier]:
        """Yield the classifiers learned from a half of the window, always in the same order."""
        joint = ranked[:JOINT_FEATURES]
        yield self._linear(window)
        yield self._additive(window, joint)
        mean, covariance = window.moments(window.scores[joint])
        # Every feature that has not moved adds noise, so the suspects are also tried alone.
        for size in sorted({min(suspects, len(joint)), len(joint)} - {0}):
            yield self._quadratic(joint[:size], mean[:size], covariance[:size, :size])
        pair = self._best_pair(window, ranked[:PAIR_FEATURES])
        for side in PAIR_CELLS:
            yield self._pair_table(window, pair, side)

    def _linear(self, window: _Half) -> Classifier:
        """Linear discriminant analysis: both sides are normal, and differ in their means."""
        mean = window.scores @ window.shares
        direction = self.precision @ (mean - self.mean)
        midpoint = np.float32(direction @ (mean + self.mean) / 2)
        weights = direction.astype(np.float32)
        return lambda half: weights @ half.scores - midpoint

    def _quadratic(self, features: Features, mean: Floats, covariance: Floats) -> Classifier:
        """Quadratic discriminant analysis: both sides are normal in these features."""
        before = self.covariance[np.ix_(features, features)]
        log_ratio = _normal_log_ratio((self.mean[features], before), (mean, covariance))
        return lambda half: log_ratio(half.scores[features])

    def _additive(self, window: _Half, features: Features) -> Classifier:
        """Weighted naive Bayes: each feature's histogram changes in any way, as categories' do."""
        grid = self.grids[TABLE_CELLS][features]
        before = self.marginals[features]
        cells = look_up(grid, window.bins[features])
        after = np.array([window.table(row, TABLE_CELLS + 1) for row in cells])
        noise = 1 / window.rows + 1 / self.half.rows
        chi2 = (2 * (after - before) ** 2 / np.maximum(after + before, 1e-12)).sum(axis=1) / noise
        moved = chi2 > 2 * np.count_nonzero(after + before, axis=1) + 4
        features = features[moved]
        tables = look_up(_log_ratio(before, after, noise)[moved], grid[moved])

        # Naive Bayes would count the evidence of correlated features twice, so their log ratios
        # are weighted by Fisher's linear discriminant.
        (mean_before, spread_before), (mean_after, spread_after) = (
            half.moments(look_up(tables, half.bins[features])) for half in (self.half, window)
        )
        weights = np.linalg.solve((spread_before + spread_after) / 2, mean_after - mean_before)
        midpoint = np.float32(weights @ (mean_before + mean_after) / 2)
        return lambda half: (
            weights.astype(np.float32) @ look_up(tables, half.bins[features]) - midpoint
        )

    def _best_pair(self, window: _Half, features: Features) -> Features:
        """Return the two features whose joint table has changed most."""
        # The same features tend to drift window after window, so the reference's tables are kept.
        ascending, size = sorted(features.tolist()), len(features)
        after = _tabulate_pairs(self.grids[PAIR_CELLS[1]], window, None, *ascending)
        change = np.abs(after - self._pair_tables(*ascending))
        distance = np.zeros((size, size))
        distance[np.triu_indices(size, 1)] = change.sum(axis=(0, 1))
        order = features.argsort().argsort()
        ranked = np.triu((distance + distance.T)[np.ix_(order, order)])
        return features[list(divmod(ranked.argmax(), size))]

    def _pair_table(self, window: _Half, pair: Features, side: int) -> Classifier:
        """Score rows by the log ratio of the two samples' joint histograms of a pair of features.

        This assumes only that the shift lies in that pair. Each feature is cut into `side` cells.
        """
        first, second = pair
        across = self.grids[side][first].astype(np.uint16) * (side + 1)
        down = self.grids[side][second]

        def cells(half: _Half) -> NDArray[np.uint16]:
            return np.asarray(across.take(half.bins[first]) + down.take(half.bins[second]))

        before, after = (half.table(cells(half), (side + 1) ** 2) for half in (self.half, window))
        table = _log_ratio(before, after, 1 / window.rows)
        return lambda half: table.take(cells(half))


class DomainClassifier:
    """Finds the best classifier for any window of one reference."""

    def __init__(self, schema: FeatureSchema, counts: Ints, normal: Singles, sample: Rows) -> None:
        self._normal = normal
        grids = {side: coarsen(counts, schema, side) for side in (*PAIR_CELLS, TABLE_CELLS)}
        order = np.arange(sample.bins.shape[1])
        first, second = order[0::2], order[1::2]
        self._trainers = [_Trainer(self._half(sample, rows), grids) for rows in (first, second)]
        self._held_out = [self._half(sample, rows[:TEST_ROWS]) for rows in (second, first)]

    def best(self, sample: Rows, ranked: Features, suspects: int) -> LowerBound:
        """Try every model. `ranked` orders the features, and the first `suspects` have moved."""
        halves = self._split(sample)
        trials = list(zip(self._held_out, halves[::-1], strict=True))
        folds = [
            [(classifier(p), classifier(q)) for classifier in trainer.train(half, ranked, suspects)]
            for trainer, half, (p, q) in zip(self._trainers, halves, trials, strict=True)
        ]
        magnitudes = [
            [p.shares @ (before <= 0) - q.shares @ (after <= 0) for before, after in fold]
            for fold, (p, q) in zip(folds, trials, strict=True)
        ]
        best = int(np.argmax(np.sum(magnitudes, axis=0)))
        outcomes = [
            _outcome(*trial, *fold[best]) for fold, trial in zip(folds, trials, strict=True)
        ]
        return LowerBound(*np.mean(outcomes, axis=0).tolist())

    def _split(self, sample: Rows) -> Sequence[_Half]:
        """Split the rows alternately, so that a run of identical ones is shared by both halves."""
        weights = np.ones(sample.bins.shape[1], int) if sample.weights is None else sample.weights
        dealt = weights.cumsum()
        first = (dealt + 1) // 2 - (dealt - weights + 1) // 2
        return [self._half(sample, np.flatnonzero(own), own) for own in (first, weights - first)]

    def _half(self, sample: Rows, rows: Features, weights: Ints | None = None) -> _Half:
        bins = sample.bins.take(rows, axis=1)
        copies = np.ones(len(rows), np.int64) if weights is None else weights[rows]
        shares = (copies / copies.sum()).astype(np.float32)
        targets = np.zeros_like(shares)
        if sample.target is not None:
            target = sample.target[rows]
            known = ~np.isnan(target)
            targets[known] = shares[known] * target[known] / shares[known].sum()
        return _Half(bins, look_up(self._normal, bins), shares, targets, copies)


def _tabulate_pairs(grid: Bins, half: _Half, rows: int | None, *features: int) -> Floats:
    """Return the joint shares of each pair of these features, in a half's first `rows`."""
    cells, copies = look_up(grid[features, :], half.bins[features, :rows]), half.copies[:rows]
    pairs = np.array(np.triu_indices(len(features), 1))
    shares: Floats = count_pairs(cells, PAIR_CELLS[1] + 1, pairs, copies) / copies.sum()
    return shares


def _outcome(p: _Half, q: _Half, before: Singles, after: Singles) -> tuple[float, float, float]:
    """Return the fields of `LowerBound` for a classifier's values on the rows it has not seen."""
    ascending, order = np.sort(before), after.argsort()
    outranked = sum(ascending.searchsorted(after[order], side) for side in ("left", "right"))
    return (
        float(p.shares @ (before <= 0) - q.shares @ (after <= 0)),
        float(p.targets @ (before <= 0) - q.targets @ (after <= 0)),
        float((q.shares[order] * outranked).sum()) / (2 * len(before)),
    )


def _log_ratio(before: Floats, after: Floats, smoothing: float) -> Singles:
    return np.log((after + smoothing) / (before + smoothing)).astype(np.float32)


def _normal_log_ratio(
    before: tuple[Floats, Floats], after: tuple[Floats, Floats]
) -> Callable[[Singles], Singles]:
    """Return the log of the ratio of two normal densities, each a mean and a covariance."""

    def coefficients(mean: Floats, covariance: Floats) -> tuple[Floats, Floats, Floats]:
        precision = np.linalg.inv(covariance)
        level = mean @ precision @ mean + np.linalg.slogdet(covariance)[1]
        return -precision / 2, precision @ mean, -level / 2

    a, b, c = (
        np.asarray(now - was, np.float32)
        for was, now in zip(coefficients(*before), coefficients(*after), strict=True)
    )
    return lambda x: np.einsum("ij,ij->j", a @ x, x) + b @ x + c
