"""The made-up data that the manual's examples run on: `python -m tests.samples FOLDER`."""

import sys
from pathlib import Path

import polars as pl

from tests import loans
from topologies.deliveries_sample import orders

FURTHER, SNOW = range(54, 60), range(66, 72)
"""In hours from 1 March: on the 3rd, orders come from further away, and in the evening it snows."""


def deliveries(hours):
    """Return the example topology's orders, with each of its seconds stretched to an hour."""
    rows = pl.concat(orders(hour, further=hour in FURTHER, snow=hour in SNOW) for hour in hours)
    elapsed = pl.duration(milliseconds=pl.col("ordered_at") * 3_600)
    renamed = {"order": "order_id", "estimated_minutes": "predicted_minutes"}
    return rows.with_columns(ordered_at=elapsed + loans.BEGINNING).rename(renamed)


def write_samples(folder):
    """Write the loans project, and the files of a model that predicts delivery times."""
    folder.mkdir(parents=True, exist_ok=True)
    later = deliveries(range(48, 72))
    files = {
        "past_orders.csv": deliveries(range(48)),
        "orders.csv": later.drop("minutes"),
        "arrivals.csv": later["order_id", "minutes"],
    }
    for name, frame in files.items():
        frame.write_csv(folder / name, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return loans.write_project(folder)


if __name__ == "__main__":
    print(f"Wrote the samples to {write_samples(Path(sys.argv[1]))}.")
