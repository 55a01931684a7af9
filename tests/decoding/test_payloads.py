"""Model servers' payloads: every row is read, and a malformed batch costs no other."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from streamdrift.decoding.limits import MAX_ROWS
from tests import payloads
from tests.batches import INVALID, decode, rows_of
from tests.payloads import NAMED, REQUESTS, tensor

COLUMNS = {"age": [40.5, 31.0, 22.0], "debt": [1.5, None, 3.5]}
PROBABILITIES = [[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]]
LOANS = Input(numeric=["age", "debt"])
GOOD = {"age": 1.0, "debt": 2.0}


def encode(*documents):
    return [json.dumps(document).encode() for document in documents]


def features(kind):
    return [REQUESTS[kind][0].format(at=at, name=name) for at, name in enumerate(COLUMNS)]


def values(documents, input):
    return [list(row.values()) for row in decode(encode(*documents), input)]


@pytest.mark.parametrize("kind", REQUESTS)
@given(st.lists(st.lists(st.tuples(*[st.floats(-9, 9)] * 2), min_size=1, max_size=4), max_size=4))
def test_every_row_of_every_batch_is_read(kind, batches):
    tables = [
        dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True)) for rows in batches
    ]
    input = Input(numeric=features(kind))
    decoded = Decoder(input).decode(encode(*map(REQUESTS[kind][1], tables)))
    assert decoded.batch.numeric.T.tolist() == [list(row) for rows in batches for row in rows]
    assert decoded.origin.tolist() == [at for at, rows in enumerate(batches) for _ in rows]


def test_formats_mix_with_each_other_and_with_plain_events():
    columns = COLUMNS | {"city": ["Oslo", "Rome", None]}
    documents = [each for write in NAMED.values() for each in (write(columns), GOOD)]
    input = Input(numeric=["age", "debt"], categorical=["city"])
    assert values(documents, input) == [*payloads.rows(columns), [1, 2, None]] * len(NAMED)


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_response_is_skipped_and_is_no_row_of_missing_values(kind):
    input = Input(numeric=features(kind), timestamp="ts")
    request = REQUESTS[kind][1](COLUMNS) | {"ts": 5}
    response = payloads.response(kind, PROBABILITIES)[1] | {"ts": 6}
    decoded = Decoder(input).decode(encode(request, response, request))
    assert (decoded.origin.tolist(), decoded.skipped) == ([0, 0, 0, 2, 2, 2], [1])
    assert decoded.batch.time.tolist() == [5_000_000] * 6 and not decoded.rejected


def test_a_monitor_of_responses_skips_the_requests():
    input = Input(numeric=["predict_proba[1]"], rows="outputs")
    request = NAMED["v2 by column"](COLUMNS) | {"outputs": [{"name": "predict_proba"}]}
    decoded = Decoder(input).decode(encode(request, payloads.v2_response(PROBABILITIES)))
    assert decoded.batch.numeric.tolist() == [[0.1, 0.2, 0.7]]
    assert (decoded.skipped, decoded.rejected) == ([0], [])


@pytest.mark.parametrize("kind", [kind for kind in REQUESTS if kind != "by column"])
def test_a_request_with_its_response_gives_each_row_its_score(kind):
    name, response = payloads.response(kind, PROBABILITIES)
    request = REQUESTS[kind][1](COLUMNS)
    documents = [{"request": request, "response": response, "y": [0, 1, 1]}]
    if not kind.startswith("seldon"):
        documents.append(request | response | {"y": [0, 1, 1]})
    input = Input(numeric=features(kind), score=f"{name}[1]", label="y")
    rows = [[40.5, 1.5, 0.1, 0], [31, None, 0.2, 1], [22, 3.5, 0.7, 1]]
    assert values(documents, input) == rows * len(documents)


def test_a_responses_column_does_not_replace_the_requests():
    document = {"inputs": [tensor("x", [2], [5, 6])], "outputs": [tensor("x", [2], [0.1, 0.2])]}
    assert values([document], Input(numeric=["x"], score="response_x")) == [[5, 0.1], [6, 0.2]]


def test_rows_inherit_the_fields_around_their_batch():
    request = NAMED["v2 by column"](COLUMNS) | {"parameters": {"shop": "a"}, "channel": "web"}
    event = {"specversion": "1.0", "time": "1970-01-01T00:00:07Z", "data": request}
    input = Input(numeric=["age"], categorical=["channel", "parameters.shop"])
    assert values([request], input) == [[age, "web", "a"] for age in COLUMNS["age"]]
    input = Input(numeric=["age"], timestamp="time")
    assert values([event], input) == [[age, 7_000_000] for age in COLUMNS["age"]]


@pytest.mark.parametrize(
    ("shape", "data", "rows"),
    [
        ([2, 2, 2], [1, 2, 3, 4, 5, 6, 7, 8], [[1, 4], [5, 8]]),
        ([2, 2, 2], [[[1, 2], [3, 4]], [[5, 6], [7, 8]]], [[1, 4], [5, 8]]),
        ([-1, 4], [1, 2, 3, 4, 5, 6, 7, 8], [[1, 4], [5, 8]]),
        ([4], [1, 2, 3, 4], [[1, 4]]),
        ([1, 4], [1, 2, 3, "x"], [[1, INVALID]]),
        ([0, 4], [], []),
    ],
)
def test_a_tensor_is_cut_along_its_first_dimension(shape, data, rows):
    document = {"inputs": [{"name": "x", "shape": shape, "datatype": "FP32", "data": data}]}
    for paths in (["x[0]", "x[3]"], ["inputs[0].data[0]", "inputs[0].data[3]"]):
        if "x[0]" in paths or (data and type(data[0]) is int):
            assert values([document], Input(numeric=paths)) == rows


def test_columns_without_names_are_also_items_of_a_bare_row():
    documents = [
        {"instances": [[1, 2]]},
        {"data": {"ndarray": [[1, 2]]}},
        {"dataframe_split": {"data": [[1, 2]]}},
        {"dataframe_split": {"columns": [0, 1], "data": [[1, 2]]}},
    ]
    assert values(documents, Input(numeric=["[0:2]"])) == [[1, 2]] * 4


def v2(shape, data, name="age"):
    return {"inputs": [{"name": name, "shape": shape, "datatype": "FP64", "data": data}]}


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (v2([3], [1, 2]), "the shape '[3]', and 2 values"),
        (v2([10**15, 10**15], [1]), "and 1 values"),
        (v2([10**15, 0], []), "and 0 values"),
        (v2([3, 2], [[1, 2, 3], [4, 5, 6]]), "2 rows of data"),
        (v2([2, 2], [[1, 2, 3], [4]]), "not arrays of one length"),
        (v2([2] * 10_000, [1]), "no usable shape"),
        (v2([-2, -1], [1, 2]), "no usable shape"),
        (v2([-1, -1], [1, 2]), "no usable shape"),
        (v2("2", [1, 2]), "no usable shape"),
        (v2([2], None), "no array of data"),
        (v2([MAX_ROWS + 1], [1] * (MAX_ROWS + 1)), "over the limit"),
        (v2([1], [1], name="Age"), "none of the monitor's features, such as 'age'. It has 'Age'"),
        ({"inputs": v2([1], [1])["inputs"] * 2}, "two tensors are named 'age'"),
        ({"inputs": [*v2([1], [1])["inputs"], 3]}, "no tensor with a name"),
        ({"inputs": [{"shape": [1], "datatype": "FP64", "data": [1]}]}, "no tensor with a name"),
        (payloads.v2_by_column({"age": [1, 2], "debt": [1]}), "'age' has 2 rows, and 'debt' has 1"),
        ({"inputs": {"age": [1, 2], "debt": [1]}}, "differ in length"),
        ({"age": [1, 2], "debt": [1]}, "differ in length"),
        ({"dataframe_split": {"columns": ["age", "debt"], "data": [[1, 2], [3]]}}, "2 columns"),
        ({"dataframe_split": {"columns": ["age", "age"], "data": [[1, 2]]}}, "one name"),
        ({"dataframe_split": {"columns": "age", "data": [[1]]}}, "no array"),
        ({"dataframe_split": {"columns": ["age"]}}, "no array of data"),
        ({"data": {"names": ["age", "debt"], "ndarray": [[1, 2, 3]]}}, "another length"),
        ({"data": {"names": ["age"], "tensor": {"shape": [2, 1], "values": [1]}}}, "1 values"),
        ({"raw": v2([1], [1]), "scaled": v2([1], [2])}, "Set input.rows"),
    ],
)
def test_a_malformed_batch_is_rejected_and_costs_no_other_record(document, reason):
    decoded = Decoder(LOANS).decode(encode(GOOD, document, payloads.v2_by_column(COLUMNS)))
    assert decoded.origin.tolist() == [0, 2, 2, 2]
    [(record, why)] = decoded.rejected
    assert record == 1 and reason in why


def test_input_rows_chooses_among_batches():
    document = {"raw": v2([1], [1]), "scaled": v2([2], [2, 3])}
    assert values([document], Input(numeric=["age"], rows="scaled")) == [[2], [3]]


def test_a_tensor_that_is_not_watched_may_have_any_shape():
    document = {"inputs": [tensor("age", [2], [1, 2]), tensor("top_k", [1], [5])]}
    assert values([document], Input(numeric=["age"])) == [[1], [2]]


@pytest.mark.parametrize("key", ["inputs", "instances", "outputs", "predictions"])
@pytest.mark.parametrize(
    "value",
    [3, "a", [], [1, 2], [[1], [2, 3]], {"age": [5, 6]}, [{"age": 5}], v2([1], [5])["inputs"]],
)
def test_a_plain_event_may_have_a_field_named_like_a_payload(key, value):
    events = [GOOD | {key: value}, {"age": None, "debt": None, key: value}]
    assert values(events, LOANS) == [[1, 2], [None, None]]


def test_a_plain_events_inputs_may_be_a_feature():
    for path, event in [
        ("inputs", {"inputs": 3}),
        ("inputs.age", {"inputs": {"age": 3}}),
        ("age", {"inputs": {"age": 3}}),
        ("instances[1]", {"instances": [2, 3]}),
        ("vector[1]", {"inputs": {"vector": [2, 3]}}),
    ]:
        assert values([event], Input(numeric=[path])) == [[3]]


CHURN = Input(numeric=["age"], timestamp="ts", where={"model": "churn", "version": [2, 3]})


def test_where_skips_other_events_whatever_else_they_hold():
    row = {"ts": 1, "age": 40, "model": "churn", "version": 2}
    others = [
        row | {"version": 1},
        row | {"model": "fraud", "ts": "junk"},
        {"model": "fraud", "amount": 3},
        {"heartbeat": True},
        {"model": "fraud"} | v2([3], [1]),
        {"model": "fraud"} | v2([1], [1], name="amount"),
    ]
    matching = [row, row | {"version": "3"}, row | {"version": 2.0, "model": " churn"}]
    decoded = Decoder(CHURN).decode([*encode(*others, *matching), b"{"])
    assert (decoded.skipped, decoded.origin.tolist()) == ([0, 1, 2, 3, 4, 5], [6, 7, 8])
    assert [at for at, _ in decoded.rejected] == [9]


def test_where_counts_each_row_of_a_batch():
    columns = {"age": [1, 2, 3], "version": [1, 2, 1]}
    batches = [{"ts": 1, "model": "churn", **write(columns)} for write in NAMED.values()][:-1]
    decoded = Decoder(CHURN).decode(encode(*batches))
    assert rows_of(decoded, CHURN) == [{"age": 2, "ts": 1_000_000}] * len(batches)
    assert decoded.skipped == sorted([*range(len(batches))] * 2)


def test_where_does_not_hide_a_matching_batch_that_is_malformed():
    around = {"ts": 1, "model": "churn", "version": 2}
    documents = around | v2([3], [1]), around | v2([1], [1], name="amount")
    assert [at for at, _ in Decoder(CHURN).decode(encode(*documents)).rejected] == [0, 1]


def test_a_monitor_that_takes_tensors_for_rows_reads_every_row_of_a_batch():
    input = Input(rows="inputs", numeric=["data[0:2]", "shape[1]"], categorical=["name"])
    assert values([v2([2, 2], [1, 2, 3, 4])], input) == [[1, 2, 2, "age"], [3, 4, 2, "age"]]


def test_paths_that_reach_past_a_tensors_first_row_read_it_as_one():
    input = Input(numeric=["inputs[0].data[0:4]"])
    assert values([v2([2, 2], [1, 2, 3, 4])], input) == [[1, 2, 3, 4]]


def test_sparse_objects_are_refused_before_they_become_columns():
    input = Input(numeric=[f"x{at}" for at in range(2_000)], score="predictions")
    document = {"instances": [{f"x{at % 2_000}": 1} for at in range(4_000)], "predictions": [1]}
    assert "over the limit of 3,000" in Decoder(input).decode(encode(document)).rejected[0][1]


JUNK = [
    None,
    True,
    -1,
    0,
    1.5,
    "",
    "age",
    [],
    [[]],
    [None],
    [1, [2]],
    [[1], 2],
    [{}],
    {},
    {"a": []},
]


def damaged(node):
    """Yield a document with each of its parts in turn replaced by junk, or removed."""
    yield from JUNK
    if isinstance(node, dict):
        for key, value in node.items():
            yield {other: node[other] for other in node if other != key}
            yield from (node | {key: each} for each in damaged(value))
    elif isinstance(node, list):
        for at, value in enumerate(node):
            yield node[:at] + node[at + 1 :]
            yield from ([*node[:at], each, *node[at + 1 :]] for each in damaged(value))


@pytest.mark.parametrize("kind", REQUESTS)
def test_no_damage_to_an_exchange_raises_or_reaches_another_record(kind):
    name, response = payloads.response(kind, PROBABILITIES[:2])
    request = REQUESTS[kind][1]({"age": [1.0, 2.0], "debt": [3.0, 4.0]})
    broken = list(damaged({"request": request, "response": response}))
    messages = encode(*broken, request)
    for input in (
        Input(numeric=features(kind), score=f"{name}[1]"),
        Input(numeric=[*features(kind), "[1]"], task="multiclass", score=name, rows="request"),
        Input(numeric=["request.inputs[0].data[1]"], where={"age": 1}),
    ):
        decoded = Decoder(input).decode(messages)
        accounted = {*decoded.origin.tolist(), *dict(decoded.rejected), *decoded.skipped}
        assert accounted == set(range(len(messages)))
        if not input.rows and not input.where:
            assert decoded.batch.numeric[:, -2:].tolist() == [[1, 2], [3, 4]]
