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
