"""Refuses a file that is being misread as a whole. One with a few bad values passes."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding.batches import RawBatch
from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.errors import quote
from streamdrift.decoding.numbers import read_numbers
from streamdrift.errors import InputError
from streamdrift.files.format_inference import compact_date_pattern
from streamdrift.records.batch import Decoded

# This many rows are enough to show what most of a column holds.
_SAMPLE_SIZE = 1_000
_ALMOST_A_NUMBER = re.compile(r"[^\d\[{]{0,4}\d[\d.,' ]*\D{0,8}")


def check_usable(decoded: Decoded, locate: Callable[[int], str]) -> None:
    """Raise if a file starts with mostly unusable rows."""
    if len(decoded.rejected) > len(decoded.batch) + len(decoded.skipped):
        record, reason = decoded.rejected[0]
        raise InputError(f"{locate(record)}: {reason}. Most rows of this file cannot be used.")


def check_values(raw: RawBatch, input: Input, locate: Callable[[int], str], labelled: bool) -> None:
    """Raise if a file starts with a column that is misread."""
    problems = chain(_misread_times(raw, input), _misread_numbers(raw, input, labelled))
    for row, problem in problems:
        raise InputError(f"{locate(raw.origin[row])}: {problem}.")


def _misread_times(raw: RawBatch, input: Input) -> Iterator[tuple[int, str]]:
    column = raw.columns.get(input.timestamp or "")
    # Only JSON gives a list. `FormatInference` has already handled a table's dates.
    if isinstance(column, list) and not input.timestamp_format:
        stamps = read_categories(column[:_SAMPLE_SIZE])[0].to_series()
        if pattern := compact_date_pattern(stamps):
            row = stamps.is_not_null().arg_true()[0]
            fix = f'Set input.timestamp_format to "{pattern}", or to s'
            yield row, f"the timestamp {quote(stamps[row])} could be a date or epoch seconds. {fix}"


def _misread_numbers(raw: RawBatch, input: Input, labelled: bool) -> Iterator[tuple[int, str]]:
    for path in input.number_paths:
        column = raw.columns[path][:_SAMPLE_SIZE]
        numbers = np.empty(len(column))
        invalid = read_numbers(column, input.decimal, numbers)
        if invalid is None or invalid.sum() <= np.isfinite(numbers).sum():
            continue
        row = int(invalid.argmax())
        value = str(column[row]).strip()
        if _ALMOST_A_NUMBER.fullmatch(value):
            fix = 'Set input.decimal to "," or "."' if "," in value else "Write plain numbers"
        elif not labelled:
            # In a backtest, plain junk is reported as a finding. Only a fit must refuse it.
            continue
        elif path in input.numeric:
            fix = "List it under categorical or embeddings, or name an array's items: field[0:8]"
        elif path not in (input.prediction, input.label):
            fix = "A score is between 0 and 1. For an array of them, set input.task to multiclass"
        elif input.task == "regression":
            fix = "If the model predicts a class, set input.task to multiclass"
        else:
            fix = "Name the positive class under input.positive, or set input.task to multiclass"
        yield row, f"{quote(path)} is {quote(value)}, and most of its values are not numbers. {fix}"
