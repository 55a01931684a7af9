"""Batches as plain rows, which tests can compare."""

import math

import numpy as np

from streamdrift import files
from streamdrift.decoding import Decoder

INVALID = "<invalid>"


def rows_of(decoded, input):
    """Return a dict for each row, with None for a missing value and INVALID for an invalid one."""
    batch = decoded.batch
    numbers = dict(zip(input.numeric, batch.numeric, strict=True))
    numbers |= {getattr(input, role): getattr(batch, role) for role in _OUTPUTS}
    columns = {
        name: [None if math.isnan(x) else x for x in values.tolist()]
        for name, values in numbers.items()
        if name
    }
    columns |= zip(input.categorical, map(list, batch.categorical), strict=True)
    if batch.time is not None:
        columns[input.timestamp or "time"] = batch.time.tolist()
    if batch.segment is not None:
        columns["segment"] = list(batch.segment)
    for feature, row in np.argwhere(batch.invalid) if batch.invalid is not None else ():
        assert columns[input.features[feature]][row] is None
        columns[input.features[feature]][row] = INVALID
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


_OUTPUTS = ("score", "prediction", "label")


def decode(values, input):
    return rows_of(Decoder(input).decode(values), input)


def read(sources, input, **options):
    """Read data, and hold its events to decoding to the very same rows."""
    rows = [row for run in files.read(sources, input, **options) for row in rows_of(run, input)]
    assert [row for run in files.events(sources, input) for row in decode(run, input)] == rows
    return rows


def rejections(sources, input):
    return [reason for run in files.read(sources, input) for _, reason in run.rejected]


def utc(text):
    return int(np.datetime64(text, "us").astype(np.int64))
