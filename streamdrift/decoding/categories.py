"""The value rule for categories: one text for each, however it was typed or stored."""

import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from itertools import count
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from streamdrift.decoding.columns import Column, as_text, nulls, packed, split_by_type, take
from streamdrift.records.batch import Flags
from streamdrift.records.categorical import CategoricalColumn

MAX_CATEGORY_LENGTH = 256

_TEXT = {str, NoneType}
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def read_categories(column: Column) -> tuple[CategoricalColumn, Flags | None]:
    """Return a column's categories, and which values were invalid (None if none were)."""
    raw, invalid = _encode_list(column) if isinstance(column, list) else None, None
    if raw is None:
        series, invalid = _texts(column)
        raw = CategoricalColumn.of(series)
    # Only short texts may stay in a cache.
    is_short = max(map(len, filter(None, raw.texts)), default=0) <= MAX_CATEGORY_LENGTH
    texts = list(map(_cached_canonical if is_short else _canonical, raw.texts))
    return CategoricalColumn(texts, raw.codes), invalid


def _encode_list(column: list[Any]) -> CategoricalColumn | None:
    """Dictionary-encode a list of texts, whole numbers or booleans, or return None for any other.

    This is a fast path, which avoids the fixed cost of a call into polars.
    """
    seen: defaultdict[Any, int] = defaultdict(count().__next__)
    try:
        codes = take(seen, column)
    except TypeError:  # A value is a list or an object, which cannot be hashed.
        return None
    # As keys, 1, 1.0 and True are the same, so only the whole column shows which of them it holds.
    if set(map(type, seen)) - _TEXT and set(map(type, column)) - _TEXT not in ({int}, {bool}):
        return None
    array = np.frombuffer(bytes(codes), np.uint8) if len(seen) <= 256 else packed(codes, "i")
    return CategoricalColumn([None if key is None else str(key) for key in seen], array)


def _texts(column: Column) -> tuple[pl.Series, Flags | None]:
    if isinstance(column, pl.Series) and column.dtype == pl.Enum:
        return column, None
    texts, invalid = None, None
    for positions, series in split_by_type(column):
        text = as_text(series.set(~series.is_finite(), None) if series.dtype.is_float() else series)
        if text is None:
            invalid = np.zeros(len(column), bool) if invalid is None else invalid
            invalid[positions] = series.is_not_null().to_numpy()
        elif isinstance(positions, slice):
            texts = text
        else:
            texts = nulls(len(column), pl.String) if texts is None else texts
            texts.scatter(positions, text)
    return nulls(len(column), pl.String) if texts is None else texts, invalid


def _canonical(text: str | None) -> str | None:
    text = unicodedata.normalize("NFC", (text or "").strip()[:MAX_CATEGORY_LENGTH].rstrip())
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if text.lower() in ("true", "false"):
        return text.lower()
    return text or None


_cached_canonical = lru_cache(maxsize=1 << 14)(_canonical)
