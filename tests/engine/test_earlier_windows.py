"""A result rests on the windows before it, whatever the order in which those were filled."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdrift.detectors.faults import HISTORY
from streamdrift.engine import lookback
from streamdrift.engine.codec import read_evaluator
from streamdrift.evaluation.evaluator import WindowEvaluator
from streamdrift.records.batch import Batch
from streamdrift.records.measures import Finding
from tests.driver import (
    Driver,
    assert_same_rows,
    backtest,
    make_monitor,
    minute,
    rows,
    shop_reference,
)

MONTHS = 200 * 1_440


@pytest.fixture(autouse=True, scope="module")
def telling():
    """Make each result list the rows of the earlier windows that its assessment was given."""
    assess_many = WindowEvaluator.assess_many

    def tell(self, summaries, starts, earlier, traces):
        said = [Finding("earlier", [], " ".join(map(str, each))) for each in earlier]
        with pytest.MonkeyPatch.context() as inner:
            inner.setattr(WindowEvaluator, "trace", trace)
            assessed = assess_many(self, summaries, starts)
        return [
            (replace(assessment, findings=[*assessment.findings, finding]), trend)
            for (assessment, trend), finding in zip(assessed, said, strict=True)
        ]

    trace = WindowEvaluator.trace
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WindowEvaluator, "assess_many", tell)
        patch.setattr(WindowEvaluator, "trace", lambda _, summaries: [s.rows for s in summaries])
        yield


def earlier(result):
    return list(map(int, result.findings[-1].message.split()))


def minutes(counts, first=0):
    return Batch.concat([minute(at, count) for at, count in enumerate(counts, first) if count])


def replayed(batch, monitor=None):
    return backtest(batch, monitor or make_monitor(), shop_reference())[0]


def test_a_backtest_gives_each_window_the_latest_judged_ones_oldest_first():
    counts = [100 + at for at in range(HISTORY + 3)]
    results = replayed(minutes([*counts, 5, 0, 200]))
    assert [earlier(each) for each in results[:3]] == [[], [100], [100, 101]]
    assert earlier(results[-1]) == counts[-HISTORY:]


def test_thin_windows_enter_the_history_as_stretches_that_do_not_overlap():
    assert earlier(replayed(minutes([100, 20, 21, 22, 23, 100]))[-1]) == [100, 41, 45]


def test_windows_far_from_the_stream_neither_enter_its_history_nor_get_it():
    batch = Batch.concat([minute(-MONTHS, 50), minutes([100, 101]), minute(MONTHS, 60)])
    assert [earlier(each) for each in replayed(batch)] == [[], [], [100], []]


def test_stragglers_issue_the_results_that_rest_on_their_window_again_and_no_others():
    driver = Driver()
    driver.feed(minutes([100] * (HISTORY + 5)))
    driver.wait()
    before = len(driver.published)
    driver.feed(minute(1, 7))
    driver.wait()
    again = [(r.window.start.minute, r.window.rows, r.revision) for r in driver.published[before:]]
    assert again == [(1, 107, 107), *((at, 100, 101) for at in range(2, 2 + HISTORY))]
    assert earlier(driver.results[2]) == [100, 107]


def test_a_window_that_is_filled_late_enters_the_history_of_later_ones():
    driver = Driver()
    driver.feed(minutes([100, 0, 102, 103]))
    driver.wait()
    driver.restart()
    driver.feed(minute(1, 101))
    driver.wait()
    assert earlier(driver.results[-1]) == [100, 101, 102]


def test_a_result_that_stragglers_leave_as_it_was_is_not_issued_again():
    driver = Driver()
    driver.feed(minutes([100, 5, 100, 100]))
    driver.wait()
    before = len(driver.published)
    driver.feed(minute(1, 2))
    driver.wait()
    assert [each.window.rows for each in driver.published[before:]] == [7]


@pytest.mark.parametrize("window", [{"every": "60s", "horizon": "20s"}, {"rows": 100}], ids=str)
def test_the_history_outlasts_sealing_and_restarts_and_stays_bounded(window, monkeypatch):
    monkeypatch.setattr("streamdrift.engine.evaluate.MAX_LOOKBACK", HISTORY)
    driver = Driver(monitor=make_monitor(window | {"idle": "10s"}), now=0)
    batches = [minute(at, 100) for at in range(2 * HISTORY + 4)]
    for at, batch in enumerate(batches):
        driver.wait_until(60 * at + 59)
        driver.feed(batch)
        driver.restart()
    driver.wait()
    state, index = read_evaluator(driver.evaluator.snapshot())
    assert len(state.windows) <= 3 and len(list(index.before(MONTHS))) <= HISTORY + 3
    assert earlier(driver.results[-1]) == [100] * HISTORY
    assert_same_rows(driver.results, replayed(Batch.concat(batches), driver.monitor))


def test_after_a_refit_the_windows_that_are_read_again_are_the_history():
    driver = Driver()
    driver.feed(minutes([100, 101, 102, 103]))
    driver.wait()
    driver.hand_over(shop_reference(seed=1))
    driver.feed(minutes([104, 105], first=4))
    driver.wait()
    assert earlier(driver.published[-1]) == [100, 101, 102, 103, 104]


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 3))
def test_any_order_of_thick_thin_short_and_repeated_windows_ends_as_a_backtest(seed, partitions):
    rng, pieces, at = np.random.default_rng(seed), [], 0
    for _ in range(HISTORY + 12):
        at += rng.choice([1, 2, 20, 30], p=[0.85, 0.05, 0.05, 0.05])
        count, share = rng.choice([2, 12, 25, 90]), rng.choice([1, 0.3], p=[0.7, 0.3])
        batch = rows(60 * (at + share * np.arange(count) / count))
        pieces += [batch[::2], batch[1::2]] * rng.choice([1, 2], p=[0.85, 0.15])
    driver = Driver(partitions)
    for place in np.argsort(np.arange(len(pieces)) + rng.exponential(10, len(pieces))):
        driver.feed(pieces[place], rng.integers(partitions))
        driver.wait(rng.choice([0, 12]), step=4)
        if rng.random() < 0.15:
            driver.crash()
    driver.wait(30)
    assert_same_rows(driver.results, replayed(Batch.concat(pieces)))
    told = [(each.id, each.revision) for each in driver.published]
    assert len(set(told)) == len(told)


def test_a_cache_that_holds_nothing_changes_no_result(monkeypatch):
    batch = minutes([100, 12, 12, 12, 12, 100, 25, 25] * 10)
    cached = replayed(batch)
    monkeypatch.setattr(lookback, "_trim", lambda cache, size: cache.clear())
    assert_same_rows(replayed(batch), cached)
