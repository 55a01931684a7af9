import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamdrift.cli.options import monitors_argument

if TYPE_CHECKING:
    from streamdrift.worker.inspection import StatusReport

INCIDENTS_OPEN = 3
NOT_WATCHED = 4

_HEADINGS = (
    "MONITOR",
    "HEALTH",
    "WORKERS",
    "LAG",
    "LATEST WINDOW",
    "INCIDENTS",
    "MUTES",
    "BASELINE",
)


@click.command("status")
@monitors_argument
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with an item a monitor.")
def command(monitor_files: tuple[Path, ...], as_json: bool) -> None:
    """Say whether monitors are working, and whether anything is wrong.

    Takes monitor files or folders of them, and asks only Kafka. Exits with 4 if some monitor's
    health is not ok, else with 3 if an incident is open, else with 0.
    """
    from streamdrift.config.folders import MonitorFiles
    from streamdrift.records.events import to_json
    from streamdrift.worker.inspection import inspect

    reports = inspect(MonitorFiles(monitor_files))
    if as_json:
        click.echo(to_json(reports))
    else:
        _show(reports)
    if any(each.health != "ok" for each in reports):
        sys.exit(NOT_WATCHED)
    if any(each.incidents for each in reports):
        sys.exit(INCIDENTS_OPEN)


def _show(reports: list["StatusReport"]) -> None:
    from streamdrift.records.text import printable

    rows = [_HEADINGS, *map(_row, reports)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    for report in reports:
        if lines := _details(report):
            click.echo(f"\n{click.style(report.monitor, bold=True)}")
            click.echo("\n".join(f"  {printable(line)}" for line in lines))


def _row(report: "StatusReport") -> tuple[str, ...]:
    from streamdrift.delivery.wording import span

    latest = report.latest
    return (
        report.monitor,
        report.health,
        "-" if report.workers is None else str(report.workers),
        "-" if report.lag is None else f"{report.lag:,}",
        "-" if latest is None else f"{span(latest.window)}: {latest.status.replace('_', ' ')}",
        str(len(report.incidents) or "-"),
        str(len(report.mutes) or "-"),
        "accepted" if report.baseline else "-",
    )


def _details(report: "StatusReport") -> list[str]:
    """Return what the table has no room for: problems, open incidents, mutes and an accept."""
    summaries = {alert.summary for alert in report.incidents}
    lines = [problem for problem in report.problems.values() if problem not in summaries]
    for alert in report.incidents:
        kind = alert.kind.replace("_", " ")
        lines.append(f"{alert.incident}  {kind} ({alert.severity}): {alert.summary}")
    return [*lines, *map(str, report.mutes), *map(str, filter(None, [report.baseline]))]
