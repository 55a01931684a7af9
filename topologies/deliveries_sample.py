"""Fit the deliveries example on made-up orders, and send more: each true time seconds later.

Orders first come from further away, which is drift that the model copes with. Then it begins to
snow: the orders look as they used to, and only the late labels show that the model is wrong.
"""

import time
from collections import deque
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

import streamdrift
from streamdrift.kafka.sending import Sender
from streamdrift.replay.labels import label_monitor

MONITOR = Path(__file__).with_name("deliveries.yaml")
ORDERS_A_SECOND = 200
LABEL_DELAY = 4
FURTHER, SNOW = range(6, 14), range(18, 40)
"""In seconds of each minute of the story."""


def orders(second: int, *, further: bool = False, snow: bool = False) -> pl.DataFrame:
    random, size = np.random.default_rng(second), ORDERS_A_SECOND
    distance = random.gamma(6 if further else 4, 0.8, size)
    items, by_bike = random.poisson(2, size) + 1, random.random(size) < 0.4
    estimate = 8 + 1.5 * items + distance * np.where(by_bike, 4, 2.5)
    return pl.DataFrame(
        {
            "order": second * size + np.arange(size),
            "ordered_at": second * 1_000 + np.arange(size) * 1_000 // size,
            "distance_km": distance.round(2),
            "items": items,
            "vehicle": np.where(by_bike, "bike", "car"),
            "estimated_minutes": estimate.round(1),
            "minutes": (estimate * random.normal(1.4 if snow else 1, 0.15, size)).round(1),
        }
    )


def events(frame: pl.DataFrame) -> list[bytes]:
    return frame.write_ndjson().encode().splitlines()


def main() -> None:
    now = int(time.time())
    past = pl.concat(map(orders, range(now - 120, now)))
    monitor = streamdrift.fit(past.drop("minutes"), MONITOR, labels=past["order", "minutes"])
    monitor.save()

    estimates, arrivals = Sender(monitor.settings), Sender(label_monitor(monitor.settings))
    print("Sending. Now start a worker: faust -A topologies.deliveries worker", flush=True)
    on_the_road: deque[pl.DataFrame] = deque()
    began = int(time.time())
    with suppress(KeyboardInterrupt):
        for elapsed in count():
            time.sleep(max(began + elapsed + 1 - time.time(), 0))
            act = elapsed % 60
            new = orders(began + elapsed, further=act in FURTHER, snow=act in SNOW)
            estimates.send(events(new.drop("minutes")))
            on_the_road.append(new["order", "minutes"])
            if len(on_the_road) > LABEL_DELAY:
                arrivals.send(events(on_the_road.popleft()))
    estimates.flush()
    arrivals.flush()


if __name__ == "__main__":
    main()
