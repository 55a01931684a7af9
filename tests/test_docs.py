"""Runs the examples in the README and in every page under docs/.

A page's `sh` and `python` blocks run in order, in a fresh folder that holds `topologies/` and the
files of `tests.samples`. Python blocks share their variables. `pip`, `uv`, `git`,
`make` and `docker` do nothing. A `yaml` block must be a valid monitor file, or part of one. A
block whose first line is a comment such as `# monitor.yaml` or `# app.py` is also saved so.

A comment on the line before a block, such as `<!-- test: kafka, stays up -->`, changes this:

    kafka         it needs a broker, which $KAFKA_BOOTSTRAP names
    stays up      it runs until the page's end, and must not have stopped by then
    exits N       it ends with that status
    skip, REASON  it cannot run here
    output        it is what the example before it prints

An `output` block holds whole, consecutive lines of that output, and `…` stands for whatever it
leaves out. Spacing and line breaks may differ. After an example that stays up, the test waits for
those lines. Ids vary, so pages give every incident the id below: it means the one last shown.

Examples reach only what the test set up: each URL, and each variable named like one, is pointed at
a local server, and each `bootstrap.servers` at the test's broker.
"""

import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from streamdrift.config import load_monitor
from tests import loans
from tests.broker import Kafka, unique
from tests.samples import write_samples
from tests.waiting import eventually

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

FENCE = re.compile(r"(?:<!-- test: ([^\n]*?) -->\s*?\n)?^( *)```(\w*)\n(.*?)^\2```", re.M | re.S)
MARKS = re.compile(r"skip, .+|output|((kafka|stays up|exits \d)(, |$))*")
LANGUAGES = {"sh": "sh", "bash": "sh", "shell": "sh", "python": "python", "yaml": "yaml"}
SHOWN_ONLY = {"text", "json", "jsonc", "csv", "properties", "promql", "mermaid", "diff"}
SET_UP = "".join(f"{name}() {{ :; }}\n" for name in ("pip", "pipx", "uv", "git", "make", "docker"))
SECONDS_UP = 3
SECONDS_FOR_OUTPUT = 180  # A backlog's alerts wait for `window.idle`, 30 s, on any machine.
INCIDENT = "5c1f0b7e9a2d4c63b8e01f27"
SHORT_ID = INCIDENT[:8]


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
    return [
        block
        for block in blocks(page)
        if block.marks == "output"
        or (block.language in LANGUAGES and not block.marks.startswith("skip"))
    ]


def find_lines(shown, printed):
    """Return the match of an `output` block in what was printed, or None."""
    pieces = re.split(f"…|{INCIDENT}|{SHORT_ID}", shown)
    pattern = ".*?".join(r"\s+".join(map(re.escape, piece.split())) for piece in pieces)
    return re.search(rf"^ *{pattern} *$", printed, re.M | re.S)


def anchors(page):
    """Return the fragments that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Return each link within the project as the path that it leads to, and its fragment."""
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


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
        self.printed = None
        """What the latest example printed, or the path of its log if it stays up."""
        self.incident = INCIDENT
        self.suffix = Path.cwd().name.removeprefix("loans")

    def confine(self, text):
        """Point text at the test's own servers, and keep its topics apart from other pages'."""
        text = re.sub(r"https?://[\w.:@-]+", self.sink, text)
        text = re.sub(r"(bootstrap\.servers['\"]?: +['\"]?)[\w.:,${}-]*[\w}]", self._broker, text)
        text = re.sub(r"(?<=[ =])(localhost|127\.0\.0\.1):9092\b", self.broker, text)
        text = re.sub(r"--(name|topic|labels-topic) [\w.-]+", rf"\g<0>{self.suffix}", text)
        text = text.replace(SHORT_ID, self.incident[: len(SHORT_ID)])
        return re.sub(r"^(name| +topic): ([\w.-]+)", rf"\1: \2{self.suffix}", text, flags=re.M)

    def _broker(self, match):
        return match[1] + self.broker

    def follow(self, block):
        where = f"{self.page.name}, line {block.line}"
        if block.marks == "output":
            self.compare(where, block.code)
            return
        code, language = self.confine(block.code), LANGUAGES[block.language]
        named = re.match(r"# ([\w/.-]+\.(?:ya?ml|py))\b", code)
        if named:
            Path(named[1]).write_text(code)
        if language == "yaml":
            self.validate(code, whole=bool(named))
        elif "stays up" in block.marks:
            self.start(where, language, code)
        elif language == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, where, "exec"), self.variables)
            self.printed = printed.getvalue()
        else:
            done = subprocess.run(
                command(language, code), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            self.printed = done.stdout
            status = re.search(r"exits (\d)", block.marks)
            assert done.returncode == (int(status[1]) if status else 0), f"{where}: {done.stdout}"
            assert "Traceback" not in done.stdout, f"{where}: {done.stdout}"

    def compare(self, where, shown):
        if isinstance(self.printed, Path):
            with suppress(AssertionError):  # The assertion below says what was printed instead.
                eventually(lambda: find_lines(shown, self.output()), SECONDS_FOR_OUTPUT)
        found = find_lines(shown, self.output())
        assert found, f"{where} is not in the example's output:\n{self.output()}"
        if incident := re.search(r"\b[0-9a-f]{24}\b", found[0]):
            self.incident = incident[0]

    def output(self):
        printed = self.printed.read_text() if isinstance(self.printed, Path) else self.printed
        return printed.replace(self.suffix, "")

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
        self.printed = log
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
    return write_samples(tmp_path_factory.mktemp("project"))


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
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path, name) for path, name in links(page) if name and name not in anchors(path)] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    assert set(PAGES) - {path for path, _ in links(index)} <= {index, ROOT / "README.md"}


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ("age  rose\nby 2.5", True),
        ("Drift in 3 windows.\n…\nDone", True),
        (f"Drift in … windows.\n…\nIncident {INCIDENT}", True),
        ("age rose by 2", False),
        ("rose by 2.5", False),
        ("Drift in 3 windows.\nDone", False),
        ("Done\n…\nage rose by 2.5", False),
    ],
)
def test_sample_output_must_be_whole_lines_in_their_order(shown, matches):
    printed = "Drift in 3 windows.\n  age rose by 2.5\nIncident 0123abcd\nDone\n"
    assert bool(find_lines(shown, printed)) == matches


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
