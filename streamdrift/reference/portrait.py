"""A reference's portrait: what figures draw of it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamdrift.detectors.performance import performance, target_rate
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.events import Window, to_datetime
from streamdrift.records.measures import ReconstructionError
from streamdrift.records.profile import Portrait, Profile
from streamdrift.reference.encoder import SCORE_BINS, Totals
from streamdrift.reference.histograms import Histograms
from streamdrift.sketches.sketch import Sketch


@dataclass(frozen=True)
class Concepts:
    """The concept of the reference's rows, added up by bin."""

    sums: Floats
    """For each bin of each feature."""
    rows: Floats
    """How many of those bins' rows have a concept."""
    by_score: Floats


@dataclass(frozen=True)
class History:
    """The reconstruction error in the reference's own windows."""

    rows: Ints
    errors: Floats
    """Three rows: the value, and the lower and upper ends of its band, or NaN."""
    spans: Ints | None
    """Two rows: the start and the end."""
    indexes: Ints | None


def draw(
    names: tuple[str, ...],
    histograms: Histograms,
    sketch: Sketch,
    totals: Totals,
    concepts: Concepts | None,
    history: History,
) -> Portrait:
    counts = histograms.merge(sketch.counts)
    concept = None
    if concepts is not None:
        concept = _mean(histograms.merge(concepts.sums), histograms.merge(concepts.rows))
    features = {}
    for at, (name, size) in enumerate(zip(names, histograms.sizes, strict=True)):
        groups, rows = histograms.groups[at], int(sketch.present[at])
        edges, mean, deviation = None, None, None
        if at < len(totals.sums):
            labels, edges = histograms.labels(at, groups), histograms.edges(at, groups)
            mean = float(totals.sums[at].sum() / rows)
            deviation = float(np.sqrt(totals.squares[at] / rows))
        else:
            labels = histograms.categories(at)
        shares = (counts[at, :size] / rows).tolist()
        by_bin = None if concept is None else concept[at, :size].tolist()
        features[name] = Profile(labels, edges, shares, by_bin, mean, deviation)
    if concepts is None:
        return Portrait(features, None, None, _windows(history))
    return Portrait(
        features,
        _score(totals.score_counts, concepts.by_score),
        target_rate(totals.outcomes),
        _windows(history),
        performance(totals.outcomes).estimated,
    )


def _score(counts: Ints, concept_sums: Floats) -> Profile | None:
    if not counts.any():
        return None
    edges = np.arange(SCORE_BINS + 1) / SCORE_BINS
    labels = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    # Where the reference has no scores, the best guess at the concept is the score itself.
    concept = np.where(counts, concept_sums / counts.clip(1), (edges[:-1] + edges[1:]) / 2)
    return Profile(labels, edges.tolist(), (counts / counts.sum()).tolist(), concept.tolist())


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
            error = ReconstructionError(value, lower, upper, not lower <= value <= upper)
        windows.append((Window(start, end, int(history.rows[at]), index), error))
    return windows
