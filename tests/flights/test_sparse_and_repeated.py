"""Part windows, thin windows and retries on real data, through the exported table."""

import pandas as pd
import pytest

import streamdrift
from tests.flights.sample import CATEGORICAL, JUNE, MAY, NUMERIC, between


def test_the_last_evening_of_the_year_is_not_held_to_a_whole_day(fitted, flights):
    backtest = fitted.backtest(between(flights, "2013-12-29"))
    *whole, last = backtest.results
    assert {each.coverage for each in whole} == {1} and last.coverage == pytest.approx(4 / 24)
    assert last.status == "ok" and last.window not in [each.window for each in backtest.alerts]


def test_flights_sent_twice_are_duplicates_and_drift_no_more_than_before(fitted, flights):
    may = between(flights, MAY, JUNE)
    once, twice = (fitted.backtest(each).to_df() for each in (may, pd.concat([may, may])))
    assert (once["duplicate_rate"] == 0).all()
    assert twice["duplicate_rate"].tolist() == pytest.approx([0.5] * len(twice), abs=0.01)
    assert twice["effective_rows"].tolist() == pytest.approx(once["rows"].tolist(), rel=0.05)
    assert twice["status"].tolist() == once["status"].tolist()


def test_a_third_of_the_flights_by_the_hour_are_judged_and_calm(flights):
    few = flights.iloc[::3]
    features = {"numeric": NUMERIC, "categorical": CATEGORICAL}
    monitor = streamdrift.fit(few, timestamp="time_hour", every="1h", stop=MAY, **features)
    table = monitor.backtest(between(few, MAY, "2013-05-21")).to_df()
    assert table["rows"].median() < 30 <= table["basis_rows"].min()
    assert table["basis_rows"].notna().mean() > 0.95 and table["alert"].mean() <= 0.01
