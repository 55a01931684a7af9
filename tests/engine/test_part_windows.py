"""A window that the data covers only in part is judged as a shorter one."""

from functools import cache

import numpy as np
import pytest

from streamdrift.records.batch import Batch
from streamdrift.reference.fitting import fit
from tests.disorder import DAY, HOUR
from tests.driver import NOW, Driver, assert_same_rows, backtest, make_monitor, minute, rows

DAILY = make_monitor({"every": "1d"})


def days(start, stop, office=False):
    """Make rows between two days' times, in which x follows the hour."""
    times = np.sort(np.random.default_rng(abs(int(start))).uniform(start, stop, 2_000 * 60))
    times = NOW + DAY * times[:: round(60 / (stop - start))]
    times = times[(times % DAY >= 9 * HOUR) & (times % DAY < 17 * HOUR)] if office else times
    batch = rows(times)
    batch.numeric[0] = times % DAY / HOUR
    return batch


@cache
def reference(office=False):
    return fit(DAILY, days(-40, 0, office))


@pytest.mark.parametrize("part", [0.05, 0.2, 0.5, 0.9])
def test_the_first_and_the_last_window_of_a_file_are_not_held_to_a_whole_day(part):
    results, alerts = backtest(days(1 - part, 6 + part), DAILY, reference())
    assert [each.coverage for each in results] == pytest.approx([part, *[1] * 5, part], abs=0.01)
    assert {each.status for each in results} == {"ok"} and not alerts


def test_a_stream_that_sleeps_every_night_has_whole_days_until_one_ends_at_noon():
    results, alerts = backtest(days(0, 5.5, office=True), DAILY, reference(office=True))
    assert [each.coverage < 1 for each in results] == [False] * 5 + [True]
    assert not alerts


def test_drift_in_a_live_window_pages_though_its_rows_stop_half_way():
    batch, driver = days(0, 2.5), Driver(1, DAILY, NOW + 60 * HOUR, reference())
    batch.numeric[1, batch.time >= (NOW + 2 * DAY) * 1e6] += 3
    driver.feed(batch)
    driver.wait_until(NOW + 3 * DAY + HOUR)
    last = driver.results[-1]
    assert (last.final, last.status, last.findings[0].features) == (False, "drift", ["y"])
    assert driver.states() == ["firing"]
    assert_same_rows(driver.results, backtest(batch, DAILY, reference())[0])


def test_a_provisional_part_becomes_whole_when_the_rest_comes():
    batch, driver = days(0, 1), Driver(1, DAILY, NOW + 2 * DAY, reference())
    for piece in (batch[:500], batch[500:]):
        driver.feed(piece)
        driver.wait(45)
    assert [(r.coverage < 1, r.status) for r in driver.published] == [(True, "ok"), (False, "ok")]


def test_an_outage_is_a_collapse_in_rows_and_the_end_of_the_data_is_not():
    monitor = make_monitor({"every": "1d"}, alerts={"fire_after": 1})
    assert not backtest(days(0, 6.1), monitor, reference())[1]
    alerts = backtest(Batch.concat([days(0, 6.1), days(7, 8)]), monitor, reference())[1]
    assert [(a.kind, a.window.start.timestamp()) for a in alerts] == [("volume", NOW + 6 * DAY)]


def test_days_that_keep_ending_early_are_a_change_and_are_judged_whole():
    batch = Batch.concat([days(day, day + 0.5) for day in range(4)])
    results = backtest(batch, DAILY, reference())[0]
    assert [each.status for each in results] == ["ok", "ok", "drift", "drift"]


def test_the_first_window_after_a_change_of_length_is_a_part():
    driver = Driver()
    driver.feed(Batch.concat([minute(at) for at in range(4)]))
    driver.wait()
    driver.hand_over(monitor=make_monitor({"every": "5m", "idle": "10s"}), oldest={0: 300})
    driver.feed(Batch.concat([minute(at) for at in range(4, 11)]))
    driver.wait()
    longer = [r for r in driver.results if (r.window.end - r.window.start).seconds == 300]
    assert [each.coverage for each in longer] == pytest.approx([0.4, 1, 0.2], abs=0.01)


def test_the_short_last_window_of_so_many_rows_is_a_part():
    monitor = make_monitor({"rows": 2_000})
    results, alerts = backtest(days(0, 3.2), monitor, fit(monitor, days(-40, 0)))
    assert results[-1].coverage == pytest.approx(0.2, abs=0.05) and not alerts
