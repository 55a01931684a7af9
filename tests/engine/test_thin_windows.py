"""Windows with too few rows for a verdict add up until they have enough."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from streamdrift.records.batch import Batch
from streamdrift.reference.fitting import fit
from tests.disorder import DAY, HOUR
from tests.driver import (
    NOW,
    Driver,
    assert_same_rows,
    backtest,
    make_monitor,
    minute,
    rows,
    shop_reference,
)

HOURLY = make_monitor({"every": "1h"})


def events(first_day, days, shift=0.0, cycle=0.0, daily=300):
    """Make events at random times. `cycle` is the height of a daily wave in x."""
    rng = np.random.default_rng([days, abs(first_day)])
    times = np.sort(NOW + DAY * (first_day + rng.uniform(0, days, daily * days)))
    return rows(times, shift + cycle * np.sin(2 * np.pi * times / DAY))


@cache
def reference(cycle=0.0, daily=300):
    return fit(HOURLY, events(-40, 40, cycle=cycle, daily=daily))


def play(batch, driver):
    """Feed each hour's rows as it ends."""
    hours = batch.time // (HOUR * 1_000_000)
    for hour in np.unique(hours):
        driver.wait_until((hour + 1) * HOUR - 1)
        driver.feed(batch[np.flatnonzero(hours == hour)])
    driver.wait(45)
    return driver


@pytest.mark.parametrize("cycle", [0, 1.5])
def test_300_events_a_day_alert_on_a_shift_of_three_deviations_live_as_in_a_backtest(cycle):
    deviation = np.sqrt(1 + cycle**2 / 2)
    batch = Batch.concat([events(0, 2, cycle=cycle), events(2, 1, 3 * deviation, cycle)])
    results, alerts = backtest(batch, HOURLY, reference(cycle))
    assert (alerts[0].kind, alerts[0].findings[0].features) == ("drift", ["x"])
    assert 0 < alerts[0].window.end.timestamp() - (NOW + 2 * DAY) <= 3 * HOUR

    driver = play(batch, Driver(1, HOURLY, NOW, reference(cycle)))
    assert_same_rows(driver.results, results)
    assert [each.id for each in driver.alerts()] == [each.id for each in alerts]
    assert not driver.alerts("no_data") and not driver.evaluator.blind


@pytest.mark.parametrize("cycle", [0, 1.5])
def test_calm_stretches_keep_to_the_false_alarm_budget(cycle):
    results, alerts = backtest(events(0, 30, cycle=cycle), HOURLY, reference(cycle))
    assert sum(each.status == "ok" for each in results) >= 0.99 * len(results)
    assert not alerts


def test_a_result_says_on_what_its_verdict_rests():
    batch = Batch.concat([minute(at, n) for at, n in [(0, 90), (1, 12), (2, 12), (4, 12), (5, 20)]])
    results = backtest(batch, make_monitor(), shop_reference())[0]
    bases = [
        each and (each.start.minute, each.end.minute, each.windows, each.rows)
        for each in (result.basis for result in results)
    ]
    assert bases == [(0, 1, 1, 90), None, None, (1, 5, 3, 36), (4, 6, 2, 32)]
    assert [each.window.rows for each in results] == [90, 12, 12, 12, 20]
    assert results[3].features["x"].mean == pytest.approx(batch.numeric[0, 90:126].mean())


def test_a_trickle_of_stray_times_raises_no_alert_in_a_backtest():
    batch = Batch.concat([minute(at, 600) for at in range(20)])
    batch.time[::300] += 365 * DAY * 1_000_000
    results, alerts = backtest(batch, make_monitor(), shop_reference())
    assert len(results) == 40 and not alerts


def test_row_count_windows_add_up_too():
    results = backtest(minute(0), make_monitor({"rows": 20}), shop_reference())[0]
    assert [each.basis and each.basis.rows for each in results] == [None] + [40] * 5


def test_one_odd_window_is_not_counted_again_in_each_stretch_that_holds_it():
    batch = Batch.concat([minute(at, 10, shift=9 * (at == 5)) for at in range(12)])
    monitor = make_monitor(alerts={"fire_after": 2})
    results, alerts = backtest(batch, monitor, shop_reference())
    assert [each.status for each in results].count("drift") == 3
    assert not alerts


def test_a_stream_as_slow_as_its_reference_is_not_blind_while_it_waits_for_rows():
    monitor = make_monitor({"every": "1h"}, alerts={"silence": "2d"})
    driver = play(events(0, 4, daily=20), Driver(1, monitor, NOW, reference(daily=20)))
    assert driver.results[-1].basis.end - driver.results[-1].basis.start > np.timedelta64(1, "D")
    assert not driver.alerts("no_data")


def test_a_reference_of_the_release_judges_single_windows_and_says_that_it_is_blind():
    old = replace(reference(), baseline=replace(reference().baseline, traffic=None))
    driver = play(events(0, 1), Driver(1, HOURLY, NOW, old))
    assert {each.status for each in driver.results} == {"insufficient_data"}
    assert list(driver.evaluator.blind) == ["thin"]
