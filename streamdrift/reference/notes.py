"""What a fit learned, in sentences for the person who ran it."""

from collections.abc import Iterator

import numpy as np

from streamdrift.config import Monitor
from streamdrift.detectors.battery import Baseline, Battery
from streamdrift.detectors.rule import FEWEST_ROWS
from streamdrift.detectors.wording import listing, percent
from streamdrift.records.batch import Flags, Floats
from streamdrift.reference.calibration import Course
from streamdrift.reference.encoder import Encoder
from streamdrift.reference.periods import ENOUGH_WINDOWS, FEWEST_WINDOWS, Periods
from streamdrift.reference.seasons import PATTERNS
from streamdrift.sketches.categories import MOST_CATEGORIES

_DRIFT_SIZE = 0.2  # Between the first and the last third of the windows, in deviations.
_DRIFT_EVIDENCE = 4.0  # In standard errors.


def on_windows(windows: Periods | None) -> Iterator[str]:
    if windows is None:
        yield (
            "The rows have no times, so they are taken as independent. If your data has daily "
            "cycles or bursts, fit on rows with input.timestamp, or expect false alarms."
        )
        return
    usual = int(np.median(windows.rows))
    yield f"{len(windows):,} window{'s' * (len(windows) > 1)}, typically of {usual:,} rows."
    if usual < FEWEST_ROWS:
        yield f"A window needs {FEWEST_ROWS} rows to be judged. Use longer windows."
    elif len(windows) < ENOUGH_WINDOWS:
        yield (
            f"The reference is too short to show well how windows vary: {ENOUGH_WINDOWS} or more "
            "are best. Fit on a longer period, or use shorter windows."
        )


def on_encoding(monitor: Monitor, encoder: Encoder, baseline: Baseline) -> Iterator[str]:
    source, sketch = monitor.input, baseline.sketch
    projection = (encoder.standard or encoder.geometry).projection
    features = len(source.features)
    yield f"The reconstruction keeps {features - len(projection.dropped)} of {features} components."
    normal = encoder.geometry.scoring.normal
    if constant := [
        name for name, row in zip(source.features, normal, strict=True) if not row.any()
    ]:
        yield f"Constant, so that any other value is a change: {listing(constant)}."
    missing = 1 - sketch.present / sketch.rows
    if missing.any():
        worst = [at for at in np.argsort(-missing, kind="stable") if missing[at]]
        rates = [f"{source.features[at]} ({percent(missing[at])})" for at in worst]
        yield f"Sometimes missing: {listing(rates)}."
    for name, categories in zip(source.categorical, encoder.layout.categories, strict=True):
        if categories.pooled:
            yield (
                f"{name} has {len(categories.names) + categories.pooled:,} categories. The "
                f"{MOST_CATEGORIES} commonest are followed, and rarer and new ones are pooled."
            )
    if (concept := encoder.concept) is not None:
        if source.score is None:
            yield f"Effects on the target come from a model of {source.label}, fitted here."
        elif concept.calibration is not None:
            yield f"{source.score} is calibrated on {source.label}, which improves it."
        else:
            yield f"{source.score} is taken as the probability of the positive class as it is."
    if encoder.segmentation is not None:
        names = encoder.segmentation.categories.names
        judged = listing(names) if names else "none, since each has too few rows"
        yield f"Segments of {source.segment_by} judged apart: {judged}. Other values are pooled."


def on_variation(
    monitor: Monitor, battery: Battery, baseline: Baseline, course: Course
) -> Iterator[str]:
    if len(course.rows) < FEWEST_WINDOWS:
        return
    if baseline.scatter is None:
        yield "Windows differ no more than the sampling of their rows explains."
        return
    yield "Windows differ by more than sampling explains, and the thresholds allow for that."
    at = battery.at["location"]
    features = battery.features[0, at]
    if baseline.seasons is not None:
        for number, pattern in enumerate(PATTERNS):
            if len(seasonal := features[baseline.seasons.patterns[at] == number]):
                names = [monitor.input.features[feature] for feature in seasonal]
                yield f"Baselines follow the {pattern.name} (UTC) for {listing(names)}."
    shifts = course.residuals[:, at] / np.sqrt(baseline.tests.variance[at])
    if len(drifting := features[_drifts(shifts, course.rows[:, at])]):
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
