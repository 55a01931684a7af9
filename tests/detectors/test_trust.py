"""Quick, seeded versions of `python -m benchmarks.trust`."""

import numpy as np
import polars as pl
import pytest

from benchmarks.datasets import HELD_OUT, Dataset, datasaurus, read
from benchmarks.scenarios import (
    SCENARIOS,
    Trial,
    age_and_income,
    gaussian,
    rank_matched,
    unruly,
    unruly_categories,
    with_gaps,
)
from benchmarks.trust import alerts_in_a_calm_day
from tests.watching import kinds

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(rng, draw, rows, features=20, reference_rows=None, **blocks):
    categorical = unruly_categories(features) if draw is unruly else ()
    return Trial(draw(rng, reference_rows or 30 * rows, features), rows, categorical, **blocks)


@pytest.mark.parametrize("draw", [gaussian, unruly])
@pytest.mark.parametrize(
    ("features", "rows", "windows"), [(20, 100, 1_000), (20, 2_000, 500), (200, 100, 300)]
)
def test_calm_windows_keep_to_the_budget(rng, draw, features, rows, windows):
    trial = fitted(rng, draw, rows, features)
    assessments = trial.follow(draw(rng, rows, features) for _ in range(windows))
    assert np.mean([each.status == "drift" for each in assessments]) <= 0.01


@pytest.mark.parametrize("draw", [gaussian, unruly])
def test_huge_windows_ignore_a_shift_below_the_floor(rng, draw):
    trial = fitted(rng, draw, 300_000, reference_rows=200_000)
    table = draw(rng, 300_000)
    table[15] *= 1.02
    assert not trial.drifts(table)


def test_a_calm_day_of_one_minute_windows_fires_at_most_one_alert(rng):
    assert alerts_in_a_calm_day(rng) <= 1


def test_the_budget_is_a_setting(rng):
    trial = fitted(rng, gaussian, 500, thresholds={"false_alarm_rate": 0.2})
    assert 0.05 < np.mean([trial.drifts(gaussian(rng, 500)) for _ in range(300)]) <= 0.2


@pytest.mark.parametrize(("name", "window"), HELD_OUT, ids=str)
def test_held_out_windows_of_real_data_are_mostly_calm(rng, datasets, name, window):
    data = Dataset.of(datasets, name, window)
    frame = pl.concat(read(datasets, name), how="vertical_relaxed")
    splits = max(1, 600 // len(np.unique(data.windows(frame))))
    assessments = [each for _ in range(splits) for each in data.assess(*data.split(frame, rng))]
    assert np.mean([each.status == "drift" for each in assessments]) <= 0.03


@pytest.fixture(scope="module")
def trials():
    rng = np.random.default_rng(1)
    return [fitted(rng, gaussian, 2_000) for _ in range(3)]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_small_changes_are_found(rng, trials, scenario):
    # The goals hold to within 15 %. Sixty windows put a power of 0.8 above 0.65.
    size = 1.15 * scenario.goal
    found = [trial.drifts(scenario.window(rng, size)) for trial in trials for _ in range(20)]
    assert np.mean(found) > 0.65


def test_a_new_correlation_between_any_two_of_many_features_is_found(rng):
    trial = Trial(rng.standard_normal((300, 12_000)), 1_000)
    followed = set(map(tuple, trial.reference.encoder.copula.pairs.T.tolist()))
    first, second = next((42, at) for at in range(171, 300) if (42, at) not in followed)
    table = rng.standard_normal((300, 1_000))
    assert not trial.drifts(table)
    table[second] = 0.6 * table[first] + 0.8 * table[second]
    assert trial.assess(table).findings[0].features == [f"x{first}", f"x{second}"]


def test_the_flip_of_age_and_income_is_found_with_both_features(rng):
    trial = Trial(age_and_income(rng, 10_000, 0.8), 1_000)
    assert not trial.drifts(age_and_income(rng, 1_000, 0.8))
    assessment = trial.assess(age_and_income(rng, 1_000, -0.8))
    assert assessment.findings[0].features == ["x0", "x1"]
    assert assessment.reconstruction_error.alert


@pytest.mark.parametrize("matched", [False, True])
def test_every_datasaurus_shape_but_the_dino_is_found(datasets, matched):
    reference, shapes = datasaurus(datasets)
    trial = Trial(reference, 1_000)
    assert len(shapes) == 13
    for name, table in shapes.items():
        windows = np.split(rank_matched(table, reference) if matched else table, 10, axis=1)
        assert [trial.drifts(window) for window in windows] == [name != "dino"] * 10, name


@pytest.mark.parametrize("draw", [gaussian, unruly])
@pytest.mark.parametrize("features", [[0], [0, 1, 2, 3, 4], list(range(20))], ids=len)
def test_a_rising_missing_rate_raises_no_other_finding(rng, draw, features):
    trial = fitted(rng, draw, 2_000)
    assessments = [trial.assess(with_gaps(rng, draw(rng, 2_000), features)) for _ in range(100)]
    assert all("missing" in kinds(each) for each in assessments)
    others = [set(kinds(each)) != {"missing"} for each in assessments]
    assert np.mean(others) <= 0.03


def test_draws_keep_the_reconstruction_error_where_it_was(rng):
    trial, table = fitted(rng, gaussian, 2_000), gaussian(rng, 20_000)
    whole = trial.assess(table).reconstruction_error.value
    gappy = trial.assess(with_gaps(rng, table, list(range(20)))).reconstruction_error.value
    assert gappy == pytest.approx(whole, rel=0.005)
