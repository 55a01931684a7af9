"""A surrogate model: the expected target that a row's features imply.

It is a generalized additive model with pairwise interactions, which `reference.surrogate` fits to
the reference's expected targets. A table for each feature and for a few pairs adds up to an index,
and a curve turns that into the target. It splits an effect among the features, and shows when the
model's output stops following them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamdrift.encoder.copula import on_grid
from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches.bins import BINS, Bins, Singles
from streamdrift.sketches.cells import look_up

STEPS = 4_096  # The points of the curve. The index counts in these.
# Tables hold multiples of 1/16 of a step, so float32 adds them exactly, in any order.
INDEX_GRID = 16
MAX_RESIDUAL = 2.0  # In units of `scale`. Clipping keeps a few odd rows from failing a window.


class ResidualSums(NamedTuple):
    """Sums over the rows that have an expected target and lie within the reference."""

    rows: float
    standardized: float
    """The target less the implied one, over `scale`, and clipped."""
    squares: float
    """The squares of `standardized`."""
    signed: float
    absolute: float
    """With `signed`, the same differences in the target's own units."""
    target: float
    target_squares: float
    """With `target`, the target's moments about the middle of the curve."""


@dataclass(frozen=True)
class Surrogate:
    features: Ints
    """Those that the target depends on. The arrays below have a row for each."""
    effects: Singles
    """What each bin adds to the index."""
    inside: Flags
    """Whether each bin lies within the reference."""
    pairs: Ints
    """The two rows of `features` in each interaction."""
    factors: Singles
    """For each pair, two matrices with a row for each bin. Their product is the pair's table."""
    curve: Floats
    """The implied target at each step of the index."""
    scale: Floats
    """At each step, the target's deviation, or twice the surrogate's error if that is more."""

    @cached_property
    def tables(self) -> Singles:
        """What each pair of bins adds to the index, for each pair of features."""
        factors = self.factors.astype(np.float64)
        return on_grid(factors[:, 0] @ factors[:, 1].transpose(0, 2, 1), INDEX_GRID)

    def cells(self, bins: Bins) -> tuple[Ints, Bins]:
        """Return two arrays with a row for each pair. Their sum is each row's place in `tables`."""
        first, second = bins[self.pairs.T]
        return (first + BINS * np.arange(len(first))[:, None]) * BINS, second

    def index(self, bins: Bins) -> Singles:
        """Take a row of bins for each of `features`."""
        return self._add(self.effects, bins)

    def implied(self, index: Singles) -> Floats:
        return self.curve.take(steps(index))

    def residuals(self, bins: Bins, target: Floats) -> Floats:
        """Return the `ResidualSums` of some rows, given the bins of all their features."""
        index = self._add(self._effects_inside, bins[self.features])
        if not (known := ~np.isnan(index + target)).all():
            index, target = index[known], target[known]
        at = steps(index)
        signed, centred = target - self.curve.take(at), target - self.curve[STEPS // 2]
        standardized = (signed / self.scale.take(at)).clip(-MAX_RESIDUAL, MAX_RESIDUAL)
        moments = standardized.sum(), standardized @ standardized, signed.sum()
        return np.array([len(at), *moments, np.abs(signed).sum(), centred.sum(), centred @ centred])

    @cached_property
    def _effects_inside(self) -> Singles:
        return np.where(self.inside, self.effects, np.float32(np.nan))

    def _add(self, effects: Singles, bins: Bins) -> Singles:
        index = np.zeros(bins.shape[1], np.float32)
        if len(bins):
            index += look_up(effects, bins).sum(axis=0)
        if len(self.pairs):
            index += self.tables.take(np.add(*self.cells(bins))).sum(axis=0)
        return index


def steps(index: Singles) -> NDArray[np.intp]:
    """Return each index's point of the curve. An index of 0 is its middle."""
    return (index + STEPS // 2).clip(0, STEPS - 1).astype(np.intp)
