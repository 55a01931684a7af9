"""Bins for numeric features, cut at the reference's quantiles.

Beside the quantiles there are edges far into both tails and across wide gaps, a narrow bin round
each point mass, and two bins on either side of the reference's range: one for values just outside
it, and a far one for those more than half the range away. No edge lies on a value of the reference,
so rounding that value to another precision does not move it to another bin.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches.bins import BINS, MISSING, Bins

NUMERIC_BINS = 128
FEW_VALUES = 48  # With no more distinct values than this, each is a point mass.
MAX_VALUE = 1e100  # Values are clipped to this, so that their squares add up without overflow.

_EDGES = NUMERIC_BINS - 1
_TAILS = np.array([0.0002, 0.0005, 0.001, 0.002, 0.004])
_ATOM_SHARE = 1 / 64  # A value that would fill two quantile bins is a point mass.
_ROUNDING = 2.0**-22  # Four times the relative error of a float32.
_ALIKE = 1e-5  # Closer than this share of the central range, two common values count as one.
_ARITHMETIC = 1e-13  # The relative error that a few hundred operations in float64 leave.
_GAP_STEPS = 20  # Enough to keep the Wasserstein distance within 2% across a gap.
_BLOCK = 65_536  # Values placed at a time, which keeps the work in the processor's cache.
_CELL_BITS = 15
_CELLS = 1 << _CELL_BITS


@dataclass(frozen=True)
class NumericBins:
    """A row per feature. Bin b holds `edges[b - 1] <= x < edges[b]`; spare edges are infinite."""

    edges: Floats
    atom: Flags
    """Whether a bin is a point mass."""
    low: Floats
    high: Floats
    mean: Floats
    median: Floats

    @classmethod
    def fit(cls, values: Floats) -> Self:
        """Cut each row of `values`, which must hold a number that is not NaN."""
        edges = np.full((len(values), _EDGES), np.inf)
        atom = np.zeros((len(values), NUMERIC_BINS), bool)
        statistics = np.empty((4, len(values)))
        for feature, row in enumerate(values):
            ordered = np.sort(row[~np.isnan(row)]).clip(-MAX_VALUE, MAX_VALUE)
            cuts, atoms = _cut(ordered)
            edges[feature, : len(cuts)] = cuts
            atom[feature, cuts.searchsorted(atoms, "right")] = True
            median = ordered[len(ordered) // 2]
            statistics[:, feature] = ordered[0], ordered[-1], ordered.mean(), median
        return cls(edges, atom, *statistics)

    def __len__(self) -> int:
        return len(self.edges)

    def place(self, values: Floats, bins: Bins) -> tuple[Floats, Floats]:
        """Write each value's bin into `bins`.

        Returns the sum of the values in each bin, and of their squared deviations from `mean`.
        """
        sums = np.zeros((len(self), NUMERIC_BINS))
        squares = np.zeros(len(self))
        height = max(_BLOCK // max(values.shape[1], 1), 1)
        for top in range(0, len(self), height):
            rows = slice(top, top + height)
            block = values[rows].clip(-MAX_VALUE, MAX_VALUE)
            index = self._locate(block, rows)
            bins[rows] = index  # Keeps the low byte.
            added = np.bincount(index.ravel(), block.ravel(), len(block) * BINS)
            sums[rows] = added.reshape(-1, BINS)[:, :NUMERIC_BINS]
            block -= self.mean[rows, None]
            if np.isnan(added[MISSING::BINS]).any():
                np.fmax(np.abs(block, out=block), 0, out=block)  # fmax turns NaN into 0.
            squares[rows] = np.vecdot(block, block)
        return sums, squares

    def _locate(self, block: Floats, rows: slice) -> NDArray[np.intp]:
        """Return `BINS` × each value's row in the block, plus its bin.

        A binary search from the start would cost most of a window's time. So a table gives the
        first bin that the value's cell touches, and the search covers only the edges in that cell.
        """
        first, edges, crowding = self._tables
        offsets = np.arange(len(block), dtype=np.uint32)[:, None]
        cells = _cell(block, self.median[rows, None]) + offsets * _CELLS
        index = first[rows].take(cells, mode="wrap") + offsets * BINS
        flat = edges[rows].ravel()
        for power in reversed(range(int(crowding[rows].max()).bit_length())):
            step = 1 << power
            # A missing value's index may point into the next row, but NaN passes no edge.
            passed = block >= flat[step - 1 :].take(index, mode="wrap")
            index += passed.view(np.uint8) * np.uint8(step)
        return index.astype(np.intp)

    @cached_property
    def _tables(self) -> tuple[Bins, Floats, Ints]:
        """Each cell's first bin, the edges padded to `BINS`, and the most edges in one cell."""
        # As unsigned integers, negative floats come after the positive ones, and descend.
        ascending = np.r_[_CELLS - 1 : _CELLS // 2 - 1 : -1, : _CELLS // 2]
        not_a_number = _cell(np.array([np.nan, -np.nan]), np.zeros(1))
        first = np.empty((len(self), _CELLS), np.uint8)
        crowding = np.empty(len(self), np.int64)
        for feature, (edges, median) in enumerate(zip(self.edges, self.median, strict=True)):
            inside = np.bincount(_cell(edges[edges < np.inf], median), minlength=_CELLS)[ascending]
            first[feature, ascending] = inside.cumsum() - inside
            crowding[feature] = inside.max()
        first[:, not_a_number] = MISSING
        padded = np.pad(self.edges, ((0, 0), (0, BINS - _EDGES)), constant_values=np.inf)
        return first, padded, crowding


def _cell(values: Floats, median: Floats) -> NDArray[np.uint32]:
    """Return the sign, the exponent and the leading digits of each distance from the median."""
    distance = np.empty(values.shape, np.float32)
    with np.errstate(over="ignore"):
        np.subtract(values, median, out=distance, casting="same_kind")
    return distance.view(np.uint32) >> np.uint32(32 - _CELL_BITS)


def _repeats_previous(ordered: Floats, starts: Ints) -> Flags:
    """Say which distinct values differ from the one before them only by rounding.

    Examples are 0.3 and 0.1 + 0.2, or the common values 1/7 and 0.142857. `starts` is where
    each distinct value begins.
    """
    values, common = ordered[starts], np.diff(starts, append=len(ordered)) > len(ordered) / 500
    low, high = ordered[[len(ordered) // 20, -1 - len(ordered) // 20]]
    gaps = np.diff(values)
    rounded = common[:-1] & common[1:] & (gaps < _ALIKE * (high - low))
    constant = ordered[-1] - ordered[0] < _ARITHMETIC * np.abs(ordered[0])
    return np.append(False, rounded | constant)


def _cut(ordered: Floats) -> tuple[Floats, Floats]:
    """Return the edges for one feature's sorted values, and its point masses."""
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    starts = starts[~_repeats_previous(ordered, starts)]
    repeats = np.diff(starts, append=len(ordered))
    values, tops = ordered[starts], ordered[starts + repeats - 1]
    low, high = ordered[0], ordered[-1]
    span = high - low if len(values) > 1 else max(abs(low), 1.0)

    def margin(value: Floats) -> Floats:
        rounding: Floats = np.minimum(np.abs(value) * _ROUNDING, span * 1e-3)
        return rounding.clip(2 * np.spacing(np.abs(value)) + span * 1e-15)

    outer = [low - margin(low), high + margin(high)]
    outer += [outer[0] - span / 2, outer[1] + span / 2]
    for quantiles in range(_EDGES, 0, -4):
        is_atom = repeats >= max(len(ordered) * max(_ATOM_SHARE, 2 / quantiles), 2)
        if len(values) <= min(FEW_VALUES, len(ordered) // 4):
            is_atom[:] = True
        levels = np.r_[_TAILS, np.arange(1, quantiles) / quantiles, 1 - _TAILS]
        # Each cut lies between a quantile's value and its neighbour nearer to the median.
        above = starts.searchsorted((levels * len(ordered)).astype(int), "right") - (levels > 0.5)
        above = above[(above > 0) & (above < len(values))]
        above = above[~is_atom[above] & ~is_atom[above - 1]]
        atoms = values[is_atom]
        between = (tops[above - 1] + values[above]) / 2
        around = atoms - margin(atoms), tops[is_atom] + margin(tops[is_atom])
        edges = np.unique(np.r_[outer, between, *around])
        edges = np.union1d(edges, _across_gaps(ordered, edges))
        if len(edges) <= _EDGES:
            break
    return edges, atoms


def _across_gaps(ordered: Floats, edges: Floats) -> Floats:
    """Return evenly spaced edges for the wide bins that lie amid the values, as between modes."""
    low, high = ordered[[len(ordered) // 50, -1 - len(ordered) // 50]]
    step = (high - low) / _GAP_STEPS
    if step <= np.abs(low) * _ROUNDING:
        return np.empty(0)
    # The irrational offset keeps these edges off round values.
    points: Floats = low + step * (np.arange(_GAP_STEPS) + 1 / np.sqrt(5))
    widths: Floats = np.diff(edges)[edges.searchsorted(points) - 1]
    return points.compress(widths > 2 * step)
