"""Trying other settings in a backtest, without editing the monitor file."""

from collections.abc import Mapping

from streamdrift.config import Monitor, parse_monitor
from streamdrift.errors import ConfigError

_SECTIONS = ("window", "thresholds", "alerts")


def override(monitor: Monitor, changes: Mapping[str, object]) -> Monitor:
    """Return the monitor with settings such as `window.every` replaced. None changes nothing."""
    changes = {key: value for key, value in changes.items() if value is not None}
    if not changes:
        return monitor
    document = dict(monitor) | monitor.model_dump(mode="json", include=set(_SECTIONS))
    if changes.keys() & {"window.every", "window.rows"}:
        document["window"] |= {"every": None, "rows": None}
    for key, value in changes.items():
        section, _, setting = key.partition(".")
        if section not in _SECTIONS or not setting:
            raise ConfigError(
                f"A backtest cannot override {key!r}. "
                "Name a setting of window, thresholds or alerts, such as alerts.fire_after."
            )
        document[section][setting] = value
    return parse_monitor(document, source="An override")
