"""On a stream that wanders, the earlier windows decide verdicts, however their rows arrive."""

from functools import cache

import numpy as np
import pytest

from streamdrift.reference.fitting import fit
from tests.disorder import MINUTE, Stream, times_of
from tests.driver import NOW, Driver, assert_same_rows, backtest, make_monitor, rows
from tests.engine.test_disorder import play

EVERY, ROWS = 5 * MINUTE, 300
MONITOR = make_monitor({"every": "5m"})


def wandering(start, windows, step_at=np.inf):
    """x follows a slow wave, and may step from its trough to well within its range."""
    times = times_of(start, windows, EVERY, ROWS)
    wave = 4 * np.sin(2 * np.pi * times / (97 * EVERY))
    return rows(times, wave + 3 * (times >= start + step_at * EVERY)), times


@cache
def reference():
    return fit(MONITOR, wandering(NOW - 200 * EVERY, 200)[0])


def live(batch, arrivals, tick):
    stream = Stream(EVERY, ROWS, batch, arrivals, np.zeros(len(batch), int))
    driver = play(stream, Driver(1, MONITOR, int(arrivals.min()), reference()), tick)
    driver.wait(45)
    return driver


def test_a_step_is_found_once_the_windows_before_it_have_come():
    batch, times = wandering(NOW, 12, step_at=8)
    late = times < NOW + 8 * EVERY
    driver = live(batch, np.where(late, NOW + 13 * EVERY, times), tick=60)
    results, alerts = backtest(batch, MONITOR, reference())
    assert_same_rows(driver.results, results)
    told = [each.status for each in driver.published if each.id == results[8].id]
    assert (told[0], told[-1]) == ("ok", "drift")
    assert [each.id for each in driver.alerts()] == [each.id for each in alerts] != []


def test_log_normal_delays_cost_few_more_results_than_without_earlier_windows():
    batch, times = wandering(NOW, 20)
    driver = live(batch, times + np.random.default_rng(0).lognormal(np.log(30), 1, len(times)), 4)
    assert_same_rows(driver.results, backtest(batch, MONITOR, reference())[0])
    assert len(driver.published) <= 6 * len(driver.results)


def test_earlier_windows_that_were_sent_twice_weigh_as_much_as_those_sent_once():
    batch = wandering(NOW, 12, step_at=8)[0]
    doubled = batch[np.repeat(np.arange(len(batch)), 2)]
    once, twice = (backtest(each, MONITOR, reference())[0] for each in (batch, doubled))
    assert [each.strength for each in twice] == pytest.approx([each.strength for each in once])
