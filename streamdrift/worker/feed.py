"""One monitor's latest windows and incidents, read from its topics for the live page."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from streamdrift.config import Monitor
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.following import published_topic
from streamdrift.kafka.history import AlertLog
from streamdrift.kafka.recent import RecentRecords
from streamdrift.records.events import Alert, PerformanceResult, Result
from streamdrift.reference import Reference
from streamdrift.report import Timeline, page
from streamdrift.report.facts import WindowFacts
from streamdrift.report.page_model import PageModel
from streamdrift.report.payload import pack
from streamdrift.report.run_summary import Incident
from streamdrift.report.style import Json

# The windows that a page shows, and the results read back to find them among their revisions.
WINDOWS = 500
_READ_BACK = 2 * WINDOWS

# In seconds. A longer search for history goes on with the next request.
_LONGEST_SEARCH = 1.0
_LONGEST_WAIT = 1.5


@dataclass(frozen=True)
class Snapshot:
    """What the topics held at the last read. Any thread may use it."""

    version: str
    story: str
    data: Json
    scope: list[str]
    recent: str
    latest: Result | None
    caveats: list[str]
    """Of the latest window."""
    written: int | None
    """When the newest result was published, in milliseconds."""
    firing: list[Alert]
    """For each open incident its latest alert, with the window in which it began or came back."""


class Feed:
    """It reads on a thread of its own, so that a broker that hangs holds up no request."""

    def __init__(self, monitor: Monitor, reference: Reference) -> None:
        self.monitor, self.reference = monitor, reference
        self.snapshot: Snapshot | None = None
        self.trouble: StreamdriftError | None = None
        """Why the last read failed, if it did."""
        self._thread = ThreadPoolExecutor(1, "live-page")
        self._reading: Future[None] | None = None
        self._clients = ExitStack()
        self._timeline: Timeline | None = None
        self._alerts: AlertLog | None = None
        self._results: list[RecentRecords[Any]] = []
        self._changed = False

    async def refresh(self) -> None:
        """Start a read unless one is under way, and give it a moment to finish."""
        if self._reading is None or self._reading.done():
            self._reading = self._thread.submit(self._read)
        done, _ = await asyncio.wait([asyncio.wrap_future(self._reading)], timeout=_LONGEST_WAIT)
        for each in done:
            each.result()

    def close(self) -> None:
        self._thread.submit(self._clients.close)
        self._thread.shutdown(wait=False)

    def _read(self) -> None:
        timeline = self._timeline = self._timeline or Timeline(
            self.monitor, self.reference, WINDOWS
        )
        try:
            self._take_in(timeline)
            self.trouble = None
        except StreamdriftError as error:
            self.trouble = error
        if self._changed or (self.snapshot is None and self.trouble is None):
            self.snapshot, self._changed = self._describe(timeline), False

    def _take_in(self, timeline: Timeline) -> None:
        alerts = self._alerts = self._alerts or self._connect()
        published = alerts.past()
        while published or (published := alerts.poll()):
            alert, _, written = published.pop(0)
            timeline.published[alert.id], self._changed = written, True
            timeline.add(alert)
        for topic in self._results:
            for result in topic.read(_LONGEST_SEARCH):
                self._changed = True
                timeline.add(result)

    def _connect(self) -> AlertLog:
        monitor, cluster = self.monitor, Cluster.of(self.monitor)
        results = published_topic(cluster, monitor, "results", wait=False)
        alerts = self._clients.enter_context(closing(AlertLog(cluster, monitor)))
        self._results = [RecentRecords(cluster, monitor, results, Result, _READ_BACK)]
        if "performance" in monitor.topic_roles:
            late = monitor.topic("performance")
            self._results.append(
                RecentRecords(cluster, monitor, late, PerformanceResult, _READ_BACK)
            )
        for each in self._results:
            self._clients.callback(each.close)
        return alerts

    def _describe(self, timeline: Timeline) -> Snapshot:
        model = PageModel(timeline, live=True)
        incidents, latest = timeline.summary.incidents.values(), model.latest
        return Snapshot(
            version=uuid4().hex,
            story=page.render("story.html", model=model),
            data=pack(timeline, model),
            scope=model.scope,
            recent=model.recent,
            latest=latest.result if latest else None,
            caveats=WindowFacts(timeline).caveats(latest) if latest else [],
            written=self._results[0].written,
            firing=[_since_onset(each) for each in incidents if each.resolved is None],
        )


def _since_onset(incident: Incident) -> Alert:
    alerts = incident.alerts
    onset = max((at + 1 for at, each in enumerate(alerts) if each.state == "resolved"), default=0)
    return replace(alerts[-1], window=alerts[onset].window)
