"""streamdrift's speed beside its peers, printed as Markdown tables. Runs on Linux.

docs/explanation/performance.md gives the method. With STREAMDRIFT_TEST_KAFKA set, the benchmark
uses that broker, and otherwise starts its own.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryDirectory

from benchmarks.speed import capacity, streams, tables
from benchmarks.speed.streams import BYTEWAX, CONSUME, FAUST, LOOP, QUIX, WORKER
from benchmarks.speed.tables import BACKTEST, EVIDENTLY, NANNYML, WHYLOGS
from benchmarks.speed.workloads import Stage, Workload
from tests.broker import Broker, Kafka

BASE = Workload()
SHORT = Workload(rows=400_000)

# Each variation has a name for --only, a title, and a workload or a task.
ANYWHERE = [
    ("5", "5 features", Workload(features=5)),
    ("123", "123 features", Workload(rows=100_000, features=123, reference_rows=50_000)),
    ("500", "500 features", Workload(rows=40_000, features=500, reference_rows=20_000)),
    ("small", "Windows of 200 rows", Workload(100_000, window_rows=200, reference_rows=10_000)),
    ("large", "Windows of 1,000,000 rows", Workload(window_rows=1_000_000)),
    ("missing", "20 % missing values", replace(SHORT, missing=0.2)),
    ("segments", "8 segments", replace(SHORT, segments=True)),
    ("drifting", "Every window drifts", replace(SHORT, drifting=True)),
]
ON_KAFKA = [
    ("1p", "1 partition", replace(SHORT, partitions=1)),
    ("64p", "64 partitions", replace(SHORT, partitions=64)),
    ("nested", "Nested JSON", replace(SHORT, encoding="nested")),
    ("avro", "Avro", Workload(rows=200_000, encoding="avro")),
    ("protobuf", "Protobuf", replace(SHORT, encoding="protobuf")),
]
ON_TABLES = [
    ("regression", "Regression, with labels", replace(BASE, task="regression")),
    ("multiclass", "5 classes, with labels", replace(BASE, task="multiclass")),
]
TASKS = [
    ("fit", "`fit` on 100,000 rows", "fit"),
    ("csv", "CSV", "csv"),
    ("topic", "Topic replay", "topic"),
    ("api", "Python API, to a frame", "api"),
    ("report", "With the report", "report"),
]
NAMES = [name for name, _, _ in ANYWHERE + ON_KAFKA + ON_TABLES + TASKS]


class Benchmark(ExitStack):
    """Each method that `SECTIONS` names prints one table."""

    def __init__(self, options):
        super().__init__()
        self.runs, self.scale = (1, 0.2) if options.quick else (options.runs, 1)
        self.only, self.alone = options.only or NAMES, options.alone

    def kafka(self):
        with self.stage(BASE) as stage:
            contenders = self.field(WORKER, CONSUME, LOOP, BYTEWAX, QUIX, FAUST)
            costs = streams.race(stage, contenders, self.runs)
        header("From Kafka", *_COSTS, "First event, s")
        for name, cost in costs.items():
            row(name, *_figures(cost, costs), cost.start)

    def table(self):
        with self.stage(BASE) as stage:
            costs = tables.race(stage, self.field(BACKTEST, NANNYML, WHYLOGS, EVIDENTLY), self.runs)
        header("From a table", *_COSTS)
        for name, cost in costs.items():
            row(name, *_figures(cost, costs))

    def kafka_variations(self):
        header("From Kafka", *_OURS, "Loop CPU", "÷ ours", "Bytewax CPU", "÷ ours")
        for title, workload in self.chosen(ANYWHERE + ON_KAFKA):
            with self.stage(workload) as stage:
                _compare(title, streams.race(stage, self.field(WORKER, LOOP, BYTEWAX), self.runs))

    def table_variations(self):
        header("From a table", *_OURS, "NannyML CPU", "÷ ours")
        contenders = self.field(BACKTEST, NANNYML)
        for title, workload in self.chosen(ANYWHERE + ON_TABLES):
            with self.stage(workload) as stage:
                _compare(title, tables.race(stage, contenders, self.runs))
        with self.stage(BASE) as stage:
            for title, task in self.chosen(TASKS):
                _compare(title, tables.race(stage, contenders, self.runs, task))

    def growth(self):
        header("Ten times the rows", "Rows", "Time ×", "Peak MB", "Peak MB at 10×")
        for title, race, contender, smaller in (
            ("`run`", streams.race, WORKER, SHORT),
            ("`replay`", tables.race, BACKTEST, BASE),
        ):
            costs = []
            for workload in (smaller, smaller.scaled(10)):
                with self.stage(workload) as stage:
                    costs += race(stage, [contender], self.runs).values()
            few, many = costs
            rows = f"{smaller.scaled(self.scale).rows:,}"
            row(title, rows, 10 * many.cpu / few.cpu, few.peak, many.peak)

    def scale_out(self):
        with self.stage(Workload(rows=8_000_000, partitions=8)) as stage:
            figures = capacity.scale_out(stage, self.runs)
        cores = "Workers' cores", "Broker's cores", "Idle cores"
        header("Workers", "Events a second", "÷ one worker's", "CPU, µs a row", *cores)
        for count, (rate, workers, *others) in enumerate(figures, 1):
            row(str(count), rate, rate / figures[0][0], 1e6 * workers / rate, workers, *others)

    def evaluate(self):
        header("Evaluate stage", "Partial, kB", "ms a window", "ms a partial", "Events a second")
        for title, workload in (
            ("Calm", Workload(rows=200_000)),
            ("Drifting", Workload(rows=200_000, drifting=True)),
        ):
            with self.stage(workload, scale=1) as stage:
                for partitions in (1, 8, 64):
                    seconds, size = capacity.evaluate_cost(stage, partitions, self.runs)
                    figures = size / 1e3, seconds * 1e3, seconds * 1e3 / partitions
                    name = f"{title}, {partitions} partition{'s' * (partitions > 1)}"
                    row(name, *figures, workload.window_rows / seconds)

    def start_up(self):
        header("Start-up", "Wall, s")
        with self.stage(Workload(10_000, window_rows=1_000, reference_rows=30_000), 1) as stage:
            for title, arguments in (
                ("`streamdrift --help`", ["--help"]),
                ("`replay` of 10,000 rows of CSV", ["replay", stage.fitted, stage.csv]),
            ):
                row(title, statistics.median(_wall(arguments) for _ in range(self.runs + 2)))
            worker = streams.race(stage, [WORKER], self.runs)[WORKER.name]
            row("`run`, until it has read its first event", worker.start)

    def field(self, ours, *peers):
        return [ours] if self.alone else [ours, *peers]

    def chosen(self, variations):
        return [(title, what) for name, title, what in variations if name in self.only]

    def stage(self, workload, scale=None):
        return Stage(workload.scaled(scale or self.scale), self.broker)

    @cached_property
    def broker(self):
        if address := os.environ.get("STREAMDRIFT_TEST_KAFKA"):
            return Kafka(address)
        folder = self.enter_context(TemporaryDirectory(prefix="bench-kafka-"))
        properties = {"log.segment.delete.delay.ms": 0}
        return self.enter_context(Broker(folder, properties=properties, jvm=("-Xmx1g",)))


SECTIONS = {
    "kafka": Benchmark.kafka,
    "table": Benchmark.table,
    "kafka-variations": Benchmark.kafka_variations,
    "table-variations": Benchmark.table_variations,
    "growth": Benchmark.growth,
    "scale-out": Benchmark.scale_out,
    "evaluate": Benchmark.evaluate,
    "start-up": Benchmark.start_up,
}

_OURS = ("CPU, µs a row", "Wall, µs a row", "Peak MB")
_COSTS = (*_OURS, "CPU ÷ streamdrift's")


def _figures(cost, costs):
    return cost.cpu, cost.wall, cost.peak, cost.cpu / costs[WORKER.name].cpu


def _compare(title, costs):
    ours, *peers = costs.values()
    beside = [figure for peer in peers for figure in (peer.cpu, peer.cpu / ours.cpu)]
    row(title, ours.cpu, ours.wall, ours.peak, *beside)


def _wall(arguments):
    start = time.monotonic()
    command = [sys.executable, "-m", "streamdrift", *arguments]
    subprocess.run(command, capture_output=True, check=True)
    return time.monotonic() - start


def header(*titles):
    print()
    row(*titles)
    row("---", *["--:"] * (len(titles) - 1))


def row(*cells):
    def text(cell):
        if isinstance(cell, str):
            return cell
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.1f}" if cell >= 10 else f"{cell:.2f}"

    print(f"| {' | '.join(map(text, cells))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--only", nargs="+", choices=NAMES, help="these rows of the variations")
    parser.add_argument("--runs", type=int, default=3, help="runs of each contender; default 3")
    parser.add_argument("--quick", action="store_true", help="one run on a fifth of the rows")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()!r}. The sections are {', '.join(SECTIONS)}")
    default = [name for name in SECTIONS if not options.only or name.endswith("variations")]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that contenders are stopped.
    with Benchmark(options) as benchmark:
        for section in options.sections or default:
            SECTIONS[section](benchmark)


if __name__ == "__main__":
    main()
