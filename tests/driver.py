"""Both stages of the engine, wired together with a manual clock and no broker."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import orjson
import polars as pl
import pytest

from streamdrift.config import parse_monitor
from streamdrift.config.base import SECOND
from streamdrift.engine import (
    Progress,
    ProgressReporter,
    Start,
    StreamEvaluator,
    Summarizer,
    are_crowded,
    handover,
    read_message,
    write_message,
)
from streamdrift.engine.accepting import choose, learn
from streamdrift.records.batch import Batch, Decoded
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.events import Accounting, Alert, Result, to_json
from streamdrift.reference.fitting import fit
from streamdrift.replay import Replay, RowSource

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
    kind = CategoricalColumn.of(rng.choice(["a", "b", "c"], len(times)).tolist())
    return Batch(np.array([x + shift, 0.6 * x + 0.8 * noise]), (kind,), times)


def minute(index, count=120, shift=0.0):
    """Make rows spread over one window."""
    return rows(60 * (index + np.arange(count) / count), shift)


@cache
def shop_reference(seed=None):
    return fit(make_monitor(), rows(np.arange(-12_000, 0) / 4, seed=seed))


def frame(batch):
    x, y = batch.numeric
    times = pl.Series(batch.time).cast(pl.Datetime("us", "UTC"))
    return pl.DataFrame({"t": times, "x": x, "y": y, "kind": batch.categorical[0].to_series()})


def backtest(batch, monitor, reference, controls=([], {})):
    """Return the results and the alerts of the same rows as a file."""

    class Source(RowSource):
        def controls(self, fingerprint):
            return controls

    told = list(Replay(Source(monitor, frame(batch)), reference))
    return [[each for each in told if isinstance(each, kind)] for kind in (Result, Alert)]


def assert_same_rows(live, backtested):
    """Hold results to equality but for `final`, which a live window gets only from later rows."""
    assert_same([replace(r, final=True, revision=r.window.rows) for r in live], backtested)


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
    """One worker. `report` passes messages on, and takes cutoffs back, as a checkpoint does."""

    def __init__(self, partitions=1, monitor=None, now=NOW, reference=None):
        self.monitor = monitor or make_monitor()
        self.reference = reference or shop_reference()
        self.now = now * SECOND
        self.tasks = [Summarizer(self.monitor, self.reference, p) for p in range(partitions)]
        self.reporter = ProgressReporter(self.monitor)
        self.controls = {}
        self.evaluator = StreamEvaluator(
            self.monitor, self.reference, self, None, 0, self.controls.get
        )
        self.backlog = set()
        self.unread = set()
        self.log = []
        self.events = []
        self.clocks = {}
        self.rejections = []
        self.records = defaultdict(list)
        self.checkpoint()
        self.report()

    def get(self, address):
        return self.log[address] and read_message(self.log[address])

    def feed(self, batch, partition=0, junk=0, report=True):
        """Feed a record for each row, after `junk` records that are rejected."""
        records = len(batch) + junk
        decoded = Decoded(
            records, batch, np.arange(junk, records), [(at, "junk") for at in range(junk)]
        )
        self.records[partition].append((self.tasks[partition].offset, self.now, decoded))
        self._read(partition, *self.records[partition][-1])
        if report:
            self.report()

    def report(self):
        count, crowded = len(self.tasks), are_crowded(self.tasks)
        reports = [
            task.report(self.now, caught_up=number not in self.backlog, crowded=crowded)
            for number, task in enumerate(self.tasks)
            if number not in self.unread
        ]
        for message in self.reporter.messages(reports, self.now, count):
            self.deliver(write_message(message))
        if any(task.is_behind(self.evaluator.cutoff) for task in self.tasks):
            self.checkpoint()

    def deliver(self, data):
        self.log.append(data)
        for event in self.evaluator.receive(read_message(data), len(self.log) - 1):
            self.clocks.setdefault((event.id, event.revision), self.now / SECOND)
            self.events.append(event)

    def give(self, control):
        self.controls[control.id] = control
        self.deliver(write_message(Progress(self.now, 0, controls=[control.id])))

    def accept(self, features=(), start=None, stop=None, why="", deliver=True):
        standing, given = self.evaluator.standing(), (f"a{self.now}", self.now, "ana", why)
        choice = choose(self.monitor, standing, features, start, stop)
        accept = learn(self.monitor, standing.assessor, choice, given, standing.first)
        if deliver:
            self.give(accept)
        return accept

    def wait(self, seconds=15, step=1):
        for _ in range(round(seconds / step)):
            self.now += round(step * SECOND)
            self.report()

    def wait_until(self, second):
        """Move the clock on, in steps that lengthen as a worker's heartbeats do."""
        step, then = SECOND, round(second * SECOND)
        while self.now < then:
            self.now, step = min(self.now + step, then), min(2 * step, 600 * SECOND)
            self.report()

    def add_partition(self):
        self.tasks.append(Summarizer(self.monitor, self.reference, len(self.tasks)))

    def checkpoint(self):
        for task in self.tasks:
            task.adopt(self.evaluator.cutoff)
        self.snapshots = [task.snapshot() for task in self.tasks]

    def crash(self):
        """Go back to the partitions' last checkpoint, and read on from there in other batches."""
        settings = self.monitor, self.reference
        self.tasks = [Summarizer.restore(*settings, snapshot) for snapshot in self.snapshots]
        self.reporter = ProgressReporter(self.monitor)
        self.evaluator = StreamEvaluator(
            *settings, self, self.evaluator.snapshot(), 0, self.controls.get
        )
        self._catch_up()

    def restart(self):
        """Replace every task with one restored from its snapshot."""
        self.checkpoint()
        self.crash()

    def hand_over(self, reference=None, monitor=None, oldest=None):
        """Start a new epoch, as a refit or a change of window does."""
        left = handover(self.evaluator.snapshot(), oldest or {}, (monitor or self.monitor).window)
        self.events += left.alerts
        self.monitor, self.reference = monitor or self.monitor, reference or self.reference
        settings = self.monitor, self.reference
        self.tasks = [
            Summarizer(*settings, p, offset, left.cutoff, Start(left.reached[p], left.since))
            for p, offset in sorted(left.offsets.items())
        ]
        self.reporter = ProgressReporter(self.monitor)
        self.evaluator = StreamEvaluator(*settings, self, left.snapshot, 0, self.controls.get)
        self.checkpoint()
        self._catch_up()
        return left

    def _catch_up(self):
        for partition, runs in self.records.items():
            for offset, written, decoded in runs:
                skip = self.tasks[partition].offset - offset
                if skip < decoded.records:
                    part = decoded.part(max(skip, 0), decoded.records)
                    self._read(partition, offset + max(skip, 0), written, part)
        self.report()

    def _read(self, partition, offset, written, decoded):
        offsets = range(offset, offset + decoded.records)
        times = [written] * decoded.records
        self.rejections += self.tasks[partition].feed(decoded, offsets, times, self.now)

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
