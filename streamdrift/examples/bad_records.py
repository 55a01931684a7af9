"""The records behind a `data_quality` incident: rejected, invalid, without outputs, or repeated."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import polars as pl

from streamdrift.config import Monitor
from streamdrift.examples.reading import Rows, Run, WindowReader
from streamdrift.examples.table import LEADING, RECORD, tabulate
from streamdrift.kafka import columns
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.history import Published
from streamdrift.kafka.reading import Scan
from streamdrift.records.batch import Flags, to_frame
from streamdrift.records.outputs import UNREADABLE
from streamdrift.records.reasons import kind_of
from streamdrift.reference import Reference

_MAX_RECORD_BYTES = 1_000
_MIN_REJECTIONS_READ = 1_000
_HEADERS = "__connect.errors."

_Rejected = tuple[int, int, str, bytes | None]
"""A partition, an offset, the reason and the value."""


def bad_records(
    monitor: Monitor, reference: Reference, reader: WindowReader, limit: int, *, blind: bool
) -> pl.DataFrame:
    """Return a window's bad records. If the monitor was `blind`, a missing output is bad too."""
    found = _rejected([])
    for run in reader:
        tables = [found, _rejected(list(_rejected_in(run))[: 10 * limit])]
        for why, flags in _faults(monitor, reference, run, blind):
            if len(rows := run.inside[flags[run.inside]][:limit]):
                table = tabulate(monitor.input, Rows.of(run, rows), [why] * len(rows))
                texts = [_text(run.values[at]) for at in run.decoded.origin[rows].tolist()]
                tables.append(table.with_columns(pl.Series(RECORD, texts, pl.String)))
        found = _in_turns(pl.concat(tables, how="diagonal"), limit)
    return found


def duplicates(monitor: Monitor, rows: Rows, limit: int) -> pl.DataFrame:
    """Return rows beside their repeats, those with the most repeats first."""
    batch, timed = rows.batch, monitor.window.every and monitor.input.timestamp
    values = [*batch.numeric, *batch.categorical, *(each.checksums() for each in batch.embeddings)]
    hashes = to_frame(*values, batch.score, batch.time if timed else None).hash_rows().to_numpy()
    _, firsts, groups, sizes = np.unique(hashes, True, True, True)
    order = np.lexsort((firsts[groups], -sizes[groups]))
    chosen = order[sizes[groups[order]] > 1][:limit]
    why = [f"one of {size:,} equal rows" for size in sizes[groups[chosen]].tolist()]
    return tabulate(monitor.input, rows[chosen], why)


def republished(cluster: Cluster, monitor: Monitor, alert: Published, limit: int) -> pl.DataFrame:
    """Return records that belong to no window, from the rejected topic as it was at an alert."""
    with closing(Scan(cluster, monitor.topic("rejected"))) as scan:
        held, stop = scan.spans[0], scan.offsets_at(alert.written + 1)[0]
        before = held if stop < 0 else range(held.start, stop)
        scan.spans = dict.fromkeys(scan.spans, range(0))
        scan.spans[0] = before[-max(limit, _MIN_REJECTIONS_READ) :]
        found: list[_Rejected] = []
        for record in (each for _, run, _ in scan for each in run):
            headers = dict(columns.headers(record))
            partition, offset, why = (
                headers[_HEADERS + name].decode(errors="replace")
                for name in ("partition", "offset", "exception.message")
            )
            value = record.value()
            found.append((int(partition), int(offset), why, value and value[:_MAX_RECORD_BYTES]))
    return _in_turns(_rejected(found), limit)


def _rejected_in(run: Run) -> Iterator[_Rejected]:
    """A rejected record counts towards the window of the next used row, which may come later."""
    rejected, origin = run.decoded.rejected, run.decoded.origin
    following = origin.searchsorted([record for record, _ in rejected])
    counted = np.isin(following, [*run.inside, len(origin)])
    for (record, why), counts in zip(rejected, counted.tolist(), strict=True):
        if counts:
            yield run.partition, run.offsets.item(record), why, run.values[record]


def _faults(
    monitor: Monitor, reference: Reference, run: Run, blind: bool
) -> Iterator[tuple[str, Flags]]:
    encoder = reference.encoder
    batch = encoder.binning.screen(encoder.task.read(run.decoded.batch)[0])
    if batch.invalid is not None:
        for name, flags in zip(encoder.schema.names, batch.invalid, strict=True):
            yield f"{name} is invalid", flags
    for role, values in batch.outputs.items():
        if name := monitor.input.field(role):
            yield f"{name} is invalid", values == UNREADABLE
            if blind and role != "label":
                yield f"{name} is missing", np.isnan(values)


def _rejected(records: list[_Rejected]) -> pl.DataFrame:
    rows = [
        {"partition": partition, "offset": offset, "why": why, RECORD: _text(value)}
        for partition, offset, why, value in records
    ]
    return pl.DataFrame(rows, {**LEADING, RECORD: pl.String})


def _text(value: bytes | None) -> str | None:
    return None if value is None else value[:_MAX_RECORD_BYTES].decode(errors="backslashreplace")


def _in_turns(table: pl.DataFrame, limit: int) -> pl.DataFrame:
    """Keep `limit` records, taking one of each kind of reason in turn."""
    table = table.unique(["partition", "offset", "row"], keep="first").sort(
        "partition", "offset", "row"
    )
    kinds = pl.Series([kind_of(why) for why in table["why"]], dtype=pl.String)
    turns = pl.DataFrame({"kind": kinds}).select(pl.int_range(pl.len()).over("kind"))
    return table[turns.to_series().to_numpy().argsort(kind="stable")[:limit]]
