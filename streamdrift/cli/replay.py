import sys
from pathlib import Path

import click

from streamdrift.cli.options import source_options
from streamdrift.cli.terminal import progress_bar, say, say_reasons

DRIFT_FOUND = 3


@click.command("replay")
@source_options
@click.option("--json", "as_json", is_flag=True, help="Print each result as a line of JSON.")
@click.option("--fail-on-drift", is_flag=True, help="Exit 3 if any window drifts.")
def command(
    monitor_file: Path,
    data: tuple[Path, ...],
    start: int | None,
    stop: int | None,
    as_json: bool,
    fail_on_drift: bool,
) -> None:
    """Backtest a monitor on past data.

    Judges each window of DATA, or of the monitor's topic if no DATA is given. It joins no
    consumer group and writes to no topic.
    """
    from streamdrift.config import load_monitor
    from streamdrift.records.events import Result, to_json
    from streamdrift.reference import Reference
    from streamdrift.replay import Replay, Source, Span

    monitor = load_monitor(monitor_file)
    reference = Reference.load(monitor.reference_path)
    drifted = False
    with progress_bar("Replaying") as watch:
        replay = Replay(Source(monitor, data or None, Span(start, stop), watch), reference)
        for event in replay:
            if isinstance(event, Result):
                drifted |= event.status == "drift"
                click.echo(to_json(event) if as_json else f"{event.window.start} {event.status}")
    count = replay.accounting
    say(
        f"Read {count.read:,} records: {count.used:,} used, {count.late:,} late, "
        f"{count.rejected:,} rejected, {count.skipped:,} skipped."
    )
    say_reasons(replay.reasons)
    if drifted and fail_on_drift:
        sys.exit(DRIFT_FOUND)
