"""Chosen rows as a table: where each is, why it was chosen, and its values."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from streamdrift.config import Input
from streamdrift.examples.reading import PLACE, Rows
from streamdrift.records.batch import Batch
from streamdrift.tasks.classes import class_columns

LEADING = pl.Schema(
    [*PLACE.items(), ("id", pl.String), ("time", pl.Datetime("us", "UTC")), ("why", pl.String)]
)
RECORD = "record"
"""The start of a bad record's own bytes."""


def tabulate(
    source: Input,
    rows: Rows,
    why: Sequence[str],
    first: Sequence[str] = (),
    expected: Sequence[Mapping[str, float]] = (),
) -> pl.DataFrame:
    """The fields named in `first` come before the others, each with what is `expected` of it."""
    batch, values = rows.batch, _values(source, rows.batch)
    columns = {**rows.places.to_dict(), "id": batch.id, "time": batch.time, "why": why}
    frame = pl.DataFrame(
        {name: [None] * len(batch) if it is None else it for name, it in columns.items()}
    )
    fields = {}
    for name in dict.fromkeys([*filter(values.__contains__, first), *values]):
        column = f"input.{name}" if name in (*LEADING, RECORD) else name
        fields[column] = values[name]
        implied = np.array([each.get(name, np.nan) for each in expected])
        if not np.isnan(implied).all():
            fields[f"expected {name}"] = pl.Series(implied, nan_to_null=True).round_sig_figs(3)
    return frame.cast(LEADING).with_columns(each.alias(name) for name, each in fields.items())


def _values(source: Input, batch: Batch) -> dict[str, pl.Series]:
    """Return each field as the monitor read it. Embeddings are too long for a table."""
    numbers = dict(zip(source.numeric, batch.numeric, strict=True))
    numbers |= {source.field(role): values for role, values in batch.outputs.items()}
    if batch.probabilities is not None:
        positions = (f"{source.score}[{at}]" for at in range(len(batch.probabilities)))
        names = source.score.values() if isinstance(source.score, dict) else positions
        numbers |= dict(zip(names, batch.probabilities, strict=False))
    texts = dict(zip(source.categorical, batch.categorical, strict=True))
    texts |= {source.field(role): column for role, column in class_columns(batch).items()}
    if source.segment_by and batch.segment is not None:
        texts = {source.segment_by: batch.segment} | texts
    values = {
        name: pl.Series(np.where(np.isinf(each), np.nan, each), nan_to_null=True)
        for name, each in numbers.items()
    }
    values = {name: each.to_series() for name, each in texts.items()} | values
    return {
        name: values[name] for name in dict.fromkeys([*source.features, *values]) if name in values
    }
