"""A model's outputs that are unusable, stuck or shifted, from the data to the alerts."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import streamdrift
from benchmarks.datasets import Dataset, read
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.errors import InputError
from streamdrift.evaluation import WindowEvaluator
from streamdrift.records.batch import Batch
from streamdrift.records.packing import pack, unpack
from streamdrift.reference.fitting import fit
from streamdrift.sketches import Summary
from tests.watching import Watch, kinds, to_batch

pytestmark = pytest.mark.filterwarnings("error")

OUTPUTS = {"score": "score", "prediction": "prediction", "label": "label"}


def scored(seed, rows, centre=0.0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    score = expit(centre + 2 * z)
    return {
        "x": rng.normal(50, 10, rows),
        "z": z,
        "score": score,
        "prediction": (score >= 0.5).astype(float),
        "label": (rng.random(rows) < score).astype(float),
    }


@pytest.fixture(scope="module")
def monitor():
    return streamdrift.fit(pl.DataFrame(scored(0, 6_000)), numeric=["x", "z"], rows=200, **OUTPUTS)


def backtest(monitor, **changes):
    """Replay four windows, with some columns changed by a function of their usual values."""
    columns = scored(1, 800)
    changed = {name: change(columns[name]) for name, change in changes.items()}
    return monitor.backtest(pl.DataFrame(columns | changed))


def fired(backtest):
    return [alert.kind for alert in backtest.alerts if alert.state == "firing"]


def test_sound_outputs_raise_nothing(monitor):
    run = backtest(monitor)
    assert not run.alerts
    for result in run.results:
        assert (result.status, result.blind_spots) == ("ok", [])
        for output in (result.score, result.prediction, result.label):
            assert (output.missing_rate, output.invalid_rate) == (0, 0)
    assert run.results[0].label.mean == scored(1, 800)["label"][:200].mean()


@pytest.mark.parametrize(
    "spoil",
    [lambda p: p * 100, logit, lambda p: ["oops"] * len(p), lambda p: p * 1e99, np.negative],
    ids=["percent", "logits", "text", "huge", "negative"],
)
def test_an_unusable_score_is_counted_and_nothing_rests_on_the_rest(monitor, spoil):
    run = backtest(monitor, score=spoil)
    assert "data_quality" in fired(run)
    for result in run.results:
        score = result.score
        assert score.invalid_rate == score.missing_rate == (200 - sum(score.histogram)) / 200
        assert result.blind_spots == [
            f"the score 'score' is missing or invalid in {score.missing_rate:.0%} of rows"
        ]
        assert score.mean is result.shift.directional_effect is result.shift.absolute_effect is None
        assert result.performance.estimated is result.performance.realized.roc_auc is None
        assert result.performance.realized.accuracy > 0.6  # The prediction is still sound.


def test_a_score_that_is_gone_is_a_blind_spot_and_labels_that_are_gone_are_none(monitor):
    (result, *_) = backtest(monitor, score=lambda p: p * np.nan).results
    assert result.blind_spots == ["the score 'score' is missing or invalid in 100% of rows"]
    assert (result.score.missing_rate, result.score.invalid_rate) == (1, 0)
    run = backtest(monitor, label=lambda y: y * np.nan)
    assert (run.alerts, run.results[0].blind_spots, run.results[0].label.missing_rate) == (
        [],
        [],
        1,
    )


def test_a_score_that_few_rows_ever_carry_is_no_blind_spot():
    def sparse(seed, rows):
        columns = scored(seed, rows)
        columns["score"][np.random.default_rng(seed).random(rows) > 0.05] = np.nan
        return columns

    watch = Watch(sparse(0, 6_000), 60)
    assert not any(watch.assess(sparse(seed, 60)).blind_spots for seed in range(1, 60))


def test_an_unusable_prediction_leaves_what_follows_from_the_score(monitor):
    (result, *_) = backtest(monitor, prediction=lambda y: y + 2).results
    assert result.blind_spots == [
        "the prediction 'prediction' is missing or invalid in 100% of rows"
    ]
    assert result.performance.estimated.accuracy is result.performance.realized.accuracy is None
    assert result.performance.estimated.roc_auc > 0.8


@pytest.mark.parametrize("role", ["label", "prediction"])
@pytest.mark.parametrize("odd", [-1, 2, 0.5])
def test_a_value_outside_the_classes_is_invalid_and_left_out(monitor, role, odd):
    kept = np.arange(800) % 2 == 0
    run = backtest(monitor, **{role: lambda values: np.where(kept, values, odd)})
    columns, result = scored(1, 800), run.results[0]
    right = (columns["label"] == columns["prediction"])[:200:2]
    assert result.performance.realized.accuracy == pytest.approx(right.mean())
    assert getattr(result, role).invalid_rate == 0.5
    assert fired(run) == ["data_quality"]


def test_a_score_that_rounding_puts_past_one_is_valid():
    columns = scored(1, 200)
    columns["score"][:2] = 1 + 1e-7, -1e-9
    assert Watch(columns, 200).assess(columns).score.missing_rate == 0


def test_a_row_with_several_invalid_values_counts_once(monitor):
    columns = scored(1, 10)
    columns["score"][:3], columns["label"][2:5] = 7, -1
    accumulator = WindowAccumulator()
    accumulator.add(replace(to_batch(columns), invalid=np.eye(2, 10, 4, bool)), monitor.reference)
    assert accumulator.invalid == 6


def test_an_output_that_some_batches_lack_is_missing_in_them():
    labelled = to_batch(scored(1, 3))
    joined = Batch.concat([replace(labelled, label=None), labelled])
    np.testing.assert_equal(joined.label, [np.nan] * 3 + list(labelled.label))


def test_a_summary_without_counts_of_the_outputs_is_read_and_adds():
    watch = Watch(scored(0, 2_000), 200)
    summary = watch.summarize(scored(1, 200))
    header, arrays = unpack(summary.to_bytes())
    del arrays["outputs"]
    older = Summary.from_bytes(pack(header, arrays))
    for each, rate in ((older, None), (older + summary, 0)):
        assessment = watch.evaluator.assess(each)[0]
        assert (assessment.blind_spots, assessment.prediction.missing_rate) == ([], rate)
        assert assessment.score.mean == pytest.approx(scored(1, 200)["score"].mean())


@pytest.mark.parametrize("classes", [(-1, 1), (1, 2)])
def test_fit_says_how_to_write_other_classes(classes):
    columns = scored(0, 200)
    with pytest.raises(InputError, match="has the classes {} and {} .*positive".format(*classes)):
        Watch(columns | {"label": np.take(classes, columns["label"].astype(int)).astype(float)})


def test_fit_refuses_a_score_that_runs_against_its_labels_but_not_a_useless_one():
    columns = scored(0, 2_000)
    with pytest.raises(InputError, match=r"runs against .* is 0\.1\d.* probability of class 0"):
        Watch(columns | {"score": 1 - columns["score"]})
    for seed in range(1, 6):
        assert Watch(columns | {"score": scored(seed, 2_000)["score"]}).reference.rows == 2_000


@pytest.mark.parametrize(
    ("role", "value"),
    [*(("score", each) for each in (0, 0.01, 0.5, 0.99, 1)), ("prediction", 0), ("prediction", 1)],
)
def test_a_stuck_output_is_named_and_raises_an_alert(monitor, role, value):
    run = backtest(monitor, **{role: lambda values: np.full(len(values), float(value))})
    assert {result.status for result in run.results} == {"drift"}
    (alert,) = run.alerts
    assert alert.summary == f"Drift: the {role} {role!r} is stuck at {value}."
    assert (alert.findings[0].features, alert.severity) == ([role], "critical")


@pytest.mark.parametrize(
    "change",
    [
        lambda p: 0.45 + p / 10,
        lambda p: p / 2,
        lambda p: expit(logit(p) + 2),
        np.round,
        lambda p: np.where(np.arange(len(p)) % 2, p, 0.5),
    ],
    ids=["collapsed", "halved", "shifted", "classes", "half are a fallback"],
)
def test_a_score_that_changes_grossly_while_the_features_are_calm_is_drift(monitor, change):
    for result in backtest(monitor, score=change).results:
        assert result.status == "drift"
        assert result.findings[0].message.startswith("the score 'score' is between")


def test_a_score_that_follows_its_features_is_not_blamed_unless_it_is_stuck(monitor):
    shifted = {"z": lambda z: z + 1, "score": lambda p: expit(logit(p) + 2)}
    (result, *_) = backtest(monitor, **shifted).results
    assert [finding.features for finding in result.findings][:1] == [["z"]]
    (result, *_) = backtest(monitor, **shifted | {"score": lambda p: 0 * p + 0.3}).results
    assert [finding.features for finding in result.findings][:2] == [["score"], ["z"]]


def test_a_stuck_prediction_is_found_without_a_score_or_labels():
    columns = {name: scored(0, 6_000)[name] for name in ("x", "prediction")}
    window = {"x": scored(1, 200)["x"], "prediction": np.zeros(200)}
    assessment = Watch(columns, 200).assess(window)
    assert (assessment.findings[0].kind, assessment.severity) == ("prediction", "warning")


@pytest.mark.parametrize("wander", [0, 0.5, 2])
@pytest.mark.parametrize("centre", [0, -6])
def test_outputs_that_wander_for_reasons_unseen_are_calm_until_stuck(wander, centre):
    rng = np.random.default_rng(0)

    def windows(seed, count):
        return scored(seed, 200 * count, np.repeat(rng.normal(centre, wander, count), 200))

    watch = Watch(windows(0, 30), 200)
    assert sum(watch.assess(windows(seed, 1)).status == "drift" for seed in range(1, 101)) <= 2
    assert watch.assess(windows(1, 1) | {"score": np.full(200, 0.99)}).findings[0].kind == "score"


def test_a_score_of_few_values_may_be_rounded():
    def leaves(seed, rows):
        columns = scored(seed, rows)
        return {"z": columns["z"], "score": np.where(columns["z"] > 0, 6 / 7, 1 / 7)}

    watch, window = Watch(leaves(0, 6_000), 200), leaves(1, 200)
    for decimals in (3, 4, 5, 6, 7):
        assert watch.assess(window | {"score": window["score"].round(decimals)}).status == "ok"


def test_a_prediction_that_wanders_widely_is_stuck_where_the_scores_disagree():
    centres = np.repeat(np.random.default_rng(0).normal(-3, 3, 30), 200)
    watch = Watch(scored(0, 6_000, centres), 200)
    assert not scored(1, 200, -8)["prediction"].any()
    assert watch.assess(scored(1, 200, -8)).status == "ok"
    (finding,) = watch.assess(scored(1, 200) | {"prediction": np.zeros(200)}).findings
    assert finding.message == "the prediction 'prediction' is stuck at 0"


@pytest.mark.parametrize("stored", [True, False], ids=["with baselines", "as 0.1.0 wrote it"])
def test_a_real_models_outputs_are_calm_until_stuck(datasets, stored):
    census = Dataset.of(
        datasets, "census", {"rows": 1_000}, score="y_pred_proba", prediction="y_pred"
    )

    def batch(frame):
        score, prediction = frame.select("y_pred_proba", "y_pred").to_numpy().T
        return replace(census.batch(frame), score=score, prediction=prediction)

    before, after = (batch(frame.head(60_000)) for frame in read(datasets, "census"))
    reference = fit(census.monitor, before)
    if not stored:
        calibration = replace(reference.baseline.calibration, score=None, prediction=None)
        reference = replace(
            reference, baseline=replace(reference.baseline, calibration=calibration)
        )
    evaluator = WindowEvaluator(reference, census.monitor)

    def blamed(rows):
        return {"score", "prediction"} & set(kinds(evaluator.assess(reference.summarize(rows))[0]))

    windows = [after[start : start + 1_000] for start in range(0, 60_000, 1_000)]
    assert sum(bool(blamed(rows)) for rows in windows) <= 1
    for role, value in (("score", 0.99), ("score", 0.5), ("score", 0), ("prediction", 0)):
        assert blamed(replace(windows[0], **{role: np.full(1_000, float(value))})) == {role}
