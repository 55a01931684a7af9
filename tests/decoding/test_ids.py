"""An id is the same text whether it came from an event, a file or a frame."""

import json

import pandas as pd
import polars as pl
import pytest

from streamdrift.config.input import Input
from streamdrift.decoding import Decoder
from streamdrift.decoding.ids import MAX_ID_LENGTH, read_ids
from streamdrift.engine.accumulator import WindowAccumulator
from streamdrift.files.reading import read
from streamdrift.records.batch import Batch

INPUT = Input(numeric=("x",), id="request")


def from_events(ids):
    return Decoder(INPUT).decode([json.dumps({"x": 1, "request": id}).encode() for id in ids]).batch


def test_an_id_is_one_text_however_it_is_typed():
    ids = [17, "17", 17.0, " 17 ", "17.0", 1e17, 2**70, "017", 1.5, "a-B"]
    texts = [*["17"] * 5, str(10**17), str(2**70), "017", "1.5", "a-B"]
    assert from_events(ids).id.to_list() == texts


def test_a_row_without_a_usable_id_is_kept():
    assert from_events([None, "", " ", [1], {"a": 1}, 3]).id.to_list() == [*[None] * 5, "3"]
    assert read_ids(pl.Series([float("nan"), float("inf")])).to_list() == [None, None]


def test_long_ids_are_shortened_and_stay_apart():
    ids = read_ids(["x" * 1000 + "a", "x" * 1000 + "b", "x" * 1000 + "a"])
    assert ids[0] == ids[2] != ids[1]
    assert ids.str.len_chars().max() == MAX_ID_LENGTH


@pytest.mark.parametrize("kind", ["csv", "parquet", "frame"])
def test_tables_keep_every_digit(tmp_path, kind):
    ids = [2**53 + 1, 2**53 + 2, 7]
    data = pd.DataFrame({"x": [1.0, 2.0, 3.0], "request": ids})
    if kind != "frame":
        getattr(data, f"to_{kind}")(data := tmp_path / f"rows.{kind}", index=False)
    (decoded,) = read(data, INPUT)
    assert decoded.batch.id.to_list() == list(map(str, ids))


def test_ids_follow_their_rows():
    batch = from_events(["a", None, "c"])
    joined = Batch.concat(
        [batch[1:], Batch(batch.numeric[:, :1]), batch[pl.Series([0]).to_numpy()]]
    )
    stored = WindowAccumulator.from_bytes(WindowAccumulator(4, waiting=[joined]).to_bytes())
    assert stored.waiting[0].id.to_list() == [None, "c", None, "a"]
