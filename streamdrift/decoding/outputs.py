"""The value rules for a model's outputs: numbers, classes, and a probability for each class."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import polars as pl

from streamdrift.config.input import MAX_CLASSES, Input
from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.columns import Column
from streamdrift.decoding.numbers import MISSING_WORDS, drop_extremes, read_numbers
from streamdrift.records.batch import Floats
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.outputs import ROLES, UNREADABLE

_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_NESTED = "[…]"  # Stands for a list or an object where a class should be.


def read_outputs(columns: Mapping[str, Column], input: Input) -> dict[str, Any]:
    """Return the fields of a batch that hold the outputs which a monitor names."""
    found: dict[str, Any] = {}
    for role in ROLES:
        named = getattr(input, role)
        if isinstance(named, dict):
            each = np.array([read_output(columns[path], input.decimal) for path in named.values()])
            # Some servers leave out the classes whose probability is 0.
            absent = np.isnan(each)
            found["probabilities"] = np.where(absent & ~absent.all(axis=0), 0.0, each)
        elif named and role == "score" and input.task == "multiclass":
            found["probabilities"] = read_arrays(columns[named], input.decimal)
        elif named and role != "score" and input.has_class_names:
            key = "true_class" if role == "label" else "predicted_class"
            found[key] = read_classes(columns[named])
        elif named:
            found[role] = read_output(columns[named], input.decimal)
    return found


def read_output(column: Column, decimal: str | None) -> Floats:
    """Return numbers, with NaN for the missing and `UNREADABLE` for what is no number."""
    numbers = np.empty(len(column))
    for invalid in (read_numbers(column, decimal, numbers), drop_extremes(numbers)):
        if invalid is not None:
            numbers[invalid] = UNREADABLE
    return numbers


def read_classes(column: Column) -> CategoricalColumn:
    classes, nested = read_categories(column)
    if nested is None:
        return classes
    codes = np.where(nested, len(classes.texts), classes.codes.astype(np.int32))
    return CategoricalColumn([*classes.texts, _NESTED], codes)


@lru_cache(maxsize=1 << 12)
def class_key(name: str) -> str:
    """Return what all spellings of a class share: 1, 1.0, true and yes are the same class."""
    (text,) = read_categories([name])[0]
    return _TRUTH.get((text or "").lower(), text or "")


def read_arrays(column: Column, decimal: str | None) -> Floats:
    """Return arrays of numbers as (items, rows). Past the end of a shorter one the items are NaN.

    An item that is no number is `UNREADABLE`, as is the first item of a value that is no array.
    """
    if isinstance(column, pl.Series) and column.dtype in (pl.List, pl.Array):
        arrays = column.arr.to_list() if column.dtype == pl.Array else column
        lengths = arrays.list.len().fill_null(0).to_numpy().astype(np.int64)
        items: Column = arrays.filter(lengths > 0).explode()
    else:
        lists = [each if type(each) is list else _as_list(each) for each in column]
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        items = [item for each in lists for item in each]
    numbers = read_output(items, decimal)
    numbers[np.isnan(numbers)] = UNREADABLE
    # One item past the limit is kept, which is enough to show that an array is too long.
    table = np.full((min(lengths.max(initial=1), MAX_CLASSES + 1), len(lengths)), np.nan)
    rows = np.arange(len(lengths)).repeat(lengths)
    places = np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
    table[np.minimum(places, len(table) - 1), rows] = numbers
    return table


def _as_list(value: Any) -> list[Any]:
    """Read an array that is of another type, or that a CSV file holds as text."""
    if isinstance(value, tuple | np.ndarray | pl.Series):
        return list(value)
    if not isinstance(value, str):
        return [] if value is None or value != value else [None]
    if (text := value.strip()).lower() in MISSING_WORDS:
        return []
    try:
        parsed = orjson.loads(text)
    except orjson.JSONDecodeError:  # NumPy writes [0.1 0.9], Python (0.1, 0.9) and SQL {0.1,0.9}.
        parsed = text[1:-1].replace(",", " ").split() if text[0] in "[({" else None
    return parsed if isinstance(parsed, list) else [None]
