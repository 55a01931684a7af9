"""The value rule for numbers."""

import re
import struct
from contextlib import suppress
from functools import lru_cache
from math import inf, nan

import numpy as np
import polars as pl

from streamdrift.decoding.columns import Column, as_text, nulls, packed, split_by_type
from streamdrift.records.batch import Flags, Floats
from streamdrift.records.durations import read_seconds

# Sums of fourth powers stay finite below this.
MAX_MAGNITUDE = 1e60

MISSING_WORDS = (
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "\\n",
    "none",
    "-",
    "—",
    "?",
)
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, "inf": inf, "-inf": -inf}
_WORDS |= dict.fromkeys(MISSING_WORDS, nan)

# No number is spelled longer, and the limit keeps long junk out of the cache.
_MAX_LENGTH = 64
_LOOK_ALIKES = str.maketrans("−–－．’\u00a0\u202f", "---.'  ", "$€£¥₹")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_SPELLINGS = {
    mark: re.compile(
        rf"([+-]?) ?([1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|\d*)(?:[{mark}](\d*))?(e[+-]?\d+| ?%)?"
    )
    for mark, group in (".,", ",.")
}


def read_numbers(column: Column, decimal: str | None, out: Floats) -> Flags | None:
    """Write a column's numbers into `out`, with NaN for the missing and the invalid.

    Return which values were invalid, or None if none were.
    """
    if isinstance(column, list):
        with suppress(struct.error):  # Raised unless every value is a number.
            out[:] = packed(column, "d")
            return None
        with suppress(struct.error):  # Raised unless every value is a number or null.
            out[:] = packed([nan if value is None else value for value in column], "d")
            return None
    invalid = None
    for positions, series in split_by_type(column):
        numbers = as_numbers(series, decimal)
        out[positions] = numbers.to_numpy()
        if numbers.null_count() > series.null_count():
            invalid = np.zeros(len(out), bool) if invalid is None else invalid
            invalid[positions] = numbers.is_null().to_numpy() & series.is_not_null().to_numpy()
    return invalid


def drop_extremes(numbers: Floats) -> Flags | None:
    """Make NaN of infinities, and of numbers over MAX_MAGNITUDE. Flag the latter as invalid.

    Every NaN gets the same bit pattern, since later steps hash and sort numbers by their bits.
    """
    if numbers.max(initial=0) <= MAX_MAGNITUDE and numbers.min(initial=0) >= -MAX_MAGNITUDE:
        return None
    odd = np.flatnonzero(~(np.abs(numbers) <= MAX_MAGNITUDE))
    extreme = odd[np.isfinite(numbers.take(odd))]
    numbers.put(odd, nan)
    if not len(extreme):
        return None
    invalid = np.zeros(numbers.shape, bool)
    invalid.put(extreme, True)
    return invalid


def as_numbers(series: pl.Series, decimal: str | None) -> pl.Series:
    """Return floats, with null for each value that is null or unreadable."""
    dtype = series.dtype
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64)
    if dtype == pl.Duration:
        return series.dt.total_microseconds() / 1e6
    text = as_text(series)
    if text is None:
        return nulls(len(series), pl.Float64)
    plain = text
    if decimal == ",":  # A dot may group thousands here, so it must not pass as a plain number.
        plain = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    odd = np.flatnonzero(numbers.is_null().to_numpy() & text.is_not_null().to_numpy())
    spelled = [_spelled_out(each[: _MAX_LENGTH + 1], decimal) for each in text[odd].to_list()]
    return numbers.scatter(odd, pl.Series(spelled, dtype=pl.Float64))


@lru_cache(maxsize=1 << 12)
def _spelled_out(text: str, decimal: str | None) -> float | None:
    """Read a number as people and spreadsheets write it: `$1,234.50`, `(3)`, `12 %`, `yes`."""
    if len(text) > _MAX_LENGTH:
        return None
    text = text.translate(_LOOK_ALIKES).strip().lower()
    if text in _WORDS:
        return _WORDS[text]
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    match = _SPELLINGS[decimal or "."].fullmatch(text)
    if match is None or not (match[2] or match[3]):
        return read_seconds(text)
    sign, whole, fraction, scale = match.groups()
    if decimal is None and fraction is None and whole.count(",") == 1:
        return None  # 1,234 is ambiguous: the comma may group thousands or mark decimals.
    scale = "e-2" if text.endswith("%") else scale or ""
    digits = "".join(filter(str.isdecimal, whole))
    return float(f"{sign}{digits}.{fraction or 0}{scale}")
