from pathlib import Path

import click

from streamdrift.cli.options import control_options
from streamdrift.cli.terminal import say


@click.command("unmute")
@control_options("End only this feature's mute.")
def command(monitor_file: Path, features: tuple[str, ...], why: str) -> None:
    """End a monitor's mutes now. Incidents that they held back fire."""
    from streamdrift.api.controls import unmute

    say(unmute(monitor_file, features=features, why=why))
