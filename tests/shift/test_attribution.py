"""Each feature's part of the directional effect, on models whose true effects are known."""

import re
from functools import cache
from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.special import expit

from streamdrift.sketches import Summary
from tests.watching import Watch

pytestmark = pytest.mark.filterwarnings("error")

NAMES = "abcde"
USED = range(3)  # Every model ignores d and e.
MODELS = {
    "linear": lambda x: (0.4 + 0.05 * x[0] - 0.08 * x[1] + 0.02 * x[2]).clip(0, 1),
    "logistic": lambda x: expit(-1 + 1.5 * x[0] - x[1] + 0.3 * x[2]),
    "interacting": lambda x: expit(-1 + x[0] + x[0] * x[1] - 0.5 * x[2] ** 2),
    "rules": lambda x: 0.1 + 0.5 * (x[0] > 0.5) * (x[1] > 0) + 0.2 * (x[2] > 1),
}


def draw(seed, rows, correlation=0.0, shift=(0, 0, 0, 0, 0)):
    rng = np.random.default_rng(seed)
    shared, own = rng.standard_normal(rows), rng.standard_normal((5, rows))
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * own + np.c_[list(shift)]


def served(model, x):
    return dict(zip(NAMES, x, strict=True)) | {"score": MODELS[model](x)}


@cache
def watch(model, correlation=0.0):
    return Watch(served(model, draw(0, 20_000, correlation)), 2_000)


def shapley(model, correlation, shift):
    """The true parts: the mean gain from shifting a feature, over every order of the shifts."""
    x, parts = draw(2, 50_000, correlation), np.zeros(5)
    value = {
        frozenset(some): MODELS[model](x + np.c_[shift * np.isin(range(5), some)]).mean()
        for size in range(4)
        for some in combinations(USED, size)
    }
    for order in permutations(USED):
        for turn, feature in enumerate(order):
            parts[feature] += value[frozenset(order[: turn + 1])] - value[frozenset(order[:turn])]
    return parts / 6


def parts_of(assessment):
    return np.array([each.directional_effect for each in assessment.features.values()])


@pytest.mark.parametrize("shift", [(1, 0, 0, 1, 0), (0.7, 0.7, -0.7, 1, -1)], ids=["one", "all"])
@pytest.mark.parametrize("correlation", [0.0, 0.8])
@pytest.mark.parametrize("model", MODELS)
def test_each_part_is_near_the_truth_and_an_ignored_feature_gets_none(model, correlation, shift):
    assessment = watch(model, correlation).assess(
        served(model, draw(1, 20_000, correlation, shift))
    )
    parts, whole = parts_of(assessment), assessment.shift
    assert parts == pytest.approx(shapley(model, correlation, np.array(shift)), rel=0.1, abs=0.01)
    assert not parts[3:].any()
    assert parts.sum() + whole.unexplained_effect == pytest.approx(whole.directional_effect)


def test_a_change_in_how_features_relate_is_left_unexplained():
    assessment = watch("rules").assess(served("rules", draw(1, 20_000, 0.8)))
    assert np.abs(parts_of(assessment)).max() < 0.01
    assert assessment.shift.unexplained_effect > 0.05
    assert assessment.shift.message.endswith("points that no feature explains.")


def test_categories_and_missing_values_have_their_parts():
    def rows(seed, shares, gaps):
        rng = np.random.default_rng(seed)
        kind, x = rng.choice(3, 20_000, p=shares), rng.normal(size=20_000)
        x[rng.random(20_000) < gaps] = np.nan
        score = np.array([0.3, 0.1, 0.05])[kind] + 0.4 * np.isnan(x)
        return {"x": x, "income": np.array(["low", "medium", "high"])[kind], "score": score}

    # The incomes are those of the example in NannyML's article on covariate shift.
    assessment = Watch(rows(0, [0.3, 0.5, 0.2], 0.1)).assess(rows(1, [0.1, 0.7, 0.2], 0.3))
    assert parts_of(assessment) == pytest.approx([0.08, -0.04], abs=0.004)


def test_findings_are_ranked_by_effect_and_the_whole_has_a_sentence_of_its_own():
    assessment = watch("linear").assess(served("linear", draw(1, 2_000, 0, (0, -0.5, 0.6, 1.5, 0))))
    first = [each for each in assessment.findings if each.kind == "location"]
    assert [each.features for each in first] == [["b"], ["c"], ["d"]]
    assert first[0].strength < first[1].strength < first[2].strength
    assert not any("target" in each.message for each in assessment.findings)
    assert re.fullmatch(
        r"The expected target rate rose by 5\.\d percentage points, from \d\d\.\d% to 45\.\d%\. "
        r"That is \+[34]\.\d points from b and \+1\.\d points from c\.",
        assessment.shift.message,
    )


def test_a_feature_that_moved_most_is_not_credited_with_anothers_effect():
    def flights(seed, summer):
        distance, delay = np.random.default_rng(seed).normal(
            [[3 * summer], [summer]], 1, (2, 8_000)
        )
        score = expit(-1.3 + 0.013 * distance + delay)
        return {"distance": distance, "delay": delay, "score": score}

    assessment = Watch(flights(0, 0), 1_000).assess(flights(1, 1))
    assert parts_of(assessment) == pytest.approx([0.008, 0.19], abs=0.01)
    assert [each.features for each in assessment.findings[:2]] == [["delay"], ["distance"]]
    assert "from distance" not in assessment.shift.message


def test_a_calm_window_has_parts_and_no_sentence():
    assessment = watch("linear").assess(served("linear", draw(1, 2_000)))
    assert (assessment.status, assessment.shift.message) == ("ok", None)
    assert np.abs(parts_of(assessment)).max() < 0.01


def test_the_parts_do_not_depend_on_how_the_rows_were_batched():
    fitted = watch("interacting")
    batch = fitted.batch(served("interacting", draw(1, 2_000, 0, (1, 1, 0, 0, 0))))
    pieces = np.split(np.random.default_rng(0).permutation(2_000), [1, 2, 700])
    merged = Summary.total(fitted.reference.summarize(batch[rows]) for rows in pieces)
    whole = fitted.reference.summarize(batch)
    assert merged.parts["residuals"] == pytest.approx(whole.parts["residuals"], abs=1e-9)
    first, second = (parts_of(fitted.evaluator.assess(each)[0]) for each in (merged, whole))
    assert first.tolist() == second.tolist()


def test_a_score_that_no_feature_explains_gives_none_a_part():
    def rows(seed, shift):
        columns = served("linear", draw(seed, 4_000, 0, shift))
        return columns | {"score": np.random.default_rng([seed, 1]).random(4_000)}

    assert not parts_of(Watch(rows(0, [0] * 5)).assess(rows(1, [1] * 5))).any()


def test_without_a_target_there_are_no_parts():
    columns = dict(zip(NAMES, draw(0, 1_000), strict=True))
    assessment = Watch(columns).assess(columns)
    assert (
        assessment.features["a"].directional_effect is assessment.shift.unexplained_effect is None
    )


def test_among_many_features_the_few_that_matter_are_found():
    def rows(seed, shift):
        x = np.random.default_rng(seed).normal(shift, 1, (80, 4_000))
        return {f"x{at}": row for at, row in enumerate(x)} | {"score": MODELS["linear"](x[77:])}

    parts = parts_of(Watch(rows(0, 0), 1_000).assess(rows(1, 0.5)))
    assert parts[77:] == pytest.approx([0.025, -0.04, 0.01], abs=0.005) and not parts[:77].any()
