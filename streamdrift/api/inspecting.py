"""The state of running monitors, as typed objects."""

from pathlib import Path

from streamdrift.config.folders import MonitorFiles
from streamdrift.worker.inspection import StatusReport, inspect


def status(*monitors: str | Path) -> list[StatusReport]:
    """Ask Kafka how some monitors are doing. Each is given as a file, or as a folder of files."""
    return inspect(MonitorFiles(monitors))
