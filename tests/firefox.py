"""A page in headless Firefox. Playwright needs a patched build, so this speaks WebDriver BiDi."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import aiohttp

from tests.browser import program
from tests.waiting import eventually

_WHEN_READY = """(async () => {
  while (!document.body.dataset.ready) await new Promise((resume) => setTimeout(resume, 50));
  return JSON.stringify(%s);
})()"""


def evaluate(url, expression, folder):
    """Return an expression's value once the page is ready, and the errors that it logged."""
    profile = folder / "firefox"
    profile.mkdir()
    options = ["--headless", "--offline", "--profile", profile, "--remote-debugging-port", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program("firefox-esr", "firefox"), *options], **quiet) as process:
        try:
            file = profile / "WebDriverBiDiServer.json"
            server = json.loads(eventually(lambda: file.exists() and file.read_text(), 120))
            address = f"ws://{server['ws_host']}:{server['ws_port']}/session"
            with ThreadPoolExecutor(1) as thread:  # Playwright may hold this thread's loop.
                asked = asyncio.wait_for(_ask(address, url, expression), 150)
                return thread.submit(asyncio.run, asked).result()
        finally:
            process.terminate()


async def _ask(address, url, expression):
    errors = []
    async with aiohttp.ClientSession() as session, session.ws_connect(address) as socket:

        async def call(method, **params):
            await socket.send_json({"id": 0, "method": method, "params": params})
            while (message := await socket.receive_json())["type"] == "event":
                if message["params"]["level"] == "error":
                    errors.append(message["params"]["text"])
            assert message["type"] == "success", message
            return message["result"]

        await call("session.new", capabilities={})
        await call("session.subscribe", events=["log.entryAdded"])
        tab = (await call("browsingContext.create", type="tab"))["context"]
        await call("browsingContext.navigate", context=tab, url=url, wait="complete")
        script = {"expression": _WHEN_READY % expression, "awaitPromise": True}
        answer = await call("script.evaluate", target={"context": tab}, **script)
        return json.loads(answer["result"]["value"]), errors
