"""Fitting, loading and saving a monitor, and backtesting it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Literal

from threadpoolctl import threadpool_limits

from streamdrift.api.backtest import Backtest
from streamdrift.api.settings import complete, describe, to_yaml
from streamdrift.config import Monitor, load_monitor
from streamdrift.config.times import duration_text, parse_time
from streamdrift.errors import ConfigError
from streamdrift.records.text import printable
from streamdrift.reference import Reference
from streamdrift.reference.replacing import check_replaceable
from streamdrift.replay import RowSource, TimeRange, fit_reference
from streamdrift.replay.faults import Fault
from streamdrift.replay.labels import expecting_labels
from streamdrift.replay.overrides import override
from streamdrift.replay.run import BacktestRun
from streamdrift.report import wording
from streamdrift.writing import drafted, explained

_YAML = (".yaml", ".yml")

Data = Any
"""A pandas or polars frame, a path, several paths, or None for the monitor's topic."""


@dataclass(frozen=True, repr=False)
class FittedMonitor:
    """A monitor's settings with its reference: the very one that a worker uses."""

    settings: Monitor
    reference: Reference
    notes: Sequence[str] = ()
    """What the fit chose, left out and learned."""
    files: Sequence[Path] = field(default=(), compare=False)
    """The files that it was made from, which no output may replace."""

    def __repr__(self) -> str:
        notes = (f"- {note}" for note in self.notes)
        return "\n".join(map(printable, [describe(self.settings), *notes]))

    def backtest(
        self,
        data: Data = None,
        *,
        labels: Data = None,
        start: date | str | None = None,
        stop: date | str | None = None,
        every: str | timedelta | None = None,
        rows: int | None = None,
        thresholds: Mapping[str, object] | None = None,
        alerts: Mapping[str, object] | None = None,
        fault: Fault | None = None,
    ) -> Backtest:
        """Judge each window of the data, as `streamdrift replay` does.

        `every` or `rows` tries another window. `thresholds` and `alerts` try other values for
        the keys of those blocks of the monitor file. `labels` are joined to the rows by id.
        """
        changes: dict[str, object] = {"window.every": duration_text(every), "window.rows": rows}
        for section, block in (("thresholds", thresholds), ("alerts", alerts)):
            changes |= {f"{section}.{key}": value for key, value in (block or {}).items()}
        source = _source(override(self.settings, changes), data, labels, start, stop)
        run = BacktestRun(source, self.reference, fault)
        from_pandas = type(data).__module__.startswith("pandas")
        with threadpool_limits(1):  # The matrices are small, so more BLAS threads would only spin.
            return Backtest(
                run, self.reference, [*self.files, *_paths([data, labels])], from_pandas
            )

    def save(self, path: str | Path | None = None) -> Path:
        """Write the reference, by default where the monitor file says it is. Return its path.

        It replaces only a reference, and keeps that one with `.previous` after its name.

        Given a path that ends in `.yaml`, write a new monitor file there and the reference beside
        it, for `load` and for the command line.
        """
        path = self.settings.reference_path if path is None else Path(path)
        if path.suffix.lower() not in _YAML:
            if any(path.resolve() == each.resolve() for each in self.files):
                raise ConfigError(f"Cannot write {path}: it is one of the inputs.")
            self.reference.save(path)
            return path
        reference = path.with_suffix(".reference")
        text = to_yaml(self.settings, reference.name)
        if path.exists() and path.read_bytes() != text.encode():
            raise ConfigError(
                f"{path} exists, and holds other settings or comments. Remove it or choose "
                "another name. `save()` without a path writes the reference alone."
            )
        if reference.exists() and not path.exists():
            raise ConfigError(
                f"{reference} exists, and may be another monitor's. Choose another name."
            )
        with explained(str(path)):
            path.parent.mkdir(parents=True, exist_ok=True)
        with drafted(path, text.encode()):
            self.reference.save(reference)
        return reference


def fit(
    data: Data = None,
    monitor_file: str | Path | None = None,
    *,
    labels: Data = None,
    start: date | str | None = None,
    stop: date | str | None = None,
    name: str | None = None,
    timestamp: str | Sequence[str] | None = None,
    numeric: Iterable[str] | None = None,
    categorical: Iterable[str] | None = None,
    embeddings: Iterable[str] | None = None,
    task: Literal["binary", "multiclass", "regression"] | None = None,
    score: str | Mapping[Any, str] | None = None,
    prediction: str | None = None,
    label: str | None = None,
    positive: str | int | None = None,
    classes: Iterable[Any] | None = None,
    unit: str | None = None,
    segment_by: str | None = None,
    id: str | None = None,
    where: Mapping[str, object] | None = None,
    every: str | timedelta | None = None,
    rows: int | None = None,
    encoding: Literal["ranks", "standard"] | None = None,
    rule: Literal["calibrated", "three_sigma"] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> FittedMonitor:
    """Learn what normal data looks like, by a monitor file or by keywords named like its keys.

    Without any features, or without `every` and `rows`, they are chosen as
    `streamdrift init` would. `settings` holds any other keys, in the shape of a monitor file.
    `labels` are joined to the rows by id. Nothing is written until `save`.
    """
    if data is None and monitor_file is None and not settings:
        raise ConfigError("Give `fit` some data: a frame, a path or a list of paths.")
    if any(path.suffix.lower() in _YAML for path in _paths(data)):
        raise ConfigError(f"The data comes first: fit(data, {str(data)!r}).")
    keywords: dict[str, dict[str, Any]] = {
        "input": {
            "timestamp": timestamp,
            "numeric": _names(numeric),
            "categorical": _names(categorical),
            "embeddings": _names(embeddings),
            "task": task,
            "score": dict(score) if isinstance(score, Mapping) else score,
            "prediction": prediction,
            "label": label,
            "positive": None if positive is None else str(positive),
            "classes": _names(classes),
            "unit": unit,
            "segment_by": segment_by,
            "id": id,
            "where": where if where is None else dict(where),
        },
        "window": {"every": duration_text(every), "rows": rows},
        "reconstruction": {"encoding": encoding},
        "thresholds": {"rule": rule},
    }
    document: dict[str, Any] = {**(settings or {}), **({"name": name} if name else {})}
    for section, block in keywords.items():
        if given := {key: value for key, value in block.items() if value is not None}:
            document[section] = {**document.get(section, {}), **given}
    if monitor_file is None:
        monitor, notes = complete(document, _paths(data) or data)
    elif document:
        raise ConfigError("Give either a monitor file or settings as keywords, not both.")
    else:
        monitor, notes = load_monitor(monitor_file), []
        check_replaceable(monitor.reference_path)

    source = _source(monitor, data, labels, start, stop)
    reference, _, reasons, joined = fit_reference(source)
    if joined is not None:
        notes.append(str(joined))
    if reasons:
        notes.append(f"Left out {wording.count(len(reasons), 'record')}. The first: {reasons[0]}")
    files = _paths([monitor_file, data, labels])
    return FittedMonitor(source.monitor, reference, [*notes, *reference.notes], files)


def load(monitor_file: str | Path) -> FittedMonitor:
    """Read a monitor file and the reference that it names."""
    monitor = load_monitor(monitor_file)
    reference = Reference.load(monitor.reference_path)
    reference.check(monitor)
    notes = [*reference.notes, *filter(None, [reference.advice(monitor)])]
    return FittedMonitor(monitor, reference, notes, [Path(monitor_file)])


def _names(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _paths(data: Data) -> list[Path]:
    if isinstance(data, str | os.PathLike):
        return [Path(data)]
    several = data if isinstance(data, list | tuple) else ()
    return [path for each in several for path in _paths(each)]


def _source(
    monitor: Monitor, data: Data, labels: Data, start: date | str | None, stop: date | str | None
) -> RowSource:
    time_range = TimeRange(*(None if each is None else parse_time(each) for each in (start, stop)))
    monitor = expecting_labels(monitor, labels)
    return RowSource(monitor, _paths(data) or data, time_range, labels=_paths(labels) or labels)
