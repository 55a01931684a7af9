"""The CPU time to decode a row of 12 numbers, in each model server's format.

python -m benchmarks.payloads
"""

import json
import time

import numpy as np

from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from tests.payloads import REQUESTS, records

ROWS, FEATURES, TRIES = 10_000, 12, 5
BATCH_SIZES = (1, 10, 100)
NAMES = [f"x{at}" for at in range(FEATURES)]


def microseconds(paths, documents):
    decoder = Decoder(Input(numeric=paths))
    values = [json.dumps(document).encode() for document in documents]
    spent = []
    for _ in range(TRIES):
        start = time.process_time()
        decoded = decoder.decode(values)
        spent.append(time.process_time() - start)
        assert len(decoded.batch) == ROWS
    return f"{min(spent) / ROWS * 1e6:.1f}"


def main():
    table = np.random.default_rng(0).normal(size=(FEATURES, ROWS)).round(4)

    def columns(start, size):
        return dict(zip(NAMES, table[:, start : start + size].tolist(), strict=True))

    print("µs a row, in batches of", *BATCH_SIZES)
    print("plain events", microseconds(NAMES, records(columns(0, ROWS))))
    for kind, (pattern, write) in REQUESTS.items():
        paths = [pattern.format(at=at, name=name) for at, name in enumerate(NAMES)]
        streams = ([write(columns(at, n)) for at in range(0, ROWS, n)] for n in BATCH_SIZES)
        print(kind, *(microseconds(paths, documents) for documents in streams))


if __name__ == "__main__":
    main()
