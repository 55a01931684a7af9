"""Fitting the surrogate: ridge regression on splines, with stepwise selection of its terms.

A number's basis is a straight line and linear splines, a category's is one-hot, and a pair's is the
tensor product of two small ones. All terms are fitted together, and one that the others make
redundant is dropped. So a feature that the model ignores is left out, however well it correlates
with one that the model uses. The fit is tried on each scale on which models tend to be additive.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from streamdrift.encoder.copula import on_grid
from streamdrift.encoder.surrogate import INDEX_GRID, STEPS, Surrogate, steps
from streamdrift.records.batch import Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.shift.outside import within_reference
from streamdrift.sketches.bins import BINS, MISSING, Bins, count
from streamdrift.sketches.cells import coarsen, look_up, one_hot

# Bounds on the model, which keep its fit to a second or so and its cost for each row small.
_MAX_ROWS = 10_000
_MAX_FEATURES = 64
_MAX_COLUMNS = 640  # Of all the features' own bases.
_KNOTS = 17
_CATEGORIES = 64
_PAIR_KNOTS = 6
_PAIR_ROUNDS, _PAIRS_A_ROUND = 3, 3
_SEARCH_CELLS = 4
_MIN_ROWS = 50
_ROWS_A_COLUMN = 10  # The usual rule of thumb against overfitting a regression.

# A term that explains less of the variance moves the target by under 1.5 % of its deviation.
_MIN_EXPLAINED = 2e-4
_EVIDENCE = 4.0  # In standard errors of a chi² statistic.
_LINE = 10.0  # The line's column is this much larger, so the ridge shrinks splines towards it.
_GROUPS = 16  # Of rows by their index, in which the curve's bias and error are measured.

Term = tuple[int, ...]
"""One feature, or a pair."""


class _Link(NamedTuple):
    """A scale for the target."""

    response: Floats
    weights: Floats
    inverse: Callable[[Floats], Floats]


def fit_surrogate(
    schema: FeatureSchema, bins: Bins, sums: Floats, target: Floats | None
) -> Surrogate | None:
    """`sums` holds each numeric bin's sum of values. Returns None unless the target varies."""
    if target is None:
        return None
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(target)))[:_MAX_ROWS]
    if len(rows) < _MIN_ROWS or target[rows].std() <= 1e-9 * np.abs(target[rows]).max():
        return None
    counts, known = count(bins), np.isfinite(target)
    design = _Design(schema, counts, sums, bins.take(rows, axis=1), target[rows])
    inside = within_reference(schema, counts if known.all() else count(bins[:, known]))
    models = [design.start(link) for link in _links(target[rows]) if link.response.std()]
    model = min(models, key=lambda each: design.error(design.tabulate(each)))
    for _ in range(_PAIR_ROUNDS - 1):
        design.add_pairs(model)
    best = design.tabulate(model)
    return replace(best, inside=inside[best.features])


def _links(target: Floats) -> Iterator[_Link]:
    """Yield the identity, and the logit of a probability or the logarithm of an amount."""
    yield _Link(target, np.ones(len(target)), np.asarray)
    if target.min() < 0:
        return
    # Neither scale reaches its ends, so a target there moves half way to the nearest other one.
    lifted = np.maximum(target, target[target > 0].min() / 2).clip(1e-6 * target.max())
    if target.max() > 1:
        yield _Link(np.log(lifted), lifted, np.exp)
    else:
        lifted = np.minimum(lifted, min((1 + target[target < 1].max()) / 2, 1 - 1e-6))
        yield _Link(special.logit(lifted), np.sqrt(lifted * (1 - lifted)), special.expit)


class _Design:
    """The rows that are fitted, and the bases of their features."""

    def __init__(
        self, schema: FeatureSchema, counts: Ints, sums: Floats, bins: Bins, target: Floats
    ) -> None:
        self._bins, self._target = bins, target
        self._candidates = _screen(look_up(coarsen(counts, schema, _GROUPS), bins), target)
        cells = look_up(coarsen(counts, schema, _SEARCH_CELLS), bins)[self._candidates]
        self._indicators = one_hot(cells, _SEARCH_CELLS + 1)
        self._pair_rows = self._indicators @ self._indicators.T
        room = min(_MAX_COLUMNS, len(target) // _ROWS_A_COLUMN) // len(self._candidates)

        def basis(feature: int, knots: int, categories: int) -> Floats:
            if schema.kinds[feature] == "numeric":
                columns = _splines(counts[feature], sums[schema.slot(feature)], knots)
            else:
                rank = np.argsort(-counts[feature], kind="stable").argsort()
                columns = np.eye(categories)[np.minimum(rank, categories - 1)]
            return columns.compress(counts[feature] @ np.abs(columns) > 0, axis=1)

        sizes = np.clip(room - 2, 2, _KNOTS), np.clip(2 * room, 3, _CATEGORIES)
        self._own = {at: basis(at, *sizes) for at in self._candidates}
        self._paired = {at: basis(at, _PAIR_KNOTS, _PAIR_KNOTS + 2) for at in self._candidates}

    def start(self, link: _Link) -> "_Regression":
        """Fit the features' own terms and a first round of pairs, enough to judge a scale by."""
        model = _Regression(link)
        model.add({(at,): self._columns((at,)) for at in self._candidates})
        self.add_pairs(model)
        return model

    def add_pairs(self, model: "_Regression") -> None:
        if pairs := [pair for pair in self._interactions(model) if pair not in model.terms]:
            model.add({pair: self._columns(pair) for pair in pairs[:_PAIRS_A_ROUND]})

    def error(self, surrogate: Surrogate) -> float:
        implied = surrogate.implied(surrogate.index(self._bins[surrogate.features]))
        return float(np.mean((self._target - implied) ** 2))

    def _columns(self, term: Term) -> Floats:
        bases = self._own if len(term) == 1 else self._paired
        first, *second = (bases[at].T.take(self._bins[at], axis=1) for at in term)
        columns: Floats = first[:, None] * second[0] if second else first
        return columns.reshape(-1, len(self._target))

    def _interactions(self, model: "_Regression") -> list[Term]:
        """Return the pairs in whose cells the residual clearly differs, the clearest first."""
        side, size = _SEARCH_CELLS + 1, len(self._candidates)
        residual = model.residual()
        spread = max(float(residual.std()), 1e-12)
        sums = (self._indicators * (residual / spread).astype(np.float32)) @ self._indicators.T
        chi2 = (sums**2 / (self._pair_rows + 1)).reshape(size, side, size, side).sum(axis=(1, 3))
        least = max(_chance(side**2), _MIN_EXPLAINED / spread**2 * model.total)
        first, second = np.nonzero(np.triu(chi2, 1) > least)
        order = np.argsort(-chi2[first, second], kind="stable")
        return [(self._candidates[first[at]], self._candidates[second[at]]) for at in order]

    def tabulate(self, model: "_Regression") -> Surrogate:
        """Fold the terms worth keeping into tables, whose index spans the rows' own twice over."""
        weights, mean, link = model.select(), model.mean, model.link
        features = sorted({at for term in weights for at in term})
        pairs, side = [term for term in weights if len(term) == 2], _PAIR_KNOTS + 2
        effects, factors = np.zeros((len(features), BINS)), np.zeros((len(pairs), 2, BINS, side))
        for row, at in enumerate(features):
            if (at,) in weights:
                effects[row] = self._own[at] @ weights[at,]
        for factor, (first, second) in zip(factors, pairs, strict=True):
            width = self._paired[second].shape[1]
            factor[0, :, :width] = self._paired[first] @ weights[first, second].reshape(-1, width)
            factor[1, :, :width] = self._paired[second]
        index = look_up(effects, self._bins[features]).sum(axis=0) if features else np.zeros(1)
        for factor, pair in zip(factors, pairs, strict=True):
            index += np.vecdot(
                *(each[self._bins[at]] for each, at in zip(factor, pair, strict=True))
            )
        step = 4 * max(np.abs(index).max(), 1e-9 * link.response.std()) / STEPS
        factors[:, 0] /= step
        surrogate = Surrogate(
            features=np.array(features, np.int64),
            effects=on_grid(effects / step, INDEX_GRID),
            inside=np.ones(effects.shape, bool),
            pairs=np.searchsorted(features, np.reshape(pairs, (-1, 2))).astype(np.int64),
            factors=factors.astype(np.float32),
            curve=link.inverse(mean + weights[()] + step * (np.arange(STEPS) + 0.5 - STEPS // 2)),
            scale=np.empty(0),
        )
        return self._calibrate(surrogate)

    def _calibrate(self, surrogate: Surrogate) -> Surrogate:
        """Remove the curve's bias along the index, and measure the error that is left."""
        at = steps(surrogate.index(self._bins[surrogate.features]))
        # The groups are smaller towards the ends, since that is where a shift takes the rows.
        edges = np.quantile(at, special.ndtr(np.linspace(-2.3, 2.3, _GROUPS - 1)))
        _, group, rows = np.unique(edges.searchsorted(at), return_inverse=True, return_counts=True)

        def smooth(values: Floats) -> Floats:
            centres, means = (np.bincount(group, each) / rows for each in (at, values))
            return np.interp(np.arange(STEPS), centres, means)

        curve = surrogate.curve + smooth(self._target - surrogate.curve[at])
        error = np.sqrt(smooth((self._target - curve[at]) ** 2))
        return replace(surrogate, curve=curve, scale=np.maximum(2 * error, self._target.std()))


class _Regression:
    """Weighted ridge regression on groups of columns. The empty term is the intercept."""

    def __init__(self, link: _Link) -> None:
        self.link = link
        self.mean = float(np.average(link.response, weights=link.weights))
        self._root = np.sqrt(link.weights / link.weights.mean())
        self._response = (link.response - self.mean) * self._root
        self.total = float(self._response @ self._response)
        intercept = _LINE * self._root[None]
        self._blocks = [intercept]
        """The columns, as they were added. They take tens of megabytes, so they are not joined."""
        self._moments = intercept @ self._response
        self.terms: list[Term] = [()]
        self._owners = np.zeros(1, np.int64)
        self._gram = intercept @ intercept.T + 1

    def add(self, terms: dict[Term, Floats]) -> None:
        """Add each term's columns, which are given as rows."""
        added = np.vstack(list(terms.values()))
        added *= self._root
        across = np.vstack([block @ added.T for block in self._blocks])
        own = added @ added.T + np.eye(len(added))
        self._gram = np.block([[self._gram, across], [across.T, own]])
        self._blocks.append(added)
        self._moments = np.r_[self._moments, added @ self._response]
        owners = len(self.terms) + np.arange(len(terms)).repeat(list(map(len, terms.values())))
        self._owners, self.terms = np.r_[self._owners, owners], [*self.terms, *terms]

    def residual(self) -> Floats:
        ends = np.cumsum(list(map(len, self._blocks)))
        weights = np.split(np.linalg.solve(self._gram, self._moments), ends[:-1])
        residual: Floats = self._response - sum(map(np.matmul, weights, self._blocks))
        return residual

    def select(self) -> dict[Term, Floats]:
        """Drop the least useful term until each is worth keeping, and return their weights."""
        noise, owners = float(np.mean(self.residual() ** 2)), self._owners
        inverse = np.linalg.inv(self._gram)
        weights = inverse @ self._moments

        def worth(term: int) -> float:
            own = np.flatnonzero(owners == term)
            explained = weights[own] @ np.linalg.solve(inverse[np.ix_(own, own)], weights[own])
            return float(explained / max(noise * _chance(len(own)), _MIN_EXPLAINED * self.total))

        while len(terms := np.unique(owners)[1:]) and worth(least := min(terms, key=worth)) < 1:
            own, kept = owners == least, owners != least
            pull = np.linalg.solve(inverse[np.ix_(own, own)], inverse[np.ix_(own, kept)]).T
            weights, owners = weights[kept] - pull @ weights[own], owners[kept]
            inverse = inverse[np.ix_(kept, kept)] - pull @ inverse[np.ix_(own, kept)]
        weights[0] *= _LINE
        return {self.terms[term]: weights[owners == term] for term in np.unique(owners)}


def _chance(freedom: int) -> float:
    """Return a chi² statistic that chance all but never reaches."""
    return float(freedom + _EVIDENCE * np.sqrt(2 * freedom))


def _screen(cells: Bins, target: Floats) -> list[int]:
    """Return the features that are worth a place, by a regression on each one's cell means."""
    limit = min(_MAX_FEATURES, len(target) // (2 * _ROWS_A_COLUMN))
    if len(cells) <= limit:
        return list(range(len(cells)))
    centred = (target - target.mean()) / target.std()
    means = np.array([(np.bincount(c, centred) / np.bincount(c).clip(1)).take(c) for c in cells])
    inverse = np.linalg.inv(means @ means.T + np.eye(len(means)))
    explained = (inverse @ (means @ centred)) ** 2 / inverse.diagonal()
    return sorted(np.argsort(-explained, kind="stable")[:limit].tolist())


def _splines(counts: Ints, sums: Floats, knots: int) -> Floats:
    """Return a number's basis, a row for each bin: a line, hats at quantiles, and a missing flag.

    A bin stands for the mean of its values. Beyond the reference's range the basis is flat.
    """
    filled = np.flatnonzero(counts[:MISSING])
    rows, means = counts[filled], sums[filled] / counts[filled]
    values = np.interp(np.arange(BINS), filled, means)
    points = means
    if len(means) > knots:
        reach = special.ndtri(1 - 1 / knots**1.6)  # From the outer 6 % with 6 knots to 1 % with 17.
        levels = np.r_[0, special.ndtr(np.linspace(-reach, reach, knots - 2)), 1]
        points = np.unique(means[rows.cumsum().searchsorted(levels * rows.sum())])
    basis = np.zeros((BINS, knots + 2))
    centre = np.average(means, weights=rows)
    if deviation := np.sqrt(np.average((means - centre) ** 2, weights=rows)):
        basis[:, 0] = _LINE * (values - centre) / deviation
    for column, hat in enumerate(np.eye(len(points)), 1):
        basis[:, column] = np.interp(values, points, hat)
    basis[MISSING] = np.arange(knots + 2) == knots + 1
    return basis
