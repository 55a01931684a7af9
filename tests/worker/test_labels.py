"""Late labels on Apache Kafka, through kills and rebalances, against a pandas join."""

import json
import time

import numpy as np
import pytest
from confluent_kafka import OFFSET_END, TopicPartition

import streamdrift
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.outages import Unavailable
from streamdrift.kafka.producer import MonitorProducer
from streamdrift.kafka.step_log import StepLog
from streamdrift.kafka.topics import ensure_topics
from streamdrift.labels.steps import read_step
from streamdrift.records.events import to_json
from tests.broker import unique
from tests.commands import streamdrift as run
from tests.labels import late
from tests.waiting import eventually
from tests.worker.fleet import assert_same, firing


@pytest.fixture
def labelled_fleet(fleet_of, kafka):
    def make(task, partitions=3, **labels):
        fleet = fleet_of(partitions)
        fleet.labels = labels.get("topic") or kafka.create_topic(partitions=2)
        settings = late.settings(task, labels={"topic": fleet.labels, **labels})
        properties = kafka.properties | {"session.timeout.ms": 3_000}
        blocks = {"labels": settings["labels"], "kafka": properties}
        late.reference(task).save(fleet.monitor.reference_path)
        fleet.use_defaults(settings["input"], settings["window"], **blocks)
        return fleet

    return make


def send(fleet, rows=None, labels=None):
    if rows is not None:
        fleet.spread(late.encode(rows.drop(columns="label")), 3)
    for partition in range(2) if labels is not None else ():
        fleet.kafka.produce(fleet.labels, late.encode(labels[partition::2]), partition)


def published(fleet):
    """Return the highest revision of each performance event, in window order."""
    if not fleet.messages("performance"):
        return []
    latest = {
        each.id: each for each in streamdrift.follow_performance(fleet.file, stop_at_end=True)
    }
    return sorted(latest.values(), key=lambda each: each.window.start)


def expect_replay(fleet):
    replayed = streamdrift.load(fleet.file).backtest().performance
    revisions = [each.revision for each in replayed]
    eventually(lambda: [each.revision for each in published(fleet)] == revisions)
    assert_same(*(json.loads(to_json(each)) for each in (published(fleet), replayed)))


def step_log(fleet):
    cluster = Cluster.of(fleet.monitor)
    producer = MonitorProducer(fleet.monitor, cluster)
    return StepLog(cluster, fleet.monitor.topic("join"), "join", producer)


def stored_rows(fleet):
    steps = list(step_log(fleet).read()) if fleet.messages("join") else []
    return read_step(steps[-1])[0].rows if steps else 0


def judging(fleet):
    alive = (each for each in reversed(fleet.workers) if each.process.poll() is None)
    return next((each for each in alive if each.lines("Evaluating")), None)


def test_shuffled_labels_give_a_pandas_join_through_kills_and_rebalances(labelled_fleet):
    fleet, rows = labelled_fleet("multiclass"), late.predictions("multiclass", 8)
    changed = rows["time"] >= late.START + 6 * late.DAY
    rows["label"] = rows["label"].mask(changed, late.other_label(rows["label"]))
    labels = late.unruly_labels(rows)
    parts = [labels.iloc[each] for each in np.array_split(np.arange(len(labels)), 4)]

    send(fleet, rows[:1_200], parts[0])
    first = fleet.start()
    eventually(lambda: first.check() and published(fleet))
    second = fleet.start()
    send(fleet, rows[1_200:], parts[1])
    second.says("Reading partitions")
    eventually(lambda: judging(fleet)).kill()
    send(fleet, labels=parts[2])
    eventually(lambda: stored_rows(fleet) == len(rows))
    survivor, last = eventually(lambda: judging(fleet)), fleet.start()
    last.says("Reading partitions")
    survivor.stop()
    send(fleet, labels=parts[3])

    expect_replay(fleet)
    late.assert_joined(published(fleet), late.pandas_join("multiclass", rows, labels))
    alerts = eventually(lambda: [it for it in fleet.alerts() if it["kind"] == "performance"])
    assert len(firing(alerts)) == 1
    last.stop()


def test_waiting_predictions_outlast_the_input_topics_retention(labelled_fleet, kafka):
    fleet, rows = labelled_fleet("regression", timestamp=None), late.predictions("regression", 2)
    send(fleet, rows)
    worker = fleet.start()
    eventually(lambda: worker.check() and stored_rows(fleet) == fleet.accounting().used == 600)
    worker.kill()
    everything = [TopicPartition(fleet.topic, number, OFFSET_END) for number in range(3)]
    admin = kafka.admin()
    for deleted in admin.delete_records(everything).values():
        deleted.result(30)

    # Without a timestamp, the records' own times say which label is the correction, or too late.
    labels, now = late.prompt_labels(rows), int(time.time() * 1_000)
    wrong = late.encode(labels.assign(outcome=0))
    kafka.produce(fleet.labels, late.encode(labels), 0, timestamp=now - 1_000)
    kafka.produce(fleet.labels, [*wrong, b'{"outcome": 3}'], 1, timestamp=now - 2_000)
    worker = fleet.start(http="127.0.0.1:0")
    eventually(lambda: [each.revision for each in published(fleet)] == [900, 900])
    late.assert_joined(published(fleet), late.pandas_join("regression", rows, labels))
    (rejected,) = eventually(lambda: fleet.messages("rejected"))
    assert b"no id in 'request'" in dict(rejected.headers())["__connect.errors.exception.message"]
    metrics = worker.get("/metrics")[1]
    assert f'labels_total{{monitor="{fleet.name}",outcome="used"}} 1200.0' in metrics
    assert 'labelled_performance{basis="realized",metric="mae"' in metrics
    worker.stop()


def test_a_missing_labels_topic_blinds_the_monitor_until_it_is_there(labelled_fleet, kafka):
    fleet, rows = labelled_fleet("binary", topic=unique()), late.predictions("binary", 2)
    send(fleet, rows)
    worker = fleet.start(http="127.0.0.1:0")
    eventually(lambda: f"no topic '{fleet.labels}'" in (worker.is_blind("labels") or ""))
    eventually(fleet.results)

    late.prompt_labels(rows).to_csv(fleet.folder / "labels.csv", index=False)
    run("send", fleet.file, "--labels", fleet.folder / "labels.csv")
    expect_replay(fleet)
    eventually(lambda: not worker.blind())
    worker.stop()


def test_a_fit_from_the_topic_joins_the_labels_topic(labelled_fleet):
    fleet, rows = labelled_fleet("regression"), late.predictions("regression", 10)
    send(fleet, rows, late.prompt_labels(rows[:2_000]))
    said = run("fit", fleet.file).stderr
    assert "2,000 of 3,000 rows have a label" in said
    assert "MAE and RMSE are estimated" in said


def test_a_writer_that_has_not_read_the_whole_log_adds_nothing(labelled_fleet):
    fleet = labelled_fleet("binary")
    ensure_topics(fleet.monitor)
    frozen, current, large = step_log(fleet), step_log(fleet), bytes(range(256)) * 10_000
    assert list(frozen.read()) == list(current.read()) == []
    current.append(b"old", time=1, needed_since=0)
    current.append(large, time=2, needed_since=0)
    with pytest.raises(Unavailable, match="Another worker"):
        frozen.append(large[::-1], time=3, needed_since=0)

    successor = step_log(fleet)
    assert list(successor.read()) == [b"old", large]
    successor.append(b"new", time=4, needed_since=2)
    assert list(step_log(fleet).read()) == [large, b"new"]


def test_a_monitor_without_labels_has_no_topic_for_them(fleet_of, kafka):
    fleet = fleet_of()
    ensure_topics(fleet.monitor)
    made = [name for name in kafka.admin().list_topics(timeout=30).topics if fleet.name in name]
    assert made and not any(name.endswith(("join", "performance")) for name in made)
