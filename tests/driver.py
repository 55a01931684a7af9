"""Both stages of the engine, wired together with a manual clock and no broker."""

from functools import cache

import numpy as np
import orjson
import pytest

from streamdrift.config import parse_monitor
from streamdrift.config.base import SECOND
from streamdrift.engine import Evaluator, Summarizer, read_message
from streamdrift.records.batch import Batch, Decoded
from streamdrift.records.events import Accounting, Alert, Result, to_json
from streamdrift.records.labels import Labels
from streamdrift.reference.fitting import fit

# The wall clock starts a year after event time does.
NOW = 365 * 86_400


def make_monitor(window=None, **sections):
    return parse_monitor(
        {
            "name": "shop",
            "input": {
                "topic": "shop.features",
                "timestamp": "t",
                "numeric": ["x", "y"],
                "categorical": ["kind"],
            },
            "window": window or {"every": "60s", "grace": "0s", "idle": "10s"},
            **sections,
        }
    )


def rows(seconds, shift=0.0, seed=None):
    """Make a row at each time. `shift` moves x, by one amount or by one for each row."""
    times = (np.atleast_1d(seconds) * SECOND).astype(np.int64)
    rng = np.random.default_rng([len(times), abs(int(times.sum())) if seed is None else seed])
    x, noise = rng.standard_normal((2, len(times)))
    kind = Labels.of(rng.choice(["a", "b", "c"], len(times)).tolist())
    return Batch(np.array([x + shift, 0.6 * x + 0.8 * noise]), (kind,), times)


def minute(index, count=120, shift=0.0):
    """Make rows spread over one window."""
    return rows(60 * (index + np.arange(count) / count), shift)


@cache
def shop_reference():
    return fit(make_monitor(), rows(np.arange(-12_000, 0) / 4))


def assert_same(left, right):
    """Hold two records, or lists of them, to equality, with floats within 1e-6."""

    def compare(a, b, where):
        if isinstance(a, dict) and isinstance(b, dict):
            assert a.keys() == b.keys(), where
            for key in a:
                compare(a[key], b[key], f"{where}.{key}")
        elif isinstance(a, list) and isinstance(b, list):
            assert len(a) == len(b), where
            for at, pair in enumerate(zip(a, b, strict=True)):
                compare(*pair, f"{where}[{at}]")
        else:
            assert a == (pytest.approx(b, abs=1e-6) if isinstance(b, float) else b), where

    compare(orjson.loads(to_json(left)), orjson.loads(to_json(right)), "")


class Driver:
    def __init__(self, partitions=1, monitor=None, now=NOW, reference=None):
        self.monitor = monitor or make_monitor()
        self.reference = reference or shop_reference()
        self.now = now * SECOND
        self.tasks = [Summarizer(self.monitor, self.reference, p) for p in range(partitions)]
        self.evaluator = Evaluator(self.monitor, self.reference, self)
        self.backlog = set()
        self.log = []
        self.events = []
        self.rejections = []
        self.report()

    def get(self, address):
        return self.log[address] and read_message(self.log[address])

    def release(self, address):
        assert address < len(self.log)

    def feed(self, batch, partition=0, junk=0):
        """Feed a record for each row, after `junk` records that are rejected."""
        task, records = self.tasks[partition], len(batch) + junk
        decoded = Decoded(
            records, batch, np.arange(junk, records), [(at, "junk") for at in range(junk)]
        )
        self.rejections += task.feed(decoded, range(task.offset, task.offset + records))
        self.report()

    def report(self):
        for task in self.tasks:
            caught_up = task.partition not in self.backlog
            for message in task.report(self.now, partitions=len(self.tasks), caught_up=caught_up):
                self.deliver(message.to_bytes())

    def deliver(self, data):
        self.log.append(data)
        self.events += self.evaluator.receive(read_message(data), len(self.log) - 1)

    def wait(self, seconds=15):
        for _ in range(seconds):
            self.now += SECOND
            self.report()

    def add_partition(self):
        self.tasks.append(Summarizer(self.monitor, self.reference, len(self.tasks)))

    def restart(self):
        """Replace every task with one restored from its snapshot."""
        settings = self.monitor, self.reference
        self.tasks = [Summarizer.restore(*settings, task.snapshot()) for task in self.tasks]
        self.evaluator = Evaluator(*settings, self, self.evaluator.snapshot())

    @property
    def accounting(self):
        return sum((task.accounting for task in self.tasks), Accounting())

    @property
    def published(self):
        return [event for event in self.events if isinstance(event, Result)]

    @property
    def results(self):
        """The highest revision of each window, in window order."""
        latest = {each.id: each for each in sorted(self.published, key=lambda r: r.revision)}
        return sorted(latest.values(), key=lambda each: (each.window.index, each.window.start))

    def alerts(self, kind="drift"):
        return [each for each in self.events if isinstance(each, Alert) and each.kind == kind]

    def states(self, kind="drift"):
        return [each.state for each in self.alerts(kind)]
