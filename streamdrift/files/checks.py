"""Telling a misread file from a file with some bad values. The first is refused."""

import re
from collections.abc import Callable

import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding.batches import Picked
from streamdrift.decoding.errors import quote
from streamdrift.decoding.numbers import read_numbers
from streamdrift.errors import InputError
from streamdrift.records.batch import Decoded

_SAMPLE = 1_000
_ALMOST_A_NUMBER = re.compile(r"[^\d\[{]{0,4}\d[\d.,' ]*\D{0,8}")


def check_start(
    picked: Picked, decoded: Decoded, input: Input, locate: Callable[[int], str], labelled: bool
) -> None:
    """Raise if a file starts with mostly unusable rows, or with a column of unreadable numbers."""
    if len(decoded.rejected) > len(decoded.batch):
        record, reason = decoded.rejected[0]
        raise InputError(f"{locate(record)}: {reason}. Most rows of this file cannot be used.")

    for path in input.numeric + input.outputs:
        column = picked.columns[path][:_SAMPLE]
        numbers = np.empty(len(column))
        invalid = read_numbers(column, input.decimal, numbers)
        if invalid is None or invalid.sum() <= np.isfinite(numbers).sum():
            continue
        row = int(invalid.argmax())
        value = str(column[row]).strip()
        # Plain junk in later data is a finding. In a reference, it leaves nothing to learn.
        if _ALMOST_A_NUMBER.fullmatch(value):
            fix = 'Set input.decimal to "," or "."' if "," in value else "Remove what is not digits"
        elif not labelled:
            continue
        elif path in input.numeric:
            fix = "List it under categorical, or name an array's items: field[0:8]"
        else:
            fix = "A score is a probability. A prediction or label is 0 or 1, true or false"
        raise InputError(
            f"{locate(picked.origin[row])}: {quote(path)} is {quote(value)}, and most of its "
            f"values are not numbers. {fix}."
        )
