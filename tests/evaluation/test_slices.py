"""A finding names the category in which its change is concentrated."""

import polars as pl
import pytest

import streamdrift
from streamdrift.evaluation import slices
from streamdrift.records.measures import Slice
from tests import loans

INCOME = pl.col("income")
CHANGES = {
    "cents": INCOME * 100,
    "higher": INCOME + 40,
    "missing": pl.lit(None),
    "zero": pl.lit(0.0),
}


@pytest.fixture(scope="module")
def monitor():
    features = {"numeric": ["age", "income"], "categorical": ["region"]}
    return streamdrift.fit(loans.reference(), timestamp="timestamp", every="1h", **features)


def findings(monitor, change, where, hours=3):
    rows = loans.applications(48, hours).with_columns(
        income=pl.when(where).then(change).otherwise(INCOME)
    )
    return [result.findings for result in monitor.backtest(rows).results]


@pytest.mark.parametrize("region", ["north", "east"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_fault_in_one_category_names_it(monitor, change, region):
    for first, *_ in findings(monitor, CHANGES[change], pl.col("region") == region):
        assert first.slice == Slice("region", region)
        assert first.message.endswith(f", mostly where region is {region!r}")


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("change", CHANGES)
def test_a_fault_that_is_spread_evenly_names_none(monitor, change, every):
    for found in findings(monitor, CHANGES[change], pl.int_range(pl.len()) % every == 0, 6):
        assert found and not any(each.slice for each in found)


def test_a_fault_in_two_of_three_categories_names_neither(monitor):
    for found in findings(monitor, CHANGES["cents"], pl.col("region") != "north"):
        assert found and not any(each.slice for each in found)


def test_the_order_of_the_rows_changes_no_slice(monitor):
    rows = loans.applications(48, 1, per_hour=6_000).with_columns(
        income=pl.when(pl.col("region") == "east").then(INCOME + 40).otherwise(INCOME)
    )
    ordered, shuffled = (
        monitor.backtest(each).results[0].findings
        for each in (rows, rows.sample(fraction=1, shuffle=True, seed=0))
    )
    assert [each.slice for each in ordered] == [each.slice for each in shuffled]
    assert ordered[0].slice == Slice("region", "east")


def test_calm_windows_do_no_work_for_it(monitor, monkeypatch):
    monkeypatch.delattr(slices.SliceFinder, "_tabulate")
    assert findings(monitor, INCOME, pl.lit(True)) == [[], [], []]
