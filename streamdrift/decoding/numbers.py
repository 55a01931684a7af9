"""The value rule for numbers."""

import struct
from contextlib import suppress

import numpy as np
import polars as pl

from streamdrift.decoding.columns import Column, as_text, typed_parts
from streamdrift.records.batch import Flags, Floats

# Sums of fourth powers stay finite below this.
MAX_MAGNITUDE = 1e60

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "none", "-", "–", "—", "?")

_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"} | dict.fromkeys(MISSING, "nan")
_CURRENCY = r"\s*\p{Sc}\s*"
_LOOK_ALIKES = dict(zip("−－．０１２３４５６７８９", "--.0123456789", strict=True))
_SPACES = r"\s'’"


def read_numbers(column: Column, decimal: str | None, out: Floats) -> Flags | None:
    """Write a column's numbers into `out`, with NaN for the missing and the invalid.

    Return which values were invalid, or None if none were.
    """
    if isinstance(column, list):
        with suppress(struct.error, OverflowError):  # Raised unless every value is a number.
            struct.pack_into(f"{len(column)}d", out, 0, *column)
            return None
    out.fill(np.nan)
    invalid = None
    for places, series in typed_parts(column):
        numbers = as_numbers(series, decimal)
        out[places] = numbers.to_numpy()
        if numbers.null_count() > series.null_count():
            invalid = np.zeros(len(out), bool) if invalid is None else invalid
            invalid[places] = (numbers.is_null() & series.is_not_null()).to_numpy()
    return invalid


def drop_extremes(numbers: Floats) -> Flags | None:
    """Make infinite and absurdly large numbers NaN. Return where the latter were, as invalid."""
    highest = np.fmax.reduce(numbers, axis=None, initial=0)
    lowest = np.fmin.reduce(numbers, axis=None, initial=0)
    if max(highest, -lowest) <= MAX_MAGNITUDE:
        return None
    extreme = np.abs(numbers) > MAX_MAGNITUDE
    invalid: Flags = extreme & np.isfinite(numbers)
    numbers[extreme] = np.nan
    return invalid if invalid.any() else None


def as_numbers(series: pl.Series, decimal: str | None) -> pl.Series:
    """Return floats, with null for each value that is null or unreadable."""
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64)
    if series.dtype == pl.Duration:
        return series.dt.total_microseconds() / 1e6
    text = as_text(series)
    if text is None:
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(series))
    numbers = text.cast(pl.Float64, strict=False)
    if decimal == ",":
        # A dot may group thousands here, so it must take the long way.
        plain = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        numbers = plain.set(text.str.contains(".", literal=True), None)
    if numbers.null_count() == text.null_count():
        return numbers
    odd = (numbers.is_null() & text.is_not_null()).arg_true()
    return numbers.scatter(odd, _spelled_out(text[odd], decimal))


def _spelled_out(text: pl.Series, decimal: str | None) -> pl.Series:
    """Read numbers as people and spreadsheets write them: `$1,234.50`, `(3)`, `12 %`, `yes`."""
    value = pl.first().str.strip_chars().str.to_lowercase().replace(_WORDS)
    value = value.str.replace(_CURRENCY, "").str.replace_many(_LOOK_ALIKES)
    value = value.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}").str.replace(r"\s*%$", "e-2")
    tidy = text.to_frame().select(value)

    value = pl.first()
    mark, group = (",", ".") if decimal == "," else (r"\.", ",")
    grouped = rf"^[+-]?[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+({mark}\d*)?(e-2)?$"
    is_grouped = value.str.contains(grouped)
    if decimal is None:  # 1,234 is a thousand times larger in London than in Paris.
        is_grouped &= ~value.str.contains(r"^[^,.]*,[^,.]*$")
    digits = (
        pl.when(is_grouped)
        .then(value.str.replace_all(f"[{group}{_SPACES}]", ""))
        .when(~value.str.contains(group, literal=True))
        .then(value)
    )
    return tidy.select(digits.str.replace(mark, ".").cast(pl.Float64, strict=False)).to_series()
