import pytest

from streamdrift.evaluation import severity as grading
from streamdrift.records.measures import Assessment, Finding, Metrics, Performance, Shift
from streamdrift.tasks.base import Outcome
from streamdrift.tasks.binary import BinaryTask

USUAL = Performance(estimated=Metrics(roc_auc=0.8, accuracy=0.9))


def grade(assessment, performance, target, usual_magnitude=0.0):
    return grading.grade(
        assessment, BinaryTask(None), Outcome(performance, target), usual_magnitude
    )


def drifting(magnitude, effect=None, **fields):
    return Assessment(status="drift", shift=Shift(magnitude, None, effect), **fields)


@pytest.mark.parametrize(
    ("magnitude", "severity"), [(0.05, "info"), (0.2, "warning"), (0.38, "critical")]
)
def test_without_a_concept_severity_follows_the_magnitude(magnitude, severity):
    assert grade(drifting(magnitude), Performance(), None) == severity


@pytest.mark.parametrize(
    ("magnitude", "effect", "rate", "severity"),
    [
        (0.25, 0.001, 0.175, "info"),
        (0.05, -0.02, 0.175, "warning"),
        (0.38, -0.069, 0.175, "critical"),
        (0.05, 0.004, 0.01, "critical"),
        (0.05, -0.004, 0.99, "critical"),
        (0.95, 0.0, 0.175, "critical"),
    ],
)
def test_with_one_it_follows_the_relative_effect_on_the_target(magnitude, effect, rate, severity):
    assert grade(drifting(magnitude, effect), USUAL, rate) == severity


@pytest.mark.parametrize(
    ("roc_auc", "severity"), [(0.9, "info"), (0.78, "warning"), (0.7, "critical")]
)
def test_a_fall_in_estimated_performance_counts_and_a_rise_does_not(roc_auc, severity):
    now = Performance(estimated=Metrics(roc_auc=roc_auc))
    assert grade(drifting(0.05, 0.0, performance=now), USUAL, 0.2) == severity


def test_a_small_effect_excuses_no_shift_outside_the_reference():
    far = Assessment(status="drift", shift=Shift(0.22, None, 0.001, extrapolated=True))
    assert grade(far, USUAL, 0.175) == "warning"


def test_a_broken_limit_is_at_least_a_warning():
    assert grade(drifting(0.01, findings=[Finding("limit", [], "")]), USUAL, None) == "warning"


def test_a_window_that_does_not_drift_is_only_information():
    assert grade(Assessment(status="ok", shift=Shift(0.5)), USUAL, None) == "info"


@pytest.mark.parametrize(
    ("magnitude", "severity"), [(0.42, "info"), (0.5, "warning"), (0.7, "critical")]
)
def test_the_magnitude_counts_beyond_that_of_the_references_own_windows(magnitude, severity):
    assert grade(drifting(magnitude), Performance(), None, usual_magnitude=0.4) == severity
