import numpy as np
import pytest
from scipy.special import expit, ndtr, ndtri

from streamdrift.schema import FeatureSchema
from streamdrift.tasks.target_model import fit_target_model

ROWS, LEVELS = 30_000, 100


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def schema(features):
    """The last feature is categorical."""
    names = tuple(f"x{at}" for at in range(features))
    return FeatureSchema({"numeric": names[:-1], "categorical": names[-1:], "embedding": ()})


def labels(rng, concept):
    return (rng.random(len(concept)) < concept).astype(float)


def test_a_calibrated_score_is_taken_as_it_is(rng):
    score = expit(rng.normal(-1, 1.5, ROWS))
    model = fit_target_model(None, None, None, score, labels(rng, score))
    np.testing.assert_array_equal(model.probability(None, score), score)


def test_an_overconfident_score_is_calibrated(rng):
    log_odds = rng.normal(-1, 1.5, ROWS)
    truth, score = expit(log_odds), expit(2 * log_odds + 1)
    label = labels(rng, truth)
    label[::3] = np.nan
    model = fit_target_model(None, None, None, score, label)
    assert np.abs(model.probability(None, score) - truth).mean() < 0.015


def test_a_score_that_is_no_probability_has_no_concept(rng):
    score = rng.random(ROWS)
    model = fit_target_model(None, None, None, score, labels(rng, score**2))
    probability = model.probability(None, np.array([np.nan, -0.1, 1.1, 0, 1]))
    assert np.isnan(probability).tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("label", [None, np.full(10, np.nan)])
def test_without_a_score_or_labels_there_is_no_concept(label):
    assert fit_target_model(np.zeros((1, 10), np.uint8), None, schema(2), None, label) is None


def binned(rng, features):
    """Return standard normals with a last feature of five categories, their bins, and scores."""
    x = rng.standard_normal((features, ROWS))
    bins = (ndtr(x) * LEVELS).astype(np.uint8)
    x[-1] = bins[-1] = rng.integers(5, size=ROWS)
    normal = np.zeros((features, 256), np.float32)
    normal[:, :LEVELS] = ndtri((np.arange(LEVELS) + 0.5) / LEVELS)
    return x, bins, normal


@pytest.mark.parametrize(
    ("features", "log_odds", "error"),
    [
        (4, lambda x: x[0] - x[1] ** 2 / 2 + (x[-1] % 2), 0.015),
        (120, lambda x: x[70] - x[101] + (x[-1] == 3), 0.035),
        (6, lambda x: 2.0 * np.sign(x[2] * x[4]), 0.025),
    ],
    ids=["curves and categories", "few of many features", "an interaction"],
)
def test_labels_alone_give_a_model_of_the_concept(rng, features, log_odds, error):
    x, bins, normal = binned(rng, features)
    model = fit_target_model(bins, normal, schema(features), None, labels(rng, expit(log_odds(x))))
    x, bins, _ = binned(rng, features)
    assert np.abs(model.probability(bins, None) - expit(log_odds(x))).mean() < error


@pytest.mark.parametrize("label", [0.0, 1.0])
def test_labels_of_one_class_give_a_constant(rng, label):
    _, bins, normal = binned(rng, 2)
    model = fit_target_model(bins, normal, schema(2), None, np.full(ROWS, label))
    assert model.probability(bins, None) == pytest.approx(label, abs=1e-9)
