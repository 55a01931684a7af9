"""Pipeline faults and sudden changes: two tests of each statistic in a window's trace.

The *range* test asks whether the statistic lies far outside all of the reference's windows. The
*step* test asks whether it has just left its forecast from the windows before, which sees a break
through a season. `fault_findings` decides which feature is to blame.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from streamdrift.baseline.baseline import TRACE_BUDGET, Calibration
from streamdrift.baseline.trace_baseline import Steps, TraceBaseline, thinness_of
from streamdrift.baseline.traces import Statistic, Trace
from streamdrift.baseline.ztest import HEADROOM
from streamdrift.config.detection import Thresholds
from streamdrift.detectors.steps import Stepped, follow, median
from streamdrift.records.batch import Floats, Ints

HISTORY = 12
"""How many earlier judged windows an assessment looks at."""

NEITHER, RISE, FALL, BOTH = (0, 0), (1, 0), (0, 1), (1, 1)


class Rule(NamedTuple):
    steps: tuple[int, int]
    ranges: tuple[int, int]
    """The directions in which a step counts, and in which leaving the reference's range does."""
    effect: float
    """The smallest change that counts, on the statistic's own scale."""
    noise: float = 0.0
    """Its standard error times √n, unless the baseline holds its moments."""
    gross: float = np.inf
    """So far beyond the reference's extreme window is drift, however much its windows vary."""


# Effects and gross changes were chosen on the four streams of `benchmarks.streams`, as round
# numbers that their clean runs seldom reach. A share's noise is 1. It is 1.6 for one that may reach
# 0 or 1, where the angle's tail is longer, and less for zeros, of which a reference often has none
# at all.
RULES = {
    Statistic.MEAN: Rule(BOTH, BOTH, 0.1, gross=0.6),
    Statistic.LOW: Rule(BOTH, NEITHER, 0.1),
    Statistic.HIGH: Rule(BOTH, NEITHER, 0.1),
    Statistic.SPREAD: Rule(BOTH, FALL, 0.3, 1.0, gross=1.5),
    Statistic.COMMONEST: Rule(RISE, RISE, 0.3, 1.6, gross=0.8),
    Statistic.REPEATS: Rule(RISE, RISE, 0.2, 0.7, gross=0.8),
    Statistic.ZEROS: Rule(RISE, RISE, 0.15, 0.8, gross=0.5),
    Statistic.FINE: Rule(BOTH, RISE, 0.8, 1.6, gross=0.8),
    Statistic.COARSE: Rule(BOTH, RISE, 0.8, 1.6, gross=0.8),
    Statistic.RESIDUAL: Rule(BOTH, NEITHER, 0.2),
    Statistic.MISFIT: Rule(RISE, NEITHER, 1.0, 1.0),
    Statistic.FIT: Rule(FALL, NEITHER, 0.4, 0.7),
    Statistic.COHERENCE: Rule(FALL, NEITHER, 0.5, 1.5),
    Statistic.SMOOTHNESS: Rule(FALL, FALL, 0.4, 0.6, gross=0.4),
    Statistic.MISSING: Rule(RISE, NEITHER, 0.3, 1.0),
    Statistic.NEW: Rule(RISE, NEITHER, 0.2, 1.0),
}
_UNTESTED = Rule(NEITHER, NEITHER, np.inf)

RELATIONS = [Statistic.RESIDUAL, Statistic.MISFIT, Statistic.FIT, Statistic.COHERENCE]
"""The statistics of a feature that a fault in another one can move."""


class FaultResults(NamedTuple):
    """Each array has a leading axis over the windows, and then the shape of a trace."""

    values: Floats
    ranges: Floats
    steps: Floats
    """The two tests' strengths."""
    before: Floats
    """The level from which a statistic stepped."""
    ages: Ints
    """How many windows ago it stepped."""
    earlier: Floats
    """The traces of the windows before, on a second axis. NaN stands for those that it lacks."""

    @property
    def by_feature(self) -> Floats:
        strengths: Floats = np.maximum(self.ranges, self.steps).max(axis=-2)
        return strengths

    @property
    def own(self) -> Floats:
        """Each feature's strongest test, among those that no other feature can sway."""
        strengths: Floats = np.delete(np.maximum(self.ranges, self.steps), RELATIONS, -2).max(
            axis=-2
        )
        return strengths

    def before_step(self, age: int) -> Trace:
        """Return the mean of the two traces before a step of that age, for a single window."""
        recent = self.earlier[: len(self.earlier) - age][-2:]
        known = np.isfinite(recent).sum(axis=0)
        mean: Trace = np.nansum(recent, axis=0) / np.where(known, known, np.nan)
        return mean

    def select(self, window: int) -> "FaultResults":
        return FaultResults(*(each[window] for each in self))


class FaultTests:
    def __init__(self, usual: TraceBaseline, rate: float, effect_floor: float) -> None:
        """`rate` is the share of calm windows that all these tests together may flag."""
        rules = zip(*(RULES.get(each, _UNTESTED) for each in Statistic), strict=True)
        self._steps, self._ranges, effect, noise, gross = (
            np.array(it).T[..., None] for it in rules
        )
        tails = (self._steps + self._ranges).sum(axis=0) * np.isfinite(usual.centre)
        each = rate / max(tails.sum(), 1)
        z, t = -special.ndtri(each), -special.stdtrit(max(usual.windows - 1, 1), each)
        units = np.ones(usual.centre.shape)
        units[Statistic.MEAN : Statistic.SPREAD] = 1 if usual.scale is None else usual.scale
        effect = units * np.maximum(effect, effect_floor)
        self._effect = np.where(np.isnan(usual.centre), np.nan, effect)
        # Bernstein's bound has a sixth of the skew. A quarter allows for the reference's own luck.
        self._sampling = z * np.maximum(np.sqrt(usual.variance), noise), z**2 * usual.skew / 4
        extremes = np.array([usual.highest - usual.centre, usual.centre - usual.lowest])
        self._wander = np.maximum(t * usual.deviation, HEADROOM * extremes)
        self._gross = extremes + units * np.maximum(gross, effect_floor)
        floor, steps = self._floor(usual.centre[Statistic.ROWS]), usual.steps
        moves = np.nan if steps is None else np.maximum(t * steps.deviation, steps.reach)
        self.usual = usual
        self.range_limits: Floats = np.maximum(
            floor, np.minimum(self._wander, self._gross).max(axis=0)
        )
        """How far from the centre a usual window is out of range on either side."""
        self.step_limits: Floats = np.maximum(floor, moves)
        """The smallest step that counts in a usual window, after steady ones. NaN if none does."""

    @classmethod
    def of(cls, calibration: Calibration, thresholds: Thresholds) -> Self | None:
        if calibration.traces is None or thresholds.rule != "calibrated":
            return None
        rate = TRACE_BUDGET * (1 - calibration.embedding_budget) * thresholds.false_alarm_rate
        return cls(calibration.traces, rate, thresholds.effect_floor)

    def decide(self, traces: Floats, earlier: Sequence[Sequence[Trace]]) -> FaultResults:
        series = np.full((len(traces), max(map(len, earlier)) + 1, *traces.shape[1:]), np.nan)
        for own, before in zip(series, earlier, strict=True):
            own[len(own) - 1 - len(before) : -1] = np.reshape(before, (-1, *traces.shape[1:]))
        series[:, -1] = traces
        steps = Stepped.none(traces)
        if self.usual.steps is not None and series.shape[1] > 1:
            steps = self._follow(self.usual.steps, series.swapaxes(0, 1))
        return FaultResults(traces, self.outside(traces), *steps, series[:, :-1])

    def outside(self, traces: Floats) -> Floats:
        """Return the strengths of the range tests."""
        thin = np.sqrt(thinness_of(traces, self.usual.centre))
        gaps, floor = traces - self.usual.centre, self._floor(traces[..., Statistic.ROWS, None, :])
        rise, fall = (
            counted * gaps / np.maximum(np.minimum(wander * thin, gross), floor)
            for counted, wander, gross in zip(self._ranges, self._wander, self._gross, strict=True)
        )
        strengths: Floats = np.fmax(np.fmax(rise, -fall), 0)
        return strengths

    def _floor(self, rows: Floats) -> Floats:
        """Return what sampling alone may do, or else the smallest effect."""
        rows, (normal, tail) = np.maximum(rows, 1), self._sampling
        floor: Floats = np.maximum(normal / np.sqrt(rows) + tail / rows, self._effect)
        return floor

    def _follow(self, steps: Steps, series: Floats) -> Stepped:
        """Take the traces with a first axis over time, and a second over the assessed windows."""
        centre, found = self.usual.centre, Stepped.none(series[-1])
        limits = np.full(found.ages.shape, np.where(self._steps.any(0), self.step_limits, np.inf))
        # A regression that has lately fitted badly has less steady residuals too.
        misfit = median(np.exp(series[:-1, :, Statistic.MISFIT] - centre[Statistic.MISFIT]), 1)
        limits[:, Statistic.RESIDUAL] *= np.maximum(misfit, 1)
        # A forecast lies among the earlier values, so most statistics cannot have jumped at all.
        at = windows, rows, features = np.nonzero(
            np.fmax.reduce(series) - np.fmin.reduce(series) > limits
        )
        if len(windows):
            own, kind = series[:, windows, rows, features], (rows, features)
            thinness = thinness_of(series, centre)[:, windows, 0, features]
            stepped = follow(own, thinness, limits[at], steps.gain[kind], centre[kind])
            for everywhere, here in zip(found, stepped, strict=True):
                everywhere[at] = here
            found.strengths[at] *= np.where(own[-1] > stepped.origins, *self._steps[:, rows, 0])
        return found
