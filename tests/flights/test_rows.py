"""From a fault in real flights to its rows."""

import numpy as np
import pandas as pd

import streamdrift
from streamdrift.config import load_monitor
from tests.broker import unique
from tests.flights.sample import between, write_monitor
from tests.kafka.monitors import publish


def test_kilometres_among_miles_are_found_by_their_routes(command, kafka, fitted, summer, tmp_path):
    flights = between(summer, "2013-05-13", "2013-05-16").copy()
    struck = np.random.default_rng(0).random(len(flights)) < 0.05
    flights["distance"] *= np.where(struck, 1.609, 1)
    flights.to_parquet("flights.parquet")
    settings = {"name": unique(), "kafka": kafka.properties, "input.topic": unique()}
    settings["reference"] = str(fitted.settings.reference_path)
    settings["thresholds.limits"] = [{"metric": "mean", "feature": "distance", "above": 1_050}]
    file = write_monitor(tmp_path / "live.yaml", settings)
    command("send", file, "flights.parquet")
    alerts = streamdrift.load(file).backtest().alerts
    publish(kafka, load_monitor(file), *alerts)
    incident = next(each.incident for each in alerts if "distance" in each.features)

    found = streamdrift.rows(monitor_file=file, incident=incident, limit=30)
    distances = found.to_pandas()["distance"]
    assert len(found) == 30 and (distances % 1 > 0).mean() >= 0.9
    assert distances.between(summer["distance"].min(), 2_600).mean() > 0.5  # The usual range.
    assert found.to_polars()["expected distance"].sum() < 0.8 * distances.sum()
    found.export(path="api.csv")
    command("rows", file, incident[:8], "--limit", 30, "-o", "command.csv")
    assert pd.read_csv("api.csv").equals(pd.read_csv("command.csv"))
    everything = streamdrift.rows(file, incident, limit=500).to_pandas()["distance"]
    assert len(everything) >= 30 and (everything % 1 > 0).mean() >= 0.9
