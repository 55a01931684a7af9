"""Samples that merge: the rows of smallest key, where a row's key is a hash of the row.

Which rows have the smallest keys does not depend on how they were batched or partitioned, so the
sample of a union is the union of the samples, cut to size.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches.bins import Bins, Singles

Keys = NDArray[np.uint64]
Sighting = tuple[int, int, str]
"""A category that the reference lacks: its feature, its row's key, and its text."""

_MOST_ROWS = 4_096
_MOST_VALUES = 2**18  # Wide data gets fewer rows, which keeps its summaries small.
_SIGHTINGS = 8  # For each feature.
_LONGEST_TEXT = 40


def scramble(words: Keys) -> Keys:
    """Return the output of the SplitMix64 generator for each state."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words ^ (words >> np.uint64(31))


def row_keys(bins: Bins, position: Ints | None, score: Floats | None) -> Keys:
    """Hash each row's bins and score with its time or its place in the window.

    Rows that share a key are alike in all that a sample keeps of them.
    """
    factors = scramble(np.arange(len(bins), dtype=np.uint64)) | np.uint64(1)
    keys: Keys = np.einsum("f,fr->r", factors, bins)
    if score is not None:
        # Rounded, so that a score keeps its key from one format to the next.
        keys += (np.fmin(np.fmax(score, -1), 2) * 2**16 + 2**16).astype(np.uint64)
    if position is not None:
        keys += scramble(position.view(np.uint64))
    return scramble(keys)


@dataclass(frozen=True)
class Sample:
    keys: Keys
    """Ascending and distinct."""
    weights: Ints
    """How many rows have each key."""
    bins: Bins
    concept: Singles | None

    @classmethod
    def of(cls, keys: Keys, weights: Ints, bins: Bins, concept: Singles | None) -> Self:
        """Keep the smallest of the keys, which may repeat and come in any order."""
        order = keys.argsort()
        ordered = keys[order]
        is_first = np.ones(len(keys) + 1, bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:-1])
        bounds = np.flatnonzero(is_first)[: capacity(len(bins)) + 1]
        starts, kept = bounds[:-1], order[: bounds[-1]]
        if len(kept) == len(starts):
            rows, weights = kept, weights[kept]
            concept = None if concept is None else concept[kept]
        else:
            rows, weights = kept[starts], np.add.reduceat(weights[kept], starts)
            concept = None if concept is None else np.fmax.reduceat(concept[kept], starts)
        return cls(ordered[starts], weights, bins.take(rows, axis=1), concept)

    @classmethod
    def total(cls, samples: Sequence[Self]) -> Self:
        concepts = [sample.concept for sample in samples if sample.concept is not None]
        return cls.of(
            np.concatenate([sample.keys for sample in samples]),
            np.concatenate([sample.weights for sample in samples]),
            np.concatenate([sample.bins for sample in samples], axis=1),
            np.concatenate(concepts) if concepts else None,
        )

    def head(self, rows: int) -> Self:
        """Return a smaller sample."""
        concept = None if self.concept is None else self.concept[:rows]
        return type(self)(self.keys[:rows], self.weights[:rows], self.bins[:, :rows], concept)

    def worth(self, rows: int) -> float:
        """Return how many independent rows of a window of `rows` this is worth.

        Identical rows are kept or dropped together, which makes a sample less certain.
        """
        sampled = int(self.weights.sum())
        kept, squares = sampled / rows, float(np.square(self.weights, dtype=np.float64).sum())
        return sampled / (kept + (1 - kept) * squares / sampled)


def capacity(features: int) -> int:
    """Return the most rows that a window's sample holds."""
    return min(_MOST_ROWS, _MOST_VALUES // features)


def sight(feature: int, keys: Keys, values: pl.Series) -> list[Sighting]:
    """Sample one feature's unseen categories. Common ones are the likeliest to be kept."""
    near = np.flatnonzero(keys <= np.unique(keys)[:_SIGHTINGS][-1])
    keys, values = keys[near], values[near]
    if len(near) > _SIGHTINGS:
        rows = pl.DataFrame({"key": keys, "text": values.str.head(_LONGEST_TEXT)})
        rows = rows.unique().sort("key", "text").head(_SIGHTINGS)
        keys, values = rows["key"].to_numpy(), rows["text"]
    pairs = zip(keys.tolist(), values.to_list(), strict=True)
    return [(feature, key, text[:_LONGEST_TEXT]) for key, text in pairs]


def first_sightings(sightings: Iterable[Sighting]) -> tuple[Sighting, ...]:
    """Keep those of smallest key for each feature."""
    ordered = sorted(set(sightings))
    return tuple(
        sighting
        for at, sighting in enumerate(ordered)
        if at < _SIGHTINGS or ordered[at - _SIGHTINGS][0] != sighting[0]
    )
