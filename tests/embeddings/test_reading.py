"""The value rule for embeddings, in every format."""

from datetime import date

import numpy as np
import orjson
import pandas as pd
import polars as pl
import pytest

from streamdrift import files
from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from streamdrift.decoding.embeddings import read_embeddings
from streamdrift.records.embedding import ABSENT, MAX_WIDTH, UNREADABLE, ZERO, EmbeddingColumn
from tests.embeddings.topics import vectors
from tests.registry import Registry, avro_record, message_type

pytestmark = pytest.mark.filterwarnings("error")

INPUT = Input(embeddings=("v",))
MATRIX = vectors(0, 6, dimensions=20)
GOOD = [0.5, -1.0, 2.0]


def assert_holds(decoded, matrix=MATRIX):
    column = EmbeddingColumn.concat([each.batch.embeddings[0] for each in decoded])
    assert column.dimensions.tolist() == [matrix.shape[1]] * len(matrix)
    np.testing.assert_array_equal(column.vectors, matrix)


@pytest.mark.parametrize(
    "value",
    [
        *(GOOD, tuple(GOOD), np.array(GOOD), np.array(GOOD, np.float16), [0.5, -1, 2]),
        *("[0.5, -1, 2e0]", "[ 0.5 -1.\n  2. ]", "{0.5,-1,2}", "(0.5, -1, 2)", "0.5,-1,2"),
    ],
    ids=repr,
)
def test_every_spelling_gives_the_same_vector(value):
    column = read_embeddings([value, None])
    assert column.dimensions.tolist() == [3, ABSENT]
    assert column.vectors.tolist() == [GOOD, [0, 0, 0]]


@pytest.mark.parametrize(
    ("value", "dimensions"),
    [
        *((each, ABSENT) for each in (None, np.nan, "", " null ", "NaN")),
        *((each, ZERO) for each in ([0, 0, 0], [-0.0, 1e-60], "[0, 0]")),
        *((each, UNREADABLE) for each in (3.5, 7, True, "oops", "7", {"a": 1}, date.min, b"\xff")),
        *(([1.0, each, 2.0], UNREADABLE) for each in (None, "x", np.nan, np.inf, 1e40, [1.0])),
        *((each, UNREADABLE) for each in ("[0.1 ... 0.3]", "[1, null]", [10**400], [GOOD])),
        *((each, UNREADABLE) for each in (np.ones((3, 1)), "0,5;1,5")),
        *(([], 0), (np.array(1.0), 0), ("[]", 0), ([1.0] * 5, 5), ([1.0] * 5_000, 5_000)),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_value_is_told_apart_and_costs_no_other_row(value, dimensions):
    column = read_embeddings([GOOD, value, GOOD])
    assert column.dimensions.tolist() == [3, dimensions, 3]
    assert column.at_width(3)[[0, 2]].tolist() == [GOOD, GOOD]


def test_typed_lists_follow_the_same_rule():
    values = [GOOD, None, [], [0.0, 0.0], [1.0, None, 2.0], [1.0, np.inf, 2.0], [1.0], GOOD]
    typed, objects = (read_embeddings(each) for each in (pl.Series(values), values))
    assert typed.dimensions.tolist() == [3, ABSENT, 0, ZERO, UNREADABLE, UNREADABLE, 1, 3]
    np.testing.assert_array_equal(typed.dimensions, objects.dimensions)
    np.testing.assert_array_equal(typed.vectors, objects.vectors)
    for other in ([["a"]], [[GOOD]], [{"a": 1}], [1.5]):
        assert read_embeddings(pl.Series(other)).dimensions.tolist() == [UNREADABLE]


def test_a_long_vector_is_folded_and_keeps_its_cosines():
    matrix = vectors(0, 200, dimensions=4_096)
    column = read_embeddings(pl.Series(matrix))
    assert column.vectors.shape == (200, MAX_WIDTH)
    assert np.std(column.vectors @ column.vectors.T - matrix @ matrix.T) < 0.05
    np.testing.assert_array_equal(read_embeddings(matrix[:3].tolist()).vectors, column.vectors[:3])


def test_files_and_frames_give_the_same_vectors_as_their_events(tmp_path):
    arrays, pandas = pl.DataFrame({"v": MATRIX}), pd.DataFrame({"v": list(MATRIX), "n": 1})
    lists = arrays.cast({"v": pl.List(pl.Float64)})
    arrays.write_parquet(tmp_path / "arrays.parquet")
    lists.write_parquet(tmp_path / "lists.parquet")
    lists.write_ndjson(tmp_path / "events.jsonl")
    pandas.assign(v=MATRIX.tolist()).to_csv(tmp_path / "lists.csv", index=False)
    for source in (arrays, lists.lazy(), pandas, *tmp_path.iterdir()):
        assert_holds(files.read(source, INPUT))
        assert_holds(Decoder(INPUT).decode(run) for run in files.events(source, INPUT))


def test_a_chunk_of_a_table_holds_a_bounded_number_of_vectors(tmp_path):
    frame = pl.DataFrame({"v": vectors(0, 5_000, dimensions=4)})
    frame.write_parquet(path := tmp_path / "many.parquet")
    for source in (frame, frame.to_pandas(), path):
        assert max(len(each.batch) for each in files.read(source, INPUT)) <= 2_048


def test_avro_and_protobuf_arrays():
    schema = avro_record("Row", v=["null", {"type": "array", "items": "float"}])
    field = 'field {name: "v" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED}'
    row = message_type(f'name: "r.proto" syntax: "proto3" message_type {{name: "R" {field}}}', "R")
    with Registry() as registry:
        decoder = Decoder(Input(embeddings=("v",), registry={"url": registry.url}))
        for write in (registry.avro(schema), registry.protobuf(row)):
            assert_holds([decoder.decode([write({"v": each}) for each in MATRIX.tolist()])])


@pytest.mark.parametrize(
    "event",
    [
        [{"v": each} for each in MATRIX.tolist()],
        {"v": MATRIX.tolist()},
        {"instances": [{"v": each} for each in MATRIX.tolist()]},
        {"inputs": [{"name": "v", "shape": [6, 20], "datatype": "FP32", "data": MATRIX.ravel()}]},
    ],
    ids=["rows", "by column", "instances", "tensor"],
)
def test_every_vector_of_a_batch_is_read(event):
    assert_holds([Decoder(INPUT).decode([orjson.dumps(event, option=orjson.OPT_SERIALIZE_NUMPY)])])
