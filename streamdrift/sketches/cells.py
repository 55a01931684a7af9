"""Cells: a feature's bins merged into so few that pairs of features can be tabulated."""

from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import MISSING, Bins, Singles, flat_indexes, midranks, present_shares
from streamdrift.sketches.regions import FIRST_REGION

Value = TypeVar("Value", bound=np.generic)

_WORDS_AT_A_TIME = 8  # With 20 features, that keeps the work in the processor's cache.


def coarsen(counts: Ints, schema: FeatureSchema, cells: int) -> Bins:
    """Map each feature's bins to one of `cells` cells, or to one more for odd values.

    Numbers are cut at the reference's quantiles. The commonest categories get a cell each, and the
    rest share the last. Odd values are missing ones and categories that the reference lacks.
    An embedding's regions are cut like numbers, and the rows outside them are odd.
    """
    categorical = schema.select("categorical")
    table = np.full(counts.shape, cells, np.uint8)
    table[:, :MISSING] = np.minimum(midranks(present_shares(counts)) * cells, cells - 1)
    table[schema.select("embedding"), :FIRST_REGION] = cells
    present = counts[categorical, :MISSING]
    rank = np.argsort(-present, axis=1, kind="stable").argsort(axis=1)
    table[categorical, :MISSING] = np.where(present, np.minimum(rank, cells - 1), cells)
    return table


class BinMerger:
    """Adds up a value for each bin within each cell, given the cell of each bin of each feature."""

    def __init__(self, cells: Bins) -> None:
        self._features, self._width = len(cells), int(cells.max(initial=0)) + 1
        self._index = (cells + self._width * np.arange(len(cells))[:, None]).ravel()

    def merge(self, values: Ints | Floats) -> Floats:
        """The last two axes are features and bins. A window axis before them is kept."""
        size = self._features * self._width
        windows = values.reshape(-1, len(self._index))
        merged = np.array([np.bincount(self._index, each, size) for each in windows], np.float64)
        return merged.reshape(*values.shape[:-1], self._width)


def look_up(tables: NDArray[Value], bins: NDArray[np.integer[Any]]) -> NDArray[Value]:
    """Replace each feature's row of bin indexes by the entries of that feature's table."""
    values = np.empty(bins.shape, tables.dtype)
    for rows, index in flat_indexes(bins, tables.shape[1]):
        # Every index is in range: "wrap" skips a copy.
        tables[rows].take(index, out=values[rows], mode="wrap")
    return values


def group(labels: NDArray[np.integer[Any]]) -> list[NDArray[np.intp]]:
    """Return the places of the labels 0, 1, 2 and so on, up to the largest. All fit in a byte."""
    order = labels.astype(np.uint8, copy=False).argsort(kind="stable")
    stops = np.bincount(labels).cumsum().tolist()
    return [order[start:stop] for start, stop in pairwise([0, *stops])]


def one_hot(cells: Bins, side: int) -> Singles:
    """Return a row of zeros and ones for each of the `side` cells of each feature."""
    return _memberships(cells, side).reshape(len(cells) * side, -1).astype(np.float32)


def count_pairs(cells: Bins, side: int, pairs: Ints, weights: Ints | None = None) -> Ints:
    """Return the `side` × `side` table of counts for each pair of features, on a last axis.

    Each cell's rows are a bitmap, so one AND and a population count serve 64 rows. Weights are
    added a binary digit at a time.
    """
    bitmaps = _bitmaps(_memberships(cells, side)).transpose(2, 1, 0)
    tables = np.zeros((side, side, pairs.shape[1]), np.int64)
    if weights is None:
        weights = np.ones(cells.shape[1], np.int64)
    for digit in range(int(weights.max(initial=0)).bit_length()):
        masked = bitmaps & _bitmaps(weights & (1 << digit) != 0)[:, None, None]
        for start in range(0, len(masked), _WORDS_AT_A_TIME):
            first, second = (masked[start : start + _WORDS_AT_A_TIME].take(it, 2) for it in pairs)
            counts = np.bitwise_count(first[:, :, None] & second[:, None]).sum(0, np.uint16)
            tables += counts.astype(np.int64) << digit
    return tables


def _memberships(cells: Bins, side: int) -> Flags:
    matches: Flags = cells[:, None, :] == np.arange(side, dtype=np.uint8)[:, None]
    return matches


def _bitmaps(flags: Flags) -> NDArray[np.uint64]:
    """Pack the last axis into words of 64 bits."""
    packed = np.packbits(flags, axis=-1)
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64)), np.uint64)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words
