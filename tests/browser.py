"""Pages in headless Chromium. Import the `chromium`, `visit` and `show` fixtures to use them."""

import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from streamdrift.report import Timeline, write_report

LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}


# Not for a whole session: playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """Open a file, offline, or a URL. The page must log no error and ask no other host."""
    contexts, faults = [], []

    def visit(target, device=LAPTOP, *, worker_stops=False, **options):
        url = target if isinstance(target, str) else target.as_uri()
        contexts.append(chromium.new_context(offline=url.startswith("file:"), **device, **options))
        page = contexts[-1].new_page()

        def requested(request):
            if urlsplit(request.url).netloc not in ("", urlsplit(url).netloc):
                faults.append(request.url)

        def logged(said):
            if said.type == "error" and not (worker_stops and "net::ERR_" in said.text):
                faults.append(said.text)

        page.on("request", requested)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", logged)
        page.goto(url)
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def show(visit, tmp_path):
    """Open the report of a backtest or of a timeline."""

    def show(source, *arguments, **options):
        path = tmp_path / "report.html"
        write_report(source, path) if isinstance(source, Timeline) else source.report(path)
        return visit(path, *arguments, **options)

    return show


def program(*names):
    """Return the path of the first of these that is installed."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"Pages are tested in {names[0]}, which is not on the PATH")
    return path


def trace(page, figure, number):
    return page.evaluate("([id, at]) => document.getElementById(id).data[at]", [figure, number])


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
