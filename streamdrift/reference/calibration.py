"""Fitting a baseline: what each test gives on the reference, and how its windows vary."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from streamdrift.detectors.battery import Baseline, Battery
from streamdrift.detectors.family import Specimen
from streamdrift.detectors.rule import Tests, dispersion
from streamdrift.records.batch import Floats, Ints
from streamdrift.reference.geometry import Geometry
from streamdrift.reference.periods import FEWEST_WINDOWS, Periods
from streamdrift.reference.seasons import NO_PATTERN, Seasons, by_hour, choose_patterns
from streamdrift.sketches.bins import Bins
from streamdrift.sketches.sample import Keys
from streamdrift.sketches.sketch import Sketch

_MOST_WINDOWS = 2_000
_MOST_READINGS = 4_000_000  # Tests times windows, which bounds the memory that wide data takes.
_FALSELY_CLUSTERED = 0.002


@dataclass(frozen=True)
class Part:
    """The reference's rows, or those of one segment."""

    bins: Bins
    keys: Keys
    numbers: Floats
    periods: Periods | None
    """None if the rows have no order."""


class Course(NamedTuple):
    """How the tests went in some of the reference's windows, a row each."""

    residuals: Floats
    """From the mean, or from the seasonal baseline."""
    rows: Floats
    means: Floats
    """Of each numeric feature."""


def calibrate(
    battery: Battery, geometry: Geometry, sketch: Sketch, specimen: Specimen, part: Part, every: int
) -> tuple[Baseline, Course]:
    learned = [family.learn(specimen) for family in battery.families]
    tests = Tests(*(np.concatenate(column) for column in zip(*map(_columns, learned), strict=True)))
    held_out = replace(sketch, errors=specimen.errors.sum(axis=1))
    means = battery.measure(held_out)[0]
    baseline = Baseline(sketch, means, tests, np.zeros(len(means)), 0, None)
    if part.periods is None:
        nothing = np.empty((0, len(means)))
        return baseline, Course(nothing, nothing, np.empty((0, len(part.numbers))))

    chosen = part.periods.chosen(min(_MOST_WINDOWS, max(_MOST_READINGS // len(means), 60)))
    readings, rows = np.empty((2, len(chosen), len(means)))
    numbers = np.empty((len(chosen), len(part.numbers)))
    for at, run in enumerate(map(part.periods.__getitem__, chosen)):
        window = geometry.sketch(part.bins[:, run], part.keys[run])
        window = replace(window, errors=specimen.errors[:, run].sum(axis=1))
        readings[at], rows[at] = battery.measure(window)
        numbers[at] = np.nansum(part.numbers[:, run], axis=1)
        numbers[at] /= np.maximum(window.present[: len(part.numbers)], 1)
    rows[rows < 2] = 0  # One row has no spread and no correlation.
    centre = (readings * rows).sum(axis=0) / np.maximum(rows.sum(axis=0), 1)
    course = Course(readings - centre, rows, numbers)
    if len(chosen) < FEWEST_WINDOWS or not _clustered(course, tests):
        return baseline, course

    between = _between(battery, course, tests)
    baseline = replace(baseline, means=centre, between=between, windows=len(chosen))
    if part.periods.starts is None:
        return baseline, course
    return _with_seasons(battery, baseline, course, part.periods.starts[chosen], every)


def _columns(tests: Tests) -> tuple[Floats, Floats, Floats]:
    return tests.variance, tests.skew, tests.rows


def _clustered(course: Course, tests: Tests) -> bool:
    """Say whether windows differ by more than the sampling of their rows explains."""
    ratios = dispersion(course.residuals, course.rows, tests.variance)[0]
    # The F ratio follows its textbook distribution only where a window's mean is nearly normal.
    ratios = ratios[10 * tests.skew**2 < tests.variance * np.median(course.rows, axis=0)]
    if not len(ratios):
        return False
    freedom = len(course.rows) - 1
    one_is_plain = special.chdtri(freedom, _FALSELY_CLUSTERED / len(ratios)) / freedom
    # Tests of one feature move together, so the median is held to the luck of a tenth as many.
    all_are_high = 1 + 4 * np.sqrt(2 / freedom / max(len(ratios) / 10, 1))
    return bool(ratios.max() > 1.15 * one_is_plain or np.median(ratios) > all_are_high)


def _between(battery: Battery, course: Course, tests: Tests) -> Floats:
    clustering = dispersion(course.residuals, course.rows, tests.variance)[1]
    # A rare value shows little of how it clusters, so it gets at least its feature's average.
    shares = battery.at["share"]
    features, variance = battery.features[0, shares], tests.variance[shares]
    average = np.bincount(features, clustering[shares] * (variance > 0)) / np.maximum(
        np.bincount(features, variance > 0), 1
    )
    clustering[shares] = np.maximum(clustering[shares], average[features])
    return clustering * (1 + 1 / len(course.rows))


def _with_seasons(
    battery: Battery, baseline: Baseline, course: Course, starts: Ints, every: int
) -> tuple[Baseline, Course]:
    patterns, residuals, known = choose_patterns(starts, course.residuals, course.rows)
    if (patterns == NO_PATTERN).all():
        return baseline, course
    offsets = np.nan_to_num(by_hour(starts, course.residuals, course.rows, patterns))
    # A feature's usual mean follows the pattern of its location.
    location = np.arange(len(patterns))[battery.at["location"]]
    location = location[battery.features[0, location] < course.means.shape[1]]
    features = battery.features[0, location]
    means = np.full((len(offsets), course.means.shape[1]), np.nan)
    means[:, features] = by_hour(
        starts, course.means[:, features], course.rows[:, location], patterns[location]
    )
    course = course._replace(residuals=residuals)
    between = _between(battery, course, baseline.tests)
    seasons = Seasons(every, known, offsets.astype(np.float32), between, means, patterns)
    return replace(baseline, seasons=seasons), course
