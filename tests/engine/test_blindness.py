"""Each way in which the data can blind a monitor raises an alert, and ends with no command."""

import numpy as np
import pytest

from tests.disorder import YEAR
from tests.driver import NOW, Driver, make_monitor, rows


@pytest.fixture
def live():
    """A monitor with default settings on two partitions, three minutes into a calm stream."""
    driver = Driver(2, make_monitor({"every": "60s"}))
    flow(driver, 180)
    assert not driver.evaluator.blind and not driver.evaluator.firing
    return driver


def flow(driver, seconds, per_tick=(20, 20), junk=(0, 0), ahead=0):
    """Feed each partition every five seconds."""
    for _ in range(seconds // 5):
        began = driver.now / 1e6
        driver.wait_until(began + 5)
        for partition in {0, 1} - driver.unread:
            times = ahead + began + np.linspace(0, 5, per_tick[partition], endpoint=False)
            driver.feed(rows(times, seed=int(began) + partition), partition, junk[partition])


def assert_recovers(driver, kind):
    flow(driver, 240)
    assert not driver.evaluator.blind
    assert driver.states(kind) == ["firing", "resolved"]


def test_one_partition_carries_only_junk(live):
    flow(live, 120, per_tick=(20, 0), junk=(0, 16))
    (alert,) = live.alerts("data_quality")
    assert "records were rejected" in alert.summary and "Leading reasons: junk" in alert.summary
    assert live.evaluator.blind == {"rejected": alert.summary}
    assert_recovers(live, "data_quality")


def test_a_trickle_of_junk_on_a_partition_of_its_own_is_no_large_share(live):
    flow(live, 300, per_tick=(100, 0), junk=(0, 2))
    assert not live.alerts("data_quality") and not live.evaluator.blind


def test_most_records_among_the_good_ones_are_junk(live):
    flow(live, 130, junk=(50, 50))
    assert live.evaluator.blind["rejected"].startswith("71% of 1,680 records were bad")
    assert_recovers(live, "data_quality")


def test_windows_become_too_thin():
    live = Driver(2, make_monitor({"every": "60s"}, alerts={"silence": "2m"}))
    flow(live, 180)
    for _ in range(5):  # One row a window never adds up to a verdict.
        live.wait_until(live.now / 1e6 + 30)
        live.feed(rows(live.now / 1e6))
        live.wait_until(live.now / 1e6 + 30)
    assert "too thin to judge" in live.alerts("no_data")[0].summary
    assert list(live.evaluator.blind) == ["thin"]
    assert_recovers(live, "no_data")


def test_every_clock_stays_a_year_ahead(live):
    flow(live, 600, ahead=YEAR)
    assert not live.evaluator.firing
    flow(live, 400, ahead=YEAR)
    assert "in the future" in live.alerts("data_quality")[0].summary
    assert list(live.evaluator.blind) == ["future"]
    assert_recovers(live, "data_quality")


def test_no_worker_reads_a_partition(live):
    live.unread = {1}
    flow(live, 120)
    assert "is not being read" in live.alerts("no_data")[0].summary
    assert list(live.evaluator.blind) == ["stalled"]
    live.unread = set()
    assert_recovers(live, "no_data")


def test_clocks_in_another_time_zone_blind_nothing():
    driver = Driver(2, make_monitor({"every": "60s"}), now=NOW)
    flow(driver, 300, ahead=9 * 3_600)
    assert len(driver.published) == 4
    driver.feed(rows(NOW + 9 * 3_600 + 300 + np.arange(700) / 10, shift=3), 0)
    driver.feed(rows(NOW + 9 * 3_600 + 300 + np.arange(700) / 10, shift=3), 1)
    assert driver.states() == ["firing"]
