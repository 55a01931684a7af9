"""The report of a model that is not binary shows that model's units and metrics."""

import pandas as pd
import pytest

import streamdrift
from tests.browser import chromium, trace, visit  # noqa: F401
from tests.tasks.models import served

OUTPUTS = {"prediction": "prediction", "label": "label"}
UNIT = "<b>min</b>"


def frame(task, *arguments, **options):
    return pd.DataFrame({n: it.tolist() for n, it in served(task, *arguments, **options).items()})


@pytest.mark.parametrize(
    ("task", "keywords", "facts", "metric", "in_percent"),
    [
        ("regression", {"unit": UNIT}, ["Expected label", UNIT, "Estimated MAE"], "MAE", False),
        ("multiclass", {"score": "score"}, ["Expected share of 'dog'"], "ROC AUC", True),
    ],
    ids=["regression", "multiclass"],
)
def test_units_and_metrics(visit, tmp_path, task, keywords, facts, metric, in_percent):  # noqa: F811
    monitor = streamdrift.fit(frame(task, 0, 6_000), task=task, rows=200, **OUTPUTS, **keywords)
    monitor.backtest(frame(task, 1, 1_000, shift=1)).report(tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert all(fact in page.locator("body").text_content() for fact in facts)
    assert trace(page, "performance", 0)["name"] == metric
    assert ("%" in page.locator("#effects .ytick").last.text_content()) == in_percent
