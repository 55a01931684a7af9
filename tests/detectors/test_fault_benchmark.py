"""Quick versions of `python -m benchmarks.trust faults`, and real faults in real weather."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest

import streamdrift
from benchmarks.fault_trials import Run, share, trials
from benchmarks.faults import FAULTS
from benchmarks.streams import (
    airport_weather,
    benchmark_streams,
    from_frame,
    plant_sensors,
    with_lasting_drift,
)


def shortened(stream, windows):
    return replace(stream, windows=stream.windows[:windows], numbers=stream.numbers[:windows])


def outcomes_of(stream, faults=FAULTS):
    clean = Run.of(stream, stream.windows)
    return [each for fault in faults for each in trials(stream, clean, fault)]


def assert_caught(outcomes, overall, gross):
    assert share(outcomes) >= overall
    assert share([each for each in outcomes if each.fault.gross]) >= gross
    assert share([each for each in outcomes if each.caught], "first") >= 0.95


def test_the_four_streams_faults_are_caught_and_their_clean_runs_seldom_page(datasets):
    streams = list(benchmark_streams(datasets))
    assert_caught([it for each in streams for it in outcomes_of(shortened(each, 38))], 0.85, 0.97)
    runs = [Run.of(each, each.windows) for each in streams]
    assert sum(len(each.pages) for each in runs) <= 0.03 * sum(len(it.windows) for it in streams)
    # The ageing sensors drift in most windows, in a few incidents.
    ageing = runs[1]
    incidents = {each.incident for each in ageing.pages if each.findings[0].kind != "missing"}
    assert sum(ageing.flagged) > 100 and len(incidents) <= 5


@pytest.fixture(scope="module")
def sensors():
    return from_frame("sensors", plant_sensors(1, days=180), "1d", 120)


def test_faults_are_caught_in_generated_sensors(sensors):
    assert_caught(outcomes_of(sensors), 0.8, 0.95)


def test_an_open_incident_hides_no_fault(sensors):
    versions = with_lasting_drift(shortened(sensors, 28))
    quiet, loud = (outcomes_of(each, FAULTS[2:7]) for each in versions)
    assert all(each.during_incident for each in loud)
    assert share(loud, "fired") >= share(quiet, "fired") >= 0.8


def on(month, day=1):
    return datetime(2013, month, day, tzinfo=UTC)


@pytest.fixture(scope="module")
def weather():
    return airport_weather().select("timestamp", "temp", "dewp", "humid", "pressure")


@pytest.fixture(scope="module")
def winter(weather):
    features = weather.columns[1:]
    return streamdrift.fit(weather, timestamp="timestamp", numeric=features, every="1d", stop=on(5))


def test_a_july_of_80_degrees_is_above_a_reference_that_averages_40(weather, winter):
    results = winter.backtest(weather, start=on(7), stop=on(7, 21)).results
    hot = [each for each in results if each.features["temp"].mean >= 80]
    assert len(hot) >= 10
    for result in hot:
        (message,) = [each.message for each in result.findings if each.features == ["temp"]]
        assert message.startswith("temp is above its reference range: mean ")


def test_a_temperature_that_freezes_for_months_is_one_incident(weather, winter):
    frozen = weather.with_columns(
        temp=pl.when(pl.col("timestamp") < on(5, 10)).then("temp").otherwise(55)
    )
    backtest = winter.backtest(frozen, start=on(5), stop=on(10, 19))
    stuck = backtest.results[9:]
    assert len(stuck) == 162
    assert all("temp is stuck at 55" in [it.message for it in each.findings] for each in stuck)
    (alert,) = {each.incident: each for each in backtest.alerts if "temp" in each.features}.values()
    assert alert.state == "firing" and alert.severity != "info"


def test_a_temperature_that_turns_to_celsius_is_named_and_not_the_humidity(weather, winter):
    celsius = (
        pl.when(pl.col("timestamp") < on(5, 15)).then("temp").otherwise((pl.col("temp") - 32) / 1.8)
    )
    backtest = winter.backtest(weather.with_columns(temp=celsius), start=on(5), stop=on(6, 15))
    first, *later = backtest.results[14:]
    assert first.findings[0].message.startswith("temp fell: mean stepped from 5")
    assert all("temp" in each.findings[0].features for each in later)
    (alert,) = [each for each in backtest.alerts if "temp" in each.features]
    assert alert.window == first.window
    assert alert.features == ["temp"] and alert.severity != "info"
