"""Moving the baseline of traces to accepted windows.

Values that have left the reference's range, or shrunk to a corner of it, fall into a bin or two,
where no test of ranks can see them move. Their mean and deviation are then taken from their exact
sums, and held to the same limits as before, in their own new deviations.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamdrift.baseline import Baseline
from streamdrift.baseline.trace_baseline import Steps, TraceBaseline, row_moments
from streamdrift.baseline.traces import Statistic, measure_traces
from streamdrift.baseline.ztest import score_moments
from streamdrift.detectors.faults import RELATIONS
from streamdrift.detectors.steps import STEADY_GAIN
from streamdrift.encoder import Encoder
from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches import Summary, SummaryStack
from streamdrift.sketches.numbers import NUMERIC_BINS

_CROWDED = 0.2  # Of a number's values. A bin of the reference holds about a hundredth.
_MIN_SCALE = 1e-4  # Below this, a deviation that is taken from sums of squares is mostly rounding.
_IN_DEVIATIONS = [Statistic.MEAN, Statistic.LOW, Statistic.HIGH]


def unresolved(encoder: Encoder, fitted: Ints, counts: Ints) -> Flags:
    """Say which features have crowded into a bin that is no point mass, given each bin's rows."""
    numeric, found = encoder.schema.select("numeric"), np.zeros(len(counts), bool)
    was, now = (each[numeric, :NUMERIC_BINS] for each in (fitted, counts))
    gained = now / now.sum(1, keepdims=True).clip(1) - was / was.sum(1, keepdims=True).clip(1)
    found[numeric] = (gained * ~encoder.binning.numbers.atom > _CROWDED).any(axis=1)
    return found


def rebase_traces(
    encoder: Encoder,
    fitted: Baseline,
    both: tuple[TraceBaseline, TraceBaseline],
    windows: Sequence[Summary],
    accepted: Flags,
) -> TraceBaseline:
    """`both` holds the traces' baseline as it was fitted, and as it is in force."""
    (first, current), stack = both, SummaryStack.of(windows)
    counts, sums = stack.counts.sum(axis=0), stack.parts["sums"].sum(axis=0)
    exact = accepted & unresolved(encoder, fitted.sketch.counts, counts)
    traces = measure_traces(encoder, stack, exact)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        centre, lowest, highest = (it(traces, 0) for it in (np.nanmedian, np.nanmin, np.nanmax))
    centre[np.isnan(first.centre)] = np.nan

    # Whatever is measured in deviations varies as much more as the values, or their residuals, do.
    logarithms = (centre - first.centre)[[Statistic.SPREAD, Statistic.MISFIT]]
    scale, misfit = np.exp(np.nan_to_num(logarithms)).clip(_MIN_SCALE)
    factors = np.ones(centre.shape)
    factors[_IN_DEVIATIONS], factors[Statistic.RESIDUAL] = scale, misfit
    variance, skew = row_moments(encoder, centre, counts, sums)
    variance[..., exact], skew[..., exact] = _exact_moments(
        encoder, fitted, np.array([variance, skew]), scale
    )[..., exact]

    touched = np.tile(accepted, (len(centre), 1))
    touched[RELATIONS] = True

    def pick(new: Floats, old: Floats) -> Floats:
        return np.where(touched, new, old)

    steps = current.steps
    if first.steps and steps:
        deviation, reach = factors * first.steps.deviation, factors * first.steps.reach
        steps = Steps(steps.gain, pick(deviation, steps.deviation), pick(reach, steps.reach))
    # The new centre is as uncertain as a mean of so few windows. One that wanders may have been
    # anywhere in its range.
    wanders = first.steps is None or first.steps.gain > STEADY_GAIN
    wider = factors * np.sqrt(1 + np.where(wanders, 1, 1 / len(windows)))
    width = factors * (first.highest - first.lowest)
    below = centre - np.where(wanders, width, wider * (first.centre - first.lowest))
    above = centre + np.where(wanders, width, wider * (first.highest - first.centre))
    return replace(
        current,
        centre=pick(centre, current.centre),
        deviation=pick(wider * first.deviation, current.deviation),
        lowest=pick(np.fmin(below, lowest), current.lowest),
        highest=pick(np.fmax(above, highest), current.highest),
        variance=pick(variance * (1 + 1 / len(windows)), current.variance),
        skew=pick(skew, current.skew),
        steps=steps,
        scale=np.where(accepted, scale, 1 if current.scale is None else current.scale),
        exact=np.where(accepted, exact, current.exact is not None and current.exact),
    )


def _exact_moments(encoder: Encoder, fitted: Baseline, moments: Floats, scale: Floats) -> Floats:
    """Return `moments` with those of the exact mean and spread, if the shape is the reference's."""
    numeric, moments = encoder.schema.select("numeric"), moments.copy()
    counts = fitted.sketch.counts[numeric, :NUMERIC_BINS]
    shares, values = counts / counts.sum(1, keepdims=True), fitted.totals["sums"] / counts.clip(1)
    values = values - np.vecdot(shares, values)[:, None]
    values /= np.sqrt(np.vecdot(shares, values**2))[:, None].clip(1e-300)
    variance, skew = score_moments(values, shares)
    moments[:, Statistic.MEAN, numeric] = variance * scale[numeric] ** 2, skew * scale[numeric]
    # The logarithm of a deviation moves by half as much as the variance does.
    moments[:, Statistic.SPREAD, numeric] = score_moments((values**2 - 1) / 2, shares)
    return moments
