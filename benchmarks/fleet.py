"""What many monitors cost in one worker and one forwarder: `python -m benchmarks.fleet`.

Each monitor has 20 features and a topic of its own, which holds a backlog that ends in drift. Both
processes run under a limit on open files. Once every alert has been forwarded, they are left idle.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil

from benchmarks.load import SHAPE, records_read
from benchmarks.soak import peak_memory
from tests.broker import Broker, Kafka, ThreeBrokers
from tests.commands import STREAMDRIFT
from tests.delivery.endpoints import Endpoint
from tests.waiting import eventually
from tests.worker.fleet import Fleet, Worker, minutes
from tests.worker.folder import copies

_PATIENCE = 900
_WINDOWS = 10


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--monitors", type=int, default=50)
    parser.add_argument("--partitions", type=int, default=2)
    parser.add_argument("--events", type=int, default=10_000, help="in each monitor's backlog")
    parser.add_argument("--open-files", type=int, default=1_024, help="as `ulimit -n` sets it")
    parser.add_argument(
        "--settle", type=int, default=90, help="seconds before idleness is measured"
    )
    parser.add_argument("--idle", type=int, default=60, help="seconds for which it is measured")
    brokers = parser.add_mutually_exclusive_group()
    brokers.add_argument("--three-brokers", action="store_true", help="in place of one")
    brokers.add_argument("--kafka", metavar="HOST:PORT", help="use this broker, and leave topics")
    return parser.parse_args()


def cluster(options, folder, stack):
    if options.kafka:
        return Kafka(options.kafka)
    if options.three_brokers:
        return stack.enter_context(ThreeBrokers(folder / "brokers"))
    return stack.enter_context(Broker(folder / "broker", jvm=("-Xmx2g",)))


def cpu(process):
    return sum(process.cpu_times()[:2])


def main():
    options = arguments()
    count, rows = options.monitors, options.events // _WINDOWS
    backlog = minutes(0, 5, rows, **SHAPE) + minutes(5, _WINDOWS, rows, shift=2, **SHAPE)
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (options.open_files,) * 2)
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamdrift-fleet-")))
        kafka, endpoint = cluster(options, root, stack), stack.enter_context(Endpoint())
        template = stack.enter_context(Fleet(kafka, root, **SHAPE, window={"idle": "30s"}))
        folder, fleets = copies(template, count, options.partitions)
        pool = stack.enter_context(ThreadPoolExecutor(16))
        list(pool.map(lambda fleet: fleet.spread(backlog, options.partitions), fleets))

        began = time.monotonic()
        worker = template.start(folder, http="127.0.0.1:0", preexec_fn=limit)
        command = [*STREAMDRIFT, "alerts", folder, "--webhook", endpoint.url]
        forwarder = Worker(command, root / "forwarder.log", preexec_fn=limit)
        stack.callback(forwarder.kill)
        processes = {"worker": worker, "forwarder": forwarder}
        processes = {name: psutil.Process(each.process.pid) for name, each in processes.items()}
        url = eventually(lambda: worker.check() and worker.lines("Serving"), _PATIENCE)[0]["url"]
        while worker.check() and records_read(url) < count * len(backlog):
            time.sleep(1)
        print(
            f"{count} monitors started and read {count * len(backlog):,} events in "
            f"{time.monotonic() - began:.0f} s, with {cpu(processes['worker']):.1f} s of CPU."
        )
        eventually(lambda: forwarder.check() and len(set(endpoint.ids)) >= count, _PATIENCE)

        time.sleep(options.settle)
        before = {name: cpu(process) for name, process in processes.items()}
        time.sleep(options.idle)
        for name, process in processes.items():
            threads, idle = process.num_threads(), (cpu(process) - before[name]) / options.idle
            print(
                f"The {name}: {threads} threads ({threads / count:.1f} a monitor), "
                f"{process.num_fds()} open files, {peak_memory(process.pid):.0f} MB at the peak, "
                f"idle at {idle:.1%} of a core."
            )

        began = time.monotonic()
        status = subprocess.run([*STREAMDRIFT, "status", folder, "--json"], capture_output=True)
        healthy = sum(each["health"] == "ok" for each in json.loads(status.stdout))
        print(f"`status` took {time.monotonic() - began:.1f} s, and found {healthy} healthy.")
        assert worker.get("/readyz")[0] == 200
        worker.stop()
        assert list(pool.map(Fleet.rows, fleets)) == [[rows] * _WINDOWS] * count


if __name__ == "__main__":
    main()
