"""Moving a null model to accepted windows: the tests that touch some features get new means.

A few windows cannot show how much windows vary. So each test keeps the overdispersion and the
seasons that it was fitted with, and is widened where the accepted windows or their fewness ask.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from streamdrift.baseline.baseline import NullModel
from streamdrift.baseline.seasons import TimeSpan
from streamdrift.baseline.ztest import MIN_DEVIATION, Overdispersion, ScoreMoments
from streamdrift.detectors.base import EVERY_FEATURE, CalibrationSample, Population
from streamdrift.detectors.mean_tests import MeanTests
from streamdrift.detectors.shares import Shares
from streamdrift.encoder.binning import Binning
from streamdrift.encoder.copula import MAX_SCORE, GaussianCopula
from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches import SummaryStack
from streamdrift.sketches.sample import RowSample
from streamdrift.sketches.sketch import Sketch

# Student's t with this many degrees of freedom is the normal quantile, which independent rows get.
_MANY_WINDOWS = 1_000
_ALIKE = 6  # On a stream that wanders, so many windows in a row tell about as much as one does.
_BEYOND_REACH = MAX_SCORE**2  # No mean of scores, or of their products, moves this far.


@dataclass(frozen=True)
class Change:
    """What is accepted. Each mask has an entry for each feature."""

    binning: Binning
    detectors: Sequence[str]
    accepted: Flags
    drifting: Flags
    """Features that are not accepted, and drift in the same windows."""
    unresolved: Flags
    """Accepted features whose values the bins no longer tell apart."""
    sample: RowSample
    whole: bool
    """Nothing stays of the baseline in force, neither a feature nor an output."""

    def touches(self, features: Ints, mask: Flags | None = None) -> Flags:
        """Say which tests look at one of these features. `EVERY_FEATURE` is the last index."""
        mask = self.accepted if mask is None else mask
        return np.asarray(np.append(mask, mask.any())[features].any(axis=0))


def rebase_null(
    change: Change,
    copula: GaussianCopula,
    nulls: tuple[NullModel, NullModel],
    windows: Sequence[Sketch],
    spans: Sequence[TimeSpan | None],
) -> NullModel:
    """Take the null model that was fitted, and the one in force, which the other tests keep.

    The accepted tests start from the fitted one, so that no widening adds up over many accepts.
    """
    total = Sketch.total(windows)
    sketch = _mix_sketches(change, copula, nulls[1].sketch, total)
    *olds, tests = (
        MeanTests(Population(change.binning, copula, each), change.detectors)
        for each in (nulls[0].sketch, nulls[1].sketch, sketch)
    )
    fitted, kept = (_lay_out(null, old, tests) for null, old in zip(nulls, olds, strict=True))
    moved, measured = _move(change, tests, fitted, windows, spans)
    # A feature that is wholly missing keeps its other tests.
    return _select(change.touches(_inputs(tests)) & measured, moved, kept, sketch)


def _move(
    change: Change,
    tests: MeanTests,
    null: NullModel,
    windows: Sequence[Sketch],
    spans: Sequence[TimeSpan | None],
) -> tuple[NullModel, Flags]:
    """Move every test to the windows, and say which of them had rows."""
    values, present = tests.measure(SummaryStack(windows))
    rows, inputs = np.where(present < 2, 0, present).astype(np.float64), _inputs(tests)
    seasons, lost = null.seasons, np.zeros(len(tests))
    if seasons is not None:
        # A season's offsets hold as far as the feature's values are still the same.
        changed = _distances(null.sketch, Sketch.total(windows))[inputs].max(axis=0)
        lost = changed * np.abs(seasons.offsets).max(axis=0)
        seasons = replace(seasons, offsets=(seasons.offsets * (1 - changed)).astype(np.float32))
        during = [span and seasons.during(span) for span in spans]
        values = values - [each.offsets if each else np.zeros(len(tests)) for each in during]
    means = (values * rows).sum(axis=0) / np.maximum(rows.sum(axis=0), 1)
    moments = _moments(change, tests, rows.sum(axis=0))
    seen = Overdispersion.fit((values - means) * (rows > 0), rows, moments).reach
    # No window shows what a test will give once a drifting feature that it looks at has recovered.
    unknown = change.touches(inputs, change.drifting)
    if null.overdispersion is not None:
        # Nor how it wanders once an unresolved feature's score has stopped following the others.
        joint = (inputs[0] != inputs[1]) | (inputs[0] == EVERY_FEATURE)
        unknown |= joint & change.touches(inputs, change.unresolved)
    seen = np.where(unknown, _BEYOND_REACH, seen)

    def widen(fitted: Overdispersion, lost: Floats | float = 0.0) -> Overdispersion:
        between = fitted.between * (1 + min(_ALIKE / len(windows), 1))
        return Overdispersion(between, np.maximum(fitted.reach + lost, seen), fitted.windows)

    if seasons is not None:
        accepted = change.accepted[change.binning.schema.select("numeric")]
        seasons = replace(
            seasons,
            overdispersion=widen(seasons.overdispersion, lost),
            means=np.where(accepted, np.nan, seasons.means),
        )
    overdispersion = widen(null.overdispersion or _none(len(tests)))
    return NullModel(null.sketch, means, moments, overdispersion, seasons), rows.sum(axis=0) > 0


def _select(touched: Flags, moved: NullModel, kept: NullModel, sketch: Sketch) -> NullModel:
    def pick(new: Any, old: Any, *names: str) -> Any:
        chosen = {it: np.where(touched, getattr(new, it), getattr(old, it)) for it in names}
        return replace(new, **chosen)

    before, seasons = kept.overdispersion or _none(len(touched)), moved.seasons
    overdispersion = pick(moved.overdispersion, before, "between", "reach")
    if kept.overdispersion is None and not overdispersion.reach.any():
        overdispersion = None
    if seasons and kept.seasons:
        seasonal = pick(seasons.overdispersion, kept.seasons.overdispersion, "between", "reach")
        means = np.where(np.isnan(kept.seasons.means), np.nan, seasons.means)
        seasons = replace(
            pick(seasons, kept.seasons, "offsets"), overdispersion=seasonal, means=means
        )
    moments = pick(moved.moments, kept.moments, "variance", "skew", "rows")
    return NullModel(
        sketch, np.where(touched, moved.means, kept.means), moments, overdispersion, seasons
    )


def _none(tests: int) -> Overdispersion:
    return Overdispersion(np.zeros(tests), np.zeros(tests), _MANY_WINDOWS)


def _inputs(tests: MeanTests) -> Ints:
    """Return the features that each test's value depends on, in the form of `features`."""
    found = ((each.imputed(), each.features) for each in tests.detectors.values())
    return np.concatenate([own if used is None else used for used, own in found], axis=1)


def _lay_out(null: NullModel, old: MeanTests, new: MeanTests) -> NullModel:
    """Give each new test the entries of the old one that is most like it."""
    found = []
    for name, detector in new.detectors.items():
        own = np.arange(detector.tests)
        if isinstance(detector, Shares):  # Only its tests follow the histograms.
            own = _nearest_runs(cast(Shares, old.detectors[name]), detector)
        found.append(old.at[name].start + own)
    like = np.concatenate(found)

    def take(record: Any, *names: str) -> Any:
        return record and replace(record, **{it: getattr(record, it)[..., like] for it in names})

    seasons = null.seasons and replace(
        take(null.seasons, "offsets", "patterns"),
        overdispersion=take(null.seasons.overdispersion, "between", "reach"),
    )
    moments = take(null.moments, "variance", "skew", "rows")
    overdispersion = take(null.overdispersion, "between", "reach")
    return NullModel(null.sketch, null.means[like], moments, overdispersion, seasons)


def _mix_sketches(change: Change, copula: GaussianCopula, old: Sketch, new: Sketch) -> Sketch:
    """Return the accepted features as `new` has them, and the others as `old` has."""
    if change.whole:
        return new
    scale, accepted = old.rows / new.rows, change.accepted
    return Sketch(
        np.where(accepted[:, None], scale_counts(new.counts, scale), old.counts),
        np.where(accepted, scale * new.scores, old.scores),
        np.where(accepted, scale * new.squares, old.squares),
        np.where(change.touches(copula.pairs), scale * new.products, old.products),
        scale * new.residuals,
        scale * new.errors,
    )


def scale_counts(counts: Ints, scale: float) -> Ints:
    """Round the running totals, so that every feature's counts still add up to the same rows."""
    scaled: Ints = np.diff(np.rint(scale * counts.cumsum(axis=1)).astype(np.int64), prepend=0)
    return scaled


def _distances(old: Sketch, new: Sketch) -> Floats:
    """Return each feature's total variation distance, and then the largest."""
    distances = np.abs(old.counts / old.rows - new.counts / new.rows).sum(axis=1) / 2
    return np.append(distances, distances.max())


def _nearest_runs(old: Shares, new: Shares) -> Ints:
    nearest = np.zeros(new.tests, np.int64)
    for feature in np.intersect1d(old.features[0], new.features[0]):
        were, are = (np.flatnonzero(each.features[0] == feature) for each in (old, new))
        apart = np.abs(old.first[were] - new.first[are, None])
        apart += np.abs(old.stop[were] - new.stop[are, None])
        nearest[are] = were[apart.argmin(axis=1)]
    return nearest


def _moments(change: Change, tests: MeanTests, rows: Floats) -> ScoreMoments:
    copula = tests.population.copula
    scores = copula.scoring.scores(change.sample.bins, change.sample.keys)
    errors = copula.projection.errors(scores).astype(np.float64)
    moments = tests.moments(CalibrationSample(scores - scores.mean(axis=1, keepdims=True), errors))
    # Values beyond the reference's range all have one score, and shifts are measured in its units.
    at = tests.at["location"]
    moments.variance[at] = np.maximum(moments.variance[at], MIN_DEVIATION**2)
    return replace(moments, rows=np.minimum(moments.rows, rows).clip(1))
