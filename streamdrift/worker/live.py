"""The live page: the report's figures, drawn from a monitor's results and alerts topics.

Nothing is read until someone opens the page, and the readers close soon after the last one leaves.
All the work runs on one thread of its own, off the event loop.
"""

import asyncio
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import orjson

from streamdrift.config import Monitor
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.following import Follower
from streamdrift.records.events import Alert, Result
from streamdrift.reference import Reference
from streamdrift.report import Timeline, page
from streamdrift.report.run_summary import BacktestNotes
from streamdrift.worker.status import Health, MonitorStatus

# The windows that a page shows, and the messages read back to find them among their revisions.
WINDOWS = 500
_READ_BACK = 2 * WINDOWS

# In seconds.
_UNWATCHED = 120
_LONGEST_READ = 2.0
_FRESH = 1.0


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes


class LivePages:
    def __init__(self, statuses: Iterable[Health]) -> None:
        self._statuses = statuses
        self._feeds: dict[str, _Feed] = {}
        self._thread = ThreadPoolExecutor(1, "live-page")
        self._timer: asyncio.TimerHandle | None = None

    async def get(self, path: str, query: Mapping[str, str]) -> Reply:
        loop = asyncio.get_running_loop()
        if self._timer is not None:
            self._timer.cancel()
        self._timer = loop.call_later(_UNWATCHED, self._thread.submit, self._close_feeds, 0)
        return await loop.run_in_executor(self._thread, self._answer, path, query)

    async def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            await asyncio.wrap_future(self._thread.submit(self._close_feeds, 0))
        self._thread.shutdown(wait=False)

    def _answer(self, path: str, query: Mapping[str, str]) -> Reply:
        self._close_feeds(_UNWATCHED)
        monitors = {each.name: each for each in self._statuses}
        loaded = (name for name, each in monitors.items() if isinstance(each, MonitorStatus))
        name = query.get("monitor") or next(loaded, next(iter(monitors)))
        if name not in monitors:
            return _reply("text/plain", b"This worker runs no such monitor.", status=404)
        if path == "/":
            return _reply("text/html", page.live_shell(list(monitors), name).encode())
        if path == "/live/plotly.js":
            return _reply("text/javascript", page.plotly_script().encode(), cache="max-age=3600")
        if path == "/live/data":
            return _reply("application/json", self._data(monitors[name], query.get("version", "")))
        return _reply("text/plain", b"There is no such page.", status=404)

    def _data(self, status: Health, version: str) -> bytes:
        """Return the page's content, or only its version if the browser has that one."""
        name = status.name
        try:
            if status.failure or not isinstance(status, MonitorStatus):
                raise StreamdriftError(" ".join(status.causes.values()))
            if name not in self._feeds:
                self._feeds[name] = _Feed(status.monitor, status.reference)
            feed = self._feeds[name]
            feed.read()
        except StreamdriftError as error:
            if broken := self._feeds.pop(name, None):
                broken.close()
            return orjson.dumps({"version": version, "problem": str(error)})
        return orjson.dumps({"version": version}) if version == feed.version else feed.content()

    def _close_feeds(self, unread: float) -> None:
        """Close the feeds that nobody has read for so many seconds."""
        for name, feed in list(self._feeds.items()):
            if time.monotonic() - feed.read_at >= unread:
                self._feeds.pop(name).close()


class _Feed:
    """One monitor's latest windows and incidents."""

    def __init__(self, monitor: Monitor, reference: Reference) -> None:
        self.version = uuid4().hex
        self.read_at = -float("inf")
        self._timeline = Timeline(monitor, reference, limit=WINDOWS)
        self._content: bytes | None = None
        with ExitStack() as stack:
            self._followers: list[Follower[Any]] = [
                stack.enter_context(Follower(monitor, Alert, _READ_BACK)),
                stack.enter_context(Follower(monitor, Result, _READ_BACK)),
            ]
            self.close = stack.pop_all().close

    def read(self) -> None:
        """Take in what is new. A backlog is spread over several requests."""
        if time.monotonic() - self.read_at < _FRESH:
            return
        for follower in self._followers:
            deadline = time.monotonic() + _LONGEST_READ
            while time.monotonic() < deadline:
                events = follower.poll(0.05)
                for event in events:
                    self._timeline.add(event)
                    self.version, self._content = uuid4().hex, None
                if not events and follower.caught_up:
                    break
        self.read_at = time.monotonic()

    def content(self) -> bytes:
        if self._content is None:
            story, data = page.content(self._timeline, BacktestNotes(), live=True)
            self._content = orjson.dumps({"version": self.version, "story": story, "data": data})
        return self._content


def _reply(kind: str, body: bytes, *, status: int = 200, cache: str = "no-store") -> Reply:
    headers = {
        "Content-Type": f"{kind}; charset=utf-8",
        "Cache-Control": cache,
        "X-Content-Type-Options": "nosniff",
    }
    return Reply(status, headers, body)
