"""Errors that users can act on. Each message names the cause and the likely fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class StreamdriftError(Exception):
    """Something failed while running. The command line prints the message and exits 1."""

    exit_status = 1


class ConfigError(StreamdriftError):
    """The monitor file, an option or the cluster's set-up is wrong."""

    exit_status = 2


class InputError(StreamdriftError):
    """A data or reference file cannot be used as it is."""

    exit_status = 2


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest known name, if any is."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
