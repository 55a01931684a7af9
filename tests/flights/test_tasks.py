"""Regression, multiclass and classes in words, with models of real flights."""

import pandas as pd
import pytest
from sklearn import linear_model

import streamdrift
from benchmarks.trust_tasks import CATEGORICAL, CLASSES, flights, realized, serve
from tests.flights.sample import JUNE, between, close_to, document

NUMERIC = ["hour", "distance", "dep_delay"]
FEATURES = {"numeric": NUMERIC, "categorical": CATEGORICAL, "rows": 2_000}
OUTPUTS = {"prediction": "y_pred", "label": "y_true"}


@pytest.fixture(scope="module")
def periods():
    """Training rows and a reference from the first half of the year, and rows of July."""
    rows = flights()
    first_half = rows[rows.month <= 6].sample(25_000, random_state=0)
    return first_half[:5_000], [first_half[5_000:].sort_index(), rows[rows.month == 7][:12_000]]


def assert_realized_as_scikit_learn(table, task, july):
    for metric, values in realized(task, july).items():
        tolerance = 2e-3 if metric == "roc_auc" else 1e-9  # Scores in one cell count as a tie.
        assert table[f"realized_{metric}"].tolist() == close_to(values, abs=tolerance)


def test_a_regression_has_effects_in_minutes_and_limits_on_its_error(periods):
    reference, july = serve("regression", NUMERIC, linear_model.Ridge(), *periods)
    settings = document({"input.task": "regression", "input.unit": "min"})
    monitor = streamdrift.fit(reference, **FEATURES, **OUTPUTS, unit="min", settings=settings)
    limits = [{"metric": "realized_mae", "above": 15}]
    backtest = monitor.backtest(july, thresholds={"limits": limits})
    table = backtest.to_pandas()
    assert_realized_as_scikit_learn(table, "regression", july)
    means = july.y_pred.groupby(july.index // 2_000).mean()
    assert table["mean_prediction"].tolist() == close_to(means)
    assert table["directional_effect"].tolist() == close_to(means - reference.y_pred.mean())
    broken = table["findings"].str.contains("realized_mae is", na=False)
    assert broken.tolist() == (table["realized_mae"] > 15).tolist() and broken.any()
    assert "estimated_roc_auc" not in table and table["estimated_rmse"].notna().all()
    with pytest.raises(streamdrift.ConfigError, match="a regression model has no estimated_f1"):
        monitor.backtest(july, thresholds={"limits": [{"metric": "estimated_f1", "below": 1}]})


def test_an_array_of_probabilities_gives_what_a_field_for_each_class_does(periods):
    model = linear_model.LogisticRegression(solver="newton-cholesky")
    reference, july = serve("multiclass", NUMERIC, model, *periods)
    fields = {name: f"p_{name}" for name in CLASSES}
    monitor = streamdrift.fit(reference, **FEATURES, **OUTPUTS, task="multiclass", score=fields)
    limit = {"metric": "expected_share", "class_name": "very_late", "above": 0.15}
    table = monitor.backtest(july, thresholds={"limits": [limit]}).to_pandas()
    assert_realized_as_scikit_learn(table, "multiclass", july)
    shares = (july.y_true == "very_late").groupby(july.index // 2_000).mean()
    assert table["classes.very_late.realized"].tolist() == close_to(shares)
    assert table["classes.very_late.expected"].tolist() == close_to(shares, abs=0.04)
    broken = table["findings"].str.contains("expected_share of very_late", na=False)
    assert broken.tolist() == (table["classes.very_late.expected"] > 0.15).tolist() and broken.any()

    reference, july = (
        frame.assign(p=frame[list(fields.values())].to_numpy().tolist())
        for frame in (reference, july)
    )
    settings = document({"input.task": "multiclass", "input.score": "p", "input.classes": CLASSES})
    declared = streamdrift.fit(reference, **FEATURES, **OUTPUTS, classes=CLASSES, settings=settings)
    # The items are not in the sorted order, so without `classes` the fit must find theirs.
    found = streamdrift.fit(reference, **FEATURES, **OUTPUTS, task="multiclass", score="p")
    measures = table.filter(regex="^(estimated|realized|classes)")
    for monitor in (declared, found):
        pd.testing.assert_frame_equal(
            monitor.backtest(july).to_pandas()[measures.columns], measures
        )


def test_classes_in_words_give_the_results_of_0_and_1(before_may, summer):
    def in_words(frame):
        names = {0: "on time", 1: "late"}
        return frame.assign(y_pred=frame.y_pred.map(names), y_true=frame.y_true.map(names))

    january, may = between(before_may, stop="2013-02-01"), between(summer, stop=JUNE)[:6_000]
    keywords = {**FEATURES, **OUTPUTS, "score": "y_pred_proba"}
    settings = document({"input.positive": "late"})
    worded = streamdrift.fit(in_words(january), **keywords, positive="late", settings=settings)
    tables = worded.backtest(in_words(may)), streamdrift.fit(january, **keywords).backtest(may)
    pd.testing.assert_frame_equal(*(each.to_pandas() for each in tables))
