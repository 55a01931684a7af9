"""Which classes a model has, how its outputs may write them, and what a fit refuses."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from streamdrift.config import parse_monitor
from streamdrift.errors import ConfigError, InputError
from streamdrift.evaluation.severity import grade
from streamdrift.records.measures import Assessment, ClassShares, Shift
from tests.tasks.models import CLASSES, Fitted, known, served

pytestmark = pytest.mark.filterwarnings("error")

MANY, TWO = served("multiclass", 0), served("binary", 0)
FIELDS = {f"p_{name}": MANY["score"][:, at] for at, name in enumerate(CLASSES)}
SCORE = {str(name): f"p_{name}" for name in CLASSES}


def indexes(role):
    return CLASSES.searchsorted(MANY[role])


def without(columns, *names):
    return {name: values for name, values in columns.items() if name not in names}


def performance(task, columns, **input):
    return Fitted(task, columns, **input).assess(columns).performance


@pytest.fixture(scope="module")
def usual():
    return performance("multiclass", MANY)


@pytest.mark.parametrize(
    ("changes", "input"),
    [
        (FIELDS, {"score": SCORE}),
        (FIELDS | {"prediction": indexes("prediction")}, {"score": SCORE}),
        ({"prediction": indexes("prediction")}, {}),
        ({role: 1.0 * indexes(role) for role in ("prediction", "label")}, {}),
        ({role: 5 * indexes(role) + 5 for role in ("prediction", "label")}, {}),
        ({"score": MANY["score"][:, [2, 0, 1]]}, {}),
        ({"score": [str(row) for row in MANY["score"].tolist()]}, {}),
        ({}, {"prediction": None}),
    ],
    ids=["fields", "by index", "mixed", "0.0", "5 10 15", "unsorted", "text", "likeliest"],
)
def test_every_way_to_write_the_outputs_gives_the_same_performance(usual, changes, input):
    found = performance("multiclass", MANY | changes, **input)
    for basis in ("estimated", "realized"):
        assert known(getattr(found, basis)) == pytest.approx(known(getattr(usual, basis)))


def test_macro_averages_are_scikit_learns_where_a_class_is_absent_or_never_predicted():
    fitted = Fitted("multiclass", without(MANY, "score"))
    for predicted, label in (("dog dog cat", "dog bird cat"), ("dog cat cat", "dog dog cat")):
        pair = label.split(), predicted.split()
        window = {"x": np.zeros(3), "label": pair[0], "prediction": pair[1]}
        macro = metrics.precision_recall_fscore_support(*pair, average="macro", zero_division=0)
        expected = dict(zip(("precision", "recall", "f1"), macro, strict=False), accuracy=2 / 3)
        assert known(fitted.assess(window).performance.realized) == pytest.approx(expected)


def test_overconfident_probabilities_are_calibrated():
    def sharpened(columns):
        return columns | {"score": columns["score"] ** 3 / (columns["score"] ** 3).sum(1)[:, None]}

    fitted = Fitted("multiclass", sharpened(served("multiclass", 0, 10_000)))
    result = fitted.assess(sharpened(served("multiclass", 1, 10_000, shift=0.3)))
    estimated, realized = result.performance.estimated, result.performance.realized
    assert result.score.mean - realized.accuracy > 0.15
    assert estimated.accuracy == pytest.approx(realized.accuracy, abs=0.02)
    assert sum(each.expected for each in result.classes.values()) == pytest.approx(1)


def test_a_class_that_an_event_leaves_out_has_no_probability():
    fitted = Fitted("multiclass", MANY | FIELDS, score=SCORE)
    window = {"x": [0.0] * 3, "prediction": ["cat"] * 3, "label": [None] * 3}
    window |= {"p_bird": [None] * 3, "p_cat": [1.0, 0.5, None], "p_dog": [None] * 3}
    score = fitted.assess(window).score
    assert (score.histogram[-1], score.missing_rate, score.invalid_rate) == (1, 2 / 3, 1 / 3)


def test_effects_are_on_the_positive_class_if_one_is_named():
    window = served("multiclass", 1, shift=1)
    result = Fitted("multiclass", MANY, positive="bird").assess(window)
    assert result.shift.directional_effect < -0.1 and result.classes["bird"].expected < 0.15


@pytest.mark.parametrize(
    ("negative", "positive", "named"),
    [("ok", "fraud", "fraud"), (-1, 1, 1), (1, 2, 2.0), (1, 0, 0), ("no", "yes", True)],
)
def test_two_classes_under_any_names_give_the_performance_of_0_and_1(negative, positive, named):
    renamed = {role: np.where(TWO[role], positive, negative) for role in ("prediction", "label")}
    assert performance("binary", TWO | renamed, positive=named) == performance("binary", TWO)


def test_a_third_word_is_invalid_and_not_taken_for_the_negative_class():
    fitted = Fitted(
        "binary", TWO | {"label": np.where(TWO["label"], "fraud", "ok")}, positive="fraud"
    )
    labels = fitted.task.read_labels(["ok", " fraud ", "pending", "", "NULL", [1]])
    np.testing.assert_equal(labels, [0, 1, np.inf, np.nan, np.nan, np.inf])


@pytest.mark.parametrize(
    ("task", "columns", "input", "message"),
    [
        ("binary", MANY | {"score": TWO["score"]}, {"positive": "cat"}, "input.task: multiclass"),
        ("binary", without(MANY, "score"), {"positive": "Cat"}, "'Cat', which the reference never"),
        ("multiclass", MANY, {"classes": ["bird", "cat", "hen"]}, "holds 'dog' in"),
        ("multiclass", MANY, {"classes": ["dog", "cat", "bird"]}, "'dog' runs against the label"),
        ("multiclass", MANY, {"positive": "hen"}, "the classes are 'bird', 'cat' and 'dog'"),
        ("multiclass", MANY | {"score": MANY["score"] * 100}, {}, "not between 0 and 1"),
        ("multiclass", MANY | {"score": MANY["score"] / 2}, {}, "do not add up to 1"),
        ("multiclass", MANY | {"score": np.c_[MANY["score"], 0 * MANY["x"]]}, {}, "input.classes"),
        ("multiclass", MANY | {"score": TWO["score"]}, {}, "an array of 2 to 256"),
        ("multiclass", served("regression", 0), {}, "set input.task to regression"),
        ("regression", without(MANY, "score"), {}, "It must be a number"),
    ],
)
def test_a_fit_says_what_is_wrong_with_the_outputs(task, columns, input, message):
    with pytest.raises(InputError, match=message):
        Fitted(task, columns, **input)


@pytest.mark.parametrize(
    ("input", "message"),
    [
        ({"score": SCORE}, "needs task: multiclass"),
        ({"task": "regression", "score": "p"}, "a regression has no score"),
        ({"task": "regression", "positive": "a"}, "positive needs task: binary"),
        ({"task": "multiclass", "score": {"a": "p", "b": "p"}}, "the same field"),
        ({"task": "multiclass", "score": ["p", "q"]}, "name one field, or each class's"),
        ({"task": "multiclass", "classes": list(range(257))}, "from 2 to 256 classes"),
    ],
)
def test_outputs_that_do_not_suit_the_task_are_refused(input, message):
    with pytest.raises(ConfigError, match=message):
        parse_monitor({"name": "m", "input": {"numeric": ["x"], **input}, "window": {"rows": 9}})


def test_a_reference_refuses_another_order_of_the_classes():
    fitted = Fitted("multiclass", MANY | FIELDS, score=SCORE)
    source = fitted.monitor.input.model_copy(update={"score": dict(reversed(SCORE.items()))})
    with pytest.raises(ConfigError, match="in another order"):
        fitted.reference.check(fitted.monitor.model_copy(update={"input": source}))


def test_a_shift_among_other_classes_than_the_targets_matters():
    fitted = Fitted("multiclass", MANY)
    usual = fitted.task.measure_reference(fitted.reference.baseline.totals)
    moves = {"bird": 0.15, "cat": -0.15, "dog": 0}
    classes = {name: ClassShares(usual.classes[name].expected + by) for name, by in moves.items()}
    window = Assessment(status="drift", shift=Shift(magnitude=0.15, directional_effect=0))
    assert grade(window, fitted.task, usual) == "info"
    assert grade(replace(window, classes=classes), fitted.task, usual) == "critical"
