"""Bin indexes: every value of every feature becomes one byte."""

import numpy as np
from numpy.typing import NDArray

from streamdrift.records.batch import Ints

Bins = NDArray[np.uint8]
"""Bin indexes. Unless said otherwise, of shape (features, rows)."""
Singles = NDArray[np.float32]

BINS = 256
MISSING = BINS - 1


def count(bins: Bins) -> Ints:
    """Return the rows in each bin of each feature."""
    return np.array([np.bincount(row, minlength=BINS) for row in bins])
