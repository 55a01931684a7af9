"""Fitting a monitor's reference on a source, for both the command line and the Python API."""

from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from streamdrift import files
from streamdrift.records.batch import Batch
from streamdrift.reference import Reference
from streamdrift.replay.labels import LabelCounts, has_labels, join_for_fit, with_label
from streamdrift.replay.source import RowSource, no_rows


class Fit(NamedTuple):
    reference: Reference
    rows: int
    rejected: list[str]
    """The reason for each record that gave no row."""
    labels: LabelCounts | None


def fit_reference(source: RowSource) -> Fit:
    monitor, source = source.monitor, _naming_its_label(source)
    rows, rejected, labels = read_reference_rows(source)
    if monitor.labels is not None and (source.monitor.input.label or (labels and labels.labelled)):
        monitor = with_label(monitor, monitor.input.label or monitor.labels.field(monitor.input))
    else:
        monitor = source.monitor

    # This import is slow, so it waits until the data is known to be readable.
    from streamdrift.reference.fitting import fit

    with threadpool_limits(1):  # The matrices are small, so more BLAS threads would only spin.
        reference = fit(monitor, rows)
    return Fit(reference.with_conventions(source.conventions), len(rows), rejected, labels)


def read_reference_rows(source: RowSource) -> tuple[Batch, list[str], LabelCounts | None]:
    """Return all the source's rows, why each record gave none, and what became of late labels."""
    # Partitions arrive interleaved by chance, and the same rows must give the same fit.
    selected = ((at, source.time_range.select(run)) for at, run in source.read(labelled=True))
    runs = [run for _, run in sorted(selected, key=itemgetter(0))]
    reasons = [reason for decoded in runs for _, reason in decoded.rejected]
    if not any(len(decoded.batch) for decoded in runs):
        raise no_rows(source, reasons[0] if reasons else None)
    rows, labels = Batch.concat([decoded.batch for decoded in runs]), None
    if has_labels(source):
        rows, labels = join_for_fit(source, runs, rows)
    if source.data is None and source.monitor.window.every and rows.time is not None:
        rows = rows[rows.time.argsort(kind="stable")]
    return rows, reasons, labels


def _naming_its_label(source: RowSource) -> RowSource:
    """With late labels, a file need not have a label column. One that it has is used.

    That may have the name that `labels.label` gives.
    """
    monitor = source.monitor
    named = monitor.input.label
    if monitor.labels is None or source.data is None or (named and not has_labels(source)):
        return source
    labelled = with_label(monitor, named or monitor.labels.field(monitor.input))
    chunks = files.read(source.data, labelled.input.model_copy(update={"id": None}))
    first = next((decoded.batch for decoded in chunks if len(decoded.batch)), None)
    holds = first is not None and (
        any(first.true_class or ()) or (first.label is not None and not np.isnan(first.label).all())
    )
    return replace(source, monitor=labelled if holds else with_label(monitor, None))
