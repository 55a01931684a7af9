"""`init`, `fit` and `replay` on real flights in each model server's format, with no edit."""

import json
from itertools import cycle, groupby, islice
from operator import itemgetter
from pathlib import Path

import pytest

import streamdrift
from streamdrift.config import load_monitor
from streamdrift.errors import InputError
from tests import payloads
from tests.broker import unique
from tests.flights.sample import between
from tests.payloads import NAMED, NUMERIC, REQUESTS

NUMBERS = ["distance", "dep_delay", "hour"]


@pytest.fixture(scope="module")
def table(flights):
    """Every fifth flight of a week, so that each of the many fits is quick."""
    rows = between(flights, "2013-06-20", "2013-06-27")[::5].dropna()
    return rows.assign(ts=rows["time_hour"].dt.strftime("%Y-%m-%dT%H:%M:%SZ"))


def batches(table):
    """Yield batches of one to seven rows. Each has one time."""
    sizes = cycle((3, 1, 7, 2))
    for _, rows in groupby(table.to_dict("records"), itemgetter("ts")):
        while batch := list(islice(rows, next(sizes))):
            yield {name: [row[name] for row in batch] for name in table}


def features(kind):
    return NUMBERS + ["carrier"] * (kind in NAMED)


def exchanges(table, kind):
    """Yield each batch, its request and its response."""
    for batch in batches(table):
        request = REQUESTS[kind][1]({name: batch[name] for name in features(kind)})
        probabilities = [[1 - each, each] for each in batch["y_pred_proba"]]
        yield batch, request, payloads.response(kind, probabilities)[1]


def shared_topic(table, kind):
    for batch, request, response in exchanges(table, kind):
        yield from ({"ts": batch["ts"][0], **body} for body in (request, response))


def write_lines(documents):
    Path("events.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in documents))
    return "events.jsonl"


def unedited(command, *data, options=()):
    """Run the three commands. Return what each window showed, with features by position."""
    command("init", *data, *options, "--name", "flights", "--force")
    command("fit", "monitor.yaml", *data)
    input = load_monitor("monitor.yaml").input
    done = command("replay", "monitor.yaml", *data, "--json")
    results = [each for each in map(json.loads, done.stdout.splitlines()) if "features" in each]
    assert len(results) > 5 and " 0 rejected" in done.stderr
    return [
        [each.get(key) for key in ("window", "status", "shift", "performance")]
        + [each["features"].get(name) for name in input.features]
        for each in results
    ]


@pytest.fixture(scope="module")
def cache():
    return {}


@pytest.fixture
def as_table(command, table, cache):
    def results(*columns):
        if columns not in cache:
            table[["ts", *columns]].to_csv("table.csv", index=False)
            cache[columns] = unedited(command, "table.csv")
        return cache[columns]

    return results


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_file_of_requests_and_responses_gives_the_tables_results(command, table, as_table, kind):
    results = unedited(command, write_lines(shared_topic(table, kind)))
    assert results == as_table(*features(kind))


@pytest.mark.parametrize("kind", ["v2 flat", "v1 objects", "seldon ndarray", "mlflow split"])
def test_records_with_both_sides_give_the_tables_scores(command, table, as_table, kind):
    documents = (
        {"ts": rows["ts"][0], "request": request, "response": response} | {"y_true": rows["y_true"]}
        for rows, request, response in exchanges(table, kind)
    )
    results = unedited(command, write_lines(documents))
    assert load_monitor("monitor.yaml").input.score.endswith("[1]")
    assert results == as_table(*features(kind), "y_pred_proba", "y_true")


@pytest.mark.parametrize(
    "kind", ["v2 flat", "v2 by column", "v1 arrays", "seldon ndarray", "mlflow split", "by column"]
)
def test_a_topic_gives_the_tables_results(command, kafka, table, as_table, kind):
    topic = kafka.create_topic(unique())
    kafka.produce(topic, [json.dumps(each).encode() for each in shared_topic(table, kind)])
    results = unedited(command, options=("--topic", topic, "-b", kafka.address))
    assert results == as_table(*features(kind))


def test_init_picks_one_model_of_a_shared_file(command, table, as_table):
    other = {"model": "fraud", **NUMERIC["v2 flat"][1]({"a": [1.5], "b": [2.5]})}
    documents = [
        each
        for event in shared_topic(table, "v2 by column")
        for each in (event | {"model": "delay"}, other, other)
    ]
    results = unedited(command, write_lines(documents), options=("--set", "where.model=delay"))
    assert results == as_table(*features("v2 by column"))


def test_the_responses_of_a_shared_topic_take_a_monitor_of_their_own(command, table):
    data = write_lines(shared_topic(table, "v2 flat"))
    assert "--set rows=outputs" in command("init", data).stderr
    unedited(command, data, options=("--set", "rows=outputs"))
    backtest = streamdrift.load("monitor.yaml").backtest(data).to_pandas()
    means = backtest["features.predict_proba[1].mean"]
    assert (means * backtest["rows"]).sum() == pytest.approx(table["y_pred_proba"].sum())


@pytest.mark.usefixtures("command")
def test_a_score_that_only_separate_responses_have_is_refused_with_advice(table):
    data = write_lines(shared_topic(table, "v2 flat"))
    with pytest.raises(InputError, match="only in responses that are records of their own"):
        streamdrift.fit(data, score="predict_proba[1]")
