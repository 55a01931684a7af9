"""Runs the join of late labels beside a monitor's other work, which never waits for it."""

import threading
from collections import deque
from contextlib import closing, suppress
from functools import partial

from streamdrift.alerts.silencer import Muted
from streamdrift.config import Monitor
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.outages import Unavailable
from streamdrift.kafka.topics import ensure_topics
from streamdrift.records.events import Alert
from streamdrift.reference import Reference
from streamdrift.worker.join_task import JoinTask
from streamdrift.worker.logs import monitor_log
from streamdrift.worker.status import JoinStatus
from streamdrift.worker.store import Epoch

_RETRY_AFTER = 2.0


class JoinThread:
    """Lasts as long as the worker judges the monitor's windows in one epoch."""

    def __init__(
        self, monitor: Monitor, reference: Reference, cluster: Cluster, epoch: Epoch, muted: Muted
    ) -> None:
        self.muted = muted
        """The caller keeps this up to date."""
        self.status: JoinStatus | None = None
        self.blind: str | None = "The join of late labels is starting."
        """Why performance cannot be seen now, if it cannot."""
        self._monitor, self._cluster = monitor, cluster
        self._new_task = partial(JoinTask, monitor, reference, cluster.for_monitor(monitor), epoch)
        self._alerts: deque[Alert] = deque()
        self._failure: Exception | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"join-{monitor.name}", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Store what has been read, if the brokers answer, and stop."""
        self._stopping.set()
        self._thread.join()

    def take_alerts(self) -> list[Alert]:
        """Return the alerts published since the last call, or raise what ended the join."""
        if self._failure is not None:
            raise self._failure
        return [self._alerts.popleft() for _ in range(len(self._alerts))]

    def _run(self) -> None:
        failed = False
        while self._is_wanted():
            try:
                if failed:  # One of the monitor's topics may have been deleted.
                    with suppress(StreamdriftError):  # The brokers may still be down.
                        ensure_topics(self._monitor, self._cluster)
                with closing(self._new_task()) as task:
                    self._serve(task)
            except Unavailable as error:
                failed, self.status, self.blind = True, None, str(error)
                monitor_log(self._monitor).warning("%s Starting the join of labels again.", error)
                self._stopping.wait(_RETRY_AFTER)
            except Exception as error:  # noqa: BLE001
                self._failure = error
                return

    def _serve(self, task: JoinTask) -> None:
        task.restore(self._is_wanted)
        if not self._is_wanted():
            return
        while self._is_wanted():
            self._alerts += task.turn(self.muted)
            self.status = task.status()
            self.blind = self.status.blind
        task.store()

    def _is_wanted(self) -> bool:
        return not self._stopping.is_set()
