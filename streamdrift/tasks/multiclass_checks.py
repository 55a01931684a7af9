"""Which classes a multiclass model has, and outputs that no such task can be fitted on."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamdrift.config import Input
from streamdrift.config.input import MAX_CLASSES
from streamdrift.decoding.outputs import class_key
from streamdrift.errors import InputError
from streamdrift.records.batch import Batch, Floats, Ints
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.outputs import UNREADABLE
from streamdrift.tasks.base import Problems
from streamdrift.tasks.binary_checks import inverted_area
from streamdrift.tasks.classes import (
    MAX_STRAY,
    class_columns,
    count_classes,
    no_usable_value,
    quoted,
)

# Another order of an array's items must fit the classes better than the sorted one by this many
# standard errors in all. Chance gives far less, even with a useless model.
_ORDER_EVIDENCE = 8

_NONE = {"none", "None", "NONE"}


def find_classes(source: Input, batch: Batch) -> tuple[str, ...]:
    """Return the declared classes, or else those that the reference's rows show."""
    if declared := source.class_names:
        if len(set(map(class_key, declared))) < len(declared):
            raise InputError(f"Two of the classes {quoted(declared)} are read as the same one.")
        return declared
    seen = _seen(batch)
    if batch.probabilities is None:
        if not 2 <= len(seen) <= MAX_CLASSES:
            raise InputError(
                f"The reference shows {len(seen):,} classes, and a multiclass model has from 2 to "
                f"{MAX_CLASSES}. If it predicts a quantity, set input.task to regression."
            )
        return sorted_classes(list(seen))
    size = _array_length(source, batch.probabilities)
    indexes, common = tuple(map(str, range(size))), dict(seen.most_common(size))
    if set(map(class_key, common)) <= set(indexes):
        return indexes
    if len(common) < size or sum(common.values()) < (1 - MAX_STRAY) * seen.total():
        raise InputError(
            f"The score {source.score!r} holds {size} probabilities, and the reference shows "
            f"{len(seen):,} classes: {quoted(seen)}. List the classes under input.classes, in the "
            "order of the probabilities."
        )
    return _in_order_of(batch.probabilities[:size], sorted_classes(list(common)), batch)


def check_probabilities(source: Input, batch: Batch, problems: Problems) -> None:
    """Refuse a score that is mostly invalid. The rows must have been read."""
    if batch.score is None:
        return
    valid = np.count_nonzero(np.isfinite(batch.score))
    if (invalid := np.count_nonzero(batch.score == UNREADABLE)) > valid:
        causes = {why: rows for why, rows in problems.items() if "one of the classes" not in why}
        raise InputError(
            f"The score {source.field('score')!r} is invalid in {invalid / len(batch):.0%} of the "
            f"reference's rows: {max(causes, key=causes.__getitem__)}. It must hold the "
            "probability of every class. Logits need a softmax first."
        )
    if not valid:
        raise no_usable_value(source, "score", "a probability for each class")


def check_directions(source: Input, batch: Batch, names: Sequence[str]) -> None:
    """Refuse a probability that is lower in the rows of its own class."""
    if batch.probabilities is None or batch.label is None:
        return
    for at, (name, score) in enumerate(zip(names, batch.probabilities, strict=True)):
        label = np.where(np.isnan(batch.label), np.nan, batch.label == at)
        if (area := inverted_area(score, label)) is not None:
            raise InputError(
                f"The probability of {name!r} runs against the label {source.label!r}: its ROC AUC "
                f"in the reference is {area:.2f}, where chance is 0.5. Check which field belongs "
                "to which class under input.score, or the order of input.classes."
            )


def _seen(batch: Batch) -> Counter[str]:
    """Count the classes' rows. If only one output names them, the other holds their indexes."""
    # "none" may stand for a missing value, but is a class if the model predicts it.
    predicted = _NONE.intersection(batch.predicted_class.texts if batch.predicted_class else ())
    counts = [count_classes(column, predicted) for column in class_columns(batch).values()]
    named = [each for each in counts if each and not class_key(each.most_common(1)[0][0]).isdigit()]
    seen: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for each in named or counts:
        for text, rows in each.items():
            seen[spellings.setdefault(class_key(text), text)] += rows
    return seen


def sorted_classes(names: list[str]) -> tuple[str, ...]:
    """Sort as scikit-learn does its `classes_`: numbers by value, and texts by code point."""
    are_numbers = all(name.removeprefix("-").isdecimal() for name in names)
    return tuple(sorted(names, key=int) if are_numbers else sorted(names))


def _array_length(source: Input, probabilities: Floats) -> int:
    rows = np.bincount(np.count_nonzero(~np.isnan(probabilities), axis=0), minlength=2)
    if not 2 <= (size := int(rows[1:].argmax()) + 1) <= MAX_CLASSES:
        raise no_usable_value(
            source, "score", f"an array of 2 to {MAX_CLASSES} probabilities, one for each class"
        )
    return size


def _in_order_of(probabilities: Floats, names: tuple[str, ...], batch: Batch) -> tuple[str, ...]:
    """Give each item of the score the class in whose rows it is high."""
    from scipy.optimize import linear_sum_assignment

    usable = np.isfinite(probabilities).all(axis=0)
    scores = probabilities.compress(usable, axis=1).clip(0, 1)
    if not scores.size:
        return names
    scores = (scores - scores.mean(axis=1, keepdims=True)) / scores.std(1, keepdims=True).clip(1e-9)
    z_scores = np.zeros((len(names), len(names)))
    for column in class_columns(batch).values():
        classes = _indexes(column, names)[usable]
        sums = np.array([np.bincount(classes, row, len(names) + 1) for row in scores])
        z_scores += (sums / np.sqrt(np.bincount(classes, minlength=len(names) + 1).clip(1)))[:, :-1]
    items, best = linear_sum_assignment(z_scores, maximize=True)
    is_better = z_scores[items, best].sum() - z_scores.trace() > _ORDER_EVIDENCE
    return tuple(names[at] for at in best) if is_better else names


def _indexes(column: CategoricalColumn, names: Sequence[str]) -> Ints:
    known = {class_key(name): at for at, name in enumerate(names)}
    indexes = [known.get(class_key(text or ""), len(names)) for text in column.texts]
    return np.array(indexes).take(column.codes)
