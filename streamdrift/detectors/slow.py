"""Slow drift: a lasting shift in a feature's location, too small for any one window to show.

Each feature has an EWMA control chart, kept by river. The chart is anchored on the reference rather
than on its own past, so it also sees an offset that is there from the start. Its control limit
allows for the reference's own sampling error, and for the excess variance and the autocorrelation
of the reference's windows. Charts are kept in units of that limit: a drift starts at ±1.
"""

from dataclasses import astuple, dataclass
from typing import Any, Protocol

import numpy as np
from river import stats
from scipy import special

from streamdrift.config.monitor import Monitor
from streamdrift.records.batch import Floats
from streamdrift.records.measures import Finding

# A window's trend has a row per feature, with these columns.
SHIFT = 0  # The location score's mean less its expectation, in deviations of one row's score.
ROWS = 1  # The rows in which the feature is not missing.
MEAN = 2  # In the user's units. NaN for a category.

FADING = 0.2
FLOOR_SHARE = 0.4  # Of the monitor's effect floor: 0.02 deviations by default.
BUDGET_SHARE = 0.02  # Of its false-alarm rate, since one false alarm lasts for many windows.
ABRUPT = 2.7  # A window this many limits out speaks for itself, and starts no slow drift.
ENDED = 8.0  # The log-likelihood ratio of "back to normal" to "still shifted" that ends a drift.
FEWEST_ROWS = 30
MOST_FINDINGS = 5

# How calm windows may wander: the variance as a multiple of sampling's, and the autocorrelation.
SIZES = np.geomspace(0.1, 1e6, 41)
MEMORIES = (0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
FEWEST_WINDOWS, MOST_WINDOWS = 4, 256
POOLING_ROUNDS = 10
CAUTION = 0.9


class Anchor(Protocol):
    """What slow drift needs of a reference."""

    @property
    def rows(self) -> int: ...

    @property
    def trends(self) -> Floats:
        """The trends of its own windows, in order."""


@dataclass
class _Drift:
    """One feature's slow drift, since the window in which its chart crossed the limit."""

    sign: float
    calm: float = 0.0
    """The evidence that it has ended: a cumulative sum of log-likelihood ratios."""
    windows: int = 0
    means: float = 0.0
    """The sum of those windows' means, for the message."""


class SlowDrift:
    """Follows one monitor's windows. Give it each window's trend once, in order."""

    def __init__(self, reference: Anchor, monitor: Monitor) -> None:
        self._features = monitor.input.features
        self._numeric = len(monitor.input.numeric)
        self._floor = FLOOR_SHARE * monitor.thresholds.effect_floor
        rate = BUDGET_SHARE * monitor.thresholds.false_alarm_rate / len(self._features)
        self._critical = -special.ndtri(rate / 2)
        self._wander, wander_in_chart = _wander(reference.trends[-MOST_WINDOWS:])
        # A feature that is often missing is anchored on fewer rows than the reference has.
        present = np.nansum(reference.trends[..., ROWS], axis=0) + 1
        self._uncertainty = wander_in_chart + present.max() / present / reference.rows
        self._usual = _weighted_mean(reference.trends[..., MEAN], reference.trends[..., ROWS])
        self._charts = [_chart(0.0) for _ in self._features]
        self._drifts: dict[int, _Drift] = {}

    def update(self, trend: Floats) -> list[Finding]:
        """Take the next window, and return a finding for each drift that holds, largest first."""
        usable = (trend[:, ROWS] >= FEWEST_ROWS) & np.isfinite(trend[:, SHIFT])
        sampling = 1 / np.where(usable, trend[:, ROWS], FEWEST_ROWS)
        deviation = np.sqrt(sampling * FADING / (2 - FADING) + self._uncertainty)
        limits = np.maximum(self._critical * deviation, self._floor)
        shifts = np.where(usable, trend[:, SHIFT] / limits, 0).tolist()

        for feature, (chart, shift) in enumerate(zip(self._charts, shifts, strict=True)):
            if drift := self._drifts.get(feature):
                variance = (sampling[feature] + self._wander[feature]) / limits[feature] ** 2
                self._follow(feature, drift, shift, float(variance))
            elif abs(shift) < ABRUPT:
                chart.update(shift)
                if abs(level := chart.get()) > 1:
                    self._drifts[feature] = _Drift(sign=1.0 if level > 0 else -1.0)

        for feature, drift in self._drifts.items():
            if np.isfinite(mean := trend[feature, MEAN]):
                drift.windows += 1
                drift.means += float(mean)
        largest = sorted(self._drifts, key=lambda at: (-abs(self._charts[at].get()), at))
        return [self._finding(feature) for feature in largest[:MOST_FINDINGS]]

    def state(self) -> dict[str, Any]:
        return {
            "levels": [chart.get() for chart in self._charts],
            "drifts": [[feature, *astuple(drift)] for feature, drift in self._drifts.items()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._charts = [_chart(level) for level in state["levels"]]
        self._drifts = {feature: _Drift(*drift) for feature, *drift in state["drifts"]}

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
        if feature >= self._numeric:
            return Finding("slow_drift", [name], f"the mix of {name} has drifted slowly")
        message = f"{name} has drifted slowly {'upward' if drift.sign > 0 else 'downward'}"
        before, after = self._usual[feature], drift.means / max(drift.windows, 1)
        # The chart follows ranks. Under heavy tails a mean can go the other way, and would mislead.
        if drift.windows and drift.sign * (after - before) > 0:
            digits = next((n for n in range(3, 15) if f"{before:.{n}g}" != f"{after:.{n}g}"), 15)
            digits = max(digits, len(f"{abs(after):.0f}"))
            message += f": mean {before:.{digits}g} → {after:.{digits}g}"
        return Finding("slow_drift", [name], message)


def _wander(trends: Floats) -> tuple[Floats, Floats]:
    """Return the variance that each feature's wandering adds to one window, and to its chart.

    Beyond the sampling of rows, calm windows may wander as a first-order autoregression. Each
    candidate size and memory is weighed by Whittle's likelihood of the reference's windows. Those
    are few, so features pool their evidence, and the answer is a cautious quantile.
    """
    windows, features = trends.shape[:2]
    if windows < FEWEST_WINDOWS:
        return np.zeros(features), np.zeros(features)
    usable = (trends[..., ROWS] >= FEWEST_ROWS) & np.isfinite(trends[..., SHIFT])
    shifts = np.where(usable, trends[..., SHIFT], np.nan)
    sampling = np.nan_to_num(_weighted_mean(1 / np.fmax(trends[..., ROWS], 1), usable * 1.0), nan=1)
    centred = np.nan_to_num(shifts - _weighted_mean(shifts, usable * 1.0))
    frequencies = np.pi * np.arange(1, windows) / windows
    waves = np.cos(np.outer(frequencies, np.arange(windows) + 0.5))
    power = 2 * (waves @ centred) ** 2 / (sampling * np.maximum(usable.sum(axis=0), 1))

    size, memory = (np.append(0, axis) for axis in np.meshgrid(SIZES, MEMORIES))
    carried = (1 - FADING) * memory
    in_anchor = np.minimum((1 + memory) / (1 - memory) / windows, 1)
    in_chart = size * (FADING / (2 - FADING) * (1 + carried) / (1 - carried) + in_anchor)
    shape = (1 - memory**2) / (1 - 2 * np.outer(np.cos(frequencies), memory) + memory**2)
    spectrum = 1 + size * shape
    likelihood = special.softmax(-(power.T @ (1 / spectrum) + np.log(spectrum).sum(0)) / 2, axis=1)

    # Empirical Bayes, starting from even odds that a feature wanders at all.
    start = prior = np.where(size == 0, 0.5, 0.5 / (len(size) - 1))
    for _ in range(POOLING_ROUNDS):
        posterior = likelihood * prior / (likelihood @ prior)[:, None]
        prior = (posterior.sum(axis=0) + start) / (features + 1)
    order = in_chart.argsort()
    chosen = order[(posterior[:, order].cumsum(axis=1) < CAUTION).sum(axis=1)]
    # Sampling's variance is known, but this is an estimate: the more it counts, the wider a margin.
    margin = 1 + size / (1 + size)
    return size[chosen] * sampling, (margin * in_chart)[chosen] * sampling


def _chart(level: float) -> stats.EWMean:
    chart = stats.EWMean(fading_factor=FADING)
    chart.update(level)  # river takes the first value as it is.
    return chart


def _weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Average over the windows in which a value is known. NaN if there are none."""
    weights = np.where(np.isfinite(values + weights), weights, 0)
    total = weights.sum(axis=0)
    mean: Floats = np.nansum(values * weights, axis=0) / np.where(total > 0, total, np.nan)
    return mean
