"""Tests of how features move together, from the first and second moments of the normal scores."""

import numpy as np

from streamdrift.detectors.family import EVERY_FEATURE, Specimen, singly
from streamdrift.detectors.rule import Kind, Tests, moments
from streamdrift.records.batch import Floats, Ints
from streamdrift.reference.geometry import Geometry
from streamdrift.sketches.sketch import Sketch

_VALUES_AT_A_TIME = 2**17


class Correlations:
    """aᵢaⱼ − (cov / 2)(aᵢ² / varᵢ + aⱼ² / varⱼ), centred on the window's means.

    The second term cancels what a change of spread alone does to the product.
    """

    kind: Kind = "correlation"

    def __init__(self, geometry: Geometry) -> None:
        self.features = geometry.pairs
        covariance = geometry.covariance.astype(np.float64)
        variances = np.maximum(covariance.diagonal(), 1e-9)
        self._slopes = covariance[*self.features] / (2 * variances[self.features])

    def measure(self, sketch: Sketch) -> tuple[Floats, Ints]:
        products, squares = self.scatter(sketch)
        scores = products - (self._slopes * squares).sum(axis=0)
        return scores / max(sketch.rows - 1, 1), np.full(len(scores), sketch.rows)

    def scatter(self, sketch: Sketch) -> tuple[Floats, Floats]:
        """Return each pair's centred sum of products, and both its centred sums of squares."""
        means = sketch.scores / max(sketch.rows, 1)
        first, second = means.take(self.features)
        squares = (sketch.squares - means * sketch.scores).take(self.features)
        return sketch.products - sketch.rows * first * second, squares

    def learn(self, specimen: Specimen) -> Tests:
        scores = specimen.scores
        pairs, rows = self.features.shape[1], scores.shape[1]
        variance, skew = np.empty((2, pairs))
        step = max(_VALUES_AT_A_TIME // rows, 1)
        for start in range(0, pairs, step):
            part = slice(start, start + step)
            a, b = scores[self.features[:, part]]
            slope_a, slope_b = self._slopes[:, part, None].astype(np.float32)
            variance[part], skew[part] = moments(a * (b - slope_a * a) - slope_b * b * b)
        # Two rare events may never meet in the sample, and still do in a window.
        alone = moments(scores)[1][self.features]
        return Tests(variance, np.maximum(skew, alone.prod(axis=0)), np.full(pairs, float(rows)))


class Directions:
    """Shifts too small in any one feature: along a kept component, or in a feature given the rest.

    The reconstruction error is blind to the first, and slow to see the second.
    """

    kind: Kind = "linear"

    def __init__(self, geometry: Geometry) -> None:
        weights = geometry.scoring.imputer.weights
        predicted = np.flatnonzero(weights.any(axis=1))
        kept = geometry.kept if len(predicted) else geometry.kept[:0]
        residuals = (np.eye(len(weights)) - weights)[predicted]
        self.directions = np.concatenate([kept, residuals], dtype=np.float64)
        self.features = singly(np.r_[np.full(len(kept), EVERY_FEATURE), predicted])

    def measure(self, sketch: Sketch) -> tuple[Floats, Ints]:
        means = self.directions @ sketch.scores / max(sketch.rows, 1)
        return means, np.full(len(means), sketch.rows)

    def learn(self, specimen: Specimen) -> Tests:
        features, rows = len(specimen.scores), specimen.errors.shape[1]
        variance, skew = moments(self.directions.astype(np.float32) @ specimen.scores)
        # A regression leaves less of the rows that it was fitted on than of new ones.
        optimism = 1 - min(features / specimen.scores.shape[1], 0.5)
        return Tests(variance / optimism**2, skew, np.full(len(skew), float(rows)))


class Reconstruction:
    """The distance between a row and its projection on the kept components."""

    kind: Kind = "reconstruction"
    features = singly(np.array([EVERY_FEATURE]))
    row = 0
    """Its place among a sketch's errors."""

    def measure(self, sketch: Sketch) -> tuple[Floats, Ints]:
        return sketch.errors[self.row, None] / max(sketch.rows, 1), np.array([sketch.rows])

    def learn(self, specimen: Specimen) -> Tests:
        errors = specimen.errors[self.row, None]
        # The folds of a cross-fit share rows, which leaves their mean about half as certain. They
        # also fit worse than all the rows do, which shows when features rival rows in number.
        doubt = 2 / errors.size + (0.15 * len(specimen.scores) / errors.size) ** 2
        return Tests(*moments(errors - errors.mean()), np.array([1 / doubt]))


class Noise(Reconstruction):
    """That distance, with each dropped component weighted by its inverse variance.

    For a little noise added to every feature, this is close to the most powerful test.
    """

    kind: Kind = "noise"
    row = 1
