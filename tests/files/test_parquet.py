"""Parquet as its writers lay it out: row groups, dictionaries, old timestamps and odd types."""

from datetime import datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamdrift import files
from streamdrift.config.input import Input
from streamdrift.errors import InputError
from tests.batches import read, utc

SHOPS = Input(numeric=["x"], categorical=["shop"], segment_by="shop")


@pytest.mark.parametrize("row_group_size", [2, 100])
@pytest.mark.parametrize("use_dictionary", [True, False])
@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())], ids=str
)
def test_categories_read_alike_however_they_are_stored(
    tmp_path, row_group_size, use_dictionary, kind
):
    shops = pa.array(["a", " a ", None, None, "7.0", "", "b"], kind)
    table = pa.table({"x": range(7), "shop": shops})
    options = {"row_group_size": row_group_size, "use_dictionary": use_dictionary}
    pq.write_table(table, path := tmp_path / "data.parquet", **options)
    rows = read([path], SHOPS)
    assert [row["shop"] for row in rows] == ["a", "a", None, None, "7", None, "b"]
    assert [row["x"] for row in rows] == list(range(7))


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_text_is_read_in_every_encoding(tmp_path, encoding):
    options = {"use_dictionary": False, "column_encoding": {"shop": encoding}}
    pq.write_table(pa.table({"x": [1, 2], "shop": ["a", None]}), tmp_path / "d.parquet", **options)
    assert [row["shop"] for row in read([tmp_path], SHOPS)] == ["a", None]


def test_small_row_groups_do_not_make_small_chunks(tmp_path):
    table = pa.table({"x": range(1_000), "shop": ["a"] * 1_000})
    pq.write_table(table, tmp_path / "data.parquet", row_group_size=10)
    assert [len(run.batch) for run in files.read([tmp_path], SHOPS)] == [1_000]


def test_each_large_row_group_is_read_by_its_own_dictionary(tmp_path):
    shops = ["a", "b"] * 10_000 + ["c", None, "b", "a"] * 5_000 + [None] * 20_000 + ["d"]
    table = pa.table({"x": np.zeros(len(shops)), "shop": shops})
    pq.write_table(table, tmp_path / "data.parquet", row_group_size=20_000)
    assert [text for run in files.read([tmp_path], SHOPS) for text in run.batch.segment] == shops


def test_a_large_row_group_of_identifiers_comes_in_chunks_that_hold_only_their_own(tmp_path):
    ids = [f"id{at}" for at in range(200_000)]
    pq.write_table(pa.table({"x": np.zeros(len(ids)), "shop": ids}), tmp_path / "data.parquet")
    chunks = [run.batch.categorical[0] for run in files.read([tmp_path], SHOPS)]
    assert [text for chunk in chunks for text in chunk] == ids
    assert max(len(chunk.texts) for chunk in chunks) < len(ids) / 2


def test_a_dotted_column_wins_over_a_struct_of_its_name(tmp_path):
    table = pa.table({"a.b": [1], "a": [{"b": 2, "c": 3}], "shop.id": ["x"], "shop": [{"id": "y"}]})
    pq.write_table(table, tmp_path / "data.parquet")
    rows = read([tmp_path], Input(numeric=["a.b", "a.c"], categorical=["shop.id"]))
    assert rows == [{"a.b": 1, "a.c": 3, "shop.id": "x"}]


def test_sparks_old_timestamps_keep_years_that_nanoseconds_cannot_hold(tmp_path):
    table = pa.table({"t": [datetime(2999, 1, 31)], "x": [1]})
    pq.write_table(table, tmp_path / "data.parquet", use_deprecated_int96_timestamps=True)
    assert read([tmp_path], Input(timestamp="t", numeric=["x"]))[0]["t"] == utc("2999-01-31")


def test_types_that_polars_lacks_are_read(tmp_path):
    columns = {
        "t": pa.array([5], pa.timestamp("s", "+05:30")),
        "x": pa.array([Decimal("1.5")], pa.decimal256(50, 2)),
        "shop": pa.array(['"a"'], pa.json_()),
    }
    pq.write_table(pa.table(columns), tmp_path / "data.parquet")
    rows = read([tmp_path], Input(timestamp="t", numeric=["x"], categorical=["shop"]))
    assert rows == [{"t": 5_000_000, "x": 1.5, "shop": '"a"'}]


def test_text_that_is_not_utf8_is_refused(tmp_path):
    shops = pa.array([b"\xff"]).view(pa.string())
    pq.write_table(pa.table({"x": [1], "shop": shops}), tmp_path / "data.parquet")
    with pytest.raises(InputError, match="damaged"):
        read([tmp_path], SHOPS)


def test_a_file_without_rows_still_has_its_columns_checked(tmp_path):
    pl.DataFrame(schema={"x": float, "shop": str}).write_parquet(tmp_path / "data.parquet")
    assert read([tmp_path], SHOPS) == []
    with pytest.raises(InputError, match="no column 'y'"):
        read([tmp_path], Input(numeric=["y"]))


def test_damage_inside_a_file_is_named(tmp_path):
    pl.DataFrame({"x": np.arange(50_000.0)}).write_parquet(path := tmp_path / "data.parquet")
    data = path.read_bytes()
    path.write_bytes(data[:4] + bytes(len(data) // 2) + data[4 + len(data) // 2 :])
    with pytest.raises(InputError, match="damaged"):
        read([path], Input(numeric=["x"]))
