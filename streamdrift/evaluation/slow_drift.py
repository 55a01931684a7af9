"""Slow drift: a lasting shift in a feature's location, too small for any one window to show.

Each feature has an EWMA control chart, kept by river. The chart is anchored on the reference rather
than on its own past, so it also sees an offset that is there from the start. Its control limit
allows for the reference's own sampling error, and for the excess variance and the autocorrelation
of the reference's windows. Charts are kept in units of that limit: a drift starts at ±1.
"""

from collections.abc import Collection
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from river import stats
from scipy import special

from streamdrift.baseline import Baseline
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config.monitor import Monitor
from streamdrift.evaluation.ar1_noise import estimate_ar1_noise
from streamdrift.records.batch import Floats
from streamdrift.records.measures import Finding
from streamdrift.schema import FeatureSchema
from streamdrift.wording import change

# The columns of a trend.
SHIFT = 0  # The location score's mean less its expectation, in deviations of one row's score.
ROWS = 1  # The rows in which the feature is not missing.
MEAN = 2  # In the user's units. NaN for a category.

FADING = 0.15  # The EWMA's λ, in the usual range for small shifts. It remembers about 12 windows.
FLOOR_SHARE = 0.4  # Of the monitor's effect floor: 0.02 deviations by default.
BUDGET_SHARE = 0.015  # Of its false-alarm rate, since one false alarm lasts for many windows.
ABRUPT = 3.0  # A window this many limits out is left to the detectors, and not charted.
ENDED = 8.0  # The log-likelihood ratio of "back to normal" to "still shifted" that ends a drift.
STIRRING = 0.3  # A drift's stretch began when its chart passed this, about one standard error.
MAX_FINDINGS = 5
MEMORY = round(1 / FADING)  # The windows that a chart takes to cross its limit, roughly.


@dataclass
class _Drift:
    """One feature's slow drift, since the window in which its chart crossed the limit."""

    sign: float
    calm: float = 0.0
    """The evidence that it has ended: a cumulative sum of log-likelihood ratios."""


class SlowDrift:
    """Follows one monitor's windows. Give it each window's trend once, in order."""

    def __init__(self, baseline: Baseline, monitor: Monitor) -> None:
        self._features = monitor.input.features
        self._kinds = FeatureSchema.of(monitor.input).kinds
        self._floor = FLOOR_SHARE * monitor.thresholds.effect_floor
        rate = BUDGET_SHARE * monitor.thresholds.false_alarm_rate / len(self._features)
        self._critical = -special.ndtri(rate / 2)
        shifts, rows, means = np.moveaxis(baseline.trends, -1, 0)
        rows = np.where((rows >= MIN_ROWS) & np.isfinite(shifts), rows, 0)
        self._noise, in_chart = estimate_ar1_noise(shifts, rows, FADING)
        # The mean of a feature that is often missing rests on fewer rows, and is less certain.
        present = rows.sum(axis=0)
        self._uncertainty = in_chart + (present.max() + 1) / (present + 1) / baseline.rows
        self._history = shifts, means, rows
        self._charts = [_chart(0.0) for _ in self._features]
        self._drifts: dict[int, _Drift] = {}
        self._accepted: dict[int, float] = {}
        """The variance of each accepted feature's new centre."""
        self._stretches = np.zeros((len(self._features), 2))
        """For each feature, the windows since its chart stirred, and the sum of their means."""

    def update(self, trend: Floats) -> list[Finding]:
        """Take the next window, and return a finding for each drift that holds, largest first."""
        if not len(trend):
            return []  # Windows of another size than the fitted one have no trend.
        usable = (trend[:, ROWS] >= MIN_ROWS) & np.isfinite(trend[:, SHIFT])
        sampling = 1 / np.where(usable, trend[:, ROWS], MIN_ROWS)
        variance = sampling * FADING / (2 - FADING) + self._uncertainty
        if self._accepted:
            variance[list(self._accepted)] += list(self._accepted.values())
        deviation = np.sqrt(variance)
        limits = np.maximum(self._critical * deviation, self._floor)
        shifts = np.where(usable, trend[:, SHIFT] / limits, 0).tolist()

        for feature, (chart, shift) in enumerate(zip(self._charts, shifts, strict=True)):
            if drift := self._drifts.get(feature):
                variance = (sampling[feature] + self._noise[feature]) / limits[feature] ** 2
                self._follow(feature, drift, shift, float(variance))
            elif abs(shift) < ABRUPT:
                chart.update(shift)
                if abs(level := chart.get()) > 1:
                    self._drifts[feature] = _Drift(sign=1.0 if level > 0 else -1.0)

        charted = usable & np.isfinite(trend[:, MEAN]) & (np.abs(shifts) < ABRUPT)
        charted[list(self._drifts)] = np.isfinite(trend[list(self._drifts), MEAN])
        self._stretches[:, 0] += charted
        self._stretches[:, 1] += np.where(charted, trend[:, MEAN], 0)
        still = [
            abs(chart.get()) < STIRRING and at not in self._drifts
            for at, chart in enumerate(self._charts)
        ]
        self._stretches[still] = 0
        largest = sorted(self._drifts, key=lambda at: (-abs(self._charts[at].get()), at))
        return [self._finding(feature) for feature in largest[:MAX_FINDINGS]]

    def accept(self, features: Collection[str], rows: int, windows: int) -> bool:
        """Start these features' charts afresh, or all if none is named. Say if a drift is left."""
        for at, name in enumerate(self._features):
            if name in features or not features:
                self._charts[at] = _chart(0.0)
                self._drifts.pop(at, None)
                self._accepted[at] = 1 / rows + float(self._noise[at]) / windows
        return bool(self._drifts)

    def state(self) -> dict[str, Any]:
        return {
            "levels": [chart.get() for chart in self._charts],
            "drifts": [[feature, *astuple(drift)] for feature, drift in self._drifts.items()],
            "accepted": list(self._accepted.items()),
            "stretches": self._stretches.tolist(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._charts = [_chart(level) for level in state["levels"]]
        self._drifts = {feature: _Drift(*drift[:2]) for feature, *drift in state["drifts"]}
        self._accepted = dict(state.get("accepted", ()))
        # Release 0.1.0 kept no stretches, so those begin anew.
        self._stretches = np.array(state.get("stretches", 0 * self._stretches))

    def _follow(self, feature: int, drift: _Drift, shift: float, variance: float) -> None:
        """Test whether a drift has ended, which its chart alone would be slow to show."""
        chart = self._charts[feature]
        level = max(drift.sign * chart.get(), 1.0)
        drift.calm = max(drift.calm + level * (level / 2 - drift.sign * shift) / variance, 0.0)
        chart.update(min(max(shift, -ABRUPT), ABRUPT))
        if drift.calm > ENDED:
            del self._drifts[feature]
            self._charts[feature] = _chart(0.0)

    def _finding(self, feature: int) -> Finding:
        name, drift = self._features[feature], self._drifts[feature]
        if self._kinds[feature] != "numeric":
            return Finding("slow_drift", [name], f"the mix of {name} has drifted slowly")
        message = f"{name} has drifted slowly {'upward' if drift.sign > 0 else 'downward'}"
        windows, means = self._stretches[feature]
        if windows and (before := self._usual_mean(feature)) is not None:
            after = means / windows
            if drift.sign * (after - before) > 0:
                message += f": mean {change(before, after)}"
        return Finding("slow_drift", [name], message)

    def _usual_mean(self, feature: int) -> float | None:
        """Return the reference's mean, unless its windows' means do not follow their ranks."""
        shifts, means, rows = (column[:, feature] for column in self._history)
        shifts, means, rows = shifts[rows > 0], means[rows > 0], rows[rows > 0]
        if feature in self._accepted or len(rows) < 3 or not (shifts.std() and means.std()):
            return None
        tracks = np.corrcoef(shifts, means)[0, 1] > 0.7
        return float(np.average(means, weights=rows)) if tracks else None


def _chart(level: float) -> stats.EWMean:
    chart = stats.EWMean(fading_factor=FADING)
    chart.update(level)  # river takes the first value as it is.
    return chart
