"""Running streamdrift as a user does."""

import subprocess
import sys

STREAMDRIFT = [sys.executable, "-m", "streamdrift"]


def streamdrift(*arguments, status=0, timeout=120, **options):
    """Run a command to its end, and hold it to an exit status and to showing no traceback."""
    done = subprocess.run(
        [*STREAMDRIFT, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done
