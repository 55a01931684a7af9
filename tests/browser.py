"""Pages in headless Chromium. Import the `chromium` and `visit` fixtures to use them."""

import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}


# Not for a whole session: playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("Pages are tested in Chromium, which is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """Open a file, offline, or a URL. The page must log no error and ask no other host."""
    contexts, faults = [], []

    def visit(target, device=LAPTOP, **options):
        url = target if isinstance(target, str) else target.as_uri()
        contexts.append(chromium.new_context(offline=url.startswith("file:"), **device, **options))
        page = contexts[-1].new_page()

        def requested(request):
            if urlsplit(request.url).netloc not in ("", urlsplit(url).netloc):
                faults.append(request.url)

        page.on("request", requested)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.goto(url)
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def trace(page, figure, number):
    return page.evaluate("([id, at]) => document.getElementById(id).data[at]", [figure, number])


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
