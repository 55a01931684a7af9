"""Fitting a Gaussian copula: normal scores, the imputer, and the principal components."""

from typing import NamedTuple

import numpy as np
from scipy import special

from streamdrift.encoder.copula import (
    COMPONENT_GRID,
    DRAWS,
    EXACT_ROWS,
    MAX_SCORE,
    SCORE_GRID,
    WEIGHT_GRID,
    GaussianCopula,
    Imputer,
    Projection,
    Reals,
    Scoring,
    correlations,
    on_grid,
)
from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches.bins import BINS, MISSING, Bins, Singles, present_shares
from streamdrift.sketches.cells import look_up
from streamdrift.sketches.sample import Keys

KEPT_VARIANCE = 0.65  # NannyML's default.

_RIDGE = 0.01
_MIN_VARIANCE = 0.1  # Keeps a nearly empty component from dominating the noise detector.
_IMPUTER_ROWS = 32_768
_LEVELS = (np.arange(DRAWS) + 0.5) / DRAWS


class Components(NamedTuple):
    """Principal components, the largest first, of which a reconstruction keeps `kept`."""

    axes: Floats
    variances: Floats
    kept: int

    @property
    def projection(self) -> Projection:
        emphasis = (1 / (self.variances[self.kept :] + _MIN_VARIANCE)) ** 2
        return Projection(self.axes[self.kept :], emphasis / emphasis.sum())


def fit_components(points: Reals, limit: int) -> Components:
    """Keep the fewest components that explain over `KEPT_VARIANCE`, and no more than `limit`."""
    from sklearn.decomposition import PCA  # A worker imports this module. sklearn takes 100 MB.

    features, rows = points.shape
    if rows < features:  # Rows of zeros complete the basis, and leave the axes as they are.
        points = np.pad(points, ((0, 0), (0, features - rows)))
    with np.errstate(invalid="ignore"):  # Constant data has no variance to share out.
        pca = PCA(svd_solver="covariance_eigh").fit(points.T)
    explained = np.nan_to_num(pca.explained_variance_ratio_).cumsum()
    kept = min(int(explained.searchsorted(KEPT_VARIANCE, "right")) + 1, limit)
    return Components(pca.components_.astype(float), pca.explained_variance_.astype(float), kept)


def held_out_errors(points: Reals, kept: int, folds: Ints) -> Floats:
    """Return each row's errors under components that were fitted without its fold.

    Components fit the rows that they came from better than any others. Measured on those rows, the
    error would be too low, and every later window would seem to have drifted.
    """
    members = [np.flatnonzero(folds == fold) for fold in np.flatnonzero(np.bincount(folds))]
    parts = [points.take(rows, axis=1) for rows in members]
    grams = [(part @ part.T).astype(np.float64) for part in parts]
    total = np.sum(grams, axis=0)
    errors = np.empty((2, len(folds)))
    for rows, part, gram in zip(members, parts, grams, strict=True):
        variances, axes = np.linalg.eigh((total - gram) / max(len(folds) - len(rows), 1))
        axes = np.ascontiguousarray(axes.T[::-1], points.dtype)
        errors[:, rows] = Components(axes, variances[::-1], kept).projection.errors(part)
    return errors


def fit_copula(
    bins: Bins, keys: Keys, counts: Ints, midranks: Floats, max_pairs: int
) -> tuple[GaussianCopula, Singles]:
    """Return the copula of some rows, and their normal scores."""
    normal = normal_scores(counts, midranks)
    stride = -(-len(keys) // _IMPUTER_ROWS)
    scoring = Scoring(normal, _fit_imputer(bins[:, ::stride], normal, counts))
    scores = np.empty(bins.shape, np.float32)
    for start in range(0, len(keys), EXACT_ROWS):
        rows = slice(start, start + EXACT_ROWS)
        scores[:, rows] = scoring.scores(bins[:, rows], keys[rows])

    varying = np.flatnonzero(normal.any(axis=1))
    # With every component kept there would be no error to follow.
    components = fit_components(scores, limit=max(len(varying) - 1, 1))
    axes, variances, kept = components
    covariance = (axes.T * variances) @ axes
    projection = components.projection
    copula = GaussianCopula(
        scoring=scoring,
        covariance=covariance.astype(np.float32),
        pairs=_strongest_pairs(covariance, varying, max_pairs),
        kept=axes[:kept].astype(np.float32),
        projection=Projection(
            on_grid(projection.dropped, COMPONENT_GRID), projection.emphasis.astype(np.float32)
        ),
    )
    return copula, scores


def normal_scores(counts: Ints, midranks: Floats) -> Singles:
    shares = present_shares(counts)
    # Ranks of 0 and 1 would score as infinite, so they count as half a row from the end.
    least = 0.5 / counts[0].sum()
    scores = special.ndtri(midranks.clip(least, 1 - least)).clip(-MAX_SCORE, MAX_SCORE)
    scores -= (scores * shares).sum(axis=1, keepdims=True)
    normal = np.zeros((len(counts), BINS), np.float32)
    normal[:, :MISSING] = on_grid(scores.clip(-MAX_SCORE, MAX_SCORE), SCORE_GRID)
    normal[(shares > 0).sum(axis=1) < 2] = 0
    return normal


def _strongest_pairs(covariance: Floats, varying: Ints, limit: int) -> Ints:
    pairs = varying[np.array(np.triu_indices(len(varying), 1))]
    strongest = np.argsort(-np.abs(correlations(covariance)[*pairs]), kind="stable")[:limit]
    return np.ascontiguousarray(pairs[:, np.sort(strongest)])


def _fit_imputer(bins: Bins, normal: Singles, counts: Ints) -> Imputer:
    scores, present = look_up(normal, bins), bins != MISSING
    covariance = (scores @ scores.T).astype(np.float64)
    if present.all():
        covariance /= bins.shape[1]
    else:
        # Each pair's covariance comes from other rows, so clip negative eigenvalues.
        weights = present.astype(np.float32)
        variances, axes = np.linalg.eigh(covariance / np.maximum(weights @ weights.T, 1))
        covariance = (axes * np.maximum(variances, 0)) @ axes.T
    # The fewer rows there are for each feature, the more of a regression is noise.
    ridge = _RIDGE + len(bins) / bins.shape[1]
    precision = np.linalg.inv(covariance + ridge * np.eye(len(bins)))
    contrasts = precision / precision.diagonal()[:, None]
    deviations = np.sqrt(np.maximum(((contrasts @ covariance) * contrasts).sum(axis=1), 0))

    marginal, residual = np.zeros((2, len(bins), DRAWS), np.float32)
    for feature, left in enumerate(contrasts.astype(np.float32) @ scores):
        if not normal[feature].any() or not present[feature].any():
            continue
        running = counts[feature, :MISSING].cumsum()
        marginal[feature] = normal[feature, running.searchsorted(_LEVELS * running[-1])]
        left = np.sort(left[present[feature]])
        quantiles = left[(_LEVELS * len(left)).astype(int)]
        quantiles -= quantiles.mean()
        # Missing values in the other features inflate the residuals, so only their shape is taken.
        residual[feature] = quantiles * deviations[feature] / max(quantiles.std(), 1e-3)
    return Imputer(on_grid(np.eye(len(bins)) - contrasts, WEIGHT_GRID), marginal, residual)
