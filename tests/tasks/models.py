"""A calibrated model of each task, whose target rises with x, and a monitor fitted on its rows."""

from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from streamdrift.config import Monitor
from streamdrift.decoding.batches import RawBatch, read_values
from streamdrift.evaluation import WindowEvaluator
from streamdrift.reference.fitting import fit

CLASSES = np.array(["bird", "cat", "dog"])


def binary(x, rng):
    score = expit(2 * x - 1)
    label = 1.0 * (rng.random(len(x)) < score)
    return {"score": score, "prediction": score.round(), "label": label}


def multiclass(x, rng):
    scores = softmax(np.array([-x, 0 * x, x + 0.5]).T + rng.normal(0, 0.5, (len(x), 3)), axis=1)
    label = (rng.random((len(x), 1)) > scores.cumsum(axis=1)[:, :2]).sum(axis=1)
    return {"score": scores, "prediction": CLASSES[scores.argmax(axis=1)], "label": CLASSES[label]}


def regression(x, rng):
    prediction = 30 + 10 * x + rng.normal(0, 2, len(x))
    return {"prediction": prediction, "label": rng.normal(prediction, 5 * np.exp(x / 3))}


MODELS = {"binary": binary, "multiclass": multiclass, "regression": regression}


def served(name, seed, rows=2_000, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(shift, 1, rows)
    return {"x": x, **MODELS[name](x, rng)}


def known(metrics):
    return {name: value for name, value in vars(metrics).items() if value is not None}


class Fitted:
    """Columns are arrays, as a table has them, or lists, as events do."""

    def __init__(self, task, columns, **input):
        roles = {role: role for role in ("score", "prediction", "label") if role in columns}
        input = {"task": task, "numeric": ["x"], **roles, **input}
        document = {"name": "watch", "input": input, "window": {"rows": 1_000}}
        self.monitor = Monitor.model_validate(document)
        self.reference = fit(self.monitor, self.batch(columns))
        self.task = self.reference.encoder.task
        self.evaluator = WindowEvaluator(self.reference, self.monitor)

    def batch(self, columns):
        rows = len(columns["x"])
        raw = {n: it if isinstance(it, list) else pl.Series(it) for n, it in columns.items()}
        return read_values(RawBatch(rows, raw, np.arange(rows)), self.monitor.input).batch

    def summarize(self, columns):
        return self.reference.summarize(self.batch(columns))

    def assess(self, columns):
        return self.evaluator.assess(self.summarize(columns))[0]


@cache
def watch(name):
    return Fitted(name, served(name, 0, 20_000))
