"""Predictions of each task, their labels up to 35 days late, and what pandas makes of both."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import streamdrift
from streamdrift.config import parse_monitor
from tests.tasks.models import CLASSES, served

DAY = 86_400_000
START = 19_700 * DAY
"""In milliseconds, as all times here are. Windows are days, and day 0 begins at this time."""
WITHIN = 30 * DAY
LABELS = {"id": "request", "label": "outcome", "timestamp": "known"}


def predictions(task, days, rows=300, *, first=0, shift=0.0):
    """Return so many rows for each day, each with its true `label`."""
    columns = served(task, [first + 1_000, days, rows], days * rows, shift)
    if task == "multiclass":
        columns |= dict(zip(CLASSES.tolist(), columns.pop("score").T, strict=True))
    numbers = first * rows + np.arange(days * rows)
    times = START + numbers * DAY // rows
    return pd.DataFrame({"id": [f"r{each}" for each in numbers], "time": times, **columns})


def other_label(labels):
    if labels.dtype.kind == "f":
        return 1 - labels if labels.isin([0, 1]).all() else 60 - labels
    return labels.map(dict(zip(CLASSES.tolist(), np.roll(CLASSES, 1).tolist(), strict=True)))


def prompt_labels(rows):
    return pd.DataFrame({"request": rows["id"], "outcome": rows["label"], "known": rows["time"]})


def unruly_labels(rows, seed=0):
    """Shuffled labels: some missing, early, too late, repeated, corrected or for unknown ids."""
    random = np.random.default_rng(seed)
    true = prompt_labels(rows.sample(frac=0.9, random_state=seed))
    true["known"] += random.integers(-DAY, 35 * DAY, len(true))
    wrong = true.sample(frac=0.2, random_state=seed)
    wrong = wrong.assign(outcome=other_label(wrong["outcome"]), known=wrong["known"] - 60_000)
    twice = true.sample(frac=0.1, random_state=seed + 1)
    unknown = twice.assign(request="other-" + twice["request"])
    return pd.concat([true, wrong, twice, unknown]).sample(frac=1, random_state=seed)


def settings(task, **blocks):
    outputs = {
        "binary": {"score": "score"},
        "multiclass": {"score": {name: name for name in CLASSES.tolist()}},
        "regression": {},
    }[task]
    source = {"task": task, "timestamp": "time", "id": "id", "numeric": ["x"], **outputs}
    document = {
        "name": "late",
        "input": source | {"prediction": "prediction", "label": "label"},
        "labels": LABELS,
        "window": {"every": "1d"},
    }
    return document | {key: document.get(key, {}) | block for key, block in blocks.items()}


@cache
def reference(task):
    return streamdrift.fit(predictions(task, 30, first=-30), settings=settings(task)).reference


def monitor(task, **blocks):
    return streamdrift.FittedMonitor(parse_monitor(settings(task, **blocks)), reference(task))


def encode(frame):
    return frame.to_json(orient="records", lines=True, double_precision=15).encode().splitlines()


def pandas_join(task, rows, labels):
    """Return each day's labelled rows and realized metrics, by pandas and scikit-learn."""
    pairs = rows.drop(columns="label").reset_index(drop=True).reset_index()
    pairs = pairs.merge(labels, left_on="id", right_on="request")
    pairs = pairs[pairs["known"] - pairs["time"] <= WITHIN].sort_values("known", kind="stable")
    pairs = pairs.drop_duplicates("index", keep="last")
    days = pairs.groupby(pairs["time"] // DAY)
    return {day * DAY: (len(each), _metrics(task, each)) for day, each in days}


def _metrics(task, rows):
    both = rows["outcome"], rows["prediction"]
    if task == "regression":
        return {
            "mae": metrics.mean_absolute_error(*both),
            "rmse": metrics.root_mean_squared_error(*both),
        }
    scores = rows["score"] if task == "binary" else rows[CLASSES]
    average = "binary" if task == "binary" else "macro"
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(*both, average=average)
    area = metrics.roc_auc_score(rows["outcome"], scores, multi_class="ovr")
    found = {"precision": precision, "recall": recall, "f1": f1, "roc_auc": area}
    return found | {"accuracy": metrics.accuracy_score(*both)}


def assert_joined(results, expected):
    """Hold the highest revision of each `PerformanceResult` to what `pandas_join` gave."""
    best = {each.id: each for each in sorted(results, key=lambda each: each.revision)}
    found = {round(each.window.start.timestamp() * 1_000): each for each in best.values()}
    assert len(found) == len(best)
    assert {at: each.labelled for at, each in found.items()} == {
        at: labelled for at, (labelled, _) in expected.items()
    }
    for start, (_, values) in expected.items():
        for name, value in values.items():
            # The area is counted over 256 cells of the score, as it is for labels inside events.
            close = pytest.approx(value, abs=2e-3 if name == "roc_auc" else 1e-9)
            assert getattr(found[start].realized, name) == close, name
