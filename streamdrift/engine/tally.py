"""Some of a window's rows: a summary, and the latest rows waiting to join it.

Summarizing has a fixed cost, and a few rows are smaller than their summary. So rows wait until
there are enough of them, and a partition's thin share of a window travels as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamdrift.records.batch import Batch
from streamdrift.records.packing import pack, unpack
from streamdrift.reference import Reference
from streamdrift.sketches import Summary

# Limits on waiting rows, as rows × features.
_MAX_WAITING = 100_000
_MAX_TRAVELLING = 20_000

_ARRAYS = ("numeric", "time", "score", "prediction", "label", "invalid", "place")


@dataclass(slots=True)
class Tally:
    rows: int = 0
    invalid: int = 0
    """Rows with an unreadable value."""
    late: int = 0
    rejected: int = 0
    """Late and rejected records have no window, so they count towards the next used row's."""
    span: tuple[int, int] | None = None
    """The earliest and latest event time, kept for row-count windows."""
    summary: Summary | None = None
    waiting: list[Batch] = field(default_factory=list)

    def add(self, batch: Batch, reference: Reference) -> None:
        self.rows += len(batch)
        if batch.invalid is not None:
            self.invalid += int(batch.invalid.any(axis=0).sum())
        if batch.place is not None and batch.time is not None:
            self._widen((int(batch.time.min()), int(batch.time.max())))
        self.waiting.append(batch)
        self._fold(reference, over=_MAX_WAITING)

    def summarize(self, reference: Reference) -> Summary:
        """Return the summary of all the rows."""
        self._fold(reference, over=0)
        assert self.summary is not None, "a tally is made for a row"
        return self.summary

    def compact(self, reference: Reference) -> Self:
        """Return a copy that is small enough to send, and that later rows do not change."""
        self._fold(reference, over=_MAX_TRAVELLING)
        if self.waiting:
            self.waiting = [Batch.concat(self.waiting)]
        return self.total([self])

    @classmethod
    def total(cls, tallies: Sequence[Self]) -> Self:
        total = cls()
        for tally in tallies:
            total.rows += tally.rows
            total.invalid += tally.invalid
            total.late += tally.late
            total.rejected += tally.rejected
            total.waiting += tally.waiting
            if tally.span is not None:
                total._widen(tally.span)
        if summaries := [tally.summary for tally in tallies if tally.summary is not None]:
            total.summary = Summary.total(summaries) if summaries[1:] else summaries[0]
        return total

    def to_bytes(self) -> bytes:
        header: dict[str, Any] = {
            "counts": (self.rows, self.invalid, self.late, self.rejected),
            "span": self.span,
        }
        arrays: dict[str, NDArray[Any]] = {}
        if self.summary is not None:
            arrays["summary"] = np.frombuffer(self.summary.to_bytes(), np.uint8)
        if self.waiting:
            batch = Batch.concat(self.waiting)
            header["categorical"] = [series.to_list() for series in batch.categorical]
            header["segment"] = None if batch.segment is None else batch.segment.to_list()
            columns = {name: getattr(batch, name) for name in _ARRAYS}
            arrays |= {name: column for name, column in columns.items() if column is not None}
        return pack(header, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, arrays = unpack(data)
        tally = cls(*header["counts"])
        tally.span = header["span"] and tuple(header["span"])
        if "summary" in arrays:
            tally.summary = Summary.from_bytes(arrays.pop("summary").tobytes())
        if arrays:
            categorical = tuple(map(_text, header["categorical"]))
            segment = None if header["segment"] is None else _text(header["segment"])
            tally.waiting = [Batch(categorical=categorical, segment=segment, **arrays)]
        return tally

    def _fold(self, reference: Reference, over: int) -> None:
        if not self.waiting:
            return
        rows = self.rows - (0 if self.summary is None else self.summary.rows)
        if rows * (len(self.waiting[0].numeric) + len(self.waiting[0].categorical)) > over:
            summary = reference.summarize(Batch.concat(self.waiting))
            self.summary = summary if self.summary is None else self.summary + summary
            self.waiting = []

    def _widen(self, span: tuple[int, int]) -> None:
        first, last = self.span or span
        self.span = (min(first, span[0]), max(last, span[1]))


def _text(values: list[str | None]) -> pl.Series:
    return pl.Series(values=values, dtype=pl.String)
