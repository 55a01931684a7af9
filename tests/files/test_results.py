"""From data to results: awkward values, and the same data in every format."""

import csv
import json
import math

import numpy as np
import orjson
import polars as pl
import pytest
import yaml
from click.testing import CliRunner

from streamdrift.cli import cli
from streamdrift.errors import InputError
from tests.registry import Registry, flat_avro_schema, flat_message_type

WINDOW = 500


def run(*arguments):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return [json.loads(line, parse_constant=pytest.fail) for line in done.stdout.splitlines()]


def table(windows=1, seed=1, **columns):
    """Return rows of `x` and `region`. Other columns, or changes, are cycled or computed."""
    random, count = np.random.default_rng(seed), round(windows * WINDOW)
    rows = [
        {"x": x, "region": region}
        for x, region in zip(
            random.normal(size=count).tolist(),
            random.choice(list("abc"), count).tolist(),
            strict=True,
        )
    ]
    for name, values in columns.items():
        for at, row in enumerate(rows):
            row[name] = values(row) if callable(values) else values[at % len(values)]
    return rows


def reference(**columns):
    return table(windows=12, seed=0, **columns)


@pytest.fixture(params=["file", pytest.param("events", marks=pytest.mark.kafka)])
def judge(request, tmp_path):
    """Fit on some rows and replay others, both from CSV files or both from topics."""
    monitor = tmp_path / "monitor.yaml"

    def use(command, rows, input):
        document = {"name": "m", "input": input, "window": {"rows": WINDOW}}
        data = [tmp_path / "data.csv"]
        if isinstance(rows, pl.DataFrame):
            rows.write_parquet(data[0])
        elif request.param == "file":
            with data[0].open("w", newline="") as file:
                writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row))
                writer.writeheader()
                writer.writerows(rows)
        else:
            kafka, data = request.getfixturevalue("kafka"), []
            document |= {
                "kafka": kafka.properties,
                "input": input | {"topic": kafka.create_topic()},
            }
            kafka.produce(document["input"]["topic"], [json.dumps(row).encode() for row in rows])
        monitor.write_text(yaml.safe_dump(document))
        return run(command, monitor, *data, *["--json"] * (command == "replay"))

    def fit_and_replay(before, after, numeric=("x",), categorical=("region",), **more):
        input = {"numeric": list(numeric), "categorical": list(categorical)} | more
        use("fit", before, input)
        return use("replay", after, input)

    return fit_and_replay


def messages(result):
    return " ".join(finding["message"] for finding in result["findings"])


def test_the_reference_is_fitted_on_finite_values_and_keeps_its_missing_rate(judge):
    gaps = {"y": [math.nan, 1.5, math.inf, 2.5, None, 3.5]}
    same, filled = judge(reference(**gaps), table(**gaps) + table(y=[1.5, 2.5, 3.5]), ["x", "y"])
    assert same["status"] == "ok" and same["window"]["rows"] == WINDOW
    assert same["features"]["y"]["missing_rate"] == 0.5
    assert same["features"]["y"]["mean"] == pytest.approx(2.5, abs=0.01)
    assert "50" in messages(filled)


def test_a_feature_that_is_null_or_absent_in_a_window_leaves_the_others_scored(judge):
    absent = [{"region": row["region"]} for row in table()]
    for result in judge(reference(), table(x=[None]) + absent):
        assert result["features"]["x"]["jensen_shannon"] is None
        assert result["features"]["region"]["jensen_shannon"] < 0.1
        assert [(f["kind"], f["features"]) for f in result["findings"]] == [("missing", ["x"])]


def test_junk_in_other_fields_has_no_effect(judge):
    clean, dirty = judge(reference(), table() + table(junk=[None, "x", [1], math.nan, {"x": 9}]))
    assert clean["features"] == dirty["features"]


def test_a_constant_is_calm_until_it_changes(judge):
    constants = {"currency": ["EUR"], "fee": [2.5]}
    after = table(**constants) + table(currency=["USD"], fee=[2.5])
    after += table(currency=["EUR"], fee=lambda row: 2.5 + abs(row["x"]))
    calm, renamed, varying = judge(reference(**constants), after, ["x", "fee"], ["currency"])
    assert calm["status"] == "ok"
    assert "USD" in messages(renamed)
    assert renamed["features"]["currency"]["jensen_shannon"] == pytest.approx(1)
    assert varying["features"]["fee"]["alert"]
    assert None not in [varying["features"]["fee"][key] for key in ("psi", "wasserstein", "mean")]


def test_spellings_of_a_category_are_one_and_integer_codes_stay_categories(judge):
    before = reference(code=[7, 8], flag=[True, False], text=["NA", "007"])
    after = table(
        code=[7.0, 8, "7", "8.0"], flag=["true", False, "True", "false"], text=["NA", "007"]
    )
    after += table(code=[7, 8], flag=[True, False], text=["NA", "7"])
    same, changed = judge(before, after, categorical=["code", "flag", "text"])
    for name in ("code", "flag", "text"):
        assert same["features"][name]["l_infinity"] == same["features"][name]["missing_rate"] == 0
    assert changed["features"]["text"]["l_infinity"] == 0.5


def test_an_unseen_category_is_named(judge):
    (result,) = judge(reference(), table(region=["a", "b", "c", "atlantis"]))
    assert "atlantis" in messages(result)
    assert all(result["features"]["region"][key] > 0 for key in ("psi", "chi2", "hellinger"))


def test_text_in_a_numeric_field_is_read_or_counted_as_invalid(judge):
    after = table(y=["12.5", True]) + table(y=["abc", 12.5, [1, 2], 1])
    read, junk = judge(reference(y=[12.5, 1]), after, ["x", "y"])
    assert read["status"] == "ok" and read["features"]["y"]["mean"] == 6.75
    assert junk["features"]["y"]["invalid_rate"] == 0.5
    assert junk["features"]["x"] == read["features"]["x"]


def test_a_reference_in_float32_matches_data_in_float64(judge):
    steps = {"y": lambda row: round(row["x"], 1), "fee": [0.1]}
    before = pl.DataFrame(reference(**steps)).cast({pl.Float64: pl.Float32})
    assert {result["status"] for result in judge(before, table(3, **steps), ["y", "fee"])} == {"ok"}


def test_thousands_of_categories_give_a_small_result(judge):
    shop = {"shop": lambda row: f"shop {hash(row['x']) % 5_000}"}
    (result,) = judge(reference(**shop), table(**shop), categorical=["shop"])
    assert (result["status"], messages(result)) == ("ok", "")
    assert result["features"]["shop"]["l_infinity"] is not None
    assert len(json.dumps(result)) < 10_000


@pytest.mark.parametrize(
    ("numeric", "categorical"), [(["x"], []), ([], ["region"]), (["x", "twin"], [])]
)
def test_the_simplest_monitors_work_and_stay_calm(judge, numeric, categorical):
    twin = {"twin": lambda row: row["x"]}
    results = judge(reference(**twin), table(3, **twin), numeric, categorical)
    assert [result["status"] for result in results] == ["ok"] * 3


def test_a_window_of_eight_rows_is_not_judged(judge):
    (result,) = judge(reference(), table(8 / WINDOW, x=[99.0]))
    assert (result["status"], result["findings"]) == ("insufficient_data", [])


@pytest.mark.parametrize(("role", "message"), [("score", "between 0 and 1"), ("label", "binary")])
def test_fit_refuses_a_score_or_label_out_of_range(judge, role, message):
    with pytest.raises(InputError, match=message):
        judge(reference(y=[0, 1, 2]), table(), **{role: "y"})


@pytest.mark.kafka
def test_census_gives_the_same_results_in_every_format(datasets, kafka, tmp_path):
    settings = json.loads((datasets / "census/settings.json").read_text())
    input = {key: settings[key] for key in ("numeric", "categorical")}
    input |= {"score": "y_pred_proba", "prediction": "y_pred", "label": "y_true"}
    frame = pl.read_csv(datasets / "census/analysis.csv.gz").head(42_000)
    frame.write_csv(tmp_path / "analysis.csv")
    frame.write_parquet(tmp_path / "analysis.parquet")
    rows, monitor = frame.to_dicts(), tmp_path / "monitor.yaml"

    def configure(**keys):
        document = {"name": "census", "kafka": kafka.properties, "window": {"rows": 5_000}}
        monitor.write_text(yaml.safe_dump(document | {"input": input | keys}))

    def outcomes(*data):
        results = run("replay", monitor, *data, "--json")
        # Events have their record's time, which the files lack.
        return [
            leaves(result | {"id": 0} | {key: result[key]["rows"] for key in ("window", "basis")})
            for result in results
        ]

    configure()
    run("fit", monitor, datasets / "census/reference.csv.gz")
    expected = [pytest.approx(each, abs=1e-9) for each in outcomes(tmp_path / "analysis.csv")]
    assert len(expected) == 9
    assert outcomes(tmp_path / "analysis.parquet") == expected

    with Registry() as registry:
        formats = {
            "flat": orjson.dumps,
            "nested": lambda row: orjson.dumps({"request": {"person": row}}),
            "debezium": lambda row: orjson.dumps(
                {"schema": {}, "payload": {"before": None, "after": row, "op": "c"}}
            ),
            "avro": registry.avro(flat_avro_schema(rows[0])),
            "protobuf": registry.protobuf(flat_message_type(rows[0])),
        }
        for name, write in formats.items():
            kafka.produce(topic := kafka.create_topic(), map(write, rows))
            nesting = {"rows": "request.person"} if name == "nested" else {}
            configure(topic=topic, registry={"url": registry.url}, **nesting)
            assert outcomes() == expected, name


def leaves(node):
    if isinstance(node, dict | list):
        return [
            leaf
            for each in (node.values() if isinstance(node, dict) else node)
            for leaf in leaves(each)
        ]
    return [node]
