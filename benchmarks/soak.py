"""One worker's memory and CPU over a long stream: `python -m benchmarks.soak`.

The broker's data takes about 360 bytes an event, and is deleted at the end.
"""

import argparse
import shutil
import sys
import tempfile
import time

import numpy as np
import psutil

from benchmarks.load import Load, own_fleet, records_read
from streamdrift.records.events import Accounting
from tests.worker.fleet import EPOCH

_STEP = 20_000
_DISK_AN_EVENT = 500


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--partitions", type=int, default=64)
    parser.add_argument("--window-rows", type=int, default=10_000)
    parser.add_argument("--backlog", action="store_true", help="send all before the worker starts")
    options = parser.parse_args()
    if shutil.disk_usage(tempfile.gettempdir()).free < options.events * _DISK_AN_EVENT:
        sys.exit(f"This needs {options.events * _DISK_AN_EVENT / 1e9:.0f} GB of free disk.")

    with own_fleet(options.partitions, {"idle": "30s"}) as fleet:
        load = Load(fleet, options.partitions)

        def send():
            numbers = np.arange(load.sent, min(load.sent + _STEP, options.events))
            load.send(EPOCH * 1000 + numbers * 60_000 // options.window_rows)

        while options.backlog and load.sent < options.events:
            send()
        load.flush()
        worker = fleet.start(http="127.0.0.1:0")
        url, process = worker.says("Serving")["url"], psutil.Process(worker.process.pid)
        at_start, samples, read = sum(process.cpu_times()[:2]), [], 0
        while read < options.events:
            until = time.monotonic() + 1
            while load.sent < options.events and time.monotonic() < until:
                send()
            time.sleep(max(0, until - time.monotonic()))
            read = records_read(url)
            samples.append((read, process.memory_info().rss / 1e6))
        cpu = sum(process.cpu_times()[:2]) - at_start
        worker.stop()
        assert fleet.accounting() == Accounting(used=options.events)

    each = cpu / options.events * 1e6
    print(f"{options.events:,} events, all accounted for, at {each:.2f} µs of CPU each.")
    for tenth in range(10):
        span = [mb for read, mb in samples if 10 * (read - 1) // options.events == tenth]
        if span:
            print(f"{tenth + 1:>2}/10: {np.median(span):.0f} MB resident, at most {max(span):.0f}")


if __name__ == "__main__":
    main()
