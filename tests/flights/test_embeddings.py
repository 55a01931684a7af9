"""An embedding of real flights, whose mix wanders from day to day."""

import numpy as np
import pandas as pd

import streamdrift
from tests.flights.sample import JUNE, between, document


def embedded(flights):
    """Give each flight the sum of a fixed random vector for its carrier, airports and hour."""

    def vector(word):
        return np.random.default_rng(list(word.encode())).standard_normal(64, np.float32)

    total = 0
    for name in ("carrier", "origin", "dest", "hour"):
        codes, values = flights[name].factorize()
        total = total + np.array([vector(f"{name} {value}") for value in values])[codes]
    return pd.DataFrame({"time_hour": flights["time_hour"], "route": list(total)})


def test_a_new_airline_is_found_among_ordinary_days(flights):
    spring = between(flights, "2013-04-02", JUNE)
    before, after = between(spring, stop="2013-05-15"), between(spring, "2013-05-15").copy()
    is_late = after["time_hour"] >= "2013-05-28"
    after.loc[is_late & (after["carrier"] == "B6"), "carrier"] = "new"
    source = {"input.timestamp": "time_hour", "input.embeddings": ["route"]}
    monitor = streamdrift.fit(embedded(before), every="1d", settings=document(source))
    results = monitor.backtest(embedded(after)).results
    assert sum(each.status == "drift" for each in results[:13]) <= 1
    assert [each.findings[0].kind for each in results[13:]] == ["region"] * 4


def test_the_keyword_names_what_would_have_been_proposed(flights):
    week = embedded(between(flights, "2013-04-02", "2013-04-09"))
    named = streamdrift.fit(week, embeddings=["route"])
    assert named.reference.hash == streamdrift.fit(week).reference.hash
