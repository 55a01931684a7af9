"""The commands that an alert points people to."""

import shlex

from streamdrift.records.events import Alert

_KINDS_WITH_ROWS = ("drift", "slow_drift", "data_quality")
_SHORT_ID = 8  # Hex digits, which two of a thousand incidents share with a chance of 1 in 8,000.


def rows_command(alert: Alert) -> str | None:
    """Return the command that shows an incident's records, if its kind has any."""
    if alert.kind not in _KINDS_WITH_ROWS:
        return None
    return shlex.join(["streamdrift", "rows", "MONITOR", alert.incident[:_SHORT_ID]])
