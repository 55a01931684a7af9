"""Bottom-k samples, which merge: the rows of smallest key, where a row's key is a hash of it.

Which rows have the smallest keys does not depend on how they were batched or partitioned, so the
sample of a union is the union of the samples, cut to size.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.records.batch import Floats, Ints
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.sketches.bins import Bins, Singles

Keys = NDArray[np.uint64]
UnseenValue = tuple[int, int, str]
"""A category that the reference lacks: its feature, its row's key, and its text."""

_MAX_ROWS = 4_096
_MAX_VALUES = 2**18  # Wide data gets fewer rows, which keeps its summaries small.
_BUCKETS = 256
# The buckets' variance estimates Σ weight² over all keys, which is the number of rows if none
# repeat. This factor is allowed for the noise in that estimate.
_BUCKET_NOISE = 1.5
_MAX_UNSEEN = 8  # For each feature.
_MAX_TEXT = 40

# The constants of SplitMix64.
_INCREMENT, _LAST_SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(31)
_ROUNDS = [
    tuple(map(np.uint64, each)) for each in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
]


def scramble(words: Keys) -> Keys:
    """Return the output of the SplitMix64 generator for each state."""
    words = words + _INCREMENT
    for shift, factor in _ROUNDS:
        words ^= words >> shift
        words *= factor
    return words ^ (words >> _LAST_SHIFT)


def row_keys(bins: Bins, position: Ints | None, score: Floats | None) -> Keys:
    """Hash each row's bins and score with its time or its place in the window.

    Rows that share a key are alike in all that a sample keeps of them.
    """
    keys: Keys = np.einsum("f,fr->r", _factors(len(bins)), bins)
    if score is not None:
        # Rounded, so that a score keeps its key from one format to the next.
        keys += (np.fmin(np.fmax(score, -1), 2) * 2**16 + 2**16).astype(np.uint64)
    if position is not None:
        keys += scramble(position.view(np.uint64))
    return scramble(keys)


@cache
def _factors(features: int) -> Keys:
    return scramble(np.arange(features, dtype=np.uint64)) | np.uint64(1)


@dataclass(frozen=True)
class RowSample:
    keys: Keys
    """Ascending and distinct."""
    weights: Ints
    """How many rows have each key."""
    bins: Bins
    target: Singles | None
    """Each row's expected target, if the task gives one."""
    buckets: Ints
    """All the rows, kept or not, counted by the last byte of their key."""
    design_effect: float = 1.0
    """How many of a whole window's rows are worth one, given its duplicates. It is not stored."""

    @classmethod
    def of(cls, keys: Keys, bins: Bins, target: Singles | None) -> Self:
        buckets = np.bincount(keys.astype(np.uint8), minlength=_BUCKETS)
        return cls(keys, np.ones(len(keys), np.int64), bins, target, buckets)._cut()

    @classmethod
    def total(cls, samples: Sequence[Self]) -> Self:
        targets = [sample.target for sample in samples if sample.target is not None]
        return cls(
            np.concatenate([sample.keys for sample in samples]),
            np.concatenate([sample.weights for sample in samples]),
            np.concatenate([sample.bins for sample in samples], axis=1),
            np.concatenate(targets) if targets else None,
            np.sum([sample.buckets for sample in samples], axis=0),
        )._cut()

    def head(self, rows: int) -> Self:
        """Return a smaller sample."""
        target = None if self.target is None else self.target[:rows]
        keys, weights, bins = self.keys[:rows], self.weights[:rows], self.bins[:, :rows]
        return type(self)(keys, weights, bins, target, self.buckets, self.design_effect)

    @property
    def twins(self) -> float:
        """How many other rows have a row's key, on average over all the rows."""
        rows, sampled = float(self.buckets.sum()), float(self.weights.sum())
        kept = float(np.square(self.weights, dtype=np.float64).sum()) / sampled
        if sampled == rows:
            return kept - 1
        # One row that came very often is either missed or overrated, and the buckets show which.
        spread = float(_BUCKETS * self.buckets.var()) / rows
        return max(min(kept, spread * _BUCKET_NOISE), spread / _BUCKET_NOISE, 1) - 1

    @property
    def effective_sample_size(self) -> float:
        """The number of independent rows that would give a mean the same variance.

        Identical rows share a key, so they are kept or dropped together, which adds variance. The
        weights show the repeats that were kept, and uneven buckets show those that were dropped.
        """
        rows, sampled = float(self.buckets.sum()), float(self.weights.sum())
        if sampled == rows:
            return rows / self.design_effect
        kept = sampled / rows
        variance = 1 / rows + (1 - kept) * np.square(self.weights / sampled).sum()
        repeats = max(_BUCKETS * self.buckets.var() - _BUCKET_NOISE * rows, 0)
        variance += max(1 / kept - 1, 1) * repeats / rows**2
        return min(float(1 / variance), rows / self.design_effect)

    def _cut(self) -> Self:
        """Keep the smallest of the keys, which so far may repeat and come in any order."""
        order = self.keys.argsort()
        ordered = self.keys[order]
        is_first = np.ones(len(order) + 1, bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:-1])
        bounds = np.flatnonzero(is_first)[: capacity(len(self.bins)) + 1]
        starts, kept = bounds[:-1], order[: bounds[-1]]
        weights, target = self.weights[kept], None if self.target is None else self.target[kept]
        if len(kept) > len(starts):
            weights = np.add.reduceat(weights, starts)
            target = None if target is None else np.fmax.reduceat(target, starts)
        bins = self.bins.take(kept[starts], axis=1)
        return type(self)(ordered[starts], weights, bins, target, self.buckets)


def capacity(features: int) -> int:
    """Return the most rows that a window's sample holds."""
    return min(_MAX_ROWS, _MAX_VALUES // features)


def sample_unseen(feature: int, keys: Keys, values: CategoricalColumn) -> list[UnseenValue]:
    """Sample one feature's unseen categories. Common ones are the likeliest to be kept."""
    near = np.flatnonzero(keys <= np.unique(keys)[:_MAX_UNSEEN][-1])
    pairs = set(zip(keys[near].tolist(), values[near], strict=True))
    return [(feature, key, text[:_MAX_TEXT]) for key, text in pairs if text is not None]


def merge_unseen(values: Iterable[UnseenValue]) -> tuple[UnseenValue, ...]:
    """Keep those of smallest key for each feature."""
    return smallest_keys(values, _MAX_UNSEEN)


def smallest_keys(
    values: Iterable[tuple[int, int, str]], limit: int
) -> tuple[tuple[int, int, str], ...]:
    """Keep the first few of each group, given each value's group, key and text."""
    ordered = sorted(set(values))
    return tuple(
        value
        for at, value in enumerate(ordered)
        if at < limit or ordered[at - limit][0] != value[0]
    )
