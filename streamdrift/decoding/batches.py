"""From raw columns to a batch: the one place where every source meets the value rules."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.columns import Column
from streamdrift.decoding.numbers import drop_extremes, read_numbers
from streamdrift.decoding.times import NO_TIME, read_times, why_no_time, within_calendar
from streamdrift.records.batch import Batch, Decoded, Ints

_NO_RECORD_TIME = "the Kafka record has no usable time. Name a field under input.timestamp"


def to_batch(columns: Mapping[str, Column], input: Input) -> Batch:
    """Read a column for each of the monitor's paths. A row without a time has NO_TIME."""
    rows = len(columns[input.features[0]])
    paths = input.numeric + input.outputs
    numbers = np.empty((len(paths), rows))
    flags = [
        read_numbers(columns[path], input.decimal, out)
        for path, out in zip(paths, numbers, strict=True)
    ]
    extreme = drop_extremes(numbers)
    count = len(input.numeric)
    categories = [read_categories(columns[path]) for path in input.categorical]
    flags = flags[:count] + [invalid for _, invalid in categories]

    invalid = None
    if extreme is not None or any(flag is not None for flag in flags):
        invalid = np.stack([np.zeros(rows, bool) if flag is None else flag for flag in flags])
        if extreme is not None:
            invalid[:count] |= extreme[:count]

    outputs = dict(zip(input.outputs, numbers[count:], strict=True))
    return Batch(
        numeric=numbers[:count],
        categorical=tuple(series for series, _ in categories),
        time=read_times(columns[input.timestamp], input) if input.timestamp else None,
        score=outputs.get(input.score or ""),
        prediction=outputs.get(input.prediction or ""),
        label=outputs.get(input.label or ""),
        segment=read_categories(columns[input.segment_by])[0] if input.segment_by else None,
        invalid=invalid,
    )


def with_record_times(decoded: Decoded, times: Ints) -> Decoded:
    """Give each row the time of its Kafka record, and reject those whose record has none."""
    time = within_calendar(np.where(times < 0, NO_TIME, times))[decoded.origin]
    return _reject_timeless(replace(decoded, batch=replace(decoded.batch, time=time)), None)


def reject_timeless(decoded: Decoded, columns: Mapping[str, Column], input: Input) -> Decoded:
    """Move the rows whose timestamp could not be read from the batch to the rejected."""
    if input.timestamp is None:
        return decoded
    return _reject_timeless(decoded, (columns[input.timestamp], input))


def _reject_timeless(decoded: Decoded, source: tuple[Column, Input] | None) -> Decoded:
    timeless = np.flatnonzero(decoded.batch.time == NO_TIME).tolist()
    if not timeless:
        return decoded
    reasons = [
        (
            int(decoded.origin[row]),
            why_no_time(source[0][row], source[1]) if source else _NO_RECORD_TIME,
        )
        for row in timeless
    ]
    kept = np.flatnonzero(decoded.batch.time != NO_TIME)
    return replace(
        decoded,
        batch=decoded.batch[kept],
        origin=decoded.origin[kept],
        rejected=sorted(decoded.rejected + reasons),
    )
