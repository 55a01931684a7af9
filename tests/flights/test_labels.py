"""Labels that come after their predictions, on real flights."""

import pandas as pd
import pytest

import streamdrift
from tests.broker import unique
from tests.commands import STREAMDRIFT
from tests.flights.sample import (
    CATEGORICAL,
    JUNE,
    NUMERIC,
    OUTPUTS,
    between,
    close_to,
    windows,
    write_monitor,
)
from tests.waiting import eventually
from tests.worker.fleet import Worker


def split(flights):
    """Return the flights without their labels, and those labels in another order."""
    rows = flights.assign(flight=flights.index)
    labels = rows[["flight", "y_true"]].dropna().sample(frac=1, random_state=0)
    return rows.drop(columns="y_true"), labels


def daily_accuracy(flights):
    arrived = flights.dropna(subset="y_true")
    return windows(arrived.assign(right=arrived["y_true"] == arrived["y_pred"]))["right"]


@pytest.fixture(scope="module")
def watching(before_may):
    rows, labels = split(before_may)
    features = {"timestamp": "time_hour", "numeric": NUMERIC, "categorical": CATEGORICAL}
    return streamdrift.fit(rows, labels=labels, id="flight", every="1d", **features, **OUTPUTS)


def performance_alerts(backtest):
    return [each for each in backtest.alerts if each.kind == "performance"]


def test_late_labels_need_an_id(tmp_path):
    path = write_monitor(tmp_path / "flights.yaml", {"labels": {"topic": "arrivals"}})
    with pytest.raises(streamdrift.ConfigError, match=r"Name the rows' id under input\.id"):
        streamdrift.load(path)


def test_late_labels_give_what_labels_inside_the_rows_do(watching, summer, baseline):
    rows, labels = split(summer)
    table, inside = watching.backtest(rows, labels=labels).to_df(), baseline.to_df()
    assert table["labelled"].tolist() == daily_accuracy(summer).size().tolist()
    assert table["realized_accuracy"].tolist() == close_to(daily_accuracy(summer).mean())
    for column in ("realized_roc_auc", "realized_f1", "estimated_accuracy"):
        assert table[column].tolist() == close_to(inside[column])


def test_flipped_labels_raise_performance_and_other_flights_do_not(watching, summer):
    may = between(summer, stop=JUNE)
    flipped = may.assign(
        y_true=may["y_true"].mask(may["time_hour"] >= "2013-05-20", 1 - may["y_true"])
    )
    rows, labels = split(flipped)
    (fired,) = performance_alerts(watching.backtest(rows, labels=labels))
    assert (fired.window.start, fired.severity) == (pd.Timestamp("2013-05-20T00Z"), "critical")

    # Flights that left a little late are the hardest to call, and the model does far worse on them.
    rows, labels = split(may[may["dep_delay"].between(5, 40)])
    shifted = watching.backtest(rows, labels=labels)
    assert shifted.to_df()["realized_accuracy"].mean() < daily_accuracy(may).mean().mean() - 0.15
    assert performance_alerts(shifted) == []


def test_commands_take_a_file_of_labels(command, before_may, summer, tmp_path):
    may = between(summer, stop=JUNE)
    rows, labels = split(pd.concat([between(before_may, "2013-04-01"), may]))
    rows.to_parquet("flights.parquet")
    labels.to_csv("arrivals.csv", index=False)
    monitor = write_monitor(tmp_path / "flights.yaml", {"input.id": "flight"})

    said = command(
        "fit", monitor, "flights.parquet", "--labels", "arrivals.csv", "--to", "2013-05-01"
    )
    assert f"Read {len(labels):,} labels, of which 0 were rejected." in said.output
    data = "flights.parquet", "--from", "2013-05-01"
    command("replay", monitor, *data, "--labels", "arrivals.csv", "--export", "may.csv")
    table = pd.read_csv("may.csv")
    assert table["realized_accuracy"].tolist() == close_to(daily_accuracy(may).mean())


def test_init_finds_the_id_and_the_label(command, before_may, tmp_path):
    rows, labels = split(between(before_may, "2013-04-01"))
    rows.to_parquet("flights.parquet")
    labels.set_axis(["number", "was_late"], axis=1).to_json(
        "arrivals.jsonl", orient="records", lines=True
    )
    command(
        "init",
        "flights.parquet",
        "--labels",
        "arrivals.jsonl",
        "--labels-topic",
        "arrivals",
        "--set",
        "labels.within=2d",
    )
    said = command("fit", "monitor.yaml", "flights.parquet", "--labels", "arrivals.jsonl").output
    assert f"{len(labels):,} of {len(rows):,} rows have a label" in said
    settings = streamdrift.load("monitor.yaml").settings
    assert settings.input.id == "flight" and "flight" not in settings.input.features
    written = {"topic": "arrivals", "id": "number", "label": "was_late", "within": "2d"}
    assert settings.labels.model_dump(exclude_defaults=True) == written


def test_a_worker_publishes_their_performance(command, watching, summer, kafka, tmp_path):
    week, name = between(summer, stop="2013-05-08"), unique("flights")
    for frame, file in zip(split(week), ("flights.csv", "arrivals.csv"), strict=True):
        frame.to_csv(file, index=False)
    changes = {"name": name, "kafka": kafka.properties, "input.topic": name, "input.id": "flight"}
    monitor = write_monitor(tmp_path / "m.yaml", changes | {"labels.topic": f"{name}.arrivals"})
    watching.reference.save(tmp_path / f"{name}.reference")
    command("send", monitor, "flights.csv", "--labels", "arrivals.csv")

    def published():
        events = streamdrift.follow_performance(
            monitor_file=monitor, start="earliest", stop_at_end=True
        )
        return {event.window.start: event for event in events}

    worker, expected = (
        Worker([*STREAMDRIFT, "run", monitor, "--http", "off"], tmp_path / "log"),
        daily_accuracy(week),
    )
    try:
        worker.says("Evaluating")
        eventually(
            lambda: {at: it.labelled for at, it in published().items()} == dict(expected.size())
        )
    finally:
        worker.kill()
    accuracy = {start: event.realized.accuracy for start, event in published().items()}
    assert accuracy == pytest.approx(dict(expected.mean()))
