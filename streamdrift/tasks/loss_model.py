"""Models of a regression's error, from which its performance is estimated without labels.

This is direct loss estimation: a second model learns each row's absolute or squared error from the
row's features and prediction, and its mean over a window estimates the MAE or the MSE. The model is
a Poisson regression, whose estimates are positive and add up to the losses that it was fitted on.

Source: NannyML's page "Estimation of Performance of the Monitored Model" describes DLE.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from streamdrift.records.batch import Floats, Ints
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import BINS, MISSING, Bins, Singles, midranks
from streamdrift.tasks.additive import AdditiveModel, Family, fit_additive
from streamdrift.tasks.scales import CELLS

# The prior deviation of a weight, in logarithms: one term may well change a loss by a third.
_PRIOR_DEVIATION = 0.3


@dataclass(frozen=True)
class LossModel:
    absolute: AdditiveModel
    squared: AdditiveModel
    """Each gives the logarithm of a loss. The prediction is the feature after the last."""

    @classmethod
    def fit(
        cls, bins: Bins, normal: Singles, schema: FeatureSchema, cells: Ints, errors: Floats
    ) -> Self:
        """`cells` holds each prediction's cell, and `errors` is NaN where one is not known."""
        predictions = _as_bins(cells)
        rows = np.bincount(predictions[predictions != MISSING], minlength=BINS) + 0.01
        scores = special.ndtri(midranks(rows / rows.sum())).astype(np.float32)
        # For the fit, the prediction joins the numeric features.
        at = schema.select("numeric").stop
        numeric = (*schema.by_kind["numeric"], "")
        order = np.insert(np.arange(len(bins)), at, len(bins))
        data = (
            np.vstack([bins, predictions])[order],
            np.vstack([normal, scores])[order],
            replace(schema, by_kind={**schema.by_kind, "numeric": numeric}),
        )
        models = (_fit_loss(*data, np.abs(errors) ** power) for power in (1, 2))
        return cls(*(replace(each, terms=order[each.terms]) for each in models))

    def expected(self, bins: Bins, cells: Ints) -> Floats:
        """Return two rows: each row's expected absolute and squared error."""
        bins = np.vstack([bins, _as_bins(cells)])
        logs = np.array([self.absolute.total(bins), self.squared.total(bins)], np.float64)
        logs[1] = np.maximum(logs[1], 2 * logs[0])  # No RMSE is below its MAE.
        return np.where(cells == CELLS, np.nan, np.exp(logs))


def _as_bins(cells: Ints) -> Bins:
    return np.where(cells == CELLS, MISSING, cells // 2).astype(np.uint8)


def _fit_loss(bins: Bins, normal: Singles, schema: FeatureSchema, loss: Floats) -> AdditiveModel:
    mean = max(float(np.nanmean(loss)), 1e-300)
    model = AdditiveModel()
    if np.nanvar(loss / mean) > 0:
        poisson = Family(_fit_poisson, np.exp, _variance)
        model = fit_additive(bins, normal, schema, loss / mean, poisson)
    return replace(model, intercept=model.intercept + float(np.log(mean)))


def _fit_poisson(design: Floats, loss: Floats) -> Any:
    from sklearn.linear_model import PoissonRegressor

    # The noisier the losses, as with heavy tails, the more the weights are held to their prior.
    penalty = loss.var() / (len(loss) * _PRIOR_DEVIATION**2)
    return PoissonRegressor(alpha=penalty, solver="newton-cholesky", tol=1e-3).fit(design, loss)


def _variance(loss: Floats, mean: Floats) -> Floats:
    """A loss's deviation is taken to grow in proportion to its mean."""
    variance: Floats = np.mean((loss / mean - 1) ** 2) * mean**2
    return variance
