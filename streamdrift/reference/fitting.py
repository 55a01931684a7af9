"""Fitting a reference. This is the only path that imports scikit-learn."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streamdrift.baseline.baseline import Baseline, Calibration, OtherWindowSizes, TargetSums
from streamdrift.baseline.histograms import Histograms
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor, Windowing
from streamdrift.detectors.mean_tests import ControlLimits
from streamdrift.detectors.suite import unit_rate
from streamdrift.encoder import Encoder
from streamdrift.encoder.binning import BinnedRows, Binning, Segmentation
from streamdrift.encoder.rounding import SPILL_AT_FIT, allow_for_rounding
from streamdrift.records.batch import Batch, Floats, to_frame
from streamdrift.records.outputs import SCORE_BINS, score_bins
from streamdrift.reference import notes
from streamdrift.reference.calibrator import Calibrator, SegmentFit
from streamdrift.reference.history import fit_bands, record_history
from streamdrift.reference.model_baseline import fit_model_baseline
from streamdrift.reference.overdispersion import WindowResiduals
from streamdrift.reference.periods import Periods
from streamdrift.reference.population import SAMPLES, PopulationFit, choose_rows
from streamdrift.reference.reference import Reference
from streamdrift.reference.regions import fit_regions
from streamdrift.reference.sensitivity import describe_sensitivity
from streamdrift.reference.settings import FitSettings
from streamdrift.reference.surrogate import fit_surrogate
from streamdrift.reference.tracing import fit_probes, fit_traces, with_traces
from streamdrift.reference.traffic import fit_traffic
from streamdrift.reference.validation import validate
from streamdrift.schema import FeatureSchema
from streamdrift.sketches.bins import MISSING, Bins, count
from streamdrift.sketches.categories import Categories
from streamdrift.sketches.numbers import MAX_VALUE
from streamdrift.tasks import TASKS
from streamdrift.windows.cutting import number

MAX_PAIRS = 8_192  # Every pair of 128 features.
MAX_SEGMENTS = 64
MIN_SEGMENT_ROWS = 200

_MAX_SEGMENT_FEATURES = 4_000  # Segments times features, which bounds a summary's size.
_MAX_SEGMENT_PAIRS = 1_024
_MAX_WINDOWS = 2_000
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_ROWS = 0.002, 5
_MAX_RUNS = 100
_RUNS_PER_WINDOW = 24  # Shorter windows are calibrated on 1/24 of a window: an hour of a day.


def fit(monitor: Monitor, batch: Batch) -> Reference:
    """Learn a monitor's reference from rows of normal data."""
    schema = FeatureSchema.of(monitor.input)
    validate(schema, batch)
    task = TASKS[monitor.input.task].validate(monitor.input, batch)
    batch, problems = task.read(batch)
    batch = _arrange(monitor.window, task.screen(batch)[0])
    binning, placed = _fit_bins(monitor, schema, batch)
    windows = Periods.cut(monitor.window, len(batch), batch.time)
    # Too few windows cannot show how windows vary. Even runs of rows then stand in for them.
    periods = None if windows is None else windows.stretches()
    if periods is not None and not periods.suffice:
        periods = Periods.even(len(batch))

    whole = PopulationFit(binning, placed.bins, placed.keys, batch.numeric, periods, MAX_PAIRS)
    classic = monitor.reconstruction.encoding == "standard"
    segmentation, segments = _fit_segments(batch, binning, placed, periods)
    task = task.fit(schema, batch, placed.bins, whole.copula.scoring.normal)
    target = task.accumulate(batch, placed.bins)[0]
    encoder = Encoder(
        binning=binning,
        copula=whole.copula,
        standard=whole.standardize(placed.squares) if classic else None,
        task=task,
        segmentation=segmentation,
        segments=tuple(segment and segment[0].copula for segment in segments),
        surrogate=fit_surrogate(schema, placed.bins, placed.sums, target),
        probes=fit_probes(monitor, binning, batch, placed.bins, windows),
    )
    baseline, residuals, limits = _fit_baseline(
        monitor, encoder, batch, placed, whole, segments, windows, periods
    )
    null = baseline.calibration.whole
    said = [
        *notes.on_invalid_outputs(problems),
        *notes.on_windows(windows),
        *notes.on_embeddings(binning, placed),
        *notes.on_encoding(monitor, encoder, null),
        *notes.on_model(encoder, baseline),
        *notes.on_variation(monitor, whole.tests, null, residuals),
        *describe_sensitivity(monitor, encoder, baseline, limits, windows),
    ]
    return Reference(FitSettings.of(monitor), encoder, baseline, said)


def _fit_bins(monitor: Monitor, schema: FeatureSchema, batch: Batch) -> tuple[Binning, BinnedRows]:
    fitted = list(map(fit_regions, monitor.input.embeddings, batch.embeddings))
    binning = Binning.fit(schema, batch, [regions for regions, _ in fitted])
    sets = [sets for _, sets in fitted]
    narrow, floor = binning.place(batch, sets), monitor.thresholds.effect_floor
    binning = allow_for_rounding(binning, count(narrow.bins), narrow.sums, floor, SPILL_AT_FIT)
    placed = binning.place(batch, sets)
    for feature, categories in binning.categorical.items():
        # NannyML's recipe takes the categories' shares as they are.
        if categories.pooled or monitor.reconstruction.encoding != "standard":
            _leave_one_out(placed.bins[feature], categories)
    return binning, placed


def _fit_baseline(
    monitor: Monitor,
    encoder: Encoder,
    batch: Batch,
    placed: BinnedRows,
    whole: PopulationFit,
    segments: list[SegmentFit | None],
    windows: Periods | None,
    periods: Periods | None,
) -> tuple[Baseline, WindowResiduals, ControlLimits]:
    target, parts = encoder.task.accumulate(batch, placed.bins)
    totals = {"sums": placed.sums, "squares": placed.squares, **parts}
    sampled = choose_rows(placed.bins, SAMPLES)
    sample = placed.bins.take(sampled, axis=1)
    calibrator = Calibrator(whole, segments, sample, batch, encoder, monitor.input)
    calibration, residuals = calibrator.widen(calibrator.independent(), periods, _MAX_WINDOWS)
    other_sizes = _fit_other_sizes(monitor.window, batch, windows, calibrator, calibration)
    traces = fit_traces(encoder, batch, periods, whole.sketch.counts, placed.sums)
    calibration, other_sizes = with_traces(calibration, other_sizes, traces)
    histograms = Histograms(encoder.binning, whole.sketch.counts, totals)
    bands = fit_bands(monitor.window, windows, whole.errors, placed.bins, histograms)
    detectors, thresholds = tuple(whole.tests.detectors), monitor.thresholds
    rate = unit_rate(thresholds.false_alarm_rate * calibration.budgets[0], detectors)
    limits = ControlLimits(whole.tests, calibration.whole, rate, thresholds.effect_floor)
    latest = (column[-_MAX_WINDOWS // 2 :] for column in residuals)
    baseline = Baseline(
        detectors=detectors,
        totals=totals,
        calibration=calibration,
        other_sizes=other_sizes,
        bands=bands,
        sample=sample,
        sample_target=None if target is None else target[sampled].astype(np.float32),
        target_sums=None if target is None else _sum_target(target, batch.score, placed.bins),
        trends=whole.tests.trends(calibration.whole, *latest),
        history=record_history(monitor, windows, batch.time, whole.errors, limits, bands),
        longest_gap=0 if batch.time is None else int(np.diff(np.sort(batch.time)).max()),
        traffic=fit_traffic(batch, placed.bins, windows),
        model=fit_model_baseline(
            monitor.input,
            encoder,
            batch,
            placed.bins,
            periods,
            [each and each[1] for each in segments],
        ),
    )
    return baseline, residuals, limits


def _arrange(window: Windowing, batch: Batch) -> Batch:
    """Put the rows in their windows' order."""
    batch = replace(batch, numeric=batch.numeric.clip(-MAX_VALUE, MAX_VALUE), place=None)
    if window.rows is not None:
        return number(batch, window, 0)[0]
    if batch.time is None:
        return replace(batch, place=np.arange(len(batch)))
    if (batch.time[1:] > batch.time[:-1]).all():
        return batch
    # The order in which rows of the same time were read must not matter, so they are sorted by
    # value. A seeded shuffle follows, since runs of sorted rows would look clustered.
    extras: tuple[Any, ...] = (batch.score, batch.prediction, batch.label, batch.segment)
    extras += () if batch.probabilities is None else tuple(batch.probabilities)
    extras += tuple(column.checksums() for column in batch.embeddings)
    frame = to_frame(batch.time, *batch.numeric, *batch.categorical, *extras)
    ordered = frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy()
    shuffled = np.random.default_rng(0).permutation(ordered)
    return batch[shuffled[batch.time[shuffled].argsort(kind="stable")]]


def _leave_one_out(bins: Bins, categories: Categories) -> None:
    """Move to the fallback bin each row without which its category would have had no bin.

    A category that the reference met once stands for others that it happened to miss. This is the
    Good-Turing estimate of how often later rows bring one. If such rows are few, they stay.
    """
    marginal = (bins >= categories.size - categories.marginal) & (bins != MISSING)
    if marginal.sum() > max(_NEGLIGIBLE_SHARE * len(bins), _NEGLIGIBLE_ROWS):
        bins[marginal] = categories.fallback


def _fit_segments(
    batch: Batch, binning: Binning, placed: BinnedRows, periods: Periods | None
) -> tuple[Segmentation | None, list[SegmentFit | None]]:
    if batch.segment is None:
        return None, []
    limit = min(MAX_SEGMENTS, _MAX_SEGMENT_FEATURES // len(placed.bins))
    segmentation = Segmentation(
        Categories.fit(batch.segment, limit, MIN_SEGMENT_ROWS), Categories.fit(batch.segment)
    )
    places = segmentation.place(batch.segment)
    segments: list[SegmentFit | None] = []
    for at in range(len(segmentation.categories.names) + 1):
        rows = np.flatnonzero(places == at)
        if len(rows) < MIN_SEGMENT_ROWS:
            segments.append(None)
            continue
        bins, numbers = placed.bins.take(rows, axis=1), batch.numeric.take(rows, axis=1)
        own = periods and periods.among(rows)
        fitted = PopulationFit(binning, bins, placed.keys[rows], numbers, own, _MAX_SEGMENT_PAIRS)
        segments.append((fitted, rows))
    return segmentation, segments


def _fit_other_sizes(
    window: Windowing,
    batch: Batch,
    windows: Periods | None,
    calibrator: Calibrator,
    usual: Calibration,
) -> OtherWindowSizes | None:
    if windows is None:
        return None
    rows, every = int(np.median(windows.rows)), window.every
    if every is None and batch.time is not None:
        every = int(np.ptp(batch.time)) * rows // len(batch)
    run, shorter = max(rows // _RUNS_PER_WINDOW, 2 * MIN_ROWS), usual
    if run < rows:
        runs = Periods.even(len(batch), len(batch) // run)
        shorter = calibrator.widen(usual, runs, _MAX_RUNS)[0]
    return OtherWindowSizes(window.rows or rows, every, shorter, calibrator.lengthen(usual))


def _sum_target(target: Floats, score: Floats | None, bins: Bins) -> TargetSums:
    score = np.full(len(target), np.nan) if score is None else score
    scored = ~np.isnan(score)
    by_score = np.bincount(score_bins(score[scored]), target[scored], SCORE_BINS)
    return TargetSums.of(target, bins, by_score.astype(np.float64))
