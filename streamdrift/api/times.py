"""Times as callers write them."""

from datetime import date, datetime, timedelta

from streamdrift.errors import ConfigError
from streamdrift.records.events import to_microseconds


def duration(span: str | timedelta | None) -> str | None:
    """Write a duration as a monitor file does."""
    return f"{span / timedelta(milliseconds=1):f}ms" if isinstance(span, timedelta) else span


def parse_time(time: date | str) -> int:
    """Return microseconds since the epoch. A time without a zone is UTC."""
    text = time.isoformat() if isinstance(time, date) else str(time)
    try:
        return to_microseconds(datetime.fromisoformat(text))
    except ValueError:
        raise ConfigError(
            f"{text!r} is not a time. Write 2026-03-01 or 2026-03-01T09:30."
        ) from None
