"""The drift monitor that stream processors run: a PCA error and histograms per window, in numpy.

It is far less than streamdrift computes. It keeps no checkpoint, judges no lateness, publishes
nothing, and stops at the first bad message.
"""

import io
from collections import Counter, defaultdict
from itertools import chain, repeat
from operator import attrgetter, itemgetter

import numpy as np
import orjson

from benchmarks.speed.contenders.harness import job

FRAMING = {"avro": 5, "protobuf": 6}  # Bytes before the payload, in the registry's wire format.


def parser():
    """Return the fastest function from a message's value to an event."""
    start = FRAMING.get(job.encoding)
    if job.encoding == "avro":
        import fastavro

        schema = fastavro.parse_schema(job.schema)
        return lambda value: fastavro.schemaless_reader(io.BytesIO(value[start:]), schema)
    if job.encoding == "protobuf":
        from benchmarks.speed.schemas import message_class

        parse = message_class(job.schema).FromString
        return lambda value: parse(value[start:])
    return orjson.loads


class Kernel:
    def __init__(self):
        self._model = dict(np.load(job.model))
        self._shares = job.shares
        getter = attrgetter if job.encoding == "protobuf" else itemgetter
        self._numbers = getter(*job.numeric)
        self._categories = [getter(name) for name in job.categorical]
        self._time, self._score = getter("timestamp"), getter("score")
        self.windows = defaultdict(Counter)

    def add(self, events):
        rows, model = len(events), self._model
        window = np.fromiter(map(self._time, events), np.int64, rows) // job.window_ms
        score = np.fromiter(map(self._score, events), float, rows)
        if job.encoding == "nested":
            events = list(map(itemgetter("features"), events))
        values = chain.from_iterable(map(self._numbers, events))
        numbers = np.fromiter(values, float, rows * len(job.numeric)).reshape(rows, -1)
        shares = [
            np.fromiter(map(share.get, map(category, events), repeat(0.0)), float, rows)
            for share, category in zip(self._shares, self._categories, strict=True)
        ]
        table = np.column_stack([numbers, *shares])
        scaled = np.nan_to_num((table - model["mean"]) / model["deviation"], copy=False)
        error = np.linalg.norm(scaled - scaled @ model["projection"], axis=1)

        starts = np.flatnonzero(np.diff(window, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], rows], strict=True):
            columns = np.sort(np.ascontiguousarray(table[start:stop].T), axis=1)
            below = np.array(list(map(np.searchsorted, columns, model["edges"])))
            totals = self.windows[window[start]]
            totals["rows"] += stop - start
            totals["error"] += error[start:stop].sum()
            totals["score"] += score[start:stop].sum()
            totals["below"] += below
