"""The smallest shift in each feature that a usual window shows, for the person who ran the fit."""

from collections.abc import Iterator

import numpy as np

from streamdrift.baseline import Baseline
from streamdrift.baseline.traces import Statistic
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.detectors.faults import FaultTests
from streamdrift.detectors.mean_tests import ControlLimits
from streamdrift.encoder import Encoder
from streamdrift.records.batch import Floats
from streamdrift.reference.periods import Periods
from streamdrift.sketches import SummaryStack
from streamdrift.sketches.categories import FIRST_CATEGORY
from streamdrift.sketches.numbers import NUMERIC_BINS
from streamdrift.wording import figures, listing

_MAX_LISTED = 100
_SHIFTS = np.geomspace(0.01, 10, 140)  # In deviations, 5 % apart.
_LEVELS = [Statistic.MEAN, Statistic.LOW, Statistic.HIGH, Statistic.RESIDUAL]


def describe_sensitivity(
    monitor: Monitor,
    encoder: Encoder,
    baseline: Baseline,
    limits: ControlLimits,
    windows: Periods | None,
) -> Iterator[str]:
    """These are the tests' limits, so a shift of just that size shows in half of the windows."""
    if windows is None or monitor.thresholds.rule != "calibrated":
        return
    tests, names = limits.tests, encoder.schema.names
    usual = monitor.window.rows or max(float(np.median(windows.rows)), MIN_ROWS)
    rows = tests.measure(SummaryStack([baseline.sketch])).rows * (usual / baseline.rows)
    start = None if windows.starts is None else int(windows.starts[windows.rows.argmax()])
    span = None if start is None else (start, start + windows.every)
    reach = limits.expect(np.rint(rows), limits.seasons([span]))[1][0]

    gradual = np.full(len(names), np.inf)
    for feature, limit in zip(encoder.copula.varying, reach[tests.at["location"]], strict=True):
        if encoder.schema.kinds[feature] == "numeric":
            gradual[feature] = _shift_for(encoder, baseline, feature, limit)
    sudden, numeric = gradual.copy(), encoder.schema.select("numeric")
    if encoder.probes and (faults := FaultTests.of(baseline.calibration, monitor.thresholds)):
        unit = encoder.probes.deviation
        gradual[numeric] = np.fmin(
            gradual[numeric], faults.range_limits[Statistic.MEAN, numeric] * unit
        )
        steps = np.fmin.reduce(faults.step_limits[_LEVELS, numeric]) * unit
        sudden[numeric] = np.fmin(gradual[numeric], steps)
    if seen := [
        _sizes(names[at], sudden[at], gradual[at]) for at in np.flatnonzero(sudden < np.inf)
    ]:
        yield f"The smallest shift that a window shows: {listing(seen, _MAX_LISTED)}."

    shares, at = [], tests.at["share"]
    for feature, categories in encoder.binning.categorical.items():
        own = reach[at][tests.features[0, at] == feature]
        if len(own) > FIRST_CATEGORY and own[FIRST_CATEGORY] < 1:
            (points,) = figures(100 * own[FIRST_CATEGORY], digits=2)
            shares.append(f"{names[feature]} {points} ({categories.names[0]!r})")
    if shares:
        yield (
            "The smallest change that it shows in the commonest category's share, in percentage "
            f"points: {listing(shares, _MAX_LISTED)}."
        )


def _shift_for(encoder: Encoder, baseline: Baseline, feature: int, limit: float) -> float:
    """Return the shift, up or down, that moves a number's mean normal score by the limit."""
    slot, counts = encoder.schema.slot(feature), baseline.sketch.counts[feature, :NUMERIC_BINS]
    filled = np.flatnonzero(counts)
    values, shares = (
        baseline.totals["sums"][slot, filled] / counts[filled],
        counts[filled] / counts.sum(),
    )
    scores = encoder.copula.scoring.normal[feature, filled]
    assert encoder.binning.deviations is not None
    shifts: Floats = _SHIFTS * encoder.binning.deviations[slot]
    moved = np.interp(values + np.array([shifts, -shifts])[..., None], values, scores) @ shares
    enough = (np.abs(moved - scores @ shares) >= limit).all(axis=0)
    return float(shifts[enough.argmax()]) if enough.any() else np.inf


def _sizes(name: str, sudden: float, gradual: float) -> str:
    (quick,), (slow,) = figures(sudden, digits=2), figures(gradual, digits=2)
    return f"{name} {quick}" + (
        f" ({slow} if gradual)" if quick != slow and gradual < np.inf else ""
    )
