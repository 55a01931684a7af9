"""`input.where` on real flights: one airport's rows among those of all three."""

import streamdrift
from tests.flights.sample import JUNE, assert_same_windows, between, windows, write_monitor


def test_a_filter_gives_the_results_of_the_matching_rows_alone(fitted, summer, tmp_path):
    changes = {
        "reference": str(fitted.settings.reference_path),
        "input.where": {"origin": "JFK", "carrier": ["B6", "DL"]},
    }
    may = between(summer, stop=JUNE)
    matching = may[(may["origin"] == "JFK") & may["carrier"].isin(["B6", "DL"])]
    filtered = streamdrift.load(write_monitor(tmp_path / "jfk.yaml", changes)).backtest(may)
    assert_same_windows(filtered.to_pandas(), windows(matching))
    alone = fitted.backtest(matching)
    assert [each.features for each in filtered.results] == [each.features for each in alone.results]


def test_a_fit_learns_from_the_matching_rows_alone(before_may):
    january = between(before_may, stop="2013-02-01")
    filtered = streamdrift.fit(january, where={"origin": "LGA"})
    alone = streamdrift.fit(january[january["origin"] == "LGA"].drop(columns="origin"))
    assert filtered.settings.input.features == alone.settings.input.features
    assert filtered.reference.hash == alone.reference.hash
    assert "where origin is LGA" in repr(filtered)
