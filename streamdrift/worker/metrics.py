"""A worker's Prometheus metrics, read from its monitors' status when they are scraped.

Labels hold the names of monitors, partitions, features and classes, never another value from the
data. So the configuration and the reference bound the number of series.
"""

import time
from collections.abc import Iterable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.registry import Collector

from streamdrift.config.base import SECOND
from streamdrift.metrics import FEATURE_METRICS
from streamdrift.records.events import AlertKind, Result
from streamdrift.records.measures import SHIFT_MEASURES, Performance
from streamdrift.worker.status import BLIND_CAUSES, Health, JoinStatus, MonitorStatus

# A metric's name without its prefix, its labels besides the monitor, and its value if it has one.
Sample = tuple[str, dict[str, str], float | None]

_FEATURE_GAUGES = {each.name: each.gauge for each in FEATURE_METRICS if each.gauge}

HELP = {
    "monitor_info": "The hash of the monitor's reference, as a label.",
    "ready": "1 if nothing keeps this worker from watching the monitor's model.",
    "blind": "1 for each cause that does.",
    "standby": "1 while workers with another reference or window still run the monitor.",
    "evaluating": "1 on the worker that judges the monitor's windows.",
    "records_total": "Records read, by what became of them.",
    "lag_offsets": "Offsets of the input partition that are yet to be read.",
    "watermark_age_seconds": "The wall clock less the end of the partition's last passed window.",
    "expired_rows_total": "Rows in no result, because retention had deleted partials.",
    "alerts_firing": "Incidents that are open.",
    "window_end_timestamp_seconds": "When the latest window ended, in event time.",
    "window_rows": "Rows in the latest window.",
    "window_drift": "1 if the latest window drifted.",
    "window_duplicate_rate": "The share of its rows that are exact repeats.",
    "window_strength": "The strongest test as a multiple of its threshold.",
    "reconstruction_error": "The latest window's reconstruction error.",
    "reconstruction_error_bound": "The band that the reconstruction error is expected in.",
    "shift_magnitude": "The share of the data that has moved, from 0 to 1.",
    "shift_usual_magnitude": "The magnitude that one in ten of the reference's windows exceeds.",
    "shift_expected_target": "The latest window's mean expected target.",
    "shift_target_margin": "The 95% margin of error of the expected target.",
    "shift_unexplained_effect": "The directional effect, less the features' parts of it.",
    "shift_outside_share": "The share of rows outside the reference. From 0.1, estimates are off.",
    "shift_absolute_effect": "The shift's absolute effect on the target.",
    "shift_directional_effect": "The shift's directional effect on the target.",
    "performance": "The model's estimated or realized performance in the latest window.",
    "performance_margin": "The 95% margin of error of the estimated performance.",
    "class_share": "Each class's expected, predicted or realized share of the latest window.",
    "labels_total": "Late labels read, by what became of them.",
    "join_lag_offsets": "Offsets of the predictions and labels that the join is yet to read.",
    "join_rows": "Predictions that the join holds, those of them with a label, and labels.",
    "join_bytes": "The memory that they take, of labels.memory_mb.",
    "join_sample_rate": "The share of the ids that are joined. Under 1 if memory ran short.",
    "labelled_window_end_timestamp_seconds": "When the newest window with late labels ended.",
    "labelled_rows": "Its rows that have a label.",
    "labelled_performance": "The model's estimated or realized performance on those rows.",
    "feature_drift": "1 if the feature drifted in the latest window.",
    "feature_directional_effect": "The feature's part of the directional effect.",
    **{f"feature_{name}": text for name, text in _FEATURE_GAUGES.items()},
}


def registry(statuses: Iterable[Health]) -> CollectorRegistry:
    metrics = CollectorRegistry()
    metrics.register(_Monitors(statuses))
    ProcessCollector(registry=metrics)
    return metrics


class _Monitors(Collector):
    def __init__(self, statuses: Iterable[Health]) -> None:
        self._statuses = statuses

    def collect(self) -> Iterable[Metric]:
        families = {name: _family(name) for name in HELP}
        for status in self._statuses:
            for name, labels, value in _samples(status):
                if value is not None:
                    labels = {"monitor": status.name, **labels}
                    families[name].add_sample(f"streamdrift_{name}", labels, float(value))
        return families.values()


def _family(name: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"streamdrift_{name.removesuffix('_total')}", HELP[name], kind)


def _samples(status: Health) -> Iterator[Sample]:
    yield "ready", {}, status.ready
    causes = status.causes
    for cause in BLIND_CAUSES:
        yield "blind", {"cause": cause}, cause in causes
    if not isinstance(status, MonitorStatus):
        return
    yield "monitor_info", {"reference": status.reference.hash}, 1
    yield "standby", {}, status.standby
    yield "evaluating", {}, status.evaluating
    for number, partition in status.partitions.items():
        labels = {"partition": str(number)}
        for outcome, count in vars(partition.accounting).items():
            yield "records_total", {**labels, "outcome": outcome}, count
        yield "lag_offsets", labels, partition.lag
        if partition.watermark is not None:
            yield "watermark_age_seconds", labels, time.time() - partition.watermark / SECOND
    if status.evaluating:
        yield "expired_rows_total", {}, status.expired
        for kind in get_args(AlertKind):
            yield "alerts_firing", {"kind": kind}, sum(each.kind == kind for each in status.firing)
    if (latest := status.latest) is not None:
        yield from _window_samples(latest)
    if (join := status.labels) is not None:
        yield from _label_samples(join)


def _label_samples(status: JoinStatus) -> Iterator[Sample]:
    coverage = status.coverage
    yield "labels_total", {"outcome": "used"}, status.used
    yield "labels_total", {"outcome": "rejected"}, status.rejected
    for side, lag in status.lags.items():
        yield "join_lag_offsets", {"of": side}, lag
    for kind in ("predictions", "labelled", "labels"):
        yield "join_rows", {"kind": kind}, getattr(coverage, kind)
    yield "join_bytes", {}, coverage.nbytes
    yield "join_sample_rate", {}, coverage.sample_rate
    if (latest := status.latest) is not None:
        end = latest.window.end
        yield "labelled_window_end_timestamp_seconds", {}, None if end is None else end.timestamp()
        yield "labelled_rows", {}, latest.labelled
        yield from _metric_samples(
            "labelled_performance", Performance(latest.estimated, latest.realized)
        )


def _metric_samples(name: str, performance: Performance) -> Iterator[Sample]:
    for basis, metrics in (
        ("estimated", performance.estimated),
        ("realized", performance.realized),
    ):
        for metric, value in vars(metrics).items() if metrics else ():
            yield name, {"basis": basis, "metric": metric}, value


def _window_samples(result: Result) -> Iterator[Sample]:
    end, error, shift = result.window.end, result.reconstruction_error, result.shift
    yield "window_end_timestamp_seconds", {}, None if end is None else end.timestamp()
    yield "window_rows", {}, result.window.rows
    yield "window_drift", {}, result.status == "drift"
    yield "window_duplicate_rate", {}, result.duplicate_rate
    yield "window_strength", {}, result.strength
    yield "reconstruction_error", {}, error.value
    yield "reconstruction_error_bound", {"bound": "lower"}, error.lower
    yield "reconstruction_error_bound", {"bound": "upper"}, error.upper
    for measure in SHIFT_MEASURES:
        if f"shift_{measure}" in HELP:
            yield f"shift_{measure}", {}, getattr(shift, measure)
    yield from _metric_samples("performance", result.performance)
    for metric, value in vars(margin).items() if (margin := result.performance.margin) else ():
        yield "performance_margin", {"metric": metric}, value
    for name, shares in result.classes.items():
        for basis, share in vars(shares).items():
            yield "class_share", {"class": name, "basis": basis}, share
    for name, feature in result.features.items():
        labels = {"feature": name}
        yield "feature_drift", labels, feature.alert
        for metric in (*_FEATURE_GAUGES, "directional_effect"):
            yield f"feature_{metric}", labels, getattr(feature, metric)
