"""The score given the features, the prediction, realized performance, and estimates' margins."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit

from benchmarks.datasets import Dataset, read
from benchmarks.trust_estimates import coverage
from streamdrift.detectors.model import KINDS
from streamdrift.evaluation import WindowEvaluator
from streamdrift.reference import Reference
from tests.evaluation.served import rescored, served, shuffled, without
from tests.tasks import models
from tests.watching import Watch, kinds

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 500


@cache
def watch(*lacking):
    return Watch(without(served(0, 40 * ROWS), *lacking), ROWS)


def model_kinds(assessment):
    return [kind for kind in kinds(assessment) if kind in KINDS]


@pytest.mark.parametrize("rows", [40, ROWS])
def test_calm_windows_stay_calm(rows):
    assert not any(model_kinds(watch().assess(served(seed, rows))) for seed in range(1, 101))


@pytest.mark.parametrize("shift", [-3, -1, 0.2, 2, 10])
def test_covariate_shift_alone_blames_neither_the_score_nor_the_concept(shift):
    assessment = watch().assess(served(1, ROWS, shift))
    assert not {"score_given_features", "performance"} & set(kinds(assessment))


def test_an_inverted_score_with_five_percent_accuracy_is_never_ok():
    def sharp(seed, rows):
        x = np.random.default_rng(seed).normal(size=rows)
        score = expit(12 * x)
        label = 1.0 * (np.random.default_rng([seed, 1]).random(rows) < score)
        return {"x": x, "score": score, "prediction": score.round(), "label": label}

    fitted = Watch(sharp(0, 20 * ROWS), ROWS)
    for seed, rows in enumerate((30, 100, ROWS), 1):
        assessment = fitted.assess(rescored(sharp(seed, rows), lambda p: 1 - p))
        assert assessment.performance.realized.accuracy < 0.1
        assert (assessment.status, assessment.severity) == ("drift", "critical")
        assert kinds(assessment) == ["score_given_features", "performance"]
        assert [each.features for each in assessment.findings] == [["score"], ["label"]]


@pytest.mark.parametrize(
    "change",
    [lambda p: 1 - p, shuffled, lambda p: expit(logit(p) + 0.5)],
    ids=["inverted", "shuffled", "biased"],
)
def test_a_score_that_leaves_its_features_is_found_without_labels(change):
    (finding,) = watch("label").assess(rescored(without(served(1, ROWS), "label"), change)).findings
    assert finding.message.startswith("the score 'score' no longer follows the features: ")
    assert finding.strength > 1


def test_an_inverted_score_is_found_while_the_features_drift_and_they_come_first():
    assessment = watch().assess(rescored(served(1, ROWS, shift=1), lambda p: 1 - p))
    assert assessment.findings[0].features == ["x"]
    assert model_kinds(assessment) == ["score_given_features", "performance"]


@pytest.mark.parametrize(
    "predict", [lambda p: p < 0.5, lambda p: p > 0.25], ids=["inverted", "another threshold"]
)
def test_a_prediction_that_leaves_its_score_is_found(predict):
    columns = without(served(1, 2_000), "label")
    assessment = watch("label").assess(columns | {"prediction": 1.0 * predict(columns["score"])})
    assert kinds(assessment) == ["prediction"]


@pytest.mark.parametrize("lacking", [(), ("score",), ("prediction",)], ids=str)
def test_labels_that_contradict_sound_outputs_are_a_finding_on_performance(lacking):
    columns = without(served(1, ROWS), *lacking)
    flipped = np.where(np.arange(ROWS) % 3, columns["label"], 1 - columns["label"])
    (finding,) = watch(*lacking).assess(columns | {"label": flipped}).findings
    assert (finding.kind, finding.severity) == ("performance", "critical")


def test_a_collapse_is_found_even_if_the_reference_had_no_labels():
    reference, monitor = watch("label").reference, watch().monitor
    evaluator, columns = WindowEvaluator(reference, monitor), served(1, ROWS)
    sound, flipped = (
        evaluator.assess(reference.summarize(watch().batch(columns | {"label": label})))[0]
        for label in (columns["label"], 1 - columns["label"])
    )
    assert (kinds(sound), kinds(flipped)) == ([], ["performance"])
    assert sound.shift.target_margin is sound.performance.margin is None


@pytest.mark.parametrize("task", models.MODELS)
def test_every_task_has_margins_and_tests_of_its_output_and_performance(task):
    fitted, columns = models.watch(task), models.served(task, 1, 1_000)
    output = "score" if "score" in columns else "prediction"
    sound, shifted = (fitted.assess(models.served(task, 1, 1_000, shift)) for shift in (0, 1))
    assert model_kinds(sound) == model_kinds(shifted) == []
    assert (
        models.known(sound.performance.margin).keys()
        == models.known(sound.performance.estimated).keys()
    )
    assert abs(sound.label.mean - sound.shift.expected_target) < 2 * sound.shift.target_margin
    for name, found in (
        (output, ["score_given_features", "performance"]),
        ("label", ["performance"]),
    ):
        assert kinds(fitted.assess(columns | {name: shuffled(columns[name])})) == found


def test_a_few_wrong_labels_are_no_finding():
    columns = served(1, ROWS)
    label = np.where(np.arange(ROWS) < 5, 1 - columns["prediction"], np.nan)
    assert watch().assess(columns | {"label": label}).status == "ok"


@pytest.mark.parametrize("wander", [0, 0.5])
@pytest.mark.parametrize("rows", [100, ROWS])
def test_margins_cover_what_the_labels_show_95_times_in_100(wander, rows):
    rng = np.random.default_rng(0)
    fitted = Watch(served(0, 60 * ROWS, concept=rng.normal(0, wander, 60).repeat(ROWS)), ROWS)
    windows = (served(seed, rows, concept=rng.normal(0, wander)) for seed in range(1, 201))
    for name, (covered, _) in coverage(map(fitted.assess, windows)).items():
        assert 0.88 <= covered <= 0.995, name


def test_estimates_outside_the_reference_say_so():
    near, far = (watch().assess(served(1, ROWS, shift)).shift for shift in (1, 5))
    assert not near.extrapolated and "trust" not in near.message
    assert far.extrapolated and far.outside_share > 0.7
    doubt = f"x lies outside the reference in {far.outside_share:.0%} of rows."
    assert far.message.endswith(f"Do not trust the estimates: {doubt}")


def test_a_large_shift_that_is_usual_is_shown_as_usual():
    seasons = np.random.default_rng(0).normal(0, 4, 40).repeat(ROWS)
    columns = without(served(0, 40 * ROWS), "score", "prediction", "label")
    fitted = Watch(columns | {"z": columns["z"] + seasons}, ROWS)
    assessment = fitted.assess({name: values[:ROWS] for name, values in columns.items()})
    assert assessment.status == "ok"
    assert 0.5 < assessment.shift.magnitude < assessment.shift.usual_magnitude


def test_a_stored_reference_judges_as_the_fitted_one(tmp_path):
    watch().reference.save(tmp_path / "reference")
    loaded, columns = Reference.load(tmp_path / "reference"), rescored(served(1, ROWS), shuffled)
    summary = loaded.summarize(watch().batch(columns))
    assert WindowEvaluator(loaded, watch().monitor).assess(summary)[0] == watch().assess(columns)


def test_a_baseline_without_the_models_bands_keeps_its_tests():
    reference = watch().reference
    evaluator = WindowEvaluator(reference, watch().monitor, replace(reference.baseline, model=None))
    summary = watch().summarize(rescored(served(1, ROWS), shuffled))
    assert evaluator.assess(summary)[0].status == "ok"


def test_a_real_model_is_calm_within_its_margins_until_its_score_is_shuffled(datasets):
    outputs = {"score": "y_pred_proba", "prediction": "y_pred", "label": "y_true"}
    census = Dataset.of(datasets, "census", {"rows": 1_000}, **outputs)
    before, after = (frame.head(40_000) for frame in read(datasets, "census"))
    broken = after.head(1_000).with_columns(after["y_pred_proba"].tail(1_000))
    *sound, last = census.assess(before, after.vstack(broken))
    assert not any(map(model_kinds, sound))
    assert min(covered for covered, _ in coverage(sound).values()) >= 0.8
    assert model_kinds(last) == ["score_given_features", "performance"]
