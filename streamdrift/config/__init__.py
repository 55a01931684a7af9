"""Validated settings: what a monitor file may say."""

from streamdrift.config.detection import Limit, Reconstruction, Thresholds
from streamdrift.config.input import Input
from streamdrift.config.labels import LateLabels
from streamdrift.config.loading import load_monitor, parse_monitor
from streamdrift.config.monitor import Alerting, Monitor, Topics, Windowing

__all__ = [
    "Alerting",
    "Input",
    "LateLabels",
    "Limit",
    "Monitor",
    "Reconstruction",
    "Thresholds",
    "Topics",
    "Windowing",
    "load_monitor",
    "parse_monitor",
]
