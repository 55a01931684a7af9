from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamdrift.cli.options import labels_option
from streamdrift.cli.terminal import progress_bar, say, say_reasons
from streamdrift.errors import ConfigError, InputError

if TYPE_CHECKING:
    from streamdrift.config import Monitor


@click.command("send")
@click.argument("monitor_file", metavar="MONITOR", type=click.Path(path_type=Path))
@click.argument("data", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--partitions",
    type=click.IntRange(1, 10_000),
    help="For a topic that is missing. Default: 4, or 1 for row-count windows.",
)
@click.option("--sort", is_flag=True, help="Send in time order. This holds all rows in memory.")
@labels_option("Send these late labels to the labels topic, after any DATA.")
def command(
    monitor_file: Path,
    data: tuple[Path, ...],
    partitions: int | None,
    sort: bool,
    labels: tuple[Path, ...],
) -> None:
    """Publish a file's rows as events.

    Sends each row of DATA to the monitor's topic as JSON, in the file's order and to each
    partition in turn. Creates the topic if it is missing.
    """
    if not data and not labels:
        raise click.UsageError("Give DATA to send, or --labels FILE.")

    from streamdrift.config import load_monitor
    from streamdrift.replay.labels import label_monitor

    monitor = load_monitor(monitor_file)
    if labels and "performance" not in monitor.topic_roles:
        raise ConfigError(f"{monitor_file} names no topic for labels. Set labels.topic.")
    if data:
        _send(monitor, data, partitions, sort)
    if labels:
        # Only their order says which of an id's labels is the correction.
        _send(label_monitor(monitor), labels, None, sort=False, in_order=True)


def _send(
    monitor: "Monitor",
    data: tuple[Path, ...],
    partitions: int | None,
    sort: bool,
    in_order: bool = False,
) -> None:
    from streamdrift import files
    from streamdrift.kafka.sending import Forecast, Sender, in_time_order
    from streamdrift.reference import Reference
    from streamdrift.reference.replacing import is_reference

    path = monitor.reference_path
    conventions = Reference.load(path).conventions if is_reference(path) else None
    chunks = files.events(data, monitor.input, conventions)
    if sort:
        chunks = in_time_order(chunks, monitor)
    # A file that cannot be read should leave no topic behind.
    first = next(filter(None, chunks), None)
    if first is None:
        raise InputError("The data has no rows.")
    sender = Sender(monitor, partitions, in_order=in_order)
    if sender.created:
        say(f"Created the topic {sender.topic} (partitions: {sender.partitions}).")
    forecast = Forecast(monitor)
    total = files.estimate_rows(data)
    with progress_bar("Sending") as on_progress:
        try:
            for events in chain([first], chunks):
                sender.send(events)
                forecast.observe(events)
                on_progress(sender.sent, total)
        except InputError as error:
            sender.flush()
            raise InputError(f"{error} The first {sender.sent:,} events were sent.") from None
        sender.flush()
    say(f"Sent {sender.sent:,} events to {sender.topic}.")
    if forecast.rejected:
        say(f"A worker will reject {forecast.rejected:,} of them:")
        say_reasons(forecast.reasons.counts)
