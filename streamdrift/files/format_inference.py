"""Infers a file's decimal mark, and how its dates are written.

An event is read on its own, so `1,234` or `01/02/2027` in one needs a setting. In a file, other
values usually resolve the ambiguity, and such values are rewritten here into unambiguous forms. A
file that stays ambiguous is read like earlier files, such as the reference's. If those were
ambiguous too, it is refused.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NoReturn

import numpy as np
import polars as pl

from streamdrift.config.input import Input
from streamdrift.decoding.dates import NUMERIC_DATE
from streamdrift.decoding.errors import quote
from streamdrift.decoding.numbers import as_numbers
from streamdrift.decoding.times import NO_TIME, read_times
from streamdrift.errors import InputError
from streamdrift.files.tables import TableChunk
from streamdrift.records.conventions import Conventions

# As a spreadsheet's serial days, these are the years 1982 to 2064. As epoch seconds they would all
# fall on 1 January 1970.
_SERIAL_DAYS = (30_000, 60_000)
_COMPACT_DATE = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d\d){0,3}$"
_COMPACT_PATTERNS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SAMPLE_SIZE = 200  # Values of each column that are examined.


class FormatInference:
    """Learns formats from tables and rewrites their columns. `tables` rereads all the data."""

    def __init__(
        self, input: Input, tables: Callable[[], Iterator[TableChunk]], conventions: Conventions
    ) -> None:
        """`conventions` is updated with what the tables show."""
        self._conventions = conventions
        self._input = input
        self._tables = tables
        self._marks: dict[str, str] = {}
        self._time_formats: dict[str, str | None] = {}

    @property
    def settings(self) -> dict[str, str | bool]:
        """What was learned, as the settings that would let events be read in the same way."""
        learned = {
            "decimal": next(iter(self._marks.values()), None),
            "timestamp_format": next(iter(self._time_formats.values()), None),
            "day_first": vars(self).get("_day_first"),
        }
        return {key: value for key, value in learned.items() if value is not None}

    def rewrite(self, table: TableChunk, columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """Return those of the columns that need rewriting, rewritten."""
        rewritten = self._numbers(table, columns)
        stamp = self._input.timestamp
        if stamp and (times := self._times(table, columns[stamp])) is not None:
            rewritten[stamp] = times
        return rewritten

    def _numbers(self, table: TableChunk, columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
        if self._input.decimal:
            return {}
        paths = self._input.number_paths
        texts = {path: columns[path] for path in paths if columns[path].dtype == pl.String}
        commas = [
            path for path, text in texts.items() if text.str.contains(",", literal=True).any()
        ]
        mark = self._marks.get(table.source)
        if texts and not mark and (commas or self._dots_may_group(table)):
            mark = self._learn_mark(table, texts)
        rewritten = {}
        for path in {",": texts, ".": commas}.get(mark or "", ()):
            numbers = as_numbers(texts[path], mark)
            if numbers.null_count() > texts[path].null_count():
                numbers = numbers.cast(pl.String).fill_null(texts[path])
            rewritten[path] = numbers
        return rewritten

    def _dots_may_group(self, table: TableChunk) -> bool:
        """Tell whether `1.234` could mean 1234, in a table that shows no comma."""
        if table.separator in (None, ","):
            return False
        return table.separator == ";" or self._conventions.decimal == ","

    def _learn_mark(self, table: TableChunk, texts: dict[str, pl.Series]) -> str | None:
        """Parse values with each decimal mark. A value that only one can parse is a vote for it."""
        rows = [text.str.contains("[.,]").arg_true().head(_SAMPLE_SIZE) for text in texts.values()]
        sample = pl.concat(text[at] for text, at in zip(texts.values(), rows, strict=True))
        by_dot, by_comma = as_numbers(sample, "."), as_numbers(sample, ",")
        dots = (by_dot.is_not_null() & by_comma.is_null()).arg_true()
        commas = (by_comma.is_not_null() & by_dot.is_null()).arg_true()
        either = (by_dot != by_comma).arg_true()

        def refuse(at: int, problem: str) -> NoReturn:
            where = table.locate(table.origin[pl.concat(rows)[at]])
            raise InputError(
                f'{where}: {quote(sample[at])} {problem}. Set input.decimal to "." or ",".'
            )

        if len(commas) > len(dots) > 0 and len(either):
            refuse(dots[0], "has a decimal point, while other numbers have a decimal comma")
        if len(commas) or len(dots):
            mark = "," if len(commas) > len(dots) else "."
            self._marks[table.source] = self._conventions.decimal = mark
        elif not len(either):
            return None
        elif self._conventions.decimal is None:
            refuse(either[0], f"could be {by_dot[either[0]]:g} or {by_comma[either[0]]:g}")
        return self._conventions.decimal

    def _times(self, table: TableChunk, column: pl.Series) -> pl.Series | None:
        if self._input.timestamp_format or column.dtype.is_temporal() or column.dtype.is_nested():
            return None
        if table.source not in self._time_formats and column.null_count() < len(column):
            self._time_formats[table.source] = self._time_format(table, column)
        settings: dict[str, object] = {}
        if pattern := self._time_formats.get(table.source):
            settings["timestamp_format"] = pattern
        elif self._input.day_first is None and _numeric_dates(column).any():
            settings["day_first"] = self._day_first
        else:
            return None
        times = read_times(column, self._input.model_copy(update=settings))
        moments = pl.Series(times.view("datetime64[us]"))
        if np.count_nonzero(times == NO_TIME) == column.null_count():
            return moments
        return moments.dt.to_string("iso").fill_null(column.cast(pl.String))

    def _time_format(self, table: TableChunk, column: pl.Series) -> str | None:
        """Spot dates written as numbers, which would pass for epoch seconds."""
        if column.dtype == pl.Object:
            return None
        numbers = as_numbers(column.drop_nulls().head(_SAMPLE_SIZE), self._marks.get(table.source))
        numbers = numbers.drop_nulls().drop_nans()
        if numbers.is_empty():
            return None
        if numbers.is_between(*_SERIAL_DAYS).all():
            row = column.is_not_null().arg_true()[0]
            raise InputError(
                f"{table.locate(table.origin[row])}: the timestamp {quote(column[row])} could be "
                "a spreadsheet's date or epoch seconds. Set input.timestamp_format to excel or s."
            )
        return compact_date_pattern(numbers)

    @cached_property
    def _day_first(self) -> bool:
        """Search all the data for a date whose day is over 12, which shows the order."""
        examples: dict[bool | None, str] = {}
        for table in self._tables():
            column = table.column(self._input.timestamp or "")
            if column is None or column.dtype != pl.String:
                continue
            parts = column.str.strip_chars().str.extract_groups(NUMERIC_DATE).struct.unnest()
            first, second = (parts.to_series(at).cast(pl.Int8, strict=False) for at in (0, 1))
            proofs = {
                True: first.is_between(13, 31) & (second <= 12),
                False: second.is_between(13, 31) & (first <= 12),
                None: _numeric_dates(column),
            }
            for order, proof in proofs.items():
                for row in proof.arg_true().head(1):
                    where = table.locate(table.origin[row])
                    examples.setdefault(order, f"{where}: {quote(column[row])}")
        if (True in examples) != (False in examples):
            self._conventions.day_first = True in examples
        elif True in examples:
            raise InputError(
                f"{examples[True]} has the day first, but {examples[False]} has the month first. "
                "Write all dates in one way, best as 2027-01-31."
            )
        if self._conventions.day_first is not None:
            return self._conventions.day_first
        raise InputError(
            f"{examples[None]} could have the day or the month first, and no other date settles "
            "it. Set input.day_first to true or false."
        )


def compact_date_pattern(numbers: pl.Series) -> str | None:
    """Return the pattern of numbers that all spell dates, as 20270131 does."""
    digits = numbers.drop_nulls().cast(pl.Int64, strict=False).cast(pl.String).fill_null("")
    spell_dates = len(digits) and digits.str.contains(_COMPACT_DATE).all()
    return _COMPACT_PATTERNS.get(len(digits[0])) if spell_dates else None


def _numeric_dates(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return pl.Series([False])
    return column.str.contains(NUMERIC_DATE.replace("^", r"^\s*"))
