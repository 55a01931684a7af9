"""Exact repeats of rows, such as a producer's retries.

A row that comes w times counts w times in every sum, and adds no evidence. So a window of n rows
says as much as n / d independent ones would, where d = Σ w² / Σ w is Kish's design effect. It is
1 without repeats, and 2 if every row comes twice.

Rows also match by chance where values are few and times are coarse. Those are independent rows, so
only the matches beyond chance count.
"""

from typing import NamedTuple

import numpy as np

from streamdrift.baseline.traffic import Traffic, twins
from streamdrift.config import Monitor
from streamdrift.sketches.bins import count
from streamdrift.sketches.sample import RowSample, row_keys

# Chance must be exceeded by this factor, since bursts of traffic make rows match more often, and
# by this many of its standard errors besides.
_CHANCE_MARGIN, _ERRORS = 2.0, 4.0
# With more chance matches for each row, even every row twice would not exceed that margin for sure.
_MAX_CHANCE = 0.5


class Duplicates(NamedTuple):
    rate: float | None = None
    """The share of the rows that repeat another. None if repeats cannot be told from chance."""
    design_effect: float = 1.0


def find_duplicates(sample: RowSample, traffic: Traffic | None, monitor: Monitor) -> Duplicates:
    """A repeat has another row's values, and under time windows its `input.timestamp` too."""
    if traffic is None:
        return Duplicates()
    rows, sampled = float(sample.buckets.sum()), float(sample.weights.sum())
    if monitor.window.every and monitor.input.timestamp:
        # Such rows share a key, so the sample holds all of them or none.
        groups, together = sample.weights, 1.0
        usual, candidates = traffic.same_event, traffic.same_time
        matches = sample.twins
    else:
        # A retry has another place, or another record time, and is sampled apart from its twin.
        alike = np.unique(row_keys(sample.bins, None, None), return_inverse=True)[1]
        groups, together = np.bincount(alike, sample.weights).astype(np.int64), sampled / rows
        usual, candidates = traffic.same_values, traffic.rows
        matches = sample.twins + (twins(groups) - twins(sample.weights)) / together

    busier = max(rows / max(traffic.rows, 1), 1)
    chance = busier * usual
    if matches > 0 and candidates > 0:
        # A drift that takes variety from the values makes rows match more often than they did.
        shares = count(sample.bins) / len(sample.keys)
        coincidence = float(np.square(shares).sum(axis=1).prod())
        chance = max(chance, min(busier * candidates, rows - 1) * coincidence)
    if chance > _MAX_CHANCE:
        return Duplicates()
    # The pairs that match by chance are about Poisson, and each gives two rows a twin.
    error = np.sqrt(2 * chance / (sampled * together))
    if matches <= _CHANCE_MARGIN * chance + _ERRORS * error:
        return Duplicates(0.0)
    excess = matches - chance
    seen = (1 - len(groups) / sampled) / together - chance / 2
    # The rate is least if one row makes all the repeats, and most if every row makes as many.
    least, most = (np.sqrt(0.25 + excess * rows) - 0.5) / rows, excess / (1 + excess)
    return Duplicates(float(min(max(seen, least), most)), 1 + excess)
