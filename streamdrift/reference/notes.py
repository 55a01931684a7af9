"""What a fit learned, in sentences for the person who ran it."""

from collections.abc import Iterator

import numpy as np

from streamdrift.baseline.baseline import Baseline, NullModel
from streamdrift.baseline.seasons import PATTERNS
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.detectors.mean_tests import MeanTests
from streamdrift.detectors.performance import PerformanceTest
from streamdrift.encoder import Encoder
from streamdrift.encoder.binning import BinnedRows, Binning
from streamdrift.encoder.regions import FAULTS_PART
from streamdrift.records.batch import Flags, Floats
from streamdrift.records.embedding import describe_faults
from streamdrift.records.reasons import leading
from streamdrift.reference.overdispersion import WindowResiduals
from streamdrift.reference.periods import ENOUGH_WINDOWS, MIN_WINDOWS, Periods
from streamdrift.sketches.categories import MAX_CATEGORIES
from streamdrift.wording import listing, percent

_DRIFT_SIZE = 0.2  # Between the first and the last third of the windows, in deviations.
_DRIFT_EVIDENCE = 4.0  # In standard errors.


def on_invalid_outputs(problems: dict[str, int]) -> Iterator[str]:
    if problems:
        yield f"Some outputs are invalid, and count as missing: {leading(problems)}."


def on_windows(windows: Periods | None) -> Iterator[str]:
    if windows is None:
        yield (
            "The rows have no times, so they are taken as independent. If your data has daily "
            "cycles or bursts, fit on rows with input.timestamp, or expect false alarms."
        )
        return
    usual = int(np.median(windows.rows))
    yield f"{len(windows):,} window{'s' * (len(windows) > 1)}, typically of {usual:,} rows."
    if usual < MIN_ROWS:
        yield f"A verdict needs {MIN_ROWS} rows, so thin windows are added up until they have that."
    elif len(windows) < ENOUGH_WINDOWS:
        yield (
            f"The reference is too short to show well how windows vary: {ENOUGH_WINDOWS} or more "
            "are best. Fit on a longer period, or use shorter windows."
        )


def on_embeddings(binning: Binning, placed: BinnedRows) -> Iterator[str]:
    for slot, (feature, regions) in enumerate(binning.embeddings.items()):
        name, faults = binning.schema.names[feature], placed.embeddings[FAULTS_PART][slot]
        note = f"{name} is an embedding of {regions.dimensions:,} dimensions."
        if faults.any():
            invalid = describe_faults(faults / len(placed.keys), regions.dimensions)
            note += f" Some rows' vectors are invalid: {invalid}."
        yield note


def on_encoding(monitor: Monitor, encoder: Encoder, null: NullModel) -> Iterator[str]:
    source, sketch = monitor.input, null.sketch
    projection = (encoder.standard or encoder.copula).projection
    features = len(source.features)
    yield f"The reconstruction keeps {features - len(projection.dropped)} of {features} components."
    normal = encoder.copula.scoring.normal
    if constant := [
        name for name, row in zip(source.features, normal, strict=True) if not row.any()
    ]:
        yield f"Constant, so that any other value is a change: {listing(constant)}."
    missing = 1 - sketch.present / sketch.rows
    if missing.any():
        worst = [at for at in np.argsort(-missing, kind="stable") if missing[at]]
        rates = [f"{source.features[at]} ({percent(missing[at])})" for at in worst]
        yield f"Sometimes missing: {listing(rates)}."
    for name, categories in zip(source.categorical, encoder.binning.categories, strict=True):
        if categories.pooled:
            yield (
                f"{name} has {len(categories.names) + categories.pooled:,} categories. The "
                f"{MAX_CATEGORIES} commonest are followed, and rarer and new ones are pooled."
            )
    if target := encoder.task.describe(source):
        yield target
    if encoder.segmentation is not None:
        names = encoder.segmentation.categories.names
        judged = listing(names) if names else "none, since each has too few rows"
        yield f"Segments of {source.segment_by} judged apart: {judged}. Other values are pooled."


def on_model(encoder: Encoder, baseline: Baseline) -> Iterator[str]:
    surrogate, target, task = encoder.surrogate, baseline.sample_target, encoder.task
    if surrogate is None or target is None or baseline.model is None:
        return
    known = np.isfinite(target)
    implied = surrogate.implied(surrogate.index(baseline.sample[surrogate.features]))
    if known.any() and (variance := target[known].var(dtype=np.float64)):
        explained = max(1 - np.var(target[known] - implied[known]) / variance, 0)
        unused = [n for at, n in enumerate(encoder.schema.names) if at not in surrogate.features]
        yield f"The features explain {explained:.0%} of the variance of the expected target." + (
            f" It does not depend on {listing(unused)}." if unused else ""
        )
    bands = baseline.model.whole
    if band := bands.by_name.get("error.target"):
        margin = PerformanceTest(bands, 1).margins(
            task.measure_reference(baseline.totals), band.rows
        )
        within = task.format_effect(margin[0] or 0)[1:]
        yield f"In 95 windows of 100, the labels' mean is within {within} of the expected target."
    else:
        yield "With no labels in the reference, or too few, the estimates get no margin of error."


def on_variation(
    monitor: Monitor, tests: MeanTests, null: NullModel, windows: WindowResiduals
) -> Iterator[str]:
    if len(windows.rows) < MIN_WINDOWS:
        return
    if null.overdispersion is None:
        yield "Windows differ no more than the sampling of their rows explains."
        return
    yield "Windows differ by more than sampling explains, and the thresholds allow for that."
    at = tests.at["location"]
    features = tests.features[0, at]
    if null.seasons is not None:
        for number, pattern in enumerate(PATTERNS):
            if len(seasonal := features[null.seasons.patterns[at] == number]):
                names = [monitor.input.features[feature] for feature in seasonal]
                yield f"Baselines follow the {pattern.name} (UTC) for {listing(names)}."
    shifts = windows.residuals[:, at] / np.sqrt(null.moments.variance[at])
    if len(drifting := features[_drifts(shifts, windows.rows[:, at])]):
        names = [monitor.input.features[feature] for feature in drifting]
        yield (
            f"The reference drifts within itself: it ends unlike it begins in {listing(names)}. "
            "That widens the thresholds. If it is not normal, fit on a steadier period."
        )


def _drifts(shifts: Floats, rows: Floats) -> Flags:
    """Compare the first third of the windows with the last."""
    third = len(shifts) // 3
    means, errors = [], []
    for part in (slice(third), slice(-third, None)):
        weights = rows[part] / rows[part].sum(axis=0).clip(1)
        means.append((weights * shifts[part]).sum(axis=0))
        errors.append(((weights * (shifts[part] - means[-1])) ** 2).sum(axis=0))
    change = np.abs(means[1] - means[0])
    drifts: Flags = change > np.maximum(_DRIFT_EVIDENCE * np.sqrt(sum(errors)), _DRIFT_SIZE)
    return drifts
