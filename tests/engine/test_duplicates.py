"""Exact repeats are reported as duplicates, and count once as evidence."""

from dataclasses import replace

import numpy as np
import pytest

from streamdrift.records.batch import Batch
from streamdrift.reference.fitting import fit
from tests.driver import Driver, assert_same_rows, backtest, make_monitor, rows, shop_reference

MONITOR = make_monitor()


def calm(windows, count=240, first=0, shift=0.0):
    return rows(60 * (first + np.arange(windows * count) / count), shift)


def retried(batch, share=1.0, times=2):
    """Send each of a share of the rows so many times in a row."""
    again = np.random.default_rng(0).random(len(batch)) < share
    return batch[np.repeat(np.arange(len(batch)), np.where(again, times, 1))]


def coarse(batch, levels):
    """Leave each number so many values, and each time its minute."""
    numeric = np.floor(levels / (1 + np.exp(-1.7 * batch.numeric)))
    return replace(batch, numeric=numeric, time=batch.time // 60_000_000 * 60_000_000)


@pytest.mark.parametrize(("share", "times"), [(1, 2), (1, 5), (0.2, 2), (0.1, 5)])
def test_retries_raise_one_alert_that_names_them_and_no_drift(share, times):
    results, alerts = backtest(retried(calm(59), share, times), MONITOR, shop_reference())
    assert sum(each.status != "ok" for each in results) <= 1
    rate = 1 - 1 / (1 + share * (times - 1))
    assert np.mean([each.duplicate_rate for each in results]) == pytest.approx(rate, abs=0.02)
    (alert,) = alerts
    assert alert.kind == "data_quality" and "duplicates" in alert.summary


def test_rows_sent_twice_get_the_verdict_of_the_rows_sent_once():
    batch = calm(3, shift=1)
    once, twice = (backtest(b, MONITOR, shop_reference())[0] for b in (batch, retried(batch)))
    for single, double in zip(once, twice, strict=True):
        assert (single.duplicate_rate, double.duplicate_rate) == (0, 0.5)
        assert (double.basis.rows, double.basis.effective_rows) == (480, 240)
        assert double.status == "drift" and double.strength == pytest.approx(single.strength)
        assert [f.message for f in double.findings] == [f.message for f in single.findings]
        assert sum(double.features["x"].histogram) == 480


def test_retries_on_another_partition_fire_and_resolve_live_as_in_a_backtest():
    batch, driver = calm(8), Driver(2)
    driver.feed(batch, 0)
    driver.feed(batch[480:960], 1)
    driver.wait()
    results, alerts = backtest(Batch.concat([batch, batch[480:960]]), MONITOR, shop_reference())
    assert_same_rows(driver.results, results)
    assert [each.id for each in driver.alerts("data_quality")] == [each.id for each in alerts]
    assert driver.states("data_quality") == ["firing", "resolved"]


@pytest.mark.parametrize(("count", "copies"), [(240, 24), (240, 240), (20_000, 1_200)])
def test_one_row_that_is_sent_over_and_over_is_no_drift(count, copies):
    batch = calm(10, count)
    batch = Batch.concat([batch, batch[np.repeat(np.arange(10) * count, copies)]])
    results, (alert,) = backtest(batch, MONITOR, shop_reference())
    assert "drift" not in {each.status for each in results} and "duplicates" in alert.summary
    rates = [each.duplicate_rate for each in results]
    assert rates == pytest.approx([copies / (count + copies)] * 10, abs=0.01)


def test_windows_larger_than_their_sample_are_measured_too():
    batch = Batch.concat([calm(1, 20_000), retried(calm(1, 20_000, first=1), share=0.25)])
    results = backtest(batch, MONITOR, shop_reference())[0]
    assert [each.duplicate_rate for each in results] == pytest.approx([0, 0.2], abs=0.02)


def test_a_retry_in_row_count_windows_is_known_by_its_values():
    monitor = make_monitor({"rows": 400})
    reference = fit(monitor, calm(50, first=-50))
    results, alerts = backtest(Batch.concat([calm(10), retried(calm(30))]), monitor, reference)
    rates = [each.duplicate_rate for each in results]
    assert rates == pytest.approx([0] * 6 + [0.5] * 36, abs=0.02)
    assert [each.kind for each in alerts] == ["data_quality"]


def test_thin_windows_add_up_until_their_distinct_rows_are_enough():
    results = backtest(retried(calm(4, 12, shift=3)), MONITOR, shop_reference())[0]
    assert [each.basis and each.basis.effective_rows for each in results] == [None, None, 36, 36]
    assert results[-1].status == "drift"


@pytest.mark.parametrize("levels", [2, 8, 30, 100])
def test_rows_that_are_naturally_alike_are_no_duplicates_calm_busy_or_drifting(levels):
    reference = fit(MONITOR, coarse(calm(50, first=-50), levels))
    batch = Batch.concat([calm(20), calm(3, 1_500, first=20), calm(3, first=23, shift=6)])
    results, alerts = backtest(coarse(batch, levels), MONITOR, reference)
    assert not any(each.duplicate_rate for each in results)
    assert [each.status for each in results[-3:]] == ["drift"] * 3
    assert {each.kind for each in alerts} == {"drift"}


def test_features_that_freeze_under_coarse_times_are_drift():
    reference = fit(MONITOR, coarse(calm(50, first=-50), 1e6))
    batch = coarse(calm(2), 1e6)
    results, alerts = backtest(
        replace(batch[np.zeros(480, int)], time=batch.time), MONITOR, reference
    )
    assert [(each.status, each.duplicate_rate) for each in results] == [("drift", None)] * 2
    assert {each.kind for each in alerts} == {"drift"}
