"""Guessing the model's task, and the outputs of a model that is not binary with 0 and 1."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from streamdrift.config.input import MAX_CLASSES
from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.outputs import class_key, read_arrays
from streamdrift.files.proposal import outputs
from streamdrift.files.proposal.fields import MIN_SHARE, Field, named, snake_case
from streamdrift.tasks.multiclass_checks import sorted_classes

# A rule of thumb: whole numbers with more distinct values are quantities, and not classes.
_MAX_CODES = 20

_AFFIXED = re.compile(
    r"(?:pred|predicted|forecast|estimated)_(?P<after>.+)"
    r"|(?P<before>.+)_(?:pred|predicted|prediction|hat|forecast)"
)
_ITEM = re.compile(r"(.*)\[\d+\]")


class TaskProposal(NamedTuple):
    input: dict[str, Any]
    """The keys to add to `input`."""
    taken: set[str]
    """The fields that are outputs, and so no features."""
    left_out: dict[str, str]


def propose_task(
    fields: list[Field], known: Mapping[str, Any], columns: Collection[str]
) -> TaskProposal | None:
    """Return None for a binary model of 0 and 1, or for no model.

    `columns` has the names of a table's own columns, which may look like an array's items.
    """
    task = known.get("task") or ("multiclass" if isinstance(known.get("score"), dict) else None)
    group = _probabilities(fields, known.get("score"))
    spare = [field for field in fields if field not in group]
    prediction = _given(spare, known, "prediction") or _find_prediction(spare, known)
    spare = [field for field in spare if field is not prediction]
    label = _given(spare, known, "label") or _find_label(spare, known, prediction, group)
    roles = {role: each for role, each in (("prediction", prediction), ("label", label)) if each}
    if group and not task and not roles and outputs.find_score(spare, None)[0]:
        return None  # The probabilities are features of a binary model.
    task = task or ("binary" if known.get("positive") else _task_of(roles, group))
    found: dict[str, Any] = {role: field.path for role, field in roles.items()}
    taken = set(found.values())
    left_out: dict[str, str] = {}
    spare = [field for field in spare if field is not label]
    if task == "binary":
        if not known.get("positive") and not any(map(_has_two_names, roles.values())):
            return None
        roles = {role: field for role, field in roles.items() if _classes(field) <= 2}
        found, left_out = _binary(spare, known, roles)
        taken = set(found.values())
    elif task == "multiclass" and group:
        found["score"] = _score(group, list(roles.values()), columns)
        taken |= {path for field in group for path in (field.path, _array_of(field))}
        highest = (
            each for each in spare if each.is_probability and outputs.is_highest(each, group)
        )
        left_out = {field.path: "the highest of the probabilities" for field in highest}
    found |= {} if task == "binary" else {"task": task}
    return TaskProposal({k: v for k, v in found.items() if k not in known}, taken, left_out)


def _given(fields: list[Field], known: Mapping[str, Any], role: str) -> Field | None:
    return next((field for field in fields if field.path == known.get(role)), None)


def _find_prediction(fields: list[Field], known: Mapping[str, Any]) -> Field | None:
    if "prediction" in known:
        return None
    # Only a label of the same name shows that a name such as `rain_forecast` is the model's own.
    paired = [field for field in fields if _namesakes(field, fields)]
    candidates = [
        field
        for field in (*named(fields, outputs.PREDICTION), *paired)
        if field.path not in known.values() and (field.numbers is not None or _is_class(field))
    ]
    # A probability is more often a binary model's score, so it comes last.
    return min(candidates, key=lambda f: (not f.is_binary, f.is_probability), default=None)


def _find_label(
    fields: list[Field], known: Mapping[str, Any], prediction: Field | None, group: list[Field]
) -> Field | None:
    if "label" in known:
        return None
    # Without a model's output beside it, a name such as `class` may well be a feature's.
    score = outputs.find_score(fields, None)[0]
    candidates = named(
        fields, *(outputs.LABEL if prediction or group or score else outputs.TARGETS)
    )
    candidates += _namesakes(prediction, fields) if prediction else []
    candidates = [field for field in candidates if field.numbers is not None or _is_class(field)]
    if prediction is not None and prediction.numbers is None:
        # The label of a prediction in words is the other field that holds the same words.
        words = set(prediction.text.unique())
        same = [f for f in fields if _is_class(f) and f.text.is_in(words).sum() > len(f.text) / 2]
        candidates = [f for f in candidates if f in same or f.is_binary] or same * (len(same) == 1)
    elif prediction is not None and not _is_class(prediction):
        candidates = [field for field in candidates if field.numbers is not None]
    if group or (prediction and _classes(prediction) > 2 and not prediction.is_probability):
        return min(candidates, key=lambda field: _classes(field) <= 2, default=None)
    # The outputs, if there are any, may be a binary model's. Only a plain name says otherwise.
    binary = outputs.find_label(fields) or next((f for f in candidates if _classes(f) <= 2), None)
    if binary or score or (prediction and not prediction.is_probability):
        return binary
    return next(iter(named(candidates, *outputs.TARGETS)), None)


def _namesakes(prediction: Field, fields: list[Field]) -> list[Field]:
    """Return the fields that `predicted_delay` may predict: `actual_delay`, or `delay`."""
    if (match := _AFFIXED.fullmatch(prediction.name)) is None:
        return []
    stem, truth = re.escape(match["after"] or match["before"]), "(actual|true|observed|real)"
    return named(fields, f"{truth}_{stem}|{stem}_{truth}", stem)


def _task_of(roles: dict[str, Field], group: list[Field]) -> str:
    prediction, label = roles.get("prediction"), roles.get("label")
    if (decisive := label or prediction) is not None and _classes(decisive) <= 2:
        return "binary"
    if group:
        return "multiclass"
    if decisive is None or (label is None and decisive.is_probability):
        return "binary"
    if prediction is not None and prediction.is_binary:
        return "binary"
    return "multiclass" if all(map(_is_class, roles.values())) else "regression"


def _classes(field: Field) -> int:
    """Count a field's values, but for the rarest, which may be junk."""
    shares = field.text.value_counts(sort=True, normalize=True)[:, 1].to_numpy()
    return int(np.count_nonzero(shares.cumsum() < 0.999)) + 1


def _is_class(field: Field) -> bool:
    if field.numbers is not None:
        return field.is_whole and field.distinct <= _MAX_CODES
    return 0 < field.distinct <= min(MAX_CLASSES, len(field.text) / 2)


def _has_two_names(field: Field) -> bool:
    common = field.text.value_counts(sort=True)[:2, 0]
    return _is_class(field) and _classes(field) == 2 and set(map(class_key, common)) != {"0", "1"}


def _binary(
    fields: list[Field], known: Mapping[str, Any], roles: dict[str, Field]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The positive class is the one that the score is high for, or else the rarer."""
    found: dict[str, Any] = {role: field.path for role, field in roles.items()}
    worded = [field for field in roles.values() if _has_two_names(field)]
    score = _given(fields, known, "score") or outputs.find_score(fields, None)[0]
    outcome = None
    if worded:
        counts = worded[-1].text.alias("").value_counts().sort("count", "", descending=True)
        common, rare = counts[:2, 0]
        if score and outputs.z_score(score, _indicator(worded[-1], rare)) < 0:
            rare = common
        found["positive"] = known.get("positive") or rare
        outcome = _indicator(worded[-1], str(found["positive"]))
    if "score" in known:
        return found, {}
    score, left_out = outputs.find_score(fields, outcome)
    return found | ({"score": score.path} if score else {}), left_out


def _indicator(field: Field, name: str) -> Field:
    column = read_categories(field.values)[0]
    flags = [text and float(class_key(text) == class_key(name)) for text in column.texts]
    return Field(field.path, pl.Series(flags, dtype=pl.Float64).gather(column.codes))


def _probabilities(fields: list[Field], score: object) -> list[Field]:
    """Return three or more fields that hold a probability for each class, if there are such."""
    items = [item for field in fields for item in _items_in_text(field)] + fields
    if isinstance(score, dict):
        return [field for field in fields if field.path in score.values()]
    if score:
        return [each for each in items if _array_of(each) == score]
    groups = (group for group in outputs.probability_groups(items) if len(group) > 2)
    return next(filter(outputs.sum_to_one, groups), [])


def _items_in_text(field: Field) -> list[Field]:
    """Return the items of an array that a CSV file holds as text."""
    if field.values.dtype != pl.String or not field.values.str.starts_with("[").any():
        return []
    items = read_arrays(field.values, None)
    return [
        Field(f"{field.path}[{at}]", pl.Series(row, nan_to_null=True))
        for at, row in enumerate(items)
        if np.isfinite(row).sum() >= MIN_SHARE * field.values.count()
    ]


def _array_of(field: Field) -> str | None:
    return item[1] if (item := _ITEM.fullmatch(field.path)) else None


def _score(
    group: list[Field], classes: list[Field], columns: Collection[str]
) -> str | dict[str, str]:
    """Name the array, or else each class's field, with the class as the outputs spell it."""
    if (array := _array_of(group[0])) and group[0].path not in columns:
        return array
    texts = sorted({text for field in classes for text in field.text.unique()})
    spellings = {snake_case(text): text for text in texts}
    names = [outputs.class_of(field) for field in group]
    names = [spellings.get(each) or re.sub(r"^(class|label)_?", "", each) for each in names]
    names = [spellings.get(each, each) for each in names]
    # Fields that are only numbered follow the sorted classes, as scikit-learn's columns do.
    if all(map(str.isdecimal, names)) and len(texts) == len(names) and set(texts) != set(names):
        order = dict(zip(sorted_classes(names), sorted_classes(texts), strict=True))
        names = [order[each] for each in names]
    return {name: field.path for name, field in zip(names, group, strict=True)}
