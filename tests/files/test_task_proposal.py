"""The task that `init` proposes, and that its monitor file then fits and replays unedited."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from streamdrift.cli import cli
from streamdrift.files.proposal import propose
from tests.tasks.models import served

ROWS = 1_500
BINARY, MANY, NUMBER = (served(name, 0, ROWS) for name in ("binary", "multiclass", "regression"))
NAMES = ["bird", "cat", "dog"]
WORDS = np.array(["legit", "Fraud"])


def by_class(pattern, names=NAMES):
    return {pattern.format(name): MANY["score"][:, at] for at, name in enumerate(names)}


def words(role):
    return WORDS[BINARY[role].astype(int)]


CASES = {
    "regression": (
        {"y_pred": NUMBER["prediction"], "y_true": NUMBER["label"]},
        {"task": "regression", "prediction": "y_pred", "label": "y_true"},
    ),
    "named after its label": (
        {"predicted_delay": NUMBER["prediction"], "delay": NUMBER["label"].round()},
        {"task": "regression", "prediction": "predicted_delay", "label": "delay"},
    ),
    "a rate": (
        {"prediction": BINARY["score"], "actual": BINARY["score"] ** 1.1},
        {"task": "regression", "prediction": "prediction", "label": "actual"},
    ),
    "no label": ({"y_hat": NUMBER["prediction"]}, {"task": "regression", "prediction": "y_hat"}),
    "a field for each class": (
        by_class("p_{}") | {"y_pred": np.char.title(MANY["prediction"])},
        {"task": "multiclass", "score": {name.title(): f"p_{name}" for name in NAMES}}
        | {"prediction": "y_pred"},
    ),
    "numbered fields": (
        by_class("proba_{}", "012") | {"y_true": MANY["label"]},
        {"task": "multiclass", "score": dict(zip(NAMES, by_class("proba_{}", "012"), strict=True))}
        | {"label": "y_true"},
    ),
    "an array": (
        {"probs": MANY["score"].tolist(), "prediction": MANY["prediction"], "pet": MANY["label"]},
        {"task": "multiclass", "score": "probs", "prediction": "prediction", "label": "pet"},
    ),
    "classes alone": (
        {"predicted": MANY["prediction"], "actual": MANY["label"]},
        {"task": "multiclass", "prediction": "predicted", "label": "actual"},
    ),
    "two words": (
        {"score": BINARY["score"], "y_pred": BINARY["prediction"], "y_true": words("label")},
        {"score": "score", "prediction": "y_pred", "label": "y_true", "positive": "Fraud"},
    ),
    "the commoner word": (
        {"score": 1 - BINARY["score"], "label": words("label")},
        {"score": "score", "label": "label", "positive": "legit"},
    ),
}


def frame(columns):
    return pd.DataFrame({"x": BINARY["x"], **columns})


@pytest.mark.parametrize("case", CASES)
def test_the_task_and_its_outputs_are_found_and_none_becomes_a_feature(case):
    columns, expected = CASES[case]
    assert propose(frame(columns)).input == expected | {"numeric": ["x"], "categorical": []}


def test_a_forecast_without_its_label_and_a_class_without_a_model_stay_features():
    input = propose(frame({"rain_forecast": NUMBER["prediction"], "class": MANY["label"]})).input
    assert input == {"numeric": ["x", "rain_forecast"], "categorical": ["class"]}


def test_a_given_task_holds_where_the_values_suggest_another():
    stars = frame({"y_pred": NUMBER["prediction"] // 10, "y_true": NUMBER["label"] // 10})
    assert propose(stars).input["task"] == "multiclass"
    assert propose(stars, {"task": "regression"}).input["prediction"] == "y_pred"


@pytest.mark.parametrize("case", ["regression", "numbered fields", "an array", "two words"])
def test_each_format_gives_the_same_performance_without_an_edit(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = frame(CASES[case][0]).round(6)
    data.to_csv("data.csv", index=False)
    data.to_parquet("data.parquet")
    data.to_json("data.jsonl", orient="records", lines=True, double_precision=15)
    found = []
    for file in ("data.csv", "data.parquet", "data.jsonl"):
        commands = ["init", file, "--force"], ["fit", "monitor.yaml", file]
        for command in (*commands, ["replay", "monitor.yaml", file, "--json"]):
            done = CliRunner().invoke(cli, command, catch_exceptions=False)
            assert done.exit_code == 0, done.output
        performance = json.loads(done.stdout.splitlines()[0])["performance"]
        found.append([*performance["estimated"].values(), *performance["realized"].values()])
    assert any(found[0]) and found[1] == pytest.approx(found[0]) == found[2]


def test_a_feature_named_like_a_label_does_not_hide_a_binary_model():
    features = {"class": MANY["label"], "y": NUMBER["label"]}
    for output in ({"score": BINARY["score"]}, {"prediction": BINARY["prediction"]}):
        for label in ({}, {"survived": BINARY["label"]}):
            input = propose(frame(features | output | label)).input
            assert (input["numeric"], input["categorical"]) == (["x", "y"], ["class"])
            assert "task" not in input and input.get("label") == next(iter(label), None)
