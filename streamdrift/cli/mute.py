from pathlib import Path

import click

from streamdrift.cli.options import control_options
from streamdrift.cli.terminal import say


@click.command("mute")
@control_options("Mute only this feature's alerts.")
@click.option("--for", "duration", required=True, metavar="DURATION", help="Such as 30m or 2d.")
def command(monitor_file: Path, features: tuple[str, ...], why: str, duration: str) -> None:
    """Hold back a monitor's alerts, or a feature's, for a time.

    Results are unchanged. An incident that is still open when the time is up fires then.
    """
    from streamdrift.api.controls import mute

    say(mute(monitor_file, duration, features=features, why=why))
