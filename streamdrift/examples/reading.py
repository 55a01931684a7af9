"""Reading the records of an alert's window back from the input topic, or a share of them."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from streamdrift.config import Monitor
from streamdrift.decoding import Decoder
from streamdrift.errors import StreamdriftError
from streamdrift.examples.locating import Spans, locate, thin_out
from streamdrift.kafka import columns
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.history import Published
from streamdrift.kafka.reading import Scan
from streamdrift.kafka.topics import input_topic
from streamdrift.records.batch import Batch, Decoded, Ints
from streamdrift.records.embedding import MAX_WIDTH
from streamdrift.records.events import to_microseconds
from streamdrift.windows.watermark import AFTER_ALL, BEFORE_ALL

# So many rows hold ten of a fault that strikes one in 10,000. Wide rows are held to 40 MB.
_MAX_ROWS, _MAX_VALUES = 100_000, 5_000_000
# Rejected records count towards the window of the next used row, so they may lie before its first.
_LEAD_IN = 5_000

PLACE = pl.Schema({"partition": pl.Int32, "offset": pl.Int64, "row": pl.Int32})
"""Where a row is. `row` counts from 0 among the used rows of its record."""


class Run(NamedTuple):
    """Consecutive records of one partition."""

    partition: int
    offsets: Ints
    values: list[bytes | None]
    decoded: Decoded
    inside: Ints
    """Those of the decoded rows that belong to the window."""


@dataclass(frozen=True)
class Rows:
    batch: Batch
    places: pl.DataFrame

    @classmethod
    def of(cls, run: Run, rows: Ints) -> Self:
        origin = run.decoded.origin
        place = run.partition, run.offsets[origin[rows]], rows - origin.searchsorted(origin[rows])
        places = pl.DataFrame(dict(zip(PLACE, np.broadcast_arrays(*place), strict=True)), PLACE)
        return cls(run.decoded.batch[rows], places)

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return cls(Batch.concat([it.batch for it in parts]), pl.concat(it.places for it in parts))

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.batch[rows], self.places[rows])


class WindowReader:
    """Iterating gives runs of records, and raises if they hold no row of the window."""

    def __init__(
        self, cluster: Cluster, monitor: Monitor, published: Published, *, lead_in: bool = False
    ) -> None:
        """With `lead_in`, the rejected records just before the window's first row are read too."""
        self._cluster, self._source, self._topic = cluster, monitor.input, input_topic(monitor)
        window, location = published.alert.window, locate(cluster, monitor, published)
        width = len(self._source.features) + MAX_WIDTH * len(self._source.embeddings)
        most = min(_MAX_ROWS, _MAX_VALUES // width)
        with closing(Scan(cluster, self._topic)) as scan:
            self._held = scan.spans
        self.rows = location.rows if location else window.rows
        """How many the window has, with any thin ones before it."""
        self.read = 0
        """How many of them have been read."""
        self.deleted = 0.0
        """The share of the window's offsets that retention has deleted."""
        if location:
            spans = self._still_held(location.spans, _LEAD_IN * lead_in)
            # Stragglers may have joined the window since, so the limit leaves room for them.
            self._spans, self._enough = thin_out(spans, most / self.rows), 2 * most
        elif window.index is None:  # The rows can still be told by their times.
            self._spans = {number: [span] for number, span in self._held.items()}
            self._enough = min(self.rows, most)
        else:
            raise StreamdriftError(
                f"Retention has deleted the partials of window {window.index} from "
                f"{monitor.topic('partials')}, and nothing else says which records it held."
            )
        self._times = range(BEFORE_ALL, AFTER_ALL)
        if window.start is not None and window.end is not None:
            start, end = to_microseconds(window.start), to_microseconds(window.end)
            start -= (end - start) * (location.earlier_windows if location else 0)
            # A row-count window ends on its last row's time.
            self._times = range(start, end + (window.index is not None))

    def __iter__(self) -> Iterator[Run]:
        decoder, source = Decoder(self._source), self._source
        for spans in zip_longest(*self._spans.values(), fillvalue=range(0)):
            with closing(Scan(self._cluster, self._topic)) as scan:
                scan.spans = dict.fromkeys(scan.spans, range(0))
                scan.spans |= dict(zip(self._spans, spans, strict=True))
                for partition, records, _ in scan:
                    if not records:
                        continue
                    values = columns.values(records, schema_ids=bool(source.registry))
                    times = None if source.timestamp else columns.times(records)
                    decoded = decoder.decode(values, times)
                    inside = self._inside(decoded.batch)
                    self.read += len(inside)
                    yield Run(partition, columns.offsets(records), values, decoded, inside)
                    if self.read >= self._enough:
                        return
        if not self.read:
            raise self._gone()

    def gather(self) -> Rows:
        """Return the window's rows in the topic's order, whichever partition answered first."""
        parts = [Rows.of(run, run.inside) for run in self if len(run.inside)]
        return Rows.concat(sorted(parts, key=lambda part: part.places.row(0)))

    def _inside(self, batch: Batch) -> Ints:
        if batch.time is None:
            return np.arange(len(batch))
        return np.flatnonzero((batch.time >= self._times.start) & (batch.time < self._times.stop))

    def _still_held(self, spans: Spans, lead_in: int) -> Spans:
        def held(number: int, start: int, stop: int) -> range:
            log = self._held.get(number, range(0))
            return range(max(start, log.start), min(stop, log.stop))

        every = [(number, span) for number, own in spans.items() for span in own]
        left = sum(len(held(number, span.start, span.stop)) for number, span in every)
        self.deleted = 1 - left / sum(len(span) for _, span in every)
        kept: Spans = {}
        for number, span in every:
            if run := held(number, span.start - lead_in, span.stop):
                kept.setdefault(number, []).append(run)
        return kept

    def _gone(self) -> StreamdriftError:
        return StreamdriftError(
            f"The incident's records are no longer on the topic {self._topic!r}: retention has "
            "deleted them. To keep records for longer, raise the topic's retention.ms."
        )
