"""What traces usually look like: where their statistics lie, and how they move between windows."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.baseline.local_level import LocalLevel
from streamdrift.baseline.traces import TAIL, Statistic
from streamdrift.baseline.ztest import MIN_ROWS, headroom, score_moments
from streamdrift.encoder import Encoder
from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches.numbers import NUMERIC_BINS

_GAINS = np.array([0, 0.2, 0.4, 0.6, 0.8])
_PARSIMONY = 0.1  # A gain of 1 must cut the squared errors by this share, to be chosen over 0.
_MIN_WINDOWS = 6  # A statistic that fewer windows have is not tested.
_TAIL_MARGIN = 2.5  # Five standard errors of a share, times √n.
_NEAR_ALL = 1.6  # The standard error times √n of the angle of a share that may reach 1.
_RESIDUAL_SKEW = 3  # In the residual's deviations: twice a normal's, and an exponential's 2.4.


@dataclass(frozen=True)
class Steps:
    """How well each statistic is forecast from the windows before."""

    gain: Floats
    deviation: Floats
    reach: Floats
    """The errors' root mean square, and a margin that covers the worst of them."""


@dataclass(frozen=True)
class TraceBaseline:
    """Each array has the shape of a trace, and NaN for a statistic that is not tested."""

    centre: Floats
    deviation: Floats
    lowest: Floats
    highest: Floats
    """The median of the windows, their root mean square about it, and their extremes."""
    variance: Floats
    skew: Floats
    """For a statistic that is a mean over rows, the moments of one row's part in it. Else 0."""
    windows: int
    steps: Steps | None
    """None for other windows than the fitted ones, which move differently."""
    scale: Floats | None = None
    """After an accept, each feature's deviation over the one that it was fitted with."""
    exact: Flags | None = None
    """And whether its bins no longer tell its values apart, so that its exact sums are tested."""

    @classmethod
    def fit(cls, encoder: Encoder, runs: Floats, counts: Ints, sums: Floats) -> Self:
        """Learn from traces, and from all their rows' count and sum in each bin.

        `runs` has two leading axes: runs of consecutive windows, and the windows of each.
        """
        runs = np.where(runs[:, :, Statistic.ROWS, None] >= MIN_ROWS, runs, np.nan)
        traces = runs.reshape(-1, *runs.shape[2:])
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            enough = np.isfinite(traces).sum(axis=0) >= _MIN_WINDOWS
            centre = np.where(enough, np.nanmedian(traces, axis=0), np.nan)
            thinness = thinness_of(runs, centre)
            gaps = (runs - centre) / np.sqrt(thinness)
            deviation = np.sqrt(np.nanmean(np.square(gaps), axis=(0, 1)))
            lowest, highest = (
                np.where(enough, each(traces, axis=0), np.nan) for each in (np.nanmin, np.nanmax)
            )
            steps = _fit_steps(runs, thinness)
        variance, skew = row_moments(encoder, centre, counts, sums)
        # Any other value of a constant is a change, which the tests of shares already see.
        constant = np.setdiff1d(np.arange(centre.shape[1]), encoder.copula.varying)
        centre[Statistic.MEAN : Statistic.MISSING, constant] = np.nan
        windows = int(np.isfinite(traces).any(axis=(1, 2)).sum())
        return cls(centre, deviation, lowest, highest, variance, skew, windows, steps)


def thinness_of(traces: Floats, centre: Floats) -> Floats:
    """Return how many times fewer values than usual each feature has, and at least 1."""
    rows = np.maximum(traces[..., Statistic.ROWS, None, :], 1)
    thinness: Floats = np.fmax(centre[Statistic.ROWS] / rows, 1)
    return thinness


def _fit_steps(runs: Floats, thinness: Floats) -> Steps:
    """Give each statistic the gain that forecasts it best."""
    errors = np.array([_forecast_errors(runs, thinness, gain) for gain in _GAINS])
    losses = np.nanmean(np.square(errors), axis=1)
    best = np.nan_to_num(losses * (1 + _PARSIMONY * _GAINS[:, None, None])).round(12).argmin(axis=0)
    own = np.take_along_axis(errors, best[None, None], axis=0)[0]
    deviation = np.sqrt(np.nanmean(np.square(own), axis=0))
    return Steps(_GAINS[best], deviation, headroom(np.nan_to_num(np.abs(own))))


def _forecast_errors(runs: Floats, thinness: Floats, gain: Floats) -> Floats:
    levels, found = LocalLevel(gain, runs[:, 0].shape), []
    for values, thin in zip(runs.swapaxes(0, 1), thinness.swapaxes(0, 1), strict=True):
        errors, factors = levels.errors(values, thin)
        levels.update(errors, factors)
        found.append(np.where(factors < 1e3, errors / factors, np.nan))
    return np.concatenate(found)


def row_moments(encoder: Encoder, centre: Floats, counts: Ints, sums: Floats) -> Floats:
    """Return the variances and the skews. A tail's mean moves with the values beyond its edge."""
    assert encoder.probes is not None
    numeric, moments = encoder.schema.select("numeric"), np.zeros((2, *centre.shape))
    counts = counts[numeric, :NUMERIC_BINS]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    values, through = encoder.probes.scale(sums / np.maximum(counts, 1)), shares.cumsum(axis=1)
    # In one window a tail may reach further in than it does in the reference, by sampling alone.
    rows = np.nan_to_num(centre[Statistic.ROWS, numeric, None], nan=MIN_ROWS).clip(1)
    tail = np.minimum(TAIL + _TAIL_MARGIN / np.sqrt(rows), 1 - TAIL)
    low, high = (
        np.take_along_axis(values, (through >= level).argmax(axis=1)[:, None], axis=1)
        for level in (tail, 1 - tail)
    )
    squares = np.square(values - np.vecdot(shares, values)[:, None])
    parts = {
        Statistic.MEAN: values,
        Statistic.LOW: np.minimum(values, low) / TAIL,
        Statistic.HIGH: np.maximum(values, high) / TAIL,
        # The logarithm of a deviation moves by half as much as the variance does.
        Statistic.SPREAD: squares / (2 * np.vecdot(shares, squares)[:, None]).clip(1e-12),
    }
    for statistic, part in parts.items():
        deviations = part - np.vecdot(shares, part)[:, None]
        moments[:, statistic, numeric] = score_moments(deviations, shares)
    moments[0, Statistic.ZEROS] = np.where(centre[Statistic.ZEROS] > np.pi / 2, _NEAR_ALL**2, 0)
    misfit = np.nan_to_num(np.exp(centre[Statistic.MISFIT]), nan=1)
    moments[:, Statistic.RESIDUAL] = misfit**2, _RESIDUAL_SKEW * misfit
    return moments
