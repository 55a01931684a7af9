"""The numbers that a result reports: of each feature, and of the model's performance.

A result's fields, the names that limits accept, the exported columns and the Prometheus gauges all
follow from the two lists here. docs/guides/contributing.md shows how to add to them.
"""

from pkgutil import resolve_name
from typing import Any

from streamdrift.metrics.base import Comparison, Metric


def _load(*names: str) -> tuple[Metric[Any], ...]:
    return tuple(resolve_name(f"{__name__}.{name}") for name in names)


FEATURE_METRICS: tuple[Metric[Comparison], ...] = _load(
    "statistics:mean",
    "statistics:deviation",
    "statistics:median",
    "statistics:missing_rate",
    "statistics:invalid_rate",
    "jensen_shannon:jensen_shannon",
    "hellinger:hellinger",
    "psi:psi",
    "total_variation:total_variation",
    "kolmogorov_smirnov:kolmogorov_smirnov",
    "wasserstein:wasserstein",
    "l_infinity:l_infinity",
    "chi2:chi2",
    "p_value:p_value",
)

PERFORMANCE_METRICS: tuple[Metric[Any], ...] = _load(
    "roc_auc:roc_auc",
    "accuracy:accuracy",
    "f1:f1",
    "precision:precision",
    "recall:recall",
    "mae:mae",
    "rmse:rmse",
)
