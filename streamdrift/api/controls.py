"""Accepting and muting, as the commands of those names do. Each returns what it did, in words."""

from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

from streamdrift.api.monitors import load
from streamdrift.config import load_monitor
from streamdrift.config.base import parse_duration
from streamdrift.config.times import duration_text, parse_time
from streamdrift.errors import ConfigError
from streamdrift.worker import controlling

Features = str | Iterable[str]


def accept(
    monitor_file: str | Path,
    *,
    features: Features = (),
    start: date | str | None = None,
    stop: date | str | None = None,
    why: str = "",
) -> str:
    """Make the windows from `start` to `stop` the new normal: by default, the open incidents'."""
    monitor = load(monitor_file)
    since, before = (None if each is None else parse_time(each) for each in (start, stop))
    names = _names(features)
    return controlling.accept(monitor.settings, monitor.reference, names, since, before, why)


def undo_accept(monitor_file: str | Path, *, features: Features = (), why: str = "") -> str:
    """Go back to the baseline before the last accept. Any `features` must be that accept's."""
    monitor = load(monitor_file)
    return controlling.undo_accept(monitor.settings, monitor.reference, _names(features), why)


def mute(
    monitor_file: str | Path, duration: str | timedelta, *, features: Features = (), why: str = ""
) -> str:
    """Hold back the alerts of some features, or of the whole monitor, for a time such as `2h`."""
    try:
        length = parse_duration(duration_text(duration))
    except ValueError as error:
        raise ConfigError(f"{error}.") from None
    return controlling.mute(load_monitor(monitor_file), _names(features), length, why)


def unmute(monitor_file: str | Path, *, features: Features = (), why: str = "") -> str:
    """End the mutes of some features, or all mutes."""
    return controlling.unmute(load_monitor(monitor_file), _names(features), why)


def _names(features: Features) -> list[str]:
    return [features] if isinstance(features, str) else list(dict.fromkeys(features))
