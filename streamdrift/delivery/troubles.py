"""What `streamdrift alerts` does about a monitor whose alerts it cannot reach."""

import logging
from collections.abc import Callable

from streamdrift.config import Monitor
from streamdrift.config.folders import MonitorFiles
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.pool import ClusterPool

_RETRY_AFTER = 5.0  # Seconds.

log = logging.getLogger("streamdrift.delivery")


class Troubles:
    """The trouble of a monitor that is alone ends the command. In a fleet it is logged, once."""

    def __init__(self, files: MonitorFiles) -> None:
        self.files = files
        self._logged: set[tuple[int, str]] = set()

    def address(self, at: int, *, reload: bool = False) -> Monitor:
        """Return where a monitor's topics are, which even a file that is wrong may tell."""
        file = self.files.reload(at) if reload else self.files[at]
        return file.address or file.monitor()

    def report(self, at: int, error: StreamdriftError) -> float:
        """Return the seconds after which to try again."""
        if self.files.alone:
            raise error
        if (at, str(error)) not in self._logged:
            self._logged.add((at, str(error)))
            log.warning("%s: %s", self.files[at].name, error)
        return _RETRY_AFTER

    def raise_if_any(self) -> None:
        """End a run that had to leave monitors out."""
        if names := sorted({self.files[at].name for at, _ in self._logged}):
            raise StreamdriftError(f"Not all was done for these monitors: {', '.join(names)}.")


def for_each_monitor(files: MonitorFiles, do: Callable[[Monitor, Cluster], None]) -> None:
    """Do something for one monitor after another, and raise at the end if it failed for any."""
    pool, troubles = ClusterPool(len(files)), Troubles(files)
    for at in range(len(files)):
        try:
            monitor = troubles.address(at)
            do(monitor, pool.connect(monitor))
        except StreamdriftError as error:
            troubles.report(at, error)
    troubles.raise_if_any()
