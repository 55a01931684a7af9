"""Arguments and options that several commands share."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import click

from streamdrift.errors import ConfigError

Command = TypeVar("Command", bound=Callable[..., Any])

monitors_argument = click.argument(
    "monitor_files", metavar="MONITOR...", nargs=-1, required=True, type=Path
)
"""Monitor files, or folders of them."""


class Time(click.ParamType):
    """An ISO 8601 date or time, or a duration before now. Gives microseconds since the epoch."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from streamdrift.config.base import parse_duration
        from streamdrift.config.times import parse_time
        from streamdrift.records.events import to_microseconds

        try:
            if value.endswith(tuple("smhd")):
                return to_microseconds(datetime.now(UTC)) - parse_duration(value.removeprefix("-"))
            return parse_time(value)
        except (ConfigError, ValueError):
            self.fail(
                f"{value!r} is not a time. Write 2026-03-01, 2026-03-01T09:30 (UTC unless it has "
                "an offset), or 7d for seven days ago."
            )


def labels_option(text: str) -> Callable[[Command], Command]:
    path = click.Path(path_type=Path)
    return click.option("--labels", type=path, metavar="FILE", multiple=True, help=text)


def source_options(command: Command) -> Command:
    """Add the parameters `monitor_file`, `data`, `start` (--from), `stop` (--to) and `labels`."""
    path = click.Path(path_type=Path)
    for decorate in (
        labels_option("Join these late labels to the rows by id."),
        click.option("--to", "stop", type=Time(), help="Use rows before this event time."),
        click.option(
            "--from",
            "start",
            type=Time(),
            help="Use rows from this event time on: 2026-03-01, 2026-03-01T09:30, or 7d (ago).",
        ),
        click.argument("data", nargs=-1, type=path),
        click.argument("monitor_file", metavar="MONITOR", type=path),
    ):
        command = decorate(command)
    return command


def control_options(feature_help: str) -> Callable[[Command], Command]:
    """Add MONITOR, --feature and --why, as `monitor_file`, `features` and `why`."""

    def add(command: Command) -> Command:
        for decorate in (
            click.option("--why", default="", help="A reason, which is stored with it."),
            click.option(
                "--feature", "features", multiple=True, help=f"{feature_help} May be repeated."
            ),
            click.argument("monitor_file", metavar="MONITOR", type=Path),
        ):
            command = decorate(command)
        return command

    return add
