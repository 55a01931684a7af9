"""Cells: a feature's bins merged into so few that pairs of features can be tabulated."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamdrift.records.batch import Ints
from streamdrift.sketches.bins import MISSING, Bins, Singles

Value = TypeVar("Value", bound=np.generic)


def coarsen(counts: Ints, numeric: int, cells: int) -> Bins:
    """Map each feature's bins to one of `cells` cells, or to one more for odd values.

    Numbers are cut at the reference's quantiles. The commonest categories get a cell each, and the
    rest share the last. Odd values are missing ones and categories that the reference lacks.
    """
    present = counts[:, :MISSING]
    shares = present / np.maximum(present.sum(axis=1, keepdims=True), 1)
    table = np.full(counts.shape, cells, np.uint8)
    midrank = shares[:numeric].cumsum(axis=1) - shares[:numeric] / 2
    table[:numeric, :MISSING] = np.minimum(midrank * cells, cells - 1)
    rank = np.argsort(-present[numeric:], axis=1, kind="stable").argsort(axis=1)
    table[numeric:, :MISSING] = np.where(present[numeric:], np.minimum(rank, cells - 1), cells)
    return table


def look_up(tables: NDArray[Value], bins: NDArray[np.integer[Any]]) -> NDArray[Value]:
    """Replace each feature's row of bin indexes by the entries of that feature's table."""
    values = np.empty(bins.shape, tables.dtype)
    for table, row, out in zip(tables, bins, values, strict=True):
        table.take(row, out=out, mode="wrap")  # Every index is in range: "wrap" skips a copy.
    return values


def one_hot(cells: Bins, side: int) -> Singles:
    """Return a row of zeros and ones for each of the `side` cells of each feature."""
    matches = cells[:, None, :] == np.arange(side, dtype=np.uint8)[:, None]
    indicators: Singles = matches.reshape(len(cells) * side, -1).astype(np.float32)
    return indicators
