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

FADING = 0.15
FLOOR_SHARE = 0.4  # Of the monitor's effect floor: 0.02 deviations by default.
BUDGET_SHARE = 0.01  # Of its false-alarm rate, since one false alarm lasts for many windows.
ABRUPT = 3.0  # A window this many limits out speaks for itself, and starts no slow drift.
ENDED = 6.0  # The log-likelihood ratio of "back to normal" to "still shifted" that ends a drift.
FEWEST_ROWS = 30
FEWEST_WINDOWS = 4
MOST_FINDINGS = 5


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
        self._noise = _Noise.of(reference, len(self._features))
        rate = BUDGET_SHARE * monitor.thresholds.false_alarm_rate / len(self._features)
        self._critical = -special.stdtrit(self._noise.freedom, rate / 2)
        self._usual = _weighted_mean(reference.trends[..., MEAN], reference.trends[..., ROWS])
        self._charts = [_chart(0.0) for _ in self._features]
        self._drifts: dict[int, _Drift] = {}

    def update(self, trend: Floats) -> list[Finding]:
        """Take the next window, and return a finding for each drift that holds, largest first."""
        usable = (trend[:, ROWS] >= FEWEST_ROWS) & np.isfinite(trend[:, SHIFT])
        sampling = 1 / np.where(usable, trend[:, ROWS], FEWEST_ROWS)
        deviation = np.sqrt(sampling * FADING / (2 - FADING) + self._noise.of_chart)
        limits = np.maximum(self._critical * deviation, self._floor)
        shifts = np.where(usable, trend[:, SHIFT] / limits, 0).tolist()

        for feature, (chart, shift) in enumerate(zip(self._charts, shifts, strict=True)):
            if drift := self._drifts.get(feature):
                variance = (sampling[feature] + self._noise.excess[feature]) / limits[feature] ** 2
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


@dataclass(frozen=True)
class _Noise:
    """How a feature's shift varies when nothing drifts, beyond the sampling of a window's rows.

    The excess is taken as a first-order autoregression from window to window.
    """

    excess: Floats
    """Its variance in one window."""
    of_chart: Floats
    """Its variance in the chart, with that of the reference's mean, on which the chart rests."""
    freedom: Floats
    """The degrees of freedom of these estimates."""

    @classmethod
    def of(cls, reference: Anchor, features: int) -> "_Noise":
        shifts, rows = reference.trends[..., SHIFT], reference.trends[..., ROWS]
        usable = (rows >= FEWEST_ROWS) & np.isfinite(shifts)
        windows = usable.sum(axis=0)
        # A feature that is often missing has an anchor of fewer rows than the reference.
        present = np.nansum(rows, axis=0) + 1
        anchor = present.max() / present / reference.rows
        known = np.full(features, np.inf)
        tested = windows >= FEWEST_WINDOWS
        if not tested.any():
            return cls(np.zeros(features), anchor, known)

        windows = np.maximum(windows, FEWEST_WINDOWS)
        weights = np.where(usable, rows, 0)
        centred = np.where(usable, shifts - _weighted_mean(shifts, weights), 0)
        dispersion = (weights * centred**2).sum(axis=0) / (windows - 1)  # 1 for independent rows.
        # One feature's few windows say little, so each is also held to what features have in common.
        common = np.median(dispersion[tested])
        clustered = tested & (special.chdtrc(windows - 1, dispersion * (windows - 1)) < 0.005)
        if common > 1 + 3 * np.sqrt(np.pi / (windows.max() - 1) / tested.sum()):
            clustered, dispersion = tested, np.maximum(dispersion, common)
        if not clustered.any():
            return cls(np.zeros(features), anchor, known)

        # Sampling noise dilutes the autocorrelation of the excess, and a short series hides some.
        lagged = (centred[1:] * centred[:-1]).sum(axis=0) / ((centred**2).sum(axis=0) + 1e-300)
        lagged = np.maximum(lagged, np.median(lagged[clustered]))
        lagged += (1 + 3 * lagged) / windows
        memory = (lagged * dispersion / np.maximum(dispersion - 1, 1e-9)).clip(0, 0.95)
        independent = np.maximum(windows * (1 - memory) / (1 + memory), 2)
        excess = np.where(clustered, dispersion - 1, 0) * windows / (weights.sum(axis=0) + 1)
        excess /= 1 - 1 / independent
        carried = (1 - FADING) * memory
        in_chart = FADING / (2 - FADING) * (1 + carried) / (1 - carried) + 1 / independent
        return cls(excess, anchor + excess * in_chart, np.where(clustered, windows - 1, known))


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
