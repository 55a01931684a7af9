"""Pipeline faults and sudden changes, on generated streams with seasons and without."""

import re
from functools import cache

import numpy as np
import pytest

from benchmarks import scenarios
from streamdrift.baseline.traces import Statistic
from streamdrift.detectors.faults import HISTORY
from streamdrift.detectors.steps import HELD
from streamdrift.evaluation import WindowEvaluator
from streamdrift.sketches import Summary
from tests.watching import Watch, kinds, to_monitor

pytestmark = pytest.mark.filterwarnings("error")

ROWS, YEAR = 96, 60  # Rows in a window, and windows in a cycle of the seasons.


def weather(window):
    """The dew point follows the temperature, and the humidity follows their difference."""
    rng, day = np.random.default_rng(window), np.linspace(0, 2 * np.pi, ROWS)
    season = 50 - 20 * np.cos(2 * np.pi * window / YEAR) + rng.normal(0, 1.5)
    temp = season + 5 * np.sin(day) + rng.normal(0, 1, ROWS)
    dryness = 12 + rng.normal(0, 2) + 3 * np.sin(day) + rng.normal(0, 2, ROWS)
    return {
        "temp": temp,
        "dewp": temp - dryness,
        "humid": 100 * np.exp(-dryness / 27) + rng.normal(0, 0.5, ROWS),
        "load": rng.lognormal(rng.normal(3, 0.3), 0.5, ROWS),
        "site": rng.choice(["north", "south", "west"], ROWS, p=[0.5, 0.3, 0.2]),
    }


def joined(windows):
    return {name: np.concatenate([each[name] for each in windows]) for name in windows[0]}


@cache
def watch(windows=2 * YEAR):
    return Watch(joined([weather(at) for at in range(windows)]), ROWS)


def follow(windows, watch):
    return scenarios.follow(watch.evaluator, list(map(watch.summarize, windows)))


def broken(name, change, during=range(10, 13), windows=20, first=2 * YEAR + 10):
    """Return a stream of spring's windows, in some of which one feature is changed."""
    stream = [weather(first + at) for at in range(windows)]
    for at in during:
        stream[at][name] = change(stream[at][name])
    return stream


def celsius(values):
    return (values - 32) / 1.8


FAULTS = {
    "unit": ("temp", celsius, "step", r"temp fell: mean stepped from \d\d\.\d to \d\d\.\d"),
    "frozen": ("temp", lambda x: 0 * x + 61.5, "frozen", r"temp is stuck at 61\.5"),
    "half frozen": (
        "load",
        lambda x: np.where(np.arange(ROWS) % 2, 21.25, x),
        "frozen",
        r"load is stuck at (about )?21\.\d+ in 5\d\.\d% of rows",
    ),
    "zeros": (
        "load",
        lambda x: x * (np.arange(ROWS) % 8 > 0),
        "zeros",
        r"load is 0 more often: 0\.00% → 12\.5%",
    ),
    "rounded": (
        "dewp",
        np.round,
        "precision",
        r"dewp is rounded to multiples of 1: .* → 100\.0% of values",
    ),
    "quantized": (
        "load",
        lambda x: np.exp(np.round(np.log(x) * 4) / 4),
        "precision|frozen",
        r"load .*",
    ),
    "offset": ("dewp", lambda x: x + 5, "relation", r"dewp stepped up by [45]\.\d+ relative to .*"),
    "shuffled": (
        "temp",
        np.random.default_rng(0).permutation,
        "relation",
        r"temp no longer follows .*",
    ),
    "one category": ("site", lambda x: np.full(ROWS, "west"), "frozen", r"site is stuck at 'west'"),
    "renamed": (
        "site",
        lambda x: np.char.replace(x, "south", "S"),
        "unseen",
        r"site has new values .*'S'",
    ),
    "nulls": (
        "load",
        lambda x: x * np.tile([1, np.nan], ROWS // 2),
        "missing",
        r"load is missing more .*",
    ),
}


@pytest.mark.parametrize(("name", "change", "kind", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_first_while_it_lasts_and_its_end_is_no_new_one(
    name, change, kind, message
):
    assessments = follow(broken(name, change), watch())
    assert [at for at, each in enumerate(assessments) if each.status == "drift"] == [10, 11, 12]
    first = assessments[10].findings[0]
    assert re.fullmatch(kind, first.kind) and re.fullmatch(message, first.message)
    assert first.strength > 1 and assessments[10].features[name].alert
    assert all(each.findings[0].features == [name] for each in assessments[10:13])


def test_the_seasons_raise_nothing():
    assessments = follow([weather(at) for at in range(2 * YEAR, 7 * YEAR)], watch())
    assert np.mean([each.status == "drift" for each in assessments]) <= 0.01


def test_a_change_of_unit_is_blamed_on_the_temperature_for_as_long_as_it_lasts():
    assessments = follow(broken("temp", celsius, range(10, 30), 30), watch())[10:]
    assert all("temp" in each.findings[0].features for each in assessments)
    assert not any("humid" in each.findings[0].features for each in assessments)
    assert ["step" in kinds(each) for each in assessments] == [True] * HELD + [False] * (20 - HELD)
    assert all(each.severity != "info" for each in assessments[:HELD])


def test_a_feature_that_stays_frozen_is_reported_in_every_window_and_without_a_history():
    stream = broken("temp", lambda x: 0 * x + 50, range(30), 30)
    for each in (*follow(stream, watch()), watch().assess(stream[0])):
        assert (each.findings[0].kind, each.findings[0].features) == ("frozen", ["temp"])
        assert "relation" not in kinds(each)


def test_a_summer_far_above_a_winters_reference_is_drift_but_no_step():
    winter = watch(YEAR // 5)
    assessments = follow([weather(at) for at in range(YEAR // 5, YEAR // 2)], winter)
    assert assessments[-1].features["temp"].alert
    findings = [finding for each in assessments for finding in each.findings]
    # The regressions extrapolate here, so a relation may fail narrowly, but none may fire an alert.
    assert all(
        it.kind != "step" and (it.kind != "relation" or it.strength < 1.5) for it in findings
    )


def steady(seed, features=30, rows=300):
    table = np.random.default_rng(seed).normal(size=(features, rows))
    return {f"x{at}": row for at, row in enumerate(table)}


@cache
def steady_watch():
    return Watch(steady(0, rows=9_000), 300)


def test_a_steady_feature_may_come_home_after_any_time():
    stream = [steady(seed) for seed in range(1, 2 * HISTORY + 5)]
    for each in stream[2 : 2 * HISTORY]:
        each["x0"] += 2
    statuses = [each.status for each in follow(stream, steady_watch())]
    assert statuses == ["ok"] * 2 + ["drift"] * (2 * HISTORY - 2) + ["ok"] * 4


@pytest.mark.parametrize(
    ("name", "change", "kind"), [("x25", lambda x: x + 1, "step"), ("x3", np.round, "precision")]
)
def test_twenty_drifting_features_hide_no_new_fault(name, change, kind):
    stream = [steady(seed) for seed in range(1, 11)]
    for each in stream:
        each |= {f"x{at}": each[f"x{at}"] + 3 for at in range(20)}
        each["x1"] = 0 * each["x1"]
    stream[-1][name] = change(stream[-1][name])
    first, second, *_ = follow(stream, steady_watch())[-1].findings
    assert (first.kind, first.features) == (kind, [name])
    assert (second.kind, second.features) == ("frozen", ["x1"])


def test_every_feature_of_a_wide_fault_is_named():
    stream = [steady(seed) for seed in range(1, 6)]
    stream[-1] = {name: values + 1 for name, values in stream[-1].items()}
    steps = [each for each in follow(stream, steady_watch())[-1].findings if each.kind == "step"]
    assert len(steps) < 10 and {name for each in steps for name in each.features} == set(stream[0])


def test_a_step_below_the_effect_floor_is_no_drift():
    lax = Watch(steady(0, 2, 30_000), 1_000, thresholds={"effect_floor": 0.8})
    stream = [steady(seed, 2, 1_000) for seed in range(1, 8)]
    stream[-2]["x0"] += 0.5
    stream[-1]["x1"] += 1.5
    assert [each.status for each in follow(stream, lax)[-2:]] == ["ok", "drift"]


def test_a_trace_is_the_same_however_its_rows_were_batched():
    batch, reference = watch().batch(weather(0)), watch().reference
    pieces = np.split(np.random.default_rng(0).permutation(ROWS), [1, 40, 40, 70])
    stored = (Summary.from_bytes(reference.summarize(batch[it]).to_bytes()) for it in pieces)
    merged, whole = watch().evaluator.trace([Summary.total(stored), reference.summarize(batch)])
    np.testing.assert_allclose(merged, whole, atol=1e-9)
    assert np.isfinite(whole[: Statistic.NEW, 0]).all()


@pytest.mark.parametrize("value", [np.nan, 1e100, -1e300, 0.0, 5e-324])
def test_wild_windows_get_finite_strengths_and_leave_nothing_behind(value):
    stream = broken("temp", lambda x: np.full(ROWS, value), [10], 14)
    stream[10]["dewp"][::2] = value
    assessments = follow(stream, watch())
    assert [each.status == "drift" for each in assessments[9:]] == [
        False,
        True,
        False,
        False,
        False,
    ]
    assert all(
        np.isfinite(each.strength) and "nan" not in each.message
        for each in assessments[10].findings
    )


def test_fit_gives_the_smallest_shifts_that_a_window_shows():
    (note,) = [each for each in watch().reference.notes if each.startswith("The smallest shift")]
    sudden, gradual = map(float, re.search(r"temp ([\d.]+) \(([\d.]+) if gradual\)", note).groups())

    def found(shift, during):
        return follow(broken("temp", lambda x: x + shift, during, 11, 2 * YEAR + 5), watch())[10]

    assert found(1.5 * sudden, [10]).findings[0].features == ["temp"]
    assert found(0.5 * sudden, [10]).status == "ok"
    assert found(1.3 * gradual, range(11)).features["temp"].alert
    assert all(name in " ".join(watch().reference.notes[-2:]) for name in weather(0))


def test_a_shift_of_the_size_that_fit_gives_shows_in_about_half_of_the_windows():
    note = steady_watch().reference.notes[-1]
    size, found = float(re.search(r"x0 ([\d.]+)", note)[1]), []
    for seed in range(1, 41):
        window = steady(seed)
        found.append(steady_watch().assess(window | {"x0": window["x0"] + size}).status == "drift")
    assert 0.25 < np.mean(found) < 0.75


@pytest.mark.parametrize(("rows", "frozen"), [(ROWS // 2, False), (2 * ROWS, True)])
def test_windows_of_another_size_are_not_tested_for_steps_and_are_told_so(rows, frozen):
    reference, monitor = watch().reference, to_monitor(weather(0), rows)
    assert "sudden changes" in reference.advice(monitor) and not reference.advice(watch().monitor)
    evaluator = WindowEvaluator(reference, monitor)
    summaries = list(map(watch().summarize, broken("temp", lambda x: 0 * x + 20, [10], 11)))
    ((last, _),) = evaluator.assess_many(summaries[-1:], [None], [evaluator.trace(summaries[:-1])])
    assert "step" not in kinds(last) and ("frozen" in kinds(last)) == frozen
