"""Applies the value rules to raw columns, whether they came from messages, files or frames."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding.categories import read_categories
from streamdrift.decoding.columns import Column
from streamdrift.decoding.embeddings import read_embeddings
from streamdrift.decoding.ids import read_ids
from streamdrift.decoding.numbers import drop_extremes, read_numbers
from streamdrift.decoding.outputs import read_outputs
from streamdrift.decoding.times import NO_TIME, event_times, why_no_time, within_calendar
from streamdrift.records.batch import Batch, Decoded, Ints

_NO_RECORD_TIME = "the Kafka record has no usable time. Name a field under input.timestamp"


@dataclass(frozen=True, slots=True)
class RawBatch:
    """Records before the value rules: a raw column for each path, and `Decoded`'s other fields."""

    records: int
    columns: Mapping[str, Column]
    origin: Ints
    rejected: list[tuple[int, str]] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)


def read_values(raw: RawBatch, input: Input, record_times: Ints | None = None) -> Decoded:
    """Apply the value rules, and reject the rows that should have a time and have none."""
    batch, origin, rejected = _to_batch(raw, input), raw.origin, raw.rejected
    if input.timestamp:
        batch = replace(batch, time=event_times(raw.columns, input))
    elif record_times is not None:
        times = within_calendar(np.where(record_times < 0, NO_TIME, record_times))
        batch = replace(batch, time=times[origin])

    if batch.time is not None and len(timeless := np.flatnonzero(batch.time == NO_TIME)):
        stamps = {path: raw.columns[path] for path in input.time_paths}
        reasons = [
            why_no_time(stamps, row, input) if stamps else _NO_RECORD_TIME
            for row in timeless.tolist()
        ]
        rejected = sorted([*rejected, *zip(origin[timeless].tolist(), reasons, strict=True)])
        kept = np.flatnonzero(batch.time != NO_TIME)
        batch, origin = batch[kept], origin[kept]
    return Decoded(raw.records, batch, origin, rejected, raw.skipped)


def _to_batch(raw: RawBatch, input: Input) -> Batch:
    columns, rows = raw.columns, len(raw.origin)
    paths = input.numeric
    numbers = np.empty((len(paths), rows))
    flags = [
        read_numbers(columns[path], input.decimal, out)
        for path, out in zip(paths, numbers, strict=True)
    ]
    extreme = drop_extremes(numbers)
    categories = [read_categories(columns[path]) for path in input.categorical]
    flags += [invalid for _, invalid in categories] + [None] * len(input.embeddings)

    invalid = None
    if extreme is not None or any(flag is not None for flag in flags):
        invalid = np.stack([np.zeros(rows, bool) if flag is None else flag for flag in flags])
        if extreme is not None:
            invalid[: len(paths)] |= extreme

    return Batch(
        numeric=numbers,
        categorical=tuple(labels for labels, _ in categories),
        **read_outputs(columns, input),
        segment=read_categories(columns[input.segment_by])[0] if input.segment_by else None,
        invalid=invalid,
        id=read_ids(columns[input.id]) if input.id else None,
        embeddings=tuple(read_embeddings(columns[path]) for path in input.embeddings),
    )
