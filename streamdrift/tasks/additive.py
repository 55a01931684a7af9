"""A generalized additive model of a row's bins, with terms for a few pairs of features.

scikit-learn fits it. What is kept is one look-up table for each term, which numpy applies.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamdrift.records.batch import Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import BINS, MISSING, Bins, Singles, count
from streamdrift.sketches.cells import coarsen, look_up, one_hot

# Bounds on the model, which keep both its fit and its cost per row small.
MODEL_ROWS = 50_000
MODEL_FEATURES = 24
MODEL_CATEGORIES = 24
MODEL_PAIRS = 4
PAIR_CELLS = 6
KNOTS = np.linspace(-3, 3, 9)


@dataclass(frozen=True)
class AdditiveModel:
    intercept: float = 0.0
    terms: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """The two features of each term. A term of one feature names it twice."""
    codes: Bins = field(default_factory=lambda: np.empty((0, 2, BINS), np.uint8))
    """For each term and each of its two features, what a bin adds to the index into its table."""
    tables: Singles = field(default_factory=lambda: np.empty((0, BINS), np.float32))

    def total(self, bins: Bins) -> Singles:
        """Return each row's sum of terms, on the scale of the link function."""
        total = np.full(bins.shape[1], self.intercept, np.float32)
        for (first, second), codes, table in zip(self.terms, self.codes, self.tables, strict=True):
            index = bins[first]
            if second != first:
                index = codes[0].take(index) + codes[1].take(bins[second])
            total += table.take(index)
        return total


class Family(NamedTuple):
    """What makes the model a logistic, a log-linear or a linear one."""

    fit: Callable[[Floats, Floats], Any]
    """Fits a linear model of scikit-learn to a design matrix and the outcomes."""
    mean: Callable[[Floats], Floats]
    """The inverse of the link function."""
    variance: Callable[[Floats, Floats], Floats]
    """Each outcome's variance, given the outcomes and their fitted means."""


def fit_additive(
    bins: Bins, normal: Singles, schema: FeatureSchema, outcome: Floats, family: Family
) -> AdditiveModel:
    """Fit on the rows whose outcome is not NaN. `normal` holds each bin's normal score."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(outcome)))[:MODEL_ROWS]
    bins, outcome = bins.take(chosen, axis=1), outcome[chosen]
    counts, residual = count(bins), outcome - outcome.mean()
    cells = coarsen(counts, schema, MODEL_CATEGORIES)
    evidence = [_evidence(cells[j].take(bins[j]), residual) for j in range(len(bins))]
    features = np.argsort(evidence)[::-1][:MODEL_FEATURES]

    bases = [
        _hats(normal[j])
        if schema.kinds[j] == "numeric"
        else np.eye(cells[j].max() + 1, dtype=np.float32)[cells[j]]
        for j in features
    ]
    terms = [(j, j) for j in features]
    codes = [np.array([np.arange(BINS), np.zeros(BINS)], np.uint8)] * len(features)
    additive = _fit_terms(bins, outcome, terms, codes, bases, family)

    cells, side = coarsen(counts, schema, PAIR_CELLS), PAIR_CELLS + 1
    fitted = family.mean(additive.total(bins).astype(np.float64))
    rows, variance = look_up(cells[features], bins[features]), family.variance(outcome, fitted)
    pairs = [features[pair] for pair in _interactions(rows, outcome - fitted, variance)]
    if not pairs:
        return additive
    terms += [(first, second) for first, second in pairs]
    codes += [np.array([cells[first] * side, cells[second]]) for first, second in pairs]
    bases += [np.eye(BINS, side**2, dtype=np.float32)] * len(pairs)
    return _fit_terms(bins, outcome, terms, codes, bases, family)


def _fit_terms(
    bins: Bins,
    outcome: Floats,
    terms: list[tuple[int, int]],
    codes: list[Bins],
    bases: list[Singles],
    family: Family,
) -> AdditiveModel:
    """Fit a linear model on each term's basis, and fold its weights into one table."""
    design = np.hstack(
        [
            basis.take(code[0].take(bins[first]) + code[1].take(bins[second]), axis=0)
            for (first, second), code, basis in zip(terms, codes, bases, strict=True)
        ]
    )
    model = family.fit(design.astype(np.float64), outcome)
    weights = np.split(model.coef_.ravel(), np.cumsum([basis.shape[1] for basis in bases])[:-1])
    tables = [basis @ weight for basis, weight in zip(bases, weights, strict=True)]
    return AdditiveModel(
        intercept=np.asarray(model.intercept_).item(),
        terms=np.array(terms, np.int64),
        codes=np.array(codes, np.uint8),
        tables=np.array(tables, np.float32),
    )


def _hats(normal: Singles) -> Singles:
    """Return a basis for a number's bins: a straight line, bends in it, and a flag for missing."""
    bends = np.maximum(1 - np.abs(normal[:, None] - KNOTS) / (KNOTS[1] - KNOTS[0]), 0)
    bends[MISSING] = 0
    return np.column_stack([normal, bends, np.arange(BINS) == MISSING]).astype(np.float32)


def _evidence(cells: Bins, residual: Floats) -> float:
    """Return how far the residual's dependence on the cells stands above chance, as a z-score."""
    rows = np.bincount(cells)
    chi2 = (np.bincount(cells, residual) ** 2 / np.maximum(rows, 1)).sum() / residual.var()
    freedom = np.count_nonzero(rows)
    return float((chi2 - freedom) / np.sqrt(2 * freedom))


def _interactions(cells: Bins, residual: Floats, variance: Floats) -> list[Ints]:
    """Return the pairs of rows of `cells` that clearly explain the residuals."""
    features, side = len(cells), PAIR_CELLS + 1
    indicators = one_hot(cells, side)
    sums, variances = (
        (indicators * weights.astype(np.float32)) @ indicators.T for weights in (residual, variance)
    )
    chi2 = (sums**2 / (variances + 1)).reshape(features, side, features, side).sum(axis=(1, 3))
    chi2 = np.triu(chi2, 1)
    strongest = np.argsort(chi2, axis=None)[::-1][:MODEL_PAIRS]
    return [np.array(divmod(at, features)) for at in strongest if chi2.flat[at] > 2 * side**2]
