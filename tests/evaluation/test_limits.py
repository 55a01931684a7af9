from dataclasses import replace

import pytest

from streamdrift.config import Monitor
from streamdrift.errors import ConfigError
from streamdrift.evaluation.limits import METRICS, Limits
from streamdrift.records.measures import Assessment, Feature, Metrics, Performance, Shift

CALM = Assessment(
    status="ok",
    features={"income": Feature(psi=0.3, mean=80.0), "region": Feature(psi=0.1)},
    shift=Shift(magnitude=0.1, directional_effect=-0.04),
    performance=Performance(estimated=Metrics(roc_auc=0.7)),
)


def limits(*entries, **source):
    source = {"numeric": ["income"], "categorical": ["region"], "score": "p"} | source
    thresholds = {"limits": entries}
    return Limits(Monitor(name="loans", input=source, window={"rows": 100}, thresholds=thresholds))


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"metric": "psi", "above": 0.2}, "psi of income is 0.3, above the limit of 0.2"),
        (
            {"metric": "mean", "feature": "income", "below": 90},
            "mean of income is 80, below the limit of 90",
        ),
        (
            {"metric": "directional_effect", "beyond": 0.03},
            "directional_effect is -0.04, beyond the limit of ±0.03",
        ),
        (
            {"metric": "estimated_roc_auc", "below": 0.75},
            "estimated_roc_auc is 0.7, below the limit of 0.75",
        ),
    ],
)
def test_a_broken_limit_is_a_finding_and_makes_the_window_drift(limit, message):
    judged = limits(limit).apply(CALM)
    assert judged.status == "drift"
    assert [(finding.kind, finding.message) for finding in judged.findings] == [("limit", message)]
    assert judged.features["income"].alert == ("income" in message)
    assert not judged.features["region"].alert


def test_a_kept_limit_changes_nothing():
    assert limits({"metric": "psi", "feature": "region", "above": 0.2}).apply(CALM) == CALM


@pytest.mark.parametrize("metric", METRICS)
def test_a_measure_that_is_null_breaks_no_limit(metric):
    blank = Assessment(status="ok", features={"income": Feature(), "region": Feature()})
    source = {"task": "multiclass" if metric.endswith("_share") else "binary"}
    if metric.endswith(("mae", "rmse")):
        source = {"task": "regression", "score": None}
    limit = {"metric": metric, "beyond": 0}
    assert limits(limit, label="y", prediction="d", **source).apply(blank) == blank


def test_a_window_too_small_to_judge_breaks_no_limit():
    small = replace(CALM, status="insufficient_data")
    assert limits({"metric": "psi", "above": 0.2}).apply(small) == small


@pytest.mark.parametrize(
    ("limit", "source", "message"),
    [
        ({"metric": "PSI"}, {}, "no metric 'PSI'. Did you mean 'psi'"),
        ({"metric": "zzz"}, {}, "The metrics are .*wasserstein"),
        ({"metric": "psi", "feature": "incme"}, {}, "Did you mean 'income'"),
        ({"metric": "mean", "feature": "region"}, {}, "numeric features, and 'region' is not"),
        ({"metric": "chi2"}, {"categorical": []}, "the monitor has none"),
        ({"metric": "magnitude", "feature": "income"}, {}, "Remove `feature: income`"),
        ({"metric": "absolute_effect"}, {"score": None}, "needs a score or a label"),
        ({"metric": "estimated_f1"}, {"score": None}, "needs a score"),
        ({"metric": "realized_f1"}, {}, "needs a label"),
    ],
)
def test_a_limit_that_could_never_apply_is_refused(limit, source, message):
    with pytest.raises(ConfigError, match=message):
        limits(limit | {"above": 1}, **source)


def test_a_limit_that_many_features_break_marks_them_all_and_words_a_few():
    names = [f"x{at}" for at in range(50)]
    wide = Assessment(status="ok", features=dict.fromkeys(names, Feature(psi=1.0)))
    judged = limits({"metric": "psi", "above": 0.2}, numeric=names, categorical=[]).apply(wide)
    assert len(judged.findings) == 5
    assert all(feature.alert for feature in judged.features.values())
