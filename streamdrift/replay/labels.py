"""Late labels in a backtest or a fit: from files, a frame, or the monitor's labels topic."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Self

import numpy as np
import polars as pl

from streamdrift.alerts.silencer import Muted, Silencer
from streamdrift.config import LateLabels, Monitor, Windowing
from streamdrift.config.base import MILLISECOND, format_duration
from streamdrift.errors import ConfigError, InputError
from streamdrift.labels.join import look_up
from streamdrift.labels.keys import are_among, keys_of
from streamdrift.labels.reading import label_input, label_values, read_labels, settings_of
from streamdrift.labels.rows import PredictionRows, prediction_times
from streamdrift.labels.store import LabelStore
from streamdrift.labels.stream import output_fingerprint
from streamdrift.labels.tracker import PerformanceTracker
from streamdrift.records.batch import Batch, Decoded, Floats
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.events import Alert, PerformanceResult, Result, Window
from streamdrift.records.reasons import Reasons
from streamdrift.reference import Reference
from streamdrift.replay.source import RowSource
from streamdrift.tasks.binary import BinaryTask
from streamdrift.tasks.regression import RegressionTask


@dataclass
class LabelCounts:
    """What became of the labels that were read."""

    advice: str
    """What to check if no label matches."""
    rows: int = 0
    labelled: int = 0
    nameless: int = 0
    """These three count the input's rows: all, those that got a label, and those with no id."""
    used: int = 0
    rejected: int = 0
    reasons: Reasons = field(default_factory=Reasons)
    sample_rate: float = 1.0

    @classmethod
    def of(cls, source: RowSource) -> Self:
        advice = "Check that labels.id and input.id hold the same ids"
        within = format_duration(settings_of(source.monitor).within)
        return cls(
            f"{advice}, and that labels come within {within}" if _is_timed(source) else advice
        )

    def count(self, used: int, rejected: Sequence[tuple[int, str]]) -> None:
        self.used += used
        self.rejected += len(rejected)
        self.reasons.add(reason for _, reason in rejected)

    def __str__(self) -> str:
        said = (
            f"Read {self.used + self.rejected:,} labels, of which {self.rejected:,} were rejected. "
            f"{self.labelled:,} of {self.rows:,} rows have a label."
        )
        if self.nameless:
            said += f" {self.nameless:,} rows have no id."
        if self.sample_rate < 1:
            said += (
                f" Only one id in {round(1 / self.sample_rate):,} was joined, to fit in "
                "labels.memory_mb."
            )
        if self.used and not self.labelled:
            said += f" {self.advice}."
        return said


def expecting_labels(monitor: Monitor, labels: object) -> Monitor:
    """Return a monitor that can join these files or this frame, even without a `labels` block."""
    if labels is None or monitor.labels is not None:
        return monitor
    try:
        LateLabels().check(monitor.input)
    except ValueError as error:
        raise ConfigError(f"Cannot join the labels: {error}.") from None
    return monitor.model_copy(update={"labels": LateLabels()})


def with_label(monitor: Monitor, label: str | None) -> Monitor:
    """Return a monitor whose rows hold their label in this field. Late labels keep their own."""
    labels = settings_of(monitor)
    return monitor.model_copy(
        update={
            "input": monitor.input.model_copy(update={"label": label}),
            "labels": labels.model_copy(update={"label": labels.field(monitor.input)}),
        }
    )


def has_labels(source: RowSource) -> bool:
    """Rows from files are joined only to labels that are given, so that they need no broker."""
    block = source.monitor.labels
    return source.labels is not None or bool(source.data is None and block and block.topic)


class LabelReplay:
    """Call `add` with all rows, then `finish`, and then `merge` with each result in order."""

    def __init__(self, source: RowSource, reference: Reference, fingerprint: str) -> None:
        next(_read(source), None)  # A wrong path or column shows before all rows are read.
        self.counts = LabelCounts.of(source)
        self.results: list[PerformanceResult] = []
        self._source, self._reference = source, reference
        fingerprint = output_fingerprint(source.monitor, reference, fingerprint)
        self._tracker = PerformanceTracker(
            source.monitor, reference, fingerprint, timed=_is_timed(source)
        )
        self._silencer = Silencer()
        self._by_window: dict[object, PerformanceResult] = {}
        self._alerts: defaultdict[object, list[Alert]] = defaultdict(list)

    def add(self, decoded: Decoded) -> None:
        batch, counts, join = decoded.batch, self.counts, self._tracker.join
        if not len(batch):
            return
        rows = PredictionRows.of(decoded, self._source.monitor, self._reference, counts.rows)
        join.count_rows(*join.tally(rows.place), now=0)
        join.add_predictions(rows.pick(rows.key != 0), now=0)
        counts.rows += len(batch)
        counts.nameless += int(np.count_nonzero(rows.key == 0))

    def finish(self) -> None:
        tracker = self._tracker
        # The rows may be a week of a year's labels. The others must not take their memory.
        wanted = tracker.join.sorted_keys()
        for partition, decoded in _read(self._source):
            labels, rejected = tracker.read_labels(decoded, partition)
            tracker.join.add_labels(labels.pick(are_among(labels.key, wanted)))
            self.counts.count(len(labels.key), rejected)
        self.results = list(tracker.report())
        self._by_window = {_key(result.window): result for result in self.results}
        for alert in tracker.announce():
            self._alerts[_key(alert.window)].append(alert)
        coverage = tracker.coverage
        self.counts.labelled, self.counts.sample_rate = coverage.labelled, coverage.sample_rate

    def merge(self, result: Result, muted: Muted) -> list[Result | Alert]:
        """Return a result with the performance that its late labels show, and then their alerts."""
        alerts = self._silencer.release(list(self._silencer.held.values()), muted)
        alerts += self._silencer.filter(self._alerts[_key(result.window)], muted)
        if (late := self._by_window.get(_key(result.window))) is None:
            return [result, *alerts]
        performance = replace(result.performance, realized=late.realized)
        merged = replace(result, performance=performance, labelled=late.labelled)
        return [merged, *alerts]


def join_for_fit(
    source: RowSource, runs: Sequence[Decoded], batch: Batch
) -> tuple[Batch, LabelCounts]:
    """Label the `batch` of all the runs' rows. A row keeps its own label if no other is joined."""
    assert batch.id is not None
    monitor, keys = source.monitor, keys_of(batch.id)
    counts = replace(LabelCounts.of(source), rows=len(batch), nameless=batch.id.null_count())
    store, wanted, values = LabelStore(np.float64), np.unique(keys), _ValuesBeforeFit(monitor)
    for partition, decoded in _read(source):
        labels, rejected = read_labels(
            decoded, values.of(decoded.batch), label_input(monitor), partition
        )
        store.add(labels.pick(are_among(labels.key, wanted)))
        counts.count(len(labels.key), rejected)

    times = np.concatenate([prediction_times(run, monitor) for run in runs])
    every = monitor.window.every
    starts = (
        times if every is None or batch.time is None else batch.time // every * every // MILLISECOND
    )
    within = settings_of(monitor).within if _is_timed(source) else None
    found, _ = look_up(store, keys, times, starts, within)
    counts.labelled = int(np.count_nonzero(~np.isnan(found)))
    if counts.labelled:
        return values.fill(batch, found), counts
    if source.labels is not None:
        reason = next((f" The first was rejected: {each}." for each in counts.reasons.counts), "")
        raise InputError(f"No row has a label. {counts}{reason}")
    return batch, counts


class _ValuesBeforeFit:
    """Holds labels as numbers. Only the fit will tell the classes, so texts get codes till then."""

    def __init__(self, monitor: Monitor) -> None:
        self._input = monitor.input
        self._codes: defaultdict[str, int] = defaultdict(count().__next__)

    def of(self, labels: Batch) -> Floats:
        if not self._input.has_class_names:
            task = RegressionTask("") if self._input.task == "regression" else BinaryTask()
            return label_values(labels, task, self._input.decimal)
        (column,) = labels.categorical
        codes = [np.nan if text is None else self._codes[text] for text in column.texts]
        return np.array(codes, np.float64).take(column.codes)

    def fill(self, batch: Batch, found: Floats) -> Batch:
        if not self._input.has_class_names:
            own = np.nan if batch.label is None else batch.label
            return replace(batch, label=np.where(np.isnan(found), own, found))
        codes = np.nan_to_num(found, nan=len(self._codes)).astype(np.int64)
        texts = CategoricalColumn([*self._codes, None], codes).to_series()
        if batch.true_class is not None:
            texts = texts.fill_null(pl.lit(batch.true_class.to_series()))
        return replace(batch, true_class=CategoricalColumn.of(texts))


def label_monitor(monitor: Monitor) -> Monitor:
    """Return a monitor whose input is this one's labels, to read or send them as any rows are."""
    whole = Windowing.model_validate({"every": "1d"})  # Unlike row counts, it suits any topic.
    return monitor.model_copy(
        update={"input": label_input(monitor), "window": whole, "labels": None}
    )


def _read(source: RowSource) -> Iterator[tuple[int, Decoded]]:
    monitor = label_monitor(source.monitor)
    return RowSource(monitor, source.labels, conventions=copy(source.conventions)).read()


def _is_timed(source: RowSource) -> bool:
    """Do rows and labels have times of one kind: both their own, or both their Kafka records'?"""
    if settings_of(source.monitor).timestamp:
        return source.data is None or source.monitor.input.timestamp is not None
    return source.data is None and source.labels is None


def _key(window: Window) -> object:
    """An alert on several windows belongs to the last."""
    return window.end if window.index is None else window.index
