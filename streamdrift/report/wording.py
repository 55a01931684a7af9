"""Windows, durations and counts in words, alike on the page and in the terminal."""

from datetime import datetime, timedelta
from urllib.parse import urlencode

from streamdrift.config import Windowing
from streamdrift.config.base import format_duration
from streamdrift.records.events import AlertKind, Window

KINDS: dict[AlertKind, str] = {
    "drift": "Drift",
    "slow_drift": "Slow drift",
    "data_quality": "Bad records",
    "no_data": "No data",
    "volume": "Few rows",
    "performance": "Performance",
}

_UNITS = {
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "min": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(span: timedelta) -> str:
    """Write a span in its two largest units: `1 h 30 min`."""
    parts: list[str] = []
    for unit, size in _UNITS.items():
        whole, span = divmod(span, size)
        if whole or parts:
            parts.append(f"{whole:,} {unit}" if whole else "")
    return " ".join(filter(None, parts[:2])) or "0 s"


def windowing(window: Windowing) -> str:
    size = format_duration(window.every) if window.every else count(window.rows or 0, "row")
    return f"windows of {size}"


def moment(time: datetime, step: timedelta) -> str:
    """Write a time in UTC, no more finely than times `step` apart need."""
    text = time.replace(tzinfo=None).isoformat(" ", "milliseconds")
    for unit, length in (("d", 10), ("min", 16), ("s", 19)):
        if not step % _UNITS[unit]:
            return text[:length]
    return text


def name(window: Window) -> str:
    """Name a time window by its start, and a row-count window by its number."""
    if window.index is not None:
        return f"window {window.index}"
    if window.start is None or window.end is None:
        return "the start"
    return moment(window.start, window.end - window.start)


def key(window: Window) -> str:
    """Name a window in a page's address."""
    return name(window).removeprefix("window ").replace(" ", "T")


def address(window: Window, **choices: str | int | None) -> str:
    """Return the address of a window's close-up, which `assets/choice.js` reads."""
    given = {name: value for name, value in choices.items() if value is not None}
    return "#" + urlencode({"window": key(window), **given}, safe=":")


def dated_name(window: Window) -> str:
    """Name a window, and say when a row-count window began, if its rows have times."""
    if window.index is None or window.start is None:
        return name(window)
    return f"{name(window)} ({moment(window.start, _UNITS['min'])})"
