"""The join's CPU and memory on Apache Kafka: `python -m benchmarks.late_labels`.

One worker reads a month of a regression model's predictions, and then a label for each, shuffled.
It is then killed, and the next one rebuilds the join. The broker's data takes about 400 bytes a
prediction, and is deleted at the end.
"""

import argparse
import re
import time

import numpy as np
import polars as pl
import psutil

import streamdrift
from benchmarks.load import own_fleet
from benchmarks.soak import peak_memory
from streamdrift.kafka.sending import Sender
from streamdrift.replay.labels import label_monitor

FEATURES = [f"x{at}" for at in range(5)]
_HOUR = 3_600_000
_START = 19_700 * 24 * _HOUR
_STEP = 100_000


def predictions(rows, hours, seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(len(FEATURES), rows)).round(3)
    predicted = (30 + 10 * values[0]).round(2)
    return pl.DataFrame(
        {
            "number": np.arange(rows),
            "time": _START + np.arange(rows) * hours * _HOUR // rows,
            **dict(zip(FEATURES, values, strict=True)),
            "y_pred": predicted,
            "y_true": random.normal(predicted, 5).round(2),
        }
    )


def send(sender, frame):
    """Ids have 36 characters, as UUIDs do."""
    id = pl.col("number").cast(pl.String).str.zfill(36).alias("request_id")
    for part in frame.iter_slices(_STEP):
        sender.send(part.with_columns(id).drop("number").write_ndjson().encode().splitlines())
    sender.flush()


def wait_for(worker, kind, rows):
    """Wait until the join holds so many rows of a kind. Return the worker's CPU seconds."""
    pattern = rf'streamdrift_join_rows{{kind="{kind}".* (\S+)'
    while worker.check():
        metrics = worker.get("/metrics")[1]
        found = re.search(pattern, metrics)
        lags = re.findall(r"streamdrift_lag_offsets{.* (\S+)", metrics)
        if re.search(r"streamdrift_join_sample_rate{.* 0\.", metrics):
            raise SystemExit("The join has begun to sample. Give it fewer predictions.")
        if found and float(found[1]) == rows and not any(map(float, lags)):
            break
        time.sleep(2)
    return sum(psutil.Process(worker.process.pid).cpu_times()[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predictions", type=int, default=5_000_000)
    rows = parser.parse_args().predictions
    with own_fleet(8, {}) as fleet:
        source = {"task": "regression", "timestamp": "time", "id": "request_id"}
        source |= {"numeric": FEATURES, "prediction": "y_pred", "label": "y_true"}
        labels = {"topic": fleet.kafka.create_topic(partitions=3)}
        settings = {"input": source, "window": {"every": "1h"}}
        fitted = streamdrift.fit(predictions(50_000, 50, seed=0), settings=settings)
        fitted.reference.save(fleet.monitor.reference_path)
        fleet.use_defaults(source, settings["window"], labels=labels)

        def report(what, seconds, count=None):
            cost = f"{seconds / count * 1e6:.1f} µs each" if count else f"{seconds:.1f} s"
            now, peak = (
                psutil.Process(pid := worker.process.pid).memory_info().rss,
                peak_memory(pid),
            )
            print(f"{what}: {cost} of CPU, {now / 1e6:.0f} MB after and {peak:.0f} MB at the peak")

        worker, frame = fleet.start(http="127.0.0.1:0"), predictions(rows, 30 * 24, seed=1)
        report("Starting", started := wait_for(worker, "predictions", 0))
        send(Sender(fleet.monitor), frame.drop("y_true"))
        waiting = wait_for(worker, "predictions", rows)
        report(f"{rows:,} predictions, judged for drift and held", waiting - started, rows)
        shuffled = frame.select("number", "y_true").sample(fraction=1, shuffle=True, seed=0)
        send(Sender(label_monitor(fleet.monitor)), shuffled)
        report(f"{rows:,} labels", wait_for(worker, "labelled", rows) - waiting, rows)
        time.sleep(5)
        worker.kill()
        worker = fleet.start(http="127.0.0.1:0")
        report("Starting again after a kill", wait_for(worker, "labelled", rows))

        events = list(streamdrift.follow_performance(fleet.file, stop_at_end=True))
        latest = sorted({each.id: each for each in events}.values(), key=lambda it: it.window.start)
        joined = frame.drop("y_true").to_pandas().merge(shuffled.to_pandas(), on="number")
        expected = (joined["y_pred"] - joined["y_true"]).abs().groupby(joined["time"] // _HOUR)
        assert [each.labelled for each in latest] == expected.size().tolist()
        gap = np.abs([each.realized.mae for each in latest] - expected.mean().to_numpy()).max()
        print(f"{len(events):,} events for {len(latest)} windows. MAE is off by {gap:.0e}")
        print("Performance alerts:", fleet.told("performance"))


if __name__ == "__main__":
    main()
