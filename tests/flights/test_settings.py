"""Each key of the monitor file that a backtest heeds, on real flights."""

import json
from itertools import groupby

import pandas as pd
import pytest

import streamdrift
from streamdrift import Fault
from tests.flights.sample import (
    JUNE,
    SETTINGS,
    assert_same_windows,
    between,
    close_to,
    counted,
    document,
    windows,
    write_monitor,
)


@pytest.fixture
def load(fitted, tmp_path):
    """Gives the fitted reference under other settings."""

    def with_changes(changes):
        reference = {"reference": str(fitted.settings.reference_path)}
        return streamdrift.load(write_monitor(tmp_path / "changed.yaml", reference | changes))

    return with_changes


@pytest.fixture
def may(summer):
    return between(summer, stop=JUNE)


def drifting(backtest):
    return {result.window.start for result in backtest.results if result.status == "drift"}


def test_a_european_export_is_read_as_the_frame_is(load, may, tmp_path):
    early = between(may, stop="2013-05-13")  # Each of these dates could be read both ways.
    path = tmp_path / "export.csv"
    early.to_csv(path, index=False, sep=";", decimal=",", date_format="%d/%m/%Y %H:%M")
    table = load({"input.day_first": True, "input.decimal": ","}).backtest(path).to_pandas()
    assert_same_windows(table, windows(early))
    assert table["start"].tolist() == list(windows(early).groups)
    assert table["mean_score"].tolist() == close_to(windows(early)["y_pred_proba"].mean())


def test_times_in_a_pattern_of_ones_own(load, may):
    written = may.assign(time_hour=may["time_hour"].dt.strftime("%Hh on day %j of %Y, %Mm"))
    backtest = load({"input.timestamp_format": "%Hh on day %j of %Y, %Mm"}).backtest(written)
    assert_same_windows(backtest.to_df(), windows(may))


def test_a_date_and_a_time_of_day_in_two_columns(load, may):
    times = may["time_hour"].dt
    split = may.assign(time_hour=times.strftime("%Y-%m-%d"), clock=times.strftime("%H:%M"))
    backtest = load({"input.time_of_day": "clock", "window.every": "12h"}).backtest(split)
    assert_same_windows(backtest.to_df(), windows(may, "12h"))


def test_rows_inside_each_event(load, may, tmp_path):
    with (path := tmp_path / "batches.jsonl").open("w") as file:
        for _, hour in windows(may, "1h"):
            rows = json.loads(hour.to_json(orient="records", date_format="iso"))
            print(json.dumps({"planned": rows[:1], "flown": rows}), file=file)
    assert_same_windows(load({"input.rows": "flown"}).backtest(path).to_pandas(), windows(may))


def test_counted_windows(load, may):
    table = load({"window.every": None, "window.rows": 300}).backtest(may).to_df()
    assert_same_windows(table, counted(may, 300))
    assert table["final"].tolist() == (table["rows"] == 300).tolist()


def test_naming_an_id_changes_no_verdict(load, may):
    named = load({"input.id": "request"}).backtest(may.assign(request=range(len(may))))
    assert named.to_df()["status"].tolist() == load({}).backtest(may).to_df()["status"].tolist()


def test_a_fault_in_one_segment_is_found_there(before_may, may):
    changes = {"input.segment_by": "origin", "window.every": "3d"}
    monitor = streamdrift.fit(before_may, settings=document(SETTINGS | changes))
    kilometres = may["distance"].mask(may["origin"] == "LGA", may["distance"] * 1.609)
    for result in monitor.backtest(may.assign(distance=kilometres)).results[1:-1]:
        assert result.segments["LGA"].status == "drift"
        assert "distance" in {name for each in result.findings for name in each.features}


def test_three_sigma_flags_the_errors_outside_its_band(before_may, summer):
    changes = {"reconstruction.encoding": "standard", "thresholds.rule": "three_sigma"}
    monitor = streamdrift.fit(before_may, settings=document(SETTINGS | changes))
    table = monitor.backtest(summer).to_df()
    band = table["reconstruction_lower"], table["reconstruction_upper"]
    outside = ~table["reconstruction_error"].between(*band)
    assert outside.any()
    assert table["reconstruction_alert"].tolist() == outside.tolist()
    assert table["alert"][outside].all()


def test_a_larger_budget_flags_more_days_and_a_higher_floor_fewer(load, baseline, summer):
    eager = load({"thresholds.false_alarm_rate": 0.3}).backtest(summer)
    patient = load({"thresholds.effect_floor": 1}).backtest(summer)
    assert drifting(patient) < drifting(baseline) < drifting(eager)


def test_alerts_follow_the_runs_of_drifting_days(load, baseline, summer):
    limit = {"metric": "missing_rate", "feature": "dep_delay", "above": 0.03}
    changes = {"thresholds.limits": [limit], "alerts.fire_after": 3, "alerts.resolve_after": 4}
    backtest = load(changes).backtest(summer)
    cancelled = windows(summer)["dep_delay"].agg(lambda delays: delays.isna().mean())
    assert drifting(backtest) == drifting(baseline) | set(cancelled.index[cancelled > 0.03])

    expected, state = [], "resolved"
    for broken, run in groupby(backtest.results, lambda r: cancelled[r.window.start] > 0.03):
        days, (turn, needed) = list(run), ("firing", 3) if broken else ("resolved", 4)
        if turn != state and len(days) >= needed:
            expected.append((state := turn, days[needed - 1].window.start))
    limits = {a.incident for a in backtest.alerts if a.findings and a.findings[0].kind == "limit"}
    own = [alert for alert in backtest.alerts if alert.incident in limits]
    # An incident that turns critical fires a second time.
    turns = [next(same) for _, same in groupby(own, lambda alert: alert.state)]
    assert [(alert.state, alert.window.start) for alert in turns] == expected != []


@pytest.mark.parametrize(("wanted", "states"), [(True, ["firing", "resolved"]), (False, [])])
def test_a_collapse_in_rows_alerts_unless_switched_off(load, may, wanted, states):
    lost = between(may, "2013-05-10", "2013-05-13").index
    backtest = load({"alerts.volume": wanted}).backtest(may.drop(lost.difference(lost[::8])))
    assert [each.state for each in backtest.alerts if each.kind == "volume"] == states


def test_a_rolling_baseline_does_not_absorb_a_fault(load, summer):
    fault = Fault("scale", "distance", at="2013-06-10", by=1.609)
    backtest = load({"baseline.every": "14d"}).backtest(summer, fault=fault)
    assert len({each.baseline for each in backtest.results}) >= 5
    assert all(each.features["distance"].alert for each in backtest.results[40:])
    assert [each.state for each in backtest.alerts if "distance" in each.features] == ["firing"]


def test_slow_drift_can_be_switched_off(load, flights):
    later = between(flights, "2013-05-01", "2013-07-01")
    # An open drift incident would hold slow drift back.
    settings = [{"alerts.slow_drift": each, "alerts.fire_after": 365} for each in (True, False)]
    fault = Fault("shift", "distance", at="2013-05-10", by="0.05sd")
    on, off = (load(each).backtest(later, fault=fault) for each in settings)
    assert "slow_drift" in {alert.kind for alert in on.alerts}
    assert off.alerts == [alert for alert in on.alerts if alert.kind != "slow_drift"]


@pytest.mark.parametrize(("allowed", "fired"), [(0.05, ["2013-05-10"]), (0.2, [])])
def test_unreadable_values_alert_beyond_the_allowed_share(load, may, allowed, fired):
    spoiled = between(may, "2013-05-10", "2013-05-11").index[::10]
    distances = may["distance"].astype(str).mask(may.index.isin(spoiled), "far")
    backtest = load({"alerts.bad_share": allowed}).backtest(may.assign(distance=distances))
    quality = [each for each in backtest.alerts if each.kind == "data_quality"]
    assert [each.window.start for each in quality if each.state == "firing"] == [
        pd.Timestamp(day, tz="UTC") for day in fired
    ]
