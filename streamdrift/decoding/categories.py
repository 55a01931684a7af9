"""The value rule for categories: one text for each, however it was typed or stored."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from streamdrift.decoding.columns import Column, as_text, map_distinct, nulls, typed_parts
from streamdrift.records.batch import Flags

MAX_CATEGORY_LENGTH = 256

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def read_categories(column: Column) -> tuple[pl.Series, Flags | None]:
    """Return a column's categories, and which values were invalid (None if none were)."""
    if isinstance(column, list) and (texts := _all_text(column)) is not None:
        return pl.Series(texts, dtype=pl.String), None
    categories = None
    invalid = None
    for places, series in typed_parts(column):
        text = _categories(series)
        if text is None:
            invalid = np.zeros(len(column), bool) if invalid is None else invalid
            invalid[places] = series.is_not_null().to_numpy()
        elif isinstance(places, slice):
            categories = text
        else:
            categories = nulls(len(column), pl.String) if categories is None else categories
            categories.scatter(places, text)
    return nulls(len(column), pl.String) if categories is None else categories, invalid


def _all_text(column: list[Any]) -> list[str | None] | None:
    """Apply the rule to a list that holds only text, sparing polars' fixed costs."""
    try:
        distinct = set(column) - {None}
    except TypeError:
        return None
    if not set(map(type, distinct)) <= {str}:
        return None
    changed = {text: new for text in distinct if (new := _canonical(text)) != text}
    return list(map(changed.get, column, column)) if changed else column


def _categories(series: pl.Series) -> pl.Series | None:
    if series.dtype.is_float():
        series = series.set(~series.is_finite(), None)
    text = as_text(series)
    if text is None or series.dtype.is_integer():
        return text
    return map_distinct(text, _canonical)


def _canonical(text: str) -> str | None:
    return _tidy(text.strip()[:MAX_CATEGORY_LENGTH].rstrip())


@lru_cache(maxsize=1 << 14)
def _tidy(text: str) -> str | None:
    text = unicodedata.normalize("NFC", text)
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if text.lower() in ("true", "false"):
        return text.lower()
    return text or None
