"""Classes that events write as text: which there are, and each row's index among them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamdrift.config import Input
from streamdrift.decoding.errors import quote
from streamdrift.decoding.numbers import MISSING_WORDS
from streamdrift.decoding.outputs import class_key
from streamdrift.errors import InputError
from streamdrift.records.batch import Batch, Floats
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.outputs import UNREADABLE, Role
from streamdrift.tasks.base import Problems
from streamdrift.wording import listing

# A reference may hold this share of values that are no class: as many as, by default, raise an
# alert for bad data in a window. More mean that the classes are misdeclared.
MAX_STRAY = 0.05

ANY_OTHER = ""
"""Stands for the negative class where the reference does not show its name."""


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    predicted: tuple[str, ...]
    labelled: tuple[str, ...]
    """How the prediction and the label write each class: by its name, or by its index."""

    @classmethod
    def fit(cls, source: Input, batch: Batch, names: Sequence[str]) -> Self:
        """Learn how each output writes the classes, and refuse one that holds others."""
        indexes = tuple(map(str, range(len(names))))
        spellings = {"prediction": tuple(names), "label": tuple(names)}
        for role, column in class_columns(batch).items():
            counts = count_classes(column, names)
            if not counts:
                raise no_usable_value(source, role, "a class")
            stray, as_index = (_strays(counts, each) for each in (names, indexes))
            if stray and not as_index:
                spellings[role] = indexes
            elif stray.total() > MAX_STRAY * counts.total() and ANY_OTHER not in names:
                raise InputError(
                    f"The {role} {source.field(role)!r} holds {quoted(stray)} in "
                    f"{stray.total() / counts.total():.0%} of the reference's rows, and the "
                    f"classes are {quoted(names)}. Name every class under input.score or "
                    "input.classes, with input.task: multiclass if there are more than two."
                )
        return cls(tuple(names), spellings["prediction"], spellings["label"])

    def read(self, batch: Batch, problems: Problems) -> Batch:
        """Replace the rows' classes by their indexes."""
        read: dict[str, Any] = {
            role: self.index(role, column, problems)
            for role, column in class_columns(batch).items()
        }
        return replace(batch, **read, predicted_class=None, true_class=None) if read else batch

    def index(self, role: Role, column: CategoricalColumn, problems: Problems) -> Floats:
        spelled = self.labelled if role == "label" else self.predicted
        known = {class_key(name): float(at) for at, name in enumerate(spelled)}
        other = known.get(ANY_OTHER, UNREADABLE)
        indexes = np.array(
            [
                np.nan
                if text is None
                else known.get(class_key(text), np.nan if _is_missing(text) else other)
                for text in column.texts
            ]
        )
        if len(strays := np.flatnonzero(indexes == UNREADABLE)):
            rows = np.bincount(column.codes, minlength=len(indexes))
            for at in strays[rows[strays] > 0].tolist():
                problem = f"the {role} {quote(column.texts[at])} is not one of the classes"
                problems[problem] = problems.get(problem, 0) + int(rows[at])
        return indexes.take(column.codes)


def class_columns(batch: Batch) -> dict[Role, CategoricalColumn]:
    columns: dict[Role, CategoricalColumn | None]
    columns = {"prediction": batch.predicted_class, "label": batch.true_class}
    return {role: column for role, column in columns.items() if column is not None}


def count_classes(column: CategoricalColumn, declared: Collection[str] = ()) -> Counter[str]:
    """Count each text's rows, leaving out words for a missing value that are not `declared`."""
    counts: Counter[str] = Counter()
    rows = np.bincount(column.codes, minlength=len(column.texts)).tolist()
    for text, count in zip(column.texts, rows, strict=True):
        if count and text is not None and (text in declared or not _is_missing(text)):
            counts[text] += count
    return Counter(dict(sorted(counts.items())))  # Ties must not depend on the rows' order.


def no_usable_value(source: Input, role: Role, kind: str) -> InputError:
    return InputError(
        f"The {role} {source.field(role)!r} has no usable value in the reference. It must be "
        f"{kind}. Fit on rows that carry it, or remove input.{role}."
    )


def quoted(names: Sequence[str] | Counter[str]) -> str:
    ordered = [name for name, _ in names.most_common()] if isinstance(names, Counter) else names
    return listing([quote(name) for name in ordered], limit=6)


def _strays(counts: Counter[str], names: Sequence[str]) -> Counter[str]:
    keys = set(map(class_key, names))
    return Counter({text: rows for text, rows in counts.items() if class_key(text) not in keys})


def _is_missing(text: str) -> bool:
    return text.lower() in MISSING_WORDS
