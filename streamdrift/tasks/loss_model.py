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
from streamdrift.sketches.bins import MISSING, Bins, Singles, count, midranks, present_shares
from streamdrift.sketches.numbers import NUMERIC_BINS
from streamdrift.tasks.additive import AdditiveModel, Family, fit_additive
from streamdrift.tasks.scales import CELLS

# The prior deviation of a weight, in logarithms: one term may well change a loss by a third.
_PRIOR_DEVIATION = 0.3

# A few extreme rows often make most of the squared error, and a feature's outermost bin mixes them
# with hundreds of others. So each tail is cut further, where these shares of the rows lie beyond.
_TAIL_SHARES = 0.5 ** np.arange(8, 14)
_TAIL = len(_TAIL_SHARES)
_SQUEEZE = 0.75  # Brings the normal scores of the last cuts, near 4, within the model's knots.


@dataclass(frozen=True)
class LossModel:
    tails: Floats
    """Of shape (numeric features, 2, cuts): the cuts of each low and high tail, ascending."""
    absolute: AdditiveModel
    squared: AdditiveModel
    """Each gives the logarithm of a loss. Their first feature is the prediction."""

    @classmethod
    def fit(
        cls,
        schema: FeatureSchema,
        numeric: Floats,
        bins: Bins,
        normal: Singles,
        cells: Ints,
        errors: Floats,
    ) -> Self:
        """`cells` holds each prediction's cell, and `errors` is NaN where one is not known."""
        tails = np.array([_tails(row) for row in numeric]).reshape(len(numeric), 2, _TAIL)
        inputs, numbers = _inputs(tails, numeric, bins, cells), len(numeric) + 1
        ranks = midranks(present_shares(count(inputs[:numbers]))).clip(1e-5, 1 - 1e-5)
        normal = np.vstack([np.zeros_like(normal[:1]), normal])
        normal[:numbers, :MISSING] = _SQUEEZE * special.ndtri(ranks)
        wider = {**schema.by_kind, "numeric": ("prediction", *schema.by_kind["numeric"])}
        data = inputs, normal, replace(schema, by_kind=wider)
        return cls(tails, *(_fit_loss(*data, np.abs(errors) ** power) for power in (1, 2)))

    def expected(self, numeric: Floats, bins: Bins, cells: Ints) -> Floats:
        """Return two rows: each row's expected absolute and squared error."""
        inputs = _inputs(self.tails, numeric, bins, cells)
        logs = np.array([self.absolute.total(inputs), self.squared.total(inputs)], np.float64)
        logs[1] = np.maximum(logs[1], 2 * logs[0])  # No RMSE is below its MAE.
        return np.where(cells == CELLS, np.nan, np.exp(logs))


def _tails(values: Floats) -> Floats:
    if not len(values := values[~np.isnan(values)]):
        return np.zeros((2, _TAIL))
    return np.quantile(values, [_TAIL_SHARES[::-1], 1 - _TAIL_SHARES])


def _inputs(tails: Floats, numeric: Floats, bins: Bins, cells: Ints) -> Bins:
    """Return the predictions' bins, then the features', of which the numeric ones come first."""
    inputs = np.vstack([np.where(cells == CELLS, MISSING, cells // 2).astype(np.uint8), bins])
    numbers = inputs[1 : len(numeric) + 1]
    numbers += np.uint8(_TAIL) * (numbers != MISSING)
    features, rows = np.nonzero((numeric < tails[:, 0, -1:]) | (numeric > tails[:, 1, :1]))
    values, cuts = numeric[features, rows, None], tails[features]
    below, above = (values < cuts[:, 0]).sum(axis=1), (values > cuts[:, 1]).sum(axis=1)
    numbers[features, rows] = np.where(below, _TAIL - below, _TAIL + NUMERIC_BINS - 1 + above)
    return inputs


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
