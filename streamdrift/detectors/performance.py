"""Realized performance against what the reference and the shift in the features explain.

A metric is expected to be as it was in the reference, or as it is estimated if that is worse. It
fails when the labels show it to be worse still, by more than estimates erred in the reference's own
windows. The relation between the features and the target has then changed, or an output is broken.
"""

from dataclasses import replace
from math import hypot, sqrt
from typing import NamedTuple

from streamdrift.baseline.model import MIN_ROWS, Band, Bands, Statistics, performance_statistics
from streamdrift.detectors.bands import deviations, limit, student
from streamdrift.metrics import PERFORMANCE_METRICS
from streamdrift.records.measures import Metrics
from streamdrift.tasks.base import Outcome
from streamdrift.wording import figures, percent

CONFIDENCE = 0.95  # Of the margins that results report.

_LOSSES = {metric.name for metric in PERFORMANCE_METRICS if "regression" in metric.applies_to}
_WORDS = {"accuracy": "accuracy", "roc_auc": "ROC AUC", "f1": "F1", "mae": "MAE"}
_TESTS = 2  # Accuracy, and ROC AUC or else F1. Regression has only the MAE.

# The least shortfall that is a finding, and that is critical. A loss's is a share of the expected.
_SHORTFALL = (0.02, 0.05)
_LOSS_SHORTFALL = (0.1, 0.25)
_WORST_ERROR = (
    10  # One row's absolute error may be so many times the mean, as delays and prices are.
)
# Without labels in the reference, nothing shows how good the estimates are. This band has the noise
# of a coin, and allows for a badly calibrated score, so only a collapse of 25 points or so fails.
_UNKNOWN = Band("", centre=0.0, noise=0.5, between=0.06, reach=0.0, rows=1.0, windows=1_000)


class Shortfall(NamedTuple):
    """One metric's test in one window. It fails if its `strength` is above 1."""

    metric: str
    realized: float
    expected: float
    limit: float
    sampling: float
    between: float
    """With `sampling`, the two parts of the deviation of `realized` about `expected`."""

    @property
    def size(self) -> float:
        """How much worse than expected the metric is."""
        return (self.realized - self.expected) * (1 if self.metric in _LOSSES else -1)

    @property
    def strength(self) -> float:
        return max(self.size, 0) / self.limit

    @property
    def critical(self) -> bool:
        return self.size >= _thresholds(self.metric, self.expected)[1]

    @property
    def message(self) -> str:
        values = self.realized, self.expected
        now, expected = map(percent, values) if self.metric == "accuracy" else figures(*values)
        return f"realized {_WORDS[self.metric]} is {now}, where {expected} was expected"


class PerformanceTest:
    def __init__(self, bands: Bands, rate: float, resized: bool = False) -> None:
        """`rate` is the share of calm windows that may fail. See `deviations` for `resized`."""
        self._bands, self._rate, self._resized = bands.by_name, rate / _TESTS, resized

    def check(self, outcome: Outcome, labelled: float) -> list[Shortfall]:
        """Test the realized metrics of an outcome, which rest on `labelled` rows."""
        known = performance_statistics(outcome.performance, labelled, labelled)
        names = "accuracy", "roc_auc" if "realized.roc_auc" in known else "f1", "mae"
        tested = [name for name in names if f"realized.{name}" in known and labelled >= MIN_ROWS]
        found = (self._shortfall(name, known, outcome, labelled) for name in tested)
        return [each for each in found if each]

    def margins(self, outcome: Outcome, rows: float) -> tuple[float | None, Metrics | None]:
        """Return the margins of the expected target and of the estimated metrics.

        The labels of all the window's rows would lie within them, at `CONFIDENCE`.
        """

        def margin(name: str) -> float | None:
            if (band := self._bands.get(f"error.{name}")) is None:
                return None
            spread = deviations(self._widen(band, name, outcome), rows, self._resized)
            return student(band.windows - 1, (1 - CONFIDENCE) / 2) * hypot(*spread, band.centre)

        estimated = vars(outcome.performance.estimated or Metrics())
        margins = {name: margin(name) for name, value in estimated.items() if value is not None}
        known = any(each is not None for each in margins.values())
        target = None if outcome.target is None else margin("target")
        return target, Metrics(**margins) if known else None

    def _shortfall(
        self, name: str, known: Statistics, outcome: Outcome, labelled: float
    ) -> Shortfall | None:
        usual, estimate = self._bands.get(f"realized.{name}"), known.get(f"estimated.{name}")
        band, expectations = usual, [usual.centre] if usual else []
        if estimate is not None:
            band = self._bands.get(f"error.{name}", None if name in _LOSSES else _UNKNOWN)
            expectations.append(estimate.value + (band.centre if band else 0))
        if band is None:
            return None
        expected = max(expectations) if name in _LOSSES else min(expectations)
        if name in _LOSSES:
            step = _WORST_ERROR * expected / labelled
        elif name == "accuracy":
            step = 1 / labelled
        else:  # These rest on the rows of the rarer class.
            rate = outcome.label.mean if outcome.label else outcome.target
            step = 1 / max(labelled * (0.5 if rate is None else min(rate, 1 - rate)), 1)
        band, floor = self._widen(band, name, outcome), _thresholds(name, expected)[0]
        room = expected if name in _LOSSES else 1 - expected
        reach = limit(band, labelled, self._rate, self._resized, floor=floor, step=step, room=room)
        spread = deviations(band, labelled, self._resized)
        return Shortfall(name, known[f"realized.{name}"].value, expected, reach, *spread)

    def _widen(self, band: Band, name: str, outcome: Outcome) -> Band:
        """Allow for a window whose rows are harder, or of a rarer class, than the reference's."""
        estimated = outcome.performance.estimated or Metrics()
        if name in _LOSSES or getattr(estimated, "mae", None) is not None:
            usual, now = self._bands.get("estimated.mae"), getattr(estimated, "mae", None)
            growth = max(now / usual.centre, 1) if now and usual and usual.centre else 1
            return replace(band, noise=band.noise * growth, between=band.between * growth)
        variance = self._variance_ratio("target", outcome.target)
        if name != "target":
            own = self._variance_ratio(f"estimated.{name}", getattr(estimated, name))
            variance = own if name == "accuracy" else own / variance
        return replace(band, noise=band.noise * sqrt(max(variance, 1)))

    def _variance_ratio(self, name: str, share: float | None) -> float:
        """Return the binomial variance of a share, over that of the reference's."""
        usual = self._bands.get(name)
        if usual is None or share is None:
            return 1.0
        now, before = (max(each * (1 - each), 1e-6) for each in (share, usual.centre))
        return now / before


def _thresholds(metric: str, expected: float) -> tuple[float, ...]:
    if metric in _LOSSES:
        return tuple(max(share * expected, 1e-12) for share in _LOSS_SHORTFALL)
    return _SHORTFALL
