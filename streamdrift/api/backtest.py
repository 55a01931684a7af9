"""A finished backtest, as tables, figures and a report."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl
from click import unstyle

from streamdrift.config.times import parse_time
from streamdrift.errors import ConfigError, suggest
from streamdrift.records.events import Alert, Result, to_datetime
from streamdrift.reference import Reference
from streamdrift.replay.run import BacktestRun
from streamdrift.report import Timeline, closeups, wording, write_report
from streamdrift.report.export import Table
from streamdrift.report.outputs import check_outputs
from streamdrift.report.page_model import PageModel
from streamdrift.report.style import INK, Json, label
from streamdrift.report.terminal import TerminalReport
from streamdrift.report.timeline import Point
from streamdrift.report.trends import TrendFigures

if TYPE_CHECKING:
    import pandas
    from plotly.graph_objects import Figure

Trend = Literal[
    "reconstruction", "features", "segments", "magnitude", "effects", "outputs", "performance"
]

_TITLES = {
    "reconstruction": "Reconstruction error",
    "features": "Distance from the reference (Jensen-Shannon)",
    "segments": "Each segment's strongest test, as a multiple of its limit",
    "magnitude": "Shift magnitude",
    "effects": "Effect on the target",
    "outputs": "The model's outputs",
    "performance": "Performance: estimated (solid) and realized (dotted)",
}


class Backtest:
    def __init__(
        self, run: BacktestRun, reference: Reference, inputs: Sequence[Path], pandas: bool
    ) -> None:
        self._events = events = list(run)
        self.results = [each for each in events if isinstance(each, Result)]
        """One for each window, in order."""
        self.alerts = [each for each in events if isinstance(each, Alert)]
        """The firing and resolved alerts that a worker would have published."""
        self.drifted = run.summary.drifted
        """Whether drift raised an alert, or flagged more windows than false alarms explain."""
        self.accounting = run.replay.accounting
        joined = run.replay.labels
        self.performance = joined.results if joined else []
        """With late labels, what a worker would publish for each window that has some."""
        self.labels = joined.counts if joined else None
        """What became of the late labels, if there were any."""
        self.trial = run.trial
        """What came of the fault, if one was injected."""
        self._summary, self._notes = run.summary, run.notes()
        self._reference = reference
        self._inputs = inputs
        self._pandas = pandas

    def __repr__(self) -> str:
        printer = TerminalReport(width=100, whole=False, task=self._reference.encoder.task)
        incidents = map(unstyle, printer.incidents(self._summary))
        lines = [str(self._summary), *incidents, *self._notes.fault, self._notes.accounting]
        return "\n".join(lines)

    def to_df(self) -> Any:
        """Return a row for each window: in pandas if the data came from pandas, else in polars."""
        return self.to_pandas() if self._pandas else self.to_polars()

    def to_polars(self) -> pl.DataFrame:
        return self._table.frame()

    def to_pandas(self) -> "pandas.DataFrame":
        return self.to_polars().to_pandas()

    def export(self, path: str | Path) -> None:
        """Write the table to a `.csv` or `.parquet` file."""
        check_outputs(None, [Path(path)], self._inputs)
        self._table.write(Path(path))

    def report(self, path: str | Path) -> None:
        """Write the offline HTML report."""
        check_outputs(Path(path), [], self._inputs)
        write_report(self._timeline, path, self._notes)

    def plot(self, what: Trend | None = None) -> "Figure":
        """Return one of the report's figures over time: by default its first."""
        figures = TrendFigures(self._timeline).all()
        if not figures:
            raise ConfigError("There is nothing to plot: no window had enough rows to judge.")
        if what is not None and what not in figures:
            raise ConfigError(f"There is no figure {what!r}. Choose from {', '.join(figures)}.")
        name = next(iter(figures)) if what is None else str(what)
        return _figure(figures[name], _TITLES[name])

    def plot_distribution(self, feature: str, window: int | str | date | None = None) -> "Figure":
        """Overlay a feature, or the score, in the reference and in one window.

        `window` is a position in `results`, or a time within it. By default it is the worst.
        """
        timeline, point = self._timeline, self._point(window)
        if feature not in timeline.names:
            raise ConfigError(f"There is no feature {feature!r}.{suggest(feature, timeline.names)}")
        number = timeline.names.index(feature)
        counts = point.counts[timeline.bins[number]].astype(np.float64)
        shares, target = counts / max(1, counts.sum()), timeline.reference_profile.target
        profile = timeline.profiles[number]
        tails = closeups.tails(profile, point.beyond.get(number), counts.sum())
        figure = closeups.distribution(profile, shares, target, tails)
        return _figure(figure, f"{label(feature, 60)}, {wording.name(point.window)}")

    def plot_pair(self, window: int | str | date | None = None) -> "Figure":
        """Show the two features of a window's leading joint finding, before and after."""
        points = [self._point(window)] if window is not None else self._timeline.points
        for point in sorted(points, key=lambda each: each.seriousness, reverse=True):
            for finding in point.findings:
                if finding.pair is not None:
                    figure = closeups.pair(finding.features, finding.pair)
                    both = " and ".join(map(label, finding.features))
                    return _figure(figure, f"{both}, {wording.name(point.window)}")
        raise ConfigError("No finding there is about how two features relate.")

    @cached_property
    def _table(self) -> Table:
        table = Table(self._summary.monitor.input)
        for result in self.results:
            table.add(result)
        return table

    @cached_property
    def _timeline(self) -> Timeline:
        timeline = Timeline(self._summary.monitor, self._reference)
        for event in self._events:
            timeline.add(event)
        return timeline

    def _point(self, window: int | str | date | None) -> Point:
        points = self._timeline.points
        if window is None:
            return points[PageModel(self._timeline, live=False).focus]
        if not isinstance(window, str | date):
            if not -len(points) <= window < len(points):
                raise ConfigError(f"There is no window {window}: they are 0 to {len(points) - 1}.")
            return points[window]
        time = to_datetime(parse_time(window))
        # A row-count window ends at its last row's time, and a time window just before its end.
        holds_end = self._summary.monitor.window.every is None
        for point in reversed(points):
            start, end = point.window.start, point.window.end
            if start and end and (start <= time < end or (holds_end and time == end)):
                return point
        raise ConfigError(f"No window holds the time {window}.")


def _figure(figure: Json, title: str) -> "Figure":
    from plotly.graph_objects import Figure

    layout = figure["layout"]
    roomier = {
        "template": "none",
        "title": {"text": title, "x": 0, "xref": "paper", "y": 1, "pad": {"t": 16}},
        "title_font_color": INK,
        "height": layout["height"] + 56,
        "margin": layout["margin"] | {"t": layout["margin"]["t"] + 56},
    }
    return Figure(figure["data"], layout | roomier)
