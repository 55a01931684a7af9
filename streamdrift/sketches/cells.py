"""Cells: a feature's bins merged into so few that pairs of features can be tabulated."""

from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamdrift.records.batch import Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import FEW_ROWS, MISSING, Bins, Singles, midranks, present_shares
from streamdrift.sketches.regions import FIRST_REGION

Value = TypeVar("Value", bound=np.generic)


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
    if bins.shape[1] < FEW_ROWS:
        return tables.take(bins + np.arange(0, tables.size, tables.shape[1])[:, None])
    values = np.empty(bins.shape, tables.dtype)
    for table, row, out in zip(tables, bins, values, strict=True):
        table.take(row, out=out, mode="wrap")  # Every index is in range: "wrap" skips a copy.
    return values


def group(labels: NDArray[np.integer[Any]]) -> list[NDArray[np.intp]]:
    """Return the places of the labels 0, 1, 2 and so on, up to the largest. All fit in a byte."""
    order = labels.astype(np.uint8, copy=False).argsort(kind="stable")
    stops = np.bincount(labels).cumsum().tolist()
    return [order[start:stop] for start, stop in pairwise([0, *stops])]


def one_hot(cells: Bins, side: int) -> Singles:
    """Return a row of zeros and ones for each of the `side` cells of each feature."""
    matches = cells[:, None, :] == np.arange(side, dtype=np.uint8)[:, None]
    indicators: Singles = matches.reshape(len(cells) * side, -1).astype(np.float32)
    return indicators
