from pathlib import Path

import click

from streamdrift.cli.options import source_options
from streamdrift.cli.terminal import progress_bar, say, say_reasons


@click.command("fit")
@source_options
def command(
    monitor_file: Path,
    data: tuple[Path, ...],
    start: int | None,
    stop: int | None,
    labels: tuple[Path, ...],
) -> None:
    """Learn what normal data looks like.

    Fits the monitor's reference on DATA (CSV, Parquet or JSON Lines), or on the monitor's topic
    if no DATA is given. Choose a period in which the model did well.
    """
    from streamdrift.config import load_monitor
    from streamdrift.records.reasons import Reasons
    from streamdrift.reference.replacing import check_replaceable, is_reference, previous_path
    from streamdrift.replay import RowSource, TimeRange, fit_reference
    from streamdrift.replay.labels import expecting_labels

    monitor = expecting_labels(load_monitor(monitor_file), labels or None)
    check_replaceable(monitor.reference_path)
    with progress_bar("Fitting") as on_progress:
        source = RowSource(
            monitor, data or None, TimeRange(start, stop), on_progress, labels=labels or None
        )
        reference, rows, reasons, joined = fit_reference(source)
    reference.save(monitor.reference_path)
    say(f"Fitted {monitor.reference_path} on {rows:,} rows.")
    if is_reference(previous := previous_path(monitor.reference_path)):
        say(f"The reference before it is kept as {previous}.")
    if reasons:
        say(f"Left out {len(reasons):,} unusable records:")
        say_reasons(Reasons(reasons).counts)
    if joined is not None:
        say(str(joined))
        say_reasons(joined.reasons.counts)
    for note in reference.notes:
        say(f"- {note}")
