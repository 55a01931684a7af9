"""What `init` makes of model servers' batches, and of plain events that resemble them."""

import json

import numpy as np
import polars as pl
import pytest

from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from streamdrift.errors import InputError
from streamdrift.files.proposal import propose, propose_for_events
from tests import payloads
from tests.payloads import REQUESTS, matrix, tensor

RANDOM = np.random.default_rng(0)


def numbers(*shape):
    return RANDOM.normal(size=shape).round(3).tolist()


def proposed(make, **known):
    """Return the input that is proposed for 60 events, and the rows that it reads from them."""
    values = [json.dumps(make()).encode() for _ in range(60)]
    block = propose_for_events([(value, 10**15) for value in values], known, ordered=True).input
    input = Input(**block)
    decoded = Decoder(input).decode(values)
    assert not decoded.rejected and decoded.batch.invalid is None
    assert not np.isnan(decoded.batch.numeric).any()
    return input, decoded.batch


@pytest.mark.parametrize("kind", REQUESTS)
@pytest.mark.parametrize("size", [1, 4])
def test_batches_of_one_size_are_not_taken_for_vectors(kind, size):
    pattern, write = REQUESTS[kind]
    input, batch = proposed(lambda: write(dict(zip("abc", numbers(3, size), strict=True))))
    assert input.features == tuple(pattern.format(at=at, name=n) for at, n in enumerate("abc"))
    assert len(batch) == 60 * size


def test_a_tensor_without_a_batch_dimension_is_one_row():
    input, batch = proposed(lambda: {"inputs": [tensor("x", [3], numbers(3))]})
    assert input.numeric == ("x[0]", "x[1]", "x[2]") and len(batch) == 60


@pytest.mark.parametrize(
    ("make", "features"),
    [
        (lambda: {"age": numbers(), "inputs": numbers(2)}, ("age", "inputs[0]", "inputs[1]")),
        (lambda: {"inputs": numbers(2)}, ("inputs[0]", "inputs[1]")),
        (
            lambda: {"inputs": {"age": numbers()}, "instances": numbers()},
            ("inputs.age", "instances"),
        ),
        (lambda: {"age": numbers(), "instances": numbers(RANDOM.integers(1, 5))}, ("age",)),
        (lambda: {"a": numbers(), "b": numbers(), "instances": [{"cpus": 1}]}, ("a", "b")),
        (lambda: {"u": numbers(2), "v": numbers(2)}, ("u[0]", "u[1]", "v[0]", "v[1]")),
        (lambda: {"age": numbers(), "outputs": numbers(2)}, ("age", "outputs[0]", "outputs[1]")),
    ],
)
def test_a_plain_event_that_resembles_a_batch_stays_one_row(make, features):
    input, batch = proposed(make)
    assert input.features == features and len(batch) == 60


def exchange(*outputs):
    request = {"id": str(RANDOM.integers(10**9)), "inputs": [matrix("x", numbers(5, 2))]}
    return {"request": request, "response": {"model_name": "m", "outputs": list(outputs)}}


def test_a_responses_generic_output_is_the_models_prediction_or_score():
    def decisions():
        return tensor("predict", [5, 1], RANDOM.integers(2, size=5).tolist())

    input, _ = proposed(lambda: exchange(decisions()))
    assert (input.features, input.prediction) == (("x[0]", "x[1]"), "predict")
    input, _ = proposed(lambda: exchange(tensor("output-0", [5], RANDOM.random(5).tolist())))
    assert (input.task, input.score) == ("binary", "output-0")
    input, _ = proposed(lambda: exchange(tensor("predict", [5, 1], numbers(5))))
    assert (input.task, input.prediction) == ("regression", "predict")


@pytest.mark.parametrize("kind", ["v2 flat", "v1 arrays", "seldon ndarray", "mlflow split"])
def test_a_two_dimensional_tensor_serves_as_class_probabilities(kind):
    given = []

    def make():
        given.extend(probabilities := RANDOM.dirichlet([1, 1, 1], 4).tolist())
        request = REQUESTS[kind][1]({"a": numbers(4), "b": numbers(4)})
        return {"request": request, "response": payloads.response(kind, probabilities)[1]}

    input, batch = proposed(make)
    assert input.task == "multiclass" and len(input.features) == 2
    assert batch.probabilities.T.tolist() == given


@pytest.mark.parametrize("kind", ["v2 flat", "v2 nested", "v1 arrays", "seldon unnamed"])
def test_a_two_dimensional_tensor_serves_as_an_embedding(kind):
    pattern, write = REQUESTS[kind]
    vectors = numbers(3, 64)
    message = json.dumps(write(dict(enumerate(zip(*vectors, strict=True))))).encode()
    name = pattern.partition("[")[0]
    input = Input(embeddings=[name])
    decoded = Decoder(input).decode([message])
    plain = Decoder(input).decode([json.dumps({name: each}).encode() for each in vectors])
    assert len(decoded.batch) == 3
    assert np.array_equal(decoded.batch.embeddings[0].vectors, plain.batch.embeddings[0].vectors)


def test_seldons_requests_may_have_meta_as_its_responses_do():
    sides = iter([True, False] * 30)

    def make():
        request = payloads.NAMED["seldon ndarray"]({name: numbers(2) for name in "abc"})
        response = {"data": {"names": ["proba"], "ndarray": numbers(2, 1)}}
        return (request if next(sides) else response) | {"meta": {"puid": "1"}}

    input, batch = proposed(make)
    assert input.features == ("a", "b", "c") and len(batch) == 60


def test_a_responses_columns_may_be_named_after_the_classes():
    def exchange_of(classes):
        probabilities = RANDOM.dirichlet([1] * len(classes), 4).tolist()
        request = {"data": {"names": ["a", "b"], "ndarray": numbers(4, 2)}}
        return {
            "request": request,
            "response": {"data": {"names": classes, "ndarray": probabilities}},
        }

    assert proposed(lambda: exchange_of(["yes", "no"]))[0].score == "yes"
    input, _ = proposed(lambda: exchange_of(["cat", "dog", "fox"]))
    assert input.score == {"cat": "cat", "dog": "dog", "fox": "fox"}


def test_malformed_batches_are_named():
    with pytest.raises(InputError, match="has the shape"):
        proposed(lambda: {"inputs": [tensor("x", [3, 2], numbers(5))]})


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_where_leaves_out_the_fields_of_other_rows(tmp_path, name):
    rows = [{"model": "a", "age": numbers()} for _ in range(50)]
    rows += [{"model": "b", "amount": numbers()} for _ in range(50)]
    frame, path = pl.DataFrame(rows, infer_schema_length=None), tmp_path / name
    (frame.write_csv if name.endswith("csv") else frame.write_ndjson)(path)
    block = propose(path, {"where": {"model": "b"}}).input
    assert (block["numeric"], block["categorical"]) == (["amount"], [])
    with pytest.raises(InputError, match=r"input\.where"):
        propose(path, {"where": {"model": "c"}})
