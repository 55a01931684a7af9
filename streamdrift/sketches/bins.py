"""Bin indexes: every value of every feature becomes one byte."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamdrift.records.batch import Floats, Ints

Bins = NDArray[np.uint8]
"""Bin indexes. Unless said otherwise, of shape (features, rows)."""
Singles = NDArray[np.float32]

BINS = 256
MISSING = BINS - 1
_BLOCK = 65_536  # Values at a time, which keeps the work in the processor's cache.


def flat_indexes(bins: NDArray[Any], width: int) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield a few features at a time, with their bins as indexes into their tables laid end to end.

    Each table has `width` entries. The indexes fit in 16 bits, which are quick to add.
    """
    height = max(_BLOCK // max(bins.shape[1], width, 1), 1)
    offsets = (np.arange(min(height, len(bins)))[:, None] * width).astype(np.uint16)
    for top in range(0, len(bins), height):
        block = bins[top : top + height]
        yield slice(top, top + height), block + offsets[: len(block)]


def count(bins: Bins) -> Ints:
    """Return the rows in each bin of each feature."""
    counts = np.empty((len(bins), BINS), np.int64)
    for rows, index in flat_indexes(bins, BINS):
        counts[rows] = np.bincount(index.ravel(), minlength=len(index) * BINS).reshape(-1, BINS)
    return counts


def present_shares(counts: Ints) -> Floats:
    """Return each bin's share of its feature's values. The bin `MISSING` is left out."""
    present = counts[:, :MISSING]
    shares: Floats = present / np.maximum(present.sum(axis=1, keepdims=True), 1)
    return shares


def midranks(shares: Floats) -> Floats:
    """Return the share of the values that come before the middle of each bin."""
    ranks: Floats = shares.cumsum(axis=-1) - shares / 2
    return ranks
