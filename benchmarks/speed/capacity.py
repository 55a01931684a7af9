"""What limits one monitor: how workers add up, and the evaluate stage, of which there is one."""

import statistics
import time
from tempfile import TemporaryFile

import psutil

from benchmarks.speed.streams import Workers
from streamdrift.config import load_monitor
from streamdrift.decoding import Decoder
from streamdrift.engine import Evaluator, Partial, Summarizer
from streamdrift.engine.messages import read_message
from streamdrift.records.events import Result, to_json
from streamdrift.reference import Reference
from streamdrift.replay.shelf import FileShelf


def scale_out(stage, runs):
    """Return, for one worker and for two, events a second and the cores that each part used."""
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
        before, busy = [process.ask_mark() for process in workers.processes], _busy(stage)
        workers.finish()
        after, done = [process.ask_mark() for process in workers.processes], _busy(stage)
    wall = after[0].wall - before[0].wall
    events = sum(mark.rows for mark in after) - sum(mark.rows for mark in before)
    cpu = sum(mark.cpu for mark in after) - sum(mark.cpu for mark in before)
    return events / wall, cpu / wall, (done - busy) / wall


def _busy(stage):
    """Return the broker's CPU seconds, if it is the benchmark's own."""
    process = getattr(stage.kafka, "process", None)
    return sum(psutil.Process(process.pid).cpu_times()[:2]) if process else float("nan")


def evaluate_cost(stage, partitions, runs):
    """Return the evaluate stage's CPU seconds per window, and the bytes in a partial.

    That covers reading each partial, merging, judging, the alert fold and writing the result.
    """
    workload, monitor = stage.workload, load_monitor(stage.fitted)
    reference = Reference.load(monitor.reference_path)
    decoder = Decoder(monitor.input)
    tasks = [Summarizer(monitor, reference, partition) for partition in range(partitions)]
    messages = []
    for first in range(0, workload.rows, workload.window_rows):
        table = workload.table(first, workload.window_rows, workload.drifting)
        values = table.write_ndjson().encode().splitlines()
        for task in tasks:
            share = values[task.partition :: partitions]
            task.feed(decoder.decode(share), range(task.offset, task.offset + len(share)))
            messages += task.report(0, partitions=partitions, caught_up=False)
    wire = [message.to_bytes() for message in messages]
    sizes = [len(data) for data, each in zip(wire, messages, strict=True) if type(each) is Partial]
    seconds = [_evaluate(monitor, reference, wire) for _ in range(runs)]
    return statistics.median(seconds), statistics.median(sizes)


def _evaluate(monitor, reference, wire):
    with TemporaryFile() as file:
        shelf = FileShelf(file)
        evaluator, finished = Evaluator(monitor, reference, shelf), []
        for data in wire:
            message = read_message(data)
            address = shelf.put(message) if isinstance(message, Partial) else -1
            for event in evaluator.receive(message, address):
                if to_json(event) and isinstance(event, Result):
                    finished.append(time.thread_time())
    return (finished[-1] - finished[0]) / (len(finished) - 1)
