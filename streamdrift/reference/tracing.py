"""Fitting the baseline of traces, from the summaries of the reference's own windows."""

from dataclasses import replace

import numpy as np

from streamdrift.baseline.baseline import Calibration, OtherWindowSizes
from streamdrift.baseline.trace_baseline import TraceBaseline
from streamdrift.baseline.traces import measure_traces
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.config import Monitor
from streamdrift.encoder import Encoder
from streamdrift.encoder.binning import Binning
from streamdrift.encoder.probes import Probes
from streamdrift.records.batch import Batch, Floats, Ints
from streamdrift.reference.periods import MIN_WINDOWS, Periods
from streamdrift.reference.population import SAMPLES, choose_rows
from streamdrift.sketches import SummaryStack
from streamdrift.sketches.bins import Bins

_MAX_COLUMNS = 20_000  # Features times windows, which bounds the time and memory of wide data.
_MIN_READ, _MAX_READ = 60, 600
_TIMELINE_WINDOWS = 15  # Enough for a median that says which numbers have a course.
_RUN = 20  # A long reference is read in runs of so many windows, spread evenly over it.


def fit_probes(
    monitor: Monitor, binning: Binning, batch: Batch, bins: Bins, windows: Periods | None
) -> Probes:
    sampled, floor = choose_rows(bins, SAMPLES), monitor.thresholds.effect_floor
    probes = Probes.fit(binning, batch.numeric[:, sampled], bins[:, sampled], floor)
    if windows is None or not windows.suffice:
        return probes
    some = [batch[windows[at]] for at in windows.at_random(_TIMELINE_WINDOWS)]
    return probes.following(some, monitor.window.rows or windows.every)


def with_traces(
    usual: Calibration, other: OtherWindowSizes | None, traces: TraceBaseline | None
) -> tuple[Calibration, OtherWindowSizes | None]:
    """Windows of other sizes step differently. Longer ones at least keep within the same ranges."""
    if other and traces:
        other = replace(other, longer=replace(other.longer, traces=replace(traces, steps=None)))
    return replace(usual, traces=traces), other


def fit_traces(
    encoder: Encoder, batch: Batch, periods: Periods | None, counts: Ints, sums: Floats
) -> TraceBaseline | None:
    """`counts` and `sums` are those of all the rows' bins."""
    judged = np.flatnonzero(periods.rows >= MIN_ROWS) if periods else np.empty(0, np.int64)
    if periods is None or len(judged) < MIN_WINDOWS:
        return None
    limit, runs = min(_MAX_READ, max(_MAX_COLUMNS // len(encoder.schema), _MIN_READ)), judged[None]
    if len(judged) > limit:
        firsts = np.linspace(0, len(judged) - _RUN, limit // _RUN).astype(np.int64)
        runs = judged[firsts[:, None] + np.arange(_RUN)]
    summaries = (encoder.summarize(batch[periods[int(at)]], "") for at in runs.flat)
    traces = [measure_traces(encoder, SummaryStack.of([it]))[0] for it in summaries]
    return TraceBaseline.fit(
        encoder, np.reshape(traces, (*runs.shape, *traces[0].shape)), counts, sums
    )
