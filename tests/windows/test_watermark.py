from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdrift.config.base import SECOND
from streamdrift.windows import watermark
from streamdrift.windows.watermark import BEFORE_ALL, MAX_OPEN, Fate, Watermark

MONTHS = 200 * 86_400


def minutes(grace=0, state=None):
    return Watermark(60 * SECOND, grace * SECOND, state)


def observe(mark, *seconds):
    times = np.concatenate([np.atleast_1d(each) for each in seconds])
    return mark.observe((times * SECOND).astype(np.int64))


def steady(start, stop, per_second=5):
    return np.arange(start, stop, 1 / per_second)


def test_a_window_closes_once_half_as_many_rows_are_past_it():
    mark = minutes()
    observe(mark, [5] * 100, [65] * 49)
    assert mark.closed == BEFORE_ALL
    observe(mark, 65)
    assert mark.closed == 1


def test_grace_keeps_a_window_open():
    mark = minutes(grace=15)
    fates = observe(mark, [50] * 40, [65] * 40, [55] * 40, [80] * 40)
    assert not fates.any()
    assert mark.closed == 1


def test_a_row_for_a_closed_window_is_late():
    fates = observe(minutes(), steady(0, 200), 5)
    assert fates[-1] == Fate.LATE
    assert not fates[:-1].any()


def test_a_few_rows_in_successive_windows_close_a_thin_one():
    assert observe(minutes(), [5, 65, 125, 185, 10]).tolist() == [0, 0, 0, 0, Fate.LATE]


def test_strays_months_ahead_do_not_close_a_window_that_has_just_begun():
    assert not observe(minutes(), steady(0, 2), [MONTHS] * 20, steady(2, 120)).any()


@pytest.mark.parametrize("ahead", [90, 3_600, MONTHS])
@pytest.mark.parametrize(("at", "strays"), [(0, 2), (0, 100), (1, 2), (30, 60), (150, 70)])
def test_a_run_of_strays_costs_no_ordinary_row(ahead, at, strays):
    mark = minutes()
    ticking = at + ahead + np.arange(strays) / 5
    assert not observe(mark, steady(0, at), ticking, steady(at, 600)).any()
    assert mark.closed == 9


@pytest.mark.parametrize("offset", [3_600, MONTHS, -MONTHS])
def test_a_wrong_clock_behind_a_fifth_of_the_rows_costs_no_ordinary_row(offset):
    times = steady(0, 1_200)
    wrong = np.random.default_rng(1).random(len(times)) < 0.2
    mark = minutes()
    assert not observe(mark, times + offset * wrong)[~wrong].any()
    assert mark.closed >= 18


def test_strays_that_win_a_vote_cost_one_window_at_most():
    mark = minutes()
    observe(mark, steady(0, 150), MONTHS + np.arange(200))
    assert not observe(mark, steady(180, 600)).any()


@pytest.mark.parametrize("ahead", [600, 7_200, MONTHS])
@pytest.mark.parametrize(("minutes_before", "burst"), [(10, 200), (150, 200), (150, 500)])
def test_a_fast_clock_that_sends_a_burst_costs_at_most_twice_its_rows(ahead, minutes_before, burst):
    times = steady(0, 60 * minutes_before + 50)
    times[::50] += ahead
    mark = minutes()
    assert not observe(mark, times).any()
    observe(mark, [60 * minutes_before + 50 + ahead] * burst)
    after = observe(mark, steady(60 * minutes_before + 50, 60 * minutes_before + 1_800))
    assert np.count_nonzero(after) <= 2 * burst


@pytest.mark.parametrize("gap", [0, MONTHS])
def test_traffic_that_dwindles_overflows_nothing(gap):
    mark = minutes()
    assert not observe(mark, steady(0, 300, 500), gap + 300 + 60 * np.arange(2_000)).any()
    assert mark.closed > gap // 60 + 1_980


@pytest.mark.parametrize("factor", [0.5, 0.3, 0.1, 0.01])
def test_the_watermark_catches_up_after_traffic_drops(factor):
    mark = minutes()
    assert not observe(mark, steady(0, 600, 20), steady(600, 7_200, 20 * factor)).any()
    assert mark.closed == 119


def test_the_watermark_follows_a_stream_across_a_long_gap():
    mark = minutes()
    assert not observe(mark, steady(0, 120), MONTHS + steady(0, 180)).any()
    assert mark.closed == MONTHS // 60 + 2


def test_one_row_a_window_keeps_up():
    mark = minutes()
    assert not observe(mark, np.arange(5_000) * 60).any()
    assert mark.closed > 4_980


def test_random_far_times_are_capped_and_leave_room_for_ordinary_rows():
    rng = np.random.default_rng(2)
    times = steady(0, 3_000)
    wrong = rng.random(len(times)) < 0.1
    times[wrong] = rng.uniform(MONTHS, 9 * MONTHS, wrong.sum())
    mark = minutes()
    fates = observe(mark, times)
    assert not fates[~wrong].any()
    assert (fates == Fate.OVERFLOW).sum() > 500
    assert len(mark.state.rows) <= 2 * MAX_OPEN


def test_a_run_of_alike_rows_acts_as_its_rows_would_one_by_one():
    rng = np.random.default_rng(3)
    for _ in range(150):
        grace = int(rng.choice([0, 5, 100]))
        steps = rng.choice([0, 20, 60, 60, 200, 3_000, -60, -200], 30)
        times = np.repeat(steps.cumsum(), rng.choice([1, 2, 9, 40], 30))
        whole, singly = minutes(grace), minutes(grace)
        assert observe(whole, times).tolist() == [observe(singly, each)[0] for each in times]
        assert whole.state == singly.state


@given(
    st.lists(st.tuples(st.integers(-100, 900), st.integers(1, 30)), min_size=1, max_size=60),
    st.integers(0, 100),
    st.data(),
)
def test_batches_and_restarts_change_nothing(runs, grace, data):
    times = np.repeat(*zip(*runs, strict=True))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(times)), max_size=30)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(watermark, "MAX_OPEN", 3)
        patch.setattr(watermark, "EARLIEST", 1)
        whole, pieces, fates = minutes(grace), minutes(grace), []
        expected = observe(whole, times)
        for piece in np.split(times, cuts):
            pieces = minutes(grace, deepcopy(pieces.state))
            fates += observe(pieces, piece).tolist()
    assert fates == expected.tolist()
    assert pieces.state == whole.state
