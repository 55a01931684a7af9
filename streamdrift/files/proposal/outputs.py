"""Guessing which fields hold the model's score, its prediction and the label."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from streamdrift.files.proposal.fields import MIN_SHARE, Field, named, snake_case
from streamdrift.records.batch import Floats

# Patterns for the whole of a name in snake case. Where there are several, the likeliest is first.
TARGETS = (r"y_true|label|target|ground_truth|actual|true_label", r".+_target")
LABEL = (
    *TARGETS,
    r"(?!pred).+_label|(true|actual|target)_(y|class|outcome)|y_(actual|test|train)",
    r"y|outcome|class",
    r"(is_|has_)?(survived|churn|churned|exited|attrition|defaulted|fraud|converted|clicked)",
)
PREDICTION = r"(.+_)?y_pred|y_hat|pred|prediction|predicted(_.+)?|pred_(label|class)"
_OWN_SCORE = r"((y|model|pred|predict|predicted|prediction|positive)_)*(proba|probability|prob)"
_ANY_PROBABILITY = r"(.+_)?(proba|probability|prob)(_.+)?"
_SCORE = r"((model|pred|predicted|prediction|y|risk|fraud)_)?score|confidence|y_pred|prediction"

# The word that the probabilities of several classes share: proba_0, P(yes), scores.cat, cat_prob.
_SHARED_WORD = re.compile(
    r"(?P<before>.+_)?(?P<word>p|probs?|probas?|probability|probabilities|scores?|confidences?"
    r"|preds?|predictions?|softmax|outputs?)(?:_|(?=\d)|$)(?P<after>.*)"
)
_NEGATIVE = r"(.+_|class|label)?(0|false|no|neg|negative)|(.+_)?(not?|non)_.+"
_OTHER_CLASS = "the other class's probability"
_UNKNOWN_CLASS = "one of two classes' probabilities. Name the positive one as the score"

# A correlation of this many standard errors arises by chance about once in 15,000 tries.
_MIN_Z_SCORE = 4
# For a true label, the share of ones is close to the score. As a rule of thumb, their mean squared
# difference may be this share of the score's variance.
_MAX_MISCALIBRATION = 0.15
_BINS = 10  # Deciles of the score, as in the Hosmer-Lemeshow test.


def find_prediction(fields: list[Field]) -> Field | None:
    return next((field for field in named(fields, PREDICTION) if field.is_binary), None)


def find_label(fields: list[Field]) -> Field | None:
    return next((field for field in named(fields, *LABEL) if field.is_binary), None)


def find_label_by_score(score: Field, fields: list[Field]) -> Field | None:
    """Return the one binary field that is 1 about as often as the score says."""
    found = [field for field in fields if field.is_binary and _is_calibrated(score, field)]
    return found[0] if len(found) == 1 else None


def find_score(fields: list[Field], outcome: Field | None) -> tuple[Field | None, dict[str, str]]:
    """Return the positive class's probability, and the fields to leave out with their reasons.

    `outcome` is the label, or else the prediction, if there is one.
    """
    groups = probability_groups(fields)
    classes = [group for group in groups if sum_to_one(group)]
    score = next(_score_candidates(fields, groups, classes), None)
    pair = next((group for group in classes if len(group) == 2), None)
    if pair and not score:
        score = _positive(pair, outcome)
        why = _OTHER_CLASS if score else _UNKNOWN_CLASS
        return score, {field.path: why for field in pair if field is not score}
    if score and z_score(score, outcome) < -_MIN_Z_SCORE:
        return None, {score.path: "no score, since it is higher where the outcome is 0"}
    return score, {}


def _score_candidates(
    fields: list[Field], groups: list[list[Field]], classes: list[list[Field]]
) -> Iterator[Field]:
    """Yield the fields that could each be a binary model's score, the likeliest first."""
    if any(map(_has_many_classes, named(fields, PREDICTION))):
        return
    for field in named(fields, _OWN_SCORE, _ANY_PROBABILITY, _SCORE):
        if not field.is_probability or _is_negative(field):
            continue
        if any(field in group or is_highest(field, group) for group in classes):
            continue
        # `rain_prob` may be the score, but not if it is one of several such fields.
        has_rivals = classes or any(field in group for group in groups)
        if not has_rivals or field.is_named(f"{_OWN_SCORE}|{_SCORE}"):
            yield field


def probability_groups(fields: list[Field]) -> list[list[Field]]:
    """Return the sets of probabilities whose names differ only in what may be a class."""
    groups: defaultdict[tuple[str | None, str], list[Field]] = defaultdict(list)
    for field in fields:
        match = _SHARED_WORD.fullmatch(field.alias or snake_case(field.path))
        if match and (field.is_probability or (field.is_binary and match["after"])):
            stem = match["before"] or "" if match["after"] else None
            groups[stem, match["word"]].append(field)
    return [
        group
        for group in groups.values()
        if len(group) > 1 and any(f.is_probability for f in group)
    ]


def class_of(field: Field) -> str:
    match = _SHARED_WORD.fullmatch(field.alias or snake_case(field.path))
    return (match["after"] or match["before"] or "").strip("_") if match else ""


def _is_negative(field: Field) -> bool:
    # The only item of an array, `proba[0]`, is how a network with one output gives its score.
    return bool(re.fullmatch(_NEGATIVE, class_of(field))) and not field.path.endswith("]")


def _positive(pair: list[Field], outcome: Field | None) -> Field | None:
    """Return the positive class's probability, known by the outcomes or else by the names."""
    evidence = z_score(pair[0], outcome)
    if abs(evidence) > _MIN_Z_SCORE:
        return pair[0] if evidence > 0 else pair[1]
    others = [field for field in pair if not re.fullmatch(_NEGATIVE, class_of(field))]
    return others[0] if len(others) == 1 else None


def _has_many_classes(prediction: Field) -> bool:
    return prediction.distinct > 2 and (prediction.is_whole or prediction.numbers is None)


def _rows(*fields: Field) -> Floats:
    """Return the numbers of each field, in the rows in which all of them have one."""
    numbers: Floats = np.array([field.by_row for field in fields])
    return numbers.compress(~np.isnan(numbers).any(axis=0), axis=1)


def _mostly_equal(left: Floats, right: Floats | float) -> bool:
    """Compare with a tolerance for the sum of five probabilities rounded to two decimals."""
    return len(left) > 0 and bool(np.mean(np.abs(left - right) < 0.025) >= MIN_SHARE)


def sum_to_one(group: list[Field]) -> bool:
    return _mostly_equal(_rows(*group).sum(axis=0), 1)


def is_highest(field: Field, group: list[Field]) -> bool:
    """Tell whether a field is the confidence in whichever class was predicted."""
    rows = _rows(field, *group)
    return _mostly_equal(rows[0], np.maximum.reduce(rows[1:]))


def z_score(score: Field, outcome: Field | None) -> float:
    """Return the correlation of a score with a binary outcome, in standard errors."""
    if outcome is None or not outcome.is_binary:
        return 0
    rows = _rows(score, outcome)
    if not rows.size or not all(map(np.ptp, rows)):
        return 0
    return float(np.corrcoef(rows[0], rows[1])[0, 1] * np.sqrt(rows.shape[1]))


def _is_calibrated(score: Field, field: Field) -> bool:
    """Tell whether a score is calibrated to a field, by the Brier score's reliability term.

    A strong feature correlates with the score too, but only the label has the rate that the score
    predicts.
    """
    if z_score(score, field) < _MIN_Z_SCORE:
        return False
    scores, outcomes = _rows(score, field)
    # The field is a threshold on the score: a prediction, not a label.
    if scores[outcomes == 0].max() <= scores[outcomes == 1].min():
        return False
    bins = np.array_split((outcomes - scores)[scores.argsort(kind="stable")], _BINS)
    reliability = np.mean([each.mean() ** 2 for each in bins])
    by_chance = np.mean(scores * (1 - scores)) * _BINS / len(scores)
    return bool(reliability - by_chance < _MAX_MISCALIBRATION * scores.var())
