import sys
from contextlib import suppress


def raise_open_files_limit() -> None:
    """Lift the soft limit to the hard one. Each Kafka client takes a few files for each broker."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS reports a hard limit that it does not grant.
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
