import json
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.trust_measures import SlowTrial
from streamdrift.config import Monitor
from streamdrift.evaluation.slow_drift import SlowDrift

FEATURES, ROWS, HISTORY = 20, 2_000, 30


def stream(seed, windows, rows=ROWS, wander=0.0, memory=0.0, history=HISTORY, season=0):
    """Return a way to make a detector, and the calm trends that follow its reference."""
    random = np.random.default_rng(seed)
    wandering = random.standard_normal((HISTORY + windows, FEATURES))
    for at in range(1, len(wandering)):
        wandering[at] = memory * wandering[at - 1] + np.sqrt(1 - memory**2) * wandering[at]
    shifts = (wander * wandering + random.standard_normal(wandering.shape)) / np.sqrt(rows)
    shifts -= shifts[:HISTORY].mean(axis=0)
    means = 80 + 20 * shifts + season * np.sin(np.arange(len(shifts)))[:, None]
    trends = np.stack([shifts, np.full_like(shifts, rows), means], axis=-1)
    source = {"numeric": [f"x{j}" for j in range(FEATURES)]}
    monitor = Monitor(name="slow", input=source, window={"rows": rows})
    baseline = SimpleNamespace(rows=HISTORY * rows, trends=trends[:history])
    return lambda: SlowDrift(baseline, monitor), trends[HISTORY:]


def shifted(trends, by):
    trends = trends.copy()
    trends[:, 0, 0] += by
    trends[:, 0, 2] += 20 * by
    return trends


def follow(detector, trends):
    return [detector.update(trend) for trend in trends]


def holds(detector, trends):
    return np.array([bool(findings) for findings in follow(detector, trends)])


@pytest.mark.parametrize("history", [HISTORY, 0])
@pytest.mark.parametrize(("step", "word"), [(0.05, "upward"), (-0.05, "downward")])
def test_a_small_step_is_named_while_it_lasts(step, word, history):
    new, trends = stream(0, 100, history=history)
    found = follow(new(), shifted(trends, step * (np.arange(100) < 50)))
    for findings in found[20:50]:
        assert [(each.kind, each.features) for each in findings] == [("slow_drift", ["x0"])]
        assert findings[0].message.startswith(f"x0 has drifted slowly {word}")
    assert not any(found[58:])


def test_the_first_finding_quotes_its_stretch_and_not_the_window_that_crossed_the_limit():
    new, trends = stream(0, 40)
    trends[:, 0, 0], trends[:, 0, 2] = 0, 80
    # A shift that stays just under the limit, until one far larger window tips it.
    steps = np.r_[np.zeros(10), np.full(20, 0.03), 0.08, np.full(9, 0.03)]
    found = follow(new(), shifted(trends, steps))
    assert not any(found[:30])
    assert float(found[30][0].message.split(" → ")[1]) == pytest.approx(80 + 20 * 0.03, abs=0.11)


def test_the_finding_is_in_the_users_units():
    new, trends = stream(0, 60)
    (finding,) = follow(new(), shifted(trends, 0.05))[-1]
    before, after = map(float, finding.message.split("mean ")[1].split(" → "))
    assert (before, after) == pytest.approx((80, 81), abs=0.3)


@pytest.mark.parametrize("size", [0.1, 0.3, 5])
@pytest.mark.parametrize("length", [1, 3, 40])
def test_a_large_shift_leaves_nothing_behind(size, length):
    for seed in range(10):
        new, trends = stream(seed, length + 20)
        held = holds(new(), shifted(trends, size * (np.arange(len(trends)) < length)))
        assert not held[length + (4 if size < 0.3 else 0) :].any()


def test_a_ramp_holds_as_it_grows_large_and_ends_when_it_drops():
    new, trends = stream(1, 220)
    held = holds(new(), shifted(trends, np.r_[np.linspace(0, 0.6, 200), np.zeros(20)]))
    assert held[30:200].all()
    assert not held[201:].any()


@pytest.mark.parametrize(("step", "found"), [(0.015, False), (0.03, True)])
def test_huge_windows_keep_to_the_effect_floor(step, found):
    new, trends = stream(2, 50, rows=1_000_000)
    assert holds(new(), shifted(trends, step)).any() == found


@pytest.mark.parametrize(("wander", "memory"), [(0, 0), (1, 0.5), (1, 0.8), (3, 0.5), (3, 0.9)])
def test_calm_windows_keep_to_the_budget_even_when_they_wander(wander, memory):
    runs = [stream(seed, 500, wander=wander, memory=memory) for seed in range(30)]
    assert np.mean([holds(new(), trends) for new, trends in runs]) <= 0.01


def test_a_feature_that_goes_missing_ends_its_drift_and_hides_no_other():
    new, trends = stream(3, 80)
    trends = shifted(trends, 0.05)
    trends[30:, 0] = np.nan, 0, np.nan
    trends[30:, 1, 0] += 0.05
    found = follow(new(), trends)
    assert [each.features for each in found[29] + found[-1]] == [["x0"], ["x1"]]


def test_a_restored_detector_goes_on_exactly_as_the_original():
    new, trends = stream(4, 80)
    trends = shifted(trends, 0.05 * (np.arange(80) < 50))
    whole, state = new(), new().state()
    for trend in trends:
        restored = new()
        restored.restore(json.loads(json.dumps(state, allow_nan=False)))
        assert restored.update(trend) == whole.update(trend)
        state = restored.state()
        assert state == whole.state()


def test_a_step_of_four_hundredths_is_found_within_twelve_windows():
    delays = []
    for seed in range(300):
        new, trends = stream(seed, 40)
        delays.append(np.append(holds(new(), shifted(trends, 0.04)), True).argmax() + 1)
    assert np.median(delays) <= 12


def test_it_follows_the_judges_trends():
    held = list(SlowTrial(np.random.default_rng(0)).follow([0] * 20 + [0.05] * 30 + [0] * 10))
    assert not any(held[:20]) and all(held[40:50]) and not held[-1]


def test_a_mean_that_follows_the_seasons_is_not_quoted():
    new, trends = stream(0, 60, season=15)
    (finding,) = follow(new(), shifted(trends, 0.05))[-1]
    assert finding.message == "x0 has drifted slowly upward"
