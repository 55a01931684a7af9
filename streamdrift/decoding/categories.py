"""The value rule for categories: one text for each, however it was typed or stored."""

import re
import unicodedata
from functools import lru_cache

import numpy as np
import polars as pl

from streamdrift.decoding.columns import Column, as_text, map_distinct, typed_parts
from streamdrift.records.batch import Flags

MAX_CATEGORY_LENGTH = 256

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def read_categories(column: Column) -> tuple[pl.Series, Flags | None]:
    """Return a column's categories, and which values were invalid (None if none were)."""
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
            categories = _nulls(len(column)) if categories is None else categories
            categories.scatter(places, text)
    return _nulls(len(column)) if categories is None else categories, invalid


def _nulls(count: int) -> pl.Series:
    return pl.Series(dtype=pl.String).extend_constant(None, count)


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
