"""Moving a null model to accepted windows: the tests that touch some features get new means.

A few windows cannot show how much windows vary. So each test keeps the overdispersion and the
seasons that it was fitted with, and is widened where the accepted windows or their fewness ask.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import cast

import numpy as np

from streamdrift.baseline.baseline import NullModel
from streamdrift.baseline.seasons import Seasons, TimeSpan
from streamdrift.baseline.ztest import MIN_DEVIATION, Overdispersion, ScoreMoments
from streamdrift.detectors.base import CalibrationSample, Population
from streamdrift.detectors.mean_tests import MeanTests
from streamdrift.detectors.shares import Shares
from streamdrift.encoder.binning import Binning
from streamdrift.encoder.copula import GaussianCopula
from streamdrift.records.batch import Flags, Floats, Ints
from streamdrift.sketches import SummaryStack
from streamdrift.sketches.sample import RowSample
from streamdrift.sketches.sketch import Sketch

# Student's t with this many degrees of freedom is the normal quantile, which independent rows get.
_MANY_WINDOWS = 1_000


@dataclass(frozen=True)
class Change:
    """What is accepted. Each mask has an entry for each feature."""

    binning: Binning
    detectors: Sequence[str]
    accepted: Flags
    drifting: Flags
    """Features that are not accepted, and drift in the same windows."""
    sample: RowSample

    def touches(self, features: Ints, mask: Flags | None = None) -> Flags:
        """Say which tests look at one of these features. `EVERY_FEATURE` is the last index."""
        mask = self.accepted if mask is None else mask
        return np.asarray(np.append(mask, mask.any())[features].any(axis=0))


def rebase_null(
    change: Change,
    copula: GaussianCopula,
    null: NullModel,
    windows: Sequence[Sketch],
    spans: Sequence[TimeSpan | None],
) -> NullModel:
    total = Sketch.total(windows)
    sketch = _mix_sketches(change, copula, null.sketch, total)
    old, new = (
        MeanTests(Population(change.binning, copula, each), change.detectors)
        for each in (null.sketch, sketch)
    )
    touched, like = change.touches(new.features), _counterparts(old, new)
    values, present = new.measure(SummaryStack(windows))
    rows = np.where(present < 2, 0, present).astype(np.float64)
    touched &= rows.any(axis=0)  # A feature that is wholly missing keeps its other tests.

    # A season's offsets hold as far as the feature's values are still the same.
    kept = 1 - np.where(touched, _distances(null.sketch, total)[new.features].max(axis=0), 0)
    seasons = null.seasons and _at_tests(null.seasons, like, kept)
    if seasons is not None:
        during = [span and seasons.during(span) for span in spans]
        values = values - [each.offsets if each else np.zeros(len(new)) for each in during]
    means = (values * rows).sum(axis=0) / np.maximum(rows.sum(axis=0), 1)

    learned = _moments(change, copula, new, rows.sum(axis=0))
    fields = zip(astuple(learned), astuple(null.moments), strict=True)
    moments = ScoreMoments(*(np.where(touched, now, was[like]) for now, was in fields))
    seen = Overdispersion.fit((values - means) * (rows > 0), rows, moments)
    # A test that also looks at a drifting feature must allow for that feature's recovery.
    mixed = change.touches(new.features, change.drifting) * np.abs(means - null.means[like])
    extra = np.where(touched, seen.reach + mixed, 0)

    def widen(fitted: Overdispersion, lost: Floats | float = 0.0) -> Overdispersion:
        between = fitted.between[like] * (1 + touched / len(windows))
        return Overdispersion(between, np.maximum(fitted.reach[like] + lost, extra), fitted.windows)

    overdispersion = null.overdispersion
    if overdispersion is None and extra.any():
        overdispersion = Overdispersion(np.zeros(len(old)), np.zeros(len(old)), _MANY_WINDOWS)
    if null.seasons and seasons:
        lost = (1 - kept) * np.abs(null.seasons.offsets).max(axis=0)[like]
        unknown = change.accepted[change.binning.schema.select("numeric")]
        seasons = replace(
            seasons,
            overdispersion=widen(seasons.overdispersion, lost),
            means=np.where(unknown, np.nan, seasons.means),
        )
    means = np.where(touched, means, null.means[like])
    return NullModel(sketch, means, moments, overdispersion and widen(overdispersion), seasons)


def _mix_sketches(change: Change, copula: GaussianCopula, old: Sketch, new: Sketch) -> Sketch:
    """Return the accepted features as `new` has them, and the others as `old` has."""
    if change.accepted.all():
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


def _counterparts(old: MeanTests, new: MeanTests) -> Ints:
    """Return the old test that is most like each new one. Only runs of bins can differ."""
    found = []
    for name, detector in new.detectors.items():
        own = np.arange(detector.tests)
        if isinstance(detector, Shares):
            own = _nearest_runs(cast(Shares, old.detectors[name]), detector)
        found.append(old.at[name].start + own)
    return np.concatenate(found)


def _nearest_runs(old: Shares, new: Shares) -> Ints:
    nearest = np.zeros(new.tests, np.int64)
    for feature in np.intersect1d(old.features[0], new.features[0]):
        were, are = (np.flatnonzero(each.features[0] == feature) for each in (old, new))
        apart = np.abs(old.first[were] - new.first[are, None])
        apart += np.abs(old.stop[were] - new.stop[are, None])
        nearest[are] = were[apart.argmin(axis=1)]
    return nearest


def _at_tests(seasons: Seasons, like: Ints, kept: Floats) -> Seasons:
    offsets = (seasons.offsets[:, like] * kept).astype(np.float32)
    return replace(seasons, offsets=offsets, patterns=seasons.patterns[like])


def _moments(
    change: Change, copula: GaussianCopula, tests: MeanTests, rows: Floats
) -> ScoreMoments:
    scores = copula.scoring.scores(change.sample.bins, change.sample.keys)
    errors = copula.projection.errors(scores).astype(np.float64)
    moments = tests.moments(CalibrationSample(scores - scores.mean(axis=1, keepdims=True), errors))
    # Values beyond the reference's range all have one score, and shifts are measured in its units.
    at = tests.at["location"]
    moments.variance[at] = np.maximum(moments.variance[at], MIN_DEVIATION**2)
    return replace(moments, rows=np.minimum(moments.rows, rows).clip(1))
