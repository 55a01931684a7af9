"""Fitting a reference. This is the only path that imports scikit-learn."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamdrift.config import Monitor
from streamdrift.detectors.battery import Baseline, Battery, Examiner, segment_budget
from streamdrift.detectors.family import Specimen
from streamdrift.detectors.performance import tally
from streamdrift.detectors.tables import Grid, Tables
from streamdrift.detectors.trend import trend
from streamdrift.records.batch import Batch, Floats, Ints
from streamdrift.reference import notes
from streamdrift.reference.calibration import Course, Part, calibrate
from streamdrift.reference.components import (
    correlations,
    fit_components,
    fit_geometry,
    held_out_errors,
)
from streamdrift.reference.concept import Concept, fit_concept
from streamdrift.reference.encoder import (
    SCORE_BINS,
    Encoder,
    Layout,
    Placed,
    Segmentation,
    Totals,
    score_bins,
)
from streamdrift.reference.geometry import Geometry
from streamdrift.reference.histograms import Histograms
from streamdrift.reference.history import fit_bands, record_history
from streamdrift.reference.periods import Periods
from streamdrift.reference.portrait import Concepts
from streamdrift.reference.reference import Reference, Source
from streamdrift.reference.standard import Standard, Standardizer
from streamdrift.reference.validation import validate
from streamdrift.sketches.bins import BINS, Bins, count
from streamdrift.sketches.categories import Categories
from streamdrift.sketches.numbers import LARGEST, NumericBins
from streamdrift.sketches.sample import capacity
from streamdrift.windows.cutting import number

MOST_PAIRS = 8_192
MOST_SEGMENTS = 64
FEWEST_SEGMENT_ROWS = 200

_MOST_SEGMENT_FEATURES = 4_000  # Segments times features, which bounds a summary's size.
_MOST_SEGMENT_PAIRS = 1_024
_SAMPLES = 8  # The reference's sample is as large as this many windows'.
_TABLE_WINDOWS = 200
_TRENDS = 1_000


class _Fitted(NamedTuple):
    geometry: Geometry
    standard: Standard | None
    battery: Battery
    baseline: Baseline
    course: Course
    errors: Floats
    """Each row's reconstruction error."""


def fit(monitor: Monitor, batch: Batch) -> Reference:
    """Learn a monitor's reference from rows of normal data."""
    validate(monitor.input, batch)
    batch, layout, placed = _arrange(monitor, batch)
    bins, rows, every = placed.bins, len(batch), monitor.window.every
    windows = Periods.cut(monitor.window, rows, batch.time)
    # Too few windows cannot show how windows vary. Shorter runs of rows then stand in for them.
    periods = windows if windows is None or windows.suffice else Periods.even(rows)
    part = Part(bins, placed.keys, batch.numeric, periods)
    standard = monitor.reconstruction.encoding == "standard"
    whole = _fit_part(layout, part, every, MOST_PAIRS, placed.squares if standard else None)
    segmentation, segments = _fit_segments(batch, layout, part, every)

    normal, numeric = whole.geometry.scoring.normal, len(batch.numeric)
    concept = fit_concept(bins, normal, numeric, batch.score, batch.label)
    probability, concepts, totals = _apply(concept, batch, placed)
    geometries = tuple(segment and segment.geometry for segment in segments)
    encoder = Encoder(layout, whole.geometry, whole.standard, concept, segmentation, geometries)

    baseline, sampled = whole.baseline, _sample(bins, _SAMPLES)
    sample = bins.take(sampled, axis=1)
    histograms = Histograms(layout, baseline.sketch.counts, placed.sums)
    bands = fit_bands(monitor.window, windows, whole.errors, bins, histograms)
    budget = segment_budget(sum(segment is not None for segment in segments))[0]
    examiner = Examiner(whole.battery, baseline, monitor.thresholds, budget)
    course = Course(*(column[-_TRENDS:] for column in whole.course))
    return Reference(
        source=Source.of(monitor),
        encoder=encoder,
        totals=totals,
        baseline=baseline,
        segments=tuple(segment and segment.baseline for segment in segments),
        tables=_fit_tables(whole, part, sample),
        bands=bands,
        sample=sample,
        sample_concept=None if probability is None else probability[sampled].astype(np.float32),
        concepts=concepts,
        trends=trend(whole.battery, baseline, *course),
        history=record_history(monitor, windows, batch.time, whole.errors, examiner, bands),
        longest_gap=0 if batch.time is None else int(np.diff(np.sort(batch.time)).max()),
        notes=[
            *notes.on_windows(windows),
            *notes.on_encoding(monitor, encoder, baseline),
            *notes.on_variation(monitor, whole.battery, baseline, whole.course),
        ],
    )


def _arrange(monitor: Monitor, batch: Batch) -> tuple[Batch, Layout, Placed]:
    """Fit the bins, and put the rows in their windows' order."""
    batch = replace(batch, numeric=batch.numeric.clip(-LARGEST, LARGEST), place=None)
    layout = Layout(NumericBins.fit(batch.numeric), tuple(map(Categories.fit, batch.categorical)))
    if monitor.window.rows is not None:
        batch = number(batch, monitor.window, 0)[0]
    elif batch.time is None:
        batch = replace(batch, place=np.arange(len(batch)))
    elif (batch.time[1:] < batch.time[:-1]).any():
        batch = batch[batch.time.argsort(kind="stable")]
    return batch, layout, layout.place(batch)


def _fit_part(
    layout: Layout, part: Part, every: int | None, most_pairs: int, squares: Floats | None = None
) -> _Fitted:
    """Fit the tests to some rows. Given the numbers' `squares`, use the standard encoding."""
    bins, numeric = part.bins, len(part.numbers)
    geometry, scores = fit_geometry(bins, part.keys, count(bins), numeric, most_pairs)
    sketch = geometry.sketch(bins, part.keys)
    ordered = part.periods is not None and np.count_nonzero(part.periods.rows) > 1
    folds = (part.periods if part.periods and ordered else Periods.even(sketch.rows)).folds
    errors = held_out_errors(scores, len(geometry.kept), folds)
    standard, shown = None, errors[0]
    if squares is not None:
        pooled = [categories.pooled for categories in layout.categories]
        standardizer = Standardizer.fit(layout.numbers.mean, squares, sketch.counts, pooled)
        points = standardizer.points(part.numbers, bins)
        components = fit_components(points, most=len(bins))
        standard = Standard(standardizer, components.projection)
        errors[0] = held_out_errors(points, components.kept, folds)[0]
        shown = standard.projection.errors(points)[0]
        sketch = replace(sketch, residuals=standard.projection.residuals(points @ points.T))
    battery = Battery(layout, geometry, sketch)
    specimen = Specimen(scores.take(np.sort(_sample(bins, _SAMPLES)), axis=1), errors)
    baseline, course = calibrate(battery, geometry, sketch, specimen, part, every or 0)
    return _Fitted(geometry, standard, battery, baseline, course, shown)


def _fit_segments(
    batch: Batch, layout: Layout, whole: Part, every: int | None
) -> tuple[Segmentation | None, list[_Fitted | None]]:
    if batch.segment is None:
        return None, []
    most = min(MOST_SEGMENTS, _MOST_SEGMENT_FEATURES // len(whole.bins))
    segmentation = Segmentation(Categories.fit(batch.segment, most, FEWEST_SEGMENT_ROWS))
    segment = segmentation.place(batch.segment)
    fitted: list[_Fitted | None] = []
    for at in range(len(segmentation.categories.names) + 1):
        rows = np.flatnonzero(segment == at)
        if len(rows) < FEWEST_SEGMENT_ROWS:
            fitted.append(None)
            continue
        part = Part(
            whole.bins.take(rows, axis=1),
            whole.keys[rows],
            whole.numbers.take(rows, axis=1),
            whole.periods and whole.periods.among(rows),
        )
        fitted.append(_fit_part(layout, part, every, _MOST_SEGMENT_PAIRS))
    return segmentation, fitted


def _fit_tables(whole: _Fitted, part: Part, sample: Bins) -> Tables:
    counts, covariance = whole.baseline.sketch.counts, whole.geometry.covariance
    grid = Grid.fit(counts, len(part.numbers), correlations(covariance))
    if part.periods is None or not whole.baseline.windows:
        return Tables.fit(grid, sample, [])
    windows = (part.bins[:, part.periods[at]] for at in part.periods.spread(_TABLE_WINDOWS))
    return Tables.fit(grid, sample, (bins.take(_sample(bins, 1), axis=1) for bins in windows))


def _apply(
    concept: Concept | None, batch: Batch, placed: Placed
) -> tuple[Floats | None, Concepts | None, Totals]:
    """Return each row's concept, its sums by bin, and the reference's totals."""
    scored = np.zeros(len(batch), bool) if batch.score is None else ~np.isnan(batch.score)
    by_score = score_bins(np.empty(0) if batch.score is None else batch.score[scored])
    totals = Totals(
        placed.sums, placed.squares, np.bincount(by_score, minlength=SCORE_BINS), np.empty(0)
    )
    if concept is None:
        return None, None, totals
    probability = concept.probability(placed.bins, batch.score)
    outcomes = tally(concept, probability, batch.score, batch.prediction, batch.label)
    known = ~np.isnan(probability)
    sums, rows = (
        np.array([np.bincount(row, weights, BINS) for row in placed.bins], np.float64)
        for weights in (np.nan_to_num(probability), known.astype(np.float64))
    )
    concepts = Concepts(
        sums, rows, np.bincount(by_score, probability[scored], SCORE_BINS).astype(np.float64)
    )
    return probability, concepts, replace(totals, outcomes=outcomes)


def _sample(bins: Bins, samples: int) -> Ints:
    """Choose as many rows as that many windows' samples hold, in random order."""
    features, rows = bins.shape
    size = min(rows, samples * capacity(features))
    return np.random.default_rng(0).choice(rows, size, replace=False)
