"""What limits one monitor: how workers add up, and the evaluate stage, of which there is one."""

import statistics
import time

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.speed.streams import Workers
from streamdrift.config import load_monitor
from streamdrift.decoding import Decoder
from streamdrift.engine import Partial, ProgressReporter, StreamEvaluator, Summarizer
from streamdrift.engine.codec import read_message, write_message
from streamdrift.records.events import Result, to_json
from streamdrift.reference import Reference

# Workers are timed until they have read this much, so that none has run out of its partitions.
TIMED_SHARE = 0.75


def scale_out(stage, runs):
    """Return, for one worker and for two, events a second and where the cores' time went."""
    rounds = [[_rate(stage, count) for count in (1, 2)] for _ in range(runs)]
    return [
        [statistics.median(figure) for figure in zip(*each, strict=True)]
        for each in zip(*rounds, strict=True)
    ]


def _rate(stage, count):
    """Time the workers from when all have their share of the partitions."""
    with Workers(stage, count) as workers:
        for process in workers.processes:
            process.mark()
        before = after = _reading(stage, workers)
        while after[1] < TIMED_SHARE * stage.workload.rows:
            time.sleep(0.25)
            after = _reading(stage, workers)
    wall, *changes = np.subtract(after, before)
    return [change / wall for change in changes]


def _reading(stage, workers):
    """Return the clock, the events read, and CPU seconds: the workers', the broker's and idle."""
    rows, cpu, _, _ = np.sum([process.ask_mark() for process in workers.processes], axis=0)
    own = getattr(stage.kafka, "process", None)  # Another's broker cannot be measured.
    broker = sum(psutil.Process(own.pid).cpu_times()[:2]) if own else np.nan
    return time.monotonic(), rows, cpu, broker, psutil.cpu_times().idle


def evaluate_cost(stage, partitions, runs):
    """Return the evaluate stage's CPU seconds per window, and the bytes in a partial.

    That covers reading each partial, merging, judging, the alert fold and writing the result.
    """
    workload, monitor = stage.workload, load_monitor(stage.fitted)
    reference = Reference.load(monitor.reference_path)
    decoder = Decoder(monitor.input)
    tasks = [Summarizer(monitor, reference, partition) for partition in range(partitions)]
    reporter, messages = ProgressReporter(monitor), []
    for first in range(0, workload.rows, workload.window_rows):
        table = workload.table(first, workload.window_rows, workload.drifting)
        values = table.write_ndjson().encode().splitlines()
        now = int(table["timestamp"].max()) * 1_000
        for number, task in enumerate(tasks):
            share = values[number::partitions]
            offsets = range(task.offset, task.offset + len(share))
            task.feed(decoder.decode(share), offsets, [now] * len(share), now)
        reports = [task.report(now, caught_up=False) for task in tasks]
        messages += reporter.messages(reports, now, partitions)
    wire = [write_message(message) for message in messages]
    sizes = [len(data) for data, each in zip(wire, messages, strict=True) if type(each) is Partial]
    with threadpool_limits(1):  # As in a worker.
        seconds = [_evaluate(monitor, reference, wire) for _ in range(runs)]
    return statistics.median(seconds), statistics.median(sizes)


def _evaluate(monitor, reference, wire):
    shelf = {}
    evaluator, finished = StreamEvaluator(monitor, reference, shelf), []
    for address, data in enumerate(wire):
        shelf[address] = read_message(data)
        for event in evaluator.receive(shelf[address], address):
            if to_json(event) and isinstance(event, Result):
                finished.append(time.thread_time())
    return (finished[-1] - finished[0]) / (len(finished) - 1)
