"""The classic recipe for the reconstruction error, as NannyML computes it: `encoding: standard`.

A missing number becomes the reference's mean, and a missing category its mode. A category becomes
its share of the reference, and every feature is standardised. The recipe has no place for an
embedding, which is left out.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.encoder.binning import Binning
from streamdrift.encoder.copula import Projection
from streamdrift.records.batch import Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import MISSING, Bins
from streamdrift.sketches.categories import FIRST_CATEGORY, OTHER
from streamdrift.sketches.cells import look_up
from streamdrift.sketches.numbers import MAX_VALUE


@dataclass(frozen=True)
class Standardizer:
    mean: Floats
    deviation: Floats
    categories: Floats
    """The standardised share of each bin of each categorical feature."""

    @classmethod
    def fit(cls, binning: Binning, squares: Floats, counts: Ints) -> Self:
        """`squares` adds up each number's squared deviations from its mean."""
        mean, pooled = binning.numbers.mean, [each.pooled for each in binning.categories]
        rows = counts[0].sum()
        shares = counts[binning.schema.select("categorical")] / rows
        shares[:, FIRST_CATEGORY] += shares[:, MISSING]
        shares[:, MISSING] = 0
        codes = shares.copy()
        codes[:, OTHER] /= np.maximum(pooled, 1)
        codes[:, MISSING] = codes[:, FIRST_CATEGORY]
        codes -= (codes * shares).sum(axis=1, keepdims=True)
        codes /= _scale((codes**2 * shares).sum(axis=1), np.ones(len(codes)))[:, None]
        return cls(mean, _scale(squares / rows, mean), codes)

    def points(self, schema: FeatureSchema, values: Floats, bins: Bins) -> Floats:
        numbers = (values.clip(-MAX_VALUE, MAX_VALUE) - self.mean[:, None]) / self.deviation[
            :, None
        ]
        numbers[np.isnan(numbers)] = 0
        points, categorical = np.zeros(bins.shape), schema.select("categorical")
        points[schema.select("numeric")] = numbers.clip(-MAX_VALUE, MAX_VALUE)
        points[categorical] = look_up(self.categories, bins[categorical])
        return points


@dataclass(frozen=True)
class Standard:
    standardizer: Standardizer
    projection: Projection

    def measure(self, schema: FeatureSchema, values: Floats, bins: Bins) -> tuple[float, Floats]:
        """Return the sum of the rows' errors, and each feature's part of their squares."""
        errors, residuals = self.projection.totals(self.standardizer.points(schema, values, bins))
        return float(errors[0]), residuals


def _scale(variance: Floats, size: Floats) -> Floats:
    """Return the deviation, or 1 where it is no more than the rounding of values of this size."""
    deviation = np.sqrt(variance)
    return np.where(deviation > 1e-14 * np.abs(size), deviation, 1.0)
