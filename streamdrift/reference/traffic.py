"""Learning how the reference's rows arrive."""

import numpy as np

from streamdrift.baseline.traffic import Traffic, twins
from streamdrift.baseline.ztest import MIN_ROWS
from streamdrift.records.batch import Batch, Ints
from streamdrift.reference.periods import Periods
from streamdrift.sketches.bins import Bins
from streamdrift.sketches.sample import Keys, row_keys

_USUAL = 0.95  # One window in twenty may be a holiday or an outage.
_MAX_WINDOWS = 200


def fit_traffic(batch: Batch, bins: Bins, windows: Periods | None) -> Traffic:
    """The rows are in their windows' order. Without windows, they are taken as a single one."""
    time, slowest, lead, tail = batch.time, 0, 0, 0
    windows = windows or Periods.even(len(batch), 1)
    if time is not None:
        ordered = np.sort(time)
        slowest = int((ordered[MIN_ROWS - 1 :] - ordered[: len(time) - MIN_ROWS + 1]).max())
    if time is not None and windows.starts is not None:
        # The reference itself may begin and end inside a window.
        lead = _usual((time[windows.bounds[:-1]] - windows.starts)[1:], windows.every)
        tail = _usual(
            (windows.starts + windows.every - time[windows.bounds[1:] - 1])[:-1], windows.every
        )
    chosen = [windows[at] for at in windows.at_random(_MAX_WINDOWS)]

    def usual_twins(keys: Keys | Ints) -> float:
        found = [twins(np.unique(keys[rows], return_counts=True)[1]) for rows in chosen]
        return float(np.quantile(found, _USUAL, method="higher"))

    return Traffic(
        slowest=slowest,
        every=windows.every,
        lead=lead,
        tail=tail,
        rows=float(np.quantile(windows.rows, _USUAL, method="higher")),
        same_time=usual_twins(np.zeros(len(batch), np.int64) if time is None else time),
        same_values=usual_twins(row_keys(bins, None, None)),
        same_event=usual_twins(row_keys(bins, time, batch.score)),
    )


def _usual(margins: Ints, unknown: int) -> int:
    return int(np.quantile(margins, _USUAL, method="higher")) if len(margins) else unknown
