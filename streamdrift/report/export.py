"""Results as a flat table, a row for each window: for frames, CSV and Parquet."""

from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streamdrift.config import Input
from streamdrift.errors import ConfigError
from streamdrift.metrics import FEATURE_METRICS
from streamdrift.records.batch import Floats
from streamdrift.records.events import Result
from streamdrift.records.measures import SHIFT_MEASURES, Feature, Segment
from streamdrift.report.table_files import write_table
from streamdrift.schema import FeatureSchema
from streamdrift.tasks.base import metrics_of

_BASES = ("estimated", "realized", "margin")
_TIME = pl.Datetime("us", "UTC")

_WINDOW_COLUMNS: dict[str, Any] = {
    "start": _TIME,
    "end": _TIME,
    "index": pl.Int64,
    "rows": pl.Int64,
    "final": pl.Boolean,
    "status": pl.String,
    "alert": pl.Boolean,
    "severity": pl.String,
    "strength": pl.Float64,
    "reconstruction_error": pl.Float64,
    "reconstruction_lower": pl.Float64,
    "reconstruction_upper": pl.Float64,
    "reconstruction_alert": pl.Boolean,
    **dict.fromkeys(SHIFT_MEASURES, pl.Float64),
    "extrapolated": pl.Boolean,
    "labelled": pl.Int64,
    "basis_start": _TIME,
    "basis_rows": pl.Int64,
    "effective_rows": pl.Int64,
    "coverage": pl.Float64,
    "duplicate_rate": pl.Float64,
}


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise ConfigError(f"Cannot tell the format of {path}. End its name in .csv or .parquet.")


class Table:
    def __init__(self, source: Input) -> None:
        schema = FeatureSchema.of(source)
        measures = {
            name: [
                *(m.name for m in FEATURE_METRICS if kind in m.applies_to),
                "reconstruction_share",
                "directional_effect",
            ]
            for name, kind in zip(schema.names, schema.kinds, strict=True)
        }
        self._readers = {name: attrgetter("alert", *each) for name, each in measures.items()}
        # The prefix keeps a feature's name apart from the others, and from a cell's start.
        self._feature_columns = [
            f"features.{name}.{measure}"
            for name, each in measures.items()
            for measure in ("alert", *each)
        ]
        self._metrics = [each.name for each in metrics_of(source.task)]
        self._output = "prediction" if source.task == "regression" else "score"
        self._classes: list[dict[str, float | None]] = []
        self._segments: list[dict[str, Any]] = []
        self._windows: list[tuple[object, ...]] = []
        self._features: list[Floats] = []

    def add(self, result: Result) -> None:
        window, error, performance = result.window, result.reconstruction_error, result.performance
        metrics = [getattr(performance, how) for how in _BASES]
        self._windows.append(
            (
                *(window.start, window.end, window.index, window.rows, result.final),
                *(result.status, result.status == "drift", result.severity, result.strength),
                *(error.value, error.lower, error.upper, error.alert),
                *(getattr(result.shift, name) for name in SHIFT_MEASURES),
                *(result.shift.extrapolated, result.labelled),
                *(getattr(result.basis, key, None) for key in ("start", "rows", "effective_rows")),
                *(result.coverage, result.duplicate_rate),
                *(getattr(each, name, None) for each in metrics for name in self._metrics),
                getattr(getattr(result, self._output), "mean", None),
                " | ".join(finding.message for finding in result.findings) or None,
            )
        )
        self._classes.append(
            {
                f"classes.{name}.{basis}": share
                for name, shares in result.classes.items()
                for basis, share in vars(shares).items()
            }
        )
        self._segments.append(
            {
                f"segments.{name}.{measure}": value
                for name, segment in result.segments.items()
                for measure, value in self._of_segment(segment).items()
            }
        )
        values = [
            value
            for name, read in self._readers.items()
            for value in read(result.features.get(name) or Feature())
        ]
        self._features.append(np.array(values, np.float64))

    def _of_segment(self, segment: Segment) -> dict[str, Any]:
        return {
            "rows": segment.rows,
            "status": segment.status,
            "directional_effect": segment.directional_effect,
            f"mean_{self._output}": getattr(getattr(segment, self._output), "mean", None),
            **{
                f"{how}_{name}": getattr(getattr(segment.performance, how), name, None)
                for how in ("estimated", "realized")
                for name in self._metrics
            },
        }

    def frame(self) -> pl.DataFrame:
        numbers = [f"{how}_{name}" for how in _BASES for name in self._metrics]
        columns = dict.fromkeys([*numbers, f"mean_{self._output}"], pl.Float64)
        schema = {**_WINDOW_COLUMNS, **columns, "findings": pl.String}
        windows = pl.DataFrame(self._windows, schema, orient="row")
        if any(self._classes):
            shares = dict.fromkeys(self._classes[0], pl.Float64)
            windows = windows.hstack(pl.DataFrame(self._classes, shares))
        if any(self._segments):
            kinds = {"rows": pl.Int64, "status": pl.String}
            names = dict.fromkeys(name for each in self._segments for name in each)
            types = {name: kinds.get(name.rpartition(".")[2], pl.Float64) for name in names}
            rows = [[each.get(name) for name in names] for each in self._segments]
            windows = windows.hstack(pl.DataFrame(rows, types, orient="row"))
        values = np.array(self._features).reshape(-1, len(self._feature_columns))
        features = pl.DataFrame(values, self._feature_columns, orient="row", nan_to_null=True)
        return windows.hstack(features.with_columns(pl.selectors.ends_with(".alert") > 0))

    def write(self, path: Path) -> None:
        check_format(path)
        write_table(self.frame(), path)
