"""Some of a window's rows: a summary, and the latest rows waiting to join it.

Summarizing has a fixed cost, and a few rows are smaller than their summary. So rows wait until
there are enough of them, and a partition's thin share of a window travels as it is.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamdrift.records.batch import Batch
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.embedding import EmbeddingColumn
from streamdrift.records.packing import narrowed, pack
from streamdrift.records.reasons import count_first, count_kinds
from streamdrift.records.unpacking import unpack_checked
from streamdrift.reference import Reference
from streamdrift.sketches import Summary


class _Limit(NamedTuple):
    """Rows wait until they exceed both. The fixed cost grows with the features, as a row does.

    Embeddings are large beside their summary, so they wait only until they exceed the values.
    """

    rows: int
    values: int


_MAX_WAITING = _Limit(2_000, 100_000)
_MAX_TRAVELLING = _Limit(250, 20_000)

# Adding so many accumulators at a time bounds the memory that their waiting rows take.
_CHUNK = 64

# The stored name of each of a batch's arrays, and its field.
_STORED_COLUMNS = {
    "numeric": "numeric",
    "time": "time",
    "score": "score",
    "prediction": "prediction",
    "label": "label",
    "invalid": "invalid",
    "place": "place",
    "probabilities": "probabilities",
}


@dataclass(slots=True)
class WindowAccumulator:
    rows: int = 0
    invalid: int = 0
    """Rows with an invalid feature or output."""
    rejected: int = 0
    """Records that count towards this window, because one of its rows followed them."""
    reasons: dict[str, int] = field(default_factory=dict)
    span: tuple[int, int] | None = None
    """The earliest and latest event time. None unless those of all the rows are known."""
    summary: Summary | None = None
    waiting: list[Batch] = field(default_factory=list)
    problems: dict[str, int] = field(default_factory=dict)
    """Why outputs were invalid."""

    def add(self, batch: Batch, reference: Reference) -> None:
        batch, problems = reference.encoder.task.read(batch)
        count_first(self.problems, problems)
        batch = reference.encoder.binning.screen(batch)
        time = batch.time
        self._extend(len(batch), None if time is None else (int(time.min()), int(time.max())))
        self.invalid += batch.count_invalid()
        self.waiting.append(batch)
        self._summarize_waiting(reference, over=_MAX_WAITING)

    def reject(self, reasons: Mapping[str, int]) -> None:
        self.rejected += sum(reasons.values())
        count_kinds(self.reasons, reasons)

    def summarize(self, reference: Reference) -> Summary:
        """Return the summary of all the rows."""
        self._summarize_waiting(reference, over=_Limit(0, 0))
        assert self.summary is not None, "an accumulator is only made for a row"
        return self.summary

    def compact(self, reference: Reference) -> Self:
        """Return a copy that is small enough to send, and that later rows do not change."""
        self._summarize_waiting(reference, over=_MAX_TRAVELLING)
        if self.waiting:
            self.waiting = [Batch.concat(self.waiting)]
        return self.total([self])

    @classmethod
    def total(cls, accumulators: Sequence[Self]) -> Self:
        total = cls()
        for accumulator in accumulators:
            total._extend(accumulator.rows, accumulator.span)
            total.invalid += accumulator.invalid
            total.rejected += accumulator.rejected
            count_kinds(total.reasons, accumulator.reasons)
            count_first(total.problems, accumulator.problems)
            total.waiting += accumulator.waiting
        if summaries := [
            accumulator.summary for accumulator in accumulators if accumulator.summary is not None
        ]:
            total.summary = Summary.total(summaries)
        return total

    @classmethod
    def total_in_chunks(cls, accumulators: Iterator[Self], reference: Reference) -> Self:
        total = cls.total(list(islice(accumulators, _CHUNK)))
        while chunk := list(islice(accumulators, _CHUNK)):
            total._summarize_waiting(reference, over=_MAX_WAITING)
            total = cls.total([total, *chunk])
        return total

    def to_bytes(self) -> bytes:
        header: dict[str, Any] = {
            "counts": (self.rows, self.invalid, self.rejected),
            "reasons": self.reasons,
            "span": self.span,
        }
        if self.problems:
            header["problems"] = self.problems
        arrays: dict[str, NDArray[Any]] = {}
        if self.summary is not None:
            arrays["summary"] = np.frombuffer(self.summary.to_bytes(), np.uint8)
        if self.waiting:
            batch = Batch.concat(self.waiting)
            if labels := [*batch.categorical, *([] if batch.segment is None else [batch.segment])]:
                joined = CategoricalColumn.concat(labels)
                header["texts"], arrays["codes"] = joined.texts, narrowed(joined.codes)
            header["segmented"] = batch.segment is not None
            if batch.id is not None:
                header["ids"] = batch.id.to_list()
            for at, column in enumerate(batch.embeddings):
                arrays[f"dimensions.{at}"], arrays[f"vectors.{at}"] = (
                    column.dimensions,
                    column.vectors,
                )
            columns = {name: getattr(batch, key) for name, key in _STORED_COLUMNS.items()}
            arrays |= {name: column for name, column in columns.items() if column is not None}
        return pack(header, arrays)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        header, arrays = unpack_checked(data)
        rows, invalid, *rejected = header["counts"]  # Format 2 counted late records apart.
        accumulator = cls(rows, invalid, sum(rejected), header.get("reasons", {}))
        accumulator.problems = header.get("problems", {})
        accumulator.span = header["span"] and tuple(header["span"])
        if "summary" in arrays:
            accumulator.summary = Summary.from_bytes(arrays.pop("summary").data)
        if arrays:
            texts, rows = header.get("texts", []), arrays["numeric"].shape[1]
            joined = CategoricalColumn(texts, arrays.pop("codes", np.empty(0, np.uint8)))
            labels = [joined[at : at + rows] for at in range(0, len(joined), rows)]
            segment = labels.pop() if header["segmented"] else None
            embeddings = tuple(
                EmbeddingColumn(arrays.pop(f"dimensions.{at}"), arrays.pop(f"vectors.{at}"))
                for at in range(sum(name.startswith("vectors.") for name in arrays))
            )
            columns: dict[str, Any] = {_STORED_COLUMNS[name]: it for name, it in arrays.items()}
            columns["embeddings"] = embeddings
            if "ids" in header:
                columns["id"] = pl.Series(header["ids"], dtype=pl.String)
            accumulator.waiting = [Batch(categorical=tuple(labels), segment=segment, **columns)]
        return accumulator

    def _summarize_waiting(self, reference: Reference, over: _Limit) -> None:
        if not self.waiting:
            return
        rows = self.rows - (0 if self.summary is None else self.summary.rows)
        binning = reference.encoder.binning
        width = sum(regions.width for regions in binning.regions)
        are_many = rows > over.rows and rows * len(binning.schema) > over.values
        if are_many or rows * width > over.values:
            summary = reference.summarize(Batch.concat(self.waiting))
            self.summary = summary if self.summary is None else self.summary + summary
            self.waiting = []

    def _extend(self, rows: int, span: tuple[int, int] | None) -> None:
        if not self.rows:
            self.span = span
        elif rows:
            self.span = (
                self.span and span and (min(self.span[0], span[0]), max(self.span[1], span[1]))
            )
        self.rows += rows
