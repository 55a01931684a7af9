import numpy as np
import pytest
from sklearn import metrics

from streamdrift.records.measures import Performance
from streamdrift.tasks.binary import BinaryTask
from streamdrift.tasks.confusion import count_outcomes
from streamdrift.tasks.target_model import TargetModel, fit_target_model
from tests.tasks.models import known

ROWS = 20_000


def scored(spread=1.5, centre=-1.0):
    random = np.random.default_rng(0)
    score = 1 / (1 + np.exp(-random.normal(centre, spread, ROWS)))
    return score, (random.random(ROWS) < score).astype(float)


def counted(score, prediction=None, label=None):
    model = fit_target_model(None, None, None, score, None)
    return count_outcomes(model, model.probability(None, score), score, prediction, label)


def performance(outcomes):
    return BinaryTask().measure_outcomes(outcomes[None])[0].performance


def target_rate(outcomes):
    return BinaryTask().measure_outcomes(outcomes[None])[0].target


def exact(label, score, prediction):
    return {
        "roc_auc": metrics.roc_auc_score(label, score),
        "accuracy": metrics.accuracy_score(label, prediction),
        "f1": metrics.f1_score(label, prediction),
        "precision": metrics.precision_score(label, prediction),
        "recall": metrics.recall_score(label, prediction),
    }


@pytest.mark.parametrize(("spread", "centre"), [(1.5, -1), (0.02, 0), (2, -7), (12, 0)])
def test_realized_metrics_match_scikit_learn_wherever_the_scores_lie(spread, centre):
    score, label = scored(spread, centre)
    prediction = (score > np.quantile(score, 0.8)).astype(float)
    realized = performance(counted(score, prediction, label)).realized
    assert known(realized) == pytest.approx(exact(label, score, prediction), abs=1e-3)


def test_a_calibrated_score_estimates_its_own_performance():
    score, label = scored()
    measured = performance(counted(score))
    assert known(measured.estimated) == pytest.approx(exact(label, score, score >= 0.5), abs=0.015)
    assert measured.realized is None


def test_rows_without_a_label_or_a_usable_score_are_left_out():
    score, label = scored()
    model = fit_target_model(None, None, None, score, None)
    holed_score, holed_label = np.r_[score, np.nan, 7.0], np.r_[label, np.nan, np.nan]
    counts = count_outcomes(
        model, model.probability(None, holed_score), holed_score, None, holed_label
    )
    assert performance(counts) == performance(counted(score, label=label))
    assert target_rate(counts) == pytest.approx(score.mean())


def test_outcomes_add():
    score, label = scored()
    model = fit_target_model(None, None, None, score, None)
    parts = [
        count_outcomes(model, score[rows], score[rows], None, label[rows])
        for rows in (slice(7), slice(7, 7), slice(7, None))
    ]
    np.testing.assert_allclose(sum(parts), count_outcomes(model, score, score, None, label))


def test_what_cannot_be_computed_is_none():
    realized = performance(counted(np.full(50, 0.1), label=np.zeros(50))).realized
    assert (realized.accuracy, realized.roc_auc, realized.precision) == (1, None, None)
    nothing = counted(np.full(50, np.nan))
    assert performance(nothing) == Performance()
    assert target_rate(nothing) is None


def test_a_concept_model_gives_a_target_rate_but_no_estimates():
    concept, label = scored()
    prediction = (concept > 0.5).astype(float)
    counts = count_outcomes(TargetModel(), concept, None, prediction, label)
    assert target_rate(counts) == pytest.approx(concept.mean())
    assert performance(counts).estimated is None
    assert performance(counts).realized.accuracy == pytest.approx((prediction == label).mean())
