import signal
import sys
from pathlib import Path
from typing import Any

import click

from streamdrift.cli.open_files import raise_open_files_limit
from streamdrift.cli.options import monitors_argument


def _web_settings(_: click.Context, __: click.Parameter, address: str | None) -> dict[str, Any]:
    if address is None or address.lower() == "off":
        return {"web_enabled": address is None}
    host, _colon, port = address.rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise click.BadParameter(f"{address!r} is not HOST:PORT, such as 127.0.0.1:6066, or off.")
    return {"web_bind": host.strip("[]") or "127.0.0.1", "web_port": int(port)}


@click.command("run")
@monitors_argument
@click.option(
    "--http",
    "web",
    metavar="HOST:PORT|off",
    callback=_web_settings,
    help="Where to serve health, metrics and the live page. By default 127.0.0.1:6066, or the "
    "next free port.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
)
@click.option(
    "--log-format",
    type=click.Choice(["json", "text"]),
    help="By default text on a terminal, and JSON lines elsewhere.",
)
def command(
    monitor_files: tuple[Path, ...], web: dict[str, Any], log_level: str, log_format: str | None
) -> None:
    """Watch the monitors' topics, and publish results and alerts.

    Takes monitor files or folders of them, and runs until it is stopped. Among several monitors,
    one that cannot run is tried again and stops no other. To scale out, start more workers with
    the same files.
    """
    # Exit at once during start-up. The worker installs its own handler later.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    from streamdrift.worker import App
    from streamdrift.worker.logs import log_to_stderr

    log_to_stderr(
        log_level, as_json=log_format == "json" if log_format else not sys.stderr.isatty()
    )
    raise_open_files_limit()
    App(*monitor_files, **web).run()
