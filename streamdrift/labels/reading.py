"""From decoded label records to the labels that the join takes."""

from typing import NamedTuple

import numpy as np
import polars as pl

from streamdrift.config import Input, LateLabels, Monitor
from streamdrift.config.base import MILLISECOND
from streamdrift.decoding.errors import quote
from streamdrift.labels.keys import keys_of
from streamdrift.labels.store import LabelRows
from streamdrift.records.batch import Batch, Decoded, Floats
from streamdrift.records.outputs import UNREADABLE
from streamdrift.tasks import Task


class ReadLabels(NamedTuple):
    rows: LabelRows
    rejected: list[tuple[int, str]]
    """The record and the reason for each unusable label, in ascending order."""


def settings_of(monitor: Monitor) -> LateLabels:
    assert monitor.labels is not None, "only a monitor with late labels joins them"
    return monitor.labels


def label_input(monitor: Monitor) -> Input:
    return settings_of(monitor).as_input(monitor.input, numeric=monitor.input.task == "regression")


def label_values(batch: Batch, task: Task, decimal: str | None) -> Floats:
    """Return the labels as the task numbers them. NaN is missing, and `UNREADABLE` invalid."""
    if batch.categorical:
        (column,) = batch.categorical
        values = task.read_labels(list(column.texts), decimal).take(column.codes)
    else:
        values = task.read_labels(pl.Series(batch.numeric[0]))
    return values if batch.invalid is None else np.where(batch.invalid[0], UNREADABLE, values)


def read_labels(decoded: Decoded, values: Floats, source: Input, partition: int) -> ReadLabels:
    """Take the records' rows with their `values`. `source` is what decoded them."""
    batch, (field,) = decoded.batch, source.features
    assert batch.id is not None
    nameless = batch.id.is_null().to_numpy()
    usable = ~nameless & np.isfinite(values)

    def why(row: int) -> str:
        if nameless[row]:
            return f"the label has no id in {quote(source.id)}"
        if np.isnan(values[row]):
            return f"the label has no value in {quote(field)}"
        if not batch.categorical:
            return f"the label in {quote(field)} is not a usable number"
        (column,) = batch.categorical
        return f"the label {quote(column.texts[column.codes[row]] or [])} is not one of the classes"

    bad = [(int(decoded.origin[row]), why(row)) for row in np.flatnonzero(~usable).tolist()]
    times = np.zeros(len(batch), np.int64) if batch.time is None else batch.time // MILLISECOND
    rows = LabelRows.of(keys_of(batch.id), times, partition, values).pick(usable)
    return ReadLabels(rows, sorted([*decoded.rejected, *bad]))
