"""What a running monitor publishes, as typed objects."""

from collections.abc import Iterator
from pathlib import Path

from streamdrift.config import load_monitor
from streamdrift.kafka import following
from streamdrift.records.events import Alert, PerformanceResult, Result


def follow_alerts(
    monitor_file: str | Path, *, start: following.Start = "earliest", stop_at_end: bool = False
) -> Iterator[Alert]:
    """Yield each of a monitor's alerts once, in order, and wait for more unless `stop_at_end`.

    `start` is `"earliest"`, `"latest"`, or a number of messages back from the topic's end.
    """
    return following.follow_alerts(load_monitor(monitor_file), start=start, stop_at_end=stop_at_end)


def follow_results(
    monitor_file: str | Path, *, start: following.Start = "earliest", stop_at_end: bool = False
) -> Iterator[Result]:
    """Yield a monitor's results in the same way. One replaces an earlier one of the same `id`."""
    monitor = load_monitor(monitor_file)
    return following.follow_results(monitor, start=start, stop_at_end=stop_at_end)


def follow_performance(
    monitor_file: str | Path, *, start: following.Start = "earliest", stop_at_end: bool = False
) -> Iterator[PerformanceResult]:
    """Yield each window's performance by late labels, and again whenever labels revise it."""
    return following.follow(load_monitor(monitor_file), PerformanceResult, start, stop_at_end)
