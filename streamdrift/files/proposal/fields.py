"""One field of the sample: its name in snake case, and its values as text and as numbers."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.numbers import MAX_MAGNITUDE, as_numbers
from streamdrift.records.batch import Floats

MIN_SHARE = 0.9
"""A field is of a kind if this share of its values are, which allows for some junk."""


def snake_case(name: str) -> str:
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()


@dataclass(frozen=True, eq=False)
class Field:
    path: str
    values: pl.Series
    is_index: bool = False
    is_column: bool = False
    """Whether it is a batch's column. A tensor's columns may be codes, unlike a vector's items."""
    alias: str | None = None
    """A name that says more than the path does."""

    @cached_property
    def name(self) -> str:
        """The last step of the path, in snake case."""
        return self.alias or snake_case(self.path.rpartition(".")[2])

    def is_named(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, self.name))

    @cached_property
    def text(self) -> pl.Series:
        return read_categories(self.values)[0].to_series().drop_nulls()

    @cached_property
    def distinct(self) -> int:
        return self.text.n_unique()

    @cached_property
    def by_row(self) -> Floats | None:
        """Each row's number or NaN, if nearly all values are numbers, under either decimal mark."""
        if self.values.dtype.is_nested():
            return None
        for mark in ".,":
            if _mostly_numbers(self.values.drop_nulls().head(200), mark):
                numbers = as_numbers(self.values, mark)
                usable = np.abs(numbers.to_numpy()) <= MAX_MAGNITUDE
                if numbers.count() >= MIN_SHARE * self.values.count() and usable.any():
                    return np.where(usable, numbers.to_numpy(), np.nan)
        return None

    @cached_property
    def numbers(self) -> Floats | None:
        return None if self.by_row is None else self.by_row[~np.isnan(self.by_row)]

    @property
    def is_filled(self) -> bool:
        return self.values.count() >= MIN_SHARE * len(self.values)

    @property
    def is_whole(self) -> bool:
        return self.numbers is not None and bool((self.numbers == self.numbers.round()).all())

    @property
    def is_binary(self) -> bool:
        return self.numbers is not None and bool(np.isin(self.numbers, (0, 1)).all())

    @property
    def is_probability(self) -> bool:
        """Tell whether the values lie between 0 and 1, and not only at the two ends."""
        numbers = self.numbers
        return (
            numbers is not None and 0 <= numbers.min() <= numbers.max() <= 1 and not self.is_binary
        )


def named(fields: list[Field], *patterns: str) -> list[Field]:
    """Return the fields whose names match, those of the first pattern first."""
    return [field for pattern in patterns for field in fields if field.is_named(pattern)]


def _mostly_numbers(values: pl.Series, mark: str) -> bool:
    return as_numbers(values, mark).count() >= MIN_SHARE * len(values)
