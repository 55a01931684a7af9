"""`streamdrift rows` behind a real worker."""

import csv
import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from confluent_kafka import TopicPartition

import streamdrift
from streamdrift.cli import cli
from streamdrift.examples import reading
from tests.kafka.monitors import alert_of, publish
from tests.waiting import eventually
from tests.worker.fleet import Fleet, firing, minutes

HOSTILE = "=SUM(A1)\x1b[2J"
ROWS = 1_000


def changed(events, share, change):
    """Return the events as rows with ids. Those that `change` has struck say so in theirs."""
    random, rows = np.random.default_rng(len(events)), list(map(json.loads, events))
    for number, row in enumerate(rows):
        struck = random.random() < share
        row |= {
            "id": f"{'struck' if struck else 'sound'}-{number}",
            **(change(row) if struck else {}),
        }
    return rows


def encoded(rows):
    return [json.dumps(row).encode() for row in rows]


def incident(fleet, words):
    """Wait for a firing alert whose summary has these words, and return its incident."""

    def found():
        return [it for it in fleet.alerts() if it["state"] == "firing" and words in it["summary"]]

    return eventually(found, 120)[-1]["incident"]


def rows_command(*arguments):
    return CliRunner().invoke(cli, ["rows", *map(str, arguments)], catch_exceptions=False)


def delete_records(fleet, topic, partitions):
    admin = fleet.kafka.admin()
    places = [TopicPartition(topic, number, -1) for number in partitions]
    for done in admin.delete_records(places).values():
        done.result(30)


@pytest.fixture(scope="module")
def fleet(kafka, tmp_path_factory):
    """A fault every fourth minute, years ago. Neighbouring minutes' rows are shuffled together."""
    with Fleet(kafka, tmp_path_factory.mktemp("rows"), 3, input={"id": "id"}) as fleet:
        fleet.file = fleet.configure(rows=ROWS, window={"grace": "10m"})
        faults = {
            1: (0.05, lambda row: {"x0": (row["x0"] + 5) * 1_000}),
            5: (0.2, lambda row: {"c0": HOSTILE}),
            9: (0.1, lambda row: {"x1": "n/a?", "time": "never" if row["x0"] > 0 else row["time"]}),
        }
        rows = []
        for minute in range(18):
            own = changed(minutes(minute, minute + 1, ROWS), *faults.get(minute, (0, None)))
            rows += own + own[:300] * (minute == 13)
        order = np.argsort(
            np.arange(len(rows)) + np.random.default_rng(0).uniform(0, 1_200, len(rows))
        )
        fleet.spread(encoded(rows[at] for at in order), 3)
        worker = fleet.start()
        incident(fleet, "duplicates")
        eventually(lambda: not firing(fleet.alerts()), 120)
        worker.stop()
        yield fleet


def test_a_change_of_unit_gives_struck_rows_and_their_true_places(fleet):
    found = streamdrift.rows(fleet.file, incident(fleet, "x0")[:6], limit=30)
    table, topic = found.to_polars(), fleet.kafka.read(fleet.topic)
    assert len(table) == 30 and table["id"].str.starts_with("struck").all()
    records = {(each.partition(), each.offset()): json.loads(each.value()) for each in topic}
    for row in table.iter_rows(named=True):
        record = records[row["partition"], row["offset"]]
        assert (record["id"], record["x0"], record["c0"]) == (row["id"], row["x0"], row["c0"])
    assert "1,000 rows" in found.notes[0]
    assert "struck" not in json.dumps(fleet.alerts())


def test_normal_rows_do_not_fill_up_a_long_list(fleet):
    ids = streamdrift.rows(fleet.file, incident(fleet, "x0"), limit=500).to_polars()["id"]
    assert len(ids) > 35 and ids.str.starts_with("struck").mean() >= 0.9


def test_an_alerts_own_id_finds_its_window(fleet):
    first = fleet.alerts()[0]
    assert streamdrift.rows(fleet.file, first["id"], limit=1).alert.id == first["id"]


def test_a_huge_window_is_read_only_in_part(fleet, monkeypatch):
    monkeypatch.setattr(reading, "_MAX_ROWS", 400)
    found = streamdrift.rows(fleet.file, incident(fleet, "x0"), limit=10)
    assert 300 < int(found.notes[0].split(" of the 1,000 rows")[0].split()[-1]) < 500
    assert found.to_polars()["id"].str.starts_with("struck").sum() == 10


def test_users_text_stays_text_on_the_terminal_and_in_csv(fleet, tmp_path):
    new_category = incident(fleet, "c0")
    shown = rows_command(fleet.file, new_category, "--limit", 5).stdout
    assert "\x1b" not in shown and shown.count(r"  =SUM(A1)\x1b[2J  ") == 5
    rows_command(fleet.file, new_category, "-o", tmp_path / "rows.csv")
    rows_command(fleet.file, new_category, "-o", tmp_path / "rows.parquet")
    with (tmp_path / "rows.csv").open() as file:
        assert [row["c0"] for row in csv.DictReader(file)] == [f"'{HOSTILE}"] * 20
    assert pl.read_parquet(tmp_path / "rows.parquet")["c0"].to_list() == [HOSTILE] * 20


def test_no_output_replaces_an_input(fleet, tmp_path):
    for source in (fleet.file, fleet.monitor.reference_path):
        (link := tmp_path / f"{source.suffix[1:]}.csv").symlink_to(source)
        with pytest.raises(streamdrift.ConfigError, match="one of the inputs"):
            rows_command(fleet.file, incident(fleet, "x0"), "-o", link)


def test_bad_records_come_with_their_reasons_and_their_bytes(fleet):
    table = streamdrift.rows(fleet.file, incident(fleet, "were bad")).to_polars()
    assert len(table) == 20 and table["record"].str.contains("struck").all()
    assert (table["why"] == "x1 is invalid").sum() == table["why"].str.contains("never").sum() == 10


def test_duplicates_come_beside_each_other(fleet):
    table = streamdrift.rows(fleet.file, incident(fleet, "duplicates")).to_polars()
    assert len(table) == 20 and table["id"][::2].to_list() == table["id"][1::2].to_list()


def test_an_id_that_fits_none_or_several_and_a_kind_without_rows_are_explained(fleet):
    quiet = [alert_of(fleet.monitor, id, kind="no_data") for id in ("zz1", "zz2")]
    publish(fleet.kafka, fleet.monitor, *quiet)
    for id, words in {"zz": "2 incidents", "y": "no incident 'y'", "zz1": "has no rows"}.items():
        with pytest.raises(streamdrift.StreamdriftError, match=words):
            streamdrift.rows(fleet.file, id)


def test_what_retention_has_deleted_is_told(fleet):
    """This test comes last of those that share the fleet, as it deletes their records."""
    unit = incident(fleet, "x0")
    delete_records(fleet, fleet.topic, [0])
    found = streamdrift.rows(fleet.file, unit)
    assert "Retention has deleted 3" in found.notes[1] and 0 not in found.to_polars()["partition"]
    delete_records(fleet, fleet.monitor.topic("partials"), [0])
    assert streamdrift.rows(fleet.file, unit).to_polars().equals(found.to_polars())
    delete_records(fleet, fleet.topic, [1, 2])
    with pytest.raises(streamdrift.StreamdriftError, match="retention has deleted them"):
        streamdrift.rows(fleet.file, unit)


def test_row_count_windows_of_batched_records_and_records_of_no_window(fleet_of):
    fleet = fleet_of(1)
    source = {"numeric": ["x0", "x1"], "categorical": ["c0"], "score": "score", "id": "id"}
    fleet.use_defaults(source, {"rows": 200, "idle": "1s"}, alerts={"no_data": False})
    rows = changed(minutes(0, 2), 0, None) + changed(minutes(2, 4), 0.3, lambda row: {"x1": None})
    batches = [rows[at : at + 7] for at in range(0, len(rows), 7)]
    fleet.send(encoded(batches))
    fleet.start()
    table = streamdrift.rows(fleet.file, incident(fleet, "x1")).to_polars()
    assert len(table) == 20 and table["x1"].is_null().all()
    assert [batches[at][row]["id"] for at, row in table["offset", "row"].rows()] == list(
        table["id"]
    )

    fleet.send([b"\xff{"] * 500)
    table = streamdrift.rows(fleet.file, incident(fleet, "were rejected"), limit=3).to_polars()
    assert table["offset", "record"].rows() == [(len(batches) + at, r"\xff{") for at in range(3)]
