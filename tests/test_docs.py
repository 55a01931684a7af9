"""Runs the examples in the README and in every page under docs/.

A page's `sh` and `python` blocks run in order, in a fresh folder that holds `topologies/` and the
files of `tests.loans.write_project`. Python blocks share their variables. `pip`, `uv`, `git`,
`make` and `docker` do nothing. A `yaml` block must be a valid monitor file, or part of one. A
block whose first line is a comment such as `# monitor.yaml` or `# app.py` is also saved so.

A comment on the line before a block, such as `<!-- test: kafka, stays up -->`, changes this:

    kafka         it needs a broker, which $KAFKA_BOOTSTRAP names
    stays up      it runs until the page's end, and must not have stopped by then
    exits N       it ends with that status
    skip, REASON  it cannot run here

Examples reach only what the test set up: each URL, and each variable named like one, is pointed at
a local server, and each `bootstrap.servers` at the test's broker.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from streamdrift.config import load_monitor
from tests import loans
from tests.broker import Kafka, unique
from tests.waiting import eventually

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

FENCE = re.compile(r"(?:<!-- test: ([^\n]*?) -->\s*?\n)?^( *)```(\w*)\n(.*?)^\2```", re.M | re.S)
MARKS = re.compile(r"skip, .+|((kafka|stays up|exits \d)(, |$))*")
LANGUAGES = {"sh": "sh", "bash": "sh", "shell": "sh", "python": "python", "yaml": "yaml"}
SHOWN_ONLY = {"text", "json", "jsonc", "csv", "properties", "promql", "mermaid", "diff"}
SET_UP = "".join(f"{name}() {{ :; }}\n" for name in ("pip", "pipx", "uv", "git", "make", "docker"))
SECONDS_UP = 3


@dataclass
class Block:
    line: int
    marks: str
    language: str
    code: str


def blocks(page):
    text = page.read_text()
    return [
        Block(text.count("\n", 0, m.start(3)) + 1, m[1] or "", m[3], textwrap.dedent(m[4]))
        for m in FENCE.finditer(text)
    ]


def runnable(page):
    return [b for b in blocks(page) if b.language in LANGUAGES and not b.marks.startswith("skip")]


def needs_kafka(page):
    return any("kafka" in block.marks for block in runnable(page))


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Reader:
    """Follows one page, in the current folder."""

    def __init__(self, page, broker, sink, stack):
        self.page, self.broker, self.sink, self.stack = page, broker, sink, stack
        self.variables = {"__name__": "example", "__file__": str(Path("example.py").resolve())}
        self.staying = []
        self.suffix = Path.cwd().name.removeprefix("loans")

    def confine(self, text):
        """Point text at the test's own servers, and keep its topics apart from other pages'."""
        text = re.sub(r"https?://[\w.:@-]+", self.sink, text)
        text = re.sub(r"(bootstrap\.servers['\"]?: +['\"]?)[\w.:,${}-]*[\w}]", self._broker, text)
        text = re.sub(r"(?<=[ =])(localhost|127\.0\.0\.1):9092\b", self.broker, text)
        return re.sub(r"^(name| +topic): ([\w.-]+)", rf"\1: \2{self.suffix}", text, flags=re.M)

    def _broker(self, match):
        return match[1] + self.broker

    def follow(self, block):
        where = f"{self.page.name}, line {block.line}"
        code, language = self.confine(block.code), LANGUAGES[block.language]
        named = re.match(r"# ([\w/.-]+\.(?:ya?ml|py))\b", code)
        if named:
            Path(named[1]).write_text(code)
        if language == "yaml":
            self.validate(code, whole=bool(named))
        elif "stays up" in block.marks:
            self.start(where, language, code)
        elif language == "python":
            exec(compile(code, where, "exec"), self.variables)
        else:
            done = subprocess.run(command(language, code), capture_output=True, text=True)
            status = re.search(r"exits (\d)", block.marks)
            assert done.returncode == (int(status[1]) if status else 0), f"{where}: {done.stderr}"
            assert "Traceback" not in done.stderr, f"{where}: {done.stderr}"

    def validate(self, code, whole):
        document = yaml.load(code, yaml.BaseLoader)
        if not whole and not {"name", "input", "window"} <= document.keys():
            base = yaml.safe_load(loans.MONITOR)
            if document.get("window", {}).keys() & {"every", "rows"}:
                del base["window"]
            if document.get("input", {}).keys() & {"numeric", "categorical"}:
                del base["input"]
            for key, value in document.items():
                base[key] = base.get(key, {}) | value if isinstance(value, dict) else value
            code = yaml.safe_dump(base)
        Path("fragment.yaml").write_text(code)
        load_monitor("fragment.yaml")

    def start(self, where, language, code):
        log = Path(f"output-{len(self.staying)}.log")
        with log.open("wb") as file:
            process = subprocess.Popen(
                command(language, code), stdout=file, stderr=file, start_new_session=True
            )
        self.stack.callback(stop, process)
        self.staying.append((where, process, log))
        if re.search(r"streamdrift run |faust ", code):
            eventually(lambda: process.poll() is not None or self.has_alerts_topic())
        with suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS_UP)

    def has_alerts_topic(self):
        topics = Kafka(self.broker).admin().list_topics(timeout=30).topics
        return any(topic.endswith(f"{self.suffix}.drift.alerts") for topic in topics)

    def finish(self):
        for where, process, log in self.staying:
            assert process.poll() is None, f"{where} stopped: {log.read_text()}"
            assert "Traceback" not in log.read_text(), f"{where}: {log.read_text()}"


def command(language, code):
    if language == "python":
        return [sys.executable, "-c", code]
    return ["bash", "-e", "-o", "pipefail", "-c", SET_UP + code]


def stop(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.fixture(scope="module")
def sink():
    with ThreadingHTTPServer(("127.0.0.1", 0), Sink) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return loans.write_project(tmp_path_factory.mktemp("project"))


@pytest.fixture
def no_broker():
    """An address that is ours, and at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_says_what_it_is(page):
    found = blocks(page)
    assert sum(bool(block.marks) for block in found) == page.read_text().count("<!-- test:")
    for block in found:
        assert block.language in LANGUAGES.keys() | SHOWN_ONLY, f"line {block.line}"
        assert MARKS.fullmatch(block.marks), f"line {block.line}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:|#)([^)#]+)", FENCE.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.kafka] * needs_kafka(page))
        for page in PAGES
        if runnable(page)
    ],
)
def test_the_examples_run(page, project, sink, no_broker, tmp_path, monkeypatch, request):
    # `init` names a monitor after its folder, so the folder's name must be the page's own too.
    folder = shutil.copytree(project, tmp_path / unique("loans"))
    shutil.copytree(ROOT / "topologies", folder / "topologies")
    kafka = request.getfixturevalue("kafka") if needs_kafka(page) else None
    broker = kafka.address if kafka else no_broker
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("KAFKA_BOOTSTRAP", broker)
    for name in re.findall(r"\$\{?(\w*(?:URL|WEBHOOK)\w*)", page.read_text()):
        monkeypatch.setenv(name, sink)

    with ExitStack() as stack:
        reader = Reader(page, broker, sink, stack)
        for path in folder.rglob("*.yaml"):
            path.write_text(reader.confine(path.read_text()))
        if kafka:
            kafka.create_topic(load_monitor("monitor.yaml").input.topic)
        for block in runnable(page):
            reader.follow(block)
        reader.finish()
