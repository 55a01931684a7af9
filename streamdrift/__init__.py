"""streamdrift: data drift monitoring for Kafka streams, files and data frames.

    import streamdrift

    monitor = streamdrift.fit(september, timestamp="timestamp", rows=10_000)
    backtest = monitor.backtest(october)
    backtest.plot()

Each name is imported when it is first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamdrift.api.backtest import Backtest
    from streamdrift.api.controls import accept, mute, undo_accept, unmute
    from streamdrift.api.examples import IncidentRows, rows
    from streamdrift.api.following import follow_alerts, follow_performance, follow_results
    from streamdrift.api.inspecting import status
    from streamdrift.api.monitors import FittedMonitor, fit, load
    from streamdrift.errors import ConfigError, InputError, StreamdriftError
    from streamdrift.records.events import Alert, PerformanceResult, Result
    from streamdrift.replay.faults import Fault
    from streamdrift.worker import App
    from streamdrift.worker.inspection import StatusReport

__all__ = [
    "Alert",
    "App",
    "Backtest",
    "ConfigError",
    "Fault",
    "FittedMonitor",
    "IncidentRows",
    "InputError",
    "PerformanceResult",
    "Result",
    "StatusReport",
    "StreamdriftError",
    "accept",
    "fit",
    "follow_alerts",
    "follow_performance",
    "follow_results",
    "load",
    "mute",
    "rows",
    "status",
    "undo_accept",
    "unmute",
]

_HOMES = {
    "api.backtest": ("Backtest",),
    "api.controls": ("accept", "mute", "undo_accept", "unmute"),
    "api.examples": ("IncidentRows", "rows"),
    "api.following": ("follow_alerts", "follow_performance", "follow_results"),
    "api.inspecting": ("status",),
    "api.monitors": ("FittedMonitor", "fit", "load"),
    "errors": ("ConfigError", "InputError", "StreamdriftError"),
    "records.events": ("Alert", "PerformanceResult", "Result"),
    "replay.faults": ("Fault",),
    "worker": ("App",),
    "worker.inspection": ("StatusReport",),
}

# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
