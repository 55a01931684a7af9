"""A reference's profile: what figures draw of it."""

from itertools import pairwise

import numpy as np

from streamdrift.baseline.baseline import Baseline, History
from streamdrift.baseline.histograms import Histograms
from streamdrift.encoder import Encoder
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.events import Window, to_datetime
from streamdrift.records.measures import ReconstructionError
from streamdrift.records.outputs import SCORE_BINS
from streamdrift.records.profile import Profile, ReferenceProfile


def profile(encoder: Encoder, baseline: Baseline) -> ReferenceProfile:
    schema, sketch, targets = encoder.schema, baseline.sketch, baseline.target_sums
    histograms = Histograms(encoder.binning, sketch.counts, baseline.totals)
    shares = histograms.merge(sketch.counts) / sketch.present[:, None]
    means = _mean(*map(histograms.merge, (targets.sums, targets.rows))) if targets else None
    numbers = histograms.reference.get("numeric")
    statistics = np.array([numbers.mean, numbers.deviation]).T.tolist() if numbers else []
    features = {}
    for at, (name, size) in enumerate(zip(schema.names, histograms.sizes, strict=True)):
        groups, by_bin = histograms.groups[at], None if means is None else means[at, :size].tolist()
        if schema.kinds[at] == "numeric":
            labels, edges = histograms.labels(at, groups), histograms.edges(at, groups)
            mean, deviation = statistics[schema.slot(at)]
        else:
            labels, edges, mean, deviation = histograms.categories(at), None, None, None
        missing = 1 - float(sketch.present[at] / sketch.rows)
        features[name] = Profile(
            labels, edges, shares[at, :size].tolist(), by_bin, mean, deviation, missing
        )
    usual = encoder.task.measure_reference(baseline.totals)
    score = _score(baseline.totals["score_counts"], targets.by_score) if targets else None
    history = _windows(baseline.history)
    estimated = usual.performance.estimated
    segments = _segments(encoder, baseline, histograms)
    return ReferenceProfile(
        features, score, usual.target, history, estimated, encoder.task.target, segments
    )


def _segments(
    encoder: Encoder, baseline: Baseline, histograms: Histograms
) -> dict[str, list[list[float]]]:
    found = {}
    for key, null in enumerate(baseline.calibration.segments):
        if null is not None and encoder.segmentation is not None:
            shares = histograms.merge(null.sketch.counts) / null.sketch.present[:, None].clip(1)
            found[encoder.segmentation.name(key)] = [
                shares[at, :size].tolist() for at, size in enumerate(histograms.sizes)
            ]
    return found


def _score(counts: Ints, target_sums: Floats) -> Profile | None:
    if not counts.any():
        return None
    edges = np.arange(SCORE_BINS + 1) / SCORE_BINS
    labels = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    # Where the reference has no scores, the best guess at the target is the score itself.
    target = np.where(counts, target_sums / counts.clip(1), (edges[:-1] + edges[1:]) / 2)
    return Profile(labels, edges.tolist(), (counts / counts.sum()).tolist(), target.tolist())


def _mean(sums: Floats, rows: Floats) -> Floats:
    """Return the mean in each group, and the overall mean in a group without rows."""
    overall = sums.sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True).clip(1)
    means: Floats = np.where(rows > 0, sums / rows.clip(1), overall)
    return means


def _windows(history: History) -> list[tuple[Window, ReconstructionError]]:
    windows = []
    for at, (value, lower, upper) in enumerate(history.errors.T.tolist()):
        start = end = index = None
        if history.spans is not None:
            start, end = map(to_datetime, history.spans[:, at].tolist())
        if history.indexes is not None:
            index = int(history.indexes[at])
        error = ReconstructionError(value)
        if np.isfinite(upper):
            error = ReconstructionError.within(value, lower, upper)
        windows.append((Window(start, end, int(history.rows[at]), index), error))
    return windows
