"""`init` writes a monitor file that works unedited."""

import json
import runpy

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import streamdrift
from streamdrift.cli import cli
from streamdrift.config import load_monitor
from streamdrift.errors import ConfigError, InputError
from tests.registry import Registry, flat_avro_schema

ROWS = 3_000


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def init(*arguments):
    run("init", *arguments)
    return load_monitor("monitor.yaml")


def loans(**more):
    random = np.random.default_rng(0)
    score = random.random(ROWS)
    columns = {
        "timestamp": 1_800_000_000 + 36 * np.arange(ROWS),
        "income": random.normal(50_000, 9_000, ROWS).round(2),
        "region": random.choice(["north", "south"], ROWS),
        "y_pred_proba": score,
        "y_true": (random.random(ROWS) < score).astype(int),
    }
    return pl.DataFrame(columns).with_columns(**more)


@pytest.mark.parametrize(
    ("name", "expected", "left_out"),
    [
        ("census", {"numeric": ("AGEP",), "score": "y_pred_proba", "label": "y_true"}, "id year"),
        ("flights", {"timestamp": "timestamp", "score": None}, "tailnum"),
        ("bike_sharing", {"timestamp": "timestamp", "task": "regression"}, "yr"),
        ("datasaurus", {"numeric": ("x", "y"), "timestamp": None}, ""),
    ],
)
def test_init_fit_and_replay_work_unedited_on_real_data(datasets, name, expected, left_out):
    reference, analysis = (datasets / name / f"{part}.csv.gz" for part in ("reference", "analysis"))
    said = run("init", reference).stderr
    input = load_monitor("monitor.yaml").input
    assert {key: getattr(input, key) for key in expected} == expected
    assert all(f"Left out {field}: " in said for field in left_out.split())
    run("fit", "monitor.yaml", reference)
    for data in (reference, analysis):
        lines = run("replay", "monitor.yaml", data, "--json").stdout.splitlines()
        assert sum(json.loads(line)["status"] != "insufficient_data" for line in lines) >= 30


def test_each_field_gets_its_role_or_a_reason(tmp_path):
    at = pl.int_range(ROWS)
    loans(
        customerId=at.shuffle(0),
        store_id=at % 5,
        zip="0" + (at % 50 + 1000).cast(str),
        grade=at % 7,
        num_children=at % 4,
        currency=pl.lit("EUR"),
        credit_score=at % 500 + 300,
        comment="called about the loan " + at.cast(str),
        birth_date=pl.lit("1980-01-01"),
        line=at,
        nothing=None,
    ).write_csv("loans.csv")
    monitor = init("loans.csv")
    assert monitor.input.numeric == ("income", "num_children", "credit_score")
    assert monitor.input.categorical == ("region", "store_id", "zip", "grade", "currency")
    assert monitor.input.outputs == ("y_pred_proba", "y_true")
    assert monitor.window.every == 3_600_000_000
    for note in ("customerId: an identifier", "comment: free text", "birth_date: a time", "line: "):
        assert note in (tmp_path / "monitor.yaml").read_text()


def test_a_score_or_label_that_fit_would_refuse_is_not_proposed():
    frame = pl.concat([loans()] * 30)
    frame[77_777, "y_pred_proba"], frame[55_555, "y_true"] = 1.5, 2
    frame.write_parquet("loans.parquet")
    assert init("loans.parquet").input.outputs == ()


def test_any_column_name_survives_the_monitor_file(monkeypatch):
    monkeypatch.setenv("HOME", "expanded")
    names = [
        "${HOME}",
        "$${x}",
        "a: b # c",
        "no",
        "null",
        "007",
        '=T("x")',
        "größe",
        "a\nb",
        "*",
        "~",
        "a.b",
        "^x$",
    ]
    pl.DataFrame(np.random.default_rng(0).random((ROWS, len(names))), names).write_parquet(
        "d.parquet"
    )
    assert init("d.parquet").input.numeric == tuple(names)
    run("fit", "monitor.yaml", "d.parquet")


def test_a_saved_spreadsheet_is_understood(tmp_path):
    when = pl.from_epoch(pl.col("timestamp") * 1 + 3_600 * pl.int_range(ROWS) // 4)
    frame = loans(timestamp=when.dt.strftime("%d/%m/%Y %H:%M"))
    text = "Loans;;;;\n\n" + frame.write_csv(separator=";", decimal_comma=True)
    (tmp_path / "loans.csv").write_text(text)
    input = init("loans.csv").input
    assert (input.timestamp, input.numeric, input.score) == (
        "timestamp",
        ("income",),
        "y_pred_proba",
    )


def test_an_open_question_is_put_to_the_user_and_the_answer_is_written_down():
    loans(timestamp=pl.lit("01/02/2027")).write_csv("loans.csv")
    with pytest.raises(InputError, match="--set day_first="):
        init("loans.csv")
    monitor = init("loans.csv", "--set", "day_first=true", "--set", "segment_by=region")
    assert (monitor.input.day_first, monitor.input.segment_by) == (True, "region")
    assert monitor.window.rows == 100


def test_nested_events_vectors_and_arrays_of_rows_are_found(tmp_path):
    events = (
        {
            "ts": row["timestamp"],
            "rows": [
                {
                    "who": {"income": str(row["income"]).replace(".", ",")},
                    "v": [1.5, row["y_pred_proba"]],
                }
            ],
        }
        for row in loans().iter_rows(named=True)
    )
    (tmp_path / "loans.jsonl").write_text("\n".join(map(json.dumps, events)))
    input = init("loans.jsonl").input
    assert (input.rows, input.timestamp, input.decimal) == ("rows", "ts", ",")
    assert input.numeric == ("who.income", "v[0]", "v[1]")
    assert "v[0:2]" in (tmp_path / "monitor.yaml").read_text()


def test_no_file_is_replaced_unless_asked(tmp_path):
    loans().write_csv("loans.csv")
    (tmp_path / "topology.py").write_text("mine")
    with pytest.raises(ConfigError, match="--force"):
        init("loans.csv", "--topology")
    assert not (tmp_path / "monitor.yaml").exists()
    init("loans.csv", "--topology", "--force")
    run("fit", "monitor.yaml", "loans.csv")
    assert "on_alert" in runpy.run_path(str(tmp_path / "topology.py"), run_name="topology")


def test_a_secret_is_not_written_to_the_file(tmp_path):
    loans().write_csv("loans.csv")
    properties = ["-Xsasl.password=s3cret", '-Xsasl.jaas.config=Login password="s3cret";']
    properties.append("-Xsasl.oauthbearer.token.endpoint.url=https://login.invalid/?key=s3cret")
    monitor = init("loans.csv", *properties, "--registry", "http://ann:s3cret@127.0.0.1:1")
    assert monitor.kafka["sasl.password"] == "${KAFKA_SASL_PASSWORD}"
    assert "s3cret" not in (tmp_path / "monitor.yaml").read_text()


@pytest.mark.kafka
def test_a_topic_of_avro_changes_is_sampled(kafka):
    topic, rows = kafka.create_topic(partitions=2), loans().to_dicts()
    fields = [
        {"name": "after", "type": flat_avro_schema(rows[0])},
        {"name": "op", "type": "string"},
    ]
    with Registry() as registry:
        write = registry.avro({"type": "record", "name": "Envelope", "fields": fields})
        for partition in (0, 1):
            values = [write({"after": row, "op": "c"}) for row in rows[partition::2]]
            kafka.produce(topic, [None, b"junk", *values], partition)
        with pytest.raises(InputError, match="--registry"):
            init("--topic", topic, "-b", kafka.address)
        monitor = init("--topic", topic, "-b", kafka.address, "--registry", registry.url)
        assert monitor.input.features == ("income", "region")
        assert monitor.window.every == 3_600_000_000
        run("fit", "monitor.yaml")
        assert len(run("replay", "monitor.yaml", "--json").stdout.splitlines()) >= 30


def test_a_date_and_a_time_of_day_are_written_as_one_timestamp():
    when = pl.from_epoch("timestamp")
    loans(Date=when.dt.date(), Time=when.dt.time()).drop("timestamp").write_parquet("d.parquet")
    assert init("d.parquet").input.time_paths == ("Date", "Time")
    monitor = init("d.parquet", "--force", "--set", "timestamp=Date,Time")
    assert (monitor.input.time_paths, monitor.window.every) == (("Date", "Time"), 3_600_000_000)


def test_what_fit_learned_of_dates_and_decimals_settles_a_later_file():
    at = pl.int_range(ROWS)
    when = pl.datetime(2027, 2, 1) + pl.duration(minutes=10 * at)
    frame = loans(timestamp=when.dt.strftime("%d/%m/%Y %H:%M")).select("timestamp", "income")
    frame.write_csv("loans.csv", separator=";", decimal_comma=True)
    frame.head(144).with_columns(income=pl.lit("50.250")).write_csv("later.csv", separator=";")
    init("loans.csv")
    run("fit", "monitor.yaml", "loans.csv")
    replayed = run("replay", "monitor.yaml", "later.csv", "--every", "1d", "--json")
    result = json.loads(replayed.stdout)
    assert result["window"]["start"].startswith("2027-02-01")
    assert result["features"]["income"]["mean"] == pytest.approx(50_250)
    backtest = streamdrift.fit("loans.csv").backtest("later.csv", every="1d")
    assert backtest.results[0].features["income"].mean == pytest.approx(50_250)
