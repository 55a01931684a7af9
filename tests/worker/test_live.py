"""The live pages, served by a real worker and opened in a real browser."""

# ruff: noqa: F811

import asyncio
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest
from playwright.sync_api import expect

from streamdrift.config.base import HOUR
from streamdrift.worker import controlling, live
from streamdrift.worker.status import MonitorStatus
from tests.broker import unique
from tests.browser import PHONE, chromium, fits_its_width, visit  # noqa: F401
from tests.kafka.secured import SecuredBroker
from tests.kafka.test_security import prepare
from tests.worker.fleet import EPOCH, Fleet, events, minutes

PATIENTLY = {"timeout": 60_000}
CALM = "No drift, but no recent window"  # The tests' event times lie years back.


def serve(fleet, *files):
    worker = fleet.start(*files, http="127.0.0.1:0")
    return worker, worker.says("the live page")["url"]


def says(page, headline):
    expect(page.locator("h1")).to_have_text(headline, **PATIENTLY)


def shows(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text, **PATIENTLY)


def test_the_page_follows_the_stream_and_keeps_the_readers_choice(fleet_of, visit):
    fleet = fleet_of()
    worker, url = serve(fleet)
    page = visit(url)
    says(page, "No results yet")

    fleet.send(minutes(0, 4) + minutes(4, 7, shift=2))
    says(page, "Drift in x0 since 2023-11-14 22:18")
    assert page.title().startswith("⚠ Drift in x0")
    shows(
        page, ".incident.open code", f"streamdrift rows MONITOR {fleet.alerts()[0]['incident'][:8]}"
    )
    link = page.locator(".incident a", has_text="x0 rose").first
    link.click()
    expect(page.locator("#window-name")).to_have_text("2023-11-14 22:18")
    expect(page.locator("#feature option:checked")).to_have_text("x0")
    page.select_option("#feature", label="c0")
    link.focus()

    fleet.send(minutes(7, 11))
    shows(page, ".lede", "3 of the last 11 windows")
    says(page, CALM)
    assert page.title() == f"{CALM} · {fleet.name}"
    shows(page, ".incident.ended .state", "resolved")
    expect(link).to_be_focused()
    expect(page.locator("#window")).to_have_attribute("max", "10")
    expect(page.locator("#window-name")).to_have_text("2023-11-14 22:18")
    expect(page.locator("#feature option:checked")).to_have_text("c0")
    page.click("#latest")
    expect(page.locator("#window-name")).to_have_text("2023-11-14 22:24")
    page.set_viewport_size(PHONE["viewport"])
    expect(page.locator("#features .main-svg").first).to_have_attribute("width", "358")
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")

    version = json.loads(worker.get("/live/data")[1])["version"]
    assert "data" not in json.loads(worker.get(f"/live/data?version={version}")[1])


def test_the_page_says_what_keeps_the_monitor_from_seeing(fleet_of, visit):
    fleet = fleet_of()
    worker, url = serve(fleet)
    fleet.send(minutes(0, 2))
    page = visit(url, worker_stops=True)
    says(page, CALM)
    shows(page, "#age", re.compile(r"the latest window ended [\d,]+ d"))

    fleet.send(minutes(2, 3, rows=20))
    says(page, "Cannot see: windows are too thin")
    shows(page, ".lede", "20 rows, and a verdict needs 30")

    fleet.send([b"junk"] * 6 + minutes(3, 4))
    shows(page, ".verdict", re.compile(r"6 were rejected \(1.0%\).*Leading reasons: .*JSON"))
    fleet.send([b"junk"] * 466 + minutes(4, 5))
    says(page, "Cannot see: most records are rejected")
    shows(page, ".verdict", re.compile(r"472 were rejected \(36.5%\).* In the last \d+ s"))

    worker.freeze()
    says(page, "Cannot see: the worker does not answer")
    expect(page.locator("#pulse")).to_have_text("Not live")
    worker.thaw()
    expect(page.locator("#pulse")).to_have_text("Live", **PATIENTLY)
    worker.kill()
    shows(page, ".lede", "It may have stopped")
    assert page.title().startswith("⚠ Cannot see")


def test_only_a_recent_window_is_called_calm_and_a_thin_one_says_so(fleet_of, visit):
    fleet = fleet_of()
    fleet.file = fleet.configure(window={"every": "1h"})
    _, url = serve(fleet)
    hour = (int(time.time()) - 1) // 3_600 * 3_600 - EPOCH
    fleet.send(events(np.linspace(hour - 7_200, hour, 40, endpoint=False)))
    page = visit(url)
    says(page, "No drift now, on thin windows")
    shows(page, ".verdict", "it has 20 rows, and a verdict needs 30")


def test_an_outage_of_the_input_has_its_own_times(fleet_of, visit):
    fleet = fleet_of(alerts={"no_data": True, "silence": "2s"})
    _, url = serve(fleet)
    began = datetime.now(UTC).replace(microsecond=0)
    fleet.send(minutes(0, 2))
    page = visit(url)
    says(page, "Cannot see: no data")
    resumed = datetime.now(UTC).replace(microsecond=0)
    fleet.send(events(np.full(50, time.time() - EPOCH)))
    steps = page.locator(".incident.ended .step .caption")
    expect(steps).to_have_count(2, **PATIENTLY)
    times = (re.search(r"\d[\d :-]+\d", text)[0] for text in steps.all_text_contents())
    fired, resolved = (datetime.fromisoformat(f"{each}Z") for each in times)
    assert began <= fired <= resumed <= resolved


def test_accepts_mutes_a_refit_and_a_worker_that_stands_by(fleet_of, visit):
    fleet = fleet_of()
    old, url = serve(fleet)
    fleet.send(minutes(0, 2) + minutes(2, 8, shift=2))
    page = visit(url)
    shows(page, "#incidents", "open")
    controlling.mute(fleet.monitor, ["c0"], HOUR, "<b>known</b>")
    controlling.accept(fleet.monitor, fleet.reference, [], None, None, "new market")
    shows(page, ".verdict", re.compile("Muted c0 until .*<b>known</b>"))
    shows(page, ".verdict", re.compile("Accepted every feature .*new market"))
    shows(page, ".incident.ended .state", "accepted")
    fleet.send(minutes(8, 9, shift=2) + minutes(9, 11, shift=-2))
    shows(page, "#distribution-notes", "judged against an accepted or rolling baseline")
    shows(page, "#incidents > .caption", "1 open")
    page.close()

    _, url = serve(fleet, fleet.configure(seed=1))
    page = visit(url)
    says(page, "Standing by on another reference or window")
    expect(page.locator("#pulse")).to_have_text("Not live")
    old.stop()
    shows(page, "#incidents", "closed by a refit")


def test_many_monitors_have_one_table_and_each_keeps_its_history(fleet_of, kafka, visit):
    shared = {"topics": {"results": kafka.create_topic()}}
    quiet, drifting, broken = fleet_of(**shared), fleet_of(**shared), fleet_of(topic=unique())
    _, url = serve(quiet, quiet.file, drifting.file, broken.file)
    quiet.send(minutes(0, 5))
    drifting.send(minutes(0, 3, shift=2))
    page = visit(url, PHONE)
    now = ["Cannot see: the monitor cannot run", "Drift in x0", CALM]
    expect(page.locator(".monitors strong")).to_have_text(now, **PATIENTLY)
    expect(page.locator(".monitors a")).to_have_text([broken.name, drifting.name, quiet.name])
    says(page, "1 of 3 monitors cannot see")
    assert fits_its_width(page)

    results = [message.value() for message in quiet.messages("results")]
    busy = next(each for each in results if drifting.name.encode() in each)
    kafka.produce(quiet.monitor.topic("results"), [busy] * 3_500)
    page.click(f"text={quiet.name}")
    shows(page, ".lede", "None of the last 5 windows drifted")
    page.click("text=All monitors")
    says(page, "1 of 3 monitors cannot see")


def test_a_refused_topic_and_then_a_broker_that_stops(java, tmp_path, visit):
    with SecuredBroker(tmp_path) as broker:
        blocks = {"topic": unique(), "kafka": broker.scram("viewer")}
        with Fleet(broker, tmp_path, **blocks) as fleet:
            prepare(broker, fleet.monitor, "viewer")
            fleet.spread(minutes(0, 3), 2)
            _, url = serve(fleet)
            page = visit(url)
            says(page, "This page cannot read the monitor's topics")
            shows(page, ".lede", re.compile(f"{fleet.monitor.topic('results')}.*ACL"))
            broker.allow("viewer", "read", "TOPIC", fleet.monitor.topic("results"))
            says(page, CALM)

            broker.kill()
            for _ in range(2):
                says(page, "Cannot see: Kafka does not answer")
                expect(page.locator("#pulse")).to_have_text("Not live")
                shows(page, "#age", "ago")
                page.reload()
            page.close()


def on_a_new_loop(coroutine):
    """Playwright may hold this thread's loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def test_topics_are_read_only_while_someone_looks(fleet_of, monkeypatch):
    fleet = fleet_of()
    monkeypatch.setattr(live, "_UNWATCHED", 2)

    def readers():
        return [each for each in threading.enumerate() if each.name.startswith("live-page")]

    async def look():
        pages = live.LivePages([MonitorStatus(fleet.monitor, fleet.reference)])
        before = set(readers())
        await pages.get("/", {})
        await pages.get("/live/data", {"brief": "1"})
        assert set(readers()) <= before
        asked = asyncio.create_task(pages.get("/live/data", {}))
        await asyncio.sleep(0)
        assert set(readers()) - before
        await asked
        async with asyncio.timeout(30):
            while set(readers()) - before:
                await asyncio.sleep(0.05)

    on_a_new_loop(look())


@pytest.mark.parametrize(
    ("path", "query", "status", "text"),
    [
        ("/", {"monitor": "<b>"}, 404, b"no such monitor"),
        ("/live/other", {}, 404, b"no such page"),
        ("/live/data", {}, 200, b"There is no topic"),
    ],
)
def test_what_cannot_be_shown_is_explained(fleet_of, path, query, status, text):
    fleet = fleet_of()

    async def ask():
        pages = live.LivePages([MonitorStatus(fleet.monitor, fleet.reference)])
        async with asyncio.timeout(30):
            while text not in (reply := await pages.get(path, query)).body:
                await asyncio.sleep(0.05)
        pages.close()
        return reply

    assert on_a_new_loop(ask()).status == status
