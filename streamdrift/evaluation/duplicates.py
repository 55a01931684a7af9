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
from streamdrift.records.batch import Ints
from streamdrift.sketches.bins import count
from streamdrift.sketches.sample import RowSample, row_keys

# Chance must be exceeded by this factor, since bursts of traffic make rows match more often, and
# by this many of its standard errors besides.
_CHANCE_MARGIN, _ERRORS = 2.0, 4.0
# With more chance matches for each row, even every row twice would not exceed that margin.
_MAX_CHANCE = 1.0
# Kish's rule holds for means. To a test of a rare value, one row that is sent over and over still
# looks like many. So a row whose share is over the default effect floor counts as at most five.
_VISIBLE_SHARE, _MAX_COPIES = 0.005, 5
# None of 256 buckets lies so many standard errors above the others by chance.
_OUTLYING = 6.0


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
    # The sample does not stand for the most repeated row, which is therefore counted apart.
    largest = int(groups.max())
    copies = min(max(1 + (largest - 1) / together, _fullest_bucket(sample.buckets)), rows)
    others = (1 - (len(groups) - 1) / max(sampled - largest, 1)) / together
    rate = (copies - 1 + others * (rows - copies)) / rows
    rate -= (1 - rate) ** 2 * chance / 2  # Some pairs of the distinct rows match by chance.
    visible = copies > _VISIBLE_SHARE * rows
    return Duplicates(
        # The most is reached if every row comes equally often.
        rate=min(max(rate, 0.0), excess / (1 + excess)),
        design_effect=max(1 + excess, visible * copies / _MAX_COPIES),
    )


def _fullest_bucket(buckets: Ints) -> float:
    """Return the rows that one bucket has beyond the usual, if chance does not explain them."""
    usual = float(np.median(buckets))
    extra, error = float(buckets.max()) - usual, np.sort(buckets)[:-1].std()
    return extra if extra > _OUTLYING * max(error, np.sqrt(usual + 1)) else 0.0
