"""The live page, served by a real worker and opened in a real browser."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from streamdrift.worker import live
from streamdrift.worker.status import MonitorStatus
from tests.browser import PHONE, chromium, fits_its_width, visit  # noqa: F401
from tests.worker.fleet import minutes

PATIENTLY = {"timeout": 30_000}


def test_the_page_follows_the_stream_and_keeps_the_readers_choice(fleet_of, visit):  # noqa: F811
    fleet, other = fleet_of(), fleet_of()
    worker = fleet.start(fleet.file, other.file, http="127.0.0.1:0")
    url = worker.says("the live page")["url"]
    page = visit(url)
    expect(page.locator("h1")).to_have_text("No results yet")

    fleet.send(minutes(0, 4) + minutes(4, 7, shift=2))
    expect(page.locator("h1")).to_have_text("Drift since 2023-11-14 22:18", **PATIENTLY)
    page.locator(".incident a", has_text="x0 rose").first.click()
    expect(page.locator("#window-name")).to_have_text("2023-11-14 22:18")
    expect(page.locator("#feature option:checked")).to_have_text("x0")
    page.select_option("#feature", label="c0")

    fleet.send(minutes(7, 11))
    expect(page.locator(".lede")).to_contain_text("3 of the last 11 windows", **PATIENTLY)
    expect(page.locator("h1")).to_have_text("No drift now", **PATIENTLY)
    expect(page.locator("#window")).to_have_attribute("max", "10")
    expect(page.locator("#window-name")).to_have_text("2023-11-14 22:18")
    expect(page.locator("#feature option:checked")).to_have_text("c0")
    page.click("#latest")
    expect(page.locator("#window-name")).to_have_text("2023-11-14 22:24")
    page.click(f"nav >> text={other.name}")
    expect(page.locator(".verdict strong")).to_have_text(other.name)
    page.close()

    phone = visit(url, PHONE)
    assert fits_its_width(phone)
    phone.close()
    with urlopen(f"{url.rstrip('/')}/live/data") as reply:
        version = json.load(reply)["version"]
    with urlopen(f"{url.rstrip('/')}/live/data?version={version}") as reply:
        assert json.load(reply) == {"version": version}


class Quiet:
    """A topic with nothing on it, which notes the thread that opens it and whether it is open."""

    caught_up = True

    def __init__(self, opened):
        self.thread, self.open = threading.current_thread(), True
        opened.append(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open = False

    def poll(self, timeout):
        return []


def on_a_new_loop(coroutine):
    """Playwright may hold this thread's loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def test_topics_are_read_only_while_someone_looks_and_off_the_loop(fleet_of, monkeypatch):
    fleet, opened = fleet_of(), []
    monkeypatch.setattr(live, "Follower", lambda *_: Quiet(opened))
    monkeypatch.setattr(live, "_UNWATCHED", 0.2)

    async def look():
        pages = live.LivePages([MonitorStatus(fleet.monitor, fleet.reference)])
        assert (await pages.get("/", {})).status == 200
        assert opened == []
        await pages.get("/live/data", {})
        assert [each.thread is threading.current_thread() for each in opened] == [False, False]
        async with asyncio.timeout(10):
            while any(each.open for each in opened):
                await asyncio.sleep(0.05)
        await pages.close()

    on_a_new_loop(look())


@pytest.mark.parametrize(
    ("path", "query", "status", "text"),
    [
        ("/", {"monitor": "<b>"}, 404, b"no such monitor"),
        ("/live/other", {}, 404, b"no such page"),
        ("/live/data", {}, 200, b'"problem":"There is no topic'),
    ],
)
def test_what_cannot_be_shown_is_explained(fleet_of, path, query, status, text):
    fleet = fleet_of()

    async def ask():
        pages = live.LivePages([MonitorStatus(fleet.monitor, fleet.reference)])
        reply = await pages.get(path, query)
        await pages.close()
        return reply

    reply = on_a_new_loop(ask())
    assert reply.status == status
    assert text in reply.body
