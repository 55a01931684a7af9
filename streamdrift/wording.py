"""Numbers and lists as findings and notes write them."""

from collections.abc import Sequence
from datetime import datetime

_MAX_DIGITS = 15


def figures(*values: float, digits: int = 3) -> list[str]:
    """Write numbers with so many digits, or with as many more as tell them apart."""
    distinct = len(set(values))
    for enough in range(digits, _MAX_DIGITS + 1):
        written = [_figure(value, enough) for value in values]
        if len(set(written)) == distinct:
            break
    return written


def change(before: float, after: float) -> str:
    return " → ".join(figures(before, after))


def percent(share: float) -> str:
    return f"{100 * share:.1f}%" if share >= 0.001 else f"{100 * max(share, 0):.2f}%"


def percent_change(before: float, after: float) -> str:
    return f"{percent(before)} → {percent(after)}"


def listing(names: Sequence[str], limit: int = 4, conjunction: str = "and") -> str:
    """Join names with commas and a conjunction, counting those beyond the first few."""
    shown = [*names[:limit], f"{len(names) - limit:,} more"] if len(names) > limit else [*names]
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _figure(value: float, digits: int) -> str:
    if 10**digits <= abs(value) + 0.5 < 10**_MAX_DIGITS:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def utc_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"
