from pathlib import Path

import click

from streamdrift.cli.options import Time, control_options
from streamdrift.cli.terminal import say
from streamdrift.errors import ConfigError


@click.command("accept")
@control_options("Accept only this feature.")
@click.option("--from", "start", type=Time(), help="Accept the windows from this event time on.")
@click.option("--to", "stop", type=Time(), help="Accept the windows before this event time.")
@click.option("--undo", is_flag=True, help="Go back to the baseline before the last accept.")
def command(
    monitor_file: Path,
    features: tuple[str, ...],
    why: str,
    start: int | None,
    stop: int | None,
    undo: bool,
) -> None:
    """Make recent windows the new normal: by default, those of the open incidents.

    Running workers follow within seconds, and resolve the incidents that this covers.
    """
    from streamdrift.api.controls import accept, undo_accept
    from streamdrift.records.events import to_datetime

    if not undo:
        since, before = (None if each is None else to_datetime(each) for each in (start, stop))
        say(accept(monitor_file, features=features, start=since, stop=before, why=why))
    elif start is not None or stop is not None:
        raise ConfigError("--undo takes back a whole accept. Leave out --from and --to.")
    else:
        say(undo_accept(monitor_file, features=features, why=why))
