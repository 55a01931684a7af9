"""The real data sets, which lie in the folder that STREAMDRIFT_DATASETS names."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from streamdrift.config import Monitor
from streamdrift.evaluation import WindowEvaluator
from streamdrift.records.batch import Batch
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.records.outputs import ROLES
from streamdrift.reference.fitting import fit
from streamdrift.windows.cutting import group, number


def read(folder, name):
    """Return a data set's reference period and analysis period."""
    paths = (folder / name / f"{period}.csv.gz" for period in ("reference", "analysis"))
    return [pl.read_csv(path, schema_overrides={"timestamp": pl.Datetime}) for path in paths]


@dataclass(frozen=True)
class Dataset:
    """A data set's features under one way to cut windows."""

    monitor: Monitor

    @classmethod
    def of(cls, folder, name, window, **source):
        settings = json.loads((folder / name / "settings.json").read_text())
        source |= {kind: settings[kind] for kind in ("numeric", "categorical")}
        return cls(Monitor.model_validate({"name": name, "input": source, "window": window}))

    def batch(self, frame):
        def labels(name):
            return CategoricalColumn.of(frame[name].cast(pl.String))

        source = self.monitor.input
        fields = {role: name for role in ROLES if (name := getattr(source, role))}
        return Batch(
            np.array([frame[name].cast(pl.Float64).to_numpy() for name in source.numeric]),
            tuple(map(labels, source.categorical)),
            time=frame["timestamp"].dt.epoch("us").to_numpy() if "timestamp" in frame else None,
            segment=labels(source.segment_by) if source.segment_by else None,
            **{role: frame[name].cast(pl.Float64).to_numpy() for role, name in fields.items()},
        )

    def windows(self, frame):
        """Return each row's window."""
        return number(self.batch(frame), self.monitor.window, 0)[1]

    def split(self, frame, rng):
        """Deal the windows at random into a reference and as many held-out ones."""
        if rows := self.monitor.window.rows:
            frame = frame.head(len(frame) // rows * rows)
        windows = self.windows(frame)
        numbers = np.unique(windows)
        chosen = np.isin(windows, rng.choice(numbers, (len(numbers) + 1) // 2, replace=False))
        return frame.filter(chosen), frame.filter(~chosen)

    def assess(self, reference_frame, frame):
        """Return the assessments of a frame's windows, those with too few rows aside."""
        reference = fit(self.monitor, self.batch(reference_frame))
        evaluator, every = WindowEvaluator(reference, self.monitor), self.monitor.window.every
        batch, windows = number(self.batch(frame), self.monitor.window, 0)
        assessments = (
            evaluator.assess(reference.summarize(batch[rows]), every and window * every)[0]
            for window, rows in group(windows)
        )
        return [each for each in assessments if each.status != "insufficient_data"]


def datasaurus(folder):
    """Return the dino's reference as a table, and the later rows of each shape."""
    reference, analysis = read(folder, "datasaurus")
    shapes = analysis.partition_by("shape", as_dict=True)
    tables = {name: frame.select("x", "y").to_numpy().T for (name,), frame in shapes.items()}
    return reference.select("x", "y").to_numpy().T, tables


# Ways to cut each data set that leave 30 windows or more for half of it.
HELD_OUT = (
    ("census", {"rows": 1_000}),
    ("census", {"rows": 4_000}),
    ("flights", {"rows": 1_000}),
    ("flights", {"every": "3h"}),
    ("flights", {"every": "1d"}),
    ("bike_sharing", {"rows": 240}),
    ("bike_sharing", {"every": "7d"}),
)
