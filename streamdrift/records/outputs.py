"""A model's outputs, and how their values are counted. The task says which values are valid."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

Role = Literal["score", "prediction", "label"]
ROLES: tuple[Role, ...] = get_args(Role)

OutputKey = Role | int
"""An output that is tested. A number stands for the probability of one of several classes."""

UNREADABLE = np.inf
"""Stands for an output that was present and cannot be used."""

# What a row's output can be. A valid value of 0.5 or more counts as positive.
NEGATIVE, POSITIVE, ABSENT, INVALID = range(4)
COUNTS_SHAPE = (len(ROLES), 4)

SCORE_BINS = 20

_ROUNDING = 1e-6  # A probability that was computed in float32 may pass 0 or 1 by this much.


def is_no_probability(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Say which values are present and outside 0 to 1."""
    return (values < -_ROUNDING) | (values > 1 + _ROUNDING)


def count_values(values: NDArray[np.float64] | None, rows: int) -> list[int]:
    """Count the negative, positive, absent and invalid values. None is absent from every row."""
    if values is None:
        return [0, 0, rows, 0]
    invalid = values == UNREADABLE
    flags = ((values >= 0.5) & ~invalid, np.isnan(values), invalid)
    counts = [int(np.count_nonzero(each)) for each in flags]
    return [rows - sum(counts), *counts]


def score_bins(scores: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.minimum((scores * SCORE_BINS).astype(np.int64), SCORE_BINS - 1)
