"""The x axis of the figures over time, on which each window lies at its time or its number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamdrift.records.batch import Floats, Ints
from streamdrift.records.events import Window, to_microseconds
from streamdrift.report import style

# A figure is about a thousand pixels wide, so more columns or marks than this would overlap.
_MAX_COLUMNS = 360
_MAX_WINDOWS_PER_COLUMN = 4  # A line is thinned once a column has more windows than this.
_FEW_COLUMNS = 6  # With fewer columns than this, each window gets a tick.

# The bulk of the data lies between two quantiles of the rows' positions. A window over three times
# the bulk's length away from it is an outlier, much as with Tukey's outer fence.
_OUTLIER_DISTANCE = 3
_MIN_BULK_WINDOWS = 50
# The bulk is the middle 60% of the rows if that leaves at most this many outliers, or else 90%.
_FEW_OUTLIERS = 3

# Each format serves a range of milliseconds between ticks. Plotly's own formats repeat the year,
# which does not fit on a phone.
_TICK_FORMATS = [
    {"dtickrange": [None, 999], "value": "%H:%M:%S.%L"},
    {"dtickrange": [1_000, 59_999], "value": "%H:%M:%S\n%-d %b"},
    {"dtickrange": [60_000, 86_399_999], "value": "%H:%M\n%-d %b"},
    {"dtickrange": [86_400_000, 2_000_000_000], "value": "%-d %b"},
    {"dtickrange": ["M1", None], "value": "%b\n%Y"},
]


class WindowAxis:
    """Outlying windows, as from a clock years ahead, are hidden so as not to squash the rest."""

    def __init__(self, windows: Sequence[Window]) -> None:
        self.timed = bool(windows) and all(w.index is None and w.start for w in windows)
        spans = [self._span(position, window) for position, window in enumerate(windows)]
        starts, ends = np.array(spans, np.float64).reshape(-1, 2).T
        self.width = float(ends[0] - starts[0]) if spans else 1.0
        self.x: Floats = starts
        """In milliseconds since the epoch, if timed. A window is drawn centred on its start."""
        self.shown: Ints = self._near_the_bulk([window.rows for window in windows])
        """Positions of the windows in view."""
        first, last = self.x[self.shown[[0, -1]]] if spans else (0.0, 0.0)
        self.range: Floats = np.array([first - self.width / 2, last + self.width / 2])
        slots = np.rint((self.x[self.shown] - first) / self.width).astype(np.int64)
        self.slots: Ints = slots
        """For each window in view, how many windows after the first it lies."""
        self._per_column = int(slots.max(initial=0)) // _MAX_COLUMNS + 1
        self.column: Ints = slots // self._per_column
        """The column of each window in view. Many windows share one when there are many."""

    @property
    def column_edges(self) -> Floats:
        steps = np.arange(self.column.max(initial=0) + 2, dtype=np.float64)
        return float(self.range[0]) + steps * self._per_column * self.width

    def drawn(self, values: Floats) -> Ints:
        """Return the positions of the values to draw: all, or each crowded column's extremes."""
        positions, column = self._known(values)
        if self._per_column <= _MAX_WINDOWS_PER_COLUMN:
            return positions
        by_value = positions[np.lexsort((values[positions], column))]
        firsts = np.flatnonzero(np.diff(column, prepend=-1))
        return np.unique(by_value[np.concatenate([firsts, firsts - 1])])

    def breaks(self, positions: Ints) -> Ints:
        """Return where a line through these positions must break, as a column has no value."""
        columns = self.column[self.shown.searchsorted(positions)]
        return np.flatnonzero(np.diff(columns) > 1) + 1

    def average(self, values: Floats) -> Floats:
        """Put each column's mean at its first window, and NaN at the others."""
        positions, column = self._known(values)
        _, firsts, group = np.unique(column, return_index=True, return_inverse=True)
        means = np.full_like(values, np.nan)
        means[positions[firsts]] = np.bincount(group, values[positions]) / np.bincount(group)
        return means

    def write(self, x: Floats) -> list[Any]:
        """Times are written out, since plotly would take a number for one in the local zone."""
        if not self.timed:
            return list(x.tolist())
        return list(np.datetime_as_string(x.astype("datetime64[ms]")).tolist())

    def layout(self, **settings: Any) -> style.Json:
        kind: style.Json = {"type": "date", "tickformatstops": _TICK_FORMATS}
        if not self.timed:
            kind = {"type": "linear", "tickformat": ",d"}
        if (
            self.column.max(initial=0) < _FEW_COLUMNS
        ):  # Plotly's own ticks would fall between windows.
            kind |= {"tick0": self.write(self.range + self.width / 2)[0], "dtick": self.width}
        return style.x_axis(range=self.write(self.range), tickangle=0, **kind) | settings

    def _known(self, values: Floats) -> tuple[Ints, Ints]:
        """Return the positions in view that have a value, and their columns."""
        known = ~np.isnan(values[self.shown])
        return self.shown[known], self.column[known]

    def _span(self, position: int, window: Window) -> tuple[float, float]:
        if self.timed and window.start and window.end:
            return to_microseconds(window.start) / 1000, to_microseconds(window.end) / 1000
        number = position if window.index is None else window.index
        return number, number + 1

    def _near_the_bulk(self, rows: list[int]) -> Ints:
        if not rows:
            return np.empty(0, np.int64)
        for bulk in ((0.2, 0.8), (0.05, 0.95)):
            low, high = np.quantile(self.x, bulk, weights=np.add(rows, 1), method="inverted_cdf")
            reach = _OUTLIER_DISTANCE * max(high - low, _MIN_BULK_WINDOWS * self.width)
            near = np.flatnonzero((self.x >= low - reach) & (self.x <= high + reach))
            if len(rows) - len(near) <= _FEW_OUTLIERS:
                break
        return near
