"""The alerts of any number of monitors, as one stream to show."""

import heapq
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from operator import attrgetter

from streamdrift.delivery.troubles import Troubles
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.following import published_topic
from streamdrift.kafka.history import AlertLog, Published
from streamdrift.kafka.outages import Unavailable
from streamdrift.kafka.pool import ClusterPool
from streamdrift.records.events import Alert

# The threads mostly wait for brokers.
_AT_ONCE = 32


class AlertFeed:
    """A monitor whose alerts cannot be read is tried again, and holds up no other."""

    def __init__(self, troubles: Troubles, *, only_new: bool) -> None:
        self._files = files = troubles.files
        self._troubles = troubles
        self._only_new = only_new
        self._pool = ClusterPool(len(files))
        self._threads = ThreadPoolExecutor(_AT_ONCE)
        self._logs: dict[int, AlertLog] = {}
        self._opening: dict[int, Future[list[Published]]] = {}
        self._open_at = dict.fromkeys(range(len(files)), 0.0)
        self._shown_until = dict.fromkeys(range(len(files)), time.time() * 1_000 * only_new)
        """For each monitor, the timestamp up to which a later attempt leaves alerts out."""

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for each in self._logs.values():
            each.close()

    def past(self) -> list[Alert]:
        """Return the alerts that the topics hold, in the order in which they were written."""
        self._open_those_due()
        wait(self._opening.values())
        return self.poll()

    def poll(self) -> list[Alert]:
        """Return the next alerts, if some have been fetched."""
        self._open_those_due()
        found = []
        for at in range(len(self._files)):
            try:
                published = self._read(at)
            except StreamdriftError as error:
                self._open_at[at] = time.monotonic() + self._troubles.report(at, error)
                if broken := self._logs.pop(at, None):
                    broken.close()
                continue
            self._shown_until[at] = max([self._shown_until[at], *(e.written for e in published)])
            found.append(published)
        return [each.alert for each in heapq.merge(*found, key=attrgetter("written"))]

    def _open_those_due(self) -> None:
        for at in [at for at, due in self._open_at.items() if due <= time.monotonic()]:
            self._opening[at] = self._threads.submit(self._open, at, bool(self._open_at.pop(at)))

    def _open(self, at: int, again: bool) -> list[Published]:
        monitor = self._troubles.address(at, reload=again)
        cluster = self._pool.connect(monitor)
        published_topic(cluster, monitor, "alerts", wait=False)
        self._logs[at] = AlertLog(cluster, monitor, only_new=self._only_new and not again)
        past = self._logs[at].past()
        return [each for each in past if not again or each.written > self._shown_until[at]]

    def _read(self, at: int) -> list[Published]:
        if at in self._opening:
            return self._opening.pop(at).result() if self._opening[at].done() else []
        if at in self._logs:
            with suppress(Unavailable):  # The client waits an outage out.
                return self._logs[at].poll()
        return []
