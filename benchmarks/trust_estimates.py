"""How often the margins of the estimates cover what the labels show, on real streams.

    python -m benchmarks.trust_estimates

The census has a real model's scores. For the other streams, a boosted-tree model is trained on
half of the reference period, every other day or week, and the other half is the reference.
"""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.datasets import Dataset, read
from streamdrift.config import Monitor
from streamdrift.detectors.model import KINDS

WEATHER = ["DEWP", "TEMP", "PRES", "Iws"], ["cbwd"]
FLIGHT = ["hour", "distance", "dep_delay"], ["carrier", "origin"]
# Each model's data set, window, features and label.
MODELS = {
    "flights, late or not": ("flights", "1d", FLIGHT, pl.col("arr_delay") > 15),
    "flights, minutes late": ("flights", "1d", FLIGHT, pl.col("arr_delay")),
    "beijing, smog or not": ("beijing", "7d", WEATHER, pl.col("pm25") > 75),
    "beijing, PM2.5": ("beijing", "7d", WEATHER, pl.col("pm25")),
}


def coverage(assessments):
    """Return, for each estimate, the share of windows that its margin covers, and its mean."""
    errors = defaultdict(list)
    for each in assessments:
        shift, performance = each.shift, each.performance
        known = {"target": (shift.expected_target, each.label.mean, shift.target_margin)}
        for name in vars(performance.margin) if performance.margin else ():
            known[name] = [getattr(metrics, name, None) for metrics in vars(performance).values()]
        for name, values in known.items():
            if None not in values:
                errors[name].append((abs(values[0] - values[1]) <= values[2], values[2]))
    return {name: np.mean(each, axis=0) for name, each in errors.items()}


def census(folder):
    outputs = {"score": "y_pred_proba", "prediction": "y_pred", "label": "y_true"}
    return Dataset.of(folder, "census", {"rows": 2_000}, **outputs).assess(*read(folder, "census"))


def trained(folder, name, every, features, label):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    before, after = (frame.with_columns(y=label).drop_nulls("y") for frame in read(folder, name))
    binary, (numeric, categorical) = before["y"].dtype == pl.Boolean, features
    source = {"numeric": numeric, "categorical": categorical, "label": "y"}
    source |= {"score": "output"} if binary else {"task": "regression", "prediction": "output"}
    window = {"every": every}
    dataset = Dataset(Monitor.model_validate({"name": name, "input": source, "window": window}))

    def table(frame):
        codes = (
            pl.col(c).cast(pl.Enum(before[c].unique().sort()), strict=False) for c in categorical
        )
        return frame.select(*numeric, *(each.to_physical() for each in codes)).to_numpy()

    turns = np.asarray(before["timestamp"].dt.epoch("us")) // dataset.monitor.window.every % 2
    training, reference = before.filter(turns == 0), before.filter(turns == 1)
    kind = HistGradientBoostingClassifier if binary else HistGradientBoostingRegressor
    model = kind(max_iter=60, max_depth=4, random_state=0).fit(table(training), training["y"])
    predict = (lambda x: model.predict_proba(x)[:, 1]) if binary else model.predict
    return dataset.assess(*(f.with_columns(output=predict(table(f))) for f in (reference, after)))


def main():
    folder = Path(os.environ["STREAMDRIFT_DATASETS"])
    runs = {"census": census(folder)} | {name: trained(folder, *m) for name, m in MODELS.items()}
    for name, windows in runs.items():
        extrapolated = sum(each.shift.extrapolated for each in windows)
        print(f"{name}: {len(windows)} windows, {extrapolated} extrapolated")
        for estimate, (covered, margin) in coverage(windows).items():
            print(f"  {estimate}: {covered:.0%} within ±{margin:.3g}")
        for kind in KINDS:
            if flagged := sum(any(f.kind == kind for f in each.findings) for each in windows):
                print(f"  {flagged} with a finding of kind {kind}")


if __name__ == "__main__":
    main()
