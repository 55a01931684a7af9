"""Rows as columns: what decoding produces and everything after it consumes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.embedding import EmbeddingColumn
from streamdrift.records.outputs import ROLES, UNREADABLE, Role

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows in their source's order. The last axis of every array runs over the rows.

    A feature's missing or invalid number is NaN, never infinite. An output is NaN only where it is
    missing: an invalid one is out of its range. A column that the monitor does not name is None;
    one that it names and the rows lack is all missing.
    """

    numeric: Floats
    """Shape (numeric features, rows), in the monitor's order."""
    categorical: tuple[CategoricalColumn, ...] = ()
    """The canonical texts of each categorical feature, in the monitor's order."""
    time: Ints | None = None
    """Microseconds since the epoch. None only for a file read without a timestamp."""
    score: Floats | None = None
    prediction: Floats | None = None
    label: Floats | None = None
    segment: CategoricalColumn | None = None
    invalid: Flags | None = None
    """Shape (features, rows): values that were present and unreadable. None if there are none."""
    place: Ints | None = None
    """Each row's place in its row-count window. None under time windows."""
    id: pl.Series | None = None
    """Each row's id as text, or null where it has none."""
    probabilities: Floats | None = None
    """Shape (classes, rows). `Task.read` checks them, and takes the highest as the score."""
    predicted_class: CategoricalColumn | None = None
    true_class: CategoricalColumn | None = None
    """Classes as text. `Task.read` turns them into indexes: the prediction, and the label."""
    embeddings: tuple[EmbeddingColumn, ...] = ()
    """`Binning.screen` flags their invalid vectors, since only a reference knows their lengths."""

    def __len__(self) -> int:
        return int(self.numeric.shape[1])

    @property
    def outputs(self) -> dict[Role, Floats]:
        """Those of the score, the prediction and the label that the monitor names."""
        return {role: values for role in ROLES if (values := getattr(self, role)) is not None}

    def only_outputs(self) -> Self:
        """Return the outputs that `Task.read` gave, without the columns that are costly to copy."""
        outputs: dict[str, Any] = {str(role): each for role, each in self.outputs.items()}
        return type(self)(self.numeric[:0], probabilities=self.probabilities, **outputs)

    def count_invalid(self) -> int:
        """Return the number of rows with an invalid feature or output, after `Task.read`."""
        flags = [values == UNREADABLE for values in self.outputs.values()]
        if self.invalid is not None:
            flags.extend(self.invalid)
        return int(np.count_nonzero(np.any(flags, axis=0))) if flags else 0

    def __getitem__(self, rows: slice | NDArray[np.integer[Any]]) -> Self:
        def pick(column: Any) -> Any:
            if column is None:
                return None
            if isinstance(column, tuple):
                return tuple(labels[rows] for labels in column)
            if isinstance(column, CategoricalColumn | pl.Series):
                return column[rows]
            return column[..., rows] if isinstance(rows, slice) else column.take(rows, axis=-1)

        return type(self)(*(pick(getattr(self, name)) for name in _COLUMNS))

    @classmethod
    def concat(cls, batches: Sequence[Self]) -> Self:
        """Join one or more batches of the same monitor. An output that some lack is missing."""
        if len(batches) == 1:
            return batches[0]

        def join(columns: list[Any]) -> Any:
            like = next((column for column in columns if column is not None), None)
            if like is None:
                return None
            if isinstance(like, tuple):
                return tuple(type(parts[0]).concat(parts) for parts in zip(*columns, strict=True))
            if isinstance(like, CategoricalColumn):
                return CategoricalColumn.concat(columns)
            if isinstance(like, pl.Series):
                return pl.concat(
                    like.clear(len(batch)) if column is None else column
                    for column, batch in zip(columns, batches, strict=True)
                )
            absent = np.nan if like.dtype.kind == "f" else 0
            filled = [
                np.full((*like.shape[:-1], len(batch)), absent, like.dtype)
                if column is None
                else column
                for column, batch in zip(columns, batches, strict=True)
            ]
            if len({each.shape[:-1] for each in filled}) > 1:  # Arrays of several lengths.
                longest = max(map(len, filled))
                filled = [
                    np.pad(each, ((0, longest - len(each)), (0, 0)), constant_values=np.nan)
                    for each in filled
                ]
            return np.concatenate(filled, axis=-1)

        return cls(*(join([getattr(batch, name) for batch in batches]) for name in _COLUMNS))


_COLUMNS = tuple(column.name for column in fields(Batch))


def to_frame(*columns: NDArray[Any] | CategoricalColumn | None) -> pl.DataFrame:
    """Put some of a batch's columns side by side, to sort or hash whole rows."""
    present = (column for column in columns if column is not None)
    return pl.DataFrame(
        {
            str(at): c.to_series() if isinstance(c, CategoricalColumn) else c
            for at, c in enumerate(present)
        }
    )


@dataclass(frozen=True, slots=True)
class Decoded:
    """What became of a run of records: messages of one partition, or lines of a file.

    A record unwraps to any number of rows. Records are numbered from 0 within the run.
    """

    records: int
    batch: Batch
    origin: Ints
    """The record that each row of the batch came from, in ascending order."""
    rejected: list[tuple[int, str]] = field(default_factory=list)
    """The record and the reason for each unusable record or row, in ascending order."""
    skipped: list[int] = field(default_factory=list)
    """Records that rightly hold no rows: tombstones, deletes, empty arrays."""
    written: Ints | None = None
    """Each Kafka record's own time, where late labels are timed by it."""

    def part(self, start: int, stop: int) -> Self:
        """Return the records from `start` up to `stop`, numbered from 0 again."""
        first, last = self.origin.searchsorted([start, stop])
        return type(self)(
            records=stop - start,
            batch=self.batch[first:last],
            origin=self.origin[first:last] - start,
            rejected=[(at - start, reason) for at, reason in self.rejected if start <= at < stop],
            skipped=[at - start for at in self.skipped if start <= at < stop],
            written=None if self.written is None else self.written[start:stop],
        )
