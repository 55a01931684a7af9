"""The same rows give the same results and alerts, however they arrive."""

from functools import cache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdrift.engine import Evaluator, Summarizer, handover, read_message
from streamdrift.records.batch import Batch
from tests.driver import Driver, assert_same, make_monitor, minute, rows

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
    assert_same(driver.results, whole().results)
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
    evaluator, events = Evaluator(live.monitor, live.reference, live), []
    for address, data in enumerate(live.log):
        if rng.random() < 0.05:
            evaluator = Evaluator(live.monitor, live.reference, live, evaluator.snapshot())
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


def test_a_handover_resolves_alerts_and_rereads_only_what_is_not_final():
    batch = Batch.concat([minute(index, shift=3) for index in range(4)])
    old = Driver()
    old.feed(batch[:400])
    leaving = handover(old.evaluator.snapshot())
    (firing,) = old.alerts()
    assert [(a.incident, a.state) for a in leaving.alerts] == [(firing.incident, "resolved")]

    new = Driver(monitor=make_monitor({"every": "30s", "idle": "10s"}))
    start = leaving.offsets[0] - 7
    new.tasks = [
        Summarizer(new.monitor, new.reference, 0, start, leaving.since, leaving.reached[0])
    ]
    new.feed(batch[start:])
    new.feed(rows(5))
    new.wait()
    assert sum(each.window.rows for each in old.results + new.results) == len(batch)
    assert (new.accounting.skipped, new.accounting.late) == (7, 1)
    assert not {each.id for each in old.results} & {each.id for each in new.results}
