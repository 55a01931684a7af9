"""A fitted monitor over plain columns, for tests of the statistical core."""

import numpy as np
import polars as pl

from streamdrift.config import Monitor
from streamdrift.decoding.embeddings import read_embeddings
from streamdrift.evaluation import WindowEvaluator
from streamdrift.records.batch import Batch
from streamdrift.records.categorical import CategoricalColumn
from streamdrift.reference.fitting import fit
from streamdrift.windows.cutting import number

ROLES = {
    "time": "timestamp",
    "score": "score",
    "prediction": "prediction",
    "label": "label",
    "segment": "segment_by",
}


def to_batch(columns):
    """Columns of floats are numeric features, matrices embeddings, and the others categorical,
    but for `ROLES`."""
    numeric, categorical, embeddings = _features(columns)
    rows = len(next(iter(columns.values())))
    extras = {role: columns[role] for role in ROLES if role in columns}
    if "segment" in extras:
        extras["segment"] = _texts(extras["segment"])
    return Batch(
        np.array([columns[name] for name in numeric], float).reshape(len(numeric), rows),
        tuple(_texts(columns[name]) for name in categorical),
        embeddings=tuple(read_embeddings(pl.Series(columns[name])) for name in embeddings),
        **extras,
    )


def to_monitor(columns, window, **blocks):
    source = dict(zip(("numeric", "categorical", "embeddings"), _features(columns), strict=True))
    source |= {key: role for role, key in ROLES.items() if role in columns}
    window = {"rows": window} if isinstance(window, int) else {"every": window}
    return Monitor.model_validate({"name": "watch", "input": source, "window": window, **blocks})


class Watch:
    """`window` is a number of rows, or a duration."""

    def __init__(self, columns, window=500, **blocks):
        self.monitor = to_monitor(columns, window, **blocks)
        self.reference = fit(self.monitor, to_batch(columns))
        self.evaluator = WindowEvaluator(self.reference, self.monitor)

    def batch(self, columns):
        batch = to_batch(columns)
        return number(batch, self.monitor.window, 0)[0] if self.monitor.window.rows else batch

    def summarize(self, columns):
        return self.reference.summarize(self.batch(columns))

    def assess(self, columns, start=None):
        return self.evaluator.assess(self.summarize(columns), start)[0]


def kinds(assessment):
    return [finding.kind for finding in assessment.findings]


def _features(columns):
    names = [name for name in columns if name not in ROLES and np.ndim(columns[name]) == 1]
    embeddings = [name for name in columns if name not in ROLES and name not in names]
    numeric = [name for name in names if np.asarray(columns[name]).dtype.kind == "f"]
    return numeric, [name for name in names if name not in numeric], embeddings


def _texts(values):
    return CategoricalColumn.of(pl.Series(np.asarray(values).tolist(), dtype=pl.String))
