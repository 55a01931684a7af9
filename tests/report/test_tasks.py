"""The report shows each kind of model in its own terms."""

# ruff: noqa: F811

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import streamdrift
from tests.browser import chromium, show, trace, visit  # noqa: F401
from tests.embeddings.topics import table, vectors
from tests.labels import late
from tests.tasks.models import served

OUTPUTS = {"prediction": "prediction", "label": "label"}
UNIT = "<b>min</b>"


def frame(task, *arguments, **options):
    return pd.DataFrame({n: it.tolist() for n, it in served(task, *arguments, **options).items()})


@pytest.mark.parametrize(
    ("task", "keywords", "facts", "metric", "in_percent"),
    [
        (
            "regression",
            {"unit": UNIT},
            ["Expected label", UNIT, "Estimated MAE", "Realized RMSE", "Mean prediction"],
            "MAE",
            False,
        ),
        (
            "multiclass",
            {"score": "score"},
            ["Expected share of 'dog'", "Predicted classesdog"],
            "ROC AUC",
            True,
        ),
    ],
    ids=["regression", "multiclass"],
)
def test_units_and_metrics(show, task, keywords, facts, metric, in_percent):
    monitor = streamdrift.fit(frame(task, 0, 6_000), task=task, rows=200, **OUTPUTS, **keywords)
    page = show(monitor.backtest(frame(task, 1, 1_000, shift=1)))
    assert trace(page, "outputs", 0)["name"] == ("dog" if in_percent else "Prediction")
    assert all(fact in page.locator("body").text_content() for fact in facts)
    assert trace(page, "performance", 0)["name"] == metric
    assert ("%" in page.locator("#effects .ytick").last.text_content()) == in_percent


def test_late_labels_give_realized_performance_and_its_incident(show):
    rows = late.predictions("binary", 4)
    labels = late.prompt_labels(rows.assign(label=late.other_label(rows["label"])))
    backtest = late.monitor("binary").backtest(rows.drop(columns="label"), labels=labels)
    page = show(backtest)
    expect(page.locator(".incident")).to_contain_text("The concept has drifted")
    expect(page.locator("#window-facts")).to_contain_text("Rows with a late label300")
    realized = [each.realized.roc_auc for each in backtest.performance]
    assert trace(page, "performance", 1)["y"] == pytest.approx(realized, abs=1e-5)


def test_an_embedding_gives_the_ids_of_examples(show):
    monitor = streamdrift.fit(table(vectors(0, 3_000), -3_000), every="5m")
    backtest = monitor.backtest(table(np.r_[vectors(1, 600), vectors(2, 300, new=0.5)]))
    examples = backtest.results[-1].findings[0].examples
    assert examples
    expect(show(backtest).locator("#window-facts")).to_contain_text(", ".join(examples))
