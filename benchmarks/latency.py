"""How soon a result follows its window, at half of peak load: `python -m benchmarks.latency`.

Peak load is the rate at which one worker clears a backlog. Events then carry the time at which they
are sent, and a result is timed from its window's end to its arrival at a consumer. The record that
closes a window comes after that end, so this errs on the slow side.
"""

import argparse
import threading
import time

import numpy as np

from benchmarks.load import Load, own_fleet, records_read
from streamdrift.kafka.following import Follower
from streamdrift.records.events import Result
from tests.waiting import eventually
from tests.worker.fleet import EPOCH

_BACKLOG, _STEP = 3_000_000, 20_000
_TICK = 0.02
_WARM_UP = 3


def peak_rate(fleet, load):
    """Start a worker on a backlog, and return the events it reads in a second."""
    while load.sent < _BACKLOG:
        load.send(EPOCH * 1000 + np.arange(load.sent, load.sent + _STEP) // 100)
    load.flush()
    url = fleet.start(http="127.0.0.1:0").says("Serving")["url"]
    first, began = eventually(lambda: records_read(url)), time.monotonic()
    eventually(lambda: records_read(url) == _BACKLOG, 600)
    return (_BACKLOG - first) / (time.monotonic() - began)


def time_results(monitor, since, until, delays):
    with Follower(monitor, Result, "latest") as follower:
        while time.time() < until + 10:
            for result in follower.poll(0.01):
                if result.final and since <= result.window.end.timestamp() <= until:
                    delays.append(time.time() - result.window.end.timestamp())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--partitions", type=int, default=8)
    options = parser.parse_args()
    with own_fleet(options.partitions, {"every": "500ms", "idle": "30s"}) as fleet:
        load = Load(fleet, options.partitions)
        peak = peak_rate(fleet, load)
        began, before, delays = time.time(), load.sent, []
        span = began + _WARM_UP, began + _WARM_UP + options.seconds
        timer = threading.Thread(target=time_results, args=(fleet.monitor, *span, delays))
        timer.start()
        while (now := time.time()) < span[1] + 2:
            due = int((now - began) * peak / 2) - (load.sent - before)
            load.send(np.full(min(due, _STEP), int(now * 1000)))
            time.sleep(max(0, now + _TICK - time.time()))
        rate = (load.sent - before) / (time.time() - began)
        timer.join()
    assert len(delays) >= 2 * options.seconds - 1, f"only {len(delays)} results came"
    median, p99, worst = np.quantile(delays, [0.5, 0.99, 1])
    print(f"Peak: {peak:,.0f} events a second. At {rate:,.0f}, {len(delays)} results came")
    print(
        f"{median:.2f} s (median), {p99:.2f} s (p99) and at most {worst:.2f} s after their window."
    )


if __name__ == "__main__":
    main()
