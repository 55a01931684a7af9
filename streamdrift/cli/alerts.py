import logging
import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamdrift.cli.open_files import raise_open_files_limit
from streamdrift.cli.options import Command, monitors_argument
from streamdrift.cli.terminal import say

if TYPE_CHECKING:
    from streamdrift.config import Monitor
    from streamdrift.config.folders import MonitorFiles
    from streamdrift.delivery.destinations import Destination
    from streamdrift.kafka.clients import Cluster
    from streamdrift.records.events import Alert

_TICK = 0.1  # Seconds.


def _destination(kind: str, text: str) -> Callable[[Command], Command]:
    variable = f"STREAMDRIFT_{kind.upper()}"
    return click.option(
        f"--{kind}", metavar="URL", multiple=True, envvar=variable, show_envvar=True, help=text
    )


@click.command("alerts")
@monitors_argument
@click.option("--json", "as_json", is_flag=True, help="Print each alert as a line of JSON.")
@click.option("--new", "only_new", is_flag=True, help="Leave out the alerts already on the topic.")
@click.option("--follow/--no-follow", default=True, help="Wait for more alerts (default), or exit.")
@click.option(
    "--undelivered",
    is_flag=True,
    help="Show the alerts that destinations refused, and exit. Given destinations, resend theirs.",
)
@_destination("webhook", "POST each alert here as JSON.")
@_destination("slack", "Post each alert to this Slack incoming webhook.")
@_destination("alertmanager", "Keep the Alertmanager at this address up to date.")
@click.option(
    "--header",
    metavar="'NAME: VALUE'",
    multiple=True,
    help="Add a header to each request. ${VAR} is read from the environment.",
)
def command(
    monitor_files: tuple[Path, ...],
    as_json: bool,
    only_new: bool,
    follow: bool,
    undelivered: bool,
    webhook: tuple[str, ...],
    slack: tuple[str, ...],
    alertmanager: tuple[str, ...],
    header: tuple[str, ...],
) -> None:
    """Show monitors' alerts, or forward them.

    Takes monitor files or folders of them. Shows the alerts on their topics, then each new one.
    Given destinations, it forwards the alerts instead, and goes on after a restart from the first
    that each has not accepted.
    """
    from streamdrift.config.folders import MonitorFiles
    from streamdrift.delivery.troubles import for_each_monitor

    count = len(webhook + slack + alertmanager)
    if header and count != 1:
        raise click.UsageError(
            "--header may hold a credential, so it needs exactly one destination."
        )
    if as_json and count:
        raise click.UsageError("--json is for showing alerts, and a destination forwards them.")
    if undelivered and only_new:
        raise click.UsageError("--undelivered is about past alerts, and --new leaves those out.")
    files = MonitorFiles(monitor_files)
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO if count else None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    raise_open_files_limit()
    destinations = _destinations(webhook, slack, alertmanager, header) if count else []
    with suppress(KeyboardInterrupt):
        if undelivered:
            for_each_monitor(files, partial(_handle_undelivered, destinations, as_json))
            return
        if files.alone and follow:
            _wait_for_topic(files[0].monitor())
        if destinations:
            import asyncio

            from streamdrift.delivery.forwarder import forward

            asyncio.run(forward(files, destinations, only_new=only_new, stop_at_end=not follow))
        else:
            _show(files, as_json, only_new, follow)


def _destinations(
    webhook: tuple[str, ...],
    slack: tuple[str, ...],
    alertmanager: tuple[str, ...],
    header: tuple[str, ...],
) -> list["Destination"]:
    from streamdrift.config.variables import expand
    from streamdrift.delivery.destinations import Alertmanager, Slack, Webhook

    headers = [expand(each, "--header") for each in header]
    return [
        *(Webhook(url, headers) for url in dict.fromkeys(webhook)),
        *(Slack(url, headers) for url in dict.fromkeys(slack)),
        *(Alertmanager(url, headers) for url in dict.fromkeys(alertmanager)),
    ]


def _wait_for_topic(monitor: "Monitor") -> None:
    from streamdrift.kafka.clients import Cluster
    from streamdrift.kafka.following import published_topic

    published_topic(Cluster.of(monitor), monitor, "alerts", wait=True)


def _handle_undelivered(
    destinations: list["Destination"], as_json: bool, monitor: "Monitor", cluster: "Cluster"
) -> None:
    if destinations:
        import asyncio

        from streamdrift.delivery.resending import resend

        asyncio.run(resend(monitor, cluster, destinations))
    else:
        _show_undelivered(monitor, cluster, as_json)


def _show_undelivered(monitor: "Monitor", cluster: "Cluster", as_json: bool) -> None:
    from streamdrift.delivery.wording import styled
    from streamdrift.kafka.undelivered import UndeliveredTopic
    from streamdrift.records.events import to_json
    from streamdrift.records.text import printable

    undelivered = UndeliveredTopic(monitor, cluster).read()
    for each in undelivered:
        refusal = printable(f"Refused by {each.destination}: {each.reason}.")
        click.echo(to_json(each) if as_json else f"{styled(each.alert)}\n  {refusal}")
    if not undelivered:
        say(f"{monitor.name} has no undelivered alerts.")


def _show(files: "MonitorFiles", as_json: bool, only_new: bool, follow: bool) -> None:
    from streamdrift.delivery.feed import AlertFeed
    from streamdrift.delivery.troubles import Troubles
    from streamdrift.delivery.wording import styled
    from streamdrift.records.events import to_json

    def show(alerts: list["Alert"]) -> int:
        for alert in alerts:
            click.echo(to_json(alert) if as_json else styled(alert))
        return len(alerts)

    troubles = Troubles(files)
    with closing(AlertFeed(troubles, only_new=only_new)) as feed:
        shown = show(feed.past())
        if not follow:
            troubles.raise_if_any()
            if not shown:
                say(f"{files[0].name} has raised no alerts." if files.alone else "No alerts.")
            return
        topics = files[0].monitor().topic("alerts") if files.alone else "the monitors' topics"
        say(f"Waiting for alerts on {topics}. Ctrl-C stops.")
        while True:
            if not show(feed.poll()):
                time.sleep(_TICK)
