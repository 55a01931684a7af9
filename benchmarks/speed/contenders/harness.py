"""A contender's side of the benchmark: its job, and the marks that time it.

Each contender is a process, given the path of a job file. It may run in a peer's environment, so
nothing here imports streamdrift.
"""

import json
import os
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

# Marks keep the real standard output to themselves. Whatever else is printed is thrown away.
_MARKS = os.dup(1)
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

job = SimpleNamespace(**json.loads(Path(sys.argv[1]).read_text()))


def mark(rows):
    """Report the rows done so far, with the process's CPU time, the wall clock and peak memory."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    reading = [rows, time.process_time(), time.monotonic(), int(peak[1]) / 1024]
    os.write(_MARKS, f"{json.dumps(reading)}\n".encode())


class Meter:
    """Marks the arrival of a stream's first events, and the end of work on its last."""

    def __init__(self):
        self.events = 0

    def arrived(self, events):
        if events and not self.events:
            mark(0)
        self.events += events

    def worked(self):
        if self.events >= job.rows:
            mark(self.events)
            os._exit(0)  # Shutting down is not measured, and some peers take seconds over it.


def serve(tasks):
    """Run and time each task that is named on standard input. A task returns the rows it did."""
    mark(0)
    for name in sys.stdin:
        mark(0)
        mark(tasks[name.strip()]())
