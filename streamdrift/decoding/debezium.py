"""Rejects Debezium rows whose dates or decimals would be misread for lack of their schema."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding.batches import RawBatch
from streamdrift.decoding.errors import quote
from streamdrift.decoding.extractor import Columns, gather
from streamdrift.decoding.numbers import read_numbers

# As days since the epoch, these are the years 1980 to 2099. As epoch seconds they would all fall on
# 1 January 1970, which no real event does.
_DAYS = range(3_652, 47_482)
_BASE64 = re.compile(r"(?=(?:....){1,22}\Z)[A-Za-z0-9+/]+={0,2}")


def refuse_schemaless(raw: RawBatch, markers: list[Any], input: Input) -> RawBatch:
    """Reject the rows that would be misread. A row is Debezium's if its marker is not None."""
    columns = cast(Columns, raw.columns)
    reasons = {row: why for row, why in _misread(columns, input) if markers[row] is not None}
    if not reasons:
        return raw
    kept = np.delete(np.arange(len(markers)), list(reasons))
    rejected = [(raw.origin.item(row), why) for row, why in reasons.items()]
    return replace(
        raw,
        columns=gather([columns], kept.tolist()),
        origin=raw.origin[kept],
        rejected=sorted([*raw.rejected, *rejected]),
    )


def _misread(columns: Columns, input: Input) -> Iterator[tuple[int, str]]:
    if input.timestamp and input.timestamp_format is None:
        for row, value in enumerate(columns[input.timestamp]):
            if type(value) is int and value in _DAYS:
                problem = f"the timestamp {quote(input.timestamp)} is {value}, which looks like"
                yield row, f"{problem} Debezium's Date. Set input.timestamp_format to days"
    for path in input.number_paths:
        column = columns[path]
        invalid = read_numbers(column, input.decimal, np.empty(len(column)))
        if invalid is None:
            continue
        reason = (
            f"{quote(path)} looks like a decimal in Debezium's binary form, and has no schema. "
            "Set the connector's decimal.handling.mode to double or string"
        )
        rows = np.flatnonzero(invalid).tolist()
        yield from ((row, reason) for row in rows if _is_binary_decimal(column[row]))


def _is_binary_decimal(value: Any) -> bool:
    if isinstance(value, dict):
        return value.keys() == {"scale", "value"}
    return isinstance(value, str) and bool(_BASE64.fullmatch(value))
