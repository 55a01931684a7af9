"""A regression or multiclass model whose outputs are gone, stuck, shifted or invalid."""

import numpy as np
import pandas as pd
import pytest

import streamdrift
from streamdrift.engine import WindowAccumulator
from tests.tasks.models import served, watch

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 1_000


def assess(task, **changes):
    """Each change is a function of the column that it replaces. The rows have no labels."""
    columns = served(task, 1, ROWS) | {"label": [None] * ROWS}
    return watch(task).assess(columns | {n: change(columns[n]) for n, change in changes.items()})


def constant(value):
    return lambda column: [value] * len(column)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_calm_windows_are_seldom_flagged(task):
    calm = [watch(task).assess(served(task, seed, ROWS)) for seed in range(1, 41)]
    assert sum(each.status == "drift" for each in calm) <= 2
    assert not any(each.blind_spots for each in calm)


@pytest.mark.parametrize(
    ("task", "role", "change", "message"),
    [
        ("regression", "prediction", constant(31.5), "'prediction' is stuck at 31.5"),
        ("regression", "prediction", constant(0), "'prediction' is stuck at 0"),
        ("regression", "prediction", lambda each: each * 60, "the prediction"),
        ("regression", "prediction", lambda each: each + 6, "the prediction"),
        ("regression", "prediction", lambda each: 30 + (each - 30) / 5, "the prediction"),
        ("multiclass", "score", constant([0.2, 0.3, 0.5]), "is stuck at 0."),
        ("multiclass", "score", lambda each: each[:, [1, 0, 2]], "the probability of"),
        ("multiclass", "score", lambda each: each / 2 + 1 / 6, "the probability of"),
        ("multiclass", "prediction", constant("dog"), "'prediction' is stuck at 'dog'"),
    ],
)
def test_an_output_that_is_stuck_or_shifted_is_found_and_matters(task, role, change, message):
    assessment = assess(task, **{role: change})
    assert any(each.kind == role and message in each.message for each in assessment.findings)
    assert assessment.status == "drift" and assessment.severity != "info"


@pytest.mark.parametrize(
    ("task", "role", "change"),
    [
        ("regression", "prediction", constant(None)),
        ("regression", "prediction", constant("error")),
        ("multiclass", "score", constant(None)),
        ("multiclass", "score", np.log),
        ("multiclass", "score", lambda each: np.c_[each, 0 * each]),
        ("multiclass", "prediction", np.char.upper),
    ],
)
def test_an_output_that_is_gone_is_a_blind_spot_and_gives_no_estimate(task, role, change):
    assessment = assess(task, **{role: change})
    assert assessment.blind_spots == [f"the {role} {role!r} is missing or invalid in 100% of rows"]
    estimated = assessment.performance.estimated
    assert estimated is None or estimated.accuracy is None


def events(seed, rows):
    return pd.DataFrame({n: it.tolist() for n, it in served("multiclass", seed, rows).items()})


def test_bad_outputs_are_counted_and_named_in_the_result_and_the_alert():
    outputs = {role: role for role in ("score", "prediction", "label")}
    monitor = streamdrift.fit(events(0, 4_000), task="multiclass", rows=200, **outputs)
    rows = events(1, 600)
    at = rows.index % 200
    rows.loc[at < 20, "label"] = "ferret"
    rows.loc[at == 20, "label"] = "N/A"
    for place, score in enumerate([[0.5, 0.4, 0.3], [0.5, 0.5], [1.5, -0.5, 0], [0.33] * 3], 30):
        for row in rows.index[at == place]:
            rows.at[row, "score"] = score
    backtest = monitor.backtest(rows)
    result = backtest.results[0]
    assert result.invalid_outputs == {
        "the label 'ferret' is not one of the classes": 20,
        "the probabilities do not add up to 1": 1,
        "the score is not 3 probabilities": 1,
        "a probability is not between 0 and 1": 1,
    }
    rates = result.label.invalid_rate, result.label.missing_rate, result.score.invalid_rate
    assert (result.window.rows, *rates) == (200, 20 / 200, 21 / 200, 3 / 200)
    labelled = rows[21:200]
    assert result.performance.realized.accuracy == pytest.approx(
        (labelled.prediction == labelled.label).mean()
    )
    (alert,) = (each for each in backtest.alerts if each.kind == "data_quality")
    assert "the label 'ferret' is not one of the classes (20)" in alert.summary


def test_the_named_causes_do_not_depend_on_batches_their_order_or_being_stored():
    fitted, columns = watch("multiclass"), served("multiclass", 1, 120)
    columns["label"] = [f"kind {at % 30}" for at in range(120)]
    batch = fitted.batch(columns)

    def gather(*slices):
        parts = [WindowAccumulator() for _ in slices]
        for part, rows in zip(parts, slices, strict=True):
            part.add(batch[rows], fitted.reference)
        return WindowAccumulator.total([WindowAccumulator.from_bytes(p.to_bytes()) for p in parts])

    whole, pieces = gather(slice(None)), gather(slice(95, None), slice(7), slice(7, 95))
    assert whole.problems == pieces.problems and set(whole.problems.values()) == {4}
    assert whole.invalid == pieces.invalid == 120
    outcomes = (each.summarize(fitted.reference).parts["outcomes"] for each in (whole, pieces))
    np.testing.assert_allclose(*outcomes, atol=1e-9)
