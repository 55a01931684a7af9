"""The live pages: one for each monitor, with the report's figures, and a table of them all.

No topic is read until someone opens a monitor's page, and the readers close soon after they leave.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import orjson

from streamdrift.report import page, wording
from streamdrift.report.page_model import Verdict
from streamdrift.report.style import Json
from streamdrift.worker.feed import Feed
from streamdrift.worker.record_counts import RecordCounts
from streamdrift.worker.sight import look
from streamdrift.worker.status import Health, MonitorStatus

_UNWATCHED = 120  # Seconds.


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes


@dataclass
class _Watched:
    feed: Feed
    counts: RecordCounts = field(default_factory=RecordCounts)
    timer: asyncio.TimerHandle | None = None


class LivePages:
    def __init__(self, statuses: Iterable[Health]) -> None:
        self._statuses = statuses
        self._watched: dict[str, _Watched] = {}

    async def get(self, path: str, query: Mapping[str, str]) -> Reply:
        monitors = {each.name: each for each in self._statuses}
        name = query.get("monitor") or (next(iter(monitors)) if len(monitors) == 1 else None)
        if name is not None and name not in monitors:
            return _reply("text/plain", b"This worker runs no such monitor.", status=404)
        if path == "/":
            among_others = name is not None and len(monitors) > 1
            return _reply("text/html", page.live_shell(name, among_others=among_others).encode())
        if path == "/live/plotly.js":
            return _reply("text/javascript", page.plotly_script().encode(), cache="max-age=3600")
        if path == "/live/data":
            data = await self._data(monitors[name], query) if name else _overview(monitors.values())
            return _reply("application/json", orjson.dumps(data))
        return _reply("text/plain", b"There is no such page.", status=404)

    def close(self) -> None:
        for name in list(self._watched):
            self._forget(name)

    async def _data(self, status: Health, query: Mapping[str, str]) -> Json:
        """Return the verdict, and the rest of the page unless the browser has this version."""
        snapshot, trouble, counts = None, None, []
        if isinstance(status, MonitorStatus) and "brief" not in query:
            watched = self._watch(status)
            await watched.feed.refresh()
            snapshot, trouble = watched.feed.snapshot, watched.feed.trouble
            counts = watched.counts.describe(status.partitions)
        sight = look(status, snapshot, trouble)
        verdict = replace(sight.verdict, notices=sight.verdict.notices + counts)
        scope = snapshot.scope if snapshot else []
        data = {
            "title": sight.title,
            "live": sight.live,
            "verdict": page.render(
                "verdict.html", monitor=status.name, scope=scope, verdict=verdict
            ),
            "age": sight.age,
            "aged": "the latest window ended",
        }
        if snapshot and snapshot.written and sight.age is None:
            data |= {
                "age": time.time() - snapshot.written / 1_000,
                "aged": "the latest result came",
            }
        if snapshot and snapshot.version != query.get("version"):
            data |= {"version": snapshot.version, "story": snapshot.story, "data": snapshot.data}
        return data

    def _watch(self, status: MonitorStatus) -> _Watched:
        """Return a monitor's feed, and keep it open for a while longer."""
        name, known = status.name, self._watched.get(status.name)
        # A monitor that failed is read from its files again, which may have changed.
        if known and (known.feed.monitor, known.feed.reference.hash) != (
            status.monitor,
            status.reference.hash,
        ):
            self._forget(name)
        if name not in self._watched:
            self._watched[name] = _Watched(Feed(status.monitor, status.reference))
        watched = self._watched[name]
        if watched.timer is not None:
            watched.timer.cancel()
        watched.timer = asyncio.get_running_loop().call_later(_UNWATCHED, self._forget, name)
        return watched

    def _forget(self, name: str) -> None:
        watched = self._watched.pop(name)
        if watched.timer is not None:
            watched.timer.cancel()
        watched.feed.close()


def _overview(statuses: Iterable[Health]) -> Json:
    """Describe every monitor from the worker's own state, without reading a topic."""
    rows = sorted(map(look, statuses), key=lambda each: each.rank)
    tones, troubled = Counter(row.verdict.tone for row in rows), sum(bool(r.firing) for r in rows)
    of_all = f"of {wording.count(len(rows), 'monitor')}"
    said = [f"{tones['blind']} {of_all} cannot see"] if tones["blind"] else []
    if troubled:
        said.append(f"{troubled} {of_all} {'has' if troubled == 1 else 'have'} open incidents")
    flag = "⚠ " if said else ""
    if waiting := sum(not row.live and row.verdict.tone != "blind" for row in rows):
        said.append(f"{waiting} {of_all} {'is' if waiting == 1 else 'are'} starting or standing by")
    headline, *more = said or [f"No open incident in {wording.count(len(rows), 'monitor')}"]
    verdict = Verdict(rows[0].verdict.tone, headline, " ".join(f"{each}." for each in more))
    return {
        "title": f"{flag}{headline}",
        "live": True,
        "verdict": page.render("verdict.html", monitor="All monitors", scope=[], verdict=verdict),
        "story": page.render("monitors.html", rows=rows),
    }


def _reply(kind: str, body: bytes, *, status: int = 200, cache: str = "no-store") -> Reply:
    headers = {
        "Content-Type": f"{kind}; charset=utf-8",
        "Cache-Control": cache,
        "X-Content-Type-Options": "nosniff",
    }
    return Reply(status, headers, body)
