"""Starting contenders and reading their marks."""

import json
import os
import select
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import astuple, dataclass
from typing import NamedTuple

from benchmarks import environments
from tests.broker import unique

PATIENCE = 600  # Seconds.

# One thread is the cheapest in CPU time, so peers get that. streamdrift gets no such help.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_THREAD_SETTINGS = (*_ONE_THREAD, "POLARS_MAX_THREADS")


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    environment: str | None = None
    """The peer environment that it runs in, if not the project's."""
    most_values: float = float("inf")
    """Rows × features after which a slow contender is stopped."""

    @property
    def ours(self):
        return self.name == "streamdrift"


class Mark(NamedTuple):
    rows: int
    cpu: float
    wall: float
    peak: float


@dataclass(frozen=True)
class Cost:
    """Microseconds per row, peak resident megabytes, and seconds of start-up."""

    cpu: float
    wall: float
    peak: float
    start: float

    @classmethod
    def between(cls, first, last, start):
        rows = (last.rows - first.rows) / 1e6
        return cls((last.cpu - first.cpu) / rows, (last.wall - first.wall) / rows, last.peak, start)

    @classmethod
    def median(cls, costs):
        return cls(*map(statistics.median, zip(*map(astuple, costs), strict=True)))


class Process:
    """A contender at work on a job."""

    def __init__(self, contender, job):
        self._name = contender.name
        path = job["folder"] / f"{unique('job')}.json"
        path.write_text(json.dumps(job, default=str))
        self._log = path.with_suffix(".log")
        python = environments.python(contender.environment) if contender.environment else None
        variables = {k: v for k, v in environments.variables().items() if k not in _THREAD_SETTINGS}
        module = f"benchmarks.speed.contenders.{contender.module}"
        self.launched = time.monotonic()
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [python or sys.executable, "-m", module, path],
                env=variables | ({} if contender.ours else _ONE_THREAD),
                cwd=job["folder"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def mark(self):
        """Wait for the next mark."""
        output = self._process.stdout
        if not select.select([output], [], [], PATIENCE)[0] or not (line := output.readline()):
            raise self.failure()
        return Mark(*json.loads(line))

    def ask_mark(self):
        os.kill(self._process.pid, signal.SIGURG)
        return self.mark()

    def run(self, task):
        """Have a serving contender do its task once. Return the marks around it."""
        self._process.stdin.write(f"{task}\n".encode())
        return self.mark(), self.mark()

    def check(self):
        if self._process.poll() is not None or time.monotonic() > self.launched + PATIENCE:
            raise self.failure()

    def failure(self):
        return RuntimeError(f"{self._name} did not finish:\n{self._log.read_text()[-3000:]}")
