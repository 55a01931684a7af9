"""The same rows give the same results and alerts, however they arrive."""

from dataclasses import replace
from functools import cache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdrift.config.base import SECOND
from streamdrift.engine import StreamEvaluator, read_message
from streamdrift.records.batch import Batch
from tests.driver import (
    NOW,
    Driver,
    assert_same,
    assert_same_rows,
    backtest,
    make_monitor,
    minute,
    rows,
    shop_reference,
)

GRACE = {"every": "60s", "grace": "10s", "idle": "10s"}
seeds = st.integers(0, 2**32)


def stream(per_second=4):
    """Make eight minutes, a little out of order, in which the third and fourth drift."""
    times = np.arange(0, 480, 1 / per_second)
    times = np.clip(times + np.random.default_rng(0).uniform(-4, 4, len(times)), 0, 479)
    return rows(times, shift=2.0 * ((times >= 120) & (times < 240)))


@cache
def whole(rows_a_window=None, per_second=4):
    window = {"rows": rows_a_window, "idle": "10s"} if rows_a_window else GRACE
    driver = Driver(monitor=make_monitor(window))
    driver.feed(stream(per_second))
    driver.wait()
    return driver


def feed_in_pieces(driver, batch, rng, idling=False):
    """Spread rows over the partitions, and feed them in random pieces, order and restarts."""
    home = rng.integers(len(driver.tasks), size=len(batch))
    queues = {}
    for partition in range(len(driver.tasks)):
        mine = (home == partition).nonzero()[0]
        queues[partition] = np.split(mine, np.sort(rng.integers(len(mine), size=8)))
    while queues:
        partition = rng.choice(list(queues))
        driver.feed(batch[queues[partition].pop(0)], partition)
        if not queues[partition]:
            del queues[partition]
        if rng.random() < 0.2:
            driver.restart()
        if idling and rng.random() < 0.2:
            driver.wait(12)
    driver.wait()


@settings(max_examples=15)
@given(seeds, st.integers(1, 4), st.sampled_from([4, 150]))
def test_batching_partitioning_and_restarts_change_nothing(seed, partitions, per_second):
    driver = Driver(partitions, make_monitor(GRACE))
    feed_in_pieces(driver, stream(per_second), np.random.default_rng(seed))
    expected = whole(per_second=per_second)
    assert_same(driver.results, expected.results)
    assert_same(driver.alerts(), expected.alerts())
    assert driver.states() == ["firing", "resolved"]


@settings(max_examples=10)
@given(seeds)
def test_batching_changes_nothing_in_row_count_windows(seed):
    driver = Driver(monitor=make_monitor({"rows": 250, "idle": "10s"}))
    feed_in_pieces(driver, stream(), np.random.default_rng(seed), idling=True)
    assert_same(driver.results, whole(250).results)


@settings(max_examples=25)
@given(seeds, st.integers(2, 4))
def test_revisions_end_in_the_same_results_and_leave_no_alert_firing(seed, partitions):
    driver = Driver(partitions, make_monitor(GRACE))
    feed_in_pieces(driver, stream(), np.random.default_rng(seed), idling=True)
    assert_same(*([replace(r, revision=0) for r in each.results] for each in (driver, whole())))
    told = {alert.id: alert for alert in driver.alerts()}
    assert told.keys() >= {alert.id for alert in whole().alerts()}
    last_word = {alert.incident: alert.state for alert in told.values()}
    assert set(last_word.values()) == {"resolved"}


@settings(max_examples=10)
@given(seeds)
def test_an_evaluator_restored_at_any_point_repeats_its_output(seed):
    rng = np.random.default_rng(seed)
    live = Driver(3, make_monitor(GRACE))
    feed_in_pieces(live, stream(), rng, idling=True)
    evaluator, events = StreamEvaluator(live.monitor, live.reference, live), []
    for address, data in enumerate(live.log):
        if rng.random() < 0.05:
            evaluator = StreamEvaluator(live.monitor, live.reference, live, evaluator.snapshot())
        events += evaluator.receive(read_message(data), address)
    assert_same(events, live.events)


def test_a_frozen_worker_repeating_old_messages_changes_nothing():
    driver = Driver(2, make_monitor(GRACE))
    feed_in_pieces(driver, stream(), np.random.default_rng(5), idling=True)
    events = list(driver.events)
    for data in list(driver.log):
        driver.deliver(data)
    assert driver.events == events
    assert driver.evaluator.expired == 0


@settings(max_examples=30)
@given(seeds, st.integers(1, 4), st.sampled_from([0, 30, 3_600, 2 * 86_400]))
def test_no_order_delay_stray_crash_or_refit_changes_a_result_or_wedges_the_monitor(
    seed, partitions, delay
):
    """Ten minutes of rows come with any delay within the horizon. Then drift comes, on time."""
    rng = np.random.default_rng(seed)
    times = NOW + rng.uniform(0, 600, 3_000)
    arrivals = times + rng.uniform(0, delay, len(times)) * (rng.random(len(times)) < rng.random())
    strays = np.zeros(len(times), bool)
    strays[rng.integers(len(times), size=rng.integers(10))] = True
    strays |= np.abs(times - times[0]) < rng.choice([0, 90])  # One clock is wrong for a while.
    times[strays] += rng.choice([3_600, 365 * 86_400])
    order = arrivals.argsort()
    batch, arrivals = rows(times)[order], arrivals[order]
    references = [shop_reference(), shop_reference(seed=1)]

    driver = Driver(partitions, make_monitor({"every": "60s"}), reference=references[0])
    for piece in np.split(np.arange(len(batch)), np.sort(rng.integers(len(batch), size=30))):
        if len(piece):
            driver.wait_until(arrivals[piece[-1]])
            driver.feed(batch[piece], rng.integers(partitions))
        fault = rng.choice(["none", "checkpoint", "crash", "refit"], p=[0.6, 0.2, 0.15, 0.05])
        if fault == "refit":
            references.append(shop_reference(seed=len(references)))
            driver.hand_over(references[-1])
        elif fault != "none":
            getattr(driver, fault)()
    driver.wait(40)

    assert not driver.rejections
    latest = {}
    for reference in references:
        mine = {r.window.start: r for r in driver.results if r.reference == reference.hash}
        latest |= mine
    backtests = {each.hash: backtest(batch, driver.monitor, each)[0] for each in references}
    assert len(latest) == len(backtests[references[0].hash])
    for at, (_, result) in enumerate(sorted(latest.items())):
        assert_same_rows([result], [backtests[result.reference][at]])

    first = driver.now // (60 * SECOND) + 1
    for second in range(first * 60, first * 60 + 200, 5):
        driver.wait_until(second + 5)
        for partition in range(partitions):
            driver.feed(rows(second + np.arange(20) / 4, shift=3, seed=partition), partition)
    assert "drift" in {alert.kind for alert in driver.evaluator.firing}
    assert not driver.rejections


def test_a_handover_resolves_alerts_and_judges_no_finished_window_again():
    batch = Batch.concat([minute(index, shift=3) for index in range(4)])
    driver = Driver()
    driver.feed(batch[:300])
    driver.wait()
    driver.feed(batch[300:400])
    (firing,) = driver.alerts()
    left = driver.hand_over(monitor=make_monitor({"every": "30s", "idle": "10s"}))
    assert [(a.incident, a.state) for a in left.alerts] == [(firing.incident, "resolved")]
    driver.feed(batch[400:])
    driver.wait()
    windows = [(r.window.start.timestamp(), r.window.rows) for r in driver.results]
    assert windows == [(0, 120), (60, 120), (120, 120), (180, 60), (210, 60)]
    assert (driver.accounting.used, driver.accounting.skipped) == (120, 360)


def test_after_a_handover_a_late_row_revises_a_whole_window_unless_retention_took_its_rows():
    driver = Driver()
    driver.feed(Batch.concat([minute(index) for index in range(4)]))
    driver.wait()
    driver.hand_over(shop_reference(seed=1), oldest={0: 50})
    driver.feed(rows([5, 65]))
    driver.wait()
    new = [r for r in driver.results if r.reference == driver.reference.hash]
    assert [(r.window.start.timestamp(), r.window.rows) for r in new] == [(60, 121), (180, 120)]
    assert [each.kind for each in driver.rejections] == ["late"]
