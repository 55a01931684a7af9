"""What every registered metric must do."""

from dataclasses import fields
from functools import cache

import numpy as np
import pytest

from streamdrift.evaluation.limits import METRICS
from streamdrift.metrics import FEATURE_METRICS
from streamdrift.metrics.base import ClassCounts
from streamdrift.records.events import Result, Window, json_schema
from streamdrift.records.measures import Metrics
from streamdrift.report.export import Table
from streamdrift.tasks.base import metrics_of
from streamdrift.worker.metrics import HELP
from tests.watching import Watch

pytestmark = pytest.mark.filterwarnings("error")

of_features = pytest.mark.parametrize("metric", FEATURE_METRICS, ids=lambda each: each.name)
of_performance = pytest.mark.parametrize("metric", metrics_of("binary"), ids=lambda each: each.name)

KINDS = {"x": "numeric", "fee": "numeric", "kind": "categorical", "shop": "categorical"}
RATES = ("missing_rate", "invalid_rate")


def columns(seed, rows=500, shift=0.0):
    rng = np.random.default_rng(seed)
    return {
        "x": rng.normal(shift, 1 + shift, rows),
        "fee": np.full(rows, 0.1),
        "kind": np.where(rng.random(rows) < 0.3 + shift / 2, "a", rng.choice(["b", "c"], rows)),
        "shop": np.full(rows, "web"),
    }


def nothing(rows):
    return {name: np.full(rows, np.nan if KINDS[name] == "numeric" else None) for name in KINDS}


@cache
def watch():
    return Watch(columns(0, 10_000))


def measure(metric, *summaries):
    """Return a row for each window and a column for each feature, with NaN for None."""
    assessed = watch().evaluator.assess_many(summaries, [None] * len(summaries))
    features = [assessment.features.values() for assessment, _ in assessed]
    return np.array([[getattr(each, metric.name) for each in row] for row in features], float)


@of_features
def test_it_is_finite_on_its_kinds_of_feature_constants_too_and_null_on_others(metric):
    windows = [columns(1), columns(2, shift=1), columns(3, 1), columns(4) | {"fee": np.ones(500)}]
    for row in measure(metric, *map(watch().summarize, windows)):
        assert np.isfinite(row).tolist() == [kind in metric.applies_to for kind in KINDS.values()]


@of_features
def test_each_window_of_a_stack_is_measured_as_it_is_alone(metric):
    windows = [columns(1), columns(2, 90, shift=1), nothing(50), columns(3, 5), columns(4, 0)]
    summaries = list(map(watch().summarize, windows))
    alone = np.vstack([measure(metric, summary) for summary in summaries])
    np.testing.assert_allclose(measure(metric, *summaries), alone, atol=1e-12)


@of_features
def test_merged_summaries_give_the_value_of_all_their_rows(metric):
    first, second = columns(1, 70), columns(2, shift=1)
    both = {name: np.concatenate([first[name], second[name]]) for name in first}
    merged = watch().summarize(first) + watch().summarize(second)
    np.testing.assert_allclose(*measure(metric, merged, watch().summarize(both)), atol=1e-6)


@of_features
def test_missing_values_count_only_in_the_rates(metric):
    some, none = watch().summarize(columns(1, shift=1)), watch().summarize(nothing(500))
    before, after, without = measure(metric, some, some + none, none)
    if metric.name in RATES:
        np.testing.assert_allclose(after, (before + without) / 2)
    else:
        np.testing.assert_allclose(after, before)
        assert np.isnan(without).all()


@of_features
def test_it_reaches_the_schema_the_limits_the_export_and_its_gauge(metric):
    assessment, table = watch().assess(columns(1, shift=1)), Table(watch().monitor.input)
    ids = {"id": "a", "revision": 1, "final": True, "monitor": "watch", "reference": "abc"}
    table.add(Result(**vars(assessment), **ids, window=Window(None, None, 500)))
    row = table.frame().row(0, named=True)
    for name, feature in assessment.features.items():
        assert row.get(f"features.{name}.{metric.name}") == getattr(feature, metric.name)
    assert metric.name in json_schema(Result)["$defs"]["Feature"]["properties"]
    assert metric.name in METRICS
    assert HELP.get(f"feature_{metric.name}") == metric.gauge


def class_counts(negatives, positives):
    """The upper half of the scores is predicted positive."""
    (tn, fp), (fn, tp) = (
        [half.sum(axis=-1) for half in np.split(each, 2, axis=-1)]
        for each in (negatives, positives)
    )
    return ClassCounts(negatives, positives, tn, fp, fn, tp)


@of_performance
def test_performance_is_one_if_perfect_lower_if_worse_and_unknown_without_rows(metric):
    negatives = np.array([[5.0, 5, 0, 0], [4, 3, 2, 1], [1, 2, 3, 4], [0, 0, 0, 0]])
    perfect, good, bad, unknown = metric.compute(class_counts(negatives, negatives[:, ::-1]))
    assert 1 == perfect > good > bad >= 0 and np.isnan(unknown)


@of_performance
def test_performance_keeps_the_window_axis_and_ignores_the_number_of_rows(metric):
    negatives, positives = np.random.default_rng(0).random((2, 5, 8))
    alone = [metric.compute(class_counts(*each)) for each in zip(negatives, positives, strict=True)]
    assert metric.compute(class_counts(7 * negatives, 7 * positives)) == pytest.approx(alone)


@of_performance
def test_performance_reaches_the_result_the_limits_and_the_export(metric):
    assert metric.name in [each.name for each in fields(Metrics)]
    names = {f"{basis}_{metric.name}" for basis in ("estimated", "realized")}
    assert names <= set(METRICS) & set(Table(watch().monitor.input).frame().columns)
