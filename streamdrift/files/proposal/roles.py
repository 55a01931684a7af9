"""Guessing what each field is for, from its name and its values."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from streamdrift.config.input import Input
from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.numbers import as_numbers
from streamdrift.decoding.times import NO_TIME, read_times
from streamdrift.records.batch import Floats

_MOST = 0.9
_MAX_CODES = 32
_MAX_CATEGORIES = 1_000
_MODERN_TIMES = np.array(["1990", "2100"], "datetime64[us]").view(np.int64)

# Patterns for the whole of a name in snake case. Where there are several, the likeliest is first.
_TIMESTAMP = (
    r"timestamp|(event|prediction|request|inference)_(time|timestamp|ts|date)|ts|datetime",
    r"time|date|(created|occurred|predicted|scored)(_at)?|.*(timestamp|epoch).*",
    r"(.+_)?(time|date|datetime|ts|at|dt)(_(s|ms|us|ns|utc))?",
)
_OTHER_DATE = r".*(birth|dob|expir|due|signup|joined).*"
_SCORE = (
    r"(.+_)?(proba|probability|prob)(_.+)?",
    r"((model|pred|predicted|prediction|y|risk|fraud)_)?score|confidence|y_pred|prediction",
)
_PREDICTION = (r"y_pred|y_hat|pred|prediction|predicted(_.+)?",)
_TARGET = r"y_true|label|target|ground_truth|actual|true_label"
_LABEL = (_TARGET, r"y|outcome|class")
_IDENTIFIER = r"(.+_)?(id|uuid|guid|key|token|email|phone)|index|idx|row|offset|unnamed_\d+"
_CODE = r"(.+_)?(id|code|zip|zipcode|postcode)"
_QUANTITY = r"(.+_)?(age|count|num|number|n|amount|quantity|qty|total|days|years)(_.+)?"
_CALENDAR = r"year|yr|quarter|season|month|mnth|week|day|period|partition|batch"


@dataclass(frozen=True)
class Field:
    path: str
    values: pl.Series

    def is_named(self, pattern: str) -> bool:
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", self.path.rpartition(".")[2])
        return bool(re.fullmatch(pattern, re.sub(r"[\W_]+", "_", name).strip("_").lower()))

    @cached_property
    def text(self) -> pl.Series:
        return read_categories(self.values)[0].to_series().drop_nulls()

    @cached_property
    def distinct(self) -> int:
        return self.text.n_unique()

    @cached_property
    def numbers(self) -> Floats | None:
        """The finite numbers, if nearly all values are numbers, under either decimal mark."""
        if self.values.dtype.is_nested():
            return None
        for mark in ".,":
            if _mostly_numbers(self.values.drop_nulls().head(200), mark):
                numbers: Floats = as_numbers(self.values, mark).drop_nulls().to_numpy()
                if len(numbers) >= _MOST * self.values.count() and np.isfinite(numbers).any():
                    return numbers[np.isfinite(numbers)]
        return None

    @property
    def is_binary(self) -> bool:
        return self.numbers is not None and bool(np.isin(self.numbers, (0, 1)).all())

    @cached_property
    def is_time(self) -> bool:
        if self.values.dtype in (pl.Datetime, pl.Date):
            return True
        if self.numbers is not None and self.is_named(_TIMESTAMP[0]):
            return True
        if self.numbers is not None and not any(map(self.is_named, _TIMESTAMP)):
            return False
        some = self.text.head(200)
        if self.numbers is not None and some.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d$").all():
            return True
        for day_first in (True, False):
            times = read_times(some, Input(numeric=("any",), day_first=day_first))
            usable = times != NO_TIME
            if self.numbers is not None:  # `air_time` is a number of minutes, not a moment.
                usable &= _MODERN_TIMES.searchsorted(times) == 1
            if len(some) and usable.mean() >= _MOST:
                return True
        return False


def _mostly_numbers(values: pl.Series, mark: str) -> bool:
    return as_numbers(values, mark).count() >= _MOST * len(values)


def find_role(role: str, fields: list[Field]) -> Field | None:
    """Return the field that best suits the timestamp, the score, the prediction or the label."""
    patterns = {
        "timestamp": (*_TIMESTAMP, ".*"),
        "score": _SCORE,
        "prediction": _PREDICTION,
        "label": _LABEL,
    }[role]
    named = (field for pattern in patterns for field in fields if field.is_named(pattern))
    return next((field for field in named if _suits(role, field)), None)


def _suits(role: str, field: Field) -> bool:
    if role == "timestamp":
        is_filled = field.values.count() >= _MOST * len(field.values)
        return is_filled and field.is_time and not field.is_named(_OTHER_DATE)
    if role != "score" or field.numbers is None:
        return field.is_binary
    return not field.is_binary and field.numbers.min() >= 0 and field.numbers.max() <= 1


def why_left_out(field: Field) -> str | None:
    """Say why a field makes no feature, if it does not."""
    text, numbers = field.text, field.numbers
    if field.values.dtype.is_nested():
        return "an array that is no vector of fixed length"
    if text.is_empty():
        return "no values"
    if re.search(r"\[\d+:\d+\]$", field.path):
        return "its name would be read as a range of items"
    if field.is_time:
        return "a time, which always moves"
    if field.is_named(_TARGET):
        return "a target, not an input, and a label must be binary"
    if field.is_named(_CALENDAR) and 10 * len(text.rle()) < len(text):
        return "follows the calendar, so it always moves"
    if field.is_named(_IDENTIFIER) and field.distinct > min(100, len(text) / 2):
        return "an identifier"
    if numbers is not None and not _is_code(field):
        counts_up = len(numbers) > 20 and _is_whole(numbers) and (np.diff(numbers) > 0).all()
        return "a running number" if counts_up else None
    if field.distinct > min(_MAX_CATEGORIES, max(len(text) / 2, 20)):
        is_prose = text.str.contains(r"\S\s+\S+\s+\S").mean() or 0
        return "free text" if is_prose > 0.5 else "an identifier, or too many values"  # type: ignore[operator]
    return None


def is_numeric(field: Field) -> bool:
    numbers = field.numbers
    if numbers is None or _is_code(field):
        return False
    if field.path.endswith("]") or field.is_named(_QUANTITY) or not _is_whole(numbers):
        return True
    # A few small whole numbers, each seen many times, are most often codes.
    few = min(_MAX_CODES, max(len(numbers) // 10, 2))
    return field.distinct > few or bool(np.abs(numbers).max() >= 1_000)


def _is_whole(numbers: Floats) -> bool:
    return bool((numbers == numbers.round()).all())


def _is_code(field: Field) -> bool:
    return field.is_named(_CODE) or bool(field.text.str.contains(r"^0\d+$").any())
