from pathlib import Path

import click

from streamdrift.cli.terminal import say


@click.command("skip-gap")
@click.argument("monitor_file", metavar="MONITOR", type=Path)
@click.option("--dry-run", is_flag=True, help="Show the gaps, and change nothing.")
def command(monitor_file: Path, dry_run: bool) -> None:
    """Move a monitor past records that retention has deleted.

    A worker stops when records that it has not read are gone. After this command, workers go on
    from the oldest record left, and keep the rows that they had already counted.
    """
    from streamdrift.config import load_monitor
    from streamdrift.kafka.clients import Cluster
    from streamdrift.kafka.topics import input_topic
    from streamdrift.worker import gaps
    from streamdrift.worker.store import CheckpointStore

    monitor = load_monitor(monitor_file)
    topic, cluster = input_topic(monitor), Cluster.of(monitor)
    if not cluster.partitions(monitor.topic("checkpoints")):
        say(f"No gap: {monitor.name} has never run.")
        return
    store = CheckpointStore(monitor, cluster)
    store.table.catch_up()
    epoch = store.epoch
    found = gaps.stored_gaps(store, epoch) if epoch and epoch.topic == topic else []
    if epoch is None or not found:
        say(f"No gap: {topic} holds every record that {monitor.name} has yet to read.")
        return
    say(gaps.describe(store, found))
    if not dry_run:
        gaps.skip(store, epoch, found)
        say("Skipped. A fleet goes on by itself. Start any worker that has exited again.")
