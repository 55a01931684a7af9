"""A sparse regression of each number on the other features, and the sums of what it leaves.

A season moves related features together, and so leaves the residuals alone. A fault in one of them
does not. The regressions work in the features' own units, since normal scores stop at the
reference's range, and a season that the reference lacks goes beyond it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from streamdrift.encoder.copula import Reals
from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches.bins import MISSING, Bins, Singles

# These three bound the cost of a row on wide data.
_MAX_TARGETS = 64
_MAX_TERMS = 8
_MAX_INDICATORS = 64
_MIN_SHARE = 0.02  # Of the rows, for a category to get an indicator.
_MIN_GAIN = 0.03  # A term must explain this share of the variance that is left,
_MIN_EVIDENCE = 30  # and have this F ratio, which chance does not reach among a million terms.
_MIN_EXPLAINED = 0.1  # With a smaller R², the residual says no more than the value does.
_NOISE = 1e-3  # Added to each term's variance, so that near copies cannot get huge weights.
_SQUARED_RANGE = 3.0  # In deviations. Further out a square would extrapolate wildly.


@dataclass(frozen=True)
class Regressions:
    targets: Ints
    """The numbers that are predicted, by their slots."""
    linear: Ints
    squared: Ints
    """The slots of the numbers that are terms, and of those whose squares are."""
    indicators: Ints
    """Two rows: the feature and the bin of each category that is a term."""
    weights: Floats
    """A row for each target: the weights of those three kinds of term, and the intercept."""

    @classmethod
    def fit(cls, values: Floats, bins: Bins, categorical: range) -> Self:
        """Take scaled numbers, a row for each, and the bins of all the features."""
        slots, indicators = np.arange(len(values)), _common_categories(bins, categorical)
        terms = _terms(values, bins, slots, slots, indicators)
        present = 1 - np.isnan(terms).mean(axis=1)
        means = np.nansum(terms, axis=1) / np.maximum(present * terms.shape[1], 1)
        centred = np.nan_to_num(terms - means[:, None])
        covariance = centred @ centred.T / terms.shape[1]
        chosen = [
            _select(covariance, present, int(at), len(values), terms.shape[1]) for at in slots
        ]
        best = sorted(slots, key=lambda at: -chosen[at][0])[:_MAX_TARGETS]
        targets = np.array(sorted(at for at in best if chosen[at][0] >= _MIN_EXPLAINED), np.int64)
        weights = np.zeros((len(targets), len(terms) + 1))
        for row, target in zip(weights, targets, strict=True):
            own = chosen[target][1]
            row[[*own, -1]] = _least_squares(terms[own], values[target])
        used = np.append(weights[:, :-1].any(axis=0), True)
        linear, squared, common = np.split(used[:-1], [len(values), 2 * len(values)])
        return cls(targets, slots[linear], slots[squared], indicators[:, common], weights[:, used])

    def moments(self, values: Singles, bins: Bins) -> Floats:
        """Return the rows, and the sums of u, r, u², r² and u·r, for each target u and residual r.

        A row counts if the target and its terms are present.
        """
        terms = _terms(values, bins, self.linear, self.squared, self.indicators)
        own, rows = (
            values[self.targets].astype(np.float64),
            np.full(len(self.targets), float(values.shape[1])),
        )
        if (missing := np.isnan(terms)).any():
            terms[missing] = 0
            own[self._uses @ missing.astype(np.float32) > 0] = np.nan
        left = self.weights[:, :-1] @ terms
        np.subtract(own, left, out=left)
        left -= self.weights[:, -1:]
        if (unknown := np.isnan(own)).any():
            own[unknown] = left[unknown] = 0
            rows -= unknown.sum(axis=1)
        products = np.vecdot(own, own), np.vecdot(left, left), np.vecdot(own, left)
        return np.array([rows, own.sum(axis=1), left.sum(axis=1), *products])

    def links(self, features: int, first_number: int) -> Flags:
        """Say for each pair of features whether the second helps to predict the first."""
        sources = np.r_[self.linear + first_number, self.squared + first_number, self.indicators[0]]
        targets, terms = np.nonzero(self._uses)
        links = np.zeros((features, features), bool)
        links[self.targets[targets] + first_number, sources[terms]] = True
        return links

    def slopes(self, at: Floats) -> Floats:
        """Return the slopes of each number's prediction, a row, near these values."""
        slopes = np.zeros((len(at), len(at)))
        linear, squared, _ = np.split(
            self.weights, np.cumsum([len(self.linear), len(self.squared)]), 1
        )
        slopes[self.targets[:, None], self.linear] = linear
        derivatives = np.where(np.abs(at) < _SQUARED_RANGE, 2 * at, 0)
        slopes[self.targets[:, None], self.squared] += squared * derivatives[self.squared]
        return slopes

    @cached_property
    def _uses(self) -> Singles:
        return np.asarray(self.weights[:, :-1] != 0, np.float32)


def _terms(values: Reals, bins: Bins, linear: Ints, squared: Ints, indicators: Ints) -> Floats:
    """Return a row for each term, with NaN where its number is missing."""
    squares = np.square(values[squared].clip(-_SQUARED_RANGE, _SQUARED_RANGE))
    return np.concatenate(
        [values[linear], squares, bins[indicators[0]] == indicators[1, :, None]], dtype=np.float64
    )


def _common_categories(bins: Bins, categorical: range) -> Ints:
    counts = np.zeros((len(bins), MISSING))
    for feature in categorical:
        counts[feature] = np.bincount(bins[feature], minlength=MISSING + 1)[:MISSING]
    commonest = np.argsort(-counts, axis=None, kind="stable")[:_MAX_INDICATORS]
    common = commonest[counts.take(commonest) >= _MIN_SHARE * bins.shape[1]]
    return np.array(np.unravel_index(common, counts.shape), np.int64)


def _select(
    covariance: Floats, present: Floats, target: int, numbers: int, rows: int
) -> tuple[float, list[int]]:
    """Choose a target's terms by forward selection, and return its R² with them.

    A term that is often missing would leave few rows to test, so its gain is discounted.
    """
    variances, shared = covariance.diagonal() + _NOISE, covariance[target].copy()
    total = left = variances[target]
    allowed, chosen = present**2, list[int]()
    allowed[[target, numbers + target]] = 0
    basis = np.empty((0, len(covariance)))  # The terms so far, made orthonormal by Gram-Schmidt.
    while len(chosen) < _MAX_TERMS:
        gains = allowed * shared**2 / variances.clip(_NOISE)
        term = int(gains.argmax())
        if gains[term] < left * max(_MIN_GAIN, _MIN_EVIDENCE / rows):
            break
        deviation = np.sqrt(variances[term])
        direction = (covariance[term] - basis[:, term] @ basis) / deviation
        explained = shared[term] / deviation
        left, shared = left - explained**2, shared - explained * direction
        variances, basis = variances - direction**2, np.vstack([basis, direction])
        allowed[term] = 0
        chosen.append(term)
    return float(1 - left / total), chosen


def _least_squares(terms: Floats, target: Floats) -> Floats:
    """Return the weights and then the intercept, from the rows that lack nothing."""
    complete = ~np.isnan(terms).any(axis=0) & ~np.isnan(target)
    design = np.vstack([terms[:, complete], np.ones(complete.sum())])
    ridge = _NOISE * max(complete.sum(), 1) * np.eye(len(design))
    weights: Floats = np.linalg.solve(design @ design.T + ridge, design @ target[complete])
    return weights
