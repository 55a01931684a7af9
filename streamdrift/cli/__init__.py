"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import os
import sys
from importlib import import_module

import click

from streamdrift.cli.terminal import say
from streamdrift.errors import StreamdriftError

# Each is a module of this package that defines `command`.
_COMMANDS = (
    "demo",
    "init",
    "fit",
    "run",
    "replay",
    "send",
    "alerts",
    "status",
    "rows",
    "accept",
    "mute",
    "unmute",
    "skip-gap",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamdrift")
def cli() -> None:
    """Watch the data that reaches a model, and say when and how it shifts."""


def main() -> None:
    _tune_process()
    try:
        cli(prog_name="streamdrift")
    except StreamdriftError as error:
        say(f"Error: {error}")
        for note in getattr(error, "__notes__", ()):
            say(note)
        sys.exit(error.exit_status)


def _tune_process() -> None:
    """Set process-wide options. This must run before the libraries that read them are imported."""
    # On small matrices, more threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator would keep 30 MB more.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.set_threshold(50_000)  # Imports and batches make many objects, and few cycles.
    _keep_buffers_mapped()


def _keep_buffers_mapped() -> None:
    """Raise glibc's mmap threshold by freeing a large block, so that smaller buffers are reused."""
    block = bytes(16 << 20)
    del block
