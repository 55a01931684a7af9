"""Load for the soak and latency runs: 16 numeric features, 4 categorical ones and a score."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import polars as pl
from confluent_kafka import Producer

from tests.broker import Broker
from tests.worker.fleet import Fleet, events

SHAPE = {"numeric": 16, "categorical": 4}
_POOL = 400_000


@contextmanager
def own_fleet(partitions, window):
    """Yield a monitor on a broker whose data is deleted afterwards."""
    with (
        tempfile.TemporaryDirectory(prefix="streamdrift-load-") as folder,
        Broker(Path(folder, "broker"), jvm=("-Xmx1g",)) as broker,
        Fleet(broker, Path(folder), partitions, **SHAPE, window=window) as fleet,
    ):
        yield fleet


def records_read(url):
    """Return how many records the worker that serves at `url` has read."""
    with urlopen(f"{url}/metrics") as page:
        lines = page.read().decode().splitlines()
    counts = [line for line in lines if line.startswith("streamdrift_records_total")]
    return int(sum(float(line.split()[-1]) for line in counts))


class Load:
    def __init__(self, fleet, partitions):
        self.sent = 0
        self._topic, self._partitions = fleet.topic, partitions
        self._pool = pl.read_ndjson(b"\n".join(events(np.zeros(_POOL), **SHAPE)))
        self._producer = Producer(
            fleet.kafka.properties | {"enable.idempotence": True, "linger.ms": 20, "log_level": 0}
        )

    def send(self, milliseconds):
        """Send an event for each time, dealt out to the partitions in turn."""
        rows = self._pool.slice(self.sent % (_POOL - len(milliseconds)), len(milliseconds))
        values = rows.with_columns(time=milliseconds).write_ndjson().encode().splitlines()
        while len(self._producer) + len(values) > 90_000:
            self._producer.poll(0.01)
        for partition in range(self._partitions):
            for value in values[partition :: self._partitions]:
                self._producer.produce(self._topic, value, None, partition)
        self._producer.poll(0)
        self.sent += len(values)

    def flush(self):
        assert self._producer.flush(120) == 0
