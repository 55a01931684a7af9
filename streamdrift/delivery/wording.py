"""An alert in words, for a terminal or a chat."""

import click

from streamdrift.records.commands import rows_command
from streamdrift.records.events import Alert, Window
from streamdrift.records.text import printable

_SHOWN_FINDINGS = 5


def headline(alert: Alert) -> str:
    """Say in one line what happened, to which monitor and when."""
    severity = f" ({alert.severity})" if alert.state == "firing" else ""
    what = f"{alert.state.upper()} {alert.monitor}: {alert.kind.replace('_', ' ')}{severity}"
    return printable(", ".join(filter(None, [what, span(alert.window)])))


def details(alert: Alert) -> list[str]:
    """Return the alert's summary, then what it leaves out. Each line is safe to print."""
    messages = (finding.message for finding in alert.findings[:_SHOWN_FINDINGS])
    lines = [alert.summary, *(f"Also: {text}." for text in messages if text not in alert.summary)]
    measures = [
        form.format(value)
        for form, value in (
            ("magnitude {:.2f}", alert.shift.magnitude),
            ("usually up to {:.2f}", alert.shift.usual_magnitude or None),
            ("absolute effect on the target {:.3f}", alert.shift.absolute_effect),
            ("directional effect {:+.3f}", alert.shift.directional_effect),
        )
        if value is not None
    ]
    if alert.shift.message and alert.state == "firing":
        lines.append(alert.shift.message)
    if measures and alert.state == "firing":
        lines.append(f"Shift: {', '.join(measures)}.")
    lines.append(f"Incident {alert.incident}.")
    if alert.state == "firing" and (command := rows_command(alert)):
        lines[-1] += f" For its rows: {command}"
    return list(map(printable, lines))


def styled(alert: Alert) -> str:
    """Return the whole alert for `click.echo`, which drops the colour where it would not show."""
    title = click.style(headline(alert), "red" if alert.state == "firing" else "green", bold=True)
    return "\n  ".join([title, *details(alert)])


def span(window: Window) -> str:
    start, end = window.start, window.end
    if start is None or end is None:
        return "" if window.index is None else f"window {window.index}"
    clock = "%H:%M:%S" if start.second or end.second else "%H:%M"
    day = "" if start.date() == end.date() else f"{end:%Y-%m-%d} "
    return f"{start:%Y-%m-%d {clock}} to {day}{end:{clock}} UTC"
