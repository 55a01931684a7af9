"""Late labels in backtests and fits: the metrics of a pandas join, and alerts on the concept."""

import json

import numpy as np
import pandas as pd
import pytest

import streamdrift
from streamdrift.records.events import PerformanceResult, to_json
from tests import schemas
from tests.labels import late
from tests.tasks.models import MODELS

each_task = pytest.mark.parametrize("task", MODELS)


def backtest(task, rows, given, **blocks):
    return late.monitor(task, **blocks).backtest(rows.drop(columns="label"), labels=given)


def told(backtest):
    alerts = (each for each in backtest.alerts if each.kind == "performance")
    return [(each.state, each.window.end.timestamp() * 1_000 - late.START) for each in alerts]


@each_task
def test_unruly_labels_give_the_metrics_of_a_pandas_join(task):
    rows = late.predictions(task, 4)
    rows = pd.concat([rows, rows.sample(50, random_state=0)])
    labels = late.unruly_labels(rows.drop_duplicates("id"))
    found = backtest(task, rows, labels)
    late.assert_joined(found.performance, late.pandas_join(task, rows, labels))
    for result, event in zip(found.results, found.performance, strict=True):
        assert (result.performance.realized, result.labelled) == (event.realized, event.labelled)
        assert result.window == event.window
    schemas.validate(PerformanceResult, to_json(found.performance[0]))


@each_task
def test_late_labels_give_what_labels_inside_the_rows_do(task):
    rows = late.predictions(task, 2)
    inside = late.monitor(task).backtest(rows).results
    joined = backtest(task, rows, late.prompt_labels(rows)).performance
    for result, event in zip(inside, joined, strict=True):
        assert vars(event.realized) == pytest.approx(vars(result.performance.realized), abs=1e-9)
        assert vars(event.estimated) == pytest.approx(vars(result.performance.estimated), abs=1e-4)


@each_task
@pytest.mark.parametrize("share", [1, 0.4])
def test_changed_labels_on_unchanged_features_raise_performance(task, share):
    rows = late.predictions(task, 9)
    changed = rows["time"].between(late.START + 3 * late.DAY, late.START + 6 * late.DAY - 1)
    rows["label"] = rows["label"].mask(changed, late.other_label(rows["label"]))
    found = backtest(task, rows, late.prompt_labels(rows).sample(frac=share, random_state=0))
    assert told(found)[0] == ("firing", 4 * late.DAY)
    assert told(found)[-1] == ("resolved", 8 * late.DAY)
    assert {alert.kind for alert in found.alerts} == {"performance"}
    assert found.alerts[0].summary.startswith("The concept has drifted: realized ")
    assert found.drifted


@each_task
@pytest.mark.parametrize("shift", [-0.7, 0.5, 1])
def test_covariate_shift_alone_does_not(task, shift):
    rows = late.predictions(task, 8, 1_000, shift=shift)
    found = backtest(task, rows, late.prompt_labels(rows))
    assert {result.status for result in found.results} == {"drift"}
    assert told(found) == []


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("others", [0, 0.05, 0.3])
def test_nor_does_one_class_whose_labels_come_sooner(task, others):
    rows = late.predictions(task, 6, 1_000)
    arrived = rows["label"].isin([1, "cat"]) | (np.random.default_rng(0).random(len(rows)) < others)
    assert told(backtest(task, rows, late.prompt_labels(rows[arrived]))) == []


def test_windows_with_few_labels_are_judged_together():
    rows = late.predictions("binary", 24, 60)
    labels = late.prompt_labels(rows.assign(label=1 - rows["label"]).iloc[::4])
    found = backtest("binary", rows, labels)
    assert {each.labelled for each in found.performance} == {15}
    assert [state for state, _ in told(found)] == ["firing"]


def test_a_limit_on_a_realized_metric_holds_for_late_labels():
    rows, limit = late.predictions("regression", 3), {"metric": "realized_mae", "above": 1}
    blocks = {"input": {"label": None}, "thresholds": {"limits": [limit]}}
    found = backtest("regression", rows, late.prompt_labels(rows), **blocks)
    assert told(found) == [("firing", 2 * late.DAY)]
    assert "above the limit of 1" in found.alerts[0].summary


@pytest.mark.parametrize(
    ("task", "bad", "reason"),
    [
        ("binary", 7, "the label '7' is not one of the classes"),
        ("multiclass", "fish", "the label 'fish' is not one of the classes"),
        ("regression", "soon", "the label in 'outcome' is not a usable number"),
    ],
)
def test_a_bad_label_is_counted_and_named_and_costs_no_other(task, bad, reason, tmp_path):
    rows = late.predictions(task, 1)
    labels, later = late.prompt_labels(rows), int(late.START + late.DAY)
    junk = [
        {"request": "r1", "outcome": bad, "known": later},
        {"request": "r2", "outcome": None, "known": later},
        {"outcome": rows["label"][0], "known": later},
    ]
    lines = [*late.encode(labels), *(json.dumps(each).encode() for each in junk), b"{broken"]
    (tmp_path / "labels.jsonl").write_bytes(b"\n".join(lines))
    found = backtest(task, rows, tmp_path / "labels.jsonl")
    late.assert_joined(found.performance, late.pandas_join(task, rows, labels))
    assert (found.labels.used, found.labels.rejected) == (300, 4)
    named = {reason, "the label has no value in 'outcome'", "the label has no id in 'request'"}
    assert named < found.labels.reasons.counts.keys()


def test_without_times_the_last_row_of_an_id_holds():
    rows = late.predictions("regression", 1).assign(id=range(300))
    labels = pd.DataFrame({"request": ["17", "18", 17.0], "outcome": [0.0, 5.0, 9.0]})
    (event,) = backtest("regression", rows, labels, labels={"timestamp": None}).performance
    assert event.realized.mae == pytest.approx((rows["prediction"][[17, 18]] - [9, 5]).abs().mean())


def test_past_its_memory_the_join_is_a_sample_and_says_so():
    rows = late.predictions("regression", 2, 15_000)
    found = backtest("regression", rows, late.prompt_labels(rows), labels={"memory_mb": 1})
    errors = (rows["prediction"] - rows["label"]).abs()
    for event in found.performance:
        assert (event.sample_rate, event.window.rows) == (0.5, 15_000)
        assert event.labelled == pytest.approx(7_500, rel=0.03)
        assert event.realized.mae == pytest.approx(errors.mean(), rel=0.04)
    assert "Only one id in 2 was joined" in repr(found)


def test_labels_of_rows_outside_a_backtest_take_none_of_its_memory():
    rows = late.predictions("regression", 1, 60_000)
    found = backtest("regression", rows[:300], late.prompt_labels(rows), labels={"memory_mb": 1})
    assert [(each.labelled, each.sample_rate) for each in found.performance] == [(300, 1)]


@each_task
def test_joined_labels_fit_what_labels_inside_the_rows_do(task):
    rows, settings = late.predictions(task, 30, first=-30), late.settings(task)
    true = late.prompt_labels(rows)
    wrong = true.assign(outcome=late.other_label(true["outcome"]), known=true["known"] - 1)
    fitted = streamdrift.fit(
        rows.drop(columns="label"), settings=settings, labels=pd.concat([true, wrong])
    )
    assert fitted.reference.hash == late.reference(task).hash


def test_a_fit_finds_the_labels_field_in_its_own_rows():
    rows = late.predictions("regression", 30, first=-30).rename(columns={"label": "outcome"})
    fitted = streamdrift.fit(rows, settings=late.settings("regression", input={"label": None}))
    assert fitted.backtest(rows[:300]).results[0].performance.estimated.mae > 0


def test_labels_that_match_no_row_are_pointed_out():
    rows = late.predictions("binary", 30)
    labels = late.prompt_labels(rows.assign(id="other-" + rows["id"]))
    assert "Check that labels.id and input.id" in repr(backtest("binary", rows[:300], labels))
    with pytest.raises(streamdrift.InputError, match="No row has a label"):
        streamdrift.fit(rows, settings=late.settings("binary"), labels=labels)
